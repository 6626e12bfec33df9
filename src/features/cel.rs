//! A CEL expression as the tree that Envoy takes. Envoy parses no text for a matcher.

use cel::{
    common::ast::{EntryExpr, Expr, IdedEntryExpr, IdedExpr, LiteralValue},
    parser::PrattParser,
};
use envoy_types::pb::{
    cel::expr::{
        self as pb,
        constant::ConstantKind,
        expr::{ExprKind, create_struct},
    },
    google::protobuf::Any,
    xds::r#type::{matcher::v3::matcher::matcher_list::Predicate, v3::CelExpression},
};

use super::output::matcher;
use crate::envoy::{encode, wire};

const MAX_LENGTH: usize = 4096;
const MAX_NODES: usize = 512;
/// Protobuf reads no deeper than 100 messages, and a level can take three.
const MAX_DEPTH: u16 = 28;

/// The number of `CelMatcher.expr_match`, a type that our protobuf crate lacks.
const EXPRESSION: u32 = 1;

/// Holds for the requests that `text` is true of.
pub fn predicate(text: &str) -> Result<Predicate, String> {
    let expression = CelExpression {
        cel_expr_parsed: Some(parse(text)?),
        ..Default::default()
    };
    let message = |name: &str, value| Any {
        type_url: format!("type.googleapis.com/xds.type.matcher.v3.{name}"),
        value,
    };
    Ok(matcher::input_satisfies(
        message("HttpAttributesCelMatchInput", Vec::new()),
        message("CelMatcher", wire::wrap(EXPRESSION, &encode(&expression))),
    ))
}

fn parse(text: &str) -> Result<pb::ParsedExpr, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("has more than {MAX_LENGTH} bytes"));
    }
    let parser = PrattParser::new()
        .max_recursion_depth(MAX_DEPTH)
        .max_expression_node_count(MAX_NODES);
    let tree = parser.parse(text).map_err(|all| match all.errors.first() {
        Some(error) => format!("{}, at column {}", error.msg, error.pos.1),
        None => "is not CEL".into(),
    })?;
    Ok(pb::ParsedExpr {
        expr: Some(convert(tree, 0)?),
        source_info: Some(pb::SourceInfo::default()),
    })
}

fn convert(node: IdedExpr, depth: u16) -> Result<pb::Expr, String> {
    if depth > MAX_DEPTH {
        return Err(format!("is nested more than {MAX_DEPTH} deep"));
    }
    let inner = |node| convert(node, depth + 1);
    let all = |nodes: Vec<IdedExpr>| nodes.into_iter().map(inner).collect::<Result<_, _>>();
    let kind = match node.expr {
        Expr::Literal(value) => ExprKind::ConstExpr(constant(value)),
        Expr::Ident(name) => ExprKind::IdentExpr(pb::expr::Ident { name }),
        Expr::Select(select) => ExprKind::SelectExpr(Box::new(pb::expr::Select {
            operand: Some(inner(*select.operand)?.into()),
            field: select.field,
            test_only: select.test,
        })),
        Expr::Call(call) => ExprKind::CallExpr(Box::new(pb::expr::Call {
            target: call
                .target
                .map(|target| inner(*target))
                .transpose()?
                .map(Box::new),
            function: call.func_name,
            args: all(call.args)?,
        })),
        Expr::List(list) => ExprKind::ListExpr(pb::expr::CreateList {
            elements: all(list.elements)?,
            ..Default::default()
        }),
        Expr::Map(map) => {
            let entries = map.entries.into_iter().map(|each| entry(each, depth + 1));
            ExprKind::StructExpr(pb::expr::CreateStruct {
                entries: entries.collect::<Result<_, _>>()?,
                ..Default::default()
            })
        }
        Expr::Comprehension(_) => return Err("Envoy has no all, exists, filter or map".into()),
        Expr::Struct(_) | Expr::Unspecified => return Err("cannot build a message".into()),
    };
    Ok(pb::Expr {
        id: node.id.cast_signed(),
        expr_kind: Some(kind),
    })
}

fn entry(node: IdedEntryExpr, depth: u16) -> Result<create_struct::Entry, String> {
    let EntryExpr::MapEntry(entry) = node.expr else {
        return Err("cannot build a message".into());
    };
    Ok(create_struct::Entry {
        id: node.id.cast_signed(),
        key_kind: Some(create_struct::entry::KeyKind::MapKey(convert(
            entry.key, depth,
        )?)),
        value: Some(convert(entry.value, depth)?),
        optional_entry: false,
    })
}

fn constant(value: LiteralValue) -> pb::Constant {
    let kind = match value {
        LiteralValue::Null => ConstantKind::NullValue(0),
        LiteralValue::Boolean(value) => ConstantKind::BoolValue(value.into_inner()),
        LiteralValue::Int(value) => ConstantKind::Int64Value(value.into_inner()),
        LiteralValue::UInt(value) => ConstantKind::Uint64Value(value.into_inner()),
        LiteralValue::Double(value) => ConstantKind::DoubleValue(value.into_inner()),
        LiteralValue::String(value) => ConstantKind::StringValue(value.into_inner()),
        LiteralValue::Bytes(value) => ConstantKind::BytesValue(value.into_inner()),
    };
    pb::Constant {
        constant_kind: Some(kind),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_panics_and_a_deep_or_long_one_is_refused() {
        let words = [
            "a", ".", "(", ")", "[", "]", "{", "}", ":", ",", "'", "\"", "\\", "é", "!", "-", "?",
            "&&", "1", "0x", "1e", "u", "b'", "r'", "has(", " in ", "\n", "`", "\\u",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..8))
                .map(|_| words[random.usize(..words.len())])
                .collect();
            parsed += usize::from(parse(&text).is_ok());
        }
        assert!(parsed > 200, "only {parsed}");
        for piece in ["(", "[", "!-", "a.", "a+", "a?b:", "f("] {
            assert!(parse(&(piece.repeat(1000) + "a")).is_err(), "{piece}");
        }
        assert!(parse(&("a == 'b' || ".repeat(100) + "true")).is_ok());
    }
}
