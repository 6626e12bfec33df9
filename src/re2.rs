//! Whether Envoy's regular expression engine would take a pattern.

use regex_syntax::ast::{
    Ast, {self},
};

/// Accepts the syntax that RE2 and the regex crate share.
pub fn check(pattern: &str) -> Result<(), String> {
    let refuse = |why: &str| format!("{pattern:?} is not an RE2 expression: {why}");
    let tree = ast::parse::ParserBuilder::new()
        .nest_limit(100)
        .build()
        .parse(pattern)
        .map_err(|error| refuse(&error.kind().to_string()))?;
    regex_syntax::Parser::new()
        .parse(pattern)
        .map_err(|_| refuse("unknown class or character"))?;
    match weight(&tree, 1) {
        _ if pattern.is_empty() => Err(refuse("it is empty")),
        Ok(weight) if weight <= 20_000 => Ok(()),
        Ok(_) => Err(refuse("it is too large")),
        Err(why) => Err(refuse(why)),
    }
}

/// A rough size of the compiled program, or the feature that RE2 lacks.
fn weight(tree: &Ast, copies: u64) -> Result<u64, &'static str> {
    let flags = |flags: &ast::Flags| {
        use ast::{Flag, FlagsItemKind};
        let foreign = flags.items.iter().any(|item| {
            matches!(
                item.kind,
                FlagsItemKind::Flag(Flag::Unicode | Flag::CRLF | Flag::IgnoreWhitespace)
            )
        });
        if foreign {
            Err("only the flags i, m, s and U exist")
        } else {
            Ok(0)
        }
    };
    match tree {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => Ok(copies),
        Ast::Flags(set) => flags(&set.flags),
        Ast::Literal(literal) => literal_weight(literal).map(|weight| weight * copies),
        Ast::ClassUnicode(class) => unicode_weight(class).map(|weight| weight * copies),
        Ast::ClassBracketed(class) => match &class.kind {
            ast::ClassSet::Item(item) => class_weight(item).map(|weight| weight * copies),
            ast::ClassSet::BinaryOp(_) => Err("set operations do not exist"),
        },
        Ast::Assertion(assertion) => {
            use ast::AssertionKind::{
                EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary,
            };
            let known = matches!(
                assertion.kind,
                StartLine | EndLine | StartText | EndText | WordBoundary | NotWordBoundary
            );
            if known {
                Ok(copies)
            } else {
                Err("unknown word boundary")
            }
        }
        Ast::Repetition(repetition) => {
            use ast::{RepetitionKind::Range, RepetitionRange::*};
            let count = match repetition.op.kind {
                Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => {
                    u64::from(count.max(1))
                }
                _ => 1,
            };
            match *repetition.ast {
                Ast::Repetition(_) => Err("a repetition cannot be repeated"),
                _ if copies * count > 1000 => Err("more than 1000 repetitions"),
                _ => weight(&repetition.ast, copies * count),
            }
        }
        Ast::Group(group) => {
            let odd_name = matches!(&group.kind, ast::GroupKind::CaptureName { name, .. } if !name.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            if odd_name {
                return Err("a group's name must be a word");
            }
            Ok(group.flags().map_or(Ok(0), flags)? + weight(&group.ast, copies)?)
        }
        Ast::Alternation(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
        Ast::Concat(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
    }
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

/// RE2 has general categories by their short names only; scripts are left out for want of a common list.
fn unicode_weight(class: &ast::ClassUnicode) -> Result<u64, &'static str> {
    const CATEGORIES: &str = "C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";
    let is_category = |name: &str| CATEGORIES.split(' ').any(|category| category == name);
    match &class.kind {
        ast::ClassUnicodeKind::OneLetter(letter) if is_category(&letter.to_string()) => Ok(400),
        ast::ClassUnicodeKind::Named(name) if is_category(name) => Ok(400),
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
