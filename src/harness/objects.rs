//! The engine and one proxy's translation, fed by hand.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use super::{output::Envoy, validation::validate};
use crate::{
    api::{Kind, ObjectKey},
    flags::Installation,
    model::{Condition, Effects, EnvoyVersion, Prerequisite, ProxyId, SessionKeys},
    render,
    resolve::{
        Engine, Outcome,
        names::{Answer, Name},
    },
    xds::Config,
};

/// Gateway `ns/eg` listens for HTTP on 80, HTTPS on 443 and TCP on 9000. HTTPRoute `app` and
/// TCPRoute `stream` lead to Service `app`.
pub struct Harness {
    pub installation: Arc<Installation>,
    pub engine: Engine,
    pub config: Config,
    objects: BTreeMap<(Kind, ObjectKey), Value>,
    /// All that the engine has asked to be looked up.
    pub names: Vec<Arc<Name>>,
    /// Leaves what the engine asks for unanswered.
    pub is_cut_off: bool,
}

impl Harness {
    pub fn new() -> Self {
        Self::with_flags(&[])
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        let installation = Arc::new(Installation::from_flags(flags).unwrap());
        let mut engine = Engine::with_check(installation.clone(), Box::new(render::try_settings));
        engine.hold_sparingly();
        engine.put_session_keys(SessionKeys {
            own: b"own".into(),
            inherited: None,
        });
        let mut harness = Self {
            installation,
            engine,
            config: Config::default(),
            objects: BTreeMap::new(),
            names: Vec::new(),
            is_cut_off: false,
        };
        harness.put(
            Kind::GatewayClass,
            "class",
            json!({ "spec": { "controllerName": "gatewright.dev/controller" } }),
        );
        harness.put(Kind::Secret, "tls", certificate());
        harness.put(
            Kind::Service,
            "app",
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        harness.gateway(json!({}));
        harness.route("app", json!({}));
        let rules = json!([{ "backendRefs": [{ "name": "app", "port": 80 }] }]);
        harness.put(
            Kind::TCPRoute,
            "stream",
            json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": rules } }),
        );
        harness
    }

    /// With a policy named `policy` on the Gateway.
    pub fn with_policy(kind: Kind, spec: Value) -> Self {
        let mut harness = Self::new();
        harness.policy(kind, "policy", (Kind::Gateway, "eg"), spec);
        harness
    }

    pub fn gateway(&mut self, metadata: Value) {
        let listeners = json!([
            { "name": "http", "protocol": "HTTP", "port": 80 },
            { "name": "https", "protocol": "HTTPS", "port": 443, "tls": { "certificateRefs": [{ "name": "tls" }] } },
            { "name": "tcp", "protocol": "TCP", "port": 9000 },
        ]);
        let mut gateway =
            json!({ "spec": { "gatewayClassName": "class", "listeners": listeners } });
        gateway["metadata"] = metadata;
        self.put(Kind::Gateway, "eg", gateway);
    }

    /// Gives the class an EnvoyProxy, which has to be accepted.
    pub fn set_parameters(&mut self, spec: &Value) {
        self.put(Kind::EnvoyProxy, "proxy", json!({ "spec": spec }));
        let reference = json!({
            "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": "ns", "name": "proxy",
        });
        let class =
            json!({ "controllerName": "gatewright.dev/controller", "parametersRef": reference });
        self.put(Kind::GatewayClass, "class", json!({ "spec": class }));
        assert_eq!(self.frame().parents[0].refusal, None);
    }

    /// An HTTPRoute for `/NAME` with one rule, which leads to Service `app` unless it says
    /// otherwise.
    pub fn route(&mut self, name: &str, rule: Value) -> Outcome {
        let path = format!("/{name}");
        let base = json!({ "matches": [{ "path": { "value": path } }], "backendRefs": [{ "name": "app", "port": 80 }] });
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [merged(base, rule)] });
        self.put(Kind::HTTPRoute, name, json!({ "spec": spec }))
    }

    /// Gives the Gateway UDP port 5300 beside HTTP port 80, with a route to Service `udp`.
    pub fn udp_route(&mut self) {
        let listeners = json!([
            { "name": "http", "port": 80, "protocol": "HTTP" },
            { "name": "udp", "port": 5300, "protocol": "UDP" },
        ]);
        let gateway = json!({ "gatewayClassName": "class", "listeners": listeners });
        self.put(Kind::Gateway, "eg", json!({ "spec": gateway }));
        let ports = json!([{ "port": 53, "protocol": "UDP" }]);
        self.put(Kind::Service, "udp", json!({ "spec": { "ports": ports } }));
        let rules = json!([{ "backendRefs": [{ "name": "udp", "port": 53 }] }]);
        let route = json!({ "parentRefs": [{ "name": "eg" }], "rules": rules });
        self.put(Kind::UDPRoute, "udp", json!({ "spec": route }));
    }

    pub fn policy(
        &mut self,
        kind: Kind,
        name: &str,
        (target_kind, target): (Kind, &str),
        spec: Value,
    ) -> Outcome {
        let targeted = json!({ "targetRefs": [{ "kind": target_kind, "name": target }] });
        self.put(kind, name, json!({ "spec": merged(targeted, spec) }))
    }

    /// `name` is in `ns` unless it is `NAMESPACE/NAME`. Null deletes the object. Returns what the
    /// first settle changed.
    pub fn put(&mut self, kind: Kind, name: &str, body: Value) -> Outcome {
        let key = key(kind, name);
        let object = (!body.is_null()).then(|| merged(body, json!({ "metadata": key })));
        let subject = (kind, key.clone());
        match object {
            Some(object) => self.objects.insert(subject.clone(), object),
            None => self.objects.remove(&subject),
        };
        if matches!(kind, Kind::Secret | Kind::ConfigMap) {
            self.fetch(&subject);
        } else {
            self.engine.put(kind, &key, self.objects.get(&subject));
        }
        self.settle()
    }

    fn fetch(&mut self, subject: &(Kind, ObjectKey)) {
        if !self.is_cut_off {
            self.engine.put_fetched(subject, self.objects.get(subject));
        }
    }

    pub fn settle(&mut self) -> Outcome {
        let outcome = self.engine.settle();
        if let Some((proxy, changes)) = self
            .engine
            .take_changes(&ProxyId::Gateway(key(Kind::Gateway, "eg")))
            && let Some(settings) = &proxy.frame.settings
        {
            self.config
                .update(proxy, settings, &changes, "cluster.local");
            let id = proxy.frame.blueprint.id.clone();
            self.engine
                .put_patch_results(&id, self.config.patch_results());
        }
        for subject in &outcome.fetch {
            self.fetch(subject);
        }
        for name in &outcome.look_up {
            self.names.push(name.clone());
            if !self.is_cut_off {
                let found = address_of(&name.host).map(|address| Answer::of(&[address.into()]));
                self.engine
                    .put_answer(name, found.unwrap_or(Answer::Unknown));
            }
        }
        if self.engine.is_dirty() {
            self.settle();
        }
        outcome
    }

    /// What Envoy would be sent. Each Envoy in `TEST_ENVOYS` that the routes' policies allow has
    /// validated it.
    pub fn envoy(&self) -> Envoy {
        let envoy = Envoy::of(&self.config);
        let demands = self
            .policies()
            .into_iter()
            .flat_map(|each| each.demanding_fields.clone());
        let versions = demands.filter_map(|field| match field.prerequisite {
            Prerequisite::Envoy(version) => Some(version),
            _ => None,
        });
        validate(&envoy, versions.max().unwrap_or(EnvoyVersion(0)));
        envoy
    }

    /// The effects of the policies on routes.
    pub fn policies(&self) -> Vec<Arc<Effects>> {
        let bindings = self
            .engine
            .proxies()
            .flat_map(|proxy| proxy.hosts.values().flatten());
        bindings
            .flat_map(|binding| binding.policies().cloned())
            .collect()
    }

    /// A policy's Accepted condition. As in its status, it is true if it is true anywhere.
    pub fn accepted(&self, kind: Kind, name: &str) -> Condition {
        let key = key(kind, name);
        let conditions = self
            .engine
            .verdicts(kind, &key)
            .map(|verdict| &verdict.conditions[0]);
        conditions
            .max_by_key(|condition| condition.status)
            .expect("a status")
            .clone()
    }

    /// Why the policy named `policy` is not accepted.
    pub fn refusal(&self, kind: Kind) -> String {
        let accepted = self.accepted(kind, "policy");
        assert!(!accepted.status, "it is accepted");
        accepted.message.into()
    }

    /// What the status of the policy named `policy` says besides that it is accepted.
    pub fn warnings(&self, kind: Kind) -> String {
        let accepted = self.accepted(kind, "policy");
        assert!(accepted.status, "{}", accepted.message);
        let key = key(kind, "policy");
        let verdicts = self.engine.verdicts(kind, &key);
        let others = verdicts.flat_map(|verdict| &verdict.conditions[1..]);
        others.map(|condition| &*condition.message).collect()
    }

    /// What a takeover's preflight lists.
    pub fn losses(&self) -> String {
        Vec::from_iter(self.engine.losses(&key(Kind::Gateway, "eg"))).join("\n")
    }

    /// The message of an HTTPRoute's condition, or nothing if it lacks that.
    pub fn route_message(&self, name: &str, r#type: &str) -> String {
        let (_, conditions) = &self
            .engine
            .route(Kind::HTTPRoute, &key(Kind::HTTPRoute, name))
            .unwrap()
            .parents[0];
        let condition = conditions
            .iter()
            .find(|condition| condition.r#type == r#type);
        condition
            .map(|condition| condition.message.to_string())
            .unwrap_or_default()
    }
}

/// `127-1-2-3.ip.test` resolves to 127.1.2.3. No other name exists.
pub fn address_of(name: &str) -> Option<Ipv4Addr> {
    name.strip_suffix(".ip.test")?
        .replace('-', ".")
        .parse()
        .ok()
}

pub fn key(kind: Kind, name: &str) -> ObjectKey {
    match name.split_once('/') {
        Some((namespace, name)) => ObjectKey::new(namespace, name),
        None if kind.is_namespaced() => ObjectKey::new("ns", name),
        None => ObjectKey::global(name),
    }
}

#[expect(clippy::needless_pass_by_value, reason = "callers build it in place")]
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn certificate() -> Value {
    static SECRET: LazyLock<Value> = LazyLock::new(|| {
        // QUIC takes no larger curve.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let params = rcgen::CertificateParams::new(["a.test".into()]).unwrap();
        let chain = params.self_signed(&key).unwrap().pem();
        json!({ "stringData": { "tls.crt": chain, "tls.key": key.serialize_pem() } })
    });
    SECRET.clone()
}
