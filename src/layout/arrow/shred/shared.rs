//! Gives ids to the items of dictionaries, and to strings that are shared.

use indexmap::IndexMap;
use rapidhash::RapidHashMap;
use rapidhash::fast::RandomState;

use super::extents::string;
use super::indirect::{check_hidden_nulls, entries, indexes};
use super::{Shredder, Step, Stop, Work, invalid};
use crate::codec::bytes::load_word;
use crate::layout::arrow::array::{ABSENT, Selection, bit, fill};
use crate::layout::arrow::nulls::Nulls;
use crate::layout::arrow::row_group::mix;
use crate::layout::arrow::shared::{Entries, Parts, SharedField, id};
use crate::layout::arrow::{Array, Encoding, Extent, Interner, Kind, Node, Rows, Shape};
use crate::memory::Reservation;
use crate::model::{BatchBuf, Layout};

/// A view holds a string of up to this length itself.
const SHORT: usize = 12;
/// A dictionary of up to this many bytes, and as many more for each item, is compared in full with every chunk.
const COMPARED_BYTES: usize = 16 << 10;
const COMPARED_BYTES_PER_ITEM: usize = 64;

impl<'a> Work<'a, '_> {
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
        let scratch = self.memory;
        let (interner, memory) = self.sharing.as_mut().expect("its shape has ids");
        if !node.nullable && !interner.stored {
            check_hidden_nulls(node, values, &Selection::Each(indexes.clone()))?;
        }
        let mut dictionary = Dictionary { interner, memory, field: (at, field), values, scratch };
        let is_dictionary = matches!(array.encoding, Encoding::Dictionary { .. });
        let group =
            if is_dictionary && values.len > 0 { dictionary.whole(&indexes)? } else { None };
        let (mut own, mut places) = (Entries::default(), Vec::new());
        let ids = match group {
            Some(group) if !dictionary.interner.are_ranked(at, group, &indexes) => {
                return Err(invalid(
                    node,
                    "has a value with no place among the ranges: the ordered dictionary of the \
                     samples lacks it",
                ));
            }
            Some(group) => {
                let (hashes, stored) =
                    (&interner.entry_sets[at].groups[group].hashes, interner.stored);
                // A null entry is the same value as a null index.
                let is_value =
                    |index: usize| hashes.get(index).is_some_and(|hash| *hash != 0 || stored);
                indexes
                    .iter()
                    .map(|&index| if is_value(index) { id(group, index) } else { 0 })
                    .collect()
            }
            None if indexes.iter().all(|index| *index == ABSENT) => vec![0; indexes.len()],
            None if field.ordered => {
                return Err(invalid(node, "has no dictionary to give its order"));
            }
            None => {
                let addresses = picks.iter().map(|at| address(array, at));
                dictionary.loose(&indexes, addresses, &mut own, &mut places)?
            }
        };
        let held = |item: usize| places.get(item).filter(|place| **place != ABSENT);
        let strings =
            (0..ids.len()).map(|item| held(item).map_or(&[][..], |place| own.get(*place)));
        let is_null = |item: usize| ids[item] == 0 && held(item).is_none();
        if ids.contains(&0) {
            self.mark(node, &Nulls::each(&Selection::Run(0..ids.len()), is_null));
        }
        fill(self.make(field.ids, ids.len())?, 8, ids.iter().copied());
        self.spend(ids.len(), 8)?;
        if own.len() == 0 {
            return self
                .make(shape.levels[field.level].counts, ids.len())
                .map(|lengths| lengths.fill(0));
        }
        self.strings(field.level, field.bytes, Extent::Offsets(4), strings)
    }

    /// Gives an id to each of `strings` whose bytes other items share, and empties it.
    pub(super) fn share(
        &mut self,
        at: usize,
        array: &Array,
        picks: &Selection,
        strings: &mut [&[u8]],
    ) -> Step {
        let (shape, mut ids) = (self.shape, vec![0; strings.len()]);
        let (interner, memory) = self.sharing.as_mut().expect("its shape has ids");
        let field = (at, &shape.shared[at]);
        // Each long string is read once, however many items share it.
        let mut found = RapidHashMap::default();
        let mut find =
            |interner: &mut Interner, memory: &mut _, string: &[u8], repeats| -> Step<_> {
                if let Some(id) = found.get(&(string.as_ptr(), string.len())) {
                    return Ok(*id);
                }
                let parts = [&[], string];
                let id = interner.find(memory, field, (parts, field.1.hash(parts)), repeats)?;
                found.extend((id != 0).then_some(((string.as_ptr(), string.len()), id)));
                Ok(id)
            };
        let mut last = &[][..];
        for ((id, &string), pick) in ids.iter_mut().zip(&*strings).zip(picks.iter()) {
            let before = std::mem::replace(&mut last, string);
            if string.len() > SHORT
                && (std::ptr::eq(before, string)
                    || interner.has_seen(memory, place_hash(string), address(array, pick)))
            {
                *id = find(interner, memory, string, true)?;
            }
        }
        if interner.entry_sets[at].groups[0].entries.len() == 0 {
            return Ok(());
        }
        for (id, string) in ids.iter_mut().zip(strings).filter(|(_, string)| string.len() > SHORT) {
            if *id == 0 {
                *id = find(interner, memory, string, false)?;
            }
            if *id != 0 {
                *string = &[];
            }
        }
        fill(self.made(field.1.ids), 8, ids.into_iter());
        Ok(())
    }
}

/// What tells item `at` from the items of other batches.
fn address(array: &Array, at: usize) -> usize {
    array.buffers[0].as_ptr().addr().wrapping_add(at)
}

/// A hash of where a long string lies. Its ends count too, since a host reuses its memory.
#[inline(always)]
fn place_hash(string: &[u8]) -> u64 {
    let ends = [0, string.len() - 8].map(|at| load_word(string, at));
    ends.into_iter().fold((string.as_ptr().addr() ^ string.len() << 48) as u64, mix)
}

/// A batch's dictionary, on its way to a entry set.
struct Dictionary<'d> {
    interner: &'d mut Interner,
    memory: &'d mut Reservation,
    field: (usize, &'d SharedField),
    values: &'d Array<'d>,
    /// The memory that making entries may take.
    scratch: usize,
}

impl Dictionary<'_> {
    fn shape(&self) -> &Shape {
        self.field.1.values.as_ref().expect("it is a dictionary")
    }

    /// The group that holds all its entries at their indexes, unless the entry set holds only loose ones.
    fn whole(&mut self, indexes: &[usize]) -> Step<Option<usize>> {
        let (at, len, address) = (self.field.0, self.values.len, self.values.address(0));
        if !self.interner.entry_sets[at].groups[0].whole {
            return Ok(None);
        }
        let mut known = 0;
        if let Some(&(group, matched)) = self.interner.lookups[at].by_address.get(&address)
            && self.still_matches(group, matched.min(len), indexes)?
        {
            if len <= matched {
                return Ok(Some(group));
            }
            known =
                if group + 1 == self.interner.entry_sets[at].groups.len() { matched } else { 0 };
        }
        let group = self.read(known)?;
        let by_address = &mut self.interner.lookups[at].by_address;
        if by_address.len() >= 256 {
            by_address.clear();
        }
        by_address.extend(group.map(|group| (address, (group, len))));
        Ok(group)
    }

    /// Whether the first `len` entries, which lie where those of `group` lay, are still the same.
    ///
    /// To compare a large dictionary with every batch would take quadratic time. So it compares the
    /// entries that are used, on which every value and its order depend, and a share of the others in turn.
    fn still_matches(&mut self, group: usize, len: usize, indexes: &[usize]) -> Step<bool> {
        let at = self.field.0;
        let size = self.interner.entry_sets[at].groups[group].entries.bytes();
        let mut picks = Selection::Run(0..len);
        if len > indexes.len() && size > COMPARED_BYTES + COMPARED_BYTES_PER_ITEM * indexes.len() {
            let next = &mut self.interner.lookups[at].next_checked;
            let others = *next % len..len.min(*next % len + indexes.len().div_ceil(8));
            *next = others.end;
            let mut each: Vec<_> = indexes.iter().copied().filter(|index| *index < len).collect();
            each.extend(others);
            each.sort_unstable();
            each.dedup();
            picks = Selection::Each(each);
        }
        each_entry(self.shape(), self.values, &picks, self.scratch, &mut |index, parts| {
            Ok(self.interner.holds(at, group, index, parts))
        })
    }

    /// Reads it from entry `first` on, into the entry set's last group if one starts as the other does.
    fn read(&mut self, first: usize) -> Step<Option<usize>> {
        let Self { interner, memory, field, values, scratch } = self;
        let (at, shape) = (field.0, field.1.values.as_ref().expect("it is a dictionary"));
        let mut group = interner.entry_sets[at].groups.len() - 1;
        let mut held = interner.entry_sets[at].groups[group].entries.len();
        let mut new = held == 0;
        let picks = Selection::Run(first..values.len);
        let whole = each_entry(shape, values, &picks, *scratch, &mut |index, parts| {
            if index < held {
                if interner.holds(at, group, index, parts) {
                    return Ok(true);
                }
                if !field.1.ordered {
                    return Ok(false);
                }
                interner.branch(memory, *field, index)?;
                (group, held, new) = (group + 1, 0, true);
            }
            Ok(interner.push(memory, *field, parts)?)
        })?;
        if !whole {
            interner.give_up_whole(at);
            return Ok(None);
        }
        Ok(Some(interner.settle(*field, new)?))
    }

    /// The id of each item. The entries that get none go to `own`, with each item's place there in `places`.
    fn loose(
        &mut self,
        indexes: &[usize],
        addresses: impl Iterator<Item = usize>,
        own: &mut Entries,
        places: &mut Vec<usize>,
    ) -> Step<Vec<u64>> {
        let Self { interner, memory, field, values, scratch } = self;
        let shape = field.1.values.as_ref().expect("it is a dictionary");
        interner.entry_sets[field.0].groups[0].whole = false;
        // For each entry in use: the address of its item, unless it has several.
        let mut uses = IndexMap::with_capacity_and_hasher(indexes.len(), RandomState::default());
        let slots = indexes.iter().zip(addresses).map(|(&index, address)| {
            if index == ABSENT {
                return ABSENT;
            }
            let entry = uses.entry(index);
            let slot = entry.index();
            entry.and_modify(|only| *only = None).or_insert(Some(address));
            slot
        });
        let slots: Vec<_> = slots.collect();
        let (used, mut found) = (uses.keys().copied().collect(), Vec::with_capacity(uses.len()));
        each_entry(shape, values, &Selection::Each(used), *scratch, &mut |_, parts| {
            let (hash, only) = (field.1.hash(parts), uses[found.len()]);
            if hash == 0 && !interner.stored {
                found.push((0, ABSENT));
                return Ok(true);
            }
            let repeats = only.is_none_or(|only| interner.has_seen(memory, hash, only));
            let id = interner.find(memory, *field, (parts, hash), repeats)?;
            found.push((id, if id == 0 { own.len() } else { ABSENT }));
            if id == 0 {
                if own.bytes() + parts[1].len() > *scratch {
                    return Err(Stop::TooLarge);
                }
                own.push(parts);
            }
            Ok(true)
        })?;
        let ids;
        (ids, *places) = slots.iter().map(|slot| *found.get(*slot).unwrap_or(&(0, ABSENT))).unzip();
        Ok(ids)
    }
}

/// Visits the picked `values` as entries, until `visit` says no. Says whether it never did.
fn each_entry(
    shape: &Shape,
    values: &Array,
    picks: &Selection,
    scratch: usize,
    visit: &mut dyn FnMut(usize, Parts) -> Step<bool>,
) -> Step<bool> {
    let node = &shape.root.children[0];
    if let (Kind::Text { .. }, Encoding::Extents(extent @ (Extent::Offsets(_) | Extent::Views))) =
        (&node.kind, values.encoding)
    {
        // Most dictionaries are of strings, whose records need no copy: a mask, a length and the bytes.
        for index in picks.iter() {
            let null = values.validity.is_some_and(|(bitmap, first)| !bit(bitmap, first + index));
            let text =
                if null { Some(&[][..]) } else { string(values, extent, values.offset + index) };
            let text = text.filter(|text| text.len() <= i32::MAX as usize - 8);
            let text = text.ok_or_else(|| invalid(node, "has a string outside its buffer"))?;
            let head = (text.len() as u64) << 8 | u64::from(null) << node.bit;
            if !visit(index, [&head.to_le_bytes()[..shape.head_bytes], text])? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    let (mut shredder, mut records) =
        (Shredder::default(), BatchBuf::new(Layout::Arrow { columns: 1 }));
    let (mut first, mut count) = (0, 1024);
    while first < picks.len() {
        let piece = picks.slice(first..picks.len().min(first + count));
        let table = shredder.shred_values(shape, values, &piece, scratch)?;
        let rows =
            table.as_ref().map(Rows::new).filter(|rows| rows.bytes(0..piece.len()) <= scratch);
        let Some(rows) = rows else {
            count = Some(piece.len() / 2).filter(|half| *half > 0).ok_or(Stop::TooLarge)?;
            continue;
        };
        records.clear();
        rows.pack(0..piece.len(), &mut records)?;
        for (index, (_, record)) in piece.iter().zip(records.view().iter()) {
            if !visit(index, record.split_at(shape.head_bytes).into())? {
                return Ok(false);
            }
        }
        (first, count) = (first + piece.len(), 1024.min(count + count.div_ceil(4)));
    }
    Ok(true)
}

/// An entry for a dictionary that must have one, though no item has a value.
pub(in crate::layout::arrow) fn placeholder(shape: &Shape) -> Entries {
    let (nulls, mut entries) = (Array::nulls(), Entries::default());
    let mut keep = |_, parts: Parts| {
        entries.push(parts);
        Ok(true)
    };
    // It fails only for a type that no row can hold, and then there is no entry.
    let _ = each_entry(shape, &nulls, &Selection::Each(vec![ABSENT]), usize::MAX / 4, &mut keep);
    entries
}
