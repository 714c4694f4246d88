/* Requantization: from an integer layer's i32 accumulators to its output, as bytes, f32 or i32. */
#ifndef TENON_SIMD_QUANT_REQUANTIZE_H
#define TENON_SIMD_QUANT_REQUANTIZE_H

#include "backends/simd/gemm/layer.h"

typedef struct requantization {
    tn_dtype dtype; /* i32 keeps the sums as they are */
    void *out;
    const float *residual;     /* to add before the activation, or NULL */
    int64_t out_stride;        /* the residual's too */
    const float *scale, *bias; /* [channels]; for bytes, already divided by the output's scale */
    int zero_point;
    float low, high;
    const uint8_t *addend; /* laid out as the output, for `sum`; or NULL */
    quantized_sum sum;
} requantization;

/* An activation's bounds, over the scale and within the quantized range less its zero point. */
static inline void quantize_bounds(const quant_params *params, float *low, float *high) {
    const float least = (float)(quant_min(params) - params->zero_point), greatest = least + 255;
    *low = fminf(fmaxf(*low / params->scale, least), greatest);
    *high = fminf(fmaxf(*high / params->scale, least), greatest);
}

/* Leaves `scale` and `bias` to the caller. */
static inline requantization requantization_of(const target *t, tn_dtype dtype,
                                               const quant_params *params, int64_t channels) {
    requantization q = {dtype, t->operand.data, early_residual(&t->epilogue, 0), channels,
                        .zero_point = params->zero_point};
    epilogue_bounds(&t->epilogue, &q.low, &q.high);
    if (is_byte(dtype)) quantize_bounds(params, &q.low, &q.high);
    return q;
}

/* Writes sums[m, n], whose rows lie NC apart, to the output at `offset`. `channel` is that of the
 * first column. */
static inline void requantize(const requantization *q, const float *sums, int m, int n,
                              int64_t offset, int64_t channel) {
    if (q->dtype == TN_I32) {
        simd.isa.copy_rows((float *)q->out + offset, q->out_stride, sums, NC, m, n, n);
        return;
    }
    simd.isa.requantize(
        &(requantize_tile){.m = m,
                           .n = n,
                           .zero_point = q->zero_point,
                           .sums = sums,
                           .scale = q->scale + channel,
                           .bias = q->bias + channel,
                           .residual = q->residual ? q->residual + offset : NULL,
                           .out = q->dtype == TN_F32 ? (float *)q->out + offset : NULL,
                           .bytes = q->dtype == TN_F32 ? NULL : (uint8_t *)q->out + offset,
                           .out_stride = q->out_stride,
                           .low = q->low,
                           .high = q->high,
                           .is_signed = q->dtype == TN_I8,
                           .addend = q->addend ? q->addend + offset : NULL,
                           .sum = &q->sum});
}

#endif
