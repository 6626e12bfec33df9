//! A namespace's lookups take turns. Each takes a thread or a socket, and a tenant's server can make
//! it last.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Semaphore;

const AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Turns(HashMap<Arc<str>, Arc<Semaphore>>);

impl Turns {
    pub fn of(&mut self, namespace: &Arc<str>) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(AT_ONCE));
        self.0.entry(namespace.clone()).or_insert_with(new).clone()
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, turns| Arc::strong_count(turns) > 1);
    }
}
