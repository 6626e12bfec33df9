//! A module's file as the body of a response, read piece by piece.

use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc};

use futures::{Stream, stream};
use hyper::body::{Bytes, Frame};

const PIECE: usize = 64 << 10;

pub fn frames(file: Arc<File>) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    stream::try_unfold(0, move |offset| next_frame(file.clone(), offset))
}

/// With the offset after it.
async fn next_frame(file: Arc<File>, offset: u64) -> io::Result<Option<(Frame<Bytes>, u64)>> {
    let piece = tokio::task::spawn_blocking(move || {
        let mut piece = vec![0; PIECE];
        let length = file.read_at(&mut piece, offset)?;
        piece.truncate(length);
        io::Result::Ok(piece)
    });
    let piece = piece.await??;
    let end = offset + piece.len() as u64;
    Ok((end > offset).then(|| (Frame::data(piece.into()), end)))
}
