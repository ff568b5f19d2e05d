// A driver and its executors, with random settings.
#ifndef TEST_MODEL_CLUSTER_H
#define TEST_MODEL_CLUSTER_H

#include "job.h"

#define TEXT(text) text, CUTDECK_NUL_TERMINATED

enum { MOST_MANAGERS = 3, MOST_THREADS = 4 };
// One manager; several on one file system; each with a block server; and those also as mergers.
enum topology { EMBEDDED, SHARED_DISK, SERVED, MERGED, TOPOLOGIES };

typedef struct {
    enum topology topology;
    // The first is the driver.
    cutdeck_manager *managers[MOST_MANAGERS];
    char directories[MOST_MANAGERS][300];
    size_t size, threads;
    bool has_plenty_of_memory;
} cluster;

static inline void set_option(cutdeck_options *options, const char *key, const char *value) {
    OK(options_set, options, TEXT(key), TEXT(value));
}

static inline cutdeck_options *draw_options(uint64_t *seed) {
    cutdeck_options *options;
    OK(options_new, &options);
#define SET_ONE_OF(key, ...) set_option(options, key, PICK(seed, const char *, __VA_ARGS__))
    SET_ONE_OF("spark.cutdeck.codec", "columnar", "columnar", "columnar", "columnar-zstd", "lz4", "zstd", "none");
    SET_ONE_OF("spark.cutdeck.threads", "0", "1", "2");
    SET_ONE_OF("spark.shuffle.sort.bypassMergeThreshold", "200", "200", "0", "5000");
    SET_ONE_OF("spark.shuffle.spill.numElementsForceSpillThreshold", "300", "5000", "2147483647", "2147483647");
    SET_ONE_OF("spark.shuffle.checksum.algorithm", "ADLER32", "CRC32", "CRC32C");
    SET_ONE_OF("spark.cutdeck.read.mmap", "false", "false", "true");
    SET_ONE_OF("spark.reducer.maxSizeInFlight", "48m", "64k");
    SET_ONE_OF("spark.shuffle.push.maxBlockSizeToPush", "1m", "2k");
#undef SET_ONE_OF
    set_option(options, "spark.shuffle.io.retryWait", "1ms");
    return options;
}

// `pool` bounds the connections to each peer, and each server's threads.
static inline cluster draw_cluster(uint64_t *seed, enum topology topology, const char *pool) {
    cluster made = {topology, .size = topology == EMBEDDED ? 1 : MOST_MANAGERS, .threads = 1 + BELOW(seed, MOST_THREADS),
                    .has_plenty_of_memory = ONE_IN(seed, 3)};
    bool encrypts = ONE_IN(seed, 4);
    char mergers[256] = "";
    for (size_t at = 0; at < made.size; at++) {
        cutdeck_options *options = draw_options(seed);
        snprintf(made.directories[at], sizeof *made.directories, "%s/%d-%zu", scratch, topology, at);
        set_option(options, "spark.local.dir", made.directories[at]);
        set_option(options, "spark.cutdeck.memory.budget", made.has_plenty_of_memory ? "512m" : PICK(seed, const char *, "12m", "24m"));
        set_option(options, "spark.shuffle.io.numConnectionsPerPeer", pool);
        set_option(options, "spark.shuffle.io.serverThreads", pool);
        if (encrypts) set_option(options, "spark.cutdeck.encryption.key", "00112233445566778899aabbccddeeff");
        if (topology >= SERVED) set_option(options, "spark.cutdeck.server.address", "127.0.0.1:0");
        OK(manager_new, options, &made.managers[at]);
        api->options_free(options);
        cutdeck_bytes url;
        OK(manager_server_url, made.managers[at], &url);
        if (topology == MERGED && at > 0) sprintf(strchr(mergers, 0), "%.*s,", (int)url.len, url.data);
        api->bytes_free(&url);
    }
    OK(set_mergers, made.managers[0], TEXT(mergers));
    return made;
}

static inline void free_cluster(cluster *ended) {
    for (size_t at = 0; at < ended->size; at++) api->manager_free(ended->managers[at]);
}

#endif
