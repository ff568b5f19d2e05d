// cutdeck: the shuffle engine that any data engine can plug in. docs/c-api.md is the guide.
// `make header` generates cutdeck.h from tools/header/outline.h and the declarations in src/ffi.
//
// Contents
//  1. The five verbs
//  2. Statuses, errors and bytes
//  3. Starting a process
//  4. Describing a shuffle
//  5. Batches and task options
//  6. Writing and committing
//  7. Planning and reading
//  8. Lost output
//  9. Memory that the host manages
// 10. Across machines
// 11. Hosts that own the files
// 12. Arrow
// 13. Figures
// 14. Metrics
// 15. The function table
//
// Terms
// - The host is the program that calls cutdeck. Its driver is the one process that tracks a shuffle's outputs.
// - A map task writes records, each to one partition. A reduce task reads a range of partitions from every map.
// - A map index is a task's place in its stage. A map id names one attempt at that task.
// - A block is what one map wrote to one partition, or to several consecutive ones.
// - A segment is the part of a block that belongs to one map and one partition.
//
// Rules for every function, unless its comment says otherwise
// - Status. A function that can fail returns an int32_t: negative for a failure, 0 or more otherwise.
//   Treat a code that you do not know as a failure.
// - Errors. The last parameter, `error`, may be NULL. Otherwise *error is set to NULL on success, and on
//   failure to an error that the caller frees. After a failure there is nothing else to free.
// - Pointers are borrowed for the call and must not be NULL. A pointer with a length covers that many items,
//   and may be NULL if the length is 0. Text is UTF-8, with a length or CUTDECK_NUL_TERMINATED.
// - Structs that start with struct_size: zero the struct, then set that field to its sizeof, also when the call
//   fills it. The pointers in it follow the rule above.
// - Objects are freed by their _free function, which accepts NULL, once no other call on them is running.
//   They may be freed in any order. In a forked child, the parent's objects refuse every call but _free.
// - Everything here exists since version 1.0, unless it names a later one.

#ifndef CUTDECK_H
#define CUTDECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// =====================================================================================================================
// 1. The five verbs
//
// A shuffle is registered, written, read and unregistered. Between them, each map task commits its writer
// (cutdeck_writer_commit), and the driver is told of that output (cutdeck_commit_map_status).
// =====================================================================================================================

// Later sections define these.
struct cutdeck_batch;
struct cutdeck_bytes;
struct cutdeck_dependency;
struct cutdeck_error;
struct cutdeck_manager;
struct cutdeck_reader;
struct cutdeck_task_options;
struct cutdeck_writer;

@ cutdeck_register_shuffle cutdeck_get_writer cutdeck_write_records cutdeck_open_reader cutdeck_unregister_shuffle

// =====================================================================================================================
// 2. Statuses, errors and bytes
//
// What every call gives back.
// =====================================================================================================================

@ CUTDECK_OK CUTDECK_DONE CUTDECK_NEED_* CUTDECK_WOULD_BLOCK

@ CUTDECK_INVALID_* CUTDECK_NOT_FOUND CUTDECK_MISSING_MAP_OUTPUT CUTDECK_FETCH_FAILED CUTDECK_CORRUPT

@ CUTDECK_UNSUPPORTED CUTDECK_IO CUTDECK_OUT_OF_MEMORY CUTDECK_LIMIT_EXCEEDED CUTDECK_CANCELLED

@ CUTDECK_CALLBACK_FAILED CUTDECK_OVERFLOW CUTDECK_PANIC

@ cutdeck_error cutdeck_error_* cutdeck_bytes cutdeck_bytes_free CUTDECK_NUL_TERMINATED

// =====================================================================================================================
// 3. Starting a process
//
// Load the library, set options, and make one manager.
// =====================================================================================================================

@ CUTDECK_VERSION_* cutdeck_version CUTDECK_API_VERSION cutdeck_api cutdeck_get_api

// The type of cutdeck_get_api, for the result of dlsym.
typedef const struct cutdeck_api *(*cutdeck_get_api_fn)(uint32_t version);

@ cutdeck_options cutdeck_options_* cutdeck_manager cutdeck_manager_*

@ CUTDECK_LOG_* cutdeck_log_*

// =====================================================================================================================
// 4. Describing a shuffle
//
// The dependency that cutdeck_register_shuffle takes, and what its handle says. It needs no more than
// num_partitions for opaque keys and values whose partitions the host gives.
// =====================================================================================================================

// The section on Arrow defines these.
struct ArrowArray;
struct ArrowSchema;

@ CUTDECK_LAYOUT_* CUTDECK_WIDTH_* CUTDECK_PARTITIONER_* CUTDECK_ORDERING_* CUTDECK_AGGREGATOR_*

@ CUTDECK_MAP_SIDE_COMBINE CUTDECK_NOT_RELOCATABLE CUTDECK_BARRIER CUTDECK_DETERMINISTIC

@ CUTDECK_KEY_* CUTDECK_DESCENDING CUTDECK_NULLS_LAST cutdeck_key_field cutdeck_dependency

@ CUTDECK_WRITER_* cutdeck_shuffle_info cutdeck_describe_shuffle

// =====================================================================================================================
// 5. Batches and task options
//
// What writers, readers and sorters have in common.
// =====================================================================================================================

@ cutdeck_batch cutdeck_buffers cutdeck_reply cutdeck_callback CUTDECK_PAIRS_* cutdeck_pair cutdeck_compare_pairs_callback

@ CUTDECK_TASK_* cutdeck_task_options

// =====================================================================================================================
// 6. Writing and committing
//
// After cutdeck_get_writer and cutdeck_write_records, a map task commits, and sends its map status to the driver.
// =====================================================================================================================

@ cutdeck_writer cutdeck_writer_commit cutdeck_writer_*

@ CUTDECK_COMMIT_* cutdeck_commit_map_status cutdeck_map_info cutdeck_describe_map_status

// =====================================================================================================================
// 7. Planning and reading
//
// The driver sizes its reduce tasks. Each opens a reader, with cutdeck_open_reader in the driver's process or from
// a list of blocks in another, and takes records until CUTDECK_DONE.
// =====================================================================================================================

@ CUTDECK_ALL_MAPS cutdeck_partition_bytes cutdeck_map_bytes cutdeck_plan_read cutdeck_open_block_reader cutdeck_reader cutdeck_reader_*

// =====================================================================================================================
// 8. Lost output
//
// After CUTDECK_FETCH_FAILED: find the block, report the loss to the driver, and run the missing maps again.
// =====================================================================================================================

@ cutdeck_failed_block cutdeck_error_block cutdeck_report_lost_* cutdeck_missing_maps

// =====================================================================================================================
// 9. Memory that the host manages
//
// A task opened with CUTDECK_TASK_HOST_MEMORY returns CUTDECK_NEED_MEMORY when its buffers must grow. The host
// then grants memory, or has the task spill. Any task can be asked what it holds, or to spill.
// =====================================================================================================================

@ cutdeck_writer_memory cutdeck_writer_grant cutdeck_writer_spill cutdeck_reader_memory cutdeck_reader_grant cutdeck_reader_spill cutdeck_manager_memory

// =====================================================================================================================
// 10. Across machines
//
// Block servers, push-merge, and readers that do not block. docs/deployment.md is the guide.
// =====================================================================================================================

@ cutdeck_manager_server_url cutdeck_set_mergers cutdeck_finalize_merge cutdeck_waker cutdeck_reader_set_waker

// =====================================================================================================================
// 11. Hosts that own the files
//
// A host such as Spark names, commits and fetches the files itself, and registers nothing. It writes with an
// output writer, and gives the blocks that it fetches to a decoder or a sorter.
// =====================================================================================================================

@ CUTDECK_OUTPUT_* cutdeck_output_files cutdeck_open_output_writer cutdeck_writer_finish

@ CUTDECK_UNKNOWN_LENGTH cutdeck_decoder cutdeck_open_decoder cutdeck_decoder_*

@ cutdeck_sorter cutdeck_open_sorter cutdeck_sorter_*

// =====================================================================================================================
// 12. Arrow
//
// Record batches in and out, for CUTDECK_LAYOUT_ARROW. docs/arrow.md is the guide.
// =====================================================================================================================

// The Arrow C data and stream interfaces, inside the guards that Arrow's own headers use.
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif // ARROW_C_DATA_INTERFACE

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif // ARROW_C_STREAM_INTERFACE

@ cutdeck_write_arrow cutdeck_reader_next_arrow cutdeck_reader_arrow_stream cutdeck_decoder_next_arrow

// =====================================================================================================================
// 13. Figures
//
// The counts and times of one task, or of all of a manager's.
// =====================================================================================================================

@ CUTDECK_FIGURE_* cutdeck_writer_figures cutdeck_reader_figures cutdeck_decoder_figures cutdeck_sorter_figures cutdeck_manager_figures

// =====================================================================================================================
// 14. Metrics
//
// Spark's metrics system: sources hold metrics, and sinks report them. docs/metrics.md is the guide.
// =====================================================================================================================

@ CUTDECK_METRIC_* CUTDECK_VALUE_* cutdeck_value cutdeck_reading cutdeck_report cutdeck_release_callback cutdeck_gauge_callback

@ cutdeck_registry cutdeck_metric cutdeck_registry_* cutdeck_metric_*

@ cutdeck_section cutdeck_open_sink_callback cutdeck_report_callback cutdeck_sink_class cutdeck_source_callback

@ CUTDECK_REPORT_* cutdeck_task_report cutdeck_file_system_report cutdeck_metrics cutdeck_metrics_*

// =====================================================================================================================
// 15. The function table
//
// For hosts that use dlopen: every function but cutdeck_get_api, without its prefix. Later versions append more.
// =====================================================================================================================

@ table

#ifdef __cplusplus
}
#endif

#endif // CUTDECK_H
