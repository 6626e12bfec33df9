//! Checks of users' text, and its way into Envoy's types, that several features share with routes.

mod format;

use std::time::Duration;

use envoy_types::pb::google::protobuf;
use ipnet::IpNet;

pub use self::format::Format;
use crate::{
    api::{route::Header, units::duration_at},
    envoy,
    field_error::{FieldError, require},
    re2,
};

pub fn check_text(field: &str, value: &str) -> Result<(), FieldError> {
    let has_control = value.chars().any(|c| c.is_control() && c != '\t');
    require(!has_control, field, "has a control character")
}

/// A Secret's value without what an editor or `echo` has put around it.
pub fn trimmed(value: &str) -> &str {
    value.trim_start_matches('\u{feff}').trim_ascii()
}

pub fn parse_range(field: &str, text: &str) -> Result<IpNet, FieldError> {
    text.parse()
        .map_err(|_| FieldError::new(field, format!("{text:?} is not a CIDR")))
}

pub fn check_header_name(field: &str, name: &str) -> Result<(), FieldError> {
    match http::HeaderName::from_bytes(name.as_bytes()) {
        Ok(_) => Ok(()),
        Err(_) => Err(FieldError::new(
            field,
            format!("{name:?} is not a header name"),
        )),
    }
}

/// For a header that is to be written or removed.
pub fn check_editable_header(field: &str, name: &str) -> Result<(), FieldError> {
    check_header_name(field, name)?;
    require(
        !name.eq_ignore_ascii_case("host"),
        field,
        "Host can only be changed by URLRewrite",
    )
}

pub fn check_header_edits<'a>(
    field: &str,
    written: impl Iterator<Item = &'a Header>,
    removed: &[String],
) -> Result<(), FieldError> {
    for name in removed {
        check_editable_header(field, name)?;
    }
    for header in written {
        check_editable_header(field, &header.name)?;
        check_text(field, &header.value)?;
    }
    Ok(())
}

pub fn check_regex(field: &str, pattern: &str) -> Result<(), FieldError> {
    re2::check(pattern).map_err(|message| FieldError::new(field, message))
}

pub fn envoy_duration(
    field: &str,
    text: Option<&str>,
) -> Result<Option<protobuf::Duration>, FieldError> {
    Ok(duration_at(field, text)?.map(envoy::duration))
}

pub fn nonzero_duration(
    field: &str,
    text: Option<&str>,
) -> Result<Option<protobuf::Duration>, FieldError> {
    let duration = duration_at(field, text)?;
    require(
        duration != Some(Duration::ZERO),
        field,
        "must be more than zero",
    )?;
    Ok(duration.map(envoy::duration))
}
