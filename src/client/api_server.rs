//! Where the API server is, so that tenants cannot have the controller call it.

use std::net::{IpAddr, SocketAddr};

use kube::api::GetParams;
use serde_json::Value;

use super::{error::Result, gate::Client};
use crate::{
    api::{Kind, backend::EndpointSlice},
    json::items,
};

pub(crate) struct ApiServer {
    /// The addresses of its Service.
    pub service: Vec<IpAddr>,
    pub endpoints: Vec<SocketAddr>,
}

impl Client {
    pub(crate) async fn api_server(&self) -> Result<ApiServer> {
        let read = async |kind| -> Result<Value> {
            let collection = self.collection(kind, "default")?;
            self.send(collection.get("kubernetes", &GetParams::default())?)
                .await
        };
        let service = read(Kind::Service).await?;
        let slice = EndpointSlice::of(&read(Kind::EndpointSlice).await?);
        let service = items(&service["spec"]["clusterIPs"]).iter();
        let mut endpoints = Vec::new();
        for (address, _) in &slice.endpoints {
            endpoints.extend(
                slice
                    .ports
                    .iter()
                    .map(|port| SocketAddr::new(*address, port.port)),
            );
        }
        Ok(ApiServer {
            service: service
                .filter_map(|address| address.as_str()?.parse().ok())
                .collect(),
            endpoints,
        })
    }
}
