// Times a sort of a table: as Arrow batches through a shuffle, or as Spark's rows through a sorter.
// It is a library for peers/sort_harness.py, which owns the batches.
#include <chrono>
#include <cstdio>
#include <cstring>

#include "cutdeck.hpp"

constexpr size_t BATCH_ROWS = 8192;

struct run {
    const char *directory, *budget;
    const ArrowSchema *schema;
    const ArrowArray *const *batches;
    size_t batch_count;
    const uint32_t *key;
    size_t key_count;
    // If set, they are given each batch that is read, or the first field of each row.
    void (*keep)(ArrowArray *batch);
    uint64_t *first_fields;
    // The results. `sum` is that of the first column, which holds 64-bit integers.
    uint64_t count, sum, bytes;
    double seconds, write;
};

struct rows {
    std::vector<uint8_t> data;
    std::vector<uint32_t> offsets{0};
};

static double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Columns are strings, dates, longs or decimals of at most 18 digits, with no nulls.
static uint32_t kind_of(const ArrowSchema &column) {
    return *column.format == 'u' ? CUTDECK_KEY_BYTES : *column.format == 't' ? CUTDECK_KEY_INT32 : CUTDECK_KEY_INT64;
}

static rows as_rows(const ArrowSchema &schema, const ArrowArray &batch) {
    rows made;
    for (int64_t row = 0; row < batch.length; row++) {
        const size_t start = made.data.size();
        made.data.resize(start + 8 + 8 * schema.n_children);
        for (int64_t field = 0; field < schema.n_children; field++) {
            const ArrowArray &column = *batch.children[field];
            const int64_t at = column.offset + row;
            const auto *narrow = static_cast<const uint32_t *>(column.buffers[1]);
            const uint32_t kind = kind_of(*schema.children[field]);
            uint64_t slot;
            if (kind == CUTDECK_KEY_BYTES) {
                const auto *text = static_cast<const uint8_t *>(column.buffers[2]);
                slot = (made.data.size() - start) << 32 | (narrow[at + 1] - narrow[at]);
                made.data.insert(made.data.end(), text + narrow[at], text + narrow[at + 1]);
                made.data.resize((made.data.size() + 7) / 8 * 8);
            } else if (kind == CUTDECK_KEY_INT32) {
                slot = narrow[at];
            } else {
                slot = static_cast<const uint64_t *>(column.buffers[1])[*schema.children[field]->format == 'd' ? 2 * at : at];
            }
            std::memcpy(&made.data[start + 8 + 8 * field], &slot, 8);
        }
        made.offsets.push_back(made.data.size());
    }
    return made;
}

static void by_shuffle(run &run, cutdeck::manager &manager, cutdeck_dependency dependency) {
    dependency.layout = CUTDECK_LAYOUT_ARROW;
    dependency.arrow_schema = run.schema;
    dependency.partitioner = CUTDECK_PARTITIONER_HASH;
    const double start = now();
    const std::string handle = manager.register_shuffle(0, 1, dependency);
    cutdeck::writer writer = manager.get_writer(handle, 0, 0);
    for (size_t at = 0; at < run.batch_count; at++) writer.write(*run.schema, *run.batches[at]);
    (void)manager.commit_map_status(writer.commit());
    run.write = now() - start;
    cutdeck::reader reader = manager.open_reader(handle, cutdeck::all_maps, {0, 1});
    while (auto batch = reader.next_arrow(BATCH_ROWS)) {
        const auto *first = static_cast<const uint64_t *>((*batch)->children[0]->buffers[1]);
        for (int64_t row = 0; row < (*batch)->length; row++) run.sum += first[row];
        run.count += (*batch)->length;
        if (run.keep) run.keep(batch->get());
    }
    run.seconds = now() - start;
    run.bytes = writer.figure(CUTDECK_FIGURE_BYTES_WRITTEN) + reader.figure(CUTDECK_FIGURE_DISK_BYTES_SPILLED);
    manager.unregister_shuffle(handle);
}

static void by_sorter(run &run, cutdeck::manager &manager, cutdeck_dependency dependency) {
    static std::vector<rows> input;
    while (input.size() < run.batch_count) input.push_back(as_rows(*run.schema, *run.batches[input.size()]));
    dependency.layout = CUTDECK_LAYOUT_ROWS;
    dependency.row_fields = run.schema->n_children;
    const double start = now();
    cutdeck::sorter sorter = manager.open_sorter(dependency);
    for (const rows &batch : input) {
        sorter.write({sizeof(cutdeck_batch), batch.offsets.size() - 1, nullptr, 0, nullptr, batch.data.data(),
                      batch.data.size(), batch.offsets.data(), nullptr});
    }
    sorter.finish();
    run.write = now() - start;
    for (cutdeck::record row : sorter) {
        uint64_t first;
        std::memcpy(&first, &row.value[8], 8);
        if (run.first_fields) run.first_fields[run.count] = first;
        run.sum += first, run.count++;
    }
    run.seconds = now() - start;
    run.bytes = sorter.figure(CUTDECK_FIGURE_DISK_BYTES_SPILLED);
}

template <auto Sort> static bool sort(run &run) try {
    cutdeck::manager manager{
        {"spark.local.dir", run.directory}, {"spark.cutdeck.memory.budget", run.budget}, {"spark.cutdeck.threads", "0"}};
    std::vector<cutdeck_key_field> key;
    for (size_t at = 0; at < run.key_count; at++) {
        key.push_back({run.key[at], Sort == by_sorter ? kind_of(*run.schema->children[run.key[at]]) : 0, 0});
    }
    auto dependency = cutdeck::sized<cutdeck_dependency>();
    dependency.num_partitions = 1;
    dependency.ordering = CUTDECK_ORDERING_KEY;
    dependency.num_key_fields = key.size();
    dependency.key_fields = key.data();
    Sort(run, manager, dependency);
    return true;
} catch (const cutdeck::error &error) {
    std::fprintf(stderr, "cutdeck gave status %d: %s\n", error.status(), error.what());
    return false;
}

extern "C" bool sort_batches(run *run) { return sort<by_shuffle>(*run); }
extern "C" bool sort_rows(run *run) { return sort<by_sorter>(*run); }
