//! Sorters.

use std::ffi::c_char;
use std::path::Path;

use super::args::{Out, read_struct, slice, text};
use super::batch::{self, cutdeck_batch, cutdeck_buffers};
use super::callbacks::{cutdeck_task_options, task_options};
use super::decoder::CUTDECK_UNKNOWN_LENGTH;
use super::dependency::{cutdeck_dependency, parse_dependency};
use super::error::{CUTDECK_NEED_MEMORY, CUTDECK_OK, cutdeck_error};
use super::figures::copy_figures;
use super::guard::{Exclusive, Shared, call_mut, call_on, free, object, or};
use super::manager::cutdeck_manager;
use crate::error::Error;
use crate::read::Sorter;
use crate::task::{Canceller, TaskControl};

/// Sorts records that the host has, and blocks that it fetches itself. Write records and feed blocks, call _finish,
/// and call _next until CUTDECK_DONE. The records come in one sorted sequence, combined if there is an aggregator,
/// with equal keys in order of arrival. It spills when it must. Any thread may call it; calls run one at a time.
pub struct cutdeck_sorter(Shared<Exclusive<Sorter>>, Canceller);
object!(cutdeck_sorter, "sorter", Exclusive<Sorter>);

fn status(done: bool) -> i32 {
    if done { CUTDECK_OK } else { CUTDECK_NEED_MEMORY }
}

/// Opens a sorter. The dependency has the bytes or rows layout, and an ordering or an aggregator. Blocks must have
/// been written with the same layout and this manager's encryption key; their key fields may differ. `options` may
/// be NULL.
///
/// `spill_path` must not exist, or be an empty file. It is used only if the sorter spills, and unlinked as soon as
/// it is open. If its length is 0, spills go to the manager's directories.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_open_sorter(
    manager: Option<&cutdeck_manager>,
    dependency: *const cutdeck_dependency,
    spill_path: *const c_char,
    spill_path_len: usize,
    options: *const cutdeck_task_options,
    sorter: Option<&mut *mut cutdeck_sorter>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(sorter, "sorter");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rules for structs and text.
        let (dependency, spill, options) = unsafe {
            let spill = text(spill_path, spill_path_len, "spill_path")?;
            (parse_dependency(dependency)?, spill, task_options(options)?)
        };
        out.create(|| {
            let spill = (!spill.is_empty()).then(|| Path::new(spill));
            let sorter = manager.open_sorter(&dependency, spill, &options)?;
            let canceller = sorter.canceller();
            Ok(cutdeck_sorter(Exclusive::shared(sorter), canceller))
        })
    })
}

/// As cutdeck_write_records. It is refused while a block is open, and the batch's `partitions` must be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_sorter_write(
    sorter: Option<&cutdeck_sorter>,
    batch: *const cutdeck_batch,
    taken: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(taken, "taken");
    call_mut(sorter, error, |sorter| {
        // SAFETY: the header's rule for structs.
        let (batch, ids) = unsafe { read_struct(batch, "batch")?.records(sorter.input_layout()) }?;
        if ids.is_some() {
            return Err(Error::argument("partition ids were given, but a sorter sorts all as one"));
        }
        let taken = sorter.write(batch)?;
        out.set(taken);
        Ok(status(taken == batch.count))
    })
}

/// Starts a block, as cutdeck_decoder_expect does.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_expect(
    sorter: Option<&cutdeck_sorter>,
    start_partition: u32,
    end_partition: u32,
    length: u64,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let length = (length != CUTDECK_UNKNOWN_LENGTH).then_some(length);
    call_mut(sorter, error, |sorter| sorter.expect(start_partition..end_partition, length))
}

/// Takes more of the block. `taken`, which may be NULL, gets the number of bytes taken. That is all of them,
/// except with CUTDECK_NEED_MEMORY: then grant memory or ask for a spill, and feed the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_sorter_feed(
    sorter: Option<&cutdeck_sorter>,
    data: *const u8,
    len: usize,
    taken: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(taken, "taken");
    call_mut(sorter, error, |sorter| {
        // SAFETY: the header's rule for pointers and lengths.
        let taken = sorter.feed(unsafe { slice(data, len, "data") }?)?;
        out.set(taken);
        Ok(status(taken == len))
    })
}

/// Ends the block. After CUTDECK_NEED_MEMORY, grant memory or ask for a spill, and call it again. A block that is
/// cut or damaged gives CUTDECK_CORRUPT, here or while it is fed. The whole sorter then fails, since it cannot take
/// back the records that it already has from that block.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_end_block(
    sorter: Option<&cutdeck_sorter>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(sorter, error, |sorter| sorter.end_block().map(status))
}

/// Ends the input, and sorts it. It is refused while a block is open, or while the rest of a batch that gave
/// CUTDECK_NEED_MEMORY is unwritten. It may block on the disk, and never asks for memory.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_finish(
    sorter: Option<&cutdeck_sorter>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(sorter, error, Sorter::finish)
}

/// As cutdeck_reader_next, once the sorter is finished. By CUTDECK_DONE it has freed its memory and spills.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_sorter_next(
    sorter: Option<&cutdeck_sorter>,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(sorter, error, |sorter| unsafe { batch::next(batch, || sorter.next_batch()) })
}

/// As cutdeck_sorter_next, but into the caller's buffers, like cutdeck_reader_fill.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_sorter_fill(
    sorter: Option<&cutdeck_sorter>,
    buffers: *const cutdeck_buffers,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(sorter, error, |sorter| unsafe {
        batch::fill(sorter.layout(), buffers, batch, |buffers| sorter.fill(buffers))
    })
}

/// As cutdeck_writer_cancel.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_cancel(sorter: Option<&cutdeck_sorter>) {
    or((), || sorter.into_iter().for_each(|sorter| sorter.1.cancel()));
}

/// As cutdeck_writer_memory.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_memory(
    sorter: Option<&cutdeck_sorter>,
    needed: Option<&mut usize>,
    reserved: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(sorter, error, |sorter| {
        Out::new(needed, "needed").set(sorter.memory_needed());
        Out::new(reserved, "reserved").set(sorter.memory_reserved());
        Ok(())
    })
}

/// As cutdeck_writer_grant.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_grant(
    sorter: Option<&cutdeck_sorter>,
    bytes: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(sorter, error, |sorter| sorter.grant_memory(bytes))
}

/// As cutdeck_reader_spill.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_spill(
    sorter: Option<&cutdeck_sorter>,
    freed: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(freed, "freed");
    call_mut(sorter, error, |sorter| sorter.spill().map(|bytes| out.set(bytes)))
}

/// As cutdeck_writer_figures. The time in its calls is CUTDECK_FIGURE_READ_NANOS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_sorter_figures(
    sorter: Option<&cutdeck_sorter>,
    figures: *mut u64,
    count: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for pointers and lengths.
    call_mut(sorter, error, |sorter| unsafe { copy_figures(sorter.figures(), figures, count) })
}

/// Frees a sorter, at any point.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_sorter_free(sorter: Option<Box<cutdeck_sorter>>) {
    free(sorter);
}
