//! Hands decoded records to the host: lent in place, or copied into the host's buffers.

use crate::error::{Error, Result};
use crate::metrics::task::Figure;
use crate::model::{Batch, BatchBuf, BatchBuffers, Layout};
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

pub(super) trait Producer {
    /// Adds records to `out`, which is empty. Any other answer leaves it so, and changes nothing
    /// until it has been acted on.
    fn produce(&mut self, task: &mut Task, out: &mut BatchBuf) -> Result<Next<()>>;
}

/// The batch lies outside the task's state, so that a failed spill on another thread cannot free it
/// while the host is reading it.
pub(super) struct Delivery<P> {
    pub running: Running<P>,
    pub layout: Layout,
    outbox: Outbox,
    #[cfg(feature = "arrow")]
    pub batcher: Option<super::arrow::Batcher>,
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
    #[cfg_attr(not(feature = "arrow"), expect(unused_mut))]
    pub fn new(mut task: Task, producer: P, layout: Layout) -> Result<Self> {
        let outbox = Outbox { batch: BatchBuf::new(layout), delivered: 0 };
        Ok(Self {
            #[cfg(feature = "arrow")]
            batcher: super::arrow::Batcher::new(&mut task, layout)?,
            running: Running::new(task, producer, Figure::ReadNanos),
            layout,
            outbox,
        })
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
