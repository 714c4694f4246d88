/* The micro-kernels of linear algebra and signals, for f32 or for f64. isa.h's rules hold. */
#ifndef TENON_SIMD_ISA_NUMERICS_H
#define TENON_SIMD_ISA_NUMERICS_H

#include "backends/simd/isa/fourier.h"
#include "backends/simd/isa/matrices.h"

enum { DISTANCE_ROWS = 4 };

/* The norms of order 2, 1 and infinity. */
typedef enum distance_kind { DISTANCE_SQUARES, DISTANCE_SUM, DISTANCE_MAX } distance_kind;

/* out[rows, columns] gets the distance from each of points[rows, coordinates] to each of `others`,
 * which are packed in panels [coordinates, two vectors], the last filled with zeros. */
typedef struct distance_block {
    distance_kind kind;
    const void *points, *others;
    void *out;
    int64_t rows, columns, coordinates;
    int64_t row_stride, coordinate_stride, out_stride;
} distance_block;

typedef struct numeric_kernels {
    const fourier_kernels *fourier;
    const matrix_kernels *matrices; /* only for f64 */
    void (*distances)(const distance_block *d);
} numeric_kernels;

#endif
