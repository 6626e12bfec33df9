//! A backend cluster's name, which is also in the names of its statistics.
//!
//! It is `NAMESPACE/SERVICE/PORT`. Unless the cluster is plain, 16 hex digits follow: the start of
//! the SHA-256 of the text that this file spells out. Dashboards depend on that text, so it can
//! only be added to.
//!
//! A cluster with a [`Plan`] is named likewise after its rule or Backend, but its statistics
//! mostly leave the digits out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    json::{digest, hex},
    model::{
        CaBundle, Cluster, MemberPlan, Plan, Resolution, ServerName, TlsOptions, Upstream,
        UpstreamTls, WeightedService,
    },
};

const DIGITS: usize = 16;

type SpellBundle = fn(&CaBundle) -> String;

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
            plan: None,
        });
    }
    let text = format!(
        "{}Some({})",
        list(&members, member),
        fields(&upstream, |_| BUNDLE.into())
    );
    let (before, after) = text.split_once(BUNDLE).unwrap_or((&text, ""));
    let bundle = upstream.tls.as_ref().and_then(|tls| tls.bundle.as_deref());
    let mut content = Sha256::new_with_prefix(before);
    for piece in bundle.into_iter().flat_map(CaBundle::naming_text) {
        content.update(piece);
    }
    content.update(after);
    if let Some(settings) = &upstream.settings {
        content.update(settings.naming_bytes());
    }
    let name = format!("{name}/{}", hex(content, DIGITS));
    Arc::new(Cluster {
        name: name.into(),
        members,
        upstream: Some(Box::new(upstream)),
        plan: None,
    })
}

/// What a cluster with a [`Plan`] is to be called.
pub struct Name {
    pub base: String,
    pub in_statistics: Option<String>,
    /// The cluster is to have `base` as its whole name, and to be changed in place.
    pub is_kept: bool,
}

/// The clusters with a [`Plan`] that one unit has made.
#[derive(Default)]
pub struct Made(BTreeMap<Arc<str>, Arc<Cluster>>);

impl Made {
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.0.values()
    }

    /// Of the clusters that ask to keep one name, the first does.
    pub fn add(
        &mut self,
        name: Name,
        members: Box<[WeightedService]>,
        upstream: Upstream,
        mut plan: Plan,
    ) -> Arc<Cluster> {
        plan.stat_name = name.in_statistics;
        let version = version(&members, &upstream, &plan);
        let is_this = |other: &Arc<Cluster>| {
            let plan = other.plan.as_ref();
            plan.is_some_and(|plan| plan.version.as_ref() == Some(&version))
        };
        let name: Arc<str> = if name.is_kept && self.0.get(&*name.base).is_none_or(is_this) {
            plan.version = Some(version);
            name.base.into()
        } else {
            format!("{}/{version}", name.base).into()
        };
        let make = || {
            Arc::new(Cluster {
                name: name.clone(),
                members,
                upstream: Some(Box::new(upstream)),
                plan: Some(Box::new(plan)),
            })
        };
        self.0.entry(name.clone()).or_insert_with(make).clone()
    }
}

/// There can be such a cluster for each rule, so a CA bundle counts by its name, which is short.
fn version(members: &[WeightedService], upstream: &Upstream, plan: &Plan) -> String {
    let brief: SpellBundle = |bundle| bundle.name.to_string();
    let Plan {
        resolution,
        is_guarded,
        // The name says that.
        is_collector: _,
        members: member_plans,
        stat_name,
        version: _,
    } = plan;
    let member_plan = |plan: &MemberPlan| {
        let MemberPlan {
            listed,
            is_fallback,
            tls,
        } = plan;
        format!(
            "({}, {is_fallback}, {})",
            optional(listed.as_ref(), |listed| listed.digest.clone()),
            optional(tls.as_ref(), |tls| tls_fields(tls, brief)),
        )
    };
    let resolution = match resolution {
        Resolution::Eds => "eds",
        Resolution::Dns => "dns",
        Resolution::Dynamic => "dynamic",
    };
    let settings = upstream.cluster_settings();
    let text = format!(
        "{} {} {} {resolution} {is_guarded} {} {}",
        list(members, member),
        list(member_plans, member_plan),
        fields(upstream, brief),
        optional(stat_name.as_deref(), quoted),
        settings.http.is_for_websockets,
    );
    digest(
        [text.into_bytes(), settings.naming_bytes()].concat(),
        DIGITS,
    )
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

fn fields(upstream: &Upstream, spell: SpellBundle) -> String {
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
        optional(tls.as_ref(), |tls| tls_fields(tls, spell)),
        optional(*connect_timeout, duration),
        optional(*idle_timeout, duration),
        optional(*max_connection_duration, duration),
    )
}

fn tls_fields(tls: &UpstreamTls, spell: SpellBundle) -> String {
    let UpstreamTls {
        hostname,
        ca: _,
        bundle,
        dns_names,
        uris,
        client_certificate,
        own_certificate: _,
        options,
    } = tls;
    format!(
        "UpstreamTls {{ hostname: {}, ca: {}, dns_names: {}, uris: {}, client_certificate: {} }}{}",
        quoted(hostname),
        optional(bundle.as_deref(), spell),
        list(dns_names, |name| quoted(name)),
        list(uris, |uri| quoted(uri)),
        optional(client_certificate.as_deref(), quoted),
        tls_options(options),
    )
}

/// Nothing if none is set.
fn tls_options(options: &TlsOptions) -> String {
    if *options == TlsOptions::default() {
        return String::new();
    }
    let TlsOptions {
        skips_verification,
        server_name,
        parameters,
        alpn,
    } = options;
    let server_name = match server_name {
        ServerName::Fixed => "fixed",
        ServerName::OfRequest => "request",
        ServerName::OfEndpoint => "endpoint",
    };
    format!(
        " {skips_verification} {server_name} {} {}",
        optional(parameters.as_ref(), |each| digest(each.bytes(), DIGITS)),
        list(alpn, |protocol| quoted(protocol)),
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
    use crate::{api::ObjectKey, model::CaEntry};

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
            ..UpstreamTls::default()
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
}
