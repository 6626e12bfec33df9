//! Generated edits, among few enough names that they often meet.

use std::sync::LazyLock;

use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::*;

/// The Gateway is in the first.
pub const NAMESPACES: &[&str] = &["ns", "other"];
pub const NAMES: &[&str] = &["a", "b"];
const HOSTS: &[&str] = &["x.test", "y.test", "*.test", "deep.x.test", "*.x.test"];

/// Two Secrets that differ. Each also serves as a CA bundle.
pub static SECRETS: LazyLock<[Value; 2]> = LazyLock::new(|| {
    ["x.test", "y.test"].map(|host| {
        let pair = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        let (certificate, key) = (pair.cert.pem(), pair.signing_key.serialize_pem());
        json!({ "stringData": { "tls.crt": certificate, "tls.key": key, "ca.crt": certificate } })
    })
});

#[derive(Clone, Debug)]
pub struct Edit {
    pub kind: Kind,
    pub key: ObjectKey,
    /// Null deletes the object.
    pub body: Value,
}

impl Edit {
    pub fn new(kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        let key = if kind.is_namespaced() {
            ObjectKey::new(namespace, name)
        } else {
            ObjectKey::global(name)
        };
        Self { kind, key, body }
    }
}

pub const GRANTEES: [Kind; 7] = [
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::HTTPRoute,
    Kind::TCPRoute,
    Kind::BackendTrafficPolicy,
    Kind::ClientTrafficPolicy,
    Kind::SecurityPolicy,
];
pub const GRANTED: [Kind; 4] = [Kind::Secret, Kind::Service, Kind::Gateway, Kind::HTTPRoute];

fn group(kind: Kind) -> String {
    let api_version = kind.api_version();
    let group = api_version.rsplit_once('/').map(|(group, _)| group);
    group.unwrap_or_default().to_owned()
}

/// Lets those kinds, in any namespace, refer to these.
pub fn grant(from: &[Kind], to: &[Kind]) -> Value {
    let mut sources = Vec::new();
    for kind in from {
        for namespace in NAMESPACES {
            sources.push(json!({ "group": group(*kind), "kind": kind, "namespace": namespace }));
        }
    }
    let targets: Vec<_> = to
        .iter()
        .map(|kind| json!({ "group": group(*kind), "kind": kind }))
        .collect();
    json!({ "spec": { "from": sources, "to": targets } })
}

pub fn from_tier_a() -> Value {
    json!({ "from": "Selector", "selector": { "matchLabels": { "tier": "a" } } })
}

pub fn plain_service() -> Value {
    json!({ "spec": { "ports": [{ "port": 80 }] } })
}

/// An object in either namespace, or in the referrer's own.
fn reference() -> impl Strategy<Value = Value> {
    (option::of(select(NAMESPACES)), select(NAMES)).prop_map(|(namespace, name)| match namespace {
        Some(namespace) => json!({ "namespace": namespace, "name": name }),
        None => json!({ "name": name }),
    })
}

fn namespaces() -> impl Strategy<Value = Value> {
    select(vec![
        json!({ "from": "All" }),
        json!({ "from": "All" }),
        json!({ "from": "Same" }),
        from_tier_a(),
    ])
}

fn listeners() -> impl Strategy<Value = Vec<Value>> {
    let protocol = select(&["HTTP", "HTTP", "HTTPS", "HTTPS", "TCP"][..]);
    let host = option::of(select(HOSTS));
    let listener = (protocol, host, 80..83, reference(), namespaces()).prop_map(
        |(protocol, host, port, secret, namespaces)| {
            let mut listener = json!({
                "protocol": protocol,
                "hostname": host,
                "port": port,
                "allowedRoutes": { "namespaces": namespaces },
            });
            if protocol == "HTTPS" {
                listener["tls"] = json!({ "certificateRefs": [secret] });
            }
            listener
        },
    );
    vec(listener, 1..4).prop_map(|listeners| numbered("l", listeners))
}

/// Names listeners or rules, so that a `sectionName` can find them.
fn numbered(prefix: &str, mut sections: Vec<Value>) -> Vec<Value> {
    for (index, section) in sections.iter_mut().enumerate() {
        section["name"] = format!("{prefix}{index}").into();
    }
    sections
}

fn gateway() -> impl Strategy<Value = Value> {
    (listeners(), namespaces()).prop_map(|(listeners, namespaces)| {
        json!({ "spec": {
            "gatewayClassName": "class",
            "allowedListeners": { "namespaces": namespaces },
            "listeners": listeners,
        }})
    })
}

fn listener_set() -> impl Strategy<Value = Value> {
    listeners().prop_map(|listeners| {
        let parent = json!({ "namespace": "ns", "name": "eg" });
        json!({ "spec": { "parentRef": parent, "listeners": listeners } })
    })
}

fn parents() -> impl Strategy<Value = Vec<Value>> {
    let gateway = json!({ "namespace": "ns", "name": "eg" });
    let parent = prop_oneof![
        4 => Just(gateway.clone()),
        1 => Just(merged(gateway, json!({ "sectionName": "l1" }))),
        1 => Just(json!({ "name": "absent" })),
        2 => reference().prop_map(|set| merged(set, json!({ "kind": "ListenerSet" }))),
    ];
    vec(parent, 1..3)
}

fn backend() -> impl Strategy<Value = Value> {
    (reference(), 0..3)
        .prop_map(|(service, weight)| merged(service, json!({ "port": 80, "weight": weight })))
}

fn http_route() -> impl Strategy<Value = Value> {
    // The long one makes a route large enough for small limits.
    let long = "/long".repeat(240);
    let path = select(vec!["/".to_owned(), "/a".into(), "/a/b".into(), long]);
    let rule = (path, vec(backend(), 0..3)).prop_map(|(path, backends)| {
        json!({ "matches": [{ "path": { "value": path } }], "backendRefs": backends })
    });
    (parents(), vec(select(HOSTS), 0..3), vec(rule, 0..3)).prop_map(|(parents, hosts, rules)| {
        let rules = numbered("r", rules);
        json!({ "spec": { "parentRefs": parents, "hostnames": hosts, "rules": rules } })
    })
}

fn tcp_route() -> impl Strategy<Value = Value> {
    (parents(), backend()).prop_map(|(parents, backend)| {
        json!({ "spec": { "parentRefs": parents, "rules": [{ "backendRefs": [backend] }] } })
    })
}

fn endpoint_slice() -> impl Strategy<Value = Value> {
    (select(NAMES), 1..4).prop_map(|(service, last)| {
        json!({
            "metadata": { "labels": { "kubernetes.io/service-name": service } },
            "ports": [{ "name": "", "port": 8080 }],
            "endpoints": [{ "addresses": [format!("10.0.0.{last}")] }],
        })
    })
}

fn secret() -> impl Strategy<Value = Value> {
    // With the same UID it would keep its last good certificate, which is history on purpose.
    let broken =
        json!({ "metadata": { "uid": "another" }, "stringData": { "tls.crt": "not PEM" } });
    select(vec![SECRETS[0].clone(), SECRETS[1].clone(), broken])
}

fn reference_grant() -> impl Strategy<Value = Value> {
    (
        vec(select(&GRANTEES[..]), 1..5),
        vec(select(&GRANTED[..]), 1..4),
    )
        .prop_map(|(from, to)| grant(&from, &to))
}

/// The fields of a policy that aim it at one of these kinds, by name or by label.
fn targets(kinds: &'static [Kind]) -> impl Strategy<Value = Value> {
    let by_name = (select(kinds), select(NAMES), option::weighted(0.3, 0..2)).prop_map(
        |(kind, name, section)| {
            let name = if kind == Kind::Gateway { "eg" } else { name };
            let mut target = json!({ "group": group(kind), "kind": kind, "name": name });
            if let Some(index) = section {
                let prefix = if kind == Kind::HTTPRoute { "r" } else { "l" };
                target["sectionName"] = format!("{prefix}{index}").into();
            }
            json!({ "targetRefs": [target] })
        },
    );
    let by_label = (select(kinds), select(NAMES), namespaces()).prop_map(|(kind, tier, from)| {
        let labels = json!({ "tier": tier });
        json!({ "targetSelectors": [{ "kind": kind, "matchLabels": labels, "namespaces": from }] })
    });
    let unreadable = (select(kinds), namespaces()).prop_map(|(kind, from)| {
        let labels = json!({ "tier": true });
        json!({ "targetSelectors": [{ "kind": kind, "matchLabels": labels, "namespaces": from }] })
    });
    prop_oneof![4 => by_name, 4 => by_label, 1 => unreadable]
}

fn policy(kinds: &'static [Kind], specs: Vec<Value>) -> impl Strategy<Value = Value> {
    (targets(kinds), select(specs))
        .prop_map(|(targets, spec)| json!({ "spec": merged(spec, targets) }))
}

/// A policy that may be on a route, and may then ask to be merged into the Gateway's.
fn route_policy(specs: Vec<Value>) -> impl Strategy<Value = Value> {
    const KINDS: &[Kind] = &[
        Kind::HTTPRoute,
        Kind::HTTPRoute,
        Kind::Gateway,
        Kind::ListenerSet,
    ];
    let merge_type = option::of(select(&["StrategicMerge", "JSONMerge"][..]));
    (policy(KINDS, specs), merge_type).prop_map(|(policy, merge_type)| {
        merged(policy, json!({ "spec": { "mergeType": merge_type } }))
    })
}

fn backend_traffic_policy() -> impl Strategy<Value = Value> {
    route_policy(vec![
        json!({ "timeout": { "tcp": { "connectTimeout": "1s" } } }),
        json!({ "timeout": { "http": { "requestTimeout": "2s" } } }),
        json!({ "retry": { "numRetries": 3 } }),
        json!({ "timeout": { "http": { "requestTimeout": "soon" } } }),
    ])
}

fn security_policy() -> impl Strategy<Value = Value> {
    let jwt = |name: &str, uri: &str| json!({ "jwt": { "providers": [{ "name": name, "remoteJWKS": { "uri": uri } }] } });
    route_policy(vec![
        jwt("one", "https://one.test/keys"),
        jwt("one", "https://two.test/keys"),
        jwt("two", "http://two.test:8080/keys"),
        jwt("bad", "not a URI"),
        json!({ "basicAuth": { "users": { "name": "a" } } }),
    ])
}

fn client_traffic_policy() -> impl Strategy<Value = Value> {
    let specs = vec![
        json!({ "enableProxyProtocol": true }),
        json!({ "headers": { "earlyRequestHeaders": { "remove": ["x-user"] } } }),
        json!({ "healthCheck": { "path": "/health" } }),
        json!({ "clientIPDetection": { "xForwardedFor": { "numTrustedHops": 1 } } }),
        json!({ "timeout": { "http": { "idleTimeout": "soon" } } }),
        json!({ "tls": { "clientValidation": { "caCertificateRefs": [{ "name": "a" }] } } }),
    ];
    policy(&[Kind::Gateway, Kind::Gateway, Kind::ListenerSet], specs)
}

fn backend_tls_policy() -> impl Strategy<Value = Value> {
    (select(NAMES), select(NAMES)).prop_map(|(service, ca)| {
        json!({ "spec": {
            "targetRefs": [{ "group": "", "kind": "Service", "name": service }],
            "validation": {
                "hostname": "x.test",
                "caCertificateRefs": [{ "group": "", "kind": "Secret", "name": ca }],
            },
        }})
    })
}

/// Makes an object large. A refused Gateway or ListenerSet keeps its last good version, which is
/// history on purpose, so those stay small.
fn padded(kind: Kind, body: Value, kibibytes: usize) -> Value {
    let padding = "x".repeat(kibibytes << 10);
    let patch = match kind {
        _ if kibibytes == 0 => return body,
        Kind::Gateway | Kind::ListenerSet => return body,
        Kind::Secret => json!({ "stringData": { "padding": padding } }),
        _ => json!({ "spec": { "padding": padding } }),
    };
    merged(body, patch)
}

pub fn edit() -> impl Strategy<Value = Edit> {
    let object = prop_oneof![
        5 => (Just(Kind::HTTPRoute), http_route()),
        1 => (Just(Kind::TCPRoute), tcp_route()),
        1 => (Just(Kind::Gateway), gateway()),
        2 => (Just(Kind::ListenerSet), listener_set()),
        1 => (Just(Kind::Namespace), Just(json!({}))),
        2 => (Just(Kind::Service), Just(plain_service())),
        2 => (Just(Kind::EndpointSlice), endpoint_slice()),
        2 => (Just(Kind::Secret), secret()),
        2 => (Just(Kind::ReferenceGrant), reference_grant()),
        1 => (Just(Kind::BackendTLSPolicy), backend_tls_policy()),
        3 => (Just(Kind::BackendTrafficPolicy), backend_traffic_policy()),
        2 => (Just(Kind::ClientTrafficPolicy), client_traffic_policy()),
        3 => (Just(Kind::SecurityPolicy), security_policy()),
    ];
    // Selectors go by the label, and conflicts by age.
    let metadata = (select(NAMES), 1..4).prop_map(|(tier, day)| {
        let created = format!("2026-01-0{day}T00:00:00Z");
        json!({ "metadata": { "labels": { "tier": tier }, "creationTimestamp": created } })
    });
    let deletes = prop::bool::weighted(0.2);
    let kibibytes = select(&[0, 0, 0, 17, 19, 21, 23][..]);
    (
        object,
        select(NAMESPACES),
        select(NAMES),
        metadata,
        deletes,
        kibibytes,
    )
        .prop_map(
            |((kind, body), namespace, name, metadata, deletes, kibibytes)| {
                let body = if deletes {
                    Value::Null
                } else {
                    padded(kind, merged(body, metadata), kibibytes)
                };
                match kind {
                    Kind::Gateway => Edit::new(kind, "ns", "eg", body),
                    Kind::Namespace => Edit::new(kind, "", namespace, body),
                    _ => Edit::new(kind, namespace, name, body),
                }
            },
        )
}
