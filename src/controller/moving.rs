//! When a Gateway may leave the proxy that serves it, as it joins or leaves a fleet.
//!
//! Both proxies serve it meanwhile. The move is one write: it goes from the old proxy's record.

use std::time::Duration;

use super::{
    provisioning::health,
    queue::Outcome,
    state::{Shared, State},
};
use crate::{
    api::ObjectKey,
    flags::Recreate,
    model::{Frame, Listener, Problem, ProxyId, Roster, keys, reason},
    provision::{Record, Retirement},
    resolve::{Member, Ownership},
};

/// What a proxy waits for here is another proxy's doing, which does not wake it.
pub const RECHECK: Outcome = Outcome::After(Duration::from_secs(3));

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
    if !matches!(member.candidate, Ok(Some(_))) {
        return Some("the Gateway's class or parameters are missing or invalid".into());
    }
    let tried = state
        .engine
        .proxy(id)
        .zip(state.progress.get(id))
        .filter(|(proxy, _)| {
            proxy
                .frame
                .gateways()
                .any(|gateway| gateway.meta.key == member.gateway.meta.key)
        });
    let Some((proxy, progress, report)) = tried
        .and_then(|(proxy, progress)| Some((proxy, progress, progress.report_on(&proxy.frame)?)))
    else {
        return Some("it is being provisioned".into());
    };
    let mut listeners = proxy
        .frame
        .listeners
        .iter()
        .filter(|listener| listener.gateway == member.gateway.meta.key);
    if let Some(listener) = listeners.find(|listener| !listener.is_serving() && matters(listener)) {
        let problem = listener.refusal.as_ref().or(listener.unresolved.as_ref());
        return Some(format!(
            "listener {}: {}",
            listener.spec.name,
            problem.map_or("not served", |problem| &problem.message)
        ));
    }
    let health = health(state, id);
    if let Some(problem) = report.problems.first() {
        Some(problem.message.clone())
    } else if let Some(rejection) = shared.hub.rejection(id) {
        Some(format!(
            "Envoy rejected part of its configuration: {rejection}"
        ))
    } else if health.ready_pods == 0 || health.addresses.is_empty() {
        Some(
            health
                .rollout
                .map_or("it needs a ready pod and an address".into(), |problem| {
                    problem.message
                }),
        )
    } else {
        progress
            .since
            .is_none_or(|since| since.elapsed() < PROBATION)
            .then(|| "its configuration is on its way".into())
    }
}

fn asked_by(member: &Member) -> Option<Recreate> {
    member
        .gateway
        .meta
        .annotations
        .get(keys::RECREATE)
        .map(|value| Recreate::read(value))
}

/// Why a Gateway that is moving has to stay with its old proxy for now.
pub fn obstacle(shared: &Shared, state: &State, member: &Member) -> Option<Problem> {
    let (from, to) = (member.leaving.as_ref()?, &member.proxy);
    let waiting = |what: &str| {
        Some(Problem::new(
            reason::MOVING,
            format!("the old proxy serves on until proxy {to} can: {what}"),
        ))
    };
    let Some((old, record)) = state
        .engine
        .proxy(from)
        .zip(state.records.get(from))
        .filter(|(old, _)| !old.frame.blueprint.paused)
    else {
        return waiting("the old one is paused");
    };
    let works_now = |listener: &Listener| {
        old.frame
            .listeners
            .iter()
            .any(|twin| twin.id == listener.id && twin.is_serving())
    };
    if let Some(what) = shortfall(shared, state, member, works_now) {
        return waiting(&what);
    }
    let policy = record.policy(
        &shared.installation,
        asked_by(member).or(old.frame.blueprint.recreate),
    );
    (policy != Recreate::Always).then(|| {
        let change = format!(
            "mergeGateways: moving to proxy {to} changes the address to {}",
            health(state, to).addresses.join(", ")
        );
        Problem::new(
            reason::RECREATE_HELD,
            format!("{change}, and {} is {policy:?}", keys::RECREATE),
        )
    })
}

fn members<'a>(state: &'a State, frame: &'a Frame) -> impl Iterator<Item = &'a Member> {
    frame
        .gateways()
        .filter_map(|gateway| state.engine.member(&gateway.meta.key))
}

/// The Gateways for a proxy's record: all but those that may go now.
pub fn roster(shared: &Shared, state: &State, frame: &Frame) -> Roster {
    let (mut held, mut joining) = (Vec::new(), Vec::new());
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

/// Whether a proxy that is in the model no more may go. `Err` is the outcome if not.
pub fn retirement(shared: &Shared, state: &State, record: &Record) -> Result<Retirement, Outcome> {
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
                let class = state
                    .engine
                    .class(&ObjectKey::global(&member.gateway.spec.gateway_class_name));
                // Without the record, nothing says that this Gateway was let go, or was never here.
                let may_leave = || {
                    shortfall(shared, state, member, |_| true).is_none()
                        && record.policy(&shared.installation, asked_by(member)) == Recreate::Always
                };
                let has_left = member.proxies().all(|proxy| proxy != id)
                    && (record.stored.is_some() || may_leave());
                if !has_left || !class.is_some_and(|accepted| accepted.status) {
                    return Err(RECHECK);
                }
                why = Retirement::Succeeded;
            }
        }
    }
    Ok(why)
}
