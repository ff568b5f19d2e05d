//! Unions, runs, and dictionaries without ids. Their child streams have a value for every item, of which the
//! child arrays keep only some: the items `a a b` become the run ends `2 3` and the values `a b`.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rapidhash::fast::RandomState;

use super::{Assembler, Step, Stop, check_fits};
use crate::codec::bytes::require;
use crate::layout::arrow::array::{Selection, unsigned};
use crate::layout::arrow::{Built, Kind, Node, Table};

/// The most scratch memory that rebuilding takes for an item: its index, its slot in a hash table, its place
/// in a list that has just doubled, and its rank.
pub(crate) const SCRATCH_PER_ITEM: usize = 64;

impl Assembler<'_> {
    pub(super) fn union(&self, node: &Node, picks: &Selection, array: &mut Built) -> Step<()> {
        let Kind::Union { choices, ref ids, dense } = node.kind else { unreachable!() };
        let choice = |at: usize| usize::from(self.table.streams[choices][at]);
        require(picks.iter().all(|at| choice(at) < ids.len()), "a union has an unknown type")?;
        array.buffers[0] = Some(self.numbers(1, picks.iter().map(|at| ids[choice(at)] as u64))?);
        if !dense {
            array.children = self.children(node, picks)?;
            return Ok(());
        }
        check_fits(picks.len(), 4)?;
        let mut members = vec![Vec::new(); ids.len()];
        let offsets = self.numbers(
            4,
            picks.iter().map(|at| {
                members[choice(at)].push(at);
                members[choice(at)].len() as u64 - 1
            }),
        )?;
        let children = node
            .children
            .iter()
            .zip(members)
            .map(|(child, items)| self.array(child, &Selection::Each(items)));
        (array.buffers[1], array.children) = (Some(offsets), children.collect::<Step<_>>()?);
        Ok(())
    }

    pub(super) fn dictionary(&self, node: &Node, picks: &Selection, array: &mut Built) -> Step<()> {
        let Kind::Dictionary { width, signed, ranks } = node.kind else { unreachable!() };
        let table = self.table;
        let (mut indexes, mut entries) = distinct(table, node, picks);
        if !node.nullable && entries.is_empty() {
            // Even under a null, its indexes must point at something.
            entries.extend(picks.iter().next());
        }
        check_fits(entries.len().saturating_sub(1) >> u32::from(!signed), width)?;
        if let Some(ranks) = ranks.filter(|_| !entries.is_empty()) {
            // Two ordered dictionaries have no common order, so a batch takes its rows from one.
            let marks = picks
                .iter()
                .map(|at| unsigned(table.streams[ranks], 8, at))
                .filter(|rank| *rank != 0);
            let first = unsigned(table.streams[ranks], 8, entries[0]);
            if marks.fold(0, |bits, rank| bits | (rank ^ first)) >> 32 != 0 {
                return Err(Stop::Overflow);
            }
            let mut order: Vec<_> = (0..entries.len() as u32).collect();
            let rank = |entry: u32| unsigned(table.streams[ranks], 8, entries[entry as usize]);
            order.sort_unstable_by_key(|&entry| rank(entry));
            let mut places = vec![0; order.len()];
            order
                .iter()
                .enumerate()
                .for_each(|(place, &entry)| places[entry as usize] = place as u32);
            indexes.iter_mut().for_each(|index| *index = places[*index as usize]);
            entries = order.into_iter().map(|entry| entries[entry as usize]).collect();
        }
        array.buffers[0] = Some(self.numbers(width, indexes.into_iter().map(u64::from))?);
        array.children = self.children(node, &Selection::Each(entries))?;
        Ok(())
    }

    pub(super) fn runs(&self, node: &Node, width: usize, picks: &Selection) -> Step<Vec<Built>> {
        check_fits(picks.len(), width)?;
        let (mut firsts, mut ends, mut last) = (Vec::new(), Vec::new(), None);
        let (values, mut scratch) = (&node.children[0], Default::default());
        for (place, at) in picks.iter().enumerate() {
            if last
                .replace(at)
                .is_some_and(|last| same(self.table, values, [last, at], &mut scratch))
            {
                ends.pop();
            } else {
                firsts.push(at);
            }
            ends.push(place as u64 + 1);
        }
        let (len, buffers) = (ends.len(), [Some(self.numbers(width, ends.into_iter())?), None]);
        Ok(vec![
            Built { len, buffers, ..Built::default() },
            self.array(values, &Selection::Each(firsts))?,
        ])
    }
}

/// Whether two items have the same value. Equal ids settle it without reading the entry.
fn same(table: &Table, node: &Node, [a, b]: [usize; 2], scratch: &mut [Vec<u8>; 2]) -> bool {
    if table.is_masked(node, a) || table.is_masked(node, b) {
        return table.is_masked(node, a) == table.is_masked(node, b);
    }
    match (node.shared, &node.kind) {
        (Some(field), _) if table.id(field, a) != 0 && table.id(field, a) == table.id(field, b) => {
            true
        }
        (None, Kind::Struct | Kind::Runs { .. } | Kind::Dictionary { .. }) => {
            node.children.iter().all(|child| same(table, child, [a, b], scratch))
        }
        (None, &Kind::Union { choices, .. }) => {
            let choice = table.choice(node, choices, a);
            choice == table.choice(node, choices, b)
                && same(table, &node.children[choice], [a, b], scratch)
        }
        _ => {
            let [first, second] = scratch;
            identity(table, node, a, first) == identity(table, node, b, second)
        }
    }
}

/// Deduplicates a dictionary that has no ids: gives each pick's index, and the first item with each value.
fn distinct(table: &Table, node: &Node, picks: &Selection) -> (Vec<u32>, Vec<usize>) {
    let (values, hasher) = (&node.children[0], RandomState::default());
    let mut known = HashTable::<u32>::with_capacity(picks.len());
    let (mut entries, mut own, mut other) = (Vec::new(), Vec::new(), Vec::new());
    let indexes = picks.iter().map(|at| {
        if table.is_masked(node, at) {
            return 0;
        }
        let value = identity(table, values, at, &mut own);
        let same =
            |index: &u32| identity(table, values, entries[*index as usize], &mut other) == value;
        let slot =
            known.entry(hasher.hash_one(value), same, |_| unreachable!("it has room for all"));
        let index = *slot.or_insert(entries.len() as u32).get();
        if index as usize == entries.len() {
            entries.push(at);
        }
        index
    });
    (indexes.collect(), entries)
}

/// Bytes that are equal exactly when two items' values are, or `None` for a null.
#[inline(always)]
fn identity<'a>(
    table: &'a Table,
    node: &Node,
    at: usize,
    scratch: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    (!table.is_masked(node, at)).then(|| match node.kind {
        Kind::Text { .. } => table.text(node, at),
        Kind::Number { values, width, .. } => &table.streams[values][at * width..][..width],
        _ => {
            scratch.clear();
            table.item_key::<true>(node, at, scratch);
            scratch
        }
    })
}
