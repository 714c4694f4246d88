/* Reading numbers as programs write them, several times as fast as strtod and to the same bits. */
#include "plugins/text/text.h"

enum { MAX_DIGITS = 19, MAX_SCALE = 27 }; /* 10^19 and 5^27 fit in 64 bits */

/* digits / 10^scale. */
typedef struct decimal {
    uint64_t digits;
    int scale;
} decimal;

static const char *take_digits(const char *at, const char *end, uint64_t *digits) {
    uint64_t value = *digits;
    for (; at < end && is_digit(*at); at++) value = value * 10 + (uint64_t)(*at - '0');
    *digits = value;
    return at;
}

/* Gives its end, or NULL if there is no unsigned number within the limits at `start`. */
static const char *scan(const char *start, const char *end, char mark, decimal *number) {
    *number = (decimal){0, 0};
    const char *at = take_digits(start, end, &number->digits);
    if (at == start) return NULL;
    ptrdiff_t count = at - start == 1 && *start == '0' ? 0 : at - start;
    if (at < end && *at == mark) {
        const char *fraction = ++at;
        while (count == 0 && at < end && *at == '0') at++;
        const char *significant = at;
        at = take_digits(at, end, &number->digits);
        count += at - significant;
        if (at - fraction > MAX_SCALE) return NULL;
        number->scale = (int)(at - fraction);
    }
    if (at + 2 < end && (*at == 'e' || *at == 'E') && (at[1] == '-' || at[1] == '+')) {
        const char *first = at + 2;
        uint64_t exponent = 0;
        at = take_digits(first, end, &exponent);
        if (at == first || at - first > 3) return NULL;
        number->scale += first[-1] == '-' ? (int)exponent : -(int)exponent;
    }
    return count <= MAX_DIGITS && number->scale >= 0 && number->scale <= MAX_SCALE ? at : NULL;
}

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(1023 + exponent) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* 10^scale is 5^scale times a power of two. The quotient by that has 62 or 63 bits, of which the
 * last is set if there was a remainder, so converting it rounds as the exact one would. */
static bool convert(decimal number, bool narrow, double *value) {
#ifdef __SIZEOF_INT128__
    __extension__ typedef unsigned __int128 wide;
    static const uint64_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t high[] = {1, 390625, 152587890625, 59604644775390625};
    *value = 0;
    if (number.digits == 0) return true;
    const uint64_t divisor = low[number.scale % 8] * high[number.scale / 8];
    const int shift = 62 + __builtin_clzll(number.digits) - __builtin_clzll(divisor);
    if (shift < 0) return false;
    const wide dividend = (wide)number.digits << shift;
    const uint64_t quotient = (uint64_t)(dividend / divisor);
    const int64_t odd = (int64_t)(quotient | ((wide)quotient * divisor != dividend));
    *value = (narrow ? (double)(float)odd : (double)odd) * power_of_two(-shift - number.scale);
    return true;
#else
    (void)number, (void)narrow, (void)value, (void)power_of_two;
    return false;
#endif
}

const char *read_plain_number(const char *at, const char *end, char mark, tn_dtype dtype,
                              void *to) {
    const bool negative = at < end && *at == '-';
    decimal number;
    double value;
    if (dtype != TN_F32 && dtype != TN_F64) return NULL;
    at = scan(at + negative, end, mark, &number);
    if (!at || !convert(number, dtype == TN_F32, &value)) return NULL;
    value *= 1 - 2 * negative;
    if (dtype == TN_F32)
        *(float *)to = (float)value;
    else
        *(double *)to = value;
    return at;
}

plainness read_plain_row(const table *t, span text, size_t width, tn_dtype dtype, uint8_t *to) {
    if (dtype != TN_F32 && dtype != TN_F64) return NOT_PLAIN;
    const char *at = text.start, *end = at + text.length;
    const char delimiter = t->delimiter, mark = t->decimal == delimiter ? '\0' : t->decimal;
    const size_t bytes = dtype == TN_F32 ? sizeof(float) : sizeof(double);
    plainness found = PLAIN;
    for (size_t column = 0; at && column < width; column++, to += bytes) {
        if (column > 0 && (at == end || *at++ != delimiter)) return NOT_PLAIN;
        while (at < end && *at == ' ') at++;
        if (delimiter != ' ' && (at == end || *at == delimiter)) {
            store_nan(dtype, to);
            found = PLAIN_WITH_GAPS;
        } else {
            at = read_plain_number(at, end, mark, dtype, to);
        }
    }
    return at == end ? found : NOT_PLAIN;
}
