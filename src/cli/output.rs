//! Text and JSON for the terminal.

use std::{fmt::Write, io::IsTerminal};

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{
    budget,
    diff::{Effect, ObjectDiff, ProxyDiff},
    status::Row,
};
use crate::{model::keys, yaml};

// ANSI styles.
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const RED: u8 = 31;
const BOLD: u8 = 1;
const DIM: u8 = 2;

const COLUMNS: [&str; 5] = ["NAMESPACE", "NAME", "ADDRESS", "READY", "BLOCKED BY"];
const COLUMN_GAP: usize = 3;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ObjectFormat {
    Yaml,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

fn paint(style: u8, text: &str) -> String {
    let is_wanted = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

/// Objects as text: YAML documents, or one JSON `List`. Each is printed as it comes, since its text
/// is far smaller than its value.
pub struct Listing {
    format: ObjectFormat,
    items: Vec<String>,
    size: budget::Output,
}

impl Listing {
    pub fn new(format: ObjectFormat) -> Self {
        Self {
            format,
            items: Vec::new(),
            size: budget::Output::default(),
        }
    }

    pub fn push(&mut self, object: &Value) -> anyhow::Result<()> {
        let mut item = match self.format {
            ObjectFormat::Yaml => yaml::print(object),
            // As deep as an item of the list is.
            ObjectFormat::Json => format!("\n{object:#}").replace('\n', "\n    "),
        };
        self.size.add(item.len())?;
        item.shrink_to_fit();
        self.items.push(item);
        Ok(())
    }

    pub fn into_text(self) -> String {
        match self.format {
            ObjectFormat::Yaml => self.items.join("---\n"),
            ObjectFormat::Json => {
                let mut items = self.items;
                if let Some(last) = items.last_mut() {
                    last.push_str("\n  ");
                }
                let text = items.join(",");
                drop(items);
                let start = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [";
                [start, &text, "],\n  \"kind\": \"List\"\n}\n"].concat()
            }
        }
    }
}

pub fn report(proxies: &[ProxyDiff], format: ReportFormat) -> String {
    if format == ReportFormat::Json {
        return format!("{:#}\n", json!({ "proxies": proxies }));
    }
    if proxies.is_empty() {
        return "no proxy is affected\n".into();
    }
    let mut text = String::new();
    for proxy in proxies {
        describe_proxy(&mut text, proxy);
    }
    text
}

fn describe_proxy(text: &mut String, proxy: &ProxyDiff) {
    let rollout = if proxy.pods_roll {
        "pods will roll"
    } else {
        "pods will not roll"
    };
    let _ = writeln!(text, "{}: {rollout}", paint(BOLD, &proxy.proxy));
    for note in &proxy.notes {
        let _ = writeln!(text, "  {note}");
    }
    for object in &proxy.objects {
        describe_object(text, object);
    }
    for loss in &proxy.unsupported {
        let heading = paint(RED, "would stop working");
        let _ = writeln!(text, "  {heading} for Gateway {}:", loss.gateway);
        for what in &loss.stops_working {
            let _ = writeln!(text, "    {what}");
        }
        let _ = writeln!(
            text,
            "    to take it over from Envoy Gateway, annotate it with {}={}",
            keys::ACKNOWLEDGE,
            loss.acknowledge
        );
    }
}

fn describe_object(text: &mut String, object: &ObjectDiff) {
    let (word, style) = match object.effect {
        Effect::Unchanged => ("unchanged", DIM),
        Effect::Apply => ("apply", YELLOW),
        Effect::Recreate => ("recreate", RED),
        Effect::Create => ("create", GREEN),
        Effect::Delete => ("delete", RED),
        Effect::Blocked => ("blocked", RED),
    };
    let word = paint(style, &format!("{word:9}"));
    let _ = writeln!(text, "  {word} {} {}", object.kind, object.key);

    let mut detail = |line: &str| {
        let _ = writeln!(text, "            {line}");
    };
    // The diff shows an apply's fields, unless they differ only because someone edited the live
    // object.
    if object.effect == Effect::Recreate || object.diff.is_empty() {
        for field in &object.fields {
            detail(field);
        }
    }
    if let Some(note) = &object.note {
        detail(note);
    }
    for line in object.diff.lines() {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            _ => DIM,
        };
        detail(&paint(style, line));
    }
}

pub fn gateways(rows: &[Row], format: ReportFormat) -> String {
    if format == ReportFormat::Json {
        return format!("{:#}\n", json!({ "gateways": rows }));
    }
    if rows.is_empty() {
        return "no Gateways found\n".into();
    }
    let mut table = vec![COLUMNS.map(String::from)];
    for row in rows {
        table.push([
            row.key.namespace.to_string(),
            row.key.name.to_string(),
            join_or_dash(&row.addresses, ","),
            format!("{}/{}", row.ready_replicas, row.replicas),
            join_or_dash(&row.blocked_by, "; "),
        ]);
    }
    align(&table)
}

fn join_or_dash(parts: &[String], separator: &str) -> String {
    if parts.is_empty() {
        "-".to_owned()
    } else {
        parts.join(separator)
    }
}

fn align(table: &[[String; COLUMNS.len()]]) -> String {
    let mut widths = [0; COLUMNS.len()];
    for row in table {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = (*width).max(cell.len() + COLUMN_GAP);
        }
    }
    let mut text = String::new();
    for row in table {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            let _ = write!(line, "{cell:width$}");
        }
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}
