/* Rules, and parts of rules, that many operators share. */
#include "lib/ops/rules.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

tn_status rule_compute_in(tn_job *job, int count, tn_dtype dtype) {
    if (dtype == TN_DTYPE_DEFAULT) return tn_scope_status(job->scope);
    for (int i = 0; i < count; i++)
        if (tn_operand_present(job->inputs[i])) tn_job_cast(job, i, dtype);
    job->dtype = job->outputs[0]->dtype = dtype;
    return TN_OK;
}

tn_status rule_promote(tn_job *job) {
    return rule_compute_in(job, job->input_count, tn_job_result_type(job, 0, job->input_count));
}

tn_status rule_promote_to_float(tn_job *job) {
    tn_dtype dtype = tn_job_result_type(job, 0, job->input_count);
    if (tn_dtype_in(dtype, TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL))) dtype = TN_F32;
    return rule_compute_in(job, job->input_count, dtype);
}

tn_status rule_compare(tn_job *job) {
    tn_status status = rule_promote(job);
    job->outputs[0]->dtype = TN_BOOL;
    return status;
}

tn_status rule_accumulate(tn_job *job) {
    bool whole = tn_dtype_in(job->dtype, TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL));
    return whole ? rule_compute_in(job, 1, TN_I64) : TN_OK;
}

tn_status rule_values_then_indices(tn_job *job) {
    for (int i = 1; i < job->output_count; i++) job->outputs[i]->dtype = TN_I64;
    return TN_OK;
}

int rule_choice(const tn_job *job, const char *name, const char *const *choices) {
    const char *given = tn_job_string(job, name);
    for (int i = 0; choices[i]; i++)
        if (strcmp(given, choices[i]) == 0) return i;
    char list[200] = "";
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s\"%s\"", i ? ", " : "", choices[i]);
    }
    tn_fail(job->scope, TN_ERROR_ARGUMENT, "%s is \"%s\", but must be one of %s", name, given,
            list);
    return -1;
}

tn_status rule_index_input(tn_job *job, int input) {
    const tn_operand *index = job->inputs[input];
    if (!tn_operand_present(index)) return TN_OK;
    if (!tn_dtype_in(index->dtype, TN_DTYPES_INTEGER))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "indices must be integers, not %s",
                       tn_dtype_name(index->dtype));
    tn_job_cast(job, input, TN_I64);
    return TN_OK;
}

tn_status rule_same_shape(tn_job *job) {
    for (int i = 0; i < job->output_count; i++) job->outputs[i]->shape = job->inputs[0]->shape;
    return TN_OK;
}

tn_status rule_same_shape_along_dim(tn_job *job) {
    return rule_dim(job) < 0 ? tn_scope_status(job->scope) : rule_same_shape(job);
}

int rule_dim(const tn_job *job) {
    return tn_wrap_dim(job->scope, tn_job_int(job, "dim"), job->inputs[0]->shape.rank);
}

int rule_slicing_dim(const tn_job *job) {
    if (job->inputs[0]->shape.rank > 0) return rule_dim(job);
    tn_fail(job->scope, TN_ERROR_INDEX, "a tensor of rank 0 has no dimension to slice");
    return -1;
}

tn_status rule_dims_mask(const tn_job *job, uint32_t *mask) {
    tn_dims dims = tn_job_dims(job, "dims");
    *mask = 0;
    if (dims.rank > TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "%d dimensions are more than the limit of %d",
                       dims.rank, TN_MAX_RANK);
    for (int i = 0; i < dims.rank; i++) {
        int dim = tn_wrap_dim(job->scope, dims.size[i], job->inputs[0]->shape.rank);
        if (dim < 0) return tn_scope_status(job->scope);
        if (*mask >> dim & 1)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "dimension %d is listed twice", dim);
        *mask |= 1u << dim;
    }
    return TN_OK;
}

tn_status rule_reduced_mask(const tn_job *job, bool single, uint32_t *mask) {
    if (single) {
        int dim = rule_dim(job);
        *mask = dim < 0 ? 0 : 1u << dim;
    } else if (rule_dims_mask(job, mask) == TN_OK && *mask == 0) {
        *mask = UINT32_MAX;
    }
    return tn_scope_status(job->scope);
}

tn_status rule_reduced_shape(tn_job *job, bool single) {
    const tn_dims *input = &job->inputs[0]->shape;
    tn_dims *output = &job->outputs[0]->shape;
    bool keep = tn_job_int(job, "keepdim");
    uint32_t mask;
    if (rule_reduced_mask(job, single, &mask) != TN_OK) return tn_scope_status(job->scope);
    output->rank = 0;
    for (int d = 0; d < input->rank; d++) {
        bool reduced = mask >> d & 1;
        if (single && reduced && input->size[d] == 0)
            return tn_fail(job->scope, TN_ERROR_SHAPE, "dimension %d of %s is empty", d,
                           tn_dims_text(input).text);
        if (!reduced || keep) output->size[output->rank++] = reduced ? 1 : input->size[d];
    }
    return TN_OK;
}

tn_status rule_host_shape(const tn_job *job, int input, tn_dims *shape) {
    uint32_t known = 0;
    if (tn_job_host_ints(job, input, shape, &known) != TN_OK) return tn_scope_status(job->scope);
    for (int d = 0; d < shape->rank; d++)
        if ((known >> d & 1) && shape->size[d] < 0)
            return tn_fail(job->scope, TN_ERROR_SHAPE,
                           "a size cannot be negative, as %" PRId64 " is", shape->size[d]);
    return TN_OK;
}

tn_status rule_host_int(const tn_job *job, int input, int64_t *value, bool *known) {
    tn_dims values;
    uint32_t known_bits = 0;
    *known = !tn_operand_present(job->inputs[input]);
    if (*known) return TN_OK;
    if (tn_job_host_ints(job, input, &values, &known_bits) != TN_OK)
        return tn_scope_status(job->scope);
    if (rule_sizes_differ(values.rank, 1))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "input %d must be one integer, not %d", input,
                       values.rank);
    *known = values.rank == 1 && (known_bits & 1);
    if (*known) *value = values.size[0];
    return TN_OK;
}

static int64_t overflowed(tn_scope *s, int64_t a, char sign, int64_t b) {
    tn_fail(s, TN_ERROR_SHAPE, "the size %" PRId64 " %c %" PRId64 " is too large", a, sign, b);
    return TN_UNKNOWN;
}

int64_t rule_add_sizes(tn_scope *s, int64_t a, int64_t b) {
    int64_t sum;
    if (a == TN_UNKNOWN || b == TN_UNKNOWN) return TN_UNKNOWN;
    return __builtin_add_overflow(a, b, &sum) ? overflowed(s, a, '+', b) : sum;
}

int64_t rule_multiply_sizes(tn_scope *s, int64_t a, int64_t b) {
    int64_t product;
    if (a == TN_UNKNOWN || b == TN_UNKNOWN) return TN_UNKNOWN;
    return __builtin_mul_overflow(a, b, &product) ? overflowed(s, a, '*', b) : product;
}

tn_status rule_expect_shape(const tn_job *job, int input, const char *name, tn_dims shape) {
    if (!tn_operand_present(job->inputs[input])) return tn_scope_status(job->scope);
    const tn_dims *given = &job->inputs[input]->shape;
    bool fits = given->rank == shape.rank;
    for (int d = 0; fits && d < shape.rank; d++)
        fits = !rule_sizes_differ(given->size[d], shape.size[d]);
    if (fits) return tn_scope_status(job->scope);
    return tn_fail(job->scope, TN_ERROR_SHAPE, "%s must have shape %s, not %s", name,
                   tn_dims_text(&shape).text, tn_dims_text(given).text);
}

tn_status rule_expect_rank(const tn_job *job, int input, int least, int most, const char *form) {
    const tn_dims *shape = &job->inputs[input]->shape;
    if (shape->rank >= least && shape->rank <= most) return tn_scope_status(job->scope);
    return tn_fail(job->scope, TN_ERROR_SHAPE, "expected %s, not %s", form,
                   tn_dims_text(shape).text);
}

tn_status rule_product_shape(tn_scope *s, const tn_dims *a, const tn_dims *b, tn_dims *result) {
    if (a->rank == 0 || b->rank == 0)
        return tn_fail(s, TN_ERROR_SHAPE, "%s and %s do not multiply: both need a dimension",
                       tn_dims_text(a).text, tn_dims_text(b).text);
    int64_t columns = a->size[a->rank - 1], rows = b->size[b->rank > 1 ? b->rank - 2 : 0];
    if (rule_sizes_differ(columns, rows))
        return tn_fail(s, TN_ERROR_SHAPE, "%s and %s do not multiply: %" PRId64 " != %" PRId64,
                       tn_dims_text(a).text, tn_dims_text(b).text, columns, rows);
    tn_dims batch = dims_part(a, 0, a->rank - 2), other = dims_part(b, 0, b->rank - 2);
    if (tn_broadcast_shapes(s, &batch, &other) != TN_OK)
        return tn_fail_context(s, "the batches of %s and %s", tn_dims_text(a).text,
                               tn_dims_text(b).text);
    if (a->rank > 1) batch.size[batch.rank++] = a->size[a->rank - 2];
    if (b->rank > 1) batch.size[batch.rank++] = b->size[b->rank - 1];
    *result = batch;
    return TN_OK;
}
