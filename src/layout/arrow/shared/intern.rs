//! Gathers a writer's entries.
//!
//! An ordered field has a whole group for each distinct dictionary. Any other field has one group. For a
//! dictionary, that group is whole while every batch has the same dictionary, or one that starts with it. It
//! becomes loose when a batch has another, or when it outgrows its memory or the limit on its copies. From
//! then on it gains only the entries that repeat.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use rapidhash::RapidHashMap;

use super::order::{UNRANKED, rank_among};
use super::send::MOST_COPIES;
use super::{EntrySet, Group, Parts, SharedField, Usage, id};
use crate::error::{Error, Result};
use crate::layout::arrow::Shape;
use crate::memory::Reservation;

/// The memory for an entry besides its bytes: its end, its hash, its rank and its slot in a hash table.
const ENTRY_MEMORY: usize = 40;
/// The slots in the cache of recent values.
const RECENT_SLOTS: usize = 16 << 10;

pub(crate) struct Interner {
    pub(in crate::layout::arrow) entry_sets: Vec<EntrySet>,
    pub(super) usage: Option<Arc<Usage>>,
    pub(in crate::layout::arrow) lookups: Vec<Lookup>,
    /// Set when a reader converts rows that cutdeck 1.0 stored. They were accepted then, so none is refused.
    pub(in crate::layout::arrow) lenient: bool,
    /// A direct-mapped cache that spots repeats across batches. A slot has the high 32 bits of a value's
    /// hash, and then the low 32 bits of the address of the item that first had it.
    recent: Vec<u64>,
    reserved: usize,
    used: usize,
    /// Optional memory was refused during this batch, so it asks for no more until the next.
    full: bool,
}

/// Ways to find what one entry set holds.
#[derive(Default)]
pub(in crate::layout::arrow) struct Lookup {
    /// The group that last matched the dictionary at an address, and how many entries matched.
    pub by_address: RapidHashMap<u64, (usize, usize)>,
    /// The entry at which the next spot check of a large dictionary starts.
    pub next_checked: usize,
    /// Of the values that the last chunk used once, few had been seen before.
    pub mostly_unique: bool,
    /// How many entries of the whole group rows have used, if they first used them in the group's own
    /// order. Otherwise it is [`usize::MAX`].
    pub used_in_order: usize,
    /// The items that have been written since its dictionary became loose.
    pub loose_items: usize,
    /// An ordered field's groups, by a hash of their entries.
    by_content: RapidHashMap<u64, usize>,
    /// The indexes of the first group's entries, by their hashes. It is brought up to date on use.
    by_value: HashTable<u32>,
    /// What [`Interner::discard`] goes back to: the number of groups, the entries in the last, and whether
    /// that was whole.
    kept: (usize, usize, bool),
}

/// What memory is wanted for, which decides how much may be taken.
#[derive(Clone, Copy)]
enum Need<'a> {
    /// This field's ordered dictionary. Rows mean nothing without it, so a lack of memory is an error.
    Ordered(&'a SharedField),
    /// An unordered dictionary that is kept whole. Those of all tasks may take about half of the budget.
    Whole,
    /// Anything that only saves bytes. It may take a quarter of the task's share.
    Loose,
}

impl Interner {
    /// Without `usage`, it keeps only ordered dictionaries, and all other entries stay inline. That suits
    /// rows that go to no segment, such as samples.
    pub fn new(shape: &Shape, usage: Option<Arc<Usage>>) -> Self {
        let entry_set = |field: &SharedField| {
            let whole = field.ordered || field.dictionary && usage.is_some();
            let groups = vec![Group { whole, ..Group::default() }];
            EntrySet { groups, ranked: field.range_order.is_some(), ..EntrySet::default() }
        };
        let entry_sets = shape.shared.iter().map(entry_set).collect();
        let mut interner = Self {
            entry_sets,
            usage,
            lookups: shape.shared.iter().map(|_| Lookup::default()).collect(),
            lenient: false,
            recent: Vec::new(),
            reserved: 0,
            used: 0,
            full: false,
        };
        interner.keep();
        interner
    }

    /// The bytes that it has reserved in the task's budget.
    pub(in crate::layout::arrow) fn reserved(&self) -> usize {
        self.reserved
    }

    /// Makes the entries so far permanent, once rows that name them have been written.
    pub fn keep(&mut self) {
        for (entry_set, lookup) in self.entry_sets.iter().zip(&mut self.lookups) {
            let last = entry_set.groups.last().expect("an entry set starts with one");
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
        self.release_unused(memory);
    }

    fn release_unused(&mut self, memory: &mut Reservation) {
        memory.lower_floor(std::mem::replace(&mut self.reserved, self.used) - self.used);
    }

    /// Reserves `bytes`, and says whether it did.
    #[inline]
    fn reserve(&mut self, memory: &mut Reservation, bytes: usize, need: Need) -> Result<bool> {
        let lacking = (self.used + bytes).saturating_sub(self.reserved);
        if lacking > 0 {
            let step = lacking.max(self.reserved / 8);
            let total = self.reserved + step;
            let allowed = match need {
                Need::Ordered(field) => {
                    let purpose = format!("the ordered dictionary of field \"{}\"", field.path);
                    memory.require(step, 0, &purpose)?;
                    None
                }
                // The share shrinks by what is reserved, so this stops at two thirds of what it was.
                Need::Whole => Some(total <= 2 * memory.fair_share()),
                Need::Loose => Some(!self.full && 4 * total <= memory.fair_share()),
            };
            if allowed.is_some_and(|allowed| !allowed || memory.require(step, 0, "").is_err()) {
                self.full = true;
                return Ok(false);
            }
            self.reserved = total;
        }
        self.used += bytes;
        Ok(true)
    }

    /// Appends an entry to a field's last group, and says whether there was room for it.
    #[inline]
    pub(in crate::layout::arrow) fn push(
        &mut self,
        memory: &mut Reservation,
        (at, field): (usize, &SharedField),
        parts: Parts,
    ) -> Result<bool> {
        let group = self.entry_sets[at].groups.last().expect("an entry set starts with one");
        let (index, len) = (group.entries.len(), parts[0].len() + parts[1].len());
        let (bytes, tracked) = (entry_memory(len), self.is_tracked(at));
        let bits = self.usage.as_ref().and_then(|usage| usage.memory(index, len));
        if field.ordered {
            Error::check_limit("entries in a dictionary", index + 1, i32::MAX as usize)?;
            self.reserve(memory, bytes, Need::Ordered(field))?;
        } else if index == i32::MAX as usize {
            return Ok(false);
        } else if group.whole {
            if self.copies(&group.entries, len) > MOST_COPIES
                || !self.reserve(memory, bytes, Need::Whole)?
            {
                return Ok(false);
            }
            // Which partitions use an entry matters only if the group becomes loose. Where it costs
            // too much to know, all of them will be sent it.
            let need = |bits| if bits <= 4 * bytes { Need::Whole } else { Need::Loose };
            if tracked && !bits.map_or(Ok(false), |bits| self.reserve(memory, bits, need(bits)))? {
                self.usage.iter().for_each(|usage| usage.set_tracked(at, false));
            }
        } else {
            let Some(bits) = bits.filter(|_| tracked) else { return Ok(false) };
            if !self.reserve(memory, bytes + bits, Need::Loose)? {
                return Ok(false);
            }
        }
        let group = self.entry_sets[at].groups.last_mut().expect("an entry set starts with one");
        group.entries.push(parts);
        let hash = field.hash(parts);
        group.hashes.push(hash);
        group.may_have_nulls |= hash == 0;
        Ok(true)
    }

    /// Whether it is known which partitions use each of a field's entries. If not, it takes no loose ones.
    pub(in crate::layout::arrow) fn is_tracked(&self, field: usize) -> bool {
        self.usage.as_ref().is_some_and(|usage| usage.is_tracked(field))
    }

    pub(in crate::layout::arrow) fn has_entries(&self, field: usize) -> bool {
        self.entry_sets[field].groups[0].entries.len() > 0
    }

    pub(in crate::layout::arrow) fn partitions(&self) -> usize {
        self.usage.as_ref().map_or(0, |usage| usage.partitions)
    }

    /// Makes a field's group loose. The entries that this batch added are dropped, since no row names them.
    pub(in crate::layout::arrow) fn make_loose(&mut self, memory: &mut Reservation, field: usize) {
        let (group, kept) = (&mut self.entry_sets[field].groups[0], self.lookups[field].kept.1);
        self.used -= group.truncate(kept);
        (group.whole, self.full) = (false, false);
        if let Some(usage) = self.usage.as_ref().filter(|_| kept == 0) {
            usage.set_tracked(field, true);
        }
        self.release_unused(memory);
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
        self.reserve(memory, bytes.sum::<usize>() + 2 * size_of::<Group>(), Need::Ordered(field))?;
        let groups = &mut self.entry_sets[at].groups;
        let last = &groups[groups.len() - 1];
        let hashes = last.hashes[..entries].to_vec();
        let entries = last.entries.iter().take(entries).collect();
        let may_have_nulls = last.may_have_nulls;
        groups.push(Group { entries, hashes, may_have_nulls, whole: true, ..Group::default() });
        Ok(())
    }

    /// Completes a field's last group after a change, and gives its number. If the shuffle has ranges, this ranks
    /// the entries in their order. A `new` group that equals an earlier one is dropped, and that one's number given.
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

    /// Whether a value with this hash was lately seen in another item than the one at `address`. The address
    /// keeps a batch that is shredded twice, first to check it, from seeming to repeat itself.
    #[inline(always)]
    pub(in crate::layout::arrow) fn has_seen(
        &mut self,
        memory: &mut Reservation,
        hash: u64,
        address: usize,
    ) -> bool {
        if self.recent.is_empty() {
            if self.usage.is_none()
                || !self.reserve(memory, 8 * RECENT_SLOTS, Need::Loose).unwrap_or(false)
            {
                return false;
            }
            self.recent = vec![0; RECENT_SLOTS];
        }
        let last = &mut self.recent[(hash >> 8) as usize % RECENT_SLOTS];
        let slot = hash >> 32 << 32 | u64::from(address as u32);
        if *last >> 32 != hash >> 32 {
            *last = slot;
        }
        *last != slot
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

/// Its bytes count twice, since they are also held as encoded frames during the commit.
fn entry_memory(len: usize) -> usize {
    2 * len + ENTRY_MEMORY
}
