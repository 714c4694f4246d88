/* All the kernels, compiled over the vector layer of the level that includes this. */
#ifndef TENON_SIMD_ISA_KERNELS_TABLE_H
#define TENON_SIMD_ISA_KERNELS_TABLE_H

#include "backends/simd/isa/kernels/quantize.h"
#include "backends/simd/isa/kernels/maps.h"
#include "backends/simd/isa/kernels/masks.h"
#include "backends/simd/isa/kernels/move.h"
#include "backends/simd/isa/kernels/gemm.h"
#include "backends/simd/isa/kernels/random.h"
#include "backends/simd/isa/kernels/rows.h"
#include "backends/simd/isa/kernels/training.h"
#include "backends/simd/isa/kernels/window.h"
#include "backends/simd/isa/kernels/winograd.h"

#define MAP_ENTRY(name) map_##name,

#define COMMON_KERNELS                                                                             \
    .lanes = LANES, .strip = STORED_STRIP, .multiply[WORD_F32] = multiply_f32,                     \
    .multiply[WORD_I16] = multiply_i16, .dots = dots, .transpose = transpose,                      \
    .copy_rows = copy_rows, .map = {MAPS(MAP_ENTRY)},                                              \
    .window = {window_weighted, window_grouped,      window_sum,                                   \
               window_max,      window_sum_gradient, window_max_gradient},                         \
    .blend = blend_slices, .winograd_input = winograd_input, .winograd_output = winograd_output,   \
    .winograd_weights = winograd_weights, .survey = survey, .sum = sum_row, .squares = squares,    \
    .extremes = extremes, .fold_rows = fold_rows, .mask_scores = mask_scores,                      \
    .scale_finite = scale_finite, .exponentials = exponentials, .normalise = normalise,            \
    .find_above = find_above, .quantise = quantise, .dequantise = dequantise, .rescale = rescale,  \
    .narrow = narrow, .narrow_pair = narrow_pair, .add_bytes = add_bytes, .spin = spin,            \
    .hiding_mask = hiding_mask, .compare = compare, .choose = choose, .correlate = correlate,      \
    .adam = adam, .uniform = uniform

#endif
