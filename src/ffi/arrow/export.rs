//! Hands batches and streams to a host.

use super::foreign::ForeignSchema;
use super::producer::{Producer, export};
use super::{ArrowArray, ArrowArrayStream};
use crate::error::Result;
use crate::ffi::error::status_of_next;
use crate::ffi::guard::{Object, free, run_on};
use crate::ffi::reader::cutdeck_reader;
use crate::layout::arrow::Built;
use crate::read::check_rows;
use crate::read::{Decoder, Next, Reader};

fn deliver(next: Next<Built>, out: &mut ArrowArray) -> i32 {
    let status = status_of_next(&next);
    if let Next::Records(batch) = next {
        *out = super::lend::export(batch);
    }
    status
}

pub(super) fn next_of_reader(
    reader: &mut Reader,
    rows: usize,
    out: &mut ArrowArray,
) -> Result<i32> {
    reader.next_for_export(rows).map(|next| deliver(next, out))
}

pub(super) fn next_of_decoder(
    decoder: &mut Decoder,
    rows: usize,
    out: &mut ArrowArray,
) -> Result<i32> {
    decoder.next_for_export(rows).map(|next| deliver(next, out))
}

struct Stream {
    /// It is `None` only while the stream is dropped.
    reader: Option<Box<cutdeck_reader>>,
    rows: usize,
}

impl Stream {
    fn with<T>(&self, work: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        let reader = self.reader.as_ref().expect("it is not being dropped");
        run_on(reader.shared(), |reader| reader.with(work))
    }
}

impl Producer for Stream {
    fn schema(&self) -> Result<ForeignSchema> {
        self.with(|reader| Ok(ForeignSchema::of(reader.shape()?)))
    }

    fn next(&mut self) -> Result<Next<Built>> {
        self.with(|reader| reader.next_for_export(self.rows))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        free(self.reader.take());
    }
}

pub(super) fn stream(
    shared: &cutdeck_reader,
    reader: &Reader,
    rows: usize,
    out: &mut ArrowArrayStream,
) -> Result<()> {
    reader.arrow_schema()?;
    reader.delivery.check_not_spent()?;
    check_rows(rows)?;
    *out = export(Stream { reader: Some(Box::new(shared.clone())), rows }).into_struct();
    Ok(())
}
