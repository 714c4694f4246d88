/* A transposed convolution's work, and the forms of its weights. */
#ifndef TENON_SIMD_CONV_TRANSPOSED_H
#define TENON_SIMD_CONV_TRANSPOSED_H

#include "backends/simd/conv/image.h"

typedef struct transposition {
    geometry g;        /* whose `out` and `end` are the transposed convolution's */
    tn_operand weight; /* [groups * channels, filters, kernel...], by any strides */
    bool is_narrow;    /* it is really a convolution, whose filters `weight` shows turned round */
    image image;
    target target;
    int64_t groups, channels, filters; /* the last two in each group */
    bool is_depthwise;
    int64_t tap_step[3], input_step[3]; /* between the taps that land on one output */
    const float *weights, *bias;
    float *packed; /* for weights that are packed on each run */

    /* A task has a band of rows, a piece of their width, and a block of one group's filters. */
    int64_t rows, bands, pieces, blocks;
    int64_t piece_inputs, max_pixels; /* the most that a piece reads, and that a GEMM takes */
    float *products;                  /* [threads, max_pixels, taps along x * filters in a block] */
    int64_t *lists;                   /* [threads, 2, taps] */
    const float **pointers;           /* [threads, max_pixels] */
    float *ones;                      /* [NC] */
} transposition;

/* Each block of each group is a packed B of [z taps * y taps * channels, x taps * its filters].
 * The taps along y are sorted by phase, so that those of one output row are adjacent. */
static inline int64_t packed_k(const transposition *t) {
    return mul_sat(t->g.kernel[0] * t->g.kernel[1], t->channels);
}

static inline int64_t packed_row(const transposition *t, int64_t z, int64_t y) {
    const int64_t place = part_start(t->g.kernel[1], t->tap_step[1], y % t->tap_step[1]);
    return (z * t->g.kernel[1] + place + y / t->tap_step[1]) * t->channels;
}

static inline int64_t block_filters(const transposition *t, int64_t block) {
    return min(NC, t->filters - block * NC);
}

static inline int64_t block_start(const transposition *t, int64_t group, int64_t block) {
    const int64_t group_words = packed_words(packed_k(t), mul_sat(t->g.kernel[2], t->filters));
    return mul_sat(group, group_words) + block * NC * t->g.kernel[2] * packed_k(t);
}

static inline int64_t packed_size(const transposition *t) {
    return t->is_depthwise ? mul_sat(t->g.taps, t->groups) : block_start(t, t->groups, 0);
}

/* Fills packed_size words, with the layer's scale folded in. */
void pack_transposed(const tn_job *job, const transposition *t, float *packed);

/* Without a stride it is a convolution with each filter turned round, whose kernel has more methods
 * to choose from. But that pads its input, so the weights must be finite. */
typedef struct mirrored_job {
    tn_job job;
    const tn_operand *inputs[LAYER_INPUTS];
    tn_operand weight, pads;
    int64_t pad_values[6];
    const transposition *t;
    const tn_operand *original;
} mirrored_job;

/* Each gives false if the convolution cannot stand in. */
bool mirror_lay_out(mirrored_job *m, const transposition *t, const tn_job *job, scratch *memory);
bool mirror_sums(const mirrored_job *m, scratch memory, target *result);

#endif
