//! A stream's responses as the body of a gRPC call.

use futures::{StreamExt, channel::mpsc};
use http::HeaderMap;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use prost::Message;
use tonic::{Status, body::Body};

use super::server::Item;

/// A gRPC message starts with this flag and its length in four bytes.
const NOT_COMPRESSED: u8 = 0;
const PREFIX_LENGTH: usize = 5;

pub fn body(items: mpsc::Receiver<Item>) -> Body {
    Body::new(StreamBody::new(items.map(frame)))
}

/// A message goes in a data frame, and a status in trailers.
fn frame(item: Item) -> Result<Frame<Bytes>, Status> {
    match item {
        Ok(message) => {
            let length = u32::try_from(message.encoded_len())
                .map_err(|_| Status::resource_exhausted("the response is too large"))?;
            let mut bytes = Vec::with_capacity(PREFIX_LENGTH + length as usize);
            bytes.push(NOT_COMPRESSED);
            bytes.extend(length.to_be_bytes());
            message
                .encode(&mut bytes)
                .map_err(|error| Status::internal(error.to_string()))?;
            Ok(Frame::data(bytes.into()))
        }
        Err(status) => {
            let mut trailers = HeaderMap::new();
            status.add_header(&mut trailers)?;
            Ok(Frame::trailers(trailers))
        }
    }
}
