/* Running a builder, and what the builders share. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "plugins/onnx_ml/ml.h"

enum { MOST_OUTPUTS = 2 };

static const ml_builder *builder_of(const tn_job *job) { return tn_op_definition(job->op)->data; }

tn_status ml_build(tn_scope *s, const tn_job *job, tn_tensor *const *inputs, tn_tensor **outputs) {
    builder_of(job)->build(&(ml_node){s, job, inputs, outputs});
    return tn_scope_status(s);
}

/* A tensor of the recording for an operand: symbolic, unless it is a tensor attribute. */
static tn_tensor *stand_in(tn_scope *s, const tn_operand *operand, bool is_attribute) {
    if (!tn_operand_present(operand)) return TN_NONE;
    if (operand->flags & TN_OPERAND_SEQUENCE) tn_fail(s, TN_ERROR_DTYPE, "an input is a sequence");
    if (is_attribute && (operand->flags & TN_OPERAND_CONTIGUOUS) &&
        (operand->data || tn_dims_product(&operand->shape) == 0))
        return tn_from_data(s, operand->data, operand->dtype, operand->shape);
    return tn_input(s, "", operand->dtype, operand->shape, 0);
}

tn_status ml_describe(tn_job *job) {
    int data_inputs = builder_of(job)->data_inputs;
    tn_scope *root = tn_scope_new(NULL), *s = tn_record(root);
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)job->input_count + 1, sizeof *inputs);
    tn_tensor *outputs[MOST_OUTPUTS];
    for (int i = 0; inputs && i < job->input_count; i++)
        inputs[i] = stand_in(s, job->inputs[i], data_inputs && i >= data_inputs);
    if (tn_scope_status(s) || ml_build(s, job, inputs, outputs))
        tn_fail(job->scope, tn_scope_status(s), "%s", tn_scope_message(s));
    else
        for (int i = 0; i < job->output_count; i++) {
            job->outputs[i]->dtype = tn_dtype_of(outputs[i]);
            job->outputs[i]->shape = tn_shape(outputs[i]);
        }
    tn_scope_free(root);
    return tn_scope_status(job->scope);
}

bool ml_expect_count(const ml_node *n, const char *name, int64_t count) {
    if (ml_list(n, name)->count != count)
        tn_fail(n->s, TN_ERROR_FORMAT, "%s has %d values, and takes %" PRId64, name,
                ml_list(n, name)->count, count);
    return !ml_failed(n);
}

tn_tensor *ml_constant(const ml_node *n, const char *name, tn_dtype dtype, tn_dims shape) {
    const tn_attr *list = ml_list(n, name);
    if (!ml_expect_count(n, name, tn_dims_product(&shape))) return NULL;
    tn_tensor *host = tn_empty_host(n->s, dtype, shape);
    if (!host) return NULL;
    tn_convert(tn_data_ptr(host), dtype, list->as.bytes,
               list->kind == TN_ATTR_INTS ? TN_I64 : TN_F64, list->count);
    return tn_to(n->s, host, dtype, tn_device_of(n->inputs[0]));
}

tn_tensor *ml_vector(const ml_node *n, const char *name, tn_dtype dtype) {
    return ml_constant(n, name, dtype, TN_DIMS(ml_list(n, name)->count));
}

tn_tensor *ml_tensor(const ml_node *n, int input, tn_dtype dtype) {
    tn_tensor *given = n->inputs[input];
    if (given == TN_NONE) return given;
    if (tn_is_symbolic(given)) tn_fail(n->s, TN_ERROR_FORMAT, "input %d is not a constant", input);
    tn_tensor *copy = tn_empty_host(n->s, dtype, TN_DIMS(tn_numel(given)));
    size_t bytes = (size_t)tn_numel(copy) * (size_t)tn_dtype_bits(dtype) / 8;
    if (bytes) tn_to_host(n->s, given, tn_data_ptr(copy), bytes, dtype);
    return ml_failed(n) ? NULL : copy;
}

tn_tensor *ml_rows(const ml_node *n, tn_dtype dtype) {
    tn_scope *s = n->s;
    tn_tensor *x = cast_to(s, n->inputs[0], dtype);
    int rank = tn_ndim(x);
    if (rank == TN_UNKNOWN)
        return APPLY(s, "reshape", x, JOIN(s, INTS(s, -1), size_along(s, x, -1)));
    if (x && rank != 1 && rank != 2)
        tn_fail(s, TN_ERROR_SHAPE, "the input has %d dimensions, and must be [rows, features]",
                rank);
    return rank == 2 ? x : tn_unsqueeze(s, x, 0);
}

int ml_post_transform(const ml_node *n) {
    return choice_among(n->s, "post_transform", tn_job_string(n->job, "post_transform"),
                        ML_TRANSFORMS);
}

/* By Winitzki's approximation of the inverse error function, as ONNX's reference defines it. */
static tn_tensor *probit(tn_scope *s, tn_tensor *p) {
    const double a = 0.147;
    tn_tensor *x = tn_sub(s, tn_add(s, p, p), tn_int(s, 1));
    tn_tensor *l = tn_log1p(s, tn_neg(s, tn_square(s, x)));
    tn_tensor *v = tn_add(s, tn_mul(s, l, tn_float(s, 0.5)), tn_float(s, 2 / (M_PI * a)));
    tn_tensor *root = tn_sqrt(s, tn_sub(s, tn_square(s, v), tn_div(s, l, tn_float(s, a))));
    return tn_mul(s, tn_sign(s, x), tn_sqrt(s, tn_mul(s, tn_sub(s, root, v), tn_int(s, 2))));
}

tn_tensor *ml_transformed(tn_scope *s, tn_tensor *scores, int transform) {
    switch (transform) {
    case ML_SOFTMAX: return tn_softmax(s, scores, 1);
    case ML_LOGISTIC: return tn_sigmoid(s, scores);
    case ML_PROBIT: return probit(s, scores);
    case ML_SOFTMAX_ZERO: {
        tn_tensor *is_zero = tn_le(s, tn_abs(s, scores), tn_float(s, 1e-7));
        tn_tensor *shares = tn_softmax(s, tn_where(s, is_zero, tn_float(s, -INFINITY), scores), 1);
        return tn_where(s, is_zero, tn_int(s, 0), shares);
    }
    default: return scores;
    }
}

const int64_t *ml_labels(const ml_node *n, const char *integers, int *count) {
    const tn_attr *strings = ml_list(n, "classlabels_strings"), *numbers = ml_list(n, integers);
    *count = numbers->count;
    if ((strings->count > 0) == (numbers->count > 0))
        tn_fail(n->s, TN_ERROR_FORMAT, "it takes either %s or classlabels_strings", integers);
    if (numbers->count) return numbers->as.ints;
    for (int i = 0; i < strings->count; i++) *count += ((const char *)strings->as.bytes)[i] == 0;
    int64_t *places = tn_scope_alloc(n->s, (size_t)*count + 1, sizeof *places);
    for (int i = 0; places && i < *count; i++) places[i] = i;
    return places;
}
