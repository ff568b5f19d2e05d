/* Times the transfer of a shuffle between two processes on loopback. Usage: net LIBRARY
 * The child serves the files, and the parent fetches them: through cutdeck, or as a plain TCP copy. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "cutdeck.h"
#include "harness.h"

enum { RECORD_BYTES = 1000, COPY_BYTES = 256 << 10 };

static const cutdeck_api *api;
static cutdeck_error *error;
static char copied[COPY_BYTES];

static cutdeck_manager *driver;
static cutdeck_bytes handle;
static uint32_t partitions;
static uint64_t stored, records, *digests;
static bool plain;
/* The child lives until `channel` closes. Each byte sent there asks for a plain copy to `stream`. */
static int channel, stream;

static int32_t must(int32_t status) {
    if (status < 0) errx(1, "cutdeck gave status %d: %s", status, api->error_message(error));
    return status;
}

static cutdeck_manager *manager(const request *load, const char *key, const char *value) {
    const size_t whole = CUTDECK_NUL_TERMINATED;
    cutdeck_options *options;
    cutdeck_manager *made;
    must(api->options_new(&options, &error));
    must(api->options_set(options, "spark.local.dir", whole, setting(load, "directory"), whole, &error));
    must(api->options_set(options, key, whole, value, whole, &error));
    must(api->manager_new(options, &made, &error));
    api->options_free(options);
    return made;
}

static void send_files(const request *load) {
    char pattern[4096];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*/*.data", setting(load, "directory"));
    if (glob(pattern, 0, NULL, &files)) errx(1, "nothing matches %s", pattern);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        int file = open(files.gl_pathv[i], O_RDONLY);
        for (ssize_t count; (count = read(file, copied, sizeof copied));) {
            if (count < 0 || write(stream, copied, count) != count) err(1, "copying");
        }
        close(file);
    }
    globfree(&files);
}

/* Forks the server, and gives its URL. */
static void start_server(const request *load, char *url, size_t capacity) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int ends[2], listener = socket(AF_INET, SOCK_STREAM, 0);
    stream = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, size) || listen(listener, 1) || getsockname(listener, &address, &size) ||
        connect(stream, &address, size) || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)) {
        err(1, "connecting");
    }
    bool child = fork() == 0;
    channel = ends[child];
    close(ends[!child]);
    if (child) {
        cutdeck_bytes bytes;
        stream = accept(listener, NULL, NULL);
        must(api->manager_server_url(manager(load, "spark.cutdeck.server.address", "0"), &bytes, &error));
        send(channel, bytes.data, bytes.len, 0);
        while (recv(channel, url, 1, 0) > 0) send_files(load);
        _exit(0);
    }
    if (recv(channel, url, capacity - 1, 0) <= 0) errx(1, "the server did not start");
}

/* Writes random records, the same number to every block. */
static void load_case(const request *load) {
    char url[256] = "";
    start_server(load, url, sizeof url);
    plain = !strcmp(setting(load, "transport"), "plain");
    partitions = number(load, "partitions");
    uint32_t maps = number(load, "maps"), count = partitions * number(load, "block_records");
    driver = manager(load, "spark.cutdeck.push.mergers", strcmp(setting(load, "transport"), "merged") ? "" : url);
    cutdeck_manager *worker = manager(load, "spark.cutdeck.server.url", url);
    cutdeck_dependency dependency = {.struct_size = sizeof dependency, .num_partitions = partitions, .key_width = CUTDECK_WIDTH_NONE};
    must(api->register_shuffle(driver, 0, maps, &dependency, &handle, &error));

    uint64_t *words = allocate(count, RECORD_BYTES), state = 1;
    uint32_t *offsets = allocate(count + 1, sizeof *offsets), *ids = allocate(count, sizeof *ids);
    digests = allocate(partitions, sizeof *digests);
    cutdeck_batch batch = {.struct_size = sizeof batch, .count = count, .values = (uint8_t *)words,
                           .values_len = (size_t)count * RECORD_BYTES, .value_offsets = offsets, .partitions = ids};
    double writing = 0;
    for (uint32_t map = 0; map < maps; map++) {
        for (size_t i = 0; i < batch.values_len / sizeof *words; i++) {
            state ^= state << 13, state ^= state >> 7, state ^= state << 17;
            words[i] = state;
        }
        for (uint32_t i = 0; i < count; i++) {
            offsets[i + 1] = offsets[i] + RECORD_BYTES;
            ids[i] = i % partitions;
            digests[ids[i]] += crc32(0, batch.values + offsets[i], RECORD_BYTES);
        }
        cutdeck_writer *writer;
        cutdeck_bytes status;
        cutdeck_map_info info = {.struct_size = sizeof info};
        size_t taken;
        writing -= now();
        must(api->get_writer(worker, &handle, map, map, NULL, &writer, &error));
        must(api->write_records(writer, &batch, &taken, &error));
        must(api->writer_commit(writer, &status, &error));
        api->writer_free(writer);
        must(api->commit_map_status(driver, &status, NULL, &error));
        writing += now();
        must(api->describe_map_status(&status, &info, NULL, &error));
        api->bytes_free(&status);
        stored += info.bytes;
        records += count;
    }
    uint32_t merged;
    must(api->finalize_merge(driver, &handle, &merged, &error));
    api->manager_free(worker);
    free(words), free(offsets), free(ids);
    printf("bytes=%" PRIu64 "\tmerged=%" PRIu32 "\twriting=%f\n", stored, merged, writing);
}

static void fetch(bool checking) {
    uint64_t found = 0;
    for (uint32_t partition = 0; partition < partitions; partition++) {
        cutdeck_reader *reader;
        cutdeck_batch batch = {.struct_size = sizeof batch};
        uint64_t digest = 0;
        must(api->open_reader(driver, &handle, 0, CUTDECK_ALL_MAPS, partition, partition + 1, NULL, &reader, &error));
        while (must(api->reader_next(reader, &batch, &error)) == CUTDECK_OK) {
            found += batch.count;
            for (size_t i = 0; checking && i < batch.count; i++) {
                digest += crc32(0, batch.values + batch.value_offsets[i], RECORD_BYTES);
            }
        }
        api->reader_free(reader);
        if (checking && digest != digests[partition]) errx(1, "partition %" PRIu32 " is wrong", partition);
    }
    if (found != records) errx(1, "read %" PRIu64 " of %" PRIu64 " records", found, records);
}

static void copy(void) {
    send(channel, "", 1, 0);
    for (uint64_t left = stored; left;) {
        ssize_t count = read(stream, copied, sizeof copied);
        if (count <= 0) errx(1, "the copy ended %" PRIu64 " bytes early", left);
        left -= count;
    }
}

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) errx(1, "%s", argc == 2 ? dlerror() : "usage: net LIBRARY");
    api = ((cutdeck_get_api_fn)dlsym(library, "cutdeck_get_api"))(CUTDECK_API_VERSION);
    for (request next; next_request(&next);) {
        if (!strcmp(next.verb, "load")) {
            load_case(&next);
            continue;
        }
        double start = now();
        plain ? copy() : fetch(!strcmp(next.verb, "check"));
        printf("seconds=%.9f\tbytes=%" PRIu64 "\n", now() - start, stored);
    }
    close(channel);
    wait(NULL);
}
