//! A proxy's encoded resources at one moment. A copy is cheap, so a stream can finish delivering
//! one while the next is made.

mod journal;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use self::journal::Journal;
use super::{
    filter_row::SharedFilter,
    held::CommonLists,
    resource::{ByName, ByType, Phase, Type},
};
use crate::{envoy::Rope, model::RowFilter};

pub type Resources = BTreeMap<Arc<str>, Rope>;

#[derive(Clone, Default)]
pub struct Snapshot {
    resources: ByType<ByName<Rope>>,
    /// Counts changes, so that a stream can skip the types that have none.
    revisions: ByType<u64>,
    /// It has an entry for each of their revisions that it covers.
    changed_endpoints: Journal,
    draining_listeners: ByName<Rope>,
    unhealthy_listeners: ByName<Rope>,
    /// By the name of a resource of [`Type::Endpoints`]: what some pods get instead, by their names.
    endpoints_of_pods: ByName<Arc<Resources>>,
    /// The parts that the resources of [`Type::Filter`] are made of.
    filters: Arc<BTreeMap<&'static str, SharedFilter>>,
    /// Route tables that no listener asks for.
    unused_tables: Arc<BTreeSet<Arc<str>>>,
    /// The same in every copy.
    pub common_lists: Arc<CommonLists>,
}

impl Snapshot {
    pub fn revision(&self, r#type: Type) -> u64 {
        self.revisions[r#type]
    }

    /// It grows with any change.
    pub fn total_revision(&self) -> u64 {
        self.revisions.iter().sum()
    }

    pub fn revision_but_for_endpoints(&self) -> u64 {
        self.total_revision() - self.revision(Type::Endpoints)
    }

    /// The only resources that can differ from those of an earlier revision. `None` if any can.
    pub fn changed_since(&self, r#type: Type, revision: u64) -> Option<BTreeSet<&Arc<str>>> {
        if r#type != Type::Endpoints {
            return None;
        }
        let count = self.revision(r#type).checked_sub(revision)?;
        Some(self.changed_endpoints.last(count)?.collect())
    }

    /// `name` is of the one resource that has changed, if that is all.
    fn revise(&mut self, r#type: Type, name: Option<&Arc<str>>) {
        self.revisions[r#type] += 1;
        match (r#type, name) {
            (Type::Endpoints, Some(name)) => self.changed_endpoints.add(name),
            (Type::Endpoints, None) => self.changed_endpoints = Journal::default(),
            _ => {}
        }
    }

    pub fn of_type(&self, r#type: Type, phase: Phase) -> &ByName<Rope> {
        match (r#type, phase) {
            (Type::Listener, Phase::Draining) => &self.draining_listeners,
            (Type::Listener, Phase::Unhealthy) => &self.unhealthy_listeners,
            _ => &self.resources[r#type],
        }
    }

    pub fn versions(&self, r#type: Type, phase: Phase) -> impl Iterator<Item = (&Arc<str>, u64)> {
        let resources = self.of_type(r#type, phase).into_iter();
        resources.map(|(name, resource)| (name, resource.version()))
    }

    pub fn get(&self, r#type: Type, phase: Phase, name: &str) -> Option<&Rope> {
        self.of_type(r#type, phase).get(name)
    }

    pub fn serving(&self, r#type: Type) -> &ByName<Rope> {
        &self.resources[r#type]
    }

    /// With their versions: the route tables that Envoy is sure to ask for.
    pub fn used_tables(&self) -> impl Iterator<Item = (&Arc<str>, u64)> {
        let all = self.versions(Type::Routes, Phase::Serving);
        all.filter(|(name, _)| !self.unused_tables.contains(*name))
    }

    pub fn set_unused_tables(&mut self, names: BTreeSet<Arc<str>>) {
        self.unused_tables = Arc::new(names);
    }

    /// A resource, and then what other phases or single pods get in its place.
    pub fn variants(&self, r#type: Type, name: &str) -> impl Iterator<Item = Rope> {
        let mut all = Vec::from_iter(self.serving(r#type).get(name));
        match r#type {
            Type::Listener => {
                all.extend(self.draining_listeners.get(name));
                all.extend(self.unhealthy_listeners.get(name));
            }
            Type::Endpoints => {
                all.extend(
                    self.endpoints_of_pods
                        .get(name)
                        .into_iter()
                        .flat_map(|by_pod| by_pod.values()),
                );
            }
            _ => {}
        }
        all.into_iter().cloned()
    }

    /// `new` is in the order of [`Self::variants`]. One alone stands for all phases.
    pub fn set_variants(&mut self, r#type: Type, name: &Arc<str>, new: &[Rope]) {
        let variant = |index: usize| new.get(index).unwrap_or(&new[0]).clone();
        if r#type == Type::Listener {
            self.set_listener(name, Some(std::array::from_fn(variant)));
            return;
        }
        self.set(r#type, name, Some(variant(0)));
        if r#type == Type::Endpoints
            && let Some(by_pod) = self.endpoints_of_pods.get(name)
        {
            let by_pod = by_pod.keys().cloned().zip(new[1..].iter().cloned());
            self.set_endpoints_of_pods(name, by_pod.collect());
        }
    }

    /// Counts on from the revisions of `earlier`, which streams have seen and this was not made from.
    pub fn succeed(&mut self, earlier: &Self) {
        for r#type in Type::ALL {
            let (own, other) = (&self.resources[r#type], &earlier.resources[r#type]);
            let differs = !are_equal(own, other)
                || (r#type == Type::Endpoints
                    && !are_equal(&self.endpoints_of_pods, &earlier.endpoints_of_pods));
            self.revisions[r#type] = earlier.revisions[r#type] + u64::from(differs);
        }
        self.changed_endpoints = Journal::default();
    }

    pub fn for_pod(&self, pod: &str) -> Cow<'_, Self> {
        let mut snapshot = Cow::Borrowed(self);
        for (name, by_pod) in &self.endpoints_of_pods {
            if let Some(own) = by_pod.get(pod) {
                let endpoints = &mut snapshot.to_mut().resources[Type::Endpoints];
                put(endpoints, name, Some(own.clone()));
            }
        }
        snapshot
    }

    pub fn set_endpoints_of_pods(&mut self, name: &Arc<str>, by_pod: Resources) {
        let new = (!by_pod.is_empty()).then(|| Arc::new(by_pod));
        if put(&mut self.endpoints_of_pods, name, new) {
            self.revise(Type::Endpoints, Some(name));
        }
    }

    pub fn replace_endpoints_of_pods(&mut self, new: BTreeMap<Arc<str>, Resources>) {
        let new = new.into_iter().map(|(name, all)| (name, Arc::new(all)));
        let new = new.collect();
        if self.endpoints_of_pods != new {
            self.endpoints_of_pods = new;
            self.revise(Type::Endpoints, None);
        }
    }

    pub fn filter(&self, name: &str) -> Option<&SharedFilter> {
        self.filters.get(name)
    }

    pub fn filters(&self) -> impl Iterator<Item = &SharedFilter> {
        self.filters.values()
    }

    pub fn set(&mut self, r#type: Type, name: &Arc<str>, new: Option<Rope>) {
        if put(&mut self.resources[r#type], name, new) {
            self.revise(r#type, Some(name));
        }
    }

    pub fn replace(&mut self, r#type: Type, new: Resources) {
        let own = &mut self.resources[r#type];
        if !own.into_iter().eq(&new) {
            *own = new.into_iter().collect();
            self.revise(r#type, None);
        }
    }

    /// `new` has the listener for each phase, in their order.
    pub fn set_listener(&mut self, name: &Arc<str>, new: Option<[Rope; 3]>) {
        let [serving, draining, unhealthy] = match new {
            Some(phases) => phases.map(Some),
            None => [None, None, None],
        };
        self.set(Type::Listener, name, serving);
        put(&mut self.draining_listeners, name, draining);
        put(&mut self.unhealthy_listeners, name, unhealthy);
    }

    /// Gives one that has no filters those of the row, with no parts. Most proxies never have
    /// others, so all share these. A process has only one row.
    pub fn start_filters(&mut self, row: &'static [RowFilter]) {
        static BARE: OnceLock<Snapshot> = OnceLock::new();
        if !self.filters.is_empty() {
            return;
        }
        let bare = BARE.get_or_init(|| {
            let mut bare = Self::default();
            for filter in row.iter().filter(|filter| filter.is_shared) {
                bare.set_filter(SharedFilter::new(filter, std::iter::empty()));
            }
            bare
        });
        self.filters = bare.filters.clone();
        self.resources[Type::Filter] = bare.resources[Type::Filter].clone();
        self.revise(Type::Filter, None);
    }

    pub fn set_filter(&mut self, filter: SharedFilter) {
        let old = self.filter(filter.name());
        if old.is_some_and(|old| old.has_the_parts_of(&filter)) {
            return;
        }
        self.set(Type::Filter, &filter.name().into(), Some(filter.encode()));
        Arc::make_mut(&mut self.filters).insert(filter.name(), filter);
    }
}

/// An unchanged copy is not read.
fn are_equal<T: Clone + PartialEq>(one: &ByName<T>, other: &ByName<T>) -> bool {
    let address = |map: &ByName<T>| map.root().map(|root| root.identity());
    address(one) == address(other) || one == other
}

/// Returns whether that changed anything.
fn put<T: Clone + PartialEq>(resources: &mut ByName<T>, name: &Arc<str>, new: Option<T>) -> bool {
    if resources.get(name) == new.as_ref() {
        return false;
    }
    match new {
        Some(resource) => resources.insert_cow(name.clone(), resource),
        None => resources.remove_cow(name),
    };
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_a_copy_as_it_was_and_shares_the_rest_with_it() {
        let content = |byte: u8| Some(Rope::new(vec![byte], Vec::new()));
        let names: Vec<Arc<str>> = (0..1000).map(|index| format!("c{index}").into()).collect();
        let mut snapshot = Snapshot::default();
        for name in &names {
            snapshot.set(Type::Cluster, name, content(0));
        }
        let references = || names.iter().map(Arc::strong_count).sum::<usize>();
        let (before, copy) = (references(), snapshot.clone());
        snapshot.set(Type::Cluster, &names[500], content(1));

        let changed = |of: &Snapshot| of.serving(Type::Cluster).get(&names[500]).cloned();
        assert!(changed(&copy) == content(0) && changed(&snapshot) == content(1));
        assert!(references() - before < names.len() / 10);
    }
}
