/* If, Loop, Scan and SequenceMap. Each subgraph is recorded once, and the plan runs it. */
#include "plugins/onnx/import.h"

/* The subgraph of that name, which must have so many inputs and at least
 * so many outputs. NULL after a failure. */
static const onnx_attribute *subgraph(const onnx_node *n, const char *name, int inputs,
                                      int outputs) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, ONNX_GRAPH);
    if (!onnx_require(n, name)) return NULL;
    const onnx_graph *graph = attribute->as.graph;
    if (graph->input_count == inputs && graph->output_count >= outputs) return attribute;
    tn_fail(n->s, TN_ERROR_FORMAT, "%s has %d inputs and %d outputs, and needs %d and %d", name,
            graph->input_count, graph->output_count, inputs, outputs);
    return NULL;
}

/* A list that the node's scope owns, so that it outlasts any inner recording. */
static tn_tensor **new_list(const onnx_node *n, int count) {
    return tn_scope_alloc(n->s, (size_t)count + 1, sizeof(tn_tensor *));
}

static onnx_type declared_type(tn_scope *s, const onnx_value *value) {
    import_arena arena = {.s = s};
    onnx_type type;
    onnx_decode_type(&arena, value->message, &type);
    return type;
}

static tn_graph *finish(tn_scope *s, tn_scope *recording, tn_tensor *const *outputs, int count) {
    for (int i = 0; i < count; i++) tn_output(recording, "", outputs[i]);
    return tn_graph_finish(s, recording);
}

/* Passes on the first of `results`, of which a node may leave out the last. */
static void give_all(onnx_node *n, tn_tensor *const *results) {
    for (int i = 0; i < n->output_count; i++) n->outputs[i] = results[i];
}

static tn_status describe_fault(tn_job *job) {
    int64_t rank = tn_job_int(job, "rank");
    job->outputs[0]->dtype = (tn_dtype)tn_job_int(job, "dtype");
    job->outputs[0]->shape = unknown_shape(rank <= TN_MAX_RANK ? (int)rank : TN_UNKNOWN);
    if (tn_job_int(job, "sequence")) job->outputs[0]->flags |= TN_OPERAND_SEQUENCE;
    return TN_OK;
}

static tn_status report_fault(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                              tn_tensor **outputs) {
    (void)inputs;
    (void)outputs;
    tn_status code = tn_job_int(job, "code") == TN_ERROR_INDEX ? TN_ERROR_INDEX : TN_ERROR_SHAPE;
    return tn_fail(s, code, "%s", tn_job_string(job, "message"));
}

const tn_op_def onnx_fault_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.Fault",
    .summary = "Fails when it runs. It stands for a branch of an If whose shapes can never fit, "
               "which is no error unless the branch is taken. Only the importer calls it.",
    .inputs = "",
    .attrs = (const tn_attr[]){{.name = "code", .kind = TN_ATTR_INT},
                               {.name = "message", .kind = TN_ATTR_STRING, .as.string = ""},
                               {.name = "dtype", .kind = TN_ATTR_INT},
                               {.name = "rank", .kind = TN_ATTR_INT},
                               {.name = "sequence", .kind = TN_ATTR_INT}},
    .attr_count = 5,
    .flags = TN_OP_EVALUATED | TN_OP_NEVER_FOLD,
    .types = describe_fault,
    .shapes = describe_fault,
    .decompose = report_fault,
};

typedef struct branch {
    tn_graph *graph;
    tn_status fault; /* if its shapes can never fit, why not; then it has no graph */
    char message[400];
} branch;

static branch record_branch(const onnx_node *n, const onnx_attribute *attribute, bool may_fail) {
    branch b = {NULL, TN_OK, ""};
    tn_tensor **outputs = new_list(n, attribute->as.graph->output_count);
    if (onnx_failed(n)) return b;
    tn_scope *recording = tn_record(n->s);
    onnx_translate_subgraph(recording, n, attribute, NULL, outputs);
    tn_status status = tn_scope_status(recording);
    if (may_fail && (status == TN_ERROR_SHAPE || status == TN_ERROR_INDEX)) {
        b.fault = status;
        snprintf(b.message, sizeof b.message, "%s", tn_scope_message(recording));
        n->frame->importer->has_blamed = false;
        tn_scope_free(recording);
    } else {
        b.graph = finish(n->s, recording, outputs, n->output_count);
    }
    return b;
}

/* A graph with outputs like those of `other`, which reports the branch's fault if it is
 * ever run. */
static tn_graph *record_fault(const onnx_node *n, const branch *b, const tn_graph *other) {
    tn_tensor **outputs = new_list(n, n->output_count);
    if (onnx_failed(n)) return NULL;
    tn_scope *s = tn_record(n->s);
    tn_label_nodes(s, n->frame->importer->label);
    for (int i = 0; i < n->output_count; i++) {
        const tn_value *like = tn_graph_output(other, i);
        outputs[i] =
            tn_apply(s, onnx_fault_op.name, NULL, 0,
                     ATTRS(tn_attr_int("code", b->fault), tn_attr_string("message", b->message),
                           tn_attr_int("dtype", like->dtype), tn_attr_int("rank", like->shape.rank),
                           tn_attr_int("sequence", like->flags & TN_VALUE_SEQUENCE)));
    }
    return finish(n->s, s, outputs, n->output_count);
}

/* A condition that is settled already leaves only its branch. Exporters count on that: the other
 * one often makes no sense for these shapes. */
static void choose(onnx_node *n) {
    const onnx_attribute *yes = subgraph(n, "then_branch", 0, n->output_count);
    const onnx_attribute *no = subgraph(n, "else_branch", 0, n->output_count);
    int64_t holds = 0;
    if (!yes || !no) return;
    if (onnx_known_int(n, 0, &holds)) {
        const onnx_attribute *taken = holds ? yes : no;
        tn_tensor **outputs = new_list(n, taken->as.graph->output_count);
        if (outputs && onnx_translate_subgraph(n->s, n, taken, NULL, outputs)) give_all(n, outputs);
        return;
    }
    branch first = record_branch(n, yes, true), second = record_branch(n, no, !first.fault);
    if (first.fault) first.graph = record_fault(n, &first, second.graph);
    if (second.fault) second.graph = record_fault(n, &second, first.graph);
    tn_cond(n->s, n->inputs[0], first.graph, second.graph, n->outputs, n->output_count);
}

/* A loop's body while it is being recorded. */
typedef struct body {
    tn_scope *s;
    tn_tensor *iteration, *condition;
} body;

static body start_body(tn_scope *outer) {
    tn_scope *s = tn_record(outer);
    tn_tensor *iteration = tn_input(s, "", TN_I64, TN_DIMS(), 0);
    return (body){s, iteration, tn_input(s, "", TN_BOOL, TN_DIMS(), 0)};
}

/* Ends a body that runs to its limit, and runs it. Its results are the carried values, then the
 * collected ones. */
static void run_counted(tn_scope *s, const body *b, tn_tensor *limit, tn_tensor *const *carried,
                        int carried_count, tn_tensor **results, int result_count) {
    tn_output(b->s, "", b->condition);
    tn_graph *graph = finish(s, b->s, results, result_count);
    tn_loop(s, limit, TN_NONE, graph, carried, carried_count, results, result_count);
}

/* A carried value may change its shape on each turn. Its rank is taken to last if the body declares
 * that same rank and does not contradict it. */
static tn_tensor *carried_input(tn_scope *s, tn_tensor *first, const onnx_value *input,
                                const onnx_value *output) {
    onnx_type in = declared_type(s, input), out = declared_type(s, output);
    bool lasts = in.shape.rank == tn_ndim(first) &&
                 (out.shape.rank == TN_UNKNOWN || out.shape.rank == in.shape.rank);
    uint32_t flags = in.flags | (tn_is_sequence(first) ? TN_VALUE_SEQUENCE : 0);
    return tn_input(s, "", first == TN_NONE ? in.dtype : tn_dtype_of(first),
                    unknown_shape(lasts ? in.shape.rank : TN_UNKNOWN), flags);
}

/* Some bodies take the iteration and the condition as vectors of one. */
static tn_tensor *as_declared(tn_scope *s, tn_tensor *scalar, const onnx_value *input) {
    return declared_type(s, input).shape.rank == 1 ? tn_unsqueeze(s, scalar, 0) : scalar;
}

static void loop(onnx_node *n) {
    int carried = n->input_count > 2 ? n->input_count - 2 : 0;
    int least = carried > n->output_count ? carried : n->output_count;
    const onnx_attribute *attribute = subgraph(n, "body", 2 + carried, 1 + least);
    if (!attribute) return;
    const onnx_graph *graph = attribute->as.graph;
    tn_tensor **inputs = new_list(n, 2 + carried), **results = new_list(n, graph->output_count);
    if (!inputs || !results) return;

    body b = start_body(n->s);
    inputs[0] = as_declared(b.s, b.iteration, &graph->inputs[0]);
    inputs[1] = as_declared(b.s, b.condition, &graph->inputs[1]);
    for (int i = 2; i < 2 + carried; i++)
        inputs[i] = carried_input(b.s, n->inputs[i], &graph->inputs[i], &graph->outputs[i - 1]);
    onnx_translate_subgraph(b.s, n, attribute, inputs, results);
    bool is_counted = onnx_given(n, 0) && !onnx_given(n, 1); /* then the body's word is ignored */
    results[0] = is_counted ? b.condition : tn_reshape(b.s, results[0], TN_DIMS());
    tn_graph *recorded = finish(n->s, b.s, results, 1 + least);
    tn_loop(n->s, onnx_scalar_input(n, 0), onnx_scalar_input(n, 1), recorded, n->inputs + 2,
            carried, results, least);
    give_all(n, results);
}

/* One entry of a list attribute of Scan, whose entries default to 0. */
static int entry(tn_scope *s, const onnx_node *n, const char *name, int index, int expected) {
    int count;
    const int64_t *values = onnx_ints(n, name, &count);
    if (count == 0) return 0;
    if (count == expected && values[index] >= -TN_MAX_RANK && values[index] < TN_MAX_RANK)
        return (int)values[index];
    tn_fail(s, TN_ERROR_FORMAT, "%s must have %d small numbers", name, expected);
    return 0;
}

static tn_tensor *length_along(tn_scope *s, tn_tensor *x, int axis) {
    return tn_select(s, tn_shape_tensor(s, x), 0, axis);
}

/* Moves the dimension along which a loop has stacked `x` to `axis`. */
static tn_tensor *move_stack(tn_scope *s, tn_tensor *x, int axis, const onnx_value *item) {
    if (axis < 0) {
        int declared = declared_type(s, item).shape.rank;
        if (!knows_rank(x) && declared == TN_UNKNOWN)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "a negative output axis needs the rank of '%s'",
                    item->name);
        axis = tn_wrap_dim(s, axis, knows_rank(x) ? tn_ndim(x) : declared + 1);
    }
    for (int dim = 0; dim < axis; dim++) x = tn_transpose(s, x, dim, dim + 1);
    return x;
}

typedef struct scan_layout {
    const onnx_attribute *body;
    int states, scanned, results;
} scan_layout;

/* Scans in `s`: `inputs` are the first states and then the scanned tensors. */
static void run_scan(tn_scope *s, const onnx_node *n, const scan_layout *l,
                     tn_tensor *const *inputs, tn_tensor **results) {
    const char *directions = n->opset < 9 ? "directions" : "scan_input_directions";
    tn_tensor **items = new_list(n, l->states + l->scanned), *limit = NULL;
    if (!items) return;

    /* Running to the longest input's end makes a shorter one an error. */
    for (int i = 0; i < l->scanned; i++) {
        int axis = entry(s, n, "scan_input_axes", i, l->scanned);
        tn_tensor *length = length_along(s, inputs[l->states + i], axis);
        limit = i ? tn_maximum(s, limit, length) : length;
    }
    body b = start_body(s);
    for (int i = 0; i < l->states; i++)
        items[i] = tn_input(b.s, "", tn_dtype_of(inputs[i]), tn_shape(inputs[i]), 0);
    for (int i = 0; i < l->scanned; i++) {
        bool is_backward = entry(b.s, n, directions, i, l->scanned);
        tn_tensor *at = is_backward ? tn_sub(b.s, tn_int(b.s, -1), b.iteration) : b.iteration;
        items[l->states + i] =
            tn_apply(b.s, "select", INPUTS(inputs[l->states + i], at),
                     ATTRS(tn_attr_int("dim", entry(b.s, n, "scan_input_axes", i, l->scanned))));
    }
    onnx_translate_subgraph(b.s, n, l->body, items, results);
    run_counted(s, &b, limit, inputs, l->states, results, l->results);

    for (int i = l->states, count = l->results - l->states; i < l->results; i++) {
        if (entry(s, n, "scan_output_directions", i - l->states, count))
            results[i] = tn_flip(s, results[i], TN_DIMS(0));
        results[i] =
            move_stack(s, results[i], entry(s, n, "scan_output_axes", i - l->states, count),
                       &l->body->as.graph->outputs[i]);
    }
}

/* `x` with zeros after it, up to `length` (a vector of one) along dimension 0. */
static tn_tensor *fill_up(tn_scope *s, tn_tensor *x, tn_tensor *length) {
    tn_tensor *sizes =
        JOIN(s, tn_sub(s, length, size_along(s, x, 0)), sizes_of(s, x, 1, INT64_MAX));
    return JOIN(s, x, APPLY(s, "expand", tn_scalar(s, 0, tn_dtype_of(x)), sizes));
}

/* In opset 8 everything has a batch dimension in front, and each row its own length. */
static void run_batched_scan(const onnx_node *n, const scan_layout *l, tn_tensor **results) {
    tn_tensor *const *inputs = n->inputs + 1, **rows = new_list(n, l->states + l->scanned);
    if (!rows) return;
    tn_tensor *limit = length_along(n->s, inputs[l->states], 0);
    body b = start_body(n->s);
    for (int i = 0; i < l->states + l->scanned; i++) {
        rows[i] = APPLY(b.s, "select", inputs[i], b.iteration);
        if (i < l->states || !onnx_given(n, 0)) continue;
        tn_tensor *length = tn_unsqueeze(b.s, APPLY(b.s, "select", n->inputs[0], b.iteration), 0);
        rows[i] = tn_apply(b.s, "slice", INPUTS(rows[i], INTS(b.s, 0), length),
                           ATTRS(tn_attr_ints("dims", (const int64_t[]){0}, 1)));
    }
    run_scan(b.s, n, l, rows, results);
    for (int i = l->states; onnx_given(n, 0) && i < l->results; i++)
        results[i] = fill_up(b.s, results[i], size_along(b.s, inputs[l->states], 1));
    run_counted(n->s, &b, limit, NULL, 0, results, l->results);
}

#define SCAN_SINCE_9                                                                               \
    "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "                 \
    "scan_output_directions"

static void scan(onnx_node *n) {
    onnx_check_attributes(n, n->opset < 9 ? "body directions num_scan_inputs" : SCAN_SINCE_9);
    int count = n->input_count - (n->opset < 9);
    int64_t scanned = onnx_int(n, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > count) {
        tn_fail(n->s, TN_ERROR_FORMAT, "num_scan_inputs must be from 1 to %d", count);
        return;
    }
    scan_layout l = {.states = count - (int)scanned, .scanned = (int)scanned};
    l.body = subgraph(n, "body", count, l.states > n->output_count ? l.states : n->output_count);
    if (!l.body) return;
    l.results = l.body->as.graph->output_count;
    tn_tensor **results = new_list(n, l.results);
    if (!results) return;
    if (n->opset < 9)
        run_batched_scan(n, &l, results);
    else
        run_scan(n->s, n, &l, n->inputs, results);
    give_all(n, results);
}

/* A loop that carries the sequences being built. Their dtypes are known only after the body. */
static void sequence_map(onnx_node *n) {
    const onnx_attribute *attribute = subgraph(n, "body", n->input_count, n->output_count);
    if (!attribute) return;
    const onnx_graph *graph = attribute->as.graph;
    tn_tensor **items = new_list(n, n->input_count), **empties = new_list(n, n->output_count);
    tn_tensor **results = new_list(n, graph->output_count);
    if (!items || !empties || !results) return;

    tn_tensor *limit = APPLY(n->s, "sequence_length", n->inputs[0]);
    for (int i = 1; i < n->input_count; i++)
        if (tn_is_sequence(n->inputs[i]))
            limit = tn_maximum(n->s, limit, APPLY(n->s, "sequence_length", n->inputs[i]));
    body b = start_body(n->s);
    for (int i = 0; i < n->input_count; i++)
        items[i] = tn_is_sequence(n->inputs[i])
                       ? APPLY(b.s, "sequence_at", n->inputs[i], b.iteration)
                       : n->inputs[i];
    onnx_translate_subgraph(b.s, n, attribute, items, results);
    for (int i = 0; tn_scope_status(b.s) == TN_OK && i < n->output_count; i++) {
        tn_dtype dtype = tn_dtype_of(results[i]);
        tn_tensor *built = tn_input(b.s, "", dtype, unknown_shape(TN_UNKNOWN), TN_VALUE_SEQUENCE);
        results[i] = APPLY(b.s, "sequence_insert", built, results[i]);
        empties[i] = tn_apply(n->s, "sequence", NULL, 0, ATTRS(tn_attr_int("dtype", dtype)));
    }
    run_counted(n->s, &b, limit, empties, n->output_count, results, n->output_count);
    give_all(n, results);
}

const onnx_translator onnx_control_translators[] = {
    {"If", choose, 1, 1, "else_branch then_branch", NULL},
    {"Loop", loop, 0, ONNX_ANY_COUNT, "body", NULL},
    {"Scan", scan, 0, ONNX_ANY_COUNT, "directions " SCAN_SINCE_9, NULL},
    {"SequenceMap", sequence_map, 1, ONNX_ANY_COUNT, "body", NULL},
    {0},
};
