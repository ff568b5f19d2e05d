//! The driver's side: map statuses, lost outputs, sizes and block lists.

use std::ffi::c_char;

use super::args::{Out, OutStruct, SizePrefixed, slice_mut, text};
use super::bytes::{cutdeck_bytes, parse_handle, view};
use super::error::cutdeck_error;
use super::guard::{call, call_on};
use super::manager::cutdeck_manager;
use crate::error::{Error, Result};
use crate::tracker::{CommitOutcome, Loss, MapStatus};

/// Pass this as `end_map` to take every map from `start_map` on.
pub const CUTDECK_ALL_MAPS: u32 = 0x7FFF_FFFF;

/// Commit outcome: readers will get this attempt's output.
pub const CUTDECK_COMMIT_WON: u32 = 1;
/// Commit outcome: another attempt of the same map was committed first, and readers keep getting that one.
pub const CUTDECK_COMMIT_SUPERSEDED: u32 = 2;
/// Commit outcome: readers will get this attempt's output, but it differs from the lost output that it replaces,
/// which some readers were already given. Run every reader of the shuffle again, finished ones too, or records will
/// be lost or repeated.
pub const CUTDECK_COMMIT_RERUN_READERS: u32 = 3;

/// A committed map output, as cutdeck_describe_map_status reads it from its status.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_map_info {
    pub struct_size: usize,
    pub map_id: u64,
    /// The size of the data file.
    pub bytes: u64,
    pub shuffle_id: u32,
    pub map_index: u32,
}

// SAFETY: plain numbers, with no padding.
unsafe impl SizePrefixed for cutdeck_map_info {}

/// On the driver: records the output that a map status describes. Readers get the first output committed for each
/// map index, until that is reported lost. A status whose map id was reported lost is refused.
///
/// `outcome` gets a CUTDECK_COMMIT_ value. It may be NULL, but then a status that would give
/// CUTDECK_COMMIT_RERUN_READERS is refused, since the host could not learn that it must act.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_commit_map_status(
    manager: Option<&cutdeck_manager>,
    status: Option<&cutdeck_bytes>,
    outcome: Option<&mut u32>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let (host_sees_outcome, out) = (outcome.is_some(), Out::new(outcome, "outcome"));
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for pointers and lengths.
        let status = MapStatus::from_bytes(unsafe { view(status, "status") }?)?;
        out.set(match manager.commit_status(status, host_sees_outcome)? {
            CommitOutcome::Won => CUTDECK_COMMIT_WON,
            CommitOutcome::Superseded => CUTDECK_COMMIT_SUPERSEDED,
            CommitOutcome::WonRerunReaders => CUTDECK_COMMIT_RERUN_READERS,
        });
        Ok(())
    })
}

/// Fills `info` from a map status. `location`, which may be NULL, gets the directory or URL of its output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_describe_map_status(
    status: Option<&cutdeck_bytes>,
    info: *mut cutdeck_map_info,
    location: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let location = Out::new(location, "location").required().ok();
    call(error, || {
        // SAFETY: the header's rule for structs.
        let out = unsafe { OutStruct::new(info, "info") }?;
        // SAFETY: the header's rule for pointers and lengths.
        let status = MapStatus::from_bytes(unsafe { view(status, "status") }?)?;
        let MapStatus { map_id, bytes, map_index, shuffle, .. } = status;
        out.set(&cutdeck_map_info {
            struct_size: 0,
            map_id,
            bytes,
            shuffle_id: shuffle.id,
            map_index,
        });
        if let Some(location) = location {
            *location = status.location.into_bytes().into();
        }
        Ok(())
    })
}

/// On the driver: forgets the output of one map attempt, so that its map counts as missing. `removed`, which may be
/// NULL, gets 1, or 0 if that output was already forgotten or replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_report_lost_output(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    map_id: u64,
    removed: Option<&mut u32>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(removed, "removed");
    call_on(manager, error, |manager| {
        manager
            // SAFETY: the header's rule for pointers and lengths.
            .report_lost(&*unsafe { parse_handle(handle) }?, Loss::Attempt(map_id))
            .map(|count| out.set(count))
    })
}

/// On the driver: forgets the shuffle's outputs in a directory or at a URL. `removed`, which may be NULL, gets how
/// many.
///
/// Several readers may report the same loss, some after its maps have run again. So outputs that were committed at
/// the location after an earlier loss are kept, until cutdeck_report_lost_output shows that one of them is lost
/// too. If the host never calls that function, they are kept only until a reader has been given them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_report_lost_location(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    location: *const c_char,
    location_len: usize,
    removed: Option<&mut u32>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(removed, "removed");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for text.
        let location = unsafe { text(location, location_len, "location") }?;
        if location.contains('\0') {
            return Err(Error::argument("location holds a NUL byte: its length is too large"));
        }
        manager
            // SAFETY: the header's rule for pointers and lengths.
            .report_lost(&*unsafe { parse_handle(handle) }?, Loss::Location(location))
            .map(|count| out.set(count))
    })
}

/// On the driver: `count` gets the number of maps that have no output, and so must run. `indexes` gets the first
/// `capacity` of their map indexes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_missing_maps(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    indexes: *mut u32,
    capacity: usize,
    count: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let count = Out::new(count, "count");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for pointers and lengths.
        let (count, indexes) =
            (count.required()?, unsafe { slice_mut(indexes, capacity, "indexes") }?);
        // SAFETY: the header's rule for pointers and lengths.
        let missing = manager.missing_maps(&*unsafe { parse_handle(handle) }?)?;
        *count = missing.len();
        indexes.iter_mut().zip(missing).for_each(|(to, index)| *to = index);
        Ok(())
    })
}

/// # Safety
/// `out` has room for `capacity` numbers.
unsafe fn copy_sizes(sizes: &[u64], out: *mut u64, capacity: usize) -> Result<()> {
    if capacity < sizes.len() {
        return Err(Error::argument(format_args!(
            "the range has {} sizes, but there is room for {capacity}",
            sizes.len()
        )));
    }
    // SAFETY: the caller's promise.
    unsafe { slice_mut(out, sizes.len(), "sizes") }.map(|out| out.copy_from_slice(sizes))
}

/// On the driver: fills `sizes` with the stored bytes of each partition in a range, summed over a range of maps, so
/// that the host can read small partitions together. Each block's size is rounded up, by about a tenth at most. An
/// empty block counts as 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_partition_bytes(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    start_map: u32,
    end_map: u32,
    start_partition: u32,
    end_partition: u32,
    sizes: *mut u64,
    capacity: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(manager, error, |manager| {
        let found = manager.partition_bytes(
            // SAFETY: the header's rule for pointers and lengths.
            &*unsafe { parse_handle(handle) }?,
            start_map..end_map,
            start_partition..end_partition,
        )?;
        // SAFETY: the header's rule for pointers and lengths.
        unsafe { copy_sizes(&found, sizes, capacity) }
    })
}

/// On the driver: fills `sizes` with the stored bytes of each map in a range, summed over a range of partitions, so
/// that the host can split a skewed partition. Sizes are rounded as in cutdeck_partition_bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_map_bytes(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    start_map: u32,
    end_map: u32,
    start_partition: u32,
    end_partition: u32,
    sizes: *mut u64,
    capacity: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(manager, error, |manager| {
        let found = manager.map_bytes(
            // SAFETY: the header's rule for pointers and lengths.
            &*unsafe { parse_handle(handle) }?,
            start_map..end_map,
            start_partition..end_partition,
        )?;
        // SAFETY: the header's rule for pointers and lengths.
        unsafe { copy_sizes(&found, sizes, capacity) }
    })
}

/// On the driver: fills `blocks` with the list that a reducer in another process gives cutdeck_open_block_reader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_plan_read(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    start_map: u32,
    end_map: u32,
    start_partition: u32,
    end_partition: u32,
    blocks: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(blocks, "blocks");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for pointers and lengths.
        let (out, handle) = (out.required()?, unsafe { parse_handle(handle) }?);
        *out = manager
            .plan_read(&handle, start_map..end_map, start_partition..end_partition)?
            .to_bytes()
            .into();
        Ok(())
    })
}
