/* Facts about dtypes. */
#include <float.h>
#include <string.h>

#include "core/base/scope.h"

static const struct {
    const char *name, *pytorch_name;
    int bits;
} dtypes[] = {
    [TN_DTYPE_DEFAULT] = {"?", "?", 0},
    [TN_BOOL] = {"bool", "bool", 8},
    [TN_I8] = {"i8", "int8", 8},
    [TN_I16] = {"i16", "int16", 16},
    [TN_I32] = {"i32", "int32", 32},
    [TN_I64] = {"i64", "int64", 64},
    [TN_U8] = {"u8", "uint8", 8},
    [TN_U16] = {"u16", "uint16", 16},
    [TN_U32] = {"u32", "uint32", 32},
    [TN_U64] = {"u64", "uint64", 64},
    [TN_F16] = {"f16", "float16", 16},
    [TN_BF16] = {"bf16", "bfloat16", 16},
    [TN_F32] = {"f32", "float32", 32},
    [TN_F64] = {"f64", "float64", 64},
    [TN_F8_E4M3FN] = {"f8e4m3fn", "float8_e4m3fn", 8},
    [TN_F8_E4M3FNUZ] = {"f8e4m3fnuz", "float8_e4m3fnuz", 8},
    [TN_F8_E5M2] = {"f8e5m2", "float8_e5m2", 8},
    [TN_F8_E5M2FNUZ] = {"f8e5m2fnuz", "float8_e5m2fnuz", 8},
    [TN_F8_E8M0] = {"f8e8m0", "float8_e8m0fnu", 8},
    [TN_F4_E2M1] = {"f4e2m1", "float4_e2m1fn", 4},
    [TN_I4] = {"i4", "int4", 4},
    [TN_U4] = {"u4", "uint4", 4},
    [TN_I2] = {"i2", "int2", 2},
    [TN_U2] = {"u2", "uint2", 2},
};

enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

int tn_dtype_bits(tn_dtype dtype) { return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].bits : 0; }

const char *tn_dtype_name(tn_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].name : "?";
}

tn_dtype tn_dtype_from_name(const char *name) {
    for (int i = 1; name && i < DTYPE_COUNT; i++)
        if (strcmp(name, dtypes[i].name) == 0 || strcmp(name, dtypes[i].pytorch_name) == 0)
            return (tn_dtype)i;
    return TN_DTYPE_DEFAULT;
}

tn_dtype tn_promote_types(tn_dtype a, tn_dtype b) {
    if (a == b) return tn_dtype_bits(a) ? a : TN_DTYPE_DEFAULT;
    if (!tn_dtype_in(a, TN_DTYPES_COMPUTE) || !tn_dtype_in(b, TN_DTYPES_COMPUTE))
        return TN_DTYPE_DEFAULT;
    /* The enum runs bool, signed, unsigned, floats, each from narrow to wide. */
    tn_dtype low = a < b ? a : b, high = a < b ? b : a;
    if (tn_dtype_in(high, TN_DTYPES_FLOAT)) return low == TN_F16 && high == TN_BF16 ? TN_F32 : high;
    if (high > TN_U8) return TN_DTYPE_DEFAULT;
    if (high == TN_U8 && low != TN_BOOL) return low == TN_I8 ? TN_I16 : low;
    return high;
}

tn_float_info tn_finfo(tn_scope *s, tn_dtype dtype) {
    switch (scope_ok(s) ? dtype : TN_DTYPE_DEFAULT) {
    case TN_F16: return (tn_float_info){16, 0x1p-10, -65504, 65504, 0x1p-14, 1e-3};
    case TN_BF16: return (tn_float_info){16, 0x1p-7, -0x1.fep127, 0x1.fep127, FLT_MIN, 1e-2};
    case TN_F32: return (tn_float_info){32, FLT_EPSILON, -FLT_MAX, FLT_MAX, FLT_MIN, 1e-6};
    case TN_F64: return (tn_float_info){64, DBL_EPSILON, -DBL_MAX, DBL_MAX, DBL_MIN, 1e-15};
    default:
        tn_fail(s, TN_ERROR_DTYPE, "finfo: needs f16, bf16, f32 or f64, not %s",
                tn_dtype_name(dtype));
        return (tn_float_info){0};
    }
}

tn_integer_info tn_iinfo(tn_scope *s, tn_dtype dtype) {
    if (!tn_dtype_in(dtype, TN_DTYPES_INTEGER))
        tn_fail(s, TN_ERROR_DTYPE, "iinfo: needs one of i8 to u64, not %s", tn_dtype_name(dtype));
    if (!scope_ok(s)) return (tn_integer_info){0};
    int bits = tn_dtype_bits(dtype);
    uint64_t all_ones = UINT64_MAX >> (64 - bits);
    if (tn_dtype_in(dtype, TN_DTYPES_UNSIGNED)) return (tn_integer_info){bits, 0, all_ones};
    return (tn_integer_info){bits, -(int64_t)(all_ones / 2) - 1, all_ones / 2};
}
