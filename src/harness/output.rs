//! A proxy's configuration, decoded again.

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::Cluster,
            core::v3::TypedExtensionConfig,
            listener::v3::{Listener, filter::ConfigType},
            route::v3::{
                Route, RouteAction, RouteConfiguration, route, route_action::ClusterSpecifier,
            },
        },
        extensions::{
            filters::network::{
                http_connection_manager::v3::HttpConnectionManager, tcp_proxy::v3::TcpProxy,
            },
            transport_sockets::tls::v3::Secret,
        },
    },
    google::protobuf::Any,
};
use prost::{Message, Name};

use crate::xds::{Config, Type};

pub struct Envoy {
    pub clusters: Vec<Cluster>,
    pub secrets: Vec<Secret>,
    pub filters: Vec<TypedExtensionConfig>,
    pub listeners: Vec<Listener>,
    pub tables: Vec<RouteConfiguration>,
}

pub fn unpack<M: Message + Name + Default>(any: &Any) -> M {
    assert_eq!(any.type_url, M::type_url());
    M::decode(&*any.value).unwrap()
}

fn all<M: Message + Default>(config: &Config, r#type: Type) -> Vec<M> {
    let decode = |name: &str| M::decode(&*config.bytes(r#type, false, name).unwrap()).unwrap();
    config
        .versions(r#type, false)
        .map(|(name, _)| decode(name))
        .collect()
}

impl Envoy {
    pub(super) fn of(config: &Config) -> Self {
        Self {
            clusters: all(config, Type::Cluster),
            secrets: all(config, Type::Secret),
            filters: all(config, Type::Filter),
            listeners: all(config, Type::Listener),
            tables: all(config, Type::Routes),
        }
    }

    /// By the Gateway's port.
    pub fn listener(&self, port: u16) -> Listener {
        let bound = if port < 1024 { port + 10000 } else { port };
        self.listeners
            .iter()
            .find(|listener| listener.name == format!("tcp/0.0.0.0/{bound}"))
            .unwrap()
            .clone()
    }

    pub fn manager(&self, port: u16) -> HttpConnectionManager {
        self.last_filter(port)
    }

    pub fn tcp_proxy(&self) -> TcpProxy {
        self.last_filter(9000)
    }

    fn last_filter<M: Message + Name + Default>(&self, port: u16) -> M {
        match &self.listener(port).filter_chains[0]
            .filters
            .last()
            .unwrap()
            .config_type
        {
            Some(ConfigType::TypedConfig(config)) => unpack(config),
            other => panic!("{other:?}"),
        }
    }

    /// The configuration of a shared filter in the row.
    pub fn filter<M: Message + Name + Default>(&self, name: &str) -> M {
        unpack(
            self.filters
                .iter()
                .find(|filter| filter.name == name)
                .unwrap()
                .typed_config
                .as_ref()
                .unwrap(),
        )
    }

    /// What an HTTPRoute became on port 80.
    pub fn routes(&self, name: &str) -> Vec<Route> {
        let table = self
            .tables
            .iter()
            .find(|table| table.name == "http/80")
            .unwrap();
        let routes = table.virtual_hosts.iter().flat_map(|host| &host.routes);
        routes
            .filter(|route| {
                route.name.ends_with(&format!("/{name}"))
                    || route.name.contains(&format!("/{name}/rule/"))
            })
            .cloned()
            .collect()
    }

    pub fn action(&self, route: &str) -> RouteAction {
        match self.routes(route).remove(0).action {
            Some(route::Action::Route(action)) => action,
            other => panic!("{other:?}"),
        }
    }

    pub fn cluster_of(&self, route: &str) -> &Cluster {
        let Some(ClusterSpecifier::Cluster(name)) = self.action(route).cluster_specifier else {
            panic!("not one cluster")
        };
        self.cluster(&name)
    }

    pub fn cluster(&self, name: &str) -> &Cluster {
        self.clusters
            .iter()
            .find(|cluster| cluster.name == name)
            .unwrap()
    }

    /// Whether an HTTPRoute only answers 500.
    pub fn is_closed(&self, route: &str) -> bool {
        let routes = self.routes(route);
        let refuses = |route: &Route| matches!(&route.action, Some(route::Action::DirectResponse(answer)) if answer.status == 500);
        !routes.is_empty() && routes.iter().all(refuses)
    }
}
