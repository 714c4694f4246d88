/* Scaling the operands of Winograd's inner product, and summing their terms. See isa/paired.h. */
#include "backends/simd/isa/avx512/vector.h"

#define LEAST_FACTOR 0x1p-100f
#define EXPONENT_OF_ZERO (-1000.0f) /* scales all rounding errors away */

enum {
    MIN_SPREAD = 2,       /* a row's sum of magnitudes over its norm: as of four equal elements */
    SMALL_WEIGHT = 64,    /* a weight is small if it is this far below its column's mean */
    MAX_SMALL_SHARE = 8,  /* a column is sparse if more than one weight in so many is small */
    MAX_MEAN_PRODUCT = 16 /* of neighbouring weights, which adds to the error but not the sum */
};

/* Of the power of two that is nearest to x. */
INLINE vec nearest_exponent(vec x) { return _mm512_getexp_ps(x * 1.41421356f); }

static void find_factors(float *factors, const float *b, int64_t k) {
    enum { VECTORS = PAIRED_NR / LANES };
    vec units[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) {
        vec sum = vec_zero();
        for (int64_t i = 0; i < k; i++) sum += vec_abs(vec_load(b + i * PAIRED_NR + v * LANES));
        units[v] =
            vec_if_less(sum, vec_splat(LEAST_FACTOR), vec_zero(), (float)k / PAIRED_NR / sum);
    }
    for (int64_t i = 0; i < k; i++) {
        vec shares = vec_zero(), any = vec_zero();
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const vec size = vec_abs(vec_load(b + i * PAIRED_NR + v * LANES));
            shares = vec_fma(size, units[v], shares);
            any += size;
        }
        const vec mean = vec_splat(fmaxf(vec_reduce_add(shares), LEAST_FACTOR));
        const float factor = vec_ldexp(vec_splat(1), nearest_exponent(mean))[0];
        /* Every other pair changes sign, or the terms of rectified inputs would pile up. */
        factors[i] = vec_all_at_most(any, vec_zero()) ? 0
                     : i % (2 * TRIPLE) == 1          ? -factor
                                                      : factor;
    }
}

INLINE float inverse_of(float factor) { return factor == 0 ? 0 : 1 / factor; }

INLINE bool scale_vectors(float *b, float *exponents, int64_t k, int64_t width,
                          const float *factors, int vectors) {
    vec sums[PAIRED_NR / LANES], shifts[PAIRED_NR / LANES], products[PAIRED_NR / LANES],
        small[PAIRED_NR / LANES], last[PAIRED_NR / LANES];
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = products[v] = last[v] = small[v] =
        vec_zero();
    for (int64_t i = 0; i < k; i++) {
        const float inverse = inverse_of(factors[i]);
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[v] += vec_abs(vec_load(b + i * width + v * LANES) * inverse);
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        shifts[v] = vec_if_equal(sums[v], vec_zero(), vec_splat(EXPONENT_OF_ZERO),
                                 nearest_exponent(sums[v]) - nearest_exponent(vec_splat((float)k)));
        vec_store(exponents + v * LANES, shifts[v]);
    }
    __mmask16 changed = 0;
    for (int64_t i = 0; i < k; i++) {
        const float factor = factors[i], inverse = inverse_of(factor);
        const vec bound = vec_splat(fabsf(factor) > LEAST_FACTOR ? 1.0f / SMALL_WEIGHT : 0);
        UNROLL for (int v = 0; v < vectors; v++) {
            float *at = b + i * width + v * LANES;
            const vec weight = vec_load(at), scaled = vec_ldexp(weight * inverse, -shifts[v]);
            changed |= COMPARE_LANES(vec_ldexp(scaled, shifts[v]) * factor, weight, _CMP_NEQ_UQ);
            products[v] = vec_fma(vec_abs(scaled), last[v], products[v]);
            last[v] = vec_abs(scaled);
            small[v] = vec_if_less(vec_abs(scaled), bound, small[v] + 1, small[v]);
            vec_store(at, scaled);
        }
    }
    bool suits = !changed;
    UNROLL for (int v = 0; v < vectors; v++) {
        small[v] = vec_if_equal(sums[v], vec_zero(), vec_zero(), small[v]);
        suits &= vec_all_at_most(small[v] * MAX_SMALL_SHARE, vec_splat((float)k)) &&
                 vec_all_at_most(products[v], vec_splat((float)k * MAX_MEAN_PRODUCT));
    }
    return suits;
}

static bool scale_columns(float *b, float *exponents, int64_t k, int64_t width,
                          const float *factors) {
    if (width == PAIRED_NR)
        return scale_vectors(b, exponents, k, PAIRED_NR, factors, PAIRED_NR / LANES);
    bool suits = true;
    for (int64_t at = 0; at < width; at += LANES) {
        suits &= scale_vectors(b + at, exponents + at, k, width, factors, 1);
    }
    return suits;
}

/* Terms are kept negated, since the sums start from them. */
INLINE vec negated(vec x, gemm_type type) { return type == GEMM_PAIRED_F32 ? -x : (vec) - (uvec)x; }

INLINE vec add_product(gemm_type type, vec a, vec b, vec sums) {
    return vec_dot_add(type == GEMM_PAIRED_F32 ? GEMM_F32 : GEMM_I16, a, b, sums);
}

static void column_terms(float *terms, const float *b, int64_t k, int64_t width, gemm_type type) {
    for (int64_t at = 0; at < width; at += LANES) {
        vec sum = vec_zero();
        for (int64_t i = 0; i + TRIPLE <= k; i += TRIPLE) {
            const float *pair = b + i * width + at;
            sum = add_product(type, vec_load(pair), vec_load(pair + width), sum);
        }
        vec_store(terms + at, negated(sum, type));
    }
}

/* Adds the products of the pairs in three vectors, which hold sixteen triples. */
INLINE vec add_pairs(gemm_type type, const vec words[TRIPLE], vec sum) {
    const ivec firsts = {0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45};
    vec sides[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const __m512i from = (__m512i)(firsts + i);
        sides[i] = _mm512_mask_permutexvar_ps(_mm512_permutex2var_ps(words[0], from, words[1]),
                                              0xf800, from, words[2]);
    }
    return add_product(type, sides[0], sides[1], sum);
}

/* The sums of a row's pairs, spread over the lanes. */
INLINE vec sum_pairs(gemm_type type, const float *row, int64_t k) {
    const int64_t end = k - k % TRIPLE;
    vec sum = vec_zero(), words[TRIPLE];
    int64_t at = 0;
    for (; at + TRIPLE * LANES <= end; at += TRIPLE * LANES) {
        UNROLL for (int i = 0; i < TRIPLE; i++) words[i] = vec_load(row + at + i * LANES);
        sum = add_pairs(type, words, sum);
    }
    UNROLL for (int i = 0; i < TRIPLE; i++, at += LANES) {
        words[i] = at < end ? vec_load_part(row + at, lanes_of(end - at)) : vec_zero();
    }
    return add_pairs(type, words, sum);
}

static void row_term(float *row, int64_t k) {
    const ivec lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uvec sums = (uvec)sum_pairs(GEMM_PAIRED_I16, row, k);
    UNROLL for (int i = 0; i < 4; i++) sums += (uvec)vec_permute((vec)sums, lane ^ 1 << i);
    const uint32_t term = -sums[0];
    memcpy(row + k + ROW_TERM, &term, sizeof term);
}

/* For a row that is not finite, or whose largest elements have no weight. */
static void scale_extreme_row(float *out, const float *x, int64_t k, const float *factors) {
    double largest = 0;
    for (int64_t i = 0; i < k; i++) {
        const double size = fabs((double)read_float(x + i) * factors[i]);
        if (size > largest && size < INFINITY) largest = size;
    }
    int exponent;
    frexp(largest, &exponent);
    const double unit = ldexp(1, -exponent);
    for (int64_t i = 0; i < k; i++) out[i] = (float)(read_float(x + i) * unit * factors[i]);
    out[k + ROW_SCALE] = (float)exponent;
    out[k + ROW_TERM] = NAN;
}

/* Gives false if the row's squares leave the range of an f32. `out` may be `x`. */
static bool scale_usual_row(float *out, const float *x, int64_t k, const float *factors) {
    vec square_sums = vec_zero(), size_sums = vec_zero();
    EACH_VECTOR(k, {
        const vec value = vec_load_n(x + at, lanes) * vec_load_n(factors + at, lanes);
        square_sums = vec_fma(value, value, square_sums);
        size_sums += vec_abs(value);
    });
    const float squares = vec_reduce_add(square_sums), sizes = vec_reduce_add(size_sums);
    if (!(squares > 0x1p-60f && squares < 0x1p60f)) return false;
    /* Weights have a mean magnitude of 1, and so a mean square of about 1.6. */
    const vec exponent = vec_floor(_mm512_getexp_ps(vec_splat(squares * 1.25f / (float)k)) / 2);
    EACH_VECTOR(k, {
        const vec value = vec_load_n(x + at, lanes) * vec_load_n(factors + at, lanes);
        vec_store_n(out + at, vec_ldexp(value, -exponent), lanes);
    });
    const bool is_spread = sizes * sizes >= MIN_SPREAD * MIN_SPREAD * squares;
    out[k + ROW_SCALE] = exponent[0];
    out[k + ROW_TERM] = is_spread ? -vec_reduce_add(sum_pairs(GEMM_PAIRED_F32, out, k)) : NAN;
    return true;
}

static void scale_row(float *out, const float *x, int64_t k, const float *factors) {
    if (scale_usual_row(out, x, k, factors)) return;
    __m512i bits = {0}; /* which order magnitudes, and put NaN last */
    EACH_VECTOR(k, bits = _mm512_max_epu32(bits, (__m512i)vec_abs(vec_load_n(x + at, lanes))));
    const uint32_t largest = _mm512_reduce_max_epu32(bits);
    if (largest == 0) {
        memset(out, 0, (size_t)(k + ROW_TRAILER) * sizeof *out);
        out[k + ROW_SCALE] = EXPONENT_OF_ZERO;
        return;
    }
    const vec exponent = vec_splat((float)(largest >> FRACTION_BITS) - EXPONENT_BIAS);
    EACH_VECTOR(k, vec_store_n(out + at, vec_ldexp(vec_load_n(x + at, lanes), -exponent), lanes));
    if (scale_usual_row(out, out, k, factors))
        out[k + ROW_SCALE] += exponent[0];
    else
        scale_extreme_row(out, x, k, factors);
}

const paired_kernels avx512_paired = {find_factors, scale_columns, scale_row, column_terms,
                                      row_term};
