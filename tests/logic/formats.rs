//! What a release stores must open in every later one. Add to these samples; never edit one.

use gatewright::{
    model::{Settings, json::annotation},
    provision::{Context, Record, RecordError, plan},
};

use crate::*;

fn stored(record: &Value) -> Result<Record, RecordError> {
    let data =
        json!({ "record.json": record.to_string(), "parameters.json": r#"{"concurrency":2}"# });
    Record::decode(&json!({ "data": data }), |spec| {
        Settings::new(spec).map(Arc::new)
    })
}

#[test]
fn a_version_1_record_opens_whole() {
    let replacing =
        json!({ "changes": "spec.selector", "carried": [[["metadata", "labels", "a"], "b"]] });
    let sample = json!({
        "version": 1,
        "proxy": { "gateway": { "namespace": "ns", "name": "eg" } },
        "owner": "gateway-uid",
        "gateways": { "held": ["gateway-uid"], "joining": ["another"] },
        "objects": [
            { "kind": "Service", "namespace": "ns", "name": "a", "uid": "1" },
            { "kind": "Deployment", "namespace": "ns", "name": "a", "uid": "2", "admitted": "x", "unreachable": "y", "declaredReplicas": 2, "autoscaled": true, "replacing": replacing },
        ],
        "allocations": { "service": { "namespace": "ns", "name": "a" }, "clusterIPs": ["10.0.0.1"], "nodePorts": { "80/TCP": 30000 }, "healthCheckNodePort": 30001 },
        "bootstrap": "bootstrap-1.json",
        "olderBootstraps": { "bootstrap-0.json": "{}" },
        "serviceAccounts": [{ "namespace": "ns", "name": "a" }],
        "adoptedAs": "a",
    });
    let record = stored(&sample).unwrap();
    assert_eq!(
        (
            json!(record),
            record.settings.as_ref().unwrap().spec.concurrency
        ),
        (sample, Some(2))
    );
    assert_eq!(
        &*Record::key(&Model::empty().installation, &proxy_id()).name,
        "gatewright-record-47ca278af6aec05c47e4"
    );
}

#[test]
fn a_version_1_record_with_a_trial_an_address_and_ports_opens_whole() {
    let sample = json!({
        "version": 1,
        "proxy": { "fleet": "class" },
        "owner": "GatewayClass/class",
        "trial": { "fallback": "{}", "earlierRejections": ["no"] },
        "rejected": { "digest": "1", "reason": "no" },
        "objects": [],
        "address": { "service": { "namespace": "ns", "name": "a" }, "uid": "1", "ip": "192.0.2.1", "lost": 1 },
        "containerPorts": [[{ "port": 80, "udp": false }, 20080]],
        "bootstrap": "",
        "serviceAccounts": [],
    });
    assert_eq!(json!(stored(&sample).unwrap()), sample);
}

#[test]
fn a_later_releases_record_is_not_mistaken_for_a_lost_one() {
    assert_eq!(
        stored(&json!({ "version": 2, "proxy": { "fleet": "a" } })),
        Err(RecordError::Newer(ProxyId::Fleet("a".into())))
    );
    assert_eq!(stored(&json!({ "version": 1 })), Err(RecordError::Damaged));
}

/// A change to the template's hash replaces every user's pods on upgrade.
#[test]
fn the_default_pod_template_is_the_released_one() {
    let model = Model::new(json!({}));
    let record = Record::new(proxy_id(), "gateway-uid".into());
    let context = Context {
        installation: &model.installation,
        blueprint: &model.frame().blueprint,
        record: &record,
    };
    let object = plan(&context, &model.desired(Kind::Deployment), None).object;
    assert_eq!(
        annotation(&object, "gatewright.dev/template-hash"),
        "1f7ae91d44da834d"
    );
}

#[test]
fn on_an_ipv6_first_cluster_a_released_proxy_keeps_its_template_and_a_new_one_binds_ipv6() {
    let released = Model::new(json!({})).desired(Kind::Deployment).object;
    let mut model = Model::empty();
    model
        .installation
        .ip_family
        .set(gatewright::api::envoy_proxy::IpFamily::IPv6)
        .unwrap();
    model.engine = Engine::new(Arc::new(model.installation.clone()), render::check);
    model.put(
        Kind::GatewayClass,
        "class",
        json!({ "spec": { "controllerName": "gatewright.dev/controller" } }),
    );
    model.put(Kind::EnvoyProxy, "eg", json!({ "spec": {} }));
    model.gateway(json!({}));
    assert!(
        !model
            .desired(Kind::ConfigMap)
            .object
            .to_string()
            .contains("0.0.0.0")
    );
    assert!(
        model
            .config
            .version(gatewright::xds::Type::Listener, false, "tcp/::/10080")
            .is_some()
    );

    let mut record = Record::new(proxy_id(), "gateway-uid".into());
    record.bootstrap = annotation(&released["spec"]["template"], "gatewright.dev/bootstrap").into();
    let inputs = render::Inputs {
        installation: &model.installation,
        blueprint: &record.adapt(&model.frame().blueprint),
        settings: model.frame().settings.as_ref().unwrap(),
        ca_bundle: "CA",
        older_bootstraps: &BTreeMap::new(),
    };
    assert_eq!(render::proxy(&inputs).unwrap().objects[2].object, released);
}
