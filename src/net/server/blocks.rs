//! Answers a fetch from the disk.

use std::ops::Range;
use std::sync::Arc;

use hyper::body::Bytes;

use super::meters::Meters;
use crate::error::Result;
use crate::http::FileQueue;
use crate::net::buffers::Buffers;
use crate::net::protocol::Piece;
use crate::store::ReadFile;

/// Fewer bytes are quicker to copy than to send from their file.
const LEAST_QUEUED: u64 = 64 << 10;

/// The body of a response.
#[derive(Default)]
pub(super) struct Reply {
    pub bytes: Bytes,
    /// For the queued file whose bytes follow those, if there is one.
    pub stand_in: Bytes,
}

impl Reply {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), stand_in: Bytes::new() }
    }
}

/// Reads `pieces` up to the first that fails. `open` gives a block's file, and its place there.
pub(super) fn read(
    pieces: &[Piece],
    buffers: &Buffers,
    queue: Option<&FileQueue>,
    meters: &Meters,
    open: impl Fn(&Piece) -> Result<(Arc<ReadFile>, Range<u64>)>,
) -> Result<Reply> {
    let mut reply = buffers.take(Piece::reply_len(pieces));
    let (mut blocks, mut bytes, mut stand_in) = (0, 0, Bytes::new());
    for piece in pieces {
        let before = reply.len();
        let read = open(piece).and_then(|(file, block)| {
            let Range { start, end } = piece.within(&block);
            reply.push(&(block.end - block.start).to_be_bytes());
            let queue = queue.filter(|_| pieces.len() == 1 && end - start >= LEAST_QUEUED);
            if let Some(queued) = queue.and_then(|queue| queue.push(file.clone(), start..end)) {
                stand_in = queued;
                return Ok(end - start);
            }
            file.read_at(start, reply.extend((end - start) as usize)).map(|()| end - start)
        });
        match read {
            Ok(len) => (blocks, bytes) = (blocks + i64::from(piece.offset == 0), bytes + len),
            // The block is not lost: the client is to try again.
            Err(cause) if cause.is_shortage() => return Err(cause),
            Err(cause) => {
                log::warn!("cannot serve a block: {cause}");
                meters.failures.add(1);
                reply.truncate(before);
                reply.push(&Piece::unreadable(&cause));
                break;
            }
        }
    }
    meters.requests.mark(1);
    meters.blocks.mark(blocks);
    meters.bytes.mark(bytes as i64);
    Ok(Reply { bytes: Bytes::from_owner(reply), stand_in })
}
