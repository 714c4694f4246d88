/* Scaled dot-product attention: as PyTorch defines it, and as models spell it out. */
#include "lib/ops/gradient.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, MASK, KEEP, RESULT = KEEP, GRADIENT };

static tn_status attention_types(tn_job *job) {
    tn_dtype key = job->inputs[KEY]->dtype, value = job->inputs[VALUE]->dtype;
    if (key != job->dtype || value != job->dtype)
        return tn_fail(job->scope, TN_ERROR_DTYPE,
                       "query, key and value must have one dtype, not %s, %s and %s",
                       tn_dtype_name(job->dtype), tn_dtype_name(key), tn_dtype_name(value));
    const tn_operand *mask = job->inputs[MASK];
    if (!tn_operand_present(mask) || mask->dtype == TN_BOOL) return TN_OK;
    if (mask->dtype != job->dtype && mask->dtype != TN_F32)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the mask must be bool or %s, not %s",
                       tn_dtype_name(job->dtype), tn_dtype_name(mask->dtype));
    tn_job_cast(job, MASK, job->dtype);
    return TN_OK;
}

/* The shape of query @ key^T. */
static tn_status scores_shape(const tn_job *job, tn_dims *scores) {
    rule_expect_rank(job, QUERY, 2, TN_MAX_RANK, "a query [..., L, E]");
    rule_expect_rank(job, KEY, 2, TN_MAX_RANK, "a key [..., S, E]");
    if (rule_expect_rank(job, VALUE, 2, TN_MAX_RANK, "a value [..., S, V]"))
        return tn_scope_status(job->scope);
    const tn_dims *key = &job->inputs[KEY]->shape;
    tn_dims transposed = *key;
    transposed.size[key->rank - 2] = key->size[key->rank - 1];
    transposed.size[key->rank - 1] = key->size[key->rank - 2];
    rule_product_shape(job->scope, &job->inputs[QUERY]->shape, &transposed, scores);
    return tn_fail_context(job->scope, "the query and the transposed key");
}

static tn_status result_shape(tn_job *job, const tn_dims *scores) {
    rule_product_shape(job->scope, scores, &job->inputs[VALUE]->shape, &job->outputs[0]->shape);
    return tn_fail_context(job->scope, "the scores and the value");
}

/* The mask may bring batch dimensions, but no more queries or keys. */
static tn_status apply_mask_shape(tn_scope *s, const tn_dims *mask, tn_dims *scores) {
    int64_t queries = scores->size[scores->rank - 2], keys = scores->size[scores->rank - 1];
    tn_dims masked = *scores;
    if (tn_broadcast_shapes(s, &masked, mask) != TN_OK) return tn_fail_context(s, "the mask");
    if (rule_sizes_differ(masked.size[masked.rank - 2], queries) ||
        rule_sizes_differ(masked.size[masked.rank - 1], keys))
        return tn_fail(s, TN_ERROR_SHAPE, "the mask %s is larger than the scores %s",
                       tn_dims_text(mask).text, tn_dims_text(scores).text);
    masked.size[masked.rank - 2] = queries;
    *scores = masked;
    return TN_OK;
}

static tn_status attention_shapes(tn_job *job) {
    tn_dims scores;
    if (scores_shape(job, &scores) != TN_OK) return tn_scope_status(job->scope);
    if (tn_operand_present(job->inputs[MASK]) &&
        apply_mask_shape(job->scope, &job->inputs[MASK]->shape, &scores) != TN_OK)
        return tn_scope_status(job->scope);
    return result_shape(job, &scores);
}

static tn_status masked_attention_shapes(tn_job *job) {
    tn_dims scores;
    if (scores_shape(job, &scores) != TN_OK) return tn_scope_status(job->scope);
    for (int i = MASK; i <= KEEP; i++)
        if (tn_operand_present(job->inputs[i]) &&
            tn_broadcast_shapes(job->scope, &scores, &job->inputs[i]->shape) != TN_OK)
            return tn_fail_context(job->scope, "the scores and their mask");
    return result_shape(job, &scores);
}

static tn_status backward_types(tn_job *job) {
    tn_job_cast(job, RESULT, job->dtype);
    tn_job_cast(job, GRADIENT, job->dtype);
    return attention_types(job);
}

static tn_status backward_shapes(tn_job *job) {
    if (attention_shapes(job) != TN_OK) return tn_scope_status(job->scope);
    const tn_dims result = job->outputs[0]->shape;
    job->outputs[MASK]->shape = TN_DIMS(0);
    for (int i = QUERY; i <= VALUE; i++) {
        const tn_dims *own = &job->inputs[i]->shape;
        tn_dims *shape = &job->outputs[i]->shape;
        *shape = result;
        for (int back = 1; back <= 2; back++)
            shape->size[result.rank - back] = own->size[own->rank - back];
    }
    if (tn_job_int(job, "of_mask")) {
        job->outputs[MASK]->shape = result;
        job->outputs[MASK]->shape.size[result.rank - 1] =
            job->outputs[KEY]->shape.size[result.rank - 2];
    }
    rule_expect_shape(job, RESULT, "the result", result);
    return rule_expect_shape(job, GRADIENT, "the gradient", result);
}

/* `x`, a query or a key, times the scale; in f32 at least. */
static tn_tensor *scaled(tn_scope *s, const tn_job *job, tn_tensor *x) {
    double scale = tn_job_float(job, "scale");
    if (isnan(scale)) scale = 1 / sqrt((double)tn_size(x, -1));
    return compose_with_number(s, "mul", compose_widen(s, x), scale);
}

static tn_tensor *transposed(tn_scope *s, tn_tensor *x) {
    return tn_transpose(s, compose_widen(s, x), -2, -1);
}

/* [..., L, S] */
static tn_tensor *scaled_scores(tn_scope *s, const tn_job *job, tn_tensor *const *inputs) {
    return tn_matmul(s, scaled(s, job, inputs[QUERY]), transposed(s, inputs[KEY]));
}

static tn_tensor *add_mask(tn_scope *s, tn_tensor *scores, tn_tensor *mask) {
    tn_dtype dtype = tn_dtype_of(scores);
    if (tn_dtype_of(mask) == TN_BOOL)
        mask = tn_where(s, mask, tn_scalar(s, 0, dtype), tn_scalar(s, -INFINITY, dtype));
    return compose_binary(s, "add", scores, mask);
}

/* The softmax. If `sees_nothing` is given, it gets the rows that are wholly hidden. Their weights
 * would be NaN, and would spoil every gradient, so they are those of equal scores. */
static tn_tensor *weights_of(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                             tn_tensor *keep, tn_tensor **sees_nothing) {
    int64_t queries = tn_size(inputs[QUERY], -2), keys = tn_size(inputs[KEY], -2);
    tn_tensor *scores = scaled_scores(s, job, inputs);
    if (keep != TN_NONE) scores = except_where(s, compose_with_number(s, "eq", keep, 0), scores);
    if (tn_job_int(job, "is_causal")) {
        tn_tensor *rows = tn_unsqueeze(s, compose_counting(s, 0, 1, queries), 1);
        scores =
            add_mask(s, scores, compose_binary(s, "le", compose_counting(s, 0, 1, keys), rows));
    }
    if (inputs[MASK] != TN_NONE) scores = add_mask(s, scores, inputs[MASK]);
    if (sees_nothing && keys > 0) {
        *sees_nothing = compose_with_number(
            s, "eq", compose_reduce(s, "amax", scores, TN_DIMS(-1), true), -INFINITY);
        scores = except_where(s, *sees_nothing, scores);
    }
    return tn_softmax(s, scores, -1);
}

/* For both operators. */
static tn_status attention_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    const bool has_keep = job->input_count > KEEP;
    const bool gives_zeros = has_keep ? tn_job_int(job, "hidden_to_zero") : inputs[MASK] != TN_NONE;
    tn_tensor *sees_nothing = NULL;
    tn_tensor *weights = weights_of(s, job, inputs, has_keep ? inputs[KEEP] : TN_NONE,
                                    gives_zeros ? &sees_nothing : NULL);
    if (tn_job_int(job, "nan_to_zero"))
        weights = except_where(s, compose_unary(s, "isnan", weights), weights);
    tn_tensor *y = tn_matmul(s, weights, compose_widen(s, inputs[VALUE]));
    if (sees_nothing) y = except_where(s, sees_nothing, y);
    return compose_finish(s, job, y, outputs);
}

static tn_status backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *sees_nothing = NULL;
    tn_tensor *weights =
        weights_of(s, job, inputs, TN_NONE, inputs[MASK] != TN_NONE ? &sees_nothing : NULL);
    tn_tensor *g = compose_widen(s, inputs[GRADIENT]);
    if (sees_nothing) g = except_where(s, sees_nothing, g);
    tn_tensor *dots = tn_sum(s, tn_mul(s, g, inputs[RESULT]), TN_DIMS(-1), true);
    tn_tensor *of_scores =
        tn_mul(s, weights, tn_sub(s, tn_matmul(s, g, transposed(s, inputs[VALUE])), dots));
    outputs[QUERY] = tn_matmul(s, of_scores, scaled(s, job, inputs[KEY]));
    outputs[KEY] = tn_matmul(s, transposed(s, of_scores), scaled(s, job, inputs[QUERY]));
    outputs[VALUE] = tn_matmul(s, transposed(s, weights), g);
    outputs[MASK] = tn_job_int(job, "of_mask") ? of_scores : tn_zeros(s, job->dtype, TN_DIMS(0));
    for (int i = QUERY; i <= MASK; i++) compose_finish(s, job, outputs[i], &outputs[i]);
    return tn_scope_status(s);
}

static tn_status attention_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *const *x = d->inputs;
    tn_attr attrs[] = {*tn_job_attr(job, "scale"), *tn_job_attr(job, "is_causal"),
                       tn_attr_int("of_mask", d->needed[MASK])};
    return tn_call(
        s, tn_op_find("attention_backward"),
        INPUTS(x[QUERY], x[KEY], x[VALUE], x[MASK], d->outputs[0], d->output_gradients[0]), attrs,
        3, d->input_gradients, 4);
}

/* Repeats each head of `x` until there are as many as the query has. */
static tn_tensor *share_heads(tn_scope *s, tn_tensor *x, tn_tensor *query) {
    const char *call = "scaled_dot_product_attention", *form = "[..., heads, length, features]";
    if (check_rank(s, call, query, 3, TN_MAX_RANK, form) < 0 ||
        check_rank(s, call, x, 3, TN_MAX_RANK - 1, form) < 0)
        return NULL;
    int64_t heads = tn_size(x, -3), wanted = tn_size(query, -3);
    if (heads == 1 || (heads == wanted && heads != TN_UNKNOWN)) return x;
    if (heads == TN_UNKNOWN || wanted == TN_UNKNOWN)
        tn_fail(s, TN_ERROR_STATE, "%s: with enable_gqa the numbers of heads must be known", call);
    else if (heads == 0 || wanted % heads != 0)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the query's %" PRId64 " heads are no multiple of %" PRId64,
                call, wanted, heads);
    if (tn_scope_status(s) != TN_OK) return NULL;
    tn_dims sizes = dims_filled(tn_ndim(x) + 1, -1);
    sizes.size[sizes.rank - 3] = wanted / heads;
    return tn_flatten(s, tn_expand(s, tn_unsqueeze(s, x, -3), sizes), -4, -3);
}

/* The heads of `x` as [groups, the rest]. */
static tn_tensor *in_groups(tn_scope *s, tn_tensor *x, int64_t groups) {
    if (x == TN_NONE || tn_ndim(x) < 3) return x;
    x = tn_unsqueeze(s, x, -4);
    tn_dims sizes = tn_shape(x);
    if (!x || sizes.size[sizes.rank - 3] == 1) return x;
    sizes.size[sizes.rank - 4] = groups;
    sizes.size[sizes.rank - 3] /= groups;
    return tn_reshape(s, x, sizes);
}

/* A call that is neither recorded nor taped broadcasts a key's head to its group, and copies
 * nothing. Gives the number of groups, or 0 to repeat the heads. */
static int64_t broadcast_groups(tn_scope *s, tn_tensor *const *x) {
    int64_t heads[MASK + 1];
    for (int i = QUERY; i <= MASK; i++) {
        if (tn_is_symbolic(x[i]) || is_taped(s, x[i]) || tn_ndim(x[i]) == TN_MAX_RANK) return 0;
        heads[i] = x[i] && x[i] != TN_NONE && tn_ndim(x[i]) >= 3 ? tn_size(x[i], -3) : 1;
    }
    const bool fits = heads[KEY] > 1 && heads[VALUE] == heads[KEY] && heads[QUERY] > heads[KEY] &&
                      heads[QUERY] % heads[KEY] == 0 &&
                      (heads[MASK] == 1 || heads[MASK] == heads[QUERY]);
    return fits ? heads[KEY] : 0;
}

tn_tensor *tn_scaled_dot_product_attention(tn_scope *s, tn_tensor *query, tn_tensor *key,
                                           tn_tensor *value, tn_tensor *mask, bool is_causal,
                                           double scale, bool enable_gqa) {
    uint64_t mark = tn_mark(s);
    tn_tensor *x[] = {query, key, value, mask};
    const int64_t groups = enable_gqa ? broadcast_groups(s, x) : 0;
    for (int i = QUERY; groups && i <= MASK; i++) x[i] = in_groups(s, x[i], groups);
    for (int i = KEY; enable_gqa && !groups && i <= VALUE; i++) x[i] = share_heads(s, x[i], query);
    tn_attr attrs[] = {tn_attr_int("is_causal", is_causal), tn_attr_float("scale", scale)};
    tn_tensor *y = tn_apply(s, "scaled_dot_product_attention", x, 4, attrs, scale == 0 ? 1 : 2);
    return tn_drop_since(s, mark, groups ? tn_flatten(s, y, -4, -3) : y);
}

#define OF_ATTENTION                                                                               \
    .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_NARROW, .dtypes = TN_DTYPES_FLOAT,        \
    .tolerance = 128,                                                                              \
    .tolerance_reason = "two sums of products, with a softmax between that magnifies the first "   \
                        "one's error"

const tn_op_def *const attention_ops[] = {
    OPERATOR(.name = "scaled_dot_product_attention",
             .summary = "softmax(query key^T * scale + mask) value, for query [..., L, E], key "
                        "[..., S, E] and value [..., S, V]; batch dimensions and the mask "
                        "broadcast. A scale of NaN means 1 / sqrt(E). A bool mask hides the keys "
                        "where it is false, and is_causal hides those after the query's own "
                        "index. A query with every key hidden gives zeros.",
             .inputs = "query key value mask?",
             ATTRIBUTES(FLOAT_ATTR("scale", NAN), INT_ATTR("is_causal", 0)), OF_ATTENTION,
             .types = attention_types, .shapes = attention_shapes, .decompose = attention_decompose,
             .gradient = attention_gradient, .saves = "query key value mask result",
             .cases = "[2,3,4]:-1..1 [2,N,4]:-1..1 [2,N,5]:-1..1;"
                      "[N,8]:-1..1 [6,8]:-1..1 [6,8]:-1..1 is_causal=1;"
                      "[3,N]:-1..1 [4,N]:-1..1 [4,N]:-1..1;"
                      "[2,3,17,16]:-1..1 [2,3,19,16]:-1..1 [2,3,19,16]:-1..1 [2,1,1,19]:-4..4;"
                      "[2,2,9,4]:-1..1 [2,1,2,4]:-1..1 [2,1,2,3]:-1..1 bool[9,2] scale=0.3;"
                      "[5,4]:-1..1 [7,4]:-1..1 [7,2]:-1..1 bool[2,5,7] is_causal=1;"
                      "[2,0,4] [2,3,4] [2,3,4]; [2,4]:-1..1 [0,4] [0,3];"
                      "[2,40,4] [2,40,4] [2,40,3] is_causal=1"),
    OPERATOR(.name = "attention_backward",
             .summary =
                 "The gradients of scaled_dot_product_attention's query, key, value and mask, each "
                 "with the result's batch dimensions. The last is empty unless of_mask is 1.",
             .inputs = "query key value mask? result gradient", .output_count = 4,
             ATTRIBUTES(FLOAT_ATTR("scale", NAN), INT_ATTR("is_causal", 0), INT_ATTR("of_mask", 0)),
             OF_ATTENTION, .types = backward_types, .shapes = backward_shapes,
             .decompose = backward_decompose,
             .cases =
                 "[2,3,4]:-1..1 [N,4]:-1..1 [N,5]:-1..1 - [2,3,5]:-1..1 [2,3,5]:-1..1 is_causal=1;"
                 "[N,8]:-1..1 [2,8]:-1..1 [2,8]:-1..1 bool[N,2] [N,8]:-1..1 [N,8]:-1..1 scale=0.3;"
                 "[3,4]:-1..1 [5,4]:-1..1 [5,2]:-1..1 [5] [3,2]:-1..1 [3,2]:-1..1 of_mask=1"),
    OPERATOR(.name = "masked_scaled_dot_product_attention",
             .summary =
                 "softmax(where(keep != 0, query key^T * scale, 0) + mask) value, which is "
                 "what plans make of attention that a model spells out. The shapes, the "
                 "scale and is_causal are as for scaled_dot_product_attention, but mask and keep "
                 "broadcast freely with the scores. A query with every key hidden gives "
                 "NaN, as softmax does, or zeros with hidden_to_zero. nan_to_zero makes weights of "
                 "NaN 0.",
             .inputs = "query key value mask? keep?",
             ATTRIBUTES(FLOAT_ATTR("scale", NAN), INT_ATTR("nan_to_zero", 0),
                        INT_ATTR("is_causal", 0), INT_ATTR("hidden_to_zero", 0)),
             OF_ATTENTION, .shapes = masked_attention_shapes, .decompose = attention_decompose,
             .cases = "[2,3,4] [2,N,4] [2,N,5] [3,N] nan_to_zero=1;"
                      "[2,3,17,16]:-1..1 [2,3,19,16]:-1..1 [2,3,19,16] [2,1,1,19] scale=0.3;"
                      "@f32 [2,N,4] [2,5,4] [5,3] [N,5] f32{1,0,1,1,0};"
                      "@f32 [3,4] [4,4] [4,3] - f32{0,1,0,1} nan_to_zero=1;"
                      "[5,4] [7,4] [7,2] is_causal=1 hidden_to_zero=1;"
                      "[1,4] [5,4] [5,2] [2,3,5]; [3,4] [1,4] [5,2] [5];"
                      "[2,0,4] [2,3,4] [2,3,4] [3]; [2,4]:-1..1 [0,4] [0,3] [0]"),
    NULL};
