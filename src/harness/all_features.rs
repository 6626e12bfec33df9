//! What must hold for every feature, checked on each one's example.

use std::{collections::BTreeSet, env, process::Command};

use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use serde_json::{Value, json};

use super::{
    objects::{Harness, merged},
    security,
    validation::{self, BINARIES},
};
use crate::{
    api::{Kind, schema::schema_of},
    envoy::{
        json::{from_json, to_json},
        regex, wire,
    },
    features::{self, testing},
    json::digest,
    model::Effects,
    xds::Type,
};

const FLAGS: &[&str] = &["--enable-rate-limit", "--enable-lua"];

fn kinds() -> impl Iterator<Item = Kind> {
    Kind::POLICIES
        .into_iter()
        .filter(|kind| features::has_features(*kind))
}

/// One policy of each kind with all of its features, and a rule with filters of its own.
fn everything() -> Harness {
    everything_but(&[])
}

fn everything_but(names: &[&str]) -> Harness {
    let mut harness = security::harness(FLAGS);
    for kind in kinds() {
        let parts = features::parts(kind).filter(|part| part.names != names);
        let spec = parts.fold(json!({}), |spec, part| merged(spec, (part.example)()));
        harness.policy(kind, "policy", (Kind::Gateway, "eg"), spec);
        assert!(
            harness.accepted(kind, "policy").status,
            "{}",
            harness.refusal(kind)
        );
    }
    harness.route(
        "cors",
        json!({ "filters": [{ "type": "CORS", "cors": { "allowOrigins": ["*"] } }] }),
    );
    harness
}

#[test]
fn a_route_that_envoy_would_reject_fails_validation() {
    if env::var_os(BINARIES).is_none() {
        eprintln!("skipped: {BINARIES} is not set, so no Envoy validates features' output");
        return;
    }
    let mut envoy = Harness::new().envoy();
    let route = &mut envoy.tables[0].virtual_hosts[0].routes[0];
    route.r#match.as_mut().unwrap().path_specifier = Some(PathSpecifier::SafeRegex(regex("(")));
    assert!(validation::check(&envoy).unwrap_err().contains("missing )"));
}

#[test]
fn envoy_takes_all_features_together() {
    assert!(!everything().envoy().is_closed("cors"));
    // The oldest Envoy lacks only that.
    assert!(!everything_but(&["oidc"]).envoy().is_closed("cors"));
}

#[test]
fn every_resource_comes_back_whole_from_a_patchs_json() {
    let config = everything().config;
    for r#type in Type::ALL {
        for (name, _) in config.versions(r#type, false) {
            let json = to_json(r#type.url(), &config.bytes(r#type, false, name).unwrap()).unwrap();
            let bytes = from_json(r#type.url(), json.clone()).unwrap();
            assert_eq!(to_json(r#type.url(), &bytes).unwrap(), json, "{name}");
        }
    }
}

#[test]
fn two_processes_encode_the_same_bytes() {
    const IS_CHILD: &str = "TEST_PRINT_DIGEST";
    let config = everything().config;
    let mut all = Vec::new();
    // Each process makes a certificate of its own.
    for r#type in Type::ALL
        .into_iter()
        .filter(|r#type| *r#type != Type::Secret)
    {
        for (name, version) in config.versions(r#type, false) {
            all.extend(version.to_be_bytes());
            all.extend(config.bytes(r#type, false, name).unwrap());
        }
    }
    let line = format!("digest {}", digest(all, 64));
    if env::var_os(IS_CHILD).is_some() {
        println!("{line}");
        return;
    }
    // With two entries, a map's order is the same by chance half of the time.
    for _ in 0..8 {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child
            .args(["two_processes_encode_the_same_bytes", "--nocapture"])
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&line));
    }
}

#[test]
fn a_features_field_names_are_those_of_its_type_and_of_no_other_feature() {
    for kind in kinds() {
        let mut taken = BTreeSet::new();
        for part in features::parts(kind) {
            let schema = schema_of(part.schema);
            let declared: BTreeSet<_> = schema["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect();
            assert_eq!(declared, part.names.iter().copied().collect());
            assert!(
                part.names.iter().all(|name| taken.insert(*name)),
                "{:?}",
                part.names
            );
        }
    }
}

/// The first field that both messages set, as field numbers. Two may set different fields of one
/// inner message.
fn common_field(one: &[u8], other: &[u8]) -> Option<Vec<u32>> {
    let (Some(fields), Some(other_fields)) = (wire::fields(one), wire::fields(other)) else {
        return Some(Vec::new());
    };
    for field in &fields {
        for other_field in other_fields
            .iter()
            .filter(|other| other.number == field.number)
        {
            let inside = match (field.content.clone(), other_field.content.clone()) {
                (Some(content), Some(other_content))
                    if !content.is_empty() && !other_content.is_empty() =>
                {
                    common_field(&one[content], &other[other_content])
                }
                _ => Some(Vec::new()),
            };
            if let Some(inside) = inside {
                return Some([vec![field.number], inside].concat());
            }
        }
    }
    None
}

fn clash(one: &Effects, other: &Effects) -> Option<String> {
    let cluster = |effects: &Effects| {
        effects
            .upstream
            .settings
            .as_ref()
            .map(|settings| settings.fields.clone())
            .unwrap_or_default()
    };
    let clusters = [cluster(one), cluster(other)];
    let messages = [
        (
            "route",
            one.route.action.bytes(),
            other.route.action.bytes(),
        ),
        ("cluster", clusters[0].bytes(), clusters[1].bytes()),
        (
            "port",
            one.listener.port.bytes(),
            other.listener.port.bytes(),
        ),
        (
            "chain",
            one.listener.tls_chain.bytes(),
            other.listener.tls_chain.bytes(),
        ),
        (
            "manager",
            one.listener.manager.bytes(),
            other.listener.manager.bytes(),
        ),
        (
            "TCP proxy",
            one.listener.tcp_proxy.bytes(),
            other.listener.tcp_proxy.bytes(),
        ),
    ];
    for (message, one, other) in messages {
        if let Some(field) = common_field(one, other) {
            return Some(format!("field {field:?} of the {message}"));
        }
    }
    let filter = one
        .route
        .filters
        .keys()
        .find(|name| other.route.filters.contains_key(*name))?;
    Some(format!("filter {filter}"))
}

#[test]
fn no_two_features_set_one_field() {
    let alone: Vec<_> = kinds()
        .flat_map(features::parts)
        .filter(|part| !features::is_restricting_kind(part.kind))
        .map(|part| (part.names, testing::example_effects(part)))
        .collect();
    for (index, (names, effects)) in alone.iter().enumerate() {
        assert!(
            *effects != Effects::default(),
            "the example of {names:?} sets nothing"
        );
        for (other_names, other) in &alone[..index] {
            assert_eq!(clash(effects, other), None, "{names:?} and {other_names:?}");
        }
    }
}

/// Their examples refer to objects, and all that they set on a route is filters.
#[test]
fn no_two_security_features_have_one_filter() {
    let mut taken = BTreeSet::new();
    for part in features::parts(Kind::SecurityPolicy) {
        let effects = security::with_policy(&[], (part.example)())
            .policies()
            .remove(0);
        let mut own = effects
            .route
            .filters
            .keys()
            .filter(|name| **name != "gatewright.security");
        assert!(
            own.clone().next().is_some() && own.all(|name| taken.insert(*name)),
            "{:?}",
            part.names
        );
    }
}

#[test]
fn only_a_client_traffic_policy_changes_a_listener() {
    for kind in kinds().filter(|kind| *kind != Kind::ClientTrafficPolicy) {
        for part in features::parts(kind) {
            let mut harness = security::harness(FLAGS);
            let listeners = harness.config.revision(Type::Listener);
            harness.policy(kind, "policy", (Kind::HTTPRoute, "app"), (part.example)());
            assert!(!harness.envoy().is_closed("app"));
            harness.put(kind, "policy", Value::Null);
            assert_eq!(
                harness.config.revision(Type::Listener),
                listeners,
                "{:?}",
                part.names
            );
        }
    }
}

#[test]
fn nothing_of_a_policy_outlives_it() {
    let versions = |harness: &Harness| {
        Type::ALL.map(|r#type| {
            harness
                .config
                .versions(r#type, false)
                .map(|(_, version)| version)
                .collect::<Vec<_>>()
        })
    };
    let mut harness = everything();
    harness.put(Kind::HTTPRoute, "cors", Value::Null);
    for kind in kinds() {
        harness.put(kind, "policy", Value::Null);
    }
    assert_eq!(versions(&harness), versions(&Harness::new()));
}
