/* The steps of the elementwise kernels, and the values that pass between them.
 *
 * A value is 64 bits whatever its dtype: those of a `number`, or an integer. Where the dtypes are
 * known as a kernel is compiled, all that is not needed for them folds away. */
#include "casts.cl"
#include "map_arguments.h"

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#endif
#include "activations.cl"

typedef uint64_t map_value;

#if VARIANT == VARIANT_F64
#define BITS_OF(real) DOUBLE_BITS(real)
#else
#define BITS_OF(real) FLOAT_BITS(real)
#endif

FUNCTION bool is_real(int dtype) { return dtype >= TN_F16; }
FUNCTION bool is_double(int dtype) { return VARIANT == VARIANT_F64 && dtype == TN_F64; }

FUNCTION map_value load_value(memory base, int dtype, int at) {
    if (!is_real(dtype)) return load_integer(base, dtype, at);
    return is_double(dtype) ? AS(uint64_t, base)[at] : BITS_OF((number)load_float(base, dtype, at));
}

FUNCTION void store_value(memory base, int dtype, int at, map_value x) {
    if (is_real(dtype) && !is_double(dtype))
        store_float(base, dtype, at, (float)NUMBER_OF(x));
    else
        store_integer(base, dtype, at, x);
}

FUNCTION int64_t wrapped(int dtype, int64_t x) {
    switch (dtype) {
    case TN_BOOL: return x != 0;
    case TN_I8: return (int8_t)x;
    case TN_U8: return (uint8_t)x;
    case TN_I16: return (int16_t)x;
    case TN_U16: return (uint16_t)x;
    case TN_I32: return (int32_t)x;
    case TN_U32: return (uint32_t)x;
    default: return x;
    }
}

/* A result is what storing it would leave, so that a chain overflows where the plain calls do. */
FUNCTION map_value real_as(int to, number x) {
    if (!is_real(to)) return wrapped(to, truncated(x, to));
    return BITS_OF(to == TN_F64 ? x : (number)rounded_float(to, (float)x));
}

FUNCTION map_value whole_as(int from, int to, int64_t x) {
    if (!is_real(to)) return wrapped(to, x);
    return real_as(to, from == TN_U64 ? (number)(uint64_t)x : (number)x);
}

/* In 32 bits where that will do. Mesa 22.3 also loses the sign of an int that is widened for it. */
FUNCTION bool is_below(int dtype, int64_t x, int64_t y) {
    if (dtype <= TN_I32) return (int32_t)x < (int32_t)y;
    return dtype == TN_U64 ? (uint64_t)x < (uint64_t)y : x < y;
}

FUNCTION int64_t shifted_right(int dtype, int64_t x, int64_t count) {
    int64_t fill = is_below(dtype, x, 0) ? -1 : 0;
    return fill ^ ((uint64_t)count < 64 ? (int64_t)((uint64_t)(x ^ fill) >> count) : 0);
}

FUNCTION int64_t whole_power(int dtype, int64_t x, int64_t y) {
    if (is_below(dtype, y, 0) && x != 1 && x != -1) return 0;
    uint64_t result = 1, square = x;
    for (uint64_t bits = y; bits; bits >>= 1, square *= square)
        if (bits & 1) result *= square;
    return result;
}

typedef struct whole_quotient {
    int64_t truncated, truncated_rest, floored, floored_rest;
} whole_quotient;

/* The lowest integer over -1 would overflow. A GPU divides 32 bits several times faster than 64. */
FUNCTION whole_quotient whole_division(int dtype, int64_t x, int64_t y, memory faults) {
    whole_quotient q = {0, 0, 0, 0};
    if (y == 0) {
        report_fault(faults, FAULT_DIVISION, 0, 0);
        return q;
    }
    q.truncated = dtype == TN_U64   ? (int64_t)((uint64_t)x / (uint64_t)y)
                  : y == -1         ? (int64_t)(0 - (uint64_t)x)
                  : dtype <= TN_I32 ? (int32_t)x / (int32_t)y
                                    : x / y;
    q.truncated_rest = (uint64_t)x - (uint64_t)q.truncated * y;
    bool lower = q.truncated_rest != 0 && is_below(dtype, x, 0) != is_below(dtype, y, 0);
    q.floored = q.truncated - lower;
    q.floored_rest = lower ? q.truncated_rest + y : q.truncated_rest;
    return q;
}

FUNCTION number floored_rest(number x, number y) {
    number rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

FUNCTION number floored_quotient(number x, number y) {
    number rest = fmod(x, y);
    number quotient = round((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return y == 0 ? x / y : quotient == 0 ? copysign(REAL(0.0), x / y) : quotient;
}

/* Some libraries' tanh stops just short of 1, and gradients multiply the gap by large inputs. */
FUNCTION number saturating_tanh(number x) {
    number limit = VARIANT == VARIANT_F64 ? REAL(19.1) : REAL(9.1);
    return fabs(x) > limit ? copysign(REAL(1.0), x) : tanh(x);
}

FUNCTION number softplus(number x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }

/* tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2). */
FUNCTION number mish(number x) {
    number e = exp(x), n = e * (e + 2);
    return x > 20 ? x : x * (n / (n + 2));
}

/* real_NAME and whole_NAME, for each step. */
#define DEFINE_STEP(name, real, whole)                                                             \
    FUNCTION number real_##name(int from, number x, number y, number z) { return real; }           \
    FUNCTION int64_t whole_##name(int from, int64_t x, int64_t y, int64_t z, memory faults) {      \
        return whole;                                                                              \
    }
MAP_PLAIN_STEPS(DEFINE_STEP)
MAP_LONG_STEPS(DEFINE_STEP)
