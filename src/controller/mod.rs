//! `gatewright run`: watches feed one shared state, and queues turn its changes into writes.
//!
//! Every replica watches, resolves and serves xDS. Only the Lease holder writes.
//!
//! `state` holds what the tasks share, and is made of types that know nothing of the tasks. `watch`
//! and `handlers` feed it; `provisioning` and `reporting` work its queues off.

mod acceptance;
mod authentication;
mod authority;
mod backoff;
pub(crate) mod certificates;
mod claims;
mod closed_listeners;
mod events;
mod external_ips;
mod finalizers;
mod freshness;
mod handlers;
pub(crate) mod issuers;
mod kept;
pub(crate) mod last_good;
mod lease;
mod materials;
mod metrics;
pub(crate) mod modules;
mod monitoring;
mod moving;
mod names;
mod nodes;
mod options;
mod outbound;
mod own_secret;
mod preparation;
mod progress;
mod provisioning;
mod queue;
mod refusals;
mod reported;
mod reporting;
mod signing_keys;
mod state;
mod status_text;
mod tokens;
mod turns;
mod watch;

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

pub use self::options::Options;
use self::{backoff::Backoff, state::Shared};
use crate::{
    accept::{self, Port},
    api::{Kind, envoy_proxy::IpFamily},
    client::{Client, MissingCrd},
    flags::Installation,
    model::XDS_PORT,
    xds,
};

/// Without these the controller has nothing to do. Other custom kinds are picked up when they
/// appear.
const REQUIRED: [Kind; 4] = [
    Kind::GatewayClass,
    Kind::Gateway,
    Kind::HTTPRoute,
    Kind::EnvoyProxy,
];

/// Runs until SIGTERM or SIGINT.
pub async fn run(
    client: Client,
    installation: Installation,
    options: Options,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let client = client.with_object_limit(installation.limits.object_values);
    let shared = Arc::new(Shared::new(client, installation, options));
    let result = tokio::select! {
        result = work(shared.clone()) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    lease::release(&shared, &shared.client).await;
    result
}

async fn work(shared: Arc<Shared>) -> anyhow::Result<()> {
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(monitoring::serve(
        listen(shared.options.http_port)?,
        shared.clone(),
    ));
    require_kinds(&shared.client).await?;
    let family = primary_ip_family(&shared.client).await;
    shared.installation.ip_family.get_or_init(|| family);
    start(shared, &mut tasks).await?;
    // None of them ends, so one that does has panicked, and the state is not to be trusted.
    match tasks.join_next().await {
        Some(Err(error)) => bail!("a controller task stopped: {error}"),
        Some(Ok(())) | None => bail!("a controller task stopped"),
    }
}

async fn start(shared: Arc<Shared>, tasks: &mut tokio::task::JoinSet<()>) -> anyhow::Result<()> {
    let resolver = Arc::new(certificates::Resolver::default());
    watch::start(&shared, tasks)?;
    shared.until(|state| state.unsynced == 0).await;
    last_good::restore(&shared).await;
    let kept = kept::Kept::restore(&shared, resolver.clone()).await;
    tasks.spawn(kept.keep(shared.clone()));
    tasks.spawn(issuers::run(shared.clone()));
    let shelf = Arc::new(modules::Shelf::default());
    tasks.spawn(modules::run(shared.clone(), shelf.clone()));
    tasks.spawn(materials::run(shared.clone()));
    tasks.spawn(names::run(shared.clone()));
    tasks.spawn(shared.clone().keep_settled());
    shared
        .until(|state| state.is_settled() && state.engine.has_all_inputs())
        .await;
    shared.state().is_complete = true;
    tracing::info!("caches are synced");

    tasks.spawn(lease::run(
        shared.clone(),
        shared.client.with_own_connection()?,
    ));
    tasks.spawn(certificates::run(shared.clone(), resolver.clone()));
    tasks.spawn(provisioning::run(shared.clone()));
    tasks.spawn(reporting::run(shared.clone()));
    tasks.spawn(last_good::follow(shared.clone()));
    tasks.spawn(closed_listeners::follow(shared.clone()));
    tasks.spawn(last_good::store(shared.clone()));
    tasks.spawn(authentication::expire_refusals(shared.clone()));
    tasks.spawn(shed_streams_while_cut_off(shared.clone()));
    if let Some(origin) = shared.installation.take_over_from.clone() {
        tasks.spawn(finalizers::run(shared.clone(), origin));
    }
    shared.until(|_| resolver.is_ready()).await;

    let gatekeeper = Arc::new(authentication::Authenticator::new(shared.clone(), shelf));
    let limits = &shared.installation.limits;
    let port = Port {
        listener: listen(XDS_PORT)?,
        connections: limits.xds_connections,
        request_size: limits.xds_request_size.0,
        alarms: shared.metrics.alarms.clone(),
    };
    tasks.spawn(xds::serve(
        port,
        certificates::acceptor(resolver)?,
        shared.hub.clone(),
        gatekeeper,
    ));
    shared.state().is_serving = true;
    tracing::info!("serving xDS on port {XDS_PORT}");
    Ok(())
}

/// A replica that is cut off from the API server is not Ready, so its proxies reconnect to one that
/// knows the current endpoints, if there is one.
async fn shed_streams_while_cut_off(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(shared.options.lease_duration).await;
        if shared.is_cut_off() {
            shared.hub.end_streams();
        }
    }
}

async fn primary_ip_family(client: &Client) -> IpFamily {
    let mut backoff = Backoff::default();
    loop {
        match client.primary_ip_family().await {
            Ok(family) => return family,
            // Roles that were written by hand for an earlier release lack this right.
            Err(error) if error.is_forbidden() => {
                tracing::warn!("taking the cluster's primary IP family to be IPv4: {error}");
                return IpFamily::IPv4;
            }
            Err(error) => {
                backoff
                    .fail("find the cluster's primary IP family", &error)
                    .await;
            }
        }
    }
}

/// On both address families where there are two.
fn listen(port: u16) -> anyhow::Result<TcpListener> {
    accept::listen(SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
        .or_else(|_| accept::listen(SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))))
        .with_context(|| format!("cannot listen on port {port}"))
}

async fn require_kinds(client: &Client) -> anyhow::Result<()> {
    let mut backoff = Backoff::default();
    for kind in REQUIRED {
        let is_installed = loop {
            match client.discover(kind).await {
                Ok(is_installed) => break is_installed,
                Err(error) => backoff.fail("discover the API", &error).await,
            }
        };
        if !is_installed {
            bail!(MissingCrd(kind));
        }
    }
    Ok(())
}
