/* Roundabout spellings that cost a GPU a launch each. Every function here gives what the node
 * amounts to, or NULL. */
#include "backends/gpu/rewrite.h"

static bool is_known(const tn_dims *shape) {
    bool known = shape->rank >= 0;
    for (int d = 0; d < shape->rank; d++) known &= shape->size[d] > 0;
    return known;
}

/* What the value is a cast of, or -1. */
static int uncast(const tn_graph *graph, int value) {
    const tn_node *copy = tn_match_producer(graph, value, "copy");
    return copy ? copy->inputs[0] : -1;
}

/* A norm of halves computes in f32 anyway, so the casts round it can go. Gives the norm, if `value`
 * is such a cast back and nothing else needs the f32 result. */
static const tn_node *widened_norm(const tn_graph *graph, int value) {
    const int wide = uncast(graph, value);
    const tn_node *norm = producer_of(graph, wide);
    if (!node_is(norm, "layer_norm rms_norm") || dtype_of(graph, wide) != TN_F32 ||
        tn_match_sole_user(graph, wide) < 0)
        return NULL;
    const int narrow = uncast(graph, norm->inputs[0]);
    const tn_dtype dtype = dtype_of(graph, value);
    return narrow >= 0 && dtype_of(graph, narrow) == dtype && (dtype == TN_F16 || dtype == TN_BF16)
               ? norm
               : NULL;
}

static tn_tensor *narrow_norm(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                              const tn_node *node) {
    const tn_node *norm = widened_norm(graph, node->outputs[0]);
    return norm ? call_on(s, r, norm, tn_rewriter_get(r, uncast(graph, norm->inputs[0]))) : NULL;
}

/* Llama and its kin multiply by the weight after the cast back. */
static tn_tensor *weighted_norm(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                                const tn_node *node) {
    for (int side = 0; side < 2; side++) {
        const int normalised = node->inputs[side], weight = node->inputs[1 - side];
        const tn_node *widened = widened_norm(graph, normalised);
        const tn_node *norm = widened ? widened : producer_of(graph, normalised);
        const tn_dims *shape = shape_of(graph, weight);
        if (!node_is(norm, "rms_norm") || tn_node_input(norm, 1) >= 0 ||
            tn_match_sole_user(graph, normalised) < 0 ||
            tn_node_attr(norm, "dims")->as.integer != 1 || shape->rank != 1 || shape->size[0] < 0 ||
            shape->size[0] != last_size(shape_of(graph, normalised), 1) ||
            dtype_of(graph, weight) != dtype_of(graph, normalised))
            continue;
        const int x = widened ? uncast(graph, norm->inputs[0]) : norm->inputs[0];
        tn_tensor *inputs[] = {tn_rewriter_get(r, x), tn_rewriter_get(r, weight)};
        return tn_apply(s, "rms_norm", inputs, 2, norm->attrs, norm->attr_count);
    }
    return NULL;
}

/* Mixed precision casts a value once for each product that reads it. */
static tn_tensor *earlier_cast(tn_rewriter *r, const tn_graph *graph, int index) {
    const tn_node *node = tn_graph_node(graph, index);
    const tn_value *source = tn_graph_value(graph, node->inputs[0]);
    const tn_dtype dtype = dtype_of(graph, node->outputs[0]);
    if (source->dtype != TN_F32 || bytes_of(dtype) != 2 || may_escape(graph, node->outputs[0]))
        return NULL;
    for (int i = 0; source->users[i] < index; i++) {
        const tn_node *other = tn_graph_node(graph, source->users[i]);
        if (other->op == node->op && dtype_of(graph, other->outputs[0]) == dtype)
            return tn_rewriter_get(r, other->outputs[0]);
    }
    return NULL;
}

/* An embedding's padding row differs only in its gradient. */
static tn_tensor *idle_choice(tn_rewriter *r, const tn_graph *graph, const tn_node *node) {
    const tn_dims *shape = shape_of(graph, node->outputs[0]);
    const bool is_idle = node->inputs[1] == node->inputs[2] && is_known(shape) &&
                         tn_dims_equal(shape, shape_of(graph, node->inputs[1])) &&
                         !may_escape(graph, node->outputs[0]);
    return is_idle ? tn_rewriter_get(r, node->inputs[1]) : NULL;
}

static bool swaps_last_two(const tn_graph *graph, const tn_node *node) {
    const int rank =
        node_is(node, "transpose permute") ? shape_of(graph, node->inputs[0])->rank : 0;
    if (rank < 2) return false;
    if (node_is(node, "transpose")) {
        const int64_t first = (tn_node_attr(node, "dim0")->as.integer + rank) % rank;
        const int64_t second = (tn_node_attr(node, "dim1")->as.integer + rank) % rank;
        return min(first, second) == rank - 2 && max(first, second) == rank - 1;
    }
    const tn_attr *dims = tn_node_attr(node, "dims");
    bool swaps = dims->count == rank;
    for (int d = 0; swaps && d < rank; d++)
        swaps = (dims->as.ints[d] + rank) % rank == (d < rank - 2 ? d : 2 * rank - 3 - d);
    return swaps;
}

/* The value that gives a reshape one of its last sizes alone, or -1. */
static int size_given(const tn_graph *graph, const tn_node *reshape, int back) {
    const tn_node *list = tn_match_producer(graph, reshape->inputs[1], "cat");
    const tn_dims one = TN_DIMS(1);
    if (!list || list->input_count < back) return -1;
    for (int i = 1; i <= back; i++)
        if (!tn_dims_equal(shape_of(graph, list->inputs[list->input_count - i]), &one)) return -1;
    return list->inputs[list->input_count - back];
}

/* Whether a reshape's sizes are put together of pieces, and none is a 0 that copies the input's. */
static bool has_plain_sizes(const tn_graph *graph, const tn_node *reshape) {
    const tn_node *list = tn_match_producer(graph, reshape->inputs[1], "cat");
    for (int i = 0; list && i < list->input_count; i++) {
        const tn_value *piece = tn_graph_value(graph, list->inputs[i]);
        for (int64_t j = 0; piece->constant && j < tn_numel(piece->constant); j++)
            if (tn_channel_value(piece, j) == 0) return false;
    }
    return list != NULL;
}

/* PyTorch's exporter transposes the keys between two reshapes, the first of which copies them. */
static tn_tensor *untransposed(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                               const tn_node *node) {
    const tn_node *outer = producer_of(graph, node->inputs[0]);
    if (swaps_last_two(graph, outer)) return tn_rewriter_get(r, outer->inputs[0]);
    const tn_node *swap = node_is(outer, "reshape") ? producer_of(graph, outer->inputs[0]) : NULL;
    const tn_node *inner = swaps_last_two(graph, swap) ? producer_of(graph, swap->inputs[0]) : NULL;
    if (!node_is(inner, "reshape") || may_escape(graph, node->outputs[0])) return NULL;

    const tn_dims *matrices = shape_of(graph, inner->outputs[0]);
    const tn_dims *result = shape_of(graph, node->outputs[0]);
    const int rows = size_given(graph, inner, 2);
    if (last_size(result, 1) < 1 || last_size(result, 1) != last_size(matrices, 1) ||
        last_size(result, 2) != last_size(matrices, 2) ||
        (last_size(result, 2) < 0 && (rows < 0 || rows != size_given(graph, outer, 1))))
        return NULL;
    const tn_node *before = tn_match_producer(graph, inner->inputs[0], "reshape");
    tn_tensor *x = tn_rewriter_get(r, (before ? before : inner)->inputs[0]);
    if (has_plain_sizes(graph, outer)) {
        tn_tensor *sizes = tn_rewriter_get(r, outer->inputs[1]);
        tn_tensor *parts[] = {tn_narrow(s, sizes, 0, 0, result->rank - 2),
                              tn_narrow(s, sizes, 0, -1, 1), tn_narrow(s, sizes, 0, -2, 1)};
        return tn_apply(s, "reshape", (tn_tensor *[]){x, tn_cat(s, parts, 3, 0)}, 2, NULL, 0);
    }
    return is_known(result) ? tn_reshape(s, x, *result) : NULL;
}

/* How many of their last sizes two shapes share. */
static int shared_sizes(const tn_dims *a, const tn_dims *b) {
    int count = 0;
    while (count < min(a->rank, b->rank) && last_size(a, count + 1) == last_size(b, count + 1))
        count++;
    return count;
}

/* A batch of matrices, with the batch dimensions of `to` in place of those of `from`; NULL if it
 * has others. */
static tn_tensor *rebatched(tn_scope *s, tn_tensor *x, const tn_dims *from, tn_dims to) {
    tn_dims own = tn_shape(x);
    if (!is_known(&own) || own.rank != from->rank) return NULL;
    for (int back = 1; back <= 2; back++) {
        to.size[to.rank - back] = last_size(&own, back);
        own.size[own.rank - back] = last_size(from, back);
    }
    return tn_dims_equal(&own, from) ? tn_reshape(s, x, to) : NULL;
}

/* Scores, computed with the shape `to`: a product, and perhaps a bias that is the same in both. */
static tn_tensor *rebatched_scores(tn_scope *s, tn_rewriter *r, const tn_graph *graph, int value,
                                   const tn_dims *to) {
    const tn_dims *from = shape_of(graph, value);
    const tn_node *sum = tn_match_producer(graph, value, "add");
    const int scores = sum ? sum->inputs[0] : value;
    const tn_node *product = tn_match_producer(graph, scores, "matmul");
    if (!product || tn_match_sole_user(graph, value) < 0 || tn_match_sole_user(graph, scores) < 0 ||
        !tn_dims_equal(from, shape_of(graph, scores)))
        return NULL;
    const tn_dims *bias = sum ? shape_of(graph, sum->inputs[1]) : NULL;
    for (int back = shared_sizes(from, to) + 1; bias && back <= bias->rank; back++)
        if (last_size(bias, back) != 1 || bias->rank > to->rank) return NULL;
    tn_tensor *query = rebatched(s, tn_rewriter_get(r, product->inputs[0]), from, *to);
    tn_tensor *key = rebatched(s, tn_rewriter_get(r, product->inputs[1]), from, *to);
    if (!query || !key) return NULL;
    return sum ? call_on(s, r, sum, tn_matmul(s, query, key)) : tn_matmul(s, query, key);
}

/* Swin and DETR split the batch of their scores only to add a mask. With the whole of attention in
 * that shape, it is recognised. */
static tn_tensor *rebatched_attention(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                                      const tn_node *node) {
    const tn_node *softmax = tn_match_producer(graph, node->inputs[0], "softmax");
    const tn_node *back = softmax ? tn_match_producer(graph, softmax->inputs[0], "reshape") : NULL;
    const tn_node *sum = back ? tn_match_producer(graph, back->inputs[0], "add") : NULL;
    const tn_node *split = sum ? tn_match_producer(graph, sum->inputs[0], "reshape") : NULL;
    if (!split || tn_match_sole_user(graph, node->inputs[0]) < 0) return NULL;
    const tn_dims *from = shape_of(graph, node->inputs[0]), *to = shape_of(graph, back->inputs[0]);
    const int64_t dim = tn_node_attr(softmax, "dim")->as.integer;
    if (!is_known(from) || !is_known(to) || shared_sizes(from, to) < 2 ||
        (dim != -1 && dim != from->rank - 1) ||
        !tn_dims_equal(from, shape_of(graph, split->inputs[0])) ||
        !tn_dims_equal(to, shape_of(graph, split->outputs[0])))
        return NULL;
    tn_tensor *scores = rebatched_scores(s, r, graph, split->inputs[0], to);
    tn_tensor *value = rebatched(s, tn_rewriter_get(r, node->inputs[1]), from, *to);
    if (!scores || !value) return NULL;
    tn_tensor *y = tn_matmul(s, tn_softmax(s, call_on(s, r, sum, scores), -1), value);
    return tn_reshape(s, y, *shape_of(graph, node->outputs[0]));
}

/* Asking for the shape of a scaled value would keep the product. */
static tn_tensor *shape_before_scaling(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                                       const tn_node *node) {
    const tn_node *product = tn_match_producer(graph, node->inputs[0], "mul");
    for (int side = 0; product && side < 2; side++)
        if (shape_of(graph, product->inputs[1 - side])->rank == 0)
            return call_on(s, r, node, tn_rewriter_get(r, product->inputs[side]));
    return NULL;
}

static bool respell(tn_scope *s, tn_rewriter *r, int index, void *context) {
    const tn_graph *graph = context;
    const tn_node *node = tn_graph_node(graph, index);
    tn_tensor *result = NULL;
    if (node_is(node, "copy")) result = narrow_norm(s, r, graph, node);
    if (node_is(node, "copy") && !result) result = earlier_cast(r, graph, index);
    if (node_is(node, "mul")) result = weighted_norm(s, r, graph, node);
    if (node_is(node, "where")) result = idle_choice(r, graph, node);
    if (node_is(node, "matmul")) result = rebatched_attention(s, r, graph, node);
    if (node_is(node, "shape")) result = shape_before_scaling(s, r, graph, node);
    if (swaps_last_two(graph, node)) result = untransposed(s, r, graph, node);
    if (result) tn_rewriter_set(r, node->outputs[0], result);
    return result != NULL;
}

tn_graph *rewrite_spellings(tn_scope *s, tn_graph *graph) {
    return tn_graph_rewrite(s, graph, respell, graph);
}
