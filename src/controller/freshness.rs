//! Which watches can be believed. One is stale from the moment that it fails until it has listed
//! again and the server has accepted its successor.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::api::Kind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Input,
    /// By label.
    Generated,
    /// Services are backends and generated objects, and one watch serves for both.
    InputAndGenerated,
    /// Metadata only: the content of the few that are referenced is read by name.
    Material,
    Records,
    Authority,
}

impl Role {
    pub fn label(self) -> &'static str {
        match self {
            Self::Input | Self::InputAndGenerated => "input",
            Self::Generated => "generated",
            Self::Material => "referenced",
            Self::Records => "records",
            Self::Authority => "ca",
        }
    }
}

#[derive(Clone)]
pub struct Source {
    pub kind: Kind,
    pub role: Role,
    /// `None` is all of them.
    pub namespace: Option<String>,
}

impl Source {
    /// Whether what it shows makes us create or delete objects. Routes and endpoints only reach
    /// Envoy.
    fn shapes_objects(&self) -> bool {
        match self.role {
            Role::Input => matches!(
                self.kind,
                Kind::GatewayClass
                    | Kind::Gateway
                    | Kind::ListenerSet
                    | Kind::EnvoyProxy
                    | Kind::Namespace
            ),
            Role::Material => false,
            Role::Generated | Role::InputAndGenerated | Role::Records | Role::Authority => true,
        }
    }
}

#[derive(Clone, Copy)]
pub struct WatchId(usize);

struct Watch {
    source: Source,
    heard: Instant,
    stale_since: Option<Instant>,
    /// Its last failure was that the API server did not answer, as opposed to refusing.
    is_unreachable: bool,
}

#[derive(Default)]
pub struct Freshness(Vec<Watch>);

impl Freshness {
    pub fn add(&mut self, source: Source, now: Instant) -> WatchId {
        self.0.push(Watch {
            source,
            heard: now,
            stale_since: Some(now),
            is_unreachable: false,
        });
        WatchId(self.0.len() - 1)
    }

    pub fn mark_current(&mut self, id: WatchId, now: Instant) {
        let watch = &mut self.0[id.0];
        watch.heard = now;
        watch.stale_since = None;
    }

    pub fn mark_stale(&mut self, id: WatchId, now: Instant, is_unreachable: bool) {
        let watch = &mut self.0[id.0];
        watch.stale_since.get_or_insert(now);
        watch.is_unreachable = is_unreachable;
    }

    /// Since when a watch that shapes objects in these namespaces has been stale.
    pub fn stale_since(&self, matters: impl Fn(&str) -> bool) -> Option<Instant> {
        self.0
            .iter()
            .filter(|watch| watch.stale_since.is_some() && watch.source.shapes_objects())
            .filter(|watch| watch.source.namespace.as_deref().is_none_or(&matters))
            .filter_map(|watch| watch.stale_since)
            .min()
    }

    /// Since when the API server has been out of some watch's reach.
    pub fn unreachable_since(&self) -> Option<Instant> {
        self.0
            .iter()
            .filter(|watch| watch.is_unreachable)
            .filter_map(|watch| watch.stale_since)
            .min()
    }

    pub fn stale_count(&self) -> usize {
        self.0
            .iter()
            .filter(|watch| watch.stale_since.is_some())
            .count()
    }

    /// How long ago each watch was last known to be current. Over several namespaces, the longest.
    pub fn ages(&self, now: Instant) -> BTreeMap<(Kind, Role), Duration> {
        let mut ages = BTreeMap::new();
        for watch in &self.0 {
            let age: &mut Duration = ages
                .entry((watch.source.kind, watch.source.role))
                .or_default();
            *age = now.duration_since(watch.heard).max(*age);
        }
        ages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn current(
        freshness: &mut Freshness,
        kind: Kind,
        namespace: Option<&str>,
        now: Instant,
    ) -> WatchId {
        let id = freshness.add(
            Source {
                kind,
                role: Role::Input,
                namespace: namespace.map(Into::into),
            },
            now,
        );
        freshness.mark_current(id, now);
        id
    }

    #[test]
    fn a_stale_watch_holds_back_only_what_it_speaks_for() {
        let (mut freshness, now) = (Freshness::default(), Instant::now());
        let routes = current(&mut freshness, Kind::HTTPRoute, None, now);
        let tenant = current(&mut freshness, Kind::Gateway, Some("a"), now);
        let classes = current(&mut freshness, Kind::GatewayClass, None, now);
        let held = |freshness: &Freshness| {
            ["a", "b"].map(|asked| {
                freshness
                    .stale_since(|namespace| namespace == asked)
                    .is_some()
            })
        };

        freshness.mark_stale(routes, now, false);
        assert_eq!(held(&freshness), [false, false]);
        freshness.mark_stale(tenant, now, false);
        assert_eq!(held(&freshness), [true, false]);
        freshness.mark_stale(classes, now, false);
        assert_eq!(
            (held(&freshness), freshness.stale_count()),
            ([true, true], 3)
        );
    }

    #[test]
    fn repeated_failures_do_not_make_a_watch_younger() {
        let (mut freshness, start) = (Freshness::default(), Instant::now());
        let later = start + Duration::from_secs(9);
        let failing = current(&mut freshness, Kind::Gateway, Some("a"), start);
        current(&mut freshness, Kind::Gateway, Some("b"), later);
        freshness.mark_stale(failing, start, false);
        assert_eq!(freshness.unreachable_since(), None);
        freshness.mark_stale(failing, later, true);
        assert_eq!(
            (
                freshness.stale_since(|_| true),
                freshness.unreachable_since()
            ),
            (Some(start), Some(start))
        );
        assert_eq!(
            freshness.ages(later)[&(Kind::Gateway, Role::Input)],
            Duration::from_secs(9)
        );
    }
}
