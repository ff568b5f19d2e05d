//! Partitioners: which reducer gets each record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::key::Key;
use super::order::Order;
use super::{Batch, murmur};
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};

/// How records are placed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Partitioner {
    /// The host gives each record's partition.
    #[default]
    Given,
    /// Spark SQL's `pmod(hash(key fields), partitions)`.
    Hash,
    /// The first partition whose bound is not before the key, or the one after the last bound.
    /// Bounds are keys (or rows) in order; [`super::Dependency::sample_ranges`] computes them.
    Range(Vec<Vec<u8>>),
    /// Equal numbers of records, placed the same way whatever order they arrive in.
    RoundRobin,
}

/// Computes the partitions of a batch's records.
pub(crate) enum Placer {
    Given {
        partitions: u32,
    },
    Hash {
        partitions: u32,
        key: Key,
    },
    Range {
        order: Order,
        bounds: Arc<Bounds>,
    },
    /// Placement waits until all records are in, or there is only one partition.
    Deferred,
}

impl Placer {
    /// Checks the ids that the host gave with a batch of `count` records.
    pub fn check(&self, given: Option<&[u32]>, count: usize) -> Result<()> {
        let problem = match (self, given) {
            (Self::Given { .. }, None) if count > 0 => {
                "this shuffle needs a partition id for each record".into()
            }
            (_, None) => return Ok(()),
            (Self::Given { .. }, Some(ids)) if ids.len() != count => {
                format!("{count} records came with {} partition ids", ids.len())
            }
            (Self::Given { partitions }, Some(ids)) => {
                // No early exit, so that the usual case is vector code.
                if vectorized!(ids.iter().fold(0, |highest, id| highest.max(*id))) < *partitions {
                    return Ok(());
                }
                let at = ids.iter().position(|id| id >= partitions).expect("one was out of range");
                format!(
                    "record {at} has partition id {}, but there are {partitions} partitions",
                    ids[at]
                )
            }
            (_, Some(_)) => {
                "partition ids were given, but this shuffle's partitioner computes them".into()
            }
        };
        Err(Error::argument(problem))
    }

    /// Each record's partition: the host's own if they are `given`, or else computed in `ids`.
    #[inline]
    pub fn place<'a>(
        &self,
        records: &impl Keyed,
        given: Option<&'a [u32]>,
        ids: &'a mut Vec<u32>,
    ) -> Result<&'a [u32]> {
        if let Some(given) = given {
            return Ok(given);
        }
        ids.clear();
        match self {
            Self::Given { .. } | Self::Deferred => ids.resize(records.count(), 0),
            Self::Hash { partitions, key } => {
                records.hash(key, ids);
                murmur::partition_all(ids, *partitions);
            }
            Self::Range { order, bounds } => records.each_batch(|batch| {
                if let Some(batching) = order.batching() {
                    return bounds.partitions_in_batches(batching, batch, ids);
                }
                for record in batch.iter() {
                    ids.push(bounds.partition(order, record)?);
                }
                Ok(())
            })?,
        }
        Ok(ids)
    }
}

/// Records in any layout, as placement sees them.
pub(crate) trait Keyed {
    fn count(&self) -> usize;

    /// Fills the empty `hashes` with Spark's hash of each record's key.
    fn hash(&self, key: &Key, hashes: &mut Vec<u32>);

    /// Gives `take` all the records, in batches whose keys compare with range bounds.
    fn each_batch(&self, take: impl FnMut(Batch<'_>) -> Result<()>) -> Result<()>;
}

impl Keyed for Batch<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn hash(&self, key: &Key, hashes: &mut Vec<u32>) {
        let subjects = key.subject(self.keys, self.values);
        hashes.extend((0..self.count).map(|at| key.hash(subjects.get(at))));
    }

    fn each_batch(&self, mut take: impl FnMut(Batch<'_>) -> Result<()>) -> Result<()> {
        take(*self)
    }
}

/// Deals a known number of records to partitions in order, in shares that differ by at most one.
pub(crate) struct RoundRobin {
    partitions: u64,
    share: u64,
    larger_shares: u64,
    first_larger: u64,
    next: u64,
    left: u64,
}

impl RoundRobin {
    pub fn new(records: u64, partitions: u32, map_index: u32) -> Self {
        // Each map starts its larger shares elsewhere, so that small maps do not all favour partition 0.
        let first_larger = murmur::partition(murmur::hash_int(map_index, 0), partitions).into();
        let partitions = u64::from(partitions);
        let (share, larger_shares) = (records / partitions, records % partitions);
        Self { partitions, share, larger_shares, first_larger, next: 0, left: 0 }
    }

    #[inline]
    pub fn deal(&mut self) -> u32 {
        while self.left == 0 {
            let turn = (self.next + self.partitions - self.first_larger) % self.partitions;
            self.left = self.share + u64::from(turn < self.larger_shares);
            self.next += 1;
        }
        self.left -= 1;
        self.next as u32 - 1
    }
}
