/* The static memory plan: an offset in one block for each region, shared where lives do not meet.
 *
 * Regions are placed in the order of their births, each in the smallest gap that holds it, or else
 * at the end. That is near enough to linear, however many are alive at once. */
#include <stdlib.h>
#include <string.h>

#include "lib/plan/binding.h"

enum { DEVICE_ALIGNMENT = 256 };

typedef struct extent {
    size_t start, end;
} extent;

typedef struct allocation {
    region *region;
    extent extent;
} allocation;

typedef struct free_list {
    extent *gaps; /* in order, and never touching */
    size_t count;
    size_t top; /* the block's size so far */
} free_list;

static void remove_gap(free_list *f, size_t at) {
    memmove(&f->gaps[at], &f->gaps[at + 1], (--f->count - at) * sizeof *f->gaps);
}

static extent take_extent(free_list *f, size_t bytes) {
    size_t best = f->count, best_bytes = SIZE_MAX;
    for (size_t i = 0; i < f->count && best_bytes != bytes; i++) {
        size_t room = f->gaps[i].end - f->gaps[i].start;
        if (room < bytes || room >= best_bytes) continue;
        best = i;
        best_bytes = room;
    }
    if (best == f->count) {
        bool ends_in_gap = f->count && f->gaps[f->count - 1].end == f->top;
        size_t start = ends_in_gap ? f->gaps[--f->count].start : f->top;
        f->top = start + bytes;
        return (extent){start, f->top};
    }
    extent taken = {f->gaps[best].start, f->gaps[best].start + bytes};
    f->gaps[best].start = taken.end;
    if (best_bytes == bytes) remove_gap(f, best);
    return taken;
}

static void free_extent(free_list *f, extent freed) {
    size_t at = 0;
    while (at < f->count && f->gaps[at].end < freed.start) at++;
    while (at < f->count && f->gaps[at].start <= freed.end) {
        if (f->gaps[at].start < freed.start) freed.start = f->gaps[at].start;
        if (f->gaps[at].end > freed.end) freed.end = f->gaps[at].end;
        remove_gap(f, at);
    }
    memmove(&f->gaps[at + 1], &f->gaps[at], (f->count++ - at) * sizeof *f->gaps);
    f->gaps[at] = freed;
}

static int compare_deaths(const void *a, const void *b) {
    int64_t x = (*(allocation *const *)a)->region->last,
            y = (*(allocation *const *)b)->region->last;
    return (x > y) - (x < y);
}

static void move_views_to_block(plan_binding *b, const allocation *placed) {
    for (bound_tensor *view = placed->region->views, *next; view; view = next) {
        next = view->next;
        size_t bits = (size_t)tn_dtype_bits(view->tensor.operand.dtype);
        view->offset += (int64_t)(placed->extent.start * 8 / bits);
        view->next = b->block_views;
        b->block_views = view;
    }
    placed->region->views = NULL;
}

static void place(plan_binding *b, size_t alignment, allocation *allocations, allocation **by_death,
                  free_list *f) {
    size_t count = 0, gone = 0;
    for (size_t i = 0; i < b->regions.count; i++) {
        if (b->regions.at[i].kind != REGION_STATIC) continue;
        allocations[count].region = &b->regions.at[i];
        by_death[count] = &allocations[count];
        count++;
    }
    qsort(by_death, count, sizeof *by_death, compare_deaths);
    for (allocation *next = allocations; next < allocations + count; next++) {
        while (by_death[gone]->region->last < next->region->first)
            free_extent(f, by_death[gone++]->extent);
        size_t bytes = next->region->bytes ? next->region->bytes : 1;
        next->extent = take_extent(f, (bytes + alignment - 1) / alignment * alignment);
        move_views_to_block(b, next);
    }
    b->block_bytes = f->top;
}

bool binding_lay_out_block(plan_binding *b, const device *d) {
    allocation *allocations = tn_alloc(NULL, b->regions.count, sizeof *allocations);
    allocation **by_death = tn_alloc(NULL, b->regions.count, sizeof *by_death);
    free_list f = {tn_alloc(NULL, b->regions.count, sizeof *f.gaps), 0, 0};
    bool has_memory = allocations && by_death && f.gaps;
    if (has_memory)
        place(b, d->owner ? DEVICE_ALIGNMENT : MEMORY_ALIGNMENT, allocations, by_death, &f);
    tn_free(f.gaps);
    tn_free(by_death);
    tn_free(allocations);
    return has_memory;
}
