/* The late-bound operator that stands for a node whose translation has to wait. */
#include "plugins/onnx/import.h"
#include "plugins/protobuf/writer.h"

enum { NODE_OP_TYPE = 4, NODE_ATTRIBUTES = 5, ATTRIBUTE_NAME = 1 };

/* The node's operator and attributes as a NodeProto. An attribute that came from a function's
 * caller has the caller's name for it; of two names in one message, the last counts. */
static pb_bytes encode(const onnx_node *n) {
    pb_writer node = {.s = n->s};
    pb_put_string(&node, NODE_OP_TYPE, n->op_type);
    for (int i = 0; i < n->attribute_count; i++) {
        pb_writer attribute = {.s = n->s};
        pb_put_raw(&attribute, n->attributes[i].encoded);
        pb_put_string(&attribute, ATTRIBUTE_NAME, n->attributes[i].name);
        pb_put_bytes(&node, NODE_ATTRIBUTES, pb_written(&attribute));
    }
    return pb_written(&node);
}

void onnx_defer_as(onnx_node *n, const tn_promise *results, int count) {
    if (!tn_is_recording(n->s))
        tn_fail(n->s, TN_ERROR_STATE, "%s cannot use these inputs", n->op_type);
    int outputs = n->output_count;
    while (outputs > 1 && !onnx_wants(n, outputs - 1)) outputs--;
    if (outputs > count && n->proto)
        tn_fail(n->s, TN_ERROR_FORMAT, "it has no output %d ('%s')", outputs - 1,
                n->proto->outputs[outputs - 1]);
    pb_bytes node = encode(n);
    if (node.size > INT32_MAX) tn_fail(n->s, TN_ERROR_UNSUPPORTED, "the node is too large");
    tn_defer(
        n->s, tn_op_find(onnx_deferred_op.name), n->inputs, n->input_count,
        ATTRS(tn_attr_bytes("node", node.data, (int)node.size), tn_attr_int("opset", n->opset)),
        results, count, n->outputs, outputs);
}

void onnx_defer(onnx_node *n, int rank) {
    onnx_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[0]), unknown_shape(rank)}, 1);
}

static tn_status translate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    const tn_attr *encoded = tn_job_attr(job, "node");
    import_arena arena = {.s = s};
    onnx_node_proto proto;
    int slots = job->input_count + job->output_count + ONNX_FIXED_SLOTS;
    tn_tensor **padded = arena_allocate(&arena, 2 * (size_t)slots, sizeof *padded);
    if (!padded ||
        !onnx_decode_node(&arena, (pb_bytes){encoded->as.bytes, (size_t)encoded->count}, &proto))
        return tn_scope_status(s);
    int opset = (int)tn_job_int(job, "opset");
    const onnx_translator *translator = onnx_find_translator(proto.op_type, opset);
    if (!translator) return tn_fail(s, TN_ERROR_ARGUMENT, "no operator '%s'", proto.op_type);

    for (int i = 0; i < slots; i++) padded[i] = i < job->input_count ? inputs[i] : TN_NONE;
    onnx_node n = {.s = s,
                   .op_type = proto.op_type,
                   .opset = opset,
                   .data = translator->data,
                   .inputs = padded,
                   .input_count = job->input_count,
                   .outputs = padded + slots,
                   .output_count = job->output_count,
                   .attributes = proto.attributes,
                   .attribute_count = proto.attribute_count};
    translator->translate(&n);
    for (int i = 0; i < job->output_count; i++) {
        if (!n.outputs[i]) tn_fail(s, TN_ERROR_FORMAT, "it has no output %d", i);
        outputs[i] = n.outputs[i];
    }
    return tn_fail_context(s, "%s", proto.op_type);
}

const tn_op_def onnx_deferred_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.Deferred",
    .summary =
        "An ONNX node that is translated by a plan or on each run, because a rank, size or "
        "value that decides its translation is not known earlier. Only the importer calls it.",
    .inputs = "inputs*",
    .output_count = TN_UNKNOWN,
    .attrs = (const tn_attr[]){{.name = "node", .kind = TN_ATTR_BYTES},
                               {.name = "opset", .kind = TN_ATTR_INT},
                               TN_PROMISES_ATTR},
    .attr_count = 3,
    .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND | TN_OP_MIXED_DTYPES,
    .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE,
    .types = tn_job_describe_promises,
    .decompose = translate,
};
