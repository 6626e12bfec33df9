//! JSON Web Tokens. All policies' providers are in one shared filter, and a route names its
//! policy's requirement.

#[cfg(test)]
#[path = "jwt/tests.rs"]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{
            common::mutation_rules::v3::{self as rules, header_mutation::Action as Step},
            core::v3::{HeaderValue, HeaderValueOption},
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
        rerouting,
        service::{self, BackendRef},
        text::{check_editable_header, check_header_name, check_text, nonzero_duration},
    },
    field_error::{FieldError, require},
    json::digest,
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[token_filter, claims_filter],
    is_doubled: true,
    ..Feature::NONE
};

/// Also where a token's payload is in a request's metadata.
pub const FILTER: &str = "envoy.filters.http.jwt_authn";
/// The payload has these as lists.
pub const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
const CLAIMS_FILTER: &str = "gatewright.jwt_claims";
/// Where the references are, for a merged policy to tell whose they are.
const PROVIDERS: &[&str] = &["jwt", "providers"];
/// As in Envoy Gateway's CRD.
const MAX_PROVIDERS: usize = 16;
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
        /// Look for the route again, with the headers from claimToHeaders.
        recompute_route: bool,
        extract_from: TokenSources,
    }
}

section! {
    /// Keys that the proxy fetches.
    RemoteKeys {
        /// An http or https URL.
        uri: String,
        backend_ref: Option<BackendRef>,
        /// What to ask in place of the URL's host. TLS to a Service needs a BackendTLSPolicy.
        backend_refs: Vec<BackendRef>,
        /// How to ask, in a BackendTrafficPolicy's fields.
        #[schemars(schema_with = "schema::any")]
        backend_settings: serde_json::Value,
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
        has_counts: false,
        protects: true,
    }
}

fn claims_filter() -> RowFilter {
    RowFilter {
        name: CLAIMS_FILTER,
        config: any(&HeaderMutation::default()),
        is_shared: false,
        has_counts: false,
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
        if let Some(index) = jwt.providers.iter().position(|each| each.recompute_route) {
            rerouting::ask_for(output, &format!("jwt.providers[{index}].recomputeRoute"));
        }
        // Any change to the filter has all keys fetched again, so other fields must make none.
        let policy = context.version_of(&context.spec()["jwt"]);
        let mut part = pb::JwtAuthentication::default();
        let mut alternatives = Vec::new();
        // All are read before any fails, so that what is needed never depends on what is held.
        let read = |(index, spec)| provider(spec, index, context, &mut output.needs);
        let providers: Vec<_> = jwt.providers.into_iter().enumerate().map(read).collect();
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
            .insert(policy.to_string(), any_of(alternatives));
        let on_route = pb::PerRouteConfig {
            requirement_specifier: Some(RequirementSpecifier::RequirementName(policy.to_string())),
        };
        output.route.filters.insert(FILTER, any(&on_route));
        output
            .needs
            .filter_parts
            .insert(FILTER, (policy, any(&part)));
        output.checks().has_login = true;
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
    index: usize,
    context: &mut Context,
    needs: &mut Needs,
) -> Result<pb::JwtProvider, FieldError> {
    check(&spec)?;
    let keys = match (spec.remote_jwks, spec.local_jwks) {
        (Some(remote), None) => remote_keys(&remote, index, context, needs)
            .map_err(|error| error.within("remoteJWKS"))?,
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
            space_delimited_claims: SCOPE_CLAIMS.map(String::from).into(),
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
    spec: &RemoteKeys,
    index: usize,
    context: &mut Context,
    needs: &mut Needs,
) -> Result<JwksSourceSpecifier, FieldError> {
    let service = service::Spec {
        path: PROVIDERS,
        field: &format!("jwt.providers[{index}].remoteJWKS"),
        purpose: &format!("jwt/{index}"),
        single: spec.backend_ref.as_ref(),
        list: &spec.backend_refs,
        settings: &spec.backend_settings,
        speaks_grpc: false,
    };
    let service = service.resolve(context, needs)?;
    let uri = service.at(&spec.uri, needs);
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
        http_uri: Some(uri.map_err(|message| FieldError::new("uri", message))?),
        cache_duration: Some(cache_duration.unwrap_or(duration(DEFAULT_CACHE_DURATION))),
        async_fetch: Some(ahead_of_need),
        retry_policy: service.retry(),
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
