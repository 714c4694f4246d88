/* Making a plan: its options, and the order of its passes. */
#include "lib/plan/plan.h"

#include "lib/passes/passes.h"

static const char *const pass_names[PASS_COUNT] = {
    [PASS_FOLD] = "fold",   [PASS_RECOGNISE] = "recognise", [PASS_PRUNE] = "prune",
    [PASS_CLAIM] = "claim", [PASS_DECOMPOSE] = "decompose", [PASS_REUSE] = "reuse"};

const char *tn_pass_name(int index) {
    return index >= 0 && index < PASS_COUNT ? pass_names[index] : NULL;
}

static unsigned parse_skipped(tn_scope *s, const char *list) {
    unsigned skipped = 0;
    for (word name; word_next(&list, ',', &name);) {
        unsigned named = word_is(name, "all") ? (1U << PASS_COUNT) - 1 : 0;
        comma_list known = {""};
        for (int i = 0; i < PASS_COUNT; i++) {
            named |= (unsigned)word_is(name, pass_names[i]) << i;
            comma_list_add(&known, "%s", pass_names[i]);
        }
        if (!named)
            tn_fail(s, TN_ERROR_ARGUMENT, "unknown pass \"%.*s\"; the passes are: %s, all",
                    name.length, name.text, known.text);
        skipped |= named;
    }
    return skipped;
}

void plan_drop_steps(tn_plan *plan) {
    plan->refusals = NULL;
    plan->left_to_cpu = 0;
    while (plan->steps.count) {
        const step *last = &plan->steps.at[--plan->steps.count];
        if (last->site.kernel)
            launch_release(last->site.backend, last->device, last->site.kernel->release_prepared,
                           last->site.prepared);
    }
}

static void destroy(void *self) {
    tn_plan *plan = self;
    workspaces_free(plan);
    plan_drop_steps(plan);
    for (size_t i = 0; i < plan->held.count; i++) object_release(plan->held.at[i]);
    object_release(plan->graph);
    tn_free(plan->held.at);
    tn_free(plan->steps.at);
    bump_free(&plan->memory);
    tn_free(plan);
}

void *plan_hold(tn_scope *s, tn_plan *plan, void *self) {
    return self && LIST_ADD(s, plan->held, self) ? object_retain(self) : NULL;
}

static tn_graph *rewrite_for_device(tn_scope *s, const tn_plan *plan, tn_graph *graph) {
    const route *way = graph ? scope_route(s, plan->device) : NULL;
    backend *b = way && way->count ? way->backends[0] : NULL;
    const unsigned passes = (1U << PASS_REUSE) - 1;
    if (!b || !b->table.rewrite || plan->skipped & passes || plan->pins || !backend_start(b))
        return graph;
    backend_enter(b);
    graph = b->table.rewrite(s, graph, plan->device->index);
    backend_leave(b);
    if (!graph) backend_result(s, b, TN_ERROR_PLUGIN);
    return tn_fail_context(s, "backend %s", b->table.name) == TN_OK ? graph : NULL;
}

/* Each pass's input is dropped at once, and with it the constants that only it needed. */
static tn_graph *optimise(tn_scope *s, const tn_plan *plan, tn_graph *graph,
                          const tn_plan_options *options) {
    uint64_t mark = tn_mark(s);
    bool prunes = plan_runs_pass(plan, PASS_PRUNE);
    graph = graph_specialise(s, graph, options, prunes);
    if (plan_runs_pass(plan, PASS_FOLD)) graph = tn_drop_since(s, mark, graph_fold(s, graph));
    if (plan_runs_pass(plan, PASS_RECOGNISE))
        graph = tn_drop_since(s, mark, graph_recognise(s, graph));
    if (prunes) graph = tn_drop_since(s, mark, graph_prune(s, graph));
    return tn_drop_since(s, mark, rewrite_for_device(s, plan, graph));
}

tn_plan *plan_build(tn_scope *s, tn_graph *graph, const tn_plan_options *options, unsigned skipped,
                    const tn_plan *parent) {
    tn_plan *plan = scope_ok(s) ? tn_alloc(s, 1, sizeof *plan) : NULL;
    if (!plan) return NULL;
    object_init(&plan->object, destroy);
    workspaces_init(plan);
    lock_init(&plan->turn);
    plan->skipped = skipped | (unsigned)options->guards << PASS_REUSE;
    plan->settings = parent ? parent->settings : NULL;
    plan->fast = s->settings.fast;
    plan->pins = options->pins;
    uint64_t mark = tn_mark(s);
    /* Passes and backends may look at any constant. */
    for (size_t i = 0; i < graph->values.count; i++)
        weights_expose(s, graph->values.at[i].tensor->storage);
    if (scope_adopt(s, plan) && (plan->device = scope_device(s)) &&
        (plan->routing = scope_routing(s)) && (parent || plan_read_settings(s, plan, options))) {
        plan_settings *outer = s->activity.plan_settings;
        s->activity.plan_settings = plan->settings;
        plan->graph = object_retain(optimise(s, plan, graph, options));
        tn_drop(s, plan->graph);
        if (plan->graph && plan_place(s, plan)) plan_prepare(s, plan);
        s->activity.plan_settings = outer;
    }
    return tn_drop_since(s, mark, plan);
}

tn_plan *tn_plan_new(tn_scope *s, tn_graph *graph, const tn_plan_options *given) {
    tn_plan_options options;
    if (!scope_needs(s, graph, "plan_new", "the graph")) return NULL;
    memory_read_options(s, &options, sizeof options, given, "tn_plan_options");
    if (graph->captures.count && graph->captures.at[0]->recording)
        tn_fail(s, TN_ERROR_ARGUMENT, "a subgraph that uses outer values cannot run alone");
    pins_check(s, graph, options.pins);
    const bool fast = s->settings.fast;
    if (options.precision) tn_scope_set_precision(s, options.precision);
    struct recorder *recorder = s->recorder;
    weight_reader reader = {0}, *outer = s->activity.weight_reader;
    s->recorder = NULL;
    s->activity.weight_reader = &reader;
    tn_plan *plan = plan_build(s, graph, &options, parse_skipped(s, options.skip_passes), NULL);
    weight_reader_finish(&reader);
    s->activity.weight_reader = outer;
    s->recorder = recorder;
    s->settings.fast = fast;
    tn_fail_context(s, "plan_new");
    return plan;
}

const tn_graph *tn_plan_graph(const tn_plan *plan) { return plan ? plan->graph : NULL; }

const tn_step_info *tn_plan_step(const tn_plan *plan, int index) {
    return plan && index >= 0 && (size_t)index < plan->steps.count ? &plan->steps.at[index].info
                                                                   : NULL;
}
