//! Gathers a writer's entries.
//!
//! Each ordered dictionary is a group. Any other field has one group. For a dictionary, that is the
//! host's own for as long as all batches agree on it, and after that the entries that repeat.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use rapidhash::RapidHashMap;

use super::order::{UNRANKED, rank_among};
use super::{EntrySet, Group, Parts, SharedField, Usage, id};
use crate::error::{Error, Result};
use crate::layout::arrow::Shape;
use crate::memory::Reservation;

/// An unordered dictionary is sent whole if it is this small, or if its copies in all segments are.
const SMALL_DICTIONARY: usize = 16 << 10;
const ALL_COPIES: usize = 32 << 20;
/// The memory for an entry besides its bytes: its end, its hash, its rank and its slot in a hash table.
const ENTRY_MEMORY: usize = 40;
const SIGHTINGS: usize = 16 << 10;

pub(crate) struct Interner {
    pub(in crate::layout::arrow) entry_sets: Vec<EntrySet>,
    pub(super) usage: Option<Arc<Usage>>,
    pub(in crate::layout::arrow) lookups: Vec<Lookup>,
    /// The partitions that entries are sent to. With none, it keeps only ordered dictionaries.
    partitions: usize,
    /// Whether the rows were stored already, so that nothing in them may be refused.
    pub(in crate::layout::arrow) stored: bool,
    /// Half of the hash of a recent value, above half of the address of the item that had it.
    sightings: Vec<u64>,
    reserved: usize,
    used: usize,
    /// It has been refused memory that it can do without, in this batch.
    full: bool,
}

/// Ways to find what one entry set holds.
#[derive(Default)]
pub(in crate::layout::arrow) struct Lookup {
    /// The group that last matched the dictionary at an address, and how many entries matched.
    pub by_address: RapidHashMap<u64, (usize, usize)>,
    /// The entry at which spot checks go on.
    pub next_checked: usize,
    by_content: RapidHashMap<u64, usize>,
    /// The entries at the start of the first group, by their hashes.
    by_value: HashTable<u32>,
    /// Its groups, the entries in the last and whether that was whole, after the last batch written.
    kept: (usize, usize, bool),
}

impl Interner {
    /// For a writer.
    pub fn new(shape: &Shape, partitions: u32, usage: Option<Arc<Usage>>) -> Self {
        let entry_set = |field: &SharedField| {
            let whole = field.values.is_some() && (field.ordered || partitions > 0);
            let groups = vec![Group { whole, ..Group::default() }];
            EntrySet { groups, ranked: field.range_order.is_some(), ..EntrySet::default() }
        };
        let mut interner = Self {
            entry_sets: shape.shared.iter().map(entry_set).collect(),
            usage,
            lookups: shape.shared.iter().map(|_| Lookup::default()).collect(),
            partitions: partitions as usize,
            stored: false,
            sightings: Vec::new(),
            reserved: 0,
            used: 0,
            full: false,
        };
        interner.keep();
        interner
    }

    /// For rows that go to no segment, which hold all their entries but those of ordered dictionaries.
    pub(in crate::layout::arrow) fn for_orders(shape: &Shape) -> Self {
        Self::new(shape, 0, None)
    }

    /// The bytes by which it has raised the floor.
    pub(in crate::layout::arrow) fn reserved(&self) -> usize {
        self.reserved
    }

    /// Says that rows which name its entries have been written.
    pub fn keep(&mut self) {
        for (entry_set, lookup) in self.entry_sets.iter().zip(&mut self.lookups) {
            let last = entry_set.groups.last().expect("a entry_set starts with one");
            lookup.kept = (entry_set.groups.len(), last.entries.len(), last.whole);
        }
        self.full = false;
    }

    /// Forgets what came since [`Self::keep`], so that a refused batch leaves no trace.
    pub fn discard(&mut self, memory: &mut Reservation) {
        for (entry_set, lookup) in self.entry_sets.iter_mut().zip(&mut self.lookups) {
            let (groups, entries, whole) = lookup.kept;
            for (number, group) in entry_set.groups.iter_mut().enumerate().skip(groups - 1) {
                self.used -= group.truncate(if number < groups { entries } else { 0 });
                group.whole = whole;
            }
            entry_set.groups.truncate(groups);
            *lookup = Lookup { kept: lookup.kept, ..Lookup::default() };
        }
        memory.lower_floor(std::mem::replace(&mut self.reserved, self.used) - self.used);
    }

    /// Reserves `bytes`, or says that it has not. Entries that are not `required` get a quarter of the task's share.
    fn reserve(
        &mut self,
        memory: &mut Reservation,
        bytes: usize,
        required: Option<&SharedField>,
    ) -> Result<bool> {
        let lacking = (self.used + bytes).saturating_sub(self.reserved);
        if lacking > 0 {
            let step = lacking.max(self.reserved / 8);
            if let Some(field) = required {
                let purpose = format!("the ordered dictionary of field \"{}\"", field.path);
                memory.require(step, 0, &purpose)?;
            } else if self.full
                || 4 * (self.reserved + step) > memory.fair_share()
                || memory.require(step, 0, "shared values").is_err()
            {
                self.full = true;
                return Ok(false);
            }
            self.reserved += step;
        }
        self.used += bytes;
        Ok(true)
    }

    /// Appends an entry to a field's last group, or says that there is no room for it.
    pub(in crate::layout::arrow) fn push(
        &mut self,
        memory: &mut Reservation,
        (at, field): (usize, &SharedField),
        parts: Parts,
    ) -> Result<bool> {
        let group = self.entry_sets[at].groups.last().expect("a entry_set starts with one");
        let (index, len) = (group.entries.len(), parts[0].len() + parts[1].len());
        let mut bytes = entry_memory(len);
        if field.ordered {
            Error::check_limit("entries in an ordered dictionary", index + 1, i32::MAX as usize)?;
        } else {
            let total = group.entries.bytes.len() + len;
            let large = total > SMALL_DICTIONARY && total * self.partitions > ALL_COPIES;
            if index == i32::MAX as usize || if group.whole { large } else { self.usage.is_none() }
            {
                return Ok(false);
            }
            bytes += self.usage.as_ref().map_or(0, |usage| usage.memory(index));
        }
        if !self.reserve(memory, bytes, field.ordered.then_some(field))? {
            return Ok(false);
        }
        let group = self.entry_sets[at].groups.last_mut().expect("a entry_set starts with one");
        group.entries.push(parts);
        group.hashes.push(field.hash(parts));
        Ok(true)
    }

    /// Says that a field's dictionary will not be sent whole. Its entries that no row names go.
    pub(in crate::layout::arrow) fn give_up_whole(&mut self, field: usize) {
        let (group, kept) = (&mut self.entry_sets[field].groups[0], self.lookups[field].kept.1);
        self.used -= group.truncate(kept);
        (group.whole, self.full) = (false, false);
    }

    /// Starts a new group of an ordered field, with the first `entries` of its last.
    pub(in crate::layout::arrow) fn branch(
        &mut self,
        memory: &mut Reservation,
        (at, field): (usize, &SharedField),
        entries: usize,
    ) -> Result<()> {
        let groups = &self.entry_sets[at].groups;
        let last = &groups[groups.len() - 1];
        let bytes = last.entries.iter().take(entries).map(|entry| entry_memory(entry.len()));
        self.reserve(memory, bytes.sum::<usize>() + 2 * size_of::<Group>(), Some(field))?;
        let groups = &mut self.entry_sets[at].groups;
        let last = &groups[groups.len() - 1];
        let hashes = last.hashes[..entries].to_vec();
        let entries = last.entries.iter().take(entries).collect();
        groups.push(Group { entries, hashes, whole: true, ..Group::default() });
        Ok(())
    }

    /// Ranks a field's last group, which has changed, and gives its number. If it is `new` and an
    /// earlier group is the same, that takes its place.
    pub(in crate::layout::arrow) fn settle(
        &mut self,
        (at, field): (usize, &SharedField),
        new: bool,
    ) -> Result<usize> {
        let (groups, lookup) = (&mut self.entry_sets[at].groups, &mut self.lookups[at]);
        let last = groups.len() - 1;
        if new {
            let hash = lookup.by_content.hasher().hash_one(&groups[last].hashes);
            let twin = *lookup.by_content.entry(hash).or_insert(last);
            if twin < last && groups[twin].entries == groups[last].entries {
                self.used -= groups[last].truncate(0) + 2 * size_of::<Group>();
                groups.pop();
                return Ok(twin);
            }
        }
        if let Some(order) = &field.range_order {
            let ranks = rank_among(order, &groups[last].entries);
            groups[last].ranks = ranks.ok_or_else(|| field.contradiction())?;
        }
        Ok(last)
    }

    /// Whether entry `index` of a group is the same as `parts`.
    pub(in crate::layout::arrow) fn holds(
        &self,
        field: usize,
        group: usize,
        index: usize,
        parts: Parts,
    ) -> bool {
        self.entry_sets[field].groups[group].entries.holds(index, parts)
    }

    /// Whether range bounds can be compared with each of these entries of a group.
    pub(in crate::layout::arrow) fn are_ranked(
        &self,
        field: usize,
        group: usize,
        indexes: &[usize],
    ) -> bool {
        let ranks = &self.entry_sets[field].groups[group].ranks;
        ranks.is_empty() || indexes.iter().all(|index| ranks.get(*index) != Some(&UNRANKED))
    }

    /// The id of an entry with this hash, in a field with no order. A new one is added if it `repeats`
    /// and there is room. Zero means that it is not held.
    pub(in crate::layout::arrow) fn find(
        &mut self,
        memory: &mut Reservation,
        (at, field): (usize, &SharedField),
        (parts, hash): (Parts, u64),
        repeats: bool,
    ) -> Result<u64> {
        let (Group { entries, hashes, .. }, table) =
            (&self.entry_sets[at].groups[0], &mut self.lookups[at].by_value);
        let slot = |index: &u32| hashes[*index as usize].rotate_right(1);
        for index in table.len() as u32..entries.len() as u32 {
            table.insert_unique(slot(&index), index, slot);
        }
        let same = |index: &u32| entries.holds(*index as usize, parts);
        if let Some(&index) = table.find(hash.rotate_right(1), same) {
            return Ok(id(0, index as usize));
        }
        let index = entries.len();
        Ok(if repeats && self.push(memory, (at, field), parts)? { id(0, index) } else { 0 })
    }

    /// Whether a value with this hash was lately seen in another item than the one at `address`.
    /// A batch may be shredded twice, which repeats nothing.
    #[inline(always)]
    pub(in crate::layout::arrow) fn has_seen(
        &mut self,
        memory: &mut Reservation,
        hash: u64,
        address: usize,
    ) -> bool {
        if self.sightings.is_empty() {
            if self.usage.is_none() || !self.reserve(memory, 8 * SIGHTINGS, None).unwrap_or(false) {
                return false;
            }
            self.sightings = vec![0; SIGHTINGS];
        }
        let last = &mut self.sightings[(hash >> 8) as usize % SIGHTINGS];
        let sighting = hash >> 32 << 32 | u64::from(address as u32);
        if *last >> 32 != hash >> 32 {
            *last = sighting;
        }
        *last != sighting
    }
}

impl Group {
    /// Returns the memory of the entries that go.
    fn truncate(&mut self, len: usize) -> usize {
        let freed =
            (len..self.entries.len()).map(|at| entry_memory(self.entries.get(at).len())).sum();
        self.entries.truncate(len);
        self.hashes.truncate(len);
        self.ranks.truncate(len);
        freed
    }
}

/// Its bytes count twice, for the frames in which it is sent.
fn entry_memory(len: usize) -> usize {
    2 * len + ENTRY_MEMORY
}
