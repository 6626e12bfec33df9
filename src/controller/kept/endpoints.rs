//! The endpoints that identity providers last gave, so that a restart does not need them to be up.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Content, Entries};
use crate::{
    controller::{own_secret, state::Shared},
    model::LoginEndpoints,
};

/// The Secret's one key. Another format would get another name.
const ENTRY: &str = "endpoints-v1.json";

/// Of providers that no policy names. One may be only edited or restored, while it is down.
const MAX_UNUSED: usize = 64;

type ById = BTreeMap<String, LoginEndpoints>;

#[derive(Default)]
pub struct Endpoints {
    /// What `entries` were made from.
    encoded: ById,
    entries: Entries,
}

impl Content for Endpoints {
    fn suffix(&self) -> &'static str {
        "identity-providers"
    }

    fn take_in(&mut self, shared: &Shared, stored: &Entries) {
        let known = &mut shared.state().login_endpoints;
        for (id, endpoints) in decode(stored) {
            known.entry(id).or_insert(endpoints);
        }
    }

    fn wanted(&mut self, shared: &Shared) -> Entries {
        let known = &shared.state().login_endpoints;
        if *known != self.encoded {
            self.encoded.clone_from(known);
            self.entries = encode(known);
        }
        self.entries.clone()
    }
}

/// Bounds what is remembered by what policies ask for.
pub fn forget_unused(known: &mut ById, used: &BTreeSet<String>) {
    if known.len() > used.len() + MAX_UNUSED {
        known.retain(|id, _| used.contains(id));
    }
}

fn decode(stored: &Entries) -> ById {
    let text = stored.get(ENTRY).map_or("", String::as_str);
    serde_json::from_str(text).unwrap_or_default()
}

fn encode(known: &ById) -> Entries {
    let size = |entry: &(&String, &LoginEndpoints)| json!(entry).to_string().len();
    let all = own_secret::fitting(known.iter().collect(), size);
    Entries::from([(ENTRY.into(), json!(BTreeMap::from_iter(all)).to_string())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_opens_and_long_urls_leave_room_for_short_ones() {
        let text = r#"{"ns https://id ":{"authorization_endpoint":"a","end_session_endpoint":"e","token_endpoint":"t"}}"#;
        let stored = Entries::from([(ENTRY.into(), text.into())]);
        let mut known = decode(&stored);
        let long = LoginEndpoints {
            token_endpoint: "t".repeat(own_secret::MAX_STORED - 100),
            ..known["ns https://id "].clone()
        };
        known.insert("a".into(), long);
        assert_eq!(encode(&known), stored);
    }
}
