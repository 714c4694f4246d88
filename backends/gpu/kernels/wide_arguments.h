/* Walks whose counts and offsets have 64 bits. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_WIDE_ARGUMENTS_H
#define TENON_GPU_KERNELS_WIDE_ARGUMENTS_H

#include "arguments.h"

/* Dimensions, innermost first. Each takes WIDE_HEAD words and then a stride for each operand. The
 * first word has its size, and a shift above that; the second a multiplier. For any n below 2^63,
 * n / size is the high half of 2 n multiplier, shifted. */
#define WIDE_WORDS 96
#define WIDE_HEAD 2
#define WIDE_SIZE_BITS 58
typedef struct wide_walk {
    int32_t rank, operands;
    uint64_t words[WIDE_WORDS];
} wide_walk;

/* The bytes that a work-item moves at once, and how many elements it takes in a row where it has to
 * combine them with those of its neighbours. */
#define CHUNK_BYTES 16
#define RUN_OF(bytes) ((bytes) == 8 ? 8 : 16)

/* A dimension, cut into chunks. Element i of chunk c has the index c * chunk_step + i * item_step,
 * so a chunk's elements either are consecutive or alternate with those of the others. The first
 * `full` chunks have `most` elements, and the rest `fewer`. */
typedef struct chunking {
    int64_t count, full, chunk_step, item_step;
    int32_t most, fewer;
} chunking;

#endif
