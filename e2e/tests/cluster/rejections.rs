//! What Envoy rejects is set aside, and stays with its author. Our own checks pass all that is
//! rejected here.

use gatewright_e2e::*;

use crate::*;

const REJECTED: &str = "Envoy rejected";

/// An Envoy that takes only short expressions, has no system roots, and lacks one listener filter.
fn picky() -> Value {
    let limit = json!({ "op": "add", "path": "/layered_runtime/layers/0/static_layer/re2.max_program_size.error_level", "value": 100 });
    let no_roots = json!({
        "container": { "volumeMounts": [{ "name": "empty", "mountPath": "/etc/ssl/certs" }] },
        "pod": { "volumes": [{ "name": "empty", "emptyDir": {} }] },
    });
    let rest = json!({
        "bootstrap": { "type": "JSONPatch", "jsonPatches": [limit] },
        "extraArgs": ["--disable-extensions", "envoy.filters.listener/envoy.filters.listener.proxy_protocol"],
    });
    merged(deployment(no_roots), rest)
}

fn by_regex(pattern: &str) -> Value {
    json!({ "matches": [{ "path": { "type": "RegularExpression", "value": pattern } }], "backendRefs": to("echo") })
}

/// Envoy serves such a certificate only with an OCSP response.
fn must_staple(hostname: &str) -> Value {
    let mut params = rcgen::CertificateParams::new([hostname.to_owned()]).unwrap();
    let tls_feature = &[1, 3, 6, 1, 5, 5, 7, 1, 24];
    let status_request = vec![0x30, 3, 2, 1, 5];
    let extension = rcgen::CustomExtension::from_oid_content(tls_feature, status_request);
    params.custom_extensions.push(extension);
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = params.self_signed(&key).unwrap().pem();
    json!({ "type": "kubernetes.io/tls", "stringData": { "tls.crt": pem, "tls.key": key.serialize_pem() } })
}

fn login(world: &World, route: &str, key: Value) {
    let provider =
        json!({ "name": "id", "localJWKS": { "inline": json!({ "keys": [key] }).to_string() } });
    let spec =
        json!({ "targetRefs": [target("HTTPRoute", route)], "jwt": { "providers": [provider] } });
    world.apply("SecurityPolicy", route, json!({ "spec": spec }));
}

fn hmac_key() -> Value {
    json!({ "kty": "oct", "k": "c2VjcmV0" })
}

fn off_its_curve() -> Value {
    json!({ "kty": "EC", "crv": "P-521", "x": "AQEB".repeat(22), "y": "AQEB".repeat(22) })
}

fn backend_tls(world: &World, service: &str, mut validation: Value) {
    validation["hostname"] = "backend.test".into();
    let spec = json!({ "targetRefs": [{ "group": "", "kind": "Service", "name": service }], "validation": validation });
    world.apply("BackendTLSPolicy", service, json!({ "spec": spec }));
}

fn listener_message(gateway: &Gateway, name: &str, r#type: &str) -> String {
    let status = gateway.get()["status"].take();
    let listener = items(&status["listeners"])
        .iter()
        .find(|listener| listener["name"] == name);
    text(
        condition(listener.unwrap_or(&Value::Null), r#type),
        &["message"],
    )
    .into()
}

/// The objects whose status speaks of a rejection, each with its resourceVersion.
fn blamed(world: &World) -> Vec<(String, String)> {
    let kinds = [
        "BackendTLSPolicy",
        "ClientTrafficPolicy",
        "EnvoyProxy",
        "HTTPRoute",
        "ListenerSet",
        "SecurityPolicy",
    ];
    let mut blamed = Vec::new();
    for kind in kinds {
        for object in api::list(kind, &world.ns, "") {
            if object["status"].to_string().contains(REJECTED) {
                let version = text(&object, &["metadata", "resourceVersion"]).into();
                blamed.push((format!("{kind} {}", api::name(&object)), version));
            }
        }
    }
    blamed
}

#[test]
fn each_kind_at_once_stays_with_its_author_over_two_replicas_a_new_pod_and_a_restart() {
    let world = World::with("aside", |_| json!({ "replicas": 2 }));
    let gateway = world.serving(picky());
    world.apply("Secret", "web", certificate("web.test"));
    let listeners = json!([
        http_listener("http", 80),
        https("web", "web.test"),
        http_listener("proxied", 8000)
    ]);
    gateway.apply(json!({ "spec": { "listeners": listeners } }));
    let on_host = |name: &str, rules: Value| {
        gateway.route(
            name,
            json!({ "hostnames": [format!("{name}.test")], "rules": rules }),
        );
    };
    let ports = json!({ "spec": { "selector": { "app": "echo" }, "ports": [{ "name": "http", "port": 80, "targetPort": 3000 }] } });
    world.apply("Service", "tls", ports);
    on_host("tls", json!([prefix("/", "tls")]));
    for name in ["keys", "guarded"] {
        on_host(name, json!([prefix("/", "echo")]));
    }
    login(&world, "guarded", hmac_key());
    login(&world, "private", hmac_key());
    gateway.wait_status("guarded.test/", 401);
    wait_until("HTTPS", || curl(&gateway.address(), "web.test") == "200");
    let load = Load::start(&gateway.address());

    // A route, a route with a policy of its own, a cluster, a secret, a filter and a listener.
    on_host(
        "regex",
        json!([by_regex("/a{200}"), prefix("/kept", "echo")]),
    );
    on_host("private", json!([by_regex("/admin/(b|c{200})")]));
    backend_tls(
        &world,
        "tls",
        json!({ "wellKnownCACertificates": "System" }),
    );
    world.apply("Secret", "web", must_staple("web.test"));
    login(&world, "keys", off_its_curve());
    let section = merged(target("Gateway", "eg"), json!({ "sectionName": "proxied" }));
    let spec = json!({ "targetRefs": [section], "proxyProtocol": { "optional": true } });
    world.apply("ClientTrafficPolicy", "proxied", json!({ "spec": spec }));

    for (kind, name, r#type, reason, envoys_words) in [
        (
            "HTTPRoute",
            "regex",
            "PartiallyInvalid",
            "UnsupportedValue",
            "spec.rules[0].matches: Envoy rejected them: regex '/a{200}' RE2 program size",
        ),
        (
            "HTTPRoute",
            "private",
            "Accepted",
            "UnsupportedValue",
            "RE2 program size",
        ),
        (
            "BackendTLSPolicy",
            "tls",
            "Accepted",
            "Invalid",
            "/etc/ssl/certs",
        ),
        (
            "SecurityPolicy",
            "keys",
            "Accepted",
            "Invalid",
            "invalid local jwks",
        ),
        (
            "ClientTrafficPolicy",
            "proxied",
            "Accepted",
            "Invalid",
            "proxy_protocol",
        ),
    ] {
        let message = gateway.wait_entry(kind, name, r#type, reason);
        assert!(message.contains(envoys_words), "{message}");
    }
    let has_last_good = || {
        let message = listener_message(&gateway, "web", "ResolvedRefs");
        message.contains("must-staple") && message.contains("last good certificate")
    };
    wait_until("the listener's status", has_last_good);
    gateway.wait_event("LastGoodCertificate", "must-staple");
    let assert_the_rest_is_served = |mark: &str| {
        // Every other change flows.
        let header = json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": { "set": [{ "name": "mark", "value": mark }] } });
        on_host(
            "other",
            json!([merged(prefix("/", "echo"), json!({ "filters": [header] }))]),
        );
        wait_until("another route's change", || {
            gateway.request("other.test/").headers.contains(mark)
        });
        // The route with no hostname would serve any of these that was only left out.
        let targets = [
            "regex.test/kept",
            "guarded.test/",
            "private.test/admin/b",
            "keys.test/",
            "tls.test/",
        ];
        assert_eq!(
            targets.map(|target| gateway.request(target).status),
            [200, 401, 500, 500, 500]
        );
        assert_eq!(curl(&gateway.address(), "web.test"), "200");
        gateway.wait_reason("Programmed", "Programmed");
    };
    assert_the_rest_is_served("first");
    let before = blamed(&world);
    assert_eq!(
        before.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        [
            "BackendTLSPolicy tls",
            "ClientTrafficPolicy proxied",
            "HTTPRoute private",
            "HTTPRoute regex",
            "SecurityPolicy keys"
        ]
    );

    gateway.set_parameters(merged(picky(), deployment(labelled(Some("new")))));
    gateway.wait_pods(1, has_label(Some("new")));
    assert_the_rest_is_served("second");

    wait_until("the last good certificate to be stored", || {
        !api::get("Secret", &world.system, "gatewright-last-good").is_null()
    });
    world.while_stopped(|| ());
    assert_the_rest_is_served("third");
    wait_until("all to be found again", || world.metric("set_aside") == 6.0);
    load.assert_no_failure();
    // No status turned green meanwhile.
    assert_eq!(blamed(&world), before);
    assert!(has_last_good());

    on_host("regex", json!([by_regex("/a{2}")]));
    world.delete("HTTPRoute", "private");
    world.delete("BackendTLSPolicy", "tls");
    world.delete("ClientTrafficPolicy", "proxied");
    world.apply("Secret", "web", certificate("web.test"));
    login(&world, "keys", hmac_key());
    gateway.wait_status("keys.test/", 401);
    gateway.wait_status("tls.test/", 200);
    wait_until("all to be cleared", || {
        blamed(&world).is_empty() && !has_last_good() && world.metric("set_aside") == 0.0
    });
    wait_until("the probes to be gone", || {
        !clusters_of(&gateway).contains("probe")
    });
}

fn clusters_of(gateway: &Gateway) -> String {
    let pod = gateway.all("Pod").remove(0);
    let page = http::get(
        text(&pod, &["status", "podIP"]),
        19001,
        "/stats/prometheus",
        &[],
    );
    let lines = page
        .body
        .lines()
        .filter(|line| line.starts_with("envoy_cluster_membership_total"));
    let clusters: String = lines.collect();
    assert!(clusters.contains("echo"), "{}", page.body);
    clusters
}

#[test]
fn every_envoy_tells_the_bad_secret_from_the_good_one_that_it_rejects_for_it() {
    let world = World::new("probed");
    world.backend("echo");
    // Envoy checks a listener's secrets when the last has come, and they come in this order.
    world.apply("Secret", "a-bad", must_staple("a.test"));
    world.apply("Secret", "z-good", certificate("z.test"));
    let root = text(&certificate("root"), &["stringData", "tls.crt"]).to_owned();
    let not_a_crl = "-----BEGIN X509 CRL-----\nMAowADADBgEqAwEA\n-----END X509 CRL-----\n";
    world.apply(
        "ConfigMap",
        "ca",
        json!({ "data": { "ca.crt": root + not_a_crl } }),
    );
    backend_tls(
        &world,
        "tls",
        json!({ "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] }),
    );
    world.apply(
        "Service",
        "tls",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );

    let both = json!({ "certificateRefs": [{ "name": "a-bad" }, { "name": "z-good" }] });
    let listeners = json!([http_listener("http", 80), { "name": "web", "protocol": "HTTPS", "port": 443, "tls": both }]);
    let mut gateways = Vec::new();
    for (index, image) in envoy_images().iter().enumerate() {
        let gateway = world.gateway(&format!("eg{index}"));
        gateway.set_parameters(merged(
            picky(),
            deployment(json!({ "container": { "image": image } })),
        ));
        gateway.apply(json!({ "spec": { "listeners": listeners } }));
        let rules = json!([
            prefix("/", "echo"),
            prefix("/tls", "tls"),
            by_regex("/a{200}")
        ]);
        gateway.route(&gateway.name, json!({ "rules": rules }));
        gateways.push(gateway);
    }
    for gateway in &gateways {
        gateway.wait_serving();
        gateway.wait_entry(
            "HTTPRoute",
            &gateway.name,
            "PartiallyInvalid",
            "UnsupportedValue",
        );
        let message = gateway.wait_entry(
            "BackendTLSPolicy",
            "tls",
            "ResolvedRefs",
            "InvalidCACertificateRef",
        );
        assert!(message.contains("Envoy rejected ConfigMap"), "{message}");
        let message = listener_message(gateway, "web", "ResolvedRefs");
        assert!(
            message.starts_with("tls.certificateRefs[0]: Envoy rejected Secret"),
            "{message}"
        );
        assert_eq!(curl(&gateway.address(), "z.test"), "200");
        assert_eq!(gateway.request("/tls").status, 500);
    }
}

#[test]
fn a_listener_set_on_a_port_that_envoy_cannot_bind_holds_no_pod_back() {
    let world = World::new("unbound");
    let as_written = kubernetes(json!({ "useListenerPortAsContainerPort": true }));
    let taken = json!({ "address": { "socket_address": { "address": "0.0.0.0", "port_value": 9000 } }, "name": "taken", "filter_chains": [{ "filters": [] }] });
    let add = json!({ "op": "add", "path": "/static_resources/listeners/-", "value": taken });
    let gateway = world.gateway("eg");
    gateway.set_parameters(merged(
        as_written,
        json!({ "bootstrap": { "type": "JSONPatch", "jsonPatches": [add] } }),
    ));
    let allowed = json!({ "namespaces": { "from": "Same" } });
    gateway.apply(json!({ "spec": { "listeners": [http_listener("http", 8000)], "allowedListeners": allowed } }));
    for (name, port) in [("guest", 9000), ("innocent", 9001)] {
        let spec =
            json!({ "parentRef": { "name": "eg" }, "listeners": [http_listener("http", port)] });
        world.apply("ListenerSet", name, json!({ "spec": spec }));
    }
    gateway.wait_reason("Programmed", "Programmed");
    wait_until("the guest alone to be told", || {
        blamed(&world)
            .iter()
            .map(|(name, _)| name)
            .eq(["ListenerSet guest"])
    });
    assert_eq!(http::get(&gateway.address(), 9001, "/", &[]).status, 404);
}
