//! An RBAC filter with one rule, which denies.

use envoy_types::pb::envoy::{
    config::rbac::v3::{self as rbac, Permission, Policy, Principal, principal::Identifier},
    extensions::filters::http::rbac::v3::Rbac,
};

/// Answers 403 to a request from `who` that has one of the `permissions`.
pub fn denying(name: &str, who: Identifier, permissions: Vec<Permission>) -> Rbac {
    let policy = Policy {
        permissions,
        principals: vec![Principal {
            identifier: Some(who),
        }],
        ..Default::default()
    };
    Rbac {
        rules: Some(rbac::Rbac {
            action: rbac::rbac::Action::Deny.into(),
            policies: [(name.into(), policy)].into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}
