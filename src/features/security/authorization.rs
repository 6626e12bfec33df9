//! Allows or denies a request by who sends it and what it asks for. It runs after the logins
//! and extensions, so that their headers and metadata count.

#[cfg(test)]
#[path = "authorization/tests.rs"]
mod tests;

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::rbac::v3 as rbac,
        extensions::{
            filters::{http::rbac::v3 as http, network::rbac::v3 as network},
            matching::{
                common_inputs::network::v3::{
                    DynamicMetadataInput,
                    dynamic_metadata_input::{PathSegment, path_segment::Segment},
                },
                input_matchers::metadata::v3::Metadata,
            },
        },
        r#type::matcher::v3::{ListMatcher, OrMatcher, ValueMatcher, list_matcher, value_matcher},
    },
    xds::r#type::matcher::v3::{
        matcher::{OnMatch, matcher_list::Predicate},
        string_matcher::MatchPattern,
    },
};

use crate::{
    api::{Kind, choice, section},
    envoy::{any, exactly},
    features::{
        cel,
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        geoip::Location,
        jwt,
        numbers::at_most,
        output::{Output, matcher},
        pattern::{PathMatch, PathType, check_path_regex_total},
        switch::Switch,
        text::{check_header_name, parse_range},
    },
    field_error::{FieldError, require},
    json::items,
    model::{Checks, Effects, Rules},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| SWITCH.row_filter()],
    is_doubled: true,
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.rbac");
const RULES: &str = "authorization.rules";

// For one policy. Envoy builds all policies' again whenever one changes.
const MAX_RULES: usize = 1024;
const MAX_RANGES: usize = 16_384;
const MAX_VALUES: usize = 4096;
const MAX_EXPRESSIONS: usize = 64;

section! {
    Fields {
        authorization: Option<Authorization>,
    }
}

section! {
    /// Who may ask for what. On TCP and TLS routes only clientCIDRs can be used.
    Authorization {
        /// The first that matches decides.
        rules: Vec<Rule>,
        /// For a request that none matches. Default: Deny.
        default_action: Action,
    }
}

choice!(Action: Deny | Allow);

section! {
    /// It matches a request that all of its parts match.
    Rule {
        /// For access logs.
        name: String,
        /// Allow, or Deny with 403.
        action: Option<Action>,
        operation: Operation,
        principal: Principal,
        /// A CEL expression over Envoy's request attributes, which has to be true.
        cel: Option<String>,
    }
}

section! {
    /// What a request asks for.
    Operation {
        /// Any of these.
        methods: Vec<String>,
        path: Option<PathMatch>,
    }
}

section! {
    /// Who sends a request.
    Principal {
        /// The client's address is in any of these.
        #[serde(rename = "clientCIDRs")]
        client_cidrs: Vec<String>,
        jwt: Option<Token>,
        /// The request has all of these.
        headers: Vec<Header>,
        /// The client is in any of these.
        #[serde(rename = "clientIPGeoLocations")]
        locations: Vec<Location>,
    }
}

section! {
    /// A request header.
    Header {
        /// The header's name.
        name: String,
        /// Its value is any of these.
        values: Vec<String>,
    }
}

section! {
    /// A token that a provider in jwt has accepted.
    Token {
        /// The provider's name.
        provider: String,
        /// It has all of these.
        claims: Vec<Claim>,
        /// Its `scope` or `scp` has all of these.
        scopes: Vec<String>,
    }
}

section! {
    /// A claim of a token.
    Claim {
        /// The claim's name, with dots for a nested one.
        name: String,
        /// Default: String.
        value_type: ClaimType,
        /// It is, or has, any of these.
        values: Vec<String>,
    }
}

choice!(ClaimType: String | StringArray);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["authorization"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.authorization else {
            return Ok(());
        };
        check_counts(&spec.rules)?;
        let mut cases = Vec::new();
        for (index, rule) in spec.rules.iter().enumerate() {
            let at = format!("{RULES}[{index}]");
            refuse_empty_lists(&context.spec()["authorization"]["rules"][index], &at)?;
            let action = rule
                .action
                .ok_or_else(|| FieldError::new("action", "required").within(&at))?;
            let name = if rule.name.is_empty() {
                &format!("rule-{index}")
            } else {
                &rule.name
            };
            cases.push((rule.predicate(&at, output)?, action.taken_as(name)));
            warn_of_unknown_provider(rule, &at, context);
        }
        let otherwise = spec.default_action.taken_as("default");
        let matcher = Some(matcher::first_or_else(cases, Some(otherwise)));
        output.checks().rules = if spec.rules.iter().all(Rule::needs_only_an_address) {
            Rules::OfAddresses(any(&network::Rbac {
                matcher: matcher.clone(),
                ..Default::default()
            }))
        } else {
            Rules::OfRequests
        };
        let config = http::Rbac {
            matcher,
            ..Default::default()
        };
        SWITCH.run(output, context.version(), vec![any(&config)]);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let claim =
            serde_json::json!({ "name": "a.b", "valueType": "StringArray", "values": ["c", "d"] });
        serde_json::json!({ "authorization": { "defaultAction": "Allow", "rules": [{
            "name": "all",
            "action": "Deny",
            "operation": { "methods": ["PUT"], "path": { "value": "/admin", "invert": true } },
            "principal": {
                "clientCIDRs": ["192.0.2.0/24", "2001:db8::/32"],
                "headers": [{ "name": "x-team", "values": ["a", "b"] }],
                "jwt": { "provider": "local", "scopes": ["write"], "claims": [claim] },
            },
            "cel": "request.method in ['PUT'] && has(request.headers.a) && {'a': 1u}['a'] < 2u",
        }] } })
    }
}

/// Taken as unset, an empty list of who is allowed would allow everyone.
fn refuse_empty_lists(rule: &serde_json::Value, at: &str) -> Result<(), FieldError> {
    for (part, list) in [
        ("operation", "methods"),
        ("principal", "clientCIDRs"),
        ("principal", "clientIPGeoLocations"),
        ("principal", "headers"),
    ] {
        let is_empty = rule[part][list].as_array().is_some_and(Vec::is_empty);
        require(!is_empty, &format!("{at}.{part}.{list}"), "needs an entry")?;
    }
    Ok(())
}

fn check_counts(rules: &[Rule]) -> Result<(), FieldError> {
    let sum = |count: fn(&Rule) -> usize| rules.iter().map(count).sum();
    at_most(RULES, rules.len(), MAX_RULES, "entries")?;
    at_most(
        RULES,
        sum(|rule| rule.principal.client_cidrs.len()),
        MAX_RANGES,
        "CIDRs",
    )?;
    at_most(RULES, sum(Rule::values), MAX_VALUES, "values to compare")?;
    check_path_regex_total(RULES, rules.iter().flat_map(|rule| &rule.operation.path))?;
    at_most(
        RULES,
        sum(Rule::expressions),
        MAX_EXPRESSIONS,
        "CEL and regular expressions",
    )
}

/// It is no mistake if the provider is a mandatory policy's.
fn warn_of_unknown_provider(rule: &Rule, at: &str, context: &mut Context) {
    let mut providers = items(&context.spec()["jwt"]["providers"]).iter();
    if let Some(token) = &rule.principal.jwt
        && !providers.any(|provider| provider["name"] == *token.provider)
    {
        let message =
            "is not in jwt.providers, so the rule matches only if a mandatory policy has it";
        context.warn(FieldError::new("principal.jwt.provider", message).within(at));
    }
}

impl Action {
    fn taken_as(self, name: &str) -> OnMatch {
        let action = match self {
            Self::Allow => rbac::rbac::Action::Allow,
            Self::Deny => rbac::rbac::Action::Deny,
        };
        matcher::acting(any(&rbac::Action {
            name: name.into(),
            action: action.into(),
        }))
    }
}

impl Rule {
    fn values(&self) -> usize {
        let Principal {
            jwt,
            headers,
            locations,
            ..
        } = &self.principal;
        let of_claim = |claim: &Claim| claim.values.len() + claim.name.matches('.').count();
        let of_token = |token: &Token| {
            2 * token.scopes.len() + token.claims.iter().map(of_claim).sum::<usize>()
        };
        self.operation.methods.len()
            + headers
                .iter()
                .map(|header| header.values.len())
                .sum::<usize>()
            + jwt.as_ref().map_or(0, of_token)
            + locations.len()
    }

    fn expressions(&self) -> usize {
        let mut paths = self.operation.path.iter();
        let has_regex = paths.any(|path| path.r#type == PathType::RegularExpression);
        usize::from(has_regex) + usize::from(self.cel.is_some())
    }

    fn needs_only_an_address(&self) -> bool {
        self.values() == 0 && self.operation.path.is_none() && self.cel.is_none()
    }

    /// `at` is its path in the spec.
    fn predicate(&self, at: &str, output: &mut Output) -> Result<Predicate, FieldError> {
        let mut all = self
            .principal
            .predicates(&format!("{at}.principal"), output)?;
        let Operation { methods, path } = &self.operation;
        if !methods.is_empty() {
            let is = |method: &String| matcher::request_header_is_like(":method", method.clone());
            all.push(matcher::any_of(methods.iter().map(is).collect()));
        }
        if let Some(path) = path {
            let field = format!("{at}.operation.path");
            let pattern = matcher::regex(path.expression().map_err(|error| error.within(&field))?);
            all.push(matcher::unless(
                path.invert,
                matcher::request_header_matches(":path", pattern),
            ));
        }
        if let Some(text) = &self.cel {
            all.push(
                cel::predicate(text)
                    .map_err(|message| FieldError::new("cel", message).within(at))?,
            );
        }
        require(
            !all.is_empty(),
            at,
            "needs a principal, an operation or cel",
        )?;
        Ok(matcher::all_of(all))
    }
}

impl Principal {
    fn predicates(&self, at: &str, output: &mut Output) -> Result<Vec<Predicate>, FieldError> {
        let mut all = Vec::new();
        if !self.client_cidrs.is_empty() {
            let field = format!("{at}.clientCIDRs");
            let ranges = self
                .client_cidrs
                .iter()
                .map(|text| parse_range(&field, text));
            all.push(matcher::client_in(&ranges.collect::<Result<Vec<_>, _>>()?));
        }
        for (index, Header { name, values }) in self.headers.iter().enumerate() {
            let field = format!("{at}.headers[{index}]");
            check_header_name(&field, name.strip_prefix(':').unwrap_or(name))?;
            require(!values.is_empty(), &field, "needs a value")?;
            let is = |value: &String| {
                matcher::request_header_matches(name, MatchPattern::Exact(value.clone()))
            };
            all.push(matcher::any_of(values.iter().map(is).collect()));
        }
        if let Some(token) = &self.jwt {
            let field = format!("{at}.jwt");
            all.extend(token.predicates().map_err(|error| error.within(&field))?);
        }
        if !self.locations.is_empty() {
            let field = format!("{at}.clientIPGeoLocations");
            let is_at =
                |location: &Location| location.predicates(&field, output).map(matcher::all_of);
            all.push(matcher::any_of(
                self.locations.iter().map(is_at).collect::<Result<_, _>>()?,
            ));
        }
        Ok(all)
    }
}

impl Token {
    fn predicates(&self) -> Result<Vec<Predicate>, FieldError> {
        require(!self.provider.is_empty(), "provider", "required")?;
        let mut all = Vec::new();
        for scope in &self.scopes {
            let has =
                |claim| self.claim_is(claim, ClaimType::StringArray, std::slice::from_ref(scope));
            all.push(matcher::any_of(jwt::SCOPE_CLAIMS.map(has).into()));
        }
        for (index, claim) in self.claims.iter().enumerate() {
            let field = format!("claims[{index}]");
            require(
                !claim.name.split('.').any(str::is_empty),
                &field,
                "needs a name, and one after each dot",
            )?;
            require(!claim.values.is_empty(), &field, "needs a value")?;
            all.push(self.claim_is(&claim.name, claim.value_type, &claim.values));
        }
        require(!all.is_empty(), "", "needs claims or scopes")?;
        Ok(all)
    }

    fn claim_is(&self, name: &str, r#type: ClaimType, values: &[String]) -> Predicate {
        use value_matcher::MatchPattern::{ListMatch, OrMatch, StringMatch};
        let segment = |key: &str| PathSegment {
            segment: Some(Segment::Key(key.into())),
        };
        let input = DynamicMetadataInput {
            filter: jwt::FILTER.into(),
            path: [&*self.provider]
                .into_iter()
                .chain(name.split('.'))
                .map(segment)
                .collect(),
        };
        let value = |pattern| ValueMatcher {
            match_pattern: Some(pattern),
        };
        let is = |text: &String| value(StringMatch(exactly(text)));
        // Envoy rejects a list of one.
        let mut wanted = match values {
            [only] => is(only),
            _ => value(OrMatch(OrMatcher {
                value_matchers: values.iter().map(is).collect(),
            })),
        };
        if r#type == ClaimType::StringArray {
            wanted = value(ListMatch(Box::new(ListMatcher {
                match_pattern: Some(list_matcher::MatchPattern::OneOf(wanted.into())),
            })));
        }
        let metadata = Metadata {
            value: Some(wanted),
            invert: false,
        };
        matcher::input_satisfies(any(&input), any(&metadata))
    }
}

/// What is left of some checks for a TCP or TLS rule.
pub fn on_connections(checks: &Checks) -> Option<Arc<Effects>> {
    let Rules::OfAddresses(rules) = &checks.rules else {
        return None;
    };
    let mut effects = Effects::default();
    effects.route.connection_rules = Some(rules.clone().into());
    Some(Arc::new(effects))
}
