//! Which of a namespace's routes fit the size that they may expand to together. The oldest come
//! first, so a new route never pushes out one that serves.

use std::{collections::HashMap, sync::Arc};

use super::{ledger::Subject, line::Line};
use crate::{
    api::{Kind, Meta},
    limits::{Limits, Size},
};

/// Each has room of its own. A claim depends only on the answers to earlier purposes, so answers
/// cannot go round in a circle.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Routes,
    /// What closes a protected route that is refused.
    StandIns,
    /// A wildcard's routes under narrower hostnames.
    Copies,
    CopiedStandIns,
}

impl Purpose {
    const ALL: [Self; 4] = [
        Self::Routes,
        Self::StandIns,
        Self::Copies,
        Self::CopiedStandIns,
    ];
}

/// When a route was made, and then its name.
type Seniority = (Arc<str>, Subject);

#[derive(Default)]
pub struct Quotas {
    lines: HashMap<(Purpose, Arc<str>), Line<Seniority>>,
    /// When each route that may have claims was made.
    created: HashMap<Subject, Arc<str>>,
    /// The routes that another's claim has admitted or refused.
    pub moved: Vec<Subject>,
}

impl Quotas {
    /// Gives up the claims of a route that is gone, or that was deleted and made again.
    pub fn follow(&mut self, route: &Subject, latest: Option<&Meta>, limits: &Limits) {
        let created = self.created.get(route).map(AsRef::as_ref);
        if created != latest.map(|meta| &*meta.created) {
            self.release(route, limits);
        }
    }

    pub fn release(&mut self, route: &Subject, limits: &Limits) {
        if let Some(created) = self.created.remove(route) {
            for purpose in Purpose::ALL {
                self.set(purpose, &(created.clone(), route.clone()), 0, limits);
            }
        }
    }

    /// Makes or changes a claim. Returns whether it fits.
    pub fn claim(
        &mut self,
        purpose: Purpose,
        (kind, meta): (Kind, &Meta),
        bytes: usize,
        limits: &Limits,
    ) -> bool {
        let route = (kind, meta.key.clone());
        let created = self.created.entry(route.clone());
        let created = created.or_insert_with(|| (*meta.created).into()).clone();
        self.set(purpose, &(created, route), bytes, limits)
    }

    fn set(&mut self, purpose: Purpose, own: &Seniority, bytes: usize, limits: &Limits) -> bool {
        let Size(limit) = limits.namespace_size;
        let (_, (_, key)) = own;
        let place = (purpose, key.namespace.clone());
        let line = self.lines.entry(place.clone()).or_default();
        line.remove(own);
        // One that could never fit must not hold up those after it.
        if (1..=limit).contains(&bytes) {
            line.insert(own.clone(), bytes);
        }
        let others = line.fit(limit).into_iter().filter(|moved| moved != own);
        self.moved.extend(others.map(|(_, route)| route));
        let fits = bytes <= limit && !line.refuses(own);
        if line.is_empty() {
            self.lines.remove(&place);
        }
        fits
    }
}
