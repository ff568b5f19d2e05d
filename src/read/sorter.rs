//! The sorter for hosts that fetch blocks themselves, or have records of their own to sort.

use std::ops::Range;
use std::sync::Arc;

use super::block::{BlockDecoder, Expected, is_full};
use super::delivery::{Delivery, Next, Producer};
use crate::context::Context;
use crate::error::{Error, Refusable, Result};
use crate::frames::{RecordStore, Spills};
use crate::layout::{self, Output};
use crate::metrics::task::Figure;
use crate::model::refused::Refused;
use crate::model::{Batch, BatchBuf, BatchBuffers, Dependency, Key, Layout};
use crate::sort::{self, SortPlan};
use crate::store::{Disk, FileTarget};
use crate::task::{Task, TaskOptions, task_control};

/// Takes records and blocks, and gives the records back as a reader of the same dependency would:
/// sorted as one, and combined if there is an aggregator. Equal keys keep their order of arrival.
///
/// [`Self::write`] takes records. For each block, call [`Self::expect`], [`Self::feed`] and
/// [`Self::end_block`]. Then call [`Self::finish`], and take records until [`Next::End`].
pub struct Sorter {
    delivery: Delivery<Sorting>,
    stored: Layout,
    refused: Refused,
}

task_control!(Sorter, delivery.running);

struct Sorting {
    /// Until it is finished.
    input: Option<Input>,
    /// Until the last record is delivered.
    sorter: Option<Box<sort::Sorter>>,
}

struct Input {
    stored: Layout,
    partitions: u32,
    key: Key,
    /// Whether blocks hold combined values, which plain records cannot join.
    combined: bool,
    /// Made for the first block.
    decoder: Option<Box<BlockDecoder>>,
    in_block: bool,
    decoded: BatchBuf,
    /// The decoded records that the sorter has taken.
    taken: usize,
}

impl Input {
    /// Checks a batch, and returns an upper bound on the size of its records.
    fn check(&self, batch: Batch<'_>) -> Result<usize> {
        let largest = batch.check(self.stored)?;
        self.key.check_rows(batch).map(|()| largest)
    }

    fn check_in_block(&self, due: bool) -> Result<()> {
        match (self.in_block, due) {
            (true, false) => Err(Error::state("a block is open: end it first")),
            (false, true) => Err(Error::state("call the sorter's expect before each block")),
            _ => Ok(()),
        }
    }

    fn write(
        &mut self,
        task: &mut Task,
        sorter: &mut sort::Sorter,
        batch: Batch<'_>,
    ) -> Refusable<usize> {
        let admitted = match self.check_in_block(false).and_then(|()| self.check(batch)) {
            _ if self.combined => Err(Error::argument(
                "a sorter of a shuffle with map-side combine takes only its blocks",
            )),
            Ok(largest) => sorter.admit(task, largest)?,
            Err(rejection) => Err(rejection),
        };
        if let Err(rejection) = admitted {
            return Ok(Err(rejection));
        }
        let taken = sorter.insert(task, batch, &[])?;
        task.figures[Figure::RecordsTaken] += taken as u64;
        task.figures[Figure::BytesTaken] += batch.slice(0..taken).bytes() as u64;
        Ok(Ok(taken))
    }

    fn expect(&mut self, task: &mut Task, partitions: Range<u32>, len: Option<u64>) -> Result<()> {
        self.check_in_block(false)?;
        let expected = Expected::of_host(partitions, self.partitions, len)?;
        match &mut self.decoder {
            Some(decoder) => decoder.expect(expected),
            None => self.decoder = Some(BlockDecoder::new(task, self.stored, expected)?.into()),
        }
        self.in_block = true;
        Ok(())
    }

    fn decoder(&mut self) -> &mut BlockDecoder {
        self.decoder.as_mut().expect("a block is open")
    }

    /// Sorts every whole frame that was fed. False means that the host must first grant memory.
    fn feed_sorter(&mut self, task: &mut Task, sorter: &mut sort::Sorter) -> Result<bool> {
        loop {
            let rest = self.decoded.view().slice(self.taken..self.decoded.count);
            self.taken += sorter.insert(task, rest, &[])?;
            if self.taken < self.decoded.count {
                return Ok(false);
            }
            task.canceller.check()?;
            self.decoded.clear();
            self.taken = 0;
            self.decoder.as_mut().expect("a block is open").decode(task, &mut self.decoded)?;
            if self.decoded.count == 0 {
                return Ok(true);
            }
            sorter.admit(task, self.check(self.decoded.view())?)??;
        }
    }

    fn feed(&mut self, task: &mut Task, sorter: &mut sort::Sorter, bytes: &[u8]) -> Result<usize> {
        let mut taken = 0;
        while taken < bytes.len() && self.feed_sorter(task, sorter)? {
            taken += self.decoder().feed(&bytes[taken..])?;
        }
        Ok(taken)
    }

    fn end_block(&mut self, task: &mut Task, sorter: &mut sort::Sorter) -> Result<bool> {
        if self.feed_sorter(task, sorter)? {
            task.figures[Figure::LocalBytesRead] += self.decoder().end_block()?;
            task.figures[Figure::LocalBlocksRead] += 1;
            self.in_block = false;
        }
        Ok(!self.in_block)
    }
}

impl Sorting {
    fn release(&mut self, task: &mut Task) -> Result<()> {
        self.sorter.as_mut().map_or(Ok(()), |sorter| sorter.release(task))
    }
}

impl Producer for Sorting {
    fn produce(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<Next<()>> {
        if self.input.is_some() {
            return Ok(Next::NeedInput);
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.fill(out.records(), is_full)?;
        }
        if out.count() > 0 {
            return Ok(Next::Records(()));
        }
        self.sorter = None;
        task.memory.close();
        Ok(Next::End)
    }
}

impl Sorter {
    pub(crate) fn new(
        context: &Arc<Context>,
        dependency: &Dependency,
        options: &TaskOptions,
        (disk, target): (Disk, FileTarget),
    ) -> Result<Self> {
        dependency.check_callbacks(&options.callbacks)?;
        if dependency.ordering.is_none() && dependency.aggregator.is_none() {
            return Err(Error::argument("a sorter needs an ordering or an aggregator"));
        }
        if dependency.layout.check_records().is_err() {
            return Err(Error::argument(
                "a sorter takes bytes or rows: Arrow batches are sorted by a shuffle's reader",
            ));
        }
        let stored = dependency.stored_layout();
        let mut task = Task::new(context, options.host_memory);
        let plan = SortPlan::of_reader(dependency, &options.callbacks)?;
        let spills = Spills::new(&mut task, disk, target)?;
        let input = Input {
            stored,
            partitions: dependency.partitions,
            key: dependency.key()?,
            combined: dependency.map_side_combine,
            decoder: None,
            in_block: false,
            decoded: BatchBuf::new(stored),
            taken: 0,
        };
        let sorted = layout::for_records(plan.layout);
        let sorter = Box::new(sort::Sorter::new(&mut task, plan, sorted, spills)?);
        let sorting = Sorting { input: Some(input), sorter: Some(sorter) };
        let mut delivery = Delivery::new(task, sorting, dependency.read_layout(), None);
        delivery.running.spills_by(Sorting::release, &options.callbacks);
        Ok(Self { delivery, stored, refused: Refused::default() })
    }

    /// The layout of the records that it takes.
    pub fn input_layout(&self) -> Layout {
        self.stored
    }

    /// The layout of the records that it delivers.
    pub fn layout(&self) -> Layout {
        self.delivery.layout
    }

    /// Runs a call that brings input.
    fn take<T>(
        &mut self,
        work: impl FnOnce(&mut Input, &mut Task, &mut sort::Sorter) -> Refusable<T>,
    ) -> Result<T> {
        self.delivery.running.call(|sorting, task| match sorting {
            Sorting { input: Some(input), sorter: Some(sorter) } => work(input, task, sorter),
            _ => Ok(Err(Error::state("the sorter has finished, and takes no more"))),
        })?
    }

    /// Takes a batch, as [`crate::OutputWriter::write`] does.
    ///
    /// # Errors
    /// Those of [`crate::OutputWriter::write`], and [`InvalidState`](crate::ErrorKind::InvalidState) while a block is
    /// open or after [`Self::finish`].
    pub fn write(&mut self, batch: Batch<'_>) -> Result<usize> {
        let taken = self.take(|input, task, sorter| input.write(task, sorter, batch))?;
        self.refused.note_batch(batch, None, taken);
        Ok(taken)
    }

    /// Starts a block, as [`crate::Decoder::expect`] does.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) while a block is open, or after [`Self::finish`].
    pub fn expect(&mut self, partitions: Range<u32>, len: Option<u64>) -> Result<()> {
        self.take(|input, task, _| Ok(input.expect(task, partitions, len)))
    }

    /// Takes more of the block, and returns how many bytes. That is all of them, unless the task has
    /// host memory and needs more. A damaged block fails the sorter, since it has some of its records.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if no block is open, and
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a block that is cut or damaged.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize> {
        self.take(|input, task, sorter| match input.check_in_block(true) {
            Ok(()) => input.feed(task, sorter, bytes).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        })
    }

    /// Ends the block, which must be whole. False means that a task with host memory needs more:
    /// grant it or spill, and call again.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if no block is open, and
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a block that is cut or damaged.
    pub fn end_block(&mut self) -> Result<bool> {
        self.take(|input, task, sorter| match input.check_in_block(true) {
            Ok(()) => input.end_block(task, sorter).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        })
    }

    /// Ends the input, and sorts it. It never asks the host for memory.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) while a block is open, or the last batch was taken only in
    /// part. Any other error, such as [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it.
    pub fn finish(&mut self) -> Result<()> {
        self.refused.check_none().or_else(|incomplete| self.delivery.running.refuse(incomplete))?;
        self.take(|input, _, _| Ok(input.check_in_block(false)))?;
        self.delivery.running.call(|Sorting { input, sorter }, task| {
            if let Some(decoder) = input.take().and_then(|input| input.decoder) {
                decoder.close(task);
            }
            sorter.as_mut().map_or(Ok(()), |sorter| sorter.finish(task))
        })
    }

    /// Lends the next records, until the next call.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) before [`Self::finish`]. Any other error, such as
    /// [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it.
    pub fn next_batch(&mut self) -> Result<Next<Batch<'_>>> {
        self.delivery.next_batch().and_then(refuse_unfinished)
    }

    /// Copies the next records into `buffers`, and returns how many.
    ///
    /// # Errors
    /// Those of [`Self::next_batch`], and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for buffers that do
    /// not suit the layout.
    pub fn fill(&mut self, buffers: &mut BatchBuffers<'_>) -> Result<Next<usize>> {
        self.delivery.fill(buffers).and_then(refuse_unfinished)
    }
}

/// Turns `NeedInput` into an error. A host that forgot `finish`, and stops at the first answer without records,
/// would otherwise get an empty result.
fn refuse_unfinished<T>(next: Next<T>) -> Result<Next<T>> {
    match next {
        Next::NeedInput => Err(Error::state("finish the sorter before taking its records")),
        next => Ok(next),
    }
}
