//! What can be at fault when Envoy rejects a resource, in the order to look.
//!
//! What others build on comes first, so that a rule is not blamed for its policy.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    config::Config, patches::Step, resource::Type, routes::EncodedBinding, stream::Rejected,
    tls::Secret,
};
use crate::{
    api::Kind,
    model::{
        Binding, BoundRule, CaEntry, Certificate, Culprit, Effects, Frame, Listener, Rejection,
        RowFilter, Shared, SharedKey, Upstream, UpstreamTls,
    },
};

/// One author's part in one type of resource.
#[derive(Clone)]
pub enum Suspect {
    /// Nobody's: these show whether probes of listeners and of clusters can pass at all.
    EmptyListener,
    EmptyCluster,
    /// What the EnvoyProxy gives every listener. It is not set aside, but falls back.
    Parameters,
    Rule(BoundRule),
    Matches(BoundRule),
    RoutePolicy(Arc<Effects>),
    FilterPart(&'static RowFilter, Arc<Shared>),
    /// By its position in the frame, as are the next two.
    ListenerPolicy(usize),
    /// The TLS settings and client validation of a listener's policy.
    Handshake(usize),
    Listener(usize),
    TcpRule(BoundRule),
    ServerCertificate(Arc<Certificate>),
    ClientCertificate(Arc<Certificate>),
    Ca(Arc<CaEntry>),
    BackendTls(UpstreamTls),
    ClusterPolicy(Arc<Effects>),
    SharedCluster(Arc<Shared>),
    Patch(Step),
}

/// The search ends with the first stage that has a culprit.
pub type Stage = Vec<Suspect>;

impl Suspect {
    /// `None` if there is nothing to set aside.
    pub fn culprit(&self, frame: &Frame) -> Option<Culprit> {
        Some(match self.clone() {
            Self::EmptyListener | Self::EmptyCluster | Self::Parameters => return None,
            Self::Rule(rule) | Self::TcpRule(rule) => Culprit::Action(rule),
            Self::Matches(rule) => Culprit::Matches(rule),
            Self::RoutePolicy(effects) | Self::ClusterPolicy(effects) => Culprit::Policy(effects),
            Self::ListenerPolicy(at) | Self::Handshake(at) => {
                Culprit::Policy(frame.listeners[at].effects.clone())
            }
            Self::Listener(at) => culprit_of(&frame.listeners[at]),
            Self::FilterPart(_, shared) | Self::SharedCluster(shared) => Culprit::Shared(shared),
            Self::ServerCertificate(certificate) | Self::ClientCertificate(certificate) => {
                Culprit::Certificate(certificate)
            }
            Self::Ca(entry) => Culprit::Ca(entry),
            Self::BackendTls(tls) => Culprit::BackendTls(tls),
            Self::Patch(step) => Culprit::Patch(step.policy),
        })
    }
}

fn culprit_of(listener: &Listener) -> Culprit {
    Culprit::Listener {
        id: listener.id.clone(),
        spec: Box::new(listener.spec.clone()),
    }
}

/// The bindings up to the serial `cleared` have passed before, so they are looked at last.
pub fn stages(config: &Config, frame: &Frame, rejected: &Rejected, cleared: u64) -> Vec<Stage> {
    let mut stages = unpatched_stages(config, frame, rejected, cleared);
    // Last, or a patch would be blamed for what it was given. Each builds on the one before it.
    let is_suspect = |step: &&Step| {
        step.is_in(rejected) || (step.r#type == Type::Secret && rejected.r#type != Type::Routes)
    };
    let steps = patch_steps(config).filter(is_suspect);
    stages.extend(steps.map(|step| vec![Suspect::Patch(step.clone())]));
    stages
}

fn patch_steps(config: &Config) -> impl Iterator<Item = &Step> {
    config.patches.iter().flat_map(|patches| &patches.steps)
}

impl Step {
    fn is_in(&self, rejected: &Rejected) -> bool {
        self.r#type == rejected.r#type && rejected.reasons.contains_key(&self.name)
    }
}

fn unpatched_stages(
    config: &Config,
    frame: &Frame,
    rejected: &Rejected,
    cleared: u64,
) -> Vec<Stage> {
    // The first stage is a control. Otherwise an Envoy that fails every probe would have everything
    // set aside.
    let control = vec![Suspect::EmptyListener];
    let with_clusters = vec![Suspect::EmptyListener, Suspect::EmptyCluster];
    // Envoy keeps a secret or filter that it has rejected, which then fails whatever comes to use it.
    match rejected.r#type {
        Type::Secret => vec![with_clusters, in_secrets(config), in_handshakes(frame)],
        Type::Cluster => vec![
            with_clusters,
            in_clusters(config, frame, rejected),
            in_secrets(config),
        ],
        Type::Filter => vec![control, in_filters(config)],
        Type::Listener => {
            let own = in_listeners(config, frame, rejected);
            [
                vec![with_clusters],
                own,
                vec![in_secrets(config), in_handshakes(frame), in_filters(config)],
            ]
            .concat()
        }
        Type::Routes => [vec![control], in_tables(config, cleared)].concat(),
        Type::Endpoints if config.patches.is_some() => vec![with_clusters],
        Type::Endpoints => Vec::new(),
    }
}

/// All of them: Envoy checks a listener's or cluster's secrets together, rejects whichever came
/// last, and says nothing when that is sent again.
fn in_secrets(config: &Config) -> Stage {
    let (mut suspects, mut seen) = (Stage::new(), HashSet::new());
    for secret in config.secrets.values().cloned() {
        match secret {
            Secret::ServerCertificate(certificate) => {
                suspects.push(Suspect::ServerCertificate(certificate));
            }
            Secret::ClientCertificate(certificate) => {
                suspects.push(Suspect::ClientCertificate(certificate));
            }
            Secret::CaBundle(bundle) => {
                let entries = bundle
                    .entries
                    .iter()
                    .filter(|entry| seen.insert(Arc::as_ptr(entry)));
                suspects.extend(entries.cloned().map(Suspect::Ca));
            }
            Secret::OfPolicy(_) => {}
        }
    }
    suspects
}

fn in_handshakes(frame: &Frame) -> Stage {
    let mut seen = HashSet::new();
    let is_new_policy = |(_, listener): &(usize, &Listener)| {
        let tls = &listener.effects.listener.tls;
        let is_set = tls.validation.is_some() || !tls.context.bytes().is_empty();
        is_set && listener.terminates_tls() && seen.insert(Arc::as_ptr(&listener.effects))
    };
    let with_policy = frame.listeners.iter().enumerate().filter(is_new_policy);
    with_policy.map(|(at, _)| Suspect::Handshake(at)).collect()
}

fn in_clusters(config: &Config, frame: &Frame, rejected: &Rejected) -> Stage {
    let is_rejected = |name: &Arc<str>| rejected.reasons.contains_key(name);
    let mut suspects = Stage::new();
    let mut seen = BTreeSet::new();
    let of_routes = config.bindings().flat_map(|binding| binding.clusters());
    let collectors = || frame.collectors.values();
    for cluster in of_routes.chain(collectors().map(|it| &it.used.cluster)) {
        if is_rejected(&cluster.name) && seen.insert(cluster.name.clone()) {
            let all = cluster.all_tls();
            suspects.extend(all.map(|tls| Suspect::BackendTls(tls.clone().presenting(None))));
        }
    }
    let of_collectors = collectors().flat_map(|it| &it.settings);
    for policy in distinct_policies(config.bindings()).chain(of_collectors) {
        if policy.upstream != Upstream::default() {
            suspects.push(Suspect::ClusterPolicy(policy.clone()));
        }
        for shared in &policy.shared {
            if let SharedKey::Cluster(name) = &shared.key
                && is_rejected(name)
                && seen.insert(name.clone())
            {
                suspects.push(Suspect::SharedCluster(shared.clone()));
            }
        }
    }
    suspects
}

fn in_filters(config: &Config) -> Stage {
    let mut suspects = Stage::new();
    for shared in config.snapshot.filters() {
        let suspect = |part: &Arc<Shared>| Suspect::FilterPart(shared.filter, part.clone());
        suspects.extend(shared.parts().map(suspect));
    }
    suspects
}

fn in_listeners(config: &Config, frame: &Frame, rejected: &Rejected) -> Vec<Stage> {
    let rejected_port = |listener: &Listener| {
        let port = config.ports.get(&listener.socket())?;
        rejected.reasons.contains_key(&port.name).then_some(port)
    };
    let (mut policies, mut listeners, mut rules) = (Stage::new(), Stage::new(), Stage::new());
    let (mut seen_policies, mut seen_ports) = (HashSet::new(), BTreeSet::new());
    for (position, listener) in frame.listeners.iter().enumerate() {
        // A UDP listener holds nothing of its authors' but a cluster's name.
        let Some(port) = rejected_port(listener).filter(|_| !listener.socket().udp) else {
            continue;
        };
        if seen_policies.insert((Arc::as_ptr(&listener.effects), listener.speaks_http())) {
            policies.push(Suspect::ListenerPolicy(position));
        }
        if listener.is_serving() {
            listeners.push(Suspect::Listener(position));
        }
        if seen_ports.insert(listener.socket()) {
            let first_rules = port
                .bindings
                .iter()
                .flat_map(|binding| rules_of(binding).take(1));
            rules.extend(first_rules.map(Suspect::TcpRule));
        }
    }
    vec![vec![Suspect::Parameters], policies, listeners, rules]
}

fn in_tables(config: &Config, cleared: u64) -> Vec<Stage> {
    let mut all: Vec<&EncodedBinding> = config.tables.bindings().map(Arc::as_ref).collect();
    all.sort_by_key(|encoded| encoded.serial);
    // A route is often the same on many listeners.
    let mut seen = HashSet::new();
    all.retain(|encoded| seen.insert(encoded.address()));
    let (older, recent) = all.split_at(all.partition_point(|encoded| encoded.serial <= cleared));

    let mut stages = Vec::new();
    for bindings in [recent, older] {
        let bindings = || bindings.iter().map(|encoded| &encoded.binding);
        let policies = distinct_policies(bindings()).cloned();
        stages.push(policies.map(Suspect::RoutePolicy).collect());
        stages.push(bindings().flat_map(rules_of).map(Suspect::Rule).collect());
    }
    stages
}

fn distinct_policies<'a>(
    bindings: impl Iterator<Item = &'a Arc<Binding>>,
) -> impl Iterator<Item = &'a Arc<Effects>> {
    let mut seen = HashSet::new();
    bindings
        .flat_map(|binding| binding.policies())
        .filter(move |policy| seen.insert(Arc::as_ptr(policy)))
}

fn rules_of(binding: &Arc<Binding>) -> impl Iterator<Item = BoundRule> {
    (0..binding.rules.len()).map(|position| BoundRule {
        binding: binding.clone(),
        position,
    })
}

/// The culprits that no probe can show, for when the probes have found none.
pub fn by_name(config: &Config, frame: &Frame, rejected: &Rejected) -> Vec<Rejection> {
    let mut found = Vec::new();
    for (name, reason) in &rejected.reasons {
        let mut blame = |culprit| {
            let reason = reason.clone();
            found.push(Rejection { culprit, reason });
        };
        // If that is not the cause, the one before it is next.
        let is_on_it = |step: &&Step| step.is_in(rejected) && step.name == *name;
        if let Some(last) = patch_steps(config).filter(is_on_it).last() {
            blame(Culprit::Patch(last.policy.clone()));
            continue;
        }
        match (rejected.r#type, config.secrets.get(name)) {
            (Type::Secret, Some(Secret::OfPolicy(shared))) => {
                blame(Culprit::Shared(shared.clone()));
            }
            (Type::Listener, _) if asking_for_quic(config, frame, name).next().is_some() => {
                asking_for_quic(config, frame, name).for_each(blame);
            }
            (Type::Listener, _) if reason.starts_with(&format!("{name}: ")) => {
                guests_on_port(config, frame, name)
                    .into_iter()
                    .for_each(blame);
            }
            _ => {}
        }
    }
    found
}

/// The policies without which there would be no QUIC listener `name`.
fn asking_for_quic<'a>(
    config: &'a Config,
    frame: &'a Frame,
    name: &'a str,
) -> impl Iterator<Item = Culprit> {
    let is_on_it = move |listener: &&Listener| {
        let port = listener.quic_socket().and_then(|it| config.ports.get(&it));
        port.is_some_and(|port| *port.name == *name)
    };
    let mut seen = HashSet::new();
    let policies = frame
        .listeners
        .iter()
        .filter(is_on_it)
        .map(|it| &it.effects);
    policies
        .filter(move |effects| seen.insert(Arc::as_ptr(effects)))
        .map(|effects| Culprit::Policy(effects.clone()))
}

/// The listeners of a port that the proxy's owner does not use. The owner's own ports are not set
/// aside: the fault may be in the parameters, or in one node.
fn guests_on_port(config: &Config, frame: &Frame, name: &str) -> Vec<Culprit> {
    let Some((socket, _)) = config.ports.iter().find(|(_, port)| *port.name == *name) else {
        return Vec::new();
    };
    let owner = (Kind::Gateway, frame.blueprint.primary_gateway().clone());
    if frame
        .listeners_on(*socket)
        .any(|listener| listener.parent == owner)
    {
        return Vec::new();
    }
    frame.listeners_on(*socket).map(culprit_of).collect()
}
