//! Writers: those that commit a map attempt, and those that fill files that the host names.

use std::ffi::c_char;

use super::args::{Out, SizePrefixed, flags, read_struct, slice_mut, text};
use super::batch::cutdeck_batch;
use super::bytes::{cutdeck_bytes, parse_handle};
use super::callbacks::{cutdeck_task_options, task_options};
use super::dependency::{cutdeck_dependency, parse_dependency};
use super::error::{CUTDECK_NEED_MEMORY, CUTDECK_OK, cutdeck_error};
use super::figures::copy_figures;
use super::guard::{Exclusive, Shared, call_mut, call_on, free, object, or};
use super::manager::cutdeck_manager;
use crate::error::Error;
use crate::manager::OutputFiles;
use crate::task::{Canceller, TaskControl};
use crate::write::{OutputWriter, Writer};

/// Output flag: compute Spark's order-independent row checksum of the values.
pub const CUTDECK_OUTPUT_ROW_CHECKSUM: u32 = 1;

pub(super) enum AnyWriter {
    Map(Writer),
    Output(OutputWriter),
}

impl AnyWriter {
    pub fn output(&mut self) -> &mut OutputWriter {
        match self {
            Self::Map(writer) => writer.output(),
            Self::Output(output) => output,
        }
    }
}

/// Writes one map task's records. Any thread may call it; calls run one at a time.
pub struct cutdeck_writer(Shared<Exclusive<AnyWriter>>, Canceller);
object!(cutdeck_writer, "writer", Exclusive<AnyWriter>);

impl From<AnyWriter> for cutdeck_writer {
    fn from(mut writer: AnyWriter) -> Self {
        let canceller = writer.output().canceller();
        Self(Exclusive::shared(writer), canceller)
    }
}

/// The files of an output writer. Each must not exist yet, or be empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_output_files {
    pub struct_size: usize,
    /// Receives the output, during cutdeck_writer_finish.
    pub data_path: *const c_char,
    pub data_path_len: usize,
    /// Used if the writer spills, and unlinked as soon as it is open.
    pub spill_path: *const c_char,
    pub spill_path_len: usize,
    /// The map's place in its stage, on which round-robin placement depends.
    pub map_index: u32,
    /// CUTDECK_OUTPUT_ flags.
    pub flags: u32,
}

// SAFETY: plain numbers and raw pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_output_files {}

/// Opens a writer for one attempt of a map, in any process. `map_index` is the map's place in its
/// stage; `map_id` names the attempt, and is unique in the shuffle. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_get_writer(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    map_index: u32,
    map_id: u64,
    options: *const cutdeck_task_options,
    writer: Option<&mut *mut cutdeck_writer>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(writer, "writer");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rules for structs, and for pointers and lengths.
        let (handle, options) =
            (unsafe { parse_handle(handle) }?, unsafe { task_options(options) }?);
        out.create(|| {
            Ok(AnyWriter::Map(manager.get_writer(&handle, map_index, map_id, &options)?).into())
        })
    })
}

/// Opens a writer of files that the host names and commits, as Spark does. Nothing is registered.
/// It ends with cutdeck_writer_finish. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_open_output_writer(
    manager: Option<&cutdeck_manager>,
    dependency: *const cutdeck_dependency,
    files: *const cutdeck_output_files,
    options: *const cutdeck_task_options,
    writer: Option<&mut *mut cutdeck_writer>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(writer, "writer");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rules for structs and text.
        let (dependency, files, options) = unsafe {
            let given = read_struct(files, "files")?;
            let data = text(given.data_path, given.data_path_len, "data_path")?.into();
            let spill = text(given.spill_path, given.spill_path_len, "spill_path")?.into();
            let [row_checksum] = flags(given.flags, "the files' flags")?;
            let files = OutputFiles { data, spill, map_index: given.map_index, row_checksum };
            (parse_dependency(dependency)?, files, task_options(options)?)
        };
        out.create(|| {
            Ok(AnyWriter::Output(manager.open_output_writer(&dependency, files, &options)?).into())
        })
    })
}

/// Copies in a batch of records. It may spill, and so block on the disk.
///
/// A batch that is rejected for its content or size writes nothing, and the writer goes on. After any
/// other failure the writer has dropped its records and files, and gives that error again.
///
/// `taken`, which may be NULL, gets the number of records taken. That is all of them, except with
/// CUTDECK_NEED_MEMORY: then grant memory or ask for a spill, and write the rest. Until then, a commit or
/// finish gives CUTDECK_INVALID_STATE and leaves the writer open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_write_records(
    writer: Option<&cutdeck_writer>,
    batch: *const cutdeck_batch,
    taken: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(taken, "taken");
    call_mut(writer, error, |writer| {
        let output = writer.output();
        output.layout().check_records()?;
        // SAFETY: the header's rule for structs.
        let (batch, partitions) = unsafe { read_struct(batch, "batch")?.records(output.layout()) }?;
        let taken = output.write(batch, partitions)?;
        out.set(taken);
        Ok(if taken < batch.count { CUTDECK_NEED_MEMORY } else { CUTDECK_OK })
    })
}

/// Publishes the output of a writer from cutdeck_get_writer, and fills `status` for cutdeck_commit_map_status. If
/// this map id was committed before, the earlier output is kept, and the status describes that. It blocks on the
/// disk, and never asks for memory. The writer must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_commit(
    writer: Option<&cutdeck_writer>,
    status: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(status, "status");
    call_mut(writer, error, |writer| {
        let AnyWriter::Map(writer) = writer else {
            return Err(Error::state("an output writer ends with cutdeck_writer_finish"));
        };
        let out = out.required()?;
        *out = writer.commit()?.to_bytes().into();
        Ok(())
    })
}

/// Writes the data file of a writer from cutdeck_open_output_writer. `lengths` gets each partition's
/// stored size, and `count` must be the number of partitions. `checksums` gets Spark's checksum of each;
/// it may be NULL, and must be if checksums are off. `row_checksum`, which may be NULL, gets Spark's row
/// checksum, or 0 if that was not asked for. It blocks on the disk. The writer must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_writer_finish(
    writer: Option<&cutdeck_writer>,
    lengths: *mut u64,
    checksums: *mut u64,
    count: usize,
    row_checksum: Option<&mut u64>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let row_checksum = Out::new(row_checksum, "row_checksum");
    call_mut(writer, error, |writer| {
        let AnyWriter::Output(output) = writer else {
            return Err(Error::state("a map's writer ends with cutdeck_writer_commit"));
        };
        if count != output.partitions() as usize {
            return Err(Error::argument(format_args!(
                "count is {count}, but there are {} partitions",
                output.partitions()
            )));
        }
        if !checksums.is_null() && !output.has_checksums() {
            return Err(Error::argument("checksums must be NULL, since they are turned off"));
        }
        let checksum_count = if checksums.is_null() { 0 } else { count };
        // SAFETY: the header's rule for pointers and lengths.
        let (lengths, checksums) = unsafe {
            (
                slice_mut(lengths, count, "lengths")?,
                slice_mut(checksums, checksum_count, "checksums")?,
            )
        };
        let summary = output.finish()?;
        lengths.copy_from_slice(&summary.lengths);
        checksums
            .iter_mut()
            .zip(summary.checksums)
            .for_each(|(to, checksum)| *to = checksum.into());
        row_checksum.set(summary.digest);
        Ok(())
    })
}

/// Drops a writer's records and files. It does nothing once the writer has ended. The writer must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_abort(
    writer: Option<&cutdeck_writer>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(writer, error, |writer| {
        writer.output().abort();
        Ok(())
    })
}

/// Makes the call in progress, or the next, fail with CUTDECK_CANCELLED. It never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_cancel(writer: Option<&cutdeck_writer>) {
    or((), || writer.into_iter().for_each(|writer| writer.1.cancel()));
}

/// `needed` gets the bytes that the last CUTDECK_NEED_MEMORY asked for, and `reserved` the bytes of the budget that
/// the writer holds. Either may be NULL. A task reserves its minimum, which grows with its largest record, without
/// asking; grants are for buffering beyond that.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_memory(
    writer: Option<&cutdeck_writer>,
    needed: Option<&mut usize>,
    reserved: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(writer, error, |writer| {
        Out::new(needed, "needed").set(writer.output().memory_needed());
        Out::new(reserved, "reserved").set(writer.output().memory_reserved());
        Ok(())
    })
}

/// Lets a writer with CUTDECK_TASK_HOST_MEMORY buffer `bytes` more. Grants last until cutdeck_writer_spill, or
/// until the writer ends.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_grant(
    writer: Option<&cutdeck_writer>,
    bytes: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(writer, error, |writer| writer.output().grant_memory(bytes))
}

/// Moves a writer's records to disk, asking for no memory. Another thread may call it: it waits for the
/// call in progress. `freed`, which may be NULL, gets the bytes freed: with host memory, all that was granted.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_spill(
    writer: Option<&cutdeck_writer>,
    freed: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(freed, "freed");
    call_mut(writer, error, |writer| writer.output().spill().map(|bytes| out.set(bytes)))
}

/// Gives the writer's first `count` figures, also after it has ended. Index them by CUTDECK_FIGURE_.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_writer_figures(
    writer: Option<&cutdeck_writer>,
    figures: *mut u64,
    count: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for pointers and lengths.
    call_mut(writer, error, |writer| unsafe {
        copy_figures(writer.output().figures(), figures, count)
    })
}

/// Frees a writer, aborting it if it has not ended.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_writer_free(writer: Option<Box<cutdeck_writer>>) {
    free(writer);
}
