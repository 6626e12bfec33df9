//! Equal messages give equal bytes, in every process.
//!
//! prost writes a map's entries in hash order. Envoy would take the other bytes for a change, and
//! drain a listener or refill a rate limit's bucket.

use std::{fmt, marker::PhantomData};

use envoy_types::pb::google::protobuf::Any;
use prost::{Message, Name};
use sha2::{Digest, Sha256};

use super::wire::{self, Field};

/// Deeper than any of our messages. Users' text can look like a message of any depth.
const MAX_DEPTH: usize = 64;

/// Encodes `message` with the entries of each map sorted.
pub fn encode<M: Message + Default>(message: &M) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    sort_maps(&mut bytes, &mut Vec::new(), is_map::<M>);
    bytes
}

pub fn any<M: Message + Name + Default>(message: &M) -> Any {
    Any {
        type_url: M::type_url(),
        value: encode(message),
    }
}

/// The first eight bytes of the SHA-256, big-endian.
pub fn version(bytes: &[u8]) -> u64 {
    let hash: [u8; 32] = Sha256::digest(bytes).into();
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// `path` has the field numbers that lead to `message`.
fn sort_maps(message: &mut [u8], path: &mut Vec<u32>, is_map: fn(&[u32]) -> bool) {
    if path.len() == MAX_DEPTH {
        return;
    }
    let Some(fields) = wire::fields(message) else {
        return;
    };
    // prost writes all entries of a field side by side.
    for entries in fields.chunk_by(|one, next| one.number == next.number) {
        path.push(entries[0].number);
        for content in entries.iter().filter_map(|entry| entry.content.clone()) {
            sort_maps(&mut message[content], path, is_map);
        }
        // Asking the type costs more than looking at the order.
        let is_sorted = entries.is_sorted_by_key(|entry| &message[entry.span.clone()]);
        if !is_sorted && is_map(path) {
            sort_entries(message, entries);
        }
        path.pop();
    }
}

fn sort_entries(message: &mut [u8], entries: &[Field]) {
    let mut encoded: Vec<_> = entries
        .iter()
        .map(|entry| &message[entry.span.clone()])
        .collect();
    encoded.sort_unstable();
    let sorted = encoded.concat();
    message[entries[0].span.start..][..sorted.len()].copy_from_slice(&sorted);
}

/// On the wire a map looks like a list, whose order matters, so we ask the type. Given two empty
/// entries at `path`, a list keeps both, as does text that only looks like a message. A map keeps
/// one.
fn is_map<M: Message + Default>(path: &[u32]) -> bool {
    let Some((field, parents)) = path.split_last() else {
        return false;
    };
    let mut probe = wire::wrap(*field, &[]).repeat(2);
    for parent in parents.iter().rev() {
        probe = wire::wrap(*parent, &probe);
    }
    M::decode(&*probe).is_ok_and(|decoded| decoded.encoded_len() < probe.len())
}

/// A message kept as bytes, which for Envoy's types are a small fraction of the struct.
pub struct Encoded<M> {
    bytes: Box<[u8]>,
    message: PhantomData<M>,
}

impl<M: Message + Default> Encoded<M> {
    pub fn of(message: &M) -> Self {
        Self {
            bytes: encode(message).into(),
            message: PhantomData,
        }
    }

    pub fn decode(&self) -> M {
        let mut message = M::default();
        self.merge_into(&mut message);
        message
    }

    /// Sets the fields that this message has, and appends to lists.
    pub fn merge_into(&self, target: &mut M) {
        target
            .merge(&*self.bytes)
            .expect("these bytes were encoded from this type");
    }
}

impl<M> Encoded<M> {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

// Derived, these would ask the same of `M`.
impl<M> Clone for Encoded<M> {
    fn clone(&self) -> Self {
        Self {
            bytes: self.bytes.clone(),
            message: PhantomData,
        }
    }
}

impl<M> Default for Encoded<M> {
    fn default() -> Self {
        Self {
            bytes: Box::default(),
            message: PhantomData,
        }
    }
}

impl<M> PartialEq for Encoded<M> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

/// Leaves the content out, which may be secret.
impl<M> fmt::Debug for Encoded<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoded({} bytes)", self.bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::{
        envoy::config::{
            core::v3::{HeaderMap, HeaderValue},
            route::v3::Route,
        },
        google::protobuf::{ListValue, Struct, Value, value::Kind},
    };
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let of = |kind| Value { kind: Some(kind) };
        let text = "[a-c\n\u{1}\u{0}]{0,6}".prop_map(move |text| of(Kind::StringValue(text)));
        text.prop_recursive(4, 40, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6)
                    .prop_map(move |values| of(Kind::ListValue(ListValue { values }))),
                prop::collection::hash_map("[a-z]{0,3}", inner, 0..6)
                    .prop_map(move |fields| of(Kind::StructValue(Struct { fields }))),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::harness::seeded())]

        #[test]
        fn nested_maps_encode_to_the_same_bytes_and_keep_their_meaning(value in value()) {
            let bytes = encode(&value);
            // Each decoded map has a hash order of its own.
            let again = Value::decode(&*bytes).unwrap();
            prop_assert_eq!(&again, &value);
            prop_assert_eq!(encode(&again), bytes);
        }
    }

    #[test]
    fn what_only_looks_like_a_map_keeps_its_order() {
        let header = |key: &str| HeaderValue {
            key: key.into(),
            value: "v".into(),
            ..Default::default()
        };
        let list = HeaderMap {
            headers: vec![header("b"), header("a")],
        };
        assert_eq!(encode(&list), list.encode_to_vec());

        let name = String::from_utf8(list.encode_to_vec()).unwrap();
        let route = Route {
            name,
            ..Default::default()
        };
        assert_eq!(encode(&route), route.encode_to_vec());
    }

    #[test]
    fn a_version_is_the_start_of_the_sha_256() {
        assert_eq!(version(b"abc"), 0xba78_16bf_8f01_cfea);
    }
}
