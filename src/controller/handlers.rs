//! How a watch event changes the state. Each handler takes the object's new version, or `None` for
//! its deletion.

use std::sync::Arc;

use serde_json::Value;

use super::{
    authority::Authorities,
    finalizers, provisioning,
    queue::Lane,
    reported::Reported,
    state::{CaSecret, Shared, State},
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    provision::{Memo, Record, RecordError},
};

/// An object that the model is resolved from.
pub fn on_input(shared: &Shared, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
    let mut state = shared.state();
    if kind == Kind::Node {
        if state.nodes.put(key, object) {
            for proxy in state.engine.proxies() {
                shared.report_proxy(&state, &proxy.frame.blueprint.id);
            }
        }
        return;
    }
    state.engine.put(kind, key, object);
    if kind == Kind::GatewayClass {
        if object.is_some_and(finalizers::is_on) {
            state.finalized_classes.insert(key.clone());
        } else {
            state.finalized_classes.remove(key);
        }
    }
    if Reported::is_kept_for(kind) {
        let subject = (kind, key.clone());
        if let Some(object) = object {
            state
                .reported
                .entry(subject.clone())
                .or_default()
                .observe(object);
            // Someone may have changed the status alone, which the engine does not see.
            shared.report_unless_foreign(&state, subject);
        } else {
            state.reported.swap_remove(&subject);
        }
    }
    shared.dirty.notify_one();
}

/// An object that may be part of a proxy.
pub fn on_generated(shared: &Shared, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
    let mut state = shared.state();
    let fingerprint = |state: &State| {
        let (_, observed) = state.inventory.find(kind, key)?;
        Some(observed.fingerprint)
    };
    let before = fingerprint(&state);
    let changed = state
        .inventory
        .put(kind, key, object, &shared.installation.id());
    let needs_healing =
        Kind::GENERATED.contains(&kind) && before.is_some() && before != fingerprint(&state);
    let lane = if needs_healing {
        Lane::Urgent
    } else {
        Lane::Normal
    };
    for id in changed {
        if kind == Kind::Pod {
            shared.hub.wake(&id);
        }
        shared.provisioning.push(id, lane);
    }
    if kind == Kind::Pod && object.is_none() && state.engine.forget_witness(key) {
        state.hold_rejections();
        shared.dirty.notify_one();
    }
    if kind == Kind::ServiceAccount && object.is_none() {
        revisit_users_of(shared, &mut state, key);
    }
}

/// Proxies other than a deleted ServiceAccount's own may have been borrowing it.
fn revisit_users_of(shared: &Shared, state: &mut State, account: &ObjectKey) {
    for record in state.records.values() {
        if record.service_accounts.contains(account) {
            let id = &record.proxy;
            state.progress.entry(id.clone()).or_default().memo = Memo::default();
            shared.provisioning.push(id.clone(), Lane::Urgent);
        }
    }
}

/// A Secret or ConfigMap, of which the watch shows only the metadata.
pub fn on_material(shared: &Shared, kind: Kind, key: &ObjectKey) {
    let mut state = shared.state();
    if kind == Kind::Secret && *key.namespace == *shared.installation.namespace {
        state.changed_secrets.insert(key.name.clone());
    }
    if state.engine.refers_to(kind, key) {
        shared.fetching.push((kind, key.clone()), Lane::Normal);
    }
}

/// The ConfigMap that holds a proxy's record.
pub fn on_record(shared: &Shared, key: &ObjectKey, object: Option<&Value>) {
    let mut state = shared.state();
    let Some(object) = object else {
        on_lost_record(shared, &mut state, key);
        return;
    };
    match Record::decode(object, |spec| state.engine.settings(spec)) {
        Ok(record) => {
            let is_in_its_place = Record::key(&shared.installation, &record.proxy) == *key;
            if is_in_its_place && is_newer_than_known(&state, &record) {
                state.newer_records.remove(&record.proxy);
                shared.keep_record(&mut state, &record);
                shared.provisioning.push(record.proxy, Lane::Normal);
            }
        }
        Err(RecordError::Newer(id)) => {
            state.record_owners.insert(key.name.clone(), id.clone());
            state.newer_records.insert(id.clone());
            shared.provisioning.push(id, Lane::Normal);
        }
        Err(RecordError::Damaged) => on_lost_record(shared, &mut state, key),
    }
}

/// The watch may be behind our own writes.
fn is_newer_than_known(state: &State, record: &Record) -> bool {
    let version = |record: &Record| record.stored.as_ref().map(|(_, version)| *version);
    let known = state.records.get(&record.proxy);
    known.is_none_or(|known| version(known) < version(record))
}

/// What we remember is written back, if its proxy is still wanted.
fn on_lost_record(shared: &Shared, state: &mut State, key: &ObjectKey) {
    let Some(id) = state.record_owners.get(&key.name).cloned() else {
        return;
    };
    state.newer_records.remove(&id);
    if let Some(record) = state.records.get_mut(&id) {
        Arc::make_mut(record).stored = None;
    }
    shared.provisioning.push(id, Lane::Normal);
}

/// A deleted or damaged CA Secret changes nothing in memory, so the leader writes the same CA back.
pub fn on_ca_secret(shared: &Shared, secret: Option<&Value>) {
    let stored = secret.map(Authorities::decode).unwrap_or_default();
    let mut state = shared.state();
    state.ca_secret = secret.map(|secret| CaSecret {
        resource_version: Metadata::of(secret).version().into(),
        is_intact: !stored.is_empty(),
    });
    if !stored.is_empty() && stored != state.authorities {
        state.authorities = stored;
        provisioning::revisit_all(shared, &state);
    }
    shared.trust_changed.notify_one();
}
