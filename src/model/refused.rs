//! Records that a task has refused for want of the host's memory. It does not finish without them.
//!
//! The rest of a batch is known again by its first record, so a host that goes on to its next batch, or
//! starts the same one again, does not pass for one that wrote the rest.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rapidhash::v3::rapidhash_v3;

use super::Batch;
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Refused {
    /// The rows left of each batch that was taken in part, by the fingerprint of the first.
    rests: HashMap<u64, Vec<Range<usize>>>,
    /// The records left of rests that the host is writing in smaller batches.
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
