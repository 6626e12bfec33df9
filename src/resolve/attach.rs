//! Which listeners take a route. All route kinds share this.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    dependencies::Input,
    reader::Reader,
    rules::{
        Findings, Place, {self},
    },
};
use crate::{
    api::{Kind, ObjectKey, Reference, route::Route},
    model::{ANY_HOST, Binding, Condition, Frame, Listener, Parent, Problem, covers, reason},
};

#[derive(Debug, PartialEq)]
pub struct ResolvedRoute {
    pub route: Arc<Route>,
    /// Conditions for each of our parents, by its index in `parentRefs`.
    pub parents: Box<[(usize, Box<[Condition]>)]>,
    pub bindings: Box<[Arc<Binding>]>,
}

/// `None` if no parent is ours.
pub fn resolve<'a>(
    reader: &mut Reader,
    kind: Kind,
    route: &Arc<Route>,
    frames_of: impl Fn(Kind, &ObjectKey) -> Vec<&'a Frame>,
) -> Option<ResolvedRoute> {
    let (mut parents, mut bindings) = (Vec::new(), Vec::new());
    for (index, reference) in route.spec.parent_refs.iter().enumerate() {
        let Some(parent_kind @ (Kind::Gateway | Kind::ListenerSet)) =
            reference.kind_or(Kind::Gateway)
        else {
            continue;
        };
        let key = reference.key(&route.meta.key.namespace);
        reader.note(Input::Parent(parent_kind, &key));
        // Both of a moving Gateway's proxies take the route, and the first speaks in its status.
        let frames = frames_of(parent_kind, &key).into_iter();
        let all: Vec<_> = frames
            .filter_map(|frame| {
                bind(
                    reader,
                    (kind, route),
                    reference,
                    (frame, frame.parent(parent_kind, &key)?),
                    &mut bindings,
                )
            })
            .collect();
        parents.extend(all.into_iter().next().map(|conditions| (index, conditions)));
    }
    (!parents.is_empty()).then(|| ResolvedRoute {
        route: route.clone(),
        parents: parents.into(),
        bindings: bindings.into(),
    })
}

/// Adds the bindings for one of `parentRefs`, and returns its conditions.
fn bind(
    reader: &mut Reader,
    (kind, route): (Kind, &Arc<Route>),
    reference: &Reference,
    (frame, parent): (&Frame, &Parent),
    bindings: &mut Vec<Arc<Binding>>,
) -> Option<Box<[Condition]>> {
    let gateway = frame.parent(Kind::Gateway, &parent.gateway)?;
    let taken = takers(reader, kind, route, reference, frame, parent);
    let mut findings = Findings::default();
    let mut served = Vec::new();
    for (listener, hosts) in taken.iter().flatten() {
        served.push((
            listener,
            hosts,
            rules::resolve(
                reader,
                kind,
                route,
                &Place {
                    gateway,
                    parent,
                    listener: Some(listener),
                },
                &mut findings,
            ),
        ));
    }
    if served.is_empty() {
        rules::resolve(
            reader,
            kind,
            route,
            &Place {
                gateway,
                parent,
                listener: None,
            },
            &mut findings,
        );
    }
    let undecodable = route
        .spec
        .undecodable
        .as_deref()
        .map(|error| Problem::new(reason::UNSUPPORTED_VALUE, error));
    let refusal = undecodable
        .or(taken.as_ref().err().cloned())
        .or(findings.invalid.take_if(|_| !findings.any_rule_valid));
    for (listener, hosts, rules) in served {
        let is_bound = |bound: &Arc<Binding>| {
            bound.listener == listener.id && bound.proxy == frame.blueprint.id
        };
        if !bindings.iter().any(is_bound) {
            let (proxy, listener) = (frame.blueprint.id.clone(), listener.id.clone());
            bindings.push(Arc::new(Binding {
                kind,
                route: route.clone(),
                proxy,
                listener,
                hosts: hosts.clone(),
                accepted: refusal.is_none(),
                rules,
            }));
        }
    }
    let partial = findings
        .invalid
        .filter(|_| refusal.is_none())
        .map(|problem| Condition::new(Condition::PARTIALLY_INVALID, true, problem));
    let conditions = [
        Condition::unless(Condition::ACCEPTED, refusal),
        Condition::unless(Condition::RESOLVED_REFS, findings.unresolved),
    ]
    .into_iter();
    let locked = findings
        .locked
        .map(|problem| Condition::new(Condition::LOCKED, true, problem));
    Some(
        conditions
            .chain(partial)
            .chain(locked)
            .chain(Condition::ignoring(&findings.ignored))
            .collect(),
    )
}

type Hosts = Box<[Arc<str>]>;

fn takers<'a>(
    reader: &mut Reader,
    kind: Kind,
    route: &Route,
    reference: &Reference,
    frame: &'a Frame,
    parent: &'a Parent,
) -> Result<Vec<(&'a Listener, Hosts)>, Problem> {
    let name = format!("{} {}", parent.kind, parent.meta.key);
    let is_named = |listener: &&Listener| {
        reference
            .section_name
            .as_deref()
            .is_none_or(|section| section == listener.spec.name)
            && reference.port.is_none_or(|port| port == listener.spec.port)
    };
    let mut listeners: Vec<_> = frame.listeners_of(parent).filter(is_named).collect();
    if listeners.is_empty() {
        return Err(Problem::new(
            reason::NO_MATCHING_PARENT,
            format!("{name} has no listener with that sectionName and port"),
        ));
    }
    listeners.retain(|listener| {
        listener.kinds.contains(&kind)
            && reader.admits(
                &listener.spec.allowed_routes.namespaces,
                "Same",
                &parent.meta.key.namespace,
                &route.meta.key.namespace,
            )
    });
    if listeners.is_empty() {
        return Err(Problem::new(
            reason::NOT_ALLOWED_BY_LISTENERS,
            format!("no such listener of {name} allows a {kind} from this namespace"),
        ));
    }
    let taken: Vec<_> = listeners
        .into_iter()
        .map(|listener| (listener, intersect(listener.host(), &route.spec.hostnames)))
        .filter(|(_, hosts)| !hosts.is_empty())
        .collect();
    if taken.is_empty() {
        return Err(Problem::new(
            reason::NO_MATCHING_LISTENER_HOSTNAME,
            format!("spec.hostnames: none matches a listener of {name}"),
        ));
    }
    Ok(taken)
}

fn intersect(listener: &str, hostnames: &[Box<str>]) -> Hosts {
    let asked = hostnames
        .iter()
        .map(AsRef::as_ref)
        .chain(hostnames.is_empty().then_some(ANY_HOST));
    let shared: BTreeSet<&str> = asked
        .filter_map(|host| {
            if covers(listener, host) {
                Some(host)
            } else {
                covers(host, listener).then_some(listener)
            }
        })
        .collect();
    shared.into_iter().map(Arc::from).collect()
}
