//! What a feature declares about itself.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    context::Context,
    output::{Output, RouteOutput},
};
use crate::{
    api::{Kind, ObjectKey, parse_noting_unknown, route::Rule},
    compatibility::Compatibility,
    field_error::FieldError,
    model::RowFilter,
};

/// The type of a feature's fields in a policy's spec.
pub trait PolicyFields: DeserializeOwned + JsonSchema {
    const KIND: Kind;
    /// Their names, at the top of the spec. No other feature of the kind has them.
    const NAMES: &[&str];
    const ON_FAILURE: OnFailure;

    /// Runs for every policy of the kind, so that a feature also sets its defaults. Error paths
    /// start inside the spec.
    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError>;

    /// Whether the feature strips or rejects something, so that its target must not be served
    /// without it. It gets the raw spec, since that matters most when the spec does not decode.
    fn guards(_spec: &Value) -> bool {
        false
    }

    /// A spec that sets every field of Envoy's that the feature can. All features' examples go
    /// through the same tests.
    #[cfg(test)]
    fn example() -> Value;
}

/// For [`PolicyFields::guards`]: whether the field at `path` is set to anything that is not in
/// `harmless`. A field on the way that is not an object may have been meant to set it.
pub fn may_set(spec: &Value, path: &[&str], harmless: &[Value]) -> bool {
    match path {
        _ if spec.is_null() => false,
        [] => !harmless.contains(spec),
        [field, rest @ ..] => !spec.is_object() || may_set(&spec[field], rest, harmless),
    }
}

/// What it means when a policy's fields are invalid, or refer to something that is.
/// The stricter comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnFailure {
    /// The policy's targets are closed.
    Deny,
    /// As `Deny` where `compatibility` has a rate limit's failure close its routes.
    AsRateLimit,
    /// The policy is left out, and the next one applies.
    Skip,
}

/// What a hook knows of a rule besides its fields.
pub struct RuleContext<'a> {
    pub kind: Kind,
    pub gateway: &'a ObjectKey,
    pub route: &'a ObjectKey,
    /// The rule's place in its route.
    pub index: usize,
    pub compatibility: Compatibility,
    /// Whether the listener's ClientTrafficPolicy sets a `streamIdleTimeout`.
    pub listener_limits_idle_streams: bool,
    pub listener_hides_limit_headers: bool,
}

/// Adds what a route's rule itself says to what its policy did. Error paths start inside the rule.
pub type RuleHook = fn(&Rule, &RuleContext, &mut RouteOutput) -> Result<(), FieldError>;

pub struct Feature {
    pub policy: Option<PolicyPart>,
    pub rule: Option<RuleHook>,
    /// The type of Gateway API filter that `rule` implements.
    pub route_filter: Option<&'static str>,
    pub row_filters: &'static [fn() -> RowFilter],
    /// The row has these filters a second time, for a mandatory policy.
    pub is_doubled: bool,
}

impl Feature {
    pub const NONE: Self = Self {
        policy: None,
        rule: None,
        route_filter: None,
        row_filters: &[],
        is_doubled: false,
    };

    pub fn filters(&self) -> impl Iterator<Item = RowFilter> {
        self.row_filters.iter().map(|build| build())
    }
}

/// Returns the paths of unknown fields inside the feature's own.
type CompileFields = fn(&Value, &mut Context, &mut Output) -> Result<Vec<String>, FieldError>;

/// [`PolicyFields`] without the type, so that features fit in one list.
pub struct PolicyPart {
    pub kind: Kind,
    pub names: &'static [&'static str],
    pub on_failure: OnFailure,
    pub compile: CompileFields,
    pub guards: fn(&Value) -> bool,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    #[cfg(test)]
    pub example: fn() -> Value,
}

impl PolicyPart {
    pub const fn of<Fields: PolicyFields>() -> Self {
        Self {
            kind: Fields::KIND,
            names: Fields::NAMES,
            on_failure: Fields::ON_FAILURE,
            compile: |fields, context, output| {
                let (fields, unknown) = parse_noting_unknown::<Fields>(fields, "spec")?;
                fields
                    .compile(context, output)
                    .map_err(|error| error.within("spec"))?;
                Ok(unknown)
            },
            guards: Fields::guards,
            schema: SchemaGenerator::subschema_for::<Fields>,
            #[cfg(test)]
            example: Fields::example,
        }
    }
}
