//! Whether Envoy's regular expression engine would take a pattern.

use regex_syntax::ast::{
    self, AssertionKind, Ast, Flag, FlagsItemKind, GroupKind, RepetitionKind, RepetitionRange,
};

const MAX_NESTING: u32 = 100;
/// RE2's own limit, which nested repetitions count against together.
const MAX_REPETITIONS: u64 = 1000;
/// A weight is a rough size of the compiled program, where a literal counts as one.
const MAX_WEIGHT: u64 = 20_000;
const UNICODE_CLASS_WEIGHT: u64 = 400;

/// Accepts the syntax that RE2 and the regex crate share.
pub fn check(pattern: &str) -> Result<(), String> {
    let refuse = |why: &str| format!("{pattern:?} is not an RE2 expression: {why}");
    if pattern.is_empty() {
        return Err(refuse("it is empty"));
    }
    let tree = ast::parse::ParserBuilder::new()
        .nest_limit(MAX_NESTING)
        .build()
        .parse(pattern)
        .map_err(|error| refuse(&error.kind().to_string()))?;
    regex_syntax::Parser::new()
        .parse(pattern)
        .map_err(|_| refuse("unknown class or character"))?;
    if weight(&tree, 1).map_err(refuse)? > MAX_WEIGHT {
        return Err(refuse("it is too large"));
    }
    Ok(())
}

/// The weight of so many copies of `tree`, or the feature that RE2 lacks.
fn weight(tree: &Ast, copies: u64) -> Result<u64, &'static str> {
    match tree {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => Ok(copies),
        Ast::Flags(set) => check_flags(&set.flags).map(|()| 0),
        Ast::Literal(literal) => Ok(literal_weight(literal)? * copies),
        Ast::ClassUnicode(class) => Ok(unicode_weight(class)? * copies),
        Ast::ClassBracketed(class) => match &class.kind {
            ast::ClassSet::Item(item) => Ok(class_weight(item)? * copies),
            ast::ClassSet::BinaryOp(_) => Err("set operations do not exist"),
        },
        Ast::Assertion(assertion) => match assertion.kind {
            AssertionKind::StartLine
            | AssertionKind::EndLine
            | AssertionKind::StartText
            | AssertionKind::EndText
            | AssertionKind::WordBoundary
            | AssertionKind::NotWordBoundary => Ok(copies),
            _ => Err("unknown word boundary"),
        },
        Ast::Repetition(repetition) => repetition_weight(repetition, copies),
        Ast::Group(group) => {
            check_group(&group.kind)?;
            weight(&group.ast, copies)
        }
        Ast::Alternation(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
        Ast::Concat(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
    }
}

fn check_flags(flags: &ast::Flags) -> Result<(), &'static str> {
    for item in &flags.items {
        if let FlagsItemKind::Flag(Flag::Unicode | Flag::CRLF | Flag::IgnoreWhitespace) = item.kind
        {
            return Err("only the flags i, m, s and U exist");
        }
    }
    Ok(())
}

fn check_group(kind: &GroupKind) -> Result<(), &'static str> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match kind {
        GroupKind::CaptureName { name, .. } if !name.name.chars().all(is_in_word) => {
            Err("a group's name must be a word")
        }
        GroupKind::NonCapturing(flags) => check_flags(flags),
        _ => Ok(()),
    }
}

fn repetition_weight(repetition: &ast::Repetition, copies: u64) -> Result<u64, &'static str> {
    if matches!(*repetition.ast, Ast::Repetition(_)) {
        return Err("a repetition cannot be repeated");
    }
    let count = match repetition.op.kind {
        RepetitionKind::Range(
            RepetitionRange::Exactly(count)
            | RepetitionRange::AtLeast(count)
            | RepetitionRange::Bounded(_, count),
        ) => u64::from(count.max(1)),
        _ => 1,
    };
    if copies * count > MAX_REPETITIONS {
        return Err("more than 1000 repetitions");
    }
    weight(&repetition.ast, copies * count)
}

fn literal_weight(literal: &ast::Literal) -> Result<u64, &'static str> {
    use ast::{HexLiteralKind, LiteralKind};
    match literal.kind {
        LiteralKind::HexFixed(ref kind) | LiteralKind::HexBrace(ref kind)
            if *kind != HexLiteralKind::X =>
        {
            Err("write \\x{...} instead of \\u")
        }
        _ => Ok(1),
    }
}

/// RE2 has general categories by their short names only; scripts are left out for want of a common
/// list.
fn unicode_weight(class: &ast::ClassUnicode) -> Result<u64, &'static str> {
    const CATEGORIES: &str = "C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No \
        P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";
    let is_category = |name: &str| CATEGORIES.split(' ').any(|category| category == name);
    match &class.kind {
        ast::ClassUnicodeKind::OneLetter(letter) if is_category(&letter.to_string()) => {
            Ok(UNICODE_CLASS_WEIGHT)
        }
        ast::ClassUnicodeKind::Named(name) if is_category(name) => Ok(UNICODE_CLASS_WEIGHT),
        _ => Err("only short Unicode categories, such as \\p{Lu}, are supported"),
    }
}

fn class_weight(item: &ast::ClassSetItem) -> Result<u64, &'static str> {
    use ast::ClassSetItem as Item;
    match item {
        Item::Literal(literal) => literal_weight(literal).map(|_| 0),
        Item::Range(range) => literal_weight(&range.start).and(literal_weight(&range.end)),
        Item::Unicode(class) => unicode_weight(class),
        Item::Bracketed(_) => Err("classes do not nest"),
        Item::Union(all) => all.items.iter().map(class_weight).sum(),
        Item::Empty(_) | Item::Ascii(_) | Item::Perl(_) => Ok(1),
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn expressions_that_re2_would_reject_are_caught() {
        for good in [
            "company_id=.*(666|111)$",
            r"^/v[0-9]+/\w{1,64}",
            r"(?i)[[:alpha:]\-]\p{Lu}",
            "(?P<id>a)",
        ] {
            assert_eq!(check(good), Ok(()), "{good}");
        }
        for bad in [
            "",
            "(",
            "(?=a)",
            r"(a)\1",
            "a{1001}",
            "(a{100}){100}",
            "a**",
            "(?x)a b",
            r"\u0041",
            "[a&&b]",
            r"\p{Alphabetic}",
            r"\p{Lc}",
            r"\pL{900}",
        ] {
            assert!(check(bad).is_err(), "{bad}");
        }
    }
}
