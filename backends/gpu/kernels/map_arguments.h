/* The arguments of the elementwise kernels, and the steps that they are made of. Both the host and
 * the kernels read this file.
 *
 * A kernel's operands are its outputs and then its inputs. The first seven are its buffers, and the
 * rest its further buffers. */
#ifndef TENON_GPU_KERNELS_MAP_ARGUMENTS_H
#define TENON_GPU_KERNELS_MAP_ARGUMENTS_H

#include "backends/gpu/kernels/arguments.h"

/* X(name, formula in floats, formula in integers). The operands are x, y and z, in the dtype
 * `from`. A result is then converted to the step's dtype, so a comparison's becomes a bool. */
/* clang-format off */
#define MAP_PLAIN_STEPS(X) \
    X(CAST, x, x) \
    X(WHERE, 0, x ? y : z) /* on the bits of y and z, whatever they are */ \
    X(ADD, x + y, (uint64_t)x + y) \
    X(SUB, x - y, (uint64_t)x - y) \
    X(MUL, UNFUSED_PRODUCT(x, y), (uint64_t)x * y) \
    X(AFFINE, fma(x, y, z), 0) \
    X(DIV, x / y, 0) \
    X(NEG, -x, 0 - (uint64_t)x) \
    X(ABS, fabs(x), is_below(from, x, 0) ? 0 - (uint64_t)x : x) \
    X(SIGN, (x > 0) - (x < 0), is_below(from, x, 0) ? -1 : x != 0) \
    X(SQUARE, UNFUSED_PRODUCT(x, x), 0) \
    X(CUBE, UNFUSED_PRODUCT(x * x, x), 0) \
    X(MAXIMUM, x < y || y != y ? y : x, is_below(from, x, y) ? y : x) \
    X(MINIMUM, y < x || y != y ? y : x, is_below(from, y, x) ? y : x) \
    X(EQ, x == y, x == y) \
    X(NE, x != y, x != y) \
    X(LT, x < y, is_below(from, x, y)) \
    X(GT, x > y, is_below(from, y, x)) \
    X(LE, x <= y, !is_below(from, y, x)) \
    X(GE, x >= y, !is_below(from, x, y)) \
    X(ISNAN, x != x, 0) \
    X(ISINF, fabs(x) == FLOAT_INFINITY, 0) \
    X(BITWISE_AND, 0, x & y) \
    X(BITWISE_OR, 0, x | y) \
    X(BITWISE_XOR, 0, x ^ y) \
    X(BITWISE_NOT, 0, from == TN_BOOL ? !x : ~x) \
    X(BITWISE_LEFT_SHIFT, 0, (uint64_t)y < 64 ? (uint64_t)x << y : 0) \
    X(BITWISE_RIGHT_SHIFT, 0, shifted_right(from, x, y)) \
    X(FLOOR, floor(x), x) \
    X(CEIL, ceil(x), x) \
    X(TRUNC, trunc(x), x) \
    X(ROUND, rint(x), x) \
    X(RECIPROCAL, 1 / x, 0) \
    X(SQRT, sqrt(x), 0) \
    X(RSQRT, 1 / sqrt(x), 0) \
    X(EXP, exp(x), 0) \
    X(RELU, x < 0 ? 0 : x, is_below(from, x, 0) ? 0 : x) \
    X(RELU_BACKWARD, y <= 0 ? 0 : x, 0) \
    X(LEAKY_RELU, x > 0 ? x : UNFUSED_PRODUCT(x, y), 0) \
    X(SIGMOID, sigmoid_in(from, x), 0) \
    X(SILU, UNFUSED_PRODUCT(x, sigmoid_in(from, x)), 0) \
    X(GELU, gelu_in(from, x), 0) \
    X(GELU_TANH, gelu_tanh_in(from, x), 0) \
    X(HARDSIGMOID, hardsigmoid_in(from, x), 0) \
    X(HARDSWISH, UNFUSED_PRODUCT(x, hardsigmoid_in(from, x)), 0)

/* Those that take a compiler long. The first four can divide an integer by zero. */
#define MAP_LONG_STEPS(X) \
    X(TRUNC_DIVIDE, trunc(x / y), whole_division(from, x, y, faults).truncated) \
    X(FLOOR_DIVIDE, floored_quotient(x, y), whole_division(from, x, y, faults).floored) \
    X(FMOD, fmod(x, y), whole_division(from, x, y, faults).truncated_rest) \
    X(REMAINDER, floored_rest(x, y), whole_division(from, x, y, faults).floored_rest) \
    X(POW, y == 2 ? x * x : pow(x, y), whole_power(from, x, y)) \
    X(EXPM1, expm1(x), 0) \
    X(LOG, log(x), 0) \
    X(LOG1P, log1p(x), 0) \
    X(LOG2, log2(x), 0) \
    X(LOG10, log10(x), 0) \
    X(ERF, erf(x), 0) \
    X(SIN, sin(x), 0) \
    X(COS, cos(x), 0) \
    X(TAN, tan(x), 0) \
    X(ASIN, asin(x), 0) \
    X(ACOS, acos(x), 0) \
    X(ATAN, atan(x), 0) \
    X(ATAN2, atan2(x, y), 0) \
    X(SINH, sinh(x), 0) \
    X(COSH, cosh(x), 0) \
    X(TANH, saturating_tanh(x), 0) \
    X(ASINH, asinh(x), 0) \
    X(ACOSH, acosh(x), 0) \
    X(ATANH, atanh(x), 0) \
    X(MISH, mish(x), 0) \
    X(ELU, x > 0 ? x : y * expm1(x * z), 0) \
    X(SOFTPLUS, x * y > z ? x : softplus(x * y) / y, 0)
/* clang-format on */

#define MAP_OP(name, ...) MAP_##name,
enum { MAP_PLAIN_STEPS(MAP_OP) MAP_LONG_STEPS(MAP_OP) MAP_OP_COUNT };
#undef MAP_OP

/* Values go by number: the inputs, the constants, and then each step's result. */
enum {
    MAP_OUTPUTS = 4,
    MAP_INPUTS = 11,
    MAP_OPERANDS = MAP_OUTPUTS + MAP_INPUTS,
    MAP_CONSTANTS = 16,
    MAP_STEPS = 40,
    MAP_FIRST_CONSTANT = MAP_INPUTS,
    MAP_FIRST_RESULT = MAP_FIRST_CONSTANT + MAP_CONSTANTS,
    MAP_VALUES = MAP_FIRST_RESULT + MAP_STEPS
};

typedef struct map_step {
    uint8_t op, from, to; /* the dtypes that it computes in, and that it gives */
    uint8_t operands[3];  /* one that it does not read repeats the first */
} map_step;

/* Where an operand has the elements of a pack. */
enum {
    ACCESS_SCALAR,   /* it has one element */
    ACCESS_DENSE,    /* together and aligned, at the pack's own number */
    ACCESS_RUN,      /* together and aligned, where the walk says */
    ACCESS_REPEATED, /* one element serves the pack */
    ACCESS_STRIDED,  /* evenly spaced */
    ACCESS_SCATTERED /* in more than one row */
};

/* map: a constant is the bits of a number of the variant, or a 64-bit integer. */
typedef struct map_arguments {
    uint64_t constants[MAP_CONSTANTS];
    uint32_t count, heeds_fault;
    gpu_walk walk;
} map_arguments;

/* map_many: the same steps on many sets of dense operands. Each has a row in `table`: its first
 * group with, in the high half, its count of elements; then its operands' addresses, and its
 * constants. */
#ifndef TABLE_WORDS
#define TABLE_WORDS 4000
#endif
typedef struct map_many_arguments {
    uint32_t rows, heeds_fault;
    uint64_t table[TABLE_WORDS];
} map_many_arguments;

/* map_small: one kernel for any few steps, which are its arguments. The walk has an operand for
 * each of the kernel's. */
enum { SMALL_OPERANDS = 7, SMALL_CONSTANTS = 6, SMALL_STEPS = 12, SMALL_RANK = 8 };
typedef struct map_small_arguments {
    uint64_t constants[SMALL_CONSTANTS];
    uint32_t count;
    uint8_t heeds_fault, output_count, input_count, step_count;
    uint8_t dtypes[SMALL_OPERANDS + 1], results[MAP_OUTPUTS];
    map_step steps[SMALL_STEPS];
    gpu_walk walk;
} map_small_arguments;

#endif
