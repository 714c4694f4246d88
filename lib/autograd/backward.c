/* The backward pass: an iterative walk of the tape, in reverse topological order. */
#include "core/base/address_index.h"
#include "lib/autograd/tape.h"
#include "lib/ops/gradient.h"

typedef struct visit {
    tape_node *node;
    size_t first_gradient; /* in the walk's list, which has one for each of its outputs */
    int next_input;        /* how far the search has come */
    bool is_goal;
    bool leads_on; /* one of its inputs is, or leads to, a goal */
} visit;

typedef struct walk {
    tn_scope *scope;
    const tn_backward_options *options;
    address_index goals; /* empty if the leaves are the goals */
    address_index seen;
    LIST(visit) visits;
    LIST(int) stack;
    LIST(int) order;             /* each node after its sources */
    LIST(tn_tensor *) gradients; /* retained */
} walk;

static visit *visit_of(const walk *w, const tape_node *node) {
    int index = node ? address_index_find(&w->seen, node) : -1;
    return index < 0 ? NULL : &w->visits.at[index];
}

static bool is_wanted(const visit *v) { return v && (v->is_goal || v->leads_on); }

static void discover(walk *w, tape_node *node) {
    tn_scope *s = w->scope;
    int index = (int)w->visits.count;
    bool is_goal = w->goals.count ? address_index_find(&w->goals, node) >= 0 : !node->op;
    if (!LIST_ADD(s, w->visits, (visit){node, w->gradients.count, 0, is_goal, false}) ||
        !address_index_set(s, &w->seen, node, index) || !LIST_ADD(s, w->stack, index))
        return;
    for (int i = 0; i < (node->op ? node->output_count : 1); i++)
        (void)LIST_ADD(s, w->gradients, NULL);
}

static void put_in_order(walk *w, tape_node *root) {
    discover(w, root);
    while (w->stack.count && scope_ok(w->scope)) {
        int index = w->stack.at[w->stack.count - 1];
        visit *v = &w->visits.at[index];
        if (v->next_input < v->node->input_count) {
            tape_node *source = v->node->operands[v->next_input++].source;
            if (source && !visit_of(w, source)) discover(w, source);
            continue;
        }
        v->leads_on = v->node->spent && !v->node->input_count; /* it might have */
        for (int i = 0; i < v->node->input_count; i++)
            v->leads_on |= is_wanted(visit_of(w, v->node->operands[i].source));
        w->stack.count--;
        (void)LIST_ADD(w->scope, w->order, index);
    }
}

static void add_gradient(walk *w, const tape_node *node, int output, tn_tensor *gradient) {
    tn_tensor **slot = &w->gradients.at[visit_of(w, node)->first_gradient + (size_t)output],
              *old = *slot;
    *slot = object_retain(
        old ? compose_binary(w->scope, tn_is_sequence(old) ? "sequence_add" : "add", old, gradient)
            : gradient);
    object_release(old);
}

static bool takes_part(const tn_op *op) {
    return op == tn_op_find("select") || op == tn_op_find("slice");
}

/* A part's gradient is added where it belongs in the sum so far, if that is ours alone. Padding
 * each of a tensor's n parts to the whole would take n^2 steps. False if it cannot be done so. */
static bool add_in_part(walk *w, const call *c, const tape_operand *input, tn_tensor *gradient) {
    tn_scope *s = w->scope;
    if (s->recorder || w->options->create_graph || !c->job.op->def.view || !takes_part(c->job.op))
        return false;
    tn_tensor *sum =
        w->gradients.at[visit_of(w, input->source)->first_gradient + (size_t)input->source_output];
    if (!sum || !tensor_is_own(sum) || tensor_device(sum) != tensor_device(gradient)) return false;
    tn_tensor *inputs[MAX_NAMED_INPUTS] = {sum}, *part;
    for (int i = 1; i < c->job.input_count; i++) inputs[i] = c->inputs[i];
    tn_call(s, c->job.op, inputs, c->job.input_count, c->job.attrs, c->job.attr_count, &part, 1);
    tn_add_(s, part, gradient);
    return true;
}

/* Whether another input could have stretched this one, if a size that is not known were 1. */
static bool may_broadcast(const tape_node *node, int index) {
    for (int i = 0; i < node->input_count; i++)
        if (i != index && tn_ndim(node->operands[i].kept) != 0 &&
            !(node->op->host_inputs >> op_slot(node->op, i) & 1))
            return true;
    return false;
}

/* Undoes broadcasting, casting and moving, so that no gradient function has to. */
static tn_tensor *fit_to_input(tn_scope *s, tn_tensor *gradient, const tape_node *node, int index) {
    const tape_operand *input = &node->operands[index];
    const tn_operand *wanted = &input->kept->operand;
    if (tn_is_sequence(gradient)) return gradient;
    if (!tn_dims_equal(&gradient->operand.shape, &wanted->shape) ||
        (may_broadcast(node, index) && !is_sized(input->kept)))
        gradient = sum_to_shape_of(s, gradient, input->kept);
    bool moves =
        gradient && input->device && tensor_device(gradient) != input->device && !s->recorder;
    if (!gradient || (!moves && gradient->operand.dtype == wanted->dtype)) return gradient;
    return tn_to(s, gradient, wanted->dtype, moves ? input->device->info.name : NULL);
}

/* When the pass is itself taped, a saved tensor gets back its place on the tape. */
static tn_tensor *unpack(walk *w, tape_node *node, int index) {
    tn_scope *s = w->scope;
    const tape_operand *operand = &node->operands[index];
    bool is_input = index < node->input_count;
    uint64_t version = operand->saved ? tape_version_of(s, operand->kept) : 0;
    if (version != operand->version) {
        word name = is_input ? op_input_name(node->op, index) : word_of("result");
        tn_fail(
            s, TN_ERROR_STATE,
            "its %.*s, %s %s, was saved at version %llu and has since been written in place (now "
            "version %llu); write to a tn_clone instead",
            name.length, name.text, tn_dtype_name(operand->kept->operand.dtype),
            tn_dims_text(&operand->kept->operand.shape).text, (unsigned long long)operand->version,
            (unsigned long long)version);
    }
    tape_node *history = is_input ? operand->source : node;
    if (!w->options->create_graph || !history || !(operand->saved || operand->kept->recording) ||
        !tn_dtype_in(operand->kept->operand.dtype, TN_DTYPES_FLOAT))
        return operand->kept;
    tn_tensor *alias = tensor_alias(s, operand->kept);
    if (alias)
        tensor_set_history(alias, history,
                           is_input ? operand->source_output : index - node->input_count);
    return alias;
}

static void free_saved(const tn_scope *s, tape_node *node) {
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        if (!node->operands[i].saved) continue;
        if (!s->recorder) tensor_give_up_memory(node->operands[i].kept);
        node->spent = true;
    }
}

/* A gradient function may count on known ranks. */
static tn_gradient *gradient_of(tn_scope *s, const tape_node *node) {
    const tn_op_def *def = &node->op->def;
    bool has_ranks = true, is_empty = true;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        has_ranks &= tn_ndim(node->operands[i].kept) != TN_UNKNOWN;
        is_empty &= i < node->input_count || tn_numel(node->operands[i].kept) == 0;
    }
    if (def->gradient && has_ranks) return def->gradient;
    if (!def->gradient && is_empty) return gradient_zero;
    if (!def->gradient && !def->decompose) tn_fail(s, TN_ERROR_UNSUPPORTED, "it has no gradient");
    return gradient_deferred;
}

static void differentiate(walk *w, const visit *v) {
    tn_scope *s = w->scope;
    tape_node *node = v->node;
    const tn_op_def *def = &node->op->def;
    int inputs = node->input_count, outputs = node->output_count;
    if (node->spent)
        tn_fail(s, TN_ERROR_STATE,
                "an earlier pass has freed what it saved; give that pass retain_graph");
    tn_tensor **gradients =
        tn_scope_alloc(s, (size_t)inputs + (size_t)outputs, sizeof *gradients + sizeof(bool));
    call c;
    if (!gradients || !call_init(&c, s, node->op, inputs, outputs)) return;
    bool *needed = (bool *)(gradients + inputs + outputs);
    c.job.dtype = node->dtype;
    c.job.attrs = node->attrs;
    c.job.attr_count = node->attr_count;
    c.job.data = def->data;
    s->activity.device = node->operands[inputs].device;
    for (int i = 0; i < inputs; i++) {
        call_set_input(&c, i, unpack(w, node, i));
        needed[i] = is_wanted(visit_of(w, node->operands[i].source));
    }
    for (int i = 0; i < outputs && scope_ok(s); i++) {
        tn_tensor *output = unpack(w, node, inputs + i),
                  *arrived = w->gradients.at[v->first_gradient + (size_t)i];
        if (!output) return;
        call_set_output(&c, i, output);
        const bool gets_zeros = tn_dtype_in(output->operand.dtype, TN_DTYPES_FLOAT) &&
                                !tn_is_sequence(output) &&
                                !(def->flags & TN_OP_OMITS_ZERO_GRADIENTS);
        if (!arrived) arrived = gets_zeros ? filled_like(s, output, 0) : &tensor_none;
        gradients[inputs + i] = arrived;
    }
    if (scope_ok(s) && add_in_part(w, &c, &node->operands[0], gradients[inputs])) return;
    tn_derivation work = {sizeof work, c.inputs, c.outputs, gradients + inputs, needed, gradients};
    tn_gradient *gradient = gradient_of(s, node);
    tn_status status = scope_ok(s) ? gradient(s, &c.job, &work) : TN_OK;
    if (status != TN_OK) tn_fail(s, status, "its gradient failed");
    for (int i = 0; i < inputs && scope_ok(s); i++)
        if (needed[i] && gradients[i] && gradients[i] != &tensor_none)
            add_gradient(w, node->operands[i].source, node->operands[i].source_output,
                         fit_to_input(s, gradients[i], node, i));
    if (scope_ok(s) && !w->options->retain_graph && !w->options->create_graph) free_saved(s, node);
}

static void walk_back(walk *w) {
    tn_scope *s = w->scope;
    for (size_t i = w->order.count; i-- > 0 && scope_ok(s);) {
        const visit *v = &w->visits.at[w->order.at[i]];
        tn_tensor **arrived = &w->gradients.at[v->first_gradient];
        bool any = false;
        for (int j = 0; j < v->node->output_count; j++) any |= arrived[j] != NULL;
        if (!any || !v->leads_on) continue;
        uint64_t mark = tn_mark(s);
        differentiate(w, v);
        tn_fail_context(s, "%s", v->node->op->def.name);
        tn_drop_since(s, mark, NULL);
        for (int j = 0; j < v->node->output_count && !v->is_goal; j++) {
            object_release(arrived[j]);
            arrived[j] = NULL;
        }
    }
}

static tn_tensor *make_seed(tn_scope *s, tn_tensor *t, const tn_backward_options *options) {
    tn_tensor *seed = options->seed == &tensor_none ? NULL : options->seed;
    if (!tn_dtype_in(t->operand.dtype, TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "a tensor of %s has no gradient; only floats do",
                tn_dtype_name(t->operand.dtype));
    else if (!t->history)
        tn_fail(s, TN_ERROR_STATE,
                "the tensor depends on nothing that requires a gradient; see tn_require_grad");
    else if (!seed && tn_numel(t) != 1 && tn_ndim(t) != TN_UNKNOWN)
        tn_fail(s, TN_ERROR_SHAPE,
                "a tensor of shape %s needs a seed; only one element has a gradient of its own",
                tn_dims_text(&t->operand.shape).text);
    else if (seed && !shapes_agree(&seed->operand.shape, &t->operand.shape))
        tn_fail(s, TN_ERROR_SHAPE, "the seed has shape %s, and the tensor %s",
                tn_dims_text(&seed->operand.shape).text, tn_dims_text(&t->operand.shape).text);
    if (!seed) return reshape_like(s, tn_scalar(s, 1, t->operand.dtype), t);
    return fit_to_target(s, options->create_graph ? seed : tensor_alias(s, tape_current(s, seed)),
                         t);
}

/* Leaves the goals' gradients in the walk. Nothing else has changed if it fails. */
static void run_walk(walk *w, tn_tensor *t) {
    tn_scope *s = w->scope;
    bool retains = w->options->retain_graph || w->options->create_graph;
    trace_note(s, retains ? TRACE_BACKWARD_RETAINED : TRACE_BACKWARD, NULL);
    activity before = s->activity;
    s->activity.untaped = !w->options->create_graph;
    s->activity.tapes_anyway = w->options->create_graph;
    s->activity.device = tensor_device(t);
    s->activity.depth++;
    tn_tensor *seed = make_seed(s, t, w->options);
    if (scope_ok(s)) put_in_order(w, t->history);
    if (scope_ok(s)) add_gradient(w, t->history, t->history_output, seed);
    walk_back(w);
    for (size_t i = 0; !w->goals.count && i < w->visits.count && scope_ok(s); i++) {
        tn_tensor **arrived = &w->gradients.at[w->visits.at[i].first_gradient];
        if (w->visits.at[i].is_goal && *arrived) leaf_accumulate(s, w->visits.at[i].node, *arrived);
    }
    s->activity = before;
}

static void walk_free(walk *w) {
    for (size_t i = 0; i < w->gradients.count; i++) object_release(w->gradients.at[i]);
    address_index_free(&w->goals);
    address_index_free(&w->seen);
    tn_free(w->visits.at);
    tn_free(w->stack.at);
    tn_free(w->order.at);
    tn_free(w->gradients.at);
}

tn_status tn_backward_with(tn_scope *s, tn_tensor *t, const tn_backward_options *given) {
    if (!scope_needs(s, t, "backward", "the tensor")) return tn_scope_status(s);
    tn_backward_options options;
    walk w = {.scope = s, .options = &options};
    uint64_t mark = tn_mark(s);
    /* A leaf would own a gradient whose history leads back to it, and neither would be freed. */
    if (memory_read_options(s, &options, sizeof options, given, "tn_backward_options") &&
        options.create_graph)
        tn_fail(s, TN_ERROR_ARGUMENT, "create_graph is for tn_gradients");
    t = scope_ok(s) ? tape_current(s, t) : NULL;
    if (t) run_walk(&w, t);
    walk_free(&w);
    tn_drop_since(s, mark, NULL);
    return tn_fail_context(s, "backward");
}

tn_status tn_backward(tn_scope *s, tn_tensor *t) { return tn_backward_with(s, t, NULL); }

tn_status tn_gradients(tn_scope *s, tn_tensor *t, tn_tensor *const *inputs, int count,
                       const tn_backward_options *given, tn_tensor **gradients) {
    if (!s || !gradients)
        return tn_fail(s, TN_ERROR_ARGUMENT, "gradients: the list for the results is NULL");
    uint64_t mark = tn_mark(s);
    if (!scope_needs(s, inputs ? t : NULL, "gradients", "the tensor or the list of inputs"))
        return scope_drop_since(s, mark, gradients, count);
    tn_backward_options options;
    walk w = {.scope = s, .options = &options};
    memory_read_options(s, &options, sizeof options, given, "tn_backward_options");
    tn_tensor **goals = tn_scope_alloc(s, count > 0 ? (size_t)count : 0, sizeof *goals);
    for (int i = 0; i < count && scope_ok(s); i++) {
        goals[i] = tape_current(s, inputs[i]);
        trace_note(s, TRACE_IDENTIFY, goals[i]);
        if (!goals[i] || !goals[i]->history)
            tn_fail(s, TN_ERROR_STATE, "input %d requires no gradient; see tn_require_grad", i);
        else
            address_index_set(s, &w.goals, goals[i]->history, i);
    }
    t = count > 0 && scope_ok(s) ? tape_current(s, t) : NULL;
    if (t) run_walk(&w, t);
    for (int i = 0; i < count && scope_ok(s); i++) {
        const visit *v = visit_of(&w, goals[i]->history);
        tn_tensor *found =
            v ? w.gradients.at[v->first_gradient + (size_t)goals[i]->history_output] : NULL;
        gradients[i] = found ? tn_keep(s, found) : &tensor_none;
    }
    walk_free(&w);
    tn_fail_context(s, "gradients");
    return scope_drop_since(s, mark, gradients, count);
}
