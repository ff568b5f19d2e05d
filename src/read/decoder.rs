//! The decoder, for hosts that fetch blocks themselves.

use std::ops::Range;
use std::sync::Arc;

use super::block::{BlockDecoder, Expected};
use super::delivery::{ColumnOutbox, Delivery, Next, Producer};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::layout::{self, Output};
use crate::metrics::task::{Figure, Figures};
use crate::model::{Batch, BatchBuffers, Dependency, Layout};
use crate::task::Task;

/// Decodes blocks one after another, from bytes in pieces of any size. A block is any run of whole
/// segments. Records come as they were stored: it neither sorts nor combines.
///
/// For each block: call [`Self::expect`], [`Self::feed`] and take records until the bytes are used up,
/// call [`Self::end_block`], and take records until [`Next::End`]. Only that shows the block was whole.
pub struct Decoder(pub(crate) Delivery<FedBlocks>);

pub(crate) struct FedBlocks {
    block: BlockDecoder,
    partitions: u32,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No block has been announced yet.
    New,
    Feeding,
    /// The host has said that no more is coming.
    Draining,
    Ended,
}

impl FedBlocks {
    fn check_feeding(&self) -> Result<()> {
        match self.phase {
            Phase::Feeding => Ok(()),
            Phase::Draining => {
                Err(Error::state("the block has ended: take its records before starting the next"))
            }
            Phase::New | Phase::Ended => Err(Error::state(
                "call the decoder's expect before each block: a cut block could otherwise pass as whole",
            )),
        }
    }

    fn expect(&mut self, partitions: Range<u32>, len: Option<u64>) -> Result<()> {
        if self.block.has_started() {
            return Err(Error::state(
                "the block has started: say what to expect before feeding it",
            ));
        }
        if self.phase == Phase::Draining {
            return self.check_feeding();
        }
        self.block.expect(Expected::of_host(partitions, self.partitions, len)?);
        self.phase = Phase::Feeding;
        Ok(())
    }
}

impl Producer for FedBlocks {
    fn produce(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<Next<()>> {
        self.block.decode(task, out)?;
        if out.count() == 0 && self.phase == Phase::Draining {
            task.figures[Figure::LocalBytesRead] += self.block.end_block()?;
            task.figures[Figure::LocalBlocksRead] += 1;
            self.phase = Phase::Ended;
        }
        Ok(match self.phase {
            _ if out.count() > 0 => Next::Records(()),
            Phase::Ended => Next::End,
            _ => Next::NeedInput,
        })
    }
}

impl Decoder {
    pub(crate) fn new(context: &Arc<Context>, dependency: &Dependency) -> Result<Self> {
        let (mut task, partitions) = (Task::new(context, false), dependency.partitions);
        let (layout, columns) = layout::for_task(&mut task, dependency)?;
        let nothing = Expected { partitions: 0..0, segments: None, len: None };
        let block = BlockDecoder::new(&mut task, layout.records(), nothing)?;
        let columns = ColumnOutbox::new(&mut task, columns, None)?;
        let fed = FedBlocks { block, partitions, phase: Phase::New };
        Ok(Self(Delivery::new(task, fed, layout.records(), columns)))
    }

    /// The layout of the records that it delivers.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// Starts a block, which must hold only these partitions, in exactly `len` bytes. With no length, it must
    /// end with a segment of the last of them.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) while the last block is unfinished.
    pub fn expect(&mut self, partitions: Range<u32>, len: Option<u64>) -> Result<()> {
        self.0.running.call(|fed, _| Ok(fed.expect(partitions, len)))??;
        self.0.forget_end();
        Ok(())
    }

    /// Copies in more of the block, and returns how many bytes it took. It takes fewer than all when
    /// its buffer is full: take records, then feed the rest.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if no block is open.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize> {
        self.0.running.call(|fed, _| {
            if let Err(out_of_order) = fed.check_feeding() {
                return Ok(Err(out_of_order));
            }
            fed.block.feed(bytes).map(Ok)
        })?
    }

    /// Says that the block has no more bytes.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if no block is open.
    pub fn end_block(&mut self) -> Result<()> {
        self.0
            .running
            .call(|fed, _| Ok(fed.check_feeding().map(|()| fed.phase = Phase::Draining)))?
    }

    /// The partition of the last segment that was decoded to its end.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if no segment has ended yet.
    pub fn last_partition(&mut self) -> Result<u32> {
        let last = self.0.running.call(|fed, _| Ok(fed.block.last_partition()))?;
        last.ok_or_else(|| Error::state("no segment has ended yet"))
    }

    /// Lends the next records, until the next call.
    ///
    /// # Errors
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a block that is cut or damaged, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for one from a newer cutdeck.
    pub fn next_batch(&mut self) -> Result<Next<Batch<'_>>> {
        self.0.next_batch()
    }

    /// Copies the next records into `buffers`, and returns how many.
    ///
    /// # Errors
    /// Those of [`Self::next_batch`], and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for buffers that do
    /// not suit the layout.
    pub fn fill(&mut self, buffers: &mut BatchBuffers<'_>) -> Result<Next<usize>> {
        self.0.fill(buffers)
    }

    /// The decoder's figures so far.
    pub fn figures(&self) -> Figures {
        self.0.running.lock().task.figures
    }
}
