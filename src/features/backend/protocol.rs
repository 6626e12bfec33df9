//! Which version of HTTP a backend is spoken to in, and HTTP/2's settings.

#[cfg(test)]
#[path = "protocol/tests.rs"]
mod tests;
#[path = "protocol/websockets.rs"]
pub mod websockets;

use crate::{
    api::{Kind, section},
    envoy::Encoded,
    features::{
        client_http2::Http2,
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
    model::HttpVersion,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[websockets::row_filter],
    ..Feature::NONE
};

section! {
    Fields {
        http2: Http2,
        /// Speak to the backend in the version of HTTP that the client used.
        use_client_protocol: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["http2", "useClientProtocol"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let http = &mut output.cluster.settings.http;
        http.http2 = Encoded::of(&self.http2.compile(context)?);
        if self.use_client_protocol {
            http.version = HttpVersion::OfClient;
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let mut spec = crate::features::client_http2::Fields::example();
        spec["useClientProtocol"] = true.into();
        spec
    }
}
