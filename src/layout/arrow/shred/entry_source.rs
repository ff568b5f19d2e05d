//! Reads a host's array of values as entries, and matches them with those that the interner holds.

use rapidhash::RapidHashMap;

use super::extents::string;
use super::shared::is_probed;
use super::{Shredder, Step, Stop, invalid};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::arrow::array::{ABSENT, Selection, bit, with_width};
use crate::layout::arrow::row_group::mix;
use crate::layout::arrow::shared::{
    ESCAPE, Entries, Parts, SHORT_ENTRY, SharedField, id, string_entry,
};
use crate::layout::arrow::{Array, Encoding, Extent, Interner, Kind, Rows, Shape};
use crate::memory::{Reservation, prefetch};
use crate::model::{BatchBuf, Layout, MAX_RECORD_BYTES};

/// A dictionary that comes again is compared in full if it has at most this many bytes, plus the second figure
/// for each item of the chunk. A larger one gets a spot check.
const COMPARED_BYTES: usize = 16 << 10;
const COMPARED_BYTES_PER_ITEM: usize = 64;
/// The most values that become records at once.
const PIECE: usize = 1024;

/// The values that a field's items refer to by index: a dictionary, or the values of runs or list views.
pub(super) struct EntrySource<'s> {
    pub interner: &'s mut Interner,
    pub memory: &'s mut Reservation,
    pub field: (usize, &'s SharedField),
    pub values: &'s Array<'s>,
    /// The memory that making entries may take without asking the budget.
    pub scratch: usize,
}

/// What a field's streams get for each of its items.
#[derive(Default)]
pub(super) struct Items {
    pub ids: Vec<u64>,
    /// The entries that got no id, and each item's index there, or [`ABSENT`]. Both may be empty.
    pub inline: Entries,
    pub places: Vec<usize>,
}

impl Items {
    pub fn has_entry(&self, at: usize) -> bool {
        self.ids[at] != 0 || self.places.get(at).is_some_and(|place| *place != ABSENT)
    }
}

impl EntrySource<'_> {
    /// Finds or makes the whole group that holds these values at the same indexes. Returns `None` if the field's
    /// entries are loose, or have just become so.
    pub fn whole(&mut self, indexes: &[usize]) -> Step<Option<usize>> {
        let (at, len) = (self.field.0, self.values.len);
        if !self.interner.entry_sets[at].groups[0].whole {
            return Ok(None);
        }
        let (address, mut known) = (self.values.address(0), 0);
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

    /// Whether the first `len` values are still the entries of `group`, which were read from the same address.
    ///
    /// Comparing all of a large dictionary for every batch would take quadratic time. So this compares the entries
    /// that `indexes` use, which keeps every value right. To notice other changes, it also compares the last entry,
    /// which any insertion moves, and a window of the others that advances with each call.
    fn still_matches(&mut self, group: usize, len: usize, indexes: &[usize]) -> Step<bool> {
        let at = self.field.0;
        let size = self.interner.entry_sets[at].groups[group].entries.bytes().len();
        let mut picks = Selection::Range(0..len);
        if len > indexes.len() && size > COMPARED_BYTES + COMPARED_BYTES_PER_ITEM * indexes.len() {
            let next = &mut self.interner.lookups[at].next_checked;
            let others = *next % len..len.min(*next % len + indexes.len().div_ceil(8));
            *next = others.end;
            let mut each: Vec<_> = indexes.iter().copied().filter(|index| *index < len).collect();
            each.extend(others.chain([len - 1]));
            let (entries, mut longest) = (&self.interner.entry_sets[at].groups[group].entries, 0);
            for entry in each.iter().map(|index| entries.get(*index)) {
                prefetch(entry, 0);
                longest = longest.max(entry.len());
            }
            // Sorting pays only if it may save comparing a long entry many times.
            if longest > SHORT_ENTRY {
                each.sort_unstable();
                each.dedup();
            }
            picks = Selection::Each(each);
        }
        self.each_entry(&picks, |interner, _, index, parts| {
            Ok(interner.holds(at, group, index, parts))
        })
    }

    /// Compares the values from `first` on with the field's last group, and appends those past its end. At the
    /// first difference, an ordered field starts a new group, and any other becomes loose.
    fn read(&mut self, first: usize) -> Step<Option<usize>> {
        let (field, at) = (self.field, self.field.0);
        let mut group = self.interner.entry_sets[at].groups.len() - 1;
        let mut held = self.interner.entry_sets[at].groups[group].entries.len();
        let mut new = held == 0;
        let picks = Selection::Range(first..self.values.len);
        let whole = self.each_entry(&picks, |interner, memory, index, parts| {
            if index < held {
                if interner.holds(at, group, index, parts) {
                    return Ok(true);
                }
                if !field.1.ordered {
                    return Ok(false);
                }
                interner.branch(memory, field, index)?;
                (group, held, new) = (group + 1, 0, true);
            }
            Ok(interner.push(memory, field, parts)?)
        })?;
        if !whole {
            self.interner.make_loose(self.memory, at);
            return Ok(None);
        }
        Ok(Some(self.interner.settle(field, new)?))
    }

    /// The items with these indexes in a whole group.
    pub fn by_index(&mut self, group: usize, indexes: &[usize]) -> Items {
        let used = &mut self.interner.lookups[self.field.0].used_in_order;
        let note = |used: usize, &index: &usize| {
            (index <= used || index == ABSENT).then_some(used + usize::from(index == used))
        };
        if *used != usize::MAX {
            *used = indexes.iter().try_fold(*used, note).unwrap_or(usize::MAX);
        }
        let (mut ids, first) = (vec![0; indexes.len()], id(group, 0));
        let each = ids.iter_mut().zip(indexes);
        vectorized!(each.for_each(|(id, &index)| {
            *id = if index == ABSENT { 0 } else { first + index as u64 }
        }));
        let group = &self.interner.entry_sets[self.field.0].groups[group];
        if group.may_have_nulls && !self.interner.lenient {
            // A null entry is the same value as a null index.
            let each = ids.iter_mut().zip(indexes);
            each.filter(|(_, index)| group.hashes.get(**index) == Some(&0))
                .for_each(|(id, _)| *id = 0);
        }
        Items { ids, ..Items::default() }
    }

    /// The entries with these indexes, if they are all better stored inline. That is so for numbers and short
    /// strings until the items outnumber the entries times the partitions: before that, few repeat within a segment.
    /// The records of numbers are made in `records`.
    pub fn short_entries<'a>(
        &mut self,
        values: &Array<'a>,
        indexes: &[usize],
        records: &'a mut Vec<u8>,
    ) -> Option<Vec<&'a [u8]>> {
        let (at, field) = self.field;
        let enough = values.len.saturating_mul(self.interner.partitions());
        let items = &mut self.interner.lookups[at].loose_items;
        *items += indexes.len();
        if *items > enough || values.validity.is_some() {
            return None;
        }
        let extent = match (values.encoding, &field.entry_shape().root.children[0].kind) {
            (Encoding::Extents(extent), _) if field.string_dictionary => extent,
            (Encoding::Plain, &Kind::Number { width, .. }) => {
                // A record is a mask of zero, and the number.
                records.resize(indexes.len() * (1 + width), 0);
                with_width!(width, |W| {
                    let numbers = values.buffers[0].as_chunks::<W>().0.get(values.offset..)?;
                    for (record, index) in records.chunks_exact_mut(1 + W).zip(indexes) {
                        record[1..].copy_from_slice(numbers.get(*index).unwrap_or(&[0; W]));
                    }
                });
                let each = records.chunks_exact(1 + width).zip(indexes);
                return Some(
                    each.map(|(record, index)| if *index == ABSENT { &[] } else { record })
                        .collect(),
                );
            }
            _ => return None,
        };
        let mut strings = Vec::with_capacity(indexes.len());
        for &index in indexes {
            let text =
                if index == ABSENT { &[] } else { string(values, extent, values.offset + index)? };
            prefetch(text, 0);
            strings.push(text);
        }
        let is_plain = |text: &&[u8]| text.len() <= SHORT_ENTRY && text.first() != Some(&ESCAPE);
        strings.iter().all(is_plain).then_some(strings)
    }

    /// The items with these indexes, whose values are looked up among the loose entries. A value that is not
    /// there is added if it repeats, and otherwise stays inline.
    pub fn by_value(
        &mut self,
        indexes: &[usize],
        addresses: impl Iterator<Item = usize>,
    ) -> Step<Items> {
        let (field, scratch) = (self.field, self.scratch);
        self.interner.entry_sets[field.0].groups[0].whole = false;
        let Distinct { used, only_use, slots } = Distinct::of(indexes, addresses, self.values.len);
        let (mut found, mut inline) = (Vec::with_capacity(used.len()), Entries::default());
        // While values hardly repeat, only a sample of them is looked up.
        let sampling = field.1.string_dictionary && self.interner.lookups[field.0].mostly_unique;
        let (mut probed, mut hits) = (0, 0);
        self.each_entry(&Selection::Each(used), |interner, memory, _, parts| {
            let (only_use, mut id) = (only_use[found.len()], 0);
            let skipped = sampling
                && only_use.is_some()
                && parts[1].last_chunk().is_some_and(|end| {
                    !is_probed(mix(0, u64::from_le_bytes(*end)), parts[1].len())
                });
            if !skipped {
                let hash = field.1.hash(parts);
                if hash == 0 && !interner.lenient {
                    found.push((0, ABSENT));
                    return Ok(true);
                }
                let repeats =
                    only_use.is_none_or(|address| interner.has_seen(memory, hash, address));
                id = interner.find(memory, field, (parts, hash), repeats)?;
                probed += usize::from(only_use.is_some());
                hits += usize::from(only_use.is_some() && id != 0);
            }
            found.push((id, if id == 0 { inline.len() } else { ABSENT }));
            if id == 0 {
                if inline.bytes().len() + parts[1].len() > scratch {
                    return Err(Stop::TooLarge);
                }
                inline.push(parts);
            }
            Ok(true)
        })?;
        self.interner.lookups[field.0].mostly_unique = 16 * hits < probed;
        let (ids, places) =
            slots.iter().map(|slot| *found.get(*slot).unwrap_or(&(0, ABSENT))).unzip();
        Ok(Items { ids, inline, places })
    }

    /// Visits the picked values as entries, until `visit` returns false. Says whether it never did.
    #[inline(always)]
    fn each_entry(
        &mut self,
        picks: &Selection,
        mut visit: impl FnMut(&mut Interner, &mut Reservation, usize, Parts) -> Step<bool>,
    ) -> Step<bool> {
        let (field, values) = (self.field.1, self.values);
        let (true, Encoding::Extents(extent @ (Extent::Offsets(_) | Extent::Views))) =
            (field.string_dictionary, values.encoding)
        else {
            let mut loan = 0;
            let outcome = self.each_record(picks, &mut loan, &mut visit);
            if loan > 0 {
                self.memory.lower_floor(loan);
            }
            return outcome;
        };
        let outside =
            || invalid(&field.entry_shape().root.children[0], "has a string outside its buffer");
        // Finding a few dozen strings before reading any lets their cache misses overlap.
        let (mut indexes, mut found) = (picks.iter(), [(0, None); 64]);
        while indexes.len() > 0 {
            let found = &mut found[..indexes.len().min(64)];
            for (place, index) in found.iter_mut().zip(&mut indexes) {
                *place = (index, None);
                if values.validity.is_none_or(|(bitmap, first)| bit(bitmap, first + index)) {
                    let text = string(values, extent, values.offset + index);
                    let text =
                        text.filter(|text| text.len() < i32::MAX as usize).ok_or_else(outside)?;
                    prefetch(text, 0);
                    place.1 = Some(text);
                }
            }
            for &(index, text) in &*found {
                if !visit(self.interner, self.memory, index, string_entry(text))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// As [`Self::each_entry`], for values that must be shredded. One that does not fit the scratch memory
    /// gets a `loan` from the budget: a shorter chunk would not help, and would read the value more often.
    fn each_record(
        &mut self,
        picks: &Selection,
        loan: &mut usize,
        visit: &mut dyn FnMut(&mut Interner, &mut Reservation, usize, Parts) -> Step<bool>,
    ) -> Step<bool> {
        let (field, mut shredder) = (self.field.1, Shredder::default());
        let (shape, mut records) =
            (field.entry_shape(), BatchBuf::new(Layout::Arrow { columns: 1 }));
        let (mut first, mut count, mut limit) = (0, PIECE, self.scratch);
        while first < picks.len() {
            let piece = picks.slice(first..picks.len().min(first + count));
            if !pack(&mut shredder, shape, self.values, &piece, limit, &mut records)? {
                count = (piece.len() / 2).max(1);
                if piece.len() == 1 {
                    if limit > 2 * MAX_RECORD_BYTES {
                        return Err(Stop::TooLarge);
                    }
                    let more = limit.max(COMPARED_BYTES);
                    self.memory.require(
                        more,
                        0,
                        &format!("a value of field \"{}\"", field.path),
                    )?;
                    (limit, *loan) = (limit + more, *loan + more);
                }
                continue;
            }
            for (index, (_, record)) in piece.iter().zip(records.view().iter()) {
                let (head, tail) = record.split_at(shape.head_bytes);
                let parts = match field.string_dictionary {
                    true => string_entry((head[0] == 0).then_some(tail)),
                    false => [head, tail],
                };
                if !visit(self.interner, self.memory, index, parts)? {
                    return Ok(false);
                }
            }
            (first, count) = (first + piece.len(), PIECE.min(count + count.div_ceil(4)));
        }
        Ok(true)
    }
}

/// The distinct indexes among some, in order of appearance.
struct Distinct {
    used: Vec<usize>,
    /// For each of `used`: the address of the one item that has it, or `None` if several do.
    only_use: Vec<Option<usize>>,
    /// For each item: its place in `used`, or [`ABSENT`].
    slots: Vec<usize>,
}

impl Distinct {
    /// The indexes are below `bound`, or [`ABSENT`].
    fn of(indexes: &[usize], addresses: impl Iterator<Item = usize>, bound: usize) -> Self {
        // A table is quicker than a hash map, unless clearing it takes longer than filling it.
        let mut table = vec![u32::MAX; if bound <= 16 * indexes.len() { bound } else { 0 }];
        let (mut map, most) = (RapidHashMap::default(), bound.min(indexes.len()));
        map.reserve(if table.is_empty() { most } else { 0 });
        let (mut used, mut only_use) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let slots = indexes.iter().zip(addresses).map(|(&index, address)| {
            if index == ABSENT {
                return ABSENT;
            }
            let slot = table.get_mut(index).unwrap_or_else(|| map.entry(index).or_insert(u32::MAX));
            if *slot == u32::MAX {
                *slot = used.len() as u32;
                used.push(index);
                only_use.push(Some(address));
            } else {
                only_use[*slot as usize] = None;
            }
            *slot as usize
        });
        let slots = slots.collect();
        Self { used, only_use, slots }
    }
}

/// Replaces `records` by the picked `values`, which are the one column of `shape`. Returns false if that would
/// take more than about `limit` bytes.
fn pack(
    shredder: &mut Shredder,
    shape: &Shape,
    values: &Array,
    picks: &Selection,
    limit: usize,
    records: &mut BatchBuf,
) -> Result<bool> {
    let table = shredder.shred_field(shape, &shape.root.children[0], values, picks, limit, None)?;
    let rows = table.as_ref().map(Rows::new).filter(|rows| rows.bytes(0..picks.len()) <= limit);
    records.clear();
    rows.map_or(Ok(false), |rows| rows.pack(0..picks.len(), records).map(|()| true))
}

/// The record of one of `values`, unless it is larger than about `limit` bytes. An [`ABSENT`] pick gives
/// the type's empty value.
pub(in crate::layout::arrow) fn record_of(
    shape: &Shape,
    values: &Array,
    pick: usize,
    limit: usize,
) -> Result<Option<Vec<u8>>> {
    let mut records = BatchBuf::new(Layout::Arrow { columns: 1 });
    let pick = if pick == ABSENT { Selection::absent(1) } else { Selection::Range(pick..pick + 1) };
    let fits = pack(&mut Shredder::default(), shape, values, &pick, limit, &mut records)?;
    Ok(fits.then(|| records.view().values.get(0).to_vec()))
}
