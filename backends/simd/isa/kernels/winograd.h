/* Winograd's transforms: Y = A^T [(G g G^T) * (B^T d B)] A, in Lavin and Gray's notation, for a
 * filter g and an input tile d. Each is applied down the columns and then along the rows.
 *
 * F(2 x 2, 3 x 3) interpolates at 0, +-1 and infinity, and F(4 x 4, 3 x 3) at 0, +-POINT_A,
 * +-POINT_B and infinity. Those two points are exact in binary, and lose fewer bits than the usual
 * 1 and 2. */
#ifndef TENON_SIMD_ISA_KERNELS_WINOGRAD_H
#define TENON_SIMD_ISA_KERNELS_WINOGRAD_H

#include "backends/simd/isa/kernels/vector.h"

#define POINT_A 0.625f
#define POINT_B 1.5f
#define A_SQUARED (POINT_A * POINT_A)
#define B_SQUARED (POINT_B * POINT_B)

INLINE vec add_scaled(vec base, float factor, vec x) { return vec_fma(vec_splat(factor), x, base); }

/* t[size] = B^T d[size]. */
INLINE void input_transform_1d(vec t[6], const vec d[6], int size) {
    if (size == 4) {
        t[0] = d[0] - d[2];
        t[1] = d[1] + d[2];
        t[2] = d[2] - d[1];
        t[3] = d[3] - d[1];
        return;
    }
    vec even_a = add_scaled(d[4], -B_SQUARED, d[2]), odd_a = add_scaled(d[3], -B_SQUARED, d[1]);
    vec even_b = add_scaled(d[4], -A_SQUARED, d[2]), odd_b = add_scaled(d[3], -A_SQUARED, d[1]);
    t[0] = add_scaled(add_scaled(d[4], -A_SQUARED - B_SQUARED, d[2]), A_SQUARED * B_SQUARED, d[0]);
    t[1] = add_scaled(even_a, POINT_A, odd_a);
    t[2] = add_scaled(even_a, -POINT_A, odd_a);
    t[3] = add_scaled(even_b, POINT_B, odd_b);
    t[4] = add_scaled(even_b, -POINT_B, odd_b);
    t[5] = add_scaled(add_scaled(d[5], -A_SQUARED - B_SQUARED, d[3]), A_SQUARED * B_SQUARED, d[1]);
}

/* The polynomial with the three taps as coefficients, at `point`, over `divisor`. */
INLINE vec filter_at(const vec g[3], float point, float divisor) {
    return add_scaled(add_scaled(g[0], point * point, g[2]), point, g[1]) * (1 / divisor);
}

/* t[size] = G g[3]. */
INLINE void filter_transform_1d(vec t[6], const vec g[3], int size) {
    const float a = size == 4 ? 1 : POINT_A;
    const float divisor_a = size == 4 ? 2 : 2 * A_SQUARED * (A_SQUARED - B_SQUARED);
    t[0] = size == 4 ? g[0] : g[0] * (1 / (A_SQUARED * B_SQUARED));
    t[1] = filter_at(g, a, divisor_a);
    t[2] = filter_at(g, -a, divisor_a);
    t[3] = filter_at(g, POINT_B, 2 * B_SQUARED * (B_SQUARED - A_SQUARED));
    t[4] = filter_at(g, -POINT_B, 2 * B_SQUARED * (B_SQUARED - A_SQUARED));
    t[size - 1] = g[2];
}

/* t[6] = A y[4]. */
INLINE void gradient_transform_1d(vec t[6], const vec y[4]) {
    const vec even_a = add_scaled(y[0], A_SQUARED, y[2]), odd_a = add_scaled(y[1], A_SQUARED, y[3]);
    const vec even_b = add_scaled(y[0], B_SQUARED, y[2]), odd_b = add_scaled(y[1], B_SQUARED, y[3]);
    t[0] = y[0];
    t[1] = add_scaled(even_a, POINT_A, odd_a);
    t[2] = add_scaled(even_a, -POINT_A, odd_a);
    t[3] = add_scaled(even_b, POINT_B, odd_b);
    t[4] = add_scaled(even_b, -POINT_B, odd_b);
    t[5] = y[3];
}

/* g[3] = G^T t[6]. */
INLINE void taps_transform_1d(vec g[3], const vec t[6]) {
    const float over_a = 1 / (2 * A_SQUARED * (A_SQUARED - B_SQUARED));
    const float over_b = 1 / (2 * B_SQUARED * (B_SQUARED - A_SQUARED));
    const vec sum_a = (t[1] + t[2]) * over_a, sum_b = (t[3] + t[4]) * over_b;
    g[0] = add_scaled(sum_a + sum_b, 1 / (A_SQUARED * B_SQUARED), t[0]);
    g[1] = add_scaled((t[1] - t[2]) * (POINT_A * over_a), POINT_B * over_b, t[3] - t[4]);
    g[2] = add_scaled(add_scaled(t[5], A_SQUARED, sum_a), B_SQUARED, sum_b);
}

/* Either transform, on words of two i16 and for a size of 4. G is doubled, so that it has only
 * integers. */
INLINE void transform_1d_i16(vec t[6], const vec d[6], int taps) {
    typedef uint16_t pairs __attribute__((vector_size(LANES * 4)));
    const pairs a = (pairs)d[0], b = (pairs)d[1], c = (pairs)d[2];
    t[0] = (vec)(taps ? a + a : a - c);
    t[1] = (vec)(taps ? a + c + b : b + c);
    t[2] = (vec)(taps ? a + c - b : c - b);
    t[3] = (vec)(taps ? c + c : (pairs)d[3] - b);
}

INLINE void transform_1d(vec t[6], const vec d[6], gemm_type type, int size, int taps) {
    if (type == GEMM_I16)
        transform_1d_i16(t, d, taps);
    else if (taps == 4)
        gradient_transform_1d(t, d);
    else if (taps)
        filter_transform_1d(t, d, size);
    else
        input_transform_1d(t, d, size);
}

/* y[size - 2] = A^T m[size]. */
INLINE void output_transform_1d(vec y[4], const vec m[6], int size) {
    vec sum_a = m[1] + m[2], difference_a = m[1] - m[2];
    if (size == 4) {
        y[0] = m[0] + sum_a;
        y[1] = difference_a + m[3];
        return;
    }
    vec sum_b = m[3] + m[4], difference_b = m[3] - m[4];
    y[0] = m[0] + sum_a + sum_b;
    y[1] = add_scaled(difference_a * POINT_A, POINT_B, difference_b);
    y[2] = add_scaled(sum_a * A_SQUARED, B_SQUARED, sum_b);
    y[3] = add_scaled(add_scaled(m[5], A_SQUARED * POINT_A, difference_a), B_SQUARED * POINT_B,
                      difference_b);
}

/* The 2-D transform of `lanes` channels from `at`: of an input tile if `taps` is 0, of a filter if
 * it is 3, and of an output's gradient if it is 4. `pixels` points to each pixel, row by row. */
INLINE void to_planes(float *out, int64_t plane_stride, const float *const *pixels, int64_t at,
                      int lanes, gemm_type type, int size, int taps) {
    const int count = taps ? taps : size;
    vec half[6][6], line[6], result[6];
    UNROLL for (int c = 0; c < count; c++) {
        UNROLL for (int r = 0; r < count; r++) line[r] =
            vec_load_n(pixels[r * count + c] + at, lanes);
        transform_1d(result, line, type, size, taps);
        UNROLL for (int r = 0; r < size; r++) half[r][c] = result[r];
    }
    UNROLL for (int r = 0; r < size; r++) {
        transform_1d(result, half[r], type, size, taps);
        UNROLL for (int c = 0; c < size; c++) {
            vec_store_n(out + at, result[c], lanes);
            out += plane_stride;
            OPAQUE(out);
        }
    }
}

/* Missing pixels are read from a row of zeros, which keeps branches out of the transform. */
INLINE void tile_to_planes(const winograd_tile *tile, gemm_type type, int size, int taps) {
    enum { CHUNK = 512 };
    static const _Alignas(64) float zeros[CHUNK];
    const int count = taps ? taps : size;
    const int64_t plane_stride = tile->plane_stride;
    for (int64_t first = 0; first < tile->channels; first += CHUNK) {
        const float *pixels[36];
        for (int r = 0; r < count; r++) {
            const bool has_row = taps == 3 || (r >= tile->top && r < tile->bottom);
            const int64_t row =
                first + (r - tile->top) * tile->row_stride - tile->left * tile->pixel_stride;
            UNROLL for (int c = 0; c < count; c++) {
                const bool has = has_row && (taps == 3 || (c >= tile->left && c < tile->right));
                pixels[r * count + c] = has ? tile->in + (row + c * tile->pixel_stride) : zeros;
            }
        }
        const float *const *table = pixels;
        OPAQUE(table);
        float *out = tile->out + first;
        const int64_t channels = tile->channels - first < CHUNK ? tile->channels - first : CHUNK;
        EACH_VECTOR(channels, to_planes(out, plane_stride, table, at, lanes, type, size, taps));
    }
}

/* An output pixel is accurate enough if one of its channels is above this fraction of the planes'
 * magnitude. Its error is then within about 2e-5 of that channel. */
#define MIN_PIXEL_RATIO (1.0f / 32)

/* The largest magnitude in a sample of the tile's planes, or NaN if one is not finite. Every input
 * shows in plane (1, 1) or in the plane of its edge of the tile, except the four corners, which
 * reach only one output each. A tile of size 4 interpolates at 1 and -1, and many filters are 0 at
 * one of those, so both are sampled. */
INLINE float planes_magnitude(const winograd_tile *tile, int size) {
    static const int of_6[] = {1 * 6 + 1, 0 * 6 + 1, 5 * 6 + 1, 1 * 6 + 0, 1 * 6 + 5};
    static const int of_4[] = {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14};
    vec magnitude = vec_zero(), probe = vec_zero();
    const int *planes = size == 6 ? of_6 : of_4;
    const int count = size == 6 ? 5 : 12;
    EACH_VECTOR(tile->channels, {
        UNROLL for (int i = 0; i < count; i++) {
            const vec value = vec_load_n(tile->in + planes[i] * tile->plane_stride + at, lanes);
            magnitude = vec_max(vec_abs(value), magnitude);
            probe = vec_probe_finite(probe, value);
        }
    });
    return vec_probe_passed(probe) ? vec_reduce_max(magnitude) : NAN;
}

/* The state of the accuracy check, across the channels of a tile. */
typedef struct accuracy_check {
    unsigned pixels; /* a bit for each pixel that has no channel above `bound` yet */
    vec bound;
    vec probe;
} accuracy_check;

/* The 2-D output transform and the epilogue, for `lanes` channels from `at`. */
INLINE void from_planes(const winograd_tile *tile, int64_t at, int lanes, int size,
                        accuracy_check *check) {
    const bool checks = check->pixels != 0;
    vec half[4][6], line[6], result[4];
    const float *in = tile->in + at;
    UNROLL for (int c = 0; c < size; c++) {
        UNROLL for (int r = 0; r < size; r++) {
            line[r] = vec_load_n(in + r * size * tile->plane_stride, lanes);
        }
        in += tile->plane_stride;
        OPAQUE(in);
        output_transform_1d(result, line, size);
        UNROLL for (int r = 0; r < size - 2; r++) half[r][c] = result[r];
    }
    const vec bias = tile->bias ? vec_load_n(tile->bias + at, lanes) : vec_zero();
    UNROLL for (int r = 0; r < size - 2; r++) {
        output_transform_1d(result, half[r], size);
        UNROLL for (int c = 0; c < size - 2; c++) {
            if (r >= tile->bottom || c >= tile->right) continue;
            int64_t offset = r * tile->row_stride + c * tile->pixel_stride + at;
            vec value = result[c] + bias;
            if (checks) {
                const unsigned large = !vec_all_at_most(vec_abs(value), check->bound);
                check->pixels &= ~(large << (r * 4 + c));
                check->probe = vec_probe_finite(check->probe, result[c]);
            }
            if (tile->residual) value += vec_load_n(tile->residual + offset, lanes);
            vec_store_n(tile->out + offset,
                        vec_clamp(value, vec_splat(tile->low), vec_splat(tile->high)), lanes);
        }
    }
}

/* The output transform for GEMM_I16. G was doubled along both axes, so the sums are divided by
 * 4. */
INLINE void from_planes_i32(const winograd_tile *tile, int64_t at, int lanes) {
    uvec half[2][4];
    UNROLL for (int c = 0; c < 4; c++) {
        uvec m[4];
        UNROLL for (int r = 0; r < 4; r++) {
            m[r] = (uvec)vec_load_n(tile->in + (r * 4 + c) * tile->plane_stride + at, lanes);
        }
        half[0][c] = m[0] + m[1] + m[2];
        half[1][c] = m[1] - m[2] + m[3];
    }
    const uvec start = (uvec)vec_load_n(tile->bias + at, lanes);
    UNROLL for (int r = 0; r < 2; r++) {
        const uvec *m = half[r], sums[2] = {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
        UNROLL for (int c = 0; c < 2; c++) {
            vec_store_n(tile->out + r * tile->row_stride + c * tile->pixel_stride + at,
                        (vec)((uvec)((ivec)sums[c] >> 2) + start), lanes);
        }
    }
}

INLINE void any_to_planes(const winograd_tile *tile, int taps) {
    if (tile->type == GEMM_I16)
        tile_to_planes(tile, GEMM_I16, 4, taps);
    else if (tile->size == 6)
        tile_to_planes(tile, GEMM_F32, 6, taps);
    else
        tile_to_planes(tile, GEMM_F32, 4, taps);
}

static void winograd_input(const winograd_tile *tile) { any_to_planes(tile, 0); }
static void winograd_weights(const winograd_tile *tile) { any_to_planes(tile, 3); }

static void winograd_gradient(const winograd_tile *tile) { tile_to_planes(tile, GEMM_F32, 6, 4); }

/* `channels` is a whole number of vectors. */
static void winograd_taps(const winograd_tile *tile) {
    for (int64_t at = 0; at < tile->channels; at += LANES) {
        vec half[3][6], line[6], taps[3];
        for (int c = 0; c < 6; c++) {
            UNROLL for (int r = 0; r < 6; r++) {
                line[r] = vec_load(tile->in + (r * 6 + c) * tile->plane_stride + at);
            }
            taps_transform_1d(taps, line);
            UNROLL for (int r = 0; r < 3; r++) half[r][c] = taps[r];
        }
        for (int r = 0; r < 3; r++) {
            taps_transform_1d(taps, half[r]);
            UNROLL for (int c = 0; c < 3; c++) {
                vec_store(tile->out + r * tile->row_stride + c * tile->pixel_stride + at, taps[c]);
            }
        }
    }
}

static bool winograd_output(const winograd_tile *shared) {
    const winograd_tile tile = *shared;
    if (tile.type == GEMM_I16) {
        EACH_VECTOR(tile.channels, from_planes_i32(&tile, at, lanes));
        return true;
    }
    const float magnitude =
        tile.size == 6 ? planes_magnitude(&tile, 6) : planes_magnitude(&tile, 4);
    if (!(magnitude < 0x1p120f)) return false; /* the sums below could overflow */
    accuracy_check check = {.bound = vec_splat(magnitude * MIN_PIXEL_RATIO), .probe = vec_zero()};
    for (int r = 0; magnitude > 0 && r < tile.bottom; r++) {
        check.pixels |= ((1U << tile.right) - 1) << r * 4;
    }
    for (int64_t at = 0; at < tile.channels; at += LANES) {
        int lanes = lanes_of(tile.channels - at);
        if (tile.size == 6 && lanes == LANES)
            from_planes(&tile, at, LANES, 6, &check);
        else if (tile.size == 6)
            from_planes(&tile, at, lanes, 6, &check);
        else
            from_planes(&tile, at, lanes, 4, &check);
    }
    return check.pixels == 0 && vec_probe_passed(check.probe);
}

#endif
