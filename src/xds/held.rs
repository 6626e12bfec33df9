//! The version of each resource that one Envoy holds.
//!
//! A proxy's pods hold nearly the same thousands of resources. So their streams share one list, and
//! each keeps only how it differs from that.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use super::resource::{ByName, ByType, Type};
use crate::envoy::Rope;

/// A stream looks for a closer list once it differs in one entry of this many. It takes the one
/// that others use if it differs half as much from that.
const ENTRIES_FOR_EACH_CHANGE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Held {
    /// Envoy waits for it.
    Nothing,
    /// What Envoy was last sent, or said on connecting that it has.
    Version(u64),
}

type Entry = (Arc<str>, Held);
/// Sorted by name.
type List = Vec<Entry>;
/// `None` takes an entry out.
type Changes = BTreeMap<Arc<str>, Option<Held>>;

/// The list that a proxy's streams last made. It goes with the last one that uses it.
#[derive(Default)]
pub struct CommonList(Mutex<Weak<List>>);

/// A proxy's, for each type.
#[derive(Default)]
pub struct CommonLists(ByType<CommonList>);

impl CommonLists {
    pub fn of(&self, r#type: Type) -> &CommonList {
        // All proxies have the same row of filters, and most have few parts in it.
        static FILTERS: CommonList = CommonList(Mutex::new(Weak::new()));
        match r#type {
            Type::Filter => &FILTERS,
            _ => &self.0[r#type],
        }
    }
}

impl CommonList {
    fn lock(&self) -> MutexGuard<'_, Weak<List>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct HeldResources {
    list: Arc<List>,
    changes: Changes,
    len: usize,
}

impl HeldResources {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, name: &str) -> Option<Held> {
        match self.changes.get(name) {
            Some(changed) => *changed,
            None => self.listed(name),
        }
    }

    pub fn insert(&mut self, name: Arc<str>, held: Held) {
        let listed = self.listed(&name);
        let before = self.changes.insert(name, Some(held)).unwrap_or(listed);
        self.len += usize::from(before.is_none());
    }

    /// A pod that reconnects starts from the others' list, so its names need no sorting or copying.
    pub fn insert_all(&mut self, mut entries: HashMap<&str, Held>, common: &CommonList) {
        let list = common.lock().upgrade();
        if self.len == 0
            && let Some(list) = list
            && entries.len() > list.len() / 2
        {
            self.changes.clear();
            for (name, listed) in list.iter() {
                let held = entries.remove(&**name);
                self.len += usize::from(held.is_some());
                if held != Some(*listed) {
                    self.changes.insert(name.clone(), held);
                }
            }
            self.list = list;
        }
        for (name, held) in entries {
            self.insert(name.into(), held);
        }
    }

    pub fn remove(&mut self, name: &str) {
        let before = match self.listed(name) {
            Some(listed) => self
                .changes
                .insert(name.into(), None)
                .unwrap_or(Some(listed)),
            None => self.changes.remove(name).flatten(),
        };
        self.len -= usize::from(before.is_some());
    }

    fn listed(&self, name: &str) -> Option<Held> {
        let index = self.list.binary_search_by(|(other, _)| (**other).cmp(name));
        Some(self.list[index.ok()?].1)
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, Held)> {
        self.iter_from(Arc::default())
    }

    pub fn iter_from(&self, first: Arc<str>) -> impl Iterator<Item = (&Arc<str>, Held)> {
        let mut rest = &self.list[self.list.partition_point(|(name, _)| *name < first)..];
        let changes = self.changes.range(first..).map(Some);
        changes.chain([None]).flat_map(move |change| {
            let mut unchanged = rest;
            if let Some((name, _)) = change {
                (unchanged, rest) = rest.split_at(rest.partition_point(|(other, _)| other < name));
                if rest.first().is_some_and(|(replaced, _)| replaced == name) {
                    rest = &rest[1..];
                }
            }
            let entry = change.and_then(|(name, held)| Some((name, (*held)?)));
            let unchanged = unchanged.iter().map(|(name, held)| (name, *held));
            unchanged.chain(entry)
        })
    }

    /// Moves to a closer list if it is time to. A new one has the strings of `resources` for names.
    pub fn compact(&mut self, common: &CommonList, resources: &ByName<Rope>) {
        let most_changes = self.len / ENTRIES_FOR_EACH_CHANGE;
        if self.changes.len() <= most_changes {
            return;
        }
        let mut common = common.lock();
        if let Some(list) = common.upgrade()
            && let Some(changes) = self.changes_from(&list, most_changes / 2)
        {
            (self.list, self.changes) = (list, changes);
            return;
        }
        let mut own = Vec::with_capacity(self.len);
        for (name, held) in self.iter() {
            let shared = resources.get_key(name);
            own.push((shared.unwrap_or(name).clone(), held));
        }
        (self.list, self.changes) = (Arc::new(own), Changes::new());
        *common = Arc::downgrade(&self.list);
    }

    /// `None` if there are more than `most`.
    fn changes_from(&self, list: &[Entry], most: usize) -> Option<Changes> {
        let (mut changes, mut listed) = (Changes::new(), list.iter().peekable());
        for (name, held) in self.iter() {
            while let Some((gone, _)) = listed.next_if(|(other, _)| other < name) {
                changes.insert(gone.clone(), None);
            }
            let same_name = listed.next_if(|(other, _)| other == name);
            if same_name.is_none_or(|(_, other)| *other != held) {
                changes.insert(name.clone(), Some(held));
            }
            if changes.len() > most {
                return None;
            }
        }
        changes.extend(listed.map(|(gone, _)| (gone.clone(), None)));
        (changes.len() <= most).then_some(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(index: u64) -> Arc<str> {
        format!("resource{index}").into()
    }

    #[test]
    fn streams_that_share_a_list_each_read_as_a_map_of_their_own() {
        for seed in 0..8 {
            let (mut dice, common) = (fastrand::Rng::with_seed(seed), CommonList::default());
            let mut streams: [(HeldResources, BTreeMap<Arc<str>, Held>); 3] = Default::default();
            for _ in 0..1500 {
                let (edited, start) = (name(dice.u64(..200)), name(dice.u64(..200)));
                let new = [
                    None,
                    Some(Held::Nothing),
                    Some(Held::Version(dice.u64(..3))),
                ];
                let new = new[dice.usize(..new.len())];
                // Each misses a few edits, so that they are alike and not equal.
                for (held, expected) in streams.iter_mut().filter(|_| dice.u8(..50) > 0) {
                    if let Some(new) = new {
                        held.insert(edited.clone(), new);
                        expected.insert(edited.clone(), new);
                    } else {
                        held.remove(&edited);
                        expected.remove(&edited);
                    }
                    held.compact(&common, &ByName::new());
                    let following = expected.range(start.clone()..);
                    let following = following.map(|(name, held)| (name, *held));
                    assert!(held.iter_from(start.clone()).eq(following), "seed {seed}");
                    assert_eq!(held.get(&edited), new);
                    assert_eq!([held.len(), held.iter().count()], [expected.len(); 2]);
                }
            }
        }
    }

    #[test]
    fn a_stream_that_reconnects_holds_what_it_names_and_shares_the_list() {
        let (common, mut first) = (CommonList::default(), HeldResources::default());
        (0..100).for_each(|index| first.insert(name(index), Held::Version(1)));
        first.compact(&common, &ByName::new());

        // It lacks two, has two more, and has other versions of two.
        let own = (2..102).map(|index| (name(index), Held::Version(1)));
        let mut own: BTreeMap<_, _> = own.collect();
        own.extend([(name(5), Held::Version(2)), (name(6), Held::Nothing)]);
        let mut second = HeldResources::default();
        let named = own.iter().map(|(name, held)| (&**name, *held));
        second.insert_all(named.collect(), &common);

        let expected = own.iter().map(|(name, held)| (name, *held));
        assert!(second.iter().eq(expected));
        assert_eq!([second.len(), second.changes.len()], [100, 6]);
        assert!(Arc::ptr_eq(&first.list, &second.list));
    }

    #[test]
    fn streams_that_hold_nearly_the_same_keep_one_list_through_changes() {
        let common = CommonList::default();
        let mut streams: [HeldResources; 2] = Default::default();
        streams[1].insert("its own".into(), Held::Nothing);
        for version in 0..3 {
            for held in &mut streams {
                (0..100).for_each(|index| held.insert(name(index), Held::Version(version)));
                held.compact(&common, &ByName::new());
            }
            assert!(Arc::ptr_eq(&streams[0].list, &streams[1].list));
            assert_eq!(streams.each_ref().map(|held| held.changes.len()), [0, 1]);
        }
    }
}
