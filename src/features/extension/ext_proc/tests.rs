use envoy_types::pb::envoy::{
    config::core::v3::{HeaderValue, HeaderValueOption},
    service::ext_proc::v3::{
        BodyResponse, CommonResponse, HeaderMutation, HeadersResponse, ProcessingRequest,
        ProcessingResponse,
        external_processor_server::{ExternalProcessor, ExternalProcessorServer},
        processing_request::Request as Asked,
        processing_response::Response as Answered,
    },
};
use envoy_types::pb::google::protobuf::{self, Struct, value::Kind as Field};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use crate::{
    api::Kind,
    harness::{
        Live,
        extensions::{APP, KIND, apply, harness, refusal, serve, set_policy},
        merged, runtime, security,
    },
};

/// It reports in headers what it was sent, and writes to the metadata namespace `test`.
struct Reporter(&'static str);

impl Reporter {
    /// Behind the Service with its name.
    fn start(self, live: &mut Live) {
        let name = self.0;
        let listener = tokio::net::TcpListener::bind((live.host, 0));
        let listener = runtime().block_on(listener).unwrap();
        let (address, server) = (listener.local_addr(), ExternalProcessorServer::new(self));
        runtime().spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = server.clone();
                let handler = service_fn(move |request| server.clone().oneshot(request));
                let http = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http.serve_connection(TokioIo::new(socket), handler));
            }
        });
        let service = json!({ "spec": { "ports": [{ "port": 80 }] } });
        live.harness.put(Kind::Service, name, service);
        live.endpoint(name, name, address.unwrap());
    }
}

#[tonic::async_trait]
impl ExternalProcessor for Reporter {
    type ProcessStream = BoxStream<'static, Result<ProcessingResponse, Status>>;

    async fn process(
        &self,
        request: Request<Streaming<ProcessingRequest>>,
    ) -> Result<Response<Self::ProcessStream>, Status> {
        let name = self.0;
        let answers = request
            .into_inner()
            .map_ok(move |asked| report(name, asked));
        Ok(Response::new(answers.boxed()))
    }
}

fn report(name: &str, asked: ProcessingRequest) -> ProcessingResponse {
    let metadata = asked.metadata_context.unwrap_or_default().filter_metadata;
    let groups = asked.attributes.into_values().chain(metadata.into_values());
    let mut texts = vec![name.to_owned()];
    for (key, value) in groups.flat_map(|group| group.fields) {
        if let Some(Field::StringValue(text)) = value.kind {
            texts.push(format!("{key}={text}"));
        }
    }
    let setting = |key: String, value: String| {
        let header = HeaderValueOption {
            header: Some(HeaderValue {
                key,
                raw_value: value.into(),
                ..Default::default()
            }),
            ..Default::default()
        };
        Some(CommonResponse {
            header_mutation: Some(HeaderMutation {
                set_headers: vec![header],
                ..Default::default()
            }),
            ..Default::default()
        })
    };
    let response = setting(format!("x-{name}"), texts.join(" "));
    let answered = match asked.request.unwrap() {
        Asked::RequestHeaders(_) => Answered::RequestHeaders(HeadersResponse { response }),
        Asked::RequestBody(body) => Answered::RequestBody(BodyResponse {
            response: setting("x-length".into(), body.body.len().to_string()),
        }),
        _ => Answered::ResponseHeaders(HeadersResponse { response }),
    };
    let object = |key: &str, kind| Struct {
        fields: [(key.into(), protobuf::Value { kind: Some(kind) })].into(),
    };
    let written = object("by", Field::StringValue(name.into()));
    ProcessingResponse {
        response: Some(answered),
        dynamic_metadata: Some(object("test", Field::StructValue(written))),
        ..Default::default()
    }
}

fn entry(service: &str, patch: Value) -> Value {
    let base = json!({
        "backendRefs": [{ "name": service, "port": 80 }],
        "messageTimeout": "30s",
        "processingMode": { "request": {} },
    });
    merged(base, patch)
}

#[test]
fn processors_run_in_order_and_get_what_their_modes_name() {
    let Some(mut live) = serve(&[]) else { return };
    Reporter("one").start(&mut live);
    Reporter("two").start(&mut live);
    let anyone = json!({ "authorization": { "defaultAction": "Allow" } });
    security::change(&mut live, anyone);
    let one = json!({
        "processingMode": { "request": { "body": "Buffered", "attributes": ["request.path"] }, "response": {} },
        "metadata": { "writableNamespaces": ["test"], "accessibleNamespaces": ["envoy.filters.http.rbac"] },
    });
    let two = json!({ "metadata": { "accessibleNamespaces": ["test"] } });
    let entries = [entry("one", one), entry("two", two)];
    apply(&mut live, json!({ "extProc": entries }));
    let answer = live.curl(APP, &["--data", "four"]);
    let seen = &answer.json()["headers"];
    assert_eq!(
        [&seen["x-one"], &seen["x-length"], &seen["x-two"]],
        ["one request.path=/app", "4", "two by=one"]
    );
    let result = answer.header("x-one");
    assert!(
        result.contains("enforced_engine_result=allowed"),
        "{result}"
    );
    assert_eq!(answer.header("x-two"), "");

    for silent in [
        json!({ "shadowMode": true }),
        json!({ "processingMode": null }),
    ] {
        apply(&mut live, json!({ "extProc": [entry("one", silent)] }));
        let answer = live.get(APP);
        assert!(answer.status == 200 && answer.json()["headers"]["x-one"].is_null());
    }
}

#[test]
fn a_processor_that_is_down_fails_requests_unless_it_fails_open() {
    let Some(mut live) = serve(&[]) else { return };
    for (patch, status) in [
        (json!({}), 500),
        (json!({ "statusOnError": 429 }), 429),
        (json!({ "failOpen": true }), 200),
    ] {
        apply(&mut live, json!({ "extProc": [entry("auth", patch)] }));
        assert_eq!(live.get(APP).status, status);
    }
}

#[test]
fn an_invalid_entry_is_named_and_with_fail_open_left_out() {
    let request = |part| json!({ "processingMode": { "request": part } });
    let buffered = request(json!({ "body": "Buffered" }));
    for (patch, field) in [
        (json!({ "backendRefs": null }), "backendRefs"),
        (json!({ "statusOnError": 200 }), "statusOnError"),
        (json!({ "messageTimeout": "2h" }), "messageTimeout"),
        (
            request(json!({ "attributes": ["xds.node"] })),
            "processingMode.request.attributes",
        ),
        (
            merged(buffered, json!({ "shadowMode": true })),
            "processingMode.request.body",
        ),
        (
            json!({ "metadata": { "writableNamespaces": ["envoy.filters.http.jwt_authn"] } }),
            "metadata.writableNamespaces",
        ),
    ] {
        let start = format!("spec.extProc[0].{field}: ");
        let entry = entry("auth", patch);
        let message = refusal(json!({ "extProc": [entry] }));
        assert!(message.starts_with(&start), "{message}");
        let mut harness = harness(&[]);
        let entry = merged(entry, json!({ "failOpen": true }));
        set_policy(&mut harness, json!({ "extProc": [entry] }));
        assert!(harness.warnings(KIND).contains(&start));
    }
}
