//! The checks of a Backend's spec, and of a Service's DNS names, which can lead anywhere too.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use serde_json::Value;

use crate::{
    api::{
        ObjectKey,
        backend::{
            local,
            spec::{
                BackendEndpoint, BackendSpec, BackendTlsSpec, BackendType, H2C, MAX_CA_REFERENCES,
                MAX_ENDPOINTS, MAX_NAME, WS, WSS,
            },
        },
        parse_noting_unknown,
    },
    field_error::{FieldError, require},
    model::{ADMIN_PORT, Handshake, Host, Listed, Problem, Resolution},
};

const MAX_LABEL: usize = 63;
/// Each is named in status, and for each route in a takeover's preflight.
const MAX_UNKNOWN: usize = 16;
const MAX_PATH: usize = 200;

/// What one unit has checked, since a route can refer to one object hundreds of times.
#[derive(Default)]
pub struct Known {
    pub backends: HashMap<ObjectKey, Result<Arc<Backend>, Problem>>,
    /// By Service and port.
    pub names: HashMap<(ObjectKey, u16), Result<ServiceNames, String>>,
}

#[derive(Clone)]
pub struct ServiceNames {
    pub listed: Arc<Listed>,
    pub first_left_out: Option<FieldError>,
}

pub struct Backend {
    pub resolution: Resolution,
    pub listed: Arc<Listed>,
    pub is_fallback: bool,
    pub speaks_http2: bool,
    pub is_for_websockets: bool,
    pub tls: Option<BackendTlsSpec>,
    pub handshake: Handshake,
    /// The paths of fields that we do not have.
    pub unknown: Vec<String>,
}

pub fn read(spec: &Value, namespace: &str) -> Result<Backend, FieldError> {
    let (spec, mut unknown) = parse_noting_unknown::<BackendSpec>(spec, "spec")?;
    unknown.truncate(MAX_UNKNOWN);
    for path in &mut unknown {
        path.truncate(path.floor_char_boundary(MAX_PATH));
    }
    let resolution = resolution(&spec)?;
    let mut hosts = Vec::new();
    for (index, endpoint) in spec.endpoints.iter().enumerate() {
        let at = format!("spec.endpoints[{index}]");
        hosts.push(host(endpoint).map_err(|error| error.within(&at))?);
    }
    for (index, protocol) in spec.app_protocols.iter().enumerate() {
        require(
            [H2C, WS, WSS].contains(&protocol.as_str()),
            &format!("spec.appProtocols[{index}]"),
            &format!("must be {H2C}, {WS} or {WSS}"),
        )?;
    }
    if let Some(tls) = &spec.tls {
        check_tls(tls, &spec, namespace).map_err(|error| error.within("spec.tls"))?;
    }
    let lists = |protocol: &str| spec.app_protocols.iter().any(|each| each == protocol);
    let is_for_websockets = lists(WS) || lists(WSS);
    Ok(Backend {
        resolution,
        listed: Listed::new(hosts),
        is_fallback: spec.fallback,
        speaks_http2: lists(H2C) && !is_for_websockets,
        is_for_websockets,
        handshake: spec.tls.as_ref().map(handshake).unwrap_or_default(),
        tls: spec.tls,
        unknown,
    })
}

fn resolution(spec: &BackendSpec) -> Result<Resolution, FieldError> {
    const FIELD: &str = "spec.endpoints";
    let endpoints = &spec.endpoints;
    if spec.r#type == BackendType::DynamicResolver {
        require(endpoints.is_empty(), FIELD, "a DynamicResolver has none")?;
        return Ok(Resolution::Dynamic);
    }
    require(
        (1..=MAX_ENDPOINTS).contains(&endpoints.len()),
        FIELD,
        &format!("must have 1 to {MAX_ENDPOINTS} entries"),
    )?;
    match endpoints.iter().filter(|each| each.fqdn.is_some()).count() {
        0 => Ok(Resolution::Eds),
        names if names == endpoints.len() => Ok(Resolution::Dns),
        _ => Err(FieldError::new(FIELD, "cannot mix names and addresses")),
    }
}

fn host(endpoint: &BackendEndpoint) -> Result<Host, FieldError> {
    require(
        endpoint.unix.is_none(),
        "unix",
        "Unix sockets are not supported",
    )?;
    let (field, address, port) = match (&endpoint.ip, &endpoint.fqdn) {
        (Some(ip), None) => ("ip", checked_address(&ip.address)?, ip.port),
        (None, Some(fqdn)) => {
            check_target(&fqdn.hostname, fqdn.port).map_err(|error| error.within("fqdn"))?;
            ("fqdn", fqdn.hostname.clone(), fqdn.port)
        }
        _ => return Err(FieldError::new("", "needs exactly one of fqdn and ip")),
    };
    require(port > 0, &format!("{field}.port"), "must be 1 to 65535")?;
    if let Some(hostname) = &endpoint.hostname {
        check_name("hostname", hostname)?;
    }
    require(
        endpoint.zone.len() <= MAX_NAME,
        "zone",
        &format!("can have at most {MAX_NAME} bytes"),
    )?;
    Ok(Host {
        address,
        port,
        hostname: endpoint.hostname.clone(),
        zone: endpoint.zone.as_str().into(),
    })
}

fn checked_address(text: &str) -> Result<String, FieldError> {
    let invalid = |message| FieldError::new("ip.address", message);
    let address: IpAddr = text
        .parse()
        .map_err(|_| invalid("is not an IP address".to_owned()))?;
    if local::is_local(address) {
        let message = format!("{address} is the proxy's own or a link-local address");
        return Err(invalid(message));
    }
    Ok(address.to_canonical().to_string())
}

/// Of a name that the proxy is to resolve and connect to.
pub fn check_target(name: &str, port: u16) -> Result<(), FieldError> {
    check_name("hostname", name.strip_suffix('.').unwrap_or(name))?;
    require(
        name.parse::<IpAddr>().is_err() && !local::spells_local(name),
        "hostname",
        &format!("{name} is an address, or a name of the proxy itself"),
    )?;
    require(
        name.contains('.'),
        "hostname",
        &format!("{name} needs at least two labels"),
    )?;
    // Only HTTP requests can be stopped once a name has led to loopback.
    require(
        port != ADMIN_PORT,
        "port",
        &format!("{ADMIN_PORT} is Envoy's admin port, which a name could lead to"),
    )
}

fn check_name(field: &str, name: &str) -> Result<(), FieldError> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.len() <= MAX_LABEL
            && label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    require(
        name.len() <= MAX_NAME && name.split('.').all(is_label),
        field,
        "is not a DNS name in lower case",
    )
}

fn check_tls(tls: &BackendTlsSpec, spec: &BackendSpec, namespace: &str) -> Result<(), FieldError> {
    let has_references = !tls.ca_certificate_refs.is_empty();
    let well_known = tls.well_known.as_deref().unwrap_or_default();
    require(
        tls.ca_certificate_refs.len() <= MAX_CA_REFERENCES,
        "caCertificateRefs",
        &format!("can have at most {MAX_CA_REFERENCES} entries"),
    )?;
    require(
        matches!(well_known, "" | "System"),
        "wellKnownCACertificates",
        "must be System",
    )?;
    let ways = [
        has_references,
        !well_known.is_empty(),
        tls.insecure_skip_verify,
    ];
    require(
        ways.into_iter().filter(|is_set| *is_set).count() <= 1,
        "",
        "can have only one of caCertificateRefs, wellKnownCACertificates and insecureSkipVerify",
    )?;
    if let Some(sni) = &tls.sni {
        check_name("sni", sni)?;
    }
    if tls.auto_sni_from_endpoint_hostname {
        const FIELD: &str = "autoSNIFromEndpointHostname";
        let is_named = |each: &BackendEndpoint| each.fqdn.is_some() || each.hostname.is_some();
        require(tls.sni.is_none(), FIELD, "cannot go with sni")?;
        require(
            !spec.endpoints.is_empty() && spec.endpoints.iter().all(is_named),
            FIELD,
            "needs endpoints that all have a hostname",
        )?;
    }
    let references = tls.ca_certificate_refs.iter();
    let mut namespaces = references
        .chain(&tls.client_certificate_ref)
        .flat_map(|reference| &reference.namespace);
    require(
        namespaces.all(|named| named == namespace),
        "",
        "can refer only to objects in the Backend's namespace",
    )
}

fn handshake(tls: &BackendTlsSpec) -> Handshake {
    Handshake {
        min_version: tls.min_version.clone(),
        max_version: tls.max_version.clone(),
        ciphers: tls.ciphers.clone(),
        ecdh_curves: tls.ecdh_curves.clone(),
        signature_algorithms: tls.signature_algorithms.clone(),
        alpn_protocols: tls.alpn_protocols.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(spec: &Value) -> String {
        let error = read(spec, "ns").err();
        error.map(|error| error.to_string()).unwrap_or_default()
    }

    fn ip(address: &str) -> Value {
        json!({ "ip": { "address": address, "port": 80 } })
    }

    fn fqdn(hostname: &str, port: u32) -> Value {
        json!({ "fqdn": { "hostname": hostname, "port": port } })
    }

    #[test]
    fn no_spelling_of_a_local_address_passes() {
        let error = |endpoint: Value| error(&json!({ "endpoints": [endpoint] }));
        for address in [
            "127.0.0.1",
            "127.200.3.4",
            "0.0.0.0",
            "::",
            "::1",
            "0:0:0:0:0:0:0:1",
            "::ffff:127.0.0.1",
            "::ffff:a9fe:101",
            "169.254.1.1",
            "fe80::1",
            "febf::1",
        ] {
            assert!(error(ip(address)).contains("link-local"), "{address}");
        }
        for address in ["0177.0.0.1", "127.1", "2130706433", "fe80::1%eth0", ""] {
            assert!(error(ip(address)).contains("not an IP"), "{address}");
        }
        for name in [
            "localhost",
            "localhost.",
            "a.localhost",
            "localhost.localdomain",
            "127.1",
            "0x7f.0x1",
            "10.0.0.1",
        ] {
            assert!(error(fqdn(name, 80)).contains("proxy itself"), "{name}");
        }
        assert!(error(fqdn("a.test", 19000)).contains("admin port"));
        for fine in [ip("128.0.0.1"), ip("fec0::1"), fqdn("a.test.", 80)] {
            assert_eq!(error(fine), "");
        }
    }

    #[test]
    fn a_mistake_names_its_field() {
        let one = [ip("10.0.0.1")];
        let tls = |tls: Value| json!({ "endpoints": one, "tls": tls });
        for (spec, start) in [
            (json!({}), "spec.endpoints: must have 1 to 256"),
            (
                json!({ "endpoints": vec![ip("10.0.0.1"); 257] }),
                "spec.endpoints: must have 1 to 256",
            ),
            (json!({ "type": "Other" }), "spec.type: unknown variant"),
            (
                json!({ "type": "DynamicResolver", "endpoints": one }),
                "spec.endpoints: a DynamicResolver",
            ),
            (
                json!({ "endpoints": [ip("10.0.0.1"), fqdn("a.test", 80)] }),
                "spec.endpoints: cannot mix",
            ),
            (json!({ "endpoints": [{}] }), "spec.endpoints[0]: needs"),
            (
                json!({ "endpoints": [{ "unix": { "path": "/a" } }] }),
                "spec.endpoints[0].unix:",
            ),
            (
                json!({ "endpoints": [fqdn("a.test", 0)] }),
                "spec.endpoints[0].fqdn.port:",
            ),
            (
                json!({ "endpoints": [fqdn("a.test", 70_000)] }),
                "spec.endpoints[0].fqdn.port:",
            ),
            (
                json!({ "endpoints": [fqdn("one", 80)] }),
                "spec.endpoints[0].fqdn.hostname: one needs",
            ),
            (
                json!({ "endpoints": [fqdn("a.test\r\n", 80)] }),
                "spec.endpoints[0].fqdn.hostname: is not",
            ),
            (
                json!({ "endpoints": one, "appProtocols": ["h2"] }),
                "spec.appProtocols[0]:",
            ),
            (
                tls(json!({ "insecureSkipVerify": true, "wellKnownCACertificates": "System" })),
                "spec.tls: can have only one",
            ),
            (tls(json!({ "sni": "a\0" })), "spec.tls.sni:"),
            (
                tls(json!({ "autoSNIFromEndpointHostname": true })),
                "spec.tls.autoSNIFromEndpointHostname:",
            ),
            (
                tls(json!({ "clientCertificateRef": { "name": "a", "namespace": "other" } })),
                "spec.tls: can refer only",
            ),
        ] {
            assert!(error(&spec).starts_with(start), "{}", error(&spec));
        }
    }
}
