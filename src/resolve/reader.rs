//! A unit's view of the store. It notes every read, and collects what the unit says about other objects.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    dependencies::{Input, Token},
    store::{Fetched, Store},
};
use crate::{
    api::{
        Kind, ObjectKey,
        gateway::{GrantEntry, Namespaces},
        policy::Policy,
    },
    flags::Installation,
    model::{Condition, Problem, reason},
};

/// What a policy's or an EnvoyProxy's status should say about one of its users.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub subject: (Kind, ObjectKey),
    pub ancestor: (Kind, ObjectKey),
    pub conditions: Vec<Condition>,
}

pub struct Reader<'a> {
    pub installation: &'a Installation,
    /// Reading it directly needs a matching [`Reader::note`].
    pub store: &'a Store,
    pub notes: Notes,
}

#[derive(Default)]
pub struct Notes {
    pub reads: BTreeSet<Token>,
    pub verdicts: Vec<Verdict>,
    /// By Gateway: what Envoy Gateway does and we do not.
    pub losses: BTreeSet<(ObjectKey, String)>,
    /// Secrets and ConfigMaps that have not been read yet. The unit's result is void until they are.
    pub awaited: Vec<(Kind, ObjectKey)>,
}

impl<'a> Reader<'a> {
    pub fn note(&mut self, input: Input) {
        self.notes.reads.insert(input.token());
    }

    pub fn judge(
        &mut self,
        subject: (Kind, &ObjectKey),
        ancestor: (Kind, &ObjectKey),
        conditions: Vec<Condition>,
    ) {
        let verdict = Verdict {
            subject: (subject.0, subject.1.clone()),
            ancestor: (ancestor.0, ancestor.1.clone()),
            conditions,
        };
        if !self.notes.verdicts.contains(&verdict) {
            self.notes.verdicts.push(verdict);
        }
    }

    pub fn lose(&mut self, gateway: &ObjectKey, what: String) {
        self.notes.losses.insert((gateway.clone(), what));
    }

    /// Words for an object that is not in the store.
    pub fn absent(&self, kind: Kind, key: &ObjectKey) -> String {
        if self.installation.watches(&key.namespace) {
            format!("{kind} {key} does not exist")
        } else {
            format!("{kind} {key} is outside the watched namespaces")
        }
    }

    pub fn material(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
    ) -> Result<&'a crate::api::backend::Material, String> {
        if !self.installation.watches(&key.namespace) || !key.has_valid_name() {
            return Err(self.absent(kind, key));
        }
        self.note(Input::Object(kind, key));
        match self
            .store
            .materials
            .get(&(kind, key.clone()))
            .and_then(Option::as_ref)
        {
            Some(Fetched::Found(material)) => Ok(material),
            Some(Fetched::Missing) => Err(self.absent(kind, key)),
            Some(Fetched::Unreadable(error)) => {
                Err(format!("{kind} {key} cannot be read: {error}"))
            }
            None => {
                self.notes.awaited.push((kind, key.clone()));
                Err(String::new())
            }
        }
    }

    /// Checks that an object of kind `from` in `namespace` may refer to `to`.
    pub fn permit(
        &mut self,
        (from, namespace): (Kind, &str),
        (kind, to): (Kind, &ObjectKey),
    ) -> Result<(), Problem> {
        if *to.namespace == *namespace {
            return Ok(());
        }
        self.note(Input::GrantsIn(&to.namespace));
        let is = |entry: &GrantEntry, kind: Kind| {
            entry.group == kind.group() && entry.kind == kind.name()
        };
        let mut grants = self
            .store
            .grants
            .range(ObjectKey::new(&to.namespace, "")..)
            .take_while(|(key, _)| key.namespace == to.namespace);
        let granted = grants.any(|(_, grant)| {
            grant
                .from
                .iter()
                .any(|entry| is(entry, from) && entry.namespace.as_deref() == Some(namespace))
                && grant.to.iter().any(|entry| {
                    is(entry, kind) && entry.name.as_deref().is_none_or(|name| *name == *to.name)
                })
        });
        match (granted, self.installation.watches(&to.namespace)) {
            (true, _) => Ok(()),
            (false, true) => Err(Problem::new(
                reason::REF_NOT_PERMITTED,
                format!("no ReferenceGrant lets a {from} in {namespace} use {kind} {to}"),
            )),
            (false, false) => Err(Problem::new(
                reason::REF_NOT_PERMITTED,
                self.absent(kind, to),
            )),
        }
    }

    /// Whether `rule`, written in the namespace `home`, admits `namespace`.
    pub fn admits(
        &mut self,
        rule: &Namespaces,
        default: &str,
        home: &str,
        namespace: &str,
    ) -> bool {
        match rule.from.as_deref().unwrap_or(default) {
            "All" => true,
            "Same" => home == namespace,
            "Selector" => {
                let key = ObjectKey::global(namespace);
                self.note(Input::Object(Kind::Namespace, &key));
                rule.selector
                    .as_ref()
                    .zip(self.store.namespaces.get(&key))
                    .is_some_and(|(selector, labels)| selector.matches(labels))
            }
            _ => false,
        }
    }

    pub fn policies_in(&mut self, namespace: &Arc<str>) -> Vec<&'a Arc<Policy>> {
        self.note(Input::PoliciesIn(namespace));
        let from = (
            ObjectKey {
                namespace: namespace.clone(),
                name: "".into(),
            },
            Kind::ALL[0],
        );
        self.store
            .policies
            .range(from..)
            .take_while(|((key, _), _)| key.namespace == *namespace)
            .map(|(_, policy)| policy)
            .collect()
    }
}
