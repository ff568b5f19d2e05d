//! Collects decoded frames and records as streams, until they make a batch. Nothing in them is trusted.

mod shared;

use std::sync::Arc;

use super::array::{fill, unsigned, with_width};
use super::assemble::{Assembler, SCRATCH_PER_ITEM};
use super::built::Built;
use super::pages::{Allocator, Queue};
use super::row_group::PACKED_HEADER;
use super::scatter::Rows;
use super::shape::{Role, Shape};
use super::shared::Receiver;
use super::table::Table;
use crate::codec::bytes::{OutBuf, Source, grown, malformed, require};
use crate::codec::column::{ColumnDecoder, MAX_ITEMS, SLACK, back_to_back, copy_strings, span_len};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::rows::MAX_FRAME_BYTES;
use crate::memory::{Budget, Reservation};
use crate::model::packed::copy_short;
use crate::model::{Batch, BatchBuf, KeyField};

/// The most bytes that are allocated ahead for a batch, since the input may end long before it is full.
const MOST_EXPECTED: usize = 512 << 10;

/// The most bytes of entries that are copied into the records of one piece, unless it has a single row.
const MOST_COPIED: usize = 256 << 10;

pub(crate) struct Collector {
    shape: Arc<Shape>,
    allocator: Allocator,
    /// The memory that assembling takes for each item.
    scratch: usize,
    streams: Vec<Queue>,
    rows: usize,
    /// The most rows to try for a batch. It is lowered when the columns' types cannot hold so many.
    fitting: usize,
    lane: Vec<u64>,
    /// Those of the last table, kept for their memory.
    offsets: Vec<Vec<u32>>,
    /// The entries, if its shape has ids.
    receiver: Option<Box<Receiver>>,
    /// For each field with ids: the offset in its stream from which they still need translating to the reader's.
    untranslated: Vec<usize>,
    /// A collector for the frame being read, if cutdeck 1.0 stored that without ids.
    by_value: Option<Box<Self>>,
    /// The rows delivered so far.
    delivered: u64,
}

impl Collector {
    /// What a reader sets aside for rebuilding, if its shape needs that.
    pub const LEAST_SCRATCH: usize = 4096 * SCRATCH_PER_ITEM;

    pub fn new(shape: Arc<Shape>, budget: &Arc<Budget>) -> Self {
        let scratch = if shape.needs_rebuilding() { SCRATCH_PER_ITEM } else { 0 };
        let streams = shape.streams.iter().map(|_| Queue::default()).collect();
        Self {
            receiver: shape.has_ids().then(|| Box::new(Receiver::new(Arc::clone(&shape)))),
            shape,
            allocator: Allocator::new(budget),
            scratch,
            streams,
            rows: 0,
            fitting: usize::MAX,
            lane: Vec::new(),
            offsets: Vec::new(),
            untranslated: Vec::new(),
            by_value: None,
            delivered: 0,
        }
    }

    /// See [`Assembler::column_of`].
    fn column(
        shape: &Arc<Shape>,
        records: &mut dyn Iterator<Item = &[u8]>,
        allocator: &Allocator,
    ) -> Result<Option<Built>> {
        let mut collector = Self::new(Arc::clone(shape), &allocator.budget);
        while collector.append_rows(records.take(4096))? > 0 {}
        Ok(collector
            .deliver(collector.rows, Self::assemble)?
            .and_then(|mut batch| batch.children.pop()))
    }

    fn assemble(&self, table: &Table) -> Result<Option<Built>> {
        let Self { streams: queues, allocator, .. } = self;
        Assembler { table, queues, allocator, column_of: Self::column }.batch()
    }

    /// Says how many rows a batch will have.
    pub fn expect(&mut self, rows: usize) {
        let likely = rows.min(MOST_EXPECTED / self.shape.head_bytes);
        for &head in &self.shape.heads {
            let width = self.shape.streams[head].width;
            self.streams[head]
                .expect(likely * width, rows.saturating_add(MAX_ITEMS).saturating_mul(width));
        }
    }

    /// The rows that wait to be delivered.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The size of those rows, and of the entries that can be freed once they are delivered.
    pub fn bytes(&self) -> usize {
        self.stream_bytes() + self.receiver.as_ref().map_or(0, |receiver| receiver.retired)
    }

    /// Streams of counts count twice, since a batch also needs them as offsets.
    fn stream_bytes(&self) -> usize {
        let counts = self.shape.levels[1..].iter().map(|level| &self.streams[level.counts]);
        self.streams.iter().chain(counts).map(Queue::len).sum()
    }

    /// Adds the `rows` rows that `source` holds as streams, and returns their size as records.
    pub fn decode(
        &mut self,
        source: &mut Source,
        rows: usize,
        decoder: &mut ColumnDecoder,
        arena: &mut OutBuf,
    ) -> Result<usize> {
        if let Some(frame) = &mut self.by_value {
            return frame.decode(source, rows, decoder, arena);
        }
        let Self { shape, streams, lane, allocator, .. } = self;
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
                    numbers(source, decoder, lane, stream.width, &mut streams[at], allocator)?;
                    continue;
                }
                arena.truncate(0);
                let decoded = decoder.strings(source, lane, arena)?;
                let lengths = &mut streams[shape.levels[stream.level].counts];
                let (room, sizes) = (lengths.room(4 * lane.len(), allocator)?, || {
                    lane.iter().map(|&span| span_len(span))
                });
                vectorized!(fill(room, 4, sizes()));
                lengths.advance(4 * lane.len());
                let total = vectorized!(sizes().sum::<u64>()) as usize;
                spend(total)?;
                let room = streams[at].room(total + SLACK, allocator)?;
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
        match &mut self.by_value {
            Some(frame) => frame.append(records),
            None => self.append_rows(records.iter().map(|(_, row)| row)).map(drop),
        }
    }

    /// Splits records into the streams, and returns how many there were.
    fn append_rows<'r>(&mut self, rows: impl Iterator<Item = &'r [u8]>) -> Result<usize> {
        let (shape, wrong) = (&*self.shape, || malformed("a row was written with another schema"));
        let rows: Vec<_> = rows
            .map(|row| row.split_at_checked(shape.head_bytes))
            .collect::<Option<_>>()
            .ok_or_else(wrong)?;
        let (heads, mut tails): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        for &at in &shape.heads {
            let stream = &shape.streams[at];
            if stream.role.is_stored() {
                let room = self.streams[at].room(heads.len() * stream.width, &self.allocator)?;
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
                copy_short(
                    tail.split_off(..size).ok_or_else(wrong)?,
                    sink.room(size, &self.allocator)?,
                );
                sink.advance(size);
            }
        }
        self.rows += heads.len();
        if tails.iter().all(|tail| tail.is_empty()) { Ok(heads.len()) } else { Err(wrong()) }
    }

    /// Passes the first `rows` rows to `convert`, and removes them unless it returns `None`.
    fn deliver<T>(
        &mut self,
        rows: usize,
        convert: impl FnOnce(&Self, &Table) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let entry_sets = self.receiver.as_ref().map_or(&[][..], |receiver| &receiver.entry_sets);
        let table = Table::reusing(
            std::mem::take(&mut self.offsets),
            &self.shape,
            rows,
            self.streams.iter().map(Queue::bytes).collect(),
            entry_sets,
        )?;
        let Some(result) = convert(self, &table)? else { return Ok(None) };
        let taken: Vec<_> = table.streams.iter().map(|stream| stream.len()).collect();
        self.offsets = table.offsets;
        self.streams.iter_mut().zip(taken).for_each(|(stream, taken)| stream.consume(taken));
        (self.rows, self.delivered) = (self.rows - rows, self.delivered + rows as u64);
        require(
            self.rows > 0 || self.stream_bytes() == 0,
            "it holds items that belong to no list",
        )?;
        Ok(Some(result))
    }

    /// As [`Self::deliver`], but whenever `convert` returns `None`, it tries again with half the rows.
    fn deliver_most<T>(
        &mut self,
        rows: usize,
        memory: &mut Reservation,
        mut convert: impl FnMut(&Self, &Table, &mut Reservation) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let rows = rows.min(self.rows).min(self.fitting);
            if let Some(result) = self.deliver(rows, |own, table| convert(own, table, memory))? {
                self.fitting = self.fitting.saturating_mul(2);
                self.receiver
                    .iter_mut()
                    .for_each(|receiver| receiver.release(self.delivered, memory));
                return Ok(result);
            }
            require(rows > 1, "a row does not fit its own type")?;
            self.fitting = rows / 2;
        }
    }

    /// Makes a batch of up to `rows` rows: fewer if narrow offsets or dictionary indexes cannot hold them,
    /// or if `memory` has too little to spare for rebuilding them.
    pub fn take_batch(&mut self, rows: usize, memory: &mut Reservation) -> Result<Built> {
        self.deliver_most(rows, memory, |own, table, memory| {
            let loan = (own.scratch * table.rebuilt_items()).saturating_sub(Self::LEAST_SCRATCH);
            if loan > 0 && !memory.require_if_plentiful(loan) {
                if table.rows > 1 {
                    return Ok(None);
                }
                memory.require(loan, 0, "rebuilding a large row")?;
            }
            let batch = own.assemble(table);
            if loan > 0 {
                memory.lower_floor(loan);
            }
            batch
        })
    }

    /// Moves rows to `records`, each with a key whose bytes sort as `key` does. It takes all, unless that
    /// would copy more than [`MOST_COPIED`] bytes of entries into them.
    pub fn take_records(
        &mut self,
        key: &[KeyField],
        records: &mut BatchBuf,
        memory: &mut Reservation,
    ) -> Result<()> {
        self.deliver_most(self.rows, memory, |Self { receiver, .. }, table, memory| {
            let copied = receiver.as_ref().map_or(0, |receiver| receiver.copied_bytes(table));
            if copied > MOST_COPIED {
                if table.rows > 1 {
                    return Ok(None);
                }
                // This only checks that it fits. The sorter reserves the memory once it has the record.
                memory.require(2 * copied, 0, "sorting a large row")?;
                memory.lower_floor(2 * copied);
            }
            table.append_keys(key, 0..table.rows, records)?;
            let changed = receiver.iter().flat_map(|receiver| receiver.take_unpinned(table));
            let changed: Vec<_> = changed.collect();
            if changed.is_empty() {
                return Rows::new(table).pack(0..table.rows, records).map(Some);
            }
            let mut streams = table.streams.clone();
            changed.iter().for_each(|(stream, bytes)| streams[*stream] = bytes);
            let table = Table::new(table.shape, table.rows, streams, table.entry_sets)?;
            Rows::new(&table).pack(0..table.rows, records).map(Some)
        })
    }
}

/// Appends a lane to `out`, as items of this width.
fn numbers(
    source: &mut Source,
    decoder: &mut ColumnDecoder,
    lane: &mut [u64],
    width: usize,
    out: &mut Queue,
    allocator: &Allocator,
) -> Result<()> {
    let room = out.room(lane.len() * width, allocator)?;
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

#[cfg(test)]
mod tests {
    use arrow_schema::{DataType, Field, Schema};

    use super::*;
    use crate::memory::counting::peak;
    use crate::model::Column;

    /// 30,000 rows of a dictionary of distinct strings, the batch made of them, and the memory reserved and used.
    fn rebuild(budget: usize) -> (Built, usize, usize) {
        let column = Field::new_dictionary("word", DataType::Int32, DataType::Utf8, false);
        let shape = Shape::new(Schema::new(vec![column])).unwrap().by_value().unwrap();
        let row = |at| [&[0], &100u32.to_le_bytes()[..], format!("{at:100}").as_bytes()].concat();
        let data: Vec<_> = (0..30_000).flat_map(row).collect();
        let [keys, values] = [0, 105].map(|width| Column::Fixed { data: &data, width });
        let budget = Budget::new(budget, true);
        let (mut collector, mut memory) =
            (Collector::new(shape, &budget), Reservation::new(&budget, false));
        collector.append(Batch { count: 30_000, keys, values }).unwrap();
        let mut batch = None;
        let used = peak(|| batch = collector.take_batch(30_000, &mut memory).ok());
        assert_eq!(memory.reserved(), 0);
        (batch.unwrap(), memory.peak() + Collector::LEAST_SCRATCH, used)
    }

    #[test]
    fn a_dictionary_is_rebuilt_within_the_memory_reserved() {
        let (batch, reserved, used) = rebuild(1 << 30);
        // The batch's own pages are the host's: its text with a quarter to spare, its offsets and its indexes.
        let own = 30_000 * 125 + 2 * (128 << 10);
        assert!(batch.len == 30_000 && used <= own + reserved, "{used} of {own} and {reserved}");
        assert_eq!(rebuild(0).0.len, 3750);
    }
}
