//! The order in which a proxy is told things.

use envoy_types::pb::{envoy::service::discovery::v3::DeltaDiscoveryRequest, google::rpc::Status};
use gatewright::xds::{Stream, Type};

use crate::*;

#[derive(Default)]
struct Peer {
    stream: Stream,
    unanswered: Vec<(String, String)>,
}

impl Peer {
    fn subscribe(&mut self, r#type: Type, names: &[&str]) {
        self.stream.receive(DeltaDiscoveryRequest {
            type_url: r#type.url().into(),
            resource_names_subscribe: names.iter().map(ToString::to_string).collect(),
            ..Default::default()
        });
    }

    /// Each response as its type, then `+name` or `-name` for each resource.
    fn hear(&mut self, model: &Model) -> Vec<String> {
        let describe =
            |response: envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryResponse| {
                let r#type = Type::ALL
                    .into_iter()
                    .find(|r#type| r#type.url() == response.type_url)
                    .unwrap();
                self.unanswered.push((response.type_url, response.nonce));
                let names = response
                    .resources
                    .iter()
                    .map(|resource| format!(" +{}", resource.name))
                    .chain(
                        response
                            .removed_resources
                            .iter()
                            .map(|name| format!(" -{name}")),
                    );
                format!("{type:?}{}", names.collect::<String>())
            };
        self.stream
            .responses(&model.config)
            .into_iter()
            .map(describe)
            .collect()
    }

    fn answer(&mut self, error: Option<&str>) {
        for (type_url, response_nonce) in self.unanswered.drain(..) {
            let error_detail = error.map(|message| Status {
                message: message.into(),
                ..Default::default()
            });
            self.stream.receive(DeltaDiscoveryRequest {
                type_url,
                response_nonce,
                error_detail,
                ..Default::default()
            });
        }
    }

    fn synced(model: &Model) -> Self {
        let mut peer = Self::default();
        for (r#type, names) in [
            (Type::Cluster, &[][..]),
            (Type::Endpoints, &["ns/old/80"]),
            (Type::Listener, &[]),
            (Type::Routes, &["http/80"]),
        ] {
            peer.subscribe(r#type, names);
            assert_eq!(peer.hear(model).len(), 1);
            peer.answer(None);
        }
        peer
    }
}

fn serving_old() -> Model {
    let mut model = Model::new(json!({}));
    model.route("a", "old");
    model
}

#[test]
fn a_new_cluster_is_warm_before_routes_use_it_and_the_old_one_goes_last() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.route("a", "new");
    assert_eq!(peer.hear(&model), ["Cluster +ns/new/80"]);
    peer.subscribe(Type::Endpoints, &["ns/new/80"]);
    assert_eq!(peer.hear(&model), ["Endpoints +ns/new/80"]);
    for expected in [&["Routes +http/80"][..], &["Cluster -ns/old/80"], &[]] {
        assert!(peer.hear(&model).is_empty());
        peer.answer(None);
        assert_eq!(peer.hear(&model), expected);
    }
}

#[test]
fn a_cluster_that_went_before_envoy_asked_for_its_endpoints_does_not_stay_warming() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.route("a", "brief");
    peer.hear(&model);
    model.route("a", "old");
    peer.subscribe(Type::Endpoints, &["ns/brief/80"]);
    assert_eq!(peer.hear(&model), ["Endpoints +ns/brief/80"]);
}

#[test]
fn a_changed_cluster_is_sent_its_endpoints_again() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.put(
        Kind::EnvoyProxy,
        "eg",
        json!({ "spec": { "telemetry": { "metrics": { "enablePerEndpointStats": true } } } }),
    );
    assert_eq!(
        peer.hear(&model),
        ["Cluster +ns/old/80", "Endpoints +ns/old/80"]
    );
}

#[test]
fn a_rejection_is_not_repeated_keeps_the_old_cluster_and_clears_with_the_fix() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.route("a", "new");
    peer.hear(&model);
    peer.answer(None);
    peer.hear(&model);
    peer.answer(Some("no"));
    assert_eq!(
        (
            peer.hear(&model).len(),
            peer.stream.rejection().map(AsRef::as_ref)
        ),
        (0, Some("no"))
    );
    model.route("a", "old");
    assert_eq!(peer.hear(&model), ["Routes +http/80"]);
    peer.answer(None);
    assert_eq!(
        (peer.hear(&model), peer.stream.rejection()),
        (vec!["Cluster -ns/new/80".to_owned()], None)
    );
}

#[test]
fn a_reconnect_to_another_replica_resends_nothing_and_a_drain_only_listeners() {
    let (first, second) = (serving_old(), serving_old());
    let mut peer = Peer::default();
    let mut heard = Vec::new();
    for r#type in Type::ALL {
        let held: std::collections::HashMap<_, _> = first
            .config
            .versions(r#type, false)
            .map(|(name, version)| (name.to_string(), format!("{version:x}")))
            .collect();
        let resource_names_subscribe = held.keys().cloned().collect();
        peer.stream.receive(DeltaDiscoveryRequest {
            type_url: r#type.url().into(),
            resource_names_subscribe,
            initial_resource_versions: held,
            ..Default::default()
        });
        heard.extend(peer.hear(&second));
        peer.answer(None);
    }
    assert_eq!(heard, ["Cluster", "Listener"]);
    peer.stream.start_draining();
    assert_eq!(peer.hear(&second), ["Listener +tcp/0.0.0.0/10080"]);
}

#[test]
fn clusters_that_were_rejected_along_with_one_that_has_gone_are_sent_again() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.route("b", "bad");
    model.route("c", "innocent");
    assert_eq!(peer.hear(&model), ["Cluster +ns/bad/80 +ns/innocent/80"]);
    peer.answer(Some("no"));
    model.put(Kind::HTTPRoute, "b", Value::Null);
    assert_eq!(peer.hear(&model), ["Cluster +ns/innocent/80"]);
    peer.answer(None);
    assert_eq!(peer.stream.rejection(), None);
}

fn protect(model: &mut Model, policy: &str) {
    let provider =
        json!({ "name": "id", "remoteJWKS": { "uri": format!("https://{policy}.test") } });
    let spec = json!({ "targetRef": { "kind": "HTTPRoute", "name": "a" }, "jwt": { "providers": [provider] } });
    model.put(Kind::SecurityPolicy, policy, json!({ "spec": spec }));
}

const JWT: &str = "envoy.filters.http.jwt_authn";

fn with_filters(model: &Model) -> Peer {
    let mut peer = Peer::synced(model);
    peer.subscribe(Type::Filter, &[JWT]);
    assert_eq!(peer.hear(model), [format!("Filter +{JWT}")]);
    peer.answer(None);
    peer
}

/// Each step comes only once the one before it is answered.
fn assert_steps(peer: &mut Peer, model: &Model, steps: &[&str]) {
    for step in steps {
        assert_eq!(peer.hear(model), [step.replace("JWT", JWT)]);
        assert!(peer.hear(model).is_empty());
        peer.answer(None);
    }
    assert!(peer.hear(model).is_empty());
}

#[test]
fn a_filters_part_comes_between_its_cluster_and_its_routes_and_goes_in_reverse() {
    let mut model = serving_old();
    let mut peer = with_filters(&model);
    protect(&mut model, "first");
    assert_steps(
        &mut peer,
        &model,
        &[
            "Cluster +remote:https:first.test:443",
            "Filter +JWT",
            "Routes +http/80",
        ],
    );

    // The filter has both parts while the route moves from one to the other.
    model.put(Kind::SecurityPolicy, "first", Value::Null);
    protect(&mut model, "second");
    let (arrival, removal) = (
        "Cluster +remote:https:second.test:443",
        "Cluster -remote:https:first.test:443",
    );
    assert_steps(
        &mut peer,
        &model,
        &[
            arrival,
            "Filter +JWT",
            "Routes +http/80",
            "Filter +JWT",
            removal,
        ],
    );

    model.put(Kind::SecurityPolicy, "second", Value::Null);
    assert_steps(
        &mut peer,
        &model,
        &[
            "Routes +http/80",
            "Filter +JWT",
            "Cluster -remote:https:second.test:443",
        ],
    );
}

#[test]
fn a_rejected_filter_holds_no_route_back_quotes_no_key_and_clears_with_its_policy() {
    let mut model = serving_old();
    let mut peer = with_filters(&model);
    protect(&mut model, "bad");
    peer.hear(&model);
    peer.answer(None);
    peer.hear(&model);
    peer.answer(Some(
        "providers { key: SECRET }: Proto constraint validation failed (Uri)",
    ));
    assert_steps(&mut peer, &model, &["Routes +http/80"]);
    assert_eq!(
        &**peer.stream.rejection().unwrap(),
        "Proto constraint validation failed (Uri)"
    );

    model.put(Kind::SecurityPolicy, "bad", Value::Null);
    assert_steps(
        &mut peer,
        &model,
        &[
            "Routes +http/80",
            "Filter +JWT",
            "Cluster -remote:https:bad.test:443",
        ],
    );
    assert_eq!(peer.stream.rejection(), None);
}

#[test]
fn routes_are_sent_though_clusters_change_faster_than_envoy_warms_them() {
    let mut model = serving_old();
    let mut peer = Peer::synced(&model);
    model.route("a", "first");
    assert_eq!(peer.hear(&model), ["Cluster +ns/first/80"]);
    model.route("a", "second");
    peer.subscribe(Type::Endpoints, &["ns/first/80"]);
    assert_eq!(peer.hear(&model), ["Endpoints +ns/first/80"]);
    peer.answer(None);
    assert_steps(
        &mut peer,
        &model,
        &[
            "Routes +http/80",
            "Cluster -ns/old/80",
            "Cluster +ns/second/80",
            "Routes +http/80",
            "Cluster -ns/first/80",
        ],
    );
}
