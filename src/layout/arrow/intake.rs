//! Writing Arrow batches: straight into a row group for each partition when the writer has buckets, and
//! otherwise as records, which every writer can hold, spill and sort.

use std::ops::Range;
use std::sync::Arc;

use super::entry_frames::WithEntries;
use super::scatter::Rows;
use super::shared::Usage;
use super::{Array, Interner, Shape, Shredder};
use crate::codec::Codec;
use crate::codec::general::Compressor;
use crate::error::{Error, Refusable, Result};
use crate::layout::{DigestKind, FrameConsumer, Intake, RecordStore};
use crate::metrics::task::Figure;
use crate::model::refused::fingerprint;
use crate::model::{
    Batch, BatchBuf, Dependency, Key, KeyField, Keyed, Layout, MAX_RECORD_BYTES, Partitioner,
    Placer,
};
use crate::task::Task;

/// A batch is shredded and stored in *chunks* of up to this many rows.
const CHUNK_ROWS: usize = 8192;
/// Where memory is plentiful, a batch of up to this many rows is shredded as one chunk.
const MOST_WHOLE_ROWS: usize = 16 * CHUNK_ROWS;
/// The memory for shredding: at least the first, and the second where memory is plentiful.
const LEAST_SCRATCH: usize = 128 << 10;
const AMPLE_SCRATCH: usize = 2 << 20;
/// Records and keys are made in pieces of this size.
const PIECE_BYTES: usize = 32 << 10;

pub(super) struct ArrowIntake {
    shape: Arc<Shape>,
    key: Vec<KeyField>,
    shredder: Shredder,
    interner: Interner,
    /// Whether rows with ids need their hashes, for the digest or for round-robin.
    hashed: bool,
    /// Whether rows are placed by range, for which their keys are made.
    ranged: bool,
    /// Rows on their way to the store as records.
    records: BatchBuf,
    /// The partitions of a chunk's rows.
    ids: Vec<u32>,
    /// The memory reserved for shredding one chunk.
    scratch: usize,
    /// The rows in a chunk, which halves whenever they do not fit the scratch memory.
    chunk_rows: usize,
    /// A batch of up to this many rows is one chunk. It is 0 once such a batch has not fitted.
    whole_rows: usize,
}

impl ArrowIntake {
    pub fn new(
        task: &mut Task,
        dependency: &Dependency,
        usage: Option<Arc<Usage>>,
        digest: Option<DigestKind>,
    ) -> Result<Self> {
        if digest == Some(DigestKind::Spark) {
            return Err(Error::argument("Arrow rows have no row checksum in Spark"));
        }
        let shape = Arc::clone(dependency.shape()?);
        task.memory.require(2 * LEAST_SCRATCH + 4 * PIECE_BYTES, 0, "taking Arrow batches")?;
        if shape.has_ids() && matches!(task.context.codec, Codec::Zstd | Codec::ColumnarZstd) {
            task.memory.require(Compressor::zstd_memory(task.context.zstd_level), 0, "encoding")?;
        }
        let ample = task.memory.require_if_plentiful(2 * AMPLE_SCRATCH);
        let scratch = if ample { AMPLE_SCRATCH } else { LEAST_SCRATCH };
        Ok(Self {
            interner: Interner::new(&shape, usage),
            hashed: shape.has_ids()
                && (digest.is_some() || dependency.partitioner == Partitioner::RoundRobin),
            ranged: matches!(dependency.partitioner, Partitioner::Range(_)),
            shape,
            key: dependency.key.clone(),
            shredder: Shredder::default(),
            records: BatchBuf::new(dependency.layout),
            ids: Vec::new(),
            scratch,
            chunk_rows: CHUNK_ROWS,
            whole_rows: if ample { CHUNK_ROWS } else { 0 },
        })
    }

    /// Reserves enough memory to shred a batch of `rows` rows as one chunk, if memory is plentiful. That saves
    /// time: a batch of several chunks is shredded twice, since all of it is checked before any is stored.
    fn widen(&mut self, task: &mut Task, rows: usize) {
        if self.whole_rows > 0 && (self.whole_rows + 1..=MOST_WHOLE_ROWS).contains(&rows) {
            let chunks = rows.div_ceil(CHUNK_ROWS);
            if task.memory.require_if_plentiful(2 * (chunks * AMPLE_SCRATCH - self.scratch)) {
                (self.scratch, self.whole_rows) = (chunks * AMPLE_SCRATCH, chunks * CHUNK_ROWS);
            }
        }
    }

    /// Shreds as many of `rows` as fit, at least one, and hands them to `take`.
    fn chunk(
        &mut self,
        task: &mut Task,
        store: &mut dyn RecordStore,
        batch: &Array,
        rows: Range<usize>,
        take: impl FnOnce(
            &mut Task,
            &mut dyn RecordStore,
            &Rows,
            &[KeyField],
            &mut BatchBuf,
            &mut Vec<u32>,
        ) -> Result<()>,
    ) -> Refusable<()> {
        // A large row raises the task's minimum by `lent`, until it is written or refused.
        let (mut memory, mut lent) = (self.scratch, 0);
        let mut lend = |task: &mut Task, store: &mut dyn RecordStore, bytes| -> Refusable<()> {
            if bytes == 0 {
                return Ok(Ok(()));
            }
            store.make_way(task, bytes)?;
            Ok(task.memory.require(bytes, 0, "a large row").map(|()| lent += bytes))
        };
        let outcome = loop {
            task.canceller.check()?;
            let whole = rows.start == 0 && rows.end <= self.whole_rows;
            let end = if whole { rows.end } else { rows.end.min(rows.start + self.chunk_rows) };
            let sharing = Some((&mut self.interner, &mut task.memory));
            match self.shredder.shred(&self.shape, batch, rows.start..end, memory, sharing) {
                Ok(Some(table)) => {
                    let mut rows = Rows::new(&table);
                    // Chunks grow back slowly, in case the rows get smaller again.
                    self.chunk_rows =
                        CHUNK_ROWS.min(self.chunk_rows + self.chunk_rows.div_ceil(16));
                    // Making a key or a record copies a row, so the largest must fit.
                    let largest = rows.largest();
                    let named = (0..table.rows).filter(|_| self.ranged && self.shape.has_ids());
                    let named =
                        named.map(|row| rows.named_bytes(&self.key, row)).max().unwrap_or(0);
                    let mut admitted =
                        lend(task, store, (largest + named).saturating_sub(PIECE_BYTES))?;
                    if admitted.is_ok() {
                        admitted = store.admit(task, largest)?;
                    }
                    if admitted.is_ok() {
                        if self.hashed {
                            rows.hash();
                        }
                        take(task, store, &rows, &self.key, &mut self.records, &mut self.ids)?;
                    }
                    break admitted;
                }
                Ok(None) if whole => {
                    task.memory.lower_floor(2 * (self.scratch - AMPLE_SCRATCH));
                    (self.shredder, self.whole_rows) = Default::default();
                    (self.scratch, memory) = (AMPLE_SCRATCH, AMPLE_SCRATCH);
                }
                Ok(None) if end - rows.start > 1 => self.chunk_rows = (end - rows.start) / 2,
                Ok(None) if memory > 2 * MAX_RECORD_BYTES => {
                    break Err(Error::limit(format_args!(
                        "row {} is past the limit of {MAX_RECORD_BYTES} bytes",
                        rows.start
                    )));
                }
                Ok(None) => match lend(task, store, memory)? {
                    Ok(()) => memory *= 2,
                    refusal => break refusal,
                },
                Err(refusal) => break Err(refusal),
            }
        };
        if memory > self.scratch {
            self.shredder = Shredder::default();
        }
        if lent > 0 {
            self.records =
                BatchBuf::new(Layout::Arrow { columns: self.shape.root.children.len() as u32 });
            task.memory.lower_floor(lent);
        }
        Ok(outcome)
    }
}

impl Intake for ArrowIntake {
    fn add_shared_values(
        &mut self,
        task: &mut Task,
        file: &mut dyn FrameConsumer,
        write: &mut dyn FnMut(&mut Task, &mut dyn FrameConsumer) -> Result<()>,
    ) -> Result<()> {
        if !self.shape.has_ids() {
            return write(task, file);
        }
        self.interner.finish(&self.shape);
        let mut file = WithEntries::new(task, &self.interner, file)?;
        write(task, &mut file)
    }

    fn write(
        &mut self,
        task: &mut Task,
        store: &mut dyn RecordStore,
        placer: &Placer,
        batch: &Array,
        first: usize,
        given: Option<&[u32]>,
    ) -> Refusable<usize> {
        if let Err(refusal) = placer.check(given, batch.len) {
            return Ok(Err(refusal));
        }
        self.widen(task, batch.len);
        // Every chunk is checked before the first is written. A batch of one chunk needs only one pass,
        // and one that is resumed after a grant of memory was checked by the first call.
        let (mut checked, mut at) = (if first == 0 { 0 } else { batch.len }, first);
        while at < batch.len && task.memory_needed == 0 {
            let writing = checked == batch.len;
            let start = if writing { at } else { checked };
            let step = self.chunk(
                task,
                store,
                batch,
                start..batch.len,
                |task, store, rows, key, records, ids| {
                    checked = checked.max(start + rows.table.rows);
                    if writing || (start == first && checked == batch.len) {
                        let given = given.map(|given| &given[at..at + rows.table.rows]);
                        let ids = placer.place(&KeyedRows { rows, key }, given, ids)?;
                        at += insert(task, store, records, rows, ids)?;
                    }
                    Ok(())
                },
            )?;
            match step {
                Err(refusal) if at == first => {
                    self.interner.discard(&mut task.memory);
                    return Ok(Err(refusal));
                }
                step => step?,
            }
            if at > first {
                self.interner.keep();
            }
        }
        Ok(Ok(at - first))
    }
}

/// Rows, and the columns that they are placed by.
struct KeyedRows<'a> {
    rows: &'a Rows<'a>,
    key: &'a [KeyField],
}

impl Keyed for KeyedRows<'_> {
    fn count(&self) -> usize {
        self.rows.table.rows
    }

    fn hash(&self, _: &Key, hashes: &mut Vec<u32>) {
        self.rows.table.hash_keys(self.key, hashes);
    }

    fn each_batch(&self, mut take: impl FnMut(Batch<'_>) -> Result<()>) -> Result<()> {
        let (Self { rows, key }, mut keys, mut at) = (self, BatchBuf::new(Layout::KEYS), 0);
        while at < self.count() {
            let (mut piece, mut named) = (rows.piece(at, PIECE_BYTES), 0);
            if rows.table.shape.has_ids() {
                let fits = |row: &usize| {
                    named += rows.named_bytes(key, *row);
                    named <= PIECE_BYTES
                };
                piece.end = at + piece.clone().take_while(fits).count().max(1);
            }
            keys.clear();
            (keys.count, at) = (piece.len(), piece.end);
            rows.table.append_keys(key, piece, &mut keys)?;
            take(keys.view())?;
        }
        Ok(())
    }
}

/// Stores rows in the partitions `ids`. Returns how many it took: all, unless the host must first grant memory.
fn insert(
    task: &mut Task,
    store: &mut dyn RecordStore,
    records: &mut BatchBuf,
    rows: &Rows,
    ids: &[u32],
) -> Result<usize> {
    let mut at = 0;
    while at < ids.len() && task.memory_needed == 0 {
        task.canceller.check()?;
        let end = ids.len().min((at + 1).next_multiple_of(CHUNK_ROWS));
        let scattered = store.insert_columns(task, rows, at, &ids[at..end])?;
        at += scattered.unwrap_or(0);
        if scattered.unwrap_or(0) == 0 {
            // A row that does not fit its row group goes as a record, for which the writer makes room.
            let piece = rows.piece(at, if scattered.is_some() { 0 } else { PIECE_BYTES });
            records.clear();
            rows.pack(piece.clone(), records)?;
            at += store.insert(task, records.view(), &ids[piece])?;
        }
    }
    task.figures[Figure::RecordsTaken] += at as u64;
    task.figures[Figure::BytesTaken] += rows.bytes(0..at) as u64;
    Ok(at)
}

/// A hash of a row that is the same in any batch or slice. `None` if the row cannot be written.
pub(crate) fn row_fingerprint(
    shape: &Shape,
    layout: Layout,
    batch: &Array,
    row: usize,
    partition: Option<u32>,
) -> Option<u64> {
    let (mut shredder, mut record) = (Shredder::default(), BatchBuf::new(layout));
    let shape = shape.by_value().ok()?;
    let table = shredder.shred(&shape, batch, row..row + 1, MAX_RECORD_BYTES, None).ok()??;
    Rows::new(&table).pack(0..1, &mut record).ok()?;
    record.view().iter().next().map(|record| fingerprint(record, partition))
}
