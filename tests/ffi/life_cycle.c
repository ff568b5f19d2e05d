// Whole shuffles in one process: every layout, codec and writer, against the model.
#include "records.h"

#include <pthread.h>

enum { MAPS = 3 };

static const char *const CODECS[] = {"columnar", "columnar-zstd", "lz4", "zstd", "none"};

// Shuffles random records, reads several ranges, and frees the manager. Returns the writer that was chosen.
static uint32_t round_trip(cutdeck_manager *manager, cutdeck_dependency dependency, size_t count) {
    cutdeck_bytes handle;
    records maps[MAPS];
    uint32_t partitions = dependency.num_partitions;
    OK(register_shuffle, manager, 7, MAPS, &dependency, &handle);
    SIZED(cutdeck_shuffle_info, info);
    OK(describe_shuffle, &handle, &info);
    CHECK(info.shuffle_id == 7 && info.num_maps == MAPS && info.num_partitions == partitions);
    CHECK_EQ(info.key_width, dependency.layout == CUTDECK_LAYOUT_ROWS ? CUTDECK_WIDTH_NONE : dependency.key_width);
    CHECK_EQ(info.value_width, dependency.value_width);
    for (uint32_t map = 0; map < MAPS; map++) {
        maps[map] = random_records(&dependency, map == 1 ? 0 : count, map);
        run_map(manager, &handle, map, &maps[map], &dependency, NULL);
    }
    uint32_t ranges[][2] = {{0, partitions}, {0, 1}, {partitions / 3, partitions / 2}, {partitions - 1, partitions}};
    for (size_t range = 0; range < COUNT_OF(ranges); range++) {
        uint32_t start = ranges[range][0], end = ranges[range][1];
        CHECK_SAME(read_partitions(manager, &handle, start, end, NULL), expected_read(maps, MAPS, start, end));
    }
    for (uint32_t map = 0; map < MAPS; map++) free_records(&maps[map]);
    end_shuffle(manager, &handle);
    return info.writer;
}

static void every_layout_codec_and_writer(void) {
    const uint32_t variable = CUTDECK_WIDTH_VARIABLE, none = CUTDECK_WIDTH_NONE;
    cutdeck_dependency layouts[] = {
        bytes_dependency(5, variable, variable), bytes_dependency(5, 8, 8),     bytes_dependency(5, 10, variable),
        bytes_dependency(5, variable, none),     bytes_dependency(5, none, 91), rows_dependency(5, 6),
    };
    for (size_t layout = 0; layout < COUNT_OF(layouts); layout++) {
        for (size_t codec = 0; codec < COUNT_OF(CODECS); codec++) {
            for (uint32_t writer = CUTDECK_WRITER_BYPASS; writer <= CUTDECK_WRITER_SORT; writer++) {
                if ((layout + codec + writer) % scaled(1, 3)) continue;
                TRYING("layout %zu, codec %s, writer %u", layout, CODECS[codec], writer);
                cutdeck_manager *manager =
                    NEW_MANAGER("spark.cutdeck.codec", CODECS[codec], "spark.shuffle.sort.bypassMergeThreshold",
                                writer == CUTDECK_WRITER_BYPASS ? "5" : "4");
                layouts[layout].flags = writer == CUTDECK_WRITER_SORT ? CUTDECK_NOT_RELOCATABLE : 0;
                CHECK_EQ(round_trip(manager, layouts[layout], scaled(6000, 400)), writer);
            }
        }
    }
}

static void both_sides_of_200_partitions(void) {
    CHECK_EQ(round_trip(NEW_MANAGER(NULL), bytes_dependency(200, 0, 0), 2000), CUTDECK_WRITER_BYPASS);
    CHECK_EQ(round_trip(NEW_MANAGER(NULL), bytes_dependency(201, 0, 0), 2000), CUTDECK_WRITER_SERIALIZED);
}

static void map_ranges_count_indexes(void) {
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(1, 0, 0);
    cutdeck_bytes handle;
    records maps[4];
    OK(register_shuffle, manager, 0, 4, &dependency, &handle);
    for (uint32_t map = 4; map--;) {
        maps[map] = random_records(&dependency, 10, map);
        run_map(manager, &handle, map, &maps[map], &dependency, NULL);
    }
    uint32_t ranges[][3] = {{0, 1, 1}, {1, 3, 2}, {3, 4, 1}, {2, CUTDECK_ALL_MAPS, 2}, {2, 2, 0}};
    for (size_t range = 0; range < COUNT_OF(ranges); range++) {
        cutdeck_reader *reader;
        OK(open_reader, manager, &handle, ranges[range][0], ranges[range][1], 0, 1, NULL, &reader);
        CHECK_SAME(drain(reader), expected_read(maps + ranges[range][0], ranges[range][2], 0, 1));
    }
    for (uint32_t map = 0; map < 4; map++) free_records(&maps[map]);
    end_shuffle(manager, &handle);
}

enum { THREADS = 16 };

static struct {
    cutdeck_manager *manager;
    cutdeck_dependency dependency;
    cutdeck_bytes handle;
    records maps[THREADS];
    pthread_barrier_t maps_done;
} job;

static void *map_then_reduce(void *map) {
    uint32_t index = (uint32_t)((records *)map - job.maps);
    run_map(job.manager, &job.handle, index, map, &job.dependency, NULL);
    pthread_barrier_wait(&job.maps_done);
    CHECK_SAME(read_partitions(job.manager, &job.handle, index, index + 1, NULL),
               expected_read(job.maps, THREADS, index, index + 1));
    return NULL;
}

static void many_threads_share_a_manager(void) {
    pthread_t threads[THREADS];
    size_t count = scaled(40000, 300);
    job.manager = NEW_MANAGER("spark.cutdeck.threads", "2", "spark.cutdeck.memory.budget", "96m");
    job.dependency = rows_dependency(THREADS, 4);
    OK(register_shuffle, job.manager, 0, THREADS, &job.dependency, &job.handle);
    pthread_barrier_init(&job.maps_done, NULL, THREADS);
    for (size_t map = 0; map < THREADS; map++) job.maps[map] = random_records(&job.dependency, count, map);
    for (size_t map = 0; map < THREADS; map++)
        CHECK(!pthread_create(&threads[map], NULL, map_then_reduce, &job.maps[map]));
    for (size_t map = 0; map < THREADS; map++) pthread_join(threads[map], NULL);
    uint64_t figures[CUTDECK_FIGURE_COUNT];
    OK(manager_figures, job.manager, figures, COUNT_OF(figures));
    CHECK_EQ(figures[CUTDECK_FIGURE_RECORDS_WRITTEN], THREADS * count);
    CHECK_EQ(figures[CUTDECK_FIGURE_RECORDS_READ], THREADS * count);
    CHECK_EQ(figures[CUTDECK_FIGURE_BYTES_DECODED], figures[CUTDECK_FIGURE_BYTES_TAKEN]);
    CHECK_EQ(figures[CUTDECK_FIGURE_LOCAL_BYTES_READ], figures[CUTDECK_FIGURE_BYTES_WRITTEN]);
    for (size_t map = 0; map < THREADS; map++) free_records(&job.maps[map]);
    end_shuffle(job.manager, &job.handle);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(every_layout_codec_and_writer);
    RUN(both_sides_of_200_partitions);
    RUN(map_ranges_count_indexes);
    RUN(many_threads_share_a_manager);
    return 0;
}
