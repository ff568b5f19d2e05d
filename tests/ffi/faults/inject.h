// Faults, in a library built with the feature fault-injection.
#ifndef TEST_INJECT_H
#define TEST_INJECT_H

#include "host.h"

enum { PANIC_IN_EXPORT, PANIC_ON_WORKER };

// Makes the nth pass through a kind of place fail; 0 disarms it. Returns whether the last fault has struck.
static inline bool inject(uint32_t place, uint64_t nth) {
    uint64_t (*arm)(uint32_t, uint64_t);
    *(void **)&arm = dlsym(library, "cutdeck_inject_fault");
    CHECK(arm);
    return arm(place, nth) == 0;
}

#endif
