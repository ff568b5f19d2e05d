//! Encodes a row group's streams with the column codec.

use std::sync::Arc;

use super::array::{widen, with_width};
use super::row_group::{PACKED_HEADER, RowGroup};
use super::shape::{Role, Shape};
use super::shared::Usage;
use crate::codec::bytes::{OutBuf, grown, grown_size};
use crate::codec::column::{
    ColumnEncoder, LANE_MEMORY, LaneHistory, MAX_ITEMS, SLACK, StringsHistory, back_to_back,
    copy_strings, span, span_len,
};
use crate::codec::frame::{FrameWriter, Version};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::rows::{HAS_IDS, MAX_FRAME_BYTES, PayloadEncoder, SegmentState};
use crate::layout::{Arrangement, Digest, Encoder, Purpose, RawFrame};

/// A frame with fewer rows is stored as records unless they are long: the streams' headers would outweigh the gain.
const FEWEST_ROWS: usize = 8;

#[derive(Default)]
struct History {
    lane: LaneHistory,
    strings: StringsHistory,
}

/// Encodes a writer's frames: as streams where that pays, and otherwise as records.
pub(super) struct RowGroupEncoder {
    shape: Arc<Shape>,
    /// Notes which entries each partition's rows name, if they have ids.
    usage: Option<Arc<Usage>>,
    payload: PayloadEncoder,
    /// Scratch for turning packed records into a row group.
    transposed: Vec<u8>,
    streams: StreamEncoder,
}

#[derive(Default)]
struct StreamEncoder {
    histories: Vec<History>,
    starts: Vec<u32>,
    /// A hash or a span for each row.
    per_row: Vec<u64>,
    lane: Vec<u64>,
    /// One stream, gathered from the rows' tails. For a stream of text, `lengths` has its lengths.
    joined: Vec<u8>,
    lengths: Vec<u8>,
}

impl RowGroupEncoder {
    pub fn new(shape: Arc<Shape>, usage: Option<Arc<Usage>>, payload: PayloadEncoder) -> Self {
        let histories = shape.streams.iter().map(|_| History::default()).collect();
        Self {
            shape,
            usage,
            payload,
            transposed: Vec::new(),
            streams: StreamEncoder { histories, ..Default::default() },
        }
    }

    /// The most memory that it holds, when packed records come in frames of `frame_bytes`.
    pub fn memory(shape: &Shape, frame_bytes: usize) -> usize {
        let rows = (frame_bytes / (PACKED_HEADER + shape.head_bytes)).max(MAX_ITEMS);
        let nested = shape.streams.iter().any(|stream| stream.nested);
        let joined = if nested { 2 * grown_size(MAX_FRAME_BYTES + SLACK) } else { 0 };
        let histories = shape.streams.len() * (size_of::<LaneHistory>() + StringsHistory::MEMORY);
        grown_size(MAX_FRAME_BYTES) + 12 * grown_size(rows) + LANE_MEMORY + joined + histories
    }
}

impl Encoder for RowGroupEncoder {
    fn encode(
        &mut self,
        raw: RawFrame<'_>,
        purpose: Purpose,
        segment: &mut SegmentState,
        writer: &mut FrameWriter,
        out: &mut Vec<u8>,
    ) -> Result<(Digest, usize)> {
        let Self { shape, usage, payload, transposed, streams } = self;
        let Purpose::Output(digest_kind) = purpose else {
            return Encoder::encode(payload, raw, purpose, segment, writer, out);
        };
        let (row_group, mut digest) = (as_row_group(shape, raw, transposed), Digest::default());
        if digest_kind.is_some() {
            let hashes = streams.hashes(row_group).iter().copied().map(Digest::of_hash);
            digest = hashes.fold(digest, Digest::join);
        }
        if let Some(usage) = usage {
            streams.mark_entries(row_group, raw.partition, usage);
        }
        let (count, flag) = (raw.count, if shape.has_ids() { HAS_IDS } else { 0 });
        let mut write = |len, encode: &mut dyn FnMut(&mut Vec<u8>) -> Result<Version>| {
            writer.write(count, len, out, |out| {
                let tag = out.len();
                encode(out).inspect(|_| out[tag] |= flag)
            })
        };
        let start = if payload.is_columnar() && repays_streams(shape, raw) {
            write(row_group.packed_bytes(), &mut |out| {
                payload.encode_streams(out, |columns, body| {
                    streams.encode(row_group, columns, segment, body)
                })?;
                Ok(segment.version())
            })?
        } else {
            let records = without_hashes(shape, raw.bytes, transposed);
            write(records.len(), &mut |out| {
                PayloadEncoder::encode(payload, records, count, segment, out)?;
                Ok(segment.version())
            })?
        };
        Ok((digest, start))
    }
}

/// Whether rows are better encoded as streams than as records. Those of a bucket always are.
fn repays_streams(shape: &Shape, raw: RawFrame<'_>) -> bool {
    let len = raw.bytes.len();
    let enough = raw.count >= FEWEST_ROWS || len >= 2048 + 64 * shape.streams.len();
    matches!(raw.arrangement, Arrangement::RowGroup { .. }) || enough && len <= MAX_FRAME_BYTES
}

/// The rows of a frame as a row group, which lies in `transposed` if they had to be rearranged.
fn as_row_group<'a>(
    shape: &'a Shape,
    raw: RawFrame<'a>,
    transposed: &'a mut Vec<u8>,
) -> RowGroup<'a> {
    let RawFrame { bytes, count: rows, .. } = raw;
    match raw.arrangement {
        Arrangement::RowGroup { room } => return RowGroup { shape, bytes, room, rows },
        _ if rows == 1 => return RowGroup { shape, bytes: &bytes[PACKED_HEADER..], room: 1, rows },
        Arrangement::Packed => {}
    }
    let (mut rest, mut tail) = (bytes, rows * shape.head_bytes);
    let bytes = grown(transposed, bytes.len() - rows * PACKED_HEADER);
    for row in 0..rows {
        let (len, after) = rest.split_first_chunk().expect("a packed record");
        let record;
        (record, rest) = after.split_at(u32::from_ne_bytes(*len) as usize);
        RowGroup::put(shape, record, bytes, rows, row, tail);
        tail += record.len() - shape.head_bytes;
    }
    RowGroup { shape, bytes, room: rows, rows }
}

/// Packed records with their row hashes set to zero. Readers ignore those, and they would not compress.
fn without_hashes<'a>(shape: &Shape, packed: &'a [u8], copy: &'a mut Vec<u8>) -> &'a [u8] {
    if !shape.has_ids() || packed.len() > MAX_FRAME_BYTES {
        return packed;
    }
    let (copy, mut at) = (grown(copy, packed.len()), 0);
    copy.copy_from_slice(packed);
    while let Some(len) = packed[at..].first_chunk() {
        copy[at + PACKED_HEADER..][..8].fill(0);
        at += PACKED_HEADER + u32::from_ne_bytes(*len) as usize;
    }
    copy
}

impl StreamEncoder {
    /// Records which entries a row group of `partition` names. Ordered dictionaries are always sent whole.
    pub fn mark_entries(&mut self, row_group: RowGroup, partition: u32, usage: &Usage) {
        let shape = row_group.shape;
        let (mut passed, mut starts) = (0, None);
        for (at, field) in shape.shared.iter().enumerate().filter(|(_, field)| !field.ordered) {
            if shape.streams[field.ids].level == 0 {
                usage.mark(
                    at,
                    partition,
                    row_group.head(field.ids).as_chunks::<8>().0.iter().map(widen),
                );
                continue;
            }
            let starts =
                starts.get_or_insert_with(|| row_group.tail_starts(&mut self.starts).to_vec());
            while shape.tails[passed] < field.ids {
                let each = starts.iter_mut().zip(row_group.tail_sizes(shape.tails[passed]));
                each.for_each(|(start, size)| *start += size);
                passed += 1;
            }
            let rows = starts.iter().zip(row_group.tail_sizes(field.ids));
            let rows =
                rows.map(|(start, size)| &row_group.tails()[*start as usize..][..size as usize]);
            usage.mark(at, partition, rows.flat_map(|row| row.as_chunks::<8>().0).map(widen));
        }
    }

    /// A hash of each row.
    pub fn hashes(&mut self, row_group: RowGroup) -> &[u64] {
        let hashes = grown(&mut self.per_row, row_group.rows);
        row_group.hash_rows(row_group.tail_starts(&mut self.starts), hashes);
        hashes
    }

    /// Appends the streams, each after its tags.
    pub fn encode(
        &mut self,
        row_group: RowGroup,
        encoder: &mut ColumnEncoder,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<()> {
        let (shape, Self { histories, starts, per_row, lane, joined, lengths }) =
            (row_group.shape, self);
        let (starts, spans) = (row_group.tail_starts(starts), grown(per_row, row_group.rows));
        for (at, (stream, history)) in shape.streams.iter().zip(histories).enumerate() {
            stream.tags.iter().for_each(|&tag| out.byte(tag));
            if stream.level == 0 {
                if !stream.tags.is_empty() {
                    numbers(row_group.head(at), stream.width, lane, |lane| {
                        encoder.lane(lane, &mut history.lane, out)
                    });
                }
                continue;
            }
            let each = spans.iter_mut().zip(&mut *starts).zip(row_group.tail_sizes(at));
            vectorized!(each.for_each(|((place, start), size)| {
                *place = span((*start).into(), size.into());
                *start += size;
            }));
            if !stream.nested {
                for spans in spans.chunks(MAX_ITEMS) {
                    encoder.strings(
                        row_group.tails(),
                        spans,
                        &mut history.strings,
                        segment,
                        out,
                    )?;
                }
                continue;
            }
            let sizes = spans.iter().map(|&span| span_len(span) as usize);
            let (total, longest) = vectorized!(
                sizes.fold((0, 0), |(total, most), size| (total + size, size.max(most)))
            );
            let room = grown(joined, total + SLACK);
            copy_strings::<false>(
                row_group.tails(),
                spans,
                back_to_back(spans),
                room,
                longest,
                SLACK,
            );
            match stream.role {
                Role::Lengths => {
                    lengths.clear();
                    lengths.extend_from_slice(&room[..total]);
                }
                Role::Text => {
                    out.varint(lengths.len() as u64 / 4);
                    let mut end = 0;
                    for lengths in lengths.as_chunks::<4>().0.chunks(MAX_ITEMS) {
                        let spans = grown(lane, lengths.len());
                        for (place, len) in spans.iter_mut().zip(lengths) {
                            (*place, end) = (span(end, widen(len)), end + widen(len));
                        }
                        encoder.strings(room, spans, &mut history.strings, segment, out)?;
                    }
                }
                _ => {
                    out.varint((total / stream.width) as u64);
                    numbers(&room[..total], stream.width, lane, |lane| {
                        encoder.lane(lane, &mut history.lane, out)
                    });
                }
            }
        }
        Ok(())
    }
}

/// Hands `items` of this width to `encode`, as lanes.
fn numbers(items: &[u8], width: usize, lane: &mut Vec<u64>, mut encode: impl FnMut(&[u64])) {
    for items in items.chunks(MAX_ITEMS * width) {
        if let (8, Ok(words)) = (width, bytemuck::try_cast_slice(items)) {
            encode(words);
            continue;
        }
        let lane = grown(lane, items.len() / width);
        with_width!(width, |W| {
            let each = lane.iter_mut().zip(items.as_chunks::<W>().0);
            vectorized!(each.for_each(|(value, item)| *value = widen(item)))
        });
        encode(lane);
    }
}
