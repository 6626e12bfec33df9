//! Adopting what a stopped Envoy Gateway left. Its objects are built here as it builds them, with a
//! static Envoy in place of one whose configuration is frozen.

use gatewright::{api::ObjectKey, model::ProxyId};
use gatewright_e2e::*;

use crate::*;

const LEASE: &str = "5b9825d2.gateway.envoyproxy.io";
const FINALIZER: &str = "gateway-exists-finalizer.gateway.networking.k8s.io";
const THEIR_KEY: &str = "what sessions were signed with";

fn frozen_bootstrap(backend: &str) -> String {
    let typed = |name: &str| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let socket = |address: &str, port: u16| json!({ "socket_address": { "address": address, "port_value": port } });
    let manager = json!({
        "@type": typed("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "http",
        // Stands in for the shutdown manager, which makes a stopping pod close its connections.
        "common_http_protocol_options": { "max_requests_per_connection": 3 },
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [{ "match": { "prefix": "/" }, "route": { "cluster": "echo" } }] }] },
        "http_filters": [{ "name": "router", "typed_config": { "@type": typed("http.router.v3.Router") } }],
    });
    let listener = json!({ "address": socket("0.0.0.0", 10080), "filter_chains": [{ "filters": [{ "name": "http", "typed_config": manager }] }] });
    let endpoints =
        json!([{ "lb_endpoints": [{ "endpoint": { "address": socket(backend, 80) } }] }]);
    let cluster = json!({ "name": "echo", "connect_timeout": "5s", "load_assignment": { "cluster_name": "echo", "endpoints": endpoints } });
    json!({ "static_resources": { "listeners": [listener], "clusters": [cluster] } }).to_string()
}

/// Returns the address that it serves on.
pub fn leave_behind(world: &World, gateway: &Gateway, id: &ProxyId, owner: &Value) -> String {
    let in_own_namespace = gateway.home == gateway.ns;
    let selector = merged(
        json!(id.labels()),
        json!({ "app.kubernetes.io/managed-by": "envoy-gateway", "gateway.networking.k8s.io/gateway-name": in_own_namespace.then_some(&gateway.name) }),
    );
    let reference = json!({ "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": api::name(owner), "uid": uid(owner) });
    let restricted = json!({ "runAsUser": 65532, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" } });
    let bootstrap = frozen_bootstrap(text(&world.get("Service", "echo"), &["spec", "clusterIP"]));
    let envoy = json!({
        "name": "envoy", "image": envoy_images()[1], "args": ["--concurrency", "1", "--config-yaml", bootstrap], "securityContext": restricted,
        "readinessProbe": { "tcpSocket": { "port": 10080 }, "periodSeconds": 1, "failureThreshold": 30 },
        "lifecycle": { "preStop": { "sleep": { "seconds": 8 } } },
        "volumeMounts": [{ "name": "sds", "mountPath": "/sds" }],
    });
    let sidecar = json!({ "name": "shutdown-manager", "image": "localhost/echo:e2e", "securityContext": restricted });
    let pod = json!({ "serviceAccountName": gateway.proxy, "containers": [envoy, sidecar], "volumes": [{ "name": "sds", "configMap": { "name": gateway.proxy } }] });
    let port = json!({ "name": "http-80", "port": 80, "protocol": "TCP", "targetPort": 10080 });
    for (kind, body) in [
        (
            "ServiceAccount",
            json!({ "automountServiceAccountToken": false }),
        ),
        (
            "ConfigMap",
            json!({ "data": { "xds-trusted-ca.json": "{}" } }),
        ),
        (
            "Deployment",
            json!({ "spec": { "selector": { "matchLabels": selector }, "template": { "metadata": { "labels": selector }, "spec": pod } } }),
        ),
        (
            "Service",
            json!({ "spec": { "type": "LoadBalancer", "externalTrafficPolicy": "Local", "selector": selector, "ports": [port] } }),
        ),
    ] {
        let body = merged(
            body,
            json!({ "metadata": { "labels": selector, "ownerReferences": [reference] } }),
        );
        api::try_apply(
            "envoy-gateway",
            &api::object(kind, &gateway.home, &gateway.proxy, body),
        )
        .unwrap();
    }
    let address = wait_for("the load balancer", || {
        gateway.object("Service")["status"]["loadBalancer"]["ingress"][0]["ip"]
            .as_str()
            .map(str::to_owned)
    });
    let status = json!({ "status": { "addresses": [{ "type": "IPAddress", "value": address }] } });
    api::call(
        "PATCH",
        &format!("{}/status", api::path("Gateway", &world.ns, "eg")),
        "merge-patch+json",
        &status,
    )
    .unwrap();
    gateway.wait_status("/", 200);
    address
}

/// Returns the policy, which is for `portal.test`.
fn leave_a_login(world: &World, gateway: &Gateway) -> Value {
    let key = json!({ "stringData": { "hmac-secret": THEIR_KEY } });
    api::apply("Secret", &world.system, "envoy-oidc-hmac", key);
    let provider = json!({ "issuer": "https://id.test", "authorizationEndpoint": "https://id.test/login", "tokenEndpoint": "https://id.test/token" });
    login::protect(gateway, "portal", provider)
}

enum Mode {
    ControllerNamespace,
    Merged,
    GatewayNamespace,
}

fn takes_over(name: &str, mode: Mode) {
    let world = World::uninstalled(name);
    world.backend("echo");
    let is_merged = matches!(mode, Mode::Merged);
    let id = if is_merged {
        ProxyId::Fleet(world.ns.as_str().into())
    } else {
        ProxyId::Gateway(ObjectKey::new(&world.ns, "eg"))
    };
    let (home, proxy, placement) = if matches!(mode, Mode::GatewayNamespace) {
        (&world.ns, "eg".into(), "gateway")
    } else {
        (&world.system, id.hashed_name(), "controller")
    };
    let gateway = Gateway {
        home: home.clone(),
        proxy,
        labels: id.label_selector(),
        ..world.gateway("eg")
    };
    let shape = |extra| {
        api::apply(
            "EnvoyProxy",
            &world.system,
            "shared",
            json!({ "spec": Gateway::parameters(merged(deployment(slow(json!({}))), merged(json!({ "mergeGateways": is_merged }), extra))) }),
        )
    };
    shape(json!({}));
    let reference = json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "shared", "namespace": world.system });
    let make_class = || {
        world.own("GatewayClass", &world.ns, json!({ "spec": { "controllerName": world.controller_name(), "parametersRef": reference } }))
    };
    let class = make_class();
    let finalizers = || api::get("GatewayClass", "", &world.ns)["metadata"]["finalizers"].clone();
    api::patch(
        "GatewayClass",
        "",
        &world.ns,
        json!({ "metadata": { "finalizers": [FINALIZER] } }),
    );
    gateway.apply(json!({ "spec": { "infrastructure": null } }));
    gateway.route("echo", json!({}));
    let endpoints = json!([{ "ip": { "address": "10.244.255.1", "port": 80 } }]);
    world.apply(
        "Backend",
        "far",
        json!({ "spec": { "endpoints": endpoints } }),
    );
    gateway.route("admin", json!({ "hostnames": ["admin.test"], "rules": [{ "backendRefs": [{ "group": "gateway.envoyproxy.io", "kind": "Backend", "name": "far" }] }] }));
    world.apply(
        "SecurityPolicy",
        "login",
        json!({ "spec": { "targetRefs": [target("HTTPRoute", "admin")], "fromTheFuture": {} } }),
    );
    let portal = leave_a_login(&world, &gateway);
    // No loss, which only a preflight that reads the ConfigMap can tell.
    world.apply(
        "ConfigMap",
        "page",
        json!({ "data": { "response.body": "gone" } }),
    );
    let body = json!({ "type": "ValueRef", "valueRef": { "group": "", "kind": "ConfigMap", "name": "page" } });
    let page =
        json!({ "match": { "statusCodes": [{ "value": 410 }] }, "response": { "body": body } });
    let policy = json!({ "targetRefs": [target("HTTPRoute", "echo")], "responseOverride": [page] });
    world.apply("BackendTrafficPolicy", "page", json!({ "spec": policy }));
    let address = leave_behind(
        &world,
        &gateway,
        &id,
        &if placement == "gateway" {
            gateway.get()
        } else {
            class
        },
    );
    let (uids, load) = (gateway.uids(), Load::start(&address));
    let assert_untouched = || {
        assert_eq!(
            (
                gateway.uids(),
                gateway.address(),
                gateway.object("Service")["metadata"]["labels"]["app.kubernetes.io/managed-by"]
                    .clone()
            ),
            (uids.clone(), address.clone(), json!("envoy-gateway"))
        );
    };

    // The preflight needs no controller.
    let flags = [
        "--controller-name",
        &world.controller_name(),
        "--take-over-from",
        &world.system,
        "--proxy-namespace",
        placement,
    ];
    let (code, report) = crate::preview::diff(&world, gateway.get(), &flags);
    let losses = &report["unsupported"][0];
    assert_eq!(
        (
            code,
            items(&losses["stopsWorking"]).len(),
            &report["objects"][3]["action"]
        ),
        (1, 2, &json!("apply")),
        "{report}"
    );

    let values = json!({ "gatewayClass": { "create": false }, "proxyNamespace": placement, "proxyNames": "gateway", "proxy": { "managedBy": "envoy-gateway" } });
    world.install(values);
    gateway.wait_message("Provisioned", "NameClash", "takeOverFrom");
    assert_untouched();
    let lease = |renewed: &str| {
        api::apply(
            "Lease",
            &world.system,
            LEASE,
            json!({ "spec": { "holderIdentity": "envoy-gateway", "leaseDurationSeconds": 15, "renewTime": renewed } }),
        )
    };
    lease("2999-01-01T00:00:00.000000Z");
    world.install(json!({ "takeOverFrom": world.system, "proxyNames": "hashed" }));
    gateway.wait_message("Provisioned", "TakeoverBlocked", "Envoy Gateway is running");
    lease("2020-01-01T00:00:00.000000Z");
    gateway.wait_message(
        "Provisioned",
        "TakeoverBlocked",
        text(losses, &["acknowledge"]),
    );
    world.wait_renewals(4);
    assert_untouched();
    assert_eq!(finalizers(), json!([FINALIZER]));

    gateway.annotate("acknowledge", losses["acknowledge"].as_str());
    gateway.wait_pods(1, |pod| {
        items(&pod["spec"]["containers"]).len() == 1
            && pod["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "envoy-gateway"
    });
    assert_eq!(gateway.request("admin.test/").status, 500);
    gateway.wait_entry("HTTPRoute", "admin", "Accepted", "Accepted");
    let signed_with = |key| {
        let cookies = login::session(&portal, "portal.test", key);
        http::get(&address, 80, "portal.test/", &[&cookies]).status
    };
    assert_eq!([THEIR_KEY, "another"].map(signed_with), [200, 302]);
    for kind in ["ServiceAccount", "ConfigMap", "Deployment", "Service"] {
        let metadata = &gateway.object(kind)["metadata"];
        assert!(
            items(&metadata["managedFields"])
                .iter()
                .all(|entry| entry["manager"] != "envoy-gateway"),
            "{kind}"
        );
        assert!(
            items(&metadata["ownerReferences"])
                .iter()
                .all(|owner| owner["kind"] == "Gateway"),
            "{kind}"
        );
    }
    wait_until("Envoy Gateway's finalizer to go", || finalizers().is_null());
    api::delete("GatewayClass", "", &world.ns);
    world.while_stopped(|| ());
    make_class();
    lease("2999-01-01T00:00:00.000000Z");
    shape(service(
        json!({ "loadBalancerClass": "cloud.test/other", "annotations": { "later": "yes" } }),
    ));
    gateway.wait_message("Provisioned", "TakeoverBlocked", "Envoy Gateway is running");
    assert!(gateway.object("Service")["metadata"]["annotations"]["later"].is_null());
    lease("2020-01-01T00:00:00.000000Z");
    gateway.wait_message("Provisioned", "RecreateHeld", "is Workloads");
    assert_eq!(
        (
            gateway.uid_of("Service"),
            gateway.address(),
            gateway.all("Service").len()
        ),
        (uids[3].clone(), address, 1)
    );
    load.assert_no_failure();

    // The name outlasts the takeover flag, and even the record.
    world.install(json!({ "takeOverFrom": "" }));
    world.while_stopped(|| {
        world
            .records()
            .iter()
            .for_each(|record| api::delete("ConfigMap", &world.system, api::name(record)));
        api::delete("Service", &gateway.home, &gateway.proxy);
    });
    gateway.wait_replaced("Service", &uids[3]);
}

#[test]
fn from_the_controllers_namespace() {
    takes_over("adopt", Mode::ControllerNamespace);
}

#[test]
fn a_merged_fleet() {
    takes_over("adopt-fleet", Mode::Merged);
}

#[test]
fn from_the_gateways_namespace() {
    takes_over("adopt-own", Mode::GatewayNamespace);
}
