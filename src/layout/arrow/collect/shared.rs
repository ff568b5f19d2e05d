//! What a collector does for a shape with ids.

use std::sync::Arc;

use super::Collector;
use crate::codec::bytes::{malformed, require};
use crate::error::Result;
use crate::layout::arrow::array::fill;
use crate::layout::arrow::shared::Receiver;
use crate::layout::arrow::{Interner, Shredder, Table};
use crate::memory::Reservation;
use crate::model::KeyField;

impl Collector {
    /// Takes the body of a frame of entries.
    pub fn extend_entries(&mut self, piece: &[u8]) -> Result<()> {
        let wrong = || malformed("it was written with another schema");
        self.receiver.as_mut().ok_or_else(wrong)?.extend(piece, &self.allocator)
    }

    /// Call it before decoding a frame of rows. The frame's tag says whether they have ids.
    pub fn start_frame(&mut self, has_ids: bool) -> Result<()> {
        require(!has_ids || self.shape.has_ids(), "it was written with another schema")?;
        self.untranslated.clear();
        self.untranslated
            .extend(self.shape.shared.iter().map(|field| self.streams[field.ids].len()));
        if self.shape.has_ids() && !has_ids {
            self.by_value =
                Some(Box::new(Self::new(self.shape.by_value()?, &self.allocator.budget)));
        }
        Ok(())
    }

    /// Call it after every frame, with its number of rows. Returns the memory of the entries that preceded them.
    #[inline]
    pub fn end_frame(&mut self, rows: usize, memory: &mut Reservation) -> Result<usize> {
        let Some(receiver) = &mut self.receiver else { return Ok(0) };
        if rows == 0 {
            return receiver.reserve(memory).map(|()| 0);
        }
        let new = receiver.read_message(&self.allocator, memory)?;
        match self.by_value.take() {
            Some(mut frame) => self.give_ids(&mut frame, memory)?,
            None => self.translate()?,
        }
        Ok(new)
    }

    pub fn end_segment(&mut self) {
        let rows = self.delivered + self.rows as u64;
        self.receiver.iter_mut().for_each(|receiver| receiver.end_segment(rows));
    }

    fn translate(&mut self) -> Result<()> {
        let receiver = self.receiver.as_ref().expect("its shape has ids");
        for (at, (field, start)) in self.shape.shared.iter().zip(&mut self.untranslated).enumerate()
        {
            let ids = &mut self.streams[field.ids];
            let start = std::mem::replace(start, ids.len());
            receiver.translate(at, ids.written_since(start).as_chunks_mut().0)?;
        }
        Ok(())
    }

    /// Converts a frame that cutdeck 1.0 stored without ids, by assembling it and shredding it again.
    fn give_ids(&mut self, frame: &mut Self, memory: &mut Reservation) -> Result<()> {
        let shape = Arc::clone(&self.shape);
        while frame.rows > 0 {
            let (batch, mut shredder) =
                (frame.take_batch(frame.rows, memory)?, Shredder::default());
            let (array, mut interner) = (batch.as_array(&shape.root), Interner::new(&shape, None));
            interner.lenient = true;
            let sharing = Some((&mut interner, &mut *memory));
            let table = shredder.shred(&shape, &array, 0..batch.len, usize::MAX / 4, sharing)?;
            let table = table.ok_or_else(|| malformed("its rows are too long"))?;
            for (queue, bytes) in self.streams.iter_mut().zip(&table.streams) {
                queue.extend(bytes, &self.allocator)?;
            }
            self.rows += batch.len;
            memory.lower_floor(interner.reserved());
            let receiver = self.receiver.as_mut().expect("its shape has ids");
            for (field, mut entry_set) in interner.entry_sets.into_iter().enumerate() {
                let entries = entry_set.groups.swap_remove(0).entries;
                if entries.len() > 0 {
                    receiver.add_dictionary(field, 0, entries, memory)?;
                }
            }
            self.translate()?;
        }
        Ok(())
    }

    /// See [`Receiver::start_sort`].
    pub fn start_sort(
        &mut self,
        key: &[KeyField],
        ranged: bool,
        memory: &mut Reservation,
    ) -> Result<()> {
        self.receiver.as_mut().map_or(Ok(()), |receiver| receiver.start_sort(key, ranged, memory))
    }

    /// See [`Receiver::merge_orders`].
    pub fn merge_orders(&mut self, only_groups: bool) -> Result<bool> {
        self.receiver.as_mut().map_or(Ok(false), |receiver| receiver.merge_orders(only_groups))
    }
}

impl Receiver {
    /// The bytes of entries that must be copied when the table's rows go to a sorter: into keys, and inline.
    pub(super) fn copied_bytes(&self, table: &Table) -> usize {
        let field = |field: usize| {
            let copies = |id| {
                usize::from(self.is_key_by_value(field)) + usize::from(!self.is_pinned(field, id))
            };
            let ids = table.ids(field).filter(|id| *id != 0);
            ids.map(|id| copies(id) * self.entry_sets[field].entry(id).len()).sum::<usize>()
        };
        (0..self.entry_sets.len()).map(field).sum()
    }

    /// Copies into their rows the entries that are not pinned, since those are freed before the sort ends.
    /// Returns the index and the new content of each stream that this changes.
    pub(super) fn take_unpinned(&self, table: &Table) -> Vec<(usize, Vec<u8>)> {
        let mut changed = Vec::new();
        for (at, field) in table.shape.shared.iter().enumerate() {
            let stays = |id: u64| id != 0 && self.is_pinned(at, id);
            if table.ids(at).all(|id| id == 0 || stays(id)) {
                continue;
            }
            let held = table.ids(at).enumerate();
            let held: Vec<_> = held
                .map(|(item, id)| if stays(id) { &[] } else { table.entry(at, item) })
                .collect();
            let (mut ids, mut lengths) = (vec![0; 8 * held.len()], vec![0; 4 * held.len()]);
            fill(&mut ids, 8, table.ids(at).map(|id| if stays(id) { id } else { 0 }));
            fill(&mut lengths, 4, held.iter().map(|entry| entry.len() as u64));
            let counts = table.shape.levels[field.level].counts;
            changed.extend([(field.ids, ids), (counts, lengths), (field.bytes, held.concat())]);
        }
        changed
    }
}
