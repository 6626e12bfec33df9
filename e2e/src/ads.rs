//! A client of the controller's xDS server.

use std::net::SocketAddr;

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse,
    aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tonic::{
    Streaming,
    transport::{Certificate, Channel, ClientTlsConfig},
};

use crate::{Gateway, World, api, text, uid};

#[derive(Clone)]
pub struct Server {
    address: SocketAddr,
    pub name: String,
    ca: String,
}

pub struct Session {
    pub requests: mpsc::UnboundedSender<DeltaDiscoveryRequest>,
    pub responses: Streaming<DeltaDiscoveryResponse>,
}

impl Server {
    /// One replica, trusted by the CA bundle that `gateway`'s pods have.
    pub fn new(world: &World, controller: &Value, gateway: &Gateway) -> Self {
        let ca = text(&gateway.object("ConfigMap"), &["data", "ca.crt"]).into();
        Self {
            address: SocketAddr::new(
                text(controller, &["status", "podIP"]).parse().unwrap(),
                18000,
            ),
            name: format!("gatewright.{}.svc", world.system),
            ca,
        }
    }

    pub async fn connect(&self, token: &str) -> Result<Session, tonic::Status> {
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&self.ca))
            .domain_name(&self.name);
        let endpoint = Channel::from_shared(format!("https://{}", self.address))
            .unwrap()
            .tls_config(tls)
            .unwrap();
        let channel = endpoint
            .connect()
            .await
            .map_err(|error| tonic::Status::unavailable(format!("{error:?}")))?;
        let (requests, receiver) = mpsc::unbounded_channel();
        let mut request = tonic::Request::new(
            tokio_stream::wrappers::UnboundedReceiverStream::new(receiver),
        );
        if !token.is_empty() {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        let mut client =
            AggregatedDiscoveryServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        Ok(Session {
            requests,
            responses: client
                .delta_aggregated_resources(request)
                .await?
                .into_inner(),
        })
    }
}

impl Session {
    pub fn subscribe(&self, r#type: gatewright::xds::Type, names: Vec<String>) {
        let _ = self.requests.send(DeltaDiscoveryRequest {
            type_url: r#type.url().into(),
            resource_names_subscribe: names,
            ..Default::default()
        });
    }

    /// The next response, acknowledged.
    pub async fn next(&mut self) -> Option<DeltaDiscoveryResponse> {
        let response = self.responses.message().await.ok()??;
        let _ = self.requests.send(DeltaDiscoveryRequest {
            type_url: response.type_url.clone(),
            response_nonce: response.nonce.clone(),
            ..Default::default()
        });
        Some(response)
    }
}

/// A token like the one that the kubelet gives `pod`.
pub fn token(pod: &Value, audience: &str) -> String {
    let url = format!(
        "{}/token",
        api::path(
            "ServiceAccount",
            text(pod, &["metadata", "namespace"]),
            text(pod, &["spec", "serviceAccountName"])
        )
    );
    let spec = json!({ "audiences": [audience], "boundObjectRef": { "apiVersion": "v1", "kind": "Pod", "name": api::name(pod), "uid": uid(pod) } });
    text(
        &api::call("POST", &url, "json", &json!({ "spec": spec })).unwrap(),
        &["status", "token"],
    )
    .into()
}
