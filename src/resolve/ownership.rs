//! Whose a Gateway is, and which proxy serves it. Everything else follows this one decision.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    dependencies::Input,
    parameters::{
        Interner, {self},
    },
    reader::Reader,
};
use crate::{
    api::{Kind, ObjectKey, gateway::Gateway},
    model::{Problem, ProxyId, Roster, Settings},
};

/// What a proxy's record says.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub owner: String,
    pub settings: Option<Arc<Settings>>,
    pub gateways: Roster,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// We serve it. That includes a Gateway that we served before its class went missing.
    Ours(Member),
    /// Its class names another controller.
    Theirs,
    /// It does not exist.
    Gone,
    /// We cannot tell, or it is out of this instance's scope: touch nothing.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub proxy: ProxyId,
    /// The proxy that serves it until `proxy` can.
    pub leaving: Option<ProxyId>,
    pub gateway: Arc<Gateway>,
    /// `Ok(None)` while the class is missing.
    pub candidate: Result<Option<Arc<Settings>>, Problem>,
    /// The EnvoyProxy that has the last word.
    pub source: Option<ObjectKey>,
}

impl Member {
    /// The first is the one that its status is about.
    pub fn proxies(&self) -> impl Iterator<Item = &ProxyId> {
        self.leaving.iter().chain([&self.proxy])
    }
}

pub fn decide(
    reader: &mut Reader,
    key: &ObjectKey,
    records: &BTreeMap<ProxyId, Accepted>,
    interner: &mut Interner,
) -> Ownership {
    let store = reader.store;
    if !reader.installation.serves(key) {
        return Ownership::Unknown;
    }
    let Some(gateway) = store.gateways.get(key) else {
        return if store
            .undecodable
            .contains_key(&(Kind::Gateway, key.clone()))
        {
            Ownership::Unknown
        } else {
            Ownership::Gone
        };
    };
    let class_key = ObjectKey::global(&gateway.spec.gateway_class_name);
    reader.note(Input::Object(Kind::GatewayClass, &class_key));
    let class = store.classes.get(&class_key);
    if class.is_some_and(|class| class.spec.controller_name != reader.installation.controller_name)
    {
        return Ownership::Theirs;
    }

    let (own, fleet) = (
        ProxyId::Gateway(key.clone()),
        ProxyId::Fleet(class_key.name),
    );
    let uid = &gateway.meta.uid;
    reader.note(Input::RostersWith(uid));
    // Any fleet may list it, since its class's name may have changed.
    let naming = |list: fn(&Roster) -> &[Box<str>]| -> Vec<_> {
        let candidates = records
            .get_key_value(&own)
            .into_iter()
            .chain(records.range(ProxyId::Fleet("".into())..));
        candidates
            .filter(|(_, record)| list(&record.gateways).binary_search(uid).is_ok())
            .map(|(id, _)| id.clone())
            .collect()
    };
    let holders = naming(|roster| &roster.held);
    // A mistake does not call a move off: clients may be using the new address already.
    let so_far = naming(|roster| &roster.joining)
        .into_iter()
        .chain(holders.clone())
        .next();
    // For when the class cannot say where it belongs.
    let recorded = |reader: &mut Reader| {
        reader.note(Input::Record(&own));
        reader.note(Input::Record(&fleet));
        let has_own = records
            .get(&own)
            .is_some_and(|record| *record.owner == **uid);
        let may_join =
            records.contains_key(&fleet) && gateway.spec.infrastructure.parameters_ref.is_none();
        so_far
            .clone()
            .or(has_own.then(|| own.clone()))
            .or(may_join.then(|| fleet.clone()))
    };
    let member = |proxy, candidate, source| {
        let leaving = holders
            .first()
            .filter(|_| !holders.contains(&proxy))
            .cloned();
        Ownership::Ours(Member {
            proxy,
            leaving,
            gateway: gateway.clone(),
            candidate,
            source,
        })
    };
    let Some(class) = class else {
        return recorded(reader).map_or(Ownership::Unknown, |proxy| member(proxy, Ok(None), None));
    };
    let base = match parameters::of_class(reader, class, interner) {
        Ok(base) => base,
        Err(problem) => return member(recorded(reader).unwrap_or(own), Err(problem), None),
    };
    let merges = base.settings.spec.merge_gateways;
    match parameters::of_gateway(reader, gateway, base, interner) {
        Ok(layer) => member(
            if merges { fleet } else { own },
            Ok(Some(layer.settings)),
            layer.source,
        ),
        Err(problem) => member(so_far.unwrap_or(own), Err(problem), None),
    }
}
