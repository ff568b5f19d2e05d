//! Places a stream's rows in ranges, whose bounds need a sample of the whole input first.
//!
//! A first pass takes the sample and keeps each split: as it is while memory lasts, and after that as a map
//! of one partition. A second pass writes what was kept.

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

/// The splits, between the passes.
struct Kept {
    /// A split that is in `stored` has no pieces here.
    splits: Mutex<HashMap<u32, Arc<Split>>>,
    stored: Outputs,
}

impl Kept {
    /// Gives `take` a split again, in one part or many.
    fn replay(&self, map: u32, mut take: impl FnMut(&Split) -> Result<()>) -> Result<()> {
        let split = Arc::clone(&lock(&self.splits)[&map]);
        if !split.pieces.is_empty() {
            return take(&split);
        }
        let schema = Arc::new(ForeignSchema::of(self.stored.handle.dependency.shape()?));
        let (mut reader, mut first_row) = (self.stored.read(map..map + 1, 0)?, split.first_row);
        while let Next::Records(batch) = reader.next_for_export(STORED_BATCH_ROWS)? {
            let batch = Arc::new(ForeignBatch::of(Arc::clone(&schema), batch));
            let rows = batch.rows();
            take(&Split { first_row, pieces: vec![(batch, 0..rows)], bytes: 0 })?;
            first_row += rows as u64;
        }
        Ok(())
    }
}

/// Holds splits of up to `room` bytes in all between the passes.
pub(super) fn place_in_ranges(
    job: &Job,
    manager: &Arc<Manager>,
    dependency: &Dependency,
    splits: &mut Splits,
    mut room: usize,
    interrupt: Interrupt,
) -> Result<Outputs> {
    let mut unplaced = dependency.clone();
    (unplaced.partitions, unplaced.partitioner, unplaced.ordering) = (1, Partitioner::Hash, None);
    let kept = Kept { splits: Mutex::default(), stored: Outputs::register(manager, 1, unplaced)? };
    let (mut with_orders, mut has_orders, mut count) = (dependency.clone(), false, 0);
    let next = |interrupt: Interrupt| {
        let Some(split) = splits.next(interrupt)? else { return Ok(None) };
        for (batch, _) in &split.pieces {
            has_orders |= with_orders.add_key_orders(&batch.borrow(dependency.shape()?)?)?;
        }
        (room, count) = (room.saturating_sub(split.bytes), count + 1);
        Ok(Some((split, room > 0)))
    };
    let mut sample = Sample::new(dependency);
    job.for_each(next, interrupt, |map, (mut split, hold)| {
        let rows = sample.add_split(&split)?;
        if hold {
            job.sampled.fetch_add(rows, Ordering::Relaxed);
        } else {
            kept.stored.write_map(map, |writer| job.write_split(writer, &split, &job.sampled))?;
            split.pieces.clear();
        }
        lock(&kept.splits).insert(map, Arc::new(split));
        Ok(())
    })?;
    kept.stored.seal(count)?;

    // The key of an ordered dictionary is a rank, which is known only once every dictionary has been seen.
    if has_orders {
        let mut maps = 0..count;
        sample = Sample::new(&with_orders);
        job.for_each(
            |_| Ok(maps.next()),
            interrupt,
            |map, _| {
                kept.replay(map, |split| {
                    job.check().and_then(|()| sample.add_split(split)).map(drop)
                })
            },
        )?;
    }

    let (outputs, mut maps) = (Outputs::register(manager, 0, sample.into_ranges())?, 0..count);
    job.for_each(
        |_| Ok(maps.next()),
        interrupt,
        |map, _| {
            outputs.write_map(map, |writer| {
                kept.replay(map, |split| job.write_split(writer, split, &job.placed))
            })?;
            let _freed = lock(&kept.splits).remove(&map);
            Ok(())
        },
    )?;
    Ok(outputs)
}
