/* The late-bound operator for gradients that a recording cannot write out, for want of sizes. Once
 * those are known, it makes the call again and walks back from that. */
#include "lib/autograd/tape.h"
#include "lib/ops/gradient.h"
#include "lib/ops/late/late.h"

static tn_status describe_outputs(tn_job *job) {
    const tn_attr *wanted = tn_job_attr(job, "wanted");
    int64_t inputs = tn_job_int(job, "inputs");
    bool fits = inputs >= 0 && inputs < job->input_count && wanted->count == job->output_count;
    for (int i = 0; fits && i < wanted->count; i++) {
        int64_t input = wanted->as.ints[i];
        fits = input >= 0 && input < inputs;
        if (!fits) break;
        job->outputs[i]->dtype = job->inputs[input]->dtype;
        job->outputs[i]->shape = job->inputs[input]->shape;
        job->outputs[i]->flags |= job->inputs[input]->flags & TN_OPERAND_SEQUENCE;
    }
    if (fits) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "wanted must name one input for each output");
}

/* The gradient of a sequence is a sequence. Here a tensor counts as its own only item. */
static int64_t item_count(const tn_tensor *t) { return t->items ? t->item_count : 1; }
static tn_tensor *item_of(tn_tensor *t, int64_t index) { return t->items ? t->items[index] : t; }

static tn_tensor *regrouped(tn_scope *s, const tn_tensor *like, tn_tensor *const *items) {
    if (!scope_ok(s)) return NULL;
    return like->items ? tn_sequence(s, like->operand.dtype, items, like->item_count) : items[0];
}

/* The sum of each result times its gradient, or NULL if none of them is on the tape. */
static tn_tensor *weigh(tn_scope *s, tn_tensor *const *results, tn_tensor *const *gradients,
                        int count) {
    tn_tensor *total = NULL;
    for (int i = 0; i < count && scope_ok(s); i++) {
        if (gradients[i] == &tensor_none) continue;
        if (item_count(results[i]) != item_count(gradients[i]))
            tn_fail(s, TN_ERROR_SHAPE, "result %d and its gradient differ in length", i);
        for (int64_t j = 0; j < item_count(results[i]) && scope_ok(s); j++) {
            tn_tensor *y = item_of(results[i], j);
            if (!tn_requires_grad(y)) continue;
            tn_tensor *term = tn_sum(s, tn_mul(s, y, item_of(gradients[i], j)), TN_DIMS(), false);
            total = total ? tn_add(s, total, term) : term;
        }
    }
    return total;
}

typedef LIST(tn_tensor *) goal_list;

/* The same values with a place of their own on the tape, which are added to the goals. */
static tn_tensor *as_goal(tn_scope *s, tn_tensor *input, bool keeps_history, goal_list *goals) {
    size_t first = goals->count;
    for (int64_t i = 0; i < item_count(input) && scope_ok(s); i++) {
        tn_tensor *x = item_of(input, i);
        bool stays_taped = keeps_history && tn_requires_grad(x);
        /* A constant that required a gradient would become a variable of the recording. */
        bool is_constant = s->recorder && x->storage;
        tn_tensor *goal = stays_taped || is_constant ? tn_clone(s, x) : tensor_alias(s, x);
        (void)LIST_ADD(s, *goals, stays_taped ? goal : tn_require_grad(s, goal));
    }
    return regrouped(s, input, goals->count ? goals->at + first : NULL);
}

/* Replaces each goal by its gradient. */
static void find_gradients(tn_scope *s, tn_tensor *total, const tn_backward_options *options,
                           goal_list *goals) {
    tn_tensor **found = tn_scope_alloc(s, goals->count, sizeof *found);
    if (total && goals->count) tn_gradients(s, total, goals->at, (int)goals->count, options, found);
    for (size_t i = 0; i < goals->count && scope_ok(s); i++)
        goals->at[i] =
            total && found[i] != &tensor_none ? found[i] : filled_like(s, goals->at[i], 0);
}

/* `operands` has the inputs, then room for the results. Recording a late-bound operator would only
 * put its gradient off again, so its decomposition is taped instead. */
static void call_again(tn_scope *s, const tn_job *job, const tn_op *op, tn_tensor **operands,
                       int count, int results) {
    tn_attr attrs[MAX_ATTRIBUTES + MOST_GRADIENT_GRAPHS];
    int attr_count = gradient_call_attributes(job, &op->def, attrs);
    if (!scope_ok(s) || !s->recorder || !op_is_late_bound(op) || op->def.gradient) {
        tn_call(s, op, operands, count, attrs, attr_count, operands + count, results);
        return;
    }
    uint64_t mark = tn_mark(s);
    call c;
    if (call_begin(&c, s, op, operands, count, attrs, attr_count, results) && call_check(&c))
        call_decompose(&c, op->def.decompose);
    call_finish(&c, mark, operands + count, results);
}

static tn_status differentiate_again(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    const tn_op *op = op_require(s, tn_job_string(job, "operator"));
    const int64_t *wanted = tn_job_attr(job, "wanted")->as.ints;
    int count = (int)tn_job_int(job, "inputs"), results = job->input_count - count;
    tn_tensor **operands = tn_scope_alloc(s, (size_t)job->input_count, sizeof *operands);
    if (!op || !operands) return s->status;
    for (int i = 0; s->recorder && i < job->input_count; i++)
        if (tn_is_sequence(inputs[i]))
            return tn_fail(s, TN_ERROR_STATE, "only a run knows the items of a sequence");

    /* If this call is itself taped, a higher derivative is being taken. */
    tn_backward_options options = {.size = sizeof options};
    for (int i = 0; i < job->input_count; i++) options.create_graph |= is_taped(s, inputs[i]);
    activity before = s->activity;
    s->activity.in_plan = s->activity.untaped = false;
    s->activity.tapes_anyway = true;
    for (int i = 0; i < count; i++)
        operands[i] = options.create_graph ? inputs[i] : tensor_alias(s, inputs[i]);
    goal_list goals = {0};
    for (int i = 0; i < job->output_count; i++)
        operands[wanted[i]] = as_goal(s, inputs[wanted[i]], options.create_graph, &goals);
    call_again(s, job, op, operands, count, results);
    find_gradients(s, weigh(s, operands + count, inputs + count, results), &options, &goals);
    for (int64_t i = 0, next = 0; i < job->output_count && scope_ok(s); i++) {
        outputs[i] = regrouped(s, inputs[wanted[i]], goals.count ? goals.at + next : NULL);
        next += item_count(inputs[wanted[i]]);
    }
    tn_free(goals.at);
    s->activity = before;
    return s->status;
}

static tn_status describe_sum(tn_job *job) {
    job->outputs[0]->flags |= TN_OPERAND_SEQUENCE;
    if (job->inputs[0]->flags & job->inputs[1]->flags & TN_OPERAND_SEQUENCE) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "expected two sequences");
}

static tn_status add_items(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    (void)job;
    int64_t count = item_count(inputs[0]);
    if (count != item_count(inputs[1]))
        return tn_fail(s, TN_ERROR_SHAPE, "the sequences differ in length");
    tn_tensor **sums = tn_scope_alloc(s, (size_t)count, sizeof *sums);
    for (int64_t i = 0; sums && i < count; i++)
        sums[i] = tn_add(s, item_of(inputs[0], i), item_of(inputs[1], i));
    outputs[0] = regrouped(s, inputs[0], sums);
    return s->status;
}

const tn_op_def *const autograd_ops[] = {
    OPERATOR(.name = "gradient",
             .summary =
                 "The gradients of the wanted inputs of a call. The operands are the call's "
                 "inputs, then the gradients of its outputs. A recording uses it where a gradient "
                 "depends on sizes that are not known; it is bound once they are.",
             .inputs = "operands*", .output_count = TN_UNKNOWN,
             ATTRIBUTES(STRING_ATTR("operator", ""), INTS_ATTR("attributes"), INT_ATTR("inputs", 0),
                        INTS_ATTR("wanted"), GRAPH_ATTR("first_graph"), GRAPH_ATTR("second_graph")),
             .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND,
             .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE, .types = describe_outputs,
             .decompose = differentiate_again),
    OPERATOR(.name = "sequence_add",
             .summary = "Adds two sequences item by item, as where gradients of one meet.",
             .inputs = "sequence other", .flags = TN_OP_EVALUATED, .dtypes = TN_DTYPES_FLOAT,
             .types = describe_sum, .decompose = add_items),
    NULL};
