//! The search against a model of Envoy, which rejects whatever has a certain word in it. The
//! cluster tests show that real Envoy answers probes as this does.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::{
    envoy::{config::listener::v3::Listener, service::discovery::v3::DeltaDiscoveryRequest},
    google::rpc::Status,
};
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Kind, ObjectKey},
    harness::Harness,
    model::{Condition, ProxyId, READY_TABLE},
};

const POISON: &str = "poison";

struct Pod {
    harness: Harness,
    conversation: Conversation,
    /// What it has accepted, by name.
    held: BTreeMap<String, String>,
    /// Each table that it has accepted.
    tables: Vec<String>,
    rejections: usize,
    probes: usize,
    fails_every_probe: bool,
}

impl Pod {
    fn new(harness: Harness) -> Self {
        let mut conversation = Conversation::default();
        for (r#type, names) in [
            (Type::Cluster, &[][..]),
            (Type::Listener, &[]),
            (Type::Filter, &["envoy.filters.http.jwt_authn"]),
            (Type::Routes, &["http/80", "https/443/*", READY_TABLE]),
        ] {
            let request = DeltaDiscoveryRequest {
                type_url: r#type.url().into(),
                resource_names_subscribe: names.iter().map(ToString::to_string).collect(),
                ..Default::default()
            };
            conversation.receive(&request.into());
        }
        Self {
            harness,
            conversation,
            held: BTreeMap::new(),
            tables: Vec::new(),
            rejections: 0,
            probes: 0,
            fails_every_probe: false,
        }
    }

    /// Until neither side has more to say.
    fn talk(&mut self) {
        loop {
            match self.conversation.step(&self.harness.config) {
                Step::Send(responses) if responses.is_empty() => return,
                Step::Send(responses) => {
                    self.answer_all(&responses);
                }
                Step::SetAside(culprits) => {
                    let id = ProxyId::Gateway(ObjectKey::new("ns", "eg"));
                    self.harness.engine.set_aside(&id, &witness(), culprits);
                    self.harness.settle();
                }
            }
        }
    }

    fn answer_all(&mut self, responses: &[Response]) {
        for response in responses {
            self.answer(response);
        }
    }

    fn talk_until_it_rejects(&mut self) {
        while !self.conversation.is_inquiring() {
            if let Step::Send(responses) = self.conversation.step(&self.harness.config) {
                self.answer_all(&responses);
            }
        }
    }

    fn answer(&mut self, response: &Response) {
        let mut error = None;
        for resource in &response.resources {
            let bytes = resource.content.to_vec();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            let is_probe = response.nonce.starts_with("probe");
            self.probes += usize::from(is_probe);
            if text.contains(POISON) || (is_probe && self.fails_every_probe) {
                error = Some("it is bad".to_owned());
            } else if is_probe && response.r#type == Type::Listener {
                let chains = Listener::decode(&*bytes).unwrap().filter_chains;
                error = Some(format!(
                    "no filter '{}'",
                    chains.last().unwrap().filters[0].name
                ));
            } else {
                self.tables
                    .extend((response.r#type == Type::Routes).then(|| text.clone()));
                self.held.insert(resource.name.to_string(), text);
            }
        }
        let request = DeltaDiscoveryRequest {
            type_url: response.r#type.url().into(),
            response_nonce: response.nonce.clone(),
            error_detail: error.map(|message| Status {
                message,
                ..Default::default()
            }),
            ..Default::default()
        };
        let rejects = self.conversation.receive(&request.into());
        self.rejections += usize::from(rejects);
    }

    fn is_ready(&self) -> bool {
        self.held.contains_key(READY_TABLE)
    }

    fn refusal(&self, route: &str) -> String {
        self.harness.route_message(route, Condition::ACCEPTED)
    }
}

fn witness() -> ObjectKey {
    ObjectKey::new("ns", "pod")
}

fn bad_match() -> Value {
    json!({ "matches": [{ "path": { "value": "/bad" }, "headers": [{ "name": "x", "value": POISON }] }] })
}

fn bad_action() -> Value {
    let edit = json!({ "set": [{ "name": "x", "value": POISON }] });
    json!({ "filters": [{ "type": "RequestHeaderModifier", "requestHeaderModifier": edit }] })
}

fn login(provider: Value) -> Value {
    let mut provider = provider;
    provider["name"] = "id".into();
    provider["remoteJWKS"] = json!({ "uri": "https://id.example" });
    json!({ "jwt": { "providers": [provider] } })
}

#[test]
fn exactly_the_bad_routes_are_set_aside_and_a_new_pod_becomes_ready() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut harness, mut bad) = (Harness::new(), BTreeSet::new());
        let names: Vec<_> = (0..150).map(|index| format!("r{index}-")).collect();
        for name in &names {
            let rule = match random.u64(..3 + seed * 20) {
                0 => bad_match(),
                1 => bad_action(),
                _ => json!({}),
            };
            bad.extend((rule != json!({})).then_some(name));
            harness.route(name, rule);
        }
        let mut pod = Pod::new(harness);
        pod.talk();
        assert!(pod.is_ready() && !bad.is_empty());
        for name in &names {
            assert_eq!(pod.refusal(name).ends_with("it is bad"), bad.contains(name));
            assert!(bad.contains(name) || pod.held["http/80"].contains(name));
        }
    }
}

#[test]
fn a_rejected_rule_answers_500_or_is_dropped_and_is_tried_again_when_it_changes_or_its_pod_goes() {
    let mut pod = Pod::new(Harness::new());
    pod.harness.route("action", bad_action());
    pod.harness.route("match", bad_match());
    pod.talk();
    assert_eq!(
        pod.refusal("action"),
        "spec.rules[0]: Envoy rejected it: it is bad"
    );
    assert!(pod.harness.envoy().is_closed("action"));
    assert_eq!(pod.harness.envoy().routes("match"), []);

    // Its requests must not fall to a route that lacks its policy.
    pod.harness.policy(
        Kind::SecurityPolicy,
        "own",
        (Kind::HTTPRoute, "match"),
        login(json!({})),
    );
    assert!(pod.harness.envoy().is_closed("match"));

    pod.harness.route("action", json!({}));
    assert_eq!(
        (pod.refusal("action"), pod.harness.engine.count_set_aside()),
        (String::new(), 1)
    );
    assert!(pod.harness.engine.forget_witness(&witness()));
    pod.harness.settle();
    assert_eq!(pod.refusal("match"), "");
}

#[test]
fn a_policy_answers_for_its_part_in_a_route_or_a_filter_and_its_routes_do_not() {
    let in_route = json!({ "claimToHeaders": [{ "header": POISON, "claim": "sub" }] });
    for provider in [in_route, json!({ "issuer": POISON })] {
        let mut pod = Pod::new(Harness::new());
        pod.harness.route("other", json!({}));
        let kind = Kind::SecurityPolicy;
        pod.harness
            .policy(kind, "policy", (Kind::HTTPRoute, "app"), login(provider));
        pod.harness
            .policy(kind, "good", (Kind::HTTPRoute, "other"), login(json!({})));
        pod.talk();
        assert_eq!(
            pod.harness.refusal(kind),
            "spec: Envoy rejected it: it is bad"
        );
        assert!(pod.is_ready() && pod.harness.accepted(kind, "good").status);
        assert_eq!(pod.refusal("app"), "");
        let envoy = pod.harness.envoy();
        assert!(envoy.is_closed("app") && !envoy.is_closed("other"));
    }
}

#[test]
fn a_rejected_listener_policy_that_strips_headers_closes_its_routes_before_any_is_sent() {
    let kind = Kind::ClientTrafficPolicy;
    let spec = json!({ "headers": { "earlyRequestHeaders": { "remove": [POISON] } } });
    let mut pod = Pod::new(Harness::new());
    pod.talk();
    pod.harness
        .policy(kind, "policy", (Kind::Gateway, "eg"), spec);
    pod.harness.route("relying", json!({}));
    pod.talk_until_it_rejects();
    assert!(!pod.held["http/80"].contains("relying"));
    pod.talk();
    assert_eq!(
        pod.harness.refusal(kind),
        "spec: Envoy rejected it: it is bad"
    );
    assert!(pod.is_ready() && pod.harness.envoy().is_closed("app"));
}

#[test]
fn only_what_envoy_has_not_taken_yet_is_probed() {
    let mut pod = Pod::new(Harness::new());
    for index in 0..300 {
        pod.harness.route(&format!("r{index}"), json!({}));
    }
    pod.talk();
    pod.harness.route("bad", bad_action());
    pod.talk();
    // The control, the rule, and its matches alone.
    assert_eq!(pod.probes, 3);
    assert!(pod.refusal("bad").ends_with("it is bad"));
}

#[test]
fn an_envoy_that_fails_every_probe_has_nothing_set_aside() {
    let mut pod = Pod::new(Harness::new());
    pod.fails_every_probe = true;
    pod.harness.route("bad", bad_action());
    pod.talk();
    assert_eq!(pod.harness.engine.count_set_aside(), 0);
    assert!(!pod.is_ready() && pod.conversation.stream.rejection().is_some());
}

#[test]
fn a_client_cannot_name_resources_without_end() {
    let mut pod = Pod::new(Harness::new());
    let mut subscribe = |names: std::ops::Range<usize>| {
        let request = DeltaDiscoveryRequest {
            type_url: Type::Endpoints.url().into(),
            resource_names_subscribe: names.map(|name| name.to_string()).collect(),
            ..Default::default()
        };
        pod.conversation.receive(&request.into());
        pod.conversation
            .stream
            .is_overgrown(&pod.harness.config.snapshot)
    };
    assert!(!subscribe(0..20_000) && subscribe(20_000..40_000));
}

#[test]
fn a_pod_whose_culprit_another_pod_has_found_is_not_sent_the_open_routes() {
    let spec = json!({ "headers": { "earlyRequestHeaders": { "remove": [POISON] } } });
    let mut second = Pod::new(Harness::with_policy(Kind::ClientTrafficPolicy, spec));
    second.talk_until_it_rejects();
    let mut first = Pod::new(second.harness);
    first.talk();
    second.harness = first.harness;
    second.talk();
    assert!(second.is_ready());
    assert!(
        second
            .tables
            .iter()
            .all(|table| !table.contains("ns/app/80"))
    );
}

#[test]
fn a_rejected_part_of_a_filter_is_not_sent_again() {
    let mut pod = Pod::new(Harness::new());
    pod.talk();
    let spec = login(json!({ "issuer": POISON }));
    pod.harness.policy(
        Kind::SecurityPolicy,
        "policy",
        (Kind::HTTPRoute, "app"),
        spec,
    );
    pod.talk();
    assert_eq!(
        (pod.rejections, pod.harness.engine.count_set_aside()),
        (1, 1)
    );
}

#[test]
fn no_probe_goes_to_an_envoy_that_has_yet_to_ask_for_listeners() {
    let provider =
        json!({ "name": "id", "remoteJWKS": { "uri": format!("https://{POISON}.test") } });
    let spec = json!({ "jwt": { "providers": [provider] } });
    let mut pod = Pod::new(Harness::with_policy(Kind::SecurityPolicy, spec));
    pod.conversation = Conversation::default();
    for (r#type, set_aside) in [(Type::Cluster, 0), (Type::Listener, 1)] {
        let request = DeltaDiscoveryRequest {
            type_url: r#type.url().into(),
            ..Default::default()
        };
        pod.conversation.receive(&request.into());
        pod.talk();
        assert_eq!(
            (pod.probes.min(1), pod.harness.engine.count_set_aside()),
            (set_aside, set_aside)
        );
    }
}

#[test]
fn what_closes_a_rejected_match_keeps_its_rank_and_honours_the_gateways_policy() {
    let mut pod = Pod::new(Harness::with_policy(Kind::SecurityPolicy, login(json!({}))));
    let path = json!({ "type": "Exact", "value": "/admin" });
    pod.harness
        .route("a-plain", json!({ "matches": [{ "path": path }] }));
    let headers = json!([{ "name": "x", "value": POISON }]);
    pod.harness.route(
        "z-strict",
        json!({ "matches": [{ "path": path, "headers": headers }] }),
    );
    pod.talk();
    let envoy = pod.harness.envoy();
    assert!(envoy.is_closed("z-strict"));
    assert_eq!(
        envoy.tables[0].virtual_hosts[0].routes[0].name,
        "HTTPRoute/ns/z-strict"
    );
}

#[test]
fn a_filter_that_envoy_rejects_only_once_is_traced_though_it_has_been_sent_again() {
    let spec = login(json!({ "issuer": POISON }));
    let mut pod = Pod::new(Harness::with_policy(Kind::SecurityPolicy, spec));
    pod.talk_until_it_rejects();
    // As after the inquiry into another rejection.
    pod.conversation.stream.start_again();
    pod.talk();
    assert_eq!(
        (pod.rejections, pod.harness.engine.count_set_aside()),
        (1, 1)
    );
}

#[test]
fn a_pod_becomes_ready_without_the_table_of_a_closed_listener() {
    let validation = json!({ "caCertificateRefs": [{ "name": "absent" }] });
    let spec = json!({ "tls": { "clientValidation": validation } });
    let mut pod = Pod::new(Harness::with_policy(Kind::ClientTrafficPolicy, spec));
    let chains = pod.harness.envoy().listener(443).filter_chains;
    assert!(chains.iter().all(|chain| chain.filters.is_empty()));
    let request = DeltaDiscoveryRequest {
        type_url: Type::Routes.url().into(),
        resource_names_unsubscribe: vec!["https/443/*".into()],
        ..Default::default()
    };
    pod.conversation.receive(&request.into());
    pod.talk();
    assert!(pod.is_ready());
}
