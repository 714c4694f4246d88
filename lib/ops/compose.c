/* Steps that decompositions, gradients and wrappers are composed of. */
#include "lib/ops/compose.h"

tn_tensor *compose_widen(tn_scope *s, tn_tensor *x) {
    tn_dtype dtype = tn_dtype_of(x);
    return dtype == TN_F16 || dtype == TN_BF16 ? tn_to(s, x, TN_F32, NULL) : x;
}

tn_status compose_finish(tn_scope *s, const tn_job *job, tn_tensor *result, tn_tensor **outputs) {
    outputs[0] = tn_to(s, result, job->outputs[0]->dtype, NULL);
    return tn_scope_status(s);
}

tn_tensor *compose_unary(tn_scope *s, const char *op, tn_tensor *x) {
    return tn_apply(s, op, INPUTS(x), NO_ATTRS);
}

tn_tensor *compose_binary(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b) {
    return tn_apply(s, op, INPUTS(a, b), NO_ATTRS);
}

tn_tensor *compose_ints(tn_scope *s, tn_dims values) {
    if (values.rank < 0 || values.rank > TN_MAX_RANK) {
        tn_fail(s, TN_ERROR_ARGUMENT, "a list has %d values; the limit is %d", values.rank,
                TN_MAX_RANK);
        return NULL;
    }
    return tn_ints(s, values.size, values.rank);
}

tn_tensor *compose_sizes(tn_scope *s, tn_tensor *x, int first, int end) {
    tn_dims shape = tn_shape(x), part = dims_part(&shape, first, end);
    bool is_known = shape.rank != TN_UNKNOWN;
    for (int d = 0; d < part.rank; d++) is_known &= part.size[d] != TN_UNKNOWN;
    if (is_known) return compose_ints(s, part);
    return tn_slice(s, tn_shape_tensor(s, x), 0, first, end, 1);
}

tn_tensor *compose_reduce(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim) {
    return tn_apply(
        s, op, INPUTS(x),
        ATTRS(tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("keepdim", keepdim)));
}

tn_tensor *compose_reduced_rows(tn_scope *s, const tn_job *job, tn_tensor *x, bool single) {
    tn_dims shape = tn_shape(x), order = {0};
    int64_t sizes[2] = {1, 1};
    uint32_t mask;
    rule_reduced_mask(job, single, &mask);
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (int d = 0; d < shape.rank; d++) {
            if ((mask >> d & 1) != reduced) continue;
            order.size[order.rank++] = d;
            sizes[reduced] = rule_multiply_sizes(s, sizes[reduced], shape.size[d]);
        }
    return tn_reshape(s, tn_permute(s, compose_widen(s, x), order), tn_dims_of(2, sizes));
}

tn_tensor *compose_with_number(tn_scope *s, const char *op, tn_tensor *x, double number) {
    return compose_binary(s, op, x, tn_float(s, number));
}

tn_tensor *compose_affine(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias) {
    if (weight != TN_NONE) x = compose_binary(s, "mul", x, weight);
    return bias == TN_NONE ? x : compose_binary(s, "add", x, bias);
}

tn_tensor *compose_per_channel(tn_scope *s, tn_tensor *x, int rank) {
    for (int d = 2; x != TN_NONE && d < rank; d++) x = tn_unsqueeze(s, x, -1);
    return x;
}

tn_tensor *compose_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index) {
    return tn_apply(s, "index_select", INPUTS(x, index), ATTRS(tn_attr_int("dim", dim)));
}

tn_tensor *compose_pad(tn_scope *s, tn_tensor *x, tn_dims begin, tn_dims end, tn_tensor *value) {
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

tn_tensor *compose_counting(tn_scope *s, int64_t first, int64_t step, int64_t count) {
    int64_t *values = tn_alloc(s, (size_t)count + 1, sizeof *values);
    if (!values) return NULL;
    for (int64_t i = 0; i < count; i++) values[i] = first + i * step;
    tn_tensor *result = tn_from_data(s, values, TN_I64, TN_DIMS(count));
    tn_free(values);
    return result;
}
