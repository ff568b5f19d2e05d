//! A record too large for a frame's buffers: its key, then its value, block by block.

use super::{shape, tag};
use crate::codec::bytes::{Sink, Source, require};
use crate::codec::general::{Compressor, Decompressor, MAX_BLOCK_BYTES, Method, take_block};
use crate::error::{Error, ErrorKind, Result};
use crate::records::batch::ColumnBuf;
use crate::records::packed::Packing;
use crate::records::{BatchBuf, Layout, MAX_RECORD_BYTES, Width};

/// The most bytes that two lengths and the blocks' methods add to a record.
pub(super) fn overhead(record_bytes: usize) -> usize {
    8 + record_bytes / MAX_BLOCK_BYTES + 2
}

pub(super) fn encode(
    layout: Layout,
    packed: &[u8],
    method: Method,
    general: &mut Compressor,
    scratch: &mut Sink,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut append = |bytes: &[u8]| {
        out.try_reserve(bytes.len()).map(|()| out.extend_from_slice(bytes)).map_err(|_| {
            let size = packed.len();
            Error::new(
                ErrorKind::OutOfMemory,
                format_args!("cannot allocate a frame for a record of {size} bytes"),
            )
        })
    };
    append(&[tag(shape::LARGE, Method::Stored)])?;
    let (key, value) = Packing::new(layout).unpack(packed);
    for part in [key, value] {
        append(&(part.len() as u32).to_le_bytes())?;
        for block in part.chunks(MAX_BLOCK_BYTES) {
            if method == Method::Stored {
                append(&[method as u8])?;
                append(block)?;
            } else {
                scratch.truncate(0);
                general.block(method, block, scratch)?;
                append(scratch.bytes())?;
            }
        }
    }
    Ok(())
}

pub(super) fn decode(
    source: &mut Source,
    general: &mut Decompressor,
    out: &mut BatchBuf,
) -> Result<()> {
    let key = decode_part(source, MAX_RECORD_BYTES, general, &mut out.keys)?;
    decode_part(source, MAX_RECORD_BYTES - key, general, &mut out.values).map(drop)
}

fn decode_part(
    source: &mut Source,
    limit: usize,
    general: &mut Decompressor,
    column: &mut ColumnBuf,
) -> Result<usize> {
    let len = source.below(u32::MAX as usize)?;
    let fits = column.width == Width::Variable || column.width == Width::Fixed(len as u32);
    require(fits && len <= limit, "a record has the wrong length")?;
    let blocks = (0..len).step_by(MAX_BLOCK_BYTES).map(|at| (len - at).min(MAX_BLOCK_BYTES));
    // Allocate only for blocks that are there, and touch only what they truly expand to.
    let mut ahead = *source;
    for size in blocks.clone() {
        let (_, stored) = take_block(&mut ahead, size)?;
        require(stored.len() >= size >> 14, "a block is too short")?;
    }
    column.reserve(len)?;
    for size in blocks {
        general.block(source, column.room(size)?)?;
        column.len += size;
    }
    if column.width == Width::Variable {
        column.offsets.push(column.len as u32);
    }
    Ok(len)
}
