/* Between f32 and narrower numbers: quantised bytes, and bf16. */
#ifndef TENON_SIMD_ISA_KERNELS_BYTES_H
#define TENON_SIMD_ISA_KERNELS_BYTES_H

#include "backends/simd/isa/kernels/vector.h"

/* Rounds to even, adds the zero point and stores. The sum must fit a byte of either kind. */
INLINE void put_bytes(uint8_t *out, vec value, int zero, int lanes) {
    const ivec whole = (ivec)((uvec)(value + 12582912.0f) + (uint32_t)zero);
    uint8_t spare[LANES];
    vec_narrow_bytes(lanes == LANES ? out : spare, whole);
    for (int i = 0; lanes < LANES && i < lanes; i++) out[i] = spare[i];
}

static void quantise(uint8_t *out, const float *x, int64_t count, const byte_code *code) {
    const int zero = code->zero;
    const vec scale = vec_all(code->scale);
    const vec low = vec_all((float)(lowest_byte(code) - zero)), high = low + 255.0f;
    EACH_VECTOR(count, {
        vec value = vec_get(x + at, lanes) / scale;
        put_bytes(out + at, vec_clamp(vec_if_nan(value, vec_zero(), value), low, high), zero,
                  lanes);
    });
}

/* Bytes less their zero point. */
INLINE vec get_bytes(const uint8_t *bytes, const byte_code *code, int lanes) {
    const int flip = -lowest_byte(code); /* makes them unsigned */
    uint8_t spare[LANES] = {0};
    for (int i = 0; lanes < LANES && i < lanes; i++) spare[i] = bytes[i];
    const ivec whole = vec_widen_bytes(lanes == LANES ? bytes : spare) ^ flip;
    return __builtin_convertvector(whole - (code->zero + flip), vec);
}

static void dequantise(float *out, const uint8_t *bytes, int64_t count, const byte_code *shared) {
    const byte_code code = *shared;
    EACH_VECTOR(count, vec_put(out + at, get_bytes(bytes + at, &code, lanes) * code.scale, lanes));
}

static void add_bytes(uint8_t *out, const uint8_t *a, const uint8_t *b, int64_t count,
                      const byte_code codes[3]) {
    const byte_code sum = codes[0], first = codes[1], second = codes[2];
    const vec a_scale = vec_all(first.scale / sum.scale),
              b_scale = vec_all(second.scale / sum.scale);
    const vec low = vec_all((float)(lowest_byte(&sum) - sum.zero)), high = low + 255.0f;
    EACH_VECTOR(count, {
        vec value = vec_fma(get_bytes(a + at, &first, lanes), a_scale,
                            get_bytes(b + at, &second, lanes) * b_scale);
        put_bytes(out + at, vec_clamp(value, low, high), sum.zero, lanes);
    });
}

INLINE void rescale_columns(const rescaling *r, int64_t at, int lanes, bool to_bytes) {
    const vec scale = vec_get(r->scale + at, lanes), bias = vec_get(r->bias + at, lanes);
    for (int row = 0; row < r->rows; row++) {
        const int64_t place = row * r->out_stride + at;
        vec value = __builtin_convertvector((ivec)vec_get(r->sums + row * PANEL + at, lanes), vec);
        value = vec_fma(value, scale, bias);
        if (!to_bytes && r->residual) value += vec_get(r->residual + place, lanes);
        value = vec_clamp(value, vec_all(r->low), vec_all(r->high));
        if (to_bytes)
            put_bytes(r->bytes + place, value, r->zero, lanes);
        else
            vec_put(r->out + place, value, lanes);
    }
}

static void rescale(const rescaling *shared) {
    const rescaling r = *shared; /* a copy cannot be aliased by the stores */
    if (r.bytes)
        EACH_VECTOR(r.columns, rescale_columns(&r, at, lanes, true));
    else
        EACH_VECTOR(r.columns, rescale_columns(&r, at, lanes, false));
}

/* The nearest bf16, in each word's low half. */
INLINE uvec vec_bf16(vec x) {
    const vec rounded = (vec)((uvec)x + 0x7fff + ((uvec)x >> 16 & 1));
    return (uvec)vec_if_nan(x, vec_all(NAN), rounded) >> 16;
}

static void narrow(uint16_t *out, const float *x, int64_t count) {
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    EACH_VECTOR(count, {
        const halves value = __builtin_convertvector(vec_bf16(vec_get(x + at, lanes)), halves);
        memcpy(out + at, &value, (size_t)lanes * sizeof *out);
    });
}

static void narrow_pair(float *out, const float *first, const float *second, int64_t count) {
    EACH_VECTOR(count, {
        uvec word = vec_bf16(vec_get(first + at, lanes)) | vec_bf16(vec_get(second + at, lanes))
                                                               << 16;
        vec_put(out + at, (vec)word, lanes);
    });
}

#endif
