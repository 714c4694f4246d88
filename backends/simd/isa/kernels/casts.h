/* The cast kernels, which convert as tn_convert does. Those of f16 and bf16 are in halves.h. */
#ifndef TENON_SIMD_ISA_KERNELS_CASTS_H
#define TENON_SIMD_ISA_KERNELS_CASTS_H

#include "backends/simd/isa/kernels/loop.h"

typedef int8_t I8;
typedef int16_t I16;
typedef int32_t I32;
typedef int64_t I64;
typedef uint8_t U8;
typedef uint16_t U16;
typedef uint32_t U32;
typedef uint64_t U64;
typedef float F32;
typedef double F64;

#define DEFINE_CAST(from, to) DEFINE_LOOP(cast_##from##_##to, to, from, 1, a)
#define DEFINE_TRUTH(from) DEFINE_LOOP(cast_##from##_BOOL, U8, from, 1, a != 0)

/* NaN, and what is out of range, give the lowest integer. */
#define DEFINE_TRUNCATION(from, to, size, limit)                                                   \
    DEFINE_LOOP(cast_##from##_##to, to, from, 1, size(a) < (limit) ? a : -(limit))

/* Steps of small numbers go by way of i32, since few levels convert vectors to i64. A lane of all
 * ones is NaN, and so not at most 0. */
#define DEFINE_LONG_TRUNCATION(from, size)                                                         \
    DEFINE_STEPS(cast_##from##_I64, I64, from, 1, {                                                \
        typedef from lanes __attribute__((vector_size(VECTOR_BYTES)));                             \
        const lanes x = (lanes)vec_load(first + at);                                               \
        const vec is_small = (vec)((x < 0x1p31f) & (x > -0x1p31f));                                \
        if (vec_all_at_most((vec) ~(ivec)is_small, vec_zero())) {                                  \
            INDEPENDENT for (int i = 0; i < STEP; i++) out[at + i] = (I32)first[at + i];           \
            continue;                                                                              \
        }                                                                                          \
        INDEPENDENT for (int i = 0; i < STEP; i++) {                                               \
            const from a = first[at + i];                                                          \
            out[at + i] = (I64)(size(a) < 0x1p63f ? a : -0x1p63f);                                 \
        }                                                                                          \
    })

DEFINE_CAST(I8, U16)
DEFINE_CAST(I8, U32)
DEFINE_CAST(I8, U64)
DEFINE_CAST(I16, U32)
DEFINE_CAST(I16, U64)
DEFINE_CAST(I32, U64)
DEFINE_CAST(U8, U16)
DEFINE_CAST(U8, U32)
DEFINE_CAST(U8, U64)
DEFINE_CAST(U16, U32)
DEFINE_CAST(U16, U64)
DEFINE_CAST(U32, U64)
DEFINE_CAST(U16, U8)
DEFINE_CAST(U32, U8)
DEFINE_CAST(U32, U16)
DEFINE_CAST(U64, U8)
DEFINE_CAST(U64, U16)
DEFINE_CAST(U64, U32)
DEFINE_CAST(U8, F32)
DEFINE_CAST(I32, F32)
DEFINE_CAST(U32, F32)
DEFINE_CAST(I64, F32)
DEFINE_CAST(U64, F32)
DEFINE_CAST(F64, F32)
DEFINE_CAST(I32, F64)
DEFINE_CAST(U32, F64)
DEFINE_CAST(I64, F64)
DEFINE_CAST(U64, F64)
DEFINE_CAST(F32, F64)
DEFINE_TRUTH(U8)
DEFINE_TRUTH(U16)
DEFINE_TRUTH(U32)
DEFINE_TRUTH(U64)
DEFINE_TRUTH(F32)
DEFINE_TRUTH(F64)
DEFINE_TRUNCATION(F32, I32, fabsf, 0x1p31f)
DEFINE_LONG_TRUNCATION(F32, fabsf)
DEFINE_TRUNCATION(F64, I32, fabs, 0x1p31)
DEFINE_LONG_TRUNCATION(F64, fabs)
DEFINE_LOOP(cast_F64_U64, U64, F64, 1,
            a >= 0x1p63 ? (U64)(a < 0x1p64 ? a : 0) : (U64)(I64)(a > -0x1p63 ? a : -0x1p63))

#endif
