/* Floating-point formats narrower than f32, described by their fields. */
#ifndef TENON_CORE_TENSOR_MINIFLOAT_H
#define TENON_CORE_TENSOR_MINIFLOAT_H

#include <tenon/dtype.h>

/* For the 8-bit floats and f4. Encoding rounds to nearest even and saturates; e8m0,
 * which holds only powers of two, rounds up. */
float minifloat_decode(tn_dtype dtype, unsigned bits);
unsigned minifloat_encode(tn_dtype dtype, double value);

#endif
