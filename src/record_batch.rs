//! The Arrow layout in terms of arrow-rs's `RecordBatch`. It is a feature of its own because arrow-array
//! takes long to compile, and hosts in other languages have no use for it.

use std::sync::Arc;

use arrow_array::{
    Array, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader, StructArray,
};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, Schema};

use crate::error::{Error, Result};
use crate::model::Dependency;
use crate::read::{Decoder, Next, Reader};
use crate::write::{OutputWriter, Writer};

fn columns_of(batch: &RecordBatch) -> ArrayData {
    StructArray::from(batch.clone()).into_data()
}

fn record_batch(next: Next<ArrayData>, schema: &Schema) -> Next<RecordBatch> {
    next.map(|data| {
        // The count keeps the rows of a batch that has no columns.
        let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
        let columns = StructArray::from(data).into_parts().1;
        RecordBatch::try_new_with_options(Arc::new(schema.clone()), columns, &options)
            .expect("a delivered batch has the shuffle's schema")
    })
}

impl Dependency {
    /// As [`Self::sample_arrow_ranges`], for a `RecordBatch`.
    ///
    /// # Errors
    /// Those of [`Self::sample_arrow_ranges`].
    pub fn sample_record_batch(&mut self, samples: &RecordBatch) -> Result<()> {
        self.sample_arrow_ranges(&columns_of(samples))
    }
}

impl Writer {
    /// Writes a batch, with each row's partition if the partitioner is `Given`, and returns how many rows it took.
    ///
    /// ```
    /// use cutdeck::arrow_array::{RecordBatch, record_batch};
    /// use cutdeck::*;
    ///
    /// let cards = record_batch!(("rank", Int32, [7, 12, 3]), ("suit", Utf8, ["♠", "♥", "♦"]))?;
    /// let dependency = Dependency::arrow(1, &cards.schema())?
    ///     .with_partitioner(Partitioner::Hash)
    ///     .with_key([KeyField::column(0).descending()])
    ///     .with_ordering(KeyOrdering::Fields);
    /// let (manager, task) = (Manager::new(&Options::new())?, TaskOptions::default());
    /// let handle = manager.register_shuffle(0, 1, dependency)?;
    ///
    /// let mut writer = manager.get_writer(&handle, 0, 0, &task)?;
    /// writer.write_record_batch(&cards, None)?;
    /// manager.commit_map_status(writer.commit()?)?;
    ///
    /// let reader = manager.open_reader(&handle, 0..ALL_MAPS, 0..1, &task)?;
    /// let batches: Vec<RecordBatch> = reader.into_record_batches(8192)?.collect::<Result<_, _>>()?;
    /// let sorted = record_batch!(("rank", Int32, [12, 7, 3]), ("suit", Utf8, ["♥", "♠", "♦"]))?;
    /// assert_eq!(batches, [sorted]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Self::write_arrow`].
    pub fn write_record_batch(
        &mut self,
        batch: &RecordBatch,
        partitions: Option<&[u32]>,
    ) -> Result<usize> {
        self.write_arrow(&columns_of(batch), partitions)
    }
}

impl OutputWriter {
    /// As [`Writer::write_record_batch`].
    ///
    /// # Errors
    /// Those of [`Self::write_arrow`].
    pub fn write_record_batch(
        &mut self,
        batch: &RecordBatch,
        partitions: Option<&[u32]>,
    ) -> Result<usize> {
        self.write_arrow(&columns_of(batch), partitions)
    }
}

impl Reader {
    /// The next `rows` rows. There are fewer at the end, and where memory or the columns' types cannot hold so many.
    ///
    /// # Errors
    /// Those of [`Self::next_arrow`].
    pub fn next_record_batch(&mut self, rows: usize) -> Result<Next<RecordBatch>> {
        Ok(record_batch(self.next_arrow(rows)?, self.arrow_schema()?))
    }

    /// The batches of [`Self::next_record_batch`], as an iterator that ends after its first error. That is an
    /// [`ArrowError::ExternalError`] of an [`Error`]. An iterator cannot pause, so a reader that asks for
    /// host memory, or would call its waker, gives one too.
    ///
    /// # Errors
    /// If the shuffle has another layout.
    pub fn into_record_batches(self, rows: usize) -> Result<impl RecordBatchReader + Send> {
        let schema = Arc::new(self.arrow_schema()?.clone());
        let mut open = Some(self);
        let batches = std::iter::from_fn(move || {
            let mut reader = open.take()?;
            let failure = match reader.next_record_batch(rows) {
                Ok(Next::Records(batch)) => {
                    open = Some(reader);
                    return Some(Ok(batch));
                }
                Ok(Next::End) => return None,
                Ok(_) => Error::state(
                    "a reader with host memory or a waker must be read by next_record_batch",
                ),
                Err(failure) => failure,
            };
            Some(Err(ArrowError::ExternalError(Box::new(failure))))
        });
        Ok(RecordBatchIterator::new(batches, schema))
    }
}

impl Decoder {
    /// As [`Reader::next_record_batch`].
    ///
    /// # Errors
    /// Those of [`Self::next_arrow`].
    pub fn next_record_batch(&mut self, rows: usize) -> Result<Next<RecordBatch>> {
        Ok(record_batch(self.next_arrow(rows)?, self.arrow_schema()?))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int8Type;
    use arrow_array::{ArrayRef, DictionaryArray, ListArray, StringViewArray};

    use super::*;
    use crate::{ALL_MAPS, ErrorKind, KeyField, Manager, Options, OutputFiles, TaskOptions};

    fn mixed() -> RecordBatch {
        let lists =
            ListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1)]), None, Some([None])]);
        let columns: [(_, ArrayRef); 3] = [
            ("view", Arc::new(StringViewArray::from(vec!["a", "b, which is not inlined", "c"]))),
            ("list", Arc::new(lists)),
            ("dictionary", Arc::new(DictionaryArray::<Int8Type>::from_iter(["x", "y", "x"]))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let schema = Schema::clone(&batch.schema())
            .with_metadata([("about".to_owned(), "cards".to_owned())]);
        batch.with_schema(Arc::new(schema)).unwrap()
    }

    #[test]
    fn a_decoder_gives_back_slices_metadata_and_rows_without_columns() {
        let manager = Manager::new(&Options::new()).unwrap();
        for batch in [mixed(), mixed().slice(1, 2), mixed().project(&[]).unwrap()] {
            let dir = tempfile::tempdir().unwrap();
            let files = OutputFiles::new(dir.path().join("data"), dir.path().join("spill"));
            let dependency = Dependency::arrow(1, &batch.schema()).unwrap();
            let mut writer =
                manager.open_output_writer(&dependency, files, &TaskOptions::default()).unwrap();
            writer.write_record_batch(&batch, Some(&vec![0; batch.num_rows()])).unwrap();
            writer.finish().unwrap();
            let block = std::fs::read(dir.path().join("data")).unwrap();
            let mut decoder = manager.open_decoder(&dependency).unwrap();
            decoder.expect(0..1, None).unwrap();
            assert_eq!(decoder.feed(&block).unwrap(), block.len());
            decoder.end_block().unwrap();
            assert_eq!(decoder.next_record_batch(9).unwrap(), Next::Records(batch));
        }
    }

    #[test]
    fn an_iterator_reads_a_range_and_ends_after_an_error() {
        let (batch, task) = (mixed(), TaskOptions::default());
        let mut dependency =
            Dependency::arrow(2, &batch.schema()).unwrap().with_key([KeyField::column(0)]);
        dependency.sample_record_batch(&batch.slice(0, 1)).unwrap();
        let manager = Manager::new(&Options::new()).unwrap();
        let handle = manager.register_shuffle(0, 1, dependency).unwrap();
        let mut writer = manager.get_writer(&handle, 0, 0, &task).unwrap();
        writer.write_record_batch(&batch, None).unwrap();
        manager.commit_map_status(writer.commit().unwrap()).unwrap();
        let open = || manager.open_reader(&handle, 0..ALL_MAPS, 1..2, &task).unwrap();
        let found: Vec<_> = open().into_record_batches(1).unwrap().map(Result::unwrap).collect();
        assert_eq!(found, [batch.slice(1, 1), batch.slice(2, 1)]);

        let mut lost = open().into_record_batches(1).unwrap();
        manager.unregister_shuffle(&handle).unwrap();
        let Some(Err(ArrowError::ExternalError(cause))) = lost.next() else {
            panic!("it read a removed block")
        };
        assert_eq!(cause.downcast_ref::<Error>().unwrap().kind(), ErrorKind::FetchFailed);
        assert!(lost.next().is_none());
    }
}
