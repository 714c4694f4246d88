/* Questions about a graph's nodes and values. Only this file reads who uses a value. */
#include <string.h>
#include <tenon/tensor.h>

#include "backends/common/match.h"

const tn_attr *tn_node_attr(const tn_node *node, const char *name) {
    const tn_job call = job_of_node(node);
    return tn_job_attr(&call, name);
}

static bool lists_word(const char *words, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length) {
        const bool starts = at == words || at[-1] == ' ';
        if (starts && (at[length] == ' ' || !at[length])) return true;
    }
    return false;
}

bool tn_node_has_only(const tn_node *node, const char *names) {
    for (int i = 0; i < node->attr_count; i++)
        if (!names || !lists_word(names, node->attrs[i].name)) return false;
    return true;
}

static bool calls(const tn_node *node, const char *op) {
    return node && (!op || strcmp(tn_op_name(node->op), op) == 0);
}

const tn_node *tn_match_producer(const tn_graph *graph, int value, const char *op) {
    const tn_value *own = tn_graph_value(graph, value);
    const tn_node *node = own ? tn_graph_node(graph, own->producer) : NULL;
    return calls(node, op) ? node : NULL;
}

const tn_node *tn_match_node(const tn_matcher *matcher, int node, const char *op) {
    const tn_node *own = tn_graph_node(matcher->graph, node);
    if (!calls(own, op)) return NULL;
    return !matcher->is_open || matcher->is_open(matcher->offer, node) ? own : NULL;
}

const int32_t *match_users(const tn_graph *graph, int value, int count) {
    const tn_value *own = tn_graph_value(graph, value);
    return own && !own->is_output && own->user_count == count ? own->users : NULL;
}

int tn_match_sole_user(const tn_graph *graph, int value) {
    const int32_t *users = match_users(graph, value, 1);
    return users ? users[0] : -1;
}

bool tn_match_internal(const tn_graph *graph, int value, const int32_t *nodes, int count) {
    const tn_value *own = tn_graph_value(graph, value);
    if (!own || own->is_output) return false;
    for (int i = 0; i < own->user_count; i++)
        if (position_in(nodes, count, own->users[i]) < 0) return false;
    return true;
}

bool tn_match_number(const tn_graph *graph, int value, int rank, double *number) {
    const tn_value *own = tn_graph_value(graph, value);
    return own && own->constant && own->shape.rank <= rank && tn_numel(own->constant) == 1 &&
           tn_convert(number, TN_F64, tn_data_ptr(own->constant), own->dtype, 1);
}

bool tn_match_per_channel(const tn_value *value, int rank, int dim, int64_t channels) {
    if (!value || !value->constant || value->shape.rank > rank) return false;
    const int own_dim = dim - (rank - value->shape.rank);
    for (int d = 0; d < value->shape.rank; d++) {
        const int64_t size = value->shape.size[d];
        if (size != 1 && (d != own_dim || size != channels)) return false;
    }
    return true;
}

double tn_channel_value(const tn_value *value, int64_t channel) {
    const tn_dims strides = tn_strides(value->constant);
    int64_t offset = 0;
    for (int d = 0; d < strides.rank; d++)
        if (value->shape.size[d] != 1) offset = channel * strides.size[d];

    const int bits = tn_dtype_bits(value->dtype);
    const uint8_t *element = (const uint8_t *)tn_data_ptr(value->constant) + offset * bits / 8;
    if (value->dtype == TN_F32) {
        float number;
        memcpy(&number, element, sizeof number);
        return number;
    }
    const uint8_t shifted = (uint8_t)(*element >> offset * bits % 8); /* for a packed dtype */
    double number = 0;
    tn_convert(&number, TN_F64, bits < 8 ? &shifted : element, value->dtype, 1);
    return number;
}

bool tn_fusion_start(tn_fusion *fusion, const tn_graph *graph, int node) {
    const tn_node *own = tn_graph_node(graph, node);
    if (!own || own->input_count > TN_FUSION_INPUTS) return false;
    fusion->node_count = 0;
    fusion->input_count = own->input_count;
    for (int i = 0; i < TN_FUSION_INPUTS; i++) fusion->inputs[i] = tn_node_input(own, i);
    return tn_fusion_extend(fusion, graph, node);
}

bool tn_fusion_add(tn_fusion *fusion, int node) {
    if (node < 0 || fusion->node_count == TN_FUSION_NODES) return false;
    int place = fusion->node_count++;
    for (; place > 0 && fusion->nodes[place - 1] > node; place--)
        fusion->nodes[place] = fusion->nodes[place - 1];
    fusion->nodes[place] = node;
    return true;
}

bool tn_fusion_extend(tn_fusion *fusion, const tn_graph *graph, int node) {
    const tn_node *own = tn_graph_node(graph, node);
    if (!own || own->output_count < 1 || !tn_fusion_add(fusion, node)) return false;
    fusion->result = own->outputs[0];
    return true;
}
