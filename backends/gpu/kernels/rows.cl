/* What softmax, the norms and their gradients share: a team's row, held in registers as VALUES
 * numbers for each member, and moved WIDTH at a time. */
#include "packs.cl"
#include "rolled_on_cpu.cl"
#include "row_arguments.h"
#include "warp.cl"

#ifndef VALUES
#define VALUES ROW_VALUES(WIDTH)
#endif
#define PACKS (VALUES / WIDTH)
#define EACH_PACK UNROLL for (int n = 0; n < PACKS; n++)
#define EACH_IN_PACK UNROLL for (int i = 0; i < WIDTH; i++)

typedef ARGUMENT const row_arguments *rows;

typedef struct row_memory {
    memory of[ROW_NARROW + 1];
} row_memory;
#define ROW_MEMORY                                                                                 \
    {                                                                                              \
        { BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), BUFFER(5), BUFFER(6), BUFFER(7) } \
    }

/* A work-item's packs of a chunk: `count` of them, `step` apart along the row. */
typedef struct chunk_place {
    int64_t column, at; /* of the first: in its row, and in the tensor */
    int64_t stride;     /* in the tensor, from one to the next */
    int step, count;
} chunk_place;

/* Packs are used only where a row's elements are adjacent. */
FUNCTION chunk_place place_of(rows r, team_member m, int64_t row, int64_t first, int64_t end) {
    const int64_t inner = WIDTH > 1 ? 1 : r->inner;
    const int64_t outer = inner > 1 ? row / inner : row;
    chunk_place p;
    p.step = m.size * WIDTH;
    p.column = first + m.lane * WIDTH;
    p.at = (outer * r->length + p.column) * inner + (row - outer * inner);
    p.stride = p.step * inner;
    p.count = 0;
    const int64_t left = row < r->rows ? end - p.column : 0;
    const int near = left < PACKS * p.step ? (int)left : PACKS * p.step;
    EACH_PACK p.count += n * p.step < near;
    return p;
}

/* Packs as they lie in memory. All are read before any is used, so that the reads overlap. */
#define RAW_WORDS (WIDTH > 1 ? WIDTH : 2)
typedef struct raw_packs {
    uint32_t words[PACKS][RAW_WORDS];
} raw_packs;

FUNCTION void read_packs(memory base, int dtype, int64_t at, int64_t stride, int count,
                         raw_packs *to) {
    EACH_PACK {
        UNROLL for (int w = 0; w < RAW_WORDS; w++) to->words[n][w] = 0;
        if (n < count)
            load_words(base + (at + n * stride) * dtype_bytes(dtype), WIDTH * dtype_bytes(dtype),
                       to->words[n]);
    }
}

FUNCTION void read_chunk_of(memory base, chunk_place p, raw_packs *to) {
    read_packs(base, DTYPE, p.at, p.stride, p.count, to);
}

/* Without the parameter it reads nothing, and gives zeros. */
FUNCTION void read_parameter(memory base, int dtype, bool is_there, chunk_place p, raw_packs *to) {
    read_packs(base, dtype, p.column, p.step, is_there ? p.count : 0, to);
}

FUNCTION number number_in(const raw_packs *packs, int dtype, int n, int i) {
#if VARIANT == VARIANT_F64
    return BITS_DOUBLE((uint64_t)packs->words[n][1] << 32 | packs->words[n][0]);
#else
    return float_in_words(dtype, packs->words[n], i);
#endif
}

FUNCTION void write_pack(memory base, chunk_place p, int n, const number *values) {
    store_numbers(base, p.at + n * p.stride, WIDTH, values);
}

#ifdef NARROW_DTYPE
FUNCTION void write_narrow_pack(memory base, chunk_place p, int n, const float *values) {
    store_floats(base, NARROW_DTYPE, p.at + n * p.stride, WIDTH, values);
}
#else
FUNCTION void write_narrow_pack(memory base, chunk_place p, int n, const number *values) {}
#endif

/* The sum or the maximum over a team, through slots[GROUP_SIZE]. The whole group must call it. */
FUNCTION number over_team(rows r, LOCAL number *slots, int op, number value) {
#if HAS_WARPS
    /* A team's members differ in the bits of their ids from `low` up to `high`. */
    const int low = r->team.interleaved ? GROUP_SIZE / r->team.size : 1, high = low * r->team.size;
    UNROLL for (int bit = 1; bit < WARP_SIZE; bit *= 2) {
        if (bit >= low && bit < high) value = combine(op, DTYPE, value, shuffle_xor(value, bit));
    }
    if (high <= WARP_SIZE) return value;
    BARRIER();
    slots[LOCAL_ID] = value;
    BARRIER();
    const int step = low > WARP_SIZE ? low : WARP_SIZE, first = LOCAL_ID & ~(high - step);
    value = slots[first];
    for (int i = step; i < high; i += step) value = combine(op, DTYPE, value, slots[first + i]);
    return value;
#else
    BARRIER();
    return team_reduce(slots, join_team(r->team, 0), op, DTYPE, value);
#endif
}

/* Whether to make a reduction that is needed only on a condition. PoCL copies all the code that
 * follows a barrier which may be skipped. */
#define REDUCES_IF(condition) (!HAS_WARPS || (condition))

/* What a kernel knows of some of a row's elements. */
typedef struct summary {
    number of[ROW_SUMMARY];
} summary;
