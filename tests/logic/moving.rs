//! Which proxies serve a Gateway as it joins or leaves a fleet.

use gatewright::{
    model::{Roster, Settings},
    resolve::Accepted,
};
use proptest::prelude::*;

use crate::*;

/// The latest word on one input.
#[derive(Clone, Debug)]
enum Edit {
    Class(Option<Value>),
    Gateway {
        class: &'static str,
        has_parameters: bool,
    },
    Record(ProxyId, Option<Roster>),
}

fn fleet() -> ProxyId {
    ProxyId::Fleet("class".into())
}

fn held() -> Roster {
    Roster {
        held: ["gateway-uid".into()].into(),
        ..Roster::default()
    }
}

fn joining() -> Roster {
    Roster {
        joining: held().held,
        ..Roster::default()
    }
}

fn merging(value: Value) -> Edit {
    Edit::Class(Some(json!({ "mergeGateways": value })))
}

fn make(model: &mut Model, edit: Edit) {
    match edit {
        Edit::Class(spec) => {
            let reference = json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "base", "namespace": "ns" });
            let class = json!({ "spec": { "controllerName": "gatewright.dev/controller", "parametersRef": reference } });
            model.put(Kind::EnvoyProxy, "base", json!({ "spec": spec }));
            model.put(
                Kind::GatewayClass,
                "class",
                if spec.is_some() { class } else { Value::Null },
            );
        }
        Edit::Gateway {
            class,
            has_parameters,
        } => {
            let spec =
                json!({ "gatewayClassName": class, "addresses": [{ "value": "192.0.2.1" }] });
            let mut body = json!({ "spec": spec });
            if !has_parameters {
                body["spec"]["infrastructure"] = Value::Null;
            }
            model.gateway(body);
        }
        Edit::Record(id, roster) => {
            let owner = if id == fleet() {
                "GatewayClass/class"
            } else {
                "gateway-uid"
            }
            .into();
            let settings = Settings::new(&json!({})).ok().map(Arc::new);
            model.engine.put_record(
                &id,
                roster.map(|gateways| Accepted {
                    owner,
                    settings,
                    gateways,
                }),
            );
            model.settle();
        }
    }
}

fn after(edits: impl IntoIterator<Item = Edit>) -> Model {
    let mut model = Model::new(json!({}));
    model.route("a", "a");
    [Edit::Gateway {
        class: "class",
        has_parameters: false,
    }]
    .into_iter()
    .chain(edits)
    .for_each(|edit| make(&mut model, edit));
    model
}

/// Each proxy that has the route, marked if status is about it and if it asks for the address.
fn serving(model: &Model) -> Vec<String> {
    let main = model
        .engine
        .proxy_of(Kind::Gateway, &key("eg"))
        .map(|proxy| &proxy.frame.blueprint.id);
    let describe = |blueprint: &gatewright::model::Blueprint| {
        format!(
            "{}{}{}",
            blueprint.id,
            if Some(&blueprint.id) == main {
                " status"
            } else {
                ""
            },
            " address".repeat(blueprint.addresses.len())
        )
    };
    model
        .engine
        .proxies()
        .filter(|proxy| proxy.hosts.len() == 1)
        .map(|proxy| describe(&proxy.frame.blueprint))
        .collect()
}

#[test]
fn both_proxies_serve_until_the_old_record_lets_go_whatever_mistake_is_made_meanwhile() {
    let under_way = [
        Edit::Record(proxy_id(), Some(held())),
        merging(true.into()),
        Edit::Record(fleet(), Some(joining())),
    ];
    let then = |edit| serving(&after(under_way.iter().cloned().chain([edit])));
    for mistake in [
        merging("invalid".into()),
        Edit::Class(None),
        Edit::Gateway {
            class: "typo",
            has_parameters: false,
        },
        Edit::Gateway {
            class: "class",
            has_parameters: true,
        },
    ] {
        assert_eq!(
            then(mistake.clone()),
            ["ns/eg status address", "class"],
            "{mistake:?}"
        );
    }
    assert_eq!(then(merging(false.into())), ["ns/eg status address"]);
    assert_eq!(
        then(Edit::Record(proxy_id(), Some(Roster::default()))),
        ["class status address"]
    );
}

#[test]
fn a_gateway_with_parameters_of_its_own_never_joins_a_fleet() {
    let refused = [
        Edit::Gateway {
            class: "class",
            has_parameters: true,
        },
        Edit::Record(fleet(), Some(Roster::default())),
    ];
    for class in [
        merging(true.into()),
        merging("invalid".into()),
        Edit::Class(None),
    ] {
        assert!(
            after(refused.iter().cloned().chain([class]))
                .engine
                .proxy(&fleet())
                .is_none()
        );
    }
}

fn edit() -> impl Strategy<Value = Edit> {
    let roster = prop::sample::select(vec![
        None,
        Some(Roster::default()),
        Some(held()),
        Some(joining()),
    ]);
    prop_oneof![
        prop::sample::select(vec![
            merging(true.into()),
            merging(false.into()),
            merging("invalid".into()),
            Edit::Class(None)
        ]),
        (
            prop::sample::select(&["class", "class", "typo"][..]),
            any::<bool>()
        )
            .prop_map(|(class, has_parameters)| Edit::Gateway {
                class,
                has_parameters
            }),
        (prop::sample::select(vec![proxy_id(), fleet()]), roster)
            .prop_map(|(id, roster)| Edit::Record(id, roster)),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_history_of_moves_ends_as_a_cold_start_does(edits in prop::collection::vec(edit(), 1..16)) {
        let input = |edit: &Edit| match edit {
            Edit::Record(id, _) => id.to_string(),
            Edit::Class(_) => "the class".into(),
            Edit::Gateway { .. } => "the Gateway".into(),
        };
        let last: BTreeMap<_, _> = edits.iter().map(|edit| (input(edit), edit.clone())).collect();
        let (warm, cold) = (after(edits), after(last.into_values()));
        let state = |model: &Model| {
            let proxies: Vec<_> = model.engine.proxies().map(|proxy| (&proxy.frame, &proxy.attached, proxy.clusters.len())).collect();
            format!("{:?} {proxies:?} {:?}", serving(model), model.engine.ownership(&key("eg")))
        };
        prop_assert_eq!(state(&warm), state(&cold));
    }
}
