use std::collections::HashMap;

use serde_json::json;

use super::*;
use crate::{api::Kind, harness::Harness};

const NAMES: usize = 400;

fn name(index: usize) -> Arc<str> {
    format!("cluster{index}").into()
}

fn content(number: usize) -> Rope {
    Rope::new(number.to_string().into(), Vec::new())
}

fn asking_for_endpoints() -> Stream {
    let mut stream = Stream::default();
    stream.receive(DeltaDiscoveryRequest {
        type_url: Type::Endpoints.url().into(),
        resource_names_subscribe: (0..NAMES).map(|index| name(index).to_string()).collect(),
        ..Default::default()
    });
    stream
}

/// Returns the versions that it was sent.
fn catch_up(stream: &mut Stream, snapshot: &Snapshot) -> HashMap<Arc<str>, u64> {
    let mut sent = HashMap::new();
    for response in stream.advance(&snapshot.for_pod("pod")) {
        stream.receive(DeltaDiscoveryRequest {
            type_url: response.r#type.url().into(),
            response_nonce: response.nonce,
            ..Default::default()
        });
        sent.extend(
            response
                .resources
                .into_iter()
                .map(|it| (it.name, it.version)),
        );
    }
    sent
}

#[test]
fn a_stream_gets_exactly_the_endpoints_that_differ_however_far_behind_it_is() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut snapshot, mut stream) = (Snapshot::default(), asking_for_endpoints());
    let mut held = catch_up(&mut stream, &snapshot);
    for step in 0..300 {
        for _ in 0..random.choice([1, 2, 5, 255, 300, 700]).unwrap() {
            let (name, new) = (name(random.usize(..NAMES)), content(random.usize(..4)));
            match random.u16(..1000) {
                0 => {
                    let all = snapshot.serving(Type::Endpoints).into_iter();
                    let mut all: BTreeMap<_, _> =
                        all.map(|(name, it)| (name.clone(), it.clone())).collect();
                    all.insert(name, new);
                    snapshot.replace(Type::Endpoints, all);
                }
                1 => snapshot.replace_endpoints_of_pods(BTreeMap::new()),
                // As patches do.
                2 => {
                    let earlier = snapshot.clone();
                    snapshot.set(Type::Endpoints, &name, Some(new));
                    snapshot.set(Type::Endpoints, &self::name(0), Some(content(step)));
                    snapshot.succeed(&earlier);
                }
                3..50 => snapshot.set_endpoints_of_pods(&name, [("pod".into(), new)].into()),
                50..100 => snapshot.set(Type::Endpoints, &name, None),
                _ => snapshot.set(Type::Endpoints, &name, Some(new)),
            }
        }
        let own = snapshot.for_pod("pod");
        let wanted = own.versions(Type::Endpoints, Phase::Serving);
        let differing = wanted.filter(|(name, version)| held[*name] != *version);
        let differing: HashMap<_, _> = differing.map(|(name, it)| (name.clone(), it)).collect();
        assert!(catch_up(&mut stream, &snapshot) == differing, "step {step}");
        held.extend(differing);
    }
}

#[test]
fn a_stream_keeps_no_copy_of_the_names_that_envoy_asks_for() {
    let (mut snapshot, mut stream) = (Snapshot::default(), asking_for_endpoints());
    for index in 0..NAMES {
        snapshot.set(Type::Endpoints, &name(index), Some(content(index)));
    }
    assert_eq!(catch_up(&mut stream, &snapshot).len(), NAMES);
    let held = stream.subscriptions[Type::Endpoints].held.iter();
    let mut pairs = held.zip(snapshot.serving(Type::Endpoints));
    assert!(pairs.all(|((held, _), (own, _))| Arc::ptr_eq(held, own)));
}

#[test]
fn filters_with_no_parts_go_in_one_response_and_each_other_in_its_own() {
    let provider = json!({ "name": "id", "remoteJWKS": { "uri": "https://id.example" } });
    let login = json!({ "jwt": { "providers": [provider] } });
    let harness = Harness::with_policy(Kind::SecurityPolicy, login);
    let config = &harness.config;
    let names = config.versions(Type::Filter, false);
    let names: Vec<_> = names.map(|(name, _)| name.to_string()).collect();
    let mut stream = Stream::default();
    for (r#type, names) in [(Type::Cluster, Vec::new()), (Type::Filter, names.clone())] {
        stream.receive(DeltaDiscoveryRequest {
            type_url: r#type.url().into(),
            resource_names_subscribe: names,
            ..Default::default()
        });
    }
    catch_up(&mut stream, &config.snapshot);
    let responses = stream.advance(&config.snapshot);
    let sizes: Vec<_> = responses.iter().map(|it| it.resources.len()).collect();
    assert_eq!(sizes, [names.len() - 1, 1]);
    assert_eq!(
        &*responses[1].resources[0].name,
        "envoy.filters.http.jwt_authn"
    );
}

#[test]
fn a_rejection_ends_with_its_cause_also_for_the_missing_endpoints_that_it_fell_on() {
    let (mut snapshot, mut stream) = (Snapshot::default(), asking_for_endpoints());
    snapshot.set(Type::Endpoints, &name(0), Some(content(0)));
    let response = stream.advance(&snapshot).remove(0);
    assert!(stream.receive(DeltaDiscoveryRequest {
        type_url: response.r#type.url().into(),
        response_nonce: response.nonce,
        error_detail: Some(envoy_types::pb::google::rpc::Status::default()),
        ..Default::default()
    }));
    snapshot.set(Type::Endpoints, &name(0), Some(content(1)));
    catch_up(&mut stream, &snapshot);
    assert_eq!(stream.rejection(), None);
}
