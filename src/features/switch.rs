//! A filter of each policy's own, inside a shared one.
//!
//! Routes cannot configure some filters, and others would have a copy of a large configuration on
//! each route. So all policies' filters of a type are in one of Envoy's composite filters, which
//! comes by ECDS. A route only has a naming filter note which of them is its own.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::{core::v3::TypedExtensionConfig, rbac, route::v3::FilterConfig},
        extensions::{
            common::matching::v3::ExtensionWithMatcher,
            filters::{
                common::matcher::action::v3::SkipFilter,
                http::{
                    composite::v3::{Composite, ExecuteFilterAction, FilterChainConfiguration},
                    rbac::v3::Rbac,
                    set_filter_state::v3 as set_state,
                },
            },
        },
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::{Matcher, matcher::OnMatch},
};

use super::output::{Output, matcher};
use crate::{
    envoy::{any, extension, state_value},
    model::RowFilter,
};

/// The naming filter of all of a SecurityPolicy's features.
pub const SECURITY: &str = "gatewright.security";

#[derive(Clone, Copy)]
pub struct Switch {
    pub filter: &'static str,
    /// A filter before it, and the key of the name in a request's filter state.
    pub naming: &'static str,
    /// A request whose name it lacks is refused, and not let through.
    pub protects: bool,
}

impl Switch {
    pub const fn of_security_policy(filter: &'static str) -> Self {
        Self {
            filter,
            naming: SECURITY,
            protects: true,
        }
    }

    pub fn row_filter(self) -> RowFilter {
        let otherwise = if self.protects {
            let nobody = Rbac {
                rules: Some(rbac::v3::Rbac::default()),
                ..Default::default()
            };
            running(vec![any(&nobody)])
        } else {
            matcher::acting(any(&SkipFilter {}))
        };
        let config = ExtensionWithMatcher {
            extension_config: Some(extension("composite", &Composite::default())),
            xds_matcher: Some(matcher::first_or_else(Vec::new(), Some(otherwise))),
            ..Default::default()
        };
        RowFilter {
            name: self.filter,
            config: any(&config),
            is_shared: true,
            has_counts: false,
            protects: self.protects,
        }
    }

    /// Has the policy's routes run `filters`, which are known as `name`.
    pub fn run(self, output: &mut Output, name: Arc<str>, filters: Vec<Any>) {
        let cases = [(name.to_string(), running(filters))];
        self.choose(output, name, cases);
    }

    /// For filters that are the same for all routes, and so need no name.
    pub fn always_run(self, output: &mut Output, filters: Vec<Any>) {
        let always = matcher::first_or_else(Vec::new(), Some(running(filters)));
        output
            .needs
            .filter_parts
            .insert(self.filter, ("always".into(), part(always)));
        output.route.filters.insert(self.filter, as_it_is());
    }

    /// As [`Self::run`], with a case for each name that the routes may note.
    pub fn choose(
        self,
        output: &mut Output,
        name: Arc<str>,
        cases: impl IntoIterator<Item = (String, OnMatch)>,
    ) {
        let filters = &mut output.route.filters;
        filters.insert(self.naming, noting(self.naming, &name));
        filters.insert(self.filter, as_it_is());
        let part = part(matcher::by_name(self.naming, cases));
        output.needs.filter_parts.insert(self.filter, (name, part));
    }
}

/// What is added to a switch's configuration.
pub fn part(matcher: Matcher) -> Any {
    any(&ExtensionWithMatcher {
        xds_matcher: Some(matcher),
        ..Default::default()
    })
}

/// Of one filter or more. Envoy skips the rest after one that has to wait, so only the last may.
pub fn running(filters: Vec<Any>) -> OnMatch {
    let named = |config| TypedExtensionConfig {
        name: "filter".into(),
        typed_config: Some(config),
    };
    matcher::acting(any(&ExecuteFilterAction {
        filter_chain: Some(FilterChainConfiguration {
            typed_config: filters.into_iter().map(named).collect(),
        }),
        ..Default::default()
    }))
}

pub fn naming_filter(name: &'static str, protects: bool) -> RowFilter {
    RowFilter {
        name,
        config: any(&set_state::Config::default()),
        is_shared: false,
        has_counts: false,
        protects,
    }
}

/// A route's configuration of a naming filter.
pub fn noting(key: &str, name: &str) -> Any {
    any(&set_state::Config {
        on_request_headers: vec![state_value(key, &name.replace('%', "%%"))],
        ..Default::default()
    })
}

/// With this a route turns a filter on, and leaves its configuration alone.
pub fn as_it_is() -> Any {
    any(&FilterConfig {
        config: Some(Any::default()),
        ..Default::default()
    })
}
