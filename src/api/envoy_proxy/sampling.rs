//! What decides whether a request is traced. The types are text, since the first release took any.

use crate::api::{route::Fraction, section};

section! {
    /// Envoy's x-request-id.
    RequestId {
        /// PackAndSample (default), Pack, Sample or Disable. Pack writes the decision to trace into the ID, and Sample takes it from the ID. Without Sample, Envoy ignores the sampling rates.
        tracing: String,
    }
}

pub struct IdUse {
    pub packs: bool,
    pub samples: bool,
}

impl RequestId {
    /// `None` for an unknown value.
    pub(crate) fn id_use(&self) -> Option<IdUse> {
        let (packs, samples) = match self.tracing.as_str() {
            "" | "PackAndSample" => (true, true),
            "Pack" => (true, false),
            "Sample" => (false, true),
            "Disable" => (false, false),
            _ => return None,
        };
        Some(IdUse { packs, samples })
    }
}

section! {
    /// Decides which traces are exported, instead of samplingRate and samplingFraction.
    Sampler {
        /// AlwaysOn (default), AlwaysOff or TraceIdRatio. With ParentBased before it, a request's parent span decides if there is one.
        r#type: String,
        /// For a ratio. Default: all.
        sampling_percentage: Option<Fraction>,
    }
}

#[derive(Clone, Copy)]
pub struct Sampling {
    pub follows_parent: bool,
    /// `None` for all.
    pub per_million: Option<u32>,
}

impl Sampler {
    /// `None` for an unknown type.
    pub(crate) fn sampling(&self) -> Option<Sampling> {
        let after_parent = self.r#type.strip_prefix("ParentBased");
        let per_million = match after_parent.unwrap_or(&self.r#type) {
            "" | "AlwaysOn" => None,
            "AlwaysOff" => Some(0),
            "TraceIdRatio" => self.sampling_percentage.map(Fraction::per_million),
            _ => return None,
        };
        Some(Sampling {
            follows_parent: after_parent.is_some(),
            per_million,
        })
    }
}
