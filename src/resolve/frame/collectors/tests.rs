use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use prost::Message;
use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{Harness, key, merged},
    model::{Culprit, ProxyId, Rejection},
    render,
    xds::Type,
};

const ENABLED: &[&str] = &["--enable-backend"];
const RELEASED_NAME: &str = "collector:grpc:otel.far.svc.cluster.local.:80";

impl Harness {
    pub(crate) fn bootstrap(&self) -> Value {
        let frame = self.frame();
        let inputs = render::Inputs {
            installation: &self.installation,
            blueprint: &frame.blueprint,
            settings: frame.settings.as_ref().unwrap(),
            ca_bundle: "",
            older_bootstraps: &BTreeMap::new(),
        };
        let rendered = render::build(&inputs).unwrap();
        let file = &rendered.objects[1].object["data"][&rendered.bootstrap_key];
        serde_json::from_str(file.as_str().unwrap()).unwrap()
    }

    fn add_service(&mut self, name: &str, address: &str) {
        let spec = json!({ "spec": { "ports": [{ "port": 80 }] } });
        self.put(Kind::Service, name, spec);
        let labels = json!({ "kubernetes.io/service-name": key(Kind::Service, name).name });
        let slice = json!({
            "metadata": { "labels": labels },
            "ports": [{ "port": 4317 }],
            "endpoints": [{ "addresses": [address] }],
        });
        self.put(Kind::EndpointSlice, name, slice);
    }

    fn add_backend(&mut self, name: &str, address: &str) {
        let endpoints = json!([{ "ip": { "address": address, "port": 4317 } }]);
        let spec = json!({ "spec": { "endpoints": endpoints } });
        self.put(Kind::Backend, name, spec);
    }

    /// The weight, priority and number of endpoints of each member of cluster `tracing`.
    fn members(&self) -> Vec<(u32, u32, usize)> {
        let name = self.frame().collectors["tracing"]
            .used
            .cluster
            .endpoints_name();
        let bytes = self.config.bytes(Type::Endpoints, false, &name).unwrap();
        let assignment = ClusterLoadAssignment::decode(&*bytes).unwrap();
        assert_eq!(assignment.policy, None);
        let all = assignment.endpoints.iter();
        all.map(|it| {
            let weight = it.load_balancing_weight.unwrap().value;
            (weight, it.priority, it.lb_endpoints.len())
        })
        .collect()
    }
}

fn tracing(provider: &Value) -> Value {
    json!({ "tracing": { "provider": provider } })
}

fn metrics(collector: &Value) -> Value {
    json!({ "metrics": { "sinks": [{ "openTelemetry": collector }] } })
}

fn far_service() -> Value {
    json!({ "name": "otel", "namespace": "far", "port": 80 })
}

fn grant(from: &str, kind: Kind) -> Value {
    json!({ "spec": {
        "from": [{ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": from }],
        "to": [{ "group": kind.group(), "kind": kind }],
    } })
}

#[test]
fn one_service_is_reached_as_released_with_no_grant() {
    let mut harness = Harness::new();
    let collector = json!({ "backendRefs": [far_service()] });
    harness.set_telemetry(&merged(tracing(&collector), metrics(&collector)));
    assert!(
        harness
            .gateway_warning()
            .contains("Service far/otel does not exist")
    );
    let (bootstrap, listeners) = (harness.bootstrap(), harness.config.revision(Type::Listener));
    let socket = json!({ "address": "otel.far.svc.cluster.local.", "port_value": 80 });
    let endpoints =
        json!([{ "lb_endpoints": [{ "endpoint": { "address": { "socket_address": socket } } }] }]);
    let cluster = &bootstrap["static_resources"]["clusters"][1];
    assert_eq!(cluster["load_assignment"]["endpoints"], endpoints);

    harness.add_service("far/otel", "10.0.0.1");
    assert_eq!(harness.gateway_warning() + &harness.losses(), "");
    assert!(
        harness
            .envoy()
            .cluster(RELEASED_NAME)
            .load_assignment
            .is_some()
    );
    assert_eq!(harness.bootstrap(), bootstrap);

    let validation = json!({ "hostname": "otel.test", "wellKnownCACertificates": "System" });
    let spec = json!({ "validation": validation });
    harness.policy(
        Kind::BackendTLSPolicy,
        "far/tls",
        (Kind::Service, "otel"),
        spec,
    );
    assert!(
        harness
            .envoy()
            .cluster(RELEASED_NAME)
            .transport_socket
            .is_some()
    );
    assert!(harness.accepted(Kind::BackendTLSPolicy, "far/tls").status);
    harness.put(Kind::BackendTLSPolicy, "far/tls", Value::Null);
    assert!(
        harness
            .envoy()
            .cluster(RELEASED_NAME)
            .transport_socket
            .is_none()
    );
    assert_eq!(harness.config.revision(Type::Listener), listeners);

    let settings =
        json!({ "backendSettings": { "timeout": { "tcp": { "connectTimeout": "3s" } } } });
    harness.set_telemetry(&tracing(&merged(collector, settings)));
    let envoy = harness.envoy();
    let cluster = envoy.cluster("tracing");
    assert_eq!(cluster.alt_stat_name, RELEASED_NAME);
    assert_eq!(cluster.connect_timeout.unwrap().seconds, 3);
    assert_eq!(harness.members(), [(1, 0, 1)]);
    harness.set_telemetry(&json!({}));
    assert!(
        harness
            .envoy()
            .clusters
            .iter()
            .all(|it| it.name != "tracing")
    );
}

#[test]
fn other_entries_need_a_grant_and_backends_their_feature() {
    for (flags, has_backend) in [(&[][..], false), (ENABLED, true)] {
        let mut harness = Harness::with_flags(flags);
        harness.add_service("far/otel", "10.0.0.1");
        harness.add_backend("far/spare", "10.0.0.2");
        harness.set_telemetry(&tracing(&json!({ "backendRefs": [
            { "name": "app", "port": 80, "weight": 3 },
            merged(far_service(), json!({ "weight": 2 })),
            { "kind": "Backend", "namespace": "far", "name": "spare", "fallback": true },
            { "kind": "Pod", "name": "app" },
        ] })));
        assert_eq!(harness.members(), [(3, 0, 0)]);
        let losses = harness.losses();
        assert!(
            losses.contains("backendRefs[1]: no ReferenceGrant"),
            "{losses}"
        );
        assert!(losses.contains("backendRefs[3]: must be a Service or a Backend"));

        harness.put(
            Kind::ReferenceGrant,
            "far/services",
            grant("ns", Kind::Service),
        );
        assert_eq!(harness.members(), [(3, 0, 0), (2, 0, 1)]);
        harness.put(
            Kind::ReferenceGrant,
            "far/backends",
            grant("ns", Kind::Backend),
        );
        assert_eq!(harness.members().get(2), has_backend.then_some(&(1, 1, 1)));
        assert_eq!(
            harness.gateway_warning().contains("features.backend"),
            !has_backend
        );
        harness.add_service("app", "10.0.0.3");
        assert_eq!(harness.members()[0], (3, 0, 1));
        harness.envoy();
    }
}

#[test]
fn a_tenant_inherits_the_classs_backend_but_cannot_name_its_neighbour() {
    let mut harness = Harness::with_flags(ENABLED);
    let to = |name: &str| {
        let reference = json!({ "kind": "Backend", "namespace": "admin", "name": name });
        tracing(&json!({ "backendRefs": [reference] }))
    };
    harness.add_backend("admin/shared", "10.0.0.1");
    harness.add_backend("admin/private", "10.0.0.2");
    let spec = json!({ "spec": { "telemetry": to("shared") } });
    harness.put(Kind::EnvoyProxy, "admin/base", spec);
    let reference =
        json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "base" });
    let class = json!({
        "controllerName": "gatewright.dev/controller",
        "parametersRef": merged(reference.clone(), json!({ "namespace": "admin" })),
    });
    harness.put(Kind::GatewayClass, "class", json!({ "spec": class }));
    let listener = json!({ "name": "http", "protocol": "HTTP", "port": 80 });
    harness.listeners(
        &[listener],
        json!({ "infrastructure": { "parametersRef": reference } }),
    );
    for (telemetry, members) in [(json!({}), 1), (to("private"), 0)] {
        let spec = json!({ "mergeType": "JSONMerge", "telemetry": telemetry });
        harness.put(Kind::EnvoyProxy, "base", json!({ "spec": spec }));
        assert_eq!(harness.members().len(), members);
    }
    assert!(
        harness
            .gateway_warning()
            .contains("no ReferenceGrant lets a EnvoyProxy in ns")
    );
}

#[test]
fn bad_or_rejected_settings_are_left_out_and_the_collector_stays() {
    let mut harness = Harness::new();
    let with = |settings: Value| {
        tracing(
            &json!({ "backendRefs": [{ "name": "app", "port": 80 }], "backendSettings": settings }),
        )
    };
    harness.set_telemetry(&with(json!({ "loadBalancer": { "type": "Nope" } })));
    let warning = harness.gateway_warning();
    assert!(
        warning.contains("provider.backendSettings.loadBalancer.type: "),
        "{warning}"
    );
    assert_eq!(harness.members().len(), 1);

    harness.set_telemetry(&with(
        json!({ "tcpKeepalive": { "probes": 3 }, "retry": {} }),
    ));
    assert!(
        harness
            .gateway_warning()
            .ends_with("backendSettings.retry: does not apply to exports")
    );
    let is_kept_alive = |harness: &Harness| {
        let envoy = harness.envoy();
        envoy
            .cluster("tracing")
            .upstream_connection_options
            .is_some()
    };
    assert!(is_kept_alive(&harness));
    let rejection = Rejection {
        culprit: Culprit::Policy(
            harness.frame().collectors["tracing"]
                .settings
                .clone()
                .unwrap(),
        ),
        reason: "no".into(),
    };
    let id = ProxyId::Gateway(key(Kind::Gateway, "eg"));
    harness
        .engine
        .set_aside(&id, &key(Kind::Pod, "envoy"), vec![rejection]);
    harness.settle();
    assert!(!is_kept_alive(&harness));
    assert!(
        harness
            .gateway_warning()
            .contains("Envoy rejected them: no")
    );
}

#[test]
fn a_metric_sinks_endpoints_change_with_no_new_bootstrap() {
    let mut harness = Harness::with_flags(ENABLED);
    harness.add_backend("far", "10.0.0.1");
    harness.set_telemetry(&metrics(
        &json!({ "backendRefs": [{ "kind": "Backend", "name": "far" }] }),
    ));
    let (bootstrap, clusters) = (harness.bootstrap(), harness.config.revision(Type::Cluster));
    let target = &bootstrap["stats_sinks"][0]["typed_config"]["grpc_service"]["envoy_grpc"];
    assert_eq!(target["authority"], "far.ns");
    harness.add_backend("far", "10.0.0.2");
    assert_ne!(harness.config.revision(Type::Cluster), clusters);
    assert_eq!(harness.bootstrap(), bootstrap);
}

#[test]
fn a_backends_name_is_kept_from_local_addresses_whatever_it_collects() {
    let mut harness = Harness::with_flags(ENABLED);
    let endpoint = json!({ "fqdn": { "hostname": "127-0-0-1.ip.test", "port": 80 } });
    let spec = json!({ "spec": { "endpoints": [endpoint] } });
    harness.put(Kind::Backend, "local", spec);
    let collector =
        json!({ "backendRefs": [far_service(), { "kind": "Backend", "name": "local" }] });
    harness.set_telemetry(&merged(tracing(&collector), metrics(&collector)));
    let collectors = &harness.frame().collectors;
    assert!(collectors["tracing"].used.cluster.is_guarded());
    let surroundings = collectors["metrics_otel_0"].used.surroundings.as_ref();
    assert_eq!(surroundings.unwrap().looked_up[&0], Some(Vec::new()));

    let external = json!({ "spec": { "type": "ExternalName" } });
    harness.put(Kind::Service, "far/otel", external);
    assert_eq!(
        harness.frame().collectors["tracing"]
            .used
            .cluster
            .members
            .len(),
        1
    );
    assert!(
        harness
            .gateway_warning()
            .contains("backendRefs[1]: cannot have DNS names")
    );
}
