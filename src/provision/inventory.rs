//! The watched objects that carry a proxy's identity labels, by proxy.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::observed::{self, Observed};
use crate::{
    api::{Kind, ObjectKey},
    model::ProxyId,
};

#[derive(Default)]
pub struct Inventory {
    /// Sorted by kind and key.
    by_proxy: HashMap<ProxyId, Vec<Arc<Observed>>>,
    proxy_of: HashMap<(Kind, ObjectKey), ProxyId>,
}

#[derive(PartialEq)]
struct Item {
    proxy: ProxyId,
    object: Arc<Observed>,
}

impl Inventory {
    /// Returns the proxies for which something changed.
    pub fn put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
        installation_id: &str,
    ) -> Vec<ProxyId> {
        let new = object.and_then(|object| {
            Some(Item {
                proxy: ProxyId::of(object)?,
                object: Arc::new(Observed::of(kind, key, object, installation_id)),
            })
        });
        let old = self.remove(kind, key);
        let mut changed = Vec::new();
        if old != new {
            for item in [&old, &new].into_iter().flatten() {
                changed.push(item.proxy.clone());
            }
            changed.dedup();
        }
        if let Some(item) = new {
            self.insert(item);
        }
        changed
    }

    fn remove(&mut self, kind: Kind, key: &ObjectKey) -> Option<Item> {
        let proxy = self.proxy_of.remove(&(kind, key.clone()))?;
        let objects = self.by_proxy.get_mut(&proxy)?;
        let index = objects
            .iter()
            .position(|object| object.kind == kind && object.key == *key)?;
        let object = objects.remove(index);
        if objects.is_empty() {
            self.by_proxy.remove(&proxy);
        }
        Some(Item { proxy, object })
    }

    fn insert(&mut self, Item { proxy, object }: Item) {
        // A clone of the ID that is already held shares its memory.
        let proxy = match self.by_proxy.get_key_value(&proxy) {
            Some((held, _)) => held.clone(),
            None => proxy,
        };
        self.proxy_of
            .insert((object.kind, object.key.clone()), proxy.clone());
        let objects = self.by_proxy.entry(proxy).or_default();
        let index =
            objects.partition_point(|other| (other.kind, &other.key) < (object.kind, &object.key));
        objects.insert(index, object);
    }

    pub fn of(&self, id: &ProxyId) -> &[Arc<Observed>] {
        self.by_proxy.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, kind: Kind, key: &ObjectKey) -> Option<(&ProxyId, &Observed)> {
        let id = self.proxy_of.get(&(kind, key.clone()))?;
        Some((id, observed::find(self.of(id), kind, key)?))
    }

    pub fn proxies(&self) -> impl Iterator<Item = &ProxyId> {
        self.by_proxy.keys()
    }
}
