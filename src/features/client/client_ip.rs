//! Where the client's address comes from, when another proxy stands in front.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{HeaderMutation, header_mutation::Action},
        core::v3::{CidrRange, TypedExtensionConfig, header_value_option::HeaderAppendAction},
    },
    extensions::{
        filters::http::header_mutation::v3::Mutations,
        http::original_ip_detection::{
            custom_header::v3::CustomHeaderConfig,
            xff::v3::{XffConfig, XffTrustedCidrs},
        },
    },
    r#type::v3::{HttpStatus, StatusCode},
};
use ipnet::IpNet;
use serde_json::Value;

use crate::{
    api::{Kind, section},
    envoy::{cidr_range, extension, flag, formatted_header},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, may_set},
        output::Output,
        text::check_header_name,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

/// Envoy removes these from a request only if it takes the peer for the client.
const ONLY_FROM_ENVOY: [&str; 5] = [
    "x-envoy-decorator-operation",
    "x-envoy-downstream-service-cluster",
    "x-envoy-downstream-service-node",
    "x-envoy-original-host",
    "x-envoy-original-path",
];

section! {
    Fields {
        #[serde(rename = "clientIPDetection")]
        client_ip_detection: ClientIpDetection,
    }
}

section! {
    /// Where the client's address comes from. Default: the connection.
    ClientIpDetection {
        x_forwarded_for: Option<ForwardedFor>,
        custom_header: Option<AddressHeader>,
        #[serde(rename = "directSourceIP")]
        direct_source_ip: Option<DirectSource>,
    }
}

section! {
    /// Take the address from the connection.
    DirectSource {}
}

section! {
    /// Take the address from X-Forwarded-For.
    ForwardedFor {
        /// The position of the client's address, counted from the right.
        num_trusted_hops: Option<u32>,
        /// The ranges of the proxies in front of this one.
        #[serde(rename = "trustedCIDRs")]
        trusted_cidrs: Vec<String>,
        /// Do not add the peer's address to the header.
        disable_x_forwarded_for_append: bool,
    }
}

section! {
    /// Take the address from a header of its own.
    AddressHeader {
        /// The header's name.
        name: String,
        /// Answer 403 when the header is missing or is no address.
        fail_closed: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["clientIPDetection"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let detection = self.client_ip_detection;
        let methods = [
            detection.custom_header.is_some(),
            detection.x_forwarded_for.is_some(),
            detection.direct_source_ip.is_some(),
        ];
        if methods.into_iter().filter(|is_set| *is_set).count() > 1 {
            let message =
                "only the first of customHeader, xForwardedFor and directSourceIP applies";
            context.warn(FieldError::new("clientIPDetection", message));
        }
        let hops = detection
            .x_forwarded_for
            .iter()
            .find_map(|header| header.num_trusted_hops);
        if hops == Some(0) && context.compatibility().warns_of_differences() {
            let message = "0 trusts no hop, where Envoy Gateway trusts one";
            context.warn(FieldError::new(
                "clientIPDetection.xForwardedFor.numTrustedHops",
                message,
            ));
        }
        let forwarded_for = detection
            .x_forwarded_for
            .as_ref()
            .map(by_forwarded_for)
            .transpose()?
            .flatten();
        let custom_header = detection
            .custom_header
            .as_ref()
            .map(by_custom_header)
            .transpose()?;
        let manager = &mut output.listener.manager;
        manager.original_ip_detection_extensions =
            custom_header.or(forwarded_for).into_iter().collect();
        let peer_is_client = manager.original_ip_detection_extensions.is_empty();
        manager.use_remote_address = flag(peer_is_client);
        if peer_is_client {
            let header = detection.x_forwarded_for.unwrap_or_default();
            manager.skip_xff_append = header.disable_x_forwarded_for_append;
        } else {
            let name = "gatewright.client_address";
            output.listener.mutate_headers(name, as_at_the_edge());
        }
        Ok(())
    }

    fn guards(spec: &Value) -> bool {
        may_set(
            spec,
            &["clientIPDetection", "customHeader", "failClosed"],
            &[false.into()],
        )
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "clientIPDetection": { "customHeader": { "name": "x-client", "failClosed": true } } })
    }
}

/// A load balancer passes on what the client claims in the headers that backends take for Envoy's.
fn as_at_the_edge() -> Mutations {
    let address = Action::Append(formatted_header(
        "x-envoy-external-address",
        "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
        HeaderAppendAction::OverwriteIfExistsOrAdd,
    ));
    let removals = ONLY_FROM_ENVOY.map(|name| Action::Remove(name.into()));
    let mutation = |action| HeaderMutation {
        action: Some(action),
    };
    Mutations {
        request_mutations: removals
            .into_iter()
            .chain([address])
            .map(mutation)
            .collect(),
        ..Default::default()
    }
}

fn by_custom_header(header: &AddressHeader) -> Result<TypedExtensionConfig, FieldError> {
    check_header_name("clientIPDetection.customHeader.name", &header.name)?;
    let forbidden = HttpStatus {
        code: StatusCode::Forbidden.into(),
    };
    let config = CustomHeaderConfig {
        header_name: header.name.clone(),
        allow_extension_to_set_address_as_trusted: true,
        reject_with_status: header.fail_closed.then_some(forbidden),
    };
    Ok(extension(
        "envoy.http.original_ip_detection.custom_header",
        &config,
    ))
}

/// `None` if it trusts no proxy.
fn by_forwarded_for(header: &ForwardedFor) -> Result<Option<TypedExtensionConfig>, FieldError> {
    let mut config = XffConfig {
        skip_xff_append: flag(header.disable_x_forwarded_for_append),
        ..Default::default()
    };
    if !header.trusted_cidrs.is_empty() {
        let cidrs = header
            .trusted_cidrs
            .iter()
            .map(|text| cidr(text))
            .collect::<Result<_, _>>()?;
        config.xff_trusted_cidrs = Some(XffTrustedCidrs { cidrs });
    } else if let Some(hops @ 1..) = header.num_trusted_hops {
        // The policy counts the client's own entry; Envoy counts only those after it.
        config.xff_num_trusted_hops = hops - 1;
    } else {
        return Ok(None);
    }
    Ok(Some(extension(
        "envoy.http.original_ip_detection.xff",
        &config,
    )))
}

fn cidr(text: &str) -> Result<CidrRange, FieldError> {
    let range: IpNet = text.parse().map_err(|_| {
        FieldError::new("clientIPDetection.xForwardedFor.trustedCIDRs", "not a CIDR")
    })?;
    Ok(cidr_range(&range))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, Live, unpack};

    #[test]
    fn the_peer_is_the_client_unless_a_proxy_is_trusted() {
        let manager = |header| {
            let spec = json!({ "clientIPDetection": { "xForwardedFor": header } });
            Harness::with_policy(Fields::KIND, spec).envoy().manager(80)
        };
        assert_eq!(
            manager(json!({ "numTrustedHops": 0 })).use_remote_address,
            flag(true)
        );
        let trusting = manager(json!({ "numTrustedHops": 2 }));
        let config: XffConfig = unpack(
            trusting.original_ip_detection_extensions[0]
                .typed_config
                .as_ref()
                .unwrap(),
        );
        assert_eq!(
            (trusting.use_remote_address, config.xff_num_trusted_hops),
            (flag(false), 1)
        );
    }

    #[test]
    fn a_client_cannot_tell_the_backend_its_own_address() {
        let detecting = |how: Value| json!({ "clientIPDetection": how });
        let mut harness = Harness::new();
        harness.https_listeners(&[
            (
                "hops",
                detecting(json!({ "xForwardedFor": { "numTrustedHops": 1 } })),
            ),
            (
                "header",
                detecting(json!({ "customHeader": { "name": "x-client" } })),
            ),
            ("direct", detecting(json!({ "directSourceIP": {} }))),
        ]);
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        let claims = ONLY_FROM_ENVOY
            .into_iter()
            .chain(["x-envoy-external-address", "x-envoy-internal"])
            .map(|name| format!("{name}: 192.0.2.9"));
        let added = ["x-forwarded-for: 10.0.0.1", "x-client: 10.0.0.2"].map(String::from);
        let lines: Vec<_> = claims.chain(added).collect();
        let headers = format!("@{}", live.file("headers", &lines.join("\n")));
        for (name, address) in [
            ("hops", "10.0.0.1"),
            ("header", "10.0.0.2"),
            ("direct", "127."),
        ] {
            let answer = live.curl(&format!("https://{name}.test/app"), &["-H", &headers]);
            let seen = answer.json()["headers"]["x-envoy-external-address"].clone();
            assert!(
                seen.as_str().unwrap().starts_with(address),
                "{name}: {seen}"
            );
            assert!(!answer.text().contains("192.0.2.9"), "{}", answer.text());
        }
    }
}
