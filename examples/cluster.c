// A driver and three worker processes that shuffle over HTTP, and survive the death of a worker.
// Usage: cluster [-p] [-k]     -p turns push-merge on; -k kills a worker once the maps have run.
//
// The maps deal the numbers below MAPS * NUMBERS to partitions by remainder, and the reducers add them
// up. Socket pairs stand in for an engine's own RPC: they carry handles, statuses and block lists.
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"

enum { WORKERS = 3, MAPS = 12, PARTITIONS = 8, NUMBERS = 100000 };

// A task, or its result. `len` bytes follow it.
typedef struct {
    enum { URL, HANDLE, MAP, STATUS, REDUCE, SUM, FETCH_FAILED } kind;
    uint32_t index;  // of the map or partition
    uint64_t number; // a map id, or a sum
    size_t len;
} message;

typedef struct {
    pid_t pid;
    int socket; // -1 once it is dead
    cutdeck_bytes url;
} worker;

static cutdeck_error *error;
static cutdeck_manager *manager;
static cutdeck_bytes handle;

// A failure to send shows as a failure to receive the answer.
static void post(int socket, message head, cutdeck_bytes body) {
    head.len = body.len;
    if (send(socket, &head, sizeof head, MSG_NOSIGNAL) > 0 && body.len) send(socket, body.data, body.len, MSG_NOSIGNAL);
}

// Returns false if the other end has gone. Otherwise the caller frees body->data.
static bool receive(int socket, message *head, cutdeck_bytes *body) {
    if (recv(socket, head, sizeof *head, MSG_WAITALL) != sizeof *head) return false;
    uint8_t *data = resize(NULL, head->len);
    *body = (cutdeck_bytes){data, head->len};
    if (!head->len || recv(socket, data, head->len, MSG_WAITALL) == (ssize_t)head->len) return true;
    free(data);
    return false;
}

static void set(cutdeck_options *options, const char *key, const char *value) {
    check(cutdeck->options_set(options, key, strlen(key), value, strlen(value), &error), &error);
}

static void run_map(int driver, message task) {
    static uint64_t values[NUMBERS];
    static uint32_t partitions[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++) {
        values[i] = (uint64_t)task.index * NUMBERS + i;
        partitions[i] = values[i] % PARTITIONS;
    }
    cutdeck_batch batch = {.struct_size = sizeof batch, .count = NUMBERS, .values = (uint8_t *)values,
                           .values_len = sizeof values, .partitions = partitions};
    cutdeck_writer *writer;
    cutdeck_bytes status;
    size_t taken;
    check(cutdeck->get_writer(manager, &handle, task.index, task.number, NULL, &writer, &error), &error);
    check(cutdeck->write_records(writer, &batch, &taken, &error), &error);
    check(cutdeck->writer_commit(writer, &status, &error), &error);
    cutdeck->writer_free(writer);
    post(driver, (message){.kind = STATUS}, status);
    cutdeck->bytes_free(&status);
}

static void run_reducer(int driver, message task, cutdeck_bytes blocks) {
    cutdeck_reader *reader;
    cutdeck_batch batch = {.struct_size = sizeof batch};
    uint64_t sum = 0, value;
    int32_t status;
    check(cutdeck->open_block_reader(manager, &handle, &blocks, NULL, &reader, &error), &error);
    while ((status = cutdeck->reader_next(reader, &batch, &error)) == CUTDECK_OK) {
        for (size_t i = 0; i < batch.count; i++) {
            memcpy(&value, batch.values + i * sizeof value, sizeof value);
            sum += value;
        }
    }
    cutdeck->reader_free(reader);
    if (status == CUTDECK_FETCH_FAILED) {
        // The partial sum is dropped, and the driver is told which attempt and server failed.
        cutdeck_failed_block block = {.struct_size = sizeof block};
        cutdeck->error_block(error, &block);
        fprintf(stderr, "%s\n", cutdeck->error_message(error));
        cutdeck_bytes location = {(const uint8_t *)block.location, block.location_len};
        post(driver, (message){.kind = FETCH_FAILED, .number = block.map_id}, location);
        cutdeck->error_free(error);
    } else {
        check(status, &error);
        post(driver, (message){.kind = SUM, .index = task.index, .number = sum}, (cutdeck_bytes){0});
    }
}

static void work(int driver) {
    cutdeck_options *options;
    cutdeck_bytes body;
    check(cutdeck->options_new(&options, &error), &error);
    // On a real cluster: this machine's address, and spark.authenticate.secret.
    set(options, "spark.cutdeck.server.address", "127.0.0.1:0");
    set(options, "spark.shuffle.io.retryWait", "100ms");
    check(cutdeck->manager_new(options, &manager, &error), &error);
    cutdeck->options_free(options);
    check(cutdeck->manager_server_url(manager, &body, &error), &error);
    post(driver, (message){.kind = URL}, body);
    cutdeck->bytes_free(&body);

    message task;
    if (!receive(driver, &task, &handle)) die("worker", "the driver has gone");
    while (receive(driver, &task, &body)) {
        if (task.kind == MAP) run_map(driver, task);
        if (task.kind == REDUCE) run_reducer(driver, task, body);
        free((void *)body.data);
    }
    cutdeck->manager_free(manager);
    exit(0);
}

static worker workers[WORKERS];
static uint64_t sums[PARTITIONS];
static bool summed[PARTITIONS];

static void report_lost(cutdeck_bytes url) {
    uint32_t lost;
    check(cutdeck->report_lost_location(manager, &handle, (const char *)url.data, url.len, &lost, &error), &error);
    if (lost) fprintf(stderr, "lost %" PRIu32 " map outputs at %.*s\n", lost, (int)url.len, url.data);
}

static void take_result(worker *from) {
    message result;
    cutdeck_bytes body;
    if (!receive(from->socket, &result, &body)) {
        close(from->socket);
        from->socket = -1;
        report_lost(from->url);
        return;
    }
    if (result.kind == STATUS) {
        uint32_t outcome;
        check(cutdeck->commit_map_status(manager, &body, &outcome, &error), &error);
        if (outcome == CUTDECK_COMMIT_RERUN_READERS) memset(summed, 0, sizeof summed);
    } else if (result.kind == SUM) {
        sums[result.index] = result.number;
        summed[result.index] = true;
    } else {
        check(cutdeck->report_lost_output(manager, &handle, result.number, NULL, &error), &error);
        report_lost(body);
    }
    free((void *)body.data);
}

// Gives each living worker one task: a map that has no output, or else a partition that has no sum.
// Returns false when there is nothing left to do.
static bool run_wave(bool *kill_one) {
    static uint64_t attempts;
    uint32_t missing[WORKERS], partition = 0;
    size_t missing_count, given = 0;
    worker *busy[WORKERS];
    check(cutdeck->missing_maps(manager, &handle, missing, WORKERS, &missing_count, &error), &error);
    if (missing_count == 0) {
        check(cutdeck->finalize_merge(manager, &handle, NULL, &error), &error);
        if (*kill_one) kill(workers[0].pid, SIGKILL);
        *kill_one = false;
    }
    for (worker *to = workers; to < workers + WORKERS; to++) {
        while (partition < PARTITIONS && summed[partition]) partition++;
        if (to->socket < 0) continue;
        if (given < missing_count) {
            post(to->socket, (message){.kind = MAP, .index = missing[given], .number = attempts++}, (cutdeck_bytes){0});
        } else if (missing_count == 0 && partition < PARTITIONS) {
            cutdeck_bytes blocks;
            check(cutdeck->plan_read(manager, &handle, 0, CUTDECK_ALL_MAPS, partition, partition + 1, &blocks, &error), &error);
            post(to->socket, (message){.kind = REDUCE, .index = partition++}, blocks);
            cutdeck->bytes_free(&blocks);
        } else {
            break;
        }
        busy[given++] = to;
    }
    if (given == 0 && partition < PARTITIONS) die("driver", "no worker is left");
    for (size_t i = 0; i < given; i++) take_result(busy[i]);
    return given > 0;
}

int main(int argc, char **argv) {
    bool push = false, kill_one = false;
    for (int flag; (flag = getopt(argc, argv, "pk")) != -1;) {
        if (flag == '?') die("usage", "cluster [-p] [-k]");
        *(flag == 'p' ? &push : &kill_one) = true;
    }
    load_cutdeck();

    // Workers are forked first: a manager cannot cross a fork.
    char urls[WORKERS * 64] = "";
    for (worker *next = workers; next < workers + WORKERS; next++) {
        int ends[2];
        message hello;
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || (next->pid = fork()) < 0) die("driver", "cannot start a worker");
        close(ends[next->pid != 0]);
        next->socket = ends[next->pid == 0];
        if (next->pid == 0) {
            for (worker *earlier = workers; earlier < next; earlier++) close(earlier->socket);
            work(next->socket);
        }
        if (!receive(next->socket, &hello, &next->url)) die("driver", "a worker did not start");
        snprintf(urls + strlen(urls), 64, "%.*s,", (int)next->url.len, next->url.data);
    }

    cutdeck_dependency dependency = {.struct_size = sizeof dependency, .num_partitions = PARTITIONS,
                                     .key_width = CUTDECK_WIDTH_NONE, .value_width = sizeof(uint64_t)};
    check(cutdeck->manager_new(NULL, &manager, &error), &error);
    if (push) check(cutdeck->set_mergers(manager, urls, strlen(urls), &error), &error);
    check(cutdeck->register_shuffle(manager, 0, MAPS, &dependency, &handle, &error), &error);
    for (size_t i = 0; i < WORKERS; i++) post(workers[i].socket, (message){.kind = HANDLE}, handle);
    while (run_wave(&kill_one)) {}
    for (size_t partition = 0; partition < PARTITIONS; partition++) printf("%zu\t%" PRIu64 "\n", partition, sums[partition]);

    check(cutdeck->unregister_shuffle(manager, &handle, &error), &error);
    cutdeck->bytes_free(&handle);
    cutdeck->manager_free(manager);
    for (size_t i = 0; i < WORKERS; i++) {
        if (workers[i].socket >= 0) close(workers[i].socket);
        waitpid(workers[i].pid, NULL, 0);
        free((void *)workers[i].url.data);
    }
    return 0;
}
