//! Reading Arrow batches: frames, or sorted records, are collected until they make one.

use std::sync::Arc;

use arrow_data::ArrayData;
use arrow_schema::Schema;

use super::block::is_full;
use super::delivery::{Delivery, Next, Producer};
use super::scan::Scan;
use super::{Decoder, Reader};
use crate::error::{Error, Result};
use crate::layout::arrow::{Built, Collector, Node, Shape};
use crate::layout::rows::MAX_FRAME_BYTES;
use crate::metrics::task::Figure;
use crate::model::{BatchBuf, Dependency, KeyField, Layout, Partitioner};
use crate::sort::{Replay, Sorter};
use crate::task::Task;

/// A batch may always reach the first size, and the second where memory is plentiful.
const LEAST_BATCH_BYTES: usize = 256 << 10;
const MOST_BATCH_BYTES: usize = 64 << 20;

/// Joins what a reader or decoder produces into batches.
pub(super) struct Batcher {
    /// Its collector has the rows.
    batch: BatchBuf,
    /// The size at which a batch is cut short, unless more memory can be had.
    limit: usize,
    /// The producer has ended, and rows wait to be delivered before that is said.
    ended: bool,
    /// The end has been said, after at least one row.
    spent: bool,
}

impl Batcher {
    pub fn new(task: &mut Task, layout: Layout) -> Result<Option<Self>> {
        let Some(shape) = task.shape.clone() else { return Ok(None) };
        let scratch = if shape.needs_rebuilding() { Collector::LEAST_SCRATCH } else { 0 };
        task.memory.require(
            2 * (LEAST_BATCH_BYTES + MAX_FRAME_BYTES) + scratch,
            0,
            "making Arrow batches",
        )?;
        Ok(Some(Self {
            batch: collecting(task, shape, layout),
            limit: LEAST_BATCH_BYTES,
            ended: false,
            spent: false,
        }))
    }

    /// A decoder has a new block, which the last one's end must not be taken for.
    pub fn forget_end(&mut self) {
        self.ended = false;
    }

    fn collector(&mut self) -> &mut Collector {
        collector(&mut self.batch)
    }

    fn next(
        &mut self,
        producer: &mut impl Producer,
        task: &mut Task,
        rows: usize,
    ) -> Result<Next<Built>> {
        self.collector().expect(rows);
        while !self.ended && self.collector().rows() < rows && self.has_room(task) {
            task.canceller.check()?;
            self.batch.clear();
            match producer.produce(task, &mut self.batch)? {
                Next::Records(()) => self.batch.collect_values()?,
                Next::End => self.ended = true,
                other => return Ok(other.map(|()| unreachable!())),
            }
        }
        if self.collector().rows() == 0 {
            (self.ended, self.spent) = (false, task.figures[Figure::RecordsRead] > 0);
            return Ok(Next::End);
        }
        self.collector().take_batch(rows, &mut task.memory).map(Next::Records)
    }

    fn has_room(&mut self, task: &mut Task) -> bool {
        while self.collector().rows() > 0 && self.collector().bytes() >= self.limit {
            // Pages may be half empty.
            if self.limit >= MOST_BATCH_BYTES || !task.memory.require_if_plentiful(2 * self.limit) {
                return false;
            }
            self.limit *= 2;
        }
        true
    }
}

/// Gives the sorter rows as records, after their keys.
///
/// An ordered dictionary sorts by the ranks of its entries, and a later map may bring an entry that goes
/// between two others. If that has happened, the rows are sorted again, by their final keys.
pub(super) struct SortKeys {
    decoded: BatchBuf,
    key: Vec<KeyField>,
    only_groups: bool,
    /// The rows, on their way to the sorter for the second time.
    again: Option<Replay>,
}

impl SortKeys {
    pub fn new(task: &mut Task, dependency: &Dependency) -> Result<Option<Self>> {
        let Some(shape) = task.shape.clone() else { return Ok(None) };
        task.memory.require(4 * MAX_FRAME_BYTES, 0, "sorting Arrow rows")?;
        let mut decoded = collecting(task, shape, dependency.layout);
        let ranged = matches!(dependency.partitioner, Partitioner::Range(_));
        collector(&mut decoded).start_sort(&dependency.key, ranged, &mut task.memory)?;
        Ok(Some(Self {
            decoded,
            key: dependency.key.clone(),
            only_groups: dependency.ordering.is_none() && !ranged,
            again: None,
        }))
    }

    /// As [`Scan::read`].
    pub fn read(&mut self, scan: &mut Scan, task: &mut Task, out: &mut BatchBuf) -> Result<()> {
        if collector(&mut self.decoded).rows() == 0 {
            self.decoded.clear();
            match &mut self.again {
                None => scan.read(task, &mut self.decoded)?,
                Some(rows) => {
                    while !is_full(&self.decoded) && rows.next_value(task, &mut self.decoded)? {}
                    self.decoded.collect_values()?;
                }
            }
        }
        collector(&mut self.decoded).take_records(&self.key, out, &mut task.memory)
    }

    /// Comes once `sorter` has every row. If they need other keys, it takes them back and
    /// says so. If not, it hands the entries that they name to the collector of `out`.
    pub fn sorts_again(
        &mut self,
        task: &mut Task,
        sorter: &mut Sorter,
        out: &mut BatchBuf,
    ) -> Result<bool> {
        if self.again.is_some() || !collector(&mut self.decoded).merge_orders(self.only_groups)? {
            std::mem::swap(&mut self.decoded.collector, &mut out.collector);
            return Ok(false);
        }
        self.again = Some(sorter.replay(task)?);
        Ok(true)
    }
}

/// A batch whose records go to a collector.
fn collecting(task: &Task, shape: Arc<Shape>, layout: Layout) -> BatchBuf {
    let mut batch = BatchBuf::new(layout);
    batch.collector = Some(Box::new(Collector::new(shape, &task.context.budget)));
    batch
}

fn collector(batch: &mut BatchBuf) -> &mut Collector {
    batch.collector.as_mut().expect("it was made with one")
}

/// Refuses a size of batch that could never deliver anything.
pub(crate) fn check_rows(rows: usize) -> Result<()> {
    if rows > 0 { Ok(()) } else { Err(Error::argument("a batch must be allowed at least one row")) }
}

impl<P: Producer> Delivery<P> {
    fn next_arrow<T>(
        &mut self,
        rows: usize,
        convert: fn(Built, &Node) -> Result<T>,
    ) -> Result<Next<T>> {
        let batcher = self.batcher.as_mut().ok_or_else(Error::not_arrow)?;
        check_rows(rows)?;
        self.running.call(|producer, task| match batcher.next(producer, task, rows)? {
            Next::Records(batch) => {
                let shape = task.shape.as_ref().expect("it has a batcher");
                convert(batch, &shape.root).map(Next::Records)
            }
            other => Ok(other.map(|_| unreachable!())),
        })
    }
}

impl Reader {
    /// Refuses to start over on a reader that has delivered rows and said that there are no more.
    pub(crate) fn check_not_spent(&self) -> Result<()> {
        if self.delivery.batcher.as_ref().is_some_and(|batcher| batcher.spent) {
            return Err(Error::state(
                "the reader has delivered its rows: open another to read them again",
            ));
        }
        Ok(())
    }
}

macro_rules! arrow_methods {
    ($type:ty, $delivery:tt) => {
        impl $type {
            /// The next `rows` rows of the Arrow layout, as a struct of columns for `StructArray::from`.
            /// There are fewer at the end, and where memory or the columns' types cannot hold so many.
            pub fn next_arrow(&mut self, rows: usize) -> Result<Next<ArrayData>> {
                self.$delivery.next_arrow(rows, Built::into_data)
            }

            /// The same for a C host, whose strings need not be UTF-8.
            pub(crate) fn next_for_export(&mut self, rows: usize) -> Result<Next<Built>> {
                self.$delivery.next_arrow(rows, |batch, _| Ok(batch))
            }

            /// The schema of its batches, in the Arrow layout.
            pub fn arrow_schema(&self) -> Result<&Schema> {
                self.shape().map(|shape| &shape.schema)
            }

            pub(crate) fn shape(&self) -> Result<&Shape> {
                self.$delivery.running.shape.as_deref().ok_or_else(Error::not_arrow)
            }
        }
    };
}
arrow_methods!(Reader, delivery);
arrow_methods!(Decoder, 0);
