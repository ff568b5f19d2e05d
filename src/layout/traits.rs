//! What the engine asks of a layout, and what a layout may ask of the engine.
//!
//! Every layout can hold its rows as *records*, a key and a value of bytes, which is all that the
//! sorter and the spills know.

use super::frame::{Digest, Purpose, RawFrame};
use super::rows::{PayloadDecoder, SegmentState};
use crate::codec::frame::FrameWriter;
use crate::error::{Refusable, Result};
use crate::memory::LargeRecords;
use crate::model::{Batch, BatchBuf, Layout, Rule};
use crate::task::Task;

/// One task's layout, which makes the parts that depend on it.
pub(crate) trait TaskLayout: Send + Sync {
    /// The widths of its records.
    fn records(&self) -> Layout;

    fn encoder(&self, task: &Task) -> Box<dyn Encoder>;

    /// The most memory that an encoder holds.
    fn encoder_memory(&self, task: &Task) -> usize;

    /// The size of each bucket, where memory allows.
    fn bucket_bytes(&self, task: &Task, partitions: u32) -> usize;

    /// Buckets of at most `capacity` bytes, for packed records that average `record_bytes`.
    fn buckets(
        &self,
        task: &Task,
        partitions: u32,
        capacity: usize,
        record_bytes: usize,
    ) -> Result<Box<dyn Buckets>>;

    /// An order of records that depends on their values alone, for round-robin.
    fn content_order(&self) -> Rule {
        Rule::Content
    }

    /// Whether the host writes columns. Such rows have no keys until a reader sorts them, and their
    /// buckets are sized by the first of them.
    fn is_written_as_columns(&self) -> bool {
        false
    }
}

pub(crate) trait Encoder: Send {
    /// Has `writer` append a frame of `raw` to `out`. Returns the digest that `purpose` asks for, and
    /// where the frame starts.
    fn encode(
        &mut self,
        raw: RawFrame<'_>,
        purpose: Purpose,
        segment: &mut SegmentState,
        writer: &mut FrameWriter,
        out: &mut Vec<u8>,
    ) -> Result<(Digest, usize)>;
}

/// A buffer for each partition.
pub(crate) trait Buckets: Send {
    fn memory(&self) -> usize;

    /// The size of each buffer.
    fn capacity(&self) -> usize;

    /// Whether an empty buffer holds a record of this packed size.
    fn can_hold(&self, packed_size: usize) -> bool {
        packed_size <= self.capacity()
    }

    /// The size of the records held.
    fn bytes(&self) -> usize;

    /// Takes records until one does not fit its buffer, and returns how many.
    fn push(&mut self, batch: Batch<'_>, ids: &[u32]) -> usize;

    /// Returns whether the record fitted.
    fn push_packed(&mut self, partition: u32, record: &[u8]) -> bool;

    /// Fills an empty buffer with what a smaller one held, and returns whether it could.
    fn adopt(&mut self, _: RawFrame<'_>) -> bool {
        false
    }

    /// Takes some rows from `first` on without making records of them, and returns how many. `None`
    /// means that these buckets take only records.
    fn push_columns(
        &mut self,
        _: &dyn Columns,
        _first: usize,
        _ids: &[u32],
        _: &mut dyn Evict,
    ) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Empties a partition's buffer, and returns what it held, if anything.
    fn take(&mut self, partition: u32) -> Option<RawFrame<'_>>;

    /// Whether rows have changed so much that new buckets would hold several times as many.
    fn is_outgrown(&mut self) -> bool {
        false
    }
}

/// Turns a partition's full bucket into a frame. It leaves the bucket full if there is no memory for the frame.
pub(crate) trait Evict: FnMut(&mut dyn Buckets, u32) -> Result<()> {}
impl<F: FnMut(&mut dyn Buckets, u32) -> Result<()>> Evict for F {}

/// Where one row goes in a set of buckets, as offsets into their memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    /// The start of its row group.
    pub row_group: u32,
    /// Its index among the row group's rows.
    pub row: u32,
    /// The start of its variable-width part.
    pub tail: u32,
}

/// Rows that are held as columns, on their way to buckets.
pub(crate) trait Columns {
    /// The size of each row's variable-width part.
    fn tails(&self) -> &[u32];

    /// Copies a row to each of `slots`, from row `first` on. The row groups lie in `out`, and have
    /// `room` for that many rows.
    fn copy_to(&self, first: usize, slots: &[Slot], room: usize, out: &mut [u8]);
}

/// Buffers a task's records, and spills them as runs when memory is short.
pub(crate) trait RecordStore {
    /// Returns how many records it took: all, unless the host must first grant memory.
    fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize>;

    /// As [`Buckets::push_columns`]. When it takes no row, the next must go as a record.
    fn insert_columns(
        &mut self,
        _: &mut Task,
        _: &dyn Columns,
        _first: usize,
        _ids: &[u32],
    ) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Spills everything, and drops the buffers.
    fn release(&mut self, task: &mut Task) -> Result<()>;

    fn large_records(&mut self) -> &mut LargeRecords;

    /// Stops encoding on a pool thread, whose buffers are part of the task's floor.
    fn drop_helper(&mut self, task: &mut Task) -> Result<()>;

    /// Frees what holds the memory that the task needs to raise its floor by `bytes`.
    #[inline(always)]
    fn make_way(&mut self, task: &mut Task, bytes: usize) -> Result<()> {
        if bytes > 0 && !task.memory.fits_beside_buffers(bytes) {
            self.release(task)?;
        }
        if bytes > 0 && !task.memory.fits_beside_floors(bytes) {
            self.drop_helper(task)?;
        }
        Ok(())
    }

    /// Reserves memory for the next records, of up to `size` bytes each.
    #[inline(always)]
    fn admit(&mut self, task: &mut Task, size: usize) -> Refusable<()> {
        let needed = self.large_records().shortfall(size);
        self.make_way(task, needed)?;
        Ok(self.large_records().admit(&mut task.memory, size))
    }
}

/// Where a reader puts what it decodes or sorts. A [`BatchBuf`] is the plain kind.
pub(crate) trait Output {
    /// The records added since it was last emptied.
    fn count(&self) -> usize;

    /// Their size.
    fn bytes(&self) -> usize;

    /// The buffer that takes records which are decoded already.
    fn records(&mut self) -> &mut BatchBuf;

    /// Adds a frame's `count` records.
    fn decode(&mut self, decoder: &mut PayloadDecoder, payload: &[u8], count: usize) -> Result<()>;

    /// Called after each frame has been decoded, and its size has been checked.
    fn end_frame(&mut self, _: &mut Task, _count: usize) -> Result<()> {
        Ok(())
    }

    fn end_segment(&mut self) {}

    /// Fills `keyed` with the next records for a sorter, from the frames that `read` decodes.
    fn read_for_sorter(
        &mut self,
        task: &mut Task,
        keyed: &mut BatchBuf,
        read: &mut dyn FnMut(&mut Task, &mut dyn Output) -> Result<()>,
    ) -> Result<()> {
        read(task, keyed)
    }

    /// Called once the sorter has every record. True means that keys made earlier are out of date, as when a
    /// late block changes the order of a dictionary. Every record must then pass through
    /// [`Self::read_for_sorter`] again.
    fn needs_new_keys(&mut self) -> Result<bool> {
        Ok(false)
    }
}

impl Output for BatchBuf {
    fn count(&self) -> usize {
        self.count
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn records(&mut self) -> &mut BatchBuf {
        self
    }

    fn decode(&mut self, decoder: &mut PayloadDecoder, payload: &[u8], count: usize) -> Result<()> {
        decoder.decode(payload, count, self)
    }
}
