//! A real Envoy on loopback, which gets a [`Harness`]'s configuration over xDS and carries traffic.

mod backend;
mod client;
mod dns;

use std::{
    env, fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU8, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use self::{backend::*, client::*};
use super::{
    objects::{Harness, key},
    validation::{BINARIES, version_of},
};
use crate::{
    api::Kind,
    model::{EnvoyVersion, ProxyId, XDS_PORT},
    xds::testing::{POD, Server, alias},
};

const ADMIN_PORT: u16 = 19000;
const PATIENCE: Duration = Duration::from_mins(2);

pub struct Live {
    /// Changes to it reach Envoy at the next [`Self::sync`].
    pub harness: Harness,
    /// The loopback address that this Envoy, and no other, listens on.
    pub host: Ipv4Addr,
    /// For files that the test needs. It goes with the test.
    pub folder: PathBuf,
    server: Server,
    envoy: Child,
}

impl Live {
    /// Runs the Envoy that the harness's `--proxy-image` names. `None` if there are no Envoys.
    pub fn start(harness: Harness) -> Option<Self> {
        let mut live = Self::launch(harness)?;
        live.sync();
        Some(live)
    }

    /// As [`Self::start`], but Envoy has no configuration until the first [`Self::sync`].
    pub fn launch(harness: Harness) -> Option<Self> {
        let Some(binaries) = env::var_os(BINARIES) else {
            eprintln!(
                "skipped: {BINARIES} is not set, so there is no Envoy to send traffic through"
            );
            return None;
        };
        let version = EnvoyVersion::of_image(&harness.installation.proxy_image).unwrap();
        let is_it = |path: &PathBuf| version_of(path) == Some(version);
        let binary = env::split_paths(&binaries).find(is_it).unwrap();
        let host = unused_host();
        let folder = env::temp_dir().join(format!("gatewright-{host}"));
        fs::create_dir_all(&folder).unwrap();
        let server = Server::start(runtime(), host);
        let envoy = Command::new(binary)
            .args(["--concurrency", "1", "--disable-hot-restart"])
            .args(["--drain-time-s", "1", "--log-level", "error"])
            .args([
                "--config-yaml",
                &bootstrap(host, server.address).to_string(),
            ])
            .env("TMPDIR", &folder)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Some(Self {
            harness,
            host,
            folder,
            server,
            envoy,
        })
    }

    /// Waits until Envoy serves the harness's present configuration. A rejection fails the test.
    pub fn sync(&mut self) {
        self.wait_until("Envoy to take its configuration", |live| {
            live.has_taken_all() && live.is_warm() && live.has_taken_all()
        });
    }

    /// From now on a rejection is traced and set aside, as the controller does.
    pub fn set_aside_rejections(&mut self) {
        self.server.culprits = Some(Vec::new());
    }

    fn has_taken_all(&mut self) -> bool {
        let has_taken_all = self.server.exchange(&self.harness.config);
        if let Some(culprits) = &mut self.server.culprits
            && !culprits.is_empty()
        {
            let proxy = ProxyId::Gateway(key(Kind::Gateway, "eg"));
            let (pod, culprits) = (key(Kind::Pod, POD), std::mem::take(culprits));
            self.harness.engine.set_aside(&proxy, &pod, culprits);
            self.harness.settle();
        }
        has_taken_all
    }

    fn is_warm(&self) -> bool {
        let lines = self.admin("/stats?filter=warming|workers_started").text();
        lines.contains("workers_started: 1")
            && lines.contains("total_listeners_warming: 0")
            && lines.contains("warming_clusters: 0")
    }

    pub fn wait_until(&mut self, what: &str, holds: impl FnMut(&mut Self) -> bool) {
        self.wait_within(PATIENCE, what, holds);
    }

    pub fn wait_within(
        &mut self,
        limit: Duration,
        what: &str,
        mut holds: impl FnMut(&mut Self) -> bool,
    ) {
        let started = Instant::now();
        while !holds(self) {
            assert_eq!(self.envoy.try_wait().unwrap(), None, "Envoy has ended");
            assert!(started.elapsed() < limit, "waited in vain for {what}");
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Starts an [`Echo`], and makes it an endpoint of a Service of port 80.
    pub fn echo(&mut self, service: &str, name: &str) -> Echo {
        let echo = Echo::start(self.host, name);
        self.endpoint(service, name, echo.address);
        echo
    }

    /// Adds an EndpointSlice, named `name`, to a Service of port 80. `address` is on [`Self::host`].
    pub fn endpoint(&mut self, service: &str, name: &str, address: SocketAddr) {
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": service } },
            "ports": [{ "port": address.port() }],
            "endpoints": [{ "addresses": [self.alias()] }],
        });
        self.harness.put(Kind::EndpointSlice, name, slice);
        self.sync();
    }

    /// What an object has to name so that Envoy reaches [`Self::host`].
    pub fn alias(&self) -> Ipv4Addr {
        alias(self.host)
    }

    /// Where a port of the Gateway is bound.
    pub fn address(&self, port: u16) -> SocketAddr {
        (self.host, if port < 1024 { port + 10000 } else { port }).into()
    }

    pub fn get(&self, url: &str) -> Answer {
        self.curl(url, &[])
    }

    /// Whatever the URL's host, the request goes to the Gateway's listener for its port. No
    /// certificate is verified.
    pub fn curl(&self, url: &str, arguments: &[&str]) -> Answer {
        let uri: http::Uri = url.parse().unwrap();
        let usual = if uri.scheme_str() == Some("https") {
            443
        } else {
            80
        };
        curl(
            self.address(uri.port_u16().unwrap_or(usual)),
            url,
            arguments,
        )
    }

    pub fn admin(&self, path: &str) -> Answer {
        curl(
            self.address(ADMIN_PORT),
            &format!("http://admin{path}"),
            &[],
        )
    }

    /// The sum of the counters and gauges whose names match a regular expression.
    pub fn statistic(&self, pattern: &str) -> u64 {
        let filter = format!("filter={pattern}");
        let arguments = ["--get", "--data-urlencode", &filter];
        let lines = curl(self.address(ADMIN_PORT), "http://admin/stats", &arguments).text();
        let value = |line: &str| line.rsplit_once(": ")?.1.parse::<u64>().ok();
        lines.lines().filter_map(value).sum()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.envoy.kill();
        let _ = self.envoy.wait();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Made from the process's ID, so that test runs do not meet either.
fn unused_host() -> Ipv4Addr {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, high, low, NEXT.fetch_add(1, Ordering::Relaxed))
}

fn bootstrap(host: Ipv4Addr, server: SocketAddr) -> Value {
    let socket = |port: u16| json!({ "socket_address": { "address": host, "port_value": port } });
    let from_ads = json!({ "ads": {}, "resource_api_version": "V3" });
    let endpoint = json!({ "endpoint": { "address": socket(server.port()) } });
    let controller = json!({ "endpoint": { "address": socket(XDS_PORT) } });
    json!({
        "node": { "id": "test", "cluster": "test" },
        "admin": { "address": socket(ADMIN_PORT) },
        "layered_runtime": { "layers": [{ "name": "static", "static_layer": {
            "re2.max_program_size.error_level": u32::MAX,
        }}]},
        "typed_dns_resolver_config": { "name": "envoy.network.dns_resolver.cares", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig",
            "resolvers": [socket(dns::start(host).port())],
            "dns_resolver_options": { "no_default_search_domain": true },
        }},
        "dynamic_resources": {
            "ads_config": {
                "api_type": "DELTA_GRPC",
                "transport_api_version": "V3",
                "grpc_services": [{ "envoy_grpc": { "cluster_name": "xds" } }],
            },
            "lds_config": from_ads,
            "cds_config": from_ads,
        },
        "static_resources": { "clusters": [{
            "name": "xds",
            "connect_timeout": "60s",
            "http2_protocol_options": {},
            "load_assignment": { "cluster_name": "xds", "endpoints": [{ "lb_endpoints": [endpoint] }] },
        }, {
            // Only modules come by it, from a test that starts a `Depot`.
            "name": "xds_cluster",
            "connect_timeout": "60s",
            "http2_protocol_options": {},
            "load_assignment": { "cluster_name": "xds_cluster", "endpoints": [{ "lb_endpoints": [controller] }] },
            "transport_socket": { "name": "tls", "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
                "common_tls_context": { "tls_params": { "tls_maximum_protocol_version": "TLSv1_3" } },
            }},
        }]},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_route_is_served_while_a_connection_on_another_lives() {
        let Some(mut live) = Live::start(Harness::new()) else {
            return;
        };
        live.echo("app", "one");
        assert_eq!(live.get("https://a.test/app").json()["name"], "one");
        assert_eq!(live.get("http://a.test/app?status=418").status, 418);
        let mut tunnel = Tunnel::open(live.address(80), "/app");
        assert_eq!(live.get("http://a.test/new").status, 404);
        live.harness.route("new", json!({}));
        live.sync();
        assert_eq!(live.get("http://a.test/new").json()["path"], "/new");
        assert!(tunnel.is_open());
    }
}
