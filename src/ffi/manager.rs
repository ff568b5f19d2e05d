//! The manager, and the registration of shuffles.

use super::args::{Out, OutStruct, SizePrefixed};
use super::bytes::{cutdeck_bytes, forget_handle, parse_handle};
use super::dependency::{cutdeck_dependency, parse_dependency, width_code};
use super::error::cutdeck_error;
use super::figures::copy_figures;
use super::guard::{Shared, call, call_on, free, object};
use super::options::{copy_options, cutdeck_options};
use crate::manager::Manager;
use crate::tracker::WriterKind;

/// Writer: a buffer for each partition.
pub const CUTDECK_WRITER_BYPASS: u32 = 1;
/// Writer: records in pages, with pointers sorted by partition.
pub const CUTDECK_WRITER_SERIALIZED: u32 = 2;
/// Writer: records combined or sorted by key.
pub const CUTDECK_WRITER_SORT: u32 = 3;

/// A process's memory budget, directories and threads and, on the driver, its record of map outputs. Any number of
/// threads may call it at once.
pub struct cutdeck_manager(pub(super) Shared<Manager>);
object!(cutdeck_manager, "manager", Manager);

/// A shuffle's settings, as cutdeck_describe_shuffle reads them from its handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_shuffle_info {
    pub struct_size: usize,
    pub shuffle_id: u32,
    pub num_maps: u32,
    pub num_partitions: u32,
    /// The CUTDECK_WRITER_ that registration chose.
    pub writer: u32,
    /// The size of every key that writers take, or a CUTDECK_WIDTH_.
    pub key_width: u32,
    /// The same for values.
    pub value_width: u32,
}

// SAFETY: plain numbers, with no padding.
unsafe impl SizePrefixed for cutdeck_shuffle_info {}

/// Makes a manager. `options` may be NULL, for the defaults. If it has metrics options, the manager refuses
/// work until a metrics system with the same options follows it: see cutdeck_metrics_follow.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_manager_new(
    options: Option<&cutdeck_options>,
    manager: Option<&mut *mut cutdeck_manager>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(manager, "manager");
    call(error, || {
        out.create(|| Ok(cutdeck_manager(Shared::new(Manager::new(&copy_options(options)?)?))))
    })
}

/// Frees a manager. Its open writers and readers keep working. Once the last of them is freed, its threads are
/// joined, and the output of the shuffles that it registered is deleted: at once in the default temporary
/// directory, and elsewhere after spark.cutdeck.lease. With spark.cutdeck.keepOutput, output stays until it is
/// unregistered.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_manager_free(manager: Option<Box<cutdeck_manager>>) {
    free(manager);
}

/// Gives the memory budget, and the part that tasks hold now. Either may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_manager_memory(
    manager: Option<&cutdeck_manager>,
    budget: Option<&mut usize>,
    reserved: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(manager, error, |manager| {
        Out::new(budget, "budget").set(manager.memory_budget());
        Out::new(reserved, "reserved").set(manager.memory_reserved());
        Ok(())
    })
}

/// Gives the first `count` figures, summed over every task so far. Index them by CUTDECK_FIGURE_.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_manager_figures(
    manager: Option<&cutdeck_manager>,
    figures: *mut u64,
    count: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for pointers and lengths.
    call_on(manager, error, |manager| unsafe { copy_figures(manager.figures(), figures, count) })
}

/// On the driver: registers a shuffle of `num_maps` map tasks, and fills `handle`, which the host sends to each
/// task. Whoever has the handle can read and delete the shuffle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_register_shuffle(
    manager: Option<&cutdeck_manager>,
    shuffle_id: u32,
    num_maps: u32,
    dependency: *const cutdeck_dependency,
    handle: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(handle, "handle");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for structs.
        let (out, dependency) = (out.required()?, unsafe { parse_dependency(dependency) }?);
        *out = manager.register_shuffle(shuffle_id, num_maps, dependency)?.to_bytes().into();
        Ok(())
    })
}

/// Deletes a shuffle's files from this manager's directories. On the driver, it also forgets the map outputs, and
/// deletes those that it can reach elsewhere. A block server that does not answer deletes its files when their
/// lease runs out; one that refuses the secret makes this call fail. Safe to repeat.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_unregister_shuffle(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for pointers and lengths.
        let handle = unsafe { parse_handle(handle) }?;
        forget_handle(&handle);
        manager.unregister_shuffle(&handle)
    })
}

/// Fills `info` from a shuffle's handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_describe_shuffle(
    handle: Option<&cutdeck_bytes>,
    info: *mut cutdeck_shuffle_info,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call(error, || {
        // SAFETY: the header's rules for structs, and for pointers and lengths.
        let (out, handle) =
            (unsafe { OutStruct::new(info, "info") }?, unsafe { parse_handle(handle) }?);
        out.set(&cutdeck_shuffle_info {
            struct_size: 0,
            shuffle_id: handle.shuffle_id(),
            num_maps: handle.maps(),
            num_partitions: handle.dependency().partitions,
            writer: match handle.writer_kind() {
                WriterKind::Bypass => CUTDECK_WRITER_BYPASS,
                WriterKind::Serialized => CUTDECK_WRITER_SERIALIZED,
                WriterKind::Sort => CUTDECK_WRITER_SORT,
            },
            key_width: width_code(handle.dependency().layout.key()),
            value_width: width_code(handle.dependency().layout.value()),
        });
        Ok(())
    })
}
