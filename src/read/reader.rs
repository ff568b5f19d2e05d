//! The reader: a scan of blocks, through a sorter if the shuffle has an ordering or an aggregator.

use std::sync::Arc;

use super::block::is_full;
use super::delivery::{ColumnOutbox, Delivery, Next, Producer};
use super::scan::{Scan, ScanPlan};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::frames::{RecordStore, Spills};
use crate::layout::{self, Output};
use crate::model::{Batch, BatchBuf, BatchBuffers, Dependency, Layout};
use crate::sort::{Replay, SortPlan, Sorter};
use crate::store::{Disk, FileTarget};
use crate::task::{Task, TaskOptions, task_control};
use crate::tracker::{BlockList, LossWatch};

/// Delivers the records of a range of maps and partitions. Those that one map gave one partition keep their
/// order. With [`TaskOptions::map_order`], they come by map index, then by partition. With an ordering or an
/// aggregator, the whole range is sorted as one, and ties are in map order.
///
/// A failure can come after records were delivered: only [`Next::End`] shows that the result is whole.
pub struct Reader {
    pub(crate) delivery: Delivery<Stage>,
}

task_control!(Reader, delivery.running);

pub(crate) enum Stage {
    Scanning(Box<Scan>),
    /// The sorter is taking records, unless the input is gone.
    Sorting(Option<Box<Input>>, Box<Sorter>),
    Ended,
}

pub(crate) struct Input {
    scan: Scan,
    layout: Layout,
    batch: BatchBuf,
    taken: usize,
    /// The records on their way to the sorter for the second time, if they needed new keys.
    replay: Option<Replay>,
}

impl Input {
    fn read(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<()> {
        out.read_for_sorter(task, &mut self.batch, &mut |task, unkeyed| match &mut self.replay {
            None => self.scan.read(task, unkeyed),
            Some(replay) => {
                while !is_full(unkeyed) && replay.next_value(task, unkeyed.records())? {}
                Ok(())
            }
        })
    }

    /// Returns [`Next::End`] once the sorter has everything, or else what it is waiting for.
    fn feed_sorter(
        &mut self,
        task: &mut Task,
        sorter: &mut Sorter,
        out: &mut dyn Output,
    ) -> Result<Next<()>> {
        loop {
            let rest = self.batch.view().slice(self.taken..self.batch.count);
            self.taken += sorter.insert(task, rest, &[])?;
            if self.taken < self.batch.count {
                return Ok(Next::NeedMemory);
            }
            self.batch.clear();
            self.taken = 0;
            self.read(task, out)?;
            if self.batch.count == 0 {
                if self.scan.is_blocked() {
                    return Ok(Next::WouldBlock);
                }
                if out.needs_new_keys()? {
                    self.replay = Some(sorter.replay(task)?);
                    continue;
                }
                return Ok(Next::End);
            }
            let largest = self.batch.view().check(self.layout)?;
            if sorter.admit(task, largest)?.is_err() {
                self.scan.yield_memory(task);
                sorter.admit(task, largest)??;
            }
        }
    }
}

impl Producer for Stage {
    fn produce(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<Next<()>> {
        match self {
            Self::Scanning(scan) => {
                scan.read(task, out)?;
                if out.count() == 0 && scan.is_blocked() {
                    return Ok(Next::WouldBlock);
                }
            }
            Self::Sorting(input, sorter) => {
                if let Some(pending) = input {
                    match pending.feed_sorter(task, sorter, out)? {
                        Next::End => *input = None,
                        waiting => return Ok(waiting),
                    }
                    sorter.finish(task)?;
                }
                sorter.fill(out.records(), is_full)?;
            }
            Self::Ended => {}
        }
        if out.count() > 0 {
            return Ok(Next::Records(()));
        }
        *self = Self::Ended;
        task.memory.close();
        Ok(Next::End)
    }
}

impl Stage {
    fn release(&mut self, task: &mut Task) -> Result<()> {
        match self {
            Stage::Sorting(_, sorter) => sorter.release(task),
            Stage::Scanning(_) | Stage::Ended => Ok(()),
        }
    }
}

impl Reader {
    /// `spill_target` is called only if the reader may spill.
    pub(crate) fn new(
        context: &Arc<Context>,
        dependency: &Dependency,
        list: BlockList,
        losses: Option<LossWatch>,
        options: &TaskOptions,
        spill_target: impl Fn() -> (Disk, FileTarget),
    ) -> Result<Self> {
        dependency.check_callbacks(&options.callbacks)?;
        let mut task = Task::new(context, options.host_memory);
        let (layout, columns) = layout::for_task(&mut task, dependency)?;
        let stored = layout.records();
        let sorts = dependency.ordering.is_some() || dependency.aggregator.is_some();
        let scan = Scan::new(&mut task, stored, list)?;
        let stage = if sorts {
            let plan = SortPlan::of_reader(dependency, &options.callbacks)?;
            let stored = stored.for_sorting();
            let (disk, target) = spill_target();
            let spills = Spills::new(&mut task, disk, target)?;
            let input = Input {
                scan,
                layout: stored,
                batch: BatchBuf::new(stored),
                taken: 0,
                replay: None,
            };
            let sorted = layout::for_records(plan.layout);
            let sorter = Sorter::new(&mut task, plan, sorted, spills)?;
            Stage::Sorting(Some(Box::new(input)), Box::new(sorter))
        } else {
            Stage::Scanning(Box::new(scan))
        };
        let columns = ColumnOutbox::new(&mut task, columns, sorts.then_some(dependency))?;
        let mut delivery = Delivery::new(task, stage, dependency.read_layout(), columns);
        let plan =
            ScanPlan { map_order: sorts || options.map_order, losses, spill_target: &spill_target };
        delivery.running.call(|stage, task| match stage {
            Stage::Scanning(scan) => scan.start(task, plan),
            Stage::Sorting(Some(input), _) => input.scan.start(task, plan),
            Stage::Sorting(None, _) | Stage::Ended => Ok(()),
        })?;
        delivery.running.spills_by(Stage::release, &options.callbacks);
        Ok(Self { delivery })
    }

    /// Makes every call for records give `error`.
    pub(crate) fn fail(&mut self, error: Error) {
        self.delivery.running.close(error);
    }

    /// The layout of the records that it delivers.
    pub fn layout(&self) -> Layout {
        self.delivery.layout
    }

    /// Makes later calls return [`Next::WouldBlock`] where they would wait for the network. The waker
    /// that the reader had in that call is woken, on any thread, once there is something to do.
    pub fn set_waker(&mut self, waker: std::task::Waker) {
        self.delivery.running.lock().task.waker = Some(waker);
    }

    /// Lends the next records, until the next call.
    ///
    /// # Errors
    /// [`FetchFailed`](crate::ErrorKind::FetchFailed) for a block that is missing, cut or damaged. Any other error,
    /// such as [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it. Discard what a failed
    /// reader delivered.
    pub fn next_batch(&mut self) -> Result<Next<Batch<'_>>> {
        self.delivery.next_batch()
    }

    /// Copies the next records into `buffers`, and returns how many.
    ///
    /// # Errors
    /// Those of [`Self::next_batch`], and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for buffers that do
    /// not suit the layout.
    pub fn fill(&mut self, buffers: &mut BatchBuffers<'_>) -> Result<Next<usize>> {
        self.delivery.fill(buffers)
    }
}
