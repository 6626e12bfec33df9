//! `e2e/run ipv6`: a second cluster, which is IPv6 first and whose token issuer is not https.

use gatewright_e2e::*;

use crate::*;

fn is_ipv6(address: &str) -> bool {
    address.parse::<std::net::Ipv6Addr>().is_ok()
}

#[test]
fn listeners_and_metrics_follow_the_primary_family_unless_the_parameters_name_one() {
    let world = World::new("family");
    let gateway = world.serving(json!({}));
    assert!(is_ipv6(&gateway.address()));
    let pod = gateway.all("Pod").remove(0);
    assert_eq!(
        http::get(
            text(&pod, &["status", "podIP"]),
            19001,
            "/stats/prometheus",
            &[]
        )
        .status,
        200
    );
    assert_eq!(preview::diff(&world, gateway.get(), &[]).0, 0);
    let load = Load::start(&gateway.address());
    gateway.set_parameters(deployment(labelled(Some("a"))));
    gateway.wait_pods(1, has_label(Some("a")));
    load.assert_no_failure();

    // Naming the cluster's own family, and dropping that again, costs no address.
    let service = gateway.uid_of("Service");
    for parameters in [json!({ "ipFamily": "IPv6" }), json!({})] {
        gateway.set_parameters(parameters);
        gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
        gateway.wait_pods(1, |_| true);
        gateway.wait_serving();
    }
    assert_eq!(gateway.uid_of("Service"), service);

    if setting("E2E_IP_FAMILIES").contains("IPv4") {
        for (parameters, ipv6) in [(json!({ "ipFamily": "IPv4" }), false), (json!({}), true)] {
            gateway.set_parameters(parameters);
            wait_until("an address of that family to serve", || {
                is_ipv6(&gateway.address()) == ipv6 && gateway.request("/").status == 200
            });
        }
    }
}

/// A new kubelet has no tokens cached, so it replaces each pod's, as it does after 48 minutes.
fn rotate_tokens() {
    run(
        "kill",
        &[std::fs::read_to_string("/run/kubelet.pid").unwrap().trim()],
        "",
    );
}

#[test]
fn without_published_keys_tokens_are_reviewed_and_a_refused_pod_is_named_until_its_token_rotates() {
    assert_eq!(
        api::call("GET", "/openid/v1/jwks", "json", &Value::Null)
            .unwrap_err()
            .0,
        404
    );
    let world = World::new("review");
    let gateway = world.serving(json!({}));
    assert!(world.logs().contains("using TokenReview"));
    let (pod, pods) = (gateway.all("Pod").remove(0), gateway.pods());
    let audience = format!("gatewright.{}.svc", world.system);
    let (own, another) = (ads::token(&pod, &audience), ads::token(&pod, "another"));
    let altered = format!(
        "{}.{}",
        own.rsplit_once('.').unwrap().0,
        another.rsplit_once('.').unwrap().1
    );
    let ask =
        |token: &str| security::listeners(&world, &world.leader(), &gateway, Some(token)).map(drop);
    assert_eq!(
        [ask(&altered), ask(&another), ask(&own)],
        [
            Err(tonic::Code::Unauthenticated),
            Err(tonic::Code::Unauthenticated),
            Ok(())
        ]
    );

    // A review refuses a token whose ServiceAccount has been replaced.
    let account = gateway.uid_of("ServiceAccount");
    world.delete("ServiceAccount", &gateway.proxy);
    gateway.wait_replaced("ServiceAccount", &account);
    let mut review = json!({ "spec": { "token": own, "audiences": [audience] } });
    wait_until("the API server to forget its verdict", || {
        review = api::call(
            "POST",
            "/apis/authentication.k8s.io/v1/tokenreviews",
            "json",
            &json!({ "spec": review["spec"] }),
        )
        .unwrap();
        review["status"]["authenticated"] != true
    });
    world.while_stopped(|| ());
    let message = gateway.wait_message(
        "Provisioned",
        "ProxyRefused",
        "TokenReview refuses its token",
    );
    assert!(message.contains(api::name(&pod)), "{message}");
    assert_eq!(world.logs().matches("refused a proxy").count(), 1);

    gateway.route(
        "after",
        json!({ "hostnames": ["after.test"], "rules": [{}] }),
    );
    rotate_tokens();
    gateway.wait_status("after.test/", 500);
    gateway.wait_reason("Provisioned", "Provisioned");
    assert_eq!(gateway.pods(), pods);
}

#[test]
fn a_backup_from_another_cluster_serves() {
    let file = std::fs::read_to_string(setting("E2E_BACKUP"))
        .expect("a backup: run `e2e/run test a_backup_is_taken` first");
    let saved: Value = serde_json::from_str(&file).unwrap();
    let world = World::named(text(&saved, &["namespace"]));
    let mut objects = items(&saved["objects"]).to_vec();
    if !setting("E2E_IP_FAMILIES").contains("IPv4") {
        for object in &mut objects {
            gatewright::model::json::remove(object, &["spec", "ipFamilies"]);
        }
    }
    backup::restore(&objects);
    let gateway = world.gateway("eg");
    let deployment = gateway.uid_of("Deployment");
    world.install(json!({}));
    restore::assert_whole(&gateway);
    assert_eq!(gateway.uid_of("Deployment"), deployment);
}
