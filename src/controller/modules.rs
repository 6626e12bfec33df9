//! Downloads the modules that policies name, and keeps each on disk for as long as one does.

mod archive;
pub mod disk;
pub mod download;
mod oci;
#[cfg(test)]
mod tests;
mod web;

use std::{
    collections::HashMap,
    fs::File,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use tokio::{sync::Semaphore, time};

use self::disk::{Disk, Stored};
use super::{outbound::Guard, state::Shared, turns::Turns};
use crate::model::{Module, ModuleSource};

/// How long start-up waits for a module. Its routes are closed until it has come.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// Between looks at whether a module is still wanted.
const IDLE: Duration = Duration::from_secs(30);
/// An edited policy keeps its old module while the new one is downloaded.
const LINGER: Duration = download::TIMEOUT;
/// A third of the time after which Envoy forgets code.
const RENEWAL: Duration = Duration::from_hours(8);

/// What this replica has, by the ID of the wish that it answers.
#[derive(Default)]
pub struct Shelf(Mutex<HashMap<String, Held>>);

struct Held {
    source: Arc<ModuleSource>,
    module: Arc<Stored>,
    since: Instant,
    /// The source itself has not given it.
    is_stand_in: bool,
}

impl Shelf {
    fn held(&self) -> MutexGuard<'_, HashMap<String, Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest.
    fn find(&self, is_it: impl Fn(&Held) -> bool) -> Option<Arc<Stored>> {
        let held = self.held();
        let found = held
            .values()
            .filter(|held| is_it(held))
            .max_by_key(|held| held.since)?;
        Some(found.module.clone())
    }

    pub fn file(&self, sha256: &str) -> Option<Arc<File>> {
        let module = self.find(|held| held.module.sha256 == sha256)?;
        Some(module.file.clone())
    }

    /// What makes a download needless. With other credentials, the server has to be asked.
    fn present(&self, wanted: &ModuleSource) -> Option<Arc<Stored>> {
        let is_it = |held: &Held| {
            let source = &held.source;
            source.name == wanted.name && source.access == wanted.access && !held.is_stand_in
        };
        self.find(is_it).filter(|_| wanted.edition.is_none())
    }

    /// What the same policy had before an edit, or before its credentials changed.
    fn earlier(&self, wanted: &ModuleSource) -> Option<Arc<Stored>> {
        self.find(|held| held.source.name == wanted.name && held.source.policy == wanted.policy)
    }

    /// A namespace's policies share one copy.
    fn keep(&self, source: &Arc<ModuleSource>, module: Arc<Stored>, is_stand_in: bool) {
        let is_same = |held: &Held| {
            held.module.sha256 == module.sha256
                && held.source.name.namespace == source.name.namespace
        };
        let held = Held {
            source: source.clone(),
            module: self.find(is_same).unwrap_or(module),
            since: Instant::now(),
            is_stand_in,
        };
        self.held().insert(source.id(), held);
    }

    /// The same wish may have come again, with a follower of its own.
    fn release(&self, source: &Arc<ModuleSource>) {
        let mut all = self.held();
        all.retain(|_, held| !Arc::ptr_eq(&held.source, source));
    }
}

pub async fn run(shared: Arc<Shared>, shelf: Arc<Shelf>) {
    let disk = Disk::new(shared.installation.limits.modules);
    let mut turns = Turns::default();
    loop {
        let new = std::mem::take(&mut shared.state().new_modules);
        turns.forget_unused();
        for source in new {
            let follower = Follower {
                shared: shared.clone(),
                shelf: shelf.clone(),
                disk: disk.clone(),
                turns: turns.of(&source.name.namespace),
                source,
            };
            tokio::spawn(follower.run());
        }
        shared.has_new_modules.notified().await;
    }
}

struct Follower {
    shared: Arc<Shared>,
    shelf: Arc<Shelf>,
    disk: Arc<Disk>,
    turns: Arc<Semaphore>,
    source: Arc<ModuleSource>,
}

impl Follower {
    async fn run(self) {
        let earlier = self.shelf.earlier(&self.source);
        if let Some(module) = self.get_with_retries(earlier).await {
            let sha256 = module.sha256.clone();
            self.shelf.keep(&self.source, module, false);
            while self.is_wanted() {
                self.answer(Ok(described(&sha256, None)));
                time::sleep(IDLE).await;
            }
        }
        time::sleep(LINGER).await;
        while self.has_the_only_copy_in_use() {
            time::sleep(IDLE).await;
        }
        self.shelf.release(&self.source);
    }

    /// `None` once it is no longer wanted. `earlier` serves while downloads fail.
    async fn get_with_retries(&self, earlier: Option<Arc<Stored>>) -> Option<Arc<Stored>> {
        let (mut pause, mut last_error) = (FIRST_RETRY, None);
        while self.is_wanted() {
            let error = match self.get_patiently().await {
                Ok(module) => return Some(module),
                Err(error) => error,
            };
            if last_error.as_ref() != Some(&error) && self.is_wanted() {
                let policy = &self.source.policy;
                tracing::warn!(policy, "cannot download a module: {error}");
            }
            last_error = Some(error.clone());
            if let Some(module) = &earlier {
                self.shelf.keep(&self.source, module.clone(), true);
                self.answer(Ok(described(&module.sha256, Some(error))));
            } else {
                self.answer(Err(error));
            }
            time::sleep(pause).await;
            pause = (pause * 2).min(LAST_RETRY);
        }
        None
    }

    async fn get_patiently(&self) -> Result<Arc<Stored>, String> {
        let mut getting = pin!(self.get());
        if let Ok(result) = time::timeout(PATIENCE, &mut getting).await {
            return result;
        }
        if !self.shared.state().is_complete {
            self.answer(Err("it is slow to come".into()));
        }
        getting.await
    }

    async fn get(&self) -> Result<Arc<Stored>, String> {
        let _turn = self.turns.acquire().await;
        if !self.is_wanted() {
            return Err("no policy names it".into());
        }
        if let Some(module) = self.shelf.present(&self.source) {
            return Ok(module);
        }
        let guard = Guard::of(&self.shared.client).await?;
        let allows = |address| guard.allows(address);
        let module = download::module(&self.source, &self.disk, &allows).await?;
        Ok(Arc::new(module))
    }

    /// An edited policy stays in force for as long as its new modules take.
    fn has_the_only_copy_in_use(&self) -> bool {
        let is_own = |held: &Held| Arc::ptr_eq(&held.source, &self.source);
        let Some(own) = self.shelf.find(is_own) else {
            return false;
        };
        let is_copy = |held: &Held| held.module.sha256 == own.sha256 && !is_own(held);
        let has_copy = self.shelf.find(is_copy).is_some();
        let state = self.shared.state();
        let mut proxies = state.engine.proxies();
        !has_copy && proxies.any(|proxy| proxy.shared.has_module(&own.sha256))
    }

    fn is_wanted(&self) -> bool {
        self.shared.state().engine.wants_module(&self.source)
    }

    fn answer(&self, answer: Result<Module, String>) {
        self.shared.state().engine.put_module(&self.source, answer);
        self.shared.dirty.notify_one();
    }
}

/// The renewal comes from the clock, so that replicas agree on it.
fn described(sha256: &str, failure: Option<String>) -> Module {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Module {
        sha256: sha256.into(),
        renewal: now.as_secs() / RENEWAL.as_secs(),
        failure,
    }
}
