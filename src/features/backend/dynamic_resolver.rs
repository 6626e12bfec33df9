//! A DynamicResolver's answer to a Host that is plainly local.
//!
//! This only gives a better answer. What keeps requests from local addresses is the filter in the
//! cluster's DNS cache, after which Envoy answers 503.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::rbac::v3::{self as rbac, permission, principal},
    extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute},
    r#type::matcher::v3::string_matcher::MatchPattern,
};

use crate::{
    envoy::{any, denying, header_matcher, matching, regex},
    features::feature::Feature,
    model::{Effects, RowFilter},
};

pub const FEATURE: Feature = Feature {
    row_filters: &[row_filter],
    ..Feature::NONE
};

const FILTER: &str = "envoy.filters.http.rbac.local_hosts";

const LOCAL_HOSTS: [&str; 5] = [
    r"([\w.-]+\.)?localhost(\.localdomain)?\.?",
    r"ip6-(localhost|loopback)\.?",
    r"(127\.\d+|169\.254|0\.0)\.\d+\.\d+",
    r"\[?::1?\]?",
    r"\[fe80:[\da-f:]+\]",
];

fn row_filter() -> RowFilter {
    RowFilter::plain(FILTER, any(&Rbac::default()))
}

/// Answers 403 if `header`, which the destination is taken from, names a local host.
pub fn local_hosts_refused(header: &str) -> Arc<Effects> {
    let permission = |host: &str| {
        let pattern = MatchPattern::SafeRegex(regex(&format!(r"(?i){host}(:\d+)?")));
        rbac::Permission {
            rule: Some(permission::Rule::Header(header_matcher(
                header,
                matching(pattern),
            ))),
        }
    };
    let anyone = principal::Identifier::Any(true);
    let config = RbacPerRoute {
        rbac: Some(denying(
            "local-host",
            anyone,
            LOCAL_HOSTS.map(permission).into(),
        )),
    };
    let mut effects = Effects::default();
    effects.route.filters.insert(FILTER, any(&config));
    Arc::new(effects)
}
