//! Writing Arrow batches: straight into a row group for each partition when the writer has buckets, and
//! otherwise as records, which every writer can hold, spill and sort.

mod buckets;
mod entries;

use std::ops::Range;
use std::sync::Arc;

use arrow_data::ArrayData;
pub(super) use buckets::ColumnBuckets;
pub(super) use entries::WithEntries;

use super::engine::{Engine, Store};
use super::{OutputWriter, Writer};
use crate::codec::Codec;
use crate::codec::general::Compressor;
use crate::error::{Error, Result};
use crate::layout::arrow::{Array, Interner, Rows, Shape, Shredder, Table};
use crate::metrics::task::Figure;
use crate::model::refused::fingerprint;
use crate::model::{BatchBuf, Dependency, KeyField, Layout, MAX_RECORD_BYTES, Partitioner, Placer};
use crate::task::Task;

/// The most rows that are shredded at once.
const CHUNK_ROWS: usize = 8192;
/// The memory for shredding: at least the first, and the second where memory is plentiful.
const LEAST_SCRATCH: usize = 128 << 10;
const AMPLE_SCRATCH: usize = 2 << 20;
/// Records and keys are made in pieces of this size.
const PIECE_BYTES: usize = 32 << 10;

pub(super) struct Intake {
    shape: Arc<Shape>,
    key: Vec<KeyField>,
    shredder: Shredder,
    interner: Interner,
    /// Whether rows with ids need their hashes, for the digest or for round-robin.
    hashed: bool,
    ranged: bool,
    /// Rows on their way to the store as records.
    records: BatchBuf,
    scratch: usize,
    /// The rows in a chunk, which halves whenever they do not fit the scratch memory.
    chunk_rows: usize,
}

impl Intake {
    pub fn new(
        task: &mut Task,
        dependency: &Dependency,
        digests: bool,
    ) -> Result<Option<Box<Self>>> {
        let Some(shape) = task.shape.clone() else { return Ok(None) };
        task.memory.require(2 * LEAST_SCRATCH + 4 * PIECE_BYTES, 0, "taking Arrow batches")?;
        if shape.has_ids() && matches!(task.context.codec, Codec::Zstd | Codec::ColumnarZstd) {
            task.memory.require(Compressor::zstd_memory(task.context.zstd_level), 0, "encoding")?;
        }
        let ample = task.memory.require_if_plentiful(2 * AMPLE_SCRATCH);
        let scratch = if ample { AMPLE_SCRATCH } else { LEAST_SCRATCH };
        Ok(Some(Box::new(Self {
            interner: Interner::new(&shape, dependency.partitions, task.entry_usage.clone()),
            hashed: shape.has_ids()
                && (digests || dependency.partitioner == Partitioner::RoundRobin),
            ranged: matches!(dependency.partitioner, Partitioner::Range(_)),
            shape,
            key: dependency.key.clone(),
            shredder: Shredder::default(),
            records: BatchBuf::new(dependency.layout),
            scratch,
            chunk_rows: CHUNK_ROWS,
        })))
    }

    /// The entries that its rows name, if they have ids.
    pub fn interner(&self) -> Option<&Interner> {
        self.shape.has_ids().then_some(&self.interner)
    }

    /// Shreds as many of `rows` as fit, at least one, and hands them to `take`.
    /// The inner error is a refusal of the batch.
    fn chunk(
        &mut self,
        task: &mut Task,
        store: &mut Store,
        batch: &Array,
        rows: Range<usize>,
        take: impl FnOnce(&mut Task, &mut Store, &Rows, &[KeyField], &mut BatchBuf) -> Result<()>,
    ) -> Result<Result<()>> {
        let (mut memory, mut loan) = (self.scratch, Loan(0));
        let outcome = loop {
            task.canceller.check()?;
            let end = rows.end.min(rows.start + self.chunk_rows);
            let sharing = Some((&mut self.interner, &mut task.memory));
            match self.shredder.shred(&self.shape, batch, rows.start..end, memory, sharing) {
                Ok(Some(table)) => {
                    let mut rows = Rows::new(&table);
                    // Rows may get smaller again.
                    self.chunk_rows =
                        CHUNK_ROWS.min(self.chunk_rows + self.chunk_rows.div_ceil(16));
                    // A large row is copied as a key, or as a record.
                    let largest = rows.largest();
                    let named = (0..table.rows).filter(|_| self.ranged && self.shape.has_ids());
                    let named =
                        named.map(|row| rows.named_bytes(&self.key, row)).max().unwrap_or(0);
                    let mut admitted =
                        loan.raise(task, store, (largest + named).saturating_sub(PIECE_BYTES))?;
                    if admitted.is_ok() {
                        admitted = store.records().admit(task, largest)?;
                    }
                    if admitted.is_ok() {
                        if self.hashed {
                            rows.hash();
                        }
                        take(task, store, &rows, &self.key, &mut self.records)?;
                    }
                    break admitted;
                }
                Ok(None) if end - rows.start > 1 => self.chunk_rows = (end - rows.start) / 2,
                Ok(None) if memory > 2 * MAX_RECORD_BYTES => {
                    break Err(Error::limit(format_args!(
                        "row {} is past the limit of {MAX_RECORD_BYTES} bytes",
                        rows.start
                    )));
                }
                Ok(None) => match loan.raise(task, store, memory)? {
                    Ok(()) => memory *= 2,
                    refusal => break refusal,
                },
                Err(refusal) => break Err(refusal),
            }
        };
        if memory > self.scratch {
            self.shredder = Shredder::default();
        }
        if loan.0 > 0 {
            self.records =
                BatchBuf::new(Layout::Arrow { columns: self.shape.root.children.len() as u32 });
            task.memory.lower_floor(loan.0);
        }
        Ok(outcome)
    }
}

/// The bytes by which a large row has raised the task's floor, until it is written or refused.
struct Loan(usize);

impl Loan {
    /// Spills first if that helps. The inner error is a refusal.
    fn raise(&mut self, task: &mut Task, store: &mut Store, bytes: usize) -> Result<Result<()>> {
        if bytes > 0 {
            if !task.memory.fits_beside_buffers(bytes) {
                store.records().release(task)?;
            }
            if let Err(refusal) = task.memory.require(bytes, 0, "a large row") {
                return Ok(Err(refusal));
            }
        }
        self.0 += bytes;
        Ok(Ok(()))
    }
}

impl Engine {
    /// As [`Engine::write`], for the rows of a batch from `first` on.
    fn write_arrow(
        &mut self,
        task: &mut Task,
        batch: &Array,
        first: usize,
        given: Option<&[u32]>,
    ) -> Result<Result<usize>> {
        let Self { arrow: Some(intake), placer, store, ids, .. } = self else {
            return Ok(Err(Error::not_arrow()));
        };
        if let Err(refusal) = placer.check(given, batch.len) {
            return Ok(Err(refusal));
        }
        // Every chunk is checked before the first is written. A batch of one chunk needs only one pass.
        // One that is resumed was checked by the call that began it.
        let (mut checked, mut at) = (if first == 0 { 0 } else { batch.len }, first);
        while at < batch.len && task.memory_needed == 0 {
            let writing = checked == batch.len;
            let start = if writing { at } else { checked };
            let step = intake.chunk(
                task,
                store,
                batch,
                start..batch.len,
                |task, store, rows, key, records| {
                    checked = checked.max(start + rows.table.rows);
                    if writing || (start == first && checked == batch.len) {
                        let ids = match given {
                            Some(given) => &given[at..at + rows.table.rows],
                            None => place(placer, key, rows, ids).map(|()| &ids[..])?,
                        };
                        at += insert(task, store, records, rows, ids)?;
                    }
                    Ok(())
                },
            )?;
            match step {
                Err(refusal) if at == first => {
                    intake.interner.discard(&mut task.memory);
                    return Ok(Err(refusal));
                }
                step => step?,
            }
            if at > first {
                intake.interner.keep();
            }
        }
        Ok(Ok(at - first))
    }
}

/// Replaces the content of `ids` by each row's partition.
fn place(placer: &Placer, key: &[KeyField], rows: &Rows, ids: &mut Vec<u32>) -> Result<()> {
    let table: &Table = rows.table;
    ids.clear();
    match placer {
        Placer::Hash { partitions, .. } => table.hash_partitions(key, *partitions, ids),
        Placer::Range { .. } => {
            let (mut keys, mut placed) = (BatchBuf::new(Layout::KEYS), Vec::new());
            while ids.len() < table.rows {
                let (mut piece, mut named) = (rows.piece(ids.len(), PIECE_BYTES), 0);
                if table.shape.has_ids() {
                    let fits = |row: &usize| {
                        named += rows.named_bytes(key, *row);
                        named <= PIECE_BYTES
                    };
                    piece.end = piece.start + piece.clone().take_while(fits).count().max(1);
                }
                keys.clear();
                keys.count = piece.len();
                table.append_keys(key, piece, &mut keys)?;
                placer.place(keys.view(), &mut placed)?;
                ids.extend_from_slice(&placed);
            }
        }
        Placer::Given { .. } | Placer::Deferred => ids.resize(table.rows, 0),
    }
    Ok(())
}

/// Returns how many rows it took: all, unless the host must first grant memory.
fn insert(
    task: &mut Task,
    store: &mut Store,
    records: &mut BatchBuf,
    rows: &Rows,
    ids: &[u32],
) -> Result<usize> {
    let mut at = 0;
    while at < ids.len() && task.memory_needed == 0 {
        let scattered = match store {
            Store::Partitioned(store) => {
                store.refit_buckets(task)?;
                store.push_rows(task, rows, at, &ids[at..])?
            }
            Store::Sorted(_) => None,
        };
        at += scattered.unwrap_or(0);
        if scattered.unwrap_or(0) == 0 {
            // A row that does not fit its row group goes as a record, for which the writer makes room.
            let piece = rows.piece(at, if scattered.is_some() { 0 } else { PIECE_BYTES });
            records.clear();
            rows.pack(piece.clone(), records)?;
            at += store.records().insert(task, records.view(), &ids[piece])?;
        }
    }
    task.figures[Figure::RecordsTaken] += at as u64;
    task.figures[Figure::BytesTaken] += rows.bytes(0..at) as u64;
    Ok(at)
}

impl OutputWriter {
    /// As [`Self::write`], for the Arrow layout. `batch` is a struct of the columns, as
    /// `StructArray::from(record_batch).into_data()` gives.
    pub fn write_arrow(&mut self, batch: &ArrayData, partitions: Option<&[u32]>) -> Result<usize> {
        self.shape()?.check(batch.data_type())?;
        self.write_array(&batch.into(), 0, partitions)
    }

    pub(crate) fn shape(&self) -> Result<Arc<Shape>> {
        self.running.shape.clone().ok_or_else(Error::not_arrow)
    }

    /// Writes the rows from `first` on, of a batch that has the shuffle's type. `partitions` has an id for every row of the batch.
    pub(crate) fn write_array(
        &mut self,
        batch: &Array,
        first: usize,
        partitions: Option<&[u32]>,
    ) -> Result<usize> {
        let (shape, layout) = (self.shape()?, self.layout);
        let fingerprint = |row: usize| {
            let partition = partitions.and_then(|ids| ids.get(row).copied());
            row_fingerprint(&shape, layout, batch, row, partition).unwrap_or_default()
        };
        if first > 0 && (first >= batch.len || !self.refused.stopped_at(first, fingerprint(first)))
        {
            return Err(Error::argument(format_args!(
                "first_row is {first}, but no write of this batch stopped there with NEED_MEMORY: give 0 to write a whole batch"
            )));
        }
        let taken = self
            .running
            .call(|engine, task| engine.write_arrow(task, batch, first, partitions))??;
        self.refused.note(first..batch.len, taken, fingerprint);
        Ok(taken)
    }
}

/// The same for a row in any batch or slice. `None` if the row cannot be written.
fn row_fingerprint(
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

impl Writer {
    /// See [`OutputWriter::write_arrow`].
    pub fn write_arrow(&mut self, batch: &ArrayData, partitions: Option<&[u32]>) -> Result<usize> {
        self.output.write_arrow(batch, partitions)
    }
}
