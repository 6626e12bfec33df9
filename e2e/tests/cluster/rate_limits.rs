//! Global rate limits, with the real service and a real Redis.

use gatewright_e2e::*;

use crate::*;

const SERVICE: &str = "gatewright-ratelimit";

fn scale_service(world: &World, replicas: usize) {
    api::patch(
        "Deployment",
        &world.system,
        SERVICE,
        json!({ "spec": { "replicas": replicas } }),
    );
    wait_until("the service's pods", || {
        let pods = api::list(
            "Pod",
            &world.system,
            "app.kubernetes.io/name=envoy-ratelimit",
        );
        pods.len() == replicas && pods.iter().all(api::is_ready)
    });
}

/// Each `x-user` may send three requests to `admin.test`.
fn limit(world: &World, more: Value) {
    let selector = json!({ "headers": [{ "name": "x-user", "type": "Distinct" }] });
    let rule = json!({ "clientSelectors": [selector], "limit": { "requests": 3, "unit": "Year" } });
    let spec = json!({ "targetRefs": [target("HTTPRoute", "admin")], "rateLimit": { "global": { "rules": [merged(rule, more)] } } });
    world.apply("BackendTrafficPolicy", "limit", json!({ "spec": spec }));
}

#[test]
fn two_proxies_share_a_count_and_an_outage_opens_or_closes_as_chosen() {
    let world = World::with("limits", |world| {
        servers::redis(world);
        let redis = json!({ "url": format!("redis.{}.svc.cluster.local:6379", world.ns) });
        // The usual timeout is too short for a machine that other tests load.
        let settings = json!({ "enabled": true, "redis": redis, "timeout": "5s", "image": "localhost/ratelimit:e2e", "resources": { "requests": { "cpu": "0" } } });
        json!({ "rateLimit": settings })
    });
    let gateway = world.serving(deployment(json!({ "replicas": 2 })));
    gateway.route("admin", json!({ "hostnames": ["admin.test"] }));
    gateway.wait_pods(2, |_| true);
    let pods = gateway.all("Pod");
    let pods: Vec<_> = pods
        .iter()
        .map(|pod| text(pod, &["status", "podIP"]))
        .collect();
    // Four requests of one user, to each pod in turn.
    let statuses = |user: &str| {
        let header = format!("x-user: {user}");
        [0, 1, 0, 1].map(|pod| http::get(pods[pod], 10080, "admin.test/", &[&header]).status)
    };
    let mut users = 0..;
    let mut wait_for_new_users = |expected: [u16; 4]| {
        wait_until(&format!("a new user to get {expected:?}"), || {
            statuses(&users.next().unwrap().to_string()) == expected
        });
    };
    let counted = [200, 200, 200, 429];

    wait_for_new_users([200; 4]);
    limit(&world, json!({}));
    wait_for_new_users(counted);
    assert_eq!(statuses("steady"), counted);
    world.while_stopped(|| {
        gateway.route("new", json!({ "hostnames": ["new.test"], "rules": [{}] }));
    });
    gateway.wait_status("new.test/", 500);
    assert_eq!(statuses("steady"), [429; 4]);

    limit(
        &world,
        json!({ "cost": { "request": { "from": "Number", "number": 2 } } }),
    );
    wait_for_new_users([200, 429, 429, 429]);
    limit(&world, json!({ "shadowMode": true }));
    wait_for_new_users([200; 4]);
    limit(&world, json!({}));
    wait_for_new_users(counted);

    for (fails_closed, status) in [(false, 200), (true, 500)] {
        world.install(json!({ "rateLimit": { "failClosed": fails_closed } }));
        assert_eq!(statuses("lasting")[3], 429);
        scale_service(&world, 0);
        wait_for_new_users([status; 4]);
        assert_eq!(gateway.request("/").status, 200);
        scale_service(&world, 1);
        wait_for_new_users(counted);
        assert_eq!(statuses("lasting"), [429; 4]);

        servers::stop(&world, "redis");
        wait_for_new_users([status; 4]);
        servers::redis(&world);
        wait_for_new_users(counted);
    }
    assert_eq!(world.metric("xds_rejections"), 0.0);
}
