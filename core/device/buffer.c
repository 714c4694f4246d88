/* Device memory: its limit, and the cache of freed buffers.
 *
 * A driver allocates slowly and waits to free, so a device's freed buffers are kept and handed out
 * again. They go back to the driver only when there is no room, or when the program asks. */
#include <inttypes.h>
#include <string.h>

#include "core/device/device.h"

enum {
    LARGEST_EXACT = 64 << 10, /* small buffers cost little, and checkers should see their ends */
    COARSEST_STEP = 2 << 20,

    /* Sizes that keep changing fill the cache with buffers that nobody wants. Past these it is
     * emptied: so many buffers, or so many times the most ever in use and then some. */
    MOST_CACHED = 4096,
    CACHE_FACTOR = 4,
    CACHE_ALLOWANCE = 256 << 20
};

/* Rounds up by at most an eighth, so that nearly equal requests share buffers. */
static size_t size_class(const device *d, size_t bytes) {
    if (!d->owner || bytes <= LARGEST_EXACT) return bytes;
    size_t step = LARGEST_EXACT / 8;
    while (step < COARSEST_STEP && step * 16 < bytes) step *= 2;
    return (bytes + step - 1) / step * step;
}

static void return_to_driver(device *d, void *buffer) {
    backend_enter(d->owner);
    d->owner->device_ops.free(d->index, buffer);
    backend_leave(d->owner);
}

static tn_status empty_cache(tn_scope *s, device *d) {
    if (!d->owner) host_cache_empty();
    if (!d->owner || device_is_inherited(d)) return s->status;
    pthread_mutex_lock(&d->lock);
    cached_buffer *cached = d->cache.at;
    size_t count = d->cache.count;
    memset(&d->cache, 0, sizeof d->cache);
    pthread_mutex_unlock(&d->lock);

    if (count) device_wait(s, d);
    for (size_t i = 0; i < count; i++) {
        return_to_driver(d, cached[i].buffer);
        d->bytes_cached -= cached[i].bytes;
    }
    tn_free(cached);
    return s->status;
}

void device_free(device *d, void *buffer, size_t bytes) {
    if (device_is_inherited(d)) return;
    bytes = size_class(d, bytes);
    d->bytes_in_use -= bytes;
    if (!d->owner) {
        host_free(buffer, bytes);
        return;
    }
    pthread_mutex_lock(&d->lock);
    device_suspect_shared_streams(d);
    bool cached = LIST_ADD(NULL, d->cache, (cached_buffer){buffer, bytes});
    if (cached) d->bytes_cached += bytes;
    pthread_mutex_unlock(&d->lock);
    if (cached) return;
    device_wait_quietly(d);
    return_to_driver(d, buffer);
}

/* The buffer of this size that was freed last, or NULL. */
static void *take_cached(device *d, size_t bytes, bool *is_crowded) {
    void *buffer = NULL;
    pthread_mutex_lock(&d->lock);
    for (size_t i = d->cache.count; i-- > 0 && !buffer;) {
        if (d->cache.at[i].bytes != bytes) continue;
        buffer = d->cache.at[i].buffer;
        memmove(&d->cache.at[i], &d->cache.at[i + 1], (--d->cache.count - i) * sizeof *d->cache.at);
        d->bytes_cached -= bytes;
    }
    *is_crowded = d->cache.count > MOST_CACHED;
    pthread_mutex_unlock(&d->lock);
    return buffer;
}

static void *ask_driver(tn_scope *s, device *d, size_t bytes) {
    void *buffer = NULL;
    backend_enter(d->owner);
    tn_status status = d->owner->device_ops.allocate(s, d->index, bytes, &buffer);
    backend_leave(d->owner);
    if (status == TN_OK && buffer) return buffer;
    tn_fail(s, status != TN_OK ? status : TN_ERROR_MEMORY,
            "out of memory on %s: cannot allocate %zu bytes", d->name, bytes);
    return NULL;
}

/* `bytes` are already counted as in use. */
static void *find_buffer(tn_scope *s, device *d, size_t bytes) {
    bool is_crowded;
    void *buffer = take_cached(d, bytes, &is_crowded);
    if (buffer) return buffer;
    uint64_t limit = memory_limit(s, d->info.memory_bytes);
    if (d->info.memory_bytes && d->info.memory_bytes < limit) limit = d->info.memory_bytes;
    is_crowded |= d->bytes_in_use + d->bytes_cached > limit ||
                  d->bytes_cached > CACHE_FACTOR * d->peak_bytes + CACHE_ALLOWANCE;
    if (!is_crowded) {
        buffer = ask_driver(s, d, bytes);
        if (buffer || !d->bytes_cached || s->status != TN_ERROR_MEMORY) return buffer;
        scope_forget_error(s);
    }
    return empty_cache(s, d) == TN_OK ? ask_driver(s, d, bytes) : NULL;
}

bool device_count_use(tn_scope *s, device *d, size_t bytes) {
    uint64_t before = atomic_fetch_add(&d->bytes_in_use, bytes);
    uint64_t limit = memory_limit(s, d->info.memory_bytes);
    if (bytes <= limit && before <= limit - bytes) return true;
    d->bytes_in_use -= bytes;
    tn_fail(s, TN_ERROR_MEMORY,
            "out of memory on %s: %zu bytes more, beside %" PRIu64
            " in use, would pass TENON_MEMORY_LIMIT (%" PRIu64 ")",
            d->info.name, bytes, before, limit);
    return false;
}

void device_note_peak(device *d) {
    uint64_t peak = d->peak_bytes, now = d->bytes_in_use;
    while (peak < now && !atomic_compare_exchange_weak(&d->peak_bytes, &peak, now)) continue;
}

void *device_allocate(tn_scope *s, device *d, size_t bytes) {
    void *handle;
    bytes = size_class(d, bytes);
    if (device_stream(s, d, &handle) != TN_OK || !device_count_use(s, d, bytes)) return NULL;
    void *buffer = d->owner ? find_buffer(s, d, bytes) : host_allocate(s, bytes);
    if (buffer)
        device_note_peak(d);
    else
        d->bytes_in_use -= bytes;
    return buffer;
}

tn_status tn_device_trim(tn_scope *s, const char *name) {
    if (!scope_needs(s, name, "device_trim", "the device")) return tn_scope_status(s);
    device *d = device_find(s, word_of(name));
    return d ? empty_cache(s, d) : s->status;
}
