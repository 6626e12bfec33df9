use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::PublicKeyData;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    api::Kind,
    harness::{Authority, Harness, Live, certificate, https, merged},
    json::digest,
    model::Condition,
    xds::Type,
};

const CLIENT: Kind = Kind::ClientTrafficPolicy;
const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");

/// With the CA in Secret `ca`.
fn validating(patch: Value) -> Value {
    let validation = merged(json!({ "caCertificateRefs": [{ "name": "ca" }] }), patch);
    json!({ "tls": { "clientValidation": validation } })
}

fn trusting(ca: &Authority) -> Harness {
    let mut harness = Harness::new();
    harness.put(
        Kind::Secret,
        "ca",
        json!({ "stringData": { "ca.crt": ca.pem } }),
    );
    harness
}

fn revoke(harness: &mut Harness, ca: &Authority, serial: u64) {
    let lists = json!({ "data": { "ca.crl": ca.revoke(serial) } });
    harness.put(Kind::ConfigMap, "revoked", lists);
}

fn with_revocation() -> Value {
    validating(json!({ "crl": { "refs": [{ "kind": "ConfigMap", "name": "revoked" }] } }))
}

/// Whether each chain on the port closes its connections.
fn closed_chains(harness: &Harness, port: u16) -> Vec<bool> {
    let chains = harness.envoy().listener(port).filter_chains;
    chains
        .iter()
        .map(|chain| chain.filters.is_empty())
        .collect()
}

#[test]
fn each_mode_lets_in_its_own_clients() {
    let ca = Authority::new("ours");
    let (known, stranger) = (
        ca.issue("known", 1),
        Authority::new("other").issue("stranger", 1),
    );
    let mode = |mode: &str| validating(json!({ "mode": mode }));
    let without_ca = |mode: &str| json!({ "tls": { "clientValidation": { "mode": mode } } });
    let cases = [
        ("default", validating(json!({})), [200, 0, 0]),
        (
            "optional",
            validating(json!({ "optional": true })),
            [200, 0, 200],
        ),
        ("given", mode("VerifyIfGiven"), [200, 0, 200]),
        ("any", mode("RequireAny"), [200, 200, 0]),
        ("request", mode("Request"), [200, 200, 200]),
        ("any-no-ca", without_ca("RequireAny"), [200, 200, 200]),
        ("request-no-ca", without_ca("Request"), [200, 200, 200]),
    ];
    let forwarding = json!({ "headers": { "xForwardedClientCert": {
        "mode": "SanitizeSet",
        "certDetailsToAdd": ["Subject", "DNS"],
    } } });
    let mut harness = trusting(&ca);
    let policies = cases
        .clone()
        .map(|(name, spec, _)| (name, merged(spec, forwarding.clone())));
    harness.https_listeners(&policies);
    assert!(
        harness
            .client_warnings("any-no-ca")
            .contains("with no certificate")
    );
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    let hash = digest(known.certificate.der().as_ref(), 64);
    for (name, _, expected) in cases {
        let url = format!("https://{name}.test/app");
        let answers = [Some(&known), Some(&stranger), None].map(|it| live.get_as(&url, it));
        assert_eq!(answers.each_ref().map(|it| it.status), expected, "{name}");
        assert_eq!(
            answers[0].json()["headers"]["x-forwarded-client-cert"],
            format!("Hash={hash};Subject=\"CN=known\";DNS=known"),
            "{name}"
        );
    }
}

#[test]
fn hashes_names_lists_and_dates_narrow_what_a_ca_vouches_for() {
    let ca = Authority::new("ours");
    let (first, second) = (ca.issue("first.example", 1), ca.issue("second.example", 2));
    let expired = ca.issue_with("first.example", |params| {
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    });
    let spki = BASE64_STANDARD.encode(Sha256::digest(first.key.subject_public_key_info()));
    let hash = digest(second.certificate.der().as_ref(), 64).to_uppercase();
    let names = json!({
        "dnsNames": [{ "type": "Prefix", "value": "first." }],
        "uris": [{ "type": "RegularExpression", "value": "spiffe://.*" }],
        "emailAddresses": [{ "value": "second.example" }],
        "ipAddresses": [{ "value": "10.0.0.1" }],
        "otherNames": [{ "oid": "1.3.6.1.4.1.311.20.2.3", "value": "second.example" }],
    });
    let cases = [
        ("plain", validating(json!({})), [200, 200, 0]),
        (
            "spki",
            validating(json!({ "spkiHashes": [spki] })),
            [200, 0, 0],
        ),
        (
            "hash",
            validating(json!({ "certificateHashes": [hash] })),
            [0, 200, 0],
        ),
        (
            "names",
            validating(json!({ "subjectAltNames": names })),
            [200, 0, 0],
        ),
        ("crl", with_revocation(), [0, 200, 0]),
        (
            "old",
            validating(json!({ "allowExpiredCertificate": true })),
            [200, 200, 200],
        ),
    ];
    let mut harness = trusting(&ca);
    revoke(&mut harness, &ca, 1);
    harness.https_listeners(&cases.clone().map(|(name, spec, _)| (name, spec)));
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    let statuses = |live: &Live, name: &str| {
        let url = format!("https://{name}.test/app");
        [&first, &second, &expired].map(|client| live.get_as(&url, Some(client)).status)
    };
    for (name, _, expected) in cases {
        assert_eq!(statuses(&live, name), expected, "{name}");
    }

    let listeners = live.harness.config.revision(Type::Listener);
    revoke(&mut live.harness, &ca, 2);
    live.sync();
    assert_eq!(statuses(&live, "crl"), [200, 0, 0]);
    assert_eq!(live.harness.config.revision(Type::Listener), listeners);

    live.harness.put(Kind::ConfigMap, "revoked", Value::Null);
    live.sync();
    live.wait_until("the listener to close", |live| {
        statuses(live, "crl") == [0; 3]
    });
    assert_eq!(statuses(&live, "plain"), [200, 200, 0]);
}

#[test]
fn a_handshake_keeps_to_its_listeners_policy() {
    let narrow = json!({ "tls": {
        "maxVersion": "1.2",
        "ciphers": ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"],
        "ecdhCurves": ["P-384", "P-256"],
        "alpnProtocols": ["http/1.1"],
    } });
    let resuming = |how: &str| json!({ "tls": { "session": { "resumption": { how: {} } } } });
    let mut harness = Harness::new();
    harness.https_listeners(&[
        ("usual", json!({})),
        ("narrow", narrow),
        (
            "new",
            json!({ "tls": { "minVersion": "1.3", "alpnProtocols": [] } }),
        ),
        (
            "rsa",
            json!({ "tls": { "signatureAlgorithms": ["rsa_pss_rsae_sha256"] } }),
        ),
        ("ticket", resuming("stateless")),
        ("id", resuming("stateful")),
    ]);
    let Some(live) = Live::start(harness) else {
        return;
    };
    let says = |name: &str, arguments: &[&str], expected: &[&str]| {
        let said = live.handshake(&format!("{name}.test"), arguments);
        assert!(
            expected.iter().all(|part| said.contains(part)),
            "{name}: {said}"
        );
    };
    let offer = ["-alpn", "h2,http/1.1"];
    says(
        "usual",
        &offer,
        &["New, TLSv1.3", "X25519", "ALPN protocol: h2"],
    );
    let cipher = "New, TLSv1.2, Cipher is ECDHE-ECDSA-AES256-GCM-SHA384";
    says(
        "narrow",
        &offer,
        &[cipher, "secp384r1", "ALPN protocol: http/1.1"],
    );
    says("new", &offer, &["New, TLSv1.3", "No ALPN negotiated"]);
    says("new", &["-tls1_2"], &["Cipher is (NONE)"]);
    says("rsa", &[], &["Cipher is (NONE)"]);

    for (name, client, outcome) in [
        ("ticket", &[][..], "Reused, "),
        ("ticket", &["-no_ticket"], "New, "),
        ("id", &["-no_ticket"], "Reused, "),
        ("usual", &[], "New, "),
    ] {
        // It connects six times, and tries to resume the first session.
        let arguments = [client, &["-reconnect", "-tls1_2"]].concat();
        let said = live.handshake(&format!("{name}.test"), &arguments);
        assert!(
            said.matches(&format!("{outcome}TLSv1.2")).count() >= 5,
            "{name}: {said}"
        );
    }
}

#[test]
fn only_the_fingerprints_that_are_asked_for_are_taken() {
    let header = |name: &str| json!({ "name": name, "value": format!("%TLS_{name}_FINGERPRINT%") });
    let mut harness = Harness::with_flags(&["--compatibility", "envoy-gateway"]);
    let spec = json!({
        "tls": { "fingerprints": ["JA4"] },
        "headers": { "earlyRequestHeaders": { "set": [header("JA3"), header("JA4")] } },
    });
    harness.https_listeners(&[("first", json!({})), ("second", spec)]);
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    let seen = live
        .curl("https://second.test/app", &["-H", "ja3: forged"])
        .json();
    assert!(seen["headers"]["ja4"].as_str().unwrap().starts_with("t13"));
    assert_eq!(seen["headers"]["ja3"], Value::Null);
}

#[test]
fn a_mistake_names_its_field() {
    let expressions = vec![json!({ "type": "RegularExpression", "value": "a" }); 65];
    for (patch, message) in [
        (
            json!({ "caCertificateRefs": [] }),
            "caCertificateRefs: required in mode RequireAndVerify",
        ),
        (
            json!({ "caCertificateRefs": [{ "name": "none" }] }),
            "caCertificateRefs[0]: Secret ns/none does not exist",
        ),
        (
            json!({ "caCertificateRefs": [{ "name": "tls" }] }),
            "caCertificateRefs[0]: Secret ns/tls: ca.crt is missing",
        ),
        (
            json!({ "caCertificateRefs": [{ "name": "ca", "namespace": "other" }] }),
            "caCertificateRefs[0]: no ReferenceGrant",
        ),
        (
            json!({ "crl": { "refs": [{ "name": "ca" }] } }),
            "crl.refs[0]: Secret ns/ca: ca.crl is missing",
        ),
        (json!({ "crl": {} }), "crl.refs: required"),
        (
            json!({ "spkiHashes": ["AAAA"] }),
            "spkiHashes[0]: is not a SHA-256",
        ),
        (
            json!({ "certificateHashes": ["é".repeat(32)] }),
            "certificateHashes[0]: is not a SHA-256",
        ),
        (
            json!({ "mode": "Request", "allowExpiredCertificate": true }),
            "allowExpiredCertificate: needs mode",
        ),
        (
            json!({ "subjectAltNames": { "uris": [{ "type": "RegularExpression", "value": "(" }] } }),
            "subjectAltNames.uris[0]: ",
        ),
        (
            json!({ "subjectAltNames": { "uris": expressions } }),
            "subjectAltNames: can have at most 64",
        ),
        (
            json!({ "subjectAltNames": { "otherNames": [{ "oid": "1.40", "value": "a" }] } }),
            "subjectAltNames.otherNames[0].oid: ",
        ),
        (
            json!({ "subjectAltName": {} }),
            "subjectAltName, so its listeners are closed",
        ),
    ] {
        let mut harness = trusting(&Authority::new("ours"));
        harness.policy(CLIENT, "policy", GATEWAY, validating(patch));
        let refusal = harness.refusal(CLIENT);
        assert!(
            refusal.contains(&format!("spec.tls.clientValidation.{message}")),
            "{refusal}"
        );
        assert!(harness.frame().listener("ns/eg/https").unwrap().is_closed);
    }
    let refused = Harness::with_policy(CLIENT, json!({ "tls": { "ecdhCurves": ["P-255"] } }));
    assert!(
        refused
            .refusal(CLIENT)
            .starts_with("spec.tls.ecdhCurves[0]: ")
    );
}

#[test]
fn lost_validation_closes_only_what_terminates_tls_until_it_is_waived() {
    let mut harness = Harness::new();
    let listeners = [
        https("web", json!({})),
        https("stream", json!({ "protocol": "TLS" })),
        https(
            "through",
            json!({ "protocol": "TLS", "tls": { "mode": "Passthrough" } }),
        ),
        json!({ "name": "http", "protocol": "HTTP", "port": 80 }),
    ];
    harness.listeners(&listeners, json!({}));
    let rules = json!([{ "backendRefs": [{ "name": "app", "port": 80 }] }]);
    let route = json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": rules } });
    harness.put(Kind::TLSRoute, "stream", route);
    harness.policy(CLIENT, "policy", GATEWAY, validating(json!({})));
    assert_eq!(closed_chains(&harness, 443), [true, true, false]);
    assert!(!harness.envoy().is_closed("app"));
    let locked = harness.route_message("app", Condition::LOCKED);
    assert!(locked.contains("ClientTrafficPolicy/ns/policy"), "{locked}");

    let waiver = json!({ "gatewright.dev/waive-policies": "ClientTrafficPolicy/ns/policy" });
    harness.gateway(json!({ "annotations": waiver }));
    assert_eq!(closed_chains(&harness, 443), [false]);
}

#[test]
fn validation_that_loses_to_an_equal_closes_and_to_a_more_specific_policy_does_not() {
    let mut harness = trusting(&Authority::new("ours"));
    harness.policy(CLIENT, "second", GATEWAY, validating(json!({})));
    assert_eq!(closed_chains(&harness, 443), [false]);
    harness.policy(CLIENT, "first", GATEWAY, json!({}));
    assert_eq!(closed_chains(&harness, 443), [true]);
    harness.client_policy("https", json!({}));
    assert_eq!(closed_chains(&harness, 443), [false]);
}

#[test]
fn validation_holds_on_a_tls_listener_whose_port_is_anothers() {
    let ca = Authority::new("ours");
    let mut harness = trusting(&ca);
    let listeners = [
        https("web", json!({})),
        https("stream", json!({ "protocol": "TLS" })),
    ];
    harness.listeners(&listeners, json!({}));
    let for_the_port = json!({ "connection": { "bufferLimit": "1Mi" } });
    harness.client_policy("stream", merged(validating(json!({})), for_the_port));
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    // The TCPRoute leads to it.
    live.echo("app", "one");
    let status = |client| live.get_as("https://stream.test/", client).status;
    assert_eq!(
        [status(Some(&ca.issue("known", 1))), status(None)],
        [200, 0]
    );
}

#[test]
fn only_its_own_namespace_can_replace_the_gateways_validation() {
    let (gateways, policys) = (Authority::new("gateway"), Authority::new("policy"));
    let mut harness = trusting(&policys);
    harness.put(
        Kind::ConfigMap,
        "ca",
        json!({ "data": { "ca.crt": gateways.pem } }),
    );
    let validation = json!({ "caCertificateRefs": [{ "kind": "ConfigMap", "name": "ca" }] });
    let patch = json!({
        "allowedListeners": { "namespaces": { "from": "All" } },
        "tls": { "frontend": { "default": { "validation": validation } } },
    });
    harness.listeners(&[https("kept", json!({})), https("own", json!({}))], patch);
    harness.client_policy("kept", json!({ "tls": { "minVersion": "1.3" } }));
    harness.client_policy("own", validating(json!({})));
    harness.put(Kind::Secret, "tenant/tls", certificate());
    let parent = json!({ "namespace": "ns", "name": "eg" });
    let set = json!({ "spec": { "parentRef": parent, "listeners": [https("tenant", json!({}))] } });
    harness.put(Kind::ListenerSet, "tenant/set", set);
    let anyone = json!({ "tls": { "clientValidation": { "mode": "Request" } } });
    harness.policy(CLIENT, "tenant/policy", (Kind::ListenerSet, "set"), anyone);
    let Some(live) = Live::start(harness) else {
        return;
    };
    let clients = [gateways.issue("one", 1), policys.issue("other", 1)];
    for (name, expected) in [("kept", [404, 0]), ("own", [0, 404]), ("tenant", [0, 0])] {
        let status = |client| {
            live.get_as(&format!("https://{name}.test/"), Some(client))
                .status
        };
        assert_eq!(clients.each_ref().map(status), expected, "{name}");
    }
}
