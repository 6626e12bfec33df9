//! The PROXY protocol, from a load balancer in front of the proxy.

use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3 as pb;

use crate::{
    api::{Kind, section},
    envoy::{any, listener_filter},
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

section! {
    Fields {
        /// Require the PROXY protocol. `proxyProtocol` takes precedence.
        enable_proxy_protocol: bool,
        proxy_protocol: Option<ProxyProtocol>,
    }
}

section! {
    /// Expect the PROXY protocol from a load balancer.
    ProxyProtocol {
        /// Also serve connections that do not use it.
        optional: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["enableProxyProtocol", "proxyProtocol"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let optional = match self.proxy_protocol {
            Some(protocol) => protocol.optional,
            None if self.enable_proxy_protocol => false,
            None => return Ok(()),
        };
        let config = pb::ProxyProtocol {
            allow_requests_without_proxy_protocol: optional,
            ..Default::default()
        };
        let filter = listener_filter("envoy.filters.listener.proxy_protocol", any(&config));
        output.listener.port.listener_filters.push(filter);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "proxyProtocol": { "optional": true } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn it_is_read_before_the_tls_hello_and_only_if_asked_for() {
        let filters = |spec| -> Vec<_> {
            let listener = Harness::with_policy(Fields::KIND, spec)
                .envoy()
                .listener(443);
            listener
                .listener_filters
                .into_iter()
                .map(|filter| filter.name)
                .collect()
        };
        let (proxy, tls) = (
            "envoy.filters.listener.proxy_protocol",
            "envoy.filters.listener.tls_inspector",
        );
        assert_eq!(
            filters(json!({ "enableProxyProtocol": true })),
            [proxy, tls]
        );
        assert_eq!(filters(json!({ "enableProxyProtocol": false })), [tls]);
    }
}
