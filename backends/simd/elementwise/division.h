/* Division of 64-bit integers, for which no level has a vector instruction. */
#ifndef TENON_SIMD_ELEMENTWISE_DIVISION_H
#define TENON_SIMD_ELEMENTWISE_DIVISION_H

#include "backends/simd/elementwise/convert.h"

/* A map_kernel whose p is the dtype, i64 or u64, and whose q is the map_kind that gives the same
 * on floats: div for a truncated quotient, floor_divide, fmod or remainder. A divisor of 0 gives
 * any value. */
void divide_long(void *out, const void *a, const void *b, int64_t count, double p, double q);

#endif
