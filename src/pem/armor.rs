//! The text around DER: read in any layout, and written in one.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const BYTE_ORDER_MARK: char = '\u{feff}';
const COLUMNS: usize = 64;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Block<'a> {
    pub label: &'a str,
    /// `None` if the block's own end is missing.
    body: Option<&'a str>,
}

impl Block<'_> {
    pub fn decode(&self) -> Option<Vec<u8>> {
        let mut base64 = self.body?.as_bytes().to_vec();
        // Pasting leaves no-break spaces and the like, not only plain ones.
        base64.retain(u8::is_ascii_graphic);
        BASE64.decode(base64).ok()
    }
}

/// A block starts a line or follows another, so one that is commented out does not count.
pub fn blocks(mut text: &str) -> impl Iterator<Item = Block<'_>> {
    std::iter::from_fn(move || {
        loop {
            text = text.trim_start_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
            if let Some((block, rest)) = text.strip_prefix(BEGIN).and_then(block) {
                text = rest;
                return Some(block);
            }
            text = &text[text.bytes().position(is_line_end)?..];
        }
    })
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Reads from a label on, and also gives what follows the block.
fn block(text: &str) -> Option<(Block<'_>, &str)> {
    let label_end = text
        .bytes()
        .position(|byte| byte == b'-' || is_line_end(byte))?;
    let (label, rest) = text.split_at(label_end);
    let rest = rest.strip_prefix(DASHES)?;
    let (body, rest) = rest.split_at(rest.find('-').unwrap_or(rest.len()));
    let after_end = [END, label, DASHES]
        .into_iter()
        .try_fold(rest, str::strip_prefix);
    let body = after_end.map(|_| body);
    Some((Block { label, body }, after_end.unwrap_or(rest)))
}

pub fn write(text: &mut String, label: &str, der: &[u8]) {
    text.extend([BEGIN, label, DASHES, "\n"]);
    let base64 = BASE64.encode(der);
    let mut rest = base64.as_str();
    while !rest.is_empty() {
        let (line, after) = rest.split_at(rest.len().min(COLUMNS));
        text.extend([line, "\n"]);
        rest = after;
    }
    text.extend([END, label, DASHES, "\n"]);
}
