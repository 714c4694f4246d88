/* Rounding the operands of GEMM_SCALED_I16. By Cauchy and Schwarz, no sum of products of a row and
 * a column can pass the product of their Euclidean norms, so bounding those keeps it within an i32.
 */
#ifndef TENON_SIMD_ISA_KERNELS_SCALED_H
#define TENON_SIMD_ISA_KERNELS_SCALED_H

#include "backends/simd/isa/kernels/vector.h"

/* With room for what rounding adds to MAX_SCALED_K elements. A row's norm bounds its elements too.
 */
#define ROW_NORM 32700.0f
#define COLUMN_NORM 65000.0f

/* Where elements are added in pairs, each keeps to half of that. */
INLINE float element_bound(gemm_type type) { return ROW_NORM / (type == GEMM_PAIRED_I16 ? 2 : 1); }

/* The square of what is to become ROW_NORM. */
INLINE float row_squares(const float *x, int64_t count, float factor, gemm_type type) {
    vec sums[2] = {vec_zero(), vec_zero()}, largest[2] = {vec_zero(), vec_zero()};
    int64_t done = 0;
    for (; done + 2 * LANES <= count; done += 2 * LANES) {
        UNROLL for (int i = 0; i < 2; i++) {
            const vec value = vec_load(x + done + i * LANES) * factor;
            sums[i] = vec_fma(value, value, sums[i]);
            if (type == GEMM_PAIRED_I16) largest[i] = vec_max(largest[i], vec_abs(value));
        }
    }
    EACH_VECTOR(count - done, {
        const vec value = vec_load_n(x + done + at, lanes) * factor;
        sums[0] = vec_fma(value, value, sums[0]);
        if (type == GEMM_PAIRED_I16) largest[0] = vec_max(largest[0], vec_abs(value));
    });
    const float squares = vec_reduce_add(sums[0] + sums[1]);
    if (type != GEMM_PAIRED_I16) return squares;
    const float bound = 2 * vec_reduce_max(vec_max(largest[0], largest[1]));
    return bound * bound > squares ? bound * bound : squares;
}

INLINE void round_row(float *out, const float *x, int64_t count, float factor, float squares) {
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    const float step = sqrtf(squares) * (1 / ROW_NORM), scale = step / factor;
    const vec inverse = vec_splat(squares > 0 ? 1 / step : 0);
    EACH_VECTOR(count, {
        const vec value =
            vec_fma(vec_load_n(x + at, lanes) * factor, inverse, vec_splat(ROUNDING_MAGIC));
        const halves rounded = __builtin_convertvector((uvec)value, halves);
        memcpy((char *)out + 2 * at, &rounded, (size_t)lanes * 2);
    });
    out[count / 2] = scale;
}

/* Its squares would leave the range of an f32, so it is brought nearer to 1 first. */
static void scale_extreme_row(float *out, const float *x, int64_t count, float squares,
                              gemm_type type) {
    const float factor = squares < 1 ? 0x1p90f : 0x1p-80f;
    squares = row_squares(x, count, factor, type);
    round_row(out, x, count, factor, squares < INFINITY ? squares : NAN);
}

static void scale_rows(float *out, int64_t out_stride, const float *x, int64_t stride, int64_t rows,
                       int64_t count, gemm_type type) {
    for (int64_t r = 0; r < rows; r++, out += out_stride, x += stride) {
        const float squares = type == GEMM_PAIRED_I16 ? row_squares(x, count, 1, GEMM_PAIRED_I16)
                                                      : row_squares(x, count, 1, GEMM_SCALED_I16);
        if (squares > 0x1p-90f && squares < 0x1p120f)
            round_row(out, x, count, 1, squares);
        else
            scale_extreme_row(out, x, count, squares, type);
    }
}

static void scale_columns(float *out, float *scales, const float *b, int64_t k, int64_t width,
                          gemm_type type) {
    for (int64_t at = 0; at < width; at += LANES) {
        vec largest = vec_splat(0x1p-100f), squares = vec_zero();
        for (int64_t i = 0; i < k; i++)
            largest = vec_max(vec_abs(vec_load(b + i * width + at)), largest);
        const vec unit = 1 / largest;
        for (int64_t i = 0; i < k; i++) {
            const vec value = vec_load(b + i * width + at) * unit;
            squares = vec_fma(value, value, squares);
        }
        /* A NaN or an infinity makes the scale NaN. */
        const vec step =
            vec_max(vec_splat(1 / element_bound(type)), vec_sqrt(squares) * (1 / COLUMN_NORM));
        const vec inverse = unit / step, magic = vec_splat(ROUNDING_MAGIC);
        vec_store(scales + at, step * largest);
        for (int64_t i = 0; i < k; i += 2) {
            const uvec low = (uvec)vec_fma(vec_load(b + i * width + at), inverse, magic);
            const uvec high = (uvec)vec_fma(vec_load(b + (i + 1) * width + at), inverse, magic);
            vec_store(out + i / 2 * width + at, (vec)((low & 0xffff) | high << 16));
        }
    }
}

#endif
