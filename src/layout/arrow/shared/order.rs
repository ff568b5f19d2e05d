//! Merges several ordered dictionaries into one, by a topological sort.
//!
//! `[low, high]` and `[low, medium, high]` give `[low, medium, high]`. `[a, z]` and `[a, b]` give `[a, b, z]`, since
//! neither orders `b` and `z`. `[a, b]` and `[b, a]` contradict each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexSet;
use rapidhash::fast::RandomState;

use super::{Entries, Group, SharedField};
use crate::error::Error;
use crate::layout::arrow::key::entry_key;

/// The rank of an entry that has no place among range bounds.
pub(super) const UNRANKED: u32 = u32::MAX;

/// Every entry of several dictionaries, once.
pub(in crate::layout::arrow) struct Merged {
    pub group: Group,
    /// For each dictionary, the new place of each entry.
    pub places: Vec<Vec<u32>>,
}

/// With `keep_orders`, the result keeps the order of each dictionary, and is `None` if they contradict each other.
/// Entries that no dictionary puts in order go by their values, as all do without `keep_orders`. So the
/// result does not depend on which dictionary came first.
pub(in crate::layout::arrow) fn merge(
    field: &SharedField,
    dictionaries: &[&Entries],
    keep_orders: bool,
) -> Option<Merged> {
    let (mut distinct, mut places) = (IndexSet::<_, RandomState>::default(), Vec::new());
    // The graph's edges lead from each entry to the next in its dictionary. A duplicate adds none.
    let (mut edges, mut last_seen_in) = (Vec::new(), Vec::new());
    for (dictionary, entries) in dictionaries.iter().enumerate() {
        let own: Vec<_> =
            entries.iter().map(|entry| distinct.insert_full(entry).0 as u32).collect();
        last_seen_in.resize(distinct.len(), usize::MAX);
        let mut before = None;
        for &entry in own.iter().filter(|_| keep_orders) {
            if std::mem::replace(&mut last_seen_in[entry as usize], dictionary) != dictionary {
                edges.extend(before.replace(entry).map(|before| (before, entry)));
            }
        }
        places.push(own);
    }
    edges.sort_unstable();
    let mut in_degrees = vec![0u32; distinct.len()];
    edges.iter().for_each(|&(_, after)| in_degrees[after as usize] += 1);
    let by_value = |entry: usize| {
        let mut key = Vec::new();
        entry_key::<false>(field, distinct[entry], &mut key);
        Reverse((key, distinct[entry], entry))
    };
    let mut ready: BinaryHeap<_> =
        (0..distinct.len()).filter(|entry| in_degrees[*entry] == 0).map(by_value).collect();
    let (mut entries, mut ranks) = (Entries::default(), vec![0; distinct.len()]);
    while let Some(Reverse((_, bytes, entry))) = ready.pop() {
        ranks[entry] = entries.len() as u32;
        entries.push([&[], bytes]);
        let first = edges.partition_point(|(before, _)| (*before as usize) < entry);
        for &(_, after) in edges[first..].iter().take_while(|step| step.0 as usize == entry) {
            in_degrees[after as usize] -= 1;
            ready.extend((in_degrees[after as usize] == 0).then(|| by_value(after as usize)));
        }
    }
    places.iter_mut().flatten().for_each(|place| *place = ranks[*place as usize]);
    (entries.len() == distinct.len())
        .then(|| Merged { group: Group { entries, whole: true, ..Group::default() }, places })
}

impl SharedField {
    pub fn contradiction(&self) -> Error {
        Error::argument(format_args!(
            "field \"{}\" cannot be sorted: its ordered dictionaries contradict each other",
            self.path
        ))
    }
}

/// Ranks a dictionary's entries by `order`, or gives `None` if it contradicts that. Entry `i` of `order` has rank
/// `2i + 1`. An entry that `order` lacks gets the even rank between its neighbours if those are adjacent in
/// `order`, and is otherwise [`UNRANKED`]. Among `[a, b, c]`, the dictionary `[a, x, b]` ranks as `[1, 2, 3]`,
/// while `x` in `[a, x, c]` could lie on either side of `b`.
pub(super) fn rank_among(order: &IndexSet<Vec<u8>>, entries: &Entries) -> Option<Vec<u32>> {
    let (mut ranks, mut seen) = (Vec::with_capacity(entries.len()), vec![false; order.len()]);
    let (mut next, mut unknown) = (0, Vec::new());
    let places = entries.iter().map(|entry| order.get_index_of(entry));
    for (at, place) in places.chain([Some(order.len())]).enumerate() {
        ranks.push(place.map_or(UNRANKED, |place| 2 * place as u32 + 1));
        let Some(place) = place else {
            unknown.push(at);
            continue;
        };
        if seen.get_mut(place).is_some_and(|seen| std::mem::replace(seen, true)) {
            continue;
        }
        if place < next {
            return None;
        }
        let gap = if place == next { 2 * place as u32 } else { UNRANKED };
        unknown.drain(..).for_each(|at| ranks[at] = gap);
        next = place + 1;
    }
    ranks.pop();
    Some(ranks)
}
