/* The kernels of block_ukernel.h that work on floats, and the table of all. */
#ifndef TENON_SIMD_ISA_KERNELS_BLOCK_FLOATS_H
#define TENON_SIMD_ISA_KERNELS_BLOCK_FLOATS_H

#include "backends/simd/isa/kernels/block_integers.h"

/* Step `k` of the sums. A word of two bf16 takes two passes, unless an instruction does both. */
INLINE void float_step(float_layout layout, int rows, vec sums[][NR_VECTORS], const float *a,
                       int64_t lda, const char *b) {
    const int passes = layout == FLOATS_BF16 ? 2 : 1;
    UNROLL for (int pass = 0; pass < passes; pass++) {
        vec columns[NR_VECTORS];
        UNROLL for (int v = 0; v < NR_VECTORS; v++) {
            columns[v] = layout == FLOATS_F16 ? vec_load_f16(b + v * VECTOR_BYTES / 2)
                                              : vec_load(b + v * VECTOR_BYTES);
            if (layout == FLOATS_BF16)
                columns[v] = (vec)(pass ? (uvec)columns[v] & 0xffff0000 : (uvec)columns[v] << 16);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            const vec x = vec_splat(a[r * lda + pass]);
            UNROLL for (int v = 0; v < NR_VECTORS; v++) sums[r][v] = vec_dot_add(
                layout == FLOATS_BF16_INPUT ? GEMM_BF16 : GEMM_F32, x, columns[v], sums[r][v]);
        }
    }
}

INLINE void float_rows(float_layout layout, int rows, const float_product *p, int64_t first) {
    const int64_t lda = p->lda, ldb = p->ldb;
    const float *a = p->a + first * lda;
    const char *b = p->b;
    float *c = p->c + first * p->ldc;
    const int64_t ahead = first ? 0 : p->ahead;
    const bool streams = p->streams;
    vec sums[MAX_BLOCK_ROWS][NR_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < NR_VECTORS; v++) sums[r][v] =
            p->accumulates ? vec_load(c + r * p->ldc + v * LANES) : vec_zero();
    }
    for (int64_t k = p->k; k > 0; k--, b += ldb, a += layout == FLOATS_BF16 ? 2 : 1) {
        prefetch_bytes(b, ahead, NR_VECTORS * VECTOR_BYTES / (layout == FLOATS_F16 ? 2 : 1),
                       streams);
        float_step(layout, rows, sums, a, lda, b);
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < NR_VECTORS; v++)
            vec_store(c + r * p->ldc + v * LANES, sums[r][v]);
    }
}

INLINE void float_product_as(float_layout layout, const float_product *p) {
    int64_t done = 0;
    for (; p->m - done >= MAX_BLOCK_ROWS; done += MAX_BLOCK_ROWS)
        float_rows(layout, MAX_BLOCK_ROWS, p, done);
    if (p->m - done >= 3) {
        float_rows(layout, 3, p, done);
        done += 3;
    }
    for (; done < p->m; done++) float_rows(layout, 1, p, done);
}

static void product_f32(const float_product *p) { float_product_as(FLOATS_F32, p); }
static void product_f16(const float_product *p) { float_product_as(FLOATS_F16, p); }
static void product_bf16(const float_product *p) { float_product_as(FLOATS_BF16, p); }

static void finish_rows(const block_result *given) {
    const block_result r = *given;
    for (int row = 0; row < r.m; row++) {
        const float *sums = r.sums + row * r.limbs * SUMS_STRIDE;
        EACH_VECTOR(r.n, {
            vec value = vec_load(sums + at);
            if (r.limbs > 1)
                value += vec_load(sums + SUMS_STRIDE + at) + vec_load(sums + 2 * SUMS_STRIDE + at);
            if (r.bias) value += vec_load_n(r.bias + at, lanes);
            if (r.residual) value += vec_load_n(r.residual + row * r.stride + at, lanes);
            vec_store_n(r.out + row * r.stride + at, value, lanes);
        });
    }
}

static void to_f16(uint16_t *out, int64_t step, const float *x, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) {
        const int lanes = lanes_of(count - at);
        const bool is_direct = step == 1 && lanes == LANES;
        uint16_t halves[LANES];
        vec_store_f16(is_direct ? out + at : halves, vec_load_part(x + at, lanes));
        for (int i = 0; !is_direct && i < lanes; i++) out[(at + i) * step] = halves[i];
    }
}

static void rotate(float *out, const float *x, const float *cos, const float *sin, int64_t pairs,
                   bool interleaved) {
    static const int32_t counting[MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    const ivec lane = (ivec)vec_load(counting);
    if (interleaved) {
        EACH_VECTOR(2 * pairs, {
            const vec own = vec_load_n(x + at, lanes);
            const vec other = (vec)((uvec)vec_permute(own, lane ^ 1) ^ (uvec)~lane << 31);
            const vec c = vec_permute(vec_load_part(cos + at / 2, lanes / 2), lane >> 1);
            const vec s = vec_permute(vec_load_part(sin + at / 2, lanes / 2), lane >> 1);
            vec_store_n(out + at, vec_fma(other, s, own * c), lanes);
        });
        return;
    }
    EACH_VECTOR(pairs, {
        const vec a = vec_load_n(x + at, lanes), b = vec_load_n(x + pairs + at, lanes);
        const vec c = vec_load_n(cos + at, lanes), s = vec_load_n(sin + at, lanes);
        vec_store_n(out + at, vec_fma(-b, s, a * c), lanes);
        vec_store_n(out + pairs + at, vec_fma(a, s, b * c), lanes);
    });
}

#define COMMON_BLOCK_KERNELS                                                                       \
    .lanes = LANES, .rows = BLOCK_ROWS, .float_strip = NR_VECTORS * LANES, .expand = expand,       \
    .quantize = quantize_tiles, .floats[FLOATS_F32] = product_f32,                                 \
    .floats[FLOATS_F16] = product_f16, .floats[FLOATS_BF16] = product_bf16, .finish = finish_rows, \
    .to_f16 = to_f16, .rotate = rotate

#endif
