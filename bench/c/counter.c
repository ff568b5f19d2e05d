/* Times increments of one shared counter through the C interface. Usage: counter LIBRARY */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "cutdeck.h"
#include "harness.h"

static const cutdeck_api *api;
static cutdeck_metric *counter;
static long increments;

static void must(int32_t status) {
    if (status != CUTDECK_OK) errx(1, "cutdeck gave status %d", status);
}

static void *increment(void *unused) {
    for (long left = increments; left > 0; left--) must(api->metric_update(counter, 1, NULL));
    return unused;
}

static int32_t print_count(void *unused, const cutdeck_report *report, cutdeck_reply *reply) {
    (void)unused, (void)reply;
    for (size_t i = 0; i < report->count; i++) {
        const cutdeck_reading *each = report->readings[i];
        if (each->metric_type == CUTDECK_METRIC_COUNTER) printf("count=%" PRId64 "\n", each->count);
    }
    return 0;
}

static void run(long threads) {
    cutdeck_metrics *metrics;
    cutdeck_registry *registry;
    must(api->metrics_new("bench", CUTDECK_NUL_TERMINATED, NULL, &metrics, NULL));
    must(api->registry_new(&registry, NULL));
    must(api->metrics_register_source(metrics, "bench", CUTDECK_NUL_TERMINATED, registry, NULL));
    must(api->registry_metric(registry, CUTDECK_METRIC_COUNTER, "n", CUTDECK_NUL_TERMINATED, &counter, NULL));
    pthread_t workers[threads];
    double start = now();
    for (long i = 0; i < threads; i++) {
        if (pthread_create(&workers[i], NULL, increment, NULL)) errx(1, "cannot start a thread");
    }
    for (long i = 0; i < threads; i++) pthread_join(workers[i], NULL);
    printf("seconds=%.9f\t", now() - start);
    must(api->metrics_read(metrics, print_count, NULL, NULL));
    api->metric_free(counter);
    api->registry_free(registry);
    api->metrics_free(metrics);
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: counter LIBRARY");
    void *library = dlopen(argv[1], RTLD_NOW);
    cutdeck_get_api_fn get_api = library ? (cutdeck_get_api_fn)dlsym(library, "cutdeck_get_api") : NULL;
    if (!get_api) errx(1, "%s", dlerror());
    if (!(api = get_api(CUTDECK_API_VERSION))) errx(1, "%s is older than its header", argv[1]);
    for (request next; next_request(&next);) {
        increments = number(&next, "increments");
        run(number(&next, "threads"));
    }
    return 0;
}
