/* The kernels of isa/numerics.h, compiled over the vector layer of the level that includes this. */
#ifndef TENON_SIMD_ISA_KERNELS_NUMERIC_TABLE_H
#define TENON_SIMD_ISA_KERNELS_NUMERIC_TABLE_H

#include "backends/simd/isa/kernels/distances.h"
#include "backends/simd/isa/kernels/fourier.h"

#if REAL_BYTES == 4
const numeric_kernels OF_LEVEL(numerics_f32) = {&fourier, NULL, distances};
#else
#include "backends/simd/isa/kernels/matrices.h"

const numeric_kernels OF_LEVEL(numerics_f64) = {&fourier, &small_matrices, distances};
#endif

#endif
