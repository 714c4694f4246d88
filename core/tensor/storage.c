/* Storage: reference-counted bytes on one device. */
#include "core/tensor/storage.h"

#include "core/device/arena.h"
#include "core/os/memory.h"
#include "core/tensor/weights.h"

/* Up to this size one malloc serves the struct and its bytes, which no limit then counts. The
 * padding would hide small overruns from a fuzzer. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { INLINE_BYTES = 0 };
#else
enum { INLINE_BYTES = 512 };
#endif

static void destroy(void *self) {
    storage *old = self;
    object_release(old->taint);
    if (old->lent || old->deleter) device_mark_shared_streams_busy(old->device, old->use);
    if (old->kind == STORAGE_OWNED) device_free(old->device, old->buffer, old->bytes, old->use);
    if (old->kind == STORAGE_ARENA && old->context) arena_give_back(old->context, old->offset);
    if (old->kind == STORAGE_READ) {
        weights_forget(old);
        cpu_device.bytes_in_use -= old->bytes;
    }
    if (old->kind == STORAGE_MAPPED || old->kind == STORAGE_READ) os_unmap(old->buffer, old->bytes);
    if (old->kind == STORAGE_PART) object_release(old->context);
    if (old->deleter) device_wait_for(&scope_without_memory, old->device, old->use);
    if (old->deleter) old->deleter(old->context);
    tn_free(old);
}

static storage *make(tn_scope *s, device *d, size_t bytes, size_t extra) {
    storage *fresh = memory_new(s, sizeof *fresh + extra);
    if (!fresh) return NULL;
    *fresh =
        (storage){.device = d, .bytes = bytes, .recording = s->recording, .kind = STORAGE_INLINE};
    fresh->use = &fresh->own_use;
    object_init(&fresh->object, destroy);
    return fresh;
}

storage *storage_new(tn_scope *s, device *d, size_t bytes) {
    bool small = d == &cpu_device && bytes <= INLINE_BYTES;
    storage *fresh = make(s, d, bytes, small ? bytes + MEMORY_ALIGNMENT - 1 : 0);
    if (!fresh) return NULL;
    if (small) {
        char *after = (char *)(fresh + 1);
        fresh->buffer = after + (-(uintptr_t)after & (MEMORY_ALIGNMENT - 1));
    }
    if (small || !bytes) return fresh;

    arena *a = s->activity.arena;
    arena_piece piece;
    if (a && a->device == d && arena_take(s, a, bytes, &piece)) {
        fresh->kind = STORAGE_ARENA;
        fresh->buffer = piece.buffer;
        fresh->offset = piece.offset;
        fresh->context = piece.slab;
        fresh->use = &a->use;
    } else if ((!d->owner || device_refuse_replay(s, "memory outside its arena") == TN_OK) &&
               s->status == TN_OK && (fresh->buffer = device_allocate(s, d, bytes, fresh->use))) {
        fresh->kind = STORAGE_OWNED;
    } else {
        tn_free(fresh);
        return NULL;
    }
    return fresh;
}

storage *storage_wrap(tn_scope *s, storage_kind kind, void *memory, size_t bytes) {
    storage *fresh = make(s, &cpu_device, bytes, 0);
    if (!fresh) return NULL;
    fresh->kind = kind;
    fresh->buffer = memory;
    return fresh;
}

tn_status storage_expose(tn_scope *s, storage *memory, bool may_be_written) {
    device *d = memory->device;
    if (device_overlaps(d) && !device_is_inherited(d) && memory->kind != STORAGE_ARENA) {
        device_lock(d);
        memory->use->start = (uintptr_t)memory->buffer + memory->offset;
        memory->use->end = memory->use->start + memory->bytes;
        device_unlock(d);
    }
    return work_touch(s, d, memory->use, may_be_written);
}

storage *storage_for_file(tn_scope *s, size_t bytes) {
    if (!device_count_use(s, &cpu_device, bytes)) return NULL;
    void *memory = memory_map(s, bytes);
    storage *fresh = memory ? storage_wrap(s, STORAGE_READ, memory, bytes) : NULL;
    if (fresh) {
        device_note_peak(&cpu_device);
        return fresh;
    }
    if (memory) os_unmap(memory, bytes);
    cpu_device.bytes_in_use -= bytes;
    return NULL;
}

/* Or the system would in time fill the gaps that packed weights leave, to make huge pages again. */
void storage_filled(storage *file) { os_prefer_huge_pages(file->buffer, file->bytes, false); }

storage *storage_part(tn_scope *s, storage *whole, void *start, size_t bytes) {
    storage *part = storage_wrap(s, STORAGE_PART, start, bytes);
    if (!part) return NULL;
    part->read_only = whole->read_only;
    part->context = object_retain(storage_root(whole));
    return part;
}

enum { LARGE = 256 << 10, SURROUNDINGS = OS_HUGE_PAGE };

typedef struct eviction {
    char *start;
    size_t bytes;
} eviction;

static void evict_piece(void *context, int64_t index, int worker) {
    (void)worker;
    const eviction *all = context;
    size_t done = (size_t)index * SURROUNDINGS, left = all->bytes - done;
    os_discard_pages(all->start + done, left < SURROUNDINGS ? left : SURROUNDINGS);
}

/* Only of a read-only mapping: a private one would lose what was written to it. The pages at the
 * two ends go too, since a neighbour that still needs one only faults it in again. Reading a large
 * range also maps its surroundings, up to the bounds of a huge page, so those go as well. */
void storage_evict(tn_scope *s, storage *from, const void *start, size_t bytes) {
    from = storage_root(from);
    if (from->kind != STORAGE_MAPPED || !from->read_only || !bytes) return;
    size_t first = (size_t)((const char *)start - (char *)from->buffer), end = first + bytes;
    size_t margin = bytes >= LARGE ? SURROUNDINGS : 0;
    first = first > margin ? first - margin : 0;
    end = from->bytes - end > margin ? end + margin : from->bytes;
    first -= first % os_page_bytes();
    eviction all = {(char *)from->buffer + first, end - first};
    tn_parallel(s, (int64_t)((all.bytes - 1) / SURROUNDINGS + 1), evict_piece, &all);
}
