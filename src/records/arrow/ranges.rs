//! Range bounds from sampled rows.

use arrow_data::ArrayData;

use super::{Array, Shape, Shredder};
use crate::error::{Error, Result};
use crate::records::{BatchBuf, Callbacks, Dependency, Layout, Partitioner};

impl Dependency {
    /// As [`Self::sample_ranges`], for the Arrow layout. The samples are rows of the shuffle's schema.
    pub fn sample_arrow_ranges(&mut self, samples: &ArrayData) -> Result<()> {
        let shape = self.shape()?.clone();
        shape.check(samples.data_type())?;
        self.sample_array(&shape, &samples.into())
    }

    pub(crate) fn sample_array(&mut self, shape: &Shape, samples: &Array) -> Result<()> {
        self.partitioner = Partitioner::Range(Vec::new());
        self.check()?;
        let (mut shredder, mut keys) = (Shredder::default(), BatchBuf::new(Layout::KEYS));
        let table = shredder.shred(shape, samples, 0..samples.len, 1 << 31)?;
        let table = table.ok_or_else(|| Error::limit("the samples are past the limit of 2 GiB"))?;
        table.append_keys(&self.key, 0..table.rows, &mut keys)?;
        keys.count = table.rows;
        self.set_bounds(keys.view(), &Callbacks::default())
    }
}
