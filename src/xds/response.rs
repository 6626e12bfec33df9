//! A delta response whose resources are still shared with the configuration.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::service::discovery::v3::{DeltaDiscoveryResponse, Resource},
    google::protobuf::Any,
};
use prost::Message;

use super::resource::Type;
use crate::envoy::Rope;

// The numbers of `DeltaDiscoveryResponse.resources` and `Resource.resource`.
const RESOURCES: u32 = 2;
const CONTENT: u32 = 2;

pub struct Response {
    pub r#type: Type,
    pub nonce: String,
    pub resources: Vec<Named>,
    pub removed: Vec<String>,
}

pub struct Named {
    pub name: Arc<str>,
    pub version: u64,
    pub content: Rope,
}

impl Named {
    pub fn new(name: Arc<str>, content: Rope) -> Self {
        Self {
            name,
            version: content.version(),
            content,
        }
    }

    fn header(&self) -> Resource {
        Resource {
            name: self.name.to_string(),
            version: format!("{:x}", self.version),
            ..Default::default()
        }
    }
}

impl Response {
    fn header(&self) -> DeltaDiscoveryResponse {
        DeltaDiscoveryResponse {
            type_url: self.r#type.url().into(),
            nonce: self.nonce.clone(),
            removed_resources: self.removed.clone(),
            ..Default::default()
        }
    }

    /// With a copy of each resource.
    pub fn to_message(&self) -> DeltaDiscoveryResponse {
        let whole = |resource: &Named| Resource {
            resource: Some(Any {
                type_url: self.r#type.url().into(),
                value: resource.content.to_vec(),
            }),
            ..resource.header()
        };
        DeltaDiscoveryResponse {
            resources: self.resources.iter().map(whole).collect(),
            ..self.header()
        }
    }

    pub fn encode(&self) -> Rope {
        let entry = |resource: &Named| {
            let parts = vec![resource.content.clone()];
            let content = Rope::any(CONTENT, self.r#type.url(), &[], parts);
            Rope::field(RESOURCES, &resource.header().encode_to_vec(), vec![content])
        };
        let entries = self.resources.iter().map(entry).collect();
        Rope::new(self.header().encode_to_vec(), entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_encoding_is_that_of_the_message() {
        let named =
            |text: &str| Named::new(text.into(), Rope::new(text.repeat(99).into(), Vec::new()));
        let response = Response {
            r#type: Type::Routes,
            nonce: "7".into(),
            resources: vec![named("a"), named("bc")],
            removed: vec!["d".into()],
        };
        let decoded = DeltaDiscoveryResponse::decode(&*response.encode().to_vec());
        assert_eq!(decoded, Ok(response.to_message()));
    }
}
