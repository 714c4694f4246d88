/* The dtypes that kernels compute in: their sizes, their map kernels, and casts between them. */
#ifndef TENON_SIMD_ELEMENTWISE_CONVERT_H
#define TENON_SIMD_ELEMENTWISE_CONVERT_H

#include "backends/simd/simd.h"

static inline bool is_half(tn_dtype dtype) { return dtype == TN_F16 || dtype == TN_BF16; }
static inline bool is_real(tn_dtype dtype) { return dtype == TN_F32 || dtype == TN_F64; }
static inline bool is_floating(tn_dtype dtype) { return is_half(dtype) || is_real(dtype); }

/* f32 for the two halves. */
static inline tn_dtype widened(tn_dtype dtype) { return is_half(dtype) ? TN_F32 : dtype; }

/* The base-2 logarithm of an element's bytes, for a dtype of whole bytes. */
static inline int size_shift(tn_dtype dtype) {
    static const uint8_t shifts[TN_U2 + 1] = {
        [TN_I16] = 1, [TN_U16] = 1, [TN_F16] = 1, [TN_BF16] = 1, [TN_I32] = 2,
        [TN_U32] = 2, [TN_F32] = 2, [TN_I64] = 3, [TN_U64] = 3,  [TN_F64] = 3};
    return shifts[dtype];
}

/* The address `offset` elements after `data`. */
static inline void *element_at(const void *data, tn_dtype dtype, int64_t offset) {
    return (char *)data + offset * (1 << size_shift(dtype));
}

static inline const real_kernels *real_kernels_for(tn_dtype dtype) {
    return dtype == TN_F64 ? simd.isa.f64 : simd.isa.f32;
}

/* NULL where the dtype has none. */
static inline map_kernel *map_for(tn_dtype dtype, map_kind kind) {
    if (is_real(dtype)) return real_kernels_for(dtype)->map[kind];
    return (int)kind < FIRST_REAL_MAP ? simd.isa.typed->map[dtype][kind] : NULL;
}

/* The first step from one dtype towards another, which leaves `*reached`. NULL if the bits stay. */
map_kernel *cast_step(tn_dtype from, tn_dtype to, tn_dtype *reached);

/* tn_convert in vectors, on this thread. `out` is aligned to its element. */
void convert_elements(void *out, tn_dtype out_dtype, const void *in, tn_dtype in_dtype,
                      int64_t count);

#endif
