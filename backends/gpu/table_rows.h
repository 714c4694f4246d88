/* Filling the table of a kernel that works on many tensors at once; see kernels/table.cl. */
#ifndef TENON_GPU_TABLE_ROWS_H
#define TENON_GPU_TABLE_ROWS_H

#include "backends/gpu/gpu.h"

/* The words that a table may have after `before` bytes of other arguments. */
static inline int table_capacity(const tn_job *job, size_t before, int most_words) {
    const size_t room = (size_t)gpu_traits_of(job->device)->argument_bytes - before;
    return (int)min((int64_t)(room / sizeof(uint64_t)), most_words);
}

/* The size that a kernel is compiled for: one of a few, since a launch copies all of it. */
static inline int table_words(int used, int capacity) {
    int words = 125;
    while (words < used) words *= 2;
    return (int)min(words, capacity);
}

static inline uint64_t table_head(int64_t first_group, int64_t count) {
    return (uint64_t)count << 32 | (uint64_t)first_group;
}

static inline uint64_t table_address(gpu_memory memory) {
    return (uintptr_t)memory.buffer + memory.offset;
}

#endif
