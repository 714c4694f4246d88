/* All the kernels, compiled over the vector layer of the level that includes this. The level adds
 * its GEMM micro-kernels to the table itself. */
#ifndef TENON_SIMD_ISA_KERNELS_TABLE_H
#define TENON_SIMD_ISA_KERNELS_TABLE_H

#include "backends/simd/isa/kernels/bytes.h"
#include "backends/simd/isa/kernels/depthwise.h"
#include "backends/simd/isa/kernels/gemm.h"
#include "backends/simd/isa/kernels/move.h"
#include "backends/simd/isa/kernels/quantize.h"
#include "backends/simd/isa/kernels/recurrent.h"
#include "backends/simd/isa/kernels/rows.h"
#include "backends/simd/isa/kernels/scaled.h"
#include "backends/simd/isa/kernels/training.h"
#include "backends/simd/isa/kernels/window.h"
#include "backends/simd/isa/kernels/winograd.h"
#include "backends/simd/isa/kernels/winograd_line.h"

#define TRAINING_KERNELS                                                                           \
    .winograd_gradient = winograd_gradient, .winograd_taps = winograd_taps,                        \
                                                                                                   \
    .recurrent_forward = recurrent_forward, .recurrent_backward = recurrent_backward

#define COMMON_KERNELS                                                                             \
    .winograd_line_input = winograd_line_input, .winograd_line_output = winograd_line_output,      \
    .lanes = LANES, .nr = PACK_NR, .gemv = gemv, .transpose = transpose, .copy_rows = copy_rows,   \
    .f32 = &OF_LEVEL(f32), .f64 = &OF_LEVEL(f64), .typed = &OF_LEVEL(typed),                       \
    .map = OF_LEVEL(f32).map, .depthwise = depthwise, .scale_rows = scale_rows,                    \
    .scale_columns = scale_columns,                                                                \
    .numerics = {&OF_LEVEL(numerics_f32), &OF_LEVEL(numerics_f64)},                                \
    .window = {window_weighted, window_grouped,      window_sum,                                   \
               window_max,      window_sum_gradient, window_max_gradient},                         \
    .winograd_input = winograd_input, .winograd_output = winograd_output,                          \
    .winograd_weights = winograd_weights, .classify = classify, .sum = sum_row,                    \
    .sum_squares = sum_squares, .minmax = minmax, .mask_scores = mask_scores,                      \
    .scale_finite = scale_finite, .exp_sum = exp_sum, .normalize = normalize,                      \
    .quantize = quantize, .dequantize = dequantize, .requantize = requantize, .to_bf16 = to_bf16,  \
    .depthwise_bytes = depthwise_bytes, .look_up_bytes = look_up_bytes,                            \
    .to_bf16_pairs = to_bf16_pairs, .quantized_add = quantized_add, .peak_flops = peak_flops,      \
    .bool_to_mask = bool_to_mask, .weight_gradient = weight_gradient, TRAINING_KERNELS

#endif
