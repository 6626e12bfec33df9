//! Short forms for the tests of a SecurityPolicy's features.

use std::{
    net::TcpListener,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::{
    ext_authz::v3::{
        CheckResponseExt, OkHttpResponseBuilder,
        pb::{Authorization, AuthorizationServer, CheckRequest, CheckResponse},
    },
    pb::envoy::service::auth::v3::AttributeContext,
};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use jsonwebtoken::{EncodingKey, Header};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};
use tonic::{Request, Response, Status};
use tower::ServiceExt;

use super::{
    live::{Echo, Live, runtime},
    objects::Harness,
};
use crate::api::Kind;

const KIND: Kind = Kind::SecurityPolicy;

/// The oldest supported Envoy, the default one, and the newest.
pub fn all_images() -> [String; 3] {
    [37, 39, 40].map(|minor| format!("envoy:v1.{minor}.0"))
}

pub fn htpasswd(user: &str, password: &str) -> String {
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes());
    format!("{user}:{{SHA}}{}\n", BASE64_STANDARD.encode(hash))
}

/// It lets `user:old` in.
pub fn basic() -> Value {
    json!({ "basicAuth": { "users": { "name": "users" } } })
}

/// It takes what [`bearer`] makes.
pub fn provider() -> Value {
    json!({ "name": "id", "localJWKS": { "inline": r#"{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}"# } })
}

/// A header, as curl takes it.
pub fn bearer(claims: &Value) -> String {
    let token = jsonwebtoken::encode(
        &Header::default(),
        claims,
        &EncodingKey::from_secret(b"secret"),
    );
    format!("authorization: Bearer {}", token.unwrap())
}

/// With all that features' examples refer to.
pub fn harness(flags: &[&str]) -> Harness {
    let mut harness = Harness::with_flags(flags);
    for (name, values) in [
        ("users", json!({ ".htpasswd": htpasswd("user", "old") })),
        ("clients", json!({ "client": "old" })),
        (
            "client",
            json!({ "client-id": "app", "client-secret": "hunter2\n" }),
        ),
    ] {
        harness.put(Kind::Secret, name, json!({ "stringData": values }));
    }
    harness.put(
        Kind::Service,
        "auth",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );
    harness
}

/// HTTPRoute `app` has the policy, which is named `policy`.
pub fn with_policy(flags: &[&str], spec: Value) -> Harness {
    let mut harness = harness(flags);
    harness.policy(KIND, "policy", (Kind::HTTPRoute, "app"), spec);
    harness
}

/// As [`with_policy`], with an Envoy and a backend named `app`.
pub fn serve_with(flags: &[&str], spec: Value) -> Option<(Live, Echo)> {
    let mut live = Live::start(with_policy(flags, spec))?;
    let echo = live.echo("app", "app");
    Some((live, echo))
}

pub fn serve(spec: Value) -> Option<(Live, Echo)> {
    serve_with(&[], spec)
}

/// Replaces that policy.
pub fn change(live: &mut Live, spec: Value) {
    live.harness
        .policy(KIND, "policy", (Kind::HTTPRoute, "app"), spec);
    live.sync();
}

/// A gRPC authorization service behind Service `auth`. It allows `x-token: good`, and then sets
/// `x-user`, and the path to any `x-path`.
#[derive(Clone, Default)]
pub struct Judge(Arc<Mutex<AttributeContext>>);

impl Judge {
    pub fn start(live: &mut Live) -> Self {
        let listener = TcpListener::bind((live.host, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (judge, address) = (Self::default(), listener.local_addr().unwrap());
        let server = AuthorizationServer::new(judge.clone());
        runtime().spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                let server = server.clone();
                let handler = service_fn(move |request| server.clone().oneshot(request));
                let http = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http.serve_connection(TokioIo::new(socket), handler));
            }
        });
        live.endpoint("auth", "judge", address);
        judge
    }

    /// What it was last told.
    pub fn last(&self) -> AttributeContext {
        self.0.lock().unwrap().clone()
    }
}

#[tonic::async_trait]
impl Authorization for Judge {
    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        let attributes = request.into_inner().attributes.unwrap();
        *self.0.lock().unwrap() = attributes.clone();
        let headers = attributes.request.unwrap().http.unwrap().headers;
        if headers.get("x-token").is_none_or(|token| token != "good") {
            return Ok(CheckResponse::with_status(Status::permission_denied("")).into());
        }
        let mut allowed = OkHttpResponseBuilder::new();
        allowed.add_header("x-user", "judged", None, false);
        if let Some(path) = headers.get("x-path") {
            allowed.add_header(":path", path, None, false);
        }
        let mut response = CheckResponse::with_status(Status::ok(""));
        response.set_http_response(allowed);
        Ok(response.into())
    }
}
