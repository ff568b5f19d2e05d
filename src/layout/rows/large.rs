//! A record too large for a frame's buffers: its key, then its value, piece by piece.

use super::{shape, tag};
use crate::codec::bytes::{OutBuf, Source, require};
use crate::codec::column::{ColumnDecoder, ColumnEncoder, MAX_BYTES, SLACK};
use crate::codec::general::Method;
use crate::error::Result;
use crate::memory::allocate;
use crate::model::ColumnBuf;
use crate::model::packed::Packing;
use crate::model::{BatchBuf, Layout, MAX_RECORD_BYTES, Width};

/// The most bytes that two lengths and the pieces' headers add to a record.
pub(super) fn overhead(record_bytes: usize) -> usize {
    8 + (record_bytes / MAX_BYTES + 2) * ColumnEncoder::TEXT_OVERHEAD
}

/// Appends the payload. `encode_piece` appends a piece to `scratch`, as text.
pub(super) fn encode(
    layout: Layout,
    packed: &[u8],
    scratch: &mut OutBuf,
    out: &mut Vec<u8>,
    mut encode_piece: impl FnMut(&[u8], &mut OutBuf) -> Result<()>,
) -> Result<()> {
    let mut append = |bytes: &[u8]| {
        allocate(out.len() + bytes.len(), || out.try_reserve(bytes.len()))
            .map(|()| out.extend_from_slice(bytes))
    };
    append(&[tag(shape::LARGE, Method::Stored)])?;
    let (key, value) = Packing::new(layout).unpack(packed);
    for part in [key, value] {
        append(&(part.len() as u32).to_le_bytes())?;
        for piece in part.chunks(MAX_BYTES) {
            scratch.truncate(0);
            encode_piece(piece, scratch)?;
            append(scratch.bytes())?;
        }
    }
    Ok(())
}

/// Appends the record to `out`, unless it claims more than `limit` bytes.
pub(super) fn decode(
    source: &mut Source,
    limit: usize,
    decoder: &mut ColumnDecoder,
    arena: &mut OutBuf,
    out: &mut BatchBuf,
) -> Result<()> {
    let limit = limit.min(MAX_RECORD_BYTES);
    let key = decode_part(source, limit, decoder, arena, &mut out.keys)?;
    decode_part(source, limit - key, decoder, arena, &mut out.values).map(drop)
}

fn decode_part(
    source: &mut Source,
    limit: usize,
    decoder: &mut ColumnDecoder,
    arena: &mut OutBuf,
    column: &mut ColumnBuf,
) -> Result<usize> {
    let len = source.below(u32::MAX as usize)?;
    let fits = column.width == Width::Variable || column.width == Width::Fixed(len as u32);
    // A full piece takes at least eight bytes, so a short payload cannot claim a huge record. The
    // memory reserved here is touched only as pieces are decoded.
    require(
        fits && len <= limit && len / MAX_BYTES <= source.0.len() / 8,
        "a record has the wrong length",
    )?;
    column.reserve(len + SLACK)?;
    for size in (0..len).step_by(MAX_BYTES).map(|at| (len - at).min(MAX_BYTES)) {
        decoder.long_text(source, column.room(size + SLACK)?, size, arena)?;
        column.len += size;
    }
    if column.width == Width::Variable {
        column.offsets.push(column.len as u32);
    }
    Ok(len)
}
