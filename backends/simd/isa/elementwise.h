/* The micro-kernels that exist for each dtype: maps, casts and folds. isa.h's rules hold. */
#ifndef TENON_SIMD_ISA_ELEMENTWISE_H
#define TENON_SIMD_ISA_ELEMENTWISE_H

#include "backends/simd/isa/product.h"
#include "backends/simd/isa/training.h"

#include <stdbool.h>
#include <stdint.h>
#include <tenon/dtype.h>

/* Elementwise functions of a, or of a and b, with parameters p and q. One without a comment is the
 * operator of that name. Any dtype may have these: */
#define BASIC_MAPS(X)                                                                              \
    X(copy)                                                                                        \
    X(add)                                                                                         \
    X(sub)                                                                                         \
    X(mul)                                                                                         \
    X(div)                                                                                         \
    X(maximum)                                                                                     \
    X(minimum)                                                                                     \
    X(neg)                                                                                         \
    X(abs)                                                                                         \
    X(pow)                                                                                         \
    X(clamp)         /* to [p, q] */                                                               \
    X(relu_backward) /* a, but 0 where b is at most 0 */

/* These give bools. */
#define TEST_MAPS(X)                                                                               \
    X(eq)                                                                                          \
    X(ne)                                                                                          \
    X(lt)                                                                                          \
    X(le)                                                                                          \
    X(isinf)                                                                                       \
    X(matches) /* a equals b, or is NaN */

/* Only integers and bools have these. */
#define BIT_MAPS(X)                                                                                \
    X(bitwise_and)                                                                                 \
    X(bitwise_or)                                                                                  \
    X(bitwise_xor)                                                                                 \
    X(bitwise_not)                                                                                 \
    X(bitwise_left_shift)                                                                          \
    X(bitwise_right_shift)

/* Only f32 and f64 have these. */
#define REAL_MAPS(X)                                                                               \
    X(affine) /* a * p + q */                                                                      \
    X(square)                                                                                      \
    X(cube)                                                                                        \
    X(root) /* pow(a, 0.5), which differs from sqrt at -0 and at minus infinity */                 \
    X(sqrt)                                                                                        \
    X(rsqrt)                                                                                       \
    X(reciprocal)                                                                                  \
    X(nan_to_zero)                                                                                 \
    X(sign)                                                                                        \
    X(floor)                                                                                       \
    X(ceil)                                                                                        \
    X(trunc)                                                                                       \
    X(round)                                                                                       \
    X(fmod)                                                                                        \
    X(remainder)                                                                                   \
    X(floor_divide)                                                                                \
    X(exp)                                                                                         \
    X(expm1)                                                                                       \
    X(log)                                                                                         \
    X(log1p)                                                                                       \
    X(log2)                                                                                        \
    X(log10)                                                                                       \
    X(sin)                                                                                         \
    X(cos)                                                                                         \
    X(tan)                                                                                         \
    X(asin)                                                                                        \
    X(acos)                                                                                        \
    X(atan)                                                                                        \
    X(atan2)                                                                                       \
    X(sinh)                                                                                        \
    X(cosh)                                                                                        \
    X(tanh)                                                                                        \
    X(asinh)                                                                                       \
    X(acosh)                                                                                       \
    X(atanh)                                                                                       \
    X(erf)                                                                                         \
    X(sigmoid)                                                                                     \
    X(silu)                                                                                        \
    X(gelu)                                                                                        \
    X(gelu_tanh)                                                                                   \
    X(mish)                                                                                        \
    X(hardswish)                                                                                   \
    X(hardsigmoid)                                                                                 \
    X(leaky_relu) /* with the slope p */                                                           \
    X(elu)        /* with alpha p and input_scale q */                                             \
    X(softplus)   /* with beta p and the threshold q */

#define MAP_NAME(name) MAP_##name,
typedef enum map_kind {
    BASIC_MAPS(MAP_NAME) TEST_MAPS(MAP_NAME) BIT_MAPS(MAP_NAME) REAL_MAPS(MAP_NAME) MAP_KINDS
} map_kind;
#undef MAP_NAME

enum { FIRST_REAL_MAP = MAP_affine };

static inline bool map_gives_bools(map_kind kind) { return kind >= MAP_eq && kind <= MAP_matches; }

/* `out` may be `a` or `b` if its elements are as large. A function of one operand does not read
 * `b`. */
typedef void map_kernel(void *out, const void *a, const void *b, int64_t count, double p, double q);

/* The casts that have a map_kernel, as X(from, to); the others take two or three of these. Where
 * the sign of an integer makes no difference, the unsigned dtype stands for both. */
/* clang-format off */
#define CASTS(X)                                                                                   \
    X(I8, U16) X(I8, U32) X(I8, U64) X(I16, U32) X(I16, U64) X(I32, U64)                           \
    X(U8, U16) X(U8, U32) X(U8, U64) X(U16, U32) X(U16, U64) X(U32, U64)                           \
    X(U16, U8) X(U32, U8) X(U32, U16) X(U64, U8) X(U64, U16) X(U64, U32)                           \
    X(U8, BOOL) X(U16, BOOL) X(U32, BOOL) X(U64, BOOL) X(F32, BOOL) X(F64, BOOL)                   \
    X(U8, F32) X(I32, F32) X(U32, F32) X(I64, F32) X(U64, F32) X(F64, F32)                         \
    X(I32, F64) X(U32, F64) X(I64, F64) X(U64, F64) X(F32, F64) X(F32, I32)                        \
    X(F32, I64) X(F64, I32) X(F64, I64) X(F64, U64) X(F16, F32) X(BF16, F32)                       \
    X(F32, F16) X(F32, BF16)
/* clang-format on */

#define CAST_NAME(from, to) CAST_##from##_##to,
typedef enum cast_kind { CAST_NONE, CASTS(CAST_NAME) CAST_KINDS } cast_kind;
#undef CAST_NAME

/* In the last two, a NaN wins. */
typedef enum fold_kind { FOLD_SUM, FOLD_PRODUCT, FOLD_MAX, FOLD_MIN, FOLD_KINDS } fold_kind;

/* Folds x[rows, columns], whose rows lie `stride` apart, into what `totals` holds already: one
 * total for each row, or one for each column. */
typedef void fold_kernel(void *totals, const void *x, int64_t stride, int64_t rows,
                         int64_t columns);

/* Exponentials that are to be summed are scaled by 2 to this power, so that a softmax's small terms
 * are not subnormal, which is slow on some CPUs. */
enum { EXPONENTIAL_LIFT = 40 };

/* A pass over the lines of in[rows, columns]. `out` may be `in`. */
typedef struct line_pass {
    const void *in;
    void *out;
    int64_t in_stride, out_stride, rows, columns;
    const void *centres, *scales, *shifts; /* [rows]; NULL changes nothing */
    const void *weight, *bias;             /* [columns]; likewise */
    int64_t weight_stride, bias_stride;    /* 0, unless each row has its own */
    void *totals, *ties;                   /* [rows], which are added to */
} line_pass;

typedef void line_kernel(const line_pass *p);

/* The kernels of f32, or of f64. */
typedef struct real_kernels {
    map_kernel *map[MAP_KINDS];
    product_kernels product;
    void (*adam)(const adam_update *u, const void *const in[4], void *const out[3], int64_t count);
    void (*channel_sums)(const channel_block *b);
    void (*channel_affine)(const channel_block *b);
    void (*norm_gradient)(const norm_gradient_rows *n);

    /* The gradient of a max pool of 2 x 2 with a stride of 2, for `rows` rows of `width` windows.
     * The rows of `x` and of `of_x` lie their strides apart, and those of `g` have no gaps. `of_x`
     * may be `x`. */
    void (*unpool)(void *of_x, int64_t of_x_stride, const void *x, int64_t x_stride, const void *g,
                   int64_t rows, int64_t width);

    fold_kernel *fold_rows[FOLD_KINDS], *fold_columns[FOLD_KINDS];

    /* totals += the sum of (in - centres)^2 or, with a weight, of (in - centres) * weight. */
    line_kernel *sum_squares;

    /* out = exp(in - centres) * 2^EXPONENTIAL_LIFT, where nothing exceeds its centre, and totals +=
     * their sum. Without `out`, those equal to their centre are counted in `ties` instead. */
    line_kernel *exponentiate;

    /* out = ((in - centres) * scales + shifts) * weight + bias. */
    line_kernel *scale;

    /* What the operators rand, with so many significand bits, and randn give for this seed, from
     * this value of its counter on. */
    void (*uniform)(void *out, int64_t count, uint64_t seed, uint64_t counter, int bits);
    void (*normal)(void *out, int64_t count, uint64_t seed, uint64_t counter);
} real_kernels;

/* The kernels of the other dtypes. NULL stands for what is computed in a wider dtype. */
typedef struct typed_kernels {
    map_kernel *map[TN_BF16 + 1][FIRST_REAL_MAP];
    fold_kernel *fold_rows[TN_U64 + 1][FOLD_KINDS];
    map_kernel *cast[CAST_KINDS];

    /* For elements of 1, 2, 4 and 8 bytes: out = flags ? yes : no. */
    void (*select[4])(void *out, const uint8_t *flags, const void *yes, const void *no,
                      int64_t count);

    /* Likewise: fills each row of out[rows, columns] with in[row * stride]. It writes whole
     * vectors, so `out`, which is aligned to its element, needs 64 bytes to spare. */
    void (*spread[4])(void *out, const void *in, int64_t stride, int64_t rows, int64_t columns);

    /* Likewise: out[rows, columns] = every second element of rows that lie `stride` apart. */
    void (*thin[4])(void *out, const void *in, int64_t stride, int64_t rows, int64_t columns);

    /* Likewise: out[i] = last[-i], for a `count` that fills 64 bytes. */
    void (*reverse[4])(void *out, const void *last, int64_t count);

    /* Likewise, in bytes: out[rows, columns] = rows that lie `stride` apart. These two may read
     * what lies between the elements. */
    void (*pack_rows)(void *out, const void *in, int64_t stride, int64_t rows, int64_t columns);

    /* Adds each row of f32 x[rows, columns] in turn to the totals, which it rounds into that row of
     * `out`. `out` may be `x`, and `totals` has room for whole vectors of f32. */
    void (*running_sums)(float *out, int64_t out_stride, const float *x, int64_t stride,
                         double *totals, int64_t rows, int64_t columns);

    /* The word `a` of the operator random_key, for this seed, from this value of its counter on. */
    void (*random_words)(uint64_t *out, int64_t count, uint64_t seed, uint64_t counter);
} typed_kernels;

#endif
