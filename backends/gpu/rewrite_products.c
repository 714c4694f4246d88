/* Products of one input with several constant weights become one, of which each result is a slice:
 * a transformer's queries, keys and values, and the two halves of a gated layer. */
#include "backends/gpu/rewrite.h"

/* Larger weights keep the device busy by themselves, and the joined one is a second copy. */
enum { MAX_JOINED = 64, MAX_JOINED_BYTES = 64 << 20 };

typedef struct pass {
    const tn_graph *graph;
    tn_scope *host;
    bool *is_done; /* for each node */
} pass;

typedef struct product {
    int node, sum; /* the product's, and that which adds its bias or -1 */
    int bias, result;
    int64_t width;
} product;

static bool is_bias(const tn_graph *graph, int value, const tn_value *sums) {
    const tn_value *bias = tn_graph_value(graph, value);
    return bias->constant && bias->dtype == sums->dtype && bias->shape.rank == 1 &&
           bias->shape.size[0] == last_size(&sums->shape, 1);
}

/* Whether the readers of a value lose nothing if it has gaps between its rows. A sum would have
 * been the product's own epilogue. */
static bool is_read_in_place(const tn_graph *graph, int value) {
    const tn_value *v = tn_graph_value(graph, value);
    bool is = !may_escape(graph, value);
    for (int i = 0; is && i < v->user_count; i++) {
        const tn_node *user = tn_graph_node(graph, v->users[i]);
        is = definition_of(user)->view ||
             node_is(user, "shape mul silu gelu sigmoid " ATTENTION_OPERATORS);
    }
    return is;
}

static bool read_product(const tn_graph *graph, int index, int input, product *p) {
    const tn_node *node = tn_graph_node(graph, index);
    if (!node_is(node, "linear matmul") || node->attr_count || node->inputs[0] != input)
        return false;
    const tn_value *weight = tn_graph_value(graph, node->inputs[1]);
    const tn_value *sums = tn_graph_value(graph, node->outputs[0]);
    if (!weight->constant || weight->shape.rank != 2 || sums->shape.rank < 1 ||
        !tn_dtype_in(sums->dtype, TN_DTYPES_FLOAT))
        return false;
    *p = (product){index, -1, tn_node_input(node, 2), sums->index, last_size(&sums->shape, 1)};
    const int next = tn_match_sole_user(graph, sums->index);
    const tn_node *sum = tn_graph_node(graph, next);
    if (p->bias < 0 && node_is(sum, "add") && !sum->attr_count &&
        is_bias(graph, tn_node_other_input(sum, sums->index), sums))
        *p = (product){index, next, tn_node_other_input(sum, sums->index), sum->outputs[0],
                       p->width};
    return p->width > 0 && p->width % gpu_pack_of(sums->dtype) == 0 &&
           (p->bias < 0 || is_bias(graph, p->bias, sums)) && is_read_in_place(graph, p->result);
}

/* The node and its later siblings, as far as they may be joined. Gives their number. */
static int find_siblings(const pass *own, int index, product *found) {
    const tn_node *first = tn_graph_node(own->graph, index);
    const tn_value *x = tn_graph_value(own->graph, tn_node_input(first, 0));
    if (!x || !read_product(own->graph, index, x->index, found)) return 0;
    int count = 0;
    int64_t bytes = 0;
    for (int i = 0; i < x->user_count && count < MAX_JOINED; i++) {
        const int user = x->users[i];
        const tn_node *node = tn_graph_node(own->graph, user);
        if (user < index || own->is_done[user] || node->op != first->op ||
            strcmp(node->device, first->device) != 0 ||
            !read_product(own->graph, user, x->index, &found[count]))
            continue;
        bytes +=
            tn_dims_product(shape_of(own->graph, node->inputs[1])) * (int64_t)bytes_of(x->dtype);
        if (bytes > MAX_JOINED_BYTES) break;
        count++;
    }
    return count;
}

static tn_tensor *joined_bias(tn_scope *s, tn_rewriter *r, const pass *own, const product *products,
                              int count) {
    tn_tensor *biases[MAX_JOINED];
    bool has_any = false;
    for (int i = 0; i < count; i++) has_any |= products[i].bias >= 0;
    for (int i = 0; has_any && i < count; i++) {
        const product *p = &products[i];
        biases[i] = p->bias >= 0
                        ? tn_rewriter_get(r, p->bias)
                        : tn_zeros(own->host, dtype_of(own->graph, p->result), TN_DIMS(p->width));
    }
    return has_any ? tn_cat(s, biases, count, 0) : TN_NONE;
}

static bool join_products(tn_scope *s, tn_rewriter *r, int index, void *context) {
    const pass *own = context;
    if (own->is_done[index]) return true;
    product products[MAX_JOINED];
    const int count = find_siblings(own, index, products);
    if (count < 2) return false;

    const tn_node *first = tn_graph_node(own->graph, index);
    tn_tensor *weights[MAX_JOINED], *x = tn_rewriter_get(r, first->inputs[0]);
    const bool is_linear = node_is(first, "linear");
    for (int i = 0; i < count; i++)
        weights[i] = tn_rewriter_get(r, tn_graph_node(own->graph, products[i].node)->inputs[1]);
    tn_tensor *weight = tn_cat(s, weights, count, is_linear ? 0 : 1);
    tn_tensor *all = tn_linear(s, x, is_linear ? weight : tn_transpose(s, weight, 0, 1),
                               joined_bias(s, r, own, products, count));
    int64_t start = 0;
    for (const product *p = products; p < products + count; start += p++->width) {
        tn_rewriter_set(r, p->result, tn_narrow(s, all, -1, start, p->width));
        own->is_done[p->node] = true;
        if (p->sum >= 0) own->is_done[p->sum] = true;
    }
    return true;
}

tn_graph *rewrite_products(tn_scope *s, tn_graph *graph) {
    pass own = {graph, tn_scope_new(s),
                tn_alloc(s, (size_t)tn_graph_node_count(graph), sizeof(bool))};
    tn_scope_set_device(own.host, "cpu");
    tn_graph *copy = own.is_done ? tn_graph_rewrite(s, graph, join_products, &own) : NULL;
    tn_scope_free(own.host);
    tn_free(own.is_done);
    return copy;
}
