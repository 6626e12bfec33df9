//! JSON Web Tokens. All policies' providers are in one shared filter, and a route names its
//! policy's requirement.

use std::{collections::BTreeSet, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{
            common::mutation_rules::v3::{self as rules, header_mutation::Action as Step},
            core::v3::{HeaderValue, HeaderValueOption, HttpUri, http_uri::HttpUpstreamType},
        },
        extensions::filters::http::{
            header_mutation::v3::{HeaderMutation, HeaderMutationPerRoute, Mutations},
            jwt_authn::v3::{
                self as pb,
                jwt_provider::{JwksSourceSpecifier, NormalizePayload},
                jwt_requirement::RequiresType,
                per_route_config::RequirementSpecifier,
            },
        },
    },
    google::protobuf::Empty,
};

use crate::{
    api::{Kind, Reference, choice, schema, section},
    envoy::{any, duration, inline},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        jwks,
        output::{Needs, Output},
        remote::Server,
        text::{check_editable_header, check_header_name, check_text, nonzero_duration},
    },
    field_error::{FieldError, require},
    json::digest,
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[token_filter, claims_filter],
    ..Feature::NONE
};

const FILTER: &str = "envoy.filters.http.jwt_authn";
const CLAIMS_FILTER: &str = "gatewright.jwt_claims";
/// Where the references are, for a merged policy to tell whose they are.
const PROVIDERS: &[&str] = &["jwt", "providers"];
/// As in Envoy Gateway's CRD.
const MAX_PROVIDERS: usize = 16;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_CACHE_DURATION: Duration = Duration::from_mins(5);

section! {
    Fields {
        jwt: Option<Jwt>,
    }
}

section! {
    /// Requests need a token that one of the providers accepts.
    Jwt {
        /// Also serve requests that have no token.
        optional: bool,
        /// Also serve requests whose token is missing or not valid.
        fail_open: bool,
        /// Who may have signed a token.
        providers: Vec<Provider>,
    }
}

section! {
    /// An issuer of tokens. It needs exactly one of remoteJWKS and localJWKS.
    Provider {
        /// The key of the token's payload in the request's metadata.
        name: String,
        /// The `iss` that a token must have. Default: any.
        issuer: String,
        /// A token's `aud` must have one of these. Default: any.
        audiences: Vec<String>,
        #[serde(rename = "remoteJWKS")]
        remote_jwks: Option<RemoteKeys>,
        #[serde(rename = "localJWKS")]
        local_jwks: Option<LocalKeys>,
        /// Claims to pass to the backend.
        claim_to_headers: Vec<ClaimToHeader>,
        /// Refused if true: the route that was found next would skip its own policy.
        recompute_route: bool,
        extract_from: TokenSources,
    }
}

section! {
    /// Keys that the proxy fetches.
    RemoteKeys {
        /// An http or https URL.
        uri: String,
        /// One Service or Backend to ask in place of the URL's host. TLS to it needs a BackendTLSPolicy.
        #[schemars(schema_with = "schema::objects")]
        backend_refs: Vec<Reference>,
        /// How long the keys are kept. Default: 5m.
        cache_duration: Option<String>,
        /// The pause after a fetch that failed. Default: 1s.
        failed_refetch_duration: Option<String>,
    }
}

section! {
    /// Keys in the policy or in a ConfigMap.
    LocalKeys {
        /// Which of the other two fields has them. Default: Inline.
        r#type: KeysType,
        /// A JSON Web Key Set.
        inline: Option<String>,
        /// A ConfigMap in this namespace, with the key set under `jwks`.
        #[schemars(schema_with = "schema::any")]
        value_ref: Option<Reference>,
    }
}

choice!(KeysType: Inline | ValueRef);

section! {
    /// A claim, and the request header that gets it. The client's own value is removed.
    ClaimToHeader {
        /// The header's name.
        header: String,
        /// The claim's name, with dots for a nested one.
        claim: String,
    }
}

section! {
    /// Where the token is. Default: `Authorization: Bearer`, or the query parameter `access_token`.
    TokenSources {
        /// Request headers.
        headers: Vec<TokenHeader>,
        /// Names of cookies.
        cookies: Vec<String>,
        /// Names of query parameters.
        params: Vec<String>,
    }
}

section! {
    /// A header that has the token.
    TokenHeader {
        /// The header's name.
        name: String,
        /// What comes before the token, such as "Bearer ".
        value_prefix: String,
    }
}

fn token_filter() -> RowFilter {
    RowFilter {
        name: FILTER,
        config: any(&pb::JwtAuthentication::default()),
        is_shared: true,
        protects: true,
    }
}

fn claims_filter() -> RowFilter {
    RowFilter {
        name: CLAIMS_FILTER,
        config: any(&HeaderMutation::default()),
        is_shared: false,
        protects: true,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["jwt"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(jwt) = self.jwt else { return Ok(()) };
        require(
            !jwt.providers.is_empty(),
            "jwt.providers",
            "needs at least one",
        )?;
        require(
            jwt.providers.len() <= MAX_PROVIDERS,
            "jwt.providers",
            &format!("can have at most {MAX_PROVIDERS}"),
        )?;
        let claims = jwt
            .providers
            .iter()
            .flat_map(|provider| &provider.claim_to_headers);
        let headers: BTreeSet<_> = claims.map(|entry| entry.header.to_lowercase()).collect();
        if !headers.is_empty() {
            output
                .route
                .filters
                .insert(CLAIMS_FILTER, any(&move_claims(&headers)));
        }
        let policy = context.identity().to_string();
        let mut part = pb::JwtAuthentication::default();
        let mut alternatives = Vec::new();
        // All are read before any fails, so that what is needed never depends on what is held.
        let read = |spec| provider(spec, context, &mut output.needs);
        let providers: Vec<_> = jwt.providers.into_iter().map(read).collect();
        for (index, provider) in providers.into_iter().enumerate() {
            let provider =
                provider.map_err(|error| error.within(&format!("jwt.providers[{index}]")))?;
            let name = format!("{policy}/{index}");
            part.providers.insert(name.clone(), provider);
            alternatives.push(RequiresType::ProviderName(name));
        }
        if jwt.fail_open {
            alternatives.push(RequiresType::AllowMissingOrFailed(Empty {}));
        } else if jwt.optional {
            alternatives.push(RequiresType::AllowMissing(Empty {}));
        }
        part.requirement_map
            .insert(policy.clone(), any_of(alternatives));
        output.needs.filter_parts.insert(FILTER, any(&part));
        let on_route = pb::PerRouteConfig {
            requirement_specifier: Some(RequirementSpecifier::RequirementName(policy)),
        };
        output.route.filters.insert(FILTER, any(&on_route));
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let remote = serde_json::json!({
            "name": "remote",
            "issuer": "https://id.example",
            "audiences": ["app"],
            "remoteJWKS": { "uri": "https://id.example/keys", "cacheDuration": "1m", "failedRefetchDuration": "5s" },
            "claimToHeaders": [{ "header": "x-user", "claim": "sub" }],
            "extractFrom": { "headers": [{ "name": "x-token", "valuePrefix": "T " }], "cookies": ["t"], "params": ["t"] },
        });
        let local = serde_json::json!({ "name": "local", "localJWKS": { "inline": tests::KEYS } });
        serde_json::json!({ "jwt": { "optional": true, "providers": [remote, local] } })
    }
}

/// Envoy 1.40 strips every provider's claim headers on all routes that use the filter, so one
/// policy could take `authorization` from another's. Claims therefore go to a header of ours, and
/// are moved from there.
fn carrier(header: &str) -> String {
    format!("x-gatewright-claim-{}", digest(header.to_lowercase(), 16))
}

fn move_claims(headers: &BTreeSet<String>) -> HeaderMutationPerRoute {
    let mut request_mutations = Vec::new();
    for header in headers {
        let value = HeaderValue {
            key: header.clone(),
            value: format!("%REQ({})%", carrier(header)),
            ..Default::default()
        };
        // An empty value adds no header.
        let copy = HeaderValueOption {
            header: Some(value),
            ..Default::default()
        };
        let steps = [
            Step::Remove(header.clone()),
            Step::Append(copy),
            Step::Remove(carrier(header)),
        ];
        request_mutations.extend(steps.map(|step| rules::HeaderMutation { action: Some(step) }));
    }
    HeaderMutationPerRoute {
        mutations: Some(Mutations {
            request_mutations,
            ..Default::default()
        }),
    }
}

fn any_of(alternatives: Vec<RequiresType>) -> pb::JwtRequirement {
    let requirement = |requires| pb::JwtRequirement {
        requires_type: Some(requires),
    };
    let mut requirements: Vec<_> = alternatives.into_iter().map(requirement).collect();
    // Envoy rejects a list of one.
    if requirements.len() == 1 {
        return requirements.remove(0);
    }
    requirement(RequiresType::RequiresAny(pb::JwtRequirementOrList {
        requirements,
    }))
}

fn provider(
    spec: Provider,
    context: &mut Context,
    needs: &mut Needs,
) -> Result<pb::JwtProvider, FieldError> {
    check(&spec)?;
    let keys = match (spec.remote_jwks, spec.local_jwks) {
        (Some(remote), None) => {
            remote_keys(remote, context, needs).map_err(|error| error.within("remoteJWKS"))?
        }
        (None, Some(local)) => {
            local_keys(local, context).map_err(|error| error.within("localJWKS"))?
        }
        _ => {
            return Err(FieldError::new(
                "",
                "needs exactly one of remoteJWKS and localJWKS",
            ));
        }
    };
    let to_header = |entry: ClaimToHeader| pb::JwtClaimToHeader {
        header_name: carrier(&entry.header),
        claim_name: entry.claim,
        ..Default::default()
    };
    let from_header = |header: TokenHeader| pb::JwtHeader {
        name: header.name,
        value_prefix: header.value_prefix,
    };
    Ok(pb::JwtProvider {
        issuer: spec.issuer,
        audiences: spec.audiences,
        jwks_source_specifier: Some(keys),
        forward: true,
        payload_in_metadata: spec.name,
        normalize_payload_in_metadata: Some(NormalizePayload {
            space_delimited_claims: vec!["scope".into(), "scp".into()],
        }),
        claim_to_headers: spec.claim_to_headers.into_iter().map(to_header).collect(),
        from_headers: spec
            .extract_from
            .headers
            .into_iter()
            .map(from_header)
            .collect(),
        from_cookies: spec.extract_from.cookies,
        from_params: spec.extract_from.params,
        ..Default::default()
    })
}

fn check(spec: &Provider) -> Result<(), FieldError> {
    require(!spec.name.is_empty(), "name", "required")?;
    require(
        !spec.recompute_route,
        "recomputeRoute",
        "not supported: the route that was found next would skip its own policy",
    )?;
    for (index, entry) in spec.claim_to_headers.iter().enumerate() {
        check_editable_header(&format!("claimToHeaders[{index}].header"), &entry.header)?;
        require(
            !entry.claim.is_empty(),
            &format!("claimToHeaders[{index}].claim"),
            "required",
        )?;
    }
    for (index, header) in spec.extract_from.headers.iter().enumerate() {
        check_header_name(&format!("extractFrom.headers[{index}].name"), &header.name)?;
        check_text(
            &format!("extractFrom.headers[{index}].valuePrefix"),
            &header.value_prefix,
        )?;
    }
    Ok(())
}

fn remote_keys(
    spec: RemoteKeys,
    context: &mut Context,
    needs: &mut Needs,
) -> Result<JwksSourceSpecifier, FieldError> {
    let server = Server::at(&spec.uri).map_err(|message| FieldError::new("uri", message))?;
    let cluster = match &spec.backend_refs[..] {
        [] => {
            let cluster = server
                .cluster()
                .map_err(|message| FieldError::new("uri", message))?;
            needs.clusters.push(cluster.clone());
            cluster.name
        }
        [reference] => {
            let backend = context
                .backend(PROVIDERS, reference)
                .map_err(|message| FieldError::new("backendRefs[0]", message))?;
            needs.backend(backend.clone(), "jwt.providers");
            backend.name.to_string()
        }
        _ => return Err(FieldError::new("backendRefs", "only one is supported")),
    };
    let cache_duration = nonzero_duration("cacheDuration", spec.cache_duration.as_deref())?;
    // A pod must not wait for an identity provider to become ready.
    let ahead_of_need = pb::JwksAsyncFetch {
        fast_listener: true,
        failed_refetch_duration: nonzero_duration(
            "failedRefetchDuration",
            spec.failed_refetch_duration.as_deref(),
        )?,
    };
    Ok(JwksSourceSpecifier::RemoteJwks(pb::RemoteJwks {
        http_uri: Some(HttpUri {
            uri: spec.uri,
            timeout: Some(duration(FETCH_TIMEOUT)),
            http_upstream_type: Some(HttpUpstreamType::Cluster(cluster)),
        }),
        cache_duration: Some(cache_duration.unwrap_or(duration(DEFAULT_CACHE_DURATION))),
        async_fetch: Some(ahead_of_need),
        retry_policy: None,
    }))
}

fn local_keys(spec: LocalKeys, context: &mut Context) -> Result<JwksSourceSpecifier, FieldError> {
    let (field, text) = match (spec.r#type, spec.inline, spec.value_ref) {
        (KeysType::Inline, Some(text), None) => ("inline", text),
        (KeysType::ValueRef, None, Some(reference)) => {
            let text = context.entry(PROVIDERS, Kind::ConfigMap, &reference, "jwks");
            (
                "valueRef",
                text.map_err(|message| FieldError::new("valueRef", message))?,
            )
        }
        _ => {
            return Err(FieldError::new(
                "",
                "needs the one of inline and valueRef that its type names",
            ));
        }
    };
    let keys = jwks::checked(&text).map_err(|message| FieldError::new(field, message))?;
    Ok(JwksSourceSpecifier::LocalJwks(inline(&keys)))
}

#[cfg(test)]
mod tests {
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
        config.providers["SecurityPolicy/ns/policy/0"]
            .jwks_source_specifier
            .clone()
            .unwrap()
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
                json!({ "remoteJWKS": remote, "recomputeRoute": true }),
                ".recomputeRoute: ",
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
}
