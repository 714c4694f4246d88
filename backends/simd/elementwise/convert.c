/* Casts between any two dtypes, in up to three steps that have kernels. */
#include "backends/simd/elementwise/convert.h"

#define CAST_ENTRY(from, to) [TN_##from][TN_##to] = CAST_##from##_##to,
static const uint8_t direct_casts[TN_F64 + 1][TN_F64 + 1] = {CASTS(CAST_ENTRY)};

static tn_dtype without_sign(tn_dtype dtype) {
    return tn_dtype_in(dtype, TN_DTYPES_SIGNED) ? (tn_dtype)(dtype - TN_I8 + TN_U8) : dtype;
}

/* The integer that tn_convert takes the low bits of. An f32 beyond i32 has none in its low byte. */
static tn_dtype truncation_for(tn_dtype from, tn_dtype to) {
    if (to == TN_U64) return from == TN_F32 ? TN_F64 : TN_U64;
    const bool by_i32 = to == TN_I8 || to == TN_I16 || to == TN_I32;
    return by_i32 || (to == TN_U8 && from == TN_F32) ? TN_I32 : TN_I64;
}

static tn_dtype next_dtype(tn_dtype from, tn_dtype to) {
    if (is_half(from)) return TN_F32;
    if (is_half(to) && from != TN_F32) return next_dtype(from, TN_F32);
    if (is_real(from)) return is_floating(to) || to == TN_BOOL ? to : truncation_for(from, to);
    return is_real(to) && !direct_casts[from][to] ? TN_I32 : to;
}

map_kernel *cast_step(tn_dtype from, tn_dtype to, tn_dtype *reached) {
    if (from == TN_BOOL) { /* any byte but 0 is true */
        *reached = to == TN_BOOL ? TN_BOOL : TN_U8;
        return simd.isa.typed->cast[CAST_U8_BOOL];
    }
    to = *reached = next_dtype(from, to);
    if (!is_floating(from) && !is_floating(to)) {
        if (size_shift(to) <= size_shift(from)) from = without_sign(from);
        to = without_sign(to);
    }
    return simd.isa.typed->cast[direct_casts[from][to]];
}

void convert_elements(void *out, tn_dtype out_dtype, const void *in, tn_dtype in_dtype,
                      int64_t count) {
    enum { BLOCK = 512, MAX_CASTS = 3 };
    if (out_dtype > TN_F64 || in_dtype > TN_F64) {
        tn_convert(out, out_dtype, in, in_dtype, count);
        return;
    }
    map_kernel *steps[MAX_CASTS + 1];
    int step_count = 0;
    for (tn_dtype at = in_dtype; at != out_dtype;) {
        steps[step_count] = cast_step(at, out_dtype, &at);
        step_count += steps[step_count] != NULL;
    }
    if (step_count == 0) memcpy(out, in, (size_t)count << size_shift(out_dtype));
    if (step_count == 1) steps[0](out, in, NULL, count, 0, 0);
    for (int64_t done = 0; step_count > 1 && done < count; done += BLOCK) {
        _Alignas(64) uint64_t between[2][BLOCK];
        const void *from = element_at(in, in_dtype, done);
        for (int i = 0; i < step_count; i++) {
            void *to = i + 1 < step_count ? between[i] : element_at(out, out_dtype, done);
            steps[i](to, from, NULL, min(BLOCK, count - done), 0, 0);
            from = to;
        }
    }
}
