/* Cuts a plan's graph into pieces, and makes recipes and graphs of them. */
#include <string.h>

#include "conformance/model.h"

/* Of a piece, not counting each one's `dequantize`. */
enum { MOST_NODES = 12 };

static bool calls(const tn_node *node, const char *op) { return node->op == tn_op_find(op); }

static bool is_small(const tn_graph *graph, const tn_step_info *planned) {
    int quantizers = 0;
    for (int i = 0; i < planned->node_count; i++) {
        const tn_node *node = tn_graph_node(graph, planned->nodes[i]);
        quantizers += calls(node, "quantize");
        if (node->output_count > 1 && i + 1 < planned->node_count) return false;
    }
    return planned->node_count <= MOST_NODES && quantizers <= 1;
}

static bool is_read_only_within(const tn_value *v, const int32_t *step_of, int own) {
    bool within = !v->is_output;
    for (int i = 0; i < v->user_count; i++) within &= step_of[v->users[i]] == own;
    return within;
}

/* The latest piece that the node reads from, through a `dequantize` too; else -1. */
static int latest_source(const cut_model *m, const tn_node *node) {
    int latest = -1;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(m->graph, node->inputs[i]);
        if (!input || input->producer < 0) continue;
        int piece = m->piece_of[input->producer];
        if (piece == WITH_READERS)
            piece = latest_source(m, tn_graph_node(m->graph, input->producer));
        if (piece > latest) latest = piece;
    }
    return latest;
}

/* `room` has, for each piece, how many more nodes it may take. */
static void cut_step(cut_model *m, const tn_step_info *planned, const int32_t *step_of,
                     int32_t *room) {
    const int first = m->piece_count;
    for (int i = 0; i < planned->node_count; i++) {
        const int index = planned->nodes[i];
        const tn_node *node = tn_graph_node(m->graph, index);
        const tn_op_def *def = tn_op_definition(node->op);
        if (calls(node, "dequantize") &&
            is_read_only_within(tn_graph_value(m->graph, node->outputs[0]), step_of,
                                step_of[index])) {
            m->piece_of[index] = WITH_READERS;
            continue;
        }
        const bool is_light = def->view || def->flags & TN_OP_ELEMENTWISE ||
                              calls(node, "quantize") || calls(node, "batch_norm");
        int piece = latest_source(m, node);
        if (!is_light || piece < first || room[piece] == 0)
            room[piece = m->piece_count++] = MOST_NODES;
        m->piece_of[index] = piece;
        room[piece] = calls(node, "quantize") || node->output_count > 1 ? 0 : room[piece] - 1;
    }
}

cut_model cut_plan(tn_scope *s, const tn_plan *plan) {
    const tn_graph *graph = tn_plan_graph(plan);
    const size_t count = (size_t)tn_graph_node_count(graph);
    cut_model m = {graph, 0, tn_scope_alloc(s, count, sizeof *m.piece_of),
                   tn_scope_alloc(s, count + 1, sizeof *m.first_piece),
                   tn_scope_alloc(s, (size_t)tn_graph_value_count(graph), sizeof *m.values)};
    int32_t *step_of = tn_scope_alloc(s, count, sizeof *step_of);
    int32_t *room = tn_scope_alloc(s, count, sizeof *room);
    if (!plan || tn_scope_status(s) != TN_OK) return (cut_model){0};
    const tn_step_info *planned;
    for (int i = 0; (planned = tn_plan_step(plan, i)); i++)
        for (int j = 0; j < planned->node_count; j++) step_of[planned->nodes[j]] = i;
    for (int i = 0; (planned = tn_plan_step(plan, i)); i++) {
        if (is_small(graph, planned)) {
            for (int j = 0; j < planned->node_count; j++)
                m.piece_of[planned->nodes[j]] = m.piece_count;
            m.piece_count++;
        } else {
            cut_step(&m, planned, step_of, room);
        }
        m.first_piece[i + 1] = m.piece_count;
    }
    for (int i = 0; i < tn_graph_value_count(graph); i++)
        m.values[i] = tn_graph_value(graph, i)->constant;
    return m;
}

static bool is_member(const cut_model *m, int node, int first, int last) {
    if (m->piece_of[node] != WITH_READERS)
        return m->piece_of[node] >= first && m->piece_of[node] <= last;
    const tn_value *output = tn_graph_value(m->graph, tn_graph_node(m->graph, node)->outputs[0]);
    for (int i = 0; i < output->user_count; i++)
        if (is_member(m, output->users[i], first, last)) return true;
    return false;
}

static bool is_needed_outside(const cut_model *m, const tn_value *v, int first, int last) {
    bool is_needed = v->is_output;
    for (int i = 0; i < v->user_count; i++)
        is_needed |= is_member(m, v->users[i], 0, first - 1) ||
                     is_member(m, v->users[i], last + 1, m->piece_count);
    return is_needed && m->piece_of[v->producer] != WITH_READERS;
}

span span_of(tn_scope *s, const cut_model *m, int first, int last) {
    span part = {.nodes = tn_scope_alloc(s, (size_t)tn_graph_node_count(m->graph), sizeof(int32_t)),
                 .outputs =
                     tn_scope_alloc(s, (size_t)tn_graph_value_count(m->graph), sizeof(int32_t))};
    const tn_node *node;
    for (int i = 0; part.outputs && (node = tn_graph_node(m->graph, i)); i++) {
        if (!is_member(m, i, first, last)) continue;
        part.nodes[part.node_count++] = i;
        for (int j = 0; j < node->output_count; j++)
            if (is_needed_outside(m, tn_graph_value(m->graph, node->outputs[j]), first, last))
                part.outputs[part.output_count++] = node->outputs[j];
    }
    return part;
}

void follow_span(tn_scope *s, const cut_model *m, const span *part, tn_tensor **values) {
    for (int i = 0; i < part->node_count; i++) {
        const tn_node *node = tn_graph_node(m->graph, part->nodes[i]);
        tn_tensor **operands = tn_scope_alloc(
            s, (size_t)node->input_count + (size_t)node->output_count, sizeof *operands);
        if (!operands) return;
        tn_tensor **outputs = operands + node->input_count;
        for (int j = 0; j < node->input_count; j++)
            operands[j] = node->inputs[j] < 0 ? TN_NONE : values[node->inputs[j]];
        tn_call(s, node->op, operands, node->input_count, node->attrs, node->attr_count, outputs,
                node->output_count);
        for (int j = 0; j < node->output_count; j++) values[node->outputs[j]] = outputs[j];
    }
}

static bool is_host_input(const tn_node *node, int input) {
    char word[64];
    return input_word(node->op, input, word, sizeof word) && strchr(word, '#');
}

static int position_of(const int32_t *list, int count, int32_t wanted) {
    for (int i = 0; i < count; i++)
        if (list[i] == wanted) return i;
    return -1;
}

/* `given` has the value that each argument is. False if there is no room. */
static bool add_input(tn_scope *s, const cut_model *m, const span *part, const tn_node *node,
                      recipe *r, int32_t *given) {
    step *call = &r->steps[r->step_count];
    const tn_value *v = tn_graph_value(m->graph, node->inputs[call->input_count]);
    source *from = &call->inputs[call->input_count++];
    if (!v || m->values[v->index] == TN_NONE) return true;
    const int producer = position_of(part->nodes, r->step_count, v->producer);
    if (producer >= 0) {
        *from = (source){FROM_STEP, producer};
        return tn_graph_node(m->graph, v->producer)->outputs[0] == v->index;
    }
    *from = (source){FROM_ARGUMENT, position_of(given, r->argument_count, v->index)};
    if (from->index >= 0) return true;
    tn_tensor *t = m->values[v->index];
    if (r->argument_count == MAX_ARGUMENTS || !t || tn_is_sequence(t)) return false;
    const bool is_host = is_host_input(node, call->input_count - 1);
    given[from->index = r->argument_count++] = v->index;
    r->arguments[from->index] = (argument){tn_dtype_of(t), tn_shape(t), is_host,
                                           !is_host && !v->constant, .given = tn_contiguous(s, t)};
    return true;
}

recipe *recipe_of(tn_scope *s, const cut_model *m, const span *part, uint32_t *exposed,
                  int32_t *order) {
    recipe *r = tn_scope_alloc(s, 1, sizeof *r);
    step *steps = tn_scope_alloc(s, MAX_STEPS, sizeof *steps);
    if (!steps || part->node_count == 0 || part->node_count > EXPOSABLE_STEPS) return NULL;
    int32_t given[MAX_ARGUMENTS];
    const tn_node *last = tn_graph_node(m->graph, part->nodes[part->node_count - 1]);
    int output_count = last->output_count;
    if (output_count + part->output_count > MAX_OUTPUTS) return NULL;
    memcpy(order, last->outputs, (size_t)output_count * sizeof *order);
    *exposed = 0;
    for (r->steps = steps; r->step_count < part->node_count; r->step_count++) {
        const tn_node *node = tn_graph_node(m->graph, part->nodes[r->step_count]);
        step *call = &steps[r->step_count];
        if (node->input_count > MAX_OPERANDS || node->attr_count > MAX_ATTRIBUTES ||
            (node != last && node->output_count > 1) ||
            tn_op_definition(node->op)->flags & TN_OP_EVALUATED)
            return NULL;
        *call = (step){node->op, 0, node->attr_count, node->output_count, .attrs = {{0}}};
        for (int i = 0; i < node->attr_count; i++) call->attrs[i] = node->attrs[i];
        while (call->input_count < node->input_count)
            if (!add_input(s, m, part, node, r, given)) return NULL;
        if (node == last || position_of(part->outputs, part->output_count, node->outputs[0]) < 0)
            continue;
        *exposed |= 1U << r->step_count;
        order[output_count++] = node->outputs[0];
    }
    return r;
}

tn_graph *graph_of(tn_scope *s, const cut_model *m, const span *part, tn_map *feeds) {
    tn_scope *recording = tn_record(s);
    tn_tensor **values = tn_scope_alloc(s, (size_t)tn_graph_value_count(m->graph), sizeof *values);
    char name[24];
    for (int i = 0; values && i < part->node_count; i++) {
        const tn_node *node = tn_graph_node(m->graph, part->nodes[i]);
        for (int j = 0; j < node->input_count; j++) {
            const tn_value *v = tn_graph_value(m->graph, node->inputs[j]);
            if (!v || values[v->index]) continue;
            tn_tensor *t = values[v->index] = m->values[v->index];
            if (v->constant || is_host_input(node, j) || t == TN_NONE) continue;
            snprintf(name, sizeof name, "input%d", tn_map_count(feeds));
            values[v->index] = tn_input(recording, name, tn_dtype_of(t), tn_shape(t), v->flags);
            tn_map_set(s, feeds, name, t);
        }
        follow_span(recording, m, &(span){1, .nodes = &part->nodes[i]}, values);
    }
    for (int i = 0; values && i < part->output_count; i++) {
        snprintf(name, sizeof name, "output%d", i);
        tn_output(recording, name, values[part->outputs[i]]);
    }
    return tn_graph_finish(s, recording);
}
