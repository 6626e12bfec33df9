//! Gateway API's ExternalAuth filter. It applies beside any SecurityPolicy, and after it.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::common::mutation_rules::v3::HeaderMutationRules,
    extensions::filters::http::ext_authz::v3::{self as pb, ext_authz::Services},
    r#type::matcher::v3::{ListStringMatcher, string_matcher::MatchPattern},
};

use crate::{
    api::route::{ExternalAuth, Filter},
    envoy::{any, matching, regex},
    features::{
        ext_auth::{self, Call, checked_path, header_list},
        feature::Feature,
        numbers::at_most,
        output::Output,
        service::DEFAULT_TIMEOUT,
        switch::{self, Switch},
    },
    field_error::{FieldError, require},
    json::digest,
    model::{Cluster, Effects},
};

pub const FEATURE: Feature = Feature {
    route_filter: Some(TYPE),
    row_filters: &[
        || switch::naming_filter(SWITCH.naming, true),
        || SWITCH.row_filter(),
        || SECOND.row_filter(),
    ],
    ..Feature::NONE
};

pub const TYPE: &str = "ExternalAuth";

const SWITCH: Switch = Switch {
    filter: "envoy.filters.http.ext_authz.of_rule",
    naming: "gatewright.external_auth",
    protects: true,
};

/// Within one switch, Envoy would skip the second filter while the first waits for its answer.
const SECOND: Switch = Switch {
    filter: "envoy.filters.http.ext_authz.of_rule/2",
    ..SWITCH
};

/// Where a request goes, and those that frame or describe the answer's own body.
const NEVER_COPIED: [&str; 7] = [
    "host",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "transfer-encoding",
    "upgrade",
];

/// The settings of a filter of this type, if they name a protocol.
pub fn settings(filter: &Filter) -> Result<Option<&ExternalAuth>, FieldError> {
    if &*filter.r#type != TYPE {
        return Ok(None);
    }
    let missing = || FieldError::new("", format!("the settings of {TYPE} are missing"));
    let spec = filter.external_auth.as_deref().ok_or_else(missing)?;
    let is_known = matches!(&*spec.protocol, "HTTP" | "GRPC");
    require(is_known, "externalAuth.protocol", "must be HTTP or GRPC")?;
    Ok(Some(spec))
}

pub fn speaks_grpc(spec: &ExternalAuth) -> bool {
    spec.protocol == "GRPC"
}

/// One filter's question to its service.
pub struct Question {
    config: pb::ExtAuthz,
    cluster: Arc<Cluster>,
}

impl Question {
    /// Error paths start inside `spec`.
    pub fn new(spec: &ExternalAuth, cluster: Arc<Cluster>) -> Result<Self, FieldError> {
        let call = Call {
            cluster: &cluster,
            timeout: DEFAULT_TIMEOUT,
            retry: None,
        };
        let (services, allowed_headers) = if speaks_grpc(spec) {
            let headers = header_list("grpc.allowedHeaders", &spec.grpc.allowed_headers)?;
            (call.over_grpc(), headers)
        } else {
            let http = &spec.http;
            let copied = header_list(
                "http.allowedResponseHeaders",
                &http.allowed_response_headers,
            )?;
            let service = pb::HttpService {
                path_prefix: checked_path("http.path", &http.path)?,
                ..call.over_http(copied.or_else(|| Some(nearly_all())))
            };
            let headers = header_list("http.allowedHeaders", &http.allowed_headers)?;
            (Services::HttpService(service), headers)
        };
        let limit = spec.forward_body.max_size;
        let config = pb::ExtAuthz {
            allowed_headers,
            with_request_body: (limit > 0).then(|| pb::BufferSettings {
                max_request_bytes: limit,
                ..Default::default()
            }),
            decoder_header_mutation_rules: (!speaks_grpc(spec)).then(keeping_the_request),
            ..ext_auth::asking(services)
        };
        Ok(Self { config, cluster })
    }
}

fn nearly_all() -> ListStringMatcher {
    ListStringMatcher {
        patterns: vec![matching(MatchPattern::SafeRegex(regex("[^:].*")))],
    }
}

fn keeping_the_request() -> HeaderMutationRules {
    HeaderMutationRules {
        disallow_expression: Some(regex(&NEVER_COPIED.join("|"))),
        ..Default::default()
    }
}

/// All the questions have to be answered with yes. `None` if there are none.
pub fn effects(questions: Vec<Question>) -> Result<Option<Arc<Effects>>, FieldError> {
    let switches = [SWITCH, SECOND];
    at_most(
        "filters",
        questions.len(),
        switches.len(),
        "ExternalAuth filters",
    )?;
    let filters: Vec<_> = questions.iter().map(|each| any(&each.config)).collect();
    if filters.is_empty() {
        return Ok(None);
    }
    // Named after its content, so that rules which ask the same share it.
    let content: Vec<_> = filters.iter().map(|each| digest(&each.value, 32)).collect();
    let name: Arc<str> = format!("{TYPE}/{}", digest(content.concat(), 32)).into();
    let mut output = Output::default();
    for (switch, filter) in switches.into_iter().zip(filters) {
        switch.run(&mut output, name.clone(), vec![filter]);
    }
    output.checks().name = name.clone();
    for question in questions {
        output.needs.backend(question.cluster, "");
    }
    Ok(Some(Arc::new(output.finish(&name))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        api::Kind,
        harness::{Harness, Live, security},
    };

    fn rule(spec: Value) -> Value {
        let base = json!({ "protocol": "HTTP", "backendRef": { "name": "auth", "port": 80 } });
        let spec = crate::harness::merged(base, spec);
        json!({ "filters": [{ "type": "ExternalAuth", "externalAuth": spec }] })
    }

    #[test]
    fn both_of_a_rules_filters_are_asked_and_a_third_closes_it() {
        let Some(mut live) = Live::start(security::harness(&[])) else {
            return;
        };
        live.echo("app", "app");
        live.echo("auth", "auth").set_status(401);
        let asking = |name| rule(json!({ "backendRef": { "name": name } }))["filters"][0].take();
        for (services, status) in [
            (&["app", "app"][..], 200),
            (&["app", "auth"], 401),
            (&["app", "app", "app"], 500),
        ] {
            let filters: Vec<_> = services.iter().map(asking).collect();
            live.harness.route("app", json!({ "filters": filters }));
            live.sync();
            assert_eq!(live.get("http://a.test/app").status, status);
        }
    }

    #[test]
    fn an_http_service_decides_and_its_headers_go_to_the_backend() {
        let Some(mut live) = Live::start(security::harness(&[])) else {
            return;
        };
        let (backend, service) = (live.echo("app", "app"), live.echo("auth", "auth"));
        live.harness
            .route("app", rule(json!({ "forwardBody": { "maxSize": 8 } })));
        live.sync();
        let post = |live: &Live, query: &str, body| {
            let arguments = ["--data", body, "-H", "x-user: forged", "-H", "x-token: t"];
            live.curl(&format!("http://a.test/app?{query}"), &arguments)
        };
        let seen = post(&live, "header=x-user:real", "four").json();
        assert_eq!(
            (
                &seen["name"],
                &seen["bodyLength"],
                &seen["headers"]["x-user"]
            ),
            (&json!("app"), &json!(4), &json!("real"))
        );
        assert_eq!(
            seen["headers"]["content-type"],
            "application/x-www-form-urlencoded"
        );
        assert_eq!(post(&live, "", "too long a body").status, 413);

        let http = json!({ "path": "/check", "allowedHeaders": ["x-token"], "allowedResponseHeaders": ["x-other"] });
        live.harness.route("app", rule(json!({ "http": http })));
        live.sync();
        assert_eq!(
            post(&live, "header=x-user:real", "").json()["headers"]["x-user"],
            "forged"
        );
        service.set_status(401);
        let (before, refusal) = (backend.requests(), post(&live, "a", "four"));
        let asked = refusal.json();
        assert_eq!((refusal.status, backend.requests()), (401, before));
        assert_eq!(
            (&asked["path"], &asked["bodyLength"]),
            (&json!("/check/app?a"), &json!(0))
        );
        assert_eq!(
            (&asked["headers"]["x-token"], &asked["headers"]["x-user"]),
            (&json!("t"), &Value::Null)
        );
    }

    #[test]
    fn a_grpc_service_decides_beside_a_security_policy() {
        let Some((mut live, _)) = security::serve(security::basic()) else {
            return;
        };
        let judge = security::Judge::start(&mut live);
        live.harness
            .route("app", rule(json!({ "protocol": "GRPC" })));
        live.sync();
        let status = |arguments: &[&str]| live.curl("http://a.test/app", arguments).status;
        assert_eq!(status(&["-H", "x-token: good"]), 401);
        assert_eq!(status(&["--user", "user:old"]), 403);
        assert_eq!(status(&["--user", "user:old", "-H", "x-token: good"]), 200);
        assert_eq!(judge.last().request.unwrap().http.unwrap().path, "/app");
    }

    #[test]
    fn a_filter_that_cannot_work_closes_its_rule_and_so_does_a_bad_match() {
        let mut harness = Harness::new();
        harness.route("app", rule(json!({})));
        assert!(harness.envoy().is_closed("app"));
        assert_eq!(
            harness.route_message("app", "ResolvedRefs"),
            "spec.rules[0].filters[0].externalAuth.backendRef: Service ns/auth does not exist"
        );
        harness.put(
            Kind::Service,
            "auth",
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        assert!(!harness.envoy().is_closed("app"));
        harness.route("app", rule(json!({ "http": { "path": "/a b" } })));
        assert!(harness.envoy().is_closed("app"));
        assert!(
            harness
                .route_message("app", "Accepted")
                .contains("filters[0].externalAuth.http.path")
        );

        let mut broken = rule(json!({}));
        broken["matches"] = json!([{ "path": { "value": "/app" }, "headers": [{ "type": "RegularExpression", "name": "a", "value": "(" }] }]);
        harness.route("app", broken);
        assert!(harness.envoy().is_closed("app"));
    }
}
