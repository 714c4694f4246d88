/* Attention: softmax(masks(scale * query @ key)) @ value, with the scale wherever it was put. */
#include <math.h>

#include "lib/passes/match.h"

enum { MOST_MASKS = 4 };

typedef struct scores {
    const tn_node *product;
    double scale;
    int mask_count;
    struct {
        const tn_node *node; /* add or where */
        int side;            /* its input that is the scores */
    } masks[MOST_MASKS];     /* the last one applied comes first */
} scores;

static tn_dtype dtype_at(const tn_graph *graph, int index) {
    return graph_tensor(graph, index)->operand.dtype;
}

/* Models in halves often take the softmax in f32. Gives the value before such a cast, to f32 or
 * from it, if nothing else reads that; else the value itself. */
static int uncast(const tn_graph *graph, int index, bool widens) {
    const tn_node *copy = tn_match_producer(graph, index, "copy");
    if (!copy || tn_match_sole_user(graph, index) < 0) return index;
    tn_dtype wide = dtype_at(graph, widens ? index : copy->inputs[0]);
    tn_dtype half = dtype_at(graph, widens ? copy->inputs[0] : index);
    return wide == TN_F32 && (half == TN_F16 || half == TN_BF16) ? copy->inputs[0] : index;
}

static bool find_scores(const tn_graph *graph, int index, int depth, scores *found) {
    index = uncast(graph, index, true);
    if (tn_match_sole_user(graph, index) < 0) return false;
    found->scale = 1;
    found->mask_count = depth;
    int unscaled = without_factors(graph, index, &found->scale);
    if ((found->product = tn_match_producer(graph, unscaled, "matmul")))
        return tn_match_sole_user(graph, unscaled) >= 0;

    const tn_node *sum = tn_match_producer(graph, index, "add"),
                  *chooser = tn_match_producer(graph, index, "where");
    const tn_node *mask = sum ? sum : chooser;
    if (!mask || mask->attr_count || depth == MOST_MASKS) return false;
    for (int side = chooser ? 1 : 0; side < mask->input_count; side++) {
        found->masks[depth].node = mask;
        found->masks[depth].side = side;
        if (find_scores(graph, mask->inputs[side], depth + 1, found)) return true;
    }
    return false;
}

/* PyTorch's exporter writes where(isnan(p), 0, p) for the queries that see no key. */
static const tn_node *find_softmax(const tn_graph *graph, int weights, bool *nan_to_zero) {
    const tn_node *guard = tn_match_producer(graph, weights, "where");
    const tn_node *test = guard ? tn_match_producer(graph, guard->inputs[0], "isnan") : NULL;
    double zero;
    if (tn_match_sole_user(graph, weights) < 0) return NULL;
    *nan_to_zero = test && test->inputs[0] == guard->inputs[2] &&
                   number_input(graph, guard, 1, &zero) && zero == 0;
    if (*nan_to_zero) weights = guard->inputs[2];
    const tn_node *softmax = tn_match_producer(graph, weights, "softmax");
    int rank = tn_ndim(graph_tensor(graph, weights));
    return softmax && (tn_node_attr(softmax, "dim")->as.integer + rank) % rank == rank - 1 ? softmax
                                                                                           : NULL;
}

/* The `where` of a mask, with `kept` in place of the scores and `hidden` on its other side. */
static tn_tensor *choose(replay *r, const tn_node *node, int side, tn_tensor *kept,
                         tn_tensor *hidden) {
    tn_tensor *condition = replay_get(r, node->inputs[0]);
    return side == 1 ? tn_apply(r->scope, "where", INPUTS(condition, kept, hidden), NO_ATTRS)
                     : tn_apply(r->scope, "where", INPUTS(condition, hidden, kept), NO_ATTRS);
}

static tn_tensor *as_dtype(replay *r, int index, tn_dtype dtype) {
    return tn_to(r->scope, replay_get(r, index), dtype, NULL);
}

/* Any chain of masks amounts to where(keep, scores, 0) + mask. The mask is what the chain makes of
 * scores that are all 0, and `keep` is 0 wherever some `where` has replaced the score. */
static void record_masks(replay *r, const scores *found, tn_dtype dtype, tn_tensor **mask,
                         tn_tensor **keep) {
    tn_scope *s = r->scope;
    *mask = *keep = TN_NONE;
    for (int i = found->mask_count - 1; i >= 0; i--) {
        const tn_node *node = found->masks[i].node;
        int side = found->masks[i].side;
        if (node->input_count == 2) {
            tn_tensor *term = as_dtype(r, node->inputs[1 - side], dtype);
            *mask = *mask == TN_NONE ? term : tn_apply(s, "add", INPUTS(*mask, term), NO_ATTRS);
            continue;
        }
        tn_tensor *zero = tn_scalar(s, 0, dtype),
                  *fill = as_dtype(r, node->inputs[3 - side], dtype);
        *mask = choose(r, node, side, *mask == TN_NONE ? zero : *mask, fill);
        *keep = choose(r, node, side, *keep == TN_NONE ? tn_scalar(s, 1, dtype) : *keep, zero);
    }
}

static bool multiplies_matrices(const tn_graph *graph, const tn_node *product) {
    return tn_ndim(graph_tensor(graph, product->inputs[0])) >= 2 &&
           tn_ndim(graph_tensor(graph, product->inputs[1])) >= 2;
}

tn_tensor *match_attention(replay *r, int result) {
    const tn_graph *graph = r->graph;
    const tn_node *blend = tn_match_producer(graph, result, "matmul");
    if (!blend || !multiplies_matrices(graph, blend)) return NULL;
    bool nan_to_zero;
    const int weights = uncast(graph, uncast(graph, blend->inputs[0], false), true);
    const tn_node *softmax = find_softmax(graph, weights, &nan_to_zero);
    scores found;
    if (!softmax || !find_scores(graph, softmax->inputs[0], 0, &found) ||
        !multiplies_matrices(graph, found.product))
        return NULL;
    int query = without_factors(graph, found.product->inputs[0], &found.scale);
    int key = without_factors(graph, found.product->inputs[1], &found.scale);
    /* Operands may be widened to the result's dtype, but not narrowed. */
    const tn_dtype dtype = dtype_at(graph, result);
    const int last = found.mask_count ? found.masks[0].node->outputs[0] : query;
    if (!isnormal((float)found.scale) ||
        (dtype != TN_F32 && (dtype_at(graph, query) != dtype || dtype_at(graph, last) != dtype)))
        return NULL;

    tn_scope *s = r->scope;
    tn_tensor *inputs[] = {as_dtype(r, query, dtype),
                           tn_transpose(s, as_dtype(r, key, dtype), -2, -1),
                           replay_get(r, blend->inputs[1]), TN_NONE, TN_NONE};
    tn_attr attrs[] = {tn_attr_float("scale", found.scale), tn_attr_int("nan_to_zero", 1)};
    /* The two operators agree where there is no mask, and more backends have PyTorch's. */
    if (!found.mask_count && !nan_to_zero)
        return tn_apply(s, "scaled_dot_product_attention", inputs, 3, attrs, 1);
    record_masks(r, &found, dtype, &inputs[3], &inputs[4]);
    return tn_apply(s, "masked_scaled_dot_product_attention", inputs, 5, attrs,
                    nan_to_zero ? 2 : 1);
}
