//! Short forms of the protobuf values that every resource needs.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::core::v3 as core,
        r#type::matcher::v3::{RegexMatcher, StringMatcher, string_matcher::MatchPattern},
    },
    google::protobuf,
};
pub use envoy_types::util::pack_any as any;
use prost::{Message, Name};

use crate::api::route::Header;

pub fn flag(value: bool) -> Option<protobuf::BoolValue> {
    Some(protobuf::BoolValue { value })
}

pub fn number(value: u32) -> Option<protobuf::UInt32Value> {
    Some(protobuf::UInt32Value { value })
}

pub fn duration(value: Duration) -> protobuf::Duration {
    // Envoy rejects more than about 290 years, which a timeout times its retries can reach.
    protobuf::Duration {
        seconds: value.as_secs().min(1 << 32) as i64,
        nanos: value.subsec_nanos() as i32,
    }
}

/// For a duration that resolution has already checked.
pub fn written_duration(text: &Option<String>) -> Option<protobuf::Duration> {
    text.as_deref()
        .and_then(crate::api::units::duration)
        .map(duration)
}

pub fn extension<T: Name + Message>(name: &str, config: T) -> core::TypedExtensionConfig {
    core::TypedExtensionConfig {
        name: name.into(),
        typed_config: Some(any(config)),
    }
}

/// With no fetch timeout, Envoy serves nothing until the resource has come.
pub fn ads() -> Option<core::ConfigSource> {
    Some(core::ConfigSource {
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::Ads(
            Default::default(),
        )),
        initial_fetch_timeout: Some(duration(Duration::ZERO)),
        resource_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    })
}

pub fn socket_address(host: &str, port: u16) -> core::SocketAddress {
    let port_specifier = Some(core::socket_address::PortSpecifier::PortValue(port.into()));
    core::SocketAddress {
        address: host.into(),
        port_specifier,
        ..Default::default()
    }
}

pub fn address(socket: core::SocketAddress) -> Option<core::Address> {
    Some(core::Address {
        address: Some(core::address::Address::SocketAddress(socket)),
    })
}

pub fn inline(text: &str) -> core::DataSource {
    source(core::data_source::Specifier::InlineString(text.into()))
}

pub fn source(specifier: core::data_source::Specifier) -> core::DataSource {
    core::DataSource {
        specifier: Some(specifier),
        ..Default::default()
    }
}

pub fn regex(pattern: &str) -> RegexMatcher {
    RegexMatcher {
        regex: pattern.into(),
        ..Default::default()
    }
}

pub fn matching(pattern: MatchPattern) -> StringMatcher {
    StringMatcher {
        match_pattern: Some(pattern),
        ignore_case: false,
    }
}

pub fn exactly(text: &str) -> StringMatcher {
    matching(MatchPattern::Exact(text.into()))
}

/// A header whose value is text: Envoy would read `%...%` as a command operator.
pub fn literal_header(
    header: &Header,
    action: core::header_value_option::HeaderAppendAction,
) -> core::HeaderValueOption {
    let header = core::HeaderValue {
        key: header.name.clone(),
        value: header.value.replace('%', "%%"),
        ..Default::default()
    };
    core::HeaderValueOption {
        header: Some(header),
        append_action: action.into(),
        keep_empty_value: true,
        ..Default::default()
    }
}
