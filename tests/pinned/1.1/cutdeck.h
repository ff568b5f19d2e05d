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

// On the driver: registers a shuffle of `num_maps` map tasks, and fills `handle`, which the host sends to each
// task. Whoever has the handle can read and delete the shuffle.
int32_t cutdeck_register_shuffle(struct cutdeck_manager *manager,
                                 uint32_t shuffle_id,
                                 uint32_t num_maps,
                                 const struct cutdeck_dependency *dependency,
                                 struct cutdeck_bytes *handle,
                                 struct cutdeck_error **error);

// Opens a writer for one attempt of a map, in any process. `map_index` is the map's place in its
// stage; `map_id` names the attempt, and is unique in the shuffle. `options` may be NULL.
int32_t cutdeck_get_writer(struct cutdeck_manager *manager,
                           const struct cutdeck_bytes *handle,
                           uint32_t map_index,
                           uint64_t map_id,
                           const struct cutdeck_task_options *options,
                           struct cutdeck_writer **writer,
                           struct cutdeck_error **error);

// Copies in a batch of records. It may spill, and so block on the disk.
//
// A batch that is rejected for its content or size writes nothing, and the writer goes on. After any
// other failure the writer has dropped its records and files, and gives that error again.
//
// `taken`, which may be NULL, gets the number of records taken. That is all of them, except with
// CUTDECK_NEED_MEMORY: then grant memory or ask for a spill, and write the rest. Until then, a commit or
// finish gives CUTDECK_INVALID_STATE and leaves the writer open.
int32_t cutdeck_write_records(struct cutdeck_writer *writer,
                              const struct cutdeck_batch *batch,
                              size_t *taken,
                              struct cutdeck_error **error);

// On the driver: opens a reader of the partitions [start_partition, end_partition) of the maps
// [start_map, end_map). It sees exactly one attempt of each map. `options` may be NULL.
int32_t cutdeck_open_reader(struct cutdeck_manager *manager,
                            const struct cutdeck_bytes *handle,
                            uint32_t start_map,
                            uint32_t end_map,
                            uint32_t start_partition,
                            uint32_t end_partition,
                            const struct cutdeck_task_options *options,
                            struct cutdeck_reader **reader,
                            struct cutdeck_error **error);

// Deletes a shuffle's files from this manager's directories. On the driver, it also forgets the map outputs, and
// deletes those that it can reach elsewhere. A block server that does not answer deletes its files when their
// lease runs out; one that refuses the secret makes this call fail. Safe to repeat.
int32_t cutdeck_unregister_shuffle(struct cutdeck_manager *manager,
                                   const struct cutdeck_bytes *handle,
                                   struct cutdeck_error **error);

// =====================================================================================================================
// 2. Statuses, errors and bytes
//
// What every call gives back.
// =====================================================================================================================

// Success.
#define CUTDECK_OK 0

// Not an error: there are no more records, and none was missing or damaged.
#define CUTDECK_DONE 1

// Not an error: the task needs a grant of memory, or a spill, before it can go on.
#define CUTDECK_NEED_MEMORY 2

// Not an error: the decoder needs more bytes, or the end of its block.
#define CUTDECK_NEED_INPUT 3

// Not an error: the next record does not fit the caller's buffers.
#define CUTDECK_NEED_ROOM 4

// Not an error: the reader is waiting for the network, and will call its waker when it can go on.
#define CUTDECK_WOULD_BLOCK 5

// An argument is wrong. The call changed nothing.
#define CUTDECK_INVALID_ARGUMENT -1

// An option's key or value is wrong.
#define CUTDECK_INVALID_OPTION -2

// The call is out of order, or comes from a forked child.
#define CUTDECK_INVALID_STATE -3

// The shuffle is not registered with this manager.
#define CUTDECK_NOT_FOUND -4

// A map in the range has no committed output.
#define CUTDECK_MISSING_MAP_OUTPUT -5

// A block is missing, cut or damaged. cutdeck_error_block names it.
#define CUTDECK_FETCH_FAILED -6

// Bytes do not match their checksum or format.
#define CUTDECK_CORRUPT -7

// The request needs a newer version of the library, or a feature that this build lacks.
#define CUTDECK_UNSUPPORTED -8

// A disk or network operation failed.
#define CUTDECK_IO -9

// The budget, or the system, cannot give the memory that the call needs.
#define CUTDECK_OUT_OF_MEMORY -10

// The input is past a stated limit.
#define CUTDECK_LIMIT_EXCEEDED -11

// The task was cancelled.
#define CUTDECK_CANCELLED -12

// A callback failed. The message holds its code and text.
#define CUTDECK_CALLBACK_FAILED -13

// An integer sum overflowed.
#define CUTDECK_OVERFLOW -14

// A bug in cutdeck was caught. The object refuses more work, and can still be freed.
#define CUTDECK_PANIC -15

// A failure's status and message. Any thread may read it.
typedef struct cutdeck_error cutdeck_error;

// The status that the failed call returned, or CUTDECK_OK for NULL.
int32_t cutdeck_error_status(const struct cutdeck_error *error);

// The cause, as NUL-terminated UTF-8 that is valid until the error is freed. Empty for NULL.
const char *cutdeck_error_message(const struct cutdeck_error *error);

// Frees an error.
void cutdeck_error_free(struct cutdeck_error *error);

// A shuffle handle, map status, list of blocks or text. The host may copy or store the bytes, or send them to
// another process, and pass them back in a struct that points to its copy. Only a struct that cutdeck filled is
// freed with cutdeck_bytes_free.
typedef struct cutdeck_bytes {
    const uint8_t *data;
    size_t len;
} cutdeck_bytes;

// Frees bytes that a call filled, and empties the struct, so that freeing it again is harmless.
void cutdeck_bytes_free(struct cutdeck_bytes *bytes);

// Pass this as the length of a text that ends at its first NUL byte.
#define CUTDECK_NUL_TERMINATED (size_t)UINT64_MAX

// =====================================================================================================================
// 3. Starting a process
//
// Load the library, set options, and make one manager.
// =====================================================================================================================

// The library's major version, which its soname ends in.
#define CUTDECK_VERSION_MAJOR 1

// The library's minor version.
#define CUTDECK_VERSION_MINOR 1

// The library's patch version.
#define CUTDECK_VERSION_PATCH 0

// The library's version, as major * 1000000 + minor * 1000 + patch.
uint32_t cutdeck_version(void);

// The version of this header's function table, for cutdeck_get_api. It rises when functions are added.
#define CUTDECK_API_VERSION 2

// The table of every function, defined at the end of this header.
typedef struct cutdeck_api cutdeck_api;

// The function table, which is never freed, or NULL if the library is older than `version`.
// Pass CUTDECK_API_VERSION.
const struct cutdeck_api *cutdeck_get_api(uint32_t version);

// The type of cutdeck_get_api, for the result of dlsym.
typedef const struct cutdeck_api *(*cutdeck_get_api_fn)(uint32_t version);

// Settings for a manager or a metrics system, as strings. docs/options.md lists them.
typedef struct cutdeck_options cutdeck_options;

// Makes an empty set of options.
int32_t cutdeck_options_new(struct cutdeck_options **options, struct cutdeck_error **error);

// Sets one option. An unknown key or a bad value is CUTDECK_INVALID_OPTION, and changes nothing.
int32_t cutdeck_options_set(struct cutdeck_options *options,
                            const char *key,
                            size_t key_len,
                            const char *value,
                            size_t value_len,
                            struct cutdeck_error **error);

// Frees options. Managers that were made from them are not affected.
void cutdeck_options_free(struct cutdeck_options *options);

// A process's memory budget, directories and threads and, on the driver, its record of map outputs. Any number of
// threads may call it at once.
typedef struct cutdeck_manager cutdeck_manager;

// Makes a manager. `options` may be NULL, for the defaults. If it has metrics options, the manager refuses
// work until a metrics system with the same options follows it: see cutdeck_metrics_follow.
int32_t cutdeck_manager_new(struct cutdeck_options *options,
                            struct cutdeck_manager **manager,
                            struct cutdeck_error **error);

// Frees a manager. Its open writers and readers keep working. Once the last of them is freed, its threads are
// joined, and the output of the shuffles that it registered is deleted: at once in the default temporary
// directory, and elsewhere after spark.cutdeck.lease. With spark.cutdeck.keepOutput, output stays until it is
// unregistered.
void cutdeck_manager_free(struct cutdeck_manager *manager);

// Log level: nothing.
#define CUTDECK_LOG_OFF 0

// Log level: failures that no call could report.
#define CUTDECK_LOG_ERROR 1

// Log level: trouble that cutdeck worked around.
#define CUTDECK_LOG_WARN 2

// Log level: a line for each shuffle.
#define CUTDECK_LOG_INFO 3

// Log level: a line for each commit and spill.
#define CUTDECK_LOG_DEBUG 4

// Receives one log line. Both texts are NUL-terminated, and valid during the call. It runs on any thread,
// perhaps on several at once, and must not call cutdeck, throw or longjmp.
typedef void (*cutdeck_log_callback)(void *user_data, uint32_t level, const char *target, const char *message);

// Sends the process's log lines, up to a CUTDECK_LOG_ level, to `callback`; NULL turns logging off.
// `user_data` is kept. When this returns, the last call of any earlier callback has ended.
int32_t cutdeck_log_to_callback(uint32_t level,
                                cutdeck_log_callback callback,
                                void *user_data,
                                struct cutdeck_error **error);

// Sends log lines to standard error, filtered by the environment variable CUTDECK_LOG in env_logger's
// syntax, or up to CUTDECK_LOG_INFO without it. It replaces any callback.
int32_t cutdeck_log_to_stderr(struct cutdeck_error **error);

// =====================================================================================================================
// 4. Describing a shuffle
//
// The dependency that cutdeck_register_shuffle takes, and what its handle says. It needs no more than
// num_partitions for opaque keys and values whose partitions the host gives.
// =====================================================================================================================

// The section on Arrow defines these.
struct ArrowArray;
struct ArrowSchema;

// Layout: opaque keys and values.
#define CUTDECK_LAYOUT_BYTES 0

// Layout: no keys, and values shaped like Spark's UnsafeRow. Any other bytes still come back unchanged.
#define CUTDECK_LAYOUT_ROWS 1

// Layout: Arrow record batches, for cutdeck_write_arrow. docs/arrow.md is the guide.
#define CUTDECK_LAYOUT_ARROW 2

// Width: each key, or value, has its own length.
#define CUTDECK_WIDTH_VARIABLE 0

// Width: records have no key, or no value.
#define CUTDECK_WIDTH_NONE 4294967295

// Partitioner: each batch gives its records' partitions.
#define CUTDECK_PARTITIONER_GIVEN 0

// Partitioner: Spark SQL's pmod(hash(key fields), partitions).
#define CUTDECK_PARTITIONER_HASH 1

// Partitioner: ranges of keys, computed from the dependency's samples.
#define CUTDECK_PARTITIONER_RANGE 2

// Partitioner: equal numbers of records, placed the same way whatever order they arrive in.
#define CUTDECK_PARTITIONER_ROUND_ROBIN 3

// Ordering: the records that one map gave one partition keep their order. See CUTDECK_TASK_MAP_ORDER.
#define CUTDECK_ORDERING_NONE 0

// Ordering: readers sort by the key fields. Ties go by map index, then partition, then arrival.
#define CUTDECK_ORDERING_KEY 1

// Ordering: readers sort by the task's `compare` callback. Ties go as under CUTDECK_ORDERING_KEY.
#define CUTDECK_ORDERING_HOST 2

// Aggregator: none.
#define CUTDECK_AGGREGATOR_NONE 0

// Aggregator: readers deliver records with the same key next to each other.
#define CUTDECK_AGGREGATOR_GROUP 1

// Aggregator: one record for each key, whose value is the count as an int64_t.
#define CUTDECK_AGGREGATOR_COUNT 2

// Aggregator: the sum of int64_t values. Overflow is an error. This and the next five need a value_width of 8.
#define CUTDECK_AGGREGATOR_SUM_INT64 3

// Aggregator: the smallest int64_t.
#define CUTDECK_AGGREGATOR_MIN_INT64 4

// Aggregator: the largest int64_t.
#define CUTDECK_AGGREGATOR_MAX_INT64 5

// Aggregator: the sum of doubles.
#define CUTDECK_AGGREGATOR_SUM_FLOAT64 6

// Aggregator: the smallest double.
#define CUTDECK_AGGREGATOR_MIN_FLOAT64 7

// Aggregator: the largest double, which is NaN if there is one.
#define CUTDECK_AGGREGATOR_MAX_FLOAT64 8

// Aggregator: the task's combine callbacks. Combined values vary in width.
#define CUTDECK_AGGREGATOR_HOST 9

// Dependency flag: writers also apply the aggregator, so that fewer records are stored.
#define CUTDECK_MAP_SIDE_COMBINE 1

// Dependency flag: Spark's serializer for these records does not support relocation. As in Spark, the shuffle then
// never gets CUTDECK_WRITER_SERIALIZED.
#define CUTDECK_NOT_RELOCATABLE 2

// Dependency flag: the map stage is a barrier stage, whose output is never push-merged.
#define CUTDECK_BARRIER 4

// Dependency flag: the host promises that every attempt of a map writes the same records to the same
// partitions. The driver then does not compare a rerun with the output that it replaces, and never gives
// CUTDECK_COMMIT_RERUN_READERS.
#define CUTDECK_DETERMINISTIC 8

// Key type: a string or binary value, compared as unsigned bytes.
#define CUTDECK_KEY_BYTES 0

// Key type: a byte or a boolean.
#define CUTDECK_KEY_INT8 1

// Key type: a short.
#define CUTDECK_KEY_INT16 2

// Key type: an int or a date.
#define CUTDECK_KEY_INT32 3

// Key type: a long, a timestamp, or an unscaled decimal of at most 18 digits.
#define CUTDECK_KEY_INT64 4

// Key type: an unsigned 32-bit integer. It hashes like the signed one with the same bits.
#define CUTDECK_KEY_UINT32 5

// Key type: an unsigned 64-bit integer. It hashes like the signed one with the same bits.
#define CUTDECK_KEY_UINT64 6

// Key type: a float. -0.0 equals 0.0, and NaN is the largest value.
#define CUTDECK_KEY_FLOAT32 7

// Key type: a double. -0.0 equals 0.0, and NaN is the largest value.
#define CUTDECK_KEY_FLOAT64 8

// Key type: a decimal of more than 18 digits, as big-endian two's complement of any length.
#define CUTDECK_KEY_WIDE_DECIMAL 9

// Key field flag: larger values come first.
#define CUTDECK_DESCENDING 1

// Key field flag: nulls come after every value, not before.
#define CUTDECK_NULLS_LAST 2

// One field of a key.
typedef struct cutdeck_key_field {
    // For rows and Arrow, the field's index. For bytes, its offset in the key; a variable-width type takes the rest.
    uint32_t position;
    // A CUTDECK_KEY_ type. For Arrow it is 0, since the schema has the types.
    uint32_t kind;
    // CUTDECK_DESCENDING and CUTDECK_NULLS_LAST.
    uint32_t flags;
} cutdeck_key_field;

// What a shuffle moves, and how. Zero is each field's default; only num_partitions has none.
typedef struct cutdeck_dependency {
    size_t struct_size;
    uint32_t num_partitions;
    // A CUTDECK_LAYOUT_.
    uint32_t layout;
    // For bytes: the size of every key, or a CUTDECK_WIDTH_.
    uint32_t key_width;
    // For bytes: the size of every value, or a CUTDECK_WIDTH_.
    uint32_t value_width;
    // For rows: the number of fields. Their types are not needed.
    uint32_t row_fields;
    // A CUTDECK_PARTITIONER_.
    uint32_t partitioner;
    // A CUTDECK_ORDERING_.
    uint32_t ordering;
    // A CUTDECK_AGGREGATOR_.
    uint32_t aggregator;
    // Dependency flags.
    uint32_t flags;
    uint32_t num_key_fields;
    // The fields to hash, range and order by. For bytes, none means the whole key as bytes.
    const struct cutdeck_key_field *key_fields;
    // For CUTDECK_PARTITIONER_RANGE: keys (or rows), in any order, that the ranges split evenly. To choose the
    // bounds yourself, give exactly num_partitions - 1 samples. A range includes its upper bound.
    const struct cutdeck_batch *samples;
    // For ranges under CUTDECK_ORDERING_HOST: the comparator that sorts the samples during this call.
    const struct cutdeck_task_options *sample_options;
    // For Arrow: the schema of every batch, as a struct of the columns.
    const struct ArrowSchema *arrow_schema;
    // For Arrow, in place of `samples`: a batch of that schema.
    const struct ArrowArray *arrow_samples;
} cutdeck_dependency;

// Writer: a buffer for each partition.
#define CUTDECK_WRITER_BYPASS 1

// Writer: records in pages, with pointers sorted by partition.
#define CUTDECK_WRITER_SERIALIZED 2

// Writer: records combined or sorted by key.
#define CUTDECK_WRITER_SORT 3

// A shuffle's settings, as cutdeck_describe_shuffle reads them from its handle.
typedef struct cutdeck_shuffle_info {
    size_t struct_size;
    uint32_t shuffle_id;
    uint32_t num_maps;
    uint32_t num_partitions;
    // The CUTDECK_WRITER_ that registration chose.
    uint32_t writer;
    // The size of every key that writers take, or a CUTDECK_WIDTH_.
    uint32_t key_width;
    // The same for values.
    uint32_t value_width;
} cutdeck_shuffle_info;

// Fills `info` from a shuffle's handle.
int32_t cutdeck_describe_shuffle(const struct cutdeck_bytes *handle,
                                 struct cutdeck_shuffle_info *info,
                                 struct cutdeck_error **error);

// =====================================================================================================================
// 5. Batches and task options
//
// What writers, readers and sorters have in common.
// =====================================================================================================================

// Some records, as columns. Key i is keys[key_offsets[i] .. key_offsets[i + 1]], and the first offset need
// not be 0. With a fixed width the offsets are NULL, and key i starts at keys[i * width]. Values
// are the same. Rows are values, with no keys.
typedef struct cutdeck_batch {
    size_t struct_size;
    // The number of records.
    size_t count;
    const uint8_t *keys;
    // The size of the buffer `keys`.
    size_t keys_len;
    // count + 1 offsets.
    const uint32_t *key_offsets;
    const uint8_t *values;
    // The size of the buffer `values`.
    size_t values_len;
    // count + 1 offsets.
    const uint32_t *value_offsets;
    // When writing with CUTDECK_PARTITIONER_GIVEN, each record's partition. Otherwise NULL.
    const uint32_t *partitions;
} cutdeck_batch;

// Buffers of the caller for a _fill function to copy records into. Offsets are needed only where the width varies.
typedef struct cutdeck_buffers {
    size_t struct_size;
    // The most records to deliver: at least 1.
    size_t max_records;
    uint8_t *keys;
    size_t keys_capacity;
    // Room for max_records + 1 offsets. The first becomes 0.
    uint32_t *key_offsets;
    uint8_t *values;
    size_t values_capacity;
    // Room for max_records + 1 offsets. The first becomes 0.
    uint32_t *value_offsets;
} cutdeck_buffers;

// Where a callback puts its answer. It arrives zeroed.
typedef struct cutdeck_reply {
    // A combiner's result or, on failure, an optional message. It may point into an argument, or
    // into the host's memory: cutdeck copies it before the task's next callback.
    const uint8_t *data;
    size_t len;
    // A comparator's result: negative if left sorts before right, zero if they tie, and otherwise positive.
    int64_t order;
} cutdeck_reply;

// A comparator or a step of a combiner. It returns 0, or any other code to fail the task.
// It runs on the thread that called the task, only during that call, and must not call that task,
// throw or longjmp. It may be called again with the same arguments, which may be unaligned.
typedef int32_t (*cutdeck_callback)(void *user_data,
                                    const uint8_t *left,
                                    size_t left_len,
                                    const uint8_t *right,
                                    size_t right_len,
                                    struct cutdeck_reply *reply);

// Flag of a compare_pairs call: it continues the series that began with the task's last call without this
// flag. Within a series, every key stays unchanged at its address. So a host that converts keys to objects can
// cache them by address and length, and must clear that cache when the flag is absent. Since 1.1.
#define CUTDECK_PAIRS_CONTINUED 1

// Two keys, or two rows, to compare. They may be unaligned. Since 1.1.
typedef struct cutdeck_pair {
    const uint8_t *left;
    size_t left_len;
    const uint8_t *right;
    size_t right_len;
} cutdeck_pair;

// Compares `count` pairs, at least one, and sets orders[i] for pairs[i] as a comparator sets its reply's `order`.
// `reply` is only for a failure's message. The rules of cutdeck_callback hold for it too. Since 1.1.
typedef int32_t (*cutdeck_compare_pairs_callback)(void *user_data,
                                                  const struct cutdeck_pair *pairs,
                                                  size_t count,
                                                  uint32_t flags,
                                                  int64_t *orders,
                                                  struct cutdeck_reply *reply);

// Task flag: the task returns CUTDECK_NEED_MEMORY, and waits for a grant, before it buffers more than its minimum.
// See cutdeck_writer_memory.
#define CUTDECK_TASK_HOST_MEMORY 1

// Task flag: a reader delivers records by map index, then by partition, instead of local blocks first. A reader
// that sorts or groups always reads in that order. Writers accept the flag and are not affected, so that one set
// of options can serve both. Since 1.1.
#define CUTDECK_TASK_MAP_ORDER 2

// How one writer or reader runs. NULL in its place means all defaults.
typedef struct cutdeck_task_options {
    size_t struct_size;
    // CUTDECK_TASK_ flags.
    uint32_t flags;
    uint32_t reserved;
    // Passed to each callback. Kept until the task is freed.
    void *user_data;
    // For CUTDECK_ORDERING_HOST: a total order of two keys, or of two rows.
    cutdeck_callback compare;
    // For CUTDECK_AGGREGATOR_HOST: makes a combined value from `right`, a key's first value. `left` is empty.
    cutdeck_callback create_combiner;
    // Adds the value `right` to the combined value `left`.
    cutdeck_callback merge_value;
    // Joins two combined values; `left` is the earlier.
    cutdeck_callback merge_combiners;
    // In place of `compare`, for a host whose every call is costly, such as one into a JVM: sorts and range
    // partitioning then ask for dozens of comparisons in each call. Since 1.1.
    cutdeck_compare_pairs_callback compare_pairs;
} cutdeck_task_options;

// =====================================================================================================================
// 6. Writing and committing
//
// After cutdeck_get_writer and cutdeck_write_records, a map task commits, and sends its map status to the driver.
// =====================================================================================================================

// Writes one map task's records. Any thread may call it; calls run one at a time.
typedef struct cutdeck_writer cutdeck_writer;

// Publishes the output of a writer from cutdeck_get_writer, and fills `status` for cutdeck_commit_map_status. If
// this map id was committed before, the earlier output is kept, and the status describes that. It blocks on the
// disk, and never asks for memory. The writer must still be freed.
int32_t cutdeck_writer_commit(struct cutdeck_writer *writer,
                              struct cutdeck_bytes *status,
                              struct cutdeck_error **error);

// Drops a writer's records and files. It does nothing once the writer has ended. The writer must still be freed.
int32_t cutdeck_writer_abort(struct cutdeck_writer *writer, struct cutdeck_error **error);

// Makes the call in progress, or the next, fail with CUTDECK_CANCELLED. It never blocks.
void cutdeck_writer_cancel(struct cutdeck_writer *writer);

// Frees a writer, aborting it if it has not ended.
void cutdeck_writer_free(struct cutdeck_writer *writer);

// Commit outcome: readers will get this attempt's output.
#define CUTDECK_COMMIT_WON 1

// Commit outcome: another attempt of the same map was committed first, and readers keep getting that one.
#define CUTDECK_COMMIT_SUPERSEDED 2

// Commit outcome: readers will get this attempt's output, but it differs from the lost output that it replaces,
// which some readers were already given. Run every reader of the shuffle again, finished ones too, or records will
// be lost or repeated.
#define CUTDECK_COMMIT_RERUN_READERS 3

// On the driver: records the output that a map status describes. Readers get the first output committed for each
// map index, until that is reported lost. A status whose map id was reported lost is refused.
//
// `outcome` gets a CUTDECK_COMMIT_ value. It may be NULL, but then a status that would give
// CUTDECK_COMMIT_RERUN_READERS is refused, since the host could not learn that it must act.
int32_t cutdeck_commit_map_status(struct cutdeck_manager *manager,
                                  const struct cutdeck_bytes *status,
                                  uint32_t *outcome,
                                  struct cutdeck_error **error);

// A committed map output, as cutdeck_describe_map_status reads it from its status.
typedef struct cutdeck_map_info {
    size_t struct_size;
    uint64_t map_id;
    // The size of the data file.
    uint64_t bytes;
    uint32_t shuffle_id;
    uint32_t map_index;
} cutdeck_map_info;

// Fills `info` from a map status. `location`, which may be NULL, gets the directory or URL of its output.
int32_t cutdeck_describe_map_status(const struct cutdeck_bytes *status,
                                    struct cutdeck_map_info *info,
                                    struct cutdeck_bytes *location,
                                    struct cutdeck_error **error);

// =====================================================================================================================
// 7. Planning and reading
//
// The driver sizes its reduce tasks. Each opens a reader, with cutdeck_open_reader in the driver's process or from
// a list of blocks in another, and takes records until CUTDECK_DONE.
// =====================================================================================================================

// Pass this as `end_map` to take every map from `start_map` on.
#define CUTDECK_ALL_MAPS 2147483647

// On the driver: fills `sizes` with the stored bytes of each partition in a range, summed over a range of maps, so
// that the host can read small partitions together. Each block's size is rounded up, by about a tenth at most. An
// empty block counts as 0.
int32_t cutdeck_partition_bytes(struct cutdeck_manager *manager,
                                const struct cutdeck_bytes *handle,
                                uint32_t start_map,
                                uint32_t end_map,
                                uint32_t start_partition,
                                uint32_t end_partition,
                                uint64_t *sizes,
                                size_t capacity,
                                struct cutdeck_error **error);

// On the driver: fills `sizes` with the stored bytes of each map in a range, summed over a range of partitions, so
// that the host can split a skewed partition. Sizes are rounded as in cutdeck_partition_bytes.
int32_t cutdeck_map_bytes(struct cutdeck_manager *manager,
                          const struct cutdeck_bytes *handle,
                          uint32_t start_map,
                          uint32_t end_map,
                          uint32_t start_partition,
                          uint32_t end_partition,
                          uint64_t *sizes,
                          size_t capacity,
                          struct cutdeck_error **error);

// On the driver: fills `blocks` with the list that a reducer in another process gives cutdeck_open_block_reader.
int32_t cutdeck_plan_read(struct cutdeck_manager *manager,
                          const struct cutdeck_bytes *handle,
                          uint32_t start_map,
                          uint32_t end_map,
                          uint32_t start_partition,
                          uint32_t end_partition,
                          struct cutdeck_bytes *blocks,
                          struct cutdeck_error **error);

// In any process: opens a reader of the blocks that cutdeck_plan_read listed. `options` may be NULL.
int32_t cutdeck_open_block_reader(struct cutdeck_manager *manager,
                                  const struct cutdeck_bytes *handle,
                                  const struct cutdeck_bytes *blocks,
                                  const struct cutdeck_task_options *options,
                                  struct cutdeck_reader **reader,
                                  struct cutdeck_error **error);

// Delivers one reduce task's records. Any thread may call it; calls run one at a time.
typedef struct cutdeck_reader cutdeck_reader;

// Points `batch` at the next records, which stay valid until the reader's next _next, _fill or _free.
// They may be unaligned. It blocks on the disk and the network; a reader that sorts reads everything in its first call.
//
// Returns CUTDECK_OK with at least one record, CUTDECK_DONE, with host memory CUTDECK_NEED_MEMORY,
// or with a waker CUTDECK_WOULD_BLOCK.
// A failure can come after records were delivered: only CUTDECK_DONE shows that the result is whole.
int32_t cutdeck_reader_next(struct cutdeck_reader *reader,
                            struct cutdeck_batch *batch,
                            struct cutdeck_error **error);

// As cutdeck_reader_next, but copies as many records as fit into the caller's buffers, and points
// `batch` at those. If not even one fits, it returns CUTDECK_NEED_ROOM with that record's sizes in
// keys_len and values_len.
int32_t cutdeck_reader_fill(struct cutdeck_reader *reader,
                            const struct cutdeck_buffers *buffers,
                            struct cutdeck_batch *batch,
                            struct cutdeck_error **error);

// As cutdeck_writer_cancel.
void cutdeck_reader_cancel(struct cutdeck_reader *reader);

// Frees a reader, at any point.
void cutdeck_reader_free(struct cutdeck_reader *reader);

// =====================================================================================================================
// 8. Lost output
//
// After CUTDECK_FETCH_FAILED: find the block, report the loss to the driver, and run the missing maps again.
// =====================================================================================================================

// The block that caused a CUTDECK_FETCH_FAILED.
typedef struct cutdeck_failed_block {
    size_t struct_size;
    // The directory or URL that should have held it: not NUL-terminated, and valid until the error is freed.
    const char *location;
    size_t location_len;
    uint64_t map_id;
    uint32_t shuffle_id;
    uint32_t map_index;
    // The first partition that could not be read.
    uint32_t partition;
    uint32_t reserved;
} cutdeck_failed_block;

// Fills `block` for a fetch failure. Any other error gives CUTDECK_INVALID_ARGUMENT.
int32_t cutdeck_error_block(const struct cutdeck_error *error, struct cutdeck_failed_block *block);

// On the driver: forgets the output of one map attempt, so that its map counts as missing. `removed`, which may be
// NULL, gets 1, or 0 if that output was already forgotten or replaced.
int32_t cutdeck_report_lost_output(struct cutdeck_manager *manager,
                                   const struct cutdeck_bytes *handle,
                                   uint64_t map_id,
                                   uint32_t *removed,
                                   struct cutdeck_error **error);

// On the driver: forgets the shuffle's outputs in a directory or at a URL. `removed`, which may be NULL, gets how
// many.
//
// Several readers may report the same loss, some after its maps have run again. So outputs that were committed at
// the location after an earlier loss are kept, until cutdeck_report_lost_output shows that one of them is lost
// too. If the host never calls that function, they are kept only until a reader has been given them.
int32_t cutdeck_report_lost_location(struct cutdeck_manager *manager,
                                     const struct cutdeck_bytes *handle,
                                     const char *location,
                                     size_t location_len,
                                     uint32_t *removed,
                                     struct cutdeck_error **error);

// On the driver: `count` gets the number of maps that have no output, and so must run. `indexes` gets the first
// `capacity` of their map indexes.
int32_t cutdeck_missing_maps(struct cutdeck_manager *manager,
                             const struct cutdeck_bytes *handle,
                             uint32_t *indexes,
                             size_t capacity,
                             size_t *count,
                             struct cutdeck_error **error);

// =====================================================================================================================
// 9. Memory that the host manages
//
// A task opened with CUTDECK_TASK_HOST_MEMORY returns CUTDECK_NEED_MEMORY when its buffers must grow. The host
// then grants memory, or has the task spill. Any task can be asked what it holds, or to spill.
// =====================================================================================================================

// `needed` gets the bytes that the last CUTDECK_NEED_MEMORY asked for, and `reserved` the bytes of the budget that
// the writer holds. Either may be NULL. A task reserves its minimum, which grows with its largest record, without
// asking; grants are for buffering beyond that.
int32_t cutdeck_writer_memory(struct cutdeck_writer *writer,
                              size_t *needed,
                              size_t *reserved,
                              struct cutdeck_error **error);

// Lets a writer with CUTDECK_TASK_HOST_MEMORY buffer `bytes` more. Grants last until cutdeck_writer_spill, or
// until the writer ends.
int32_t cutdeck_writer_grant(struct cutdeck_writer *writer, size_t bytes, struct cutdeck_error **error);

// Moves a writer's records to disk, asking for no memory. Another thread may call it: it waits for the
// call in progress. `freed`, which may be NULL, gets the bytes freed: with host memory, all that was granted.
int32_t cutdeck_writer_spill(struct cutdeck_writer *writer, size_t *freed, struct cutdeck_error **error);

// As cutdeck_writer_memory.
int32_t cutdeck_reader_memory(struct cutdeck_reader *reader,
                              size_t *needed,
                              size_t *reserved,
                              struct cutdeck_error **error);

// As cutdeck_writer_grant.
int32_t cutdeck_reader_grant(struct cutdeck_reader *reader, size_t bytes, struct cutdeck_error **error);

// As cutdeck_writer_spill. The batch last delivered stays valid. Once the reader is merging its spills, the
// buffers of that merge cannot be freed.
int32_t cutdeck_reader_spill(struct cutdeck_reader *reader, size_t *freed, struct cutdeck_error **error);

// Gives the memory budget, and the part that tasks hold now. Either may be NULL.
int32_t cutdeck_manager_memory(struct cutdeck_manager *manager,
                               size_t *budget,
                               size_t *reserved,
                               struct cutdeck_error **error);

// =====================================================================================================================
// 10. Across machines
//
// Block servers, push-merge, and readers that do not block. docs/deployment.md is the guide.
// =====================================================================================================================

// Fills `url` with the URL of the block server that serves this manager's output, which has the real
// port if the server is inside the manager. It is not NUL-terminated, and is empty if there is no server.
int32_t cutdeck_manager_server_url(struct cutdeck_manager *manager,
                                   struct cutdeck_bytes *url,
                                   struct cutdeck_error **error);

// On the driver: names the block servers that the maps of later registrations push to, as URLs
// separated by commas, in place of spark.cutdeck.push.mergers. Empty text turns push-merge off.
int32_t cutdeck_set_mergers(struct cutdeck_manager *manager,
                            const char *urls,
                            size_t urls_len,
                            struct cutdeck_error **error);

// On the driver, once the maps have ended: closes a shuffle's merged blocks to further pushes, so that readers
// planned from now on use them. It blocks for spark.shuffle.push.results.timeout at most, skips mergers that fail,
// and is safe to repeat. `merged`, which may be NULL, gets the number of partitions that have a merged block.
int32_t cutdeck_finalize_merge(struct cutdeck_manager *manager,
                               const struct cutdeck_bytes *handle,
                               uint32_t *merged,
                               struct cutdeck_error **error);

// Tells the host to call a reader again. It runs on any thread, perhaps before the call that returns
// CUTDECK_WOULD_BLOCK has ended, and perhaps when the reader still cannot go on. It must return quickly, and must
// not call cutdeck, throw or longjmp.
typedef void (*cutdeck_waker)(void *user_data);

// Makes a reader return where it would wait for the network: cutdeck_reader_next, _fill and _next_arrow give
// CUTDECK_WOULD_BLOCK, and an Arrow stream EAGAIN. `waker` is then called when the reader has records or a failure
// to deliver. Cancelling does not call it.
//
// `user_data` is kept until the reader is freed or given another waker. Both of those wait for a running waker to
// return, so do them without holding a lock that the waker takes.
int32_t cutdeck_reader_set_waker(struct cutdeck_reader *reader,
                                 cutdeck_waker waker,
                                 void *user_data,
                                 struct cutdeck_error **error);

// =====================================================================================================================
// 11. Hosts that own the files
//
// A host such as Spark names, commits and fetches the files itself, and registers nothing. It writes with an
// output writer, and gives the blocks that it fetches to a decoder or a sorter.
// =====================================================================================================================

// Output flag: compute Spark's order-independent row checksum of the values.
#define CUTDECK_OUTPUT_ROW_CHECKSUM 1

// The files of an output writer. Each must not exist yet, or be empty.
typedef struct cutdeck_output_files {
    size_t struct_size;
    // Receives the output, during cutdeck_writer_finish.
    const char *data_path;
    size_t data_path_len;
    // Used if the writer spills, and unlinked as soon as it is open.
    const char *spill_path;
    size_t spill_path_len;
    // The map's place in its stage, on which round-robin placement depends.
    uint32_t map_index;
    // CUTDECK_OUTPUT_ flags.
    uint32_t flags;
} cutdeck_output_files;

// Opens a writer of files that the host names and commits, as Spark does. Nothing is registered.
// It ends with cutdeck_writer_finish. `options` may be NULL.
int32_t cutdeck_open_output_writer(struct cutdeck_manager *manager,
                                   const struct cutdeck_dependency *dependency,
                                   const struct cutdeck_output_files *files,
                                   const struct cutdeck_task_options *options,
                                   struct cutdeck_writer **writer,
                                   struct cutdeck_error **error);

// Writes the data file of a writer from cutdeck_open_output_writer. `lengths` gets each partition's
// stored size, and `count` must be the number of partitions. `checksums` gets Spark's checksum of each;
// it may be NULL, and must be if checksums are off. `row_checksum`, which may be NULL, gets Spark's row
// checksum, or 0 if that was not asked for. It blocks on the disk. The writer must still be freed.
int32_t cutdeck_writer_finish(struct cutdeck_writer *writer,
                              uint64_t *lengths,
                              uint64_t *checksums,
                              size_t count,
                              uint64_t *row_checksum,
                              struct cutdeck_error **error);

// Pass this as the length of a block if the host does not know it.
#define CUTDECK_UNKNOWN_LENGTH UINT64_MAX

// Decodes blocks that the host fetches itself, one after another. For each block: call _expect; call _feed and
// _next in turn until the bytes are used up; call _end_block; and call _next until CUTDECK_DONE. It neither sorts
// nor combines, and never touches the disk. Any thread may call it; calls run one at a time.
typedef struct cutdeck_decoder cutdeck_decoder;

// Opens a decoder of blocks that were written with this dependency, and with this manager's encryption key if it
// has one.
int32_t cutdeck_open_decoder(struct cutdeck_manager *manager,
                             const struct cutdeck_dependency *dependency,
                             struct cutdeck_decoder **decoder,
                             struct cutdeck_error **error);

// Starts a block, which may hold only the partitions [start_partition, end_partition). `length` is the sum of the
// lengths that its writers gave, and lets the decoder detect a block that was cut short.
//
// `length` may be CUTDECK_UNKNOWN_LENGTH for the block of a single map that has records in end_partition - 1: the
// decoder then checks that the block ends with that partition. A block that joins several maps needs its length.
int32_t cutdeck_decoder_expect(struct cutdeck_decoder *decoder,
                               uint32_t start_partition,
                               uint32_t end_partition,
                               uint64_t length,
                               struct cutdeck_error **error);

// Copies in more of the block, and sets `taken` to how many bytes it took. That is fewer than `len`
// when its buffer is full: take records until CUTDECK_NEED_INPUT, then feed the rest.
int32_t cutdeck_decoder_feed(struct cutdeck_decoder *decoder,
                             const uint8_t *data,
                             size_t len,
                             size_t *taken,
                             struct cutdeck_error **error);

// Says that the block has no more bytes.
int32_t cutdeck_decoder_end_block(struct cutdeck_decoder *decoder, struct cutdeck_error **error);

// As cutdeck_reader_next. It returns CUTDECK_NEED_INPUT when it has used up its bytes, CUTDECK_DONE once
// the block has ended and was whole, and CUTDECK_CORRUPT for one that is cut or damaged.
int32_t cutdeck_decoder_next(struct cutdeck_decoder *decoder,
                             struct cutdeck_batch *batch,
                             struct cutdeck_error **error);

// As cutdeck_decoder_next, but into the caller's buffers, like cutdeck_reader_fill.
int32_t cutdeck_decoder_fill(struct cutdeck_decoder *decoder,
                             const struct cutdeck_buffers *buffers,
                             struct cutdeck_batch *batch,
                             struct cutdeck_error **error);

// Gives the partition of the last segment that was fully decoded.
int32_t cutdeck_decoder_last_partition(struct cutdeck_decoder *decoder,
                                       uint32_t *partition,
                                       struct cutdeck_error **error);

// Frees a decoder, at any point.
void cutdeck_decoder_free(struct cutdeck_decoder *decoder);

// Sorts records that the host has, and blocks that it fetches itself. Write records and feed blocks, call _finish,
// and call _next until CUTDECK_DONE. The records come in one sorted sequence, combined if there is an aggregator,
// with equal keys in order of arrival. It spills when it must. Any thread may call it; calls run one at a time.
typedef struct cutdeck_sorter cutdeck_sorter;

// Opens a sorter. The dependency has the bytes or rows layout, and an ordering or an aggregator. Blocks must have
// been written with the same layout and this manager's encryption key; their key fields may differ. `options` may
// be NULL.
//
// `spill_path` must not exist, or be an empty file. It is used only if the sorter spills, and unlinked as soon as
// it is open. If its length is 0, spills go to the manager's directories.
int32_t cutdeck_open_sorter(struct cutdeck_manager *manager,
                            const struct cutdeck_dependency *dependency,
                            const char *spill_path,
                            size_t spill_path_len,
                            const struct cutdeck_task_options *options,
                            struct cutdeck_sorter **sorter,
                            struct cutdeck_error **error);

// As cutdeck_write_records. It is refused while a block is open, and the batch's `partitions` must be NULL.
int32_t cutdeck_sorter_write(struct cutdeck_sorter *sorter,
                             const struct cutdeck_batch *batch,
                             size_t *taken,
                             struct cutdeck_error **error);

// Starts a block, as cutdeck_decoder_expect does.
int32_t cutdeck_sorter_expect(struct cutdeck_sorter *sorter,
                              uint32_t start_partition,
                              uint32_t end_partition,
                              uint64_t length,
                              struct cutdeck_error **error);

// Takes more of the block. `taken`, which may be NULL, gets the number of bytes taken. That is all of them,
// except with CUTDECK_NEED_MEMORY: then grant memory or ask for a spill, and feed the rest.
int32_t cutdeck_sorter_feed(struct cutdeck_sorter *sorter,
                            const uint8_t *data,
                            size_t len,
                            size_t *taken,
                            struct cutdeck_error **error);

// Ends the block. After CUTDECK_NEED_MEMORY, grant memory or ask for a spill, and call it again. A block that is
// cut or damaged gives CUTDECK_CORRUPT, here or while it is fed. The whole sorter then fails, since it cannot take
// back the records that it already has from that block.
int32_t cutdeck_sorter_end_block(struct cutdeck_sorter *sorter, struct cutdeck_error **error);

// Ends the input, and sorts it. It is refused while a block is open, or while the rest of a batch that gave
// CUTDECK_NEED_MEMORY is unwritten. It may block on the disk, and never asks for memory.
int32_t cutdeck_sorter_finish(struct cutdeck_sorter *sorter, struct cutdeck_error **error);

// As cutdeck_reader_next, once the sorter is finished. By CUTDECK_DONE it has freed its memory and spills.
int32_t cutdeck_sorter_next(struct cutdeck_sorter *sorter,
                            struct cutdeck_batch *batch,
                            struct cutdeck_error **error);

// As cutdeck_sorter_next, but into the caller's buffers, like cutdeck_reader_fill.
int32_t cutdeck_sorter_fill(struct cutdeck_sorter *sorter,
                            const struct cutdeck_buffers *buffers,
                            struct cutdeck_batch *batch,
                            struct cutdeck_error **error);

// As cutdeck_writer_cancel.
void cutdeck_sorter_cancel(struct cutdeck_sorter *sorter);

// As cutdeck_writer_memory.
int32_t cutdeck_sorter_memory(struct cutdeck_sorter *sorter,
                              size_t *needed,
                              size_t *reserved,
                              struct cutdeck_error **error);

// As cutdeck_writer_grant.
int32_t cutdeck_sorter_grant(struct cutdeck_sorter *sorter, size_t bytes, struct cutdeck_error **error);

// As cutdeck_reader_spill.
int32_t cutdeck_sorter_spill(struct cutdeck_sorter *sorter, size_t *freed, struct cutdeck_error **error);

// Frees a sorter, at any point.
void cutdeck_sorter_free(struct cutdeck_sorter *sorter);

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

// As cutdeck_write_records, for the Arrow layout. `batch` is a struct array of the columns, and `schema` describes
// it. Both are borrowed: the caller still releases them. If a column's type is not compatible with the shuffle's,
// the error names it. For CUTDECK_PARTITIONER_GIVEN, `partitions` has an id for each row of the batch; otherwise
// it is NULL.
//
// It writes the rows from `first_row` on. Pass 0 for a new batch. To go on after CUTDECK_NEED_MEMORY, pass the
// same batch, with the last `first_row` plus `taken`. Any other value is refused.
int32_t cutdeck_write_arrow(struct cutdeck_writer *writer,
                            const struct ArrowSchema *schema,
                            const struct ArrowArray *batch,
                            const uint32_t *partitions,
                            size_t first_row,
                            size_t *taken,
                            struct cutdeck_error **error);

// As cutdeck_reader_next, for the Arrow layout. With CUTDECK_OK, `batch` is a struct array of the
// shuffle's columns, which the caller releases at any time. Otherwise it is marked as released.
// It has `max_rows` rows, or fewer at the end and where memory or the columns' types cannot hold so many.
int32_t cutdeck_reader_next_arrow(struct cutdeck_reader *reader,
                                  size_t max_rows,
                                  struct ArrowArray *batch,
                                  struct cutdeck_error **error);

// Fills `stream` with the batches of cutdeck_reader_next_arrow. The caller releases the stream and frees
// the reader, in either order. After the stream has failed, cutdeck_reader_next_arrow gives the error in full.
// A reader with host memory makes the stream return EAGAIN when it needs a grant or a spill.
// One that has delivered all its rows is refused.
int32_t cutdeck_reader_arrow_stream(struct cutdeck_reader *reader,
                                    size_t max_rows,
                                    struct ArrowArrayStream *stream,
                                    struct cutdeck_error **error);

// As cutdeck_decoder_next, but with batches like those of cutdeck_reader_next_arrow. None spans two blocks.
int32_t cutdeck_decoder_next_arrow(struct cutdeck_decoder *decoder,
                                   size_t max_rows,
                                   struct ArrowArray *batch,
                                   struct cutdeck_error **error);

// =====================================================================================================================
// 13. Figures
//
// The counts and times of one task, or of all of a manager's.
// =====================================================================================================================

// Figure: records that the host gave a writer.
#define CUTDECK_FIGURE_RECORDS_TAKEN 0

// Figure: the bytes of the keys and values that the host gave a writer.
#define CUTDECK_FIGURE_BYTES_TAKEN 1

// Figure: records in the finished output, after any combining.
#define CUTDECK_FIGURE_RECORDS_WRITTEN 2

// Figure: the size of the finished data file.
#define CUTDECK_FIGURE_BYTES_WRITTEN 3

// Figure: nanoseconds in a writer's calls, spills and commit included. A write that only buffers four records
// or fewer is not timed.
#define CUTDECK_FIGURE_WRITE_NANOS 4

// Figure: nanoseconds in finishing the output and committing it.
#define CUTDECK_FIGURE_COMMIT_NANOS 5

// Figure: spills.
#define CUTDECK_FIGURE_SPILLS 6

// Figure: the size in memory of what was spilled.
#define CUTDECK_FIGURE_MEMORY_BYTES_SPILLED 7

// Figure: the size on disk of what was spilled.
#define CUTDECK_FIGURE_DISK_BYTES_SPILLED 8

// Figure: nanoseconds in spilling.
#define CUTDECK_FIGURE_SPILL_NANOS 9

// Figure: records decoded from blocks, before any combining.
#define CUTDECK_FIGURE_RECORDS_READ 10

// Figure: the bytes of the keys and values that were decoded.
#define CUTDECK_FIGURE_BYTES_DECODED 11

// Figure: blocks read from a file system, or fed to a decoder.
#define CUTDECK_FIGURE_LOCAL_BLOCKS_READ 12

// Figure: the stored size of the local blocks that were read.
#define CUTDECK_FIGURE_LOCAL_BYTES_READ 13

// Figure: nanoseconds in a reader's or decoder's calls.
#define CUTDECK_FIGURE_READ_NANOS 14

// Figure: the most memory that the task had reserved. A manager gives the sum over its tasks.
#define CUTDECK_FIGURE_PEAK_MEMORY 15

// Figure: blocks read from block servers and object stores, including those inside merged blocks.
#define CUTDECK_FIGURE_REMOTE_BLOCKS_READ 16

// Figure: the stored size of the remote blocks that were read.
#define CUTDECK_FIGURE_REMOTE_BYTES_READ 17

// Figure: requests for remote blocks.
#define CUTDECK_FIGURE_REMOTE_REQUESTS 18

// Figure: nanoseconds from sending a request to the end of its reply, summed over the requests.
#define CUTDECK_FIGURE_REMOTE_REQUEST_NANOS 19

// Figure: nanoseconds in a reader's calls spent waiting for a reply.
#define CUTDECK_FIGURE_FETCH_WAIT_NANOS 20

// Figure: merged blocks read to their end.
#define CUTDECK_FIGURE_MERGED_BLOCKS_READ 21

// Figure: bytes read from merged blocks, including output of map attempts that the driver did not choose.
#define CUTDECK_FIGURE_MERGED_BYTES_READ 22

// Figure: merged blocks that could not be used, so that the original blocks were read instead.
#define CUTDECK_FIGURE_MERGED_FALLBACKS 23

// Figure: merged blocks that could not be used because they were damaged.
#define CUTDECK_FIGURE_MERGED_CORRUPTIONS 24

// Figure: the pieces in which merged blocks arrived.
#define CUTDECK_FIGURE_MERGED_CHUNKS_READ 25

// Figure: the part of CUTDECK_FIGURE_REMOTE_REQUEST_NANOS that was for merged blocks.
#define CUTDECK_FIGURE_MERGED_REQUEST_NANOS 26

// The number of figures in this header. Later versions append more.
#define CUTDECK_FIGURE_COUNT 27

// Gives the writer's first `count` figures, also after it has ended. Index them by CUTDECK_FIGURE_.
int32_t cutdeck_writer_figures(struct cutdeck_writer *writer,
                               uint64_t *figures,
                               size_t count,
                               struct cutdeck_error **error);

// As cutdeck_writer_figures.
int32_t cutdeck_reader_figures(struct cutdeck_reader *reader,
                               uint64_t *figures,
                               size_t count,
                               struct cutdeck_error **error);

// As cutdeck_writer_figures.
int32_t cutdeck_decoder_figures(struct cutdeck_decoder *decoder,
                                uint64_t *figures,
                                size_t count,
                                struct cutdeck_error **error);

// As cutdeck_writer_figures. The time in its calls is CUTDECK_FIGURE_READ_NANOS.
int32_t cutdeck_sorter_figures(struct cutdeck_sorter *sorter,
                               uint64_t *figures,
                               size_t count,
                               struct cutdeck_error **error);

// Gives the first `count` figures, summed over every task so far. Index them by CUTDECK_FIGURE_.
int32_t cutdeck_manager_figures(struct cutdeck_manager *manager,
                                uint64_t *figures,
                                size_t count,
                                struct cutdeck_error **error);

// =====================================================================================================================
// 14. Metrics
//
// Spark's metrics system: sources hold metrics, and sinks report them. docs/metrics.md is the guide.
// =====================================================================================================================

// Metric type: a value. An update sets it.
#define CUTDECK_METRIC_GAUGE 0

// Metric type: a count. An update, which may be negative, is added to it.
#define CUTDECK_METRIC_COUNTER 1

// Metric type: a distribution. An update is one of its values.
#define CUTDECK_METRIC_HISTOGRAM 2

// Metric type: a rate. An update is a number of events.
#define CUTDECK_METRIC_METER 3

// Metric type: a rate and a distribution. An update is one event's duration in nanoseconds.
#define CUTDECK_METRIC_TIMER 4

// Gauge value: there is none, and this report leaves the gauge out.
#define CUTDECK_VALUE_NONE 0

// Gauge value: the field `integer` holds it.
#define CUTDECK_VALUE_INTEGER 1

// Gauge value: the field `real` holds it.
#define CUTDECK_VALUE_REAL 2

// Gauge value: true unless the field `integer` is 0.
#define CUTDECK_VALUE_BOOLEAN 3

// Gauge value: the field `text` holds it, in UTF-8.
#define CUTDECK_VALUE_TEXT 4

// A gauge's value.
typedef struct cutdeck_value {
    // The CUTDECK_VALUE_ that says which field holds it.
    uint32_t value_type;
    uint32_t reserved;
    int64_t integer;
    double real;
    // Not NUL-terminated.
    const char *text;
    size_t text_len;
} cutdeck_value;

// One metric in a report. Fields that its type lacks are zero. A timer's durations are in nanoseconds.
typedef struct cutdeck_reading {
    size_t struct_size;
    // The full name. Not NUL-terminated.
    const char *name;
    size_t name_len;
    // Its CUTDECK_METRIC_ type.
    uint32_t metric_type;
    uint32_t reserved;
    // A gauge's value.
    struct cutdeck_value value;
    int64_t count;
    int64_t min;
    int64_t max;
    double mean;
    double std_dev;
    // The 50th, 75th, 95th, 98th, 99th and 99.9th.
    double percentiles[6];
    // The sorted sample of recent values that the statistics describe.
    const int64_t *sample;
    size_t sample_len;
    // Events per second since the metric was made.
    double mean_rate;
    // Events per second over the last 1, 5 and 15 minutes.
    double moving_rates[3];
} cutdeck_reading;

// Every metric at one moment: gauges, counters, histograms, meters and timers, each sorted by name.
typedef struct cutdeck_report {
    size_t struct_size;
    uint64_t unix_millis;
    const struct cutdeck_reading *const *readings;
    size_t count;
} cutdeck_report;

// Says that cutdeck is done with `user_data`. It runs once, on any thread, after every other callback
// with that data has ended.
typedef void (*cutdeck_release_callback)(void *user_data);

// Fills `value`, which arrives zeroed; a text is copied as soon as the callback returns. It runs on any
// thread, perhaps on several at once. It must not throw or longjmp, nor start, stop, free or ask for a
// report of a metrics system, and it may make any other call. The same holds for sinks and sources.
typedef void (*cutdeck_gauge_callback)(void *user_data, struct cutdeck_value *value);

// The metrics of one source, by name. Any number of threads may call it at once.
typedef struct cutdeck_registry cutdeck_registry;

// A handle through which the host updates one metric. Any number of threads may call it at once.
typedef struct cutdeck_metric cutdeck_metric;

// Makes an empty registry, for cutdeck_metrics_register_source.
int32_t cutdeck_registry_new(struct cutdeck_registry **registry, struct cutdeck_error **error);

// Gives a handle to the metric with this name and CUTDECK_METRIC_ type, which is made if it is new. It fails if a
// metric of another type has the name. Gauges are never shared: if the name is taken, that is logged, and updates
// through the handle are not reported.
int32_t cutdeck_registry_metric(struct cutdeck_registry *registry,
                                uint32_t metric_type,
                                const char *name,
                                size_t name_len,
                                struct cutdeck_metric **metric,
                                struct cutdeck_error **error);

// Adds a gauge that `read` gives for each report. If the name is taken, the gauge is logged and ignored.
// `user_data` is kept until `release`, which may be NULL, and which runs even if this call fails.
int32_t cutdeck_registry_gauge(struct cutdeck_registry *registry,
                               const char *name,
                               size_t name_len,
                               cutdeck_gauge_callback read,
                               void *user_data,
                               cutdeck_release_callback release,
                               struct cutdeck_error **error);

// Removes a metric from later reports. If there is none of that name, nothing happens.
int32_t cutdeck_registry_remove(struct cutdeck_registry *registry,
                                const char *name,
                                size_t name_len,
                                struct cutdeck_error **error);

// Frees a registry. A metrics system that has it as a source goes on reporting its metrics.
void cutdeck_registry_free(struct cutdeck_registry *registry);

// Updates a metric as its CUTDECK_METRIC_ type says. Counters and gauges take no lock.
int32_t cutdeck_metric_update(struct cutdeck_metric *metric, int64_t value, struct cutdeck_error **error);

// Frees the handle. The metric stays in its registry.
void cutdeck_metric_free(struct cutdeck_metric *metric);

// The keys `INSTANCE.sink.NAME.OPTION` of one sink, or those of one source. All texts are NUL-terminated.
typedef struct cutdeck_section {
    size_t struct_size;
    const char *name;
    // The options, sorted.
    const char *const *options;
    // The value of each.
    const char *const *values;
    size_t count;
} cutdeck_section;

// Opens one sink, on the thread that starts or adds it. It may set `state`, which arrives as `user_data`.
// It returns 0, or any other code with an optional message in `reply`.
typedef int32_t (*cutdeck_open_sink_callback)(void *user_data,
                                              const struct cutdeck_section *section,
                                              void **state,
                                              struct cutdeck_reply *reply);

// Takes a report, which is valid during the call. It returns 0, or any other code with an optional
// message in `reply`.
typedef int32_t (*cutdeck_report_callback)(void *user_data,
                                           const struct cutdeck_report *report,
                                           struct cutdeck_reply *reply);

// A kind of sink that the host implements. Only `report` is required.
typedef struct cutdeck_sink_class {
    size_t struct_size;
    // Kept until `release`, which runs even if the call that was given this struct fails.
    void *user_data;
    cutdeck_open_sink_callback open;
    // Gets the sink's state. It runs on the sink's own thread: each period, on request, and at the stop.
    cutdeck_report_callback report;
    // Gets the state of a sink that was opened, after its last report.
    cutdeck_release_callback close;
    cutdeck_release_callback release;
} cutdeck_sink_class;

// Adds one source's metrics to `registry`, which is borrowed for the call, on the thread that starts the
// system. It returns 0, or any other code with an optional message in `reply` to have the source skipped.
typedef int32_t (*cutdeck_source_callback)(void *user_data,
                                           const struct cutdeck_section *section,
                                           struct cutdeck_registry *registry,
                                           struct cutdeck_reply *reply);

// Task report flag: the task failed or was killed. As in Spark, its other figures then do not count.
#define CUTDECK_REPORT_FAILED 1

// The figures of an ended task that cutdeck cannot measure itself.
typedef struct cutdeck_task_report {
    size_t struct_size;
    // CUTDECK_REPORT_ flags.
    uint32_t flags;
    uint32_t reserved;
    uint64_t run_nanos;
    uint64_t cpu_nanos;
    uint64_t gc_nanos;
    // The time to unpack the task.
    uint64_t deserialize_nanos;
    uint64_t deserialize_cpu_nanos;
    uint64_t result_serialization_nanos;
    uint64_t result_bytes;
    // The task's input and output that are not shuffles.
    uint64_t input_bytes;
    uint64_t input_records;
    uint64_t output_bytes;
    uint64_t output_records;
    // What the host's own operators spilled: its size in memory, and on disk.
    uint64_t memory_bytes_spilled;
    uint64_t disk_bytes_spilled;
    // The wait for blocks that the host fetched itself.
    uint64_t fetch_wait_nanos;
} cutdeck_task_report;

// What the host has done on one file system since its last report of it.
typedef struct cutdeck_file_system_report {
    size_t struct_size;
    uint64_t read_bytes;
    uint64_t write_bytes;
    uint64_t read_ops;
    uint64_t large_read_ops;
    uint64_t write_ops;
} cutdeck_file_system_report;

// A metrics system: the sources and sinks of one instance, such as the driver or an executor. Any number of
// threads may call it at once.
typedef struct cutdeck_metrics cutdeck_metrics;

// Makes the metrics system of an instance, such as "driver" or "executor", and reads its configuration.
// `options` may be NULL, or those of a manager. Nothing runs until cutdeck_metrics_start.
int32_t cutdeck_metrics_new(const char *instance,
                            size_t instance_len,
                            struct cutdeck_options *options,
                            struct cutdeck_metrics **metrics,
                            struct cutdeck_error **error);

// Reports the figures of `manager` as the sources `executor`, `shuffle` and, if it has a block server,
// `blockServer`. A metrics system can follow only one manager. The two may be freed in either order.
int32_t cutdeck_metrics_follow(struct cutdeck_metrics *metrics,
                               struct cutdeck_manager *manager,
                               struct cutdeck_error **error);

// Before the start: lets the configuration pick a sink of the host's, as `*.sink.NAME.class=CLASS_NAME`.
int32_t cutdeck_metrics_define_sink(struct cutdeck_metrics *metrics,
                                    const char *class_name,
                                    size_t class_name_len,
                                    const struct cutdeck_sink_class *sink_class,
                                    struct cutdeck_error **error);

// Before the start: lets the configuration pick a source of the host's, as `*.source.NAME.class=CLASS_NAME`.
// `user_data` is kept until `release`, which may be NULL, and which runs even if this call fails.
int32_t cutdeck_metrics_define_source(struct cutdeck_metrics *metrics,
                                      const char *class_name,
                                      size_t class_name_len,
                                      cutdeck_source_callback fill,
                                      void *user_data,
                                      cutdeck_release_callback release,
                                      struct cutdeck_error **error);

// Adds a source, at any time. If the name is taken, that is logged and the call does nothing.
int32_t cutdeck_metrics_register_source(struct cutdeck_metrics *metrics,
                                        const char *name,
                                        size_t name_len,
                                        struct cutdeck_registry *registry,
                                        struct cutdeck_error **error);

// Removes a source from later reports. If there is none of that name, nothing happens.
int32_t cutdeck_metrics_remove_source(struct cutdeck_metrics *metrics,
                                      const char *name,
                                      size_t name_len,
                                      struct cutdeck_error **error);

// Starts the configured sources and sinks. What it skips is logged, and fills `warnings`, which may be NULL,
// with a line each. After a failure nothing runs, and the system can be started again.
int32_t cutdeck_metrics_start(struct cutdeck_metrics *metrics,
                              struct cutdeck_bytes *warnings,
                              struct cutdeck_error **error);

// After the start: adds a sink that the configuration does not name. The period is at least 1000 ms.
int32_t cutdeck_metrics_add_sink(struct cutdeck_metrics *metrics,
                                 const char *name,
                                 size_t name_len,
                                 uint64_t period_millis,
                                 const struct cutdeck_sink_class *sink_class,
                                 struct cutdeck_error **error);

// Gives the port that the servlets listen on, or 0 if they do not.
int32_t cutdeck_metrics_port(struct cutdeck_metrics *metrics, uint16_t *port, struct cutdeck_error **error);

// Has every sink report now. It blocks until all have, and fails if one did.
int32_t cutdeck_metrics_report(struct cutdeck_metrics *metrics, struct cutdeck_error **error);

// Reads every metric, whether or not the system runs, and calls `report` once, on this thread.
int32_t cutdeck_metrics_read(struct cutdeck_metrics *metrics,
                             cutdeck_report_callback report,
                             void *user_data,
                             struct cutdeck_error **error);

// Makes a last report to every sink, closes them and joins their threads. Safe to repeat.
int32_t cutdeck_metrics_stop(struct cutdeck_metrics *metrics, struct cutdeck_error **error);

// Stops a metrics system if it runs, and frees it.
void cutdeck_metrics_free(struct cutdeck_metrics *metrics);

// Reports that a task has started.
int32_t cutdeck_metrics_task_started(struct cutdeck_metrics *metrics, struct cutdeck_error **error);

// Reports that a task has ended. If no task is running, this one also counts as started.
int32_t cutdeck_metrics_task_ended(struct cutdeck_metrics *metrics,
                                   const struct cutdeck_task_report *report,
                                   struct cutdeck_error **error);

// Reports that the host's pool of task threads has `size` threads now, and may have `max_size`.
int32_t cutdeck_metrics_pool_size(struct cutdeck_metrics *metrics,
                                  uint64_t size,
                                  uint64_t max_size,
                                  struct cutdeck_error **error);

// Adds to the gauges of a file system, such as "hdfs", if spark.executor.metrics.fileSystemSchemes lists it.
int32_t cutdeck_metrics_file_system_used(struct cutdeck_metrics *metrics,
                                         const char *scheme,
                                         size_t scheme_len,
                                         const struct cutdeck_file_system_report *report,
                                         struct cutdeck_error **error);

// =====================================================================================================================
// 15. The function table
//
// For hosts that use dlopen: every function but cutdeck_get_api, without its prefix. Later versions append more.
// =====================================================================================================================

struct cutdeck_api {
    uint32_t (*version)(void);
    int32_t (*error_status)(const struct cutdeck_error *error);
    const char *(*error_message)(const struct cutdeck_error *error);
    int32_t (*error_block)(const struct cutdeck_error *error, struct cutdeck_failed_block *block);
    void (*error_free)(struct cutdeck_error *error);
    void (*bytes_free)(struct cutdeck_bytes *bytes);
    int32_t (*options_new)(struct cutdeck_options **options, struct cutdeck_error **error);
    int32_t (*options_set)(struct cutdeck_options *options, const char *key, size_t key_len, const char *value, size_t value_len, struct cutdeck_error **error);
    void (*options_free)(struct cutdeck_options *options);
    int32_t (*manager_new)(struct cutdeck_options *options, struct cutdeck_manager **manager, struct cutdeck_error **error);
    void (*manager_free)(struct cutdeck_manager *manager);
    int32_t (*manager_memory)(struct cutdeck_manager *manager, size_t *budget, size_t *reserved, struct cutdeck_error **error);
    int32_t (*manager_figures)(struct cutdeck_manager *manager, uint64_t *figures, size_t count, struct cutdeck_error **error);
    int32_t (*register_shuffle)(struct cutdeck_manager *manager, uint32_t shuffle_id, uint32_t num_maps, const struct cutdeck_dependency *dependency, struct cutdeck_bytes *handle, struct cutdeck_error **error);
    int32_t (*unregister_shuffle)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, struct cutdeck_error **error);
    int32_t (*describe_shuffle)(const struct cutdeck_bytes *handle, struct cutdeck_shuffle_info *info, struct cutdeck_error **error);
    int32_t (*commit_map_status)(struct cutdeck_manager *manager, const struct cutdeck_bytes *status, uint32_t *outcome, struct cutdeck_error **error);
    int32_t (*describe_map_status)(const struct cutdeck_bytes *status, struct cutdeck_map_info *info, struct cutdeck_bytes *location, struct cutdeck_error **error);
    int32_t (*report_lost_output)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint64_t map_id, uint32_t *removed, struct cutdeck_error **error);
    int32_t (*report_lost_location)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, const char *location, size_t location_len, uint32_t *removed, struct cutdeck_error **error);
    int32_t (*missing_maps)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t *indexes, size_t capacity, size_t *count, struct cutdeck_error **error);
    int32_t (*partition_bytes)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t start_map, uint32_t end_map, uint32_t start_partition, uint32_t end_partition, uint64_t *sizes, size_t capacity, struct cutdeck_error **error);
    int32_t (*map_bytes)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t start_map, uint32_t end_map, uint32_t start_partition, uint32_t end_partition, uint64_t *sizes, size_t capacity, struct cutdeck_error **error);
    int32_t (*plan_read)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t start_map, uint32_t end_map, uint32_t start_partition, uint32_t end_partition, struct cutdeck_bytes *blocks, struct cutdeck_error **error);
    int32_t (*get_writer)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t map_index, uint64_t map_id, const struct cutdeck_task_options *options, struct cutdeck_writer **writer, struct cutdeck_error **error);
    int32_t (*open_output_writer)(struct cutdeck_manager *manager, const struct cutdeck_dependency *dependency, const struct cutdeck_output_files *files, const struct cutdeck_task_options *options, struct cutdeck_writer **writer, struct cutdeck_error **error);
    int32_t (*write_records)(struct cutdeck_writer *writer, const struct cutdeck_batch *batch, size_t *taken, struct cutdeck_error **error);
    int32_t (*writer_commit)(struct cutdeck_writer *writer, struct cutdeck_bytes *status, struct cutdeck_error **error);
    int32_t (*writer_finish)(struct cutdeck_writer *writer, uint64_t *lengths, uint64_t *checksums, size_t count, uint64_t *row_checksum, struct cutdeck_error **error);
    int32_t (*writer_abort)(struct cutdeck_writer *writer, struct cutdeck_error **error);
    void (*writer_cancel)(struct cutdeck_writer *writer);
    int32_t (*writer_memory)(struct cutdeck_writer *writer, size_t *needed, size_t *reserved, struct cutdeck_error **error);
    int32_t (*writer_grant)(struct cutdeck_writer *writer, size_t bytes, struct cutdeck_error **error);
    int32_t (*writer_spill)(struct cutdeck_writer *writer, size_t *freed, struct cutdeck_error **error);
    int32_t (*writer_figures)(struct cutdeck_writer *writer, uint64_t *figures, size_t count, struct cutdeck_error **error);
    void (*writer_free)(struct cutdeck_writer *writer);
    int32_t (*open_reader)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t start_map, uint32_t end_map, uint32_t start_partition, uint32_t end_partition, const struct cutdeck_task_options *options, struct cutdeck_reader **reader, struct cutdeck_error **error);
    int32_t (*open_block_reader)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, const struct cutdeck_bytes *blocks, const struct cutdeck_task_options *options, struct cutdeck_reader **reader, struct cutdeck_error **error);
    int32_t (*reader_next)(struct cutdeck_reader *reader, struct cutdeck_batch *batch, struct cutdeck_error **error);
    int32_t (*reader_fill)(struct cutdeck_reader *reader, const struct cutdeck_buffers *buffers, struct cutdeck_batch *batch, struct cutdeck_error **error);
    void (*reader_cancel)(struct cutdeck_reader *reader);
    int32_t (*reader_memory)(struct cutdeck_reader *reader, size_t *needed, size_t *reserved, struct cutdeck_error **error);
    int32_t (*reader_grant)(struct cutdeck_reader *reader, size_t bytes, struct cutdeck_error **error);
    int32_t (*reader_spill)(struct cutdeck_reader *reader, size_t *freed, struct cutdeck_error **error);
    int32_t (*reader_figures)(struct cutdeck_reader *reader, uint64_t *figures, size_t count, struct cutdeck_error **error);
    void (*reader_free)(struct cutdeck_reader *reader);
    int32_t (*open_decoder)(struct cutdeck_manager *manager, const struct cutdeck_dependency *dependency, struct cutdeck_decoder **decoder, struct cutdeck_error **error);
    int32_t (*decoder_expect)(struct cutdeck_decoder *decoder, uint32_t start_partition, uint32_t end_partition, uint64_t length, struct cutdeck_error **error);
    int32_t (*decoder_feed)(struct cutdeck_decoder *decoder, const uint8_t *data, size_t len, size_t *taken, struct cutdeck_error **error);
    int32_t (*decoder_end_block)(struct cutdeck_decoder *decoder, struct cutdeck_error **error);
    int32_t (*decoder_next)(struct cutdeck_decoder *decoder, struct cutdeck_batch *batch, struct cutdeck_error **error);
    int32_t (*decoder_fill)(struct cutdeck_decoder *decoder, const struct cutdeck_buffers *buffers, struct cutdeck_batch *batch, struct cutdeck_error **error);
    int32_t (*decoder_figures)(struct cutdeck_decoder *decoder, uint64_t *figures, size_t count, struct cutdeck_error **error);
    void (*decoder_free)(struct cutdeck_decoder *decoder);
    int32_t (*log_to_callback)(uint32_t level, cutdeck_log_callback callback, void *user_data, struct cutdeck_error **error);
    int32_t (*log_to_stderr)(struct cutdeck_error **error);
    int32_t (*metrics_new)(const char *instance, size_t instance_len, struct cutdeck_options *options, struct cutdeck_metrics **metrics, struct cutdeck_error **error);
    int32_t (*metrics_follow)(struct cutdeck_metrics *metrics, struct cutdeck_manager *manager, struct cutdeck_error **error);
    int32_t (*metrics_define_sink)(struct cutdeck_metrics *metrics, const char *class_name, size_t class_name_len, const struct cutdeck_sink_class *sink_class, struct cutdeck_error **error);
    int32_t (*metrics_define_source)(struct cutdeck_metrics *metrics, const char *class_name, size_t class_name_len, cutdeck_source_callback fill, void *user_data, cutdeck_release_callback release, struct cutdeck_error **error);
    int32_t (*metrics_register_source)(struct cutdeck_metrics *metrics, const char *name, size_t name_len, struct cutdeck_registry *registry, struct cutdeck_error **error);
    int32_t (*metrics_remove_source)(struct cutdeck_metrics *metrics, const char *name, size_t name_len, struct cutdeck_error **error);
    int32_t (*metrics_start)(struct cutdeck_metrics *metrics, struct cutdeck_bytes *warnings, struct cutdeck_error **error);
    int32_t (*metrics_add_sink)(struct cutdeck_metrics *metrics, const char *name, size_t name_len, uint64_t period_millis, const struct cutdeck_sink_class *sink_class, struct cutdeck_error **error);
    int32_t (*metrics_port)(struct cutdeck_metrics *metrics, uint16_t *port, struct cutdeck_error **error);
    int32_t (*metrics_report)(struct cutdeck_metrics *metrics, struct cutdeck_error **error);
    int32_t (*metrics_read)(struct cutdeck_metrics *metrics, cutdeck_report_callback report, void *user_data, struct cutdeck_error **error);
    int32_t (*metrics_stop)(struct cutdeck_metrics *metrics, struct cutdeck_error **error);
    void (*metrics_free)(struct cutdeck_metrics *metrics);
    int32_t (*metrics_task_started)(struct cutdeck_metrics *metrics, struct cutdeck_error **error);
    int32_t (*metrics_task_ended)(struct cutdeck_metrics *metrics, const struct cutdeck_task_report *report, struct cutdeck_error **error);
    int32_t (*metrics_pool_size)(struct cutdeck_metrics *metrics, uint64_t size, uint64_t max_size, struct cutdeck_error **error);
    int32_t (*metrics_file_system_used)(struct cutdeck_metrics *metrics, const char *scheme, size_t scheme_len, const struct cutdeck_file_system_report *report, struct cutdeck_error **error);
    int32_t (*registry_new)(struct cutdeck_registry **registry, struct cutdeck_error **error);
    int32_t (*registry_metric)(struct cutdeck_registry *registry, uint32_t metric_type, const char *name, size_t name_len, struct cutdeck_metric **metric, struct cutdeck_error **error);
    int32_t (*registry_gauge)(struct cutdeck_registry *registry, const char *name, size_t name_len, cutdeck_gauge_callback read, void *user_data, cutdeck_release_callback release, struct cutdeck_error **error);
    int32_t (*registry_remove)(struct cutdeck_registry *registry, const char *name, size_t name_len, struct cutdeck_error **error);
    void (*registry_free)(struct cutdeck_registry *registry);
    int32_t (*metric_update)(struct cutdeck_metric *metric, int64_t value, struct cutdeck_error **error);
    void (*metric_free)(struct cutdeck_metric *metric);
    int32_t (*decoder_last_partition)(struct cutdeck_decoder *decoder, uint32_t *partition, struct cutdeck_error **error);
    int32_t (*write_arrow)(struct cutdeck_writer *writer, const struct ArrowSchema *schema, const struct ArrowArray *batch, const uint32_t *partitions, size_t first_row, size_t *taken, struct cutdeck_error **error);
    int32_t (*reader_next_arrow)(struct cutdeck_reader *reader, size_t max_rows, struct ArrowArray *batch, struct cutdeck_error **error);
    int32_t (*reader_arrow_stream)(struct cutdeck_reader *reader, size_t max_rows, struct ArrowArrayStream *stream, struct cutdeck_error **error);
    int32_t (*decoder_next_arrow)(struct cutdeck_decoder *decoder, size_t max_rows, struct ArrowArray *batch, struct cutdeck_error **error);
    int32_t (*manager_server_url)(struct cutdeck_manager *manager, struct cutdeck_bytes *url, struct cutdeck_error **error);
    int32_t (*set_mergers)(struct cutdeck_manager *manager, const char *urls, size_t urls_len, struct cutdeck_error **error);
    int32_t (*finalize_merge)(struct cutdeck_manager *manager, const struct cutdeck_bytes *handle, uint32_t *merged, struct cutdeck_error **error);
    int32_t (*reader_set_waker)(struct cutdeck_reader *reader, cutdeck_waker waker, void *user_data, struct cutdeck_error **error);
    int32_t (*open_sorter)(struct cutdeck_manager *manager, const struct cutdeck_dependency *dependency, const char *spill_path, size_t spill_path_len, const struct cutdeck_task_options *options, struct cutdeck_sorter **sorter, struct cutdeck_error **error);
    int32_t (*sorter_write)(struct cutdeck_sorter *sorter, const struct cutdeck_batch *batch, size_t *taken, struct cutdeck_error **error);
    int32_t (*sorter_expect)(struct cutdeck_sorter *sorter, uint32_t start_partition, uint32_t end_partition, uint64_t length, struct cutdeck_error **error);
    int32_t (*sorter_feed)(struct cutdeck_sorter *sorter, const uint8_t *data, size_t len, size_t *taken, struct cutdeck_error **error);
    int32_t (*sorter_end_block)(struct cutdeck_sorter *sorter, struct cutdeck_error **error);
    int32_t (*sorter_finish)(struct cutdeck_sorter *sorter, struct cutdeck_error **error);
    int32_t (*sorter_next)(struct cutdeck_sorter *sorter, struct cutdeck_batch *batch, struct cutdeck_error **error);
    int32_t (*sorter_fill)(struct cutdeck_sorter *sorter, const struct cutdeck_buffers *buffers, struct cutdeck_batch *batch, struct cutdeck_error **error);
    void (*sorter_cancel)(struct cutdeck_sorter *sorter);
    int32_t (*sorter_memory)(struct cutdeck_sorter *sorter, size_t *needed, size_t *reserved, struct cutdeck_error **error);
    int32_t (*sorter_grant)(struct cutdeck_sorter *sorter, size_t bytes, struct cutdeck_error **error);
    int32_t (*sorter_spill)(struct cutdeck_sorter *sorter, size_t *freed, struct cutdeck_error **error);
    int32_t (*sorter_figures)(struct cutdeck_sorter *sorter, uint64_t *figures, size_t count, struct cutdeck_error **error);
    void (*sorter_free)(struct cutdeck_sorter *sorter);
};

#ifdef __cplusplus
}
#endif

#endif // CUTDECK_H
