/* Cutting a graph down to what a plan asks of it: its outputs, and the sizes of its inputs. */
#include <errno.h>
#include <stdlib.h>

#include "lib/passes/passes.h"

static bool is_computed(const tn_value *v, const rewriting *how) {
    for (int i = 0; v && i < how->feed_count; i++)
        if (how->feeds[i].index == v->index) return false;
    return v && v->producer >= 0;
}

/* For each node, whether one of the copy's outputs needs it. */
static bool *find_live(tn_scope *s, const tn_graph *graph, const rewriting *how, bool *all) {
    const tn_value *outputs = how->outputs ? how->outputs : graph->outputs.at;
    size_t count = how->outputs ? (size_t)how->output_count : graph->outputs.count;
    bool *live = tn_scope_alloc(s, graph->nodes.count, sizeof *live);
    if (!live) return NULL;
    for (size_t i = 0; i < count; i++)
        if (is_computed(&outputs[i], how)) live[outputs[i].producer] = true;
    *all = true;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        *all &= live[i];
        for (int j = 0; live[i] && j < graph->nodes.at[i].input_count; j++) {
            const tn_value *input = tn_graph_value(graph, graph->nodes.at[i].inputs[j]);
            if (is_computed(input, how)) live[input->producer] = true;
        }
    }
    return live;
}

static bool skip_dead(replay *r, int node) { return !((const bool *)r->context)[node]; }

/* The values of these names, each under the name that was asked for. */
static const tn_value *choose_values(tn_scope *s, const tn_graph *graph, const char *const *wanted,
                                     int count) {
    tn_value *values = tn_scope_alloc(s, (size_t)count, sizeof *values);
    for (int i = 0; values && i < count; i++) {
        const tn_value *found = tn_graph_find_value(graph, wanted[i]);
        if (!found) {
            comma_list names = {""};
            for (int j = 0; j < tn_graph_output_count(graph); j++)
                comma_list_add(&names, "%s", graph->outputs.at[j].name);
            tn_fail(s, TN_ERROR_ARGUMENT, "the graph has no value \"%s\"; its outputs are: %s",
                    wanted[i] ? wanted[i] : "", comma_list_text(&names));
            return NULL;
        }
        values[i] = *found;
        values[i].name = wanted[i];
    }
    return values;
}

static void choose_feeds(tn_scope *s, const tn_graph *graph, const tn_plan_options *options,
                         rewriting *how) {
    how->feeds = choose_values(s, graph, options->inputs, options->input_count);
    how->feed_count = how->feeds ? options->input_count : 0;
    for (int i = 0; i < how->feed_count; i++)
        if (how->feeds[i].producer < 0 && !how->feeds[i].constant)
            tn_fail(s, TN_ERROR_ARGUMENT, "\"%s\" is already an input, or a variable",
                    how->feeds[i].name);
}

static void fix_dim(tn_scope *s, const tn_graph *graph, tn_dims *shapes, word entry) {
    word name, number;
    char *end = NULL;
    errno = 0;
    int64_t size = word_split(entry, '=', &name, &number) ? strtoll(number.text, &end, 10) : -1;
    if (size < 0 || errno || !number.length || end != number.text + number.length) {
        tn_fail(s, TN_ERROR_ARGUMENT, "\"%.*s\" is not of the form name=size", entry.length,
                entry.text);
        return;
    }
    comma_list known = {""};
    name_index listed = {0};
    bool found = false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tn_value *port = &graph->inputs.at[i];
        for (int j = 0; port->dim_names && j < port->shape.rank; j++) {
            const char *own = port->dim_names[j];
            if (own && word_is(name, own)) shapes[i].size[j] = size;
            found |= own && word_is(name, own);
            if (own && name_index_find(&listed, own) < 0 && name_index_set(s, &listed, own, 0))
                comma_list_add(&known, "%s", own);
        }
    }
    name_index_free(&listed);
    if (!found)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "no input has a dimension \"%.*s\"; the symbolic ones are: %s", name.length,
                name.text, comma_list_text(&known));
}

static const tn_dims *fix_dims(tn_scope *s, const tn_graph *graph, const char *list) {
    tn_dims *shapes = tn_scope_alloc(s, graph->inputs.count, sizeof *shapes);
    for (size_t i = 0; shapes && i < graph->inputs.count; i++)
        shapes[i] = graph->inputs.at[i].shape;
    for (word entry; scope_ok(s) && word_next(&list, ',', &entry);)
        fix_dim(s, graph, shapes, entry);
    return shapes;
}

tn_graph *graph_specialise(tn_scope *s, tn_graph *graph, const tn_plan_options *options,
                           bool prune) {
    if (!graph) return NULL;
    uint64_t mark = tn_mark(s);
    rewriting how = {0};
    if (options->dims) how.input_shapes = fix_dims(s, graph, options->dims);
    if (options->outputs && options->output_count > 0) {
        how.outputs = choose_values(s, graph, options->outputs, options->output_count);
        how.output_count = options->output_count;
    }
    if (options->inputs && options->input_count > 0) choose_feeds(s, graph, options, &how);
    bool all_live = true;
    if (prune && scope_ok(s)) {
        how.visit = skip_dead;
        how.context = find_live(s, graph, &how, &all_live);
    }
    bool unchanged = all_live && !how.input_shapes && !how.outputs && !how.feeds;
    return tn_drop_since(
        s, mark, unchanged || !scope_ok(s) ? tn_keep(s, graph) : graph_rewrite(s, graph, &how));
}

tn_graph *graph_prune(tn_scope *s, tn_graph *graph) {
    return graph_specialise(s, graph, &(tn_plan_options){0}, true);
}
