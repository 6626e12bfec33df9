use serde_json::json;

use crate::{api::Kind, harness::Harness};

#[test]
fn a_selector_merges_a_service_while_it_has_the_labels() {
    let mut harness = Harness::with_flags(&["--compatibility", "envoy-gateway"]);
    let selector = json!({ "matchLabels": { "shared": "yes" } });
    harness.set_parameters(&json!({ "mergeBackends": { "selector": selector } }));
    assert_eq!(harness.gateway_warning(), "");
    for (label, cluster) in [
        ("yes", "service/ns/app/80/http"),
        ("no", "httproute/ns/app/rule/0"),
    ] {
        let metadata = json!({ "labels": { "shared": label } });
        let service = json!({ "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } });
        harness.put(Kind::Service, "app", service);
        assert_eq!(harness.envoy().cluster_of("app").name, cluster);
    }
}
