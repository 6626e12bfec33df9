//! What is kept of a route that is refused or does not decode: enough for its status to say why,
//! and for its policies to find it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    api::{
        Meta, lenient,
        route::{Route, RouteSpec},
    },
    json::items,
    model::Problem,
};

pub fn of_object(meta: Meta, spec: &Value, problem: &Problem) -> Route {
    let names = items(&spec["rules"]).iter();
    let names = names.filter_map(|rule| rule["name"].as_str().map(Box::from));
    let spec = RouteSpec {
        parent_refs: readable(&spec["parentRefs"]),
        hostnames: readable(&spec["hostnames"]),
        rule_names: names.collect(),
        ..RouteSpec::default()
    };
    stub(meta, spec, problem)
}

pub fn of_route(route: &Route, problem: &Problem) -> Route {
    let names = route.spec.rules.iter().filter_map(|rule| rule.name.clone());
    let spec = RouteSpec {
        parent_refs: route.spec.parent_refs.clone(),
        hostnames: route.spec.hostnames.clone(),
        rule_names: names.chain(route.spec.rule_names.clone()).collect(),
        ..RouteSpec::default()
    };
    stub(route.meta.clone(), spec, problem)
}

fn stub(meta: Meta, mut spec: RouteSpec, problem: &Problem) -> Route {
    spec.undecodable = Some(problem.message.as_str().into());
    Route {
        meta: meta.cut_down(),
        spec,
    }
}

fn readable<T: DeserializeOwned>(list: &Value) -> Box<[T]> {
    lenient::list(list).unwrap_or_default().into()
}
