//! A backend cluster's name, which is also in the names of its statistics.
//!
//! It is `NAMESPACE/SERVICE/PORT`. Unless the cluster is plain, 16 hex digits follow: the start of
//! the SHA-256 of the text that this file spells out. Dashboards depend on that text, so it can
//! only be added to.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    json::hex,
    model::{CaBundle, Cluster, Upstream, UpstreamTls, WeightedService},
};

const DIGITS: usize = 16;

/// Where a CA bundle's text goes, which is too long to copy for each cluster. Quoted text has none.
const BUNDLE: char = '\0';

pub fn named(members: Box<[WeightedService]>, upstream: Upstream) -> Arc<Cluster> {
    let first = members.iter().find_map(|(service, _)| service.as_ref());
    let name = first
        .map(|(service, port)| format!("{service}/{port}"))
        .unwrap_or_default();
    if upstream == Upstream::default() {
        return Arc::new(Cluster {
            name: name.into(),
            members,
            upstream: None,
        });
    }
    let text = format!("{}Some({})", list(&members, member), fields(&upstream));
    let (before, after) = text.split_once(BUNDLE).unwrap_or((&text, ""));
    let bundle = upstream.tls.as_ref().and_then(|tls| tls.bundle.as_deref());
    let mut content = Sha256::new_with_prefix(before);
    for piece in bundle.into_iter().flat_map(CaBundle::naming_text) {
        content.update(piece);
    }
    content.update(after);
    if let Some(settings) = &upstream.settings {
        content.update(optional(settings.owner.as_deref(), quoted));
        content.update(settings.fields.bytes());
    }
    let name = format!("{name}/{}", hex(content, DIGITS));
    Arc::new(Cluster {
        name: name.into(),
        members,
        upstream: Some(Box::new(upstream)),
    })
}

fn member((service, weight): &WeightedService) -> String {
    let service = optional(service.as_ref(), |(key, port)| {
        format!(
            "(ObjectKey {{ namespace: {}, name: {} }}, {port})",
            quoted(&key.namespace),
            quoted(&key.name)
        )
    });
    format!("({service}, {weight})")
}

fn fields(upstream: &Upstream) -> String {
    // Named one by one, so that a new field cannot be left out of the name.
    let Upstream {
        udp,
        http2,
        tls,
        connect_timeout,
        idle_timeout,
        max_connection_duration,
        settings: _,
    } = upstream;
    format!(
        "Upstream {{ udp: {udp}, http2: {http2}, tls: {}, connect_timeout: {}, idle_timeout: {}, max_connection_duration: {} }}",
        optional(tls.as_ref(), tls_fields),
        optional(*connect_timeout, duration),
        optional(*idle_timeout, duration),
        optional(*max_connection_duration, duration),
    )
}

fn tls_fields(tls: &UpstreamTls) -> String {
    let UpstreamTls {
        hostname,
        ca: _,
        bundle,
        dns_names,
        uris,
        client_certificate,
    } = tls;
    format!(
        "UpstreamTls {{ hostname: {}, ca: {}, dns_names: {}, uris: {}, client_certificate: {} }}",
        quoted(hostname),
        optional(bundle.as_deref(), |_| BUNDLE.into()),
        list(dns_names, |name| quoted(name)),
        list(uris, |uri| quoted(uri)),
        optional(client_certificate.as_deref(), quoted),
    )
}

/// Policies' durations are whole milliseconds.
fn duration(value: Duration) -> String {
    match (value.as_secs(), value.subsec_millis()) {
        (0, 0) => "0ns".into(),
        (0, millis) => format!("{millis}ms"),
        (seconds, 0) => format!("{seconds}s"),
        (seconds, millis) => format!(
            "{seconds}.{}s",
            format!("{millis:03}").trim_end_matches('0')
        ),
    }
}

/// As a JSON string.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn optional<T>(value: Option<T>, spell: impl Fn(T) -> String) -> String {
    match value {
        Some(value) => format!("Some({})", spell(value)),
        None => "None".into(),
    }
}

fn list<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    format!(
        "[{}]",
        items.iter().map(spell).collect::<Vec<_>>().join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::ObjectKey,
        envoy::Encoded,
        model::{CaEntry, ClusterSettings},
    };

    fn name(upstream: Upstream) -> String {
        let members = [(None, 3), (Some((ObjectKey::new("ns", "a"), 80)), 1)];
        named(members.into(), upstream).name.to_string()
    }

    #[test]
    fn names_are_the_released_ones() {
        let millis = |count| Some(Duration::from_millis(count));
        let entries = [Arc::new(CaEntry::new(
            "# Főtanúsítvány \"x\" 'y'\r\nMII\n",
            String::new(),
        ))];
        let tls = UpstreamTls {
            hostname: "a.test".into(),
            ca: None,
            bundle: Some(Arc::new(CaBundle::new(entries.into()))),
            dns_names: vec!["a.test".into(), "b.test".into()],
            uris: Vec::new(),
            client_certificate: Some("ns/client".into()),
        };
        let upstreams = [
            Upstream::default(),
            Upstream {
                http2: true,
                ..Upstream::default()
            },
            Upstream {
                tls: Some(tls),
                connect_timeout: millis(90_000),
                ..Upstream::default()
            },
            Upstream {
                udp: true,
                connect_timeout: millis(0),
                idle_timeout: millis(250),
                max_connection_duration: millis(1050),
                ..Upstream::default()
            },
        ];
        assert_eq!(
            upstreams.map(name),
            [
                "ns/a/80",
                "ns/a/80/a0de49dc89561f7a",
                "ns/a/80/d111b469d73d063b",
                "ns/a/80/c4dbb9a29099fd63"
            ]
        );
    }

    #[test]
    fn a_policy_that_keeps_state_has_clusters_of_its_own() {
        let owned_by = |owner: Option<&str>| {
            let settings = ClusterSettings {
                fields: Encoded::default(),
                owner: owner.map(Arc::from),
            };
            name(Upstream {
                settings: Some(Arc::new(settings)),
                ..Upstream::default()
            })
        };
        assert_ne!(owned_by(Some("a")), owned_by(Some("b")));
        assert_ne!(owned_by(Some("a")), owned_by(None));
    }
}
