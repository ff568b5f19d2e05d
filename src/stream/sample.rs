//! A uniform sample of a stream's keys, from which range bounds are chosen.
//!
//! A row's priority is a hash of its number, and the rows with the lowest are kept. So the sample does
//! not depend on how the stream was cut into batches, or on which thread saw which rows first.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Mutex;

use super::ForeignBatch;
use super::splits::Split;
use crate::error::Result;
use crate::lock::lock;
use crate::model::{Dependency, Partitioner};

/// With this many sampled keys for each partition, a partition's size is typically within 6% of the mean.
const KEYS_PER_PARTITION: usize = 256;
const LEAST_KEYS: usize = 4096;
/// The sample grows past this size only to give each partition eight keys.
const AMPLE_KEYS: usize = 1 << 17;
/// Longer keys are cut to this many bytes. Keys compare as bytes, so a prefix is still a valid bound.
const LONGEST_BOUND: usize = 1024;
/// How many standard deviations above the mean an estimated range may be. With 256 keys for each partition,
/// that is 35%.
const TOLERATED_DEVIATIONS: f64 = 4.0;

pub(super) struct Sample<'a> {
    dependency: &'a Dependency,
    size: usize,
    /// Priorities and keys, with the highest priority on top.
    kept: Mutex<BinaryHeap<(u64, Vec<u8>)>>,
}

impl<'a> Sample<'a> {
    pub fn new(dependency: &'a Dependency) -> Self {
        let partitions = dependency.partitions as usize;
        let size = (KEYS_PER_PARTITION * partitions).clamp(LEAST_KEYS, AMPLE_KEYS);
        Self { dependency, size: size.max(8 * partitions), kept: Mutex::default() }
    }

    /// Samples a split's rows, and returns how many rows it has.
    pub fn add_split(&self, split: &Split) -> Result<u64> {
        split.pieces.iter().try_fold(0, |before, (batch, rows)| {
            self.add(batch, rows.clone(), split.first_row + before)?;
            Ok(before + rows.len() as u64)
        })
    }

    /// Samples some rows of a batch. `first_row` is the first one's number in the whole stream.
    pub fn add(&self, batch: &ForeignBatch, rows: Range<usize>, first_row: u64) -> Result<()> {
        let highest = {
            let kept = lock(&self.kept);
            kept.peek()
                .filter(|_| kept.len() == self.size)
                .map_or(u64::MAX, |(priority, _)| *priority)
        };
        let priorities = (first_row..).map(|row| fastrand::Rng::with_seed(row).u64(..));
        let mut drawn: Vec<_> =
            priorities.zip(rows).filter(|(priority, _)| *priority < highest).collect();
        if drawn.len() > self.size {
            drawn.select_nth_unstable(self.size);
            drawn.truncate(self.size);
            drawn.sort_unstable_by_key(|(_, row)| *row);
        }
        let array = batch.borrow(self.dependency.shape()?)?;
        let mut keys = Vec::with_capacity(drawn.len());
        self.dependency.keys_of_rows(&array, drawn.iter().map(|(_, row)| *row), |key| {
            keys.push(key[..key.len().min(LONGEST_BOUND)].to_vec());
        })?;
        let mut kept = lock(&self.kept);
        kept.extend(drawn.iter().map(|(priority, _)| *priority).zip(keys));
        while kept.len() > self.size {
            kept.pop();
        }
        Ok(())
    }

    /// The dependency, with bounds that split the sample evenly.
    pub fn ranges(&self) -> Dependency {
        let kept = lock(&self.kept);
        let mut keys: Vec<_> = kept.iter().map(|(_, key)| key).collect();
        keys.sort_unstable();
        let ranges = keys.len().min(self.dependency.partitions as usize);
        let bounds = (1..ranges).map(|bound| keys[bound * keys.len() / ranges - 1].clone());
        let mut dependency = self.dependency.clone();
        dependency.partitioner = Partitioner::Range(bounds.collect());
        dependency
    }

    /// Whether no range of `estimate` has more keys than chance explains. Keys that equal a bound are not
    /// counted, since no choice of bounds could split a frequent key.
    pub fn is_split_evenly_by(&self, estimate: &Dependency) -> bool {
        let Partitioner::Range(bounds) = &estimate.partitioner else { return false };
        let (kept, mut counts) = (lock(&self.kept), vec![0u32; bounds.len() + 1]);
        for range in kept.iter().filter_map(|(_, key)| bounds.binary_search(key).err()) {
            counts[range] += 1;
        }
        // The sample that gave the bounds and this one each add a variance of about the mean.
        let mean = kept.len() as f64 / f64::from(estimate.partitions);
        let most = mean + TOLERATED_DEVIATIONS * (2.0 * mean).sqrt();
        counts.into_iter().all(|count| f64::from(count) <= most)
    }
}
