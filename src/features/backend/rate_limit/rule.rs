//! One rule of a rate limit, as far as local and global ones are alike.

use envoy_types::pb::envoy::config::{
    core::v3::TypedExtensionConfig,
    route::v3::{
        RateLimit,
        rate_limit::{Action, HitsAddend, XRateLimitOption, action::ActionSpecifier},
    },
};
use envoy_types::pb::google::protobuf::UInt64Value;

use super::selector::{self, Condition, Selector};
use crate::{
    api::{choice, section},
    features::{
        numbers::at_most,
        output::{Needs, matcher},
    },
    field_error::{FieldError, require},
    model::EnvoyVersion,
};

/// The key, in a request's filter state, of the listener and rule that it is counted for.
pub const COUNTER: &str = "gatewright.counter";

/// The first with ranges of addresses, a rule's own headers and limit, and local shadows.
pub const FULL_RULES: EnvoyVersion = EnvoyVersion(39);
const MAX_CONDITIONS: usize = 160;
/// Envoy's limit.
const MAX_COST: u64 = 1_000_000_000;

section! {
    /// A limit for some requests. Each listener and each rule of a route has a count of its own.
    Rule {
        /// A request has to match all. Without any, a global rule counts all requests, and a local one those that no other rule matches.
        client_selectors: Vec<Selector>,
        limit: Rate,
        cost: Costs,
        /// For a global rule: all of the policy's routes have one count.
        shared: bool,
        /// Count, but refuse nothing.
        shadow_mode: bool,
        /// Whether responses tell of the limit. Default: as the listener has it.
        x_rate_limit_headers: Option<Headers>,
    }
}

choice!(Headers: DraftVersion03 | Off);

section! {
    /// So many requests in a unit of time.
    Rate {
        /// How many.
        requests: Option<u32>,
        /// In what time.
        unit: Option<Unit>,
        /// For a global rule: where a request's metadata may have another limit.
        from_metadata: Option<MetadataKey>,
    }
}

choice!(Unit: Second | Minute | Hour | Day | Week | Month | Year);

section! {
    /// A value in a request's dynamic metadata.
    MetadataKey {
        /// Mostly the name of the filter that has set it.
        namespace: String,
        /// The key in that.
        key: String,
    }
}

section! {
    /// How much a request counts.
    Costs {
        /// When it comes. Default: 1.
        request: Option<Cost>,
        /// For a global rule: when its response has ended. Default: nothing.
        response: Option<Cost>,
    }
}

section! {
    /// A number, or where to find one.
    Cost {
        /// Which of the other two fields has it.
        from: CostSource,
        /// The number.
        number: Option<u64>,
        metadata: Option<MetadataKey>,
    }
}

choice!(CostSource: Number | Metadata);

/// A checked rule.
pub struct Limit<'a> {
    pub spec: &'a Rule,
    /// Its path in the spec.
    pub field: String,
    /// The policy that it was written in, and its place there.
    pub policy: String,
    pub place: usize,
    pub requests: u32,
    pub unit: Unit,
    pub conditions: Vec<Condition>,
}

impl<'a> Limit<'a> {
    pub fn new(
        spec: &'a Rule,
        field: String,
        policy: String,
        place: usize,
        needs: &mut Needs,
    ) -> Result<Self, FieldError> {
        let (Some(requests), Some(unit)) = (spec.limit.requests, spec.limit.unit) else {
            return Err(FieldError::new("limit", "needs requests and unit").within(&field));
        };
        let conditions = selector::conditions(&spec.client_selectors, place)
            .map_err(|error| error.within(&field))?;
        // The service nests them, and a rule that is too deep for it would stop all others.
        at_most(&field, conditions.len(), MAX_CONDITIONS, "conditions")?;
        if conditions.iter().any(Condition::is_on_address) {
            needs.envoy(FULL_RULES, &format!("{field}.clientSelectors"));
        }
        if spec.x_rate_limit_headers.is_some() {
            needs.envoy(FULL_RULES, &format!("{field}.xRateLimitHeaders"));
        }
        Ok(Self {
            spec,
            field,
            policy,
            place,
            requests,
            unit,
            conditions,
        })
    }

    /// What gives a request this limit's descriptor, whose entries start with `first`'s.
    pub fn descriptor(&self, first: ActionSpecifier) -> Result<RateLimit, FieldError> {
        let action = |specifier| Action {
            action_specifier: Some(specifier),
        };
        let rest = self.conditions.iter().map(Condition::action);
        let headers = match self.spec.x_rate_limit_headers {
            None => XRateLimitOption::Unspecified,
            Some(Headers::Off) => XRateLimitOption::Off,
            Some(Headers::DraftVersion03) => XRateLimitOption::DraftVersion03,
        };
        Ok(RateLimit {
            actions: [first].into_iter().chain(rest).map(action).collect(),
            hits_addend: self.hits("request", self.spec.cost.request.as_ref())?,
            x_ratelimit_option: headers.into(),
            ..Default::default()
        })
    }

    /// `name` is the cost's field.
    pub fn hits(&self, name: &str, cost: Option<&Cost>) -> Result<Option<HitsAddend>, FieldError> {
        let Some(cost) = cost else { return Ok(None) };
        let field = format!("{}.cost.{name}", self.field);
        let mut hits = HitsAddend::default();
        match (cost.from, cost.number, &cost.metadata) {
            (CostSource::Number, Some(value @ ..=MAX_COST), None) => {
                hits.number = Some(UInt64Value { value });
            }
            (CostSource::Metadata, None, Some(at)) => {
                at.check(&field)?;
                hits.format = format!("%DYNAMIC_METADATA({}:{})%", at.namespace, at.key);
            }
            _ => {
                return Err(FieldError::new(
                    field,
                    "needs what its from names: a number up to 1000000000, or metadata",
                ));
            }
        }
        Ok(Some(hits))
    }
}

impl MetadataKey {
    /// It goes into one of Envoy's operators.
    pub fn check(&self, field: &str) -> Result<(), FieldError> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:".contains(&byte);
        let is_name = |text: &String| (1..=256).contains(&text.len()) && text.bytes().all(is_plain);
        let are_names = is_name(&self.namespace) && is_name(&self.key);
        require(
            are_names,
            field,
            "needs a namespace and a key, of letters, digits and ._-/:",
        )
    }
}

/// Gives an entry under `key` whose value is the request's [`COUNTER`].
pub fn by_counter(key: &str) -> ActionSpecifier {
    ActionSpecifier::Extension(TypedExtensionConfig {
        name: key.into(),
        typed_config: Some(matcher::filter_state(COUNTER)),
    })
}
