/* Copies that exporters write where a view, or the operator on the tensor as it lies, will do. */
#include "lib/passes/match.h"

tn_tensor *match_selection(replay *r, int result) {
    const tn_node *pick = tn_match_producer(r->graph, result, "index_select");
    double index;
    if (!pick || !tn_match_number(r->graph, pick->inputs[1], 0, &index)) return NULL;
    const int dim = (int)tn_node_attr(pick, "dim")->as.integer;
    const tn_tensor *source = graph_tensor(r->graph, pick->inputs[0]);
    const double size = tn_ndim(source) > 0 ? (double)tn_size(source, dim) : 0;
    if (index >= size || index < (tn_node_attr(pick, "wrap")->as.integer ? -size : 0)) return NULL;
    return tn_select(r->scope, replay_get(r, pick->inputs[0]), dim, (int64_t)index);
}

static bool is_absent_or_all(const tn_graph *graph, int index, int64_t count, double number) {
    const tn_value *vector = tn_graph_value(graph, index);
    bool is_all = !vector || tn_match_per_channel(vector, 1, 0, count);
    for (int64_t i = 0; vector && is_all && i < count; i++)
        is_all = tn_channel_value(vector, i) == number;
    return is_all;
}

static bool has_shape_of(const tn_graph *graph, const tn_node *reshape, int x) {
    const tn_node *shape = tn_match_producer(graph, reshape->inputs[1], "shape");
    const tn_tensor *own = graph_tensor(graph, reshape->outputs[0]),
                    *other = graph_tensor(graph, x);
    return (shape && shape->inputs[0] == x && !shape->attr_count) ||
           (tn_numel(own) > 0 && tn_dims_equal(&own->operand.shape, &other->operand.shape));
}

/* Whether [N, C, ...] becomes [N, groups, the rest], with whole channels in each group. */
static bool splits_channels(const tn_graph *graph, const tn_node *reshape) {
    const tn_tensor *x = graph_tensor(graph, reshape->inputs[0]);
    const tn_tensor *y = graph_tensor(graph, reshape->outputs[0]);
    const tn_value *sizes = tn_graph_value(graph, reshape->inputs[1]);
    if (tn_ndim(x) < 2 || tn_ndim(y) != 3 || tn_size(x, 1) < 1 || tn_size(y, 1) < 1 ||
        tn_size(x, 1) % tn_size(y, 1) != 0)
        return false;
    if (tn_size(x, 0) != TN_UNKNOWN) return tn_size(x, 0) == tn_size(y, 0);
    return sizes->constant && tn_channel_value(sizes, 0) == 0 && reshape->attr_count == 1 &&
           reshape->attrs[0].as.integer;
}

/* The other operand, if the value is `op` of a constant for each channel and a value that nothing
 * else reads; else the value itself. */
static int without_channel_term(replay *r, int index, const char *op, tn_tensor **term) {
    const tn_node *node = tn_match_producer(r->graph, index, op);
    const tn_value *result = tn_graph_value(r->graph, index);
    *term = TN_NONE;
    if (!node || node->attr_count || result->shape.rank < 2) return index;
    const tn_value *constant = tn_graph_value(r->graph, node->inputs[1]);
    const tn_value *rest = tn_graph_value(r->graph, node->inputs[0]);
    if (!tn_match_per_channel(constant, result->shape.rank, 1, result->shape.size[1]) ||
        tn_numel(constant->constant) != result->shape.size[1] || constant->dtype != TN_F32 ||
        rest->dtype != TN_F32 || !tn_dims_equal(&rest->shape, &result->shape) ||
        tn_match_sole_user(r->graph, rest->index) < 0)
        return index;
    *term = replay_get(r, constant->index);
    return rest->index;
}

static tn_tensor *as_vector(tn_scope *s, tn_tensor *term) {
    return term == TN_NONE ? term : tn_flatten(s, term, 0, -1);
}

/* PyTorch's exporters write group norm as the instance norm of a reshaped input, which would take
 * a channels-last picture apart and back. */
tn_tensor *match_group_norm(replay *r, int result) {
    const tn_graph *graph = r->graph;
    tn_tensor *weight, *bias;
    int plain =
        without_channel_term(r, without_channel_term(r, result, "add", &bias), "mul", &weight);
    const tn_node *back = tn_match_producer(graph, plain, "reshape");
    const tn_node *norm = back ? tn_match_producer(graph, back->inputs[0], "group_norm") : NULL;
    const tn_node *apart = norm ? tn_match_producer(graph, norm->inputs[0], "reshape") : NULL;
    if (!apart || !splits_channels(graph, apart) || !has_shape_of(graph, back, apart->inputs[0]))
        return NULL;
    const int64_t groups = tn_size(graph_tensor(graph, norm->inputs[0]), 1);
    const int64_t given = tn_node_attr(norm, "groups")->as.integer;
    if ((given && given != groups) || !is_absent_or_all(graph, tn_node_input(norm, 1), groups, 1) ||
        !is_absent_or_all(graph, tn_node_input(norm, 2), groups, 0))
        return NULL;
    tn_scope *s = r->scope;
    return tn_apply(
        s, "group_norm",
        INPUTS(replay_get(r, apart->inputs[0]), as_vector(s, weight), as_vector(s, bias)),
        ATTRS(tn_attr_int("groups", groups), *tn_node_attr(norm, "eps")));
}
