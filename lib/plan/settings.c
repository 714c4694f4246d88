/* What a plan's options say to its backends, and what those say of the plan. */
#include <stdarg.h>
#include <string.h>

#include "lib/plan/offer.h"

static const char *copy_word(tn_scope *s, tn_plan *plan, word w) {
    char *copy = bump_alloc(s, &plan->memory, (size_t)w.length + 1, 1);
    return copy ? memcpy(copy, w.text, (size_t)w.length) : NULL;
}

static void add_option(tn_scope *s, tn_plan *plan, word entry) {
    word name, text;
    const backend *b = backend_parse_option(s, entry, &name, &text);
    if (b && !words_contain(b->table.plan_options, name))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "the option %s.%.*s is for the whole process; set it with tn_set_backend_options",
                b->table.name, name.length, name.text);
    struct plan_option *option =
        scope_ok(s) ? bump_alloc(s, &plan->memory, 1, sizeof *option) : NULL;
    if (!option) return;
    *option = (struct plan_option){b, copy_word(s, plan, name), copy_word(s, plan, text),
                                   plan->settings->options};
    plan->settings->options = option;
}

bool plan_read_settings(tn_scope *s, tn_plan *plan, const tn_plan_options *options) {
    plan_settings *own = plan->settings = bump_alloc(s, &plan->memory, 1, sizeof *own);
    if (!own) return false;
    own->guards = options->guards;
    if (options->cache) own->cache = bump_copy_text(s, &plan->memory, options->cache);
    const char *list = options->backend_options;
    for (word entry; scope_ok(s) && word_next(&list, ',', &entry);) add_option(s, plan, entry);
    return scope_ok(s);
}

const char *plan_option(const tn_scope *s, const backend *b, word name) {
    const plan_settings *own = s ? s->activity.plan_settings : NULL;
    for (const struct plan_option *o = own ? own->options : NULL; o; o = o->next)
        if (o->backend == b && word_is(name, o->name)) return o->value;
    for (int i = 0; b->state == BACKEND_STARTED && i < b->option_count; i++)
        if (word_is(name, b->options[i].name)) return b->options[i].as.string;
    return NULL;
}

const char *tn_backend_option(const tn_scope *s, const char *name) {
    word owner, own;
    if (!name || !word_split(word_of(name), '.', &owner, &own)) return NULL;
    for (const backend *b = loader_backends(); b; b = b->next)
        if (word_is(owner, b->table.name)) return plan_option(s, b, own);
    return NULL;
}

tn_status tn_plan_get_compilations(tn_scope *s, const tn_plan *plan, tn_compilations *counts) {
    if (!scope_needs(s, plan, "plan_get_compilations", "the plan") ||
        !scope_needs(s, counts, "plan_get_compilations", "the result"))
        return tn_scope_status(s);
    const plan_settings *own = plan->settings;
    const tn_compilations now = {counts->size, own->compiled, own->loaded, own->write_error};
    memcpy(counts, &now, now.size < sizeof now ? now.size : sizeof now);
    return TN_OK;
}

/* The first backend to decline a node is the one that was wanted most. */
void tn_offer_decline(tn_offer *offer, int node, const char *reason, ...) {
    tn_scope *s = offer->builder->scope;
    tn_plan *plan = offer->builder->plan;
    const backend *b = offer_backend(offer);
    if (!tn_graph_node(plan->graph, node) || !reason || !scope_ok(s)) return;
    if (!plan->refusals)
        plan->refusals = bump_alloc(s, &plan->memory, plan->graph->nodes.count, sizeof(refusal));
    if (!plan->refusals || (plan->refusals[node].backend && plan->refusals[node].backend != b))
        return;
    char text[256];
    const int length = snprintf(text, sizeof text, "%s: ", b->table.name);
    va_list values;
    va_start(values, reason);
    vsnprintf(text + length, sizeof text - (size_t)length, reason, values);
    va_end(values);
    text_make_plain(text);
    plan->refusals[node] = (refusal){b, bump_copy_text(s, &plan->memory, text)};
}

const char *tn_plan_declined(const tn_plan *plan, int node) {
    return plan && plan->refusals && tn_graph_node(plan->graph, node) ? plan->refusals[node].reason
                                                                      : NULL;
}
