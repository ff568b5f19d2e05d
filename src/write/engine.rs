//! One map task's records, from the host's batches to a data file, through the writer that was chosen.

use std::sync::Weak;

use super::data_file::{BYTES_PER_PARTITION, DataFile, OutputSummary};
use super::partitioned::Partitioned;
use crate::error::{Error, Result};
use crate::frames::{DigestKind, FrameConsumer, Purpose, RecordStore, Spills};
use crate::metrics::task::Figure;
use crate::model::{
    Batch, Callbacks, Dependency, Key, Layout, Order, Partitioner, Placer, RoundRobin, Rule,
};
use crate::sort::{SortPlan, Sorter};
use crate::store::{Disk, FileTarget, NewFile};
use crate::task::Task;
use crate::tracker::WriterKind;

/// Records placed at a time, which bounds the list of their partitions.
const CHUNK: usize = 4096;

/// Where and how one map's output is written.
pub(crate) struct WritePlan {
    pub kind: WriterKind,
    pub map_index: u32,
    pub digest: Option<DigestKind>,
    pub disk: Disk,
    pub data_place: FileTarget,
    pub spill_target: FileTarget,
    /// The dependency as its handle holds it, so that range bounds need no copy.
    pub registered: Weak<Dependency>,
}

pub(super) enum Store {
    Partitioned(Box<Partitioned>),
    Sorted(Box<Sorter>),
}

impl Store {
    pub fn records(&mut self) -> &mut dyn RecordStore {
        match self {
            Self::Partitioned(store) => &mut **store,
            Self::Sorted(sorter) => &mut **sorter,
        }
    }
}

pub(super) struct Engine {
    pub plan: WritePlan,
    pub layout: Layout,
    partitions: u32,
    key: Key,
    pub placer: Placer,
    pub ids: Vec<u32>,
    pub store: Store,
    #[cfg(feature = "arrow")]
    pub arrow: Option<Box<super::arrow::Intake>>,
}

impl Engine {
    pub fn new(
        task: &mut Task,
        dependency: &Dependency,
        callbacks: &Callbacks,
        plan: WritePlan,
    ) -> Result<Self> {
        dependency.check_callbacks(callbacks)?;
        let &Dependency { layout, partitions, .. } = dependency;
        task.memory.require(
            partitions as usize * BYTES_PER_PARTITION + CHUNK * 4,
            0,
            "a writer's list of partitions",
        )?;
        if matches!(layout, Layout::Arrow { .. }) && plan.digest == Some(DigestKind::Spark) {
            return Err(Error::argument("Arrow rows have no row checksum in Spark"));
        }
        let spills = Spills::new(task, plan.disk.clone(), plan.spill_target.clone())?;
        let store = match sort_plan(dependency, callbacks, plan.kind)? {
            Some(sort) => Store::Sorted(Box::new(Sorter::new(task, sort, spills)?)),
            None => {
                let (bypass, purpose) =
                    (plan.kind == WriterKind::Bypass, Purpose::Output(plan.digest));
                Store::Partitioned(Box::new(Partitioned::new(
                    task, layout, partitions, bypass, purpose, spills,
                )?))
            }
        };
        let key = dependency.key()?;
        let (in_use, budget) = (&task.context.bounds, &task.context.budget);
        let placer = dependency.placer(callbacks, plan.registered.upgrade(), in_use, budget)?;
        #[cfg(feature = "arrow")]
        let digests = plan.digest.is_some();
        Ok(Self {
            plan,
            layout,
            partitions,
            key,
            placer,
            ids: Vec::new(),
            store,
            #[cfg(feature = "arrow")]
            arrow: super::arrow::Intake::new(task, dependency, digests)?,
        })
    }

    /// Returns how many records it took. The inner error rejects the whole batch, and the task goes on.
    #[inline(always)]
    pub fn write(
        &mut self,
        task: &mut Task,
        batch: Batch<'_>,
        given: Option<&[u32]>,
    ) -> Result<Result<usize>> {
        let admitted = match self.check(batch, given) {
            Err(rejection) => Err(rejection),
            Ok(largest) => self.store.records().admit(task, largest)?,
        };
        if let Err(rejection) = admitted {
            return Ok(Err(rejection));
        }
        let mut taken = 0;
        while taken < batch.count && task.memory_needed == 0 {
            task.canceller.check()?;
            let range = taken..batch.count.min(taken + CHUNK);
            let chunk = batch.slice(range.clone());
            let ids = match given {
                Some(given) => &given[range],
                None => self.placer.place(chunk, &mut self.ids).map(|()| &self.ids[..])?,
            };
            taken += self.store.records().insert(task, chunk, ids)?;
        }
        task.figures[Figure::RecordsTaken] += taken as u64;
        task.figures[Figure::BytesTaken] += batch.slice(0..taken).bytes() as u64;
        Ok(Ok(taken))
    }

    /// Returns a size that no record passes.
    #[inline(always)]
    fn check(&self, batch: Batch<'_>, given: Option<&[u32]>) -> Result<usize> {
        let largest = batch.check(self.layout)?;
        self.placer.check(given, batch.count)?;
        self.key.check_rows(batch).map(|()| largest)
    }

    pub fn release(&mut self, task: &mut Task) -> Result<()> {
        self.store.records().release(task)
    }

    /// Writes the data file, which the caller must then keep.
    pub fn finish(&mut self, task: &mut Task) -> Result<(NewFile, OutputSummary)> {
        let file = self.plan.disk.create(&self.plan.data_place)?;
        let mut data = DataFile::new(&file, self.partitions, task.context.checksum);
        let consumer: &mut dyn FrameConsumer = &mut data;
        #[cfg(feature = "arrow")]
        let mut with_entries;
        #[cfg(feature = "arrow")]
        let consumer = match self.arrow.as_ref().and_then(|intake| intake.interner()) {
            Some(interner) => {
                with_entries = super::arrow::WithEntries::new(task, interner, consumer)?;
                &mut with_entries
            }
            None => consumer,
        };
        match &mut self.store {
            Store::Partitioned(store) => store.finish(task, consumer)?,
            Store::Sorted(sorter) => {
                let records = task.figures[Figure::RecordsTaken];
                let deals = matches!(self.placer, Placer::Deferred);
                let mut dealer =
                    deals.then(|| RoundRobin::new(records, self.partitions, self.plan.map_index));
                sorter.finish(task)?;
                let place = |partition| dealer.as_mut().map_or(partition, RoundRobin::deal);
                sorter.drain(task, Purpose::Output(self.plan.digest), consumer, place)?;
            }
        }
        let summary = data.finish()?;
        file.finish()?;
        task.figures[Figure::RecordsWritten] = summary.records;
        task.figures[Figure::BytesWritten] = file.len();
        task.context.totals.note_output(&summary.lengths);
        Ok((file, summary))
    }
}

/// How the writer sorts. A sort writer with no key to sort by works like the serialized one.
fn sort_plan(
    dependency: &Dependency,
    callbacks: &Callbacks,
    kind: WriterKind,
) -> Result<Option<SortPlan>> {
    // Readers sort Arrow rows, which have no keys until then.
    let keyed = !matches!(dependency.layout, Layout::Arrow { .. });
    let (order, fold) = if dependency.partitioner == Partitioner::RoundRobin {
        let rule = match dependency.layout {
            #[cfg(feature = "arrow")]
            Layout::Arrow { .. } if dependency.shape()?.has_ids() => Rule::LeadingHash,
            _ => Rule::Content,
        };
        (Order { key: dependency.key()?, rule, grouping: false }, None)
    } else if dependency.map_side_combine {
        (dependency.order(callbacks, true)?, dependency.fold(callbacks)?)
    } else if kind == WriterKind::Sort && keyed && dependency.ordering.is_some() {
        (dependency.order(callbacks, false)?, None)
    } else {
        return Ok(None);
    };
    let partitioned = dependency.partitioner != Partitioner::RoundRobin;
    let layout = dependency.stored_layout();
    Ok(Some(SortPlan { layout, order, partitioned, fold, input_is_combined: false }))
}
