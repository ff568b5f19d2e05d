//! Takes the records back out of a sorter, so that they can be sorted again with new keys.
//!
//! An Arrow reader needs this for a key that is an ordered dictionary. A late block can change that order,
//! which outdates the keys of the rows that came before.

use super::cursor::RunInput;
use super::merge::Merge;
use super::{SortPlan, Sorter};
use crate::error::Result;
use crate::frames::Run;
use crate::model::BatchBuf;
use crate::task::Task;

/// Reads runs one after another, so records with equal keys keep their order of arrival.
pub(crate) struct Replay {
    plan: SortPlan,
    runs: std::vec::IntoIter<Run>,
    current: Option<Merge>,
}

impl Sorter {
    /// Takes every record out, before `finish`. The sorter can then take them again.
    pub fn replay(&mut self, task: &mut Task) -> Result<Replay> {
        self.spill(task)?;
        let (plan, runs) = (self.records.plan.clone(), self.spills.take().into_iter());
        Ok(Replay { plan, runs, current: None })
    }
}

impl Replay {
    /// Adds the next record's value to `out`, and says whether there was one.
    pub fn next_value(&mut self, task: &Task, out: &mut BatchBuf) -> Result<bool> {
        loop {
            if let Some(merge) = &mut self.current
                && let Some((_, (_, value))) = merge.next(&self.plan)?
            {
                return out.push(&[], value).map(|()| true);
            }
            self.current = None;
            let Some(run) = self.runs.next() else { return Ok(false) };
            let largest = run.largest();
            self.current = Some(Merge::new(task, &self.plan, vec![RunInput::open(run)?], largest));
        }
    }
}
