//! How traffic is split between zones.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    api::section,
    features::numbers::{at_most, in_range},
    field_error::{FieldError, require},
    model::{LocalPreference, Zones},
};

const LEAST_ENDPOINTS: usize = 6;
const MAX_ZONES: usize = 128;
/// A zone is a label's value.
const MAX_NAME: usize = 63;
/// Envoy rejects a sum past 32 bits, and zones that are not listed add to it.
const MAX_TOTAL_WEIGHT: u64 = 1 << 31;

section! {
    /// Splits traffic by the zones of endpoints.
    ZoneAware {
        prefer_local: Option<PreferLocal>,
        /// A zone that is not listed weighs 1. Ignored beside preferLocal.
        weighted_zones: Vec<WeightedZone>,
    }
}

section! {
    /// Keeps traffic in the proxy's zone, as far as that loads endpoints evenly.
    PreferLocal {
        force: Option<Force>,
        /// With fewer endpoints in all, zones are ignored. Default: 6.
        min_endpoints_threshold: Option<usize>,
        /// The percentage of requests that it applies to. Default: 100.
        #[schemars(range(max = 100))]
        percentage_enabled: Option<u32>,
    }
}

section! {
    /// Keeps all traffic there, even if that loads endpoints unevenly.
    Force {
        /// With fewer endpoints in the zone, it does not. Default: 1.
        min_endpoints_in_zone_threshold: Option<usize>,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct WeightedZone {
    /// As in the label topology.kubernetes.io/zone.
    zone: String,
    /// Its share, against the other zones' weights. 0 is none.
    weight: u32,
}

impl ZoneAware {
    pub fn compile(&self) -> Result<Zones, FieldError> {
        if let Some(local) = &self.prefer_local {
            Ok(Zones::PreferLocal(local.compile()?))
        } else if self.weighted_zones.is_empty() {
            Ok(Zones::Ignored)
        } else {
            Ok(Zones::Weighted(Arc::new(self.weights()?)))
        }
    }

    fn weights(&self) -> Result<BTreeMap<String, u32>, FieldError> {
        let zones = &self.weighted_zones;
        at_most("weightedZones", zones.len(), MAX_ZONES, "items")?;
        let mut weights = BTreeMap::new();
        for (index, WeightedZone { zone, weight }) in zones.iter().enumerate() {
            let field = format!("weightedZones[{index}].zone");
            at_most(&field, zone.len(), MAX_NAME, "bytes")?;
            let is_new = weights.insert(zone.clone(), *weight).is_none();
            require(is_new, &field, "is listed twice")?;
        }
        let total: u64 = weights.values().copied().map(u64::from).sum();
        require(
            total <= MAX_TOTAL_WEIGHT,
            "weightedZones",
            &format!("the weights add up to more than {MAX_TOTAL_WEIGHT}"),
        )?;
        Ok(weights)
    }
}

impl PreferLocal {
    fn compile(&self) -> Result<LocalPreference, FieldError> {
        let percentage = in_range(
            "preferLocal.percentageEnabled",
            self.percentage_enabled,
            0..=100,
        )?;
        let forced_from = |force: &Force| force.min_endpoints_in_zone_threshold.unwrap_or(1);
        Ok(LocalPreference {
            least_endpoints: self.min_endpoints_threshold.unwrap_or(LEAST_ENDPOINTS),
            forced_from: self.force.as_ref().map(forced_from),
            percentage: percentage.unwrap_or(100),
        })
    }
}
