//! Working incrementally changes nothing about the result: any history of edits ends where a
//! controller that starts afresh on the same objects does.

mod edits;

use std::{cell::RefCell, collections::BTreeSet};

use gatewright::{api::backend::Material, xds::Type};
use proptest::{collection::vec, prelude::*, test_runner::TestRunner};

use self::edits::{
    Edit, GRANTED, GRANTEES, NAMES, NAMESPACES, SECRETS, edit, from_tier_a, grant, plain_service,
};
use crate::*;

/// Room for about two of the generated routes in a namespace, and for few ListenerSets.
const SMALL_LIMITS: &[&str] = &[
    "--limit-route-size=6Ki",
    "--limit-namespace-size=7Ki",
    "--limit-listeners=3",
];

/// Far more than any chain of fetches takes.
const MAX_ROUNDS: usize = 100;

const ROUTES: [Kind; 2] = [Kind::HTTPRoute, Kind::TCPRoute];
const POLICIES: [Kind; 4] = [
    Kind::BackendTLSPolicy,
    Kind::BackendTrafficPolicy,
    Kind::ClientTrafficPolicy,
    Kind::SecurityPolicy,
];

/// A cluster's objects, and a controller's view of them.
struct Controller {
    objects: BTreeMap<(Kind, ObjectKey), Value>,
    model: Model,
}

impl Controller {
    /// Takes in every object, resolves, and then translates once.
    fn start(objects: BTreeMap<(Kind, ObjectKey), Value>, limits: &[&str]) -> Self {
        let mut controller = Self {
            objects,
            model: Model::with_flags(&[&["--limit-large-objects=6Ki"], limits].concat()),
        };
        controller.model.engine.hold_sparingly();
        for (kind, key) in controller.objects.keys().cloned().collect::<Vec<_>>() {
            controller.notify(kind, &key);
        }
        let mut rounds = 0..MAX_ROUNDS;
        while controller.model.engine.is_dirty() {
            assert!(rounds.next().is_some(), "a cold start does not end");
            let outcome = controller.model.engine.settle();
            controller.fetch(outcome.fetch);
        }
        controller.translate();
        controller
    }

    fn apply(&mut self, Edit { kind, key, body }: Edit) {
        if body.is_null() {
            self.objects.remove(&(kind, key.clone()));
        } else {
            let object = merged(body, json!({ "metadata": key }));
            self.objects.insert((kind, key.clone()), object);
        }
        self.notify(kind, &key);
    }

    /// What a watch event does. A Secret is read only if something refers to it.
    fn notify(&mut self, kind: Kind, key: &ObjectKey) {
        if kind != Kind::Secret {
            let object = self.objects.get(&(kind, key.clone()));
            self.model.engine.put(kind, key, object);
        } else if self.model.engine.refers_to(kind, key) {
            self.fetch([(kind, key.clone())]);
        }
    }

    fn fetch(&mut self, subjects: impl IntoIterator<Item = (Kind, ObjectKey)>) {
        for subject in subjects {
            if subject.0 != Kind::Secret {
                self.notify(subject.0, &subject.1);
                continue;
            }
            let fetched = match self.objects.get(&subject) {
                Some(secret) => Fetched::Found(Material::of(secret, true)),
                None => Fetched::Missing,
            };
            self.model
                .engine
                .put_material(subject.0, &subject.1, fetched);
        }
    }

    /// Translates only when the engine asks for it, and also while Secrets are still being read.
    fn catch_up(&mut self) {
        let mut rounds = 0..MAX_ROUNDS;
        while self.model.engine.is_dirty() {
            assert!(rounds.next().is_some(), "catching up does not end");
            let outcome = self.model.engine.settle();
            if outcome.translate.contains(&proxy_id()) {
                self.translate();
            }
            self.fetch(outcome.fetch);
        }
    }

    fn translate(&mut self) {
        let Model { engine, config, .. } = &mut self.model;
        match engine.take_changes(&proxy_id()) {
            Some((proxy, changes)) if proxy.frame.settings.is_some() => {
                let settings = proxy.frame.settings.as_ref().unwrap();
                config.update(proxy, settings, &changes, "cluster.local");
            }
            _ => *config = Config::default(),
        }
    }

    /// Everything that reaches Envoy or a status, by a name that says what it is.
    fn results(&self) -> BTreeMap<String, String> {
        let Model { engine, config, .. } = &self.model;
        let mut results = BTreeMap::new();
        for r#type in Type::ALL {
            for (name, version) in config.versions(r#type, false) {
                let bytes = config.bytes(r#type, false, name).unwrap();
                let content = format!("{version} {}", bytes.escape_ascii());
                results.insert(format!("{} {name}", r#type.url()), content);
            }
        }
        for namespace in NAMESPACES {
            for name in NAMES {
                let key = ObjectKey::new(namespace, name);
                for kind in ROUTES {
                    let parents = engine.route(kind, &key).map(|route| &route.parents);
                    results.insert(format!("{kind} {key}"), format!("{parents:?}"));
                }
                for kind in Kind::ALL {
                    let error = engine.decode_error(*kind, &key);
                    results.insert(format!("error of {kind} {key}"), format!("{error:?}"));
                }
                for kind in POLICIES {
                    // Several routes can give the same verdict, and in any order.
                    let verdicts: BTreeSet<_> = engine
                        .verdicts(kind, &key)
                        .map(|verdict| format!("{verdict:?}"))
                        .collect();
                    results.insert(format!("{kind} {key}"), format!("{verdicts:?}"));
                }
            }
        }
        if let Some(proxy) = engine.proxy(&proxy_id()) {
            results.insert("attached routes".into(), format!("{:?}", proxy.attached));
            for parent in &proxy.frame.parents {
                let name = format!("{} {}", parent.kind, parent.meta.key);
                results.insert(name, format!("{:?}", parent.conditions));
            }
            for listener in &proxy.frame.listeners {
                let problems = [&listener.refusal, &listener.unresolved, &listener.locked];
                results.insert(format!("listener {}", listener.id), format!("{problems:?}"));
            }
        }
        let held: BTreeSet<_> = engine.materials().collect();
        results.insert("materials".into(), format!("{held:?}"));
        results.insert("losses".into(), format!("{:?}", engine.losses(&key("eg"))));
        results
    }

    /// Whether a route that a limit refuses has left rules that close its paths.
    fn has_stand_in(&self) -> bool {
        let keys = self.objects.keys();
        keys.filter_map(|(kind, key)| self.model.engine.route(*kind, key))
            .filter(|route| format!("{:?}", route.parents).contains(" expand"))
            .flat_map(|route| &route.bindings)
            .filter(|binding| binding.kind == Kind::HTTPRoute && !binding.accepted)
            .any(|binding| binding.rules.iter().any(|rule| rule.widened.is_some()))
    }
}

/// A Gateway that serves routes of both namespaces, so that a single edit has something to change.
fn starting_point(limits: &[&str]) -> Controller {
    let mut controller = Controller::start(BTreeMap::new(), limits);
    let mut put = |kind, namespace, name, body| {
        controller.apply(Edit::new(kind, namespace, name, body));
    };
    let class = json!({ "spec": { "controllerName": "gatewright.dev/controller" } });
    put(Kind::GatewayClass, "", "class", class);
    let from_all = json!({ "namespaces": { "from": "All" } });
    let http = json!({ "name": "l0", "protocol": "HTTP", "port": 80, "allowedRoutes": from_all });
    let tls = json!({ "certificateRefs": [{ "namespace": "other", "name": "a" }] });
    let https = json!({
        "name": "l1",
        "protocol": "HTTPS",
        "port": 443,
        "tls": tls,
        "allowedRoutes": { "namespaces": from_tier_a() },
    });
    let gateway = json!({
        "metadata": { "labels": { "tier": "a" } },
        "spec": {
            "gatewayClassName": "class",
            "allowedListeners": from_all,
            "listeners": [http, https],
        },
    });
    put(Kind::Gateway, "ns", "eg", gateway);
    let route = json!({
        "metadata": { "labels": { "tier": "a" } },
        "spec": {
            "parentRefs": [{ "namespace": "ns", "name": "eg" }],
            "rules": [{ "name": "r0", "backendRefs": [{ "name": "a", "port": 80 }] }],
        },
    });
    for namespace in NAMESPACES {
        let labelled = json!({ "metadata": { "labels": { "tier": "a" } } });
        put(Kind::Namespace, "", namespace, labelled);
        put(Kind::Service, namespace, "a", plain_service());
        put(Kind::Secret, namespace, "a", SECRETS[0].clone());
        put(Kind::HTTPRoute, namespace, "a", route.clone());
        put(
            Kind::ReferenceGrant,
            namespace,
            "a",
            grant(&GRANTEES, &GRANTED),
        );
    }
    controller.catch_up();
    controller
}

/// Guards the property below against passing on a proxy that serves nothing.
#[test]
fn histories_start_from_a_certificate_and_routes_that_cross_namespaces() {
    let controller = starting_point(&[]);
    let proxy = controller.model.engine.proxy(&proxy_id()).unwrap();
    assert_eq!(proxy.frame.listeners[1].certificates.len(), 1);
    assert_eq!(proxy.attached.values().collect::<Vec<_>>(), [&2, &2]);
}

fn histories() -> impl Strategy<Value = Vec<Vec<Edit>>> {
    vec(vec(edit(), 1..4), 1..20)
}

fn compare_with_cold_start(
    warm: &mut Controller,
    batches: Vec<Vec<Edit>>,
    limits: &[&str],
) -> Result<(), TestCaseError> {
    for batch in batches {
        for edit in batch {
            warm.apply(edit);
        }
        warm.catch_up();
    }
    let expected = Controller::start(warm.objects.clone(), limits).results();
    let actual = warm.results();
    for name in expected.keys().chain(actual.keys()) {
        prop_assert_eq!(actual.get(name), expected.get(name), "{}", name);
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_history_ends_in_the_results_of_a_cold_start(batches in histories()) {
        compare_with_cold_start(&mut starting_point(&[]), batches, &[])?;
    }
}

#[test]
fn any_history_under_small_limits_ends_in_the_results_of_a_cold_start() {
    const STAND_IN: &str = "a stand-in";
    let unseen = RefCell::new(BTreeSet::from([
        "limits.routeSize",
        "with the older routes of its namespace",
        "does not serve the narrower hostnames",
        "limits.listeners",
        STAND_IN,
    ]));
    // Wildcards are copied under each of these.
    let hostnames = ["1.test", "2.test", "3.test", "4.test", "5.test"];
    let parent = json!({ "namespace": "ns", "name": "eg", "sectionName": "l0" });
    let narrow =
        json!({ "spec": { "parentRefs": [parent], "hostnames": hostnames, "rules": [{}] } });

    let result = TestRunner::new(seeded(300)).run(&histories(), |batches| {
        let mut warm = starting_point(SMALL_LIMITS);
        warm.apply(Edit::new(Kind::HTTPRoute, "third", "a", narrow.clone()));
        compare_with_cold_start(&mut warm, batches, SMALL_LIMITS)?;

        let mut unseen = unseen.borrow_mut();
        for text in warm.results().values() {
            unseen.retain(|words| !text.contains(words));
        }
        if warm.has_stand_in() {
            unseen.remove(STAND_IN);
        }
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(unseen.into_inner(), BTreeSet::new(), "never occurred");
}
