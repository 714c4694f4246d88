/* Kernels on one contiguous row: sums, extremes, and the passes of softmax and normalization. */
#ifndef TENON_SIMD_ISA_KERNELS_ROWS_H
#define TENON_SIMD_ISA_KERNELS_ROWS_H

#include "backends/simd/isa/kernels/functions.h"

/* The length of each of a row's STREAMS streams. Reading them side by side hides the adder's
 * latency, and brings more from memory than one stream does. The rest of the row is a tail. */
INLINE int64_t stream_length(int64_t count) { return count / (STREAMS * LANES) * LANES; }

INLINE vec add_term(vec total, vec x, float centre, bool squared) {
    return squared ? vec_fma(x - centre, x - centre, total) : total + x;
}

INLINE float add_terms(const float *x, int64_t count, float centre, bool squared) {
    enum { RUN = 32 * LANES }; /* short chains round less */
    const int64_t length = stream_length(count);
    vec total = vec_zero();
    for (int64_t first = 0; first < length; first += RUN) {
        const int64_t end = first + RUN < length ? first + RUN : length;
        vec sums[STREAMS] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
        for (int64_t at = first; at < end; at += LANES) {
            UNROLL for (int i = 0; i < STREAMS; i++) {
                sums[i] = add_term(sums[i], vec_load(x + i * length + at), centre, squared);
            }
        }
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    x += STREAMS * length;
    count -= STREAMS * length;
    EACH_VECTOR(count,
                total = add_term(total, vec_load_n_or(x + at, lanes, centre), centre, squared));
    return vec_reduce_add(total);
}

static float sum_row(const float *x, int64_t count) { return add_terms(x, count, 0, false); }

static float sum_squares(const float *x, int64_t count, float centre) {
    return add_terms(x, count, centre, true);
}

static void minmax(const float *x, int64_t count, float range[2]) {
    const float first = read_float(x);
    const int64_t length = stream_length(count);
    vec low[2] = {vec_splat(first), vec_splat(first)}, high[2] = {low[0], low[0]};
    vec nans[2] = {vec_zero(), vec_zero()};
    for (int64_t at = 0; at < length; at += LANES) {
        UNROLL for (int i = 0; i < STREAMS; i++) {
            vec value = vec_load(x + i * length + at);
            low[i % 2] = vec_min(value, low[i % 2]);
            high[i % 2] = vec_max(value, high[i % 2]);
            nans[i % 2] = vec_if_nan(value, value, nans[i % 2]);
        }
    }
    x += STREAMS * length;
    count -= STREAMS * length;
    EACH_VECTOR(count, {
        vec value = vec_load_n_or(x + at, lanes, first);
        low[0] = vec_min(value, low[0]);
        high[0] = vec_max(value, high[0]);
        nans[0] = vec_if_nan(value, value, nans[0]);
    });
    bool ordered = vec_all_at_most(nans[0] + nans[1], vec_zero());
    range[0] = ordered ? -vec_reduce_max(-vec_min(low[0], low[1])) : NAN;
    range[1] = ordered ? vec_reduce_max(vec_max(high[0], high[1])) : NAN;
}

static unsigned classify(const float *x, int64_t count) {
    const uint32_t tiny_below = (uint32_t)(127 - 112) << 23; /* the bits of 2^-112 */
    ivec found = {0};
    EACH_VECTOR(count, {
        const uvec magnitude = (uvec)vec_abs(vec_load_n(x + at, lanes));
        found |= (((ivec)magnitude >= 0x7f800000) & FLOATS_NOT_FINITE) |
                 ((magnitude - 1 < tiny_below) & FLOATS_TINY);
    });
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++) bits |= (unsigned)found[i];
    return bits;
}

static float mask_scores(float *x, const float *keep, const float *mask, int64_t count) {
    vec largest = vec_splat(-INFINITY);
    EACH_VECTOR(count, {
        vec value = vec_load_n(x + at, lanes);
        if (keep) value = (vec)((ivec)value & (vec_load_n(keep + at, lanes) != 0));
        if (mask) value += vec_load_n(mask + at, lanes);
        if (keep || mask) vec_store_n(x + at, value, lanes);
        largest =
            vec_max(lanes == LANES ? value : vec_load_n_or(x + at, lanes, -INFINITY), largest);
    });
    return vec_reduce_max(largest);
}

static bool scale_finite(float *x, int64_t count, float factor) {
    vec probe = vec_zero();
    EACH_VECTOR(count, {
        const vec value = vec_load_n(x + at, lanes) * factor;
        vec_store_n(x + at, value, lanes);
        probe = vec_probe_finite(probe, value);
    });
    return vec_probe_passed(probe);
}

static void bool_to_mask(float *out, const uint8_t *flags, int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        vec_store(out + at, (vec)((vec_widen_bytes(flags + at) == 0) & (ivec)vec_splat(-INFINITY)));
    }
    for (; at < count; at++) out[at] = flags[at] ? 0 : -INFINITY;
}

static float exp_sum(float *out, const float *x, int64_t count, float shift) {
    vec total = vec_zero();
    EACH_VECTOR(count, {
        vec exponent = vec_load_n_or(x + at, lanes, -INFINITY) - shift;
        vec value = vec_exp_scaled(vec_max(vec_splat(-105), exponent), EXPONENTIAL_LIFT);
        value = vec_if_less(exponent, vec_splat(-104), vec_zero(), value); /* as exp underflows */
        vec_store_n(out + at, value, lanes);
        total += value;
    });
    return vec_reduce_add(total);
}

static void normalize(float *out, const float *x, int64_t count, float centre, float scale,
                      const float *weight, const float *bias) {
    EACH_VECTOR(count, {
        vec value = (vec_load_n(x + at, lanes) - centre) * scale;
        if (weight) value *= vec_load_n(weight + at, lanes);
        if (bias) value += vec_load_n(bias + at, lanes);
        vec_store_n(out + at, value, lanes);
    });
}

#endif
