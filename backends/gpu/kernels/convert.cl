/* Copies between any two dtypes, as tn_convert makes them. The variant is F64 if either is. */
#include "casts.cl"

typedef struct minifloat {
    int fraction_bits, bias;
    uint32_t sign, largest, nan; /* bit patterns */
    bool has_negative_zero;
} minifloat;

FUNCTION minifloat minifloat_of(int dtype) {
    minifloat e4m3fn = {3, 7, 0x80, 0x7e, 0x7f, true}, e4m3fnuz = {3, 8, 0x80, 0x7f, 0x80, false};
    minifloat e5m2 = {2, 15, 0x80, 0x7b, 0x7e, true}, e5m2fnuz = {2, 16, 0x80, 0x7f, 0x80, false};
    minifloat e2m1 = {1, 1, 0x8, 0x7, 0x8, true};
    if (dtype == TN_F8_E4M3FN) return e4m3fn;
    if (dtype == TN_F8_E4M3FNUZ) return e4m3fnuz;
    if (dtype == TN_F8_E5M2) return e5m2;
    return dtype == TN_F8_E5M2FNUZ ? e5m2fnuz : e2m1;
}

FUNCTION float power_of_two(int exponent) { return BITS_FLOAT((uint32_t)(exponent + 127) << 23); }

FUNCTION float decode(int dtype, uint32_t bits) {
    if (dtype == TN_F8_E8M0)
        return bits == 0xff ? FLOAT_NAN : BITS_FLOAT(bits ? bits << 23 : 0x400000);
    if (dtype == TN_F8_E5M2) return f16_to_float(bits << 8);
    minifloat form = minifloat_of(dtype);
    uint32_t rest = bits & (form.sign - 1), one = 1u << form.fraction_bits;
    if (rest > form.largest || (bits == form.sign && !form.has_negative_zero)) return FLOAT_NAN;
    int exponent = rest < one ? 1 : rest >> form.fraction_bits;
    float magnitude = (float)(rest < one ? rest : one | (rest & (one - 1))) *
                      power_of_two(exponent - form.bias - form.fraction_bits);
    return bits & form.sign ? -magnitude : magnitude;
}

/* Powers of two round up; the others round to nearest even, and saturate. */
FUNCTION uint32_t encode(int dtype, number value) {
    number magnitude = fabs(value);
    uint32_t bits = FLOAT_BITS((float)value);
    int exponent = (int)(bits >> 23 & 0xff) - 127;
    if (dtype == TN_F8_E8M0) {
        if (is_nan(value) || exponent >= 127) return is_nan(value) ? 0xff : 0xfe;
        if (exponent == -127) return (bits & 0x7fffff) > 0x400000;
        return exponent + 127 + (magnitude > power_of_two(exponent));
    }
    minifloat form = minifloat_of(dtype);
    if (is_nan(value)) return form.nan;
    uint32_t rest = form.largest;
    if (magnitude < decode(dtype, form.largest)) {
        if (exponent < 1 - form.bias) exponent = 1 - form.bias;
        rest = ((exponent + form.bias - 1) << form.fraction_bits) +
               (uint32_t)rint(magnitude * power_of_two(form.fraction_bits - exponent));
    }
    return bits >> 31 && (rest || form.has_negative_zero) ? form.sign | rest : rest;
}

FUNCTION bool is_plain_integer(int dtype) { return dtype <= TN_U64; }
FUNCTION bool is_integer(int dtype) { return is_plain_integer(dtype) || dtype >= TN_I4; }

FUNCTION uint32_t load_code(memory base, int dtype, int at) {
    if (dtype < TN_F4_E2M1) return base[at];
    return dtype >= TN_I2 ? base[at >> 2] >> (at & 3) * 2 & 3 : base[at >> 1] >> (at & 1) * 4 & 15;
}

FUNCTION int64_t load_whole(memory base, int dtype, int at) {
    if (is_plain_integer(dtype)) return load_integer(base, dtype, at);
    int sign = dtype == TN_I4 ? 8 : dtype == TN_I2 ? 2 : 0;
    return (int)(load_code(base, dtype, at) ^ sign) - sign;
}

FUNCTION number load_real(memory base, int dtype, int at) {
    if (dtype == TN_F64) return load(base, dtype, at);
    return dtype < TN_F64 ? load_float(base, dtype, at) : decode(dtype, load_code(base, dtype, at));
}

/* A work-item writes whole bytes: one element, or all that are packed in one. */
KERNEL(convert, copy_arguments) {
    uint32_t item = ITEM_ID, first = item * a.packed, byte = 0;
    if (first >= a.count || STOPPED_BY_FAULT) return;
    int to = a.packed > 1 ? item : locate(&a.walk, 0, item), bits = 8 / a.packed;
    for (int i = 0; i < a.packed && first + i < a.count; i++) {
        int from = locate(&a.walk, 1, first + i);
        int64_t whole;
        number real;
        if (is_integer(a.from)) {
            whole = load_whole(BUFFER(1), a.from, from);
            real = a.from == TN_U64 ? (number)(uint64_t)whole : (number)whole;
        } else {
            real = load_real(BUFFER(1), a.from, from);
            whole = truncated(real, a.to);
        }
        if (is_plain_integer(a.to))
            store_integer(BUFFER(0), a.to, to, whole);
        else if (a.to == TN_F64)
            store(BUFFER(0), a.to, to, real);
        else if (a.to < TN_F64)
            store_float(BUFFER(0), a.to, to, (float)real);
        else
            byte |= ((is_integer(a.to) ? (uint32_t)whole : encode(a.to, real)) & ((1 << bits) - 1))
                    << i * bits;
    }
    if (a.to > TN_F64) BUFFER(0)[to] = byte;
}
