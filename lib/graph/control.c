/* Control flow: the operators whose attributes are graphs. Each takes its subgraphs' captures as
 * its last inputs, so to the rest of the core it is a node like any other. */
#include <stdio.h>

#include "lib/graph/graph.h"
#include "lib/ops/view/view.h"

static tn_graph *graph_attr(const tn_job *job, const char *name) {
    tn_graph *graph = tn_job_attr(job, name)->as.graph;
    if (!graph) tn_fail(job->scope, TN_ERROR_ARGUMENT, "the attribute %s is missing", name);
    if (graph && graph->updated.count)
        tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                "a subgraph cannot write to a tensor from outside it");
    return graph;
}

static const tn_operand *output_of(const tn_graph *graph, int index) {
    return &graph_tensor(graph, graph->outputs.at[index].index)->operand;
}

/* Describes a value that will be one of two. */
static tn_status describe_either(tn_job *job, int output, const tn_operand *a,
                                 const tn_operand *b) {
    tn_operand *to = job->outputs[output];
    if (!tn_operand_present(a)) a = b;
    if (a->dtype != b->dtype || (a->flags ^ b->flags) & TN_OPERAND_SEQUENCE)
        return tn_fail(
            job->scope, TN_ERROR_DTYPE, "output %d would be %s%s or %s%s", output,
            a->flags & TN_OPERAND_SEQUENCE ? "a sequence of " : "", tn_dtype_name(a->dtype),
            b->flags & TN_OPERAND_SEQUENCE ? "a sequence of " : "", tn_dtype_name(b->dtype));
    to->dtype = a->dtype;
    to->flags = (a->flags | b->flags) & (TN_OPERAND_SEQUENCE | TN_OPERAND_OPTIONAL);
    to->shape.rank = a->shape.rank == b->shape.rank ? a->shape.rank : TN_UNKNOWN;
    for (int i = 0; i < to->shape.rank; i++)
        to->shape.size[i] = a->shape.size[i] == b->shape.size[i] ? a->shape.size[i] : TN_UNKNOWN;
    return TN_OK;
}

static tn_status check_single(tn_scope *s, const tn_operand *t, tn_dtype dtype, const char *what) {
    if (!tn_operand_present(t) ||
        (t->dtype == dtype && !rule_sizes_differ(tn_dims_product(&t->shape), 1)))
        return s->status;
    return tn_fail(s, t->dtype == dtype ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                   "the %s must be one %s, not %s %s", what, tn_dtype_name(dtype),
                   tn_dtype_name(t->dtype), tn_dims_text(&t->shape).text);
}

static bool is_true(tn_scope *s, tn_tensor *condition) {
    uint8_t truth = 0;
    if (condition) check_single(s, &condition->operand, TN_BOOL, "condition");
    return tn_to_host(s, condition, &truth, 1, TN_BOOL) == TN_OK && truth;
}

static tn_status cond_types(tn_job *job) {
    tn_scope *s = job->scope;
    const tn_graph *a = graph_attr(job, "then"), *b = graph_attr(job, "else");
    if (check_single(s, job->inputs[0], TN_BOOL, "condition") != TN_OK) return s->status;
    if (tn_graph_output_count(a) != job->output_count ||
        tn_graph_output_count(b) != job->output_count)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "the branches have %d and %d outputs; expected %d of each",
                       tn_graph_output_count(a), tn_graph_output_count(b), job->output_count);
    if (1 + a->inputs.count + b->inputs.count != (size_t)job->input_count)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "a branch takes no inputs; it may use outer values directly");
    for (int i = 0; i < job->output_count; i++)
        describe_either(job, i, output_of(a, i), output_of(b, i));
    return s->status;
}

static tn_status run_cond(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                          tn_tensor **outputs) {
    tn_graph *then_graph = graph_attr(job, "then");
    if (is_true(s, inputs[0])) return graph_run(s, then_graph, inputs + 1, outputs);
    if (!scope_ok(s)) return s->status;
    return graph_run(s, graph_attr(job, "else"), inputs + 1 + then_graph->inputs.count, outputs);
}

/* The operator's inputs line up with the body's: a count, a condition, carried values, captures. */
static tn_status loop_types(tn_job *job) {
    tn_scope *s = job->scope;
    const tn_graph *body = graph_attr(job, "body");
    check_single(s, job->inputs[0], TN_I64, "limit");
    if (check_single(s, job->inputs[1], TN_BOOL, "condition") != TN_OK) return s->status;
    int carried = tn_graph_input_count(body) - 2;
    if (carried < 0 || body->inputs.count != (size_t)job->input_count ||
        job->output_count < carried || tn_graph_output_count(body) != 1 + job->output_count)
        return tn_fail(
            s, TN_ERROR_ARGUMENT,
            "a body with %d inputs and %d outputs does not fit %d carried values and %d outputs",
            tn_graph_input_count(body), tn_graph_output_count(body),
            job->input_count - 2 - (int)body->captures.count, job->output_count);
    for (int i = 0; i < carried; i++)
        describe_either(job, i, job->inputs[2 + i], output_of(body, 1 + i));
    for (int i = carried; i < job->output_count; i++) {
        const tn_operand *each = output_of(body, 1 + i);
        tn_dims *shape = &job->outputs[i]->shape;
        job->outputs[i]->dtype = each->dtype;
        if (each->shape.rank < 0 || each->shape.rank == TN_MAX_RANK) continue;
        *shape = TN_DIMS(TN_UNKNOWN);
        for (int j = 0; j < each->shape.rank; j++) shape->size[shape->rank++] = each->shape.size[j];
    }
    return s->status;
}

typedef LIST(tn_tensor *) collection;

static tn_tensor *stack(tn_scope *s, const collection *pieces, const tn_operand *promised) {
    if (pieces->count) return tn_apply(s, "cat", pieces->at, (int)pieces->count, NO_ATTRS);
    tn_dims shape = promised->shape.rank < 0 ? TN_DIMS(0) : promised->shape;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == TN_UNKNOWN) shape.size[i] = 0;
    return tn_empty(s, promised->dtype, shape);
}

/* A body may declare its count and condition with one dimension of size 1. */
static tn_tensor *as_input(tn_scope *s, const tn_graph *body, int input, const void *element,
                           tn_dtype dtype) {
    tn_tensor *t =
        tn_empty_host(s, dtype, body->inputs.at[input].shape.rank == 1 ? TN_DIMS(1) : TN_DIMS());
    if (t) tn_convert(t->operand.data, dtype, element, dtype, 1);
    return t;
}

static tn_status run_loop(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                          tn_tensor **outputs) {
    tn_graph *body = graph_attr(job, "body");
    int carried = tn_graph_input_count(body) - 2, collected = job->output_count - carried;
    tn_tensor **arguments = tn_scope_alloc(s, (size_t)job->input_count, sizeof *arguments);
    tn_tensor **results = tn_scope_alloc(s, 1 + (size_t)job->output_count, sizeof *results);
    collection *pieces = tn_scope_alloc(s, (size_t)collected, sizeof *pieces);
    if (!scope_ok(s)) return s->status;
    for (int i = 2; i < job->input_count; i++) arguments[i] = inputs[i];
    int64_t limit = INT64_MAX;
    if (inputs[0] != &tensor_none) tn_to_host(s, inputs[0], &limit, sizeof limit, TN_I64);
    bool goes_on = inputs[1] == &tensor_none || is_true(s, inputs[1]);

    uint64_t mark = tn_mark(s);
    for (int64_t turn = 0; turn < limit && goes_on && scope_ok(s); turn++) {
        arguments[0] = as_input(s, body, 0, &turn, TN_I64);
        arguments[1] = as_input(s, body, 1, &(uint8_t){1}, TN_BOOL);
        if (!scope_ok(s) || graph_run(s, body, arguments, results) != TN_OK) break;
        goes_on = is_true(s, results[0]);
        for (int i = 0; i < collected; i++) {
            tn_tensor *piece = tn_unsqueeze(s, results[1 + carried + i], 0);
            if (piece && LIST_ADD(s, pieces[i], piece)) object_retain(piece);
        }
        for (int i = 0; i < carried; i++) arguments[2 + i] = results[1 + i];
        scope_drop_since(s, mark, arguments + 2, carried);
    }
    for (int i = 0; i < carried; i++) outputs[i] = arguments[2 + i];
    for (int i = 0; i < collected; i++) {
        outputs[carried + i] = stack(s, &pieces[i], job->outputs[carried + i]);
        for (size_t j = 0; j < pieces[i].count; j++) object_release(pieces[i].at[j]);
        tn_free(pieces[i].at);
    }
    return s->status;
}

static tn_status run_require(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                             tn_tensor **outputs) {
    outputs[0] = inputs[0];
    if (is_true(s, inputs[0])) return TN_OK;
    return tn_fail(s, TN_ERROR_ARGUMENT, "%s", tn_job_string(job, "message"));
}

const tn_op_def *const control_ops[] = {
    OPERATOR(.name = "cond", .inputs = "condition captures*", .output_count = TN_UNKNOWN,
             ATTRIBUTES(GRAPH_ATTR("then"), GRAPH_ATTR("else")),
             .summary = "The outputs of one of two graphs, chosen by a bool; see tn_cond.",
             .flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, .types = cond_types,
             .decompose = run_cond),
    OPERATOR(.name = "loop", .inputs = "limit? condition? values*", .output_count = TN_UNKNOWN,
             ATTRIBUTES(GRAPH_ATTR("body")),
             .summary = "Runs a graph repeatedly, carrying and collecting values; see tn_loop.",
             .flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, .types = loop_types,
             .decompose = run_loop),
    OPERATOR(.name = "require", .inputs = "condition", ATTRIBUTES(STRING_ATTR("message", "")),
             .summary = "Its input, one bool, or an error with the message if that is false. A "
                        "recording uses it where the eager calls check values.",
             .flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, .shapes = rule_same_shape,
             .decompose = run_require),
    NULL};

/* Calls the operator with `inputs`, then `more`, then the captures of the graphs in `attrs`. */
static tn_status call_with_captures(tn_scope *s, const char *name, tn_tensor *const *inputs,
                                    int input_count, tn_tensor *const *more, int more_count,
                                    const tn_attr *attrs, int attr_count, tn_tensor **outputs,
                                    int output_count) {
    collection all = {0};
    for (int i = 0; i < input_count; i++) (void)LIST_ADD(s, all, inputs[i]);
    for (int i = 0; i < more_count; i++) (void)LIST_ADD(s, all, more ? more[i] : NULL);
    for (int i = 0; i < attr_count && scope_needs(s, attrs[i].as.graph, name, "a graph"); i++)
        for (size_t j = 0; j < attrs[i].as.graph->captures.count; j++)
            (void)LIST_ADD(s, all, graph_capture(s, attrs[i].as.graph, j));
    tn_status status = tn_call(s, tn_op_find(name), all.at, (int)all.count, attrs, attr_count,
                               outputs, output_count);
    tn_free(all.at);
    return status;
}

tn_status tn_cond(tn_scope *s, tn_tensor *condition, tn_graph *then_graph, tn_graph *else_graph,
                  tn_tensor **outputs, int output_count) {
    tn_tensor *settled =
        condition && scope_ok(s) && s->recorder ? tn_known_value(s, condition) : NULL;
    if (settled && settled != &tensor_none)
        return tn_graph_call(s, is_true(s, settled) ? then_graph : else_graph, NULL, 0, outputs,
                             output_count);
    return call_with_captures(
        s, "cond", &condition, 1, NULL, 0,
        ATTRS(tn_attr_graph("then", then_graph), tn_attr_graph("else", else_graph)), outputs,
        output_count);
}

tn_status tn_loop(tn_scope *s, tn_tensor *limit, tn_tensor *condition, tn_graph *body,
                  tn_tensor *const *carried, int carried_count, tn_tensor **outputs,
                  int output_count) {
    return call_with_captures(s, "loop", INPUTS(limit, condition), carried, carried_count,
                              ATTRS(tn_attr_graph("body", body)), outputs, output_count);
}

tn_tensor *record_scan(tn_scope *s, const scan_loop *loop) {
    const int count = loop->state_count;
    tn_tensor *states[MAX_SCAN_STATES + 1] = {NULL}; /* and then the output */
    tn_scope *body = tn_record(s);
    tn_tensor *step = tn_input(body, "step", TN_I64, TN_DIMS(), 0);
    tn_output(body, "goes_on", tn_input(body, "condition", TN_BOOL, TN_DIMS(), 0));
    for (int i = 0; i < count; i++)
        states[i] = tn_input(body, loop->names[i], loop->dtype, loop->shape, 0);
    tn_tensor *output = loop->body(body, loop->context, step, states);
    for (int i = 0; i < count; i++) {
        char name[64];
        snprintf(name, sizeof name, "next_%s", loop->names[i]);
        tn_output(body, name, states[i]);
    }
    tn_output(body, "output", output);

    tn_graph *graph = tn_graph_finish(s, body);
    if (tn_loop(s, loop->steps, TN_NONE, graph, loop->states, count, states, count + 1) != TN_OK)
        return NULL;
    for (int i = 0; i < count; i++) loop->states[i] = states[i];
    return states[count];
}
