//! Short forms of the protobuf values that every resource needs.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{
                header_value_option::HeaderAppendAction,
                substitution_format_string::Format,
                {self as core},
            },
            listener::v3::{ListenerFilter, listener_filter},
            route::v3::{HeaderMatcher, header_matcher::HeaderMatchSpecifier},
        },
        extensions::{
            filters::{
                common::set_filter_state::v3::{FilterStateValue, filter_state_value},
                network::http_connection_manager::v3::{HttpFilter, http_filter},
            },
            transport_sockets::tls::v3 as tls,
        },
        r#type::{
            matcher::v3::{
                FilterStateMatcher, RegexMatcher, StringMatcher, filter_state_matcher,
                string_matcher::MatchPattern,
            },
            v3::{FractionalPercent, fractional_percent::DenominatorType},
        },
    },
    google::protobuf::{self, Any},
};
use ipnet::IpNet;
use prost::{Message, Name};

use super::encode::any;

pub const MILLION: u32 = 1_000_000;
pub const MILLIONTHS_IN_A_PERCENT: f64 = 10_000.0;

/// Envoy rejects more than about 290 years, which a timeout times its retries can reach.
const MAX_DURATION: Duration = Duration::from_secs(1 << 32);

#[expect(
    clippy::unnecessary_wraps,
    reason = "a field of this type is always optional"
)]
pub fn flag(value: bool) -> Option<protobuf::BoolValue> {
    Some(protobuf::BoolValue { value })
}

#[expect(
    clippy::unnecessary_wraps,
    reason = "a field of this type is always optional"
)]
pub fn number(value: u32) -> Option<protobuf::UInt32Value> {
    Some(protobuf::UInt32Value { value })
}

pub fn duration(value: Duration) -> protobuf::Duration {
    let value = value.min(MAX_DURATION);
    protobuf::Duration {
        seconds: value.as_secs().cast_signed(),
        nanos: value.subsec_nanos().cast_signed(),
    }
}

pub fn extension<M: Message + Name + Default>(
    name: &str,
    config: &M,
) -> core::TypedExtensionConfig {
    core::TypedExtensionConfig {
        name: name.into(),
        typed_config: Some(any(config)),
    }
}

pub fn http_filter(name: &str, config: Any) -> HttpFilter {
    HttpFilter {
        name: name.into(),
        config_type: Some(http_filter::ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}

pub fn listener_filter(name: &str, config: Any) -> ListenerFilter {
    ListenerFilter {
        name: name.into(),
        config_type: Some(listener_filter::ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}

/// With no fetch timeout, Envoy serves nothing until the resource has come.
pub fn ads() -> core::ConfigSource {
    let source = core::config_source::ConfigSourceSpecifier::Ads(core::AggregatedConfigSource {});
    core::ConfigSource {
        config_source_specifier: Some(source),
        initial_fetch_timeout: Some(duration(Duration::ZERO)),
        resource_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    }
}

pub fn socket_address(host: &str, port: u16) -> core::SocketAddress {
    let port_specifier = Some(core::socket_address::PortSpecifier::PortValue(port.into()));
    core::SocketAddress {
        address: host.into(),
        port_specifier,
        ..Default::default()
    }
}

pub fn address(socket: core::SocketAddress) -> core::Address {
    core::Address {
        address: Some(core::address::Address::SocketAddress(socket)),
    }
}

pub fn cidr_range(range: &IpNet) -> core::CidrRange {
    core::CidrRange {
        address_prefix: range.addr().to_string(),
        prefix_len: number(range.prefix_len().into()),
    }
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

pub fn header_matcher(name: &str, value: StringMatcher) -> HeaderMatcher {
    HeaderMatcher {
        name: name.into(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(value)),
        ..Default::default()
    }
}

/// A header whose value is text: Envoy would read `%...%` as a command operator.
pub fn literal_header(
    name: &str,
    value: &str,
    action: HeaderAppendAction,
) -> core::HeaderValueOption {
    formatted_header(name, &value.replace('%', "%%"), action)
}

/// A header whose value is a format string, in which metadata operators' older syntax stays text.
pub fn formatted_header(
    name: &str,
    format: &str,
    action: HeaderAppendAction,
) -> core::HeaderValueOption {
    // Even between escaped percent signs, Envoy first decodes `_METADATA([...])` as JSON, whose
    // escapes could spell any operator. An operator that comes to nothing keeps it from that.
    let mut parts = format.split("_METADATA(");
    let mut value = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let is_namespace = rest.starts_with(|c: char| c.is_ascii_alphanumeric());
        let nothing = if is_namespace { "" } else { "%REQ(:METHOD):0%" };
        value.extend(["_METADATA", nothing, "(", rest]);
    }
    let header = core::HeaderValue {
        key: name.into(),
        value,
        ..Default::default()
    };
    core::HeaderValueOption {
        header: Some(header),
        append_action: action.into(),
        // A header whose operators come to nothing is left out.
        keep_empty_value: format.is_empty(),
        ..Default::default()
    }
}

/// Notes what a format string comes to under `key` in the filter state.
pub fn state_value(key: &str, format: &str) -> FilterStateValue {
    let text = core::SubstitutionFormatString {
        format: Some(Format::TextFormatSource(inline(format))),
        ..Default::default()
    };
    FilterStateValue {
        key: Some(filter_state_value::Key::ObjectKey(key.into())),
        factory_key: "envoy.string".into(),
        value: Some(filter_state_value::Value::FormatString(text)),
        ..Default::default()
    }
}

pub fn state_matcher(key: &str, pattern: MatchPattern) -> FilterStateMatcher {
    FilterStateMatcher {
        key: key.into(),
        matcher: Some(filter_state_matcher::Matcher::StringMatch(matching(
            pattern,
        ))),
    }
}

pub fn millionths(numerator: u32) -> FractionalPercent {
    FractionalPercent {
        numerator,
        denominator: DenominatorType::Million.into(),
    }
}

pub fn share(per_million: u32) -> core::RuntimeFractionalPercent {
    core::RuntimeFractionalPercent {
        default_value: Some(millionths(per_million)),
        ..Default::default()
    }
}

/// A secret that is only a value, such as a password.
pub fn generic_secret(name: &str, value: &[u8]) -> tls::Secret {
    let generic = tls::GenericSecret {
        secret: Some(source(core::data_source::Specifier::InlineBytes(
            value.into(),
        ))),
        ..Default::default()
    };
    tls::Secret {
        name: name.into(),
        r#type: Some(tls::secret::Type::GenericSecret(generic)),
    }
}
