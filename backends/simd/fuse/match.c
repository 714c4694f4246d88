/* Questions about the nodes and constants of an offered graph. */
#include "backends/simd/fuse/match.h"

bool is_open(const matcher *m, int node, const char *op) {
    return node >= 0 && tn_offer_is_open(m->offer, node) &&
           strcmp(tn_op_name(node_at(m, node)->op), op) == 0;
}

int only_user(const matcher *m, int value) {
    const tn_value *v = value_at(m, value);
    return v->user_count == 1 && !v->is_output ? v->users[0] : -1;
}

static bool is_f32(const tn_value *value) {
    return !value || (value->dtype == TN_F32 && value->flags == 0 && value->shape.rank >= 0);
}

bool is_all_f32(const matcher *m, int node) {
    const tn_node *n = node_at(m, node);
    for (int i = 0; i < n->input_count; i++) {
        if (!is_f32(value_at(m, n->inputs[i]))) return false;
    }
    return n->output_count == 1 && is_f32(value_at(m, n->outputs[0]));
}

bool constant_number(const matcher *m, int value, float *number) {
    const tn_value *v = value_at(m, value);
    if (!v || !v->constant || v->dtype != TN_F32 || tn_numel(v->constant) != 1) return false;
    *number = read_float(tn_data_ptr(v->constant));
    return true;
}

bool is_per_channel(const tn_value *value, int rank, int dim, int64_t size) {
    if (!value || !value->constant || value->shape.rank > rank) return false;
    for (int d = 0; d < value->shape.rank; d++) {
        const int64_t own = value->shape.size[d];
        if (own != 1 && (d + rank - value->shape.rank != dim || own != size)) return false;
    }
    return true;
}

double channel_value(const tn_value *value, int64_t index) {
    const tn_dims strides = tn_strides(value->constant);
    int64_t offset = 0;
    for (int d = 0; d < strides.rank; d++) {
        if (value->shape.size[d] != 1) offset = index * strides.size[d];
    }
    const char *element =
        (const char *)tn_data_ptr(value->constant) + offset * tn_dtype_bits(value->dtype) / 8;
    if (value->dtype == TN_F32) return read_float(element);
    double number = 0;
    tn_convert(&number, TN_F64, element, value->dtype, 1);
    return number;
}

bool may_be_equal(const tn_dims *a, const tn_dims *b) {
    if (a->rank != b->rank) return false;
    for (int d = 0; d < a->rank; d++) {
        if (a->size[d] != b->size[d] && a->size[d] >= 0 && b->size[d] >= 0) return false;
    }
    return true;
}

/* A parameter must not add dimensions to the result. */
static bool parameter(const matcher *m, const tn_node *node, int input, float *number) {
    const tn_value *value = value_at(m, input_of(node, input));
    return !value || (constant_number(m, value->index, number) && !isnan(*number) &&
                      value->shape.rank <= value_at(m, node->inputs[0])->shape.rank);
}

int function_of_node(const matcher *m, int node, function *f) {
    if (node < 0 || !tn_offer_is_open(m->offer, node) || !is_all_f32(m, node)) return 0;
    const tn_node *n = node_at(m, node);
    if (is_open(m, node, "clamp")) {
        *f = (function){MAP_clamp, -INFINITY, INFINITY};
        return parameter(m, n, 1, &f->p) && parameter(m, n, 2, &f->q);
    }
    if (is_open(m, node, "pow")) {
        float exponent = 0;
        if (!parameter(m, n, 1, &exponent)) return 0;
        *f = (function){exponent == 2 ? MAP_square : MAP_cube, 0, 0};
        return exponent == 2 || exponent == 3;
    }
    return function_of(n->op, n->attrs, n->attr_count, f);
}

bool code_of_node(const matcher *m, int node, const char *op, quant_params *code) {
    if (!is_open(m, node, op)) return false;
    const tn_node *n = node_at(m, node);
    const tn_value *in = value_at(m, n->inputs[0]), *out = value_at(m, n->outputs[0]);
    const tn_value *bytes = is_f32(in) ? out : in, *zero = value_at(m, input_of(n, 2));
    float scale;
    if (!is_byte(bytes->dtype) || !is_f32(bytes == in ? out : in) ||
        !constant_number(m, n->inputs[1], &scale) || !isnormal(scale) || scale < 0 ||
        (zero && !is_per_channel(zero, TN_MAX_RANK, 0, 1))) {
        return false;
    }
    *code = (quant_params){scale, zero ? (int)channel_value(zero, 0) : 0, bytes->dtype == TN_I8};
    return true;
}

bool claim_nodes(const matcher *m, tn_claim claim, int32_t *nodes, int node_count) {
    for (int i = 1; i < node_count; i++) {
        const int32_t node = nodes[i];
        int place = i;
        for (; place > 0 && nodes[place - 1] > node; place--) nodes[place] = nodes[place - 1];
        nodes[place] = node;
    }
    claim.size = sizeof claim;
    claim.nodes = nodes;
    claim.node_count = node_count;
    return tn_offer_claim(m->offer, &claim);
}
