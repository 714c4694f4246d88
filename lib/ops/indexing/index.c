/* index and index_put: reading and writing where several index tensors, broadcast together, say. */
#include "lib/ops/elementwise/formula.h"

#include <string.h>

/* Where the list of indices starts among the inputs. */
static int first_index(const tn_job *job) { return *(const int *)job->data; }

static tn_status index_types(tn_job *job) {
    for (int i = first_index(job); i < job->input_count; i++) {
        if (!tn_operand_present(job->inputs[i]))
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "an index is absent");
        if (rule_index_input(job, i) != TN_OK) return tn_scope_status(job->scope);
    }
    return TN_OK;
}

static tn_status index_put_types(tn_job *job) {
    if (job->inputs[1]->dtype == job->dtype) return index_types(job);
    return tn_fail(job->scope, TN_ERROR_DTYPE, "the values are %s, but the input is %s",
                   tn_dtype_name(job->inputs[1]->dtype), tn_dtype_name(job->dtype));
}

/* The shape of the elements that the indices pick. */
static tn_status picked_shape(const tn_job *job, tn_dims *picked) {
    tn_scope *s = job->scope;
    const tn_dims *shape = &job->inputs[0]->shape;
    const tn_dims dims = tn_job_dims(job, "dims");
    if (dims.rank < 1 || dims.rank > shape->rank ||
        dims.rank != job->input_count - first_index(job))
        return tn_fail(s, TN_ERROR_INDEX, "%d indices do not go with %d dimensions of %s",
                       job->input_count - first_index(job), dims.rank, tn_dims_text(shape).text);
    tn_dims common = TN_DIMS(), rest = TN_DIMS();
    int used = 0;
    for (int d = 0; d < shape->rank; d++) {
        if (used == dims.rank || dims.size[used] != d)
            rest.size[rest.rank++] = shape->size[d];
        else if (tn_broadcast_shapes(s, &common, &job->inputs[first_index(job) + used++]->shape))
            return tn_fail_context(s, "the indices");
    }
    const int64_t place = tn_job_int(job, "place");
    if (used < dims.rank || place < 0 || place > rest.rank)
        return tn_fail(s, TN_ERROR_INDEX, "dims must ascend, and they and place must fit %s",
                       tn_dims_text(shape).text);
    if (rest.rank + common.rank > TN_MAX_RANK)
        return tn_fail(s, TN_ERROR_SHAPE, "the result would have over %d dimensions", TN_MAX_RANK);
    *picked = dims_joined(dims_joined(dims_part(&rest, 0, (int)place), common),
                          dims_part(&rest, (int)place, rest.rank));
    return TN_OK;
}

static tn_status index_shapes(tn_job *job) { return picked_shape(job, &job->outputs[0]->shape); }

static tn_status index_put_shapes(tn_job *job) {
    const tn_dims *values = &job->inputs[1]->shape;
    tn_dims picked = TN_DIMS();
    if (picked_shape(job, &picked) != TN_OK) return tn_scope_status(job->scope);
    bool fits = values->rank <= picked.rank;
    for (int d = 0; fits && d < values->rank; d++)
        fits = values->size[d] == 1 ||
               !rule_sizes_differ(values->size[d], picked.size[picked.rank - values->rank + d]);
    if (fits) return rule_same_shape(job);
    return tn_fail(job->scope, TN_ERROR_SHAPE,
                   "the values %s do not broadcast to the indexed elements, %s",
                   tn_dims_text(values).text, tn_dims_text(&picked).text);
}

/* The call with the input's indexed dimensions merged into one, at `place`. */
typedef struct merged {
    int place;
    tn_dims order; /* of the input's dimensions before the merge */
    tn_tensor *permuted, *input, *index;
} merged;

/* Looking an index up among the valid ones is what wraps it, and refuses it if out of range. */
static merged merge_dims(tn_scope *s, const tn_job *job, tn_tensor *const *inputs) {
    const tn_dims dims = tn_job_dims(job, "dims");
    merged m = {.place = (int)tn_job_int(job, "place")};
    tn_dims rest = TN_DIMS();
    for (int d = 0, used = 0; d < tn_ndim(inputs[0]); d++) {
        if (used == dims.rank || dims.size[used] != d) {
            rest.size[rest.rank++] = d;
            continue;
        }
        tn_tensor *size = tn_int(s, tn_size(inputs[0], d));
        tn_tensor *valid = compose_unary(s, "arange", size);
        tn_tensor *index =
            tn_apply(s, "index_select", INPUTS(valid, inputs[first_index(job) + used]),
                     ATTRS(tn_attr_int("wrap", tn_job_int(job, "wrap"))));
        m.index = used++ ? tn_add(s, tn_mul(s, m.index, size), index) : index;
    }
    m.order = dims_joined(dims_joined(dims_part(&rest, 0, m.place), dims),
                          dims_part(&rest, m.place, rest.rank));
    m.permuted = tn_permute(s, inputs[0], m.order);
    m.input = tn_flatten(s, m.permuted, m.place, m.place + dims.rank - 1);
    return m;
}

static tn_status decompose_index(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const merged m = merge_dims(s, job, inputs);
    return compose_finish(s, job, compose_index_select(s, m.input, m.place, m.index), outputs);
}

static tn_status decompose_index_put(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    tn_dims picked = TN_DIMS();
    picked_shape(job, &picked);
    if (tn_dims_product(&picked) == 0) return compose_finish(s, job, inputs[0], outputs);
    const merged m = merge_dims(s, job, inputs);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    tn_dims flat = tn_shape(m.input), along = dims_filled(flat.rank, 1), back = m.order;
    flat.size[m.place] = along.size[m.place] = tn_numel(m.index);
    tn_tensor *index = tn_expand(s, tn_reshape(s, m.index, along), flat);
    tn_tensor *values = tn_reshape(s, tn_expand(s, inputs[1], picked), flat);
    tn_tensor *y =
        tn_apply(s, "scatter", INPUTS(m.input, index, values),
                 ATTRS(tn_attr_int("dim", m.place),
                       tn_attr_string("reduce", tn_job_int(job, "accumulate") ? "sum" : "")));
    for (int d = 0; d < back.rank; d++) back.size[m.order.size[d]] = d;
    return compose_finish(s, job, tn_permute(s, reshape_like(s, y, m.permuted), back), outputs);
}

/* With the job's own indices: index of `x` if `values` is TN_NONE, else index_put. */
static tn_tensor *at_same_indices(tn_scope *s, const tn_job *job, const tn_derivation *d,
                                  tn_tensor *x, tn_tensor *values, bool accumulate) {
    const tn_dims dims = tn_job_dims(job, "dims");
    const bool puts = values != TN_NONE;
    tn_tensor *inputs[2 + TN_MAX_RANK] = {x, values};
    memcpy(inputs + 1 + puts, d->inputs + first_index(job), (size_t)dims.rank * sizeof *inputs);
    const tn_attr attrs[] = {
        tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("place", tn_job_int(job, "place")),
        tn_attr_int("wrap", tn_job_int(job, "wrap")), tn_attr_int("accumulate", accumulate)};
    return tn_apply(s, puts ? "index_put" : "index", inputs, 1 + puts + dims.rank, attrs, 3 + puts);
}

static tn_status index_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *zeros = filled_like(s, d->inputs[0], 0);
    return give_gradient(s, d, at_same_indices(s, job, d, zeros, d->output_gradients[0], true));
}

static tn_status index_put_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0];
    if (d->needed[1]) d->input_gradients[1] = at_same_indices(s, job, d, g, TN_NONE, false);
    if (d->needed[0] && !tn_job_int(job, "accumulate"))
        g = at_same_indices(s, job, d, g, tn_scalar(s, 0, tn_dtype_of(g)), false);
    return give_gradient(s, d, g);
}

#define BY_INDICES INTS_ATTR("dims"), INT_ATTR("place", 0), INT_ATTR("wrap", 1)

const tn_op_def *const index_ops[] = {
    OPERATOR(.name = "index",
             .summary = "The elements that the i64 indices name: one for each of dims, which "
                        "ascend. They broadcast together, and their dimensions come after place "
                        "of the input's others. With wrap, a negative index counts from the end; "
                        "any other out of range is an error.",
             .inputs = "input indices*", ATTRIBUTES(BY_INDICES), .data = &(const int){1},
             .types = index_types, .shapes = index_shapes, .decompose = decompose_index,
             .cases = "[5,7] i64[N]:-5..4 i64[N]:0..6 dims=0,1; "
                      "[3,4,5,N] i64[2,1]:0..3 i64[3]:0..4 dims=1,2 place=1 wrap=0; "
                      "[3,N,5] i64[4]:0..2 i64[]:-5..4 dims=0,2; [3,2] i64[0] dims=0",
             .gradient = index_gradient, .saves = "indices"),
    OPERATOR(.name = "index_put",
             .summary = "A copy of input in which the elements that index would give are set to "
                        "values, which broadcast to them, or with accumulate increased by them. Of "
                        "several values set in one place, any may stay.",
             .inputs = "input values indices*", ATTRIBUTES(BY_INDICES, INT_ATTR("accumulate", 0)),
             .data = &(const int){2}, .flags = TN_OP_UPDATES_INPUT, .types = index_put_types,
             .shapes = index_put_shapes, .decompose = decompose_index_put,
             .cases = "[5,N] [3,N] {3,0,-1} dims=0; [N,4,3] [2] {1,3} {2,0} dims=1,2 place=1; "
                      "[9,7] [N] i64[N]:-9..8 i64[N]:0..6 dims=0,1 accumulate=1; "
                      "[3,N,5] [4,1] i64[4]:0..2 i64[]:0..4 dims=0,2 accumulate=1 wrap=0; "
                      "[3,2] [] i64[0] dims=0",
             WITHIN(8, "values for one place may be added in any order"),
             .gradient = index_put_gradient, .saves = "indices"),
    NULL,
};
