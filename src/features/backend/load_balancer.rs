//! Which endpoint gets a request or a connection.

#[path = "load_balancer/hash.rs"]
mod hash;
#[cfg(test)]
#[path = "load_balancer/tests.rs"]
mod tests;
#[path = "load_balancer/utilization.rs"]
mod utilization;
#[path = "load_balancer/zones.rs"]
mod zones;

use envoy_types::pb::envoy::{
    config::cluster::v3::{LoadBalancingPolicy, load_balancing_policy::Policy},
    extensions::load_balancing_policies::{
        common::v3::SlowStartConfig,
        least_request::v3::LeastRequest,
        override_host::v3::{OverrideHost, override_host::OverrideHostSource},
        random::v3::Random,
        round_robin::v3::RoundRobin,
        wrr_locality::v3::WrrLocality,
    },
};
use prost::{Message, Name};

use envoy_types::pb::envoy::extensions::load_balancing_policies::common::v3::{
    LocalityLbConfig,
    locality_lb_config::{LocalityConfigSpecifier, LocalityWeightedLbConfig},
};

use self::{hash::ConsistentHash, utilization::Utilization, zones::ZoneAware};
use crate::{
    api::{Kind, choice, section},
    envoy::{Encoded, extension},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        text::{check_header_name, envoy_duration},
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const MAX_OVERRIDE_SOURCES: usize = 10;
const MAX_HEADER_NAME: usize = 256;

section! {
    Fields {
        load_balancer: Option<LoadBalancer>,
    }
}

section! {
    /// How an endpoint is picked.
    LoadBalancer {
        /// Default: LeastRequest, which DynamicModule also gives.
        r#type: Method,
        consistent_hash: ConsistentHash,
        backend_utilization: Utilization,
        endpoint_override: Option<EndpointOverride>,
        slow_start: Option<SlowStart>,
        zone_aware: ZoneAware,
    }
}

choice!(Method: LeastRequest | RoundRobin | Random | ConsistentHash | BackendUtilization | DynamicModule);

section! {
    /// Raises a new endpoint's share gradually. Not for Random and ConsistentHash.
    SlowStart {
        /// Time until it has its full share.
        window: Option<String>,
    }
}

section! {
    /// Lets a request name one of the backend's endpoints. Any other address is ignored.
    EndpointOverride {
        /// Where to look, in order.
        #[schemars(length(min = 1, max = 10))]
        extract_from: Vec<OverrideSource>,
    }
}

section! {
    OverrideSource {
        /// A header with IP:PORT, or several of them with commas between.
        header: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["loadBalancer"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.load_balancer else {
            return Ok(());
        };
        spec.compile(context, output)
            .map_err(|error| error.within("loadBalancer"))
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "loadBalancer": {
            "type": "ConsistentHash",
            "consistentHash": {
                "type": "Cookie",
                "cookie": { "name": "pod", "ttl": "1m", "attributes": { "SameSite": "Strict", "Secure": "" } },
                "tableSize": 251,
            },
            "endpointOverride": { "extractFrom": [{ "header": "x-endpoint" }] },
            "zoneAware": { "weightedZones": [{ "zone": "a", "weight": 3 }] },
        } })
    }
}

impl LoadBalancer {
    /// A merge can leave the settings of another type than the chosen one. They are ignored.
    fn compile(mut self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        match self.r#type {
            Method::ConsistentHash | Method::BackendUtilization => {
                self.zone_aware.prefer_local = None;
            }
            Method::DynamicModule => {
                let message = "DynamicModule is not implemented, so LeastRequest is used";
                context.warn(FieldError::new("loadBalancer.type", message));
            }
            Method::LeastRequest | Method::RoundRobin | Method::Random => {}
        }
        let zones = self.zone_aware.compile();
        output.cluster.settings.balancing.zones =
            zones.map_err(|error| error.within("zoneAware"))?;
        let mut policy = self.picking(output)?;
        if let Some(spec) = &self.endpoint_override {
            let overriding = spec.over(policy);
            policy = overriding.map_err(|error| error.within("endpointOverride.extractFrom"))?;
        }
        output.cluster.settings.balancing.policy = Encoded::of(&policy);
        Ok(())
    }

    /// Each type honours localities' weights, which may be those of a rule's backends.
    fn picking(&self, output: &mut Output) -> Result<LoadBalancingPolicy, FieldError> {
        let window = self.slow_start.as_ref();
        let window = window.and_then(|start| start.window.as_deref());
        let slow_start_config =
            envoy_duration("slowStart.window", window)?.map(|window| SlowStartConfig {
                slow_start_window: Some(window),
                ..Default::default()
            });
        let by_weight =
            LocalityConfigSpecifier::LocalityWeightedLbConfig(LocalityWeightedLbConfig {});
        let locality_lb_config = Some(LocalityLbConfig {
            locality_config_specifier: Some(by_weight),
        });
        Ok(match self.r#type {
            Method::Random => policy("random", &Random { locality_lb_config }),
            Method::RoundRobin => {
                let config = RoundRobin {
                    slow_start_config,
                    locality_lb_config,
                };
                policy("round_robin", &config)
            }
            Method::ConsistentHash => {
                let maglev = self.consistent_hash.compile(output);
                policy(
                    "maglev",
                    &maglev.map_err(|error| error.within("consistentHash"))?,
                )
            }
            Method::BackendUtilization => {
                let weighted = self.backend_utilization.compile(slow_start_config, output);
                let weighted = weighted.map_err(|error| error.within("backendUtilization"))?;
                let inner = policy("client_side_weighted_round_robin", &weighted);
                let by_locality = WrrLocality {
                    endpoint_picking_policy: Some(inner),
                };
                policy("wrr_locality", &by_locality)
            }
            Method::LeastRequest | Method::DynamicModule => {
                let config = LeastRequest {
                    slow_start_config,
                    locality_lb_config,
                    ..Default::default()
                };
                policy("least_request", &config)
            }
        })
    }
}

impl EndpointOverride {
    /// Envoy looks the address up among the cluster's endpoints, so it can lead nowhere else.
    fn over(&self, fallback: LoadBalancingPolicy) -> Result<LoadBalancingPolicy, FieldError> {
        require(!self.extract_from.is_empty(), "", "required")?;
        at_most("", self.extract_from.len(), MAX_OVERRIDE_SOURCES, "items")?;
        let mut sources = Vec::new();
        for (index, OverrideSource { header }) in self.extract_from.iter().enumerate() {
            let field = format!("[{index}].header");
            at_most(&field, header.len(), MAX_HEADER_NAME, "bytes")?;
            check_header_name(&field, header)?;
            sources.push(OverrideHostSource {
                header: header.clone(),
                metadata: None,
            });
        }
        let config = OverrideHost {
            override_host_sources: sources,
            fallback_policy: Some(fallback),
            ..Default::default()
        };
        Ok(policy("override_host", &config))
    }
}

fn policy<M: Message + Name + Default>(name: &str, config: &M) -> LoadBalancingPolicy {
    let name = format!("envoy.load_balancing_policies.{name}");
    LoadBalancingPolicy {
        policies: vec![Policy {
            typed_extension_config: Some(extension(&name, config)),
        }],
    }
}
