//! Keeps the entries that a reader is sent, and gives rows the reader's own ids for them.
//!
//! A writer's ids hold only within one segment, but a batch mixes rows of many. So each group that arrives gets
//! one of the reader's numbers, and the segment's ids are translated. A group is freed once its segment has ended
//! and its rows are delivered. A sort delivers nothing until its end, so it *pins* the groups that fit.

use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashTable;
use rapidhash::RapidHashMap;
use rapidhash::fast::RandomState;

use super::{Entries, EntrySet, Group, id, merge, only_group, place};
use crate::codec::bytes::{Source, malformed, require};
use crate::error::Result;
use crate::layout::arrow::Shape;
use crate::layout::arrow::pages::{Allocator, Queue};
use crate::lock::lock;
use crate::memory::Reservation;
use crate::model::KeyField;

/// The memory for an entry besides its bytes: its end, its offset in an array, and its slot in a hash table.
const ENTRY_MEMORY: usize = 48;
/// The further memory for an entry while ordered dictionaries are merged.
const MERGE_MEMORY: usize = 96;
/// The value of [`Retention::until`] while the group's segment is still being read.
const OPEN: u64 = u64::MAX;

pub(in crate::layout::arrow) struct Receiver {
    shape: Arc<Shape>,
    pub entry_sets: Vec<EntrySet>,
    fields: Vec<Field>,
    /// The joined bodies of the frames of entries since the last frame of rows, and the memory reserved for them.
    message: Queue,
    message_memory: usize,
    /// The memory of the pinned groups, or `None` if the reader does not sort.
    pinned: Option<usize>,
    /// The memory of the groups of ended segments, which is freed once their rows are delivered.
    pub retired: usize,
}

#[derive(Default)]
struct Field {
    /// For the segment being read: the reader's group for each of the writer's whole groups, and the
    /// reader's id for each loose id.
    whole: RapidHashMap<usize, usize>,
    loose: RapidHashMap<u64, u64>,
    /// The groups by a hash of their entries, to find one that another segment has sent already.
    by_content: RapidHashMap<u64, usize>,
    /// One for each group, or `None` where its number is free.
    retentions: Vec<Option<Retention>>,
    free: Vec<usize>,
    /// The groups that are not pinned. A long sort may pin a great many.
    unpinned: Vec<usize>,
    /// Whether it is part of a sort's key.
    in_key: bool,
    /// For each distinct value that has a rank: the id of its first entry.
    ranked: HashTable<u64>,
}

/// How long a group stays in memory.
struct Retention {
    /// The group is needed until this many rows have been delivered.
    until: u64,
    /// Rows in the sorter name it, so it stays until the sort ends.
    pinned: bool,
    memory: usize,
    hash: u64,
}

impl Receiver {
    pub fn new(shape: Arc<Shape>) -> Self {
        Self {
            entry_sets: shape.shared.iter().map(|_| EntrySet::default()).collect(),
            fields: shape.shared.iter().map(|_| Field::default()).collect(),
            shape,
            message: Queue::default(),
            message_memory: 0,
            pinned: None,
            retired: 0,
        }
    }

    /// Takes the body of a frame of entries.
    pub fn extend(&mut self, piece: &[u8], allocator: &Allocator) -> Result<()> {
        // Its length is not known, so it grows in large steps.
        self.message.expect(0, 4 * self.message.len());
        self.message.extend(piece, allocator)
    }

    /// Reserves memory for what [`Self::extend`] has taken.
    pub fn reserve(&mut self, memory: &mut Reservation) -> Result<()> {
        memory.require(self.message.len() - self.message_memory, 0, "a block's dictionaries")?;
        self.message_memory = self.message.len();
        Ok(())
    }

    /// Reads the entries that came ahead of a frame of rows, and returns the memory of those that are new.
    pub fn read_message(
        &mut self,
        allocator: &Allocator,
        memory: &mut Reservation,
    ) -> Result<usize> {
        if self.message.len() == 0 {
            return Ok(0);
        }
        let message = self.message.front(self.message.len(), allocator)?;
        self.message = Queue::default();
        let before = memory.reserved();
        let mut read = 0;
        while read < message.len() {
            let mut source = Source(&message[read..]);
            let field = source.size(self.fields.len() - 1)?;
            let whole = source.size(u32::MAX as usize)?.checked_sub(1);
            let count = source.size(source.0.len().min(i32::MAX as usize))?;
            let shared = &self.shape.shared[field];
            let suits = if whole.is_some() { shared.dictionary } else { !shared.ordered };
            require(suits && count > 0, "entries were written with another schema")?;
            let lists = 2 * count * size_of::<usize>();
            memory.require(lists, 0, "a block's dictionaries")?;
            let (mut indexes, mut ends) = (Vec::new(), Vec::with_capacity(count));
            let (mut next, mut end) = (0, 0);
            for _ in (0..count).filter(|_| whole.is_none()) {
                next += source.size(i32::MAX as usize)? + 1;
                indexes.push(next - 1);
            }
            match source.0.get(..count).filter(|sizes| sizes.is_ascii()) {
                // Each length is a varint of one byte.
                Some(sizes) => {
                    ends.extend(sizes.iter().map(|&size| {
                        end += usize::from(size);
                        end
                    }));
                    source.take(count)?;
                }
                None => {
                    for _ in 0..count {
                        end += source.size(i32::MAX as usize)?;
                        ends.push(end);
                    }
                }
            }
            let (start, bytes) = (message.len() - source.0.len(), source.take(end)?);
            read = start + end;
            // A slice keeps the whole message alive, so only a group that is most of it gets one.
            let bytes = match 2 * end > message.len() {
                true => message.slice(start..read),
                false => Bytes::copy_from_slice(bytes),
            };
            let entries = Entries::received(bytes, ends);
            memory.lower_floor(lists);
            match whole {
                Some(number) => self.add_dictionary(field, number, entries, memory)?,
                None => {
                    let group = self.add(field, entries, false, memory)?;
                    let ids = indexes.iter().enumerate();
                    self.fields[field]
                        .loose
                        .extend(ids.map(|(own, at)| (id(0, *at), id(group, own))));
                }
            }
        }
        let new = memory.reserved().saturating_sub(before);
        memory.lower_floor(std::mem::take(&mut self.message_memory));
        Ok(new)
    }

    /// Takes the whole dictionary that the segment's rows know by `number`.
    pub fn add_dictionary(
        &mut self,
        field: usize,
        number: usize,
        entries: Entries,
        memory: &mut Reservation,
    ) -> Result<()> {
        let group = self.add(field, entries, true, memory)?;
        self.fields[field].whole.insert(number, group);
        self.entry_sets[field].latest = Some(group);
        Ok(())
    }

    /// Gives the number of a group with these entries, which is new unless an earlier segment sent the same.
    fn add(
        &mut self,
        at: usize,
        entries: Entries,
        whole: bool,
        memory: &mut Reservation,
    ) -> Result<usize> {
        let (shared, entry_set, field) =
            (&self.shape.shared[at], &mut self.entry_sets[at], &mut self.fields[at]);
        // Most readers meet one dictionary again and again, which is found without hashing it.
        let same = |known: &usize| {
            entry_set
                .groups
                .get(*known)
                .is_some_and(|group| group.whole == whole && group.entries == entries)
        };
        let (mut known, mut hash) = (Some(0).filter(same), 0);
        if known.is_none() && !entry_set.groups.is_empty() {
            hash = field.by_content.hasher().hash_one(&entries);
            known = field.by_content.get(&hash).copied().filter(same);
        }
        if let Some(known) = known
            && let Some(retention) = &mut field.retentions[known]
        {
            retention.until = OPEN;
            return Ok(known);
        }
        let first = whole && entry_set.latest.is_none();
        let mut size =
            2 * entries.bytes().len() + entries.len() * ENTRY_MEMORY + size_of::<Group>();
        if shared.ordered && !first {
            size += entries.bytes().len() + entries.len() * MERGE_MEMORY;
        }
        memory.require(size, 0, &format!("the dictionary of field \"{}\"", shared.path))?;
        let pinned = self.pinned.as_mut().is_some_and(|total| {
            let pinned = shared.ordered || first || 4 * (*total + size) <= memory.fair_share();
            *total += if pinned { size } else { 0 };
            pinned
        });
        let number = field.free.pop().unwrap_or(entry_set.groups.len());
        if number == entry_set.groups.len() {
            entry_set.groups.push(Group::default());
            field.retentions.push(None);
        }
        entry_set.groups[number] = Group { entries, whole, ..Group::default() };
        field.retentions[number] = Some(Retention { until: OPEN, pinned, memory: size, hash });
        field.by_content.insert(hash, number);
        field.unpinned.extend((!pinned).then_some(number));
        if entry_set.ranked {
            rank_by_arrival(entry_set, number, &mut field.ranked, field.by_content.hasher());
        }
        Ok(number)
    }

    /// Replaces the ids that a writer gave a field by the reader's.
    pub fn translate(&self, field: usize, ids: &mut [[u8; 8]]) -> Result<()> {
        let (Field { whole, loose, .. }, groups) =
            (&self.fields[field], &self.entry_sets[field].groups);
        if let Some((number, highest)) = only_group(ids)
            && whole.get(&number) == Some(&number)
            && highest < groups[number].entries.len()
        {
            // Where maps agree on one dictionary, both sides call it group 0.
            return Ok(());
        }
        let unknown = || malformed("a row names an entry that its segment lacks");
        // A cache of the last whole group: the writer's number for it, the reader's, and its length.
        let mut last = (usize::MAX, 0, 0);
        for item in ids.iter_mut().filter(|item| **item != [0; 8]) {
            let given = u64::from_le_bytes(*item);
            let (number, index) = place(given);
            if number != last.0
                && let Some(&own) = whole.get(&number)
            {
                last = (number, own, groups[own].entries.len());
            }
            let own = match number == last.0 && index < last.2 {
                true => id(last.1, index),
                false => *loose.get(&given).ok_or_else(unknown)?,
            };
            *item = own.to_le_bytes();
        }
        Ok(())
    }

    /// Forgets a segment's ids. Its groups are needed until `rows` rows have been delivered in all.
    pub fn end_segment(&mut self, rows: u64) {
        self.retired = 0;
        for (field, entry_set) in self.fields.iter_mut().zip(&self.entry_sets) {
            field.whole.clear();
            field.loose.clear();
            for &number in &field.unpinned {
                let retention = field.retentions[number].as_mut().expect("the group is held");
                retention.until = retention.until.min(rows);
                self.retired += if entry_set.latest == Some(number) { 0 } else { retention.memory };
            }
        }
    }

    /// Drops the groups that no row needs, once `rows` have been delivered.
    pub fn release(&mut self, rows: u64, memory: &mut Reservation) {
        if self.retired == 0 {
            return;
        }
        for (field, entry_set) in self.fields.iter_mut().zip(&mut self.entry_sets) {
            field.unpinned.retain(|&number| {
                let done = |retention: &mut Retention| {
                    retention.until <= rows && entry_set.latest != Some(number)
                };
                let Some(retention) = field.retentions[number].take_if(done) else { return true };
                (entry_set.groups[number], entry_set.merged) = Default::default();
                field.by_content.remove(&retention.hash);
                field.free.push(number);
                // Once its input has ended, a reader's reservation is already empty.
                memory.lower_floor(retention.memory.min(memory.reserved()));
                self.retired = self.retired.saturating_sub(retention.memory);
                false
            });
        }
    }

    /// Prepares for rows that go through a sorter. Ordered dictionaries in `key` sort by their order. The
    /// exception is a `ranged` shuffle that cutdeck 1.0 registered, whose bounds are values.
    pub fn start_sort(
        &mut self,
        key: &[KeyField],
        ranged: bool,
        memory: &mut Reservation,
    ) -> Result<()> {
        self.pinned = Some(0);
        for (at, shared) in Arc::clone(&self.shape).shared.iter().enumerate() {
            let in_key = key.iter().any(|field| field.position as usize == shared.column);
            self.fields[at].in_key = in_key;
            self.entry_sets[at].ranked =
                in_key && shared.ordered && ranged == shared.range_order.is_some();
            if let Some(order) = shared.range_order.as_ref().filter(|order| !order.is_empty()) {
                self.add(at, order.iter().map(Vec::as_slice).collect(), true, memory)?;
            }
        }
        Ok(())
    }

    /// Whether the entry that `id` names stays until a sort ends.
    pub fn is_pinned(&self, field: usize, id: u64) -> bool {
        self.fields[field].retentions[place(id).0]
            .as_ref()
            .is_some_and(|retention| retention.pinned)
    }

    /// Whether the keys of a sort hold a field's values.
    pub fn is_key_by_value(&self, field: usize) -> bool {
        self.fields[field].in_key && !self.entry_sets[field].ranked
    }

    /// Merges each field's ordered dictionaries, once all have come. Says whether that has changed the
    /// order of the keys made so far. A sort that only groups needs no order that all agree on.
    pub fn merge_orders(&mut self, only_groups: bool) -> Result<bool> {
        let mut changed = false;
        for (shared, entry_set) in self.shape.shared.iter().zip(&mut self.entry_sets) {
            if !shared.ordered || entry_set.groups.len() < 2 {
                continue;
            }
            let all: Vec<_> = entry_set.groups.iter().map(|group| &group.entries).collect();
            let merged = merge(shared, &all, true);
            if entry_set.ranked {
                let places = match &merged {
                    Some(merged) => Some(merged.places.clone()),
                    None if only_groups => merge(shared, &all, false).map(|merged| merged.places),
                    None => None,
                };
                let places = places.ok_or_else(|| shared.contradiction())?;
                for (group, places) in entry_set.groups.iter_mut().zip(places) {
                    changed |= std::mem::replace(&mut group.ranks, places) != group.ranks;
                }
            }
            *lock(&entry_set.merged) = ((0..entry_set.groups.len()).collect(), merged);
        }
        Ok(changed)
    }
}

/// Gives provisional ranks to a new group. An entry seen before keeps its rank, and any other gets the next.
fn rank_by_arrival(
    entry_set: &mut EntrySet,
    group: usize,
    known: &mut HashTable<u64>,
    hasher: &RandomState,
) {
    for index in 0..entry_set.groups[group].entries.len() {
        let (entry, next) = (entry_set.entry(id(group, index)), known.len() as u32);
        let hash = |id: &u64| hasher.hash_one(entry_set.entry(*id));
        let slot = known.entry(hasher.hash_one(entry), |id| entry_set.entry(*id) == entry, hash);
        let (first_group, first) = place(*slot.or_insert(id(group, index)).get());
        let rank = entry_set.groups[first_group].ranks.get(first).copied().unwrap_or(next);
        entry_set.groups[group].ranks.push(rank);
    }
}
