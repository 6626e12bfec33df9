//! A seeded generator of the costliest objects that the CRDs allow. Names and contents follow from
//! the seed; only private keys are fresh each time.

pub mod certificates;
pub mod listeners;
pub mod parameters;
pub mod policies;
pub mod protection;
pub mod routes;
pub mod traffic;

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::{Value, json};

use crate::api;

/// One costly object, after those that it needs or acts on.
pub struct Case {
    pub context: Vec<Value>,
    pub object: Value,
}

impl Case {
    pub fn alone(object: Value) -> Self {
        Self::among(Vec::new(), object)
    }

    fn among(context: Vec<Value>, object: Value) -> Self {
        Self { context, object }
    }

    pub fn into_objects(mut self) -> Vec<Value> {
        self.context.push(self.object);
        self.context
    }
}

/// A way to be costly, and its description.
pub type Shape = (&'static str, fn(&mut Tenant) -> Case);

pub fn shapes() -> impl Iterator<Item = &'static Shape> {
    let kinds = [
        routes::SHAPES,
        listeners::SHAPES,
        certificates::SHAPES,
        policies::SHAPES,
        protection::SHAPES,
        traffic::SHAPES,
        parameters::SHAPES,
    ];
    kinds.into_iter().flatten()
}

/// The name of the Gateway that tenants share.
pub const GATEWAY: &str = "eg";

/// What a Gateway's spec needs for anyone to attach routes and ListenerSets.
pub fn open_to_all() -> Value {
    let all = json!({ "namespaces": { "from": "All" } });
    let http = json!({ "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": all });
    json!({ "allowedListeners": all, "listeners": [http] })
}

/// Makes the objects of one namespace. Its routes go to a Service `echo` unless they bring their own.
pub struct Tenant {
    pub namespace: String,
    /// The shared Gateway's namespace, which also names its class.
    platform: String,
    random: TestRng,
}

impl Tenant {
    pub fn new(seed: u8, namespace: &str, platform: &str) -> Self {
        Self {
            namespace: namespace.into(),
            platform: platform.into(),
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
        }
    }

    /// It is valid as a name, a DNS label or a header.
    pub fn word(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.random.fill_bytes(&mut bytes);
        let letter = |byte: u8| char::from(b'a' + byte % 26);
        bytes.into_iter().map(letter).collect()
    }

    pub fn hostname(&mut self) -> String {
        format!("{}.example.test", self.word(10))
    }

    pub fn many<T>(&mut self, count: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..count).map(|_| make(self)).collect()
    }

    /// With a new name.
    pub fn object(&mut self, kind: &str, body: Value) -> Value {
        let name = self.word(10);
        api::object(kind, &self.namespace, &name, body)
    }

    pub fn service(&mut self) -> Value {
        let spec = json!({ "clusterIP": "None", "ports": [{ "port": 80 }] });
        self.object("Service", json!({ "spec": spec }))
    }

    fn shared_gateway(&self) -> Value {
        json!({ "namespace": self.platform, "name": GATEWAY })
    }
}

/// For a `parentRefs`, a `targetRefs` or the like.
pub fn reference(object: &Value) -> Value {
    let version = crate::text(object, &["apiVersion"]);
    let group = version.split_once('/').map_or("", |(group, _)| group);
    json!({ "group": group, "kind": object["kind"], "name": api::name(object) })
}

fn references(objects: &[Value]) -> Vec<Value> {
    objects.iter().map(reference).collect()
}
