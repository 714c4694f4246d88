/* Layer norm and RMS norm: d / sqrt(mean(d * d) + eps) * weight + bias, where d is x or x -
 * mean(x). */
#include "lib/passes/match.h"

typedef struct norm {
    int input, weight, bias; /* values, or -1 */
    int dims;                /* how many at the end are normalised */
    bool centred;
    double eps;
} norm;

/* What is averaged, if the value is a mean over the last dimensions that keeps them; else -1. */
static int averaged(const tn_graph *graph, int index, int *dims) {
    const tn_node *mean = tn_match_producer(graph, index, "mean");
    const tn_attr *list = mean ? tn_attr_find(mean->attrs, mean->attr_count, "dims") : NULL;
    int rank = list ? tn_ndim(graph_tensor(graph, mean->inputs[0])) : 0;
    if (rank < 1 || mean->attr_count != 2 || !tn_node_attr(mean, "keepdim")->as.integer) return -1;
    for (int i = 0; i < list->count; i++)
        if ((list->as.ints[i] + rank) % rank < rank - list->count) return -1;
    *dims = list->count;
    return mean->inputs[0];
}

/* x, if the value is x - mean(x) over `dims` dimensions; else -1. */
static int uncentred(const tn_graph *graph, int index, int dims) {
    const tn_node *difference = tn_match_producer(graph, index, "sub");
    int own_dims = 0;
    if (!difference || difference->attr_count) return -1;
    return averaged(graph, difference->inputs[1], &own_dims) == difference->inputs[0] &&
                   own_dims == dims
               ? difference->inputs[0]
               : -1;
}

static int squared(const tn_graph *graph, int index) {
    const tn_node *power = tn_match_producer(graph, index, "pow"),
                  *product = tn_match_producer(graph, index, "mul");
    double exponent;
    if (power && number_input(graph, power, 1, &exponent) && exponent == 2) return power->inputs[0];
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : -1;
}

/* v, if the value is 1 / sqrt(v); else -1. */
static int under_inverse_root(const tn_graph *graph, int index) {
    const tn_node *node = tn_match_producer(graph, index, "rsqrt");
    double one;
    if (node) return node->inputs[0];
    if ((node = tn_match_producer(graph, index, "div")) && !node->attr_count &&
        number_input(graph, node, 0, &one) && one == 1)
        node = tn_match_producer(graph, node->inputs[1], "sqrt");
    else if ((node = tn_match_producer(graph, index, "reciprocal")))
        node = tn_match_producer(graph, node->inputs[0], "sqrt");
    return node ? node->inputs[0] : -1;
}

/* Whether `spread` is mean(deviation^2) + eps. An exporter may compute the deviation twice.
 * Given -1, the deviation is whatever is squared there. */
static bool match_spread(const tn_graph *graph, int deviation, int spread, norm *found) {
    const tn_node *sum = tn_match_producer(graph, spread, "add");
    if (!sum || sum->attr_count) return false;
    int side = number_input(graph, sum, 1, &found->eps)   ? 0
               : number_input(graph, sum, 0, &found->eps) ? 1
                                                          : -1;
    int base = side < 0 ? -1 : squared(graph, averaged(graph, sum->inputs[side], &found->dims));
    if (base < 0 || !(found->eps >= 0)) return false;
    if (deviation < 0) deviation = base;
    int x = uncentred(graph, deviation, found->dims);
    found->centred = x >= 0 && x == uncentred(graph, base, found->dims);
    found->input = found->centred ? x : deviation;
    return found->centred || base == deviation;
}

static bool match_plain(const tn_graph *graph, int index, norm *found) {
    const tn_node *quotient = tn_match_producer(graph, index, "div"),
                  *product = tn_match_producer(graph, index, "mul");
    const tn_node *root = quotient && !quotient->attr_count
                              ? tn_match_producer(graph, quotient->inputs[1], "sqrt")
                              : NULL;
    if (root) return match_spread(graph, quotient->inputs[0], root->inputs[0], found);
    for (int side = 0; product && side < 2; side++)
        if (match_spread(graph, product->inputs[side],
                         under_inverse_root(graph, product->inputs[1 - side]), found))
            return true;
    return false;
}

/* It may have more dimensions in front, of size 1. */
static bool is_parameter(const tn_graph *graph, int index, const norm *found) {
    const tn_tensor *t = graph_tensor(graph, index), *x = graph_tensor(graph, found->input);
    for (int dim = -found->dims; dim < 0; dim++)
        if (tn_size(t, dim) != tn_size(x, dim) || tn_size(t, dim) == TN_UNKNOWN) return false;
    for (int dim = 0; dim < tn_ndim(t) - found->dims; dim++)
        if (tn_size(t, dim) != 1) return false;
    return tn_ndim(t) >= found->dims && tn_ndim(t) <= tn_ndim(x);
}

/* Whether `factor` is 1 / sqrt(spread) * weight, as Keras brackets them. */
static bool match_factor(const tn_graph *graph, int deviation, int factor, norm *found) {
    const tn_node *product = tn_match_producer(graph, factor, "mul");
    for (int side = 0; product && side < 2; side++) {
        found->weight = product->inputs[1 - side];
        if (match_spread(graph, deviation, under_inverse_root(graph, product->inputs[side]),
                         found) &&
            is_parameter(graph, found->weight, found))
            return true;
    }
    found->weight = -1;
    return false;
}

/* What the value is a product of `factor` with; else -1. */
static int cofactor(const tn_graph *graph, int index, int factor) {
    const tn_node *product = tn_match_producer(graph, index, "mul");
    for (int side = 0; product && side < 2; side++)
        if (product->inputs[side] == factor) return product->inputs[1 - side];
    return -1;
}

/* x * factor + (bias - mean * factor), or with -mean * factor + bias: TensorFlow's spellings. */
static bool match_distributed(const tn_graph *graph, int index, norm *found) {
    const tn_node *sum = tn_match_producer(graph, index, "add");
    const tn_node *product =
        sum && !sum->attr_count ? tn_match_producer(graph, sum->inputs[0], "mul") : NULL;
    if (!product || !match_factor(graph, -1, product->inputs[1], found) || !found->centred ||
        found->input != product->inputs[0])
        return false;
    const tn_node *less = tn_match_producer(graph, sum->inputs[1], "sub");
    const tn_node *offset = less ? less : tn_match_producer(graph, sum->inputs[1], "add");
    if (!offset || offset->attr_count) return false;
    int mean = cofactor(graph, offset->inputs[less != NULL], product->inputs[1]), dims = 0;
    const tn_node *negated = tn_match_producer(graph, mean, "neg");
    if (!less) mean = negated ? negated->inputs[0] : -1;
    found->bias = offset->inputs[less == NULL];
    return averaged(graph, mean, &dims) == found->input && dims == found->dims &&
           is_parameter(graph, found->bias, found);
}

static bool match_scaled(const tn_graph *graph, int index, norm *found) {
    const tn_node *product = tn_match_producer(graph, index, "mul");
    for (int side = 0; product && side < 2; side++) {
        int inner = product->inputs[side];
        found->weight = product->inputs[1 - side];
        if (tn_match_sole_user(graph, inner) >= 0 && match_plain(graph, inner, found) &&
            is_parameter(graph, found->weight, found))
            return true;
        if (match_factor(graph, inner, product->inputs[1 - side], found)) return true;
    }
    found->weight = -1;
    return match_plain(graph, index, found);
}

static bool match_shifted(const tn_graph *graph, int index, norm *found) {
    const tn_node *sum = tn_match_producer(graph, index, "add");
    for (int side = 0; sum && !sum->attr_count && side < 2; side++) {
        int inner = sum->inputs[side];
        found->bias = sum->inputs[1 - side];
        if (tn_match_sole_user(graph, inner) >= 0 && match_scaled(graph, inner, found) &&
            found->centred && is_parameter(graph, found->bias, found))
            return true;
    }
    found->bias = -1;
    return match_scaled(graph, index, found);
}

tn_tensor *match_normalization(replay *r, int result) {
    norm found;
    if (!match_distributed(r->graph, result, &found) && !match_shifted(r->graph, result, &found))
        return NULL;
    tn_tensor *inputs[] = {replay_get(r, found.input), replay_get(r, found.weight),
                           replay_get(r, found.bias)};
    for (int i = 1; i < 3; i++) {
        tn_dims shape = tn_shape(inputs[i]);
        if (shape.rank <= found.dims) continue;
        shape = tn_dims_of(found.dims, shape.size + shape.rank - found.dims);
        inputs[i] = tn_reshape(r->scope, inputs[i], shape);
    }
    return tn_apply(r->scope, found.centred ? "layer_norm" : "rms_norm", inputs,
                    found.centred ? 3 : 2,
                    ATTRS(tn_attr_int("dims", found.dims), tn_attr_float("eps", found.eps)));
}
