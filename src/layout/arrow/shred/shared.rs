//! Gives ids to the items of dictionaries, and to strings and lists that are shared.

use rapidhash::RapidHashMap;

use super::entry_source::{EntrySource, Items};
use super::extents::{MOST_INLINE, range};
use super::indirect::{check_hidden_nulls, entries, indexes};
use super::{Sharing, Step, Work, invalid};
use crate::codec::bytes::load_word;
use crate::layout::arrow::array::{ABSENT, Selection, fill};
use crate::layout::arrow::nulls::Nulls;
use crate::layout::arrow::row_group::mix;
use crate::layout::arrow::shared::SharedField;
use crate::layout::arrow::{Array, Encoding, Extent, Node};

/// Every value of at least this many bytes is checked for earlier uses. Shorter ones may be sampled.
const ALWAYS_PROBED: usize = 256;

impl<'a> Work<'a, '_> {
    /// Makes the ids and inline entries of a dictionary, or of a `Kind::Interned` field.
    #[inline(never)]
    pub(super) fn shared_dictionary(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let at = node.shared.expect("it has ids");
        let (shape, values) = (self.shape, entries(array));
        let (field, indexes) = (&shape.shared[at], indexes(node, array, picks, nulls)?);
        let mut dictionary = self.entry_source(at, values);
        if !node.nullable && !dictionary.interner.lenient {
            check_hidden_nulls(node, values, &Selection::Each(indexes.clone()))?;
        }
        let is_dictionary = matches!(array.encoding, Encoding::Dictionary { .. });
        let group =
            if is_dictionary && values.len > 0 { dictionary.whole(&indexes)? } else { None };
        let mut records = Vec::new();
        let items = match group {
            Some(group) if !dictionary.interner.are_ranked(at, group, &indexes) => {
                return Err(invalid(
                    node,
                    "has a value with no place among the ranges: the ordered dictionary of the \
                     samples lacks it",
                ));
            }
            Some(group) => dictionary.by_index(group, &indexes),
            None if indexes.iter().all(|index| *index == ABSENT) => {
                Items { ids: vec![0; indexes.len()], ..Items::default() }
            }
            None if field.ordered => {
                return Err(invalid(node, "has no dictionary to give its order"));
            }
            None if is_dictionary
                && let Some(strings) = dictionary.short_entries(values, &indexes, &mut records) =>
            {
                self.mark(node, &Nulls::each(&Selection::Each(indexes), |index| index == ABSENT));
                self.make(field.ids, strings.len())?.fill(0);
                self.spend(strings.len(), 8)?;
                return self.strings(
                    field.level,
                    field.bytes,
                    Extent::Offsets(4),
                    strings.iter().copied(),
                );
            }
            None => dictionary.by_value(&indexes, picks.iter().map(|at| address(array, at)))?,
        };
        if items.ids.contains(&0) {
            self.mark(
                node,
                &Nulls::each(&Selection::Range(0..indexes.len()), |at| !items.has_entry(at)),
            );
        }
        self.store_items(field, &items)
    }

    /// Gives an entry to each picked list view whose range other items have too. Returns the picks with those
    /// lists made absent, since only the others go to the child's streams.
    #[inline(never)]
    pub(super) fn share_lists(
        &mut self,
        at: usize,
        array: &Array<'a>,
        extent: Extent,
        picks: Selection,
    ) -> Step<Selection> {
        let field = &self.shape.shared[at];
        let mut lists = self.entry_source(at, array);
        let mut items = Items { ids: vec![0; picks.len()], ..Items::default() };
        // A range that is not valid is refused later, with the lists that are not shared.
        let range_of = |pick: usize| {
            let list = (pick != ABSENT).then(|| range(array, extent, pick)).flatten();
            list.filter(|list| !list.is_empty()).map(|list| (list.start, list.end))
        };
        // The first pick of each range that repeats.
        let mut repeated = RapidHashMap::default();
        if lists.interner.is_tracked(at) {
            let (child, mut end) = (array.child(0).address(0), 0);
            for (pick, list) in picks.iter().filter_map(|pick| Some(pick).zip(range_of(pick))) {
                let disjoint = list.0 >= end;
                end = end.max(list.1);
                let hash = mix(mix(child, list.0 as u64), list.1 as u64);
                if (!disjoint || is_probed(hash, 8 * (list.1 - list.0)))
                    && lists.interner.has_seen(lists.memory, hash, address(array, pick))
                {
                    repeated.entry(list).or_insert(pick);
                }
            }
        }
        if repeated.is_empty() {
            return self.store_items(field, &items).map(|()| picks);
        }
        let first = |pick| range_of(pick).and_then(|list| repeated.get(&list));
        let indexes = picks.iter().map(|pick| first(pick).map_or(ABSENT, |at| at - array.offset));
        let indexes: Vec<_> = indexes.collect();
        items = lists.by_value(&indexes, picks.iter().map(|at| address(array, at)))?;
        self.store_items(field, &items)?;
        let rest = picks
            .iter()
            .zip(indexes)
            .map(|(pick, index)| if index == ABSENT { pick } else { ABSENT });
        Ok(Selection::Each(rest.collect()))
    }

    fn entry_source<'s>(&'s mut self, at: usize, values: &'s Array<'s>) -> EntrySource<'s> {
        let (interner, memory) = self.sharing.as_mut().expect("its shape has ids");
        let (field, scratch) = ((at, &self.shape.shared[at]), self.memory);
        EntrySource { interner, memory, field, values, scratch }
    }

    /// Makes a field's streams of ids and of inline entries.
    fn store_items(&mut self, field: &SharedField, items: &Items) -> Step {
        let count = items.ids.len();
        self.make(field.ids, count)?.copy_from_slice(bytemuck::cast_slice(&items.ids));
        self.spend(count, 8)?;
        if items.inline.len() == 0 {
            let lengths = self.shape.levels[field.level].counts;
            return self.make(lengths, count).map(|lengths| lengths.fill(0));
        }
        let entry =
            |place: &usize| if *place == ABSENT { &[][..] } else { items.inline.get(*place) };
        self.strings(field.level, field.bytes, Extent::Offsets(4), items.places.iter().map(entry))
    }

    /// Gives an id to each of `strings` whose bytes other items share, and replaces it by an empty string.
    pub(super) fn share(
        &mut self,
        at: usize,
        array: &Array,
        picks: &Selection,
        strings: &mut [&[u8]],
    ) -> Step {
        let field = (at, &self.shape.shared[at]);
        let sharing = self.sharing.as_mut().expect("its shape has ids");
        // Each long string is read once, however many items share it.
        let mut found = RapidHashMap::default();
        let mut find = |(interner, memory): &mut Sharing, string: &[u8], repeats| -> Step<_> {
            if let Some(id) = found.get(&(string.as_ptr(), string.len())) {
                return Ok(*id);
            }
            let parts = [&[], string];
            let id = interner.find(memory, field, (parts, field.1.hash(parts)), repeats)?;
            found.extend((id != 0).then_some(((string.as_ptr(), string.len()), id)));
            Ok(id)
        };
        let mut last = &[][..];
        for (&string, pick) in
            strings.iter().zip(picks.iter()).filter(|(string, _)| string.len() > MOST_INLINE)
        {
            // Once a string has been shared, sampling stops.
            let sampled = std::ptr::eq(last, string) || !sharing.0.has_entries(at);
            if is_repeat(sharing, [if sampled { last } else { &[] }, string], address(array, pick))
            {
                find(sharing, string, true)?;
            }
            last = string;
        }
        if !sharing.0.has_entries(at) {
            return Ok(());
        }
        let mut ids = vec![0; strings.len()];
        for (id, string) in
            ids.iter_mut().zip(strings).filter(|(_, string)| string.len() > MOST_INLINE)
        {
            *id = find(sharing, string, false)?;
            if *id != 0 {
                *string = &[];
            }
        }
        fill(self.made(field.1.ids), 8, ids.into_iter());
        Ok(())
    }
}

/// Whether to look for earlier uses of a value of `size` bytes, in a column that seems to share none. A sample
/// of the short ones, chosen by `hash`, is enough to notice when that changes.
#[inline(always)]
pub(super) fn is_probed(hash: u64, size: usize) -> bool {
    size >= ALWAYS_PROBED || hash >> 60 == 0
}

/// Whether another item than the one at `address` has lately pointed at these very bytes. Of strings that
/// directly follow the one `before`, as those of a plain column do, only a sample is checked.
#[inline(always)]
pub(super) fn is_repeat(
    (interner, memory): &mut Sharing,
    [before, string]: [&[u8]; 2],
    address: usize,
) -> bool {
    let adjacent = before.as_ptr_range().end == string.as_ptr();
    if adjacent && string.as_ptr().addr() % ALWAYS_PROBED + string.len() < ALWAYS_PROBED {
        return false;
    }
    std::ptr::eq(before, string) || interner.has_seen(memory, place_hash(string), address)
}

/// A number that identifies item `at`, among those of this batch and of others.
#[inline(always)]
pub(super) fn address(array: &Array, at: usize) -> usize {
    array.buffers[0].as_ptr().addr().wrapping_add(at)
}

/// A hash of a long string's address and length. Its first and last bytes count too, since a host may reuse
/// its memory for other strings.
#[inline(always)]
fn place_hash(string: &[u8]) -> u64 {
    let place = (string.as_ptr().addr() ^ string.len() << 48) as u64;
    mix(mix(place, load_word(string, 0)), load_word(string, string.len() - 8))
}
