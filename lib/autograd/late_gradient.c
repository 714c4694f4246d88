/* Gradients that a recording cannot write out, for want of sizes. One node stands for each; when it
 * runs, it makes the call again on real tensors and walks back from that. */
#include <string.h>

#include "lib/autograd/tape.h"
#include "lib/ops/gradient.h"

/* The call's attributes travel as one list of words. Each has its number among the operator's, its
 * `count`, its number of words, and then those. */
enum { NUMBER, COUNT, WORDS, HEAD };

static const void *payload_of(const tn_attr *attr, size_t *bytes) {
    switch (attr->kind) {
    case TN_ATTR_STRING: *bytes = strlen(attr->as.string) + 1; return attr->as.string;
    case TN_ATTR_BYTES: *bytes = (size_t)attr->count; return attr->as.bytes;
    case TN_ATTR_INTS:
    case TN_ATTR_FLOATS: *bytes = (size_t)attr->count * sizeof(int64_t); return attr->as.bytes;
    default: *bytes = sizeof(int64_t); return &attr->as;
    }
}

static tn_attr encode_attributes(tn_scope *s, const tn_job *job) {
    const tn_op_def *def = &job->op->def;
    size_t room = attrs_bytes(job->attrs, job->attr_count) / sizeof(int64_t), bytes;
    int64_t *words = tn_scope_alloc(s, room + (HEAD + 1) * (size_t)job->attr_count, sizeof *words);
    int used = 0;
    for (int i = 0; words && i < job->attr_count; i++) {
        const tn_attr *attr = &job->attrs[i];
        if (attr->kind == TN_ATTR_GRAPH) continue;
        const void *payload = payload_of(attr, &bytes);
        words[used + NUMBER] = tn_attr_find(def->attrs, def->attr_count, attr->name) - def->attrs;
        words[used + COUNT] = attr->count;
        words[used + WORDS] = (int64_t)(bytes / sizeof *words + 1);
        if (bytes) memcpy(words + used + HEAD, payload, bytes);
        used += HEAD + (int)words[used + WORDS];
    }
    return tn_attr_ints("attributes", words, used);
}

/* Gives the number of attributes. Anyone may call the operator, so the words are checked. */
static int decode_attributes(const tn_job *job, const tn_op_def *def, tn_attr *attrs) {
    const tn_attr *list = tn_job_attr(job, "attributes");
    int count = 0;
    for (int64_t used = 0; used < list->count; count++) {
        const int64_t *entry = list->as.ints + used, left = list->count - used - HEAD;
        bool fits = count < def->attr_count && left > 0 && entry[WORDS] > 0 &&
                    entry[WORDS] <= left && entry[NUMBER] >= 0 && entry[NUMBER] < def->attr_count;
        tn_attr_kind kind = fits ? def->attrs[entry[NUMBER]].kind : TN_ATTR_GRAPH;
        size_t bytes = fits ? (size_t)entry[WORDS] * sizeof *entry : 0;
        if (kind == TN_ATTR_GRAPH || (kind == TN_ATTR_STRING && !memchr(entry + HEAD, 0, bytes)) ||
            (uint64_t)entry[COUNT] > (kind == TN_ATTR_BYTES ? bytes : bytes / sizeof *entry)) {
            tn_fail(job->scope, TN_ERROR_ARGUMENT, "the attributes are not those of %s", def->name);
            return 0;
        }
        attrs[count] = (tn_attr){def->attrs[entry[NUMBER]].name, kind, (int32_t)entry[COUNT], {0}};
        if (kind == TN_ATTR_INT || kind == TN_ATTR_FLOAT)
            attrs[count].as.integer = entry[HEAD];
        else
            attrs[count].as.bytes = entry + HEAD;
        used += HEAD + entry[WORDS];
    }
    return count;
}

/* An operator's graphs stay graphs, so that whoever holds the node keeps them alive. */
static const char *const graph_names[] = {"first_graph", "second_graph"};
enum { MOST_GRAPHS = 2 };

tn_status gradient_deferred(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    int inputs = job->input_count, total = inputs + job->output_count, count = 0;
    tn_tensor **operands = tn_scope_alloc(s, (size_t)total + (size_t)inputs, sizeof *operands);
    int64_t *wanted = tn_scope_alloc(s, (size_t)inputs, sizeof *wanted);
    if (!operands || !wanted) return s->status;
    for (int i = 0; i < total; i++) {
        operands[i] = i < inputs ? d->inputs[i] : d->output_gradients[i - inputs];
        if (i < inputs && d->needed[i]) wanted[count++] = i;
    }
    tn_attr attrs[4 + MOST_GRAPHS] = {tn_attr_string("operator", job->op->def.name),
                                      encode_attributes(s, job), tn_attr_int("inputs", inputs),
                                      tn_attr_ints("wanted", wanted, count)};
    int graphs = 0;
    for (int i = 0; i < job->attr_count && graphs < MOST_GRAPHS; i++)
        if (job->attrs[i].kind == TN_ATTR_GRAPH) {
            attrs[4 + graphs] = tn_attr_graph(graph_names[graphs], job->attrs[i].as.graph);
            graphs++;
        }
    tn_call(s, op_require(s, "gradient"), operands, total, attrs, 4 + graphs, operands + total,
            count);
    for (int i = 0; i < count; i++) d->input_gradients[wanted[i]] = operands[total + i];
    return s->status;
}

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
        (void)LIST_ADD(s, *goals,
                       keeps_history && tn_requires_grad(x)
                           ? tn_clone(s, x)
                           : tn_require_grad(s, tensor_alias(s, x)));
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

static tn_status differentiate_again(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    const tn_op *op = op_require(s, tn_job_string(job, "operator"));
    const int64_t *wanted = tn_job_attr(job, "wanted")->as.ints;
    int count = (int)tn_job_int(job, "inputs"), results = job->input_count - count;
    tn_tensor **operands = tn_scope_alloc(s, (size_t)job->input_count, sizeof *operands);
    if (!op || !operands) return s->status;
    tn_attr attrs[MAX_ATTRIBUTES + MOST_GRAPHS];
    int attr_count = decode_attributes(job, &op->def, attrs);
    for (int i = 0, graphs = 0; i < op->def.attr_count && graphs < MOST_GRAPHS; i++)
        if (op->def.attrs[i].kind == TN_ATTR_GRAPH)
            attrs[attr_count++] = tn_attr_graph(op->def.attrs[i].name,
                                                tn_job_attr(job, graph_names[graphs++])->as.graph);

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
    tn_call(s, op, operands, count, attrs, attr_count, operands + count, results);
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
                 "The gradients of the wanted inputs of a call, worked out when it runs. The "
                 "operands are the call's inputs, then the gradients of its outputs. A "
                 "recording uses it where a gradient depends on sizes that are not known.",
             .inputs = "operands*", .output_count = TN_UNKNOWN,
             ATTRIBUTES(STRING_ATTR("operator", ""), INTS_ATTR("attributes"), INT_ATTR("inputs", 0),
                        INTS_ATTR("wanted"), GRAPH_ATTR("first_graph"), GRAPH_ATTR("second_graph")),
             .flags = TN_OP_EVALUATED, .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE,
             .types = describe_outputs, .decompose = differentiate_again),
    OPERATOR(.name = "sequence_add",
             .summary = "Adds two sequences item by item, as where gradients of one meet.",
             .inputs = "sequence other", .flags = TN_OP_EVALUATED, .dtypes = TN_DTYPES_FLOAT,
             .types = describe_sum, .decompose = add_items),
    NULL};
