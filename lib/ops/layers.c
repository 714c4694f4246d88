/* Steps that the rules, decompositions and wrappers of the model operators share. */
#include "lib/ops/layers.h"

#include <inttypes.h>

tn_dims dims_part(const tn_dims *dims, int first, int end) {
    if (end <= first || first < 0 || end > TN_MAX_RANK) return TN_DIMS();
    return tn_dims_of(end - first, dims->size + first);
}

tn_dims dims_joined(tn_dims a, tn_dims b) {
    for (int i = 0; i < b.rank && a.rank + i < TN_MAX_RANK; i++) a.size[a.rank + i] = b.size[i];
    a.rank += b.rank;
    return a;
}

tn_dims dims_range(int first, int end) {
    tn_dims dims = dims_filled(end - first, first);
    for (int i = 0; i < dims.rank && i < TN_MAX_RANK; i++) dims.size[i] += i;
    return dims;
}

tn_dims dims_filled(int count, int64_t value) {
    tn_dims dims = {count > 0 ? count : 0, {0}};
    for (int i = 0; i < count && i < TN_MAX_RANK; i++) dims.size[i] = value;
    return dims;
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

int layer_rank(tn_scope *s, const char *call, tn_tensor *x, int least, int most, const char *form) {
    tn_dims shape = tn_shape(x);
    if (!x || x == TN_NONE)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: expected %s, but got no tensor", call, form);
    else if (shape.rank == TN_UNKNOWN)
        tn_fail(s, TN_ERROR_STATE, "%s: the rank of %s must be known", call, form);
    else if (shape.rank < least || shape.rank > most)
        tn_fail(s, TN_ERROR_SHAPE, "%s: expected %s, not %s", call, form,
                tn_dims_text(&shape).text);
    return tn_scope_status(s) == TN_OK ? shape.rank : -1;
}

tn_tensor *layer_ints(tn_scope *s, tn_dims values) {
    if (values.rank < 0 || values.rank > TN_MAX_RANK) {
        tn_fail(s, TN_ERROR_ARGUMENT, "a list has %d values; the limit is %d", values.rank,
                TN_MAX_RANK);
        return NULL;
    }
    return tn_ints(s, values.size, values.rank);
}

tn_tensor *layer_sizes(tn_scope *s, tn_tensor *x, int first, int end) {
    tn_dims shape = tn_shape(x), part = dims_part(&shape, first, end);
    if (shape.rank != TN_UNKNOWN && tn_dims_product(&part) != TN_UNKNOWN)
        return layer_ints(s, part);
    return tn_slice(s, tn_shape_tensor(s, x), 0, first, end, 1);
}

tn_tensor *layer_reduce(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim) {
    return tn_apply(
        s, op, INPUTS(x),
        ATTRS(tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("keepdim", keepdim)));
}

tn_tensor *layer_with_number(tn_scope *s, const char *op, tn_tensor *x, double number) {
    return compose_binary(s, op, x, tn_float(s, number));
}

tn_tensor *layer_affine(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias) {
    if (weight != TN_NONE) x = compose_binary(s, "mul", x, weight);
    return bias == TN_NONE ? x : compose_binary(s, "add", x, bias);
}

tn_tensor *layer_per_channel(tn_scope *s, tn_tensor *x, int rank) {
    for (int d = 2; x != TN_NONE && d < rank; d++) x = tn_unsqueeze(s, x, -1);
    return x;
}

tn_tensor *layer_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index) {
    return tn_apply(s, "index_select", INPUTS(x, index), ATTRS(tn_attr_int("dim", dim)));
}

tn_tensor *layer_pad(tn_scope *s, tn_tensor *x, tn_dims begin, tn_dims end, tn_tensor *value) {
    int rank = tn_ndim(x), first = rank - begin.rank;
    if (first < 0) return x; /* the scope has failed */
    int64_t pads[2 * TN_MAX_RANK] = {0};
    bool grows = false;
    for (int i = 0; i < begin.rank; i++) {
        pads[first + i] = begin.size[i] > 0 ? begin.size[i] : 0;
        pads[rank + first + i] = end.size[i] > 0 ? end.size[i] : 0;
        grows = grows || begin.size[i] > 0 || end.size[i] > 0;
    }
    if (grows) x = tn_apply(s, "pad", INPUTS(x, tn_ints(s, pads, 2 * rank), value), NO_ATTRS);
    for (int i = 0; i < begin.rank; i++)
        if (begin.size[i] < 0 || end.size[i] < 0)
            x = tn_slice(s, x, first + i, begin.size[i] < 0 ? -begin.size[i] : 0,
                         end.size[i] < 0 ? end.size[i] : INT64_MAX, 1);
    return x;
}

tn_tensor *layer_counting(tn_scope *s, int64_t first, int64_t step, int64_t count) {
    int64_t *values = tn_alloc(s, (size_t)count + 1, sizeof *values);
    if (!values) return NULL;
    for (int64_t i = 0; i < count; i++) values[i] = first + i * step;
    tn_tensor *result = tn_from_data(s, values, TN_I64, TN_DIMS(count));
    tn_free(values);
    return result;
}
