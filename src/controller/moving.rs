//! When a Gateway may leave the proxy that serves it, as it joins or leaves a fleet.
//!
//! Both proxies serve it meanwhile. The move is one write: it goes from the old proxy's record.

use std::time::Duration;

use super::state::{Shared, State};
use crate::{
    api::{Kind, ObjectKey},
    flags::Recreate,
    model::{Frame, Listener, Problem, ProxyId, Roster, keys, reason},
    provision::{Record, Retirement},
    resolve::{Member, Ownership},
};

/// How often the old proxy looks again. It waits for the new one, whose changes do not queue it.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(3);

/// Long enough for Envoy to reject a configuration, and to bring that from a standby to the leader.
const PROBATION: Duration = Duration::from_secs(5);

/// What a Gateway's new proxy lacks. `matters` picks the listeners that it has to serve.
fn shortfall(
    shared: &Shared,
    state: &State,
    member: &Member,
    matters: impl Fn(&Listener) -> bool,
) -> Option<String> {
    let id = &member.proxy;
    let gateway = &member.gateway.meta.key;
    if !matches!(member.candidate, Ok(Some(_))) {
        return Some("the Gateway's class or parameters are missing or invalid".into());
    }
    let being_provisioned = || Some("it is being provisioned".into());
    let (Some(proxy), Some(progress)) = (state.engine.proxy(id), state.progress.get(id)) else {
        return being_provisioned();
    };
    if proxy.frame.parent(Kind::Gateway, gateway).is_none() {
        return being_provisioned();
    }
    let Some(report) = progress.report_on(&proxy.frame) else {
        return being_provisioned();
    };
    for listener in &proxy.frame.listeners {
        if listener.gateway == *gateway && !listener.is_serving() && matters(listener) {
            let problem = listener.refusal.as_ref().or(listener.unresolved.as_ref());
            let why = problem.map_or("not served", |problem| &problem.message);
            return Some(format!("listener {}: {why}", listener.spec.name));
        }
    }
    if let Some(problem) = report.problems.first() {
        return Some(problem.message.clone());
    }
    if let Some(rejection) = shared.hub.rejection(id) {
        return Some(format!(
            "Envoy rejected part of its configuration: {rejection}"
        ));
    }
    let health = state.health(id);
    if health.ready_pods == 0 || health.addresses.is_empty() {
        return Some(match health.rollout {
            Some(problem) => problem.message,
            None => "it needs a ready pod and an address".into(),
        });
    }
    if progress
        .since
        .is_none_or(|since| since.elapsed() < PROBATION)
    {
        return Some("its configuration is on its way".into());
    }
    None
}

/// The recreate policy in the Gateway's own annotation.
fn annotated_policy(member: &Member) -> Option<Recreate> {
    let value = member.gateway.meta.annotations.get(keys::RECREATE)?;
    Some(Recreate::read(value))
}

/// Why a Gateway that is moving has to stay with its old proxy for now.
pub fn obstacle(shared: &Shared, state: &State, member: &Member) -> Option<Problem> {
    let from = member.leaving.as_ref()?;
    let to = &member.proxy;
    let waiting = |what: &str| {
        Some(Problem::new(
            reason::MOVING,
            format!("the old proxy serves on until proxy {to} can: {what}"),
        ))
    };
    let (Some(old), Some(record)) = (state.engine.proxy(from), state.records.get(from)) else {
        return waiting("the state of the old one is not known yet");
    };
    if old.frame.blueprint.paused {
        return waiting("the old one is paused");
    }
    let works_now = |listener: &Listener| {
        old.frame
            .listeners
            .iter()
            .any(|served| served.id == listener.id && served.is_serving())
    };
    if let Some(what) = shortfall(shared, state, member, works_now) {
        return waiting(&what);
    }
    let asked = annotated_policy(member).or(old.frame.blueprint.recreate);
    let policy = record.policy(&shared.installation, asked);
    if policy == Recreate::Always {
        return None;
    }
    let message = format!(
        "mergeGateways: moving to proxy {to} changes the address to {}, and {} is {}",
        state.health(to).addresses.join(", "),
        keys::RECREATE,
        policy,
    );
    Some(Problem::new(reason::RECREATE_HELD, message))
}

fn members<'a>(state: &'a State, frame: &'a Frame) -> impl Iterator<Item = &'a Member> {
    frame
        .gateways()
        .filter_map(|gateway| state.engine.member(&gateway.meta.key))
}

/// The Gateways for a proxy's record: all but those that may go now.
pub fn roster(shared: &Shared, state: &State, frame: &Frame) -> Roster {
    let mut held = Vec::new();
    let mut joining = Vec::new();
    for member in members(state, frame) {
        let uid = member.gateway.meta.uid.clone();
        match &member.leaving {
            Some(old) if *old != frame.blueprint.id => joining.push(uid),
            Some(_) if obstacle(shared, state, member).is_none() => {}
            _ => held.push(uid),
        }
    }
    held.sort();
    joining.sort();
    Roster {
        held: held.into(),
        joining: joining.into(),
    }
}

pub fn is_being_left(state: &State, frame: &Frame) -> bool {
    members(state, frame).any(|member| member.leaving.as_ref() == Some(&frame.blueprint.id))
}

/// What to do about a proxy that is no longer in the model.
pub enum Disposal {
    Retire(Retirement),
    /// One of its Gateways has yet to arrive at another proxy.
    AwaitMove,
    /// We cannot tell whose one of its Gateways is.
    Keep,
}

pub fn disposal(shared: &Shared, state: &State, record: &Record) -> Disposal {
    let gateways: Vec<&ObjectKey> = match &record.proxy {
        ProxyId::Gateway(key) => vec![key],
        ProxyId::Fleet(class) => state.engine.gateways_of(class).collect(),
    };
    let mut why = Retirement::Abandoned;
    for gateway in gateways {
        match state.engine.ownership(gateway) {
            Ownership::Gone | Ownership::Theirs => {}
            Ownership::Unknown => return Disposal::Keep,
            Ownership::Ours(member) if has_moved_away(shared, state, record, member) => {
                why = Retirement::Succeeded;
            }
            Ownership::Ours(_) => return Disposal::AwaitMove,
        }
    }
    Disposal::Retire(why)
}

/// Whether a Gateway of ours can do without this record's proxy.
fn has_moved_away(shared: &Shared, state: &State, record: &Record, member: &Member) -> bool {
    if member.proxies().any(|proxy| *proxy == record.proxy) {
        return false;
    }
    let class = ObjectKey::global(&member.gateway.spec.gateway_class_name);
    let is_class_accepted = state
        .engine
        .class(&class)
        .is_some_and(|accepted| accepted.status);
    if !is_class_accepted {
        return false;
    }
    if record.stored.is_some() {
        return true;
    }
    // The stored record is lost, and with it the proof that this Gateway was let go or was never
    // here. So the move has to pass its checks now.
    shortfall(shared, state, member, |_| true).is_none()
        && record.policy(&shared.installation, annotated_policy(member)) == Recreate::Always
}
