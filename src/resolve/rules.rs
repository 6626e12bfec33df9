//! A route's rules on one listener.

use super::{
    backends::{
        Referrer, {self},
    },
    checks,
    policies::{Applicable, Target},
    reader::Reader,
};
use crate::{
    api::{
        Kind,
        route::{
            Filter, Route, {self},
        },
        units::duration_in,
    },
    model::{Action, Listener, Parent, Problem, Rule, Traffic, Upstream, reason},
};

/// The first problem of each sort, over all of a parent's listeners.
#[derive(Default)]
pub struct Findings {
    pub unresolved: Option<Problem>,
    pub invalid: Option<Problem>,
    pub locked: Option<Problem>,
    pub ignored: Vec<String>,
    pub any_rule_valid: bool,
}

/// Where a route is served. A route that no listener takes is resolved without one, for its status.
pub struct Place<'a> {
    pub gateway: &'a Parent,
    pub parent: &'a Parent,
    pub listener: Option<&'a Listener>,
}

pub fn resolve(
    reader: &mut Reader,
    kind: Kind,
    route: &Route,
    place: &Place,
    findings: &mut Findings,
) -> Box<[Rule]> {
    let may_use_tls = kind != Kind::UDPRoute
        && place
            .listener
            .is_some_and(|listener| kind != Kind::TLSRoute || listener.terminates_tls());
    let from = Referrer {
        kind,
        namespace: &route.meta.key.namespace,
        gateway: place.gateway,
        may_use_tls,
    };
    let mut rules = Vec::new();
    for (index, rule) in route.spec.rules.iter().enumerate() {
        let at = format!("spec.rules[{index}]");
        let invalid =
            |error: String| Problem::new(reason::UNSUPPORTED_VALUE, format!("{at}.{error}"));
        if rule.session_persistence.is_some()
            && !findings
                .ignored
                .contains(&format!("{at}.sessionPersistence"))
        {
            findings.ignored.push(format!("{at}.sessionPersistence"));
            reader.lose(
                &place.gateway.gateway,
                format!("{kind} {}: {at}.sessionPersistence", route.meta.key),
            );
        }

        let mut chain = vec![Target {
            kind,
            meta: &route.meta,
            section: rule.name.as_deref(),
        }];
        chain.push(Target {
            kind: place.parent.kind,
            meta: &place.parent.meta,
            section: place.listener.map(|listener| listener.spec.name.as_str()),
        });
        if place.parent.kind != Kind::Gateway {
            chain.push(Target {
                kind: Kind::Gateway,
                meta: &place.gateway.meta,
                section: None,
            });
        }
        let policies = Applicable::to(
            reader,
            if place.listener.is_some() {
                &chain
            } else {
                &[]
            },
            &place.gateway.meta,
        );
        let locked = policies.lock(reader);
        let lost = |error: &str| format!("{kind} {}: {at}.{error}", route.meta.key);
        let matchable = rule
            .matches
            .iter()
            .enumerate()
            .try_for_each(|(index, matcher)| {
                checks::matcher(matcher).map_err(|error| format!("matches[{index}].{error}"))
            });
        if let Err(error) = matchable {
            reader.lose(&place.gateway.gateway, lost(&error));
            findings.invalid.get_or_insert(Problem::new(
                reason::UNSUPPORTED_VALUE,
                format!("Dropped Rule: {at}.{error}"),
            ));
            // Dropped, a protected rule's requests would fall to whichever route comes next.
            rules.extend(locked.is_some().then(|| Rule {
                index,
                widened: Some(rule.matches.iter().map(checks::widened).collect()),
                action: None,
            }));
            findings.locked = findings.locked.take().or(locked);
            continue;
        }
        let (traffic, upstream) = policies.backend_traffic(reader);

        let mut unresolved = None;
        let action = action(reader, &from, rule, traffic, &upstream, &mut unresolved);
        findings.any_rule_valid |= action.is_ok();
        findings.unresolved = findings
            .unresolved
            .take()
            .or(unresolved.map(|problem: Problem| problem.at(&at)));
        let action = action.unwrap_or_else(|error| {
            reader.lose(&place.gateway.gateway, lost(&error));
            findings.invalid.get_or_insert(invalid(error));
            None
        });
        rules.push(Rule {
            index,
            widened: None,
            action: action.filter(|_| locked.is_none()),
        });
        findings.locked = findings.locked.take().or(locked);
    }
    rules.into()
}

/// `Err` for a value that we cannot serve, `Ok(None)` for a filter whose reference does not resolve.
/// Either way the rule fails: skipping a filter could skip a safeguard.
fn action(
    reader: &mut Reader,
    from: &Referrer,
    rule: &route::Rule,
    traffic: Traffic,
    upstream: &Upstream,
    unresolved: &mut Option<Problem>,
) -> Result<Option<Action>, String> {
    let mut backends = Vec::new();
    let mut members = Vec::new();
    for (index, backend) in rule.backend_refs.iter().enumerate() {
        let cluster =
            backends::cluster(reader, from, &backend.target, upstream).unwrap_or_else(|problem| {
                unresolved.get_or_insert(problem.at(&format!("backendRefs[{index}]")));
                None
            });
        members.push((
            cluster
                .as_ref()
                .and_then(|cluster| cluster.members[0].0.clone()),
            backend.weight.unwrap_or(1),
        ));
        backends.push(cluster);
    }
    if from.kind == Kind::UDPRoute {
        members.retain(|(_, weight)| *weight > 0);
        let usable = members.iter().any(|(member, _)| member.is_some());
        backends = vec![usable.then(|| {
            backends::named(
                members.into(),
                Upstream {
                    udp: true,
                    ..Upstream::default()
                },
            )
        })];
    }

    let own = rule
        .filters
        .iter()
        .enumerate()
        .map(|(index, filter)| (format!("filters[{index}]"), filter, false));
    let on_backends = rule
        .backend_refs
        .iter()
        .enumerate()
        .flat_map(|(backend, reference)| {
            reference
                .filters
                .iter()
                .enumerate()
                .map(move |(index, filter)| {
                    (
                        format!("backendRefs[{backend}].filters[{index}]"),
                        filter,
                        true,
                    )
                })
        });
    let (mut mirrors, mut complete) = (Vec::new(), true);
    for (at, filter, on_backend) in own.chain(on_backends) {
        if let Some(problem) = extension(reader, from, filter) {
            unresolved.get_or_insert(problem.at(&at));
            complete = false;
            continue;
        }
        checks::filter(filter, on_backend).map_err(|error| format!("{at}: {error}"))?;
        let Some(mirror) = &filter.request_mirror else {
            continue;
        };
        let share = mirror.fraction.map_or(
            mirror.percent.unwrap_or(100).min(100) * 10_000,
            route::Fraction::per_million,
        );
        match backends::cluster(reader, from, &mirror.backend_ref, upstream) {
            Ok(Some(cluster)) => mirrors.push((cluster, share)),
            failed => {
                *unresolved = unresolved
                    .take()
                    .or(failed.err().map(|problem| problem.at(&at)));
                complete = false;
            }
        }
    }
    let traffic = own_traffic(rule, traffic)?;
    let traffic = (traffic != Traffic::default()).then(|| Box::new(traffic));
    Ok(complete.then(|| Action {
        backends: backends.into(),
        mirrors: mirrors.into(),
        traffic,
    }))
}

fn extension(reader: &mut Reader, from: &Referrer, filter: &Filter) -> Option<Problem> {
    let reference = filter.extension_ref.as_ref()?;
    let what = format!(
        "{} {}",
        reference.kind.as_deref().unwrap_or("extension"),
        reference.key(from.namespace)
    );
    reader.lose(
        &from.gateway.gateway,
        format!("{what} is not a supported filter"),
    );
    Some(Problem::new(
        reason::INVALID_KIND,
        format!("{what}: extension filters are not supported"),
    ))
}

/// The rule's own timeouts and retry, over those of policy.
fn own_traffic(rule: &route::Rule, mut traffic: Traffic) -> Result<Traffic, String> {
    if let Some(retry) = &rule.retry {
        traffic.retries = Some(retry.attempts.unwrap_or(2));
        traffic.retry_on.clear();
        traffic.retry_codes.clone_from(&retry.codes);
        traffic.backoff =
            duration_in("retry.backoff", retry.backoff.as_deref())?.or(traffic.backoff);
    }
    if let Some(timeouts) = &rule.timeouts {
        let request = duration_in("timeouts.request", timeouts.request.as_deref())?;
        let attempt = duration_in(
            "timeouts.backendRequest",
            timeouts.backend_request.as_deref(),
        )?;
        traffic.attempt_timeout = attempt.or(traffic.attempt_timeout);
        // Envoy's default of 15 s for the whole request would cut a longer attempt short.
        let room = attempt
            .map(|attempt| attempt.saturating_mul(traffic.retries.unwrap_or(0).min(1000) + 1));
        traffic.request_timeout = request.or(room).or(traffic.request_timeout);
    }
    Ok(traffic)
}
