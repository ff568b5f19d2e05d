//! Collects decoded frames and records as streams, until they make a batch. Nothing in them is trusted.

use std::sync::Arc;

use arrow_data::ArrayData;

use super::array::{fill, unsigned, with_width};
use super::assemble::assemble;
use super::block::PACKED_HEADER;
use super::scatter::Rows;
use super::shape::{Role, Shape};
use super::table::Table;
use crate::codec::bytes::{Sink, Source, grown, malformed, require};
use crate::codec::column::{ColumnDecoder, MAX_ITEMS, SLACK, back_to_back, copy_strings, span_len};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::records::packed::copy_short;
use crate::records::payload::MAX_FRAME_BYTES;
use crate::records::{Batch, BatchBuf, KeyField};

pub(crate) struct Collector {
    pub shape: Arc<Shape>,
    streams: Vec<Sink>,
    /// The bytes at the start of each stream that have been delivered.
    delivered: Vec<usize>,
    rows: usize,
    lane: Vec<u64>,
}

impl Collector {
    pub fn new(shape: Arc<Shape>) -> Self {
        let streams: Vec<_> = shape.streams.iter().map(|_| Sink::default()).collect();
        Self { shape, delivered: vec![0; streams.len()], streams, rows: 0, lane: Vec::new() }
    }

    /// The rows that wait to be delivered.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Their size.
    pub fn bytes(&self) -> usize {
        self.streams.iter().zip(&self.delivered).map(|(stream, done)| stream.len() - done).sum()
    }

    /// Drops what has been delivered.
    fn compact(&mut self) {
        for (stream, done) in
            self.streams.iter_mut().zip(&mut self.delivered).filter(|(_, done)| **done > 0)
        {
            let (done, len) = (std::mem::take(done), stream.len());
            stream.with_spare_mut().copy_within(done..len, 0);
            stream.truncate(len - done);
        }
    }

    /// Adds the `rows` rows that `source` holds as streams, and returns their size as records.
    pub fn decode(
        &mut self,
        source: &mut Source,
        rows: usize,
        decoder: &mut ColumnDecoder,
        arena: &mut Sink,
    ) -> Result<usize> {
        self.compact();
        let Self { shape, streams, lane, .. } = self;
        let mut bytes = 0;
        let mut spend = |more: usize| {
            bytes += more;
            require(bytes + rows * PACKED_HEADER <= MAX_FRAME_BYTES, "its rows are too long")
        };
        spend(rows * shape.head_bytes)?;
        for (at, stream) in
            shape.streams.iter().enumerate().filter(|(_, stream)| !stream.tags.is_empty())
        {
            let (tags, nested) = (source.take(stream.tags.len())?, stream.nested);
            require(tags.iter().eq(&stream.tags), "it was written with another schema")?;
            let items = if nested { source.size(MAX_FRAME_BYTES)? } else { rows };
            if nested {
                spend(items * if stream.role == Role::Text { 4 } else { stream.width })?;
            }
            for start in (0..items).step_by(MAX_ITEMS) {
                let lane = grown(lane, MAX_ITEMS.min(items - start));
                if stream.role != Role::Text {
                    numbers(source, decoder, lane, stream.width, &mut streams[at])?;
                    continue;
                }
                arena.truncate(0);
                let decoded = decoder.strings(source, lane, arena)?;
                let lengths = &mut streams[shape.levels[stream.level].counts];
                let (room, sizes) =
                    (lengths.room(4 * lane.len()), || lane.iter().map(|&span| span_len(span)));
                vectorized!(fill(room, 4, sizes()));
                lengths.advance(4 * lane.len());
                let total = vectorized!(sizes().sum::<u64>()) as usize;
                spend(total)?;
                let room = streams[at].room(total + SLACK);
                if decoded.joined {
                    room[..total].copy_from_slice(arena.bytes());
                } else {
                    copy_strings::<false>(
                        arena.with_spare(),
                        lane,
                        back_to_back(lane),
                        room,
                        decoded.longest,
                        SLACK,
                    );
                }
                streams[at].advance(total);
            }
        }
        self.rows += rows;
        Ok(bytes)
    }

    /// Adds rows that came as the values of `records`.
    pub fn append(&mut self, records: Batch) -> Result<()> {
        self.compact();
        let (shape, wrong) = (&*self.shape, || malformed("a row was written with another schema"));
        let rows: Vec<_> = records
            .iter()
            .map(|(_, row)| row.split_at_checked(shape.head_bytes))
            .collect::<Option<_>>()
            .ok_or_else(wrong)?;
        let (heads, mut tails): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        for &at in &shape.heads {
            let stream = &shape.streams[at];
            if !matches!(stream.role, Role::RowCounts(_)) {
                let room = self.streams[at].room(heads.len() * stream.width);
                with_width!(stream.width, |W| fill(
                    room,
                    W,
                    heads.iter().map(|head| unsigned(&head[stream.place..], W, 0))
                ));
                self.streams[at].advance(heads.len() * stream.width);
            }
        }
        for &at in &shape.tails {
            let (stream, sink) = (&shape.streams[at], &mut self.streams[at]);
            let counts = shape.streams[shape.levels[stream.level].row_counts].place;
            for (head, tail) in heads.iter().zip(&mut tails) {
                let size = unsigned(&head[counts..], 4, 0) as usize * stream.width;
                copy_short(tail.split_off(..size).ok_or_else(wrong)?, sink.room(size));
                sink.advance(size);
            }
        }
        self.rows += heads.len();
        if tails.iter().all(|tail| tail.is_empty()) { Ok(()) } else { Err(wrong()) }
    }

    /// Has `convert` take up to `rows` rows, or fewer while it answers `None`.
    fn deliver<T>(
        &mut self,
        rows: usize,
        mut convert: impl FnMut(&Table) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut rows = rows.min(self.rows);
        loop {
            let waiting = self.streams.iter().zip(&self.delivered);
            let table = Table::new(
                &self.shape,
                rows,
                waiting.map(|(stream, done)| &stream.bytes()[*done..]).collect(),
            )?;
            if let Some(result) = convert(&table)? {
                self.delivered
                    .iter_mut()
                    .zip(&table.streams)
                    .for_each(|(done, taken)| *done += taken.len());
                self.rows -= rows;
                require(
                    self.rows > 0 || self.bytes() == 0,
                    "it holds items that belong to no list",
                )?;
                return Ok(result);
            }
            require(rows > 1, "a row does not fit its own type")?;
            rows /= 2;
        }
    }

    /// Makes a batch of up to `rows` rows: fewer if narrow offsets or dictionary indexes cannot hold them.
    pub fn take_batch(&mut self, rows: usize, check_text: bool) -> Result<ArrayData> {
        self.deliver(rows, |table| assemble(table, check_text))
    }

    /// Moves every row to `records`, after a key whose bytes sort as `key` does.
    pub fn take_records(&mut self, key: &[KeyField], records: &mut BatchBuf) -> Result<()> {
        self.deliver(self.rows, |table| {
            table.append_keys(key, 0..table.rows, records)?;
            Rows::new(table).pack(0..table.rows, records).map(Some)
        })
    }
}

/// Appends a lane to `out`, as items of this width.
fn numbers(
    source: &mut Source,
    decoder: &mut ColumnDecoder,
    lane: &mut [u64],
    width: usize,
    out: &mut Sink,
) -> Result<()> {
    let room = out.room(lane.len() * width);
    if let (8, Ok(words)) = (width, bytemuck::try_cast_slice_mut(room)) {
        decoder.lane(source, words)?;
    } else {
        decoder.lane(source, lane)?;
        let values = lane.iter().copied();
        vectorized!(fill(room, width, values));
    }
    out.advance(lane.len() * width);
    Ok(())
}
