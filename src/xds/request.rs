//! What a stream reads of a `DeltaDiscoveryRequest`. Decoded in full, one could be fifty times the
//! size of its bytes.

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use prost::{
    DecodeError, Message,
    bytes::Bytes,
    encoding::{DecodeContext, decode_key},
};

/// Each name in a request counts as at least this many bytes, since keeping one takes no less.
const MIN_FIELD_SIZE: usize = 32;

/// A pod that reconnects names thousands of resources, so names stay in the bytes that they came in.
#[derive(Message, PartialEq)]
pub struct Request {
    #[prost(string, tag = "2")]
    pub type_url: String,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub subscribe: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub unsubscribe: Vec<Bytes>,
    #[prost(message, repeated, tag = "5")]
    pub initial_versions: Vec<InitialVersion>,
    #[prost(string, tag = "6")]
    pub response_nonce: String,
    #[prost(message, optional, tag = "7")]
    error_detail: Option<ErrorDetail>,
}

/// On the wire, a map is a list of such entries.
#[derive(Message, PartialEq)]
pub struct InitialVersion {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub version: Bytes,
}

/// Of an `rpc::Status`.
#[derive(Message, PartialEq)]
struct ErrorDetail {
    #[prost(string, tag = "2")]
    message: String,
}

impl Request {
    /// `None` if it has more names than a request of `max_size` may.
    pub fn decode_within(mut bytes: Bytes, max_size: usize) -> Result<Option<Self>, DecodeError> {
        let mut request = Self::default();
        for _ in 0..=max_size / MIN_FIELD_SIZE {
            if bytes.is_empty() {
                return Ok(Some(request));
            }
            let (number, wire_type) = decode_key(&mut bytes)?;
            request.merge_field(number, wire_type, &mut bytes, DecodeContext::default())?;
            // Two bytes make such an entry, so even a small request could take much memory.
            request
                .initial_versions
                .pop_if(|entry| entry.name.is_empty());
        }
        Ok(None)
    }

    /// Why Envoy rejects the response that this answers.
    pub fn error(&self) -> Option<&str> {
        self.error_detail.as_ref().map(|error| &*error.message)
    }
}

impl From<DeltaDiscoveryRequest> for Request {
    fn from(whole: DeltaDiscoveryRequest) -> Self {
        let names = |names: Vec<String>| names.into_iter().map(Bytes::from).collect();
        let versions = whole.initial_resource_versions.into_iter();
        let version = |(name, version): (String, String)| InitialVersion {
            name: name.into(),
            version: version.into(),
        };
        Self {
            type_url: whole.type_url,
            subscribe: names(whole.resource_names_subscribe),
            unsubscribe: names(whole.resource_names_unsubscribe),
            initial_versions: versions.map(version).collect(),
            response_nonce: whole.response_nonce,
            error_detail: whole.error_detail.map(|error| ErrorDetail {
                message: error.message,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::{
        envoy::{config::core::v3::Node, service::discovery::v3::ResourceLocator},
        google::{protobuf::Any, rpc},
    };

    use super::*;

    #[test]
    fn only_what_a_stream_reads_is_decoded() {
        let sent = DeltaDiscoveryRequest {
            node: Some(Node::default()),
            type_url: "type".into(),
            resource_names_subscribe: vec!["a".into(), "b".into()],
            resource_names_unsubscribe: vec!["c".into()],
            resource_locators_subscribe: vec![ResourceLocator::default()],
            resource_locators_unsubscribe: vec![ResourceLocator::default()],
            initial_resource_versions: [("d".into(), "1".into())].into(),
            response_nonce: "2".into(),
            error_detail: Some(rpc::Status {
                code: 13,
                message: "no".into(),
                details: vec![Any::default()],
            }),
        };
        let decoded = Request::decode_within(sent.encode_to_vec().into(), 1024);
        assert_eq!(decoded, Ok(Some(sent.into())));
    }

    #[test]
    fn versions_without_a_name_are_not_kept() {
        let mut sent = Request::default();
        sent.initial_versions
            .resize_with(100, InitialVersion::default);
        let decoded = Request::decode_within(sent.encode_to_vec().into(), 4096);
        assert_eq!(decoded, Ok(Some(Request::default())));
    }

    #[test]
    fn a_short_name_counts_as_what_it_takes_to_keep() {
        let is_taken = |count| {
            let request = DeltaDiscoveryRequest {
                resource_names_subscribe: vec![String::new(); count],
                ..DeltaDiscoveryRequest::default()
            };
            let decoded =
                Request::decode_within(request.encode_to_vec().into(), 10 * MIN_FIELD_SIZE);
            decoded.unwrap().is_some()
        };
        assert!(is_taken(10) && !is_taken(11));
    }
}
