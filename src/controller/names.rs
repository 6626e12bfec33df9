//! Looks up the DNS names that the engine asks for, again and again for as long as it wants them.

use std::{
    net::IpAddr,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::Semaphore, time};

use super::{state::Shared, turns::Turns};
use crate::resolve::names::{Answer, Name};

/// How long a route's change, or start-up, waits for a name.
const PATIENCE: Duration = Duration::from_secs(2);
/// Addresses outlast a name server's outage, but not for ever a name that is gone.
const MAX_STALENESS: Duration = Duration::from_mins(10);

pub async fn run(shared: Arc<Shared>) {
    let mut turns = Turns::default();
    loop {
        let new = std::mem::take(&mut shared.state().new_names);
        turns.forget_unused();
        for name in new {
            let turns = turns.of(&name.namespace);
            tokio::spawn(follow(shared.clone(), name, turns));
        }
        shared.has_new_names.notified().await;
    }
}

async fn follow(shared: Arc<Shared>, name: Arc<Name>, turns: Arc<Semaphore>) {
    let put = |answer| {
        shared.state().engine.put_answer(&name, answer);
        shared.dirty.notify_one();
    };
    let (mut answered, mut is_failing) = (Instant::now(), false);
    while shared.state().engine.wants_name(&name) {
        let mut lookup = pin!(look_up(&shared, &name, &turns));
        let result = if let Ok(result) = time::timeout(PATIENCE, &mut lookup).await {
            result
        } else {
            put(Answer::Unknown);
            lookup.await
        };
        match &result {
            Ok(addresses) => {
                answered = Instant::now();
                put(Answer::of(addresses));
            }
            Err(_) if answered.elapsed() > MAX_STALENESS => put(Answer::of(&[])),
            Err(_) => put(Answer::Unknown),
        }
        if let (Err(error), false) = (&result, is_failing) {
            tracing::warn!(namespace = %name.namespace, "cannot look up {}: {error}", name.host);
        }
        is_failing = result.is_err();
        time::sleep(name.interval).await;
    }
}

async fn look_up(
    shared: &Shared,
    name: &Arc<Name>,
    turns: &Semaphore,
) -> anyhow::Result<Vec<IpAddr>> {
    let _turn = turns.acquire().await?;
    if !shared.state().engine.wants_name(name) {
        return Ok(Vec::new());
    }
    let found = tokio::net::lookup_host((name.host.clone(), 0)).await?;
    Ok(found.map(|address| address.ip()).collect())
}
