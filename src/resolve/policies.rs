//! Envoy Gateway's policies: which apply to a target, which wins, and which must close it.

use std::sync::Arc;

use super::{checks, reader::Reader};
use crate::{
    api::{
        Kind, Meta,
        policy::{BackendTraffic, Body, ClientTraffic, Policy},
        units::duration_in,
    },
    model::{Condition, Problem, Traffic, Upstream, keys, reason},
};

const RETRY_TRIGGERS: &[&str] = &[
    "5xx",
    "gateway-error",
    "reset",
    "reset-before-request",
    "connect-failure",
    "retriable-4xx",
    "refused-stream",
    "retriable-status-codes",
    "cancelled",
    "deadline-exceeded",
    "internal",
    "resource-exhausted",
    "unavailable",
];

/// An object, and the listener or rule in it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    pub section: Option<&'a str>,
}

/// The policies on a chain of targets that runs from the most specific to the Gateway.
pub struct Applicable<'a> {
    gateway: &'a Meta,
    /// With a rank: the lower, the more specific. Sorted by rank, then by age.
    policies: Vec<(usize, &'a Arc<Policy>)>,
}

impl<'a> Applicable<'a> {
    pub fn to<'store: 'a>(
        reader: &mut Reader<'store>,
        chain: &[Target],
        gateway: &'a Meta,
    ) -> Self {
        let mut policies = Vec::new();
        for (depth, target) in chain.iter().enumerate() {
            let key = &target.meta.key;
            let far = reader
                .store
                .far_policies
                .values()
                .filter(|policy| policy.meta.key.namespace != key.namespace);
            for policy in reader.policies_in(&key.namespace).into_iter().chain(far) {
                let home = &policy.meta.key.namespace;
                let named = |section: Option<&str>| {
                    let mut targets = policy.spec.targets.iter();
                    *home == key.namespace
                        && targets.any(|named| {
                            named.kind.as_deref() == Some(target.kind.name())
                                && *named.name == *key.name
                                && named.section_name.as_deref() == section
                        })
                };
                let mut selects = || {
                    policy.spec.selectors.iter().any(|selector| {
                        selector.kind == target.kind.name()
                            && selector.labels.matches(&target.meta.labels)
                            && reader.admits(&selector.namespaces, "Same", home, &key.namespace)
                            && reader
                                .permit((policy.spec.kind, home), (target.kind, key))
                                .is_ok()
                    })
                };
                if target.section.is_some() && named(target.section) {
                    policies.push((2 * depth, policy));
                } else if named(None) || selects() {
                    policies.push((2 * depth + 1, policy));
                }
            }
        }
        policies.sort_by_key(|(rank, policy)| (*rank, policy.meta.seniority()));
        Self { gateway, policies }
    }

    /// Names the policies that restrict access in ways that we cannot, unless the Gateway waives them.
    pub fn lock(&self, reader: &mut Reader) -> Option<Problem> {
        let waivers = self
            .gateway
            .annotations
            .get(keys::WAIVE)
            .map_or("", String::as_str);
        let mut names = Vec::new();
        for (_, policy) in &self.policies {
            let name = format!("{}/{}", policy.spec.kind, policy.meta.key);
            if policy.spec.restricts || policy.spec.kind == Kind::EnvoyPatchPolicy {
                reader.lose(
                    &self.gateway.key,
                    format!("{} {} is not enforced", policy.spec.kind, policy.meta.key),
                );
            }
            if policy.spec.restricts
                && !waivers.split([',', ' ', '\n']).any(|waiver| waiver == name)
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
        let message = || {
            format!(
                "traffic is refused because Gatewright cannot enforce {}; the Gateway's {} annotation can waive a policy",
                names.join(", "),
                keys::WAIVE
            )
        };
        (!names.is_empty()).then(|| Problem::new(reason::UNSUPPORTED_POLICY, message()))
    }

    /// The policy in force at each rank, as `parse` reads it. It also settles each policy's status.
    fn winners<T>(
        &self,
        reader: &mut Reader,
        kind: Kind,
        parse: impl Fn(&'a Body) -> Result<T, Problem>,
    ) -> Vec<(usize, T)> {
        let mut winners: Vec<(usize, T)> = Vec::new();
        for (rank, policy) in self
            .policies
            .iter()
            .filter(|(_, policy)| policy.spec.kind == kind)
        {
            let key = &policy.meta.key;
            let problem = match policy.spec.body.as_ref().map_err(invalid).and_then(&parse) {
                Ok(_) if winners.last().is_some_and(|(taken, _)| taken == rank) => {
                    Some(Problem::new(
                        reason::CONFLICTED,
                        format!("an older {kind} has the same target"),
                    ))
                }
                Ok(parsed) => {
                    winners.push((*rank, parsed));
                    None
                }
                Err(problem) => {
                    reader.lose(
                        &self.gateway.key,
                        format!("{kind} {key}: {}", problem.message),
                    );
                    Some(problem)
                }
            };
            for field in &policy.spec.ignored {
                reader.lose(&self.gateway.key, format!("{kind} {key}: {field}"));
            }
            let conditions = [Condition::unless(Condition::ACCEPTED, problem)]
                .into_iter()
                .chain(Condition::ignoring(&policy.spec.ignored));
            reader.judge(
                (kind, key),
                (Kind::Gateway, &self.gateway.key),
                conditions.collect(),
            );
        }
        winners
    }

    /// `obstacle` names a listener on the same port whose settings a policy would contradict.
    pub fn client_traffic<'b>(
        &self,
        reader: &mut Reader,
        obstacle: impl Fn(&ClientTraffic) -> Option<&'b str>,
    ) -> Option<Arc<ClientTraffic>> {
        let parse = |body: &'a Body| match body {
            Body::Client(policy) => match obstacle(policy) {
                Some(other) => Err(Problem::new(
                    reason::CONFLICTED,
                    format!(
                        "it would change the settings of a port that belongs to listener {other}"
                    ),
                )),
                None => checks::client_traffic(policy)
                    .map(|()| policy)
                    .map_err(invalid),
            },
            _ => Err(invalid("spec: not a ClientTrafficPolicy")),
        };
        self.winners(reader, Kind::ClientTrafficPolicy, parse)
            .first()
            .map(|(_, policy)| Arc::new(ClientTraffic::clone(policy)))
    }

    /// The most specific policy replaces the others, unless a route's asks to be merged into its parent's.
    pub fn backend_traffic(&self, reader: &mut Reader) -> (Traffic, Upstream) {
        let parse = |body: &'a Body| match body {
            Body::Backend(policy) => overlay(Default::default(), policy)
                .map(|_| &**policy)
                .map_err(invalid),
            _ => Err(invalid("spec: not a BackendTrafficPolicy")),
        };
        let winners = self.winners(reader, Kind::BackendTrafficPolicy, parse);
        let Some((rank, nearest)) = winners.first() else {
            return Default::default();
        };
        let merges = *rank < 2
            && nearest
                .merge_type
                .as_deref()
                .is_some_and(|merge| merge != "Replace");
        let parent = winners
            .iter()
            .find(|(rank, _)| merges && *rank >= 2)
            .map(|(_, policy)| policy);
        parent
            .into_iter()
            .chain([nearest])
            .try_fold(Default::default(), |base, policy| overlay(base, policy))
            .unwrap_or_default()
    }
}

fn invalid(error: impl Into<String>) -> Problem {
    Problem::new(reason::INVALID, error)
}

fn overlay(
    (mut traffic, mut upstream): (Traffic, Upstream),
    policy: &BackendTraffic,
) -> Result<(Traffic, Upstream), String> {
    let http = &policy.timeout.http;
    let mut durations = vec![
        (
            "timeout.http.requestTimeout",
            &http.request_timeout,
            &mut traffic.request_timeout,
        ),
        (
            "timeout.http.streamIdleTimeout",
            &http.stream_idle_timeout,
            &mut traffic.idle_timeout,
        ),
        (
            "timeout.http.maxStreamDuration",
            &http.max_stream_duration,
            &mut traffic.max_duration,
        ),
        (
            "timeout.http.connectionIdleTimeout",
            &http.connection_idle_timeout,
            &mut upstream.idle_timeout,
        ),
        (
            "timeout.http.maxConnectionDuration",
            &http.max_connection_duration,
            &mut upstream.max_connection_duration,
        ),
        (
            "timeout.tcp.connectTimeout",
            &policy.timeout.tcp.connect_timeout,
            &mut upstream.connect_timeout,
        ),
    ];
    if let Some(retry) = &policy.retry {
        durations.push((
            "retry.perRetry.timeout",
            &retry.per_retry.timeout,
            &mut traffic.attempt_timeout,
        ));
        durations.push((
            "retry.perRetry.backOff.baseInterval",
            &retry.per_retry.back_off.base_interval,
            &mut traffic.backoff,
        ));
        durations.push((
            "retry.perRetry.backOff.maxInterval",
            &retry.per_retry.back_off.max_interval,
            &mut traffic.max_backoff,
        ));
        if let Some(unknown) = retry
            .retry_on
            .triggers
            .iter()
            .find(|trigger| !RETRY_TRIGGERS.contains(&trigger.as_str()))
        {
            return Err(format!(
                "spec.retry.retryOn.triggers: {unknown:?} is not known"
            ));
        }
        traffic.retries = retry.num_retries.or(traffic.retries).or(Some(2));
        if !retry.retry_on.triggers.is_empty() {
            traffic.retry_on.clone_from(&retry.retry_on.triggers);
        }
        if !retry.retry_on.http_status_codes.is_empty() {
            traffic
                .retry_codes
                .clone_from(&retry.retry_on.http_status_codes);
        } else if traffic.retry_codes.is_empty() {
            traffic.retry_codes = vec![503];
        }
    }
    for (field, text, slot) in durations {
        *slot = duration_in(&format!("spec.{field}"), text.as_deref())?.or(*slot);
    }
    Ok((traffic, upstream))
}
