// The library as a guest: older and newer hosts, unloading, fork, threads, signals and logs.
#include "fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static void versions_and_the_table(void) {
    cutdeck_get_api_fn get_api;
    *(void **)&get_api = dlsym(library, "cutdeck_get_api");
    CHECK(get_api(1) == api && !get_api(0) && !get_api(CUTDECK_API_VERSION + 1));
    CHECK_EQ(api->version(), CUTDECK_VERSION_MAJOR * 1000000 + CUTDECK_VERSION_MINOR * 1000 + CUTDECK_VERSION_PATCH);
    CHECK(*(void **)&api->write_records == dlsym(library, "cutdeck_write_records"));
    CHECK(*(void **)&api->log_to_stderr == dlsym(library, "cutdeck_log_to_stderr"));
}

// Short structs are allocated to their exact size, so that valgrind sees a byte too many.
static void *shortened(const void *whole, size_t size) {
    size_t *copy = memcpy(resized(NULL, size), whole, size);
    *copy = size;
    return copy;
}

static void an_older_hosts_structs_are_shorter(void) {
    set_up();
    cutdeck_bytes other;
    SIZED(cutdeck_shuffle_info, whole);
    cutdeck_dependency *old = shortened(&dependency, offsetof(cutdeck_dependency, key_width));
    cutdeck_shuffle_info *info = shortened(&whole, offsetof(cutdeck_shuffle_info, num_partitions));
    OK(register_shuffle, manager, 8, 9, old, &other);
    OK(describe_shuffle, &other, info);
    memcpy(&whole, info, offsetof(cutdeck_shuffle_info, num_partitions));
    CHECK(whole.shuffle_id == 8 && whole.num_maps == 9 && whole.struct_size < sizeof whole);
    free(old), free(info);
    api->bytes_free(&other);
    finish_shuffle();
}

static void a_newer_hosts_structs_are_longer(void) {
    set_up();
    cutdeck_bytes other;
    struct {
        cutdeck_dependency known;
        uint64_t added;
    } newer = {dependency, 1};
    struct {
        cutdeck_map_info known;
        uint64_t added, beyond;
    } info = {{.struct_size = sizeof info.known + 8}, 7, 7};
    newer.known.struct_size = sizeof newer;
    FAILS(CUTDECK_UNSUPPORTED, "newer cutdeck", register_shuffle, manager, 8, 1, &newer.known, &other);
    newer.added = 0;
    OK(register_shuffle, manager, 8, 1, &newer.known, &other);
    api->bytes_free(&other);
    OK(describe_map_status, &status, &info.known, &other);
    CHECK(info.known.shuffle_id == 5 && info.known.bytes > 0 && info.added == 0 && info.beyond == 7);
    CHECK(!compare_bytes(other, (cutdeck_bytes){(uint8_t *)scratch, strlen(scratch)}));
    api->bytes_free(&other);
    api->bytes_free(&other);
    uint64_t figures[200];
    memset(figures, 0xff, sizeof figures);
    OK(manager_figures, manager, figures, 1);
    CHECK(figures[0] == RECORDS && figures[1] == UINT64_MAX);
    OK(manager_figures, manager, figures, COUNT_OF(figures));
    CHECK_EQ(figures[COUNT_OF(figures) - 1], 0);
    finish_shuffle();
}

static void objects_outlive_dlclose(void) {
    set_up();
    for (int round = 0; round < 20; round++) {
        CHECK(!dlclose(library));
        OK(writer_spill, writer, NULL);
        load_library();
    }
    finish_shuffle();
}

static void tasks_outlive_their_manager(void) {
    set_up();
    api->manager_free(manager);
    manager = NULL;
    cutdeck_bytes late;
    OK(write_records, writer, &batch, NULL);
    OK(writer_commit, writer, &late);
    api->bytes_free(&late);
    CHECK_SAME(drain(reader), expected_read(&input, 1, 0, PARTITIONS));
    reader = NULL;
    tear_down();
}

// The thread sanitizer adds one to the host's, once any other has started.
#ifdef __SANITIZE_THREAD__
enum { LATER_THREADS = 1 };
#else
enum { LATER_THREADS = 0 };
#endif
// Those that are not the library's. An emulator has some of its own.
static size_t host_threads;

static size_t threads(void) {
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

// A joined thread stays listed for a moment longer.
static void await_threads(size_t count) {
    while (threads() != count) usleep(1000);
}

// The writer has a pool thread and a spill file when the host forks.
static void a_forked_child_cannot_harm_its_parent(void) {
    dependency = bytes_dependency(PARTITIONS, 8, 500);
    input = random_records(&dependency, 10000, 0);
    batch = batch_of(&input, 0, input.count, &dependency);
    manager = NEW_MANAGER("spark.cutdeck.threads", "2", "spark.cutdeck.codec", "lz4");
    OK(register_shuffle, manager, 0, 2, &dependency, &handle);
    run_map(manager, &handle, 0, &input, &dependency, NULL);
    OK(get_writer, manager, &handle, 1, 1, NULL, &writer);
    OK(write_records, writer, &batch, NULL);
    OK(writer_spill, writer, NULL);
    CHECK(threads() > host_threads);
    for (int descriptor = 3; descriptor < 64; descriptor++) {
        char name[32], target[1024] = "";
        snprintf(name, sizeof name, "/proc/self/fd/%d", descriptor);
        if (readlink(name, target, sizeof target - 1) > 0 && strstr(target, scratch))
            CHECK(fcntl(descriptor, F_GETFD) & FD_CLOEXEC);
    }
    pid_t child = fork();
    if (child == 0) {
        FAILS(CUTDECK_INVALID_STATE, "forked", writer_commit, writer, &status);
        FAILS(CUTDECK_INVALID_STATE, "forked", unregister_shuffle, manager, &handle);
        api->writer_free(writer), api->manager_free(manager);
        cutdeck_manager *own = NEW_MANAGER(NULL);
        OK(get_writer, own, &handle, 1, 2, NULL, &writer);
        OK(write_records, writer, &batch, NULL);
        // The parent's objects are leaked here on purpose, which valgrind would report at an exit.
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    await_success(child);
    commit_map(manager, writer);
    CHECK_SAME(read_partitions(manager, &handle, 0, 1, NULL), expected_read((records[]){input, input}, 2, 0, 1));
    free_records(&input);
    end_shuffle(manager, &handle);
    await_threads(host_threads);
}

static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGABRT, SIGPIPE, SIGINT, SIGTERM};
static struct sigaction actions_before_loading[COUNT_OF(SIGNALS)];

static void signal_handlers_are_left_alone(void) {
    set_up();
    finish_shuffle();
    for (size_t at = 0; at < COUNT_OF(SIGNALS); at++) {
        struct sigaction action;
        CHECK(!sigaction(SIGNALS[at], NULL, &action));
        CHECK(action.sa_handler == actions_before_loading[at].sa_handler);
    }
}

static void count_line(void *counts, uint32_t level, const char *target, const char *message) {
    CHECK(level >= CUTDECK_LOG_ERROR && level <= CUTDECK_LOG_DEBUG && *target);
    ((size_t *)counts)[level] += strstr(message, "shuffle 5") != NULL;
}

// Runs a shuffle, and gives the number of bytes that reached standard error.
static size_t bytes_to_stderr(void) {
    FILE *capture = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(capture), STDERR_FILENO);
    set_up();
    tear_down();
    size_t bytes = (size_t)lseek(STDERR_FILENO, 0, SEEK_CUR);
    dup2(saved, STDERR_FILENO);
    close(saved), fclose(capture);
    return bytes;
}

static void logs_go_only_where_the_host_asks(void) {
    CHECK_EQ(bytes_to_stderr(), 0);
    for (uint32_t level = CUTDECK_LOG_OFF; level <= CUTDECK_LOG_DEBUG; level++) {
        size_t counts[CUTDECK_LOG_DEBUG + 1] = {0};
        OK(log_to_callback, level, count_line, counts);
        CHECK_EQ(bytes_to_stderr(), 0);
        OK(log_to_callback, level, NULL, NULL);
        CHECK_EQ(counts[CUTDECK_LOG_INFO] > 0, level >= CUTDECK_LOG_INFO);
        CHECK_EQ(counts[CUTDECK_LOG_DEBUG] > 0, level >= CUTDECK_LOG_DEBUG);
    }
    FAILS(CUTDECK_INVALID_ARGUMENT, "level", log_to_callback, 99, count_line, NULL);
    unsetenv("CUTDECK_LOG");
    CHECK_EQ(api->log_to_stderr(NULL), CUTDECK_OK);
    CHECK(bytes_to_stderr() > 0);
    setenv("CUTDECK_LOG", "warn", 1);
    CHECK_EQ(api->log_to_stderr(NULL), CUTDECK_OK);
    CHECK_EQ(bytes_to_stderr(), 0);
}

static cutdeck_manager *freed_at_fork;

static void free_in_child(void) {
    if (freed_at_fork) api->manager_free(freed_at_fork);
}

// The host's handler was registered before the library's own, so it runs first.
static void a_hosts_fork_handler_may_free_a_manager(void) {
    freed_at_fork = NEW_MANAGER("spark.cutdeck.server.address", "127.0.0.1:0");
    pid_t child = fork();
    if (child == 0) {
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    await_success(child);
    api->manager_free(freed_at_fork);
    freed_at_fork = NULL;
    await_threads(host_threads);
}

int main(int argc, char **argv) {
    CHECK_EQ(pthread_atfork(NULL, NULL, free_in_child), 0);
    for (size_t at = 0; at < COUNT_OF(SIGNALS); at++) sigaction(SIGNALS[at], NULL, actions_before_loading + at);
    host_threads = threads() + LATER_THREADS;
    start_host(argc, argv);
    CHECK(threads() <= host_threads);
    RUN(versions_and_the_table);
    RUN(an_older_hosts_structs_are_shorter);
    RUN(a_newer_hosts_structs_are_longer);
    RUN(objects_outlive_dlclose);
    RUN(tasks_outlive_their_manager);
    RUN(a_forked_child_cannot_harm_its_parent);
    RUN(a_hosts_fork_handler_may_free_a_manager);
    RUN(signal_handlers_are_left_alone);
    RUN(logs_go_only_where_the_host_asks);
    return 0;
}
