/* Running a trace: its plan, and then its writes, gradients, outputs and seed. */
#include "lib/api/capture/trace.h"

typedef struct feed {
    bool is_written;
    bool is_private; /* a gradient that nobody but its leaf can see */
} feed;

typedef struct running {
    const trace *trace;
    tn_tensor *const *inputs;
    tn_tensor **feeds, **results;
    feed *about;
    int feed_count;
} running;

static void gather_feeds(tn_scope *s, running *r, int input_count) {
    const trace *t = r->trace;
    for (int i = 0, next = 0; i < input_count; i++)
        if (r->inputs[i] != &tensor_none) r->feeds[next++] = r->inputs[i];
    for (size_t i = 0; i < t->leaves.count; i++) {
        const leaf *l = &t->leaves.at[i];
        if (l->feed < 0) continue;
        tn_tensor *gradient = leaf_tensor(l, r->inputs)->history->accumulated;
        r->about[l->feed].is_private = tensor_is_own(gradient);
        r->feeds[l->feed] = tn_keep(s, gradient);
    }
    for (int i = 0; i < r->feed_count; i++) r->about[i].is_written = t->writes.at[i] >= 0;
}

static bool may_share(const tn_tensor *a, const tn_tensor *b) {
    for (int64_t i = 0; i < a->item_count; i++)
        if (may_share(b, a->items[i])) return true;
    return b->items && !a->items ? may_share(b, a) : tensors_overlap(a, b);
}

/* The plan has each input and outside tensor as a value of its own, and writes them last. */
static bool has_write_hazard(const running *r) {
    const trace *t = r->trace;
    for (int i = 0; t->writes_memory && i < r->feed_count; i++) {
        const tn_tensor *fed = r->feeds[i];
        bool is_written = r->about[i].is_written;
        if (r->about[i].is_private) continue;
        if (is_written && (tn_is_read_only(fed) || tensor_overlaps_itself(fed))) return true;
        for (int j = 0; j < i; j++)
            if ((is_written || r->about[j].is_written) && may_share(fed, r->feeds[j])) return true;
        for (size_t j = 0; j < t->guards.count; j++) {
            const guard *g = &t->guards.at[j];
            if ((is_written || g->is_written) && may_share(fed, g->seen.tensor)) return true;
        }
    }
    return false;
}

/* The plan has a gradient for each way by which a leaf reaches the body. Inputs come first. */
static bool has_leaf_twice(const running *r) {
    const trace *t = r->trace;
    if (!t->differentiates && !t->changes_gradients) return false;
    for (size_t i = 0; i < t->leaves.count && !t->leaves.at[i].outside; i++)
        for (size_t j = i + 1; j < t->leaves.count; j++)
            if (leaf_tensor(&t->leaves.at[i], r->inputs)->history ==
                leaf_tensor(&t->leaves.at[j], r->inputs)->history)
                return true;
    return false;
}

static tn_tensor *find(tn_scope *s, const running *r, const place *p) {
    if (p->kind == NOWHERE) return &tensor_none;
    tn_tensor *whole = p->kind == IN_OUTSIDE ? p->outside
                       : p->kind == IN_FEED  ? r->feeds[p->index]
                                             : r->results[p->index];
    tn_tensor *t = whole;
    if (p->view) {
        const tn_operand *view = &p->view->operand;
        t = tensor_view(s, whole, &view->shape, view->strides, whole->offset + p->view->offset);
        if (t && !p->view->detached) tensor_set_base(t, whole);
    }
    if (p->is_number && (t = tensor_move(s, t, &cpu_device))) t->operand.flags |= TN_OPERAND_NUMBER;
    if (t && p->spent) tensor_set_history(t, p->spent, 0);
    return t;
}

/* The plan writes the feeds itself, in place where it can. A private gradient's new value takes its
 * place instead, which spares a copy. */
static void run_plan(tn_scope *s, running *r, tn_tensor **targets) {
    const int *writes = r->trace->writes.at;
    for (int i = 0; i < r->feed_count; i++)
        if (r->about[i].is_written && !r->about[i].is_private) targets[writes[i]] = r->feeds[i];
    plan_run(s, r->trace->plan, r->feeds, r->results, targets);
}

static void adopt_gradients(tn_scope *s, running *r) {
    for (int i = 0; i < r->feed_count; i++)
        if (r->about[i].is_written && r->about[i].is_private)
            r->feeds[i] =
                tensor_move(s, r->results[r->trace->writes.at[i]], tensor_device(r->feeds[i]));
}

static void set_gradients(tn_scope *s, const running *r) {
    const trace *t = r->trace;
    for (size_t i = 0; t->changes_gradients && i < t->leaves.count && scope_ok(s); i++) {
        const leaf *l = &t->leaves.at[i];
        tn_tensor *target = leaf_tensor(l, r->inputs);
        if (l->is_replaced) {
            tn_tensor *gradient = find(s, r, &l->after);
            if (l->after.kind == IN_RESULT)
                gradient = tensor_move(s, gradient, tensor_device(target));
            tn_set_grad(s, target, gradient);
        } else if (l->feed >= 0 && r->about[l->feed].is_written && r->about[l->feed].is_private) {
            tn_set_grad(s, target, r->feeds[l->feed]);
        }
    }
}

bool trace_run(tn_scope *s, const trace *t, tn_tensor *const *inputs, int input_count,
               tn_tensor **outputs) {
    running r = {t, inputs, .feed_count = (int)t->writes.count};
    int result_count = tn_graph_output_count(t->plan->graph);
    tn_tensor *few_tensors[3 * USUAL_PORTS] = {NULL};
    feed few_feeds[USUAL_PORTS] = {{false, false}};
    r.feeds = scope_room(s, few_tensors, sizeof few_tensors,
                         (size_t)r.feed_count + 2 * (size_t)result_count, sizeof *r.feeds);
    r.about = scope_room(s, few_feeds, sizeof few_feeds, (size_t)r.feed_count, sizeof *r.about);
    if (!r.feeds || !r.about) return true;
    r.results = r.feeds + r.feed_count;
    gather_feeds(s, &r, input_count);
    if (!scope_ok(s)) return true;
    if (has_write_hazard(&r) || has_leaf_twice(&r)) return false;
    run_plan(s, &r, r.results + result_count);
    if (s->status != TN_OK) return true;

    /* The variables have their new values, so a cancellation must not leave out the rest. */
    activity before = s->activity;
    s->activity.untaped = s->activity.finishing = true;
    adopt_gradients(s, &r);
    set_gradients(s, &r);
    for (size_t i = 0; i < t->outputs.count && scope_ok(s); i++)
        outputs[i] = find(s, &r, &t->outputs.at[i]);
    if (t->seeds && tn_manual_seed(s, t->seed) == TN_OK)
        s->settings.generator->counter = t->position;
    s->activity = before;
    return true;
}
