//! Readers.

use std::sync::Arc;

use super::args::Out;
use super::batch::{self, cutdeck_batch, cutdeck_buffers};
use super::bytes::{cutdeck_bytes, parse_handle, view};
use super::callbacks::{cutdeck_task_options, task_options};
use super::error::cutdeck_error;
use super::figures::copy_figures;
use super::guard::{Exclusive, Shared, call_mut, call_on, free, object, or};
use super::manager::cutdeck_manager;
use super::net::WakerSlot;
use crate::read::Reader;
use crate::task::{Canceller, TaskControl};
use crate::tracker::BlockList;

/// Delivers one reduce task's records. Any thread may call it; calls run one at a time.
#[derive(Clone)]
pub struct cutdeck_reader(Arc<Shared<Exclusive<Reader>>>, Canceller, pub(super) Arc<WakerSlot>);
object!(cutdeck_reader, "reader", Exclusive<Reader>);

impl From<Reader> for cutdeck_reader {
    fn from(reader: Reader) -> Self {
        let canceller = reader.canceller();
        Self(Arc::new(Exclusive::shared(reader)), canceller, Arc::default())
    }
}

/// On the driver: opens a reader of the partitions [start_partition, end_partition) of the maps
/// [start_map, end_map). It sees exactly one attempt of each map. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_open_reader(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    start_map: u32,
    end_map: u32,
    start_partition: u32,
    end_partition: u32,
    options: *const cutdeck_task_options,
    reader: Option<&mut *mut cutdeck_reader>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(reader, "reader");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rules for structs, and for pointers and lengths.
        let (handle, options) =
            (unsafe { parse_handle(handle) }?, unsafe { task_options(options) }?);
        out.create(|| {
            Ok(manager
                .open_reader(&handle, start_map..end_map, start_partition..end_partition, &options)?
                .into())
        })
    })
}

/// In any process: opens a reader of the blocks that cutdeck_plan_read listed. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_open_block_reader(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    blocks: Option<&cutdeck_bytes>,
    options: *const cutdeck_task_options,
    reader: Option<&mut *mut cutdeck_reader>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(reader, "reader");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rules for structs, and for pointers and lengths.
        let (handle, options) =
            (unsafe { parse_handle(handle) }?, unsafe { task_options(options) }?);
        // SAFETY: the header's rule for pointers and lengths.
        let blocks = BlockList::from_bytes(unsafe { view(blocks, "blocks") }?)?;
        out.create(|| Ok(manager.open_block_reader(&handle, blocks, &options)?.into()))
    })
}

/// Points `batch` at the next records, which stay valid until the reader's next _next, _fill or _free.
/// They may be unaligned. It blocks on the disk and the network; a reader that sorts reads everything in its first call.
///
/// Returns CUTDECK_OK with at least one record, CUTDECK_DONE, with host memory CUTDECK_NEED_MEMORY,
/// or with a waker CUTDECK_WOULD_BLOCK.
/// A failure can come after records were delivered: only CUTDECK_DONE shows that the result is whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_reader_next(
    reader: Option<&cutdeck_reader>,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(reader, error, |reader| unsafe { batch::next(batch, || reader.next_batch()) })
}

/// As cutdeck_reader_next, but copies as many records as fit into the caller's buffers, and points
/// `batch` at those. If not even one fits, it returns CUTDECK_NEED_ROOM with that record's sizes in
/// keys_len and values_len.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_reader_fill(
    reader: Option<&cutdeck_reader>,
    buffers: *const cutdeck_buffers,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(reader, error, |reader| unsafe {
        batch::fill(reader.layout(), buffers, batch, |buffers| reader.fill(buffers))
    })
}

/// As cutdeck_writer_cancel.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_cancel(reader: Option<&cutdeck_reader>) {
    or((), || reader.into_iter().for_each(|reader| reader.1.cancel()));
}

/// As cutdeck_writer_memory.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_memory(
    reader: Option<&cutdeck_reader>,
    needed: Option<&mut usize>,
    reserved: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(reader, error, |reader| {
        Out::new(needed, "needed").set(reader.memory_needed());
        Out::new(reserved, "reserved").set(reader.memory_reserved());
        Ok(())
    })
}

/// As cutdeck_writer_grant.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_grant(
    reader: Option<&cutdeck_reader>,
    bytes: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(reader, error, |reader| reader.grant_memory(bytes))
}

/// As cutdeck_writer_spill. The batch last delivered stays valid. Once the reader is merging its spills, the
/// buffers of that merge cannot be freed.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_spill(
    reader: Option<&cutdeck_reader>,
    freed: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(freed, "freed");
    call_mut(reader, error, |reader| reader.spill().map(|bytes| out.set(bytes)))
}

/// As cutdeck_writer_figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_reader_figures(
    reader: Option<&cutdeck_reader>,
    figures: *mut u64,
    count: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for pointers and lengths.
    call_mut(reader, error, |reader| unsafe { copy_figures(reader.figures(), figures, count) })
}

/// Frees a reader, at any point.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_reader_free(reader: Option<Box<cutdeck_reader>>) {
    free(reader);
}
