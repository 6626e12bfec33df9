//! An EnvoyExtensionPolicy's `extProc`: a gRPC service sees and changes requests and responses.

#[cfg(test)]
#[path = "ext_proc/tests.rs"]
mod tests;

use envoy_types::pb::{
    envoy::{
        extensions::filters::http::ext_proc::v3::{
            self as pb,
            metadata_options::MetadataNamespaces,
            processing_mode::{BodySendMode, HeaderSendMode},
        },
        r#type::v3::{HttpStatus, StatusCode},
    },
    google::protobuf::Any,
};
use serde_json::Value;

use crate::{
    api::{Kind, choice, schema, section},
    envoy::any,
    features::{
        context::Context,
        ext_auth::Call,
        extensions::{Entry, List},
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        service::{self, BackendRef},
        text::envoy_duration,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[
        || LIST.row_filter(0),
        || LIST.row_filter(1),
        || LIST.row_filter(2),
        || LIST.row_filter(3),
    ],
    ..Feature::NONE
};

const LIST: List = List {
    field: "extProc",
    filters: [
        "envoy.filters.http.ext_proc",
        "envoy.filters.http.ext_proc/2",
        "envoy.filters.http.ext_proc/3",
        "envoy.filters.http.ext_proc/4",
    ],
};

/// Envoy has others, which would tell a tenant about the whole proxy.
const ATTRIBUTE_STARTS: [&str; 7] = [
    "connection.",
    "source.",
    "destination.",
    "request.",
    "response.",
    "upstream.",
    "xds.route_",
];
const ROUTE_METADATA: &str = "xds.route_metadata";
/// Of Envoy's own filters, whose results a processor must not forge.
const RESERVED_NAMESPACES: &str = "envoy.filters.http";
const MAX_NAMES: usize = 64;
/// Envoy's.
const MAX_MESSAGE_SECONDS: i64 = 3600;

section! {
    Fields {
        /// Services that see and change requests and responses, in this order. At most 4.
        ext_proc: Option<Vec<Processor>>,
    }
}

section! {
    /// A service that speaks Envoy's external processing protocol.
    Processor {
        backend_ref: Option<BackendRef>,
        /// Where it is.
        backend_refs: Vec<BackendRef>,
        /// How to call it, in a BackendTrafficPolicy's fields.
        #[schemars(schema_with = "schema::any")]
        backend_settings: Value,
        /// How long to wait for each answer. Default: 200ms.
        message_timeout: Option<String>,
        /// Serve the request if the service fails, or if this entry is not valid.
        fail_open: bool,
        /// The status if it fails, without failOpen. Default: 500.
        status_on_error: Option<i32>,
        processing_mode: Mode,
        /// Only tell the service, and wait for no answer.
        shadow_mode: bool,
        metadata: Metadata,
    }
}

section! {
    /// What it is sent. Default: nothing.
    Mode {
        request: Option<Part>,
        response: Option<Part>,
        /// Let the service ask for other parts than these.
        allow_mode_override: bool,
    }
}

section! {
    /// Send the headers, and what is named here.
    Part {
        /// How to send the body. Default: not at all.
        body: Option<BodyMode>,
        /// Envoy's attributes, such as request.path.
        attributes: Vec<String>,
    }
}

choice!(BodyMode: Streamed | Buffered | BufferedPartial | FullDuplexStreamed);

section! {
    /// Namespaces of Envoy's dynamic metadata.
    Metadata {
        /// Those that the service is sent.
        accessible_namespaces: Vec<String>,
        /// Those that it may write to.
        writable_namespaces: Vec<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::EnvoyExtensionPolicy;
    const NAMES: &[&str] = &[LIST.field];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        LIST.compile(self.ext_proc, context, output)
    }

    #[cfg(test)]
    fn example() -> Value {
        let service = serde_json::json!([{ "name": "auth", "port": 80 }]);
        serde_json::json!({ "extProc": [{
            "backendRefs": service,
            "backendSettings": { "retry": { "numRetries": 1 } },
            "messageTimeout": "1s",
            "statusOnError": 503,
            "processingMode": {
                "request": { "body": "FullDuplexStreamed", "attributes": ["xds.route_metadata"] },
                "response": { "body": "BufferedPartial", "attributes": ["response.code"] },
                "allowModeOverride": true,
            },
            "metadata": { "accessibleNamespaces": ["a"], "writableNamespaces": ["b"] },
        }, {
            "backendRefs": service,
            "failOpen": true,
            "shadowMode": true,
            "processingMode": { "request": { "body": "Streamed" } },
        }] })
    }
}

impl Entry for Processor {
    fn fails_open(&self) -> bool {
        self.fail_open
    }

    fn filter(
        &self,
        index: usize,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<Any, FieldError> {
        let mut config = self.settings()?;
        let spec = service::Spec {
            path: &[LIST.field],
            field: &LIST.path(index),
            purpose: &format!("extproc/{index}"),
            single: self.backend_ref.as_ref(),
            list: &self.backend_refs,
            settings: &self.backend_settings,
            speaks_grpc: true,
        };
        let service = spec.resolve(context, &mut output.needs)?;
        let Some(cluster) = &service.backend else {
            return Err(FieldError::new("backendRefs", "required"));
        };
        let call = Call {
            cluster,
            timeout: service.timeout(),
            retry: service.retry(),
        };
        config.grpc_service = Some(call.grpc_service());
        let mut attributes = (config.request_attributes.iter()).chain(&config.response_attributes);
        output.checks().read_route_metadata |= attributes.any(|name| name == ROUTE_METADATA);
        Ok(any(&config))
    }
}

/// What is sent of a request, or of a response.
struct Sending {
    headers: HeaderSendMode,
    body: BodySendMode,
    trailers: HeaderSendMode,
    attributes: Vec<String>,
}

impl Processor {
    /// All but where the service is.
    fn settings(&self) -> Result<pb::ExternalProcessor, FieldError> {
        let mode = &self.processing_mode;
        let request = self.sending(mode.request.as_ref());
        let request = request.map_err(|error| error.within("processingMode.request"))?;
        let response = self.sending(mode.response.as_ref());
        let response = response.map_err(|error| error.within("processingMode.response"))?;
        let timeout = envoy_duration("messageTimeout", self.message_timeout.as_deref())?;
        let is_short = timeout.is_none_or(|time| time.seconds < MAX_MESSAGE_SECONDS);
        require(is_short, "messageTimeout", "must be less than 1h")?;
        Ok(pb::ExternalProcessor {
            processing_mode: Some(pb::ProcessingMode {
                request_header_mode: request.headers.into(),
                request_body_mode: request.body.into(),
                request_trailer_mode: request.trailers.into(),
                response_header_mode: response.headers.into(),
                response_body_mode: response.body.into(),
                response_trailer_mode: response.trailers.into(),
            }),
            request_attributes: request.attributes,
            response_attributes: response.attributes,
            allow_mode_override: mode.allow_mode_override,
            message_timeout: timeout,
            failure_mode_allow: self.fail_open,
            status_on_error: self.status_on_error.map(status).transpose()?,
            observability_mode: self.shadow_mode,
            metadata_options: Some((self.metadata.options()).map_err(|e| e.within("metadata"))?),
            ..Default::default()
        })
    }

    fn sending(&self, part: Option<&Part>) -> Result<Sending, FieldError> {
        let body = part.and_then(|part| part.body);
        let is_duplex = body == Some(BodyMode::FullDuplexStreamed);
        require(
            !(is_duplex && self.fail_open),
            "body",
            "cannot be FullDuplexStreamed with failOpen",
        )?;
        require(
            !self.shadow_mode || matches!(body, None | Some(BodyMode::Streamed)),
            "body",
            "can only be Streamed with shadowMode",
        )?;
        let attributes = part.map_or(&[][..], |part| &part.attributes);
        at_most("attributes", attributes.len(), MAX_NAMES, "entries")?;
        if let Some(name) = attributes.iter().find(|name| !is_attribute(name)) {
            let message = format!("{name:?} is not an attribute that can be sent");
            return Err(FieldError::new("attributes", message));
        }
        let sent_if = |is_sent| {
            if is_sent {
                HeaderSendMode::Send
            } else {
                HeaderSendMode::Skip
            }
        };
        Ok(Sending {
            headers: sent_if(part.is_some()),
            body: match body {
                None => BodySendMode::None,
                Some(BodyMode::Streamed) => BodySendMode::Streamed,
                Some(BodyMode::Buffered) => BodySendMode::Buffered,
                Some(BodyMode::BufferedPartial) => BodySendMode::BufferedPartial,
                Some(BodyMode::FullDuplexStreamed) => BodySendMode::FullDuplexStreamed,
            },
            // They are how the service learns that such a body has ended.
            trailers: sent_if(is_duplex),
            attributes: attributes.to_vec(),
        })
    }
}

impl Metadata {
    fn options(&self) -> Result<pb::MetadataOptions, FieldError> {
        let mut written = self.writable_namespaces.iter();
        require(
            !written.any(|name| name.starts_with(RESERVED_NAMESPACES)),
            "writableNamespaces",
            "cannot have those of Envoy's own filters",
        )?;
        let list = |field, names: &[String]| {
            at_most(field, names.len(), MAX_NAMES, "entries")?;
            Ok::<_, FieldError>(Some(MetadataNamespaces {
                untyped: names.to_vec(),
                ..Default::default()
            }))
        };
        Ok(pb::MetadataOptions {
            forwarding_namespaces: list("accessibleNamespaces", &self.accessible_namespaces)?,
            receiving_namespaces: list("writableNamespaces", &self.writable_namespaces)?,
            ..Default::default()
        })
    }
}

/// Envoy reads one as CEL, so it must be no more than a name.
fn is_attribute(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let mut rests = ATTRIBUTE_STARTS
        .iter()
        .filter_map(|start| name.strip_prefix(start));
    rests.any(|rest| !rest.is_empty() && rest.chars().all(is_plain))
}

fn status(code: i32) -> Result<HttpStatus, FieldError> {
    require(
        code >= 400 && StatusCode::try_from(code).is_ok(),
        "statusOnError",
        "is not an error status that Envoy knows",
    )?;
    Ok(HttpStatus { code })
}
