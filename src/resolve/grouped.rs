//! Objects that are looked up by the object that they belong to.

use indexmap::IndexMap;

use crate::api::ObjectKey;

pub struct Grouped<T> {
    /// Each is sorted by key.
    groups: IndexMap<ObjectKey, Vec<(ObjectKey, T)>>,
    group_of: IndexMap<ObjectKey, ObjectKey>,
}

impl<T> Default for Grouped<T> {
    fn default() -> Self {
        Self {
            groups: IndexMap::new(),
            group_of: IndexMap::new(),
        }
    }
}

impl<T: PartialEq> Grouped<T> {
    pub fn members(&self, group: &ObjectKey) -> impl Iterator<Item = &T> + use<'_, T> {
        self.groups
            .get(group)
            .into_iter()
            .flatten()
            .map(|(_, member)| member)
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&T> {
        let members = self.groups.get(self.group_of.get(key)?)?;
        let place = members.binary_search_by(|(other, _)| other.cmp(key));
        Some(&members[place.ok()?].1)
    }

    pub fn group_of(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.group_of.get(key)
    }

    /// Returns the groups that changed.
    pub fn put(&mut self, key: &ObjectKey, new: Option<(ObjectKey, T)>) -> Vec<ObjectKey> {
        let old = self.remove(key);
        let mut changed = Vec::new();
        if old != new {
            changed.extend(old.iter().chain(&new).map(|(group, _)| group.clone()));
        }
        if let Some((group, member)) = new {
            self.group_of.insert(key.clone(), group.clone());
            let members = self
                .groups
                .entry(group)
                .or_insert_with(|| Vec::with_capacity(1));
            let index = members.partition_point(|(other, _)| other < key);
            members.insert(index, (key.clone(), member));
        }
        changed
    }

    /// Returns the object with its group.
    fn remove(&mut self, key: &ObjectKey) -> Option<(ObjectKey, T)> {
        let group = self.group_of.swap_remove(key)?;
        let members = self.groups.get_mut(&group)?;
        let index = members.binary_search_by_key(&key, |(key, _)| key).ok()?;
        let (_, member) = members.remove(index);
        if members.is_empty() {
            self.groups.swap_remove(&group);
        }
        Some((group, member))
    }
}
