/* Following a wide_walk, and reaching elements by 64-bit offsets. */
#include "packs.cl"
#include "rolled_on_cpu.cl"
#include "wide_arguments.h"

#define WIDE_ITEM_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)

FUNCTION int clamp_to(int64_t value, int most) {
    return value < 0 ? 0 : value < most ? (int)value : most;
}

FUNCTION int64_t wide_size(ARGUMENT const wide_walk *walk, int d) {
    return walk->words[d * (WIDE_HEAD + walk->operands)] & (((uint64_t)1 << WIDE_SIZE_BITS) - 1);
}

FUNCTION int64_t wide_stride(ARGUMENT const wide_walk *walk, int d, int operand) {
    return (int64_t)walk->words[d * (WIDE_HEAD + walk->operands) + WIDE_HEAD + operand];
}

/* Divides `n` by the size of dimension `d`, and gives the remainder. The last dimension, before
 * `end`, takes all that is left. */
FUNCTION int64_t wide_divmod(ARGUMENT const wide_walk *walk, int d, int end, int64_t *n) {
    const int64_t whole = *n;
    if (d == end - 1) return whole;
    const int head = d * (WIDE_HEAD + walk->operands);
    *n = MULTIPLY_HIGH(2 * (uint64_t)whole, walk->words[head + 1]) >>
         (walk->words[head] >> WIDE_SIZE_BITS);
    return whole - *n * wide_size(walk, d);
}

/* Adds to at[i], for the first `count` operands, the offset of element `n` of the dimensions from
 * `first` up to `end`. */
FUNCTION void wide_locate(ARGUMENT const wide_walk *walk, int first, int end, int64_t n, int count,
                          int64_t *at) {
    NO_UNROLL for (int d = first; d < end; d++) {
        const int64_t index = wide_divmod(walk, d, end, &n);
        UNROLL for (int i = 0; i < count; i++) at[i] += index * wide_stride(walk, d, i);
    }
}

FUNCTION int chunk_size(ARGUMENT const chunking *chunks, int64_t chunk) {
    return chunk < chunks->full ? chunks->most : chunks->fewer;
}

FUNCTION number load_wide(memory base, int dtype, int64_t at) {
    return load(base + at * dtype_bytes(dtype), dtype, 0);
}

FUNCTION void store_wide(memory base, int dtype, int64_t at, number value) {
    store(base + at * dtype_bytes(dtype), dtype, 0, value);
}

/* An element of so many bytes, as it lies in memory. */
FUNCTION uint64_t load_bits(memory base, int bytes, int64_t at) {
    if (bytes == 4) return AS(uint32_t, base)[at];
    if (bytes == 2) return AS(uint16_t, base)[at];
    return bytes == 1 ? base[at] : AS(uint64_t, base)[at];
}

FUNCTION void store_bits(memory base, int bytes, int64_t at, uint64_t bits) {
    if (bytes == 4)
        AS(uint32_t, base)[at] = (uint32_t)bits;
    else if (bytes == 2)
        AS(uint16_t, base)[at] = (uint16_t)bits;
    else if (bytes == 1)
        base[at] = (uint8_t)bits;
    else
        AS(uint64_t, base)[at] = bits;
}

/* A work-item's team, counted within the group, and how far apart the members' local ids are. */
FUNCTION team_member join_local_team(gpu_team team) { return join_team(team, 0); }

FUNCTION int member_spacing(gpu_team team) { return team.interleaved ? GROUP_SIZE / team.size : 1; }
