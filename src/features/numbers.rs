//! Checks of users' numbers, and their way into Envoy's types.

use std::{
    collections::BTreeSet,
    ops::{Range, RangeInclusive},
    time::Duration,
};

use envoy_types::pb::{envoy::r#type::v3::Percent, google::protobuf};
use serde_json::Value;

use super::context::Context;
use crate::{
    api::units::{duration_at, quantity},
    envoy::{duration, number},
    field_error::{FieldError, require},
    model::ports,
};

pub fn in_range(
    field: &str,
    value: Option<u32>,
    range: RangeInclusive<u32>,
) -> Result<Option<u32>, FieldError> {
    let message = match (range.start(), range.end()) {
        _ if value.is_none_or(|value| range.contains(&value)) => return Ok(value),
        (least, &u32::MAX) => format!("must be at least {least}"),
        (least, most) => format!("must be between {least} and {most}"),
    };
    Err(FieldError::new(field, message))
}

pub fn number_in(
    field: &str,
    value: Option<u32>,
    range: RangeInclusive<u32>,
) -> Result<Option<protobuf::UInt32Value>, FieldError> {
    Ok(in_range(field, value, range)?.and_then(number))
}

pub fn percent(field: &str, value: Option<u32>) -> Result<Option<Percent>, FieldError> {
    let value = in_range(field, value, 0..=100)?;
    Ok(value.map(|value| Percent {
        value: value.into(),
    }))
}

/// A quantity, such as `64Ki`.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the range is checked"
)]
pub fn bytes_in(
    field: &str,
    value: Option<&Value>,
    range: RangeInclusive<u32>,
) -> Result<Option<protobuf::UInt32Value>, FieldError> {
    let Some(value) = value else { return Ok(None) };
    let (least, most) = range.into_inner();
    match quantity(value) {
        Some(bytes) if (f64::from(least)..=f64::from(most)).contains(&bytes) => {
            Ok(number(bytes as u32))
        }
        _ => Err(FieldError::new(
            field,
            format!("must be between {least} and {most} bytes"),
        )),
    }
}

/// Refuses a list or a text that is longer than `most`.
pub fn at_most(field: &str, length: usize, most: usize, unit: &str) -> Result<(), FieldError> {
    if length > most {
        let message = format!("has more than {most} {unit}");
        return Err(FieldError::new(field, message));
    }
    Ok(())
}

/// For a duration that others on the proxy would pay for. One out of range gives way to the nearest
/// that is in it, with a warning. `field` is the whole path inside the spec.
pub fn clamped_duration(
    context: &mut Context,
    field: &str,
    text: Option<&str>,
    range: RangeInclusive<Duration>,
) -> Result<Option<protobuf::Duration>, FieldError> {
    let Some(asked) = duration_at(field, text)? else {
        return Ok(None);
    };
    let used = asked.clamp(*range.start(), *range.end());
    if used != asked {
        let message = format!("out of range, so {used:?} is used");
        context.warn(FieldError::new(field, message));
    }
    Ok(Some(duration(used)))
}

/// How often the proxy does something of its own accord. A shorter time would keep it busy.
pub const PERIODS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::MAX;

/// HTTP statuses, as the fewest ranges that hold just them.
pub fn status_ranges(field: &str, statuses: &[u16]) -> Result<Vec<Range<u16>>, FieldError> {
    let mut ranges: Vec<Range<u16>> = Vec::new();
    for status in statuses.iter().copied().collect::<BTreeSet<_>>() {
        in_range(field, Some(status.into()), 100..=599)?;
        match ranges.last_mut() {
            Some(last) if last.end == status => last.end += 1,
            _ => ranges.push(status..status + 1),
        }
    }
    Ok(ranges)
}

/// A port that the proxy calls at each endpoint's address, besides the endpoint's own.
pub fn side_port(field: &str, port: Option<u16>) -> Result<Option<u16>, FieldError> {
    require(port != Some(0), field, "must be between 1 and 65535")?;
    // An endpoint's DNS name may resolve to the proxy itself.
    require(port != Some(ports::ADMIN), field, "is Envoy's admin port")?;
    Ok(port)
}
