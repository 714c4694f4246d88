/* Quantisation, with ONNX's meaning: real = (stored - zero_point) * scale. */
#include "lib/ops/wrapper.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT, SCALE, ZERO_POINT };

#define BYTE_DTYPES (TN_DTYPE_BIT(TN_I8) | TN_DTYPE_BIT(TN_U8))
#define QUANTIZED_DTYPES                                                                           \
    (BYTE_DTYPES | TN_DTYPE_BIT(TN_I16) | TN_DTYPE_BIT(TN_U16) | TN_DTYPE_BIT(TN_I32) |            \
     (TN_DTYPES_STORAGE & ~TN_DTYPE_BIT(TN_F8_E8M0)))

static tn_status check_zero_point(const tn_job *job, int input, tn_dtype stored) {
    const tn_operand *zero_point = job->inputs[input];
    if (!tn_operand_present(zero_point) || zero_point->dtype == stored)
        return tn_scope_status(job->scope);
    return tn_fail(job->scope, TN_ERROR_DTYPE, "the zero point is %s, but the values are %s",
                   tn_dtype_name(zero_point->dtype), tn_dtype_name(stored));
}

static tn_status check_scale_dtype(const tn_job *job) {
    if (tn_dtype_in(job->inputs[SCALE]->dtype, TN_DTYPES_FLOAT)) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_DTYPE, "the scale must be a float, not %s",
                   tn_dtype_name(job->inputs[SCALE]->dtype));
}

static tn_status quantize_types(tn_job *job) {
    int64_t stored = tn_job_int(job, "dtype");
    if (stored == TN_DTYPE_DEFAULT)
        stored =
            tn_operand_present(job->inputs[ZERO_POINT]) ? job->inputs[ZERO_POINT]->dtype : TN_U8;
    if (stored < 0 || stored > TN_U2) stored = TN_DTYPE_DEFAULT;
    if (!tn_dtype_in((tn_dtype)stored, QUANTIZED_DTYPES & ~TN_DTYPE_BIT(TN_I32)))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "cannot quantise to %s",
                       tn_dtype_name((tn_dtype)stored));
    if (check_scale_dtype(job) != TN_OK) return tn_scope_status(job->scope);
    rule_compute_in(job, 2, tn_promote_types(job->dtype, job->inputs[SCALE]->dtype));
    job->outputs[0]->dtype = (tn_dtype)stored;
    return check_zero_point(job, ZERO_POINT, (tn_dtype)stored);
}

static tn_status dequantize_types(tn_job *job) {
    check_scale_dtype(job);
    job->outputs[0]->dtype = job->inputs[SCALE]->dtype;
    return check_zero_point(job, ZERO_POINT, job->dtype);
}

static tn_status check_parameter_shape(const tn_job *job, int input, const char *name) {
    const tn_dims *given = &job->inputs[input]->shape;
    int64_t count = tn_dims_product(given), block = tn_job_int(job, "block_size");
    if (!tn_operand_present(job->inputs[input]) || count == 1 ||
        (count == TN_UNKNOWN && given->rank == 1))
        return TN_OK;
    int dim = rule_dim(job);
    if (dim < 0) return tn_scope_status(job->scope);
    tn_dims expected = job->inputs[INPUT]->shape;
    if (expected.rank == 0) return rule_expect_shape(job, input, name, expected);
    int64_t size = expected.size[dim];
    if (block == 0) return rule_expect_shape(job, input, name, TN_DIMS(size));
    if (size != TN_UNKNOWN) expected.size[dim] = size / block + (size % block != 0);
    return rule_expect_shape(job, input, name, expected);
}

static tn_status quantization_shapes(tn_job *job) {
    if (tn_job_int(job, "block_size") < 0)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                       "block_size cannot be negative, as %" PRId64 " is",
                       tn_job_int(job, "block_size"));
    if (check_parameter_shape(job, SCALE, "a scale of several values") ||
        check_parameter_shape(job, ZERO_POINT, "a zero point of several values"))
        return tn_scope_status(job->scope);
    return rule_same_shape(job);
}

/* A scale or zero point in `dtype`, shaped to broadcast over the input. */
static tn_tensor *spread(tn_scope *s, const tn_job *job, tn_tensor *parameter, tn_dtype dtype) {
    const tn_dims *shape = &job->inputs[INPUT]->shape;
    parameter = tn_to(s, parameter, dtype, NULL);
    if (!parameter || tn_numel(parameter) == 1) return tn_reshape(s, parameter, TN_DIMS());
    int dim = rule_dim(job);
    int64_t block = tn_job_int(job, "block_size"), size = shape->size[dim];
    if (block == 0)
        return tn_reshape(s, parameter,
                          dims_joined(TN_DIMS(size), dims_filled(shape->rank - 1 - dim, 1)));
    tn_dims sizes = dims_filled(shape->rank + 1, -1);
    if (sizes.rank <= TN_MAX_RANK) sizes.size[dim + 1] = block < size ? block : size;
    parameter =
        tn_flatten(s, tn_expand(s, tn_unsqueeze(s, parameter, dim + 1), sizes), dim, dim + 1);
    return tn_slice(s, parameter, dim, 0, size, 1);
}

/* What a cast that does not saturate makes of values too large for an 8-bit float. The limits are
 * halfway from the largest value to the next that the format would have, and ties go to even. */
static tn_tensor *overflow(tn_scope *s, tn_tensor *x, tn_dtype stored) {
    double limit = stored == TN_F8_E4M3FN ? 464 : stored == TN_F8_E4M3FNUZ ? 248 : 61440;
    tn_tensor *over =
        compose_with_number(s, stored == TN_F8_E4M3FN ? "gt" : "ge", tn_abs(s, x), limit);
    if (stored != TN_F8_E5M2) return tn_to(s, tn_where(s, over, tn_float(s, NAN), x), stored, NULL);
    /* No cast gives this format's infinities, so they are picked from a table. */
    int64_t count = tn_numel(x);
    tn_tensor *infinities = tn_from_data(s, (const uint8_t[]){0x7c, 0xfc}, stored, TN_DIMS(2));
    tn_tensor *table =
        tn_cat(s, INPUTS(infinities, tn_to(s, tn_reshape(s, x, TN_DIMS(count)), stored, NULL)), 0);
    tn_tensor *own = tn_reshape(s, compose_counting(s, 2, 1, count), tn_shape(x));
    return compose_index_select(s, table, 0,
                                tn_where(s, over, compose_with_number(s, "lt", x, 0), own));
}

static tn_status quantize_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_dtype stored = job->outputs[0]->dtype;
    bool is_whole = tn_dtype_in(stored, TN_DTYPES_INTEGER) || stored >= TN_I4;
    tn_tensor *y =
        compose_widen(s, tn_div(s, inputs[INPUT], spread(s, job, inputs[SCALE], job->dtype)));
    if (is_whole) y = tn_where(s, tn_isnan(s, y), tn_float(s, 0), tn_round(s, y));
    if (inputs[ZERO_POINT] != TN_NONE) /* subtracting -0 would lose the sign of a zero */
        y = tn_sub(s, y,
                   tn_sub(s, tn_float(s, 0), spread(s, job, inputs[ZERO_POINT], tn_dtype_of(y))));
    if (is_whole) {
        bool is_signed =
            tn_dtype_in(stored, TN_DTYPES_SIGNED) || stored == TN_I4 || stored == TN_I2;
        double end = ldexp(1, tn_dtype_bits(stored) - is_signed);
        y = tn_clamp(s, y, tn_float(s, is_signed ? -end : 0), tn_float(s, end - 1));
    } else if (!tn_job_int(job, "saturate") && stored != TN_F4_E2M1) {
        y = overflow(s, y, stored);
    }
    return compose_finish(s, job, y, outputs);
}

static tn_status dequantize_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                      tn_tensor **outputs) {
    tn_dtype real = job->outputs[0]->dtype == TN_F64 ? TN_F64 : TN_F32;
    tn_tensor *x = tn_to(s, inputs[INPUT], real, NULL);
    if (inputs[ZERO_POINT] != TN_NONE) x = tn_sub(s, x, spread(s, job, inputs[ZERO_POINT], real));
    return compose_finish(s, job, tn_mul(s, x, spread(s, job, inputs[SCALE], real)), outputs);
}

static tn_status dynamic_types(tn_job *job) {
    job->outputs[0]->dtype = job->outputs[ZERO_POINT]->dtype = TN_U8;
    return TN_OK;
}

static tn_status dynamic_shapes(tn_job *job) {
    job->outputs[0]->shape = job->inputs[INPUT]->shape;
    job->outputs[SCALE]->shape = job->outputs[ZERO_POINT]->shape = TN_DIMS();
    return TN_OK;
}

static tn_status dynamic_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    tn_tensor *x = inputs[INPUT], *zero = tn_scalar(s, 0, job->dtype);
    tn_tensor *low = tn_numel(x) ? tn_minimum(s, tn_min(s, x), zero) : zero;
    tn_tensor *high = tn_numel(x) ? tn_maximum(s, tn_max(s, x), zero) : zero;
    tn_tensor *step = compose_with_number(s, "div", tn_sub(s, high, low), 255);
    outputs[SCALE] = tn_where(s, tn_eq(s, step, zero), tn_float(s, 1), step);
    outputs[ZERO_POINT] = compose_binary(s, "quantize", tn_neg(s, low), outputs[SCALE]);
    outputs[0] = tn_apply(s, "quantize", INPUTS(x, outputs[SCALE], outputs[ZERO_POINT]), NO_ATTRS);
    return tn_scope_status(s);
}

static tn_status product_types(tn_job *job) {
    if (!tn_dtype_in(job->inputs[1]->dtype, BYTE_DTYPES))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "takes i8 or u8, not %s",
                       tn_dtype_name(job->inputs[1]->dtype));
    job->outputs[0]->dtype = TN_I32;
    check_zero_point(job, 2, job->dtype);
    return check_zero_point(job, 3, job->inputs[1]->dtype);
}

/* A zero point broadcasts to its factor, and is the same along the dimension that is summed. */
static tn_status check_product_zero_point(const tn_job *job, int factor) {
    const tn_dims *shape = &job->inputs[factor]->shape, *given = &job->inputs[2 + factor]->shape;
    if (!tn_operand_present(job->inputs[2 + factor])) return TN_OK;
    int summed = factor == 1 && shape->rank > 1 ? 2 : 1;
    bool fits = given->rank <= shape->rank;
    for (int i = 1; fits && i <= given->rank; i++) {
        int64_t size = given->size[given->rank - i];
        fits =
            size == 1 || !rule_sizes_differ(size, i == summed ? 1 : shape->size[shape->rank - i]);
    }
    if (fits) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE, "the zero point %s is not one for each %s of %s",
                   tn_dims_text(given).text, factor ? "column" : "row", tn_dims_text(shape).text);
}

static tn_status product_shapes(tn_job *job) {
    if (rule_product_shape(job->scope, &job->inputs[0]->shape, &job->inputs[1]->shape,
                           &job->outputs[0]->shape) == TN_OK &&
        check_product_zero_point(job, 0) == TN_OK)
        check_product_zero_point(job, 1);
    return tn_scope_status(job->scope);
}

static tn_tensor *centred(tn_scope *s, tn_tensor *x, tn_tensor *zero_point) {
    x = tn_to(s, x, TN_F32, NULL);
    return zero_point == TN_NONE ? x : tn_sub(s, x, zero_point);
}

/* Devices multiply floats fastest, and 256 products of 9-bit integers still sum exactly in f32. */
static tn_status product_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    tn_tensor *a = centred(s, inputs[0], inputs[2]), *b = centred(s, inputs[1], inputs[3]);
    tn_tensor *total = NULL;
    for (int64_t k = 0; tn_scope_status(s) == TN_OK && (k == 0 || k < tn_size(a, -1)); k += 256) {
        tn_tensor *part = tn_matmul(s, tn_slice(s, a, -1, k, k + 256, 1),
                                    tn_slice(s, b, tn_ndim(b) > 1 ? -2 : 0, k, k + 256, 1));
        part = tn_to(s, part, TN_I32, NULL);
        total = total ? tn_add(s, total, part) : part;
    }
    return compose_finish(s, job, total, outputs);
}

const tn_op_def *const quantization_ops[] = {
    OPERATOR(.name = "quantize",
             .summary =
                 "input / scale, plus zero_point, in `dtype`, else in the zero point's, else "
                 "in u8. For integers the quotient is first rounded to even (NaN to 0), and "
                 "the sum saturates; 8-bit floats saturate unless saturate is 0. A scale or "
                 "zero point is one value, a vector along `dim`, or, with block_size, of "
                 "the input's rank with one value for each block along `dim`.",
             .inputs = "input scale zero_point?",
             ATTRIBUTES(INT_ATTR("dim", 1), INT_ATTR("block_size", 0),
                        INT_ATTR("dtype", TN_DTYPE_DEFAULT), INT_ATTR("saturate", 1)),
             .flags = TN_OP_MIXED_DTYPES | TN_OP_PREFER_DECOMPOSITION, .dtypes = TN_DTYPES_FLOAT,
             .types = quantize_types, .shapes = quantization_shapes,
             .decompose = quantize_decompose,
             .cases =
                 "[2,N] (0.01) u8[]:100..150; [N]:-40..40 (0.25) dtype=i8;"
                 "[2,3,N]:-9..9 [3]:0.02..0.2 i8[3]; [3,5]:-9..9 [3,3]:0.001..0.01 i16[3,3] "
                 "block_size=2;"
                 "[3,N]:-9..9 (0.5) dtype=i4; [5]:-9..9 (1) dtype=u2; [N]:-9..9 (1) dtype=f4e2m1;"
                 "[N]:-600..600 (1) dtype=f8e4m3fn; [N]:-600..600 (1) dtype=f8e4m3fnuz saturate=0;"
                 "@f32 [N]:-90000..90000 (1) dtype=f8e5m2 saturate=0; [0,2] (1)"),
    OPERATOR(.name = "dequantize",
             .summary = "(input - zero_point) * scale, in the scale's dtype; the parameters are "
                        "laid out as for quantize.",
             .inputs = "input scale zero_point?",
             ATTRIBUTES(INT_ATTR("dim", 1), INT_ATTR("block_size", 0)),
             .flags = TN_OP_MIXED_DTYPES | TN_OP_NEVER_FOLD | TN_OP_PREFER_DECOMPOSITION,
             .dtypes = QUANTIZED_DTYPES, .types = dequantize_types, .shapes = quantization_shapes,
             .decompose = dequantize_decompose,
             .cases = "[2,N] f32(0.5); @i8,u8,i16,u16,i4,u4 [3,N] f32[3]:0.1..2 [3] dim=0;"
                      "@i8,u8,i4,u2 [2,7] f16[2,3]:0.1..2 [2,3] block_size=3; [0,2] f32(1)",
             .tolerance = 2, .tolerance_reason = "an i32 is rounded before it is multiplied"),
    OPERATOR(.name = "dynamic_quantize",
             .summary = "quantize to u8 with the scale and zero point that map the input's range, "
                        "widened to hold 0, onto 0 to 255; gives all three. A range of nothing "
                        "has scale 1.",
             .inputs = "input", .output_count = 3, .dtypes = TN_DTYPE_BIT(TN_F32),
             .types = dynamic_types, .shapes = dynamic_shapes, .decompose = dynamic_decompose,
             .cases = "[2,N]:-3..5; [7]:1..2; [7]:-2..-1; [3]:0..0; [0,2]",
             .flags = TN_OP_STOPS_GRADIENT),
    OPERATOR(.name = "matmul_integer",
             .summary = "matmul of i8 or u8 factors, each less its zero point, in i32. The zero "
                        "points broadcast: one value, or one for each row [..., M, 1] of input "
                        "and each column [..., 1, N] or [N] of other.",
             .inputs = "input other input_zero_point? other_zero_point?",
             .flags = TN_OP_MIXED_DTYPES | TN_OP_PREFER_DECOMPOSITION, .dtypes = BYTE_DTYPES,
             .types = product_types, .shapes = product_shapes, .decompose = product_decompose,
             .cases = "[3,N] i8[N,5] [] i8[]; [2,3,7] u8[7,N] [3,1] u8[N]; [N,4] i8[4,19];"
                      "@u8 [5,600]:200..255 i8[600,17]:-128..-100 [] i8[17]; [5] u8[2,5,3]; [2,0] "
                      "u8[0,3]"),
    NULL};
