//! Places a stream's rows in ranges, whose bounds must suit the whole input though it is read only once.
//!
//! The first pass samples every key. It holds the first splits in memory, and stores the rest in ranges
//! estimated from those. If the full sample confirms the estimate, they stay where they are. Otherwise a
//! second pass reads them back and places them again.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::job::{Interrupt, Job};
use super::outputs::Outputs;
use super::sample::Sample;
use super::splits::{Split, Splits};
use super::{ForeignBatch, ForeignSchema};
use crate::error::Result;
use crate::lock::lock;
use crate::manager::Manager;
use crate::model::{Dependency, Partitioner};
use crate::read::Next;

const STORED_BATCH_ROWS: usize = 8192;

/// The input as the first pass left it, by map index. A split's rows are either in memory, in its `pieces`,
/// or on disk, in `stored`.
struct Kept {
    splits: Mutex<HashMap<u32, Arc<Split>>>,
    stored: Outputs,
}

impl Kept {
    /// Passes a split's rows to `take`: all at once from memory, or a batch at a time from disk.
    fn replay(&self, map: u32, mut take: impl FnMut(&Split) -> Result<()>) -> Result<()> {
        let split = Arc::clone(&lock(&self.splits)[&map]);
        if !split.pieces.is_empty() {
            return take(&split);
        }
        let schema = Arc::new(ForeignSchema::of(self.stored.handle.dependency.shape()?));
        let (mut reader, mut first_row) = (self.stored.read_map(map)?, split.first_row);
        while let Next::Records(batch) = reader.next_for_export(STORED_BATCH_ROWS)? {
            let batch = Arc::new(ForeignBatch::of(Arc::clone(&schema), batch));
            let rows = batch.rows();
            take(&Split { first_row, pieces: vec![(batch, 0..rows)], bytes: 0 })?;
            first_row += rows as u64;
        }
        Ok(())
    }

    /// Writes the first `maps` splits to `outputs`, and frees each.
    fn place(&self, job: &Job, maps: u32, outputs: &Outputs, interrupt: Interrupt) -> Result<()> {
        job.for_each_map(maps, interrupt, |map| {
            outputs.write_map(map, |writer| {
                self.replay(map, |split| job.write_split(writer, split, &job.placed))
            })?;
            let _freed_outside_the_lock = lock(&self.splits).remove(&map);
            Ok(())
        })
    }
}

/// Passes splits through, and records in `dependency` the order of each ordered dictionary in the key.
struct KeyOrders {
    dependency: Dependency,
    /// Whether the key has such a dictionary.
    any: bool,
}

impl KeyOrders {
    fn next(&mut self, splits: &mut Splits, interrupt: Interrupt) -> Result<Option<Split>> {
        let split = splits.next(interrupt)?;
        for (batch, _) in split.iter().flat_map(|split| &split.pieces) {
            let array = batch.borrow(self.dependency.shape()?)?;
            self.any |= self.dependency.add_key_orders(&array)?;
        }
        Ok(split)
    }
}

/// Writes all splits to their ranges. The first `room` bytes of them wait in memory for the bounds.
pub(super) fn place_in_ranges(
    job: &Job,
    manager: &Arc<Manager>,
    dependency: &Dependency,
    splits: &mut Splits,
    mut room: usize,
    interrupt: Interrupt,
) -> Result<Outputs> {
    let mut orders = KeyOrders { dependency: dependency.clone(), any: false };
    let (mut sample, in_memory) = (Sample::new(dependency), Mutex::new(HashMap::new()));
    let while_there_is_room = |interrupt: Interrupt| {
        let split = if room > 0 { orders.next(splits, interrupt)? } else { None };
        Ok(split.inspect(|split| room = room.saturating_sub(split.bytes)))
    };
    let held = job.for_each(while_there_is_room, interrupt, |map, split| {
        job.sampled.fetch_add(sample.add_split(&split)?, Ordering::Relaxed);
        lock(&in_memory).insert(map, Arc::new(split));
        Ok(())
    })?;
    let held_rows = job.progress().sampled;

    // In two cases the rest is stored in one partition instead of estimated ranges. Without a sort, rows must
    // keep their input order, which reading a map back range by range would lose. And an ordered dictionary's
    // key is its rank, which is known only once every dictionary has been seen.
    let is_estimated = dependency.ordering.is_some() && !orders.any;
    let mut estimate = sample.ranges();
    if !is_estimated {
        (estimate.partitions, estimate.partitioner) = (1, Partitioner::Hash);
    }
    let kept = Kept { splits: in_memory, stored: Outputs::register(manager, 1, estimate)? };
    let the_rest = |interrupt: Interrupt| orders.next(splits, interrupt);
    let stored = job.for_each(the_rest, interrupt, |number, mut split| {
        let map = held + number;
        sample.add_split(&split)?;
        kept.stored.write_map(map, |writer| job.write_split(writer, &split, &job.sampled))?;
        split.pieces.clear();
        lock(&kept.splits).insert(map, Arc::new(split));
        Ok(())
    })?;
    if is_estimated && sample.is_split_evenly_by(&kept.stored.handle.dependency) {
        job.placed.store(job.progress().sampled - held_rows, Ordering::Relaxed);
        kept.place(job, held, &kept.stored, interrupt)?;
        return Ok(kept.stored);
    }

    let maps = held + stored;
    kept.stored.seal(maps)?;
    if orders.any {
        sample = Sample::new(&orders.dependency);
        job.for_each_map(maps, interrupt, |map| {
            kept.replay(map, |split| job.check().and_then(|()| sample.add_split(split)).map(drop))
        })?;
    }
    let outputs = Outputs::register(manager, 0, sample.ranges())?;
    kept.place(job, maps, &outputs, interrupt)?;
    Ok(outputs)
}
