//! Unions, dictionaries and runs, whose values are looked up.

use super::{Step, Work, invalid};
use crate::records::arrow::array::{ABSENT, Picks, fill, signed, unsigned};
use crate::records::arrow::{Array, Kind, Node};

impl<'a> Work<'a, '_> {
    pub(super) fn union(&mut self, node: &Node, array: &Array<'a>, picks: &Picks) -> Step {
        let Kind::Union { choices, ref ids, dense } = node.kind else { unreachable!() };
        let mut chosen = Vec::with_capacity(picks.len());
        for at in picks.iter() {
            if at == ABSENT {
                chosen.push((0, ABSENT));
                continue;
            }
            let choice = ids.iter().position(|id| *id == array.buffers[0][at] as i8);
            let item = if dense {
                usize::try_from(signed(array.buffers[1], 4, at)).ok()
            } else {
                Some(at)
            };
            let found = choice.zip(item);
            chosen.push(
                found
                    .ok_or_else(|| invalid(node, "has an unknown type id or a negative offset"))?,
            );
        }
        fill(self.make(choices, chosen.len())?, 1, chosen.iter().map(|(choice, _)| *choice as u64));
        for (child, (node, array)) in node.children.iter().zip(&array.children).enumerate() {
            let each =
                chosen.iter().map(|&(choice, item)| if choice == child { item } else { ABSENT });
            self.field(node, array, &Picks::Each(each.collect()))?;
        }
        Ok(())
    }

    pub(super) fn dictionary(&mut self, node: &Node, array: &Array<'a>, picks: &Picks) -> Step {
        let Kind::Dictionary { width, signed: is_signed, ranks } = node.kind else {
            unreachable!()
        };
        let mut indexes = Vec::with_capacity(picks.len());
        for at in picks.iter() {
            let index = match at {
                ABSENT => ABSENT,
                _ if is_signed => signed(array.buffers[0], width, at) as usize,
                _ => unsigned(array.buffers[0], width, at) as usize,
            };
            if at != ABSENT && index >= array.children[0].len {
                return Err(invalid(node, "has an index outside its dictionary"));
            }
            indexes.push(index);
        }
        if let Some(ranks) = ranks {
            let mark = array.children[0].fingerprint(0) << 32;
            let each = indexes
                .iter()
                .map(|&index| if index == ABSENT { 0 } else { mark | u64::from(index as u32 + 1) });
            fill(self.make(ranks, picks.len())?, 8, each);
        }
        self.field(&node.children[0], &array.children[0], &Picks::Each(indexes))
    }

    pub(super) fn runs(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        width: usize,
        picks: &Picks,
    ) -> Step {
        let runs = find_runs(&array.children[0], width, picks);
        let runs = runs.ok_or_else(|| invalid(node, "has run ends that do not cover it"))?;
        self.field(&node.children[0], &array.children[1], &Picks::Each(runs))
    }
}

/// The run that holds each pick.
fn find_runs(ends: &Array, width: usize, picks: &Picks) -> Option<Vec<usize>> {
    let end = |run| signed(ends.buffers[0], width, ends.offset + run);
    let mut last = 0;
    let find = |at: usize| {
        if at == ABSENT {
            return Some(ABSENT);
        }
        let holds =
            |run| run < ends.len && end(run) > at as i64 && (run == 0 || end(run - 1) <= at as i64);
        if !holds(last) {
            let mut high = ends.len;
            last = 0;
            while last < high {
                let middle = last.midpoint(high);
                (last, high) =
                    if end(middle) > at as i64 { (last, middle) } else { (middle + 1, high) };
            }
        }
        holds(last).then_some(last)
    };
    picks.iter().map(find).collect()
}
