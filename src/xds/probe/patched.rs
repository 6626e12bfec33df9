//! A patched resource, as a probe that cannot serve.

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            Cluster,
            cluster::{ClusterDiscoveryType, DiscoveryType},
        },
        core::v3::{address::Address, socket_address::Protocol},
        endpoint::v3::ClusterLoadAssignment,
        listener::v3::{FilterChain, Listener},
        route::v3::RouteConfiguration,
    },
    extensions::{
        filters::network::http_connection_manager::v3::{
            HttpConnectionManager, http_connection_manager::RouteSpecifier,
        },
        transport_sockets::tls::v3::{
            CommonTlsContext, Secret, common_tls_context::ValidationContextType, secret,
        },
    },
};
use prost::Message;

use super::{NAME, Prober, Sample};
use crate::{
    envoy::{encode, flag},
    model::{ListenerEffects, Upstream},
    xds::{
        chain, connection_manager,
        patches::Step,
        resource::{Phase, Type},
    },
};

fn decode<M: Message + Default>(step: &Step) -> M {
    M::decode(&*step.result.to_vec()).unwrap_or_default()
}

impl Prober {
    /// What cannot be probed gives a sample that passes.
    pub(super) fn patched(&self, step: &Step) -> Sample {
        match step.r#type {
            Type::Listener => listener(decode(step)),
            Type::Routes => table(decode(step)),
            Type::Cluster => cluster(decode(step)),
            Type::Endpoints => self.endpoints(decode(step)),
            Type::Secret | Type::Filter => self.secret(decode(step)),
        }
    }

    fn endpoints(&self, endpoints: ClusterLoadAssignment) -> Sample {
        let mut sample = self.cluster(Upstream::default(), None);
        if let Sample::Cluster(cluster) = &mut sample {
            cluster.load_assignment = Some(endpoints);
        }
        sample
    }

    fn secret(&self, secret: Secret) -> Sample {
        let mut context = CommonTlsContext::default();
        match secret.r#type {
            Some(secret::Type::TlsCertificate(pair)) => context.tls_certificates.push(pair),
            Some(secret::Type::ValidationContext(roots)) => {
                let roots = ValidationContextType::ValidationContext(roots);
                context.validation_context_type = Some(roots);
            }
            _ => {}
        }
        self.cluster_with(context)
    }
}

fn listener(mut listener: Listener) -> Sample {
    let address = listener.address.take().and_then(|it| it.address);
    let is_over_tcp =
        matches!(address, Some(Address::SocketAddress(it)) if it.protocol() == Protocol::Tcp);
    if !is_over_tcp {
        listener = Listener::default();
    }
    listener.name.clear();
    listener.additional_addresses.clear();
    listener.bind_to_port = None;
    // Envoy builds the default chain last, after the one that ends the probe.
    let default = listener.default_filter_chain.take().unwrap_or_default();
    Sample::Chain {
        port: encode(&listener),
        start: Box::new(default),
        filters: Vec::new(),
    }
}

fn table(mut table: RouteConfiguration) -> Sample {
    table.validate_clusters = flag(false);
    let manager = HttpConnectionManager {
        stat_prefix: NAME.into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(table)),
        ..connection_manager::settings(&ListenerEffects::default(), Vec::new(), Phase::Serving)
    };
    let filter = chain::http_manager(&manager, Vec::new());
    Sample::chain(FilterChain::default(), vec![filter])
}

/// It has no endpoints to wait for.
fn cluster(mut cluster: Cluster) -> Sample {
    if cluster.eds_cluster_config.take().is_some() {
        let fixed = ClusterDiscoveryType::Type(DiscoveryType::Static.into());
        cluster.cluster_discovery_type = Some(fixed);
    }
    Sample::Cluster(Box::new(cluster))
}
