//! How the names of a route's backends are resolved.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::cluster::DnsLookupFamily;

use crate::{
    api::{
        Kind, choice, section,
        units::{DURATION_PATTERN, duration_at},
    },
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

/// Names are resolved on the thread that also takes every tenant's configuration in.
const MIN_REFRESH_RATE: Duration = Duration::from_secs(1);

section! {
    Fields {
        dns: Dns,
    }
}

section! {
    /// For backends that are DNS names.
    Dns {
        /// How often a name is resolved again, unless its TTL says. At least 1s. Default: 30s.
        #[schemars(regex(pattern = DURATION_PATTERN))]
        dns_refresh_rate: Option<String>,
        /// Resolve a name again when its TTL ends. Default: true.
        respect_dns_ttl: Option<bool>,
        /// Default: by the EnvoyProxy's ipFamily, or IPv4Preferred.
        lookup_family: Option<LookupFamily>,
    }
}

choice!(LookupFamily: IPv4Preferred | IPv6Preferred | IPv4 | IPv6 | IPv4AndIPv6);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["dns"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        const RATE: &str = "dns.dnsRefreshRate";
        let rate = duration_at(RATE, self.dns.dns_refresh_rate.as_deref())?;
        if rate.is_some_and(|rate| rate < MIN_REFRESH_RATE) {
            context.warn(FieldError::new(RATE, "is raised to 1s"));
        }
        let discovery = &mut output.cluster.settings.discovery;
        discovery.dns_refresh_rate = rate.map(|rate| rate.max(MIN_REFRESH_RATE));
        discovery.respects_dns_ttl = self.dns.respect_dns_ttl;
        discovery.dns_family = self.dns.lookup_family.map(|family| match family {
            LookupFamily::IPv4 => DnsLookupFamily::V4Only,
            LookupFamily::IPv6 => DnsLookupFamily::V6Only,
            LookupFamily::IPv4Preferred => DnsLookupFamily::V4Preferred,
            LookupFamily::IPv6Preferred => DnsLookupFamily::Auto,
            LookupFamily::IPv4AndIPv6 => DnsLookupFamily::All,
        });
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "dns": {
            "dnsRefreshRate": "5s",
            "respectDnsTtl": false,
            "lookupFamily": "IPv4AndIPv6",
        } })
    }
}
