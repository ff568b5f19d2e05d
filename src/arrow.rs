//! The Arrow calls of writers, readers and decoders.

use std::sync::Arc;

use arrow_data::ArrayData;
use arrow_schema::Schema;

use crate::error::{Error, Result};
use crate::layout::arrow::{Array, Built, Shape, row_fingerprint};
use crate::read::{Decoder, Next, Reader};
use crate::write::{OutputWriter, Writer};

impl OutputWriter {
    /// As [`Self::write`], for the Arrow layout. `batch` is a struct of the columns, as
    /// `StructArray::from(record_batch).into_data()` gives.
    ///
    /// # Errors
    /// Those of [`Self::write`]. A column whose type does not match is named.
    pub fn write_arrow(&mut self, batch: &ArrayData, partitions: Option<&[u32]>) -> Result<usize> {
        self.shape()?.check(batch.data_type())?;
        self.write_array(&batch.into(), 0, partitions)
    }

    pub(crate) fn shape(&self) -> Result<Arc<Shape>> {
        self.schema.clone().ok_or_else(Error::not_arrow)
    }

    /// Writes the rows from `first` on, of a batch that has the shuffle's type. `partitions` has an id for every row of the batch.
    pub(crate) fn write_array(
        &mut self,
        batch: &Array,
        first: usize,
        partitions: Option<&[u32]>,
    ) -> Result<usize> {
        let (shape, layout) = (self.shape()?, self.layout());
        let fingerprint = |row: usize| {
            let partition = partitions.and_then(|ids| ids.get(row).copied());
            row_fingerprint(&shape, layout, batch, row, partition).unwrap_or_default()
        };
        if first > 0 && (first >= batch.len || !self.refused.stopped_at(first, fingerprint(first)))
        {
            return Err(Error::argument(format_args!(
                "first_row is {first}, but no write of this batch stopped there with NEED_MEMORY: give 0 to write a whole batch"
            )));
        }
        let taken = self.write_columns(batch, first, partitions)?;
        self.refused.note(first..batch.len, taken, fingerprint);
        Ok(taken)
    }
}

impl Writer {
    /// See [`OutputWriter::write_arrow`].
    ///
    /// # Errors
    /// Those of [`Self::write`]. A column whose type does not match is named.
    pub fn write_arrow(&mut self, batch: &ArrayData, partitions: Option<&[u32]>) -> Result<usize> {
        self.output().write_arrow(batch, partitions)
    }
}

macro_rules! arrow_methods {
    ($type:ty, $delivery:tt) => {
        impl $type {
            /// The next `rows` rows of the Arrow layout, as a struct of columns for `StructArray::from`.
            /// There are fewer at the end, and where memory or the columns' types cannot hold so many.
            ///
            /// # Errors
            /// Those of [`Self::next_batch`], and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the
            /// shuffle has another layout.
            pub fn next_arrow(&mut self, rows: usize) -> Result<Next<ArrayData>> {
                let shape = Arc::clone(self.$delivery.schema()?);
                self.$delivery.next_columns(rows, |batch| batch.into_data(&shape.root))
            }

            /// The same for a C host, whose strings need not be UTF-8.
            pub(crate) fn next_for_export(&mut self, rows: usize) -> Result<Next<Built>> {
                self.$delivery.next_columns(rows, Ok)
            }

            /// The schema of its batches, in the Arrow layout.
            ///
            /// # Errors
            /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the shuffle has another layout.
            pub fn arrow_schema(&self) -> Result<&Schema> {
                self.shape().map(|shape| &shape.schema)
            }

            pub(crate) fn shape(&self) -> Result<&Shape> {
                self.$delivery.schema().map(|shape| &**shape)
            }
        }
    };
}
arrow_methods!(Reader, delivery);
arrow_methods!(Decoder, 0);
