/* Finds which node defines each name, and an order in which the nodes can run, in linear time. */
#include <string.h>

#include "plugins/onnx/proto.h"

typedef enum progress { UNSEEN, WAITING, PLACED } progress;

/* A node in the depth-first search. */
typedef struct visit {
    progress state;
    int reader;         /* the node that waits for this one, or -1 */
    const char **reads; /* its inputs, then the outer names of its subgraphs */
    size_t read_count, next_read;
} visit;

static bool list_reads(import_arena *arena, const onnx_node_proto *node, visit *v) {
    size_t count = (size_t)node->input_count;
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != ONNX_GRAPH) continue;
        if (!onnx_order(arena, node->attributes[i].as.graph)) return false;
        count += (size_t)node->attributes[i].as.graph->outer.count;
    }
    v->reads = arena_allocate(arena, count, sizeof *v->reads);
    if (!v->reads) return false;
    for (int i = 0; i < node->input_count; i++) v->reads[v->read_count++] = node->inputs[i];
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != ONNX_GRAPH) continue;
        const name_table *outer = &node->attributes[i].as.graph->outer;
        for (int k = 0; k < outer->count; k++) v->reads[v->read_count++] = outer->names[k];
    }
    return true;
}

static bool refuse(import_arena *arena, const onnx_node_proto *node, const char *before,
                   const char *name, const char *after) {
    tn_fail(arena->s, TN_ERROR_FORMAT, "node '%s' (%s): %s '%s' %s", onnx_label(arena, node),
            node->op_type, before, name, after);
    return false;
}

static bool define_once(import_arena *arena, name_table *table, const onnx_value *values, int count,
                        const char *what) {
    for (int i = 0; i < count; i++) {
        if (names_add(table, values[i].name) == i) continue;
        tn_fail(arena->s, TN_ERROR_FORMAT, "two %s are called '%s'", what, values[i].name);
        return false;
    }
    return true;
}

/* Tools that merge graphs repeat a constant. */
static bool are_same_constant(const onnx_node_proto *a, const onnx_node_proto *b) {
    if (a->translator != b->translator || *a->domain || strcmp(a->op_type, "Constant") != 0 ||
        a->attribute_count != 1 || b->attribute_count != 1)
        return false;
    pb_bytes x = a->attributes->encoded, y = b->attributes->encoded;
    return x.size && x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
}

/* Fills graph->defined, and gives for each of its names the node that makes it, plus one. */
static int *define_names(import_arena *arena, onnx_graph *graph) {
    size_t count = (size_t)graph->input_count + (size_t)graph->initializer_count;
    for (int i = 0; i < graph->node_count; i++) count += (size_t)graph->nodes[i].output_count;
    int *producers = arena_allocate(arena, count, sizeof *producers);
    graph->is_read = arena_allocate(arena, count, sizeof *graph->is_read);
    name_table inputs;
    if (!producers || !graph->is_read || !names_init(arena, &graph->defined, count) ||
        !names_init(arena, &inputs, (size_t)graph->input_count) ||
        !define_once(arena, &inputs, graph->inputs, graph->input_count, "inputs"))
        return NULL;

    /* Exporters do repeat an initialiser, and list one as an input too. */
    for (int i = 0; i < graph->initializer_count; i++)
        names_add(&graph->defined, graph->initializers[i].name);
    for (int i = 0; i < graph->input_count; i++) names_add(&graph->defined, graph->inputs[i].name);
    for (int i = 0; i < graph->node_count; i++) {
        const onnx_node_proto *node = &graph->nodes[i];
        for (int k = 0; k < node->output_count; k++) {
            int fresh = graph->defined.count;
            if (!*node->outputs[k]) continue;
            int number = names_add(&graph->defined, node->outputs[k]);
            if (number != fresh && producers[number] &&
                are_same_constant(node, &graph->nodes[producers[number] - 1]))
                continue;
            if (number != fresh) {
                refuse(arena, node, "its output", node->outputs[k], "is defined twice");
                return NULL;
            }
            producers[fresh] = i + 1;
        }
    }
    return producers;
}

/* The node that makes a name, or -1. Notes a name that comes from outside. */
static int find_producer(onnx_graph *graph, const int *producers, const char *name) {
    if (!*name) return -1;
    int value = names_find(&graph->defined, name);
    if (value < 0)
        names_add(&graph->outer, name);
    else
        graph->is_read[value] = true;
    return value < 0 ? -1 : producers[value] - 1;
}

bool onnx_order(import_arena *arena, onnx_graph *graph) {
    const int *producers = define_names(arena, graph);
    visit *visits = arena_allocate(arena, (size_t)graph->node_count, sizeof *visits);
    graph->order = arena_allocate(arena, (size_t)graph->node_count, sizeof *graph->order);
    if (!producers || !visits || !graph->order) return false;
    size_t reads = (size_t)graph->output_count;
    for (int i = 0; i < graph->node_count; i++) {
        if (!list_reads(arena, &graph->nodes[i], &visits[i])) return false;
        reads += visits[i].read_count;
    }
    if (!names_init(arena, &graph->outer, reads)) return false;
    for (int i = 0; i < graph->output_count; i++)
        find_producer(graph, producers, graph->outputs[i].name);

    /* The search keeps its stack in the nodes, because a chain may be any length. A file that is
     * already in order stays as it is. */
    int placed = 0;
    for (int root = 0; root < graph->node_count; root++) {
        if (visits[root].state == PLACED) continue;
        visits[root].reader = -1;
        for (int at = root; at >= 0;) {
            visit *v = &visits[at];
            if (v->next_read == v->read_count) {
                v->state = PLACED;
                graph->order[placed++] = at;
                at = v->reader;
                continue;
            }
            v->state = WAITING;
            const char *name = v->reads[v->next_read++];
            int producer = find_producer(graph, producers, name);
            if (producer < 0 || visits[producer].state == PLACED) continue;
            if (visits[producer].state == WAITING)
                return refuse(arena, &graph->nodes[at], "the graph has a cycle:", name,
                              "depends on this node's own result");
            visits[producer].reader = at;
            at = producer;
        }
    }
    return true;
}
