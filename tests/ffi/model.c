// Random shuffles on random clusters, against a plain model. CUTDECK_MODEL_SEEDS=5..6 runs other seeds.
// A seed fixes every choice but the timing of threads.
#include "model/scheduler.h"

#include <signal.h>

static void name_the_seed(int number) {
    signal(number, SIG_DFL);
    if (write(STDERR_FILENO, trying, strlen(trying)) < 0) _exit(1);
    raise(number);
}

static void random_shuffles_match_the_model(void) {
    const char *chosen = getenv("CUTDECK_MODEL_SEEDS");
    size_t first = 0, end = scaled(120, 8);
    if (chosen) CHECK_EQ(sscanf(chosen, "%zu..%zu", &first, &end), 2);
    signal(SIGALRM, name_the_seed), signal(SIGABRT, name_the_seed), signal(SIGBUS, name_the_seed);
    // An address checker's own report says more.
    if (!getenv("CUTDECK_TEST_SHORT")) signal(SIGSEGV, name_the_seed);
    uint64_t totals[CUTDECK_FIGURE_COUNT] = {0}, figures[CUTDECK_FIGURE_COUNT];
    for (size_t number = first; number < end; number++) {
        TRYING("CUTDECK_MODEL_SEEDS=%zu..%zu\n", number, number + 1);
        alarm(TEST_SECONDS);
        uint64_t seed = number;
        cluster where = draw_cluster(&seed, number % TOPOLOGIES, number % 3 ? "4" : "1");
        run_shuffle(&where, number, &seed, PICK(&seed, size_t, 100, 3000, 3000, scaled(20000, 3000), scaled(100000, 20000)));
        for (size_t at = 0; at < where.size; at++) {
            OK(manager_figures, where.managers[at], figures, CUTDECK_FIGURE_COUNT);
            for (size_t figure = 0; figure < CUTDECK_FIGURE_COUNT; figure++) totals[figure] += figures[figure];
        }
        free_cluster(&where);
    }
    printf("   %zu seeds: %" PRIu64 " records, %" PRIu64 " spills, %zu fetch failures\n", end - first,
           totals[CUTDECK_FIGURE_RECORDS_TAKEN], totals[CUTDECK_FIGURE_SPILLS], seen.fetch_failures);
    if (end - first < 100) return;
    TRYING("to reach every kind of event");
    CHECK(totals[CUTDECK_FIGURE_SPILLS] && totals[CUTDECK_FIGURE_REMOTE_BLOCKS_READ]);
    CHECK(totals[CUTDECK_FIGURE_MERGED_BLOCKS_READ] && seen.fetch_failures);
    for (size_t kind = 1; kind <= 3; kind++) CHECK(seen.writers[kind] && seen.outcomes[kind]);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(random_shuffles_match_the_model);
}
