//! Whether a route's traffic goes to a Service's pods or to its cluster IP.

use crate::{
    api::{Kind, section},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        /// Endpoint sends to pods; Service sends to the cluster IP. Default: the EnvoyProxy's.
        routing_type: Option<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["routingType"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let discovery = &mut output.cluster.settings.discovery;
        discovery.routes_to_cluster_ip = match self.routing_type.as_deref() {
            None => None,
            Some("Service") => Some(true),
            Some("Endpoint") => Some(false),
            Some(_) => {
                return Err(FieldError::new(
                    "routingType",
                    "must be Endpoint or Service",
                ));
            }
        };
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "routingType": "Service" })
    }
}
