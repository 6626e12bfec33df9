//! When a Gateway may leave the proxy that serves it, as it joins or leaves a fleet.
//!
//! Both proxies serve it meanwhile. The move is one write: it goes from the old proxy's record.

use std::sync::Arc;

use super::{
    provisioning::health,
    queue::Outcome,
    state::{Shared, State},
};
use crate::{
    api::ObjectKey,
    model::{Frame, Problem, ProxyId, Recreate, keys},
    provision::{Record, Retirement},
    resolve::{Member, Ownership},
};

const RECHECK: Outcome = Outcome::After(std::time::Duration::from_secs(2));

fn is_working(state: &State, id: &ProxyId) -> bool {
    let health = health(state, id);
    health.ready_pods > 0 && !health.addresses.is_empty()
}

/// Why a Gateway that is moving has to stay with its old proxy for now.
pub fn obstacle(shared: &Shared, state: &State, member: &Member) -> Option<Problem> {
    let (from, key) = (member.leaving.as_ref()?, &member.gateway.meta.key);
    let waiting = |what: &str| Some(Problem::new("Moving", format!("the old proxy serves on until proxy {} can: {what}", member.proxy)));
    let (Some(old), Some(new), Some(record)) = (state.engine.proxy(from), state.engine.proxy(&member.proxy), state.records.get(from))
    else {
        return waiting("it does not exist yet");
    };
    for listener in old.frame.listeners.iter().filter(|listener| listener.gateway == *key && listener.is_serving()) {
        let twin = new.frame.listeners.iter().find(|twin| twin.id == listener.id);
        if !twin.is_some_and(|twin| twin.is_serving()) {
            let why = twin.and_then(|twin| twin.refusal.as_ref()).map_or("not served yet", |problem| &problem.message);
            return waiting(&format!("listener {}: {why}", listener.spec.name));
        }
    }
    let Some(report) = state.progress.get(&member.proxy).and_then(|progress| progress.report_on(&new.frame)) else {
        return waiting("it is being provisioned");
    };
    if let Some(problem) = report.problems.first() {
        return waiting(&problem.message);
    }
    let successor = health(state, &member.proxy);
    if !is_working(state, &member.proxy) {
        return waiting(successor.rollout.as_ref().map_or("it needs a ready pod and an address", |problem| &problem.message));
    }
    let asked = member.gateway.meta.annotations.get(keys::RECREATE).map(|value| Recreate::read(value));
    let policy = record.policy(&shared.installation, asked.or(old.frame.blueprint.recreate));
    (policy != Recreate::Always).then(|| {
        let (to, addresses) = (&member.proxy, successor.addresses.join(", "));
        let change = format!("mergeGateways: moving to proxy {to} changes the address to {addresses}");
        Problem::new("RecreateHeld", format!("{change}, and {} is {policy:?}", keys::RECREATE))
    })
}

fn members<'a>(state: &'a State, frame: &'a Frame) -> impl Iterator<Item = &'a Member> {
    frame.gateways().filter_map(|gateway| state.engine.member(&gateway.meta.key))
}

/// The UIDs for a proxy's record. A Gateway on its way in is not among them, so a move that is
/// called off leaves nothing to undo.
pub fn held_by(shared: &Shared, state: &State, frame: &Frame) -> Arc<[Box<str>]> {
    let stays = |member: &&Member| match &member.leaving {
        Some(old) => *old == frame.blueprint.id && obstacle(shared, state, member).is_some(),
        None => true,
    };
    let mut uids: Vec<_> = members(state, frame).filter(stays).map(|member| member.gateway.meta.uid.clone()).collect();
    uids.sort();
    uids.into()
}

/// The proxies that wait for this one.
pub fn predecessors<'a>(state: &'a State, frame: &'a Frame) -> impl Iterator<Item = &'a ProxyId> {
    members(state, frame).filter_map(|member| member.leaving.as_ref()).filter(|old| **old != frame.blueprint.id)
}

/// Whether a proxy that is in the model no more may go. `Err` is the outcome if not.
pub fn retirement(state: &State, record: &Record) -> Result<Retirement, Outcome> {
    let id = &record.proxy;
    let gateways: Vec<&ObjectKey> = match id {
        ProxyId::Gateway(key) => vec![key],
        ProxyId::Fleet(class) => state.engine.gateways_of(class).collect(),
    };
    let mut why = Retirement::Abandoned;
    for gateway in gateways {
        match state.engine.ownership(gateway) {
            Ownership::Gone | Ownership::Theirs => {}
            Ownership::Unknown => return Err(Outcome::Done),
            Ownership::Ours(member) => {
                let class = state.engine.class(&ObjectKey::global(&member.gateway.spec.gateway_class_name));
                // Without the record, nothing says that this Gateway has moved, or was never here.
                let has_left = record.stored.is_some() || is_working(state, &member.proxy);
                if member.proxies().any(|proxy| proxy == id) || !has_left || !class.is_some_and(|accepted| accepted.status) {
                    return Err(RECHECK);
                }
                why = Retirement::Succeeded;
            }
        }
    }
    Ok(why)
}
