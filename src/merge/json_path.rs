//! Where a `jsonPath` points. The library cannot be interrupted, so the most that a query could
//! cost is paid before it is parsed or run.

mod patterns;

use serde_json::Value;
use serde_json_path::{JsonPath, NormalizedPath};

use super::work::Work;
use crate::{
    field_error::FieldError,
    json::{UNIT, text_weight, weight},
};

const MAX_BRACKETS: usize = 16;
const MAX_MATCHES: usize = 100;

/// What is patched.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Any Gateway's owner may, so only what is cheap is allowed.
    Bootstrap,
    /// By an EnvoyPatchPolicy, with all that Envoy Gateway allows there: regular expressions, any
    /// number of matches, negative positions, and adding below a field that is not set.
    Resource,
}

impl Dialect {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Bootstrap => "bootstrap",
            Self::Resource => "resource",
        }
    }
}

/// The JSON pointer of each match.
pub fn locate(
    query: &str,
    document: &Value,
    dialect: Dialect,
    work: &mut Work,
) -> Result<Vec<String>, FieldError> {
    let mistake = |message: String| FieldError::new("", format!("jsonPath {message}"));
    let query = match dialect {
        Dialect::Bootstrap => query.into(),
        Dialect::Resource => patterns::in_standard_form(query),
    };
    let relative = query.strip_prefix('$').unwrap_or(&query);
    // Unions, repeated descents and queries from the root inside a filter each multiply the work.
    // Without a comma there is no `match` or `search` either, and so no regular expression.
    if relative.matches("..").count() > 1
        || (dialect == Dialect::Bootstrap && relative.contains([',', '$']))
        || relative.matches(['(', '[']).count() > MAX_BRACKETS
    {
        return Err(mistake(match dialect {
            Dialect::Bootstrap => {
                format!("may have one .., {MAX_BRACKETS} brackets, and no comma or inner $")
            }
            Dialect::Resource => format!("may have one .. and {MAX_BRACKETS} brackets"),
        }));
    }
    let absolute = if relative.is_empty() || relative.starts_with(['.', '[']) {
        format!("${relative}")
    } else {
        format!("$.{relative}")
    };
    let running = running_work(&absolute, document).saturating_mul(repetitions(relative, document));
    work.spend(parsing_work(&absolute).saturating_add(running))
        .map_err(|error| error.within("jsonPath"))?;
    let query =
        JsonPath::parse(&absolute).map_err(|_| mistake("is not an RFC 9535 query".into()))?;
    let matches = query.query_located(document);
    patterns::forget();
    if dialect == Dialect::Resource && matches.is_empty() {
        return Err(mistake("matches nothing".into()));
    }
    if dialect == Dialect::Bootstrap && !(1..=MAX_MATCHES).contains(&matches.len()) {
        return Err(mistake(format!(
            "must match between 1 and {MAX_MATCHES} places"
        )));
    }
    // Each pointer repeats the names on its way, however long they are.
    for step in matches.locations().flat_map(NormalizedPath::iter) {
        work.spend(step.as_name().map_or(0, text_weight))?;
    }
    let mut locations: Vec<_> = matches.locations().collect();
    // A union gives them in its own order, and may give one twice.
    if dialect == Dialect::Resource {
        locations.sort_by(|one, other| steps(one).cmp(steps(other)));
        locations.dedup();
    }
    Ok(locations
        .into_iter()
        .map(NormalizedPath::to_json_pointer)
        .collect())
}

fn steps<'a>(path: &'a NormalizedPath) -> impl Iterator<Item = (Option<usize>, Option<&'a str>)> {
    path.iter().map(|step| (step.as_index(), step.as_name()))
}

/// How often the query may run over the document: a union repeats what follows it, and a query from
/// the root runs for each value that its filter tests.
fn repetitions(relative: &str, document: &Value) -> usize {
    let mut times: usize = 1;
    // Of each open bracket: how many selectors it has, or `None` if it is a function's.
    let mut open: Vec<Option<usize>> = Vec::new();
    for character in outside_quotes(relative) {
        match character {
            '[' => open.push(Some(1)),
            '(' => open.push(None),
            ']' | ')' => times = times.saturating_mul(open.pop().flatten().unwrap_or(1)),
            ',' => {
                if let Some(Some(selectors)) = open.last_mut() {
                    *selectors += 1;
                }
            }
            '$' => times = times.saturating_mul(weight(document)),
            _ => {}
        }
    }
    times
}

fn outside_quotes(query: &str) -> impl Iterator<Item = char> {
    let mut quote = None;
    let mut is_escaped = false;
    query.chars().filter(move |character| {
        match (quote, *character) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(opening), _) if opening == *character => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(*character),
            (None, _) => return true,
        }
        false
    })
}

/// The parser backtracks: it reads what is in a filter up to twice, and what is in a function's
/// brackets up to four times.
fn parsing_work(query: &str) -> usize {
    const UNITS_PER_READ: usize = 2;
    let mut total: usize = 0;
    let mut reads: usize = 1;
    let mut outer_reads = Vec::new();
    let mut quote = None;
    let mut is_escaped = false;
    let mut previous = ' ';
    for character in query.chars() {
        total = total.saturating_add(reads);
        match (quote, character) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(opening), _) if opening == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '?') => reads = reads.saturating_mul(2),
            (None, '[' | '(') => {
                outer_reads.push(reads);
                if character == '(' && (previous.is_ascii_alphanumeric() || previous == '_') {
                    reads = reads.saturating_mul(4);
                }
            }
            (None, ']' | ')') => reads = outer_reads.pop().unwrap_or(1),
            _ => {}
        }
        previous = character;
    }
    total.saturating_mul(UNITS_PER_READ)
}

/// The query's text may be gone through at each value. The query itself, which copies a path for
/// each match, and each `@` in it, which only reads, may come to a value from each of its ancestors.
fn running_work(query: &str, document: &Value) -> usize {
    const READS_PER_UNIT: usize = 4;
    let mut shape = Shape::default();
    shape.add(document, 1, 1);
    let filtering = shape.visits.saturating_mul(query.matches('@').count()) / READS_PER_UNIT;
    let stepping = shape.values.saturating_mul(1 + query.len() / (UNIT / 2));
    shape
        .visits
        .saturating_add(filtering)
        .saturating_add(stepping)
}

#[derive(Default)]
struct Shape {
    values: usize,
    /// Each value, times its depth. A long text counts as several.
    visits: usize,
}

impl Shape {
    fn add(&mut self, value: &Value, size: usize, depth: usize) {
        // Comparing text is far faster than copying it.
        const TEXT_BYTES: usize = 8 * UNIT;
        self.values += 1;
        self.visits += depth * (size + value.as_str().map_or(0, |text| text.len() / TEXT_BYTES));
        for item in value.as_array().into_iter().flatten() {
            self.add(item, 1, depth + 1);
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            self.add(field, 1 + name.len() / TEXT_BYTES, depth + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resources_matches_are_in_the_documents_order_whatever_the_syntax() {
        let document = json!({ "routes": [{ "name": "a/1" }, { "name": "b" }, { "name": "a/2" }] });
        for query in [
            "$.routes[2,0,2]",
            "..routes[?match(@.name, 'a.*')]",
            "routes[?search(@.name, '/')]",
            r#"..routes[?(@.name=~"^a")]"#,
            r"..routes[?(@.name =~ /a\/\d/)]",
        ] {
            let found = locate(query, &document, Dialect::Resource, &mut Work::new(100_000));
            assert_eq!(found.unwrap(), ["/routes/0", "/routes/2"], "{query}");
        }
    }
}
