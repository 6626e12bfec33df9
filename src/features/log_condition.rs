//! One of an access log's `matches`. Envoy rejects every listener for one that it cannot build.

use cel::{
    common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue},
    parser::PrattParser,
};

use crate::re2;

/// The receiver counts as an argument.
const OF_ONE_ARGUMENT: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "duration",
    "dyn",
    "int",
    "size",
    "timestamp",
    "type",
    "uint",
];
const OF_TWO_ARGUMENTS: &[&str] = &["contains", "endsWith", "matches", "startsWith"];
/// Methods of a time, which may be given a zone.
const OF_TIMES: &[&str] = &[
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getFullYear",
    "getHours",
    "getMilliseconds",
    "getMinutes",
    "getMonth",
    "getSeconds",
];
/// In the namespace `re`, which is parsed as their receiver.
const OF_REGEXES: &[&str] = &["capture", "captureN", "extract"];

pub fn check_log_condition(text: &str) -> Result<(), String> {
    // This bounds its length and depth.
    super::cel::predicate(text)?;
    let tree = PrattParser::new().parse(text);
    check_calls(&tree.map_err(|_| "is not CEL")?)
}

fn check_calls(node: &IdedExpr) -> Result<(), String> {
    match &node.expr {
        Expr::Select(select) => check_calls(&select.operand),
        Expr::List(list) => list.elements.iter().try_for_each(check_calls),
        Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => {
                check_calls(&entry.key).and_then(|()| check_calls(&entry.value))
            }
            EntryExpr::StructField(_) => Ok(()),
        }),
        Expr::Call(call) => {
            check_call(call)?;
            let mut inner = call.target.as_deref().into_iter().chain(&call.args);
            inner.try_for_each(check_calls)
        }
        _ => Ok(()),
    }
}

fn check_call(call: &CallExpr) -> Result<(), String> {
    let name = call.func_name.as_str();
    let is_method = call.target.is_some();
    let count = call.args.len() + usize::from(is_method);
    let is_operator = name.starts_with(['_', '!', '-', '@']) && !is_method;
    let is_known = (is_operator && !name.contains(|c: char| c.is_ascii_alphanumeric()))
        || name == "@in"
        || (count == 1 && OF_ONE_ARGUMENT.contains(&name) && (!is_method || name == "size"))
        || (count == 2 && OF_TWO_ARGUMENTS.contains(&name))
        || (count <= 2 && is_method && OF_TIMES.contains(&name))
        || (count > 2 && is_method && OF_REGEXES.contains(&name));
    if !is_known {
        return Err(format!("Envoy has no function {name} for these arguments"));
    }
    match call.args.last().map(|last| &last.expr) {
        Some(Expr::Literal(LiteralValue::String(pattern))) if name == "matches" => {
            re2::check(pattern.inner())
        }
        _ => Ok(()),
    }
}
