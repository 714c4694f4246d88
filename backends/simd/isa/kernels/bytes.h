/* Kernels that stay on quantized bytes: windows, as in isa/bytes.h, and tables. */
#ifndef TENON_SIMD_ISA_KERNELS_BYTES_H
#define TENON_SIMD_ISA_KERNELS_BYTES_H

#include "backends/simd/isa/kernels/vector.h"

enum { BYTE_PIXELS = LANES == 16 ? 4 : 2 };

/* Only AVX-512 has masks that make these as quick for a part. */
INLINE vec load_block(const uint8_t *bytes, int count) {
    return LANES == 16 || count < VECTOR_BYTES ? vec_load_bytes(bytes, count) : vec_load(bytes);
}

INLINE void store_block(uint8_t *bytes, vec value, int count) {
    if (LANES == 16 || count < VECTOR_BYTES)
        vec_store_bytes(bytes, value, count);
    else
        vec_store(bytes, value);
}

INLINE void add_byte_tap(vec acc[4], vec x, const vec weights[4], gemm_type type) {
    UNROLL for (int j = 0; j < 4; j++) {
        const vec words = type == GEMM_I16 ? (vec)((uvec)x >> (j % 2 * 8) & 0xff00ff) : x;
        acc[j] = vec_dot_add(type, words, weights[j], acc[j]);
    }
}

INLINE vec requantize_block(const byte_window *w, const vec acc[4], const float *terms) {
    uvec bytes = {0};
    UNROLL for (int j = 0; j < 4; j++) {
        vec value = vec_fma(__builtin_convertvector((ivec)acc[j], vec),
                            vec_load(terms + (4 * BLOCK_SCALE + j) * LANES),
                            vec_load(terms + (4 * BLOCK_BIAS + j) * LANES));
        value = vec_clamp(value, vec_splat(w->low), vec_splat(w->high)) + ROUNDING_MAGIC;
        bytes |= (((uvec)value + (uint32_t)w->zero_point) & 0xff) << 8 * j;
    }
    return (vec)bytes;
}

INLINE vec larger_bytes(vec a, vec b) {
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
    const bytes is_less = (bytes)((bytes)a < (bytes)b);
    return (vec)((is_less & (bytes)b) | (~is_less & (bytes)a));
}

INLINE void filter_bytes(const byte_window *shared, gemm_type type, bool pools) {
    const byte_window w = *shared; /* a copy cannot be aliased by the stores */
    uint8_t padding[VECTOR_BYTES];
    memset(padding, w.padding, sizeof padding);
    const uvec flip = (uvec){0} + w.flip * 0x01010101U;
    const float *terms = pools ? NULL : w.weights + w.lines * w.taps * 4 * LANES;
    const int64_t pixel_step = w.stride * w.in_step;
    for (int64_t pixel = 0; pixel < w.pixels; pixel += BYTE_PIXELS) {
        vec acc[BYTE_PIXELS][4], weights[4];
        UNROLL for (int i = 0; i < 4 * BYTE_PIXELS; i++) {
            acc[i / 4][i % 4] =
                pools ? vec_zero() : vec_load(terms + (4 * BLOCK_START + i % 4) * LANES);
        }
        const float *weight = w.weights;
        for (int64_t line = 0; line < w.lines; line++) {
            const uint8_t *row = w.rows[line];
            const uint64_t end = row ? (uint64_t)(w.length * w.in_step) : 0;
            int64_t at = (w.first + pixel * w.stride) * w.in_step + w.channel;
            for (int64_t tap = 0; tap < w.taps; tap++, at += w.dilation * w.in_step) {
                UNROLL for (int j = 0; j < 4; j++) weights[j] =
                    pools ? vec_zero() : vec_load(weight + j * LANES);
                if (!pools) weight += 4 * LANES;
                UNROLL for (int p = 0; p < BYTE_PIXELS; p++) {
                    const uint64_t offset = (uint64_t)(at + p * pixel_step);
                    const uint8_t *in = offset < end ? row + offset : padding;
                    const vec x = (vec)((uvec)load_block(in, w.channels) ^ flip);
                    if (pools)
                        acc[p][0] = larger_bytes(acc[p][0], x);
                    else
                        add_byte_tap(acc[p], x, weights, type);
                }
            }
        }
        UNROLL for (int p = 0; p < BYTE_PIXELS; p++) {
            if (pixel + p >= w.pixels) break;
            store_block(w.out + (pixel + p) * w.out_step + w.channel,
                        pools ? (vec)((uvec)acc[p][0] ^ flip) : requantize_block(&w, acc[p], terms),
                        w.channels);
        }
    }
}

static void depthwise_bytes(const byte_window *w) {
    if (!w->weights)
        filter_bytes(w, GEMM_I16, true);
    else if (LANES >= 8 && w->type == GEMM_U8S8_VNNI)
        filter_bytes(w, GEMM_U8S8_VNNI, false);
    else
        filter_bytes(w, GEMM_I16, false);
}

static void look_up_bytes(uint8_t *out, const uint8_t *in, int64_t count, const uint8_t *table) {
    vec held[256 / VECTOR_BYTES];
    memcpy(held, table, sizeof held);
    for (int64_t at = 0; at < count; at += VECTOR_BYTES) {
        const int size = count - at < VECTOR_BYTES ? (int)(count - at) : VECTOR_BYTES;
        store_block(out + at, vec_look_up(held, load_block(in + at, size)), size);
    }
}

#endif
