//! The scheme that HTTP/2 backends are told.

use envoy_types::pb::envoy::config::core::v3::SchemeHeaderTransformation;

use crate::{
    api::{Kind, choice, section},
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
        /// Whether `:scheme` is the client's, or that of the backend's connection. Default: Preserve.
        scheme: Scheme,
    }
}

choice!(Scheme: Preserve | MatchBackend);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["scheme"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        if self.scheme == Scheme::MatchBackend {
            output.listener.manager.scheme_header_transformation =
                Some(SchemeHeaderTransformation {
                    match_upstream: true,
                    transformation: None,
                });
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "scheme": "MatchBackend" })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use http::{Request, Response};
    use hyper::{body::Incoming, server::conn::http2, service::service_fn};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, Live, runtime};

    async fn answer_with_the_scheme(listener: TcpListener) {
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        let answer = |request: Request<Incoming>| async move {
            Response::builder().body(request.uri().scheme().unwrap().to_string())
        };
        while let Ok((socket, _)) = listener.accept().await {
            let http = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http.serve_connection(TokioIo::new(socket), service_fn(answer)));
        }
    }

    #[test]
    fn a_plain_backend_is_told_http_only_if_the_scheme_is_to_match() {
        let mut harness = Harness::new();
        harness.https_listeners(&[("usual", json!({})), ("matching", Fields::example())]);
        let ports = json!([{ "port": 80, "appProtocol": "kubernetes.io/h2c" }]);
        harness.put(Kind::Service, "app", json!({ "spec": { "ports": ports } }));
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        let backend = TcpListener::bind((live.host, 0)).unwrap();
        live.endpoint("app", "one", backend.local_addr().unwrap());
        runtime().spawn(answer_with_the_scheme(backend));
        assert_eq!(live.get("https://usual.test/app").text(), "https");
        assert_eq!(live.get("https://matching.test/app").text(), "http");
    }
}
