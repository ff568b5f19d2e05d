//! Versions, and the table of all functions for hosts that use `dlopen`.

use super::guard::or;

/// The library's major version, which its soname ends in.
pub const CUTDECK_VERSION_MAJOR: u32 = 1;
/// The library's minor version.
pub const CUTDECK_VERSION_MINOR: u32 = 1;
/// The library's patch version.
pub const CUTDECK_VERSION_PATCH: u32 = 0;
/// The version of this header's function table, for cutdeck_get_api. It rises when functions are added.
pub const CUTDECK_API_VERSION: u32 = 2;

/// The table of every function, defined at the end of this header.
pub struct cutdeck_api {
    _opaque: (),
}

/// One slot of the table.
#[repr(transparent)]
struct Slot(*const ());

// SAFETY: a slot points to code, which nothing changes.
unsafe impl Sync for Slot {}

macro_rules! table {
    ($($($path:ident)::+,)*) => {
        static TABLE: &[Slot] = &[$(Slot(super::$($path)::+ as *const ())),*];
    };
}

// Append only. The header's `struct cutdeck_api` is generated from these lines, in this order.
table! {
    api::cutdeck_version,
    error::cutdeck_error_status,
    error::cutdeck_error_message,
    error::cutdeck_error_block,
    error::cutdeck_error_free,
    bytes::cutdeck_bytes_free,
    options::cutdeck_options_new,
    options::cutdeck_options_set,
    options::cutdeck_options_free,
    manager::cutdeck_manager_new,
    manager::cutdeck_manager_free,
    manager::cutdeck_manager_memory,
    manager::cutdeck_manager_figures,
    manager::cutdeck_register_shuffle,
    manager::cutdeck_unregister_shuffle,
    manager::cutdeck_describe_shuffle,
    tracker::cutdeck_commit_map_status,
    tracker::cutdeck_describe_map_status,
    tracker::cutdeck_report_lost_output,
    tracker::cutdeck_report_lost_location,
    tracker::cutdeck_missing_maps,
    tracker::cutdeck_partition_bytes,
    tracker::cutdeck_map_bytes,
    tracker::cutdeck_plan_read,
    writer::cutdeck_get_writer,
    writer::cutdeck_open_output_writer,
    writer::cutdeck_write_records,
    writer::cutdeck_writer_commit,
    writer::cutdeck_writer_finish,
    writer::cutdeck_writer_abort,
    writer::cutdeck_writer_cancel,
    writer::cutdeck_writer_memory,
    writer::cutdeck_writer_grant,
    writer::cutdeck_writer_spill,
    writer::cutdeck_writer_figures,
    writer::cutdeck_writer_free,
    reader::cutdeck_open_reader,
    reader::cutdeck_open_block_reader,
    reader::cutdeck_reader_next,
    reader::cutdeck_reader_fill,
    reader::cutdeck_reader_cancel,
    reader::cutdeck_reader_memory,
    reader::cutdeck_reader_grant,
    reader::cutdeck_reader_spill,
    reader::cutdeck_reader_figures,
    reader::cutdeck_reader_free,
    decoder::cutdeck_open_decoder,
    decoder::cutdeck_decoder_expect,
    decoder::cutdeck_decoder_feed,
    decoder::cutdeck_decoder_end_block,
    decoder::cutdeck_decoder_next,
    decoder::cutdeck_decoder_fill,
    decoder::cutdeck_decoder_figures,
    decoder::cutdeck_decoder_free,
    logging::cutdeck_log_to_callback,
    logging::cutdeck_log_to_stderr,
    metrics::cutdeck_metrics_new,
    metrics::cutdeck_metrics_follow,
    metrics::cutdeck_metrics_define_sink,
    metrics::cutdeck_metrics_define_source,
    metrics::cutdeck_metrics_register_source,
    metrics::cutdeck_metrics_remove_source,
    metrics::cutdeck_metrics_start,
    metrics::cutdeck_metrics_add_sink,
    metrics::cutdeck_metrics_port,
    metrics::cutdeck_metrics_report,
    metrics::cutdeck_metrics_read,
    metrics::cutdeck_metrics_stop,
    metrics::cutdeck_metrics_free,
    metrics::executor::cutdeck_metrics_task_started,
    metrics::executor::cutdeck_metrics_task_ended,
    metrics::executor::cutdeck_metrics_pool_size,
    metrics::executor::cutdeck_metrics_file_system_used,
    metrics::registry::cutdeck_registry_new,
    metrics::registry::cutdeck_registry_metric,
    metrics::registry::cutdeck_registry_gauge,
    metrics::registry::cutdeck_registry_remove,
    metrics::registry::cutdeck_registry_free,
    metrics::registry::cutdeck_metric_update,
    metrics::registry::cutdeck_metric_free,
    decoder::cutdeck_decoder_last_partition,
    arrow::cutdeck_write_arrow,
    arrow::cutdeck_reader_next_arrow,
    arrow::cutdeck_reader_arrow_stream,
    arrow::cutdeck_decoder_next_arrow,
    net::cutdeck_manager_server_url,
    net::cutdeck_set_mergers,
    net::cutdeck_finalize_merge,
    net::cutdeck_reader_set_waker,
    sorter::cutdeck_open_sorter,
    sorter::cutdeck_sorter_write,
    sorter::cutdeck_sorter_expect,
    sorter::cutdeck_sorter_feed,
    sorter::cutdeck_sorter_end_block,
    sorter::cutdeck_sorter_finish,
    sorter::cutdeck_sorter_next,
    sorter::cutdeck_sorter_fill,
    sorter::cutdeck_sorter_cancel,
    sorter::cutdeck_sorter_memory,
    sorter::cutdeck_sorter_grant,
    sorter::cutdeck_sorter_spill,
    sorter::cutdeck_sorter_figures,
    sorter::cutdeck_sorter_free,
}

/// The library's version, as major * 1000000 + minor * 1000 + patch.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_version() -> u32 {
    CUTDECK_VERSION_MAJOR * 1_000_000 + CUTDECK_VERSION_MINOR * 1000 + CUTDECK_VERSION_PATCH
}

/// The function table, which is never freed, or NULL if the library is older than `version`.
/// Pass CUTDECK_API_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_get_api(version: u32) -> *const cutdeck_api {
    let table = || (1..=CUTDECK_API_VERSION).contains(&version).then_some(TABLE.as_ptr().cast());
    or(None, table).unwrap_or_default()
}

/// For tests: makes the nth pass through a `faults::Point` fail, and returns what was left of the last countdown.
/// cbindgen:ignore
#[cfg(feature = "fault-injection")]
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_inject_fault(point: u32, nth: u64) -> u64 {
    use crate::faults::{Point, arm};
    [Point::Export, Point::Worker, Point::Disk]
        .get(point as usize)
        .map_or(0, |point| arm(*point, nth))
}

#[test]
fn the_header_has_the_crates_version() {
    let version =
        format!("{CUTDECK_VERSION_MAJOR}.{CUTDECK_VERSION_MINOR}.{CUTDECK_VERSION_PATCH}");
    assert_eq!(version, env!("CARGO_PKG_VERSION"));
}
