//! Runs the features over a policy, or over a route's rule.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value, json};

use super::{
    context::{Context, Settings, Sources},
    feature::{Feature, OnFailure, RuleContext},
    kinds,
    list::ALL,
    mandatory,
    output::{Output, RouteOutput},
};
use crate::{
    api::{Kind, parse, route::Rule},
    field_error::FieldError,
    model::{DemandingField, Effects, Prerequisite, Problem, RowFilter, reason},
    policy::{Compiled, Merged, Reduction, Restriction, asks_to_merge},
};

/// Each unknown field is named in the status of each target, so there have to be few.
const MAX_UNKNOWN: usize = 64;
const MAX_PATH: usize = 200;
const CLIENT_VALIDATION: &str = "spec.tls.clientValidation.";

/// The part of a BackendTrafficPolicy that a service's `backendSettings` has too.
pub const BACKEND_SETTINGS: [&str; 10] = [
    "circuitBreaker",
    "connection",
    "dns",
    "healthCheck",
    "http2",
    "loadBalancer",
    "proxyProtocol",
    "retry",
    "tcpKeepalive",
    "timeout",
];

struct Failure {
    problem: Problem,
    meaning: OnFailure,
}

/// How a compilation differs from a policy's first.
#[derive(Clone, Copy, Default)]
struct Attempt<'a> {
    /// What its body lacks of the policy's.
    left_out: &'a [FieldError],
    follows_rejection: bool,
    is_for_others_gateway: bool,
}

pub fn compile(policy: &Merged, sources: &mut dyn Sources) -> Compiled {
    compile_body(policy, &policy.body, Attempt::default(), sources)
}

fn compile_body(
    policy: &Merged,
    body: &Value,
    attempt: Attempt,
    sources: &mut dyn Sources,
) -> Compiled {
    let kind = policy.key().kind;
    let mut unknown = Vec::new();
    let mut context = Context::new(policy, sources, backend_settings);
    context.follows_rejection = attempt.follows_rejection;
    context.is_for_others_gateway = attempt.is_for_others_gateway;
    let mut result = run(kind, body, &mut context, &mut unknown);
    let warnings = attempt.left_out.iter().cloned().chain(context.warnings);
    let warnings = warnings.take(MAX_UNKNOWN).collect();
    if kinds::is_restricting_kind(kind) {
        result = result.and_then(|effects| require_whole(effects, &unknown));
    }
    let restriction = match &result {
        Ok(_) if kinds::is_restricting_kind(kind) => Restriction::Enforced,
        Err(failure) if failure.meaning == OnFailure::Deny => Restriction::Denies,
        Ok(_) | Err(_) => kinds::if_lost(kind, &policy.body),
    };
    let is_for_listeners = kind == Kind::ClientTrafficPolicy && result.is_ok();
    let as_written = is_for_listeners.then(|| parse(&policy.body, "spec").ok());
    let demanding = result.iter().flat_map(|effects| &effects.demanding_fields);
    let reduction = |field: &DemandingField| Reduction {
        unless: field.prerequisite.clone(),
        compiled: without(field, policy, body, attempt, sources),
    };
    Compiled {
        reductions: demanding.map(reduction).collect(),
        effects: result.map(Arc::new).map_err(|failure| failure.problem),
        unknown,
        warnings,
        restriction,
        asks_to_merge: kinds::can_merge(kind) && asks_to_merge(&policy.body),
        as_written: as_written.flatten(),
    }
}

/// A BackendTrafficPolicy loses only the top-level field that has `field`. Another kind may restrict,
/// so it is refused whole.
fn without(
    field: &DemandingField,
    policy: &Merged,
    body: &Value,
    attempt: Attempt,
    sources: &mut dyn Sources,
) -> Compiled {
    if field.prerequisite == Prerequisite::NoRejection {
        let attempt = Attempt {
            follows_rejection: true,
            ..attempt
        };
        return compile_body(policy, body, attempt, sources);
    }
    let kind = policy.key().kind;
    // Its entries decide for themselves what a failure means.
    if kind == Kind::EnvoyExtensionPolicy
        && matches!(field.prerequisite, Prerequisite::GatewayIn(_))
    {
        let attempt = Attempt {
            is_for_others_gateway: true,
            ..attempt
        };
        return compile_body(policy, body, attempt, sources);
    }
    let error = |message: String| FieldError::new(&field.path, message).within("spec");
    let reason = field.prerequisite.message();
    let top = field.path.split(['.', '[']).next().unwrap_or_default();
    let mut rest = body.as_object().cloned().unwrap_or_default();
    if kind != Kind::BackendTrafficPolicy || rest.remove(top).is_none() {
        let problem = Problem::in_field(reason::UNSUPPORTED_VALUE, error(reason));
        return Compiled::refused(problem, kinds::if_lost(kind, &policy.body));
    }
    let warning = error(format!("{reason}, so {top} is left out"));
    let attempt = Attempt {
        left_out: &[attempt.left_out, &[warning]].concat(),
        ..attempt
    };
    compile_body(policy, &Value::Object(rest), attempt, sources)
}

/// Gives each feature of the kind its own fields. The paths of those that none has go to `unknown`.
fn run(
    kind: Kind,
    body: &Value,
    context: &mut Context,
    unknown: &mut Vec<String>,
) -> Result<Effects, Failure> {
    let mut rest = body.as_object().cloned().unwrap_or_default();
    if kinds::can_merge(kind) {
        rest.remove("mergeType");
    }
    let mut output = Output::default();
    let mut failures = Vec::new();
    for part in kinds::parts(kind) {
        let fields: Map<_, _> = part
            .names
            .iter()
            .filter_map(|name| rest.remove_entry(*name))
            .collect();
        match (part.compile)(&Value::Object(fields), context, &mut output) {
            Ok(inner) => unknown.extend(inner),
            Err(error) => failures.push(Failure {
                problem: Problem::in_field(reason::INVALID, error),
                meaning: match part.on_failure {
                    OnFailure::AsRateLimit
                        if context.compatibility().closes_without_rate_limit() =>
                    {
                        OnFailure::Deny
                    }
                    meaning => meaning,
                },
            }),
        }
    }
    unknown.extend(rest.keys().map(|name| format!("spec.{name}")));
    unknown.sort();
    // A field that we do not know there may be meant to keep clients out.
    if kind == Kind::ClientTrafficPolicy
        && let Some(path) = unknown
            .iter()
            .find(|path| path.starts_with(CLIENT_VALIDATION))
    {
        let message = format!("Gatewright does not implement {path}, so its listeners are closed");
        failures.push(Failure {
            problem: Problem::new(reason::UNSUPPORTED_FIELD, message),
            meaning: OnFailure::Skip,
        });
    }
    let shortened = |path: &String| path[..path.floor_char_boundary(MAX_PATH)].to_owned();
    *unknown = unknown.iter().take(MAX_UNKNOWN).map(shortened).collect();
    // One feature's skip must not hide another's denial.
    if let Some(failure) = failures.into_iter().min_by_key(|failure| failure.meaning) {
        return Err(failure);
    }
    if context.is_mandatory() {
        mandatory::adopt(&mut output);
    }
    if let Some(checks) = &mut output.checks {
        checks.name = context.version();
    }
    Ok(output.finish(context.identity()))
}

/// A service's `backendSettings` are some of a BackendTrafficPolicy's fields. Error paths start
/// inside them.
pub(super) fn backend_settings(
    settings: &Value,
    context: &mut Context,
) -> Result<Settings, FieldError> {
    let inside = |path: &str| path.trim_start_matches("spec.").to_owned();
    let mut rest = settings.as_object().cloned().unwrap_or_default();
    let (mut output, mut unknown) = (Output::default(), Vec::new());
    for part in kinds::parts(Kind::BackendTrafficPolicy) {
        let names = part
            .names
            .iter()
            .filter(|name| BACKEND_SETTINGS.contains(name));
        let fields: Map<_, _> = names.filter_map(|name| rest.remove_entry(*name)).collect();
        let inner = (part.compile)(&Value::Object(fields), context, &mut output)
            .map_err(|error| FieldError::new(inside(&error.path), error.message))?;
        unknown.extend(inner.iter().map(|path| inside(path)));
    }
    unknown.extend(rest.into_iter().map(|(name, _)| name));
    Ok(Settings {
        effects: output.finish(context.identity()),
        unknown,
    })
}

/// A restricting policy is enforced whole or not at all.
fn require_whole(effects: Effects, unknown: &[String]) -> Result<Effects, Failure> {
    let problem = if !unknown.is_empty() {
        let message = format!(
            "Gatewright does not implement {}, so its targets are closed",
            unknown.join(", ")
        );
        Problem::new(reason::UNSUPPORTED_FIELD, message)
    } else if effects == Effects::default() {
        // Its author's fields may have been pruned by a CRD that lacks them.
        Problem::new(
            reason::INVALID,
            "spec: sets nothing to enforce, so its targets are closed",
        )
    } else {
        return Ok(effects);
    };
    Err(Failure {
        problem,
        meaning: OnFailure::Deny,
    })
}

/// The effects of a listener that has no ClientTrafficPolicy.
pub fn listener_defaults() -> Arc<Effects> {
    static DEFAULTS: LazyLock<Arc<Effects>> = LazyLock::new(|| {
        let result = run(
            Kind::ClientTrafficPolicy,
            &json!({}),
            &mut Context::without_policy(),
            &mut Vec::new(),
        );
        Arc::new(result.ok().expect("features' defaults are valid"))
    });
    DEFAULTS.clone()
}

/// What a rule's own fields and filters make of its BackendTrafficPolicy's effects.
pub fn rule_effects(
    rule: &Rule,
    context: &RuleContext,
    policy: Option<Arc<Effects>>,
) -> Result<Option<Arc<Effects>>, FieldError> {
    let none = Effects::default();
    let base = policy.as_deref().unwrap_or(&none);
    let mut output = RouteOutput::from_effects(&base.route);
    for hook in ALL.iter().filter_map(|feature| feature.rule) {
        hook(rule, context, &mut output)?;
    }
    let route = output.finish();
    if route == base.route {
        return Ok(policy);
    }
    Ok(Some(Arc::new(Effects {
        route,
        ..base.clone()
    })))
}

/// Whether a feature implements this type of Gateway API filter.
pub fn has_route_filter(r#type: &str) -> bool {
    ALL.iter()
        .any(|feature| feature.route_filter == Some(r#type))
}

pub fn filter_row() -> &'static [RowFilter] {
    static ROW: LazyLock<Vec<RowFilter>> = LazyLock::new(|| {
        let first_doubled = ALL.iter().position(|feature| feature.is_doubled);
        let (before, rest) = ALL.split_at(first_doubled.unwrap_or_default());
        let [before, rest] = [before, rest].map(|part| part.iter().flat_map(Feature::filters));
        before.chain(mandatory::filters()).chain(rest).collect()
    });
    &ROW
}
