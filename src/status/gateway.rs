//! The status of GatewayClasses, Gateways and ListenerSets. Each function returns the fields to write.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{
    features,
    merge::{Stamp, conditions},
};
use crate::{
    api::{GATEWAY_GROUP, Kind},
    json::{items, text},
    model::{Condition, Listener, Parent, Problem, Proxy, keys, reason},
};

/// How the proxy is doing, beyond what its model says.
#[derive(Default)]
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
    json!({ "conditions": conditions(&old["conditions"], std::slice::from_ref(accepted), stamp), "supportedFeatures": features })
}

fn unprogrammed(proxy: &Proxy, gateway: &Parent, situation: &Situation) -> Option<Problem> {
    let is_assigned = |wanted: &&IpAddr| {
        situation
            .addresses
            .iter()
            .any(|address| address.parse() == Ok(**wanted))
    };
    let missing = gateway.addresses.iter().find(|wanted| !is_assigned(wanted));
    let cause = situation
        .problems
        .first()
        .map(|problem| format!(": {}", problem.message))
        .unwrap_or_default();
    Some(match (&situation.rejection, missing) {
        _ if proxy.frame.settings.is_none()
            || proxy.frame.listeners_of(gateway).next().is_none() =>
        {
            Problem::new(reason::INVALID, "the Gateway is not accepted")
        }
        (Some(rejection), _) => Problem::new(
            reason::INVALID,
            format!("Envoy rejected part of its configuration: {rejection}"),
        ),
        (_, Some(address)) => Problem::new(
            reason::ADDRESS_NOT_USABLE,
            format!("spec.addresses: the Service has not been given {address}"),
        ),
        _ if situation.ready_pods == 0 => Problem::new(
            reason::NO_RESOURCES,
            format!("no proxy pod is ready{cause}"),
        ),
        _ if situation.addresses.is_empty() => Problem::new(
            reason::ADDRESS_NOT_ASSIGNED,
            format!("the Service has no address{cause}"),
        ),
        _ => return None,
    })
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
    let mut own = gateway.conditions.clone();
    if let (Some(refusal), Some(accepted)) = (
        &situation.refusal,
        own.iter_mut()
            .find(|condition| condition.r#type == Condition::ACCEPTED && condition.status),
    ) {
        *accepted = Condition::new(Condition::ACCEPTED, false, refusal.clone());
    }
    own.push(Condition::unless(
        Condition::PROGRAMMED,
        unprogrammed(proxy, gateway, situation),
    ));
    let problems: Vec<_> = situation
        .refusal
        .iter()
        .chain(&situation.problems)
        .collect();
    let all = || {
        problems
            .iter()
            .map(|problem| problem.message.as_str())
            .collect::<Vec<_>>()
            .join("; ")
    };
    let problem = problems
        .first()
        .map(|first| Problem::new(first.reason, all()));
    own.extend(
        proxy
            .frame
            .settings
            .is_some()
            .then(|| Condition::unless(Condition::PROVISIONED, problem)),
    );

    let sets = proxy.frame.parents.iter().filter(|set| {
        set.kind == Kind::ListenerSet && set.gateway == gateway.gateway && set.refusal.is_none()
    });
    let mut status = json!({
        "conditions": conditions(&old["conditions"], &own, stamp),
        "listeners": listeners(proxy, gateway, situation, old, stamp),
        "attachedListenerSets": sets.count(),
    });
    // The last addresses stay until there are new ones: external-dns deletes its records otherwise.
    if !situation.addresses.is_empty() {
        let typed = |value: &String| json!({ "type": if value.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" }, "value": value });
        status["addresses"] = situation.addresses.iter().take(16).map(typed).collect();
    }
    status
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
    let gateway = proxy.frame.parent(Kind::Gateway, &set.gateway);
    let orphaned = proxy.frame.settings.is_none().then(|| {
        Problem::new(
            reason::PARENT_NOT_ACCEPTED,
            format!("Gateway {} is not accepted", set.gateway),
        )
    });
    let refusal = set.refusal.clone().or(orphaned);
    let pending = gateway
        .and_then(|gateway| unprogrammed(proxy, gateway, situation))
        .map(|problem| Problem {
            reason: reason::PENDING,
            ..problem
        });
    let mut own = if refusal == set.refusal {
        set.conditions.clone()
    } else {
        vec![Condition::unless(Condition::ACCEPTED, refusal.clone())]
    };
    own.push(Condition::unless(
        Condition::PROGRAMMED,
        refusal.or(pending),
    ));
    json!({ "conditions": conditions(&old["conditions"], &own, stamp), "listeners": listeners(proxy, set, situation, old, stamp) })
}

/// For a Gateway that has moved to another controller, which will rewrite the rest.
pub fn withdrawn(old: &Value) -> Value {
    let foreign: Vec<_> = items(&old["conditions"])
        .iter()
        .filter(|condition| !text(condition, &["type"]).starts_with(keys::PREFIX))
        .collect();
    json!({ "conditions": foreign })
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
        json!({
            "name": listener.spec.name,
            "supportedKinds": listener.kinds.iter().map(|kind| json!({ "group": GATEWAY_GROUP, "kind": kind.name() })).collect::<Vec<_>>(),
            "attachedRoutes": proxy.attached.get(&listener.id).unwrap_or(&0),
            "conditions": conditions(&old["conditions"], &listener_conditions(listener, situation), stamp),
        })
    };
    proxy.frame.listeners_of(parent).map(entry).collect()
}

fn listener_conditions(listener: &Listener, situation: &Situation) -> Vec<Condition> {
    let conflict = listener
        .refusal
        .clone()
        .filter(|_| listener.is_conflicted());
    let invalid = listener
        .refusal
        .as_ref()
        .or(listener.unresolved.as_ref())
        .filter(|_| !listener.is_serving())
        .map(|problem| Problem::new(reason::INVALID, &problem.message));
    let pending =
        (situation.ready_pods == 0).then(|| Problem::new(reason::PENDING, "no proxy pod is ready"));
    let mut all = vec![
        Condition::unless(Condition::ACCEPTED, listener.refusal.clone()),
        Condition::unless(
            Condition::PROGRAMMED,
            conflict.clone().or(invalid).or(pending),
        ),
        Condition::unless(Condition::RESOLVED_REFS, listener.unresolved.clone()),
    ];
    all.extend(conflict.map(|problem| Condition::new(Condition::CONFLICTED, true, problem)));
    all.extend(
        listener
            .locked
            .clone()
            .map(|problem| Condition::new(Condition::LOCKED, true, problem)),
    );
    all
}
