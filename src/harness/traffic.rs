//! Short forms for the tests of a BackendTrafficPolicy's features.

use serde_json::Value;

use super::{
    live::{Echo, Live},
    objects::Harness,
};
use crate::api::Kind;

const KIND: Kind = Kind::BackendTrafficPolicy;

/// Makes or replaces the policy named `policy`, on HTTPRoute `app`.
pub fn set_policy(harness: &mut Harness, spec: Value) {
    harness.policy(KIND, "policy", (Kind::HTTPRoute, "app"), spec);
}

/// HTTPRoute `app` has the policy, and `plain` has none.
pub fn with_policy(compatibility: &str, spec: Value) -> Harness {
    let mut harness = Harness::with_flags(&["--compatibility", compatibility]);
    harness.route("plain", serde_json::json!({}));
    set_policy(&mut harness, spec);
    harness
}

/// As [`with_policy`], with an Envoy and a backend named `one`.
pub fn serve(compatibility: &str, spec: Value) -> Option<(Live, Echo)> {
    let mut live = Live::start(with_policy(compatibility, spec))?;
    let echo = live.echo("app", "one");
    Some((live, echo))
}

pub fn refusal(spec: Value) -> String {
    with_policy("none", spec).refusal(KIND)
}

/// What the status of the policy named `policy` says besides that it is accepted.
pub fn warnings(harness: &Harness) -> String {
    harness.warnings(KIND)
}
