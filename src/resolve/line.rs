//! Claims on some room, in the order of their keys. The admitted are as many of the first as fit,
//! whatever order they came in.

use std::collections::BTreeMap;

pub struct Line<K> {
    admitted: BTreeMap<K, usize>,
    refused: BTreeMap<K, usize>,
    /// By the admitted.
    pub used: usize,
}

impl<K> Default for Line<K> {
    fn default() -> Self {
        Self {
            admitted: BTreeMap::new(),
            refused: BTreeMap::new(),
            used: 0,
        }
    }
}

impl<K: Ord + Clone> Line<K> {
    pub fn is_empty(&self) -> bool {
        self.admitted.is_empty() && self.refused.is_empty()
    }

    pub fn refuses(&self, key: &K) -> bool {
        self.refused.contains_key(key)
    }

    /// [`Self::fit`] has to follow, as after [`Self::remove`].
    pub fn insert(&mut self, key: K, bytes: usize) {
        if self
            .refused
            .first_key_value()
            .is_some_and(|(first, _)| *first < key)
        {
            self.refused.insert(key, bytes);
        } else {
            self.used += bytes;
            self.admitted.insert(key, bytes);
        }
    }

    pub fn remove(&mut self, key: &K) {
        self.used -= self.admitted.remove(key).unwrap_or(0);
        self.refused.remove(key);
    }

    /// Returns the claims that this admits or refuses.
    pub fn fit(&mut self, room: usize) -> Vec<K> {
        let mut moved = Vec::new();
        while self.used > room
            && let Some((key, bytes)) = self.admitted.pop_last()
        {
            self.used -= bytes;
            moved.push(key.clone());
            self.refused.insert(key, bytes);
        }
        while let Some(first) = self.refused.first_entry()
            && self.used + first.get() <= room
        {
            let (key, bytes) = first.remove_entry();
            self.used += bytes;
            moved.push(key.clone());
            self.admitted.insert(key, bytes);
        }
        moved
    }
}
