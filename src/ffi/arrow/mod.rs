//! The Arrow layout, through the Arrow C data interface.

#[cfg(feature = "arrow")]
mod export;
#[cfg(feature = "arrow")]
pub(crate) mod foreign;
#[cfg(feature = "arrow")]
mod import;
#[cfg(feature = "arrow")]
mod lend;
#[cfg(feature = "arrow")]
mod lend_schema;
#[cfg(not(feature = "arrow"))]
mod missing;
#[cfg(feature = "arrow")]
pub(crate) mod producer;
mod structs;

pub(super) use import::{dependency, sample_ranges};
#[cfg(not(feature = "arrow"))]
use missing::{self as export, self as import};
pub use structs::{ArrowArray, ArrowArrayStream, ArrowSchema};

use super::args::{Out, required};
use super::decoder::cutdeck_decoder;
use super::error::cutdeck_error;
use super::guard::call_mut;
use super::reader::cutdeck_reader;
use super::writer::cutdeck_writer;

/// As cutdeck_write_records, for the Arrow layout. `batch` is a struct array of the columns, and `schema` describes
/// it. Both are borrowed: the caller still releases them. If a column's type is not compatible with the shuffle's,
/// the error names it. For CUTDECK_PARTITIONER_GIVEN, `partitions` has an id for each row of the batch; otherwise
/// it is NULL.
///
/// It writes the rows from `first_row` on. Pass 0 for a new batch. To go on after CUTDECK_NEED_MEMORY, pass the
/// same batch, with the last `first_row` plus `taken`. Any other value is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_write_arrow(
    writer: Option<&cutdeck_writer>,
    schema: Option<&ArrowSchema>,
    batch: Option<&ArrowArray>,
    partitions: *const u32,
    first_row: usize,
    taken: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let taken = Out::new(taken, "taken");
    call_mut(writer, error, |writer| {
        let (schema, batch) = (required(schema, "schema")?, required(batch, "batch")?);
        // SAFETY: the rules of the C data interface, and the header's for pointers.
        unsafe { import::write(writer.output(), schema, batch, partitions, first_row, taken) }
    })
}

/// As cutdeck_reader_next, for the Arrow layout. With CUTDECK_OK, `batch` is a struct array of the
/// shuffle's columns, which the caller releases at any time. Otherwise it is marked as released.
/// It has `max_rows` rows, or fewer at the end and where memory or the columns' types cannot hold so many.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_next_arrow(
    reader: Option<&cutdeck_reader>,
    max_rows: usize,
    batch: Option<&mut ArrowArray>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(batch, "batch");
    call_mut(reader, error, |reader| export::next_of_reader(reader, max_rows, out.required()?))
}

/// Fills `stream` with the batches of cutdeck_reader_next_arrow. The caller releases the stream and frees
/// the reader, in either order. After the stream has failed, cutdeck_reader_next_arrow gives the error in full.
/// A reader with host memory makes the stream return EAGAIN when it needs a grant or a spill.
/// One that has delivered all its rows is refused.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_arrow_stream(
    reader: Option<&cutdeck_reader>,
    max_rows: usize,
    stream: Option<&mut ArrowArrayStream>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(stream, "stream");
    call_mut(reader, error, |locked| {
        export::stream(required(reader, "reader")?, locked, max_rows, out.required()?)
    })
}

/// As cutdeck_decoder_next, but with batches like those of cutdeck_reader_next_arrow. None spans two blocks.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_decoder_next_arrow(
    decoder: Option<&cutdeck_decoder>,
    max_rows: usize,
    batch: Option<&mut ArrowArray>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(batch, "batch");
    call_mut(decoder, error, |decoder| export::next_of_decoder(decoder, max_rows, out.required()?))
}
