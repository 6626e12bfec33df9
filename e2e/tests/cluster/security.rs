//! Who gets configuration, and how trust in the controller is renewed.

mod large_objects;
mod ports;

use gatewright::xds::Type;
use gatewright_e2e::*;

use crate::*;

/// The listeners and the secret `NAMESPACE/tls` that a token gets from one replica. Default: the
/// pod's own token.
pub fn listeners(
    world: &World,
    controller: &Value,
    gateway: &Gateway,
    token: Option<&str>,
) -> Result<String, tonic::Code> {
    let server = ads::Server::new(world, controller, gateway);
    let token = token.map_or_else(
        || ads::token(&gateway.all("Pod")[0], &server.name),
        str::to_owned,
    );
    api::RUNTIME.handle().block_on(async {
        let mut session = server
            .connect(&token)
            .await
            .map_err(|status| status.code())?;
        let mut all = Vec::new();
        for (r#type, names) in [
            (Type::Cluster, vec![]),
            (Type::Listener, vec![]),
            (Type::Secret, vec![format!("{}/tls", world.ns)]),
        ] {
            // It claims to be this Gateway's proxy, whatever its token says.
            let node = envoy_types::pb::envoy::config::core::v3::Node {
                cluster: format!("{}/{}", gateway.ns, gateway.name),
                ..Default::default()
            };
            let request = envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest {
                node: Some(node),
                type_url: r#type.url().into(),
                resource_names_subscribe: names,
                ..Default::default()
            };
            session.requests.send(request).unwrap();
            all.extend(
                session
                    .next()
                    .await
                    .unwrap()
                    .resources
                    .into_iter()
                    .flat_map(|resource| resource.resource.unwrap().value),
            );
        }
        Ok(String::from_utf8_lossy(&all).into())
    })
}

#[test]
fn a_token_gets_only_its_own_proxys_configuration_and_keys_stay_secret() {
    let world = World::with("tokens", |_| json!({ "log": { "level": "debug" } }));
    let shared_account = kubernetes(json!({ "envoyServiceAccount": { "name": "shared" } }));
    let secret = certificate("tls.test");
    world.apply("Secret", "tls", secret.clone());
    let (gateway, other) = (
        world.serving(shared_account.clone()),
        world.gateway("other"),
    );
    gateway.apply(
        json!({ "spec": { "listeners": [http_listener("http", 80), https("tls", "tls.test")] } }),
    );
    other.set_parameters(shared_account);
    other.apply(json!({ "spec": { "listeners": [http_listener("http", 8080)] } }));
    other.wait_reason("Programmed", "Programmed");
    wait_until("HTTPS", || curl(&gateway.address(), "tls.test") == "200");

    let audience = format!("gatewright.{}.svc", world.system);
    let ask = |token: &str| listeners(&world, &world.leader(), &gateway, Some(token));
    let own_pod = gateway.all("Pod").remove(0);
    let own = ads::token(&own_pod, &audience);
    assert!(ask(&own).unwrap().contains("PRIVATE KEY"));
    let theirs = ask(&ads::token(&other.all("Pod")[0], &audience)).unwrap();
    assert!(
        theirs.contains("8080")
            && !theirs.contains("10443")
            && !theirs.contains("PRIVATE KEY")
            && !theirs.contains("echo")
    );

    // The same labels and the same account, but not from the proxy's workload.
    let labels = merged(
        own_pod["metadata"]["labels"].clone(),
        json!({ "pod-template-hash": null }),
    );
    let spec = json!({ "serviceAccountName": "shared", "schedulingGates": [{ "name": "never" }], "containers": [{ "name": "x", "image": "localhost/echo:e2e" }] });
    let lookalike = ads::token(
        &world.apply(
            "Pod",
            "lookalike",
            json!({ "metadata": { "labels": labels }, "spec": spec }),
        ),
        &audience,
    );
    world.wait_renewals(2);
    let unbound = world.kubectl(&format!("create token shared --audience {audience}"), "");
    let altered = format!(
        "{}.{}",
        lookalike.rsplit_once('.').unwrap().0,
        own.rsplit_once('.').unwrap().1
    );
    for token in [
        "",
        "nonsense",
        &ads::token(&own_pod, "another"),
        unbound.trim(),
        &lookalike,
        &altered,
    ] {
        assert_eq!(ask(token), Err(tonic::Code::Unauthenticated));
    }

    world.patch(
        "Secret",
        "tls",
        json!({ "stringData": { "tls.crt": secret["stringData"]["tls.key"] } }),
    );
    gateway.wait_reason("ResolvedRefs", "ListenersNotResolved");
    let public = format!(
        "{}{}{}",
        world.logs(),
        gateway.get()["status"],
        json!(api::list("Event", &world.ns, ""))
    );
    let key_line = text(&secret, &["stringData", "tls.key"])
        .lines()
        .nth(2)
        .unwrap();
    assert!(
        !public.contains(key_line)
            && !public.contains("PRIVATE KEY")
            && !public.contains(&own[own.len() - 40..])
    );
}

#[test]
fn certificates_renew_with_overlap_and_a_deleted_ca_is_recovered_from() {
    let world = World::with("renewal", |_| json!({ "caLifetime": "60s" }));
    let gateway = world.serving(json!({}));
    let old_pod = gateway.pods();
    // This stands in for a longer lifetime.
    let refresh = || gateway.nudge_pods();
    let wait_connected = |count: f64| {
        wait_until("proxies to connect", || {
            refresh();
            world.metric("xds_connected_proxies") == count
        });
    };
    let ca = || api::get("Secret", &world.system, "gatewright-ca");
    let first = text(&gateway.object("ConfigMap"), &["data", "ca.crt"])
        .lines()
        .nth(1)
        .unwrap()
        .to_owned();
    let mut overlapped = false;
    wait_until("the first CA to expire", || {
        refresh();
        let bundle = text(&gateway.object("ConfigMap"), &["data", "ca.crt"]).to_owned();
        overlapped |= bundle.matches("BEGIN").count() == 2;
        !bundle.contains(&first)
    });
    assert!(overlapped);
    // A restart makes the old pod shake hands again, with a certificate from a CA that it did not
    // start with.
    world.install(json!({ "caLifetime": "1h" }));
    world.patch(
        "Deployment",
        &gateway.proxy,
        json!({ "spec": { "replicas": 2 } }),
    );
    wait_connected(2.0);

    let before = ca();
    api::delete("Secret", &world.system, "gatewright-ca");
    wait_until("the Secret to return", || {
        !ca().is_null() && uid(&ca()) != uid(&before)
    });
    world.while_stopped(|| api::delete("Secret", &world.system, "gatewright-ca"));
    wait_connected(2.0);
    assert!(gateway.pods().is_superset(&old_pod) && gateway.request("/").status == 200);
}
