// Thousands of the model's shuffles through managers that live throughout, with metrics on. Nothing may grow.
#include "model/scheduler.h"
#include "stream.h"

#include <malloc.h>

enum { QUARTERS = 4, CLUSTERS = 2 };
enum { HEAP, RESIDENT, MAPPINGS, DESCRIPTORS, THREADS, DISK_ENTRIES, MEASURES };

static const char *const NAMES[] = {"heap KiB", "resident KiB", "mappings", "descriptors", "threads", "disk entries"};
// What the last quarter's least may exceed the second's by. The heap wanders with the pages that managers keep for reuse.
static const size_t SLACK[] = {2048, 4096, 16, 4, 4, 0};

static size_t entries;

static int count_entry(const char *path, const struct stat *status, int kind) {
    (void)path, (void)status, (void)kind;
    entries++;
    return 0;
}

static size_t lines_of(const char *path) {
    size_t lines = 0;
    FILE *file = fopen(path, "r");
    for (int next; (next = getc(file)) != EOF;) lines += next == '\n';
    fclose(file);
    return lines;
}

// A leak raises the least, while passing peaks do not.
static void lower_to_now(size_t *least) {
    struct mallinfo2 heap = mallinfo2();
    entries = 0;
    CHECK_EQ(ftw(scratch, count_entry, 16), 0);
    size_t now[] = {(heap.uordblks + heap.hblkhd) / 1024, process_bytes("VmRSS") / 1024, lines_of("/proc/self/maps"),
                    open_descriptors(), process_bytes("Threads") / 1024, entries};
    for (size_t at = 0; at < MEASURES; at++) least[at] = now[at] < least[at] ? now[at] : least[at];
}

static int32_t count_report(void *reports, const cutdeck_report *report, cutdeck_reply *reply) {
    (void)reply;
    __atomic_fetch_add((size_t *)reports, report->count > 0, __ATOMIC_RELAXED);
    return 0;
}

static cutdeck_metrics *metrics_of(cutdeck_manager *manager, size_t *reports) {
    cutdeck_metrics *metrics;
    cutdeck_sink_class sink = {.struct_size = sizeof sink, .user_data = reports, .report = count_report};
    OK(metrics_new, TEXT("executor"), NULL, &metrics);
    OK(metrics_follow, metrics, manager);
    OK(metrics_start, metrics, NULL);
    OK(metrics_add_sink, metrics, TEXT("counter"), 1000, &sink);
    return metrics;
}

// Takes turns between clusters of two neighbouring topologies. Each shuffle may leave `remembered` bytes of heap.
static void check_flat(enum topology first, uint32_t shuffles, size_t remembered) {
    uint64_t seed = 1;
    size_t reports = 0, least[QUARTERS][MEASURES];
    cluster clusters[CLUSTERS];
    cutdeck_metrics *metrics[CLUSTERS];
    for (size_t at = 0; at < CLUSTERS; at++) {
        // Larger pools would still be filling at the end.
        clusters[at] = draw_cluster(&seed, first + at, "1");
        if (first >= SERVED) clusters[at].has_plenty_of_memory = false;
        metrics[at] = metrics_of(clusters[at].managers[0], &reports);
    }
    memset(least, 0xff, sizeof least);
    for (uint32_t id = 0; id < shuffles; id++) {
        TRYING("shuffle %u", id);
        alarm(TEST_SECONDS);
        cutdeck_task_report report = {.struct_size = sizeof report, .run_nanos = id};
        OK(metrics_task_started, metrics[id % CLUSTERS]);
        // The largest come first, and bring reused buffers to their full size. The network's fill too slowly for
        // that, so it gets only replies that are too small to be kept.
        size_t most = id < 40 ? 20000 : id % 49 ? 100 : 2000;
        run_shuffle(clusters + id % CLUSTERS, id, &seed, first >= SERVED ? 100 : most);
        OK(metrics_task_ended, metrics[id % CLUSTERS], &report);
        if (id % 50 == 49) lower_to_now(least[id * QUARTERS / shuffles]);
    }
    for (size_t at = 0; at < MEASURES; at++)
        printf("   %-13s %7zu %7zu %7zu %7zu\n", NAMES[at], least[0][at], least[1][at], least[2][at], least[3][at]);
    for (size_t at = 0; at < MEASURES; at++) {
        TRYING("to keep %s flat", NAMES[at]);
        size_t allowed = at <= RESIDENT ? remembered * shuffles / 2 / 1024 : 0;
        CHECK(least[QUARTERS - 1][at] <= least[1][at] + SLACK[at] + allowed);
    }
    for (size_t at = 0; at < CLUSTERS; at++) api->metrics_free(metrics[at]), free_cluster(clusters + at);
    CHECK(reports >= CLUSTERS);
}

static void nothing_grows_over_10000_shuffles(void) { check_flat(EMBEDDED, 10000, 0); }

// Each remembers a dropped shuffle for ten minutes, to refuse late pushes.
static void block_servers_keep_only_a_note_of_each_shuffle(void) { check_flat(SERVED, 8000, MOST_MANAGERS * 400); }

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(nothing_grows_over_10000_shuffles);
    RUN(block_servers_keep_only_a_note_of_each_shuffle);
}
