//! Whose a Gateway is, and which proxy serves it. Everything else follows this one decision.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    dependencies::Input,
    parameters::{self, Interner},
    reader::Reader,
};
use crate::{
    api::{
        Kind, ObjectKey,
        gateway::{Gateway, GatewayClass},
    },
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

/// A Gateway of ours, and the proxy that it is a member of.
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

impl Ownership {
    pub(super) fn proxies(&self) -> Vec<&ProxyId> {
        match self {
            Self::Ours(member) => member.proxies().collect(),
            Self::Theirs | Self::Gone | Self::Unknown => Vec::new(),
        }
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
        let exists = store
            .undecodable
            .contains_key(&(Kind::Gateway, key.clone()));
        return if exists {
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

    let history = History::of(reader, gateway, records);
    match class {
        Some(class) => Ownership::Ours(place(reader, &history, class, interner)),
        None => match history.last_known_proxy(reader) {
            Some(proxy) => Ownership::Ours(history.member(proxy, Ok(None), None)),
            None => Ownership::Unknown,
        },
    }
}

/// Valid parameters say which proxy a Gateway belongs to. With invalid ones it stays where it is.
fn place(
    reader: &mut Reader,
    history: &History,
    class: &GatewayClass,
    interner: &mut Interner,
) -> Member {
    parameters::need_own(reader, history.gateway);
    let base = match parameters::of_class(reader, class, interner) {
        Ok(base) => base,
        Err(problem) => {
            let proxy = history
                .last_known_proxy(reader)
                .unwrap_or_else(|| history.own_proxy());
            // The field is the class's, not the Gateway's.
            return history.member(
                proxy,
                Err(Problem {
                    cause: None,
                    ..problem
                }),
                None,
            );
        }
    };
    let wanted = if base.settings.spec.merge_gateways {
        history.class_fleet()
    } else {
        history.own_proxy()
    };
    match parameters::of_gateway(reader, history.gateway, base, interner) {
        Ok(layer) => history.member(wanted, Ok(Some(layer.settings.clone())), layer.source()),
        Err(problem) => {
            let proxy = history
                .listed_proxy()
                .unwrap_or_else(|| history.own_proxy());
            history.member(proxy, Err(problem), None)
        }
    }
}

/// What the proxies' records say about one Gateway.
struct History<'a> {
    gateway: &'a Arc<Gateway>,
    records: &'a BTreeMap<ProxyId, Accepted>,
    /// The proxies that serve it.
    holding: Vec<&'a ProxyId>,
    /// The proxies that it is on its way into.
    joining: Vec<&'a ProxyId>,
}

impl<'a> History<'a> {
    fn of(
        reader: &mut Reader,
        gateway: &'a Arc<Gateway>,
        records: &'a BTreeMap<ProxyId, Accepted>,
    ) -> Self {
        let uid = &gateway.meta.uid;
        reader.note(Input::RostersWith(uid));
        let mut history = Self {
            gateway,
            records,
            holding: Vec::new(),
            joining: Vec::new(),
        };
        let own = records.get_key_value(&history.own_proxy());
        // Any fleet may list it, since its class's name may have changed.
        let fleets = records.range(ProxyId::Fleet("".into())..);
        for (id, record) in own.into_iter().chain(fleets) {
            if record.gateways.held.binary_search(uid).is_ok() {
                history.holding.push(id);
            }
            if record.gateways.joining.binary_search(uid).is_ok() {
                history.joining.push(id);
            }
        }
        history
    }

    fn own_proxy(&self) -> ProxyId {
        ProxyId::Gateway(self.gateway.meta.key.clone())
    }

    fn class_fleet(&self) -> ProxyId {
        ProxyId::Fleet(self.gateway.spec.gateway_class_name.as_str().into())
    }

    /// The one that it is joining comes first. A mistake does not call a move off, because clients
    /// may be using the new address already.
    fn listed_proxy(&self) -> Option<ProxyId> {
        self.joining
            .iter()
            .chain(&self.holding)
            .next()
            .map(|id| (*id).clone())
    }

    /// For when the class cannot say where it belongs.
    fn last_known_proxy(&self, reader: &mut Reader) -> Option<ProxyId> {
        let (own, fleet) = (self.own_proxy(), self.class_fleet());
        reader.note(Input::Record(&own));
        reader.note(Input::Record(&fleet));
        if let Some(listed) = self.listed_proxy() {
            Some(listed)
        } else if self
            .records
            .get(&own)
            .is_some_and(|record| *record.owner == *self.gateway.meta.uid)
        {
            Some(own)
        } else if self.records.contains_key(&fleet)
            && self.gateway.spec.infrastructure.parameters_ref.is_none()
        {
            Some(fleet)
        } else {
            None
        }
    }

    fn member(
        &self,
        proxy: ProxyId,
        candidate: Result<Option<Arc<Settings>>, Problem>,
        source: Option<ObjectKey>,
    ) -> Member {
        let leaving = if self.holding.contains(&&proxy) {
            None
        } else {
            self.holding.first().map(|id| (*id).clone())
        };
        Member {
            proxy,
            leaving,
            gateway: self.gateway.clone(),
            candidate,
            source,
        }
    }
}
