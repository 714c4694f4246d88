/* The contract of the depthwise micro-kernel, which filters one row of channels-last pixels. */
#ifndef TENON_SIMD_ISA_DEPTHWISE_H
#define TENON_SIMD_ISA_DEPTHWISE_H

#include <stdint.h>

/* out[p, c] = clamp(bias[c] + the sum over lines l and taps t of weight * input), where
 *
 *     weight = weights[weight_offsets[l] + t * channels + c]
 *     input  = in[offsets[l] + x * in_step + c],   x = first + p * stride + t
 *
 * A line is a tap along z and y. Where x is outside [0, length), the tap is left out. */
typedef struct depthwise_line {
    int64_t pixels, channels, lines, taps;
    int stride; /* 1 or 2 */
    int64_t first, length, in_step, out_step;
    const int64_t *offsets, *weight_offsets; /* [lines] */
    const float *in, *weights;
    const float *bias; /* or NULL */
    float *out;
    float low, high;
} depthwise_line;

#endif
