//! What Envoy has rejected, for each proxy. An entry lasts for as long as some unit finds its
//! content in an object, so a mended or deleted object clears it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    dependencies::{Input, Token},
    ledger::Subject,
};
use crate::{
    api::ObjectKey,
    model::{Culprit, ProxyId, Rejection, reason},
    policy::{Compiled, Restriction},
};

pub struct SetAside {
    pub proxy: ProxyId,
    /// Whose Envoy rejected it. Another pod's may differ, so the entry goes with this one.
    pub witness: ObjectKey,
    pub rejection: Rejection,
    /// The units that apply it note this.
    pub token: Token,
    /// What a policy with the culprit in it becomes, for each way to be lost.
    as_policy: [Compiled; 5],
}

impl SetAside {
    pub fn as_policy(&self, if_lost: Restriction) -> &Compiled {
        let [skipped, guarding, validating, both, denying] = &self.as_policy;
        match if_lost {
            Restriction::None => skipped,
            Restriction::Guards => guarding,
            Restriction::Validates { also_guards: false } => validating,
            Restriction::Validates { also_guards: true } => both,
            Restriction::Enforced | Restriction::Denies => denying,
        }
    }

    /// `None` if it is not one route's own.
    pub fn route(&self) -> Option<Subject> {
        match &self.rejection.culprit {
            Culprit::Matches(rule) | Culprit::Action(rule) => {
                Some((rule.binding.kind, rule.binding.route_key().clone()))
            }
            _ => None,
        }
    }
}

/// One proxy's, by [`SetAside::route`].
pub type OfProxy = BTreeMap<Option<Subject>, Vec<Arc<SetAside>>>;

#[derive(Default)]
pub struct Rejections {
    by_token: HashMap<Token, Arc<SetAside>>,
    by_proxy: HashMap<ProxyId, OfProxy>,
    last_number: u64,
}

impl Rejections {
    pub fn of(&self, proxy: &ProxyId) -> Option<&OfProxy> {
        self.by_proxy.get(proxy)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<SetAside>> {
        self.by_token.values()
    }

    /// Of the entries with one culprit, units apply only the first.
    pub fn insert(
        &mut self,
        proxy: &ProxyId,
        witness: &ObjectKey,
        rejection: Rejection,
    ) -> Arc<SetAside> {
        self.last_number += 1;
        let what = match rejection.culprit {
            Culprit::BackendTls(_) | Culprit::Ca(_) => "its Service's BackendTLSPolicy",
            _ => "it",
        };
        let problem = rejection.problem(reason::INVALID, what).at("spec");
        let entry = Arc::new(SetAside {
            proxy: proxy.clone(),
            witness: witness.clone(),
            rejection,
            token: Input::Rejection(self.last_number).token(),
            as_policy: [
                Restriction::None,
                Restriction::Guards,
                Restriction::Validates { also_guards: false },
                Restriction::Validates { also_guards: true },
                Restriction::Denies,
            ]
            .map(|restriction| Compiled::refused(problem.clone(), restriction)),
        });
        self.by_token.insert(entry.token, entry.clone());
        let of_proxy = self.by_proxy.entry(proxy.clone()).or_default();
        of_proxy
            .entry(entry.route())
            .or_default()
            .push(entry.clone());
        entry
    }

    /// Does nothing if the token is not an entry's.
    pub fn remove(&mut self, token: Token) {
        let Some(entry) = self.by_token.remove(&token) else {
            return;
        };
        let of_proxy = self.by_proxy.entry(entry.proxy.clone()).or_default();
        let peers = of_proxy.entry(entry.route()).or_default();
        peers.retain(|peer| peer.token != token);
        if peers.is_empty() {
            of_proxy.remove(&entry.route());
        }
        if of_proxy.is_empty() {
            self.by_proxy.remove(&entry.proxy);
        }
    }
}
