/* All the indexed kernels, compiled over the layer of the level that includes this. */
#ifndef TENON_SIMD_ISA_INDEXED_TABLE_H
#define TENON_SIMD_ISA_INDEXED_TABLE_H

#include "backends/simd/isa/indexed/keys.h"
#include "backends/simd/isa/indexed/transpose.h"

#ifdef PERMUTES_BYTES
#include "backends/simd/isa/indexed/shuffle.h"
#define SHUFFLE_ROWS shuffle_rows
#else
#define SHUFFLE_ROWS NULL
#endif

#ifdef PERMUTES_WORDS
enum { SHUFFLED_WORDS = WORD_LANES };
#else
enum { SHUFFLED_WORDS = 0 };
#endif

#define VECTOR NAME(vector)
#define MASK NAME(mask)
#define LANES ((int)(VECTOR_BYTES / sizeof(LANE)))
#define IS_REAL ((LANE)0.5 != 0)
#define LOWEST_PLACE ((PLACE)(sizeof(PLACE) == 4 ? INT32_MIN : INT64_MIN))

/* clang-format off */
/* NOLINTBEGIN(readability-duplicate-include): these are templates */
#define LANE float
#define PLACE int32_t
#define NAME(name) name##_f32
#include "backends/simd/isa/indexed/taps.h"
#include "backends/simd/isa/indexed/reals.h"
#undef LANE
#undef PLACE
#undef NAME

#define LANE double
#define PLACE int64_t
#define NAME(name) name##_f64
#include "backends/simd/isa/indexed/taps.h"
#include "backends/simd/isa/indexed/reals.h"
#undef LANE
#undef PLACE
#undef NAME

#define LANE int32_t
#define PLACE int32_t
#define NAME(name) name##_i32
#include "backends/simd/isa/indexed/taps.h"
#undef LANE
#undef PLACE
#undef NAME

#define LANE int64_t
#define PLACE int64_t
#define NAME(name) name##_i64
#include "backends/simd/isa/indexed/taps.h"
#undef LANE
#undef PLACE
#undef NAME
/* NOLINTEND(readability-duplicate-include) */
/* clang-format on */

static void round_and_clamp(double *x, int64_t count, double low, double high) {
    for (int64_t at = 0; at < count; at += WORD_LANES / 2) {
        const int part = count - at < WORD_LANES / 2 ? 2 * (int)(count - at) : 0;
        const vector_f64 whole = round_f64((vector_f64)load_words(x + at, part));
        store_words(x + at, (words)min_f64(max_f64(whole, splat_f64(low)), splat_f64(high)), part);
    }
}

#define SAMPLING_KERNELS(type)                                                                     \
    {                                                                                              \
        grid_taps_##type, join_taps_##type, sample_##type, spread_##type, dot_rows_##type,         \
            add_scaled_##type, overlaps_##type                                                     \
    }

#define INDEXED_KERNELS                                                                            \
    .transpose_longs = transpose_longs, .word_lanes = SHUFFLED_WORDS,                              \
    .shuffle_rows = SHUFFLE_ROWS, .combine = {combine_f32, combine_f64, combine_i32, combine_i64}, \
    .round_and_clamp = round_and_clamp, .reals = {SAMPLING_KERNELS(f32), SAMPLING_KERNELS(f64)},   \
    .make_keys = make_keys, .rank_keys = rank_keys, .lower_minima = lower_minima,                  \
    .filter_keys = filter_keys

#endif
