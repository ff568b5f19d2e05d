// Options, the manager, and the bytes that travel between processes.
#include "glue.h"
#include "org_cutdeck_Manager.h"
#include "org_cutdeck_MapStatus.h"
#include "org_cutdeck_Options.h"
#include "org_cutdeck_ShuffleHandle.h"

#define SELECTION jint start_map, jint end_map, jint start, jint end
#define SELECTED (uint32_t)start_map, (uint32_t)end_map, (uint32_t)start, (uint32_t)end

METHOD(jlong, Options, create) {
    cutdeck_options *options = NULL;
    CALL(options_new, &options);
    return ADDRESS(options);
}

METHOD(void, Options, set, jlong self, jbyteArray key_array, jbyteArray value_array) {
    BYTES(key, key_array);
    BYTES(value, value_array);
    CALL(options_set, POINTER(self), TEXT(key), TEXT(value));
}

METHOD(void, Options, free, jlong self) {
    cutdeck_options_free(POINTER(self));
}

METHOD(jlongArray, ShuffleHandle, describe, jbyteArray array) {
    BYTES(handle, array);
    cutdeck_shuffle_info info = {.struct_size = sizeof info};
    CALL(describe_shuffle, &handle, &info);
    uint64_t words[] = {
        info.shuffle_id, info.num_maps, info.num_partitions, info.writer, info.key_width, info.value_width,
    };
    return new_longs(env, words, sizeof words / sizeof *words);
}

METHOD(jbyteArray, MapStatus, describe, jbyteArray array, jlongArray numbers) {
    BYTES(status, array);
    cutdeck_map_info info = {.struct_size = sizeof info};
    cutdeck_bytes location = {0};
    CALL(describe_map_status, &status, &info, &location);
    set_longs(env, numbers, (uint64_t[]){info.shuffle_id, info.map_index, info.map_id, info.bytes}, 4);
    return take_bytes(env, &location);
}

METHOD(jlong, Manager, create, jlong options) {
    cutdeck_manager *manager = NULL;
    CALL(manager_new, POINTER(options), &manager);
    return ADDRESS(manager);
}

METHOD(void, Manager, free, jlong self) { cutdeck_manager_free(POINTER(self)); }

METHOD(jlongArray, Manager, memory, jlong self) {
    size_t budget = 0, reserved = 0;
    CALL(manager_memory, POINTER(self), &budget, &reserved);
    return new_longs(env, (uint64_t[]){budget, reserved}, 2);
}

METHOD(jlongArray, Manager, figures, jlong self) {
    uint64_t figures[CUTDECK_FIGURE_COUNT];
    CALL(manager_figures, POINTER(self), figures, CUTDECK_FIGURE_COUNT);
    return new_longs(env, figures, CUTDECK_FIGURE_COUNT);
}

METHOD(jbyteArray, Manager, serverUrl, jlong self) {
    cutdeck_bytes url = {0};
    CALL(manager_server_url, POINTER(self), &url);
    return take_bytes(env, &url);
}

METHOD(void, Manager, setMergers, jlong self, jbyteArray array) {
    BYTES(urls, array);
    CALL(set_mergers, POINTER(self), TEXT(urls));
}

METHOD(jint, Manager, finalizeMerge, jlong self, jbyteArray array) {
    BYTES(handle, array);
    uint32_t merged = 0;
    CALL(finalize_merge, POINTER(self), &handle, &merged);
    return (jint)merged;
}

METHOD(jbyteArray, Manager, register, jlong self, jint shuffle_id, jint maps, jlong dependency) {
    cutdeck_bytes handle = {0};
    CALL(register_shuffle, POINTER(self), (uint32_t)shuffle_id, (uint32_t)maps, POINTER(dependency), &handle);
    return take_bytes(env, &handle);
}

METHOD(void, Manager, unregister, jlong self, jbyteArray array) {
    BYTES(handle, array);
    CALL(unregister_shuffle, POINTER(self), &handle);
}

METHOD(jlong, Manager, getWriter, jlong self, jbyteArray array, jint map_index, jlong map_id, jlong options) {
    BYTES(handle, array);
    cutdeck_writer *writer = NULL;
    CALL(get_writer, POINTER(self), &handle, (uint32_t)map_index, (uint64_t)map_id, POINTER(options), &writer);
    return ADDRESS(writer);
}

METHOD(jint, Manager, commitStatus, jlong self, jbyteArray array) {
    BYTES(status, array);
    uint32_t outcome = 0;
    CALL(commit_map_status, POINTER(self), &status, &outcome);
    return (jint)outcome;
}

METHOD(jint, Manager, lostOutput, jlong self, jbyteArray array, jlong map_id) {
    BYTES(handle, array);
    uint32_t removed = 0;
    CALL(report_lost_output, POINTER(self), &handle, (uint64_t)map_id, &removed);
    return (jint)removed;
}

METHOD(jint, Manager, lostLocation, jlong self, jbyteArray array, jbyteArray location_array) {
    BYTES(handle, array);
    BYTES(location, location_array);
    uint32_t removed = 0;
    CALL(report_lost_location, POINTER(self), &handle, TEXT(location), &removed);
    return (jint)removed;
}

METHOD(jintArray, Manager, missingMaps, jlong self, jbyteArray array, jint maps) {
    BYTES(handle, array);
    SCRATCH(uint32_t, indexes, maps);
    size_t count = 0;
    if (CALL(missing_maps, POINTER(self), &handle, indexes, (size_t)maps, &count) < 0) return NULL;
    jsize given = count < (size_t)maps ? (jsize)count : maps;
    jintArray missing = (*env)->NewIntArray(env, given);
    if (missing) (*env)->SetIntArrayRegion(env, missing, 0, given, (const jint *)indexes);
    return missing;
}

METHOD(jlongArray, Manager, sizes, jlong self, jbyteArray array, SELECTION, jboolean by_map, jint count) {
    BYTES(handle, array);
    SCRATCH(uint64_t, sizes, count);
    if (by_map) {
        CALL(map_bytes, POINTER(self), &handle, SELECTED, sizes, (size_t)count);
    } else {
        CALL(partition_bytes, POINTER(self), &handle, SELECTED, sizes, (size_t)count);
    }
    return new_longs(env, sizes, (size_t)count);
}

METHOD(jlong, Manager, openReader, jlong self, jbyteArray array, SELECTION, jlong options) {
    BYTES(handle, array);
    cutdeck_reader *reader = NULL;
    CALL(open_reader, POINTER(self), &handle, SELECTED, POINTER(options), &reader);
    return ADDRESS(reader);
}

METHOD(jbyteArray, Manager, planRead, jlong self, jbyteArray array, SELECTION) {
    BYTES(handle, array);
    cutdeck_bytes blocks = {0};
    CALL(plan_read, POINTER(self), &handle, SELECTED, &blocks);
    return take_bytes(env, &blocks);
}

METHOD(jlong, Manager, openBlockReader, jlong self, jbyteArray array, jbyteArray block_array, jlong options) {
    BYTES(handle, array);
    BYTES(blocks, block_array);
    cutdeck_reader *reader = NULL;
    CALL(open_block_reader, POINTER(self), &handle, &blocks, POINTER(options), &reader);
    return ADDRESS(reader);
}

METHOD(jlong, Manager, openOutputWriter, jlong self, jlong dependency, jbyteArray data_array, jbyteArray spill_array,
       jint map_index, jboolean row_checksum, jlong options) {
    BYTES(data, data_array);
    BYTES(spill, spill_array);
    uint32_t flags = row_checksum ? CUTDECK_OUTPUT_ROW_CHECKSUM : 0;
    cutdeck_output_files files = {sizeof files, TEXT(data), TEXT(spill), (uint32_t)map_index, flags};
    cutdeck_writer *writer = NULL;
    CALL(open_output_writer, POINTER(self), POINTER(dependency), &files, POINTER(options), &writer);
    return ADDRESS(writer);
}

METHOD(jlong, Manager, openDecoder, jlong self, jlong dependency) {
    cutdeck_decoder *decoder = NULL;
    CALL(open_decoder, POINTER(self), POINTER(dependency), &decoder);
    return ADDRESS(decoder);
}

METHOD(jlong, Manager, openSorter, jlong self, jlong dependency, jbyteArray spill_array, jlong options) {
    BYTES(spill, spill_array);
    cutdeck_sorter *sorter = NULL;
    CALL(open_sorter, POINTER(self), POINTER(dependency), TEXT(spill), POINTER(options), &sorter);
    return ADDRESS(sorter);
}
