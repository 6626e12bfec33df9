//! An HTTPRouteFilter's `credentialInjection`.
//!
//! Envoy's injector has no configuration for each route, so in the row it would change the listener.
//! It is a filter of the backend's cluster instead, which also keeps the credential from mirrors.

use std::sync::Arc;

use envoy_types::pb::envoy::extensions::{
    filters::{
        http::credential_injector::v3::CredentialInjector,
        network::http_connection_manager::v3::HttpFilter,
    },
    http::injected_credentials::generic::v3::Generic,
};

use crate::{
    api::ObjectKey,
    envoy::{any, by_sds, encode, extension, generic_secret, http_filter},
    features::{
        feature::Feature,
        text::{check_text, trimmed},
    },
    model::{Effects, Shared, SharedKey, Upstream},
};

/// No policy or hook is involved: a rule's backends get a [`Credential`].
pub const FEATURE: Feature = Feature::NONE;

/// Envoy's default limit for all of a request's headers.
const MAX_LENGTH: usize = 60 * 1024;

pub struct Credential {
    filter: HttpFilter,
    /// They hold the secret, which goes by SDS. So a new value changes no cluster.
    pub effects: Arc<Effects>,
}

impl Credential {
    /// `value` is from the Secret `source`. The error does not quote it.
    pub fn new(
        source: &ObjectKey,
        value: &str,
        header: &str,
        overwrite: bool,
    ) -> Result<Self, &'static str> {
        let value = trimmed(value);
        if value.is_empty() {
            return Err("is empty");
        }
        if value.len() > MAX_LENGTH {
            return Err("is longer than 60 KiB");
        }
        check_text("", value).map_err(|_| "has a control character")?;

        let name = format!("credential:{source}");
        let secret = generic_secret(&name, value.as_bytes());
        let shared = Shared::new(SharedKey::Secret(name.as_str().into()), encode(&secret));
        Ok(Self {
            filter: filter(&name, header, overwrite),
            effects: Arc::new(Effects {
                shared: Box::new([shared]),
                ..Effects::default()
            }),
        })
    }

    pub fn added_to(&self, upstream: Upstream) -> Upstream {
        upstream.with_http_filter(&self.filter)
    }
}

/// `secret` is its name in SDS.
pub fn filter(secret: &str, header: &str, overwrite: bool) -> HttpFilter {
    let generic = Generic {
        credential: Some(by_sds(secret)),
        header: header.into(),
        ..Default::default()
    };
    let injector = CredentialInjector {
        overwrite,
        credential: Some(extension(
            "envoy.http.injected_credentials.generic",
            &generic,
        )),
        ..Default::default()
    };
    http_filter("envoy.filters.http.credential_injector", any(&injector))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use serde_json::{Value, json};

    use crate::{
        api::Kind,
        harness::{Harness, Live, Tunnel, extension_ref, merged},
    };

    fn put_secret(harness: &mut Harness, name: &str, value: &str) {
        harness.put(
            Kind::Secret,
            name,
            json!({ "stringData": { "credential": value } }),
        );
    }

    /// The filter `name`, which reads the Secret `key` unless `more` says otherwise.
    fn put_filter(harness: &mut Harness, name: &str, more: Value) {
        let injection = merged(
            json!({ "credential": { "valueRef": { "name": "key" } } }),
            more,
        );
        let spec = json!({ "credentialInjection": injection });
        harness.put(Kind::HTTPRouteFilter, name, json!({ "spec": spec }));
    }

    #[test]
    fn only_the_rules_backend_gets_the_credential_and_no_connection_closes() {
        let Some(mut live) = Live::start(Harness::new()) else {
            return;
        };
        live.echo("app", "one");
        let mut tunnel = Tunnel::open(live.address(80), "/app");
        put_secret(&mut live.harness, "key", "\u{feff}Bearer 100%first\r\n");
        put_filter(&mut live.harness, "login", json!({}));
        put_filter(
            &mut live.harness,
            "token",
            json!({ "header": "x-token", "overwrite": true }),
        );
        live.harness
            .route("rule", json!({ "filters": [extension_ref("login")] }));
        let backend = json!({ "name": "app", "port": 80, "filters": [extension_ref("token")] });
        live.harness
            .route("backend", json!({ "backendRefs": [backend] }));
        live.sync();

        let seen = |live: &Live, path: &str, sent: &str, name: &str| {
            let answer = live.curl(&format!("http://a.test/{path}"), &["--header", sent]);
            assert_eq!(answer.status, 200);
            answer.json()["headers"][name].clone()
        };
        assert_eq!(
            seen(&live, "rule", "a: b", "authorization"),
            "Bearer 100%first"
        );
        assert_eq!(
            seen(&live, "rule", "authorization: own", "authorization"),
            "own"
        );
        assert_eq!(
            seen(&live, "backend", "x-token: own", "x-token"),
            "Bearer 100%first"
        );
        assert_eq!(seen(&live, "app", "a: b", "authorization"), Value::Null);
        let dump = live.admin("/config_dump").text();
        assert!(dump.contains("credential:ns/key"));
        // As text, and in base64.
        assert!(!dump.contains("Bearer 100") && !dump.contains("QmVhcmVy"));

        put_secret(&mut live.harness, "key", "Bearer second");
        live.sync();
        live.wait_until("the new credential", |live| {
            seen(live, "rule", "a: b", "authorization") == "Bearer second"
        });
        assert!(tunnel.is_open());
    }

    #[test]
    fn a_mirror_does_not_get_the_credential() {
        let mut harness = Harness::new();
        put_secret(&mut harness, "key", "hidden");
        put_filter(&mut harness, "login", json!({}));
        harness.put(
            Kind::Service,
            "copy",
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        let mirror = json!({ "type": "RequestMirror", "requestMirror": { "backendRef": { "name": "copy", "port": 80 } } });
        harness.route(
            "app",
            json!({ "filters": [extension_ref("login"), mirror] }),
        );
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        let copies = std::net::TcpListener::bind((live.host, 0)).unwrap();
        live.endpoint("copy", "two", copies.local_addr().unwrap());
        for arguments in [&[][..], &["--data", "body"]] {
            let seen = live.curl("http://a.test/app", arguments).json();
            assert_eq!(seen["headers"]["authorization"], "hidden");
            let lines = BufReader::new(copies.accept().unwrap().0).lines();
            let head: String = lines
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            assert!(
                head.contains(" /app ") && !head.contains("hidden"),
                "{head}"
            );
        }
    }

    #[test]
    fn a_secret_that_cannot_be_used_closes_the_rule_and_is_not_quoted() {
        let mut harness = Harness::new();
        put_filter(&mut harness, "login", json!({}));
        harness.route("app", json!({ "filters": [extension_ref("login")] }));
        for (data, end) in [
            (Value::Null, "Secret ns/key does not exist"),
            (
                json!({ "stringData": { "password": "hidden" } }),
                "has no key credential",
            ),
            (json!({ "stringData": { "credential": "\n" } }), "is empty"),
            (
                json!({ "stringData": { "credential": "hidden\r\nx: y" } }),
                "has a control character",
            ),
        ] {
            harness.put(Kind::Secret, "key", data);
            let message = harness.route_message("app", "Accepted");
            assert!(
                message.ends_with(end) && !message.contains("hidden"),
                "{message}"
            );
        }
        assert!(harness.envoy().is_closed("app"));
    }

    #[test]
    fn another_namespaces_secret_needs_a_grant_and_goes_with_its_last_user() {
        let mut harness = Harness::new();
        put_secret(&mut harness, "vault/key", "hidden");
        let elsewhere = json!({ "credential": { "valueRef": { "namespace": "vault" } } });
        put_filter(&mut harness, "login", elsewhere);
        harness.route("app", json!({ "filters": [extension_ref("login")] }));
        assert!(
            harness
                .route_message("app", "Accepted")
                .contains("no ReferenceGrant")
        );

        let from = json!({ "group": "gateway.envoyproxy.io", "kind": "HTTPRouteFilter", "namespace": "ns" });
        let spec = json!({ "from": [from], "to": [{ "group": "", "kind": "Secret" }] });
        harness.put(Kind::ReferenceGrant, "vault/grant", json!({ "spec": spec }));
        let is_sent = |harness: &Harness| {
            let secrets = harness.envoy().secrets;
            secrets
                .iter()
                .any(|secret| secret.name == "credential:vault/key")
        };
        assert!(is_sent(&harness));
        harness.route("app", json!({}));
        assert!(!is_sent(&harness));
    }
}
