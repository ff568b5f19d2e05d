//! Hands decoded records to the host: lent in place, or copied into the host's buffers.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::layout::{Batcher, ColumnLayout, ColumnSchema, Output, OutputColumns};
use crate::metrics::task::Figure;
use crate::model::{Batch, BatchBuf, BatchBuffers, Dependency, Layout};
use crate::task::{Running, Task};

/// What a reader or decoder has for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next<T> {
    /// At least one record.
    Records(T),
    /// A reader has delivered everything, or a decoder's block has ended and was whole.
    End,
    /// A decoder needs more of its block, or word that there is no more.
    NeedInput,
    /// A reader with host memory needs a grant, or a spill.
    NeedMemory,
    /// A reader with a waker is waiting for the network, and will wake it.
    WouldBlock,
    /// The next record does not fit the caller's empty buffers. It has not been consumed.
    NeedRoom {
        /// The size of its key.
        key: usize,
        /// The size of its value.
        value: usize,
    },
}

impl<T> Next<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Next<U> {
        match self {
            Self::Records(records) => Next::Records(convert(records)),
            Self::End => Next::End,
            Self::NeedInput => Next::NeedInput,
            Self::NeedMemory => Next::NeedMemory,
            Self::WouldBlock => Next::WouldBlock,
            Self::NeedRoom { key, value } => Next::NeedRoom { key, value },
        }
    }
}

pub(crate) trait Producer {
    /// Adds records to `out`, which is empty. Any other answer leaves it so, and changes nothing
    /// until it has been acted on.
    fn produce(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<Next<()>>;
}

/// A task that produces records, and the batch that it is handing to the host. The batch lies outside the
/// task's locked state, so that a failed spill on another thread cannot free it while the host is reading it.
pub(crate) struct Delivery<P> {
    pub(super) running: Running<P>,
    pub layout: Layout,
    outbox: Outbox,
    /// If the host reads columns.
    columns: Option<ColumnOutbox>,
}

pub(crate) struct ColumnOutbox {
    schema: Arc<ColumnSchema>,
    batcher: Box<dyn Batcher>,
    /// The producer has ended, but the batcher may still hold rows, so [`Next::End`] has not been returned yet.
    ended: bool,
    /// [`Next::End`] has been returned, after at least one row.
    spent: bool,
}

impl ColumnOutbox {
    /// `sorted_by` is given if the producer sorts.
    pub fn new(
        task: &mut Task,
        layout: Option<Arc<dyn ColumnLayout>>,
        sorted_by: Option<&Dependency>,
    ) -> Result<Option<Self>> {
        let Some(layout) = layout else { return Ok(None) };
        let (schema, batcher) = (Arc::clone(layout.schema()), layout.batcher(task, sorted_by)?);
        Ok(Some(Self { schema, batcher, ended: false, spent: false }))
    }

    fn next(
        &mut self,
        producer: &mut impl Producer,
        task: &mut Task,
        rows: usize,
    ) -> Result<Next<OutputColumns>> {
        while !self.ended && self.batcher.wants_more(task, rows)? {
            task.canceller.check()?;
            match producer.produce(task, &mut *self.batcher)? {
                Next::Records(()) => {}
                Next::End => self.ended = true,
                other => return Ok(other.map(|()| unreachable!())),
            }
        }
        let batch = self.batcher.take(task, rows)?;
        if batch.is_none() {
            (self.ended, self.spent) = (false, task.figures[Figure::RecordsRead] > 0);
        }
        Ok(batch.map_or(Next::End, Next::Records))
    }
}

/// Refuses a size of batch that could never deliver anything.
pub(crate) fn check_rows(rows: usize) -> Result<()> {
    if rows > 0 { Ok(()) } else { Err(Error::argument("a batch must be allowed at least one row")) }
}

struct Outbox {
    batch: BatchBuf,
    delivered: usize,
}

impl Outbox {
    fn refill(&mut self, producer: &mut impl Producer, task: &mut Task) -> Result<Next<()>> {
        if self.delivered < self.batch.count {
            return Ok(Next::Records(()));
        }
        task.canceller.check()?;
        self.batch.clear();
        self.delivered = 0;
        producer.produce(task, &mut self.batch)
    }

    fn rest(&self) -> Batch<'_> {
        self.batch.view().slice(self.delivered..self.batch.count)
    }
}

impl<P: Producer> Delivery<P> {
    pub fn new(task: Task, producer: P, layout: Layout, columns: Option<ColumnOutbox>) -> Self {
        let outbox = Outbox { batch: BatchBuf::new(layout), delivered: 0 };
        Self { running: Running::new(task, producer, Figure::ReadNanos), layout, outbox, columns }
    }

    /// The schema of its batches of columns.
    pub fn schema(&self) -> Result<&Arc<ColumnSchema>> {
        self.columns.as_ref().map(|columns| &columns.schema).ok_or_else(Error::not_arrow)
    }

    /// The next batch of up to `rows` rows, as `convert` makes it. If that fails, so does the task.
    pub fn next_columns<T>(
        &mut self,
        rows: usize,
        convert: impl FnOnce(OutputColumns) -> Result<T>,
    ) -> Result<Next<T>> {
        let columns = self.columns.as_mut().ok_or_else(Error::not_arrow)?;
        check_rows(rows)?;
        self.running.call(|producer, task| match columns.next(producer, task, rows)? {
            Next::Records(batch) => convert(batch).map(Next::Records),
            other => Ok(other.map(|_| unreachable!())),
        })
    }

    /// Called when a decoder starts a block, so that the end of the last block does not end this one.
    pub fn forget_end(&mut self) {
        self.columns.iter_mut().for_each(|columns| columns.ended = false);
    }

    /// Fails if it has already delivered all its rows. A second Arrow stream over them would be empty, with no
    /// error.
    pub fn check_not_spent(&self) -> Result<()> {
        if self.columns.as_ref().is_some_and(|columns| columns.spent) {
            return Err(Error::state(
                "the reader has delivered its rows: open another to read them again",
            ));
        }
        Ok(())
    }

    pub fn next_batch(&mut self) -> Result<Next<Batch<'_>>> {
        self.layout.check_records()?;
        let next = self.running.call(|producer, task| self.outbox.refill(producer, task))?;
        let Outbox { batch, delivered } = &mut self.outbox;
        Ok(next
            .map(|()| batch.view().slice(std::mem::replace(delivered, batch.count)..batch.count)))
    }

    pub fn fill(&mut self, buffers: &mut BatchBuffers<'_>) -> Result<Next<usize>> {
        self.layout.check_records()?;
        if buffers.max_records == 0 {
            return Err(Error::argument("the buffers must have room for at least one record"));
        }
        self.running.call(|producer, task| {
            let mut held = 0;
            let stop = loop {
                match self.outbox.refill(producer, task)? {
                    Next::Records(()) => {}
                    other => break other.map(|()| 0),
                }
                let copied = buffers.append(held, self.outbox.rest());
                held += copied;
                self.outbox.delivered += copied;
                if let Some((key, value)) = self.outbox.rest().iter().next() {
                    break Next::NeedRoom { key: key.len(), value: value.len() };
                }
            };
            Ok(if held > 0 { Next::Records(held) } else { stop })
        })
    }
}
