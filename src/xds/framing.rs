//! A stream's responses as the body of a gRPC call. A response is written piece by piece as the
//! proxy reads it, so even a very large one takes little memory.

use futures::{Stream, StreamExt, channel::mpsc, stream};
use http::HeaderMap;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use tonic::{Status, body::Body};

use super::{
    response::{Pieces, Response},
    server::Item,
};
use crate::envoy::Rope;

/// A gRPC message starts with this flag and its length in four bytes.
const NOT_COMPRESSED: u8 = 0;

/// A message goes in about this many chunks, within these sizes. The memory of a freed chunk stays
/// resident, and the next connection's buffers, which would be mostly untouched, are put there.
const CHUNKS: usize = 8;
const MIN_CHUNK_SIZE: usize = 2 << 10;
const MAX_CHUNK_SIZE: usize = 64 << 10;

type Frames = Box<dyn Iterator<Item = Result<Frame<Bytes>, Status>> + Send>;

pub fn body(items: mpsc::Receiver<Item>) -> Body {
    of_messages(items.map(|item| item.map(Response::encode)))
}

pub fn of_messages(messages: impl Stream<Item = Result<Pieces, Status>> + Send + 'static) -> Body {
    let frames = messages.flat_map(|message| stream::iter(frames(message)));
    Body::new(StreamBody::new(frames))
}

/// A message goes in data frames, and a status in trailers.
fn frames(message: Result<Pieces, Status>) -> Frames {
    match message.and_then(prefixed) {
        Ok(Pieces { length, ropes }) => {
            let size = (length / CHUNKS).clamp(MIN_CHUNK_SIZE, MAX_CHUNK_SIZE);
            let chunks = Rope::chunks(ropes, length, size);
            Box::new(chunks.map(|chunk| Ok(Frame::data(chunk.into()))))
        }
        Err(status) => {
            let mut trailers = HeaderMap::new();
            let written = status.add_header(&mut trailers);
            Box::new([written.map(|()| Frame::trailers(trailers))].into_iter())
        }
    }
}

fn prefixed(message: Pieces) -> Result<Pieces, Status> {
    let length = u32::try_from(message.length)
        .map_err(|_| Status::resource_exhausted("the response is too large"))?;
    let prefix = [NOT_COMPRESSED].into_iter().chain(length.to_be_bytes());
    let prefix = Rope::new(prefix.collect(), Vec::new());
    Ok(Pieces {
        length: prefix.length() + message.length,
        ropes: Box::new([prefix].into_iter().chain(message.ropes)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_arrives_whole_in_chunks_that_grow_with_it_up_to_a_limit() {
        const PREFIX_LENGTH: usize = 5;
        const KIB: usize = 1 << 10;
        for (length, sizes) in [
            (100, vec![100]),
            (5 * KIB, vec![2 * KIB, 2 * KIB, KIB]),
            (80 * KIB, vec![10 * KIB; 8]),
            (1024 * KIB, vec![64 * KIB; 16]),
        ] {
            let message: Vec<u8> = (0..=250).cycle().take(length - PREFIX_LENGTH).collect();
            let pieces = Pieces {
                length: message.len(),
                ropes: Box::new([Rope::new(message.clone(), Vec::new())].into_iter()),
            };
            let chunks: Vec<Bytes> = frames(Ok(pieces))
                .map(|frame| frame.unwrap().into_data().unwrap())
                .collect();
            assert_eq!(chunks.iter().map(Bytes::len).collect::<Vec<_>>(), sizes);
            let stated = u32::try_from(message.len()).unwrap().to_be_bytes();
            assert!(chunks.concat() == [&[0][..], &stated, &message].concat());
        }
    }
}
