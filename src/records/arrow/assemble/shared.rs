//! Dictionaries and strings whose items have ids.

use std::sync::Arc;

use indexmap::IndexSet;
use rapidhash::RapidHashMap;
use rapidhash::fast::RandomState;

use super::{Assembler, Buffers, Step, Stop, check_fits, view};
use crate::codec::bytes::require;
use crate::error::Result;
use crate::lock::lock;
use crate::records::arrow::array::Picks;
use crate::records::arrow::shared::{Group, SharedField, merge, place};
use crate::records::arrow::shred::placeholder;
use crate::records::arrow::{Built, Collector, Extent, Kind, Node};

/// Shared strings are not copied into one batch past this size, unless it has a single row.
const MOST_COPIED: usize = 64 << 20;

impl Assembler<'_> {
    #[inline(never)]
    pub(super) fn shared_dictionary(
        &self,
        node: &Node,
        picks: &Picks,
        array: &mut Built,
    ) -> Step<()> {
        let Kind::Dictionary { width, signed, .. } = node.kind else { unreachable!() };
        let (table, at) = (self.table, node.shared.expect("it has ids"));
        let (field, pool) = (&table.shape.shared[at], &table.pools[at]);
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
        groups.extend(pool.latest.filter(|_| groups.is_empty()));
        groups.sort_unstable();
        groups.dedup();

        let mut merged = lock(&pool.merged);
        let covered = groups.iter().all(|group| merged.0.binary_search(group).is_ok());
        let mut usable = field.ordered && covered && merged.1.is_some();
        if field.ordered && groups.len() > 1 && !usable {
            if merged.0 != groups {
                let all: Vec<_> = groups.iter().map(|group| &pool.groups[*group].entries).collect();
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
            (None, &[only]) => Some(&pool.groups[only]).filter(|group| group.whole && !loose),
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
        let (mut used, mut by_id) =
            (IndexSet::<_, RandomState>::default(), RapidHashMap::default());
        let mut items: Vec<_> = picks.iter().filter(|item| !table.is_masked(node, *item)).collect();
        if field.ordered {
            items.sort_by_key(|item| index(table.id(at, *item)));
        }
        for &item in &items {
            let mut add = || used.insert_full(table.entry(at, item)).0;
            match table.id(at, item) {
                0 => drop(add()),
                id => drop(by_id.entry(id).or_insert_with(add)),
            }
        }
        fits(used.len().saturating_sub(1))?;
        let indexes = picks.iter().map(|item| match table.id(at, item) {
            _ if table.is_masked(node, item) => 0,
            0 => used.get_index_of(table.entry(at, item)).unwrap_or(0) as u64,
            id => by_id[&id] as u64,
        });
        array.buffers[0] = Some(self.numbers(width, indexes)?);
        let values = field.values.as_ref().expect("it is a dictionary");
        // Even under a null, the indexes of a field without nulls must point at something.
        let spare =
            (used.is_empty() && !node.nullable).then(|| placeholder(values)).unwrap_or_default();
        let built = Collector::column(values, used.into_iter().chain(spare.iter()), self.spares)?;
        array.children = vec![built.ok_or(Stop::Overflow)?];
        Ok(())
    }

    /// A whole dictionary's array, which is made once for all batches.
    fn whole(&self, field: &SharedField, group: &Group) -> Result<Option<Built>> {
        if let Some(built) = group.built.get() {
            return Ok(built.clone());
        }
        let values = field.values.as_ref().expect("it is a dictionary");
        let built = Collector::column(values, group.entries.iter(), self.spares)?;
        let built = built.map(|built| Built { converted: Some(Arc::default()), ..built });
        Ok(group.built.get_or_init(|| built).clone())
    }

    /// Strings of which some have ids. Views of one entry share its bytes.
    #[inline(never)]
    pub(super) fn shared_text(&self, field: usize, extent: Extent, picks: &Picks) -> Step<Buffers> {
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
