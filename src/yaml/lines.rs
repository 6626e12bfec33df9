//! The line of a document that a field is on.

use serde_saphyr::granit_parser::{Event, Span};

use super::outline::events;

/// The line of the field at `path`, such as `spec.rules[0]`, or of as much of the path as exists.
pub fn line_of(document: &str, path: &str) -> usize {
    let mut events = events(document).map_while(Result::ok);
    let mut node = events.find(|(event, _)| event.is_node());
    let mut line = node.as_ref().map_or(1, |(_, span)| span.start.line());
    for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        let child = match node {
            Some((Event::MappingStart(..), _)) => field(&mut events, step),
            Some((Event::SequenceStart(..), _)) => item(&mut events, step),
            _ => None,
        };
        let Some(child) = child else {
            break;
        };
        line = child.line;
        node = Some(child.first);
    }
    line
}

struct Child<'a> {
    line: usize,
    first: (Event<'a>, Span),
}

/// `events` are inside a mapping.
fn field<'a>(
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    name: &str,
) -> Option<Child<'a>> {
    loop {
        let (key, span) = events.next().filter(|(event, _)| event.is_node())?;
        skip(&key, events);
        let first = events.next()?;
        if key.scalar().is_some_and(|(key, _)| key == name) {
            let line = span.start.line();
            return Some(Child { line, first });
        }
        skip(&first.0, events);
    }
}

/// `events` are inside a list.
fn item<'a>(
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    index: &str,
) -> Option<Child<'a>> {
    for _ in 0..index.parse::<usize>().ok()? {
        let (earlier, _) = events.next().filter(|(event, _)| event.is_node())?;
        skip(&earlier, events);
    }
    let first = events.next().filter(|(event, _)| event.is_node())?;
    let line = first.1.start.line();
    Some(Child { line, first })
}

/// Passes over the rest of the node that starts with `first`.
fn skip<'a>(first: &Event, events: &mut impl Iterator<Item = (Event<'a>, Span)>) {
    let nesting = |event: &Event| match event {
        Event::SequenceStart(..) | Event::MappingStart(..) => 1,
        Event::SequenceEnd | Event::MappingEnd => -1,
        _ => 0,
    };
    let mut depth = nesting(first);
    while depth > 0
        && let Some((event, _)) = events.next()
    {
        depth += nesting(&event);
    }
}
