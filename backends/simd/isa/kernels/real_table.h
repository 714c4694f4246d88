/* The kernels of f32 or f64, compiled over the vector layer of the level that includes this. */
#ifndef TENON_SIMD_ISA_KERNELS_REAL_TABLE_H
#define TENON_SIMD_ISA_KERNELS_REAL_TABLE_H

#include "backends/simd/isa/kernels/adam.h"
#include "backends/simd/isa/kernels/folds.h"
#include "backends/simd/isa/kernels/lines.h"
#include "backends/simd/isa/kernels/maps.h"
#include "backends/simd/isa/kernels/product.h"
#include "backends/simd/isa/kernels/random.h"
#include "backends/simd/isa/kernels/statistics.h"
#include "backends/simd/isa/kernels/unpool.h"

#define MAP_ENTRY(name) [MAP_##name] = map_##name,

const real_kernels BY_PRECISION(OF_LEVEL(f32), OF_LEVEL(f64)) = {
    .map = {BASIC_MAPS(MAP_ENTRY) TEST_MAPS(MAP_ENTRY) REAL_MAPS(MAP_ENTRY)},
    .fold_rows = {sum_rows, product_rows, max_rows, min_rows},
    .fold_columns = {sum_columns, product_columns, max_columns, min_columns},
    .sum_squares = sum_squares_of_lines,
    .exponentiate = exponentiate_lines,
    .scale = scale_lines,
    .product = {{reals_by_rows, integers_by_rows}, {reals_by_dots, integers_by_dots}},
    .adam = adam,
    .channel_sums = channel_sums,
    .channel_affine = channel_affine,
    .norm_gradient = norm_gradient,
    .unpool = unpool,
    .uniform = uniform,
    .normal = normal,
};

#endif
