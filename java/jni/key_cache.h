// Which keys Java already has a copy of, in Callbacks.keys. A sort compares each key many times, and making a
// byte array costs more than comparing two. Keys are found by address, under CUTDECK_PAIRS_CONTINUED.
#ifndef CUTDECK_KEY_CACHE_H
#define CUTDECK_KEY_CACHE_H

#include "glue.h"
#include "org_cutdeck_Callbacks.h"

// The hash table is at most half full. Past MOST_KEY_BYTES the cache starts again, which bounds Java's heap.
enum { KEY_SLOTS = 2 * org_cutdeck_Callbacks_MOST_KEYS, MOST_KEY_BYTES = 2 << 20 };

typedef struct {
    const uint8_t *address;
    uint32_t len;
    // The slot is empty unless this is the cache's generation.
    uint16_t generation;
    uint16_t index;
} key_slot;

// Zeroed memory is a cache that must be cleared before its first use.
typedef struct {
    size_t count, bytes;
    uint16_t generation;
    key_slot slots[KEY_SLOTS];
} key_cache;

static inline void clear_keys(key_cache *cache) {
    if (cache->generation == UINT16_MAX) memset(cache, 0, sizeof *cache);
    cache->generation++;
    cache->count = cache->bytes = 0;
}

static inline bool has_room(const key_cache *cache, size_t keys) {
    return cache->count + keys <= org_cutdeck_Callbacks_MOST_KEYS && cache->bytes <= MOST_KEY_BYTES;
}

// Gives a key's index. If the key is new, its length and bytes are appended at `*out`.
static inline jint index_of_key(key_cache *cache, const uint8_t *address, size_t len, uint8_t **out) {
    size_t at = ((uint64_t)(uintptr_t)address * 0x9e3779b97f4a7c15u >> 40) % KEY_SLOTS;
    for (; cache->slots[at].generation == cache->generation; at = (at + 1) % KEY_SLOTS) {
        if (cache->slots[at].address == address && cache->slots[at].len == len) return cache->slots[at].index;
    }
    const jint length = (jint)len;
    memcpy(*out, &length, sizeof length);
    if (len) memcpy(*out + sizeof length, address, len);
    *out += sizeof length + len;
    cache->slots[at] = (key_slot){address, (uint32_t)len, cache->generation, (uint16_t)cache->count};
    cache->bytes += len;
    return (jint)cache->count++;
}

#endif
