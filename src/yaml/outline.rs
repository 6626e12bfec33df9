//! What the parser's events say about a document before anything is built: where it starts and
//! ends, and what it expands to.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, ScalarStyle, StrInput, Tag};

use crate::json::{self, MAX_DEPTH, UNIT};

/// The decoder holds on to a node once for each merge or key that it is in. That costs about as
/// much as this many plain nodes.
const HELD: usize = 4;

#[derive(Debug)]
pub struct Error {
    pub line: usize,
    pub message: String,
}

pub fn events(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.emit_comments = false;
    options.strict_indentation = false;
    Parser::new_from_str_with_options(text, options)
}

fn offset(marker: &Marker) -> usize {
    marker
        .byte_offset()
        .expect("the parser of a string counts bytes")
}

/// Offsets in a stream of documents.
pub struct Start {
    pub document: usize,
    /// After the document's marker and comments.
    pub content: usize,
}

/// The start of the first document that is not empty.
pub fn start(text: &str) -> Option<Start> {
    let mut document = 0;
    for event in events(text) {
        let content = match event {
            Ok((Event::StreamStart | Event::DocumentStart(..) | Event::StreamEnd, _)) => continue,
            Ok((Event::Scalar(text, ScalarStyle::Plain, ..), _)) if matches!(&*text, "" | "~") => {
                continue;
            }
            Ok((Event::DocumentEnd, span)) => {
                document = offset(&span.end);
                continue;
            }
            Ok((_, span)) => offset(&span.start),
            // Whoever reads the document comes to the same mistake.
            Err(_) => document,
        };
        return Some(Start { document, content });
    }
    None
}

/// A number of nodes, where a text counts once more for each [`UNIT`] of its bytes.
#[derive(Clone, Copy, Default)]
struct Count {
    /// With aliases expanded.
    expanded: usize,
    /// With the repeats that the decoder makes too.
    effort: usize,
}

pub struct Outline {
    /// In bytes.
    pub length: usize,
    /// The nodes that decoding goes through, with all that aliases and merges expand to.
    pub effort: usize,
    /// How much of `effort` is not written out.
    pub expansion: usize,
    /// The line that the outline ends on.
    pub line: usize,
}

/// Outlines the first document of `text`, and stops early once its effort is past `max_effort`.
pub fn outline(text: &str, max_effort: usize) -> Result<Outline, Error> {
    let mut counter = Counter::default();
    let mut end = Marker::new(0, 1, 0).with_byte_offset(Some(0));
    let mut has_ended = false;
    for event in events(text) {
        let (event, span) = match event {
            Ok(event) => event,
            // Joined files may each start with a directive, which kubectl takes.
            Err(error) if is_directive(text, error.marker()) => {
                end = *error.marker();
                break;
            }
            Err(error) => {
                let (line, message) = (error.marker().line(), error.info());
                return Err(Error { line, message });
            }
        };
        if has_ended {
            end = span.start;
            break;
        }
        end = span.end;
        if event == Event::DocumentEnd {
            // Without a `...`, the next event says whether what follows is a document at all.
            if !span.is_empty() {
                break;
            }
            has_ended = true;
        }
        counter.take(&event);
        if counter.open.len() > MAX_DEPTH {
            let (line, message) = (span.start.line(), json::too_deep());
            return Err(Error { line, message });
        }
        if counter.total.effort > max_effort {
            break;
        }
    }
    Ok(Outline {
        length: offset(&end),
        effort: counter.total.effort,
        expansion: counter.total.effort - counter.written,
        line: end.line(),
    })
}

fn is_directive(text: &str, marker: &Marker) -> bool {
    let rest = marker.byte_offset().and_then(|offset| text.get(offset..));
    marker.col() == 0 && rest.is_some_and(|rest| rest.starts_with('%'))
}

#[derive(Default)]
struct Counter {
    total: Count,
    written: usize,
    open: Vec<Collection>,
    anchors: HashMap<usize, Anchored>,
}

#[derive(Clone, Copy, Default)]
struct Anchored {
    count: Count,
    is_merge_key: bool,
}

struct Collection {
    next: Role,
    /// How many merges and keys it is in.
    holders: usize,
    anchor: usize,
    /// The total before it.
    before: Count,
}

/// What a node is to the collection that it is in.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Item,
    Key,
    Value,
    Merged,
}

impl Counter {
    fn take(&mut self, event: &Event) {
        let nodes = |count| Count {
            expanded: count,
            effort: count,
        };
        match event {
            Event::Scalar(text, _, anchor, tag) => {
                let tag_bytes = tag.as_deref().map_or(0, tag_bytes);
                let count = nodes(1 + (text.len() + tag_bytes) / UNIT);
                let is_merge_key = text == "<<";
                self.written += count.expanded;
                self.add(count, is_merge_key);
                self.name(*anchor, count, is_merge_key);
            }
            Event::Alias(anchor) => {
                let named = self.anchors.get(anchor).copied().unwrap_or_default();
                self.add(named.count, named.is_merge_key);
            }
            Event::SequenceStart(_, anchor, tag) | Event::MappingStart(_, anchor, tag) => {
                let count = nodes(1 + tag.as_deref().map_or(0, tag_bytes) / UNIT);
                let is_list = matches!(event, Event::SequenceStart(..));
                let collection = Collection {
                    next: if is_list { Role::Item } else { Role::Key },
                    holders: self.holders(true),
                    anchor: *anchor,
                    before: self.total,
                };
                self.written += count.expanded;
                self.count(count, collection.holders);
                self.advance(false);
                self.open.push(collection);
            }
            Event::SequenceEnd | Event::MappingEnd => self.close(),
            _ => {}
        }
    }

    /// Counts a scalar or an alias.
    fn add(&mut self, count: Count, is_merge_key: bool) {
        self.count(count, self.holders(count.expanded > 1));
        self.advance(is_merge_key);
    }

    /// How many merges and keys the next node is in. A short text as a key is not worth counting.
    fn holders(&self, is_large: bool) -> usize {
        self.open.last().map_or(0, |parent| {
            let is_held = parent.next == Role::Merged || (parent.next == Role::Key && is_large);
            parent.holders + usize::from(is_held)
        })
    }

    fn count(&mut self, count: Count, holders: usize) {
        self.total.expanded += count.expanded;
        self.total.effort += count.effort + count.expanded * holders * HELD;
    }

    fn advance(&mut self, is_merge_key: bool) {
        if let Some(parent) = self.open.last_mut() {
            parent.next = match parent.next {
                Role::Item => Role::Item,
                Role::Key if is_merge_key => Role::Merged,
                Role::Key => Role::Value,
                Role::Value | Role::Merged => Role::Key,
            };
        }
    }

    fn close(&mut self) {
        let Some(closed) = self.open.pop() else {
            return;
        };
        let expanded = self.total.expanded - closed.before.expanded;
        // An alias is held by what is around the alias, not by what is around its anchor.
        let effort = self.total.effort - closed.before.effort - expanded * closed.holders * HELD;
        self.name(closed.anchor, Count { expanded, effort }, false);
    }

    fn name(&mut self, anchor: usize, count: Count, is_merge_key: bool) {
        // The parser numbers anchors from one.
        if anchor != 0 {
            let named = Anchored {
                count,
                is_merge_key,
            };
            self.anchors.insert(anchor, named);
        }
    }
}

fn tag_bytes(tag: &Tag) -> usize {
    tag.handle().len() + tag.suffix().len()
}
