//! A route's rules on one listener.

use std::sync::Arc;

use super::{
    backends::{self, BackendError, Referrer},
    checks::{self, Position},
    cluster_name,
    findings::Findings,
    policies::{Applicable, Protection, port_lock},
    reader::Reader,
    rule_body::{self, InvalidMatch, ReadRule},
};
use crate::{
    api::{
        Kind, Meta, Reference,
        route::{self, Filter, Fraction, Mirror, Route},
    },
    features,
    field_error::FieldError,
    model::{
        Cluster, Culprit, Effects, Listener, Parent, Problem, Rule, RuleAction, Traffic, Upstream,
        WeightedService, reason,
    },
    policy::{self, Attached, PolicyKey, Rank, Target},
};

/// A route where it is served. One that no listener takes is resolved without a listener, for its
/// status.
pub struct Place<'a> {
    pub kind: Kind,
    pub route: &'a Meta,
    pub gateway: &'a Parent,
    pub parent: &'a Parent,
    pub listener: Option<&'a Listener>,
}

/// What a listener does to a route's rules.
#[derive(PartialEq)]
pub struct Influence {
    may_use_tls: bool,
    lock: Option<Problem>,
    /// Each with its rank, and whether it is only in doubt.
    policies: Vec<(PolicyKey, Rank, bool)>,
}

impl Influence {
    pub fn restricts(&self) -> bool {
        self.policies
            .iter()
            .any(|(policy, ..)| features::is_restricting_kind(policy.kind))
    }
}

impl<'a> Place<'a> {
    /// What a policy can target to reach the rule, the most specific first.
    fn targets(&self, rule: &'a route::Rule) -> Vec<Target<'a>> {
        let mut chain = self.parent_targets();
        if !chain.is_empty() {
            let own = Target {
                kind: self.kind,
                meta: self.route,
                section: rule.name.as_deref(),
            };
            chain.insert(0, own);
        }
        chain
    }

    fn parent_targets(&self) -> Vec<Target<'a>> {
        let Some(listener) = self.listener else {
            return Vec::new();
        };
        let mut chain = vec![Target {
            kind: self.parent.kind,
            meta: &self.parent.meta,
            section: Some(&listener.spec.name),
        }];
        if self.parent.kind != Kind::Gateway {
            chain.push(Target {
                kind: Kind::Gateway,
                meta: &self.gateway.meta,
                section: None,
            });
        }
        chain
    }

    /// Two listeners of one parent give a route the same rules if this is equal.
    pub fn influence(&self, reader: &mut Reader) -> Influence {
        let attached = policy::attached(&reader.store.policies, &self.parent_targets(), reader);
        let identity = |each: &Attached| (each.policy.key.clone(), each.rank, each.is_doubtful);
        Influence {
            may_use_tls: self.referrer().may_use_tls,
            lock: self.listener.and_then(|listener| listener.locked.clone()),
            policies: attached.iter().map(identity).collect(),
        }
    }

    fn referrer(&self) -> Referrer<'a> {
        let may_use_tls = match (self.kind, self.listener) {
            (Kind::UDPRoute, _) | (_, None) => false,
            (Kind::TLSRoute, Some(listener)) => listener.terminates_tls(),
            _ => true,
        };
        Referrer {
            kind: self.kind,
            namespace: &self.route.key.namespace,
            gateway: Some(self.gateway),
            may_use_tls,
        }
    }
}

pub fn resolve(
    reader: &mut Reader,
    place: &Place,
    rules: &[ReadRule],
    findings: &mut Findings,
) -> Box<[Rule]> {
    let resolve_one = |rule: &ReadRule| {
        let is_it = |culprit: &Culprit| matches!(culprit, Culprit::Matches(rejected) if rejected.rule().body.matches == rule.body.matches);
        let rejected = reader
            .rejection_in_route((place.kind, &place.route.key), is_it)
            .map(|rejection| {
                let error = FieldError::new("matches", rejection.message("them"));
                rule_body::with_rejected_matches(rule, error)
            });
        let rule = rejected.as_ref().unwrap_or(rule);
        RuleResolver {
            reader,
            place,
            findings,
            rule,
            at: format!("spec.rules[{}]", rule.index),
        }
        .resolve()
    };
    rules.iter().filter_map(resolve_one).collect()
}

/// Whether a policy of the route's own, or of one of its rules, limits who is served.
pub fn is_restricted(reader: &mut Reader, kind: Kind, route: &Route, gateway: &Parent) -> bool {
    let spec = &route.spec;
    let names = spec.rules.iter().filter_map(|rule| rule.name.as_deref());
    let names = names.chain(spec.rule_names.iter().map(AsRef::as_ref));
    names.map(Some).chain([None]).any(|section| {
        let target = Target {
            kind,
            meta: &route.meta,
            section,
        };
        Applicable::to(reader, &[target], &gateway.meta).route_is_restricted()
    })
}

/// Why a rule answers 500. It never just skips a filter, which could be a safeguard.
enum RuleFailure {
    /// A value that we cannot serve.
    Invalid(FieldError),
    /// A filter's reference does not resolve.
    Unresolved,
}

impl From<FieldError> for RuleFailure {
    fn from(error: FieldError) -> Self {
        Self::Invalid(error)
    }
}

/// A cluster, and its share of requests per million.
type MirrorTarget = (Arc<Cluster>, u32);

struct RuleResolver<'a, 'store> {
    reader: &'a mut Reader<'store>,
    place: &'a Place<'a>,
    findings: &'a mut Findings,
    rule: &'a ReadRule<'a>,
    /// The rule's path in its route.
    at: String,
}

impl RuleResolver<'_, '_> {
    /// `None` if the rule is dropped.
    fn resolve(mut self) -> Option<Rule> {
        let ReadRule {
            index,
            spec,
            body,
            invalid_match,
        } = self.rule;
        if spec.session_persistence.is_some() {
            self.ignore("sessionPersistence");
        }
        let policies = Applicable::to(
            self.reader,
            &self.place.targets(spec),
            &self.place.gateway.meta,
        );
        let speaks_http = matches!(self.place.kind, Kind::HTTPRoute | Kind::GRPCRoute);
        let mut protection = policies.protection(self.reader, speaks_http);
        if let Some(problem) = self.place.listener.and_then(port_lock) {
            protection = Protection::Locked(problem.clone());
        }
        if let Protection::Locked(problem) = &protection {
            self.findings.locked.get_or_insert_with(|| problem.clone());
        }
        let mut rule = Rule {
            index: *index,
            widened: None,
            body: body.clone(),
            action: None,
        };

        if let Some(InvalidMatch { error, widened }) = invalid_match {
            let error = self.note_invalid(error.clone());
            self.findings.invalid.get_or_insert(Problem::new(
                reason::UNSUPPORTED_VALUE,
                format!("Dropped Rule: {error}"),
            ));
            // A dropped rule's requests fall to whichever route comes next, which lacks this route's
            // own policy. It mostly has the parent's, so for that only a narrow match is closed.
            let is_protected = match &protection {
                Protection::Served(by) => {
                    policies.route_is_restricted()
                        || (!by.is_empty() && widened.iter().all(checks::is_narrow))
                }
                Protection::Locked(_) => true,
            };
            if !is_protected {
                return None;
            }
            rule.widened = Some(widened.clone());
            return Some(rule);
        }

        let backend_policy = policies.backend_traffic(self.reader);
        match self.action(backend_policy) {
            Ok(action) => {
                if let Protection::Served(protecting) = protection {
                    let with_protecting =
                        |own: Box<[_]>| own.into_iter().chain(protecting.clone()).collect();
                    rule.action = Some(RuleAction {
                        effects: with_protecting(action.effects),
                        policies: with_protecting(action.policies),
                        ..action
                    });
                }
                self.close_if_rejected(&mut rule);
            }
            Err(RuleFailure::Unresolved) => self.findings.any_rule_valid = true,
            Err(RuleFailure::Invalid(error)) => {
                let error = self.note_invalid(error);
                self.findings
                    .invalid
                    .get_or_insert(Problem::in_field(reason::UNSUPPORTED_VALUE, error));
            }
        }
        Some(rule)
    }

    fn close_if_rejected(&mut self, rule: &mut Rule) {
        let route = (self.place.kind, &self.place.route.key);
        let is_it = |culprit: &Culprit| matches!(culprit, Culprit::Action(rejected) if rejected.rule() == rule);
        if let Some(rejection) = self.reader.rejection_in_route(route, is_it) {
            rule.action = None;
            let problem = rejection.problem(reason::UNSUPPORTED_VALUE, "it");
            self.findings.invalid.get_or_insert(problem.at(&self.at));
        } else {
            self.findings.any_rule_valid = true;
        }
    }

    fn action(&mut self, backend_policy: Option<Arc<Effects>>) -> Result<RuleAction, RuleFailure> {
        let upstream = backend_policy
            .as_ref()
            .map(|effects| effects.upstream.clone())
            .unwrap_or_default();
        let backends = self.backends(&upstream);
        let mirrors = self.filters(&upstream)?;
        let effects = features::rule_effects(self.rule.spec, backend_policy.clone())?;
        let traffic = effects
            .as_ref()
            .map(|effects| &effects.route.traffic)
            .filter(|traffic| **traffic != Traffic::default());
        Ok(RuleAction {
            backends,
            mirrors: mirrors.ok_or(RuleFailure::Unresolved)?.into(),
            traffic: traffic.cloned().map(Box::new),
            effects: effects.into_iter().collect(),
            policies: backend_policy.into_iter().collect(),
        })
    }

    fn backends(&mut self, upstream: &Upstream) -> Box<[Option<Arc<Cluster>>]> {
        let mut clusters = Vec::new();
        for (index, backend) in self.rule.spec.backend_refs.iter().enumerate() {
            clusters.push(self.cluster(
                &backend.target,
                upstream,
                &format!("backendRefs[{index}]"),
            ));
        }
        if self.place.kind == Kind::UDPRoute {
            Box::new([self.udp_cluster(&clusters)])
        } else {
            clusters.into()
        }
    }

    /// Envoy cannot split UDP between clusters, so one has all of the rule's backends.
    fn udp_cluster(&self, clusters: &[Option<Arc<Cluster>>]) -> Option<Arc<Cluster>> {
        let mut members: Vec<WeightedService> = Vec::new();
        for (cluster, share) in clusters.iter().zip(&self.rule.body.shares) {
            if share.weight > 0 {
                let service = cluster
                    .iter()
                    .flat_map(|cluster| &cluster.members)
                    .find_map(|(service, _)| service.clone());
                members.push((service, share.weight));
            }
        }
        if members.iter().all(|(service, _)| service.is_none()) {
            return None;
        }
        Some(cluster_name::named(
            members.into(),
            Upstream {
                udp: true,
                ..Upstream::default()
            },
        ))
    }

    fn cluster(
        &mut self,
        reference: &Reference,
        upstream: &Upstream,
        field: &str,
    ) -> Option<Arc<Cluster>> {
        match backends::cluster(self.reader, &self.place.referrer(), reference, upstream) {
            Ok(cluster) => Some(cluster),
            // The policy's or the Gateway's status says why.
            Err(BackendError::BrokenTls(_)) => None,
            Err(BackendError::Unresolved(problem)) => {
                self.note_unresolved(problem, field);
                None
            }
        }
    }

    /// Checks every filter. Returns the mirrors, or `None` if any filter's reference does not
    /// resolve.
    fn filters(&mut self, upstream: &Upstream) -> Result<Option<Vec<MirrorTarget>>, FieldError> {
        let (mut mirrors, mut all_resolve) = (Vec::new(), true);
        for (field, filter, position) in all_filters(self.rule.spec) {
            if let Some(reference) = &filter.extension_ref {
                self.refuse_extension(reference, &field);
                all_resolve = false;
                continue;
            }
            checks::filter(filter, position).map_err(|error| error.within(&field))?;
            if let Some(mirror) = &filter.request_mirror {
                match self.cluster(&mirror.backend_ref, upstream, &field) {
                    Some(cluster) => mirrors.push((cluster, mirrored_share(mirror))),
                    None => all_resolve = false,
                }
            }
        }
        Ok(all_resolve.then_some(mirrors))
    }

    fn refuse_extension(&mut self, reference: &Reference, field: &str) {
        let kind = reference.kind.as_deref().unwrap_or("extension");
        let what = format!("{kind} {}", reference.key(&self.place.route.key.namespace));
        self.reader.note_unsupported(
            &self.place.gateway.gateway,
            format!("{what} is not a supported filter"),
        );
        self.note_unresolved(
            Problem::new(
                reason::INVALID_KIND,
                format!("{what}: extension filters are not supported"),
            ),
            field,
        );
    }

    fn ignore(&mut self, field: &str) {
        let path = format!("{}.{field}", self.at);
        if !self.findings.ignored.contains(&path) {
            self.note_unsupported(&path);
            self.findings.ignored.push(path);
        }
    }

    fn note_unresolved(&mut self, problem: Problem, field: &str) {
        self.findings
            .unresolved
            .get_or_insert_with(|| problem.at(field).at(&self.at));
    }

    /// Returns the error with its path in the route.
    fn note_invalid(&mut self, error: FieldError) -> FieldError {
        let error = error.within(&self.at);
        self.note_unsupported(&error.to_string());
        error
    }

    fn note_unsupported(&mut self, what: &str) {
        let Place {
            kind,
            route,
            gateway,
            ..
        } = self.place;
        self.reader
            .note_unsupported(&gateway.gateway, format!("{kind} {}: {what}", route.key));
    }
}

/// Each with its path in the rule.
fn all_filters(rule: &route::Rule) -> Vec<(String, &Filter, Position)> {
    let mut all = Vec::new();
    for (index, filter) in rule.filters.iter().enumerate() {
        all.push((format!("filters[{index}]"), filter, Position::Rule));
    }
    for (backend, reference) in rule.backend_refs.iter().enumerate() {
        for (index, filter) in reference.filters.iter().enumerate() {
            all.push((
                format!("backendRefs[{backend}].filters[{index}]"),
                filter,
                Position::Backend,
            ));
        }
    }
    all
}

fn mirrored_share(mirror: &Mirror) -> u32 {
    let percent = Fraction {
        numerator: mirror.percent.unwrap_or(100),
        denominator: None,
    };
    mirror.fraction.unwrap_or(percent).per_million()
}
