/* Winograd's transforms, for F(2 x 2, 3 x 3) at the points 0, +-1 and infinity, and for
 * F(4 x 4, 3 x 3) at 0, +-A, +-B and infinity. These A and B are exact in binary, and lose fewer
 * bits than the usual 1 and 2. Each transform is applied down the columns, then along the rows. */
#ifndef TENON_SIMD_ISA_KERNELS_WINOGRAD_H
#define TENON_SIMD_ISA_KERNELS_WINOGRAD_H

#include "backends/simd/isa/kernels/vector.h"

#define POINT_A 0.625f
#define POINT_B 1.5f
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)

/* Hides a pointer's value, or the compiler works out all 36 addresses ahead and spills them. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

INLINE vec add_times(vec base, float factor, vec x) { return vec_fma(vec_splat(factor), x, base); }

/* `side` inputs to `side` values. */
INLINE void spread_inputs(vec t[6], const vec d[6], int side) {
    if (side == 4) {
        t[0] = d[0] - d[2];
        t[1] = d[1] + d[2];
        t[2] = d[2] - d[1];
        t[3] = d[3] - d[1];
        return;
    }
    vec even_a = add_times(d[4], -SQUARE_B, d[2]), odd_a = add_times(d[3], -SQUARE_B, d[1]);
    vec even_b = add_times(d[4], -SQUARE_A, d[2]), odd_b = add_times(d[3], -SQUARE_A, d[1]);
    t[0] = add_times(add_times(d[4], -SQUARE_A - SQUARE_B, d[2]), SQUARE_A * SQUARE_B, d[0]);
    t[1] = add_times(even_a, POINT_A, odd_a);
    t[2] = add_times(even_a, -POINT_A, odd_a);
    t[3] = add_times(even_b, POINT_B, odd_b);
    t[4] = add_times(even_b, -POINT_B, odd_b);
    t[5] = add_times(add_times(d[5], -SQUARE_A - SQUARE_B, d[3]), SQUARE_A * SQUARE_B, d[1]);
}

/* The polynomial with the three taps as coefficients, at `point`, over `divisor`. */
INLINE vec taps_at(const vec g[3], float point, float divisor) {
    return add_times(add_times(g[0], point * point, g[2]), point, g[1]) * (1 / divisor);
}

/* Three taps to `side` values. */
INLINE void spread_taps(vec t[6], const vec g[3], int side) {
    const float a = side == 4 ? 1 : POINT_A;
    const float divisor_a = side == 4 ? 2 : 2 * SQUARE_A * (SQUARE_A - SQUARE_B);
    t[0] = side == 4 ? g[0] : g[0] * (1 / (SQUARE_A * SQUARE_B));
    t[1] = taps_at(g, a, divisor_a);
    t[2] = taps_at(g, -a, divisor_a);
    t[3] = taps_at(g, POINT_B, 2 * SQUARE_B * (SQUARE_B - SQUARE_A));
    t[4] = taps_at(g, -POINT_B, 2 * SQUARE_B * (SQUARE_B - SQUARE_A));
    t[side - 1] = g[2];
}

/* The same for words of two i16 and a side of 4. Taps are doubled, to keep them whole. */
INLINE void spread_pairs(vec t[6], const vec d[6], int taps) {
    typedef uint16_t pairs __attribute__((vector_size(LANES * 4)));
    const pairs a = (pairs)d[0], b = (pairs)d[1], c = (pairs)d[2];
    t[0] = (vec)(taps ? a + a : a - c);
    t[1] = (vec)(taps ? a + c + b : b + c);
    t[2] = (vec)(taps ? a + c - b : c - b);
    t[3] = (vec)(taps ? c + c : (pairs)d[3] - b);
}

INLINE void spread(vec t[6], const vec d[6], gemm_type kind, int side, int taps) {
    if (kind == GEMM_I16)
        spread_pairs(t, d, taps);
    else
        taps ? spread_taps(t, d, side) : spread_inputs(t, d, side);
}

/* `side` products to side - 2 outputs. */
INLINE void gather_outputs(vec y[4], const vec m[6], int side) {
    vec sum_a = m[1] + m[2], difference_a = m[1] - m[2];
    if (side == 4) {
        y[0] = m[0] + sum_a;
        y[1] = difference_a + m[3];
        return;
    }
    vec sum_b = m[3] + m[4], difference_b = m[3] - m[4];
    y[0] = m[0] + sum_a + sum_b;
    y[1] = add_times(difference_a * POINT_A, POINT_B, difference_b);
    y[2] = add_times(sum_a * SQUARE_A, SQUARE_B, sum_b);
    y[3] = add_times(add_times(m[5], SQUARE_A * POINT_A, difference_a), SQUARE_B * POINT_B,
                     difference_b);
}

/* With `taps` 0, transforms inputs; with 3, weights. `pixels` has them row by row. */
INLINE void to_planes(float *out, int64_t plane_stride, const float *const *pixels, int64_t at,
                      int lanes, gemm_type kind, int side, int taps) {
    const int count = taps ? taps : side;
    vec half[6][6], line[6], result[6];
    UNROLL for (int c = 0; c < count; c++) {
        UNROLL for (int r = 0; r < count; r++) line[r] =
            vec_load_n(pixels[r * count + c] + at, lanes);
        spread(result, line, kind, side, taps);
        UNROLL for (int r = 0; r < side; r++) half[r][c] = result[r];
    }
    UNROLL for (int r = 0; r < side; r++) {
        spread(result, half[r], kind, side, taps);
        UNROLL for (int c = 0; c < side; c++) {
            vec_store_n(out + at, result[c], lanes);
            out += plane_stride;
            OPAQUE(out);
        }
    }
}

/* Missing pixels are read from a row of zeros, which keeps branches out of the transform. */
INLINE void square_to_planes(const winograd_tile *q, gemm_type kind, int side, int taps) {
    enum { CHUNK = 512 };
    static const _Alignas(64) float zeros[CHUNK];
    const int count = taps ? taps : side;
    const int64_t plane_stride = q->plane_stride;
    for (int64_t first = 0; first < q->channels; first += CHUNK) {
        const float *pixels[36];
        for (int r = 0; r < count; r++) {
            const bool has_row = taps || (r >= q->top && r < q->bottom);
            const int64_t row = first + (r - q->top) * q->row_stride - q->left * q->pixel_stride;
            UNROLL for (int c = 0; c < count; c++) {
                const bool has = has_row && (taps || (c >= q->left && c < q->right));
                pixels[r * count + c] = has ? q->in + (row + c * q->pixel_stride) : zeros;
            }
        }
        const float *const *table = pixels;
        OPAQUE(table);
        float *out = q->out + first;
        const int64_t channels = q->channels - first < CHUNK ? q->channels - first : CHUNK;
        EACH_VECTOR(channels, to_planes(out, plane_stride, table, at, lanes, kind, side, taps));
    }
}

/* A pixel is trusted if one of its channels is above this share of the planes' size. Its error is
 * then within about 2e-5 of that channel. */
#define MIN_TRUSTED_SHARE (1.0f / 32)

/* The size of a square's planes, or NaN if they are not finite. Every input but the four corners,
 * which reach one output each and no other, shows in plane (1, 1) or in the plane that has its edge
 * of the square. For a side of 4 the points are 1 and -1, where many a filter is 0, so both count.
 */
INLINE float size_of_planes(const winograd_tile *q, int side) {
    static const int of_6[] = {1 * 6 + 1, 0 * 6 + 1, 5 * 6 + 1, 1 * 6 + 0, 1 * 6 + 5};
    static const int of_4[] = {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14};
    vec size = vec_zero(), probe = vec_zero();
    const int *planes = side == 6 ? of_6 : of_4, count = side == 6 ? 5 : 12;
    EACH_VECTOR(q->channels, {
        UNROLL for (int i = 0; i < count; i++) {
            const vec value = vec_load_n(q->in + planes[i] * q->plane_stride + at, lanes);
            size = vec_max(vec_abs(value), size);
            probe = vec_probe_finite(probe, value);
        }
    });
    return vec_probe_passed(probe) ? vec_reduce_max(size) : NAN;
}

/* The pixels of a square that no channel has shown to be large enough so far. */
typedef struct doubts {
    unsigned pixels; /* a bit for each, row by row */
    vec bound;
    vec probe;
} doubts;

INLINE void from_planes(const winograd_tile *q, int64_t at, int lanes, int side, doubts *open) {
    const bool checks = open->pixels != 0;
    vec half[4][6], line[6], result[4];
    const float *in = q->in + at;
    UNROLL for (int c = 0; c < side; c++) {
        UNROLL for (int r = 0; r < side; r++) {
            line[r] = vec_load_n(in + r * side * q->plane_stride, lanes);
        }
        in += q->plane_stride;
        OPAQUE(in);
        gather_outputs(result, line, side);
        UNROLL for (int r = 0; r < side - 2; r++) half[r][c] = result[r];
    }
    const vec bias = q->bias ? vec_load_n(q->bias + at, lanes) : vec_zero();
    UNROLL for (int r = 0; r < side - 2; r++) {
        gather_outputs(result, half[r], side);
        UNROLL for (int c = 0; c < side - 2; c++) {
            if (r >= q->bottom || c >= q->right) continue;
            int64_t offset = r * q->row_stride + c * q->pixel_stride + at;
            vec value = result[c] + bias;
            if (checks) {
                const unsigned large = !vec_all_at_most(vec_abs(value), open->bound);
                open->pixels &= ~(large << (r * 4 + c));
                open->probe = vec_probe_finite(open->probe, result[c]);
            }
            if (q->residual) value += vec_load_n(q->residual + offset, lanes);
            vec_store_n(q->out + offset, vec_clamp(value, vec_splat(q->low), vec_splat(q->high)),
                        lanes);
        }
    }
}

/* Doubling the taps both ways has made the sums four times too large. */
INLINE void sums_from_planes(const winograd_tile *q, int64_t at, int lanes) {
    uvec half[2][4];
    UNROLL for (int c = 0; c < 4; c++) {
        uvec m[4];
        UNROLL for (int r = 0; r < 4; r++) {
            m[r] = (uvec)vec_load_n(q->in + (r * 4 + c) * q->plane_stride + at, lanes);
        }
        half[0][c] = m[0] + m[1] + m[2];
        half[1][c] = m[1] - m[2] + m[3];
    }
    const uvec start = (uvec)vec_load_n(q->bias + at, lanes);
    UNROLL for (int r = 0; r < 2; r++) {
        const uvec *m = half[r], sums[2] = {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
        UNROLL for (int c = 0; c < 2; c++) {
            vec_store_n(q->out + r * q->row_stride + c * q->pixel_stride + at,
                        (vec)((uvec)((ivec)sums[c] >> 2) + start), lanes);
        }
    }
}

INLINE void any_to_planes(const winograd_tile *q, int taps) {
    if (q->type == GEMM_I16)
        square_to_planes(q, GEMM_I16, 4, taps);
    else if (q->size == 6)
        square_to_planes(q, GEMM_F32, 6, taps);
    else
        square_to_planes(q, GEMM_F32, 4, taps);
}

static void winograd_input(const winograd_tile *q) { any_to_planes(q, 0); }
static void winograd_weights(const winograd_tile *q) { any_to_planes(q, 3); }

static bool winograd_output(const winograd_tile *shared) {
    const winograd_tile q = *shared;
    if (q.type == GEMM_I16) {
        EACH_VECTOR(q.channels, sums_from_planes(&q, at, lanes));
        return true;
    }
    const float size = q.size == 6 ? size_of_planes(&q, 6) : size_of_planes(&q, 4);
    if (!(size < 0x1p120f)) return false; /* the sums below could overflow */
    doubts open = {.bound = vec_splat(size * MIN_TRUSTED_SHARE), .probe = vec_zero()};
    for (int r = 0; size > 0 && r < q.bottom; r++) open.pixels |= ((1U << q.right) - 1) << r * 4;
    for (int64_t at = 0; at < q.channels; at += LANES) {
        int lanes = lanes_of(q.channels - at);
        if (q.size == 6 && lanes == LANES)
            from_planes(&q, at, LANES, 6, &open);
        else if (q.size == 6)
            from_planes(&q, at, lanes, 6, &open);
        else
            from_planes(&q, at, lanes, 4, &open);
    }
    return open.pixels == 0 && vec_probe_passed(open.probe);
}

#endif
