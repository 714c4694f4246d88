/* Division of 64-bit integers: in vectors of f64 where those are exact, and else one by one. */
#include "backends/simd/elementwise/division.h"

enum { BLOCK = 256 };

/* Without branches on the signs, which would be mispredicted. */
static inline uint64_t divide_one(uint64_t a, uint64_t b, bool is_signed, map_kind kind) {
    if (b == 0) return 0;
    /* -1 is set apart because the lowest integer over it overflows, which traps. */
    const uint64_t quotient = !is_signed         ? a / b
                              : (int64_t)b == -1 ? -a
                                                 : (uint64_t)((int64_t)a / (int64_t)b);
    const uint64_t rest = a - quotient * b;
    const bool floors = is_signed && (kind == MAP_floor_divide || kind == MAP_remainder);
    const uint64_t lower = (uint64_t)floors & (rest != 0) & (a ^ b) >> 63;
    return kind == MAP_fmod || kind == MAP_remainder ? rest + (b & -lower) : quotient - lower;
}

/* Gives false if some of the integers may be too large. */
static bool to_exact_doubles(double *out, const void *in, tn_dtype dtype, int64_t count) {
    double least = 0, most = 0;
    convert_elements(out, TN_F64, in, dtype, count);
    simd.isa.f64->fold_rows[FOLD_MIN](&least, out, 0, 1, count);
    simd.isa.f64->fold_rows[FOLD_MAX](&most, out, 0, 1, count);
    return least > -0x1p51 && most < 0x1p51;
}

void divide_long(void *out, const void *a, const void *b, int64_t count, double p, double q) {
    const tn_dtype dtype = (tn_dtype)p;
    const map_kind kind = (map_kind)q;
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t block = min(BLOCK, count - done);
        const char *first = element_at(a, dtype, done), *second = element_at(b, dtype, done);
        uint64_t *results = element_at(out, dtype, done);
        _Alignas(64) double x[BLOCK], y[BLOCK];
        /* Without wide vectors, converting takes longer than dividing. */
        if (simd.isa.lanes == MAX_LANES && to_exact_doubles(x, first, dtype, block) &&
            to_exact_doubles(y, second, dtype, block)) {
            simd.isa.f64->map[kind](x, x, y, block, 0, 0);
            convert_elements(results, TN_I64, x, TN_F64, block);
            continue;
        }
        for (int64_t i = 0; i < block; i++) {
            uint64_t operands[2];
            memcpy(&operands[0], first + 8 * i, 8);
            memcpy(&operands[1], second + 8 * i, 8);
            results[i] = divide_one(operands[0], operands[1], dtype == TN_I64, kind);
        }
    }
}
