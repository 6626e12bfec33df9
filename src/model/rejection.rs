//! What Envoy has refused, by content: the same object with other content is tried again.

use std::sync::Arc;

use super::{
    backend::{Certificate, Cluster, UpstreamTls},
    ca::CaEntry,
    condition::Problem,
    effects::Effects,
    patch::PatchPolicy,
    routing::{Binding, Rule},
    shared::Shared,
};
use crate::api::gateway;

/// Every message about a rejection has these words.
pub const ENVOY_REJECTED: &str = "Envoy rejected";

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub(crate) culprit: Culprit,
    /// In Envoy's words.
    pub(crate) reason: Arc<str>,
}

impl Rejection {
    /// `what` is the culprit, as its author's status should call it.
    pub(crate) fn problem(&self, reason: &'static str, what: &str) -> Problem {
        Problem::new(reason, self.message(what))
    }

    pub(crate) fn message(&self, what: &str) -> String {
        format!("{ENVOY_REJECTED} {what}: {}", self.reason)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    /// A rule's matches, whatever it does with a request.
    Matches(BoundRule),
    /// The rest of a rule.
    Action(BoundRule),
    Policy(Arc<Effects>),
    /// A cluster, secret or part of a filter, and with it each policy that needs it.
    Shared(Arc<Shared>),
    /// A BackendTLSPolicy's or a Backend's, without the client certificate.
    BackendTls(UpstreamTls),
    Ca(Arc<CaEntry>),
    Certificate(Arc<Certificate>),
    Patch(Arc<PatchPolicy>),
    Listener {
        id: Arc<str>,
        spec: Box<gateway::Listener>,
    },
}

impl Culprit {
    pub fn is_in_policy(&self, effects: &Effects) -> bool {
        match self {
            Self::Policy(rejected) => **rejected == *effects,
            Self::Shared(rejected) => effects.shared.contains(rejected),
            _ => effects.backends.iter().any(|used| self.is_in_cluster(used)),
        }
    }

    fn is_in_tls(&self, tls: &UpstreamTls) -> bool {
        match self {
            Self::BackendTls(rejected) => rejected.verifies_as(tls),
            Self::Ca(rejected) => tls
                .bundle
                .iter()
                .any(|bundle| bundle.entries.contains(rejected)),
            Self::Certificate(rejected) => tls.own_certificate.as_ref() == Some(rejected),
            _ => false,
        }
    }

    /// Whether it is in one of the binding's policies or clusters.
    pub fn is_in(&self, binding: &Binding) -> bool {
        binding.policies().any(|policy| self.is_in_policy(policy))
            || binding.clusters().any(|used| self.is_in_cluster(used))
    }

    fn is_in_cluster(&self, cluster: &Cluster) -> bool {
        cluster.all_tls().any(|tls| self.is_in_tls(tls))
    }
}

/// One of a binding's rules.
#[derive(Clone, Debug, PartialEq)]
pub struct BoundRule {
    pub binding: Arc<Binding>,
    /// In the binding, which may lack some of its route's rules.
    pub position: usize,
}

impl BoundRule {
    pub fn rule(&self) -> &Rule {
        &self.binding.rules[self.position]
    }
}
