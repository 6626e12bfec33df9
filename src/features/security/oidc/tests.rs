use envoy_types::pb::{
    envoy::extensions::{
        common::matching::v3::ExtensionWithMatcher,
        filters::http::composite::v3::ExecuteFilterAction, transport_sockets::tls::v3::Secret,
    },
    xds::r#type::matcher::v3::matcher::{
        MatcherTree, MatcherType, matcher_tree::TreeType, on_match::OnMatch,
    },
};
use serde_json::{Value, json};

use super::*;
use crate::{
    harness::{Harness, merged, security, unpack},
    model::{InheritedKey, LoginEndpoints, SessionKeys},
};

const APP: (Kind, &str) = (Kind::HTTPRoute, "app");

fn login(more: Value) -> Value {
    let provider = json!({ "issuer": "https://id.test", "authorizationEndpoint": "https://id.test/login", "tokenEndpoint": "https://id.test/token" });
    let base = json!({ "provider": provider, "clientID": "app", "clientSecret": { "name": "client" }, "redirectURL": "https://a.test/app/back" });
    json!({ "oidc": merged(base, more) })
}

fn config(harness: &Harness) -> pb::OAuth2Config {
    let envoy = harness.envoy();
    let switch = envoy.filters.iter().find(|each| each.name == SWITCH.filter);
    let switch: ExtensionWithMatcher = unpack(switch.unwrap().typed_config.as_ref().unwrap());
    let Some(MatcherType::MatcherTree(MatcherTree {
        tree_type: Some(TreeType::ExactMatchMap(cases)),
        ..
    })) = switch.xds_matcher.unwrap().matcher_type
    else {
        panic!("it has no policy's filter")
    };
    let Some(OnMatch::Action(action)) = cases.map.into_values().next().unwrap().on_match else {
        panic!("it runs no filter")
    };
    let action: ExecuteFilterAction = unpack(&action.typed_config.unwrap());
    let filter = action.filter_chain.unwrap().typed_config.remove(0);
    unpack::<pb::OAuth2>(&filter.typed_config.unwrap())
        .config
        .unwrap()
}

fn session_key(harness: &Harness) -> Secret {
    let mut secrets = harness.envoy().secrets.into_iter();
    let secret = secrets
        .find(|secret| secret.name.starts_with("oauth2/hmac_secret/"))
        .unwrap();
    Secret {
        name: String::new(),
        ..secret
    }
}

#[test]
fn a_policy_from_before_a_takeover_has_envoy_gateways_key_and_cookie_names() {
    let mut harness = security::harness(&[]);
    let inherited = InheritedKey {
        key: vec![0xff; 32],
        since: "2026-06-01T00:00:00Z".into(),
    };
    harness.engine.put_session_keys(SessionKeys {
        own: b"own".into(),
        inherited: Some(inherited),
    });
    let put = |harness: &mut Harness, created: &str| {
        let spec = merged(
            login(json!({})),
            json!({ "targetRefs": [{ "kind": "HTTPRoute", "name": "app" }] }),
        );
        harness.put(
            Fields::KIND,
            "policy",
            json!({ "metadata": { "uid": "foobar", "creationTimestamp": created }, "spec": spec }),
        );
    };
    put(&mut harness, "2026-01-01T00:00:00Z");
    assert_eq!(session_key(&harness), generic_secret("", &[0xff; 32]));
    let names = config(&harness).credentials.unwrap().cookie_names.unwrap();
    // The FNV-1a of "foobar", from that hash's test vectors.
    assert_eq!(
        [
            names.bearer_token,
            names.id_token,
            names.refresh_token,
            names.oauth_hmac,
            names.oauth_expires,
            names.oauth_nonce
        ],
        [
            "AccessToken",
            "IdToken",
            "RefreshToken",
            "OauthHMAC",
            "OauthExpires",
            "OauthNonce"
        ]
        .map(|name| format!("{name}-bf9cf968"))
    );
    put(&mut harness, "2026-07-01T00:00:00Z");
    assert_ne!(session_key(&harness), generic_secret("", &[0xff; 32]));
}

#[test]
fn a_route_is_closed_until_its_provider_has_answered_and_then_outlasts_it() {
    let spec =
        login(json!({ "provider": { "issuer": "https://id.test/realm/", "tokenEndpoint": null } }));
    let mut harness = security::with_policy(&[], spec.clone());
    assert!(harness.envoy().is_closed("app"));
    let issuer = harness.engine.issuers().next().unwrap().clone();
    assert_eq!(issuer.url, "https://id.test/realm");
    let answer = |harness: &mut Harness, answer| {
        harness.engine.put_endpoints(&issuer, answer);
        harness.settle();
    };
    answer(&mut harness, Err("it is down".into()));
    assert_eq!(
        harness.refusal(Fields::KIND),
        "spec.oidc.provider.issuer: its endpoints are not known: it is down"
    );

    let endpoints = LoginEndpoints {
        authorization_endpoint: "https://id.test/found".into(),
        token_endpoint: "https://id.test/found".into(),
        end_session_endpoint: Some("https://id.test/bye".into()),
    };
    answer(&mut harness, Ok(endpoints));
    answer(&mut harness, Err("it is down".into()));
    // Neither does a mistake in the policy lose them.
    harness.policy(
        Fields::KIND,
        "policy",
        APP,
        merged(spec.clone(), json!({ "oidc": { "clientID": null } })),
    );
    harness.policy(Fields::KIND, "policy", APP, spec);
    let config = config(&harness);
    assert_eq!(
        [
            config.authorization_endpoint,
            config.token_endpoint.unwrap().uri,
            config.end_session_endpoint
        ],
        ["login", "found", "bye"].map(|path| format!("https://id.test/{path}"))
    );
    harness.put(Fields::KIND, "policy", Value::Null);
    assert_eq!(harness.engine.issuers().count(), 0);
}

#[test]
fn a_browser_is_sent_to_log_in_a_script_gets_401_and_a_token_is_left_to_jwt() {
    let denial = json!({ "headers": [{ "name": "x-requested-with", "value": "fetch" }] });
    let more = json!({ "passThroughAuthHeader": true, "denyRedirect": denial, "redirectURL": "http://%REQ(:authority)%/app/%START_TIME%" });
    let jwt = json!({ "jwt": { "optional": true, "providers": [security::provider()] } });
    let Some((live, backend)) = security::serve(merged(login(more), jwt)) else {
        return;
    };
    let location = live.get("http://a.test/app").header("location").to_owned();
    assert!(
        location.starts_with("https://id.test/login?client_id=app&"),
        "{location}"
    );
    assert!(
        location.contains("a.test%2Fapp%2F%25START_TIME%25&") && location.contains("scope=openid"),
        "{location}"
    );
    let status = |header: &str| live.curl("http://a.test/app", &["-H", header]).status;
    let headers = [
        "x-requested-with: fetch",
        "authorization: Bearer forged",
        "authorization: Bearer !",
        "authorization: Bearer ",
        "authorization: Basic YTpi",
    ];
    assert_eq!(
        (headers.map(status), backend.requests()),
        ([401, 401, 401, 302, 302], 0)
    );
    assert_eq!(status(&security::bearer(&json!({}))), 200);
}

#[test]
fn a_routes_policy_cannot_send_its_parents_secret_to_a_provider_of_its_own() {
    let mut harness = security::harness(&[]);
    harness.policy(
        Fields::KIND,
        "parent",
        (Kind::Gateway, "eg"),
        login(json!({})),
    );
    let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": { "namespaces": { "from": "All" } } }]);
    harness.put(
        Kind::Gateway,
        "eg",
        json!({ "spec": { "gatewayClassName": "class", "listeners": listeners } }),
    );
    harness.put(
        Kind::HTTPRoute,
        "team/app",
        json!({ "spec": { "parentRefs": [{ "name": "eg", "namespace": "ns" }], "rules": [{}] } }),
    );
    let mut merging = |oidc: Value| {
        harness.policy(
            Fields::KIND,
            "team/own",
            APP,
            json!({ "mergeType": "JSONMerge", "oidc": oidc }),
        );
        harness.accepted(Fields::KIND, "team/own")
    };
    assert!(merging(json!({ "scopes": ["email"] })).status);
    let refusal = merging(json!({ "provider": { "tokenEndpoint": "https://team.test/" } }));
    assert!(
        refusal
            .message
            .starts_with("spec.oidc.clientSecret: a Secret from another namespace's policy")
    );
}

#[test]
fn a_mistake_closes_the_route_and_no_secret_is_quoted() {
    for (more, error) in [
        (json!({ "clientID": null }), ": needs exactly one of"),
        (
            json!({ "clientSecret": { "name": "clients" } }),
            ".clientSecret: its Secret has nothing under client-secret",
        ),
        (
            json!({ "provider": { "tokenEndpoint": "http://127.0.0.1:19000/quitquitquit" } }),
            ".provider.tokenEndpoint: ",
        ),
        (
            json!({ "provider": { "authorizationEndpoint": "/login" } }),
            ".provider.authorizationEndpoint: ",
        ),
        (
            json!({ "provider": { "tokenEndpoint": null, "issuer": "https://id.test/a?" } }),
            ".provider.issuer: must be",
        ),
        (
            json!({ "redirectURL": "https://a.test/" }),
            ".redirectURL: ",
        ),
        (
            json!({ "redirectURL": "https://%REQ(a b)%/back" }),
            ".redirectURL: ",
        ),
        (
            json!({ "cookieDomain": "a.test; Path=/" }),
            ".cookieDomain: ",
        ),
        (
            json!({ "passThroughAuthHeader": true }),
            ".passThroughAuthHeader: needs a jwt provider",
        ),
        (
            json!({ "forwardAccessToken": true, "forwardIDToken": { "header": "Authorization" } }),
            ".forwardIDToken.header: ",
        ),
    ] {
        let harness = security::with_policy(&[], login(more));
        let refusal = harness.refusal(Fields::KIND);
        assert!(
            refusal.starts_with(&format!("spec.oidc{error}")) && !refusal.contains("hunter2"),
            "{refusal}"
        );
        assert!(harness.envoy().is_closed("app"));
    }
    let harness = security::with_policy(&["--proxy-image", "envoy:v1.37.0"], login(json!({})));
    assert!(
        harness
            .refusal(Fields::KIND)
            .starts_with("spec.oidc: needs Envoy 1.39")
    );
}
