/* Finding what attention's masks have in common, and what they hide. */
#include "backends/gpu/rewrite_masks.h"

enum {
    MAX_STEPS = 64, /* that any question here takes back through the graph */
    MAX_INPUTS = 4,
    MAX_ELEMENTS = 1 << 26
};

/* Whether the node is a plain function of a few inputs. */
static bool is_plain(const tn_node *node) {
    return node && node->output_count == 1 && node->input_count <= MAX_INPUTS &&
           !(definition_of(node)->flags & (TN_OP_EVALUATED | TN_OP_IMPURE | TN_OP_NEVER_FOLD));
}

static bool is_elementwise(const tn_node *node) {
    return is_plain(node) && definition_of(node)->flags & TN_OP_ELEMENTWISE;
}

static bool are_equal_attributes(const tn_attr *a, const tn_attr *b) {
    if (strcmp(a->name, b->name) != 0 || a->kind != b->kind) return false;
    if (a->kind == TN_ATTR_INTS)
        return a->count == b->count && memcmp(a->as.ints, b->as.ints, (size_t)a->count * 8) == 0;
    return (a->kind == TN_ATTR_INT && a->as.integer == b->as.integer) ||
           (a->kind == TN_ATTR_FLOAT && a->as.real == b->as.real);
}

static bool are_equal_constants(const tn_value *a, const tn_value *b) {
    const int64_t count = tn_numel(a->constant);
    bool equal = b->constant && count <= TN_MAX_RANK && (a->shape.rank == 1 || count == 1);
    for (int64_t i = 0; equal && i < count; i++)
        equal = tn_channel_value(a, i) == tn_channel_value(b, i);
    return equal;
}

static bool are_equal(const tn_graph *graph, int first, int second, int *steps) {
    const tn_value *a = tn_graph_value(graph, first), *b = tn_graph_value(graph, second);
    if (a == b) return true;
    if (!a || !b || --*steps < 0 || a->dtype != b->dtype || !tn_dims_equal(&a->shape, &b->shape))
        return false;
    if (a->constant) return are_equal_constants(a, b);
    const tn_node *x = producer_of(graph, first), *y = producer_of(graph, second);
    bool equal = (is_plain(x) || node_is(x, "shape")) && y && x->op == y->op &&
                 x->input_count == y->input_count && x->attr_count == y->attr_count;
    for (int i = 0; equal && i < x->attr_count; i++)
        equal = are_equal_attributes(&x->attrs[i], &y->attrs[i]);
    for (int i = 0; equal && i < x->input_count; i++)
        equal = are_equal(graph, x->inputs[i], y->inputs[i], steps);
    return equal;
}

/* The value before `expand`, if it is an elementwise function of that one node and of scalars; else
 * NULL. */
static tn_tensor *unexpanded(tn_scope *s, tn_rewriter *r, const tn_graph *graph, int value,
                             const tn_node **expand, int *steps) {
    if (value < 0 || shape_of(graph, value)->rank == 0) return tn_rewriter_get(r, value);
    const tn_node *node = producer_of(graph, value);
    if (node_is(node, "expand") && (!*expand || *expand == node) &&
        shape_of(graph, node->inputs[0])->rank > 0) {
        *expand = node;
        return tn_rewriter_get(r, node->inputs[0]);
    }
    if (!is_elementwise(node) || --*steps < 0) return NULL;
    tn_tensor *inputs[MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        if (!(inputs[i] = unexpanded(s, r, graph, node->inputs[i], expand, steps))) return NULL;
    return tn_apply(s, tn_op_name(node->op), inputs, node->input_count, node->attrs,
                    node->attr_count);
}

/* The value, if it depends on constants alone; else NULL. If it will only be broadcast, it need not
 * be expanded. */
static tn_tensor *evaluate(tn_scope *host, const tn_graph *graph, int index, bool is_broadcast,
                           int *steps) {
    const tn_value *value = tn_graph_value(graph, index);
    const tn_node *node = producer_of(graph, index);
    if (!value || value->constant) return value ? value->constant : TN_NONE;
    if (!is_plain(node) || --*steps < 0) return NULL;
    if (is_broadcast && node_is(node, "expand") && shape_of(graph, node->inputs[0])->rank > 0)
        return evaluate(host, graph, node->inputs[0], true, steps);
    tn_tensor *inputs[MAX_INPUTS];
    double elements = 1;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] =
            evaluate(host, graph, node->inputs[i], is_broadcast && is_elementwise(node), steps);
        if (!inputs[i]) return NULL;
    }
    for (int d = 0; d < value->shape.rank; d++) elements *= (double)max(value->shape.size[d], 1);
    if (elements > MAX_ELEMENTS) return NULL;
    return tn_apply(host, tn_op_name(node->op), inputs, node->input_count, node->attrs,
                    node->attr_count);
}

static bool holds_everywhere(tn_scope *host, tn_tensor *condition) {
    uint8_t holds = false;
    tn_to_host(host, tn_all(host, condition, TN_DIMS(), false), &holds, 1, TN_BOOL);
    return holds;
}

/* No score that leaves a result finite can make up for so low a term. The lowest f16 is not. */
static mask_kind kind_of(const tn_graph *graph, int value) {
    const tn_dims *shape = shape_of(graph, value);
    const int64_t queries = last_size(shape, 2), keys = last_size(shape, 1);
    tn_scope *host = tn_scope_new(NULL);
    tn_scope_set_device(host, "cpu");
    tn_tensor *mask = evaluate(host, graph, value, true, &(int){MAX_STEPS});
    mask_kind kind = MASK_OTHER;
    if (mask && queries > 0 && keys > 0 && (double)queries * (double)keys <= MAX_ELEMENTS) {
        const bool is_bool = tn_dtype_of(mask) == TN_BOOL;
        tn_tensor *is_seen = is_bool ? mask : tn_eq(host, mask, tn_int(host, 0));
        tn_tensor *is_hidden =
            is_bool ? tn_logical_not(host, mask)
                    : tn_le(host, tn_to(host, mask, TN_F32, NULL), tn_float(host, -3e38));
        tn_tensor *rows = tn_unsqueeze(host, tn_arange(host, 0, (double)queries, 1, TN_I32), 1);
        tn_tensor *is_past = tn_le(host, tn_arange(host, 0, (double)keys, 1, TN_I32), rows);
        if (holds_everywhere(host, is_seen))
            kind = MASK_HIDES_NOTHING;
        else if (queries > 1 && holds_everywhere(host, tn_where(host, is_past, is_seen, is_hidden)))
            kind = MASK_CAUSAL;
    }
    tn_scope_free(host);
    return kind;
}

tn_tensor *lean_mask(tn_scope *s, tn_rewriter *r, const tn_graph *graph, mask_memory *memory,
                     int value, mask_kind *kind) {
    for (int i = 0; i < min(memory->count, REMEMBERED_MASKS); i++) {
        if (!are_equal(graph, value, memory->masks[i].value, &(int){MAX_STEPS})) continue;
        *kind = memory->masks[i].kind;
        return memory->masks[i].tensor;
    }
    const tn_node *expand = NULL;
    tn_tensor *mask = unexpanded(s, r, graph, value, &expand, &(int){MAX_STEPS});
    mask = mask && expand ? call_on(s, r, expand, mask) : tn_rewriter_get(r, value);
    *kind = kind_of(graph, value);
    if (tn_keep(memory->owner, mask))
        memory->masks[memory->count++ % REMEMBERED_MASKS] =
            (struct remembered_mask){value, *kind, mask};
    return mask;
}
