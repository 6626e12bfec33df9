//! The flags of `gatewright run`.

use std::time::Duration;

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
