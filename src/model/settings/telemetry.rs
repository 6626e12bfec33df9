//! The checks of `spec.telemetry`. Paths start inside it.

use super::collector::{Export, Signal};
use crate::{
    api::envoy_proxy::{
        AccessLogSetting, Als, Location, MatchType, SinkType, StringMatch, TagType, Telemetry,
        TracerType, Tracing,
    },
    field_error::{FieldError, require},
    json::text_weight,
    merge::Work,
    model::operators,
    re2,
};

/// Returns the parts that have no effect. The first release took any value in those, so they are
/// not refused.
pub fn check(telemetry: &Telemetry) -> Result<Vec<String>, FieldError> {
    let mut ignored = Vec::new();
    for (index, log) in telemetry.access_log.settings.iter().enumerate() {
        let path = format!("accessLog.settings[{index}]");
        check_access_log(log).map_err(|error| error.within(&path))?;
        for (index, sink) in log.sinks.iter().enumerate() {
            let is_als = sink.r#type == SinkType::ALS;
            if is_als != sink.als.is_some() || sink.als.iter().any(|als| !als.is_complete()) {
                ignored.push(format!(
                    "{path}.sinks[{index}].als (needs backendRefs and type HTTP or TCP, in a sink \
                     of type ALS)"
                ));
            } else if sink.als.iter().any(Als::has_singular_reference) {
                ignored.push(format!(
                    "{path}.sinks[{index}].als.backendRef (use backendRefs)"
                ));
            }
        }
    }
    if let Some(tracing) = &telemetry.tracing {
        check_tracing(tracing).map_err(|error| error.within("tracing"))?;
        let provider = &tracing.provider;
        if let Some(sampler) = &provider.open_telemetry.sampler {
            let path = "tracing.provider.openTelemetry.sampler";
            if provider.r#type != TracerType::OpenTelemetry {
                ignored.push(format!("{path} (the provider is not OpenTelemetry)"));
            } else if sampler.sampling().is_none() {
                ignored.push(format!("{path} (its type is unknown)"));
            }
        }
    }
    if telemetry.request_id.iter().any(|id| id.id_use().is_none()) {
        ignored.push("requestID.tracing (is not PackAndSample, Pack, Sample or Disable)".into());
    }
    for export in Export::all(telemetry) {
        if !matches!(export.signal, Signal::AlsLog { .. }) {
            check_location(&export.location)
                .map_err(|error| error.within(&export.signal.path()))?;
        }
    }
    Ok(ignored)
}

/// Pays for the parts that cost more than their size, and checks the patterns.
pub fn admit(telemetry: &Telemetry, work: &mut Work) -> Result<(), FieldError> {
    for (index, pattern) in telemetry.metrics.matches.iter().enumerate() {
        check_pattern(pattern, work)
            .map_err(|error| error.within(&format!("metrics.matches[{index}]")))?;
    }
    for (index, log) in telemetry.access_log.settings.iter().enumerate() {
        work.spend(log_weight(log))
            .map_err(|error| error.within(&format!("accessLog.settings[{index}]")))?;
    }
    Ok(())
}

/// Envoy is given the format once for each sink.
fn log_weight(log: &AccessLogSetting) -> usize {
    /// A sink's own configuration, with the default format.
    const SINK: usize = 200;
    let mut format = log.format.text.as_deref().map_or(0, text_weight);
    for (name, value) in &log.format.json {
        format += 2 + text_weight(name) + text_weight(value);
    }
    (SINK + format).saturating_mul(log.sinks.len().max(1))
}

/// An upper bound for the work of checking a regular expression.
fn pattern_work(pattern: &str) -> usize {
    const BYTE: usize = 4;
    /// A class such as `\pL` or `\w` has hundreds of ranges.
    const NAMED_CLASS: usize = 100;
    /// Ignoring case goes through a class letter by letter.
    const FOLDED_CLASS: usize = 50_000;
    let count = |escapes: &[&str]| -> usize {
        let each = escapes.iter().map(|escape| pattern.matches(escape).count());
        each.sum()
    };
    let unicode = count(&["\\p", "\\P"]);
    let named = unicode + count(&["\\d", "\\D", "\\w", "\\W", "\\s", "\\S"]);
    let mut work = pattern.len() * BYTE + named * NAMED_CLASS;
    let ignores_case = pattern.split("(?").skip(1).any(|group| {
        let mut flags = group.chars().take_while(char::is_ascii_alphabetic);
        flags.any(|flag| flag == 'i')
    });
    let has_wide_class =
        named > 0 || !pattern.is_ascii() || count(&["\\x", "\\u", "\\U", "[^", "[:^"]) > 0;
    if ignores_case && has_wide_class {
        work += (unicode + pattern.matches('[').count()) * FOLDED_CLASS;
    }
    work
}

fn check_pattern(pattern: &StringMatch, work: &mut Work) -> Result<(), FieldError> {
    if pattern.r#type == MatchType::RegularExpression {
        work.spend(pattern_work(&pattern.value))
            .map_err(|error| error.within("value"))?;
        re2::check(&pattern.value).map_err(|message| FieldError::new("value", message))
    } else {
        require(!pattern.value.is_empty(), "value", "required")
    }
}

fn check_access_log(log: &AccessLogSetting) -> Result<(), FieldError> {
    for format in log.format.text.iter().chain(log.format.json.values()) {
        operators::check(format).map_err(|error| error.within("format"))?;
    }
    for (index, sink) in log.sinks.iter().enumerate() {
        match sink.r#type {
            SinkType::File => require(
                sink.file.as_ref().is_some_and(|file| !file.path.is_empty()),
                &format!("sinks[{index}].file.path"),
                "required",
            )?,
            SinkType::OpenTelemetry => require(
                sink.open_telemetry.is_some(),
                &format!("sinks[{index}].openTelemetry"),
                "required",
            )?,
            SinkType::ALS => {}
        }
    }
    Ok(())
}

fn check_tracing(tracing: &Tracing) -> Result<(), FieldError> {
    require(
        tracing.sampling_rate.is_none() || tracing.sampling_fraction.is_none(),
        "samplingRate",
        "excludes samplingFraction",
    )?;
    for format in tracing.tags.values() {
        operators::check(format)?;
    }
    if let Some(name) = &tracing.span_name {
        operators::check(&name.client)?;
        operators::check(&name.server)?;
    }
    for (name, tag) in &tracing.custom_tags {
        let source = match tag.r#type {
            TagType::Literal => &tag.literal.value,
            TagType::Environment => &tag.environment.name,
            TagType::RequestHeader => &tag.request_header.name,
        };
        require(
            !name.is_empty() && !source.is_empty(),
            &format!("customTags.{name}"),
            "needs a name, and the field for its type",
        )?;
    }
    Ok(())
}

fn check_location(location: &Location) -> Result<(), FieldError> {
    require(
        !location.has_singular_reference,
        "backendRef",
        "use backendRefs",
    )?;
    if let Some(first) = location.references.first() {
        let lacks_port = first.is_service() && first.port.is_none();
        require(!lacks_port, "backendRefs[0].port", "required")
    } else {
        let has_host = location.host.is_some_and(|host| !host.is_empty());
        require(has_host, "", "needs backendRefs or host")
    }
}
