//! One map task's records, from the host's batches to a data file, through the writer that was chosen.

use std::sync::{Arc, Weak};

use super::data_file::{BYTES_PER_PARTITION, DataFile, OutputSummary};
use super::partitioned::Partitioned;
use crate::error::{Error, Refusable, Result};
use crate::frames::{DigestKind, FrameConsumer, Purpose, RecordStore, Spills};
use crate::layout::{InputColumns, Intake, Picked, TaskLayout};
use crate::metrics::task::Figure;
use crate::model::{
    Batch, Callbacks, Dependency, Key, Layout, Order, Partitioner, Placer, RoundRobin,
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
    pub data_target: FileTarget,
    pub spill_target: FileTarget,
    /// The dependency as its handle holds it, so that range bounds need no copy.
    pub registered: Weak<Dependency>,
}

enum Store {
    Partitioned(Box<Partitioned>),
    Sorted(Box<Sorter>),
}

impl Store {
    fn records(&mut self) -> &mut dyn RecordStore {
        match self {
            Self::Partitioned(store) => &mut **store,
            Self::Sorted(sorter) => &mut **sorter,
        }
    }
}

pub(super) struct Engine {
    pub plan: WritePlan,
    layout: Layout,
    partitions: u32,
    key: Key,
    placer: Placer,
    ids: Vec<u32>,
    store: Store,
    /// If the host writes columns.
    intake: Option<Box<dyn Intake>>,
}

impl Engine {
    pub fn new(
        task: &mut Task,
        dependency: &Dependency,
        (layout, columns): &Picked,
        callbacks: &Callbacks,
        plan: WritePlan,
    ) -> Result<Self> {
        dependency.check_callbacks(callbacks)?;
        let partitions = dependency.partitions;
        task.memory.require(
            partitions as usize * BYTES_PER_PARTITION + CHUNK * 4,
            0,
            "a writer's list of partitions",
        )?;
        let spills = Spills::new(task, plan.disk.clone(), plan.spill_target.clone())?;
        let store = match sort_plan(dependency, &**layout, callbacks, plan.kind)? {
            Some(sort) => {
                Store::Sorted(Box::new(Sorter::new(task, sort, Arc::clone(layout), spills)?))
            }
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
        let intake = columns.as_ref().map(|columns| columns.intake(task, dependency, plan.digest));
        let intake = intake.transpose()?;
        Ok(Self {
            plan,
            layout: dependency.layout,
            partitions,
            key,
            placer,
            ids: Vec::new(),
            store,
            intake,
        })
    }

    /// Returns how many records it took. A refusal is of the whole batch.
    #[inline(always)]
    pub fn write(
        &mut self,
        task: &mut Task,
        batch: Batch<'_>,
        given: Option<&[u32]>,
    ) -> Refusable<usize> {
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
            let ids = self.placer.place(&chunk, given.map(|given| &given[range]), &mut self.ids)?;
            taken += self.store.records().insert(task, chunk, ids)?;
        }
        task.figures[Figure::RecordsTaken] += taken as u64;
        task.figures[Figure::BytesTaken] += batch.slice(0..taken).bytes() as u64;
        Ok(Ok(taken))
    }

    /// As [`Self::write`], for the rows from `first` on of a batch of columns.
    pub fn write_columns(
        &mut self,
        task: &mut Task,
        batch: &InputColumns<'_>,
        first: usize,
        given: Option<&[u32]>,
    ) -> Refusable<usize> {
        let Some(intake) = &mut self.intake else { return Ok(Err(Error::not_arrow())) };
        intake.write(task, self.store.records(), &self.placer, batch, first, given)
    }

    /// Checks a batch and its partition ids, and returns an upper bound on the size of its records.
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
        let file = self.plan.disk.create(&self.plan.data_target)?;
        let mut data = DataFile::new(&file, self.partitions, task.context.checksum);
        let mut write = |task: &mut Task, consumer: &mut dyn FrameConsumer| match &mut self.store {
            Store::Partitioned(store) => store.finish(task, consumer),
            Store::Sorted(sorter) => {
                let records = task.figures[Figure::RecordsTaken];
                let deals = matches!(self.placer, Placer::Deferred);
                let mut dealer =
                    deals.then(|| RoundRobin::new(records, self.partitions, self.plan.map_index));
                sorter.finish(task)?;
                let place = |partition| dealer.as_mut().map_or(partition, RoundRobin::deal);
                sorter.drain(task, Purpose::Output(self.plan.digest), consumer, place)
            }
        };
        match &mut self.intake {
            Some(intake) => intake.add_shared_values(task, &mut data, &mut write)?,
            None => write(task, &mut data)?,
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
    layout: &dyn TaskLayout,
    callbacks: &Callbacks,
    kind: WriterKind,
) -> Result<Option<SortPlan>> {
    // Rows that came as columns have no keys until a reader sorts them.
    let keyed = !layout.is_written_as_columns();
    let (order, fold) = if dependency.partitioner == Partitioner::RoundRobin {
        (Order { key: dependency.key()?, rule: layout.content_order(), grouping: false }, None)
    } else if dependency.map_side_combine {
        (dependency.order(callbacks, true)?, dependency.fold(callbacks)?)
    } else if kind == WriterKind::Sort && keyed && dependency.ordering.is_some() {
        (dependency.order(callbacks, false)?, None)
    } else {
        return Ok(None);
    };
    let partitioned = dependency.partitioner != Partitioner::RoundRobin;
    let layout = layout.records();
    Ok(Some(SortPlan { layout, order, partitioned, fold, input_is_combined: false }))
}
