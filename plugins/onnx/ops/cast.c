/* Cast, CastLike and BitCast, with ONNX's rules for the 8-bit floats. */
#include <math.h>

#include "plugins/onnx/import.h"

static tn_tensor *reinterpret(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    return tn_apply(s, onnx_bit_cast_op.name, INPUTS(x), ATTRS(tn_attr_int("dtype", dtype)));
}

/* A power of two is the exponent field of an f32, after rounding away its 23 bits of fraction. */
static tn_tensor *to_power_of_two(const onnx_node *n, tn_tensor *x, bool saturate) {
    enum { SMALLEST = 0x400000 /* 2^-127 */, INFINITE = 0x7f800000, LARGEST_CODE = 254, NAN_CODE };
    static const struct {
        int64_t carry, first_above_smallest;
    } modes[] = {{0x7fffff, SMALLEST + 1}, {0, 2 * SMALLEST}, {0x400000, SMALLEST * 3 / 2}};
    tn_scope *s = n->s;
    int mode = onnx_choice(n, "round_mode", "up down nearest");
    tn_tensor *bits = cast_to(s, reinterpret(s, tn_abs(s, x), TN_I32), TN_I64);
    tn_tensor *code =
        tn_bitwise_right_shift(s, tn_add(s, bits, tn_int(s, modes[mode].carry)), tn_int(s, 23));
    code = tn_minimum(s, code, tn_int(s, saturate ? LARGEST_CODE : NAN_CODE));
    code = tn_where(s, tn_lt(s, bits, tn_int(s, modes[mode].first_above_smallest)), tn_int(s, 0),
                    code);
    tn_tensor *is_nan = tn_gt(s, bits, tn_int(s, INFINITE));
    if (!saturate) is_nan = tn_bitwise_or(s, is_nan, tn_lt(s, bits, tn_int(s, SMALLEST)));
    code = tn_where(s, is_nan, tn_int(s, NAN_CODE), code);
    return reinterpret(s, cast_to(s, code, TN_U8), TN_F8_E8M0);
}

/* A float that does not fit an integer of 2 or 4 bits is undefined. ONNX's reference gives 0. */
static tn_tensor *zero_unless_it_fits(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    int count = 1 << tn_dtype_bits(dtype);
    int lowest = dtype == TN_I4 || dtype == TN_I2 ? -count / 2 : 0;
    tn_tensor *fits = tn_logical_and(s, tn_gt(s, x, tn_int(s, lowest - 1)),
                                     tn_lt(s, x, tn_int(s, lowest + count)));
    return tn_where(s, fits, x, tn_int(s, 0));
}

/* tenon's casts saturate, as ONNX's do by default; quantising by 1 gives the other mode. */
static void convert(onnx_node *n, tn_dtype dtype) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    bool saturate = onnx_int(n, "saturate", 1);
    bool is_fnuz = dtype == TN_F8_E4M3FNUZ || dtype == TN_F8_E5M2FNUZ;
    bool can_overflow = is_fnuz || dtype == TN_F8_E4M3FN || dtype == TN_F8_E5M2;
    bool is_packed = dtype == TN_I4 || dtype == TN_U4 || dtype == TN_I2 || dtype == TN_U2;
    if (tn_dtype_of(x) != dtype && dtype == TN_F8_E8M0) {
        x = to_power_of_two(n, cast_to(s, x, TN_F32), saturate);
    } else if (tn_dtype_of(x) != dtype && can_overflow && !saturate) {
        x = tn_apply(s, "quantize", INPUTS(cast_to(s, x, TN_F32), tn_scalar(s, 1, TN_F32)),
                     ATTRS(tn_attr_int("dtype", dtype), tn_attr_int("saturate", 0)));
    } else if (is_packed && tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) {
        x = zero_unless_it_fits(s, x, dtype);
    } else if (is_fnuz && n->opset < 24) {
        x = cast_to(s, x, TN_F32);
        x = tn_where(s, tn_isinf(s, x), tn_float(s, NAN), x);
    }
    n->outputs[0] = cast_to(s, x, dtype);
}

static tn_dtype target(const onnx_node *n) {
    tn_dtype dtype = onnx_dtype(n, "to", TN_DTYPE_DEFAULT);
    if (!dtype) tn_fail(n->s, TN_ERROR_FORMAT, "attribute 'to' is missing");
    return dtype;
}

static void cast(onnx_node *n) { convert(n, target(n)); }
static void cast_like(onnx_node *n) { convert(n, tn_dtype_of(n->inputs[1])); }

static void bit_cast(onnx_node *n) {
    tn_dtype dtype = target(n);
    /* Any byte but 0 is true, and a bool must be 0 or 1. */
    tn_tensor *bits = reinterpret(n->s, n->inputs[0], dtype == TN_BOOL ? TN_U8 : dtype);
    n->outputs[0] = cast_to(n->s, bits, dtype);
}

static tn_status bit_cast_types(tn_job *job) {
    tn_dtype dtype = (tn_dtype)tn_job_int(job, "dtype");
    if (dtype == TN_BOOL || tn_dtype_bits(dtype) != tn_dtype_bits(job->dtype))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the bits of %s cannot be read as %s",
                       tn_dtype_name(job->dtype), tn_dtype_name(dtype));
    job->outputs[0]->dtype = dtype;
    return TN_OK;
}

static tn_status bit_cast_shapes(tn_job *job) {
    job->outputs[0]->shape = job->inputs[0]->shape;
    return TN_OK;
}

static tn_status bit_cast_evaluate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    tn_tensor *x = inputs[0];
    tn_tensor *result = tn_empty_host(s, (tn_dtype)tn_job_int(job, "dtype"), tn_shape(x));
    if (tn_numel(result))
        tn_to_host(s, x, tn_data_ptr(result), (size_t)onnx_byte_count(tn_dtype_of(x), tn_numel(x)),
                   tn_dtype_of(x));
    outputs[0] = tn_to(s, result, TN_DTYPE_DEFAULT, tn_device_of(x));
    return tn_scope_status(s);
}

const tn_op_def onnx_bit_cast_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.BitCast",
    .summary = "A copy of the input's bits, as another dtype of the same width.",
    .inputs = "input",
    .attrs = (const tn_attr[]){{.name = "dtype", .kind = TN_ATTR_INT}},
    .attr_count = 1,
    .flags = TN_OP_EVALUATED,
    .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE,
    .types = bit_cast_types,
    .shapes = bit_cast_shapes,
    .decompose = bit_cast_evaluate,
};

const onnx_translator onnx_cast_translators[] = {
    {"BitCast", bit_cast, 1, 1, "to", NULL},
    {"Cast", cast, 1, 1, "round_mode saturate to", NULL},
    {"CastLike", cast_like, 2, 2, "round_mode saturate", NULL},
    {0},
};
