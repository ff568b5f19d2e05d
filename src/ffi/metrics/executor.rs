//! The host's reports to the `executor` source.

use std::ffi::c_char;

use super::cutdeck_metrics;
use crate::ffi::args::{SizePrefixed, flags, read_struct, text};
use crate::ffi::error::cutdeck_error;
use crate::ffi::guard::call_on;
use crate::metrics::sources::executor::{FileSystemReport, TaskReport};

/// Task report flag: the task failed or was killed. As in Spark, its other figures then do not count.
pub const CUTDECK_REPORT_FAILED: u32 = 1;

/// The figures of an ended task that cutdeck cannot measure itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_task_report {
    pub struct_size: usize,
    /// CUTDECK_REPORT_ flags.
    pub flags: u32,
    pub reserved: u32,
    pub run_nanos: u64,
    pub cpu_nanos: u64,
    pub gc_nanos: u64,
    /// The time to unpack the task.
    pub deserialize_nanos: u64,
    pub deserialize_cpu_nanos: u64,
    pub result_serialization_nanos: u64,
    pub result_bytes: u64,
    /// The task's input and output that are not shuffles.
    pub input_bytes: u64,
    pub input_records: u64,
    pub output_bytes: u64,
    pub output_records: u64,
    /// What the host's own operators spilled: its size in memory, and on disk.
    pub memory_bytes_spilled: u64,
    pub disk_bytes_spilled: u64,
    /// The wait for blocks that the host fetched itself.
    pub fetch_wait_nanos: u64,
}

// SAFETY: plain numbers, with no padding.
unsafe impl SizePrefixed for cutdeck_task_report {}

/// What the host has done on one file system since its last report of it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_file_system_report {
    pub struct_size: usize,
    pub read_bytes: u64,
    pub write_bytes: u64,
    pub read_ops: u64,
    pub large_read_ops: u64,
    pub write_ops: u64,
}

// SAFETY: plain numbers, with no padding.
unsafe impl SizePrefixed for cutdeck_file_system_report {}

/// Reports that a task has started.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_task_started(
    metrics: Option<&cutdeck_metrics>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        metrics.executor().task_started();
        Ok(())
    })
}

/// Reports that a task has ended. If no task is running, this one also counts as started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_task_ended(
    metrics: Option<&cutdeck_metrics>,
    report: *const cutdeck_task_report,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for structs.
        let given = unsafe { read_struct(report, "report") }?;
        let [failed] = flags(given.flags, "the report's flags")?;
        let [] = flags(given.reserved, "a reserved field")?;
        metrics.executor().task_ended(&TaskReport {
            failed,
            run_nanos: given.run_nanos,
            cpu_nanos: given.cpu_nanos,
            gc_nanos: given.gc_nanos,
            deserialize_nanos: given.deserialize_nanos,
            deserialize_cpu_nanos: given.deserialize_cpu_nanos,
            result_serialization_nanos: given.result_serialization_nanos,
            result_bytes: given.result_bytes,
            input_bytes: given.input_bytes,
            input_records: given.input_records,
            output_bytes: given.output_bytes,
            output_records: given.output_records,
            memory_bytes_spilled: given.memory_bytes_spilled,
            disk_bytes_spilled: given.disk_bytes_spilled,
            fetch_wait_nanos: given.fetch_wait_nanos,
        });
        Ok(())
    })
}

/// Reports that the host's pool of task threads has `size` threads now, and may have `max_size`.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_pool_size(
    metrics: Option<&cutdeck_metrics>,
    size: u64,
    max_size: u64,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        metrics.executor().set_pool_size(size, max_size);
        Ok(())
    })
}

/// Adds to the gauges of a file system, such as "hdfs", if spark.executor.metrics.fileSystemSchemes lists it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_file_system_used(
    metrics: Option<&cutdeck_metrics>,
    scheme: *const c_char,
    scheme_len: usize,
    report: *const cutdeck_file_system_report,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rules for text and structs.
        let (scheme, given) =
            unsafe { (text(scheme, scheme_len, "scheme")?, read_struct(report, "report")?) };
        let cutdeck_file_system_report {
            read_bytes,
            write_bytes,
            read_ops,
            large_read_ops,
            write_ops,
            ..
        } = given;
        let report =
            FileSystemReport { read_bytes, write_bytes, read_ops, large_read_ops, write_ops };
        metrics.executor().file_system_used(scheme, &report);
        Ok(())
    })
}
