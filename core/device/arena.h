/* An arena: the memory of one run at a time, reused as tensors die and kept for the next run. */
#ifndef TENON_CORE_DEVICE_ARENA_H
#define TENON_CORE_DEVICE_ARENA_H

#include "core/device/device.h"

/* Starts zeroed but for its device. One thread at a time uses it. */
typedef struct arena {
    device *device;
    struct slab *slabs;
    buffer_use use;     /* of all the slabs */
    bool pinned;        /* a replay is being recorded, so empty slabs stay */
    uint64_t freed;     /* how many have gone: a replay is good only while that is the same */
    size_t taken, peak; /* bytes: now, and the most during this run */
} arena;

typedef struct arena_piece {
    struct slab *slab;
    void *buffer;
    size_t offset;
} arena_piece;

/* False if the piece must come from elsewhere, or if the scope has failed for want of memory. */
bool arena_take(tn_scope *s, arena *a, size_t bytes, arena_piece *piece);

void arena_give_back(struct slab *to, size_t offset);

/* Before asking for one piece in place of many: frees the empty slabs, unless one can hold it. */
void arena_make_way(arena *a, size_t bytes);

/* Gives the most bytes that the run had at once. */
size_t arena_end_run(arena *a);

/* Every piece must have been given back. */
void arena_free(arena *a);

#endif
