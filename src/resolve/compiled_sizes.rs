//! Which of a namespace's compiled policies fit `limits.largeObjects` together. A small policy can
//! hold a copy of a large ConfigMap, and any number of them can refer to one. The oldest come first.

use std::{collections::HashMap, sync::Arc};

use super::{dependencies::CompileKey, line::Line};
use crate::{
    api::size::ORDINARY,
    limits::{Limits, Size},
    model::{Problem, SharedKey, reason},
    policy::{Compiled, Policy},
};

/// When the policy was made, and then its name.
type Seniority = (Box<str>, Arc<CompileKey>);

#[derive(Default)]
pub struct CompiledSizes {
    lines: HashMap<Arc<str>, Line<Seniority>>,
    /// Of those that have a claim.
    created: HashMap<Arc<CompileKey>, Box<str>>,
    /// Those that another's claim has admitted or refused.
    pub moved: Vec<Arc<CompileKey>>,
}

impl CompiledSizes {
    /// Gives `compiled` back, or its refusal.
    pub fn admit(
        &mut self,
        key: &Arc<CompileKey>,
        policy: &Policy,
        compiled: Compiled,
        limits: &Limits,
    ) -> Compiled {
        let bytes = copied(&compiled).saturating_sub(ORDINARY);
        let claim = (bytes > 0).then(|| (policy.created.clone(), bytes));
        if self.set(key, claim, limits) {
            return compiled;
        }
        let message = format!(
            "with what they refer to, it and the older policies of its namespace come to more than \
             {}; the installer can raise limits.largeObjects",
            limits.large_objects
        );
        Compiled::refused(
            Problem::new(reason::LIMIT_EXCEEDED, message),
            policy.if_lost,
        )
    }

    pub fn release(&mut self, key: &Arc<CompileKey>, limits: &Limits) {
        self.set(key, None, limits);
    }

    /// Returns whether the claim fits.
    fn set(
        &mut self,
        key: &Arc<CompileKey>,
        claim: Option<(Box<str>, usize)>,
        limits: &Limits,
    ) -> bool {
        let earlier = self.created.remove(key);
        if earlier.is_none() && claim.is_none() {
            return true;
        }
        let Size(limit) = limits.large_objects;
        let namespace = &key.own.object.namespace;
        let line = self.lines.entry(namespace.clone()).or_default();
        if let Some(created) = earlier {
            line.remove(&(created, key.clone()));
        }
        // One that could never fit must not hold up those after it.
        let mut fits = claim.as_ref().is_none_or(|(_, bytes)| *bytes <= limit);
        if let Some((created, bytes)) = claim.filter(|_| fits) {
            line.insert((created.clone(), key.clone()), bytes);
            self.created.insert(key.clone(), created);
        }
        let moved = line.fit(limit).into_iter().map(|(_, moved)| moved);
        self.moved.extend(moved.filter(|moved| moved != key));
        if let Some(created) = self.created.get(key) {
            fits = !line.refuses(&(created.clone(), key.clone()));
        }
        if line.is_empty() {
            self.lines.remove(namespace);
        }
        fits
    }
}

/// CA bundles do not count, since policies share them.
fn copied(compiled: &Compiled) -> usize {
    let Ok(effects) = &compiled.effects else {
        return 0;
    };
    let is_part =
        |key: &SharedKey| matches!(key, SharedKey::FilterPart { .. } | SharedKey::Limit(_));
    let parts = effects.shared.iter().filter(|shared| is_part(&shared.key));
    let on_routes = effects
        .route
        .filters
        .values()
        .map(|config| config.value.len());
    parts.map(|part| part.bytes.length()).chain(on_routes).sum()
}
