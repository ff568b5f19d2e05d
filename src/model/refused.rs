//! Tracks the records that a task did not take because it needed memory from the host. The task refuses to
//! finish until they have been written, so a host that ignores a short write gets an error and not a short
//! output.
//!
//! Counting would not be enough, since any later batch would make up the number. So the *rest* of a batch is
//! recognized by a fingerprint of its first record. If a write takes 60 of 100 records, a later batch must
//! start with record 60. If that one has only 25 records, the other 15 are expected from the batches that
//! follow.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rapidhash::v3::rapidhash_v3;

use super::Batch;
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Refused {
    /// The rows that were not taken from each batch, keyed by the fingerprint of the first of them.
    rests: HashMap<u64, Vec<Range<usize>>>,
    /// How many records are still expected of a rest that the host is writing in smaller batches.
    unseen: usize,
}

pub(crate) fn fingerprint((key, value): (&[u8], &[u8]), partition: Option<u32>) -> u64 {
    rapidhash_v3(key).rotate_left(1) ^ rapidhash_v3(value) ^ u64::from(partition.unwrap_or(0))
}

impl Refused {
    /// Notes that the first `taken` records of `batch` were taken.
    #[inline(always)]
    pub fn note_batch(&mut self, batch: Batch<'_>, partitions: Option<&[u32]>, taken: usize) {
        self.note(0..batch.count, taken, |at| {
            fingerprint((batch.keys.get(at), batch.values.get(at)), partitions.map(|ids| ids[at]))
        });
    }

    /// Notes that the first `taken` of a batch's `rows` were taken.
    #[inline(always)]
    pub fn note(&mut self, rows: Range<usize>, taken: usize, fingerprint: impl Fn(usize) -> u64) {
        if !rows.is_empty() && (taken < rows.len() || self.unseen > 0 || !self.rests.is_empty()) {
            self.note_rest(rows, taken, &fingerprint);
        }
    }

    #[cold]
    fn note_rest(&mut self, rows: Range<usize>, taken: usize, fingerprint: &dyn Fn(usize) -> u64) {
        let due = self.take(fingerprint(rows.start));
        let due = due.map_or_else(|| std::mem::take(&mut self.unseen), |rest| rest.len());
        if taken < rows.len() {
            let rest = rows.start + taken..rows.start + due.max(rows.len());
            self.rests.entry(fingerprint(rest.start)).or_default().push(rest);
        } else {
            self.unseen += due.saturating_sub(taken);
        }
    }

    fn take(&mut self, fingerprint: u64) -> Option<Range<usize>> {
        let Entry::Occupied(mut alike) = self.rests.entry(fingerprint) else { return None };
        if alike.get().len() > 1 { alike.get_mut().pop() } else { alike.remove().pop() }
    }

    /// Whether a write stopped at this row of its batch.
    pub fn stopped_at(&self, row: usize, fingerprint: u64) -> bool {
        self.rests.get(&fingerprint).is_some_and(|alike| alike.iter().any(|rest| rest.start == row))
    }

    pub fn check_none(&self) -> Result<()> {
        match self.unseen + self.rests.values().flatten().map(Range::len).sum::<usize>() {
            0 => Ok(()),
            count => Err(Error::state(format_args!(
                "{count} records were refused with NEED_MEMORY and never written: grant memory or spill, then write the rest of their batch, from the first that was not taken"
            ))),
        }
    }
}
