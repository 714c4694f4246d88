/* Stable sorting, for every dtype. An item is a 32-bit key above a 32-bit index. Wider keys are
 * sorted by their leading bits, and then the ties by the rest. */
#ifndef TENON_SIMD_SORT_SORTER_H
#define TENON_SIMD_SORT_SORTER_H

#include "backends/simd/move/remap.h"

typedef struct sorter {
    const tn_job *job;
    key_order order;
    uint64_t *items, *spare; /* each as long as a line */
    int64_t parts;           /* tasks that share one line; with 1 it stays on this thread */
    uint32_t *counts;        /* [parts, buckets], for a shared line */
} sorter;

/* Takes the memory for `workers` that each sort lines of their own or, with 0, for one line at a
 * time on all the threads. */
sorter sorter_lay_out(const tn_job *job, bool descends, int64_t length, int64_t workers,
                      scratch *memory);

/* The memory of one of those workers. */
sorter sorter_of_worker(const sorter *shared, int64_t length, int worker);

static inline int64_t item_index(uint64_t item) { return (uint32_t)item; }

/* An element's whole key. */
static inline uint64_t key_at(const key_order *order, const char *line, int64_t index) {
    const char *element = line + index * order->bytes;
    uint64_t bits = 0;
    switch (order->bytes) {
    case 1: memcpy(&bits, element, 1); break;
    case 2: memcpy(&bits, element, 2); break;
    case 4: memcpy(&bits, element, 4); break;
    default: memcpy(&bits, element, 8);
    }
    return wide_key(bits, order, order->infinity != 0);
}

/* Gives items whose first `k` index the line's first in order; NULL once the job is cancelled.
 * Sets order.shift to 0 if their keys tell all that their elements do. */
uint64_t *sort_line(sorter *s, const char *line, int64_t length, int64_t k);

/* Makes the keys of `count` elements, which may be several lines, on this thread. They have room
 * for a further KEY_BLOCK. */
void make_line_keys(sorter *s, uint32_t *keys, const char *lines, int64_t count);

/* sort_line for one of at most MAX_RANKED, whose keys are made. */
enum { MAX_RANKED = 160 };
uint64_t *sort_short_line(const sorter *s, const uint32_t *keys, const char *line, int64_t length,
                          int64_t k);

static inline int64_t most_ranked(void) { return MAX_RANKED * simd.isa.lanes / MAX_LANES; }

/* Sorts items in place by the elements that they index, whatever their keys were. Gives false once
 * the job is cancelled. */
bool sort_by_elements(const sorter *s, uint64_t *items, uint64_t *spare, int64_t count,
                      const char *line);

/* The stable radix sort beneath both. Gives `items` or `spare`, or NULL once cancelled. */
enum { MAX_DIGIT_BITS = 11, MAX_PARTS = 64 };
uint64_t *sort_items(const sorter *s, uint64_t *items, uint64_t *spare, int64_t count);

/* Calls `task` for each of `parts`, on this thread if there is one. False once cancelled. */
bool run_parts(const sorter *s, int64_t parts, tn_task *task, void *context);

/* How many of the sorter's parts `count` items are worth. */
static inline int64_t parts_for(const sorter *s, int64_t count) {
    return max(1, min(s->parts, count / GRAIN));
}

#endif
