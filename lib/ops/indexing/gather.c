/* Reading and writing elements at indices, and finding indices. */
#include "lib/ops/elementwise/formula.h"

#include <string.h>

static tn_status indexed_types(tn_job *job) { return rule_index_input(job, 1); }

static tn_status index_select_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape, *index = &job->inputs[1]->shape;
    tn_dims *output = &job->outputs[0]->shape;
    int dim = rule_slicing_dim(job);
    if (dim < 0) return tn_scope_status(job->scope);
    if (input->rank - 1 + index->rank > TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the result would have over %d dimensions",
                       TN_MAX_RANK);
    *output = tn_dims_of(dim, input->size);
    for (int d = 0; d < index->rank; d++) output->size[output->rank++] = index->size[d];
    for (int d = dim + 1; d < input->rank; d++) output->size[output->rank++] = input->size[d];
    return TN_OK;
}

/* The index has the rank of input `other`, and is no larger except along `free_dim`. As in PyTorch,
 * rank 0 counts as one element, and an empty index fits anything. */
static tn_status check_index_fits(const tn_job *job, int other, const char *name, int free_dim) {
    tn_dims index = job->inputs[1]->shape, limit = job->inputs[other]->shape;
    if (tn_dims_product(&index) == 0) return TN_OK;
    if (index.rank == 0) index = TN_DIMS(1);
    if (limit.rank == 0) limit = TN_DIMS(1);
    bool fits = index.rank == limit.rank;
    for (int d = 0; fits && d < index.rank; d++)
        fits = d == free_dim || limit.size[d] == TN_UNKNOWN || index.size[d] <= limit.size[d];
    if (fits) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE,
                   "the index %s must have the rank of the %s %s, and be no larger%s",
                   tn_dims_text(&job->inputs[1]->shape).text, name,
                   tn_dims_text(&job->inputs[other]->shape).text,
                   free_dim < 0 ? "" : " in the other dimensions");
}

static tn_status gather_shapes(tn_job *job) {
    int dim = rule_dim(job);
    job->outputs[0]->shape = job->inputs[1]->shape;
    return dim < 0 ? tn_scope_status(job->scope) : check_index_fits(job, 0, "input", dim);
}

static tn_status scatter_types(tn_job *job) {
    static const char *const reductions[] = {"", "sum", "prod", "amax", "amin", NULL};
    if (rule_choice(job, "reduce", reductions) < 0) return tn_scope_status(job->scope);
    if (job->inputs[2]->dtype != job->dtype)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the source is %s, but the input is %s",
                       tn_dtype_name(job->inputs[2]->dtype), tn_dtype_name(job->dtype));
    return indexed_types(job);
}

static tn_status scatter_shapes(tn_job *job) {
    int dim = rule_dim(job);
    if (dim < 0 || check_index_fits(job, 0, "input", dim) != TN_OK ||
        check_index_fits(job, 2, "source", -1) != TN_OK)
        return tn_scope_status(job->scope);
    return rule_same_shape(job);
}

static tn_status nonzero_types(tn_job *job) {
    job->outputs[0]->dtype = TN_I64;
    return TN_OK;
}

static tn_status nonzero_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape;
    job->outputs[0]->shape = TN_DIMS(tn_dims_product(input) == 0 ? 0 : TN_UNKNOWN, input->rank);
    return TN_OK;
}

static tn_status repeats_types(tn_job *job) {
    job->dtype = job->outputs[0]->dtype = TN_I64;
    return rule_index_input(job, 0);
}

static tn_status repeats_shapes(tn_job *job) {
    const tn_dims *repeats = &job->inputs[0]->shape;
    job->outputs[0]->shape = TN_DIMS(TN_UNKNOWN);
    if (repeats->rank == 1) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE, "the counts must be a vector, not %s",
                   tn_dims_text(repeats).text);
}

static tn_status index_select_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(
        s, d, add_at_indices(s, d->inputs[0], rule_dim(job), d->inputs[1], d->output_gradients[0]));
}

/* These two use the job's dimension and its way of counting. */
static tn_tensor *gathered(tn_scope *s, const tn_job *job, tn_tensor *x, tn_tensor *index) {
    return tn_apply(
        s, "gather", INPUTS(x, index),
        ATTRS(tn_attr_int("dim", rule_dim(job)), tn_attr_int("wrap", tn_job_int(job, "wrap"))));
}

static tn_tensor *scattered(tn_scope *s, const tn_job *job, tn_tensor *x, tn_tensor *index,
                            tn_tensor *source, const char *reduce) {
    return tn_apply(s, "scatter", INPUTS(x, index, source),
                    ATTRS(tn_attr_int("dim", rule_dim(job)),
                          tn_attr_int("wrap", tn_job_int(job, "wrap")),
                          tn_attr_string("reduce", reduce)));
}

static tn_status gather_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(s, d,
                         scattered(s, job, filled_like(s, d->inputs[0], 0), d->inputs[1],
                                   d->output_gradients[0], "sum"));
}

/* These two set the input's gradient and give the source's, which has the shape of the index. In a
 * product each factor gets that of the others, found without dividing by a zero. */
static tn_tensor *product_gradients(tn_scope *s, const tn_job *job, const tn_derivation *d,
                                    tn_tensor *source) {
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0], *index = d->inputs[1];
    d->input_gradients[0] = scattered(s, job, g, index, source, "prod");
    tn_tensor *is_zero = tn_eq(s, source, tn_int(s, 0)), *own = tn_to(s, is_zero, job->dtype, NULL);
    tn_tensor *zeros =
        gathered(s, job, scattered(s, job, filled_like(s, x, 0), index, own, "sum"), index);
    source = tn_where(s, is_zero, tn_int(s, 1), source);
    tn_tensor *all =
        gathered(s, job, scattered(s, job, tn_mul(s, g, x), index, source, "prod"), index);
    return only_where(s, tn_eq(s, zeros, own), tn_div(s, all, source));
}

/* Those that tie for an extreme share its gradient evenly. */
static tn_tensor *extreme_gradients(tn_scope *s, const tn_job *job, const tn_derivation *d,
                                    tn_tensor *source) {
    tn_tensor *x = d->inputs[0], *index = d->inputs[1];
    tn_tensor *y = scattered(s, job, x, index, source, tn_job_string(job, "reduce"));
    tn_tensor *stays = tn_to(s, tn_eq(s, x, y), job->dtype, NULL);
    tn_tensor *wins = tn_to(s, tn_eq(s, source, gathered(s, job, y, index)), job->dtype, NULL);
    tn_tensor *share =
        tn_div(s, d->output_gradients[0], scattered(s, job, stays, index, wins, "sum"));
    d->input_gradients[0] = tn_mul(s, stays, share);
    return tn_mul(s, wins, gathered(s, job, share, index));
}

static tn_status scatter_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0], *index = d->inputs[1], *source = d->inputs[2],
              *of_source;
    const char *reduce = tn_job_string(job, "reduce");
    if (tn_numel(index) == 0) {
        gradient_zero(s, job, d);
        return give_gradient(s, d, g);
    }
    /* Only the part of the source that the index covers is used. */
    int rank = tn_ndim(source);
    bool is_whole = !rank || (is_sized(source) && tn_numel(source) == tn_numel(index));
    tn_tensor *starts = compose_ints(s, dims_filled(rank, 0));
    tn_tensor *ends = tn_ndim(index) ? sizes_of(s, index) : compose_ints(s, TN_DIMS(1));
    if (!*reduce || strcmp(reduce, "sum") == 0) {
        if (d->needed[0])
            d->input_gradients[0] =
                *reduce ? g
                        : tn_apply(s, "scatter",
                                   INPUTS(g, index,
                                          tn_to(s, filled_like(s, index, 0), job->dtype, NULL)),
                                   job->attrs, job->attr_count);
        of_source = d->needed[2] ? gathered(s, job, g, index) : NULL;
    } else {
        tn_tensor *used =
            is_whole ? source : tn_apply(s, "slice", INPUTS(source, starts, ends), NO_ATTRS);
        of_source =
            (strcmp(reduce, "prod") == 0 ? product_gradients : extreme_gradients)(s, job, d, used);
    }
    if (!d->needed[2]) return tn_scope_status(s);
    if (tn_ndim(of_source) < rank) of_source = tn_unsqueeze(s, of_source, 0);
    d->input_gradients[2] =
        is_whole
            ? of_source
            : compose_binary(s, "pad", of_source,
                             tn_cat(s, INPUTS(starts, tn_sub(s, sizes_of(s, source), ends)), 0));
    return tn_scope_status(s);
}

#define BY_INDEX INT_ATTR("dim", 0), INT_ATTR("wrap", 0)
#define OUT_OF_RANGE                                                                               \
    " With wrap, a negative index counts from the end; any other out of range is an error."

const tn_op_def *const gather_ops[] = {
    OPERATOR(.name = "index_select",
             .summary = "The slices along dim that the i64 index names; its dimensions take the "
                        "place of dim." OUT_OF_RANGE,
             .inputs = "input index", ATTRIBUTES(BY_INDEX),
             .flags = TN_OP_PRIMITIVE | TN_OP_MOVES_ELEMENTS, .types = indexed_types,
             .shapes = index_select_shapes,
             .dtypes =
                 TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2), /* whose infinities no cast gives */
             .cases = "[5,N] i64[3]:0..4; [3,4] i64[N]:0..3 dim=1; [2,4,N] i64[2,3]:-4..3 dim=-2 "
                      "wrap=1; [4,N] i64[]:0..3; [3,2] i64[0]",
             .gradient = index_select_gradient, .saves = "index"),
    OPERATOR(.name = "gather",
             .summary = "For dim 1, output[i][j] = input[i][index[i][j]]." OUT_OF_RANGE,
             .inputs = "input index", ATTRIBUTES(BY_INDEX),
             .flags = TN_OP_PRIMITIVE | TN_OP_MOVES_ELEMENTS, .types = indexed_types,
             .shapes = gather_shapes,
             .cases =
                 "[5] i64[N]:0..4; [4,N] i64[6,N]:0..3; [3,5,4] i64[2,N,3]:-5..4 dim=1 wrap=1; "
                 "[] i64[]:0..0; [3,2] i64[0,2]",
             .gradient = gather_gradient, .saves = "index"),
    OPERATOR(.name = "scatter",
             .summary =
                 "A copy of input in which, for dim 1, output[i][index[i][j]] is set to "
                 "source[i][j], or combined with it by reduce: \"sum\", \"prod\", \"amax\" or "
                 "\"amin\". Of several values set in one place, any may stay." OUT_OF_RANGE,
             .inputs = "input index source", ATTRIBUTES(BY_INDEX, STRING_ATTR("reduce", "")),
             .flags = TN_OP_PRIMITIVE, .types = scatter_types, .shapes = scatter_shapes,
             .cases = "[5] {3,0,4} [4]; [4,N] i64[1,N]:-4..3 [2,N] wrap=1; "
                      "[N,4] i64[N,6]:0..3 [N,6] dim=1 reduce=sum; "
                      "[3,N] i64[4,N]:0..2 [4,N] reduce=prod; [3,4] i64[2,N]:0..3 [3,N] dim=-1 "
                      "reduce=amax; [5] i64[N]:0..4 [N] reduce=amin; [3] i64[0] [0]",
             WITHIN(8, "values for one place may be combined in any order"),
             .gradient = scatter_gradient,
             .saves = "index reduce=prod:input reduce=prod:source reduce=amax:input "
                      "reduce=amax:source reduce=amin:input reduce=amin:source"),
    OPERATOR(.name = "nonzero",
             .summary = "The indices of the elements that are not 0, in row-major order: i64 "
                        "[count, rank].",
             .inputs = "input", .types = nonzero_types, .shapes = nonzero_shapes,
             .cases = "[N]; [3,N]:0..1; [2,2,3]:0..0; []; [0,2]"),
    OPERATOR(.name = "repeat_interleave",
             .summary =
                 "0 as often as repeats[0] says, then 1 as often as repeats[1], and so on. A "
                 "negative count is an error.",
             .inputs = "repeats", .dtypes = TN_DTYPE_BIT(TN_I64), .types = repeats_types,
             .shapes = repeats_shapes, .cases = "[N]:0..3; [3]:0..0; [0]"),
    NULL,
};
