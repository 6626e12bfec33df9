//! One request from its bytes. Decoded in full, it could be fifty times their size.

use envoy_types::pb::{envoy::service::discovery::v3::DeltaDiscoveryRequest, google::rpc};
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, decode_key, message, skip_field},
};

/// The fields `node`, `resource_locators_subscribe` and `resource_locators_unsubscribe`.
const NEVER_READ: [u32; 3] = [1, 8, 9];
const ERROR_DETAIL: u32 = 7;

/// Each name in a request counts as at least this many bytes, about what it takes to keep one.
const MIN_FIELD_SIZE: usize = 32;

/// `rpc::Status` without its details.
#[derive(Message)]
struct ErrorDetail {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

/// `None` if it has more names than a request of `max_size` may.
pub fn decode(
    mut bytes: &[u8],
    max_size: usize,
) -> Result<Option<DeltaDiscoveryRequest>, DecodeError> {
    let mut request = DeltaDiscoveryRequest::default();
    for _ in 0..=max_size / MIN_FIELD_SIZE {
        if bytes.is_empty() {
            return Ok(Some(request));
        }
        let (number, wire_type) = decode_key(&mut bytes)?;
        let context = DecodeContext::default();
        if NEVER_READ.contains(&number) {
            skip_field(wire_type, number, &mut bytes, context)?;
        } else if number == ERROR_DETAIL {
            let mut detail = ErrorDetail::default();
            message::merge(wire_type, &mut detail, &mut bytes, context)?;
            request.error_detail = Some(rpc::Status {
                code: detail.code,
                message: detail.message,
                details: Vec::new(),
            });
        } else {
            request.merge_field(number, wire_type, &mut bytes, context)?;
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::{
        envoy::{config::core::v3::Node, service::discovery::v3::ResourceLocator},
        google::protobuf::Any,
    };

    use super::*;

    #[test]
    fn only_what_a_stream_reads_is_decoded() {
        let read = DeltaDiscoveryRequest {
            type_url: "type".into(),
            resource_names_subscribe: vec!["a".into(), "b".into()],
            resource_names_unsubscribe: vec!["c".into()],
            initial_resource_versions: [("d".into(), "1".into())].into(),
            response_nonce: "2".into(),
            error_detail: Some(rpc::Status {
                code: 13,
                message: "no".into(),
                details: Vec::new(),
            }),
            ..DeltaDiscoveryRequest::default()
        };
        let mut sent = read.clone();
        sent.node = Some(Node::default());
        sent.resource_locators_subscribe = vec![ResourceLocator::default()];
        sent.resource_locators_unsubscribe = vec![ResourceLocator::default()];
        sent.error_detail.as_mut().unwrap().details = vec![Any::default()];
        assert_eq!(decode(&sent.encode_to_vec(), 1024), Ok(Some(read)));
    }

    #[test]
    fn a_short_name_counts_as_what_it_takes_to_keep() {
        let is_taken = |count| {
            let request = DeltaDiscoveryRequest {
                resource_names_subscribe: vec![String::new(); count],
                ..DeltaDiscoveryRequest::default()
            };
            let decoded = decode(&request.encode_to_vec(), 10 * MIN_FIELD_SIZE);
            decoded.unwrap().is_some()
        };
        assert!(is_taken(10) && !is_taken(11));
    }
}
