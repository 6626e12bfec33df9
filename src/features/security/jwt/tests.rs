use envoy_types::pb::envoy::config::core::v3::http_uri::HttpUpstreamType;
use serde_json::{Value, json};

use super::*;
use crate::{harness::Harness, xds::Type};

pub const KEYS: &str = r#"{"keys":[{"k":"c2VjcmV0","kty":"oct"}]}"#;

fn with_provider(provider: &Value) -> Harness {
    let mut provider = provider.clone();
    provider["name"] = "id".into();
    Harness::with_policy(Fields::KIND, json!({ "jwt": { "providers": [provider] } }))
}

fn keys_of(harness: &Harness) -> JwksSourceSpecifier {
    let config: pb::JwtAuthentication = harness.envoy().filter(FILTER);
    let provider = config.providers.into_values().next().unwrap();
    provider.jwks_source_specifier.unwrap()
}

#[test]
fn rotated_keys_change_only_the_shared_filter_and_lost_ones_close_the_route() {
    let mut harness = with_provider(
        &json!({ "localJWKS": { "type": "ValueRef", "valueRef": { "name": "keys" } } }),
    );
    assert!(harness.envoy().is_closed("app"));
    harness.put(
        Kind::ConfigMap,
        "keys",
        json!({ "data": { "jwks": KEYS, "other": "" } }),
    );
    assert_eq!(
        keys_of(&harness),
        JwksSourceSpecifier::LocalJwks(inline(KEYS))
    );

    let others = |harness: &Harness| {
        [Type::Listener, Type::Routes].map(|r#type| harness.config.revision(r#type))
    };
    let (before, rotated) = (others(&harness), KEYS.replace("c2Vj", "bmV3"));
    // As an editor on Windows saves it, and under a file's name.
    let saved = format!("\u{feff}{}\r\n", rotated.replace(',', ",\r\n"));
    harness.put(
        Kind::ConfigMap,
        "keys",
        json!({ "data": { "keys.json": saved } }),
    );
    assert_eq!(
        (keys_of(&harness), others(&harness)),
        (JwksSourceSpecifier::LocalJwks(inline(&rotated)), before)
    );

    harness.put(Kind::ConfigMap, "keys", Value::Null);
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn a_key_server_in_another_namespace_needs_a_grant() {
    let backend = json!({ "name": "id", "namespace": "auth", "port": 80 });
    let mut harness = with_provider(
        &json!({ "remoteJWKS": { "uri": "http://id/keys", "backendRefs": [backend] } }),
    );
    harness.put(
        Kind::Service,
        "auth/id",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );
    assert!(
        harness
            .refusal(Fields::KIND)
            .contains("backendRefs[0]: no ReferenceGrant")
    );
    let from =
        json!({ "group": Fields::KIND.group(), "kind": "SecurityPolicy", "namespace": "ns" });
    let spec = json!({ "from": [from], "to": [{ "group": "", "kind": "Service" }] });
    harness.put(Kind::ReferenceGrant, "auth/grant", json!({ "spec": spec }));
    let JwksSourceSpecifier::RemoteJwks(remote) = keys_of(&harness) else {
        panic!("not remote")
    };
    let cluster = harness.envoy().cluster("auth/id/80").name.clone();
    assert_eq!(
        remote.http_uri.unwrap().http_upstream_type,
        Some(HttpUpstreamType::Cluster(cluster))
    );
}

#[test]
fn too_many_providers_are_refused_before_any_is_read_and_so_is_a_huge_key_set() {
    let keys = json!({ "type": "ValueRef", "valueRef": { "name": "keys" } });
    let providers = |count| json!({ "jwt": { "providers": vec![json!({ "name": "id", "localJWKS": keys }); count] } });
    let mut harness = Harness::new();
    let padded = KEYS.to_owned() + &" ".repeat(1 << 20);
    harness.put(
        Kind::ConfigMap,
        "keys",
        json!({ "data": { "jwks": padded } }),
    );
    let gateway = (Kind::Gateway, "eg");
    harness.policy(Fields::KIND, "policy", gateway, providers(3000));
    assert_eq!(
        harness.refusal(Fields::KIND),
        "spec.jwt.providers: can have at most 16"
    );
    assert!(
        harness
            .engine
            .materials()
            .all(|((kind, _), _)| *kind == Kind::Secret)
    );
    harness.policy(Fields::KIND, "policy", gateway, providers(16));
    assert!(harness.refusal(Fields::KIND).ends_with("limit of 128 KiB"));
}

#[test]
fn a_mistake_closes_the_route_and_is_named() {
    let remote = json!({ "uri": "https://id.example" });
    for (provider, error) in [
        (json!({}), ": needs exactly one of"),
        (
            json!({ "localJWKS": { "inline": "{}" } }),
            ".localJWKS.inline: not a JSON object",
        ),
        (
            json!({ "remoteJWKS": { "uri": "id.example" } }),
            ".remoteJWKS.uri: ",
        ),
        (
            json!({ "remoteJWKS": { "uri": "https://a", "cacheDuration": "0s" } }),
            ".remoteJWKS.cacheDuration: ",
        ),
        (
            json!({ "remoteJWKS": { "uri": "https://a", "backendSettings": { "timeout": { "tcp": { "connectTimeout": "soon" } } } } }),
            ".remoteJWKS.backendSettings.timeout.tcp.connectTimeout: ",
        ),
        (
            json!({ "remoteJWKS": remote, "claimToHeaders": [{ "header": "a b" }] }),
            ".claimToHeaders[0].header: ",
        ),
        (
            json!({ "remoteJWKS": remote, "audience": "mistyped" }),
            ".audience, so its targets are closed",
        ),
    ] {
        let harness = with_provider(&provider);
        let refusal = harness.refusal(Fields::KIND);
        assert!(
            refusal.contains(&format!("spec.jwt.providers[0]{error}")),
            "{refusal}"
        );
        assert!(harness.envoy().is_closed("app"));
    }
}

#[test]
fn an_edit_of_other_fields_has_no_keys_fetched_again() {
    let mut spec = Fields::example();
    let mut harness = Harness::with_policy(Fields::KIND, spec.clone());
    let version = |harness: &Harness| harness.config.version(Type::Filter, false, FILTER);
    let before = version(&harness);
    spec["authorization"] = json!({ "defaultAction": "Allow" });
    harness.policy(Fields::KIND, "policy", (Kind::Gateway, "eg"), spec.clone());
    assert_eq!(version(&harness), before);
    spec["jwt"]["optional"] = false.into();
    harness.policy(Fields::KIND, "policy", (Kind::Gateway, "eg"), spec);
    assert_ne!(version(&harness), before);
}
