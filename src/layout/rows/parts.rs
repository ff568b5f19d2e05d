//! The bytes layout as columns: the keys, then the values.
//! Each is a *part*. A part of a short fixed width is a lane for each eight bytes; any other is a column of strings.

use super::decoder::Joiner;
use super::encoder::{Group, prefetch_all};
use crate::codec::bytes::{Source, grown, load_word, low_bytes, require, store_word};
use crate::codec::column::{
    LANE_MEMORY, LaneHistory, SLACK, StringsHistory, back_to_back, copy_strings, span, span_len,
    span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::model::ColumnBuf;
use crate::model::packed::Packing;
use crate::model::{Layout, Width};

/// The widest part that goes straight to lanes. A wider one is strings, whose words may become lanes.
const MAX_LANE_BYTES: usize = 16;

/// The width of a part that goes straight to lanes.
pub(super) fn lane_bytes(width: Width) -> Option<usize> {
    match width {
        Width::Fixed(width) if width as usize <= MAX_LANE_BYTES => Some(width as usize),
        _ => None,
    }
}

/// Where each lane starts in its part. The last lane comes first. A decoder writes whole words, so
/// if that lane is short it overwrites the start of the next item, which the first lane then mends.
fn lane_offsets(width: usize) -> impl Iterator<Item = usize> {
    (0..width.div_ceil(8)).rev().map(|lane| 8 * lane)
}

#[derive(Default)]
struct Part {
    spans: Vec<u64>,
    lanes: [LaneHistory; MAX_LANE_BYTES / 8],
    strings: StringsHistory,
}

pub(super) struct PartSplitter {
    layout: Layout,
    parts: [Part; 2],
    values: Vec<u64>,
}

impl PartSplitter {
    pub const MEMORY: usize = size_of::<Self>() + 3 * LANE_MEMORY + 2 * StringsHistory::MEMORY;

    pub fn new(layout: Layout) -> Self {
        Self { layout, parts: Default::default(), values: Vec::new() }
    }

    /// Appends the group's columns, and gives the packed bytes that it spans.
    pub fn split(&mut self, group: &mut Group) -> Result<usize> {
        let (packed, count, packing) = (group.packed, group.count, Packing::new(self.layout));
        let [keys, values] = self.parts.each_mut().map(|part| grown(&mut part.spans, count));
        let mut at = 0;
        if packing.header() > 0 && group.out.len() == 1 {
            prefetch_all(packed);
        }
        for (key, value) in keys.iter_mut().zip(values) {
            let (key_len, value_len) = packing.lengths(&packed[at..]);
            at += packing.header();
            *key = span(at as u64, key_len as u64);
            *value = span((at + key_len) as u64, value_len as u64);
            at += key_len + value_len;
        }
        for (part, width) in self.parts.iter_mut().zip([self.layout.key(), self.layout.value()]) {
            let spans = &part.spans[..count];
            if group.too_long() {
                break;
            }
            let Some(width) = lane_bytes(width) else {
                group.encoder.strings(
                    packed,
                    spans,
                    &mut part.strings,
                    group.segment,
                    group.out,
                )?;
                continue;
            };
            for (offset, history) in lane_offsets(width).zip(&mut part.lanes) {
                let (values, mask) = (grown(&mut self.values, count), low_bytes(width - offset));
                for (value, &span) in values.iter_mut().zip(spans) {
                    *value = load_word(packed, span_start(span) as usize + offset) & mask;
                }
                group.encoder.lane(values, history, group.out);
            }
        }
        Ok(at)
    }
}

/// Appends a group's keys, or its values, to `column`.
pub(super) fn join(
    count: usize,
    joiner: &mut Joiner,
    source: &mut Source,
    column: &mut ColumnBuf,
) -> Result<()> {
    if let Some(width) = lane_bytes(column.width) {
        joiner.spend(count * width)?;
        for offset in lane_offsets(width) {
            let values = grown(&mut joiner.values, count);
            joiner.decoder.lane(source, values)?;
            let room = column.room(count * width + SLACK)?;
            values
                .iter()
                .enumerate()
                .for_each(|(item, &value)| store_word(room, item * width + offset, value));
        }
        column.len += count * width;
        return Ok(());
    }
    joiner.arena.truncate(0);
    let decoded =
        joiner.decoder.strings(source, grown(&mut joiner.values, count), &mut joiner.arena)?;
    let lengths = joiner.values[..count].iter().map(|&span| span_len(span) as usize);
    let total = vectorized!(lengths.sum());
    joiner.spend(total)?;
    let (spans, room) = (&joiner.values[..count], column.room(total + SLACK)?);
    if decoded.joined {
        room[..total].copy_from_slice(joiner.arena.bytes());
    } else {
        copy_strings::<false>(
            joiner.arena.with_spare(),
            spans,
            back_to_back(spans),
            room,
            decoded.longest,
            SLACK,
        );
    }
    match column.width {
        Width::Fixed(width) => {
            let width = width as usize;
            let fits = decoded.longest <= width && Some(total) == width.checked_mul(count);
            require(fits, "items do not have the layout's width")?;
        }
        Width::Variable => {
            let mut end = column.len as u32;
            column.offsets.extend(spans.iter().map(|&span| {
                end += span_len(span) as u32;
                end
            }));
        }
    }
    column.len += total;
    Ok(())
}
