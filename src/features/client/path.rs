//! How a request's path is normalised before it is routed.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::PathWithEscapedSlashesAction;
use serde_json::Value;

use crate::{
    api::{Kind, choice, section},
    envoy::flag,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, may_set},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        path: PathSettings,
    }
}

section! {
    /// Path normalisation.
    PathSettings {
        /// Keep repeated slashes.
        disable_merge_slashes: bool,
        /// What to do with %2F and %5C. Default: UnescapeAndRedirect.
        escaped_slashes_action: EscapedSlashes,
    }
}

choice!(EscapedSlashes: UnescapeAndRedirect | KeepUnchanged | RejectRequest | UnescapeAndForward);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["path"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let manager = &mut output.listener.manager;
        manager.normalize_path = flag(true);
        manager.merge_slashes = !self.path.disable_merge_slashes;
        manager.set_path_with_escaped_slashes_action(match self.path.escaped_slashes_action {
            EscapedSlashes::UnescapeAndRedirect => {
                PathWithEscapedSlashesAction::UnescapeAndRedirect
            }
            EscapedSlashes::KeepUnchanged => PathWithEscapedSlashesAction::KeepUnchanged,
            EscapedSlashes::RejectRequest => PathWithEscapedSlashesAction::RejectRequest,
            EscapedSlashes::UnescapeAndForward => PathWithEscapedSlashesAction::UnescapeAndForward,
        });
        Ok(())
    }

    fn guards(spec: &Value) -> bool {
        let lenient = ["UnescapeAndRedirect", "KeepUnchanged", "UnescapeAndForward"];
        may_set(
            spec,
            &["path", "escapedSlashesAction"],
            &lenient.map(Value::from),
        )
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "path": { "escapedSlashesAction": "RejectRequest" } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn slashes_are_merged_unless_a_policy_keeps_them() {
        assert!(Harness::new().envoy().manager(80).merge_slashes);
        let spec = json!({ "path": { "disableMergeSlashes": true } });
        let manager = Harness::with_policy(Fields::KIND, spec).envoy().manager(80);
        assert_eq!(
            (manager.merge_slashes, manager.normalize_path),
            (false, flag(true))
        );
    }
}
