// Times a shuffle of Arrow batches through the C functions, or through the C++ layer.
// It is a library for peers/arrow_harness.py, which owns the batches.
#include <chrono>
#include <cstdio>

#include "cutdeck.hpp"

constexpr size_t BATCH_ROWS = 8192;

struct run {
    const char *directory;
    const ArrowSchema *schema;
    const ArrowArray *const *batches;
    size_t batch_count;
    uint32_t partitions, key;
    // If set, it is given each batch that is read.
    void (*keep)(ArrowArray *batch);
    // The results. `sum` is that of the key column, which holds 64-bit integers.
    uint64_t *counts;
    uint64_t sum, bytes;
    double seconds, write;
};

static void consume(run &run, uint32_t partition, ArrowArray *batch) {
    const auto *keys = static_cast<const uint64_t *>(batch->children[run.key]->buffers[1]);
    uint64_t sum = 0;
    for (int64_t row = 0; row < batch->length; row++) sum += keys[row];
    run.sum += sum;
    run.counts[partition] += batch->length;
    if (run.keep) run.keep(batch);
}

static void must(int32_t status) {
    if (status < 0) throw cutdeck::error(status, "a C call failed");
}

struct in_c {
    static void write(run &run, cutdeck::manager &manager, const std::string &handle) {
        const cutdeck_bytes lent{reinterpret_cast<const uint8_t *>(handle.data()), handle.size()};
        cutdeck_writer *writer;
        cutdeck_bytes status;
        uint64_t figures[CUTDECK_FIGURE_BYTES_WRITTEN + 1];
        must(cutdeck_get_writer(manager.get(), &lent, 0, 0, nullptr, &writer, nullptr));
        for (size_t at = 0; at < run.batch_count; at++) {
            must(cutdeck_write_arrow(writer, run.schema, run.batches[at], nullptr, 0, nullptr, nullptr));
        }
        must(cutdeck_writer_commit(writer, &status, nullptr));
        must(cutdeck_commit_map_status(manager.get(), &status, nullptr, nullptr));
        must(cutdeck_writer_figures(writer, figures, std::size(figures), nullptr));
        run.bytes = figures[CUTDECK_FIGURE_BYTES_WRITTEN];
        cutdeck_bytes_free(&status);
        cutdeck_writer_free(writer);
    }

    static void read(run &run, cutdeck::manager &manager, const std::string &handle, uint32_t partition) {
        const cutdeck_bytes lent{reinterpret_cast<const uint8_t *>(handle.data()), handle.size()};
        cutdeck_reader *reader;
        int32_t status;
        must(cutdeck_open_reader(manager.get(), &lent, 0, INT32_MAX, partition, partition + 1, nullptr, &reader, nullptr));
        for (ArrowArray batch; (status = cutdeck_reader_next_arrow(reader, BATCH_ROWS, &batch, nullptr)) == CUTDECK_OK;) {
            consume(run, partition, &batch);
            if (batch.release) batch.release(&batch);
        }
        must(status);
        cutdeck_reader_free(reader);
    }
};

struct in_cpp {
    static void write(run &run, cutdeck::manager &manager, const std::string &handle) {
        cutdeck::writer writer = manager.get_writer(handle, 0, 0);
        for (size_t at = 0; at < run.batch_count; at++) writer.write(*run.schema, *run.batches[at]);
        (void)manager.commit_map_status(writer.commit());
        run.bytes = writer.figure(CUTDECK_FIGURE_BYTES_WRITTEN);
    }

    static void read(run &run, cutdeck::manager &manager, const std::string &handle, uint32_t partition) {
        cutdeck::reader reader = manager.open_reader(handle, cutdeck::all_maps, {partition, partition + 1});
        while (auto batch = reader.next_arrow(BATCH_ROWS)) consume(run, partition, batch->get());
    }
};

template <class Layer> static bool shuffle(run &run) try {
    cutdeck::manager manager{{"spark.local.dir", run.directory}, {"spark.cutdeck.threads", "0"}};
    const cutdeck_key_field key{run.key, 0, 0};
    auto dependency = cutdeck::sized<cutdeck_dependency>();
    dependency.num_partitions = run.partitions;
    dependency.layout = CUTDECK_LAYOUT_ARROW;
    dependency.arrow_schema = run.schema;
    dependency.partitioner = CUTDECK_PARTITIONER_HASH;
    dependency.num_key_fields = 1;
    dependency.key_fields = &key;

    const auto start = std::chrono::steady_clock::now();
    const auto seconds = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
    const std::string handle = manager.register_shuffle(0, 1, dependency);
    Layer::write(run, manager, handle);
    run.write = seconds();
    for (uint32_t partition = 0; partition < run.partitions; partition++) Layer::read(run, manager, handle, partition);
    run.seconds = seconds();
    manager.unregister_shuffle(handle);
    return true;
} catch (const cutdeck::error &error) {
    std::fprintf(stderr, "cutdeck gave status %d: %s\n", error.status(), error.what());
    return false;
}

extern "C" bool shuffle_in_c(run *run) { return shuffle<in_c>(*run); }
extern "C" bool shuffle_in_cpp(run *run) { return shuffle<in_cpp>(*run); }

// Consumes a partition that peers/package_harness.py has as a stream, and returns the stream's error code.
extern "C" int read_stream(run *run, uint32_t partition, ArrowArrayStream *stream) {
    ArrowArray batch;
    int code;
    while ((code = stream->get_next(stream, &batch)) == 0 && batch.release) {
        consume(*run, partition, &batch);
        batch.release(&batch);
    }
    return code;
}
