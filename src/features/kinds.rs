//! What holds for a policy kind as a whole.

use serde_json::Value;

use super::{
    feature::{PolicyPart, may_set},
    list::ALL,
};
use crate::{api::Kind, policy::Restriction};

/// The features of a policy kind.
pub fn parts(kind: Kind) -> impl Iterator<Item = &'static PolicyPart> {
    ALL.iter()
        .filter_map(|feature| feature.policy.as_ref())
        .filter(move |part| part.kind == kind)
}

/// Whether we act on any field of the kind.
pub fn has_features(kind: Kind) -> bool {
    parts(kind).next().is_some()
}

/// Whether every policy of the kind limits who is served. Then a field that we do not know may be
/// such a limit.
pub fn is_restricting_kind(kind: Kind) -> bool {
    matches!(kind, Kind::SecurityPolicy | Kind::EnvoyExtensionPolicy)
}

/// What it means for a target that a policy with this spec cannot be applied to it.
pub fn if_lost(kind: Kind, spec: &Value) -> Restriction {
    let guards = parts(kind).any(|part| (part.guards)(spec));
    if is_restricting_kind(kind) {
        Restriction::Denies
    } else if kind == Kind::ClientTrafficPolicy && may_set(spec, &["tls", "clientValidation"], &[])
    {
        Restriction::Validates {
            also_guards: guards,
        }
    } else if guards {
        Restriction::Guards
    } else {
        Restriction::None
    }
}

/// The worst that [`if_lost`] can say of the kind.
pub fn if_unread(kind: Kind) -> Restriction {
    if is_restricting_kind(kind) || kind == Kind::ClientTrafficPolicy {
        Restriction::Denies
    } else {
        Restriction::None
    }
}

/// Whether a route's policy of the kind can have a `mergeType`.
pub fn can_merge(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::BackendTrafficPolicy | Kind::SecurityPolicy | Kind::EnvoyExtensionPolicy
    )
}
