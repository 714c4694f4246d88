/* The kernels of integers and bools. Arithmetic is unsigned, so that it wraps round. */
#ifndef TENON_SIMD_ISA_KERNELS_INTEGERS_H
#define TENON_SIMD_ISA_KERNELS_INTEGERS_H

#include "backends/simd/isa/kernels/loop.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */

/* Folds of rows, in which the expression combines a and b. If an element may count
 * twice, the last vector `overlaps` the one before, and vectors go in twos to halve the chain. */
#define DEFINE_ROW_FOLD(name, T, overlaps, expression)                                             \
    INLINE T name##_of(T a, T b) { return (T)(expression); }                                       \
    static void name(void *totals, const void *x, int64_t stride, int64_t rows, int64_t columns) { \
        typedef T loose __attribute__((aligned(1), may_alias));                                    \
        enum { STEP = VECTOR_BYTES / sizeof(T) };                                                  \
        for (int64_t r = 0; r < rows; r++) {                                                       \
            const loose *row = (const loose *)x + r * stride;                                      \
            T total = ((T *)totals)[r], parts[STEP];                                               \
            int64_t at = 0;                                                                        \
            if (columns >= STEP) {                                                                 \
                const int64_t last = columns - STEP;                                               \
                for (int i = 0; i < STEP; i++)                                                     \
                    parts[i] = overlaps ? name##_of(row[i], row[last + i]) : row[i];               \
                for (at = STEP; at + (overlaps) <= last; at += overlaps ? 2 * STEP : STEP) {       \
                    const loose *one = row + at,                                                   \
                                *other = row + (at + STEP < last ? at + STEP : last);              \
                    for (int i = 0; i < STEP; i++)                                                 \
                        parts[i] =                                                                 \
                            name##_of(parts[i], overlaps ? name##_of(one[i], other[i]) : one[i]);  \
                }                                                                                  \
                if (overlaps) at = columns;                                                        \
                for (int i = 0; i < STEP; i++) total = name##_of(total, parts[i]);                 \
            }                                                                                      \
            for (; at < columns; at++) total = name##_of(total, row[at]);                          \
            ((T *)totals)[r] = total;                                                              \
        }                                                                                          \
    }

/* What depends on the sign. */
#define DEFINE_ORDER(name, T)                                                                      \
    DEFINE_LOOP(maximum_##name, T, T, 2, b > a ? b : a)                                            \
    DEFINE_LOOP(minimum_##name, T, T, 2, b < a ? b : a)                                            \
    DEFINE_LOOP(lt_##name, uint8_t, T, 2, a < b)                                                   \
    DEFINE_LOOP(le_##name, uint8_t, T, 2, a <= b)                                                  \
    DEFINE_ROW_FOLD(max_rows_##name, T, true, b > a ? b : a)                                       \
    DEFINE_ROW_FOLD(min_rows_##name, T, true, b < a ? b : a)

#define DEFINE_WIDTH(bits)                                                                         \
    DEFINE_ORDER(I##bits, int##bits##_t)                                                           \
    DEFINE_ORDER(U##bits, uint##bits##_t)                                                          \
    DEFINE_LOOP(add_##bits, uint##bits##_t, uint##bits##_t, 2, a + b)                              \
    DEFINE_LOOP(sub_##bits, uint##bits##_t, uint##bits##_t, 2, a - b)                              \
    DEFINE_LOOP(mul_##bits, uint##bits##_t, uint##bits##_t, 2, 1U * a * b)                         \
    DEFINE_LOOP(neg_##bits, uint##bits##_t, uint##bits##_t, 1, -a)                                 \
    DEFINE_LOOP(abs_##bits, uint##bits##_t, uint##bits##_t, 1,                                     \
                (int##bits##_t)a < 0 ? (uint##bits##_t) - a : a)                                   \
    DEFINE_LOOP(eq_##bits, uint8_t, uint##bits##_t, 2, a == b)                                     \
    DEFINE_LOOP(ne_##bits, uint8_t, uint##bits##_t, 2, a != b)                                     \
    DEFINE_LOOP(and_##bits, uint##bits##_t, uint##bits##_t, 2, (a & b))                            \
    DEFINE_LOOP(or_##bits, uint##bits##_t, uint##bits##_t, 2, a | b)                               \
    DEFINE_LOOP(xor_##bits, uint##bits##_t, uint##bits##_t, 2, a ^ b)                              \
    DEFINE_LOOP(not_##bits, uint##bits##_t, uint##bits##_t, 1, ~a)

/* By squaring, for as long as any lane has bits left. A negative power gives 0 unless the base is 1
 * or -1, of which only the power's parity matters. */
#define DEFINE_POW(name, T, is_signed)                                                             \
    DEFINE_STEPS(name, T, T, 2, {                                                                  \
        typedef T lanes __attribute__((vector_size(VECTOR_BYTES)));                                \
        lanes base = (lanes)vec_load(first + at), power = (lanes)vec_load(second + at);            \
        const lanes negative = -(power >> (8 * sizeof(T) - 1)) & (T) - (is_signed);                \
        lanes value = ~negative | (lanes)((base == 1) | (base + 1 == 0));                          \
        value &= 1;                                                                                \
        power &= ~negative | 1;                                                                    \
        T left = 0;                                                                                \
        UNROLL for (int i = 0; i < STEP; i++) left |= power[i];                                    \
        for (; left; left >>= 1, power >>= 1, base *= base)                                        \
            value *= ((base - 1) & -(power & 1)) + 1;                                              \
        vec_store(out + at, (vec)value);                                                           \
    })

/* No CPU shifts each byte by a count of its own, so this goes by the bits of the count. */
#define DEFINE_BYTE_SHIFT(name, OPERATOR)                                                          \
    DEFINE_STEPS(name, uint8_t, uint8_t, 2, {                                                      \
        typedef uint8_t lanes __attribute__((vector_size(VECTOR_BYTES)));                          \
        const lanes amount = (lanes)vec_load(second + at);                                         \
        lanes value = (lanes)vec_load(first + at) & (lanes)((amount & 0xf8) == 0);                 \
        UNROLL for (int bit = 0; bit < 3; bit++) {                                                 \
            const lanes stays = (lanes)((amount & (uint8_t)(1 << bit)) == 0);                      \
            value = (value & stays) | (value OPERATOR(1 << bit) & ~stays);                         \
        }                                                                                          \
        vec_store(out + at, (vec)value);                                                           \
    })

/* Other narrow integers are shifted, and all are raised, in 32 bits. */
#define DEFINE_WIDE(bits, U, I)                                                                    \
    DEFINE_LOOP(left_shift_##bits, U, U, 2, (a << (b & (bits - 1))) & -(U)(b < bits))              \
    DEFINE_LOOP(right_shift_U##bits, U, U, 2, (a >> (b & (bits - 1))) & -(U)(b < bits))            \
    DEFINE_LOOP(right_shift_I##bits, I, I, 2, a >> ((U)b < bits ? b : bits - 1))                   \
    DEFINE_POW(pow_U##bits, U, false)                                                              \
    DEFINE_POW(pow_I##bits, U, true)

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_WIDTH(8)
DEFINE_WIDTH(16)
DEFINE_WIDTH(32)
DEFINE_WIDTH(64)
DEFINE_BYTE_SHIFT(left_shift_8, <<)
DEFINE_BYTE_SHIFT(right_shift_U8, >>)
DEFINE_WIDE(32, uint32_t, int32_t)
DEFINE_WIDE(64, uint64_t, int64_t)
DEFINE_ROW_FOLD(sum_rows_64, uint64_t, false, a + b)
DEFINE_ROW_FOLD(product_rows_64, uint64_t, false, (a * b))

/* Any byte but 0 is true. */
DEFINE_LOOP(and_bool, uint8_t, uint8_t, 2, (a < b ? a : b) != 0)
DEFINE_LOOP(or_bool, uint8_t, uint8_t, 2, (uint8_t)(a | b) != 0)
DEFINE_LOOP(xor_bool, uint8_t, uint8_t, 2, (a == 0) != (b == 0))
DEFINE_LOOP(eq_bool, uint8_t, uint8_t, 2, (a == 0) == (b == 0))
DEFINE_LOOP(lt_bool, uint8_t, uint8_t, 2, (a == 0) & (b != 0))
DEFINE_LOOP(le_bool, uint8_t, uint8_t, 2, (a == 0) | (b != 0))
DEFINE_LOOP(not_bool, uint8_t, uint8_t, 1, a == 0)

#define BOOL_MAPS                                                                                  \
    {                                                                                              \
        [MAP_add] = or_bool, [MAP_mul] = and_bool, [MAP_maximum] = or_bool,                        \
        [MAP_minimum] = and_bool, [MAP_eq] = eq_bool, [MAP_ne] = xor_bool, [MAP_lt] = lt_bool,     \
        [MAP_le] = le_bool, [MAP_bitwise_and] = and_bool, [MAP_bitwise_or] = or_bool,              \
        [MAP_bitwise_xor] = xor_bool, [MAP_bitwise_not] = not_bool                                 \
    }

#define INTEGER_MAPS(sign, bits)                                                                   \
    [MAP_add] = add_##bits, [MAP_sub] = sub_##bits, [MAP_mul] = mul_##bits,                        \
    [MAP_neg] = neg_##bits, [MAP_maximum] = maximum_##sign##bits,                                  \
    [MAP_minimum] = minimum_##sign##bits, [MAP_eq] = eq_##bits, [MAP_ne] = ne_##bits,              \
    [MAP_lt] = lt_##sign##bits, [MAP_le] = le_##sign##bits, [MAP_bitwise_and] = and_##bits,        \
    [MAP_bitwise_or] = or_##bits, [MAP_bitwise_xor] = xor_##bits, [MAP_bitwise_not] = not_##bits

#define WIDE_MAPS(sign, bits)                                                                      \
    INTEGER_MAPS(sign, bits), [MAP_pow] = pow_##sign##bits,                                        \
                              [MAP_bitwise_left_shift] = left_shift_##bits,                        \
                              [MAP_bitwise_right_shift] = right_shift_##sign##bits

#define EXTREME_FOLDS(name) [FOLD_MAX] = max_rows_##name, [FOLD_MIN] = min_rows_##name

#endif
