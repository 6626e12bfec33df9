//! What happens to the headers of all of a listener's requests and responses.

#[path = "headers/edits.rs"]
mod edits;

use envoy_types::pb::envoy::{
    config::core::v3::http_protocol_options::HeadersWithUnderscoresAction,
    extensions::{
        filters::{
            http::header_mutation::v3::Mutations,
            network::http_connection_manager::v3::{
                HttpConnectionManager,
                http_connection_manager::{ForwardClientCertDetails, SetCurrentClientCertDetails},
            },
        },
        http::early_header_mutation::header_mutation::v3::HeaderMutation,
    },
};
use serde_json::Value;

pub use self::edits::Edits;
use crate::{
    api::{Kind, choice, section},
    envoy::{extension, flag},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, may_set},
        output::Output,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        headers: HeaderSettings,
    }
}

section! {
    /// Header handling.
    HeaderSettings {
        /// Changes made before routing and before client address detection.
        early_request_headers: Edits,
        /// Changes made after a route's own, also to the proxy's own responses.
        late_response_headers: Edits,
        /// What to do with header names that have an underscore. Default: RejectRequest.
        with_underscores_action: Underscores,
        /// Add Envoy's `x-envoy-` headers to requests and responses.
        enable_envoy_headers: bool,
        /// Rate limits send no `x-ratelimit-` headers, unless a rule asks for them.
        disable_rate_limit_headers: bool,
        x_forwarded_client_cert: ClientCertificateHeader,
        /// What to do about `x-request-id`. Default: Generate.
        #[serde(rename = "requestID")]
        request_id: Option<RequestId>,
        /// The older way to write `requestID: PreserveOrGenerate`.
        #[serde(rename = "preserveXRequestID")]
        preserve_x_request_id: Option<bool>,
        host: Host,
    }
}

choice!(Underscores: RejectRequest | Allow | DropHeader);
choice!(RequestId: Generate | PreserveOrGenerate | Preserve | Disable);

section! {
    /// The header `x-forwarded-client-cert`.
    ClientCertificateHeader {
        /// Default: Sanitize, which removes it.
        mode: Forwarding,
        /// What AppendForward and SanitizeSet add besides the certificate's hash.
        #[schemars(length(max = 5))]
        cert_details_to_add: Vec<Detail>,
    }
}

choice!(Forwarding: Sanitize | ForwardOnly | AppendForward | SanitizeSet | AlwaysForwardOnly);

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub enum Detail {
    Subject,
    Cert,
    Chain,
    #[serde(rename = "DNS")]
    Dns,
    #[serde(rename = "URI")]
    Uri,
}

section! {
    /// The Host header.
    Host {
        /// Remove a dot from its end, before routing.
        strip_trailing_host_dot: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["headers"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let (headers, listener) = (self.headers, &mut output.listener);
        listener.router.suppress_envoy_headers = !headers.enable_envoy_headers;
        listener.hides_limit_headers = headers.disable_rate_limit_headers;
        let manager = &mut listener.manager;
        manager.strip_trailing_host_dot = headers.host.strip_trailing_host_dot;
        let options = manager.common_http_protocol_options.get_or_insert_default();
        options.set_headers_with_underscores_action(match headers.with_underscores_action {
            Underscores::RejectRequest => HeadersWithUnderscoresAction::RejectRequest,
            Underscores::Allow => HeadersWithUnderscoresAction::Allow,
            Underscores::DropHeader => HeadersWithUnderscoresAction::DropHeader,
        });
        headers.set_request_id(manager)?;
        headers.x_forwarded_client_cert.set(manager)?;

        let early = &headers.early_request_headers;
        let mutations = early.mutations("headers.earlyRequestHeaders", context)?;
        if !mutations.is_empty() {
            let name = "envoy.http.early_header_mutation.header_mutation";
            manager
                .early_header_mutation_extensions
                .push(extension(name, &HeaderMutation { mutations }));
        }
        let late = &headers.late_response_headers;
        let response_mutations = late.mutations("headers.lateResponseHeaders", context)?;
        if !response_mutations.is_empty() {
            let mutations = Mutations {
                response_mutations,
                ..Default::default()
            };
            listener.mutate_headers("gatewright.late_headers", mutations);
        }
        Ok(())
    }

    fn guards(spec: &Value) -> bool {
        let removes = |edits| {
            // To set a header is to remove the sender's own value.
            ["set", "remove", "removeOnMatch"].into_iter().any(|field| {
                may_set(
                    spec,
                    &["headers", edits, field],
                    &[Value::Array(Vec::new())],
                )
            })
        };
        removes("earlyRequestHeaders")
            || removes("lateResponseHeaders")
            || may_set(
                spec,
                &["headers", "withUnderscoresAction"],
                &["Allow".into()],
            )
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "headers": {
            "withUnderscoresAction": "DropHeader",
            "earlyRequestHeaders": {
                "set": [{ "name": "x-set", "value": "5%" }],
                "remove": ["x-secret"],
                "removeOnMatch": [{ "type": "RegularExpression", "value": "^x-internal-.*" }],
            },
            "lateResponseHeaders": { "remove": ["server"] },
            "enableEnvoyHeaders": true,
            "disableRateLimitHeaders": true,
            "xForwardedClientCert": {
                "mode": "AppendForward",
                "certDetailsToAdd": ["Subject", "Cert", "Chain", "DNS", "URI"],
            },
            "requestID": "Preserve",
            "host": { "stripTrailingHostDot": true },
        } })
    }
}

impl HeaderSettings {
    fn set_request_id(&self, manager: &mut HttpConnectionManager) -> Result<(), FieldError> {
        let action = match (self.request_id, self.preserve_x_request_id) {
            (Some(_), Some(_)) => {
                let message = "cannot be set together with requestID";
                return Err(FieldError::new("headers.preserveXRequestID", message));
            }
            (None, Some(true)) => RequestId::PreserveOrGenerate,
            (action, _) => action.unwrap_or_default(),
        };
        manager.preserve_external_request_id =
            matches!(action, RequestId::PreserveOrGenerate | RequestId::Preserve);
        if matches!(action, RequestId::Preserve | RequestId::Disable) {
            manager.generate_request_id = flag(false);
        }
        Ok(())
    }
}

impl ClientCertificateHeader {
    fn set(&self, manager: &mut HttpConnectionManager) -> Result<(), FieldError> {
        manager.set_forward_client_cert_details(match self.mode {
            Forwarding::Sanitize => ForwardClientCertDetails::Sanitize,
            Forwarding::ForwardOnly => ForwardClientCertDetails::ForwardOnly,
            Forwarding::AppendForward => ForwardClientCertDetails::AppendForward,
            Forwarding::SanitizeSet => ForwardClientCertDetails::SanitizeSet,
            Forwarding::AlwaysForwardOnly => ForwardClientCertDetails::AlwaysForwardOnly,
        });
        if self.cert_details_to_add.is_empty() {
            return Ok(());
        }
        require(
            matches!(
                self.mode,
                Forwarding::AppendForward | Forwarding::SanitizeSet
            ),
            "headers.xForwardedClientCert.certDetailsToAdd",
            "needs mode AppendForward or SanitizeSet",
        )?;
        let has = |detail| self.cert_details_to_add.contains(&detail);
        manager.set_current_client_cert_details = Some(SetCurrentClientCertDetails {
            subject: flag(has(Detail::Subject)),
            cert: has(Detail::Cert),
            chain: has(Detail::Chain),
            dns: has(Detail::Dns),
            uri: has(Detail::Uri),
            ..Default::default()
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::Action as Mutation;
    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, Live, unpack};

    #[test]
    fn underscores_are_rejected_unless_a_policy_allows_them() {
        let action = |harness: Harness| {
            let options = harness
                .envoy()
                .manager(80)
                .common_http_protocol_options
                .unwrap();
            options.headers_with_underscores_action()
        };
        assert_eq!(
            action(Harness::new()),
            HeadersWithUnderscoresAction::RejectRequest
        );
        let allowing = Harness::with_policy(
            Fields::KIND,
            json!({ "headers": { "withUnderscoresAction": "Allow" } }),
        );
        assert_eq!(action(allowing), HeadersWithUnderscoresAction::Allow);
    }

    #[test]
    fn a_value_stays_text_and_host_cannot_be_set() {
        let manager = Harness::with_policy(Fields::KIND, Fields::example())
            .envoy()
            .manager(80);
        let config: HeaderMutation = unpack(
            manager.early_header_mutation_extensions[0]
                .typed_config
                .as_ref()
                .unwrap(),
        );
        let Some(Mutation::Append(set)) = &config.mutations[0].action else {
            panic!("{config:?}")
        };
        assert_eq!(set.header.as_ref().unwrap().value, "5%%");

        let spec = json!({ "headers": { "earlyRequestHeaders": { "remove": ["Host"] } } });
        let refusal = Harness::with_policy(Fields::KIND, spec).refusal(Fields::KIND);
        assert_eq!(
            refusal,
            "spec.headers.earlyRequestHeaders: Host can only be changed by URLRewrite"
        );
    }

    #[test]
    fn late_changes_come_after_a_routes_and_reach_the_proxys_own_answers() {
        let header = |name: &str, value: &str| json!({ "name": name, "value": value });
        let late = json!({
            "set": [header("x-set", "late"), header("x-text", "%PROTOCOL%")],
            "add": [header("x-add", "late")],
            "addIfAbsent": [header("x-there", "late"), header("x-absent", "late")],
            "remove": ["X-Gone"],
            "removeOnMatch": [{ "type": "Prefix", "value": "X-Internal-" }],
        });
        let spec = json!({ "headers": { "lateResponseHeaders": late } });
        let mut harness = Harness::with_policy(Fields::KIND, spec);
        assert!(
            harness
                .client_warnings("policy")
                .contains("lateResponseHeaders.set[1].value")
        );
        let names = [
            "x-set",
            "x-add",
            "x-there",
            "x-absent",
            "x-gone",
            "x-internal-a",
        ];
        let own = [0, 2, 4, 5].map(|index| header(names[index], "route"));
        let filter =
            json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": { "set": own } });
        harness.route("app", json!({ "filters": [filter] }));
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        let answer = live.get("http://a.test/app");
        assert_eq!(
            names.map(|name| answer.header(name)),
            ["late", "late", "route", "late", "", ""]
        );
        let answer = live.get("http://a.test/nothing");
        assert_eq!(
            (answer.status, answer.header("x-text")),
            (404, "%PROTOCOL%")
        );
    }

    #[test]
    fn request_ids_envoys_headers_and_the_host_follow_the_listeners_policy() {
        let headers = |headers: Value| json!({ "headers": headers });
        let mut harness = Harness::new();
        let others = json!({
            "enableEnvoyHeaders": true,
            "host": { "stripTrailingHostDot": true },
            "xForwardedClientCert": { "mode": "AlwaysForwardOnly" },
        });
        harness.https_listeners(&[
            ("usual", json!({})),
            ("older", headers(json!({ "preserveXRequestID": true }))),
            ("preserve", headers(json!({ "requestID": "Preserve" }))),
            ("others", headers(others)),
        ]);
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        let get = |name: &str, header: &str| {
            live.curl(&format!("https://{name}.test/app"), &["-H", header])
        };
        // A generated one has 36 characters.
        for (name, lengths) in [
            ("usual", [36, 36]),
            ("older", [4, 36]),
            ("preserve", [4, 0]),
        ] {
            let length = |header| {
                let seen = get(name, header).json();
                seen["headers"]["x-request-id"].as_str().map_or(0, str::len)
            };
            assert_eq!(
                ["x-request-id: mine", "x-other: a"].map(length),
                lengths,
                "{name}"
            );
        }
        for (name, is_on) in [("usual", false), ("others", true)] {
            let answer = get(name, "x-forwarded-client-cert: Hash=a");
            assert_eq!(
                answer.json()["headers"]["x-forwarded-client-cert"].is_string(),
                is_on
            );
            assert_eq!(
                answer.header("x-envoy-upstream-service-time").is_empty(),
                !is_on
            );
            assert_eq!(
                get(name, &format!("Host: {name}.test.")).status == 200,
                is_on
            );
        }
    }

    #[test]
    fn fields_that_contradict_each_other_are_refused() {
        for (headers, field) in [
            (
                json!({ "requestID": "Generate", "preserveXRequestID": true }),
                "preserveXRequestID",
            ),
            (
                json!({ "xForwardedClientCert": { "certDetailsToAdd": ["URI"] } }),
                "xForwardedClientCert.certDetailsToAdd",
            ),
        ] {
            let harness = Harness::with_policy(Fields::KIND, json!({ "headers": headers }));
            assert!(
                harness
                    .refusal(Fields::KIND)
                    .starts_with(&format!("spec.headers.{field}: "))
            );
        }
    }
}
