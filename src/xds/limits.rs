//! The rate limit service's configuration. It asks by state-of-the-world ADS, for one resource.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::service::discovery::v3::DiscoveryResponse,
    ratelimit::config::ratelimit::v3::RateLimitConfig,
};
use futures::{Stream, stream};
use prost::Name;
use tokio::sync::watch;

use crate::{
    envoy::{Rope, encode},
    model::{LIMIT_DOMAIN, Proxy, ProxyId, Shared},
};

/// The number of `DiscoveryResponse.resources`.
const RESOURCES: u32 = 2;

/// The global limits of all proxies.
#[derive(Default)]
pub struct Limits {
    /// Only the proxies that have any.
    by_proxy: BTreeMap<ProxyId, Vec<Arc<Shared>>>,
    /// Each rule once. Dropping it ends the streams.
    rules: watch::Sender<Vec<Rope>>,
}

impl Limits {
    pub fn set(&mut self, id: &ProxyId, proxy: Option<&Proxy>) {
        let new: Vec<_> = proxy
            .iter()
            .flat_map(|proxy| proxy.shared.limits())
            .cloned()
            .collect();
        if *self.by_proxy.get(id).unwrap_or(&Vec::new()) == new {
            return;
        }
        if new.is_empty() {
            self.by_proxy.remove(id);
        } else {
            self.by_proxy.insert(id.clone(), new);
        }
        // The service rejects all of a configuration that has one rule twice.
        let all = self.by_proxy.values().flatten();
        let distinct: BTreeMap<_, _> = all.map(|rule| (&rule.key, &rule.bytes)).collect();
        self.rules
            .send_replace(distinct.into_values().cloned().collect());
    }

    pub fn end_streams(&mut self) {
        let rules = self.rules.borrow().clone();
        self.rules = watch::Sender::new(rules);
    }

    /// The present configuration, and then each later one that there is time to send.
    pub fn responses(&self) -> impl Stream<Item = Rope> + use<> {
        let mut rules = self.rules.subscribe();
        rules.mark_changed();
        stream::unfold(rules, async |mut rules| {
            rules.changed().await.ok()?;
            let latest = rules.borrow_and_update().clone();
            Some((response(latest), rules))
        })
    }
}

fn response(rules: Vec<Rope>) -> Rope {
    let domain = RateLimitConfig {
        name: LIMIT_DOMAIN.into(),
        domain: LIMIT_DOMAIN.into(),
        descriptors: Vec::new(),
    };
    let type_url = RateLimitConfig::type_url();
    let resource = Rope::any(RESOURCES, &type_url, &encode(&domain), rules);
    let version = format!("{:x}", resource.version());
    let header = DiscoveryResponse {
        version_info: version.clone(),
        nonce: version,
        type_url,
        ..Default::default()
    };
    Rope::new(encode(&header), vec![resource])
}
