//! From a file's bytes to its YAML or JSON documents.

use std::sync::Arc;

use anyhow::anyhow;
use serde_json::Value;

use crate::yaml;

pub struct Document {
    pub file: Arc<str>,
    /// How many lines of the file come before it.
    pub offset: usize,
    pub text: String,
}

impl Document {
    pub fn parse(&self) -> anyhow::Result<Value> {
        // Any JSON is YAML in theory, but tabs and surrogate pairs trip YAML parsers.
        if let Ok(value) = serde_json::from_str(&self.text)
            && yaml::depth(&value) <= yaml::MAX_DEPTH
        {
            return Ok(value);
        }
        yaml::parse(&self.text).map_err(|error| self.error(error.line, &error.message))
    }

    /// `line` counts from the start of the document.
    pub fn error(&self, line: usize, message: &str) -> anyhow::Error {
        anyhow!("{}:{}: {message}", self.file, self.offset + line)
    }

    fn has_content(&self) -> bool {
        self.text
            .lines()
            .map(str::trim)
            .any(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

/// The documents that hold more than comments.
pub fn read(file: &str, bytes: &[u8]) -> anyhow::Result<Vec<Document>> {
    let content = decode_text(bytes)
        .map_err(|BadText { line }| anyhow!("{file}:{line}: not UTF-8 or UTF-16 text"))?;
    let mut documents = split(&file.into(), &content);
    documents.retain(Document::has_content);
    Ok(documents)
}

struct BadText {
    line: usize,
}

/// UTF-16 is what PowerShell's `>` writes.
fn decode_text(bytes: &[u8]) -> Result<String, BadText> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        _ => decode_utf8(bytes)?,
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode_utf8(bytes: &[u8]) -> Result<String, BadText> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(text.to_owned()),
        Err(error) => {
            let valid = &bytes[..error.valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            Err(BadText { line })
        }
    }
}

fn decode_utf16(bytes: &[u8], to_unit: fn([u8; 2]) -> u16) -> Result<String, BadText> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let units: Vec<_> = pairs.iter().copied().map(to_unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(BadText { line: 1 }),
    }
}

fn split(file: &Arc<str>, content: &str) -> Vec<Document> {
    let starting_at = |offset| Document {
        file: file.clone(),
        offset,
        text: String::new(),
    };
    let mut documents = Vec::new();
    let mut current = starting_at(0);
    let mut is_after_json = false;
    for (number, line) in content.split_inclusive('\n').enumerate() {
        // Concatenated files each bring their own byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        let after_marker = strip_marker(line);
        // `jq` writes objects one after another, with no marker.
        if after_marker.is_some() || (is_after_json && line.starts_with('{')) {
            documents.push(current);
            current = starting_at(number);
        }
        let is_directive = line.starts_with('%') && !current.text.contains(':');
        if is_directive {
            // A blank line in its place keeps the line numbers right.
            current.text.push('\n');
        } else {
            current.text.push_str(after_marker.unwrap_or(line));
        }
        if !line.trim().is_empty() {
            is_after_json = line.starts_with(['{', '}']) && line.trim_end().ends_with('}');
        }
    }
    documents.push(current);
    documents
}

/// The rest of a line that starts or ends a YAML document.
fn strip_marker(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---").or(line.strip_prefix("..."))?;
    if rest.is_empty() || rest.starts_with(char::is_whitespace) {
        Some(rest.trim_start_matches([' ', '\t']))
    } else {
        None
    }
}
