//! What listeners do whatever their policies: certificates, overlaps, names and route kinds.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::{
    config::listener::v3::FilterChain,
    extensions::transport_sockets::tls::v3::{
        CommonTlsContext, DownstreamTlsContext, TlsCertificate,
    },
};
use serde_json::{Value, json};

use super::{
    clients::{Authority, https, openssl},
    live::Live,
    objects::{Harness, certificate, merged},
    verdicts::{has_envoys, taken_by_all},
};
use crate::{
    api::Kind,
    envoy::{any, inline, tls_socket},
    model::{CIPHERS, CURVES, SIGNATURE_ALGORITHMS, TlsParameters},
};

#[test]
fn envoy_knows_each_cipher_curve_and_signature_algorithm_that_passes() {
    if !has_envoys() {
        return;
    }
    let pair = &certificate()["stringData"];
    let chain = |parameters: TlsParameters| {
        let certificate = TlsCertificate {
            certificate_chain: pair["tls.crt"].as_str().map(inline),
            private_key: pair["tls.key"].as_str().map(inline),
            ..Default::default()
        };
        let context = DownstreamTlsContext {
            common_tls_context: Some(CommonTlsContext {
                tls_params: Some(parameters.check().unwrap()),
                tls_certificates: vec![certificate],
                ..Default::default()
            }),
            ..Default::default()
        };
        FilterChain {
            transport_socket: Some(tls_socket(any(&context))),
            ..Default::default()
        }
    };
    let owned = |names: &[&str]| -> Vec<String> { names.iter().map(ToString::to_string).collect() };
    let candidates = [
        chain(TlsParameters {
            ciphers: &owned(CIPHERS),
            ..Default::default()
        }),
        chain(TlsParameters {
            ciphers: &owned(&["[AES128-SHA|AES256-SHA]", "AES128-GCM-SHA256"]),
            ..Default::default()
        }),
        chain(TlsParameters {
            ecdh_curves: &owned(&CURVES.concat()),
            ..Default::default()
        }),
        chain(TlsParameters {
            signature_algorithms: &owned(&SIGNATURE_ALGORITHMS.concat()),
            ..Default::default()
        }),
    ];
    assert_eq!(taken_by_all(candidates), [true; 4]);
}

#[test]
fn a_ca_is_found_under_tls_crt_under_a_lone_key_and_in_a_trust_bundle() {
    let (old, new) = (Authority::new("old").pem, Authority::new("new").pem);
    let data = |data: Value| json!({ "stringData": data });
    let bundle = |pem: &str| json!({ "spec": { "trustBundle": pem } });
    let mut harness = Harness::new();
    for (kind, object, expected) in [
        (
            Kind::Secret,
            data(json!({ "ca.crt": old, "tls.crt": new })),
            Some(&old),
        ),
        (
            Kind::Secret,
            data(json!({ "tls.crt": new, "tls.key": "" })),
            Some(&new),
        ),
        (Kind::Secret, data(json!({ "roots.pem": old })), Some(&old)),
        (
            Kind::Secret,
            data(json!({ "roots.pem": old, "more.pem": new })),
            None,
        ),
        (Kind::ClusterTrustBundle, bundle(&old), Some(&old)),
        (Kind::ClusterTrustBundle, bundle(&new), Some(&new)),
        (Kind::ClusterTrustBundle, bundle("text"), None),
        (Kind::ClusterTrustBundle, Value::Null, None),
    ] {
        let references = json!([{ "group": "", "kind": kind, "name": "ca" }]);
        let frontend = json!({ "default": { "validation": { "caCertificateRefs": references } } });
        harness.listeners(
            &[https("a", json!({}))],
            json!({ "tls": { "frontend": frontend } }),
        );
        harness.put(kind, "ca", object);
        let listener = &harness.frame().listeners[0];
        let found = listener
            .client_ca
            .as_ref()
            .filter(|_| listener.is_serving());
        assert_eq!(found.map(|ca| &ca.pem), expected);
    }
}

#[test]
fn an_ocsp_response_is_stapled_only_to_its_own_certificate() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    let ca = Authority::new("ours");
    let (first, renewed) = (ca.issue("a.test", 1), ca.issue("a.test", 2));
    let signer = live.file(
        "ca.pem",
        &(ca.pem.clone() + &ca.issuer.key().serialize_pem()),
    );
    let subject = live.file("subject.pem", &first.certificate.pem());
    let (index, response) = (live.file("index", ""), live.file("response", ""));
    let said = openssl(&[
        "ocsp",
        "-issuer",
        &signer,
        "-cert",
        &subject,
        "-no_nonce",
        "-index",
        &index,
        "-CA",
        &signer,
        "-rsigner",
        &signer,
        "-ndays",
        "1",
        "-respout",
        &response,
    ]);
    let response = fs::read(response).unwrap();
    assert!(!response.is_empty(), "{said}");
    let stapled = json!({ "data": { "tls.ocsp-staple": BASE64_STANDARD.encode(response) } });

    for (identity, is_stapled) in [(first, true), (renewed, false)] {
        let secret = merged(identity.secret(), stapled.clone());
        live.harness.put(Kind::Secret, "tls", secret);
        live.sync();
        let said = live.handshake("a.test", &["-status"]);
        assert!(said.contains(&identity.certificate.pem()), "{said}");
        assert_eq!(
            said.contains("OCSP Response Status: successful"),
            is_stapled
        );
        let warnings = live.harness.listener_warnings("https");
        assert_eq!(warnings.contains("tls.ocsp-staple"), !is_stapled);
    }
}

#[test]
fn listeners_overlap_by_hostname_or_by_certificate_on_one_port() {
    let ca = Authority::new("ours");
    let mut harness = Harness::new();
    let mut listeners = Vec::new();
    for (name, host, certified, port) in [
        ("alone", "a.one", "a.one", 443),
        ("wide", "*.two", "b.two", 443),
        ("narrow", "a.b.two", "a.b.two", 443),
        ("all", "a.three", "*.three", 443),
        ("part", "b.three", "B.three", 443),
        ("left", "a.four", "four", 443),
        ("right", "b.four", "four", 443),
        ("apart", "a.one", "a.one", 8443),
    ] {
        let secret = certified.replace('*', "any").to_lowercase();
        harness.put(Kind::Secret, &secret, ca.issue(certified, 1).secret());
        let tls = json!({ "certificateRefs": [{ "name": secret }] });
        listeners.push(https(
            name,
            json!({ "hostname": host, "port": port, "tls": tls }),
        ));
    }
    harness.listeners(&listeners, json!({}));
    let by_host = "OverlappingHostnames: its hostname";
    let by_certificate = "OverlappingCertificates: its certificate name";
    for (name, how, own, theirs, other) in [
        ("wide", by_host, "*.two", "a.b.two", "narrow"),
        ("narrow", by_host, "a.b.two", "*.two", "wide"),
        ("all", by_certificate, "*.three", "b.three", "part"),
        ("part", by_certificate, "b.three", "*.three", "all"),
        ("left", by_certificate, "four", "four", "right"),
        ("right", by_certificate, "four", "four", "left"),
    ] {
        assert_eq!(
            harness.listener_warnings(name),
            format!("{how} {own} overlaps with {theirs} of listener ns/eg/{other}")
        );
    }
    assert_eq!(
        ["alone", "apart"].map(|name| harness.listener_warnings(name)),
        [""; 2]
    );
}

#[test]
fn statistics_have_envoy_gateways_names_only_under_compatibility() {
    let listeners = [
        json!({ "name": "http", "protocol": "HTTP", "port": 80 }),
        https("web", json!({})),
        https("stream", json!({ "protocol": "TLS" })),
        https(
            "through",
            json!({ "protocol": "TLS", "tls": { "mode": "Passthrough" } }),
        ),
        json!({ "name": "tcp", "protocol": "TCP", "port": 22 }),
        json!({ "name": "udp", "protocol": "UDP", "port": 53 }),
    ];
    let streams = "tls-terminate-10443 tls-passthrough-10443 tcp-10022 service";
    for (mode, http, others) in [
        ("none", "http-80 https-443", "tls-443 tls-443 tcp-22 udp-53"),
        ("envoy-gateway", "http-10080 https-10443", streams),
        ("envoy-gateway-v2", "http-80 https-443", streams),
    ] {
        let mut harness = Harness::with_flags(&["--compatibility", mode]);
        harness.listeners(&listeners, json!({}));
        let names = harness.frame().listeners.iter().map(|it| &*it.stat_prefix);
        assert_eq!(
            names.collect::<Vec<_>>().join(" "),
            format!("{http} {others}")
        );
    }
}

#[test]
fn a_tcp_route_is_served_where_tls_is_terminated_and_not_where_it_passes() {
    let mut harness = Harness::new();
    let listeners = [
        https("stream", json!({ "protocol": "TLS" })),
        https(
            "through",
            json!({ "protocol": "TLS", "tls": { "mode": "Passthrough" } }),
        ),
    ];
    harness.listeners(&listeners, json!({}));
    assert_eq!(harness.frame().listeners[1].kinds, [Kind::TLSRoute]);
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    assert_eq!(live.get("https://stream.test/").json()["name"], "one");
}
