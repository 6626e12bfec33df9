//! Asks the identity providers that policies name for their endpoints, for as long as they do.

pub mod fetch;

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time};

use super::{
    kept::endpoints,
    outbound::Guard,
    state::{Shared, State},
    turns::Turns,
};
use crate::{
    features::Server,
    model::{Issuer, LoginEndpoints},
};

/// How long start-up waits for a provider whose endpoints are not stored.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);
const REFRESH: Duration = Duration::from_mins(15);

pub async fn run(shared: Arc<Shared>) {
    let mut turns = Turns::default();
    loop {
        let new = std::mem::take(&mut shared.state().new_issuers);
        turns.forget_unused();
        for issuer in new {
            let turns = turns.of(&issuer.namespace);
            tokio::spawn(follow(shared.clone(), issuer, turns));
        }
        forget_unused(&mut shared.state());
        shared.has_new_issuers.notified().await;
    }
}

fn forget_unused(state: &mut State) {
    // Until then, a policy that names one may not have been compiled yet.
    if state.is_complete {
        let used = state.engine.issuers().map(|issuer| issuer.id()).collect();
        endpoints::forget_unused(&mut state.login_endpoints, &used);
    }
}

async fn follow(shared: Arc<Shared>, issuer: Arc<Issuer>, turns: Arc<Semaphore>) {
    let id = issuer.id();
    let put = |answer| {
        shared.state().engine.put_endpoints(&issuer, answer);
        shared.dirty.notify_one();
    };
    let (mut retry, mut last_error) = (FIRST_RETRY, None);
    while shared.state().engine.wants_issuer(&issuer) {
        // Each time, since another replica may have got through where this one does not.
        let known = shared.state().login_endpoints.get(&id).cloned();
        known.clone().map(Ok).into_iter().for_each(put);
        let mut asking = pin!(ask(&shared, &issuer, &turns));
        let result = if let Ok(result) = time::timeout(PATIENCE, &mut asking).await {
            result
        } else {
            if last_error.is_none() {
                put(Err("it is slow to answer".into()));
            }
            asking.await
        };
        let result = result.and_then(|found| unless_worse(found, known.as_ref()));
        let pause = match &result {
            Ok(endpoints) => {
                shared
                    .state()
                    .login_endpoints
                    .insert(id.clone(), endpoints.clone());
                retry = FIRST_RETRY;
                REFRESH
            }
            Err(error) => {
                if last_error.as_ref() != Some(error) {
                    tracing::warn!(namespace = %issuer.namespace, "cannot ask {}: {error}", issuer.url);
                }
                let next = (retry * 2).min(LAST_RETRY);
                std::mem::replace(&mut retry, next)
            }
        };
        last_error = result.as_ref().err().cloned();
        put(result);
        time::sleep(pause).await;
    }
}

async fn ask(
    shared: &Shared,
    issuer: &Arc<Issuer>,
    turns: &Semaphore,
) -> Result<LoginEndpoints, String> {
    let _turn = turns.acquire().await;
    if !shared.state().engine.wants_issuer(issuer) {
        return Err("no policy names it".into());
    }
    let guard = Guard::of(&shared.client).await?;
    fetch::endpoints(issuer, |address| guard.allows(address)).await
}

/// A provider that has lost its settings may name `localhost`, which would close working routes.
/// As a first answer that is taken, since a policy with `backendRefs` does not call the host.
fn unless_worse(
    found: LoginEndpoints,
    known: Option<&LoginEndpoints>,
) -> Result<LoginEndpoints, String> {
    let can_be_called = |endpoints: &LoginEndpoints| {
        Server::at(&endpoints.token_endpoint).is_ok_and(|server| server.cluster().is_ok())
    };
    if known.is_some_and(can_be_called) && !can_be_called(&found) {
        return Err("its token_endpoint has moved to where no proxy may call".into());
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_would_close_routes_replaces_none_that_works() {
        let at = |host: &str| LoginEndpoints {
            authorization_endpoint: format!("http://{host}/login"),
            token_endpoint: format!("http://{host}/token"),
            end_session_endpoint: None,
        };
        let is_taken =
            |found, known: Option<&str>| unless_worse(at(found), known.map(at).as_ref()).is_ok();
        assert!(!is_taken("localhost", Some("id.test")));
        assert!(is_taken("new.test", Some("id.test")) && is_taken("id.test", Some("localhost")));
        assert!(is_taken("localhost", None));
    }
}
