/* The engine for separable filters: resizing, pooling and their gradients, in any layout and any
 * number of dimensions. Along each axis an output is made from a few inputs, its taps. */
#ifndef TENON_SIMD_SAMPLE_SEPARABLE_H
#define TENON_SIMD_SAMPLE_SEPARABLE_H

#include "backends/simd/move/remap.h"

typedef struct filter_axis filter_axis;

/* Writes an output's taps, and gives their number. Maxima need no weights. */
typedef int64_t tap_lister(const filter_axis *axis, int64_t output, int32_t *index,
                           double *weights);

struct filter_axis {
    int dim;
    int64_t in, out;  /* both below 2^31 */
    int64_t max_taps; /* of one output */
    int64_t reach;    /* the most inputs from one output's lowest tap to its highest */
    tap_lister *list;
    const void *context;
    int fraction_bits;  /* for LANE_I32 */
    int64_t place_step; /* for TAPS_ARGMAX: what an index counts for in the places */
};

typedef struct separable_filter {
    tap_kind kind;
    lane_type lanes;
    double empty; /* what an output without taps is */
    int axis_count;
    filter_axis axes[TN_MAX_RANK]; /* in the order of applying them, where that matters */
} separable_filter;

static inline int lane_bytes(lane_type lanes) {
    return lanes == LANE_F32 || lanes == LANE_I32 ? 4 : 8;
}

static inline tn_dtype lane_dtype(lane_type lanes) {
    static const tn_dtype dtypes[LANE_TYPES] = {TN_F32, TN_F64, TN_I32, TN_I64};
    return dtypes[lanes];
}

/* The narrowest lanes that hold every value of a dtype, or for u64 come nearest. */
lane_type exact_lanes(tn_dtype dtype);

/* Input 0 is filtered into output 0, and with TAPS_ARGMAX the places go to output 1. Integers that
 * were computed in f64 are rounded to even and saturated. Inside a plan, the outputs take the
 * input's memory order. */
tn_status separable_reshape(tn_job *job, const separable_filter *filter);
void separable_run(const tn_job *job, const separable_filter *filter);

/* The same between any operands, in scratch that the caller lays out. With no memory behind the
 * scratch, it only takes what it would need. Places may be i32 where the lanes have four bytes. */
void separable_apply(const tn_job *job, const separable_filter *filter, const tn_operand *given,
                     tn_operand *const *results, scratch *memory);

/* One pass over memory, which filters [planes, height, width, inner] along one axis or two. */
typedef struct filter_stage {
    const separable_filter *filter;
    const filter_axis *down, *across;     /* NULL for one that stays as it is */
    int64_t planes, height, width, inner; /* of the input */
    const char *in, *in_places;           /* the places come only without `across` */
    char *out, *out_places;
    tn_dtype in_dtype, out_dtype, places_dtype;
} filter_stage;

/* With no memory behind the scratch, it only takes what it would need. */
void filter_stage_run(const tn_job *job, const filter_stage *stage, scratch *memory);

#endif
