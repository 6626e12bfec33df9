//! Envoy Gateway's layout of listeners and route tables, which patches count positions in. What
//! only Gatewright has is taken out before a patch, and put back after it.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::{
        config::{
            listener::v3::{Filter, FilterChain, Listener, filter::ConfigType},
            route::v3::{Route, RouteConfiguration, RouteMatch, VirtualHost, route::Action},
        },
        extensions::filters::network::http_connection_manager::v3::{
            HttpConnectionManager, http_connection_manager::RouteSpecifier,
        },
    },
    google::protobuf::Any,
};
use http::StatusCode;
use prost::{Message, Name};
use serde_json::Value;

use super::names::{self, Names};
use crate::{
    envoy::{Rope, any, encode},
    json::items,
    model::{Frame, ports::Protocol},
    xds::{chain, filter_row, resource::Type, routes, tables::Tables},
};

pub struct Layout<'a> {
    pub frame: &'a Frame,
    pub names: &'a Names,
    pub tables: &'a Tables,
    /// No patch has laid the resource out yet.
    pub is_ours: bool,
}

/// Of a route table.
#[derive(Default)]
pub struct Hidden {
    /// Those that have no route of a user's.
    hosts: Vec<VirtualHost>,
    /// The routes that answer 421 ahead of the others, by their virtual host's domains.
    first_routes: BTreeMap<Vec<String>, Vec<Route>>,
}

/// For bytes that we have encoded from this type.
fn decode<M: Message + Default>(bytes: &[u8]) -> M {
    M::decode(bytes).unwrap_or_default()
}

impl Layout<'_> {
    pub fn show(&self, r#type: Type, name: &str, bytes: Vec<u8>) -> (Vec<u8>, Hidden) {
        match r#type {
            Type::Listener => (self.show_listener(name, decode(&bytes)), Hidden::default()),
            Type::Routes => self.show_table(name, decode(&bytes)),
            _ => (bytes, Hidden::default()),
        }
    }

    pub fn restore(
        &self,
        r#type: Type,
        bytes: Vec<u8>,
        hidden: Hidden,
    ) -> Result<Vec<u8>, &'static str> {
        match r#type {
            Type::Listener => Ok(self.restore_listener(decode(&bytes))),
            Type::Routes => restore_table(decode(&bytes), hidden),
            _ => Ok(bytes),
        }
    }

    fn show_listener(&self, name: &str, mut listener: Listener) -> Vec<u8> {
        for chain in chains(&mut listener) {
            chain.filters.retain(|filter| !is_marker(filter));
        }
        let socket = self.names.socket_of(name).filter(|_| self.is_ours);
        let on_port = socket
            .into_iter()
            .flat_map(|it| self.frame.listeners_on(it));
        for own in on_port.filter(|own| own.is_serving() && own.speaks_http()) {
            let name = names::of_chain(self.frame, own);
            if own.protocol == Some(Protocol::Http) {
                let only = listener.filter_chains.pop();
                listener.default_filter_chain = only.map(|chain| FilterChain { name, ..chain });
                break;
            }
            let mut all = listener.filter_chains.iter_mut();
            if let Some(chain) = all.find(|chain| chain.name == own.host()) {
                chain.name = name;
            }
        }
        listener.encode_to_vec()
    }

    /// A chain is marked only with the filters that it still has, so a patch that removes one closes
    /// the routes that need it.
    fn restore_listener(&self, mut listener: Listener) -> Vec<u8> {
        for chain in chains(&mut listener) {
            let Some(manager) = chain.filters.iter().find_map(manager) else {
                continue;
            };
            let is_there = |name| manager.http_filters.iter().any(|it| it.name == name);
            let row = self.frame.filter_row.iter();
            if let Some(marker) = filter_row::marker(row.filter(|it| is_there(it.name))) {
                let marker = Filter {
                    name: chain::MARKER.into(),
                    config_type: Some(ConfigType::TypedConfig(any(&marker))),
                };
                chain.filters.insert(0, marker);
            }
        }
        encode(&listener)
    }

    fn show_table(&self, name: &str, mut table: RouteConfiguration) -> (Vec<u8>, Hidden) {
        let mut hidden = Hidden::default();
        for mut host in std::mem::take(&mut table.virtual_hosts) {
            let first = host.routes.iter().take_while(|it| is_misdirection(it));
            let first = first.count();
            if first == host.routes.len() {
                hidden.hosts.push(host);
                continue;
            }
            let first = host.routes.drain(..first).collect();
            hidden.first_routes.insert(host.domains.clone(), first);
            host.routes
                .dedup_by(|later, earlier| refusal_of(earlier).as_ref() == Some(later));
            table.virtual_hosts.push(host);
        }
        if self.is_ours {
            let order = self.tables.hostnames_by_first_route(self.frame, name);
            let position = |host: &VirtualHost| order.get(host.domains[0].as_str()).copied();
            table.virtual_hosts.sort_by_key(position);
        }
        (table.encode_to_vec(), hidden)
    }
}

fn restore_table(
    mut table: RouteConfiguration,
    mut hidden: Hidden,
) -> Result<Vec<u8>, &'static str> {
    for host in &mut table.virtual_hosts {
        // An `add` has made these on its way to a route that has yet to come. If Envoy were to reject
        // them, the policy would stay aside after that.
        if host.domains.is_empty() || host.routes.iter().any(|it| it.r#match.is_none()) {
            return Err("it would leave a virtual host with no domains, or a route with no match");
        }
        let mut all = hidden
            .first_routes
            .remove(&host.domains)
            .unwrap_or_default();
        for route in std::mem::take(&mut host.routes) {
            let refusal = refusal_of(&route);
            all.push(route);
            all.extend(refusal);
        }
        host.routes = all;
    }
    // The patch may have given one of these a virtual host of its own.
    for host in hidden.hosts {
        let mut taken = table.virtual_hosts.iter().flat_map(|it| &it.domains);
        if !taken.any(|domain| host.domains.contains(domain)) {
            table.virtual_hosts.push(host);
        }
    }
    Ok(encode(&table))
}

fn is_misdirection(route: &Route) -> bool {
    let status = u32::from(StatusCode::MISDIRECTED_REQUEST.as_u16());
    route.name.is_empty()
        && matches!(&route.action, Some(Action::DirectResponse(it)) if it.status == status)
}

/// What follows a protected route, for connections that lack its filters.
fn refusal_of(route: &Route) -> Option<Route> {
    let r#match = route.r#match.as_ref()?;
    let (marks, others): (Vec<_>, _) =
        (r#match.filter_state.iter().cloned()).partition(|it| it.key == filter_row::MARK);
    let unmarked = || RouteMatch {
        filter_state: others,
        ..r#match.clone()
    };
    (!marks.is_empty()).then(|| Route {
        name: route.name.clone(),
        ..routes::answering(unmarked(), StatusCode::INTERNAL_SERVER_ERROR)
    })
}

fn chains(listener: &mut Listener) -> impl Iterator<Item = &mut FilterChain> {
    let listed = listener.filter_chains.iter_mut();
    listed.chain(&mut listener.default_filter_chain)
}

fn config(filter: &Filter) -> Option<&Any> {
    match filter.config_type.as_ref()? {
        ConfigType::TypedConfig(config) => Some(config),
        ConfigType::ConfigDiscovery(_) => None,
    }
}

fn is_marker(filter: &Filter) -> bool {
    filter.name == chain::MARKER && config(filter).is_some_and(filter_row::is_marker)
}

fn manager(filter: &Filter) -> Option<HttpConnectionManager> {
    let config = config(filter)?;
    let is_manager = config
        .type_url
        .ends_with(&HttpConnectionManager::full_name());
    is_manager.then(|| decode(&config.value))
}

/// The route tables that a listener asks for.
pub fn tables_of(listener: &Rope) -> Vec<String> {
    let mut listener: Listener = decode(&listener.to_vec());
    let managers = chains(&mut listener).filter_map(|it| it.filters.iter().find_map(manager));
    let table = |manager: HttpConnectionManager| match manager.route_specifier? {
        RouteSpecifier::Rds(table) => Some(table.route_config_name),
        _ => None,
    };
    managers.filter_map(table).collect()
}

/// Envoy Gateway has no filter that no route uses, so a position in `http_filters` counts only
/// those that are on for all routes. An insertion at 0 comes first, and none comes after the router.
pub fn filter_pointer(listener: &Value, pointer: &str, inserts: bool) -> String {
    const LIST: &str = "/http_filters/";
    let translated = || {
        let (manager, rest) = pointer.split_once(LIST)?;
        let (position, inside) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let filters = items(&listener.pointer(manager)?["http_filters"]);
        let is_counted = |at: &usize| filters[*at]["disabled"] != true;
        let counted: Vec<_> = (0..filters.len()).filter(is_counted).collect();
        let inserts = inserts && inside.is_empty();
        let position = match position.strip_prefix('-') {
            None => position.parse().ok()?,
            Some("") => counted.len(),
            Some(back) => (counted.len() + usize::from(inserts)).saturating_sub(back.parse().ok()?),
        };
        let at = match counted.get(position) {
            _ if inserts && position == 0 => 0,
            Some(at) => *at,
            None if inserts => filters.len().checked_sub(1)?,
            None => filters.len(),
        };
        Some(format!("{manager}{LIST}{at}{inside}"))
    };
    translated().unwrap_or_else(|| pointer.into())
}
