//! Range bounds from sampled rows.

use std::ops::Range;

use arrow_data::ArrayData;

use super::shared::{Entries, merge};
use super::{Array, Interner, Shape, Shredder, Table};
use crate::error::{Error, Result};
use crate::memory::{Budget, Reservation};
use crate::model::{BatchBuf, Callbacks, Dependency, Layout, Partitioner};

/// Shreds samples. They belong to no task, so it has a budget of its own, with no limit.
struct Sampler<'a> {
    shape: &'a Shape,
    shredder: Shredder,
    interner: Interner,
    memory: Reservation,
}

impl<'a> Sampler<'a> {
    fn new(shape: &'a Shape) -> Self {
        let memory = Reservation::new(&Budget::new(usize::MAX / 4, false), false);
        Self { shape, shredder: Shredder::default(), interner: Interner::new(shape, None), memory }
    }

    fn shred<'s>(&'s mut self, batch: &'s Array<'s>, rows: Range<usize>) -> Result<Table<'s>> {
        let sharing = Some((&mut self.interner, &mut self.memory));
        let table = self.shredder.shred(self.shape, batch, rows, 1 << 31, sharing)?;
        table.ok_or_else(|| Error::limit("the samples are past the limit of 2 GiB"))
    }
}

impl Dependency {
    /// As [`Self::sample_ranges`], for the Arrow layout. The samples are rows of the shuffle's schema.
    /// An ordered dictionary in the key is split in the order that the samples' dictionary has.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the samples do not match the schema, or the
    /// dependency's parts conflict.
    pub fn sample_arrow_ranges(&mut self, samples: &ArrayData) -> Result<()> {
        self.shape()?.check(samples.data_type())?;
        self.sample_array(&samples.into())
    }

    pub(crate) fn sample_array(&mut self, samples: &Array) -> Result<()> {
        self.partitioner = Partitioner::Range(Vec::new());
        self.check()?;
        self.set_range_orders(Vec::new())?;
        self.add_key_orders(samples)?;
        let (shape, mut keys) = (self.shape()?.clone(), BatchBuf::new(Layout::KEYS));
        let mut sampler = Sampler::new(&shape);
        sampler.shred(samples, 0..samples.len)?.append_keys(
            &self.key,
            0..samples.len,
            &mut keys,
        )?;
        keys.count = samples.len;
        self.set_bounds(keys.view(), &Callbacks::default())
    }

    /// Gives `take` the key of each of `rows`, as range bounds hold it.
    pub(crate) fn keys_of_rows(
        &self,
        batch: &Array,
        rows: impl Iterator<Item = usize>,
        mut take: impl FnMut(&[u8]),
    ) -> Result<()> {
        let (mut sampler, mut keys) = (Sampler::new(self.shape()?), BatchBuf::new(Layout::KEYS));
        for row in rows {
            keys.clear();
            sampler.shred(batch, row..row + 1)?.append_keys(&self.key, 0..1, &mut keys)?;
            keys.count = 1;
            take(keys.view().keys.get(0));
        }
        Ok(())
    }

    /// Merges the ordered dictionaries in a batch's key into the orders by which ranges are split. Says
    /// whether that changed them. If so, the keys and bounds made so far must be made again.
    pub(crate) fn add_key_orders(&mut self, batch: &Array) -> Result<bool> {
        let shape = self.shape()?.clone();
        let in_key = |column: usize| self.key.iter().any(|key| key.position as usize == column);
        let fields = shape.shared.iter().enumerate();
        let fields: Vec<_> =
            fields.filter(|(_, field)| field.ordered && in_key(field.column)).collect();
        if fields.is_empty() {
            return Ok(false);
        }
        let mut sampler = Sampler::new(&shape);
        sampler.shred(batch, 0..0)?;
        let (mut orders, mut changed) = (Vec::new(), false);
        for (at, field) in fields {
            let known: Entries = field.range_order.iter().flatten().map(Vec::as_slice).collect();
            let both = [&known, &sampler.interner.entry_sets[at].groups[0].entries];
            let merged =
                merge(field, &both, true).ok_or_else(|| field.contradiction())?.group.entries;
            changed |= field.range_order.is_none() || merged != known;
            orders.push((at, merged.iter().map(<[u8]>::to_vec).collect()));
        }
        if changed {
            self.set_range_orders(orders)?;
        }
        Ok(changed)
    }
}
