//! Unions, dictionaries and runs, whose values are looked up.

use super::{Step, Work, check_bounds, check_nulls, invalid};
use crate::codec::simd::vectorized;
use crate::layout::arrow::array::{
    ABSENT, Selection, fill, sign_extend, signed, unsigned, widen, with_width,
};
use crate::layout::arrow::nulls::Nulls;
use crate::layout::arrow::{Array, Encoding, Kind, Node};

impl<'a> Work<'a, '_> {
    /// A union has no validity bitmap, so there are `nulls` only if `array` has the null type. They become
    /// nulls of the first nullable child.
    #[inline(never)]
    pub(super) fn union(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let Kind::Union { choices, ref ids, dense } = node.kind else { unreachable!() };
        let mut chosen = Vec::with_capacity(picks.len());
        let nullable = node.children.iter().position(|child| child.nullable).unwrap_or(0);
        for (place, at) in picks.iter().enumerate() {
            if nulls.has(place) {
                chosen.push((nullable, 0));
                continue;
            }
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
        for (child, node) in node.children.iter().enumerate() {
            let each =
                chosen.iter().map(|&(choice, item)| if choice == child { item } else { ABSENT });
            self.field(node, array.child(child), &Selection::Each(each.collect()))?;
        }
        Ok(())
    }

    /// A dictionary without ids, which is stored as the value of each item.
    #[inline(never)]
    pub(super) fn dictionary(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let Kind::Dictionary { ranks, .. } = node.kind else { unreachable!() };
        let (values, indexes) =
            (entries(array), Selection::Each(indexes(node, array, picks, nulls)?));
        check_hidden_nulls(node, values, &indexes)?;
        // Absent items are marked as null too. Otherwise the reader would add their empty value to its
        // dictionary, for which narrow indexes may have no room.
        self.mark(node, &Nulls::each(&indexes, |index| index == ABSENT));
        if let Some(ranks) = ranks {
            let mark = values.fingerprint(0) << 32;
            let each = indexes
                .iter()
                .map(|index| if index == ABSENT { 0 } else { mark | u64::from(index as u32 + 1) });
            fill(self.make(ranks, picks.len())?, 8, each);
        }
        self.field(&node.children[0], values, &indexes)
    }

    #[inline(never)]
    pub(super) fn runs(&mut self, node: &Node, array: &Array<'a>, picks: &Selection) -> Step {
        let (values, runs) = look_up(node, array, picks)?;
        if self.sharing.as_ref().is_none_or(|(interner, _)| !interner.lenient) {
            check_hidden_nulls(node, values, &runs)?;
        }
        self.field(&node.children[0], values, &runs)
    }
}

/// The values of a dictionary array. A plain array counts as a dictionary of its own items.
pub(super) fn entries<'r, 'a>(array: &'r Array<'a>) -> &'r Array<'a> {
    if matches!(array.encoding, Encoding::Dictionary { .. }) { array.child(0) } else { array }
}

/// The index of each pick in the [`entries`], or [`ABSENT`] for a null.
#[inline(never)]
pub(super) fn indexes(
    node: &Node,
    array: &Array,
    picks: &Selection,
    nulls: &Nulls,
) -> Step<Vec<usize>> {
    let (count, mut outside) = (entries(array).len, false);
    let mut indexes = vec![ABSENT; picks.len()];
    match (array.encoding, picks) {
        (Encoding::Dictionary { width, signed }, Selection::Range(run)) if !run.is_empty() => {
            outside = with_width!(width, |W| {
                let items = &array.buffers[0].as_chunks::<W>().0[array.offset..][run.clone()];
                let indexes = &mut indexes[..];
                vectorized!(nulls.zip(indexes, items, |to, item, valid| {
                    let index =
                        if signed { sign_extend(widen(item), W) as u64 } else { widen(item) };
                    *to = (index | !valid) as usize;
                    u64::from(index >= count as u64) & valid
                }))
            }) != 0
        }
        _ => {
            for (place, (index, at)) in indexes.iter_mut().zip(picks.iter()).enumerate() {
                *index = match array.encoding {
                    _ if at == ABSENT || nulls.has(place) => continue,
                    Encoding::Dictionary { width, signed: true } => {
                        signed(array.buffers[0], width, array.offset + at) as usize
                    }
                    Encoding::Dictionary { width, .. } => {
                        unsigned(array.buffers[0], width, array.offset + at) as usize
                    }
                    _ => at,
                };
                outside |= *index >= count;
            }
        }
    }
    if outside { Err(invalid(node, "has an index outside its dictionary")) } else { Ok(indexes) }
}

/// The array that holds the picked values of a dictionary or of runs, and their places in it.
fn look_up<'r, 'a>(
    node: &Node,
    array: &'r Array<'a>,
    picks: &Selection,
) -> Step<(&'r Array<'a>, Selection)> {
    let Encoding::Runs(width) = array.encoding else {
        let nulls = match array.encoding {
            Encoding::Null => Nulls::default(),
            _ => Nulls::of(array, picks),
        };
        return Ok((entries(array), Selection::Each(indexes(node, array, picks, &nulls)?)));
    };
    let runs = find_runs(&array.children[0], width, &picks.moved(array.offset));
    let runs = runs.ok_or_else(|| invalid(node, "has run ends that do not cover it"))?;
    Ok((&array.children[1], Selection::Each(runs)))
}

/// Refuses nulls among the picked `values` of a dictionary or of runs, if its field cannot have any.
pub(super) fn check_hidden_nulls(node: &Node, values: &Array, picks: &Selection) -> Step {
    if node.nullable {
        return Ok(());
    }
    check_bounds(node, values, picks)?;
    check_nulls(node, &Nulls::of(values, picks))?;
    if !matches!(values.encoding, Encoding::Dictionary { .. } | Encoding::Runs(_)) {
        return Ok(());
    }
    let (values, picks) = look_up(node, values, picks)?;
    check_hidden_nulls(node, values, &picks)
}

/// The run that holds each pick.
fn find_runs(ends: &Array, width: usize, picks: &Selection) -> Option<Vec<usize>> {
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
