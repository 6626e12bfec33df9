//! A server that a policy names by URL, and that the proxy calls.

use std::net::{IpAddr, Ipv6Addr};

use envoy_types::pb::envoy::{
    config::cluster::v3::{Cluster, cluster::DnsLookupFamily},
    extensions::transport_sockets::tls::v3::subject_alt_name_matcher::SanType,
};
use http::Uri;

use crate::{
    api::backend::local,
    envoy::{Trust, dns_cluster, upstream_tls},
    model::ADMIN_PORT,
};

/// RFC 3986's, without the `#` of a fragment.
const URL_PUNCTUATION: &str = "-._~!$&'()*+,;=:@/?%[]";

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
/// The limit of a DNS name.
const MAX_HOST: usize = 253;

pub struct Server {
    /// In lower case, and without an IPv6 address's brackets.
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
}

impl Server {
    pub fn at(url: &str) -> Result<Self, String> {
        let invalid = || format!("{url:?} is not an http or https URL");
        // Envoy's parser is stricter than ours, and one URL that it refuses stops all policies'
        // changes.
        if !url
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || URL_PUNCTUATION.contains(c))
        {
            return Err(invalid());
        }
        let parsed: Uri = url.parse().map_err(|_| invalid())?;
        let (uses_tls, usual_port) = match parsed.scheme_str() {
            Some("https") => (true, HTTPS_PORT),
            Some("http") => (false, HTTP_PORT),
            _ => return Err(invalid()),
        };
        let (Some(authority), Some(host)) = (parsed.authority(), parsed.host()) else {
            return Err(invalid());
        };
        let port = match authority.as_str().strip_prefix(host) {
            Some("") => usual_port,
            Some(rest) => rest
                .strip_prefix(':')
                .and_then(plain_port)
                .ok_or_else(invalid)?,
            // It has a user name.
            None => return Err(invalid()),
        };
        let host = plain_host(host)
            .ok_or_else(|| format!("{host:?} is not a DNS name or an IP address"))?;
        Ok(Self {
            host,
            port,
            uses_tls,
        })
    }

    /// Over TLS it trusts the image's own roots.
    pub fn cluster(&self) -> Result<Cluster, String> {
        let Self {
            host,
            port,
            uses_tls,
        } = self;
        if local::spells_local(host) {
            return Err(format!("{host} is the proxy's own or a link-local address"));
        }
        if *port == ADMIN_PORT && host.parse::<IpAddr>().is_err() {
            return Err(format!(
                "{port} is Envoy's admin port, which a name could lead to"
            ));
        }
        let scheme = if *uses_tls { "https" } else { "http" };
        let mut cluster = dns_cluster(&format!("remote:{scheme}:{host}:{port}"), host, *port);
        // Envoy's default prefers IPv6, which most clusters cannot route.
        cluster.set_dns_lookup_family(DnsLookupFamily::V4Preferred);
        if *uses_tls {
            let (name_type, sni) = if host.parse::<IpAddr>().is_ok() {
                (SanType::IpAddress, "")
            } else {
                (SanType::Dns, host.trim_end_matches('.'))
            };
            let trust = Trust {
                ca: None,
                names: vec![(name_type, host.trim_end_matches('.'))],
            };
            cluster.transport_socket = Some(upstream_tls(sni, &trust, None, &[]));
        }
        Ok(cluster)
    }
}

fn plain_port(text: &str) -> Option<u16> {
    let port = text.parse().ok()?;
    (port > 0 && !text.starts_with('+')).then_some(port)
}

fn plain_host(text: &str) -> Option<String> {
    if let Some(address) = text.strip_prefix('[') {
        return Some(
            address
                .strip_suffix(']')?
                .parse::<Ipv6Addr>()
                .ok()?
                .to_string(),
        );
    }
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    (is_plain && (1..=MAX_HOST).contains(&text.len())).then(|| text.to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Server;
    use crate::{api::Kind, harness::Harness};

    #[test]
    fn envoy_takes_each_generated_url_that_passes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |alphabet: &str| -> String {
            let characters: Vec<_> = alphabet.chars().collect();
            (0..random.usize(..5))
                .map(|_| characters[random.usize(..characters.len())])
                .collect()
        };
        let mut urls = Vec::new();
        for _ in 0..5000 {
            let (host, port, path) = (
                text("aaaZ1-..._~*,[]:@%"),
                text("::::00089+"),
                text("a/?%[]#é \\|:@!$&'()*+,;=~"),
            );
            urls.extend([
                format!("https://a{host}{port}/{path}"),
                format!("HTTP://[1::{host}]{port}"),
                format!("https://{host}a{path}"),
            ]);
        }
        urls.retain(|url| cluster_name(url).is_ok());
        assert!(urls.len() > 1000, "only {}", urls.len());
        // Through a Service, since each host's cluster would load the system's roots.
        let service = json!([{ "name": "app", "port": 80 }]);
        let provider =
            |url| json!({ "name": "id", "remoteJWKS": { "uri": url, "backendRefs": service } });
        let mut harness = Harness::new();
        for (index, urls) in urls.chunks(16).enumerate() {
            let name = format!("route-{index}");
            let providers: Vec<_> = urls.iter().map(provider).collect();
            let spec = json!({ "jwt": { "providers": providers } });
            harness.route(&name, json!({}));
            harness.policy(Kind::SecurityPolicy, &name, (Kind::HTTPRoute, &name), spec);
            assert!(harness.accepted(Kind::SecurityPolicy, &name).status);
        }
        assert!(!harness.envoy().is_closed("route-0"));
    }

    fn cluster_name(url: &str) -> Result<String, String> {
        Ok(Server::at(url)?.cluster()?.name)
    }

    #[test]
    fn a_url_gives_one_cluster_for_its_scheme_host_and_port() {
        assert_eq!(
            cluster_name("https://ID.example/keys?a=b").unwrap(),
            "remote:https:id.example:443"
        );
        assert_eq!(
            cluster_name("http://[2001:db8::1]:8080").unwrap(),
            "remote:http:2001:db8::1:8080"
        );
        for url in [
            "",
            "id.example/keys",
            "ftp://id.example",
            "https://",
            "https://a b/",
            "https://a:x/",
            "https://a:0/",
            "https://u@a/",
            "https://a_b/",
            "https://a/é",
            "https://a/#b",
            "https://a:+443/",
            "https://[zz]/",
        ] {
            assert!(cluster_name(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_url_cannot_spell_the_proxy_itself_or_a_link_local_address() {
        for host in [
            "localhost",
            "A.LocalHost.",
            "127.0.0.9",
            "127.1",
            "0x7f000001",
            "0.0.0.0",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "169.254.1.1",
            "[fe80::1]",
        ] {
            assert!(
                cluster_name(&format!("http://{host}/"))
                    .unwrap_err()
                    .contains("link-local"),
                "{host}"
            );
        }
    }
}
