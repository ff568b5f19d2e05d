//! Dictionaries, strings and lists whose items have ids.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexSet;
use rapidhash::RapidHashMap;
use rapidhash::fast::RandomState;

use super::{Assembler, Buffers, Step, Stop, check_fits, view};
use crate::codec::bytes::require;
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::arrow::array::{ABSENT, Selection, fill, unsigned, widen};
use crate::layout::arrow::shared::{
    ESCAPE, Entries, Group, SHORT_ENTRY, SharedField, merge, only_group, place, string_entry,
    string_value,
};
use crate::layout::arrow::shred::record_of;
use crate::layout::arrow::{Array, Built, Extent, Form, Kind, Node};
use crate::lock::lock;
use crate::model::MAX_RECORD_BYTES;

/// Shared values are not copied into one batch past this size, unless it has a single row.
const MOST_COPIED: usize = 64 << 20;

impl Assembler<'_> {
    /// Fills in a dictionary array. It gets the whole dictionary that its rows were written with, or the merge
    /// of several ordered ones, or else a new one of just the entries that it uses.
    #[inline(never)]
    pub(super) fn shared_dictionary(
        &self,
        node: &Node,
        picks: &Selection,
        array: &mut Built,
    ) -> Step<()> {
        let Kind::Dictionary { width, signed, .. } = node.kind else { unreachable!() };
        let (table, at) = (self.table, node.shared.expect("it has ids"));
        let (field, entry_set) = (&table.shape.shared[at], &table.entry_sets[at]);
        let fits = |index: usize| check_fits(index >> u32::from(!signed), width);
        let all = table.streams[field.ids].as_chunks::<8>().0;
        let ids: Cow<[_]> = match picks {
            Selection::Range(run) => all[run.clone()].into(),
            _ => picks.iter().map(|item| all[item]).collect(),
        };
        let (ids, mut groups) = (&*ids, Vec::new());
        match only_group(ids) {
            Some((group, _)) => groups.push(group),
            None => {
                for group in ids.iter().map(widen).filter(|id| *id != 0).map(|id| place(id).0) {
                    groups.extend((groups.last() != Some(&group)).then_some(group));
                }
            }
        }
        let is_inline = |(id, item)| widen(id) == 0 && !table.is_masked(node, item);
        let loose = vectorized!(ids.iter().fold(false, |any, id| any | (widen(id) == 0)))
            && ids.iter().zip(picks.iter()).any(is_inline);
        require(!(loose && field.ordered), "an ordered dictionary has an entry with no place")?;
        groups.extend(entry_set.latest.filter(|_| groups.is_empty()));
        groups.sort_unstable();
        groups.dedup();

        // The last merge serves again if it covers this batch's groups. In a sort, it covers all.
        let mut merged = lock(&entry_set.merged);
        let covered = groups.iter().all(|group| merged.0.binary_search(group).is_ok());
        let mut usable = field.ordered && covered && merged.1.is_some();
        if field.ordered && groups.len() > 1 && !usable {
            if merged.0 != groups {
                let all: Vec<_> =
                    groups.iter().map(|group| &entry_set.groups[*group].entries).collect();
                *merged = (groups.clone(), merge(field, &all, true));
            }
            // Rows from orders that contradict each other cannot share a batch, so it is cut shorter.
            usable = merged.1.is_some();
            if !usable && table.rows > 1 {
                return Err(Stop::Overflow);
            }
        }
        let (members, merged) = (&merged.0, merged.1.as_ref().filter(|_| usable));
        let index = |id: u64| match (merged, place(id)) {
            _ if id == 0 => 0,
            (Some(merged), (group, index)) => {
                merged.places[members.partition_point(|member| *member < group)][index] as usize
            }
            (None, (_, index)) => index,
        };
        let whole = match (merged, &groups[..]) {
            (Some(merged), _) => Some(&merged.group),
            (None, &[only]) => Some(&entry_set.groups[only]).filter(|group| group.whole && !loose),
            _ => None,
        };
        let indexes = || ids.iter().map(|id| index(widen(id)));
        if let Some(group) = whole
            && (fits(group.entries.len() - 1).is_ok() || fits(indexes().max().unwrap_or(0)).is_ok())
            && let Some(values) = self.whole(field, group)?
        {
            let own = ids.iter().map(|id| (widen(id) as u32).saturating_sub(1).into());
            array.buffers[0] = Some(match merged {
                Some(_) => self.numbers(width, indexes().map(|index| index as u64))?,
                None => self
                    .allocator
                    .buffer(ids.len() * width, |to| vectorized!(fill(to, width, own)))?,
            });
            array.children = vec![values];
            return Ok(());
        }

        // No one dictionary serves, so the batch gets its own, of the entries that it uses.
        let held = groups.iter().map(|group| entry_set.groups[*group].entries.len());
        let most = if loose { ids.len() } else { ids.len().min(held.sum()) };
        let mut used = IndexSet::with_capacity_and_hasher(most, RandomState::default());
        let (mut by_id, mut indexes) = (RapidHashMap::default(), vec![0; ids.len()]);
        let mut items = Vec::from_iter(picks.iter().enumerate());
        if field.ordered {
            items.sort_by_key(|(place, _)| index(widen(&ids[*place])));
        }
        let nulls = table.has_nulls(node);
        for (place, item) in items {
            let (id, entry) = (widen(&ids[place]), table.entry(at, item));
            let mut by_value = || used.insert_full(entry).0 as u32;
            indexes[place] = match id {
                0 if nulls && table.is_masked(node, item) => 0,
                1.. if entry.len() > SHORT_ENTRY => *by_id.entry(id).or_insert_with(by_value),
                _ => by_value(),
            };
        }
        fits(used.len().saturating_sub(1))?;
        array.buffers[0] = Some(self.numbers(width, indexes.into_iter().map(u64::from))?);
        // A field that is not nullable has index 0 under a null parent, which needs an entry to point at.
        let spare =
            (used.is_empty() && !node.nullable).then(|| filler(field, false)).transpose()?;
        let built = self.entries(field, used.iter().copied().chain(spare.as_deref()))?;
        array.children = vec![built.ok_or(Stop::Overflow)?];
        Ok(())
    }

    /// A whole dictionary's array, which is made once for all batches.
    fn whole(&self, field: &SharedField, group: &Group) -> Result<Option<Built>> {
        if let Some(built) = group.built.get() {
            return Ok(built.clone());
        }
        let entries = &group.entries;
        let unescaped = |bytes: &&Bytes| field.string_dictionary && !has_escapes(bytes, entries);
        let built = match entries.shared_bytes().filter(unescaped) {
            Some(text) => self.strings(field, text.clone(), entries.ends().iter().copied())?,
            None => self.entries(field, entries.iter())?,
        };
        let built = built.map(|built| Built { converted: Some(Arc::default()), ..built });
        Ok(group.built.get_or_init(|| built).clone())
    }

    /// The array of some entries, or `None` if its type cannot hold them all.
    fn entries<'e>(
        &self,
        field: &SharedField,
        mut entries: impl Iterator<Item = &'e [u8]> + Clone,
    ) -> Result<Option<Built>> {
        if !field.string_dictionary {
            return (self.column_of)(field.entry_shape(), &mut entries, self.allocator);
        }
        let values = entries.map(string_value);
        let (mut ends, mut end, mut nulls) =
            (Vec::with_capacity(values.size_hint().0), 0, Vec::new());
        for value in values.clone() {
            nulls.extend(value.is_none().then_some(ends.len()));
            end += value.map_or(0, <[u8]>::len);
            ends.push(end);
        }
        let text = self.joined(values.flatten(), end)?;
        let Some(mut array) = self.strings(field, text, ends.into_iter())? else { return Ok(None) };
        if !nulls.is_empty() {
            let bitmap = self.allocator.buffer(8 * array.len.div_ceil(64), |bitmap| {
                bitmap.fill(0xff);
                nulls.iter().for_each(|at| bitmap[at / 8] ^= 1 << (at % 8));
            })?;
            (array.null_count, array.validity) = (nulls.len(), Some(bitmap));
        }
        Ok(Some(array))
    }

    /// The values of a dictionary of strings, which end at `ends` of `text`.
    fn strings(
        &self,
        field: &SharedField,
        text: Bytes,
        ends: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Option<Built>> {
        let (width, form) = match field.entry_shape().root.children[0].kind {
            Kind::Text { extent: Extent::Offsets(width), .. } => (width, Form::Usual),
            _ => (4, Form::Views),
        };
        if check_fits(text.len(), width).is_err() {
            return Ok(None);
        }
        let len = ends.len();
        let mut places = self.allocator.buffer((len + 1) * width, |offsets| {
            offsets[..width].fill(0);
            fill(&mut offsets[width..], width, ends.map(|end| end as u64));
        })?;
        if form == Form::Views {
            places = self.views(&places, &text)?;
        }
        Ok(Some(Built { form, len, buffers: [Some(places), Some(text)], ..Built::default() }))
    }

    /// The plain array of a [`Kind::Interned`] field, with a copy of each item's entry.
    #[inline(never)]
    pub(super) fn interned(&self, node: &Node, picks: &Selection) -> Step<Built> {
        let (table, at) = (self.table, node.shared.expect("it has ids"));
        let (field, masked) = (&table.shape.shared[at], |item| table.is_masked(node, item));
        let filler = picks.iter().any(masked).then(|| filler(field, node.nullable)).transpose()?;
        let entry = |item| {
            filler.as_deref().filter(|_| masked(item)).unwrap_or_else(|| table.entry(at, item))
        };
        let entries: Vec<_> = picks.iter().map(entry).collect();
        if table.rows > 1 && entries.iter().map(|entry| entry.len()).sum::<usize>() > MOST_COPIED {
            return Err(Stop::Overflow);
        }
        let array = self.entries(field, entries.into_iter())?.ok_or(Stop::Overflow)?;
        require(node.nullable || array.null_count == 0, "a field without nulls has a null entry")?;
        Ok(array)
    }

    /// Completes an `array` of list views, in which the lists that are stored as entries are still empty.
    /// The items of each distinct entry are appended to the child once, and its lists point there.
    #[inline(never)]
    pub(super) fn add_shared_lists(
        &self,
        node: &Node,
        picks: &Selection,
        array: &mut Built,
    ) -> Step<()> {
        let Kind::List { extent: Extent::Ranges(width), .. } = node.kind else { unreachable!() };
        let (table, at) = (self.table, node.shared.expect("it has ids"));
        // The entries of one id lie at one address, so they are told apart without being read.
        let (mut entries, mut by_address) = (Vec::new(), RapidHashMap::default());
        let slots = picks.iter().map(|item| {
            let (_, entry) = table.list_entry(node, item)?;
            Some(*by_address.entry(entry.as_ptr()).or_insert_with(|| {
                entries.push(entry);
                entries.len()
            }))
        });
        let slots: Vec<_> = slots.collect();
        if entries.is_empty() {
            return Ok(());
        }

        // A new child is assembled from entries. The old child goes first, disguised as the entry of one long
        // list, so that the offsets of the lists that are not shared stay right.
        let (field, size) = (&table.shape.shared[at], (array.children[0].len as u64).to_le_bytes());
        let buffers = [&[0; 8][..width], &size[..width]];
        let own = Array { len: 1, validity: None, buffers, ..array.as_array(node) };
        let limit = if table.rows > 1 { MOST_COPIED } else { MAX_RECORD_BYTES };
        let own = record_of(field.entry_shape(), &own, 0, limit)?.ok_or(Stop::Overflow)?;
        let all = self.entries(field, [&own[..]].into_iter().chain(entries))?;
        let all = all.ok_or(Stop::Overflow)?;
        for (buffer, shared) in array.buffers.iter_mut().flatten().zip(all.buffers.iter().flatten())
        {
            let each = slots.iter().enumerate().map(|(place, slot)| match slot {
                Some(slot) => unsigned(shared, width, *slot),
                None => unsigned(buffer, width, place),
            });
            *buffer = self.numbers(width, each)?;
        }
        array.children = all.children;
        Ok(())
    }

    /// The buffers of strings of which some have ids. Views of one entry share its bytes.
    #[inline(never)]
    pub(super) fn shared_text(
        &self,
        field: usize,
        extent: Extent,
        picks: &Selection,
    ) -> Step<Buffers> {
        let (table, mut placed) = (self.table, RapidHashMap::default());
        let (mut copied, mut starts, mut end) =
            (Vec::new(), Vec::with_capacity(picks.len() + 1), 0);
        for item in picks.iter() {
            let mut copy = || {
                copied.push(table.entry(field, item));
                let after = end + table.entry(field, item).len();
                std::mem::replace(&mut end, after)
            };
            starts.push(match table.id(field, item) {
                id if id != 0 && extent == Extent::Views => *placed.entry(id).or_insert_with(copy),
                _ => copy(),
            });
        }
        check_fits(end, 4)?;
        if end > MOST_COPIED && table.rows > 1 {
            return Err(Stop::Overflow);
        }
        let text = self.joined(copied.iter().copied(), end)?;
        let places = match extent {
            Extent::Offsets(width) => {
                starts.push(end);
                self.numbers(width, starts.iter().map(|start| *start as u64))?
            }
            _ => self.allocator.buffer(16 * picks.len(), |views| {
                let each = bytemuck::cast_slice_mut::<_, u128>(views).iter_mut().zip(starts);
                for ((place, start), item) in each.zip(picks.iter()) {
                    *place = view(&text, start as u32, table.entry(field, item).len() as u32);
                }
            })?,
        };
        Ok([Some(places), Some(text)])
    }
}

/// The entry that stands in where an array needs a value and no row gives one: a null, or else the type's
/// empty value.
fn filler(field: &SharedField, null: bool) -> Step<Vec<u8>> {
    if field.string_dictionary {
        return Ok(string_entry((!null).then_some(&[])).concat());
    }
    let (one_null, pick) = (Array { len: 1, ..Array::nulls() }, if null { 0 } else { ABSENT });
    record_of(field.entry_shape(), &one_null, pick, 2 * MAX_RECORD_BYTES)?.ok_or(Stop::Overflow)
}

/// Whether any of a dictionary's strings, whose `bytes` these are, is null or escaped.
fn has_escapes(bytes: &[u8], entries: &Entries) -> bool {
    let ends = entries.ends();
    [0].iter().chain(ends).any(|start| bytes.get(*start) == Some(&ESCAPE))
}
