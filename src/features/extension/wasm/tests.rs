use std::{net::SocketAddr, sync::Arc};

use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{
        Harness, Live, Tunnel,
        extensions::{
            APP, Depot, KIND, apply, harness, page, refusal, serve, set_policy, site, wasm_module,
        },
        merged, security,
    },
    json::digest,
    model::{Module, ModuleSource},
};

/// At `/NAME` it has a module that sets the header `NAME`.
fn modules(live: &Live) -> SocketAddr {
    site(live.host, None, |request| {
        page(200, &[], &wasm_module(&request.uri().path()[1..]))
    })
}

fn entry(url: &str, patch: Value) -> Value {
    let base = json!({ "code": { "type": "HTTP", "http": { "url": url } }, "config": { "a": 1 } });
    merged(base, patch)
}

#[test]
fn modules_reach_every_running_envoy_and_cost_no_connection_or_spare_vm() {
    for image in security::all_images() {
        let Some(mut live) = serve(&["--proxy-image", &image]) else {
            return;
        };
        let (depot, site) = (Depot::start(&live), modules(&live));
        let mut tunnel = Tunnel::open(live.address(80), "/app");
        let at = |name, patch| entry(&format!("http://{site}/{name}"), patch);
        let pinned = json!({ "code": { "http": { "sha256": digest(wasm_module("x-one"), 64) } } });
        let entries = [
            at("x-one", pinned),
            at("x-two", json!({ "config": 2, "failOpen": true })),
        ];
        apply(&mut live, json!({ "wasm": entries }));
        assert!(
            live.harness
                .refusal(KIND)
                .contains("still being downloaded")
        );
        assert_eq!(live.get(APP).status, 500);

        depot.download(&mut live, 0);
        let seen = live.get(APP).json()["headers"].take();
        assert_eq!([&seen["x-one"], &seen["x-two"]], [r#"{"a":1}"#, "2"]);
        // Each module has three with one worker. The oldest Envoy does not count them.
        if !image.contains("1.37") {
            live.wait_until("the holders' VMs to go", |live| {
                live.statistic("wasm.wasm_vm_count") == 2 * 3
            });
        }
        let updates = live.statistic("cluster_manager.cluster_added");
        depot.download(&mut live, 1);
        assert_eq!(live.statistic("cluster_manager.cluster_added"), updates + 2);

        apply(&mut live, json!({ "wasm": [at("x-new", json!({}))] }));
        assert_eq!(live.get(APP).json()["headers"]["x-two"], "2");
        depot.download(&mut live, 1);
        let seen = live.get(APP).json()["headers"].take();
        assert!(seen["x-new"].is_string() && seen["x-two"].is_null());
        assert!(tunnel.is_open());
    }
}

#[test]
fn a_broken_module_closes_only_its_own_route_unless_it_fails_open() {
    let Some(mut live) = Live::launch(harness(&[])) else {
        return;
    };
    live.set_aside_rejections();
    let (depot, site) = (Depot::start(&live), modules(&live));
    let put = |live: &mut Live, name, header, patch| {
        let spec = json!({ "wasm": [entry(&format!("http://{site}/{header}"), patch)] });
        live.harness.route(name, json!({}));
        (live.harness).policy(KIND, name, (Kind::HTTPRoute, name), spec);
    };
    let outcomes = |live: &Live| {
        let sound = live.get("http://a.test/sound").json();
        assert!(sound["headers"]["x-c"].is_string());
        ["policy", "open"].map(|name| live.get(&format!("http://a.test/{name}")).status)
    };
    put(&mut live, "sound", "x-c", json!({}));
    // First for an Envoy that is starting, and then for one that has the code already.
    for name in ["first", "second"] {
        let unset = json!({ "name": name, "config": null });
        put(&mut live, "policy", "x-a", unset.clone());
        put(
            &mut live,
            "open",
            "x-b",
            merged(unset, json!({ "failOpen": true })),
        );
        depot.download(&mut live, 0);
        live.echo("app", "app");
        assert!(live.harness.refusal(KIND).contains("Envoy rejected"));
        assert!(live.harness.accepted(KIND, "open").status);
        assert_eq!(outcomes(&live), [500, 200]);
    }

    put(&mut live, "policy", "crash", json!({}));
    put(&mut live, "open", "crash", json!({ "failOpen": true }));
    depot.download(&mut live, 0);
    assert_eq!(outcomes(&live), [503, 200]);
    live.wait_until("the module to be started again", |live| {
        assert_eq!(outcomes(live), [503, 200]);
        live.statistic("vm_reload_success") > 0
    });
}

fn only_source(harness: &Harness) -> Arc<ModuleSource> {
    let sources: Vec<_> = harness.engine.modules().cloned().collect();
    assert_eq!(sources.len(), 1);
    sources[0].clone()
}

fn answer(harness: &mut Harness, result: Result<&str, &str>) {
    let module = |sha256: &str| Module {
        sha256: sha256.into(),
        renewal: 0,
        failure: None,
    };
    let source = only_source(harness);
    (harness.engine).put_module(&source, result.map(module).map_err(String::from));
    harness.settle();
}

#[test]
fn a_failure_replaces_no_module_and_only_its_proxy_has_it() {
    let mut harness = harness(&[]);
    set_policy(
        &mut harness,
        json!({ "wasm": [entry("http://code.test", json!({}))] }),
    );
    assert!(!harness.engine.has_all_inputs());
    answer(&mut harness, Err("it is down"));
    assert_eq!(
        harness.refusal(KIND),
        "spec.wasm[0].code: cannot get the module: it is down"
    );
    answer(&mut harness, Ok("abc"));
    answer(&mut harness, Err("it is down"));
    assert!(harness.accepted(KIND, "policy").status);
    let has = |harness: &Harness, sha256| {
        let proxy = harness.engine.proxies().next().unwrap();
        proxy.shared.has_module(sha256)
    };
    assert!(has(&harness, "abc") && !has(&harness, "ab") && !has(&harness, ""));
    harness.put(KIND, "policy", Value::Null);
    assert!(!has(&harness, "abc") && harness.engine.modules().next().is_none());
}

#[test]
fn an_edit_downloads_again_only_what_is_always_pulled() {
    let image = |url| json!({ "type": "Image", "image": { "url": url } });
    let always = || json!({ "pullPolicy": "Always" });
    let pinned = json!({ "image": { "sha256": "a".repeat(64) } });
    for (code, is_again) in [
        (image("r.test/a:1"), false),
        (image("r.test/a"), true),
        (merged(image("r.test/a:1"), always()), true),
        (merged(image("r.test/a"), pinned), false),
    ] {
        let mut harness = harness(&[]);
        let [before, after] = [1, 2].map(|config| {
            set_policy(
                &mut harness,
                json!({ "wasm": [{ "code": code, "config": config }] }),
            );
            only_source(&harness)
        });
        assert_eq!(before != after, is_again, "{code}");
    }
}

#[test]
fn the_proxys_variables_are_only_for_the_gateways_namespace() {
    let mut harness = harness(&[]);
    let listener = json!({ "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": { "namespaces": { "from": "All" } } });
    let gateway = json!({ "spec": { "gatewayClassName": "class", "listeners": [listener] } });
    harness.put(Kind::Gateway, "eg", gateway);
    let route =
        json!({ "spec": { "parentRefs": [{ "namespace": "ns", "name": "eg" }], "rules": [{}] } });
    harness.put(Kind::HTTPRoute, "tenant/app", route);
    let spec =
        json!({ "wasm": [entry("http://code.test", json!({ "env": { "hostKeys": ["A"] } }))] });
    for (name, refusal) in [
        ("ns/policy", None),
        (
            "tenant/policy",
            Some("spec.wasm[0].env.hostKeys: is only for"),
        ),
    ] {
        harness.policy(KIND, name, (Kind::HTTPRoute, "app"), spec.clone());
        answer(&mut harness, Ok("abc"));
        let accepted = harness.accepted(KIND, name);
        assert_eq!(accepted.status, refusal.is_none());
        assert!(accepted.message.starts_with(refusal.unwrap_or_default()));
        harness.put(KIND, name, Value::Null);
    }
    let optional = merged(spec["wasm"][0].clone(), json!({ "failOpen": true }));
    let name = "tenant/policy";
    harness.policy(
        KIND,
        name,
        (Kind::HTTPRoute, "app"),
        json!({ "wasm": [optional] }),
    );
    answer(&mut harness, Ok("abc"));
    assert!(harness.accepted(KIND, name).status);
    assert!(harness.policies().iter().all(|it| it.shared.is_empty()));
}

#[test]
fn invalid_code_is_named() {
    let http = |patch| json!({ "http": merged(json!({ "url": "https://code.test" }), patch) });
    let image =
        |patch| json!({ "type": "Image", "image": merged(json!({ "url": "r.test/a" }), patch) });
    let secret = |reference| image(json!({ "pullSecretRef": reference }));
    for (code, start) in [
        (json!({}), ": needs"),
        (http(json!({ "url": "file:///a" })), ".http.url: "),
        (http(json!({ "sha256": "abc" })), ".http.sha256: "),
        (
            http(json!({ "tls": { "caCertificateRef": { "name": "none" } } })),
            ".http.tls.caCertificateRef: ",
        ),
        (image(json!({ "url": "r.test/a b" })), ".image.url: "),
        (
            secret(json!({ "name": "users" })),
            ".image.pullSecretRef: its value",
        ),
        (
            secret(json!({ "name": "users", "namespace": "other" })),
            ".image.pullSecretRef: no ReferenceGrant",
        ),
    ] {
        let message = refusal(json!({ "wasm": [{ "code": code }] }));
        let start = format!("spec.wasm[0].code{start}");
        assert!(message.starts_with(&start), "{message}");
    }
}
