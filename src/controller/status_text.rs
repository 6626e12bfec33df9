//! A status as short text. One is kept for every route and policy, and most of it is stock phrases.

use serde_json::Value;

/// Each with the control character that stands for it. JSON text has those only as escapes.
const PHRASES: [(&str, &str); 13] = [
    ("\u{1}", r#"{"lastTransitionTime":"#),
    ("\u{2}", r#","message":"","observedGeneration":"#),
    (
        "\u{3}",
        r#","reason":"Accepted","status":"True","type":"Accepted"}"#,
    ),
    (
        "\u{4}",
        r#","reason":"ResolvedRefs","status":"True","type":"ResolvedRefs"}"#,
    ),
    ("\u{5}", r#"{"parents":[{"conditions":["#),
    ("\u{6}", r#"{"ancestors":[{"ancestorRef":"#),
    ("\u{7}", r#"],"controllerName":"#),
    ("\u{8}", r#","parentRef":"#),
    (
        "\u{9}",
        r#"{"group":"gateway.networking.k8s.io","kind":"Gateway","name":"#,
    ),
    ("\u{a}", r#","observedGeneration":"#),
    ("\u{b}", r#","status":"False","type":"#),
    ("\u{c}", r#","status":"True","type":"#),
    ("\u{d}", r#"{"group":"gateway.networking.k8s.io","kind":"#),
];

#[derive(Default)]
pub struct StatusText(Box<str>);

impl StatusText {
    pub fn new(status: &Value) -> Self {
        let mut text = status.to_string();
        for (sign, phrase) in PHRASES {
            text = text.replace(phrase, sign);
        }
        Self(text.as_str().into())
    }

    /// For words of a message or a name, which are never part of a phrase.
    pub fn count(&self, words: &str) -> usize {
        self.0.matches(words).count()
    }

    pub fn to_json(&self) -> String {
        let mut text = String::with_capacity(4 * self.0.len());
        for piece in self.0.split_inclusive(|it: char| it < ' ') {
            match PHRASES.iter().find(|(sign, _)| piece.ends_with(sign)) {
                Some((sign, phrase)) => text.extend([&piece[..piece.len() - sign.len()], phrase]),
                None => text.push_str(piece),
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{Kind, ObjectKey, Reference},
        model::Condition,
        status::{Entries, Stamp},
    };

    fn route_status(conditions: &[Condition]) -> Value {
        let parent = Reference::to(Kind::Gateway, &ObjectKey::new("default", "eg"));
        let entries = Entries {
            kind: Kind::HTTPRoute,
            namespace: "default",
            controller_name: "gatewright.dev/controller",
            wanted: vec![(parent, conditions)],
            speaks_for: &|_, _| true,
        };
        let stamp = Stamp {
            generation: 1,
            now: "2026-01-01T00:00:00Z",
        };
        entries.merge(&Value::Null, stamp)
    }

    #[test]
    fn the_status_of_a_sound_route_takes_less_than_a_third_of_its_json() {
        let types = [Condition::ACCEPTED, Condition::RESOLVED_REFS];
        let status = route_status(&types.map(|r#type| Condition::unless(r#type, None)));
        let (text, json) = (StatusText::new(&status), status.to_string());
        assert!(3 * text.0.len() < json.len(), "{}", text.0);
        assert_eq!(text.to_json(), json);
        assert_eq!(text.count("gatewright.dev/controller"), 1);
    }

    #[test]
    fn signs_and_phrases_in_a_message_stay_as_they_are() {
        for (sign, phrase) in PHRASES {
            let status = json!({ sign: [sign, phrase, format!("{sign}{phrase}\\")] });
            assert_eq!(StatusText::new(&status).to_json(), status.to_string());
        }
    }
}
