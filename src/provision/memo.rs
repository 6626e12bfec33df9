//! What a pass remembers for the next, so that it reads only the objects that may have changed.

use std::sync::Arc;

use tokio::time::Instant;

use super::observed::{self, Observed};
use crate::{api::Kind, flags::Recreate, json::digest, model::Problem, render::Desired};

const DIGEST_DIGITS: usize = 16;

/// What a pass remembers for the next, to save reads. Losing it costs only those reads.
#[derive(Default)]
pub struct Memo {
    /// At most one for each kind.
    settled: Vec<Settled>,
    /// Fingerprints of children that have been patched, while the watch has yet to show it.
    pub(super) patched: Vec<u64>,
    pub(super) trial_started: Option<Instant>,
}

/// An object that was as wanted, and how the watch shows it while it stays so.
pub struct Settled {
    pub wanted: Wanted,
    /// `None` for a borrowed object that is not watched.
    pub fingerprint: Option<u64>,
    /// A recreate that is due but held back.
    pub held: Option<Problem>,
}

/// What an object was reconciled against.
#[derive(PartialEq)]
pub struct Wanted {
    kind: Kind,
    digest: String,
    recreate: Option<Recreate>,
}

impl Wanted {
    pub fn new(desired: &Desired, recreate: Option<Recreate>) -> Self {
        Self {
            kind: desired.kind,
            digest: digest_of(desired),
            recreate,
        }
    }
}

fn digest_of(desired: &Desired) -> String {
    digest(desired.object.to_string(), DIGEST_DIGITS)
}

impl Memo {
    pub(super) fn insert(&mut self, settled: Settled) {
        self.settled.push(settled);
    }

    pub(super) fn forget(&mut self, kind: Kind) {
        self.settled.retain(|settled| settled.wanted.kind != kind);
    }

    /// Forgets the object of this kind. Returns what was known of it, if neither what is wanted
    /// nor its fingerprint in the watch has changed since.
    pub(super) fn take_unchanged(
        &mut self,
        wanted: &Wanted,
        watched: Option<u64>,
    ) -> Option<Settled> {
        let index = self
            .settled
            .iter()
            .position(|settled| settled.wanted.kind == wanted.kind)?;
        let settled = self.settled.swap_remove(index);
        (settled.wanted == *wanted && settled.fingerprint == watched).then_some(settled)
    }

    /// The watch's view of an object, if that is how we last left it and how we want it now.
    pub(super) fn up_to_date<'a>(
        &self,
        desired: &Desired,
        observed: &'a [Arc<Observed>],
    ) -> Option<&'a Observed> {
        let settled = self.settled.iter().find(|settled| {
            settled.wanted.kind == desired.kind && settled.wanted.digest == digest_of(desired)
        })?;
        observed::find(observed, desired.kind, &desired.key)
            .filter(|object| Some(object.fingerprint) == settled.fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::ObjectKey, provision::observed::sample};

    fn desired(port: u16) -> Desired {
        Desired {
            kind: Kind::Service,
            key: ObjectKey::new("ns", "proxy"),
            object: json!({ "spec": { "port": port } }),
            may_borrow: false,
        }
    }

    fn watched(port: u16) -> Arc<Observed> {
        sample(Kind::Service, "proxy", &desired(port).object)
    }

    fn settled_on(port: u16) -> Memo {
        let mut memo = Memo::default();
        memo.insert(Settled {
            wanted: Wanted::new(&desired(port), None),
            fingerprint: Some(watched(port).fingerprint),
            held: None,
        });
        memo
    }

    #[test]
    fn an_object_is_read_again_when_it_its_rendering_or_the_recreate_policy_changes() {
        let is_read = |wanted_port, recreate, live_port| {
            let wanted = Wanted::new(&desired(wanted_port), recreate);
            let fingerprint = Some(watched(live_port).fingerprint);
            settled_on(80)
                .take_unchanged(&wanted, fingerprint)
                .is_none()
        };
        assert!(!is_read(80, None, 80));
        assert!(is_read(81, None, 80));
        assert!(is_read(80, None, 81));
        assert!(is_read(80, Some(Recreate::Never), 80));
    }

    #[test]
    fn a_watch_that_lags_behind_our_write_is_not_up_to_date() {
        let memo = settled_on(81);
        assert!(memo.up_to_date(&desired(81), &[watched(81)]).is_some());
        assert!(memo.up_to_date(&desired(81), &[watched(80)]).is_none());
        assert!(memo.up_to_date(&desired(82), &[watched(81)]).is_none());
    }
}
