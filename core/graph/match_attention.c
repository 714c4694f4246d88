/* Attention: softmax(masks(scale * query @ key)) @ value, with the scale wherever it was put. */
#include "core/graph/match.h"

enum { MOST_MASKS = 3 };

/* A score plus anything below this is that number again, so choosing it is the same as
 * adding it. */
static const double swamping = -1e30;

typedef struct scores {
    const tn_node *product;
    double scale;
    int mask_count;
    struct {
        const tn_node *node; /* add or where */
        int side;            /* its input that is the scores */
    } masks[MOST_MASKS];
} scores;

/* A mask may bring batch dimensions, but no more queries or keys. */
static bool keeps_matrix_shape(const tn_graph *graph, const tn_node *mask, int side) {
    const tn_tensor *before = graph_tensor(graph, mask->inputs[side]),
                    *after = graph_tensor(graph, mask->outputs[0]);
    for (int dim = -2; dim < 0; dim++)
        if (tn_size(before, dim) == 1 && tn_size(after, dim) != 1) return false;
    return true;
}

static bool find_scores(const tn_graph *graph, int index, int depth, scores *found) {
    if (!has_one_use(graph, index)) return false;
    found->scale = 1;
    found->mask_count = depth;
    int unscaled = without_factors(graph, index, &found->scale);
    if ((found->product = made_by(graph, unscaled, "matmul"))) return has_one_use(graph, unscaled);

    const tn_node *sum = made_by(graph, index, "add"), *chooser = made_by(graph, index, "where");
    const tn_node *mask = sum ? sum : chooser;
    if (!mask || mask->attr_count || depth == MOST_MASKS) return false;
    for (int side = chooser ? 1 : 0; side < mask->input_count; side++) {
        double hidden;
        if (chooser && !(number_input(graph, chooser, 3 - side, &hidden) && hidden <= swamping))
            continue;
        found->masks[depth].node = mask;
        found->masks[depth].side = side;
        if (keeps_matrix_shape(graph, mask, side) &&
            find_scores(graph, mask->inputs[side], depth + 1, found))
            return true;
    }
    return false;
}

/* PyTorch's exporter writes where(isnan(p), 0, p) for the queries that see no key. */
static const tn_node *find_softmax(const tn_graph *graph, int weights) {
    const tn_node *guard = made_by(graph, weights, "where");
    const tn_node *test = guard ? made_by(graph, guard->inputs[0], "isnan") : NULL;
    double zero;
    if (!has_one_use(graph, weights)) return NULL;
    if (test && test->inputs[0] == guard->inputs[2] && number_input(graph, guard, 1, &zero) &&
        zero == 0)
        weights = guard->inputs[2];
    const tn_node *softmax = made_by(graph, weights, "softmax");
    int rank = tn_ndim(graph_tensor(graph, weights));
    return softmax && (node_int(softmax, "dim") + rank) % rank == rank - 1 ? softmax : NULL;
}

static tn_tensor *record_mask(replay *r, const scores *found, tn_dtype dtype) {
    tn_scope *s = r->scope;
    tn_tensor *total = TN_NONE;
    for (int i = 0; i < found->mask_count; i++) {
        const tn_node *node = found->masks[i].node;
        int side = found->masks[i].side;
        tn_tensor *operands[3];
        for (int j = 0; j < node->input_count; j++)
            operands[j] = j == side ? tn_scalar(s, 0, dtype) : replay_get(r, node->inputs[j]);
        tn_tensor *mask = node->input_count == 2 ? operands[1 - side]
                                                 : tn_apply(s, "where", operands, 3, NO_ATTRS);
        total = i ? tn_apply(s, "add", INPUTS(total, mask), NO_ATTRS) : mask;
    }
    return total;
}

static bool multiplies_matrices(const tn_graph *graph, const tn_node *product) {
    return tn_ndim(graph_tensor(graph, product->inputs[0])) >= 2 &&
           tn_ndim(graph_tensor(graph, product->inputs[1])) >= 2;
}

tn_tensor *match_attention(replay *r, int result) {
    const tn_graph *graph = r->graph;
    const tn_node *blend = made_by(graph, result, "matmul");
    const tn_node *softmax =
        blend && multiplies_matrices(graph, blend) ? find_softmax(graph, blend->inputs[0]) : NULL;
    scores found;
    if (!softmax || !find_scores(graph, softmax->inputs[0], 0, &found) ||
        !multiplies_matrices(graph, found.product))
        return NULL;
    tn_tensor *query =
        replay_get(r, without_factors(graph, found.product->inputs[0], &found.scale));
    tn_tensor *key = replay_get(r, without_factors(graph, found.product->inputs[1], &found.scale));
    return tn_apply(r->scope, "scaled_dot_product_attention",
                    INPUTS(query, tn_transpose(r->scope, key, -2, -1),
                           replay_get(r, blend->inputs[1]),
                           record_mask(r, &found, query->operand.dtype)),
                    ATTRS(tn_attr_float("scale", found.scale)));
}
