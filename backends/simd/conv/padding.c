/* Weights that are not finite, over the padding. Padding is zeros, and 0 times such a weight is
 * NaN. The algorithms that skip the padding miss that, so this puts it in afterwards. */
#include "backends/simd/conv/image.h"

static bool tap_is_finite(const tn_operand *weight, const geometry *g, int64_t filter,
                          const int64_t tap[3]) {
    const float *first = (const float *)weight->data + filter * weight->strides[0];
    for (int d = 3 - g->rank; d < 3; d++) first += tap[d] * stride_at(weight, d - 3);
    for (int64_t c = 0; c < weight->shape.size[1]; c++) {
        if (!isfinite(read_float(first + c * weight->strides[1]))) return false;
    }
    return true;
}

static bool tap_is_in_padding(const geometry *g, int64_t pixel, const int64_t tap[3]) {
    for (int d = 2; d >= 0; pixel /= g->out[d--]) {
        const int64_t at = pixel % g->out[d] * g->stride[d] + tap[d] * g->dilation[d] - g->begin[d];
        if (at < 0 || at >= g->in[d]) return true;
    }
    return false;
}

void propagate_padding_nans(float *out, const geometry *g, const tn_operand *weight) {
    const int64_t filters = weight->shape.size[0];
    const int64_t pixels = g->batch * g->out[0] * g->out[1] * g->out[2];
    for (int64_t t = 0; t < g->taps; t++) {
        const int64_t tap[3] = {t / g->kernel[2] / g->kernel[1], t / g->kernel[2] % g->kernel[1],
                                t % g->kernel[2]};
        for (int64_t filter = 0; filter < filters; filter++) {
            if (tap_is_finite(weight, g, filter, tap)) continue;
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                if (tap_is_in_padding(g, pixel, tap)) out[pixel * filters + filter] = NAN;
            }
        }
    }
}
