//! The status of GatewayClasses, Gateways and ListenerSets. Each function returns the fields to
//! write.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{
    conditions::{self, Stamp, Stored},
    features,
};
use crate::{
    api::{GATEWAY_GROUP, Kind},
    json::items,
    model::{Condition, Listener, Parent, Problem, Proxy, reason},
};

/// Gateway API's limit on `status.addresses`.
const MAX_ADDRESSES: usize = 16;

/// How the proxy is doing, beyond what its model says.
#[derive(Default, PartialEq)]
pub struct Situation {
    pub ready_pods: usize,
    pub addresses: Vec<String>,
    /// Why the objects are not as wanted, the most pressing first.
    pub problems: Vec<Problem>,
    /// Overrides Accepted.
    pub refusal: Option<Problem>,
    /// Envoy's reason for rejecting its configuration.
    pub rejection: Option<String>,
}

pub fn class(accepted: &Condition, old: &Value, stamp: Stamp) -> Value {
    let features: Vec<_> = features::SUPPORTED
        .iter()
        .map(|name| json!({ "name": name }))
        .collect();
    json!({
        "conditions": conditions::merge(&old["conditions"], std::slice::from_ref(accepted), stamp),
        "supportedFeatures": features,
    })
}

/// For an object whose status has nothing else of ours.
pub(crate) fn only_conditions(own: &[Condition], old: &Value, stamp: Stamp) -> Value {
    json!({ "conditions": conditions::merge(&old["conditions"], own, stamp) })
}

pub fn gateway(
    proxy: &Proxy,
    gateway: &Parent,
    situation: &Situation,
    old: &Value,
    now: &str,
) -> Value {
    let stamp = Stamp {
        generation: gateway.meta.generation,
        now,
    };
    let own = gateway_conditions(proxy, gateway, situation);
    let attached_sets = proxy.frame.parents.iter().filter(|set| {
        set.kind == Kind::ListenerSet && set.gateway == gateway.gateway && set.refusal.is_none()
    });
    let mut status = json!({
        "conditions": conditions::merge(&old["conditions"], &own, stamp),
        "listeners": listeners(proxy, gateway, situation, old, stamp),
        "attachedListenerSets": attached_sets.count(),
    });
    // The last addresses stay until there are new ones: external-dns deletes its records otherwise.
    if !situation.addresses.is_empty() {
        let addresses = situation.addresses.iter().take(MAX_ADDRESSES);
        status["addresses"] = addresses.map(|value| address(value)).collect();
    }
    status
}

fn address(value: &str) -> Value {
    let r#type = if value.parse::<IpAddr>().is_ok() {
        "IPAddress"
    } else {
        "Hostname"
    };
    json!({ "type": r#type, "value": value })
}

fn gateway_conditions(proxy: &Proxy, gateway: &Parent, situation: &Situation) -> Vec<Condition> {
    let mut all = gateway.conditions.clone();
    let is_accepted =
        |condition: &&mut Condition| condition.r#type == Condition::ACCEPTED && condition.status;
    if let Some(refusal) = &situation.refusal
        && let Some(accepted) = all.iter_mut().find(is_accepted)
    {
        *accepted = Condition::new(Condition::ACCEPTED, false, refusal.clone());
    }
    all.push(Condition::unless(
        Condition::PROGRAMMED,
        why_not_programmed(proxy, gateway, situation),
    ));
    if proxy.frame.settings.is_some() {
        all.push(Condition::unless(
            Condition::PROVISIONED,
            why_not_provisioned(situation),
        ));
    }
    all
}

fn why_not_programmed(proxy: &Proxy, gateway: &Parent, situation: &Situation) -> Option<Problem> {
    if proxy.frame.settings.is_none() || proxy.frame.listeners_of(gateway).next().is_none() {
        return Some(Problem::new(reason::INVALID, "the Gateway is not accepted"));
    }
    if let Some(rejection) = &situation.rejection {
        let message = format!("Envoy rejected part of its configuration: {rejection}");
        return Some(Problem::new(reason::INVALID, message));
    }
    let is_assigned = |wanted: IpAddr| {
        situation
            .addresses
            .iter()
            .any(|address| address.parse() == Ok(wanted))
    };
    if let Some(missing) = gateway
        .addresses
        .iter()
        .find(|wanted| !is_assigned(**wanted))
    {
        let message = format!("the Service has not been given {missing}");
        return Some(Problem::new(reason::ADDRESS_NOT_USABLE, message).at("spec.addresses"));
    }
    let with_cause = |symptom: &str| match situation.problems.first() {
        Some(cause) => format!("{symptom}: {}", cause.message),
        None => symptom.to_owned(),
    };
    if situation.ready_pods == 0 {
        return Some(Problem::new(
            reason::NO_RESOURCES,
            with_cause("no proxy pod is ready"),
        ));
    }
    if situation.addresses.is_empty() {
        return Some(Problem::new(
            reason::ADDRESS_NOT_ASSIGNED,
            with_cause("the Service has no address"),
        ));
    }
    None
}

/// The reason of the most pressing problem, with the messages of all.
fn why_not_provisioned(situation: &Situation) -> Option<Problem> {
    let problems: Vec<_> = situation
        .refusal
        .iter()
        .chain(&situation.problems)
        .collect();
    let messages: Vec<_> = problems
        .iter()
        .map(|problem| problem.message.as_str())
        .collect();
    Some(Problem::new(problems.first()?.reason, messages.join("; ")))
}

pub fn listener_set(
    proxy: &Proxy,
    set: &Parent,
    situation: &Situation,
    old: &Value,
    now: &str,
) -> Value {
    let stamp = Stamp {
        generation: set.meta.generation,
        now,
    };
    let own = listener_set_conditions(proxy, set, situation);
    json!({
        "conditions": conditions::merge(&old["conditions"], &own, stamp),
        "listeners": listeners(proxy, set, situation, old, stamp),
    })
}

fn listener_set_conditions(proxy: &Proxy, set: &Parent, situation: &Situation) -> Vec<Condition> {
    if set.refusal.is_none() && proxy.frame.settings.is_none() {
        let message = format!("Gateway {} is not accepted", set.gateway);
        let problem = Problem::new(reason::PARENT_NOT_ACCEPTED, message);
        return vec![
            Condition::new(Condition::ACCEPTED, false, problem.clone()),
            Condition::new(Condition::PROGRAMMED, false, problem),
        ];
    }
    let pending = proxy
        .frame
        .parent(Kind::Gateway, &set.gateway)
        .and_then(|gateway| why_not_programmed(proxy, gateway, situation))
        .map(|problem| Problem::new(reason::PENDING, problem.message));
    let mut all = set.conditions.clone();
    all.push(Condition::unless(
        Condition::PROGRAMMED,
        set.refusal.clone().or(pending),
    ));
    all
}

/// For a Gateway that has moved to another controller, which will rewrite the rest.
pub fn withdrawn(old: &Value) -> Value {
    let others: Vec<_> = Stored::list(&old["conditions"])
        .filter(|condition| !condition.has_our_prefix())
        .map(|condition| condition.json)
        .collect();
    json!({ "conditions": others })
}

fn listeners(
    proxy: &Proxy,
    parent: &Parent,
    situation: &Situation,
    old: &Value,
    stamp: Stamp,
) -> Vec<Value> {
    let entry = |listener: &Listener| {
        let old = items(&old["listeners"])
            .iter()
            .find(|old| old["name"] == listener.spec.name)
            .unwrap_or(&Value::Null);
        let kinds: Vec<_> = listener
            .kinds
            .iter()
            .map(|kind| json!({ "group": GATEWAY_GROUP, "kind": kind.name() }))
            .collect();
        let own = listener_conditions(listener, situation);
        json!({
            "name": listener.spec.name,
            "supportedKinds": kinds,
            "attachedRoutes": proxy.attached.get(&listener.id).unwrap_or(&0),
            "conditions": conditions::merge(&old["conditions"], &own, stamp),
        })
    };
    let frame = &proxy.frame;
    if frame.settings.is_none() && !frame.compatibility.lists_unserved_listeners() {
        return Vec::new();
    }
    frame.listeners_of(parent).map(entry).collect()
}

fn listener_conditions(listener: &Listener, situation: &Situation) -> Vec<Condition> {
    let mut all = vec![
        Condition::unless(Condition::ACCEPTED, listener.refusal.clone()),
        Condition::unless(
            Condition::PROGRAMMED,
            why_listener_not_programmed(listener, situation),
        ),
        Condition::unless(Condition::RESOLVED_REFS, listener.unresolved.clone()),
    ];
    if let Some(conflict) = &listener.refusal
        && listener.is_conflicted()
    {
        all.push(Condition::new(
            Condition::CONFLICTED,
            true,
            conflict.clone(),
        ));
    }
    if let Some(problem) = &listener.locked {
        all.push(Condition::new(Condition::LOCKED, true, problem.clone()));
    }
    all.extend(listener.warnings.iter().cloned());
    all
}

fn why_listener_not_programmed(listener: &Listener, situation: &Situation) -> Option<Problem> {
    if let Some(conflict) = &listener.refusal
        && listener.is_conflicted()
    {
        return Some(conflict.clone());
    }
    if let Some(problem) = listener.refusal.as_ref().or(listener.unresolved.as_ref())
        && !listener.is_serving()
    {
        return Some(Problem::new(reason::INVALID, &problem.message));
    }
    if situation.ready_pods == 0 {
        return Some(Problem::new(reason::PENDING, "no proxy pod is ready"));
    }
    None
}
