//! Answers a fetch from the disk.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use hyper::body::Bytes;

use super::meters::Meters;
use crate::error::Result;
use crate::metrics::lock;
use crate::net::protocol::{PIECE_HEADER, Piece};
use crate::store::ReadFile;

const MOST_SPARE_BUFFERS: usize = 16;

/// The buffers of replies that have been sent. Fresh memory costs more than reading into it does.
#[derive(Clone, Default)]
pub(super) struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

struct Reply {
    /// Longer than the reply, so that reuse does not clear it.
    buffer: Vec<u8>,
    len: usize,
    home: Buffers,
}

impl Reply {
    fn extend(&mut self, bytes: usize) -> &mut [u8] {
        let start = self.len;
        self.len += bytes;
        if self.buffer.len() < self.len {
            self.buffer.resize(self.len, 0);
        }
        &mut self.buffer[start..self.len]
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let mut spare = lock(&self.home.0);
        if spare.len() < MOST_SPARE_BUFFERS {
            spare.push(std::mem::take(&mut self.buffer));
        }
    }
}

/// Reads `pieces` up to the first that fails. `open` gives a block's file, and its place there.
pub(super) fn read(
    pieces: &[Piece],
    buffers: &Buffers,
    meters: &Meters,
    open: impl Fn(&Piece) -> Result<(ReadFile, Range<u64>)>,
) -> Bytes {
    let mut buffer = lock(&buffers.0).pop().unwrap_or_default();
    buffer.reserve_exact(Piece::reply_len(pieces).saturating_sub(buffer.len()));
    let mut reply = Reply { buffer, len: 0, home: buffers.clone() };
    let (mut blocks, mut bytes) = (0, 0);
    for piece in pieces {
        let before = reply.len;
        let read = open(piece).and_then(|(file, block)| {
            let Range { start, end } = piece.within(&block);
            reply.extend(PIECE_HEADER).copy_from_slice(&(block.end - block.start).to_be_bytes());
            file.read_at(start, reply.extend((end - start) as usize)).map(|()| end - start)
        });
        match read {
            Ok(len) => (blocks, bytes) = (blocks + i64::from(piece.offset == 0), bytes + len),
            Err(cause) => {
                log::warn!("cannot serve a block: {cause}");
                meters.failures.add(1);
                let ending = Piece::unreadable(&cause);
                reply.len = before;
                reply.extend(ending.len()).copy_from_slice(&ending);
                break;
            }
        }
    }
    meters.requests.mark(1);
    meters.blocks.mark(blocks);
    meters.bytes.mark(bytes as i64);
    Bytes::from_owner(reply)
}
