// 10,000 of the model's shuffles through managers that live throughout, with metrics on. Nothing may grow.
#include "model/scheduler.h"
#include "stream.h"

#include <malloc.h>

enum { QUARTERS = 4, PER_QUARTER = 2500 };
enum { HEAP, RESIDENT, MAPPINGS, DESCRIPTORS, THREADS, DISK_ENTRIES, MEASURES };

static const char *const NAMES[] = {"heap KiB", "resident KiB", "mappings", "descriptors", "threads", "disk entries"};
// What the last quarter's least may exceed the second's by. Pools of threads and connections vary a little.
static const size_t SLACK[] = {256, 4096, 32, 16, 16, 0};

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

static void nothing_grows_over_many_shuffles(void) {
    uint64_t seed = 1;
    size_t reports = 0, least[QUARTERS][MEASURES];
    cluster clusters[TOPOLOGIES];
    cutdeck_metrics *metrics[TOPOLOGIES];
    for (size_t at = 0; at < TOPOLOGIES; at++) {
        clusters[at] = draw_cluster(&seed, at);
        metrics[at] = metrics_of(clusters[at].managers[0], &reports);
    }
    memset(least, 0xff, sizeof least);
    for (uint32_t id = 0; id < QUARTERS * PER_QUARTER; id++) {
        TRYING("shuffle %u", id);
        alarm(TEST_SECONDS);
        size_t at = PICK(&seed, size_t, EMBEDDED, EMBEDDED, EMBEDDED, EMBEDDED, SHARED_DISK, SHARED_DISK, SERVED, MERGED);
        OK(metrics_task_started, metrics[at]);
        run_shuffle(clusters + at, id, &seed, id % 200 ? 100 : 10000);
        OK(metrics_task_ended, metrics[at], &(cutdeck_task_report){.struct_size = sizeof(cutdeck_task_report), .run_nanos = id});
        if (id % 50 == 0) lower_to_now(least[id / PER_QUARTER]);
    }
    for (size_t at = 0; at < MEASURES; at++)
        printf("   %-13s %7zu %7zu %7zu %7zu\n", NAMES[at], least[0][at], least[1][at], least[2][at], least[3][at]);
    for (size_t at = 0; at < MEASURES; at++) {
        TRYING("to keep %s flat", NAMES[at]);
        CHECK(least[QUARTERS - 1][at] <= least[1][at] + SLACK[at]);
    }
    for (size_t at = 0; at < TOPOLOGIES; at++) api->metrics_free(metrics[at]), free_cluster(clusters + at);
    CHECK(reports >= TOPOLOGIES);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(nothing_grows_over_many_shuffles);
}
