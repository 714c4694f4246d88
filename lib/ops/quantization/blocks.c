/* The product with, and the lookup in, a matrix that is quantised by blocks. */
#include "lib/ops/quantization/block_format.h"

#include <inttypes.h>

enum { INPUT, WEIGHT, SCALES, ZERO_POINTS, BIAS };
enum { ROUNDED_BLOCK = 32 };

#define CODE_DTYPES                                                                                \
    (TN_DTYPE_BIT(TN_I8) | TN_DTYPE_BIT(TN_U8) | TN_DTYPE_BIT(TN_I4) | TN_DTYPE_BIT(TN_U4) |       \
     TN_DTYPE_BIT(TN_I2) | TN_DTYPE_BIT(TN_U2))

static const block_format *format_of(const tn_job *job) {
    return block_format_find(tn_job_string(job, "format"));
}

static tn_status check_weight_types(const tn_job *job) {
    const char *name = tn_job_string(job, "format");
    const tn_operand *scales = job->inputs[SCALES];
    bool has_scales = tn_operand_present(scales);
    tn_dtypes allowed = *name ? TN_DTYPE_BIT(TN_U8) : has_scales ? CODE_DTYPES : TN_DTYPES_FLOAT;
    if (*name && !format_of(job))
        return tn_fail(job->scope, TN_ERROR_UNSUPPORTED, "there is no format of blocks \"%s\"",
                       name);
    if (has_scales != (tn_job_int(job, "block_size") > 0) || (has_scales && *name) ||
        (!has_scales && tn_operand_present(job->inputs[ZERO_POINTS])))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                       "scales need a positive block_size and no format, and block_size and zero "
                       "points need scales");
    if (has_scales && !tn_dtype_in(scales->dtype, TN_DTYPES_FLOAT))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the scales must be floats, not %s",
                       tn_dtype_name(scales->dtype));
    if (tn_dtype_in(job->inputs[WEIGHT]->dtype, allowed)) return TN_OK;
    return tn_fail(
        job->scope, TN_ERROR_DTYPE,
        "the weight is %s, but must be u8 with a format, integers of 2, 4 or 8 bits with "
        "scales, and floats with neither",
        tn_dtype_name(job->inputs[WEIGHT]->dtype));
}

static tn_status linear_types(tn_job *job) {
    int64_t round_to = tn_job_int(job, "round_to");
    if (round_to != TN_DTYPE_DEFAULT && round_to != TN_I8 && round_to != TN_BF16)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "round_to must be i8, bf16 or 0");
    if (tn_operand_present(job->inputs[BIAS])) tn_job_cast(job, BIAS, job->dtype);
    return check_weight_types(job);
}

static tn_status embedding_types(tn_job *job) {
    job->dtype = job->outputs[0]->dtype = TN_F32;
    if (rule_index_input(job, INPUT) != TN_OK) return tn_scope_status(job->scope);
    return check_weight_types(job);
}

/* [rows, columns] of the matrix that the weight stands for. */
static tn_status matrix_shape(const tn_job *job, tn_dims *shape) {
    if (rule_expect_rank(job, WEIGHT, 2, 2, "a weight [rows, columns]"))
        return tn_scope_status(job->scope);
    *shape = job->inputs[WEIGHT]->shape;
    const block_format *format = format_of(job);
    int64_t width = shape->size[1], block = tn_job_int(job, "block_size");
    if (format && width != TN_UNKNOWN) {
        if (width % format->bytes)
            return tn_fail(job->scope, TN_ERROR_SHAPE,
                           "a row of %" PRId64 " bytes is no whole number of %s's blocks of %d",
                           width, format->name, format->bytes);
        shape->size[1] = rule_multiply_sizes(job->scope, width / format->bytes, format->elements);
    }
    if (block <= 0) return tn_scope_status(job->scope);
    tn_dims blocks =
        TN_DIMS(shape->size[0], width < 0 ? width : width / block + (width % block > 0));
    if (job->inputs[ZERO_POINTS]->shape.rank != 0)
        rule_expect_shape(job, ZERO_POINTS, "the zero points", blocks);
    return rule_expect_shape(job, SCALES, "the scales", blocks);
}

static tn_status linear_shapes(tn_job *job) {
    tn_dims matrix, *shape = &job->outputs[0]->shape;
    if (matrix_shape(job, &matrix) ||
        rule_expect_rank(job, INPUT, 1, TN_MAX_RANK - 1, "an input [..., columns]"))
        return tn_scope_status(job->scope);
    *shape = job->inputs[INPUT]->shape;
    if (rule_sizes_differ(shape->size[shape->rank - 1], matrix.size[1]))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the input %s does not fit a weight of %s",
                       tn_dims_text(shape).text, tn_dims_text(&matrix).text);
    shape->size[shape->rank - 1] = matrix.size[0];
    return rule_expect_shape(job, BIAS, "the bias", TN_DIMS(matrix.size[0]));
}

static tn_status embedding_shapes(tn_job *job) {
    tn_dims matrix;
    if (matrix_shape(job, &matrix) || rule_expect_rank(job, INPUT, 0, TN_MAX_RANK - 1, "indices"))
        return tn_scope_status(job->scope);
    job->outputs[0]->shape = dims_joined(job->inputs[INPUT]->shape, TN_DIMS(matrix.size[1]));
    return TN_OK;
}

/* The matrix as floats: only the rows at `indices`, unless that is NULL. */
static tn_tensor *decode(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                         tn_tensor *indices, tn_dtype dtype) {
    tn_tensor *part[BIAS];
    for (int i = WEIGHT; i < BIAS; i++) {
        bool is_picked = indices && inputs[i] != TN_NONE && tn_ndim(inputs[i]) > 0;
        bool is_packed = tn_dtype_in(tn_dtype_of(inputs[i]), TN_DTYPES_STORAGE);
        part[i] = is_packed ? tn_to(s, inputs[i], dtype, NULL) : inputs[i];
        if (is_picked) part[i] = compose_index_select(s, part[i], 0, indices);
    }
    const block_format *format = format_of(job);
    tn_tensor *values = format ? block_format_decode(s, format, part[WEIGHT]) : part[WEIGHT];
    values = tn_to(s, values, dtype, NULL);
    if (!values || part[SCALES] == TN_NONE) return values;
    tn_tensor *block_of =
        compose_binary(s, "floor_divide", compose_counting(s, 0, 1, tn_size(values, 1)),
                       tn_int(s, tn_job_int(job, "block_size")));
    if (part[ZERO_POINTS] != TN_NONE) {
        tn_tensor *zeros = tn_to(s, part[ZERO_POINTS], dtype, NULL);
        if (tn_ndim(zeros) > 0) zeros = compose_index_select(s, zeros, 1, block_of);
        values = tn_sub(s, values, zeros);
    }
    return tn_mul(s, values,
                  compose_index_select(s, tn_to(s, part[SCALES], dtype, NULL), 1, block_of));
}

/* Each block becomes whole multiples of its largest magnitude over 127. */
static tn_tensor *round_by_blocks(tn_scope *s, tn_tensor *x, int64_t columns) {
    x = compose_pad(s, tn_to(s, x, TN_F32, NULL), TN_DIMS(0),
                    TN_DIMS(-columns & (ROUNDED_BLOCK - 1)), TN_NONE);
    x = tn_unfold(s, x, -1, ROUNDED_BLOCK, ROUNDED_BLOCK);
    tn_tensor *largest = compose_reduce(s, "amax", tn_abs(s, x), TN_DIMS(-1), true);
    tn_tensor *scale = compose_with_number(s, "div", largest, 127);
    tn_tensor *codes =
        tn_round(s, tn_div(s, x, compose_with_number(s, "maximum", scale, 0x1p-126)));
    return tn_narrow(s, tn_flatten(s, tn_mul(s, codes, scale), -2, -1), -1, 0, columns);
}

static tn_status linear_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    tn_dtype dtype = job->dtype == TN_F64 ? TN_F64 : TN_F32;
    int64_t round_to = tn_job_int(job, "round_to");
    tn_tensor *x = inputs[INPUT], *weight = decode(s, job, inputs, NULL, dtype);
    if (!weight) return tn_scope_status(s);
    if (round_to == TN_BF16) x = tn_to(s, x, TN_BF16, NULL);
    if (round_to == TN_I8 && tn_size(weight, 1) > 0) x = round_by_blocks(s, x, tn_size(weight, 1));

    tn_tensor *y = tn_linear(s, tn_to(s, x, dtype, NULL), weight, compose_widen(s, inputs[BIAS]));
    return compose_finish(s, job, y, outputs);
}

static tn_status embedding_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    tn_tensor *indices = tn_reshape(s, inputs[INPUT], TN_DIMS(-1));
    outputs[0] = tn_reshape(s, decode(s, job, inputs, indices, TN_F32), job->outputs[0]->shape);
    return tn_scope_status(s);
}

static tn_tensor *or_none(tn_tensor *t) { return t ? t : TN_NONE; }

/* `extra` is 1 for the product, and 0 for the lookup, which has neither `bias` nor `round_to`. */
static tn_tensor *call_with(tn_scope *s, const char *op, tn_tensor *x,
                            const tn_quantized_weight *weight, tn_tensor *bias, int extra,
                            tn_dtype round_to) {
    if (!weight || weight->size < sizeof *weight) {
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: the weight is NULL, or its size is not set", op);
        return NULL;
    }
    tn_tensor *inputs[] = {x, weight->codes, or_none(weight->scales), or_none(weight->zero_points),
                           bias};
    tn_attr attrs[] = {tn_attr_string("format", weight->format ? weight->format : ""),
                       tn_attr_int("block_size", weight->block_size),
                       tn_attr_int("round_to", round_to)};
    return tn_apply(s, op, inputs, BIAS + extra, attrs, 2 + extra);
}

tn_tensor *tn_quantized_linear(tn_scope *s, tn_tensor *x, const tn_quantized_weight *weight,
                               tn_tensor *bias, tn_dtype round_to) {
    return call_with(s, "quantized_linear", x, weight, bias, 1, round_to);
}

tn_tensor *tn_quantized_embedding(tn_scope *s, tn_tensor *indices,
                                  const tn_quantized_weight *weight) {
    return call_with(s, "quantized_embedding", indices, weight, TN_NONE, 0, TN_DTYPE_DEFAULT);
}

/* Bytes from these ranges make finite scales. */
#define PRODUCT_CASE(format, columns, bytes)                                                       \
    "@f32 [N," #columns "] u8[37," #bytes "]:0..123 format=" #format " round_to=i8;"
#define LOOKUP_CASE(format, columns, bytes)                                                        \
    "i64[3]:0..4 u8[5," #bytes "]:128..251 format=" #format ";"
#define EACH_FORMAT(X)                                                                             \
    X(q4_0, 64, 36)                                                                                \
    X(q4_1, 64, 40)                                                                                \
    X(q5_0, 64, 44)                                                                                \
    X(q5_1, 64, 48)                                                                                \
    X(q8_0, 64, 68)                                                                                \
    X(iq4_nl, 64, 36)                                                                              \
    X(mxfp4, 64, 34)                                                                               \
    X(q2_k, 512, 168) X(q3_k, 256, 110) X(q4_k, 256, 144) X(q5_k, 256, 176) X(q6_k, 256, 210)

const tn_op_def *const blocks_ops[] = {
    OPERATOR(.name = "quantized_linear",
             .summary =
                 "input weight^T + bias, for a weight that is stored as tn_quantized_weight "
                 "describes. round_to=bf16 first rounds the input to that. round_to=i8 "
                 "rounds each 32 elements of a row, in f32, to the nearest multiples of "
                 "their largest magnitude / 127, and a row that is not finite then gives NaN.",
             .inputs = "input weight scales? zero_points? bias?",
             ATTRIBUTES(STRING_ATTR("format", ""), INT_ATTR("block_size", 0),
                        INT_ATTR("round_to", 0)),
             .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_PREFER_DECOMPOSITION, .types = linear_types,
             .shapes = linear_shapes, .decompose = linear_decompose, .any_size_inputs = 1 << INPUT,
             .tolerance = 64,
             .tolerance_reason = "the order of a sum, whose zero points may be taken off last",
             .cases = EACH_FORMAT(
                 PRODUCT_CASE) "@f32 [2,N,32] u8[3,18]:128..251 - - [3] format=q4_0;"
                               "[N,96] u4[35,96] f32[35,3] f32(8) [35] block_size=32;"
                               "@f32 [N,48] u4[5,48] f16[5,3] u4[5,3] block_size=16 round_to=i8;"
                               "@f32 [7,160] i8[5,160] f32[5,3] block_size=64;"
                               "@f32 [N,64] u8[5,64] f32[5,4] f32[5,4]:100..150 block_size=16;"
                               "@f32 [3,64] i2[5,64] f32[5,2] block_size=32; [2,5] i4[3,5] "
                               "f32[3,2] block_size=3;"
                               "[N,37] f16[70,37] - - [70]; @f32 [N,67] bf16[9,67]; @f32 [3,N] "
                               "f32[5,N];"
                               "@f32 [N,67] bf16[70,67] round_to=bf16; @f32 [2,40] f32[3,40] "
                               "round_to=i8;"
                               "[0,32] u8[3,34] format=q8_0; [2,0] u8[3,0] format=q8_0"),
    OPERATOR(.name = "quantized_embedding",
             .summary = "The rows at indices, in f32, of a weight that is stored as "
                        "tn_quantized_weight describes.",
             .inputs = "indices weight scales? zero_points?",
             ATTRIBUTES(STRING_ATTR("format", ""), INT_ATTR("block_size", 0)),
             .dtypes = TN_DTYPE_BIT(TN_F32), .types = embedding_types, .shapes = embedding_shapes,
             .decompose = embedding_decompose, .tolerance = 8,
             .tolerance_reason = "a code and its zero point may be scaled apart",
             .cases = EACH_FORMAT(
                 LOOKUP_CASE) "i64[2,N]:0..4 u4[5,48] f32[5,3] u4[5,3] block_size=16;"
                              "i32[]:0..4 i8[5,70] f16[5,2] i8(3) block_size=64;"
                              "i64[N]:0..4 f16[5,37]; i64[3]:0..4 bf16[5,N]; i64[0] f32[5,3]"),
    NULL};
