/* Reductions, running totals, and the operators that rank or pick out elements. */
#include "plugins/onnx/node.h"

/* A Reduce operator is `before`, then `op` over the axes, then `after`. */
typedef struct reduction {
    const char *op;
    tn_tensor *(*before)(tn_scope *s, tn_tensor *x);
    tn_tensor *(*after)(tn_scope *s, tn_tensor *x);
    bool needs_floats;
} reduction;

static int reduced_rank(const onnx_node *n, bool keepdims) {
    int rank = tn_ndim(n->inputs[0]);
    int64_t count = tn_numel(n->inputs[1]);
    if (keepdims || rank == TN_UNKNOWN) return rank;
    return count > 0 && count <= rank ? rank - (int)count : TN_UNKNOWN;
}

static void reduce(onnx_node *n) {
    const reduction *r = n->data;
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    bool keepdims = onnx_int(n, "keepdims", 1);
    tn_dims axes = TN_DIMS();
    bool is_empty =
        !onnx_is_attribute(n, "axes", 1) && onnx_given(n, 1) && tn_numel(n->inputs[1]) == 0;
    if (!is_empty && !onnx_known_axes(n, 1, &axes)) {
        onnx_defer(n, reduced_rank(n, keepdims));
        return;
    }
    axes = onnx_distinct_axes(s, &axes, tn_ndim(x));
    if (r->needs_floats && !tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) x = cast_to(s, x, TN_F64);
    if (r->before || r->after) x = widened(s, x);
    if (r->before) x = r->before(s, x);
    if (axes.rank || !onnx_int(n, "noop_with_empty_axes", 0))
        x = tn_apply(s, r->op, INPUTS(x),
                     ATTRS(dims_attr("dims", &axes), tn_attr_int("keepdim", keepdims)));
    onnx_give(n, r->after ? r->after(s, x) : x);
}

static void arg_extreme(onnx_node *n) {
    n->outputs[0] = tn_apply(n->s, n->data, INPUTS(n->inputs[0]),
                             ATTRS(tn_attr_int("dim", onnx_axis(n, 0)),
                                   tn_attr_int("keepdim", onnx_int(n, "keepdims", 1) != 0),
                                   tn_attr_int("last", onnx_int(n, "select_last_index", 0) != 0)));
}

/* A running total, and the value with which an exclusive one starts. */
typedef struct running {
    const char *op;
    double start;
} running;

static void cumulate(onnx_node *n) {
    const running *r = n->data;
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int64_t axis = 0;
    if (!onnx_known_int(n, 1, &axis)) {
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(x), tn_shape(x)}, 1);
        return;
    }
    bool reverse = onnx_int(n, "reverse", 0);
    if (reverse) x = tn_flip(s, x, TN_DIMS(axis));
    x = tn_apply(s, r->op, INPUTS(x), ATTRS(tn_attr_int("dim", axis)));
    if (onnx_int(n, "exclusive", 0)) {
        tn_tensor *first = tn_slice(s, x, (int)axis, 0, 1, 1);
        first = tn_full_like(s, first, r->start, TN_DTYPE_DEFAULT, NULL);
        x = tn_cat(s, INPUTS(first, tn_slice(s, x, (int)axis, 0, -1, 1)), (int)axis);
    }
    onnx_give(n, reverse ? tn_flip(s, x, TN_DIMS(axis)) : x);
}

/* log(exp(a) + exp(b)). Equal infinities would have no difference. */
static tn_tensor *log_add_exp(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *gap = tn_where(s, tn_eq(s, a, b), tn_int(s, 0), tn_abs(s, tn_sub(s, a, b)));
    return tn_add(s, tn_maximum(s, a, b), tn_log1p(s, tn_exp(s, tn_neg(s, gap))));
}

/* A parallel scan: each pass doubles the number of elements that a result covers. */
static void log_cumsum_exp(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int axis = onnx_axis(n, 0);
    int64_t length = knows_rank(x) ? tn_size(x, tn_wrap_dim(s, axis, tn_ndim(x))) : TN_UNKNOWN;
    if (length == TN_UNKNOWN) {
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(x), tn_shape(x)}, 1);
        return;
    }
    x = widened(s, x);
    for (uint64_t covered = 1; covered < (uint64_t)length; covered *= 2) {
        int64_t shift = (int64_t)covered;
        tn_tensor *joined = log_add_exp(s, tn_slice(s, x, axis, 0, length - shift, 1),
                                        tn_slice(s, x, axis, shift, length, 1));
        x = tn_cat(s, INPUTS(tn_slice(s, x, axis, 0, shift, 1), joined), axis);
    }
    onnx_give(n, x);
}

static void top_k(onnx_node *n) {
    if (!onnx_given(n, 1)) onnx_require(n, "k");
    tn_tensor *k =
        onnx_is_attribute(n, "k", 1) ? INTS(n->s, onnx_int(n, "k", 0)) : onnx_index_input(n, 1);
    /* Always sorted, since models that say otherwise still compare with runtimes that sort. */
    tn_call(n->s, tn_op_find("topk"), INPUTS(n->inputs[0], k),
            ATTRS(tn_attr_int("dim", onnx_axis(n, -1)), tn_attr_int("sorted", 1),
                  tn_attr_int("largest", onnx_int(n, "largest", 1) != 0)),
            n->outputs, 2);
}

static void unique(onnx_node *n) {
    tn_tensor *x = onnx_has(n, "axis") ? n->inputs[0] : tn_reshape(n->s, n->inputs[0], TN_DIMS(-1));
    tn_call(n->s, tn_op_find("unique"), INPUTS(x),
            ATTRS(tn_attr_int("dim", onnx_axis(n, 0)),
                  tn_attr_int("sorted", onnx_int(n, "sorted", 1) != 0)),
            n->outputs, 4);
}

static void non_zero(onnx_node *n) {
    n->outputs[0] = tn_permute(n->s, tn_nonzero(n->s, n->inputs[0]), TN_DIMS(1, 0));
}

#define REDUCTION "axes keepdims noop_with_empty_axes"

const onnx_translator onnx_reduction_translators[] = {
    {"ArgMax", arg_extreme, 1, 1, "axis keepdims select_last_index", "argmax"},
    {"ArgMin", arg_extreme, 1, 1, "axis keepdims select_last_index", "argmin"},
    {"CumProd", cumulate, 2, 2, "exclusive reverse", &(const running){"cumprod", 1}},
    {"CumSum", cumulate, 2, 2, "exclusive reverse", &(const running){"cumsum", 0}},
    {"LogCumSumExp", log_cumsum_exp, 1, 1, "axis", NULL},
    {"NonZero", non_zero, 1, 1, "", NULL},
    {"ReduceL1", reduce, 1, 2, REDUCTION, &(const reduction){"sum", tn_abs, NULL, false}},
    {"ReduceL2", reduce, 1, 2, REDUCTION, &(const reduction){"sum", tn_square, tn_sqrt, true}},
    {"ReduceLogSum", reduce, 1, 2, REDUCTION, &(const reduction){"sum", NULL, tn_log, true}},
    {"ReduceLogSumExp", reduce, 1, 2, REDUCTION, &(const reduction){"logsumexp", NULL, NULL, true}},
    {"ReduceMax", reduce, 1, 2, REDUCTION, &(const reduction){"amax", NULL, NULL, false}},
    {"ReduceMean", reduce, 1, 2, REDUCTION, &(const reduction){"mean", NULL, NULL, true}},
    {"ReduceMin", reduce, 1, 2, REDUCTION, &(const reduction){"amin", NULL, NULL, false}},
    {"ReduceProd", reduce, 1, 2, REDUCTION, &(const reduction){"prod", NULL, NULL, false}},
    {"ReduceSum", reduce, 1, 2, REDUCTION, &(const reduction){"sum", NULL, NULL, false}},
    {"ReduceSumSquare", reduce, 1, 2, REDUCTION, &(const reduction){"sum", tn_square, NULL, false}},
    {"TopK", top_k, 1, 2, "axis k largest sorted", NULL},
    {"Unique", unique, 1, 1, "axis sorted", NULL},
    {0},
};
