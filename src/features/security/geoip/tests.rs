use std::fs;

use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{Harness, Live, security},
};

/// A MaxMind DB file in which the lower half of all IPv4 addresses has `record`.
fn database(record: &Value) -> Vec<u8> {
    // The only node's two branches: to the first record, and to nothing.
    let tree = [0, 0, 17, 0, 0, 1];
    let metadata = json!({
        "binary_format_major_version": [5, 2],
        "binary_format_minor_version": [5, 0],
        "build_epoch": [9, 1],
        "database_type": "Test",
        "description": {},
        "ip_version": [5, 4],
        "languages": [],
        "node_count": [6, 1],
        "record_size": [5, 24],
    });
    [
        &tree[..],
        &[0; 16],
        &field(record),
        b"\xab\xcd\xefMaxMind.com",
        &field(&metadata),
    ]
    .concat()
}

/// A list of two stands for the number of an integer's type, and its value.
fn field(value: &Value) -> Vec<u8> {
    let start = |r#type: u8, size: usize| match u8::try_from(size).unwrap() {
        size if r#type < 8 => vec![r#type << 5 | size],
        size => vec![size, r#type - 7],
    };
    let byte = |number: &Value| u8::try_from(number.as_u64().unwrap()).unwrap();
    match value {
        Value::String(text) => [start(2, text.len()), text.clone().into()].concat(),
        Value::Object(map) => {
            let entries = map
                .iter()
                .flat_map(|(key, value)| [field(&json!(key)), field(value)].concat());
            start(7, map.len()).into_iter().chain(entries).collect()
        }
        Value::Array(pair) if !pair.is_empty() => {
            [start(byte(&pair[0]), 1), vec![byte(&pair[1])]].concat()
        }
        Value::Bool(flag) => start(14, usize::from(*flag)),
        _ => start(11, 0),
    }
}

fn allowing(locations: &Value) -> Value {
    json!({ "authorization": { "rules": [{ "action": "Allow", "principal": { "clientIPGeoLocations": locations } }] } })
}

fn set_databases(harness: &mut Harness, sources: &Value) {
    let spec = json!({ "geoIP": { "provider": { "type": "MaxMind", "maxMind": sources } } });
    harness.set_parameters(&spec);
}

#[test]
fn a_client_is_located_by_its_address_and_never_by_its_own_headers() {
    let Some((mut live, _)) =
        security::serve(allowing(&json!([{ "country": "de", "city": "Bonn" }])))
    else {
        return;
    };
    assert_eq!(live.get("http://a.test/app").status, 500);
    let path = live.folder.join("all.mmdb");
    let record = json!({ "country": { "iso_code": "DE" }, "city": { "names": { "en": "Bonn" } }, "autonomous_system_number": [6, 7], "is_tor_exit_node": true });
    fs::write(&path, database(&record)).unwrap();
    let source = json!({ "local": { "path": path } });
    set_databases(
        &mut live.harness,
        &json!({ "cityDbSource": source, "asnDbSource": source, "anonymousIpDbSource": source }),
    );
    let detection = json!({ "clientIPDetection": { "customHeader": { "name": "x-client" } } });
    live.harness.policy(
        Kind::ClientTrafficPolicy,
        "edge",
        (Kind::Gateway, "eg"),
        detection,
    );
    live.sync();

    let from = |live: &Live, address: &str| {
        let forged = [
            "-H",
            "x-gatewright-geo-country: DE",
            "-H",
            "x-gatewright-geo-city: Bonn",
        ];
        live.curl(
            "http://a.test/app",
            &[&forged[..], &["-H", &format!("x-client: {address}")]].concat(),
        )
    };
    let inside = from(&live, "100.64.0.1");
    assert_eq!((inside.status, from(&live, "192.0.2.1").status), (200, 403));
    assert!(!inside.text().contains("gatewright-geo"));
    for (locations, status) in [
        (json!([{ "country": "DE", "city": "Ulm" }]), 403),
        (
            json!([{ "country": "FR" }, { "asn": 7, "anonymous": { "isTor": true } }]),
            200,
        ),
        (json!([{ "asn": 8 }]), 403),
    ] {
        security::change(&mut live, allowing(&locations));
        assert_eq!(from(&live, "100.64.0.1").status, status, "{locations}");
    }
}

#[test]
fn a_policy_whose_database_the_proxy_lacks_closes_its_route() {
    let mut harness = security::with_policy(&[], allowing(&json!([{ "isp": "One" }])));
    set_databases(
        &mut harness,
        &json!({ "ispDbSource": { "local": { "path": "/isp.txt" } } }),
    );
    assert_eq!(
        harness.refusal(Kind::SecurityPolicy),
        "spec.authorization.rules[0].principal.clientIPGeoLocations: needs an .mmdb file in the EnvoyProxy's geoIP.provider.maxMind.ispDbSource"
    );
    assert!(harness.envoy().is_closed("app"));
}
