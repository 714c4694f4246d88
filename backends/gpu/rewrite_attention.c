/* Giving attention its operands where they lie: the query before it is scaled, keys and values
 * before they are repeated for a group of heads, and the least that says what a mask does. */
#include <math.h>

#include "backends/gpu/rewrite_masks.h"

enum { QUERY, KEY, VALUE, MASK, KEEP, INPUTS };
enum { MAX_VIEWS = 8 };

typedef struct pass {
    const tn_graph *graph;
    mask_memory masks;
} pass;

/* The value without the constant factor that it has before some views, or NULL. */
static tn_tensor *unscaled(tn_scope *s, tn_rewriter *r, const tn_graph *graph, int value,
                           double *scale, int views) {
    const tn_node *node = producer_of(graph, value);
    if (node && definition_of(node)->view && views > 0) {
        tn_tensor *source = unscaled(s, r, graph, node->inputs[0], scale, views - 1);
        return source ? call_on(s, r, node, source) : NULL;
    }
    double factor;
    for (int side = 0; node_is(node, "mul") && side < 2; side++) {
        const int x = node->inputs[side];
        if (!tn_match_number(graph, node->inputs[1 - side], shape_of(graph, x)->rank, &factor) ||
            !(factor > 1e-3 && factor <= 1) || dtype_of(graph, x) != dtype_of(graph, value))
            continue;
        *scale *= factor;
        return tn_rewriter_get(r, x);
    }
    return NULL;
}

/* The reshape, if it makes [..., heads * group, tokens, features] by repeating each head, as far as
 * the sizes are known. */
static const tn_node *repetition(const tn_graph *graph, int value) {
    const tn_node *merge = producer_of(graph, value);
    if (!node_is(merge, "reshape flatten")) return NULL;
    const tn_node *expand = tn_match_producer(graph, merge->inputs[0], "expand");
    const tn_dims *apart = shape_of(graph, merge->inputs[0]), *merged = shape_of(graph, value);
    if (!expand || merged->rank < 3 || apart->rank != merged->rank + 1 ||
        last_size(shape_of(graph, expand->inputs[0]), 3) != 1 || last_size(apart, 1) < 1)
        return NULL;
    const int64_t heads = last_size(apart, 4), group = last_size(apart, 3);
    if (!heads || !group ||
        last_size(merged, 3) != (heads < 0 || group < 0 ? TN_UNKNOWN : heads * group))
        return NULL;
    if (node_is(merge, "flatten"))
        return (tn_node_attr(merge, "start_dim")->as.integer + apart->rank) % apart->rank ==
                       apart->rank - 4
                   ? merge
                   : NULL;
    for (int back = 1; back <= merged->rank; back++)
        if (back != 3 && last_size(merged, back) != last_size(apart, back + (back > 3)))
            return NULL;
    return merge;
}

/* One of the sizes, counted from the end, as a vector. */
static tn_tensor *size_in(tn_scope *s, tn_tensor *sizes, int back) {
    return tn_narrow(s, sizes, 0, -back, 1);
}

/* `sizes`, with so many `dims` before its last two replaced by `heads`. */
static tn_tensor *with_heads(tn_scope *s, tn_tensor *sizes, int dims, tn_tensor *heads) {
    tn_tensor *parts[] = {tn_slice(s, sizes, 0, 0, -2 - dims, 1), heads,
                          tn_narrow(s, sizes, 0, -2, 2)};
    return tn_cat(s, parts, 3, 0);
}

/* `sizes`, with the heads in groups. A single head is broadcast along both, and -1 stays the rest.
 */
static tn_tensor *in_groups(tn_scope *s, tn_tensor *sizes, tn_tensor *group) {
    tn_tensor *heads = size_in(s, sizes, 3), *is_single = tn_eq(s, heads, tn_int(s, 1));
    tn_tensor *both[] = {tn_where(s, is_single, heads, tn_floor_divide(s, heads, group)),
                         tn_where(s, is_single, heads, group)};
    return with_heads(s, sizes, 1, tn_cat(s, both, 2, 0));
}

static tn_tensor *group_of(tn_scope *s, tn_rewriter *r, const tn_node *merge) {
    return size_in(s, tn_shape_tensor(s, tn_rewriter_get(r, merge->inputs[0])), 3);
}

static tn_tensor *grouped(tn_scope *s, tn_tensor *x, tn_tensor *group) {
    if (x == TN_NONE || tn_ndim(x) < 3) return x;
    tn_tensor *sizes = in_groups(s, tn_shape_tensor(s, x), group);
    return tn_apply(s, "reshape", (tn_tensor *[]){x, sizes}, 2, NULL, 0);
}

/* The repeated heads in groups. Unknown sizes may still be the reshape's to change, so it stays,
 * but is then a view. */
static tn_tensor *unmerged(tn_scope *s, tn_rewriter *r, const tn_node *merge, tn_tensor *group) {
    tn_tensor *x = tn_rewriter_get(r, merge->inputs[0]);
    if (node_is(merge, "flatten") || tn_numel(x) >= 0) return x;
    tn_tensor *sizes = in_groups(s, tn_rewriter_get(r, merge->inputs[1]), group);
    return tn_apply(s, "reshape", (tn_tensor *[]){x, sizes}, 2, merge->attrs, merge->attr_count);
}

/* Puts the heads of a group along a dimension of their own. Gives whether it has. */
static bool group_heads(tn_scope *s, tn_rewriter *r, const tn_graph *graph, const tn_node *node,
                        tn_tensor **x) {
    const tn_node *key = repetition(graph, node->inputs[KEY]);
    const tn_node *value = repetition(graph, node->inputs[VALUE]);
    if (!key || !value || may_escape(graph, node->outputs[0])) return false;
    bool fits = key->op == value->op;
    for (int back = 3; back <= 4; back++)
        fits &= last_size(shape_of(graph, key->inputs[0]), back) ==
                last_size(shape_of(graph, value->inputs[0]), back);
    for (int i = QUERY; i < INPUTS; i++)
        fits &= x[i] == TN_NONE || (tn_ndim(x[i]) >= 0 && tn_ndim(x[i]) < TN_MAX_RANK);
    tn_tensor *group = fits ? group_of(s, r, key) : NULL;
    for (int i = QUERY; fits && i < INPUTS; i++)
        x[i] = i == KEY || i == VALUE ? unmerged(s, r, i == KEY ? key : value, group)
                                      : grouped(s, x[i], group);
    return fits;
}

/* Whether the scores have all the mask's dimensions without it. */
static bool only_masks(const tn_graph *graph, const tn_node *node) {
    const tn_dims *mask = shape_of(graph, node->inputs[MASK]);
    bool fits = mask->rank <= shape_of(graph, node->inputs[QUERY])->rank;
    for (int back = 1; back <= mask->rank; back++) {
        const tn_dims *source = shape_of(graph, node->inputs[back == 1 ? KEY : QUERY]);
        fits &=
            last_size(mask, back) == 1 || last_size(mask, back) == last_size(source, max(back, 2));
    }
    return fits;
}

static tn_tensor *attend(tn_scope *s, tn_rewriter *r, pass *p, const tn_node *node) {
    const tn_graph *graph = p->graph;
    const int64_t features = last_size(shape_of(graph, node->inputs[QUERY]), 1);
    if (!tn_node_has_only(node, "scale is_causal nan_to_zero") || features < 1 ||
        shape_of(graph, node->outputs[0])->rank < 0)
        return NULL;
    tn_tensor *x[INPUTS];
    for (int i = 0; i < INPUTS; i++) x[i] = tn_rewriter_get(r, tn_node_input(node, i));
    double scale = tn_node_attr(node, "scale")->as.real;
    if (isnan(scale)) scale = 1 / sqrt((double)features);
    tn_tensor *query = unscaled(s, r, graph, node->inputs[QUERY], &scale, MAX_VIEWS);
    if (query) x[QUERY] = query;

    mask_kind kind = MASK_OTHER;
    for (int i = KEEP; i >= MASK; i--)
        if (x[i] != TN_NONE) x[i] = lean_mask(s, r, graph, &p->masks, node->inputs[i], &kind);
    const bool drops_mask =
        x[MASK] != TN_NONE && x[KEEP] == TN_NONE && kind != MASK_OTHER && only_masks(graph, node);
    if (drops_mask) x[MASK] = TN_NONE;
    const bool is_grouped = group_heads(s, r, graph, node, x);

    const bool is_spelt_out = node->input_count > KEEP;
    const bool is_causal =
        tn_node_attr(node, "is_causal")->as.integer || (drops_mask && kind == MASK_CAUSAL);
    const tn_attr attrs[] = {tn_attr_float("scale", scale), tn_attr_int("is_causal", is_causal),
                             is_spelt_out ? *tn_node_attr(node, "nan_to_zero")
                                          : tn_attr_int("hidden_to_zero", 1)};
    tn_tensor *y = is_spelt_out || drops_mask
                       ? tn_apply(s, "masked_scaled_dot_product_attention", x, INPUTS, attrs, 3)
                       : tn_apply(s, "scaled_dot_product_attention", x, KEEP, attrs, 2);
    return is_grouped ? tn_flatten(s, y, -4, -3) : y;
}

/* Asking for the shape of repeated heads must not keep them. */
static tn_tensor *shape_of_repetition(tn_scope *s, tn_rewriter *r, const tn_graph *graph,
                                      int value) {
    const tn_node *merge = repetition(graph, value);
    if (!merge) return NULL;
    tn_tensor *sizes = tn_shape_tensor(s, unmerged(s, r, merge, group_of(s, r, merge)));
    return with_heads(s, sizes, 2, tn_mul(s, size_in(s, sizes, 4), size_in(s, sizes, 3)));
}

static bool visit(tn_scope *s, tn_rewriter *r, int index, void *context) {
    pass *p = context;
    const tn_node *node = tn_graph_node(p->graph, index);
    tn_tensor *result = NULL;
    if (node_is(node, ATTENTION_OPERATORS)) result = attend(s, r, p, node);
    if (node_is(node, "shape")) result = shape_of_repetition(s, r, p->graph, node->inputs[0]);
    if (result) tn_rewriter_set(r, node->outputs[0], result);
    return result != NULL;
}

tn_graph *rewrite_attention(tn_scope *s, tn_graph *graph) {
    pass p = {graph, {.owner = tn_scope_new(s)}};
    tn_graph *copy = tn_graph_rewrite(s, graph, visit, &p);
    tn_scope_free(p.masks.owner);
    return copy;
}
