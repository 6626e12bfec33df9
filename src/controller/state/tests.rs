use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::*;
use crate::xds::Type;

impl Shared {
    pub fn for_test(api_server: &str, flags: &[&str]) -> Self {
        let config = kube::Config::new(format!("http://{api_server}").parse().unwrap());
        let options = Options {
            http_port: 0,
            lease_duration: Duration::MAX,
            resync: Duration::MAX,
            ca_lifetime: Duration::MAX,
        };
        let client = Client::connect(config.into()).unwrap();
        Self::new(client, Installation::from_flags(flags).unwrap(), options)
    }
}

/// Its client is never used.
fn shared() -> Shared {
    Shared::for_test("127.0.0.1:1", &[])
}

/// Whether the engine's report of a new object reaches the status queue.
fn is_queued(kind: Kind, key: &ObjectKey, object: &Value) -> bool {
    let shared = shared();
    {
        let mut state = shared.state();
        state.engine.put(kind, key, Some(object));
        state
            .reported
            .entry((kind, key.clone()))
            .or_default()
            .observe(object);
    }
    drop(shared.settle_for(Duration::MAX));
    shared.reporting.depth() > 0
}

#[tokio::test]
async fn a_foreign_object_is_queued_only_while_its_status_has_an_entry_of_ours() {
    let ours = shared().installation.controller_name.clone();
    let class = |controller: &str| {
        let class = json!({ "spec": { "controllerName": controller } });
        is_queued(Kind::GatewayClass, &ObjectKey::global("class"), &class)
    };
    assert!(class(&ours));
    assert!(!class("example.com/other"));
    let route = |writer: &str| {
        let route = json!({
            "spec": { "parentRefs": [{ "name": "theirs" }] },
            "status": { "parents": [{ "controllerName": writer }] },
        });
        is_queued(Kind::HTTPRoute, &ObjectKey::new("ns", "route"), &route)
    };
    assert!(route(&ours));
    assert!(!route("example.com/other"));
}

#[tokio::test]
async fn endpoints_are_published_while_a_long_settle_holds_routes_back() {
    let shared = shared();
    let put = |kind: Kind, name: &str, mut object: Value| {
        let key = ObjectKey::new(if kind.is_namespaced() { "ns" } else { "" }, name);
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = json!(key.namespace);
        shared.state().engine.put(kind, &key, Some(&object));
    };
    let put_route = |name: &str| {
        let rules = json!([{ "backendRefs": [{ "name": "app", "port": 80 }] }]);
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "hostnames": [name], "rules": rules });
        put(Kind::HTTPRoute, name, json!({ "spec": spec }));
    };
    let revisions = || {
        let id = ProxyId::Gateway(ObjectKey::new("ns", "eg"));
        [Type::Endpoints, Type::Routes].map(|r#type| shared.hub.revision(&id, r#type))
    };
    let controller_name = &shared.installation.controller_name;
    put(
        Kind::GatewayClass,
        "class",
        json!({ "spec": { "controllerName": controller_name } }),
    );
    let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 80 }]);
    put(
        Kind::Gateway,
        "eg",
        json!({ "spec": { "gatewayClassName": "class", "listeners": listeners } }),
    );
    put(
        Kind::Service,
        "app",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );
    put_route("first");
    drop(shared.settled().await);
    let [endpoints, routes] = revisions();

    put_route("second");
    put_route("third");
    let labels = json!({ "kubernetes.io/service-name": "app" });
    let slice = json!({ "metadata": { "labels": labels }, "ports": [{ "port": 80 }], "endpoints": [{ "addresses": ["10.0.0.1"] }] });
    put(Kind::EndpointSlice, "app", slice);
    assert!(shared.settle_for(Duration::ZERO).is_none());
    assert_eq!(revisions(), [endpoints + 1, routes]);
    shared.caught_up().await;
    assert_eq!(revisions(), [endpoints + 1, routes + 1]);
}

#[tokio::test]
async fn the_state_is_never_used_after_a_panic_under_its_lock() {
    let shared = shared();
    assert!(!shared.is_blind());
    let job = catch_unwind(AssertUnwindSafe(|| {
        let _state = shared.settle_for(Duration::MAX);
        panic!("the engine");
    }));
    assert!(job.is_err());
    // The elector asks this at every turn.
    assert!(catch_unwind(AssertUnwindSafe(|| shared.is_blind())).is_err());
}
