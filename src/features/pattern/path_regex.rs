//! Rate limits can match only the `:path` header, which has the query too. So an expression for
//! the path is rewritten, such that no part of it can take the `?`.

use std::fmt::Write;

use regex_syntax::{
    ParserBuilder,
    hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind, Look},
};

/// Any query, in RE2's syntax.
pub const QUERY: &str = r"(?:\?\C*)?";
const NOTHING: &str = r"(?:\b\B)";
const ONLY_ASCII: &str =
    "can name only ASCII characters, since others are percent-encoded in a path";

pub fn without_query(pattern: &str) -> Result<String, &'static str> {
    // As in RE2, `\w` and its like then stand for ASCII only.
    let mut parser = ParserBuilder::new()
        .unicode(false)
        .utf8(false)
        .octal(true)
        .build();
    let tree = parser.parse(pattern).ok().filter(|_| pattern.is_ascii());
    write(&tree.ok_or(ONLY_ASCII)?)
}

fn write(tree: &Hir) -> Result<String, &'static str> {
    let all = |parts: &[Hir]| parts.iter().map(write).collect::<Result<Vec<_>, _>>();
    Ok(match tree.kind() {
        HirKind::Empty => String::new(),
        HirKind::Literal(literal) if literal.0.contains(&b'?') => NOTHING.into(),
        HirKind::Literal(literal) => {
            regex_syntax::escape(str::from_utf8(&literal.0).map_err(|_| ONLY_ASCII)?)
        }
        HirKind::Class(Class::Bytes(class)) => without_mark(class.clone()),
        HirKind::Class(Class::Unicode(class)) => {
            without_mark(class.to_byte_class().ok_or(ONLY_ASCII)?)
        }
        HirKind::Look(Look::Start | Look::StartLF) => "^".into(),
        HirKind::Look(Look::End | Look::EndLF) => format!("{QUERY}$"),
        HirKind::Look(Look::WordAscii) => r"\b".into(),
        HirKind::Look(Look::WordAsciiNegate) => r"\B".into(),
        HirKind::Look(_) => return Err("has an assertion that RE2 lacks"),
        HirKind::Repetition(repetition) => {
            let most = repetition
                .max
                .map_or(String::new(), |most| most.to_string());
            format!(
                "(?:{}){{{},{most}}}",
                write(&repetition.sub)?,
                repetition.min
            )
        }
        HirKind::Capture(group) => write(&group.sub)?,
        HirKind::Concat(parts) => all(parts)?.concat(),
        HirKind::Alternation(parts) => format!("(?:{})", all(parts)?.join("|")),
    })
}

fn without_mark(mut class: ClassBytes) -> String {
    class.difference(&ClassBytes::new([ClassBytesRange::new(b'?', b'?')]));
    if class.ranges().is_empty() {
        return NOTHING.into();
    }
    let mut text = String::from("[");
    // Envoy 1.37.0 reads UTF-8, where only this form has all other characters too.
    if class.ranges().iter().any(|range| range.end() == u8::MAX) {
        class.negate();
        text.push('^');
    }
    for range in class.ranges() {
        let _ = write!(text, r"\x{:02X}-\x{:02X}", range.start(), range.end());
    }
    text + "]"
}
