//! Encoded protobuf as a tree of shared pieces.
//!
//! Envoy needs a rule's action again for each match, hostname and listener. Here it exists once,
//! and is repeated only on the wire.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use prost::Message;

use super::{
    encode::{encode, version},
    wire::{self, ANY_TYPE_URL, ANY_VALUE},
};

/// By version.
static INTERNED: LazyLock<Mutex<HashMap<u64, Weak<Piece>>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub struct Rope(Arc<Piece>);

/// Its own bytes, followed by its parts.
struct Piece {
    bytes: Box<[u8]>,
    parts: Box<[Rope]>,
    /// With the parts.
    length: usize,
    version: u64,
}

impl Rope {
    pub fn new(bytes: Vec<u8>, parts: Vec<Rope>) -> Self {
        let version = if parts.is_empty() {
            version(&bytes)
        } else {
            let versions: Vec<_> = parts
                .iter()
                .map(|part| part.version().to_be_bytes())
                .collect();
            version(&[&bytes, versions.as_flattened()].concat())
        };
        Self(Arc::new(Piece {
            length: bytes.len() + parts.iter().map(Rope::length).sum::<usize>(),
            bytes: bytes.into(),
            parts: parts.into(),
            version,
        }))
    }

    pub fn of<M: Message + Default>(message: &M) -> Self {
        Self::new(encode(message), Vec::new())
    }

    /// Protobuf reads messages that are side by side as one.
    pub fn join(mut parts: Vec<Rope>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        Self::new(Vec::new(), parts)
    }

    /// The field `number` of an outer message, whose content is `bytes` and then `parts`.
    pub fn field(number: u32, bytes: &[u8], parts: Vec<Rope>) -> Self {
        let rest = parts.iter().map(Rope::length).sum();
        Self::new(wire::start(number, bytes, rest), parts)
    }

    /// The field `number` of an outer message, as an `Any` whose value is `bytes` and then `parts`.
    pub fn any(number: u32, type_url: &str, bytes: &[u8], parts: Vec<Rope>) -> Self {
        let url = wire::wrap(ANY_TYPE_URL, type_url.as_bytes());
        Self::field(number, &url, vec![Self::field(ANY_VALUE, bytes, parts)])
    }

    /// An equal one that exists already, if any does. It is for large pieces that most proxies have
    /// in common.
    pub fn interned(self) -> Self {
        let mut all = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.get(&self.version()).and_then(Weak::upgrade).map(Self) {
            // A version is too short to keep one tenant's bytes out of another's proxy.
            return if known.to_vec() == self.to_vec() {
                known
            } else {
                self
            };
        }
        if all.len() == all.capacity() {
            all.retain(|_, piece| piece.strong_count() > 0);
        }
        all.insert(self.version(), Arc::downgrade(&self.0));
        self
    }

    pub fn length(&self) -> usize {
        self.0.length
    }

    /// It comes from the content, so every replica agrees on it and a reconnect pushes nothing.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut chunks = Self::chunks([self.clone()].into_iter(), self.length(), usize::MAX);
        chunks.next().unwrap_or_default()
    }

    /// The bytes of `ropes`, `size` at a time. They have `length` in all, and each is asked for only
    /// when its turn has come.
    pub fn chunks(
        mut ropes: impl Iterator<Item = Self>,
        length: usize,
        size: usize,
    ) -> impl Iterator<Item = Vec<u8>> {
        // With how many of its own bytes have been read.
        let mut unread: Vec<(Self, usize)> = Vec::new();
        let mut left = length;
        std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(size.min(left));
            while chunk.len() < size
                && let Some((rope, start)) = unread.pop().or_else(|| Some((ropes.next()?, 0)))
            {
                let (bytes, room) = (&rope.0.bytes[start..], size - chunk.len());
                if bytes.len() > room {
                    chunk.extend_from_slice(&bytes[..room]);
                    unread.push((rope, start + room));
                } else {
                    chunk.extend_from_slice(bytes);
                    unread.extend(rope.0.parts.iter().rev().map(|part| (part.clone(), 0)));
                }
            }
            left -= chunk.len();
            (!chunk.is_empty()).then_some(chunk)
        })
    }
}

impl Default for Rope {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}

impl PartialEq for Rope {
    fn eq(&self, other: &Self) -> bool {
        self.version() == other.version()
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::config::route::v3::{Route, VirtualHost};

    use super::*;

    #[test]
    fn shared_pieces_read_as_the_message_that_repeats_them() {
        let route = Route {
            name: "x".repeat(200),
            ..Default::default()
        };
        let host = VirtualHost {
            name: "host".into(),
            ..Default::default()
        };
        let shared = Rope::field(3, &encode(&route), Vec::new());
        let rope = Rope::new(encode(&host), vec![Rope::join(vec![shared; 5])]);
        let whole = encode(&VirtualHost {
            routes: vec![route; 5],
            ..host
        });
        assert_eq!((rope.to_vec(), rope.length()), (whole.clone(), whole.len()));
        let chunks: Vec<_> = Rope::chunks([rope].into_iter(), whole.len(), 300).collect();
        let sizes: Vec<_> = chunks.iter().map(Vec::len).collect();
        assert_eq!(sizes, [300, 300, 300, whole.len() - 900]);
        assert_eq!(chunks.concat(), whole);
    }

    #[test]
    fn an_interned_piece_is_shared_while_it_is_used_and_is_not_kept_alive() {
        let piece = |text: &str| Rope::new(text.into(), Vec::new()).interned();
        let [one, same, other] = ["interned", "interned", "other"].map(piece);
        assert!(Arc::ptr_eq(&one.0, &same.0));
        assert_eq!(other.to_vec(), b"other");
        let impostor = Rope(Arc::new(Piece {
            bytes: b"impostor"[..].into(),
            parts: Box::default(),
            length: one.length(),
            version: one.version(),
        }));
        assert_eq!(impostor.interned().to_vec(), b"impostor");
        let weak = Arc::downgrade(&one.0);
        drop((one, same));
        assert_eq!(weak.strong_count(), 0);
    }

    #[test]
    fn the_version_follows_each_part_and_their_order() {
        let leaf = |text: &str| Rope::new(text.into(), Vec::new());
        let version = |one, two| Rope::join(vec![leaf(one), leaf(two)]).version();
        assert_eq!(version("a", "b"), version("a", "b"));
        assert_ne!(version("a", "b"), version("b", "a"));
        assert_ne!(version("a", "b"), version("a", "c"));
    }
}
