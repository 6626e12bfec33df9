//! `gatewright run`: watches feed one shared state, and queues turn its changes into writes.
//!
//! Every replica watches, resolves and serves xDS. Only the Lease holder writes.

mod acceptance;
mod authentication;
mod authority;
mod backoff;
mod certificates;
mod events;
mod finalizers;
mod freshness;
mod lease;
mod materials;
mod monitoring;
mod moving;
mod provisioning;
mod queue;
mod refusals;
mod reporting;
mod state;
mod tokens;
mod watch;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use self::{backoff::Backoff, state::Shared};
use crate::{
    api::{Kind, envoy_proxy::IpFamily},
    client::{Client, MissingCrd},
    flags::Installation,
    model::XDS_PORT,
    xds,
};

/// Without these the controller has nothing to do. Other custom kinds are picked up when they appear.
const REQUIRED: [Kind; 4] = [
    Kind::GatewayClass,
    Kind::Gateway,
    Kind::HTTPRoute,
    Kind::EnvoyProxy,
];

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct Options {
    /// Port for /healthz, /readyz and /metrics
    #[arg(long, default_value_t = 8080, value_name = "PORT")]
    pub http_port: u16,

    /// How long the Lease outlives its holder
    #[arg(long, default_value = "15s", value_parser = at_least::<3>, value_name = "DURATION")]
    pub lease_duration: Duration,

    /// How often every generated object is read again, in case a watch missed something
    #[arg(long, default_value = "10m", value_parser = at_least::<1>, value_name = "DURATION")]
    pub resync: Duration,

    /// Lifetime of the xDS CA; proxies get a quarter of it to pick up its successor
    #[arg(long, default_value = "8760h", value_parser = at_least::<20>, value_name = "DURATION")]
    pub ca_lifetime: Duration,
}

fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    crate::api::units::duration(text)
        .filter(|duration| duration.as_secs() >= SECONDS)
        .ok_or_else(|| format!("expected a duration of {SECONDS}s or more, such as 90s or 1h"))
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(
    client: Client,
    installation: Installation,
    options: Options,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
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
        listen(shared.options.http_port).await?,
        shared.clone(),
    ));
    require_kinds(&shared.client).await?;
    let family = primary_ip_family(&shared.client).await;
    shared.installation.ip_family.get_or_init(|| family);
    start(shared, &mut tasks).await?;
    // None of them ends, so one that does has panicked, and the state is not to be trusted.
    let ended = tasks.join_next().await;
    bail!("a controller task stopped: {ended:?}")
}

async fn start(shared: Arc<Shared>, tasks: &mut tokio::task::JoinSet<()>) -> anyhow::Result<()> {
    watch::start(&shared, tasks)?;
    shared.until(|state| state.unsynced == 0).await;
    tasks.spawn(materials::run(shared.clone()));
    tasks.spawn(shared.clone().keep_settled());
    shared
        .until(|state| {
            !state.engine.is_dirty() && state.engine.materials().all(|(_, is_read)| is_read)
        })
        .await;
    shared.state().is_complete = true;
    tracing::info!("caches are synced");

    let resolver = Arc::new(certificates::Resolver::default());
    tasks.spawn(lease::run(
        shared.clone(),
        shared.client.with_own_connection()?,
    ));
    tasks.spawn(certificates::run(shared.clone(), resolver.clone()));
    tasks.spawn(provisioning::run(shared.clone()));
    tasks.spawn(reporting::run(shared.clone()));
    tasks.spawn(refusals::expire(shared.clone()));
    tasks.spawn(shed_streams_while_cut_off(shared.clone()));
    if let Some(origin) = shared.installation.take_over_from.clone() {
        tasks.spawn(finalizers::run(shared.clone(), origin));
    }
    shared.until(|_| resolver.is_ready()).await;

    let gatekeeper = Arc::new(authentication::Authenticator::new(shared.clone()));
    tasks.spawn(xds::serve(
        listen(XDS_PORT).await?,
        certificates::acceptor(resolver)?,
        shared.hub.clone(),
        gatekeeper,
    ));
    shared.state().is_serving = true;
    tracing::info!("serving xDS on port {XDS_PORT}");
    Ok(())
}

/// Such a replica is not Ready, so its proxies reconnect to one that knows the current endpoints, if there is one.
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
            Err(error) if error.code() == 403 => {
                tracing::warn!("taking the cluster's primary IP family to be IPv4: {error}");
                return IpFamily::IPv4;
            }
            Err(error) => {
                backoff
                    .fail("find the cluster's primary IP family", &error)
                    .await
            }
        }
    }
}

/// On both address families where there are two.
async fn listen(port: u16) -> anyhow::Result<TcpListener> {
    let addresses = [
        SocketAddr::from(([0u16; 8], port)),
        SocketAddr::from(([0u8; 4], port)),
    ];
    TcpListener::bind(&addresses[..])
        .await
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
