//! Text and JSON for the terminal.

use std::{fmt::Write, io::IsTerminal};

use serde_json::{Value, json};

use super::{
    ObjectFormat, ReportFormat,
    diff::{Action, ObjectDiff, ProxyDiff},
    status::Row,
};
use crate::{model::keys, yaml};

const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const RED: u8 = 31;
const BOLD: u8 = 1;
const DIM: u8 = 2;

fn paint(style: u8, text: &str) -> String {
    let is_wanted = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

pub fn objects(objects: Vec<Value>, format: ObjectFormat) -> String {
    match format {
        ObjectFormat::Yaml => objects
            .iter()
            .map(yaml::print)
            .collect::<Vec<_>>()
            .join("---\n"),
        ObjectFormat::Json => format!(
            "{:#}\n",
            json!({ "apiVersion": "v1", "kind": "List", "items": objects })
        ),
    }
}

pub fn report(proxies: &[ProxyDiff], format: ReportFormat) -> String {
    if format == ReportFormat::Json {
        return format!("{:#}\n", json!({ "proxies": proxies }));
    }
    let mut text = String::new();
    for proxy in proxies {
        let _ = writeln!(
            text,
            "{}: {}",
            paint(BOLD, &proxy.proxy),
            if proxy.pods_roll {
                "pods will roll"
            } else {
                "pods will not roll"
            }
        );
        proxy
            .notes
            .iter()
            .for_each(|note| text.extend(["  ", note, "\n"]));
        proxy
            .objects
            .iter()
            .for_each(|object| describe(&mut text, object));
        for loss in &proxy.unsupported {
            let _ = writeln!(
                text,
                "  {} for Gateway {}:",
                paint(RED, "would stop working"),
                loss.gateway
            );
            loss.stops_working
                .iter()
                .for_each(|what| text.extend(["    ", what, "\n"]));
            let _ = writeln!(
                text,
                "    to take it over from Envoy Gateway, annotate it with {}={}",
                keys::ACKNOWLEDGE,
                loss.acknowledge
            );
        }
    }
    if proxies.is_empty() {
        "no proxy is affected\n".into()
    } else {
        text
    }
}

fn describe(text: &mut String, object: &ObjectDiff) {
    let (word, style) = match object.action {
        Action::Unchanged => ("unchanged", DIM),
        Action::Apply => ("apply", YELLOW),
        Action::Recreate => ("recreate", RED),
        Action::Create => ("create", GREEN),
        Action::Delete => ("delete", RED),
        Action::Blocked => ("blocked", RED),
    };
    let _ = writeln!(
        text,
        "  {} {} {}",
        paint(style, &format!("{word:9}")),
        object.kind,
        object.key
    );
    // The diff shows an apply's fields, unless they differ only because someone edited the live object.
    let fields = object
        .fields
        .iter()
        .filter(|_| object.action == Action::Recreate || object.diff.is_empty());
    fields
        .chain(&object.note)
        .for_each(|line| text.extend(["            ", line, "\n"]));
    for line in object.diff.lines() {
        let style = [('+', GREEN), ('-', RED)]
            .into_iter()
            .find(|(sign, _)| line.starts_with(*sign))
            .map_or(DIM, |(_, style)| style);
        let _ = writeln!(text, "            {}", paint(style, line));
    }
}

pub fn gateways(rows: &[Row], format: ReportFormat) -> String {
    if format == ReportFormat::Json {
        return format!("{:#}\n", json!({ "gateways": rows }));
    }
    if rows.is_empty() {
        return "no Gateways found\n".into();
    }
    let or_dash = |parts: &[String], separator| {
        if parts.is_empty() {
            "-".to_owned()
        } else {
            parts.join(separator)
        }
    };
    let cells = |row: &Row| {
        [
            row.key.namespace.to_string(),
            row.key.name.to_string(),
            or_dash(&row.addresses, ","),
            format!("{}/{}", row.ready_replicas, row.replicas),
            or_dash(&row.blocked_by, "; "),
        ]
    };
    let table: Vec<_> = [["NAMESPACE", "NAME", "ADDRESS", "READY", "BLOCKED BY"].map(String::from)]
        .into_iter()
        .chain(rows.iter().map(cells))
        .collect();
    let widths: Vec<_> = (0..5)
        .map(|column| table.iter().map(|row| row[column].len()).max().unwrap_or(0) + 3)
        .collect();
    table
        .iter()
        .map(|row| {
            row.iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect::<String>()
                .trim_end()
                .to_owned()
                + "\n"
        })
        .collect()
}
