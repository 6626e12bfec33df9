//! Whose a Gateway is, and which proxy serves it. Everything else follows this one decision.

use std::{collections::HashMap, sync::Arc};

use super::{
    dependencies::Input,
    parameters::{self, Interner},
    reader::Reader,
};
use crate::{
    api::{Kind, ObjectKey, gateway::Gateway},
    model::{Problem, ProxyId, Settings},
};

/// What a proxy's record says.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub owner: String,
    pub settings: Option<Arc<Settings>>,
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
    pub gateway: Arc<Gateway>,
    /// `Ok(None)` while the class is missing.
    pub candidate: Result<Option<Arc<Settings>>, Problem>,
    /// The EnvoyProxy that has the last word.
    pub source: Option<ObjectKey>,
}

pub fn decide(reader: &mut Reader, key: &ObjectKey, records: &HashMap<ProxyId, Accepted>, interner: &mut Interner) -> Ownership {
    let store = reader.store;
    if !reader.installation.serves(key) {
        return Ownership::Unknown;
    }
    let Some(gateway) = store.gateways.get(key) else {
        return if store.undecodable.contains_key(&(Kind::Gateway, key.clone())) { Ownership::Unknown } else { Ownership::Gone };
    };
    let class_key = ObjectKey::global(&gateway.spec.gateway_class_name);
    reader.note(Input::Object(Kind::GatewayClass, &class_key));
    let class = store.classes.get(&class_key);
    if class.is_some_and(|class| class.spec.controller_name != reader.installation.controller_name) {
        return Ownership::Theirs;
    }

    let (own, fleet) = (ProxyId::Gateway(key.clone()), ProxyId::Fleet(class_key.name));
    let recorded = |reader: &mut Reader| {
        reader.note(Input::Record(&own));
        reader.note(Input::Record(&fleet));
        let has_own = records.get(&own).is_some_and(|record| *record.owner == *gateway.meta.uid);
        if has_own { Some(own.clone()) } else { records.contains_key(&fleet).then(|| fleet.clone()) }
    };
    let member = |proxy, candidate, source| Ownership::Ours(Member { proxy, gateway: gateway.clone(), candidate, source });
    let Some(class) = class else {
        return recorded(reader).map_or(Ownership::Unknown, |proxy| member(proxy, Ok(None), None));
    };
    let base = match parameters::of_class(reader, class, interner) {
        Ok(base) => base,
        Err(problem) => return member(recorded(reader).unwrap_or(own), Err(problem), None),
    };
    let proxy = if base.settings.spec.merge_gateways { fleet } else { own };
    match parameters::of_gateway(reader, gateway, base, interner) {
        Ok(layer) => member(proxy, Ok(Some(layer.settings)), layer.source),
        Err(problem) => member(proxy, Err(problem), None),
    }
}
