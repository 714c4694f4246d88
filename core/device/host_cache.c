/* Large host buffers that a loop frees and asks for again, as each eager training step does. The C
 * library gives such buffers back to the system, and faulting their pages in again can take longer
 * than computing their values.
 *
 * A freed buffer is kept only if one of its size was freed and then missed, so work that does not
 * repeat, such as loading a model, keeps nothing. Nobody waits for the lock: a thread that finds it
 * taken, or the child of a fork that did, goes to the C library. */
#include "core/device/device.h"
#include "core/os/memory.h"

enum { SLOTS = 128, SMALLEST = 64 << 10, MOST_BYTES = 256 << 20, SHARE_OF_MEMORY = 8 };

typedef struct slot {
    enum { UNUSED, SEEN, WANTED, KEPT } state;
    size_t bytes;
    void *buffer;
    uint64_t last_use;
    int64_t freed_ns; /* of one that is kept */
} slot;

static struct {
    atomic_bool busy;
    uint64_t clock;
    slot slots[SLOTS];
} cache;

static bool try_lock(void) {
    return !atomic_exchange_explicit(&cache.busy, true, memory_order_acquire);
}

static void unlock(void) { atomic_store_explicit(&cache.busy, false, memory_order_release); }

/* The one that was used last, whose bytes may still be in the processor's cache. */
static slot *find(size_t bytes, unsigned state) {
    slot *found = NULL;
    for (slot *next = cache.slots; next < cache.slots + SLOTS; next++)
        if (next->bytes == bytes && next->state == state &&
            (!found || next->last_use > found->last_use))
            found = next;
    if (found) found->last_use = ++cache.clock;
    return found;
}

static slot *forget(slot *old) {
    if (old->state == KEPT) {
        tn_free(old->buffer);
        cpu_device.bytes_cached -= old->bytes;
    }
    *old = (slot){0};
    return old;
}

static slot *oldest(bool kept_only) {
    slot *found = NULL;
    for (slot *next = cache.slots; next < cache.slots + SLOTS; next++)
        if ((!kept_only || next->state == KEPT) && (!found || next->last_use < found->last_use))
            found = next;
    return found;
}

static size_t most_kept(void) {
    uint64_t share = cpu_device.info.memory_bytes / SHARE_OF_MEMORY;
    return share && share < MOST_BYTES ? (size_t)share : MOST_BYTES;
}

static void forget_stale(void) {
    int64_t stale_ns = os_clock_ns() - CACHE_TIMEOUT_NS;
    for (slot *next = cache.slots; next < cache.slots + SLOTS; next++)
        if (next->state == KEPT && next->freed_ns < stale_ns) forget(next);
}

void *host_allocate(tn_scope *s, size_t bytes) {
    if (bytes < SMALLEST || !try_lock()) return tn_alloc_aligned(s, bytes, 1);
    slot *kept = find(bytes, KEPT);
    slot *missed = kept ? kept : find(bytes, SEEN);
    void *buffer = kept ? kept->buffer : NULL;
    if (kept) cpu_device.bytes_cached -= bytes;
    if (missed) missed->state = WANTED;
    if (cpu_device.bytes_cached) forget_stale();
    unlock();
    if (!buffer && cpu_device.bytes_cached) {
        buffer = tn_alloc_aligned(NULL, bytes, 1);
        if (!buffer) host_cache_empty();
    }
    return buffer ? buffer : tn_alloc_aligned(s, bytes, 1);
}

void host_free(void *buffer, size_t bytes) {
    if (bytes < SMALLEST || bytes > most_kept() || !try_lock()) {
        tn_free(buffer);
        return;
    }
    slot *wanted = find(bytes, WANTED);
    if (wanted) {
        while (cpu_device.bytes_cached + bytes > most_kept()) forget(oldest(true));
        wanted->state = KEPT;
        wanted->buffer = buffer;
        wanted->freed_ns = os_clock_ns();
        cpu_device.bytes_cached += bytes;
    } else {
        *forget(oldest(false)) = (slot){.state = SEEN, .bytes = bytes, .last_use = ++cache.clock};
    }
    unlock();
    if (!wanted) tn_free(buffer);
}

void host_cache_empty(void) {
    if (!try_lock()) return;
    for (int i = 0; i < SLOTS; i++) forget(&cache.slots[i]);
    unlock();
    os_trim_heap();
}
