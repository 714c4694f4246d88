/* An arena: first fit in a few slabs. The same run asks for the same pieces in the same order, so
 * once the slabs are large enough it gets the same addresses and allocates nothing. */
#include "core/device/arena.h"

#include <string.h>

enum {
    PIECE_ALIGNMENT = 256, /* what devices ask of an offset */
    SMALLEST_SLAB = 256 << 10,
    MAX_PIECES = 128, /* with MAX_SLABS, bounds the search where a graph keeps thousands alive */
    MAX_SLABS = 32
};

typedef struct slab {
    struct slab *next;
    arena *owner;
    void *buffer;
    size_t bytes;
    int count;
    struct span {
        size_t start, end;
    } taken[MAX_PIECES]; /* in order */
} slab;

static size_t rounded_up(size_t bytes) {
    return (bytes + PIECE_ALIGNMENT - 1) / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
}

static bool take_from(slab *from, size_t bytes, arena_piece *piece) {
    if (from->count == MAX_PIECES) return false;
    size_t start = 0;
    int at = 0;
    while (at < from->count && from->taken[at].start - start < bytes) start = from->taken[at++].end;
    if (from->bytes - start < bytes) return false;
    memmove(&from->taken[at + 1], &from->taken[at],
            (size_t)(from->count++ - at) * sizeof(struct span));
    from->taken[at] = (struct span){start, start + bytes};
    arena *a = from->owner;
    a->taken += bytes;
    if (a->taken > a->peak) a->peak = a->taken;
    *piece = (arena_piece){from, from->buffer, start};
    return true;
}

/* Frees the slabs that are empty, and gives their total size. */
static size_t free_empty_slabs(arena *a) {
    size_t bytes = 0;
    for (slab **link = &a->slabs; *link;) {
        slab *empty = *link;
        if (empty->count) {
            link = &empty->next;
            continue;
        }
        *link = empty->next;
        bytes += empty->bytes;
        device_free(a->device, empty->buffer, empty->bytes, &a->use);
        a->freed++;
        tn_free(empty);
    }
    return bytes;
}

bool arena_take(tn_scope *s, arena *a, size_t bytes, arena_piece *piece) {
    bytes = rounded_up(bytes);
    int busy = 0;
    for (slab *from = a->slabs; from; from = from->next) {
        if (take_from(from, bytes, piece)) return true;
        busy += from->count > 0;
    }
    /* A run that is being recorded has nowhere else to go, and searches only once. */
    if (busy >= MAX_SLABS && !a->pinned) return false;

    /* Empty slabs were too small. The new one replaces them, so the arena never shrinks below what
     * an earlier run needed, and growth ends. */
    size_t size = bytes + (a->pinned ? 0 : free_empty_slabs(a));
    if (size < SMALLEST_SLAB) size = SMALLEST_SLAB;
    slab *fresh = tn_alloc(s, 1, sizeof *fresh);
    if (!fresh) return false;
    fresh->owner = a;
    fresh->buffer = device_allocate(s, a->device, fresh->bytes = size, &a->use);
    if (!fresh->buffer && size > bytes && s->status == TN_ERROR_MEMORY) {
        scope_forget_error(s);
        fresh->buffer = device_allocate(s, a->device, fresh->bytes = bytes, &a->use);
    }
    if (!fresh->buffer) {
        tn_free(fresh);
        return false;
    }
    slab **last = &a->slabs;
    while (*last) last = &(*last)->next;
    *last = fresh;
    return take_from(fresh, bytes, piece);
}

void arena_give_back(slab *to, size_t offset) {
    int at = 0;
    while (to->taken[at].start != offset) at++;
    to->owner->taken -= to->taken[at].end - offset;
    memmove(&to->taken[at], &to->taken[at + 1], (size_t)(--to->count - at) * sizeof(struct span));
}

void arena_make_way(arena *a, size_t bytes) {
    for (const slab *next = a->slabs; next; next = next->next)
        if (!next->count && next->bytes >= rounded_up(bytes)) return;
    free_empty_slabs(a);
}

size_t arena_end_run(arena *a) {
    size_t peak = a->peak;
    a->peak = 0;
    return peak;
}

void arena_free(arena *a) { free_empty_slabs(a); }
