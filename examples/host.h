// What the examples share: loading the library with dlopen, and stopping at the first error.
#ifndef EXAMPLE_HOST_H
#define EXAMPLE_HOST_H

#include <cutdeck.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static const cutdeck_api *cutdeck;

static inline void die(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static inline void load_cutdeck(void) {
    void *library = dlopen("libcutdeck.so.1", RTLD_NOW);
    if (!library) die("cannot load cutdeck", dlerror());
    cutdeck_get_api_fn get_api;
    *(void **)&get_api = dlsym(library, "cutdeck_get_api");
    cutdeck = get_api ? get_api(CUTDECK_API_VERSION) : NULL;
    if (!cutdeck) die("cannot load cutdeck", "the library is older than this program");
}

// Returns a call's status, unless it is a failure. Pass the call the same `error`.
static inline int32_t check(int32_t status, cutdeck_error **error) {
    if (status < 0) die("cutdeck", cutdeck->error_message(*error));
    return status;
}

static inline void *resize(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) die("realloc", "out of memory");
    return memory;
}

#endif
