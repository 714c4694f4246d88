/* Device memory: its limit, and the cache of freed buffers.
 *
 * A driver allocates slowly and waits to free, so a device's freed buffers are kept and handed out
 * again. They go back to the driver when there is no room, when nothing has wanted them for a
 * while, or when the program asks. */
#include <inttypes.h>
#include <string.h>

#include "core/device/idle.h"

enum {
    LARGEST_EXACT = 64 << 10, /* small buffers cost little, and checkers should see their ends */
    COARSEST_STEP = 2 << 20,

    /* Sizes that keep changing fill the cache with buffers that nobody wants. Past these it is
     * emptied: so many buffers, or so many times the most ever in use and then some. */
    MOST_CACHED = 4096,
    CACHE_FACTOR = 4,
    CACHE_ALLOWANCE = 256 << 20,

    LEAST_PRESSING = 16 << 20 /* a host buffer that may be the one too many */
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

/* The cache is in the order of freeing. Without memory for the list, all of it goes. */
static tn_status return_freed_before(tn_scope *s, device *d, int64_t time_ns) {
    os_mutex_lock(&d->lock);
    cached_buffer *cached = d->cache.at;
    size_t count = 0, all = d->cache.count;
    while (count < all && cached[count].freed_ns < time_ns) count++;
    memset(&d->cache, 0, sizeof d->cache);
    if (memory_reserve(NULL, &d->cache.at, &d->cache.capacity, all - count, sizeof *cached))
        for (size_t i = count; i < all; i++) d->cache.at[d->cache.count++] = cached[i];
    else
        count = all;
    os_mutex_unlock(&d->lock);

    if (count) device_wait(s, d);
    for (size_t i = 0; i < count; i++) {
        return_to_driver(d, cached[i].buffer);
        d->bytes_cached -= cached[i].bytes;
    }
    tn_free(cached);
    return s->status;
}

tn_status device_empty_cache(tn_scope *s, device *d) {
    if (!d->owner) host_cache_empty();
    return !d->owner || device_is_inherited(d) ? s->status : return_freed_before(s, d, INT64_MAX);
}

void device_free(device *d, void *buffer, size_t bytes, const buffer_use *use) {
    if (device_is_inherited(d)) return;
    bytes = size_class(d, bytes);
    d->bytes_in_use -= bytes;
    if (!d->owner) {
        host_free(buffer, bytes);
        return;
    }
    os_mutex_lock(&d->lock);
    bool cached = LIST_ADD(NULL, d->cache, (cached_buffer){buffer, bytes, os_clock_ns(), *use});
    if (cached) d->bytes_cached += bytes;
    os_mutex_unlock(&d->lock);
    if (cached) return;
    device_wait_quietly(d);
    return_to_driver(d, buffer);
}

/* The buffer of this size that was freed last, if any. Given a stream, it passes over those that
 * are busy elsewhere. */
static cached_buffer take_cached(device *d, size_t bytes, const work_stream *own, bool *is_crowded,
                                 int64_t *oldest_ns) {
    cached_buffer taken = {0};
    os_mutex_lock(&d->lock);
    for (size_t i = d->cache.count; i-- > 0 && !taken.buffer;) {
        if (d->cache.at[i].bytes != bytes || (own && use_is_elsewhere(d, &d->cache.at[i].use, own)))
            continue;
        taken = d->cache.at[i];
        memmove(&d->cache.at[i], &d->cache.at[i + 1], (--d->cache.count - i) * sizeof *d->cache.at);
        d->bytes_cached -= bytes;
    }
    *is_crowded |= d->cache.count > MOST_CACHED;
    *oldest_ns = d->cache.count ? d->cache.at[0].freed_ns : INT64_MAX;
    os_mutex_unlock(&d->lock);
    return taken;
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

/* The scope's stream follows the buffer's last users, and then counts as having written it. */
static void *reuse(tn_scope *s, device *d, cached_buffer *old, buffer_use *use) {
    stream_work handover = {.context = (buffer_use *[]){&old->use, use}, .count = 2};
    if (!device_overlaps(d)) return old->buffer;
    if (work_begin(s, d, &handover) == TN_OK) {
        work_end(d, &handover);
        return old->buffer;
    }
    d->bytes_in_use += old->bytes;
    device_free(d, old->buffer, old->bytes, &old->use);
    return NULL;
}

/* `bytes` are already counted as in use. */
static void *find_buffer(tn_scope *s, device *d, size_t bytes, buffer_use *use) {
    stream_work none = {0};
    if (work_begin(s, d, &none) != TN_OK) return NULL;
    uint64_t limit = memory_limit(s, d->info.memory_bytes);
    if (d->info.memory_bytes && d->info.memory_bytes < limit) limit = d->info.memory_bytes;
    bool is_crowded = d->bytes_in_use + d->bytes_cached > limit ||
                      d->bytes_cached > CACHE_FACTOR * d->peak_bytes + CACHE_ALLOWANCE;
    int64_t oldest_ns, now = os_clock_ns();
    cached_buffer old = take_cached(d, bytes, none.stream, &is_crowded, &oldest_ns);
    if (!old.buffer && is_crowded) old = take_cached(d, bytes, NULL, &is_crowded, &oldest_ns);
    /* This waits for the device, so it takes all that are half as old too. */
    if (oldest_ns < now - CACHE_TIMEOUT_NS)
        return_freed_before(&scope_without_memory, d, now - CACHE_TIMEOUT_NS / 2);
    if (old.buffer) return reuse(s, d, &old, use);
    if (!is_crowded) {
        void *buffer = ask_driver(s, d, bytes);
        if (buffer || !d->bytes_cached || s->status != TN_ERROR_MEMORY) return buffer;
        scope_forget_error(s);
    }
    return device_empty_cache(s, d) == TN_OK ? ask_driver(s, d, bytes) : NULL;
}

static bool try_to_count(device *d, size_t bytes, uint64_t limit) {
    uint64_t before = atomic_fetch_add(&d->bytes_in_use, bytes);
    if (bytes <= limit && before <= limit - bytes) return true;
    d->bytes_in_use -= bytes;
    return false;
}

bool device_count_use(tn_scope *s, device *d, size_t bytes) {
    uint64_t limit = memory_limit(s, d->info.memory_bytes);
    if (try_to_count(d, bytes, limit)) return true;
    if (bytes <= limit) idle_release(d, IDLE_BUFFERS);
    if (try_to_count(d, bytes, limit)) return true;
    tn_fail(s, TN_ERROR_MEMORY,
            "out of memory on %s: %zu bytes more, beside %" PRIu64
            " in use, would pass TENON_MEMORY_LIMIT (%" PRIu64 ")",
            d->info.name, bytes, (uint64_t)d->bytes_in_use, limit);
    return false;
}

void device_note_peak(device *d) {
    uint64_t peak = d->peak_bytes, now = d->bytes_in_use;
    while (peak < now && !atomic_compare_exchange_weak(&d->peak_bytes, &peak, now)) continue;
}

/* Whether that freed anything. */
static bool release_idle_buffers(device *d) {
    uint64_t before = d->bytes_in_use;
    idle_release(d, IDLE_BUFFERS);
    return d->bytes_in_use < before;
}

static void *obtain(tn_scope *s, device *d, size_t bytes, buffer_use *use) {
    if (d->owner) return find_buffer(s, d, bytes, use);
    /* Linux grants memory that it lacks and then kills the process, so room is made early. */
    uint64_t limit = memory_limit(s, d->info.memory_bytes), most = d->info.memory_bytes / 4 * 3;
    if (most && bytes >= LEAST_PRESSING && d->bytes_in_use > most) release_idle_buffers(d);
    if (d->bytes_cached &&
        d->bytes_in_use + d->bytes_cached > (most && most < limit ? most : limit))
        host_cache_empty();
    return host_allocate(s, bytes);
}

void *device_allocate(tn_scope *s, device *d, size_t bytes, buffer_use *use) {
    bytes = size_class(d, bytes);
    if (device_refuse_inherited(s, d) != TN_OK || !device_count_use(s, d, bytes)) return NULL;
    void *buffer = obtain(s, d, bytes, use);
    if (!buffer && s->status == TN_ERROR_MEMORY && release_idle_buffers(d)) {
        scope_forget_error(s);
        buffer = obtain(s, d, bytes, use);
    }
    if (buffer)
        device_note_peak(d);
    else
        d->bytes_in_use -= bytes;
    return buffer;
}

tn_status tn_device_trim(tn_scope *s, const char *name) {
    if (!scope_needs(s, name, "device_trim", "the device")) return tn_scope_status(s);
    device *d = device_find(s, word_of(name));
    if (!d) return s->status;
    idle_release(d, IDLE_ALL);
    return device_empty_cache(s, d);
}
