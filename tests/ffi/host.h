// What every test host shares, in C and C++: loading the library, checks, and a scratch directory.
// Include it first. A host's main calls start_host(argc, argv), then RUN(test) for each of its tests.
#ifndef TEST_HOST_H
#define TEST_HOST_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cutdeck.h>
#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// A test that runs for longer than this has hung.
enum { TEST_SECONDS = 900 };

static void *library;
static const cutdeck_api *api;
// An empty directory for the running test, removed when it passes.
static char scratch[256];
// What a looping test is trying, for its failure message.
static char trying[256];
static const char *only_test;
static __thread cutdeck_error *last_error;

__attribute__((noreturn, format(printf, 3, 4))) static inline void fail_at(const char *file, int line,
                                                                           const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: FAILED: ", file, line);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "%s%s\n", *trying ? "\n  while trying " : "", trying);
    va_end(arguments);
    _exit(1);
}

#define TRYING(...) snprintf(trying, sizeof trying, __VA_ARGS__)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQ(actual, expected) check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_CONTAINS(text, part) check_contains(text, part, __FILE__, __LINE__)

// Calls api->function with an error parameter added, and gives its status. take_error() gives that error.
#define TRY(function, ...) api->function(__VA_ARGS__, &last_error)
// As TRY, but the call must not fail.
#define OK(function, ...) check_success(TRY(function, __VA_ARGS__), #function, __FILE__, __LINE__)
// The call must fail with `status`, and with a message that contains `cause`.
#define FAILS(status, cause, function, ...) check_failure(TRY(function, __VA_ARGS__), status, cause, __FILE__, __LINE__)

// Declares a zeroed struct with its struct_size set.
#define SIZED(type, name)          \
    type name;                     \
    memset(&name, 0, sizeof name); \
    name.struct_size = sizeof name

// A manager in the scratch directory. The arguments are option keys and values, or NULL for none.
#define NEW_MANAGER(...) manager_with(__VA_ARGS__, (const char *)NULL)
#define RUN(test) run_test(#test, test)

static inline void check_equal(int64_t actual, int64_t expected, const char *what, const char *file, int line) {
    if (actual != expected) fail_at(file, line, "%s is %lld, not %lld", what, (long long)actual, (long long)expected);
}

static inline void check_contains(const char *text, const char *part, const char *file, int line) {
    if (!strstr(text, part)) fail_at(file, line, "\"%s\" lacks \"%s\"", text, part);
}

static inline cutdeck_error *take_error(void) {
    cutdeck_error *error = last_error;
    last_error = NULL;
    return error;
}

static inline int32_t check_success(int32_t status, const char *function, const char *file, int line) {
    if (status < 0 || last_error)
        fail_at(file, line, "%s gave %d: %s", function, status, api->error_message(last_error));
    return status;
}

static inline void check_failure(int32_t status, int32_t expected, const char *cause, const char *file, int line) {
    cutdeck_error *error = take_error();
    const char *message = api->error_message(error);
    if (status != expected) fail_at(file, line, "the status is %d, not %d: %s", status, expected, message);
    check_equal(api->error_status(error), status, "the error's status", file, line);
    check_contains(message, cause, file, line);
    api->error_free(error);
}

// `full`, or `under_valgrind` where every instruction is slow.
static inline size_t scaled(size_t full, size_t under_valgrind) {
    return getenv("CUTDECK_TEST_SHORT") ? under_valgrind : full;
}

// SplitMix64: the same numbers from the same seed everywhere.
static inline uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

static inline void *resized(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    CHECK(memory);
    return memory;
}

static inline cutdeck_manager *manager_with(const char *key, ...) {
    const size_t whole = CUTDECK_NUL_TERMINATED;
    cutdeck_options *options;
    cutdeck_manager *manager;
    va_list arguments;
    va_start(arguments, key);
    OK(options_new, &options);
    OK(options_set, options, "spark.local.dir", whole, scratch, whole);
    for (; key; key = va_arg(arguments, const char *)) {
        OK(options_set, options, key, whole, va_arg(arguments, const char *), whole);
    }
    va_end(arguments);
    OK(manager_new, options, &manager);
    api->options_free(options);
    return manager;
}

// The files in a directory and those below it.
static inline size_t files_under(const char *path) {
    size_t count = 0;
    DIR *directory = opendir(path);
    CHECK(directory);
    for (struct dirent *entry; (entry = readdir(directory));) {
        char child[1024];
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        snprintf(child, sizeof child, "%.700s/%s", path, entry->d_name);
        count += entry->d_type == DT_DIR ? files_under(child) : 1;
    }
    closedir(directory);
    return count;
}

static inline size_t open_descriptors(void) { return files_under("/proc/self/fd"); }

static inline void await_success(pid_t child) {
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static inline void load_library(void) {
    const char *path = getenv("CUTDECK_LIBRARY");
    cutdeck_get_api_fn get_api;
    library = dlopen(path ? path : "target/release/libcutdeck.so", RTLD_NOW);
    if (!library) fail_at(__FILE__, __LINE__, "%s", dlerror());
    *(void **)&get_api = dlsym(library, "cutdeck_get_api");
    CHECK(get_api && (api = get_api(CUTDECK_API_VERSION)));
}

// The program's argument, if any, names the one test to run.
static inline void start_host(int argc, char **argv) {
    only_test = argc > 1 ? argv[1] : NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    load_library();
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

// Runs a test, which must close every descriptor that it opens.
static inline void run_test(const char *name, void (*test)(void)) {
    if (only_test && strcmp(only_test, name)) return;
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%.200s/cutdeck-test-XXXXXX", temporary ? temporary : "/tmp");
    CHECK(mkdtemp(scratch));
    size_t descriptors = open_descriptors();
    alarm(TEST_SECONDS);
    test();
    TRYING("the end of %s", name);
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK_EQ(nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    *trying = 0;
    printf("ok %s\n", name);
}

#endif
