//! An EnvoyProxy is accepted once Envoy has taken it, not as soon as it is valid.

use super::state::{Shared, State, Subject};
use crate::{
    api::{Kind, ObjectKey},
    model::{Condition, Problem, ProxyId, reason},
    provision::Acceptance,
};

/// The Accepted condition of a valid EnvoyProxy, for a Gateway or class that uses it. `None` while
/// one of the proxies concerned has yet to be tried.
pub fn condition(
    state: &State,
    parameters: &ObjectKey,
    (kind, user): &Subject,
) -> Option<Condition> {
    let gateways: Vec<_> = if *kind == Kind::Gateway {
        vec![user]
    } else {
        state.engine.gateways_of(&user.name).collect()
    };
    let mut proxies = Vec::new();
    for gateway in gateways {
        let Some(member) = state.engine.member(gateway) else {
            continue;
        };
        let Some(proxy) = state.engine.proxy(&member.proxy) else {
            continue;
        };
        if member.source.as_ref() == Some(parameters) && proxy.frame.candidate.is_some() {
            let progress = state.progress.get(&member.proxy)?;
            // There is no answer until this frame has been tried.
            progress.report_on(&proxy.frame)?;
            proxies.push((&member.proxy, &progress.acceptance));
        }
    }
    proxies.sort_by_key(|(id, _)| *id);
    Some(Condition::unless(Condition::ACCEPTED, problem(&proxies)))
}

/// One proxy's own trouble, such as its namespace's quota, must not discredit what others have
/// taken.
fn problem(proxies: &[(&ProxyId, &Acceptance)]) -> Option<Problem> {
    let invalid = |id: &ProxyId, message: &str| {
        Problem::new(reason::INVALID_PARAMETERS, format!("proxy {id}: {message}"))
    };
    let mut first_failure = None;
    let mut is_taken = proxies.is_empty();
    for (id, acceptance) in proxies {
        match acceptance {
            Acceptance::Rejected(message) => return Some(invalid(id, message)),
            Acceptance::Failing(message) => {
                first_failure.get_or_insert_with(|| invalid(id, message));
            }
            Acceptance::Taken => is_taken = true,
            Acceptance::Pending => {}
        }
    }
    if is_taken {
        return None;
    }
    first_failure.or_else(|| {
        Some(Problem::new(
            reason::PENDING,
            "valid, but no Envoy is running with these parameters yet",
        ))
    })
}

/// Queues the status of the EnvoyProxies that a change in a proxy's acceptance may be about. `old`
/// is its acceptance before the change.
pub fn report(shared: &Shared, state: &State, id: &ProxyId, old: &Acceptance) {
    if matches!(old, Acceptance::Rejected(_) | Acceptance::Failing(_)) {
        // The proxy may no longer use the one that it had trouble with, so that could be any.
        for subject in state.reported.keys() {
            if matches!(subject, (Kind::EnvoyProxy, _)) {
                shared.report_unless_foreign(state, subject.clone());
            }
        }
        return;
    }
    let Some(proxy) = state.engine.proxy(id) else {
        return;
    };
    for gateway in proxy.frame.gateways() {
        if let Some(member) = state.engine.member(&gateway.meta.key)
            && let Some(source) = &member.source
        {
            shared.report((Kind::EnvoyProxy, source.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_classs_parameters_answer_for_envoys_rejection_but_not_for_one_tenants_trouble() {
        let id = ProxyId::Fleet("class".into());
        let reason = |all: &[&Acceptance]| {
            problem(&all.iter().map(|each| (&id, *each)).collect::<Vec<_>>())
                .map(|problem| problem.reason)
        };
        let (rejected, failing) = (
            Acceptance::Rejected("no".into()),
            Acceptance::Failing("quota".into()),
        );
        assert_eq!(reason(&[]), None);
        assert_eq!(reason(&[&Acceptance::Pending]), Some("Pending"));
        assert_eq!(
            reason(&[&Acceptance::Pending, &failing]),
            Some("InvalidParameters")
        );
        assert_eq!(reason(&[&failing, &Acceptance::Taken]), None);
        assert_eq!(
            reason(&[&Acceptance::Taken, &rejected]),
            Some("InvalidParameters")
        );
    }
}
