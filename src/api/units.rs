//! Durations and quantities as Kubernetes and Gateway API write them.

use std::time::Duration;

use serde_json::Value;

use crate::field_error::FieldError;

pub const DURATION_PATTERN: &str = "^([0-9]{1,5}(h|m|s|ms)){1,4}$";

/// Parses a Gateway API duration, such as `1m30s`.
pub fn duration(text: &str) -> Option<Duration> {
    let (mut rest, mut millis) = (text, 0);
    for _ in 0..4 {
        let digits = rest
            .find(|c: char| !c.is_ascii_digit())
            .filter(|count| (1..=5).contains(count))?;
        let (number, tail) = rest.split_at(digits);
        let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
        let (unit, scale) = units.into_iter().find(|(unit, _)| tail.starts_with(unit))?;
        millis += number.parse::<u64>().ok()? * scale;
        rest = &tail[unit.len()..];
        if rest.is_empty() {
            return Some(Duration::from_millis(millis));
        }
    }
    None
}

/// Parses the optional duration in `field`.
pub(crate) fn duration_at(field: &str, text: Option<&str>) -> Result<Option<Duration>, FieldError> {
    let Some(text) = text else { return Ok(None) };
    let message = || format!("{text:?} is not a duration such as 30s");
    let parsed = duration(text).ok_or_else(|| FieldError::new(field, message()))?;
    Ok(Some(parsed))
}

/// Parses the optional duration in `field`. The error names the field.
pub fn duration_in(field: &str, text: Option<&str>) -> Result<Option<Duration>, String> {
    Ok(duration_at(field, text)?)
}

/// Parses a Kubernetes quantity, such as `512Mi`, `100m` or `2`.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
        .into_iter()
        .zip(1..)
        .map(|(unit, n)| (unit, 1024_f64.powi(n)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..);
    binary
        .chain(decimal.map(|(unit, n)| (unit, 1000_f64.powi(n))))
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale))
        .filter(|amount| amount.is_finite())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn durations_follow_the_gateway_api_grammar() {
        assert_eq!(
            duration("1h2m3s4ms"),
            Some(Duration::from_millis(3_723_004))
        );
        assert_eq!(duration("0s"), Some(Duration::ZERO));
        for bad in ["", "5", "s", "1.5s", "-1s", "100000s", "1s1s1s1s1s", "1é"] {
            assert_eq!(duration(bad), None, "{bad}");
        }
    }

    #[test]
    fn quantities_take_both_kinds_of_suffix() {
        assert_eq!(quantity(&json!("1.5Ki")), Some(1536.0));
        assert_eq!(quantity(&json!("500m")), Some(0.5));
        assert_eq!(quantity(&json!("1e3")), Some(1000.0));
        assert_eq!(quantity(&json!(2)), Some(2.0));
        assert_eq!(quantity(&json!("inf")), None);
    }
}
