//! Runs a stream's maps on every core.
//!
//! Only the caller's thread pulls batches, since some sources are tied to it. It hands them to the workers
//! in splits. Splits are numbered in order, so a partition keeps the order of the input.

use std::sync::Arc;

use super::job::{Job, Progress};
use super::outputs::Outputs;
use super::ranges::place_in_ranges;
use super::shuffled::Shuffled;
use super::splits::Splits;
use super::{Arrangement, ForeignBatch, ForeignSchema, Partitioning};
use crate::error::Result;
use crate::manager::Manager;
use crate::memory::default_budget;
use crate::options::{MEMORY_BUDGET, MEMORY_STRICT, Options, THREADS};

/// The most bytes in a split of a stream. Longer ones would leave cores idle at the stream's end.
const LONGEST_SPLIT: usize = 64 << 20;
/// The same for a table in memory. Its splits are equal, so they can be longer, which gives larger blocks.
const LONGEST_IN_MEMORY: usize = 512 << 20;
/// With less memory for each, more threads only make smaller blocks and more spills.
const MEMORY_PER_THREAD: usize = 16 << 20;
const LEAST_BUDGET: usize = 4 << 20;

/// The rows to shuffle.
pub struct Input<'a> {
    /// Their schema. A batch may differ from it as far as any writer allows.
    pub schema: &'a ForeignSchema,
    /// Gives the next batch, or `None` at the end.
    pub source: &'a mut dyn FnMut() -> Result<Option<ForeignBatch>>,
    /// The number of rows, if they are all in memory anyway, so that holding them costs nothing.
    pub rows_in_memory: Option<usize>,
}

/// Shuffles a stream on up to `threads` threads, by default one for each core. The memory budget of
/// `options` also covers the batches that wait for a thread. `report` is the interrupt.
pub fn shuffle(
    input: Input<'_>,
    arrangement: &Arrangement,
    options: &Options,
    threads: Option<usize>,
    report: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Arc<Shuffled>> {
    let dependency = arrangement.dependency(input.schema, None)?;
    let memory = options.optional(MEMORY_BUDGET).map_or_else(default_budget, |size| size as usize);
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.unwrap_or_else(cores).min(memory / MEMORY_PER_THREAD).max(1);
    // A quarter of the memory is for batches: splits while writing, and read-ahead while reading.
    let (for_batches, manager) = (memory / 4, manager(options, memory - memory / 4)?);
    // `room` is for the splits that range partitioning holds while it samples.
    let (longest, room) = if input.rows_in_memory.is_some() {
        (LONGEST_IN_MEMORY.min(memory / threads), usize::MAX)
    } else {
        let longest = LONGEST_SPLIT.min(for_batches / (threads + 1));
        (longest, for_batches - longest)
    };
    let mut splits = Splits::new(input, dependency.shape()?, threads, longest);

    let job = Job::new(threads);
    let interrupt = &mut || report(job.progress());
    let outputs = if arrangement.partitioning == Partitioning::Range {
        place_in_ranges(&job, &manager, &dependency, &mut splits, room, interrupt)?
    } else {
        let outputs = Outputs::register(&manager, 0, dependency.clone())?;
        job.for_each(
            |interrupt| splits.next(interrupt),
            interrupt,
            |map, split| {
                outputs.write_map(map, |writer| job.write_split(writer, &split, &job.placed))
            },
        )?;
        outputs
    };
    interrupt()?;
    outputs.seal(outputs.maps())?;
    Ok(Shuffled::new(outputs, job.progress().placed, threads, for_batches))
}

fn manager(options: &Options, budget: usize) -> Result<Arc<Manager>> {
    let mut options = options.clone();
    options.set(MEMORY_BUDGET.key, &budget.max(LEAST_BUDGET).to_string())?;
    // No background pool, since the workers fill every core. A row too large for the budget exceeds it,
    // instead of failing the shuffle.
    for (setting, value) in [(THREADS, "0"), (MEMORY_STRICT, "false")] {
        if !options.is_set(setting) {
            options.set(setting.key, value)?;
        }
    }
    Manager::new(&options).map(Arc::new)
}
