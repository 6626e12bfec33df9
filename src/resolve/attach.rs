//! Which listeners take a route. All route kinds share this.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    dependencies::Input,
    reader::{ByDefault, Reader},
    rule_body::{self, ReadRule},
    rules::{self, Findings, Place},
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

/// One of `parentRefs`, in one proxy.
struct Attachment<'a> {
    index: usize,
    reference: &'a Reference,
    frame: &'a Frame,
    parent: &'a Parent,
    gateway: &'a Parent,
}

/// A listener that takes the route, and the hostnames that the two share.
struct Taker<'a> {
    listener: &'a Listener,
    hosts: Box<[Arc<str>]>,
}

/// `None` if no parent is ours.
pub fn resolve<'a>(
    reader: &mut Reader,
    kind: Kind,
    route: &Arc<Route>,
    frames_of: impl Fn(Kind, &ObjectKey) -> Vec<&'a Frame>,
) -> Option<ResolvedRoute> {
    let attachments = attachments(reader, route, frames_of);
    if attachments.is_empty() {
        return None;
    }
    let rules: Vec<_> = route
        .spec
        .rules
        .iter()
        .enumerate()
        .map(|(index, rule)| rule_body::read(index, rule))
        .collect();
    let mut binder = Binder {
        kind,
        route,
        rules: &rules,
        bindings: Vec::new(),
    };
    let mut parents: Vec<(usize, Box<[Condition]>)> = Vec::new();
    for attachment in &attachments {
        let conditions = binder.bind(reader, attachment);
        // Both of a moving Gateway's proxies take the route, and its status is about the first.
        if parents
            .last()
            .is_none_or(|(index, _)| *index != attachment.index)
        {
            parents.push((attachment.index, conditions));
        }
    }
    Some(ResolvedRoute {
        route: route.clone(),
        parents: parents.into(),
        bindings: binder.bindings.into(),
    })
}

fn attachments<'a, 'frame: 'a>(
    reader: &mut Reader,
    route: &'a Route,
    frames_of: impl Fn(Kind, &ObjectKey) -> Vec<&'frame Frame>,
) -> Vec<Attachment<'a>> {
    let mut attachments = Vec::new();
    for (index, reference) in route.spec.parent_refs.iter().enumerate() {
        let Some(kind @ (Kind::Gateway | Kind::ListenerSet)) = reference.kind_or(Kind::Gateway)
        else {
            continue;
        };
        let key = reference.key(&route.meta.key.namespace);
        reader.note(Input::Parent(kind, &key));
        for frame in frames_of(kind, &key) {
            if let Some(parent) = frame.parent(kind, &key)
                && let Some(gateway) = frame.parent(Kind::Gateway, &parent.gateway)
            {
                attachments.push(Attachment {
                    index,
                    reference,
                    frame,
                    parent,
                    gateway,
                });
            }
        }
    }
    attachments
}

struct Binder<'a> {
    kind: Kind,
    route: &'a Arc<Route>,
    rules: &'a [ReadRule<'a>],
    bindings: Vec<Arc<Binding>>,
}

impl Binder<'_> {
    /// Adds the attachment's bindings, and returns its conditions.
    fn bind(&mut self, reader: &mut Reader, attachment: &Attachment) -> Box<[Condition]> {
        let Attachment {
            frame,
            parent,
            gateway,
            ..
        } = *attachment;
        let place = |listener| Place {
            kind: self.kind,
            route: &self.route.meta,
            gateway,
            parent,
            listener,
        };
        let mut findings = Findings::default();
        let mut served = Vec::new();
        let mut refusal = reader.store.route_refusal(self.kind, &self.route.meta.key);
        match self.takers(reader, attachment) {
            Ok(takers) => {
                for taker in takers {
                    let rules = rules::resolve(
                        reader,
                        &place(Some(taker.listener)),
                        self.rules,
                        &mut findings,
                    );
                    served.push((taker, rules));
                }
            }
            Err(problem) => {
                rules::resolve(reader, &place(None), self.rules, &mut findings);
                refusal.get_or_insert(problem);
            }
        }
        if refusal.is_none() && !findings.any_rule_valid {
            refusal = findings.invalid.take();
        }
        for (Taker { listener, hosts }, rules) in served {
            let proxy = &frame.blueprint.id;
            // Two `parentRefs` can name one listener.
            if !self
                .bindings
                .iter()
                .any(|bound| bound.listener == listener.id && bound.proxy == *proxy)
            {
                self.bindings.push(Arc::new(Binding {
                    kind: self.kind,
                    route: self.route.clone(),
                    proxy: proxy.clone(),
                    listener: listener.id.clone(),
                    hosts,
                    accepted: refusal.is_none(),
                    rules,
                }));
            }
        }
        conditions(refusal, findings)
    }

    /// At least one, or why there is none.
    fn takers<'a>(
        &self,
        reader: &mut Reader,
        attachment: &Attachment<'a>,
    ) -> Result<Vec<Taker<'a>>, Problem> {
        let Attachment {
            reference,
            frame,
            parent,
            ..
        } = *attachment;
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
        let (home, namespace) = (&parent.meta.key.namespace, &self.route.meta.key.namespace);
        listeners.retain(|listener| {
            listener.kinds.contains(&self.kind)
                && reader.admits(
                    &listener.spec.allowed_routes.namespaces,
                    ByDefault::Same,
                    home,
                    namespace,
                )
        });
        if listeners.is_empty() {
            let message = format!(
                "no such listener of {name} allows a {} from this namespace",
                self.kind
            );
            return Err(Problem::new(reason::NOT_ALLOWED_BY_LISTENERS, message));
        }
        let with_hosts = |listener: &'a Listener| Taker {
            listener,
            hosts: intersect(listener.host(), &self.route.spec.hostnames),
        };
        let takers: Vec<_> = listeners
            .into_iter()
            .map(with_hosts)
            .filter(|taker| !taker.hosts.is_empty())
            .collect();
        if takers.is_empty() {
            let problem = Problem::new(
                reason::NO_MATCHING_LISTENER_HOSTNAME,
                format!("none matches a listener of {name}"),
            );
            return Err(problem.at("spec.hostnames"));
        }
        Ok(takers)
    }
}

fn conditions(refusal: Option<Problem>, findings: Findings) -> Box<[Condition]> {
    let is_accepted = refusal.is_none();
    let mut conditions = vec![
        Condition::unless(Condition::ACCEPTED, refusal),
        Condition::unless(Condition::RESOLVED_REFS, findings.unresolved),
    ];
    if is_accepted && let Some(problem) = findings.invalid {
        conditions.push(Condition::new(Condition::PARTIALLY_INVALID, true, problem));
    }
    if let Some(problem) = findings.locked {
        conditions.push(Condition::new(Condition::LOCKED, true, problem));
    }
    if let Some(warning) = Condition::ignoring(&findings.ignored) {
        conditions.push(warning);
    }
    conditions.into()
}

/// Of each pair that overlaps, the narrower.
fn intersect(listener: &str, hostnames: &[Box<str>]) -> Box<[Arc<str>]> {
    let any = [ANY_HOST.into()];
    let mut shared = BTreeSet::new();
    for host in if hostnames.is_empty() {
        &any
    } else {
        hostnames
    } {
        if covers(listener, host) {
            shared.insert(&**host);
        } else if covers(host, listener) {
            shared.insert(listener);
        }
    }
    shared.into_iter().map(Arc::from).collect()
}
