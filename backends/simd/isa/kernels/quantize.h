/* Quantization, dequantization and requantization of bytes, and rounding to bf16. */
#ifndef TENON_SIMD_ISA_KERNELS_QUANTIZE_H
#define TENON_SIMD_ISA_KERNELS_QUANTIZE_H

#include "backends/simd/isa/kernels/vector.h"

/* Rounds to even, adds the zero point and stores. The sum must fit a byte of either kind. */
INLINE void store_quantized(uint8_t *out, vec value, int zero_point, int lanes) {
    const ivec integers = (ivec)((uvec)(value + ROUNDING_MAGIC) + (uint32_t)zero_point);
    uint8_t tail[LANES];
    vec_narrow_bytes(lanes == LANES ? out : tail, integers);
    for (int i = 0; lanes < LANES && i < lanes; i++) out[i] = tail[i];
}

static void quantize(uint8_t *out, const float *x, int64_t count, const quant_params *params) {
    const int zero_point = params->zero_point;
    const vec scale = vec_splat(params->scale);
    const vec low = vec_splat((float)(quant_min(params) - zero_point)), high = low + 255.0f;
    EACH_VECTOR(count, {
        vec value = vec_load_n(x + at, lanes) / scale;
        value = vec_if_nan(value, vec_zero(), value);
        store_quantized(out + at, vec_clamp(value, low, high), zero_point, lanes);
    });
}

/* Loads bytes and subtracts their zero point. */
INLINE vec load_quantized(const uint8_t *bytes, const quant_params *params, int lanes) {
    const int flip = -quant_min(params); /* makes them unsigned */
    uint8_t tail[LANES] = {0};
    for (int i = 0; lanes < LANES && i < lanes; i++) tail[i] = bytes[i];
    const ivec integers = vec_widen_bytes(lanes == LANES ? bytes : tail) ^ flip;
    return __builtin_convertvector(integers - (params->zero_point + flip), vec);
}

static void dequantize(float *out, const uint8_t *bytes, int64_t count,
                       const quant_params *shared) {
    const quant_params params = *shared;
    EACH_VECTOR(
        count,
        vec_store_n(out + at, load_quantized(bytes + at, &params, lanes) * params.scale, lanes));
}

static void quantized_add(uint8_t *out, const uint8_t *a, const uint8_t *b, int64_t count,
                          const quant_params params[3]) {
    const quant_params sum = params[0], first = params[1], second = params[2];
    const vec a_scale = vec_splat(first.scale / sum.scale),
              b_scale = vec_splat(second.scale / sum.scale);
    const vec low = vec_splat((float)(quant_min(&sum) - sum.zero_point)), high = low + 255.0f;
    EACH_VECTOR(count, {
        vec value = vec_fma(load_quantized(a + at, &first, lanes), a_scale,
                            load_quantized(b + at, &second, lanes) * b_scale);
        store_quantized(out + at, vec_clamp(value, low, high), sum.zero_point, lanes);
    });
}

/* One vector of a row, before its last rounding. */
INLINE vec requantized(const requantize_tile *r, const quantized_sum *sum, int row, int64_t at,
                       int lanes, vec scale, vec bias, bool to_bytes) {
    const int64_t offset = row * r->out_stride + at;
    vec value = __builtin_convertvector((ivec)vec_load_n(r->sums + row * NC + at, lanes), vec);
    value = vec_fma(value, scale, bias);
    if (!to_bytes && r->residual) value += vec_load_n(r->residual + offset, lanes);
    value = vec_clamp(value, vec_splat(r->low), vec_splat(r->high));
    if (!to_bytes || !r->addend) return value;
    const vec addend = load_quantized(r->addend + offset, &sum->addend, lanes) * sum->addend.scale;
    value = vec_fma(vec_round(value), vec_splat(sum->scale), addend);
    return vec_clamp(value, vec_splat(sum->low), vec_splat(sum->high));
}

INLINE void requantize_columns(const requantize_tile *r, const quantized_sum *sum, int64_t first,
                               int lanes, bool to_bytes) {
    const vec scale = vec_load_n(r->scale + first, lanes),
              bias = vec_load_n(r->bias + first, lanes);
    for (int row = 0; row < r->m; row++) {
        const int64_t offset = row * r->out_stride + first;
        const vec value = requantized(r, sum, row, first, lanes, scale, bias, to_bytes);
        if (to_bytes)
            store_quantized(r->bytes + offset, value, r->zero_point, lanes);
        else
            vec_store_n(r->out + offset, value, lanes);
    }
}

/* Four vectors of each row become one of bytes. `flip` makes signed ones unsigned meanwhile. */
INLINE void requantize_fours(const requantize_tile *r, const quantized_sum *sum, int64_t first) {
    const uint32_t flip = r->is_signed ? 128 : 0;
    const uvec shift = (uvec)vec_splat(ROUNDING_MAGIC) - ((uint32_t)r->zero_point + flip);
    vec scale[4], bias[4];
    UNROLL for (int i = 0; i < 4; i++) {
        scale[i] = vec_load(r->scale + first + i * LANES);
        bias[i] = vec_load(r->bias + first + i * LANES);
    }
    for (int row = 0; row < r->m; row++) {
        ivec integers[4];
        UNROLL for (int i = 0; i < 4; i++) {
            const vec value =
                requantized(r, sum, row, first + i * LANES, LANES, scale[i], bias[i], true);
            integers[i] = (ivec)((uvec)(value + ROUNDING_MAGIC) - shift);
        }
        const uvec bytes = (uvec)vec_narrow_four(integers) ^ flip * 0x01010101;
        vec_store(r->bytes + row * r->out_stride + first, (vec)bytes);
    }
}

static void requantize(const requantize_tile *shared) {
    const requantize_tile r = *shared; /* a copy cannot be aliased by the stores */
    const quantized_sum sum = r.addend ? *r.sum : (quantized_sum){0};
    if (!r.bytes) {
        EACH_VECTOR(r.n, requantize_columns(&r, &sum, at, lanes, false));
        return;
    }
    int64_t done = 0;
    for (; LANES >= 8 && done + 4 * LANES <= r.n; done += 4 * LANES)
        requantize_fours(&r, &sum, done);
    EACH_VECTOR(r.n - done, requantize_columns(&r, &sum, done + at, lanes, true));
}

/* The nearest bf16, in each word's low half. */
INLINE uvec vec_round_to_bf16(vec x) {
    const vec rounded = (vec)((uvec)x + 0x7fff + ((uvec)x >> 16 & 1));
    return (uvec)vec_if_nan(x, vec_splat(NAN), rounded) >> 16;
}

static void to_bf16(uint16_t *out, const float *x, int64_t count) {
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    EACH_VECTOR(count, {
        const halves value =
            __builtin_convertvector(vec_round_to_bf16(vec_load_n(x + at, lanes)), halves);
        memcpy(out + at, &value, (size_t)lanes * sizeof *out);
    });
}

static void to_bf16_pairs(float *out, const float *first, const float *second, int64_t count) {
    EACH_VECTOR(count, {
        uvec word = vec_round_to_bf16(vec_load_n(first + at, lanes)) |
                    vec_round_to_bf16(vec_load_n(second + at, lanes)) << 16;
        vec_store_n(out + at, (vec)word, lanes);
    });
}

#endif
