//! Finds the objects in the text of a list as it arrives, so that a page is never held whole.
//! It checks nothing: what it finds is parsed afterwards.

/// The brackets that are open between the items: the list's own, and that of `items`.
const AMONG_ITEMS: usize = 2;

#[derive(Default)]
pub struct Splitter {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// A list has no array but `items`.
    is_in_items: bool,
    item: Vec<u8>,
    /// The list with no items.
    envelope: Vec<u8>,
}

impl Splitter {
    /// Reads up to the end of the next item. Returns how many bytes that took, and the item if it is
    /// complete.
    pub fn feed(&mut self, bytes: &[u8]) -> (usize, Option<Vec<u8>>) {
        for (index, &byte) in bytes.iter().enumerate() {
            let before = self.depth;
            self.follow(byte);
            if !self.is_in_items || self.depth < AMONG_ITEMS {
                self.is_in_items = byte == b'[' && before == 1 && self.depth == AMONG_ITEMS;
                self.envelope.push(byte);
            } else if before.max(self.depth) > AMONG_ITEMS {
                self.item.push(byte);
                if self.depth == AMONG_ITEMS {
                    return (index + 1, Some(std::mem::take(&mut self.item)));
                }
            }
        }
        (bytes.len(), None)
    }

    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }

    /// It is not JSON if the text broke off.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn split(text: &str, chunk_size: usize) -> (Vec<Value>, Option<Value>) {
        let (mut splitter, mut items) = (Splitter::default(), Vec::new());
        for mut chunk in text.as_bytes().chunks(chunk_size) {
            while !chunk.is_empty() {
                let (taken, item) = splitter.feed(chunk);
                items.extend(item.map(|item| serde_json::from_slice::<Value>(&item).unwrap()));
                chunk = &chunk[taken..];
            }
        }
        (items, serde_json::from_slice(splitter.envelope()).ok())
    }

    #[test]
    fn items_are_found_whatever_they_contain_and_however_the_text_arrives() {
        let items = vec![
            json!({ "a": "}]\"\\", "items": [{ "[": [[]] }] }),
            json!({}),
            json!({ "é": "\\\"{" }),
        ];
        let list = |items| json!({ "a": "[", "items": items, "metadata": { "continue": "]" } });
        let full = list(items.clone());
        for text in [format!("{full}\n"), format!("{full:#}")] {
            for chunk_size in 1..=text.len() {
                let expected = (items.clone(), Some(list(Vec::new())));
                assert_eq!(split(&text, chunk_size), expected);
            }
        }
    }

    #[test]
    fn a_list_that_breaks_off_is_not_taken_for_a_shorter_one() {
        let text = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..text.len() {
            assert_eq!(split(&text[..length], 7).1, None);
        }
    }
}
