//! The fixed row of HTTP filters. Routes turn them on, so a policy changes no listener.
//!
//! Envoy ignores a route's configuration for a filter that the connection's chain lacks, and a
//! chain from before an upgrade shares the route table while it drains. So each chain marks its
//! connections with the filters that protect, and a protected route matches only connections that
//! have its mark.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            ExtensionConfigSource, SubstitutionFormatString, TypedExtensionConfig,
            substitution_format_string::Format,
        },
        extensions::filters::{
            common::set_filter_state::v3::{FilterStateValue, filter_state_value},
            network::{
                http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
                set_filter_state::v3::Config as SetFilterState,
            },
        },
        r#type::matcher::v3::{
            FilterStateMatcher, filter_state_matcher::Matcher, string_matcher::MatchPattern,
        },
    },
    google::protobuf::Any,
};

use super::resource::replace_part;
use crate::{
    envoy::{self, ads, any, inline, matching},
    model::{RowFilter, Shared},
};

/// The key of the mark, in a connection's filter state.
const MARK: &str = "gatewright.filters";

pub fn http_filter(filter: &RowFilter) -> HttpFilter {
    let config = if filter.is_shared {
        let type_urls = vec![filter.config.type_url.clone()];
        ConfigType::ConfigDiscovery(ExtensionConfigSource {
            config_source: Some(ads()),
            type_urls,
            ..Default::default()
        })
    } else {
        ConfigType::TypedConfig(filter.config.clone())
    };
    HttpFilter {
        name: filter.name.into(),
        config_type: Some(config),
        disabled: true,
        ..Default::default()
    }
}

/// The configuration of the network filter that marks a connection, if any filter protects.
pub fn marker(row: &[RowFilter]) -> Option<Any> {
    let names: String = row
        .iter()
        .filter(|filter| filter.protects)
        .map(mark_of)
        .collect();
    if names.is_empty() {
        return None;
    }
    let text = SubstitutionFormatString {
        format: Some(Format::TextFormatSource(inline(&names))),
        ..Default::default()
    };
    let mark = FilterStateValue {
        key: Some(filter_state_value::Key::ObjectKey(MARK.into())),
        factory_key: "envoy.string".into(),
        value: Some(filter_state_value::Value::FormatString(text)),
        ..Default::default()
    };
    Some(any(&SetFilterState {
        on_new_connection: vec![mark],
        ..Default::default()
    }))
}

/// Matches the connections whose chain has this filter.
pub fn has_filter(filter: &RowFilter) -> FilterStateMatcher {
    FilterStateMatcher {
        key: MARK.into(),
        matcher: Some(Matcher::StringMatch(matching(MatchPattern::Contains(
            mark_of(filter),
        )))),
    }
}

/// In brackets, since one name may be part of another.
fn mark_of(filter: &RowFilter) -> String {
    format!("[{}]", filter.name)
}

/// The configuration of a shared filter: its own, and a part from each policy.
#[derive(Clone)]
pub struct SharedFilter {
    filter: &'static RowFilter,
    parts: BTreeMap<Arc<str>, Arc<Shared>>,
    version: u64,
}

impl SharedFilter {
    pub fn new(filter: &'static RowFilter) -> Self {
        Self {
            filter,
            parts: BTreeMap::new(),
            version: envoy::version(&envoy::encode(&filter.config)),
        }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn set_part(&mut self, policy: &Arc<str>, new: Option<&Arc<Shared>>) {
        let old = match new {
            Some(part) => self.parts.insert(policy.clone(), part.clone()),
            None => self.parts.remove(policy),
        };
        self.version = replace_part(
            self.version,
            old.map(|part| part.version),
            new.map(|part| part.version),
        );
    }

    /// Adds the parts of policies that only `earlier` has.
    pub fn keep_parts_of(&mut self, earlier: &Self) {
        for (policy, part) in &earlier.parts {
            if !self.parts.contains_key(policy) {
                self.set_part(policy, Some(part));
            }
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut config = self.filter.config.clone();
        for part in self.parts.values() {
            config.value.extend_from_slice(&part.bytes);
        }
        envoy::encode(&TypedExtensionConfig {
            name: self.filter.name.into(),
            typed_config: Some(config),
        })
    }
}
