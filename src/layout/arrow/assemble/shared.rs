//! Dictionaries and strings whose items have ids.

use std::sync::Arc;

use indexmap::IndexSet;
use rapidhash::RapidHashMap;
use rapidhash::fast::RandomState;

use super::{Assembler, Buffers, Step, Stop, check_fits, view};
use crate::codec::bytes::require;
use crate::error::Result;
use crate::layout::arrow::array::{Selection, fill};
use crate::layout::arrow::shared::{Entries, Group, SharedField, merge, place};
use crate::layout::arrow::shred::placeholder;
use crate::layout::arrow::{Built, Collector, Extent, Kind, Node};
use crate::lock::lock;

/// Shared strings are not copied into one batch past this size, unless it has a single row.
const MOST_COPIED: usize = 64 << 20;

/// A longer entry is quicker found by its id than by its bytes.
const LONG: usize = 64;

impl Assembler<'_> {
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
        let (mut groups, mut loose) = (Vec::new(), false);
        for item in picks.iter() {
            let id = table.id(at, item);
            if id == 0 {
                loose |= !table.is_masked(node, item);
            } else if groups.last() != Some(&place(id).0) {
                groups.push(place(id).0);
            }
        }
        require(!(loose && field.ordered), "an ordered dictionary has an entry with no place")?;
        groups.extend(entry_set.latest.filter(|_| groups.is_empty()));
        groups.sort_unstable();
        groups.dedup();

        let mut merged = lock(&entry_set.merged);
        let covered = groups.iter().all(|group| merged.0.binary_search(group).is_ok());
        let mut usable = field.ordered && covered && merged.1.is_some();
        if field.ordered && groups.len() > 1 && !usable {
            if merged.0 != groups {
                let all: Vec<_> =
                    groups.iter().map(|group| &entry_set.groups[*group].entries).collect();
                *merged = (groups.clone(), merge(field, &all, true));
            }
            // Orders that contradict each other cannot share a batch. One row takes them by value.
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
        let indexes = || picks.iter().map(|item| index(table.id(at, item)));
        if let Some(group) = whole
            && (fits(group.entries.len() - 1).is_ok() || fits(indexes().max().unwrap_or(0)).is_ok())
            && let Some(values) = self.whole(field, group)?
        {
            array.buffers[0] = Some(self.numbers(width, indexes().map(|index| index as u64))?);
            array.children = vec![values];
            return Ok(());
        }

        // No one dictionary serves, so the batch gets its own, of the entries that it uses.
        let mut used = IndexSet::with_capacity_and_hasher(picks.len(), RandomState::default());
        let items = picks.iter().enumerate().filter(|(_, item)| !table.is_masked(node, *item));
        let (mut items, mut indexes) = (Vec::from_iter(items), vec![0; picks.len()]);
        if field.ordered {
            items.sort_by_key(|(_, item)| index(table.id(at, *item)));
        }
        let mut by_id = RapidHashMap::default();
        for (place, item) in items {
            let entry = table.entry(at, item);
            let mut add = || used.insert_full(entry).0 as u32;
            indexes[place] = match table.id(at, item) {
                id @ 1.. if entry.len() > LONG => *by_id.entry(id).or_insert_with(add),
                _ => add(),
            };
        }
        fits(used.len().saturating_sub(1))?;
        array.buffers[0] = Some(self.numbers(width, indexes.into_iter().map(u64::from))?);
        let values = field.values.as_ref().expect("it is a dictionary");
        // Even under a null, the indexes of a field without nulls must point at something.
        let spare = if used.is_empty() && !node.nullable {
            placeholder(values)
        } else {
            Entries::default()
        };
        let built = self.entries(field, || used.iter().copied().chain(spare.iter()))?;
        array.children = vec![built.ok_or(Stop::Overflow)?];
        Ok(())
    }

    /// A whole dictionary's array, which is made once for all batches.
    fn whole(&self, field: &SharedField, group: &Group) -> Result<Option<Built>> {
        if let Some(built) = group.built.get() {
            return Ok(built.clone());
        }
        let built = self.entries(field, || group.entries.iter())?;
        let built = built.map(|built| Built { converted: Some(Arc::default()), ..built });
        Ok(group.built.get_or_init(|| built).clone())
    }

    /// The array of a dictionary's entries, or `None` if its type cannot hold them all.
    fn entries<'e, I: Iterator<Item = &'e [u8]>>(
        &self,
        field: &SharedField,
        entries: impl Fn() -> I,
    ) -> Result<Option<Built>> {
        let values = field.values.as_ref().expect("it is a dictionary");
        let Kind::Text { extent: Extent::Offsets(width), .. } = values.root.children[0].kind else {
            return Collector::column(values, entries(), self.spares);
        };
        // Most dictionaries are of strings with no nulls, which are copied straight to their place.
        let (head, mut len, mut size) = (values.head_bytes, 0, 0);
        for entry in entries() {
            if !matches!(*entry, [0, a, b, c, d, ..] if u32::from_le_bytes([a, b, c, d]) as usize == entry.len() - head)
            {
                return Collector::column(values, entries(), self.spares);
            }
            (len, size) = (len + 1, size + entry.len() - head);
        }
        if check_fits(size, width).is_err() {
            return Ok(None);
        }
        let ends = entries().scan(0, |end, entry| {
            *end += (entry.len() - head) as u64;
            Some(*end)
        });
        let offsets = self.spares.buffer((len + 1) * width, |offsets| {
            offsets[..width].fill(0);
            fill(&mut offsets[width..], width, ends);
        })?;
        let text = self.joined(entries().map(|entry| &entry[head..]), size)?;
        Ok(Some(Built { len, buffers: [Some(offsets), Some(text)], ..Built::default() }))
    }

    /// Strings of which some have ids. Views of one entry share its bytes.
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
            _ => self.spares.buffer(16 * picks.len(), |views| {
                let each = bytemuck::cast_slice_mut::<_, u128>(views).iter_mut().zip(starts);
                for ((place, start), item) in each.zip(picks.iter()) {
                    *place = view(&text, start as u32, table.entry(field, item).len() as u32);
                }
            })?,
        };
        Ok([Some(places), Some(text)])
    }
}
