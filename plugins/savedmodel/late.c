/* The late-bound operators: for a node whose translation has to wait, and for a shape's check. */
#include "plugins/savedmodel/import.h"

void tf_defer_as(tf_node *n, const tn_promise *results, int count) {
    if (n->message.size > INT32_MAX) tn_fail(n->s, TN_ERROR_UNSUPPORTED, "the node is too large");
    tn_defer(n->s, tn_op_find(tf_deferred_op.name), n->inputs, n->input_count,
             ATTRS(tn_attr_string("op", n->op),
                   tn_attr_bytes("node", n->message.data, (int)n->message.size)),
             results, count, n->outputs, n->output_count);
}

void tf_defer(tf_node *n, int rank) {
    tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[0]), unknown_shape(rank)}, 1);
}

static tn_status translate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    const tn_attr *encoded = tn_job_attr(job, "node");
    tf_node n = {.s = s,
                 .op = tn_job_string(job, "op"),
                 .message = {encoded->as.bytes, (size_t)encoded->count},
                 .input_count = job->input_count,
                 .output_count = job->output_count};
    const tf_translator *translator = tf_find_translator(n.op);
    if (!translator || translator->flags & TF_TAKES_VALUES)
        return tn_fail(s, TN_ERROR_ARGUMENT, "no operator '%s' can be deferred", n.op);
    if (!tf_open_node(&(import_arena){.s = s}, &n)) return tn_scope_status(s);
    for (int i = 0; i < job->input_count; i++) n.given[i].tensor = inputs[i];
    tf_apply(&n, translator);
    for (int i = 0; i < job->output_count; i++) outputs[i] = n.results[i].tensor;
    return tn_fail_context(s, "%s", n.op);
}

const tn_op_def tf_deferred_op = {
    .size = sizeof(tn_op_def),
    .name = "tensorflow.Deferred",
    .summary = "A TensorFlow node that is translated by a plan or on each run: it works on a list, "
               "or a rank or value that decides its translation is not known earlier. Only the "
               "importer calls it.",
    .inputs = "inputs*",
    .output_count = TN_UNKNOWN,
    .attrs = (const tn_attr[]){{.name = "op", .kind = TN_ATTR_STRING, .as.string = ""},
                               {.name = "node", .kind = TN_ATTR_BYTES},
                               TN_PROMISES_ATTR},
    .attr_count = 3,
    .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND | TN_OP_MIXED_DTYPES,
    .types = tn_job_describe_promises,
    .decompose = translate,
};

static tn_status check_shape(tn_scope *s, tn_dims *shape, const tn_dims *expected) {
    if (tf_merge_shapes(shape, expected)) return TN_OK;
    return tn_fail(s, TN_ERROR_SHAPE, "a tensor of shape %s must be %s", tn_dims_text(shape).text,
                   tn_dims_text(expected).text);
}

tn_tensor *tf_ensure_shape(tn_scope *s, tn_tensor *x, tn_dims shape) {
    tn_dims known = tn_shape(x), merged = known;
    if (!x || check_shape(s, &merged, &shape) != TN_OK) return NULL;
    if (tn_dims_equal(&merged, &known)) return x;
    return tn_apply(s, tf_ensure_shape_op.name, &x, 1, ATTRS(dims_attr("shape", &shape)));
}

static tn_status ensured_shape(tn_job *job) {
    tn_dims expected = tn_job_dims(job, "shape");
    for (int dim = 0; dim < expected.rank; dim++)
        if (expected.size[dim] < 0) expected.size[dim] = TN_UNKNOWN;
    job->outputs[0]->shape = job->inputs[0]->shape;
    return check_shape(job->scope, &job->outputs[0]->shape, &expected);
}

static tn_status pass_on(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                         tn_tensor **outputs) {
    tn_dims shape = tn_shape(inputs[0]), expected = tn_job_dims(job, "shape");
    if (tn_is_recording(s)) {
        outputs[0] = tf_ensure_shape(s, inputs[0], expected);
        return tn_scope_status(s);
    }
    outputs[0] = inputs[0];
    return check_shape(s, &shape, &expected);
}

const tn_op_def tf_ensure_shape_op = {
    .size = sizeof(tn_op_def),
    .name = "tensorflow.EnsureShape",
    .summary = "Its input, which must have the rank of `shape` and those of its sizes that are not "
               "-1. Only the importer calls it.",
    .inputs = "input",
    .attrs = (const tn_attr[]){{.name = "shape", .kind = TN_ATTR_INTS}},
    .attr_count = 1,
    .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND,
    .shapes = ensured_shape,
    .decompose = pass_on,
};
