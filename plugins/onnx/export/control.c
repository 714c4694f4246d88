/* Translators of branches, loops, sequences, optionals, and late-bound nodes. */
#include <string.h>

#include "plugins/onnx/export/export.h"

enum { NODE_OP = 4 };

static void cond(translation *t) {
    wire **outer = t->in + 1;
    pb_bytes then_branch = export_subgraph(t, attr_of(t, "then")->as.graph, &outer);
    pb_bytes else_branch = export_subgraph(t, attr_of(t, "else")->as.graph, &outer);
    wire *first = emit(t, "If", t->in, 1, t->node->output_count);
    give_all(t,
             with_graph(with_graph(first, "then_branch", then_branch), "else_branch", else_branch));
}

/* Without a first condition, ONNX would ignore the body's too. */
static void loop(translation *t) {
    const tn_graph *graph = attr_of(t, "body")->as.graph;
    int count = tn_graph_input_count(graph);
    wire **outer = t->in + count;
    pb_bytes body = export_subgraph(t, graph, &outer);
    t->in[0] = as_scalar(t, 0);
    t->in[1] = t->in[1] ? as_scalar(t, 1) : scalar(t, 1, TN_BOOL);
    give_all(t, with_graph(emit(t, "Loop", t->in, count, t->node->output_count), "body", body));
    /* ONNX types a carried value by the body's output alone, and we by its first value too. */
    for (int i = 0; i < count - 2; i++)
        if (output_value(t, i)->flags & ~tn_graph_output(graph, 1 + i)->flags & TN_VALUE_OPTIONAL)
            t->out[i] = EMIT(t, "Optional", t->out[i]);
}

static void sequence(translation *t) {
    if (t->node->input_count)
        translate_directly(t);
    else
        t->out[0] = with_int(emit(t, "SequenceEmpty", NULL, 0, 1), "dtype",
                             export_dtype_code(t->s, output_value(t, 0)->dtype));
}

static void sequence_cat(translation *t) {
    translate_along_dim(t);
    with_int(t->out[0], "new_axis", int_of(t, "stack"));
}

static void sequence_split(translation *t) {
    translate_along_dim(t);
    with_int(t->out[0], "keepdims", int_of(t, "keepdim"));
}

static bool has_input(const translation *t) { return input_value(t, 0) != NULL; }

#define INDICES (TN_DTYPE_BIT(TN_I32) | TN_DTYPE_BIT(TN_I64))
#define SUMMABLE (TN_DTYPES_FLOAT | INDICES | TN_DTYPE_BIT(TN_U32) | TN_DTYPE_BIT(TN_U64))
#define ORDERED (SUMMABLE | TN_DTYPE_BIT(TN_I8) | TN_DTYPE_BIT(TN_U8) | TN_DTYPE_BIT(TN_BOOL))

/* The ONNX operator of a node that the importer deferred, if it has meant since the model's
 * opset what it means in ours; else NULL. */
static const char *deferred_op(const translation *t) {
    static const struct {
        const char *op;
        int since;
        tn_dtypes dtypes; /* that ONNX allows of its first input */
    } settled[] = {{"AffineGrid", 20, TN_DTYPES_FLOAT},
                   {"CenterCropPad", 18, TN_DTYPES_COMPUTE},
                   {"Col2Im", 18, TN_DTYPES_COMPUTE},
                   {"BlackmanWindow", 17, INDICES},
                   {"CumSum", 11, SUMMABLE},
                   {"DFT", 20, TN_DTYPES_FLOAT},
                   {"HammingWindow", 17, INDICES},
                   {"HannWindow", 17, INDICES},
                   {"MelWeightMatrix", 17, INDICES},
                   {"STFT", 17, TN_DTYPES_FLOAT},
                   {"TfIdfVectorizer", 9, INDICES},
                   {"Flatten", 11, TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE},
                   {"Gather", 11, TN_DTYPES_COMPUTE},
                   {"OneHot", 11, TN_DTYPES_COMPUTE},
                   {"Pad", 11, TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE},
                   {"ReduceL1", 18, SUMMABLE},
                   {"ReduceL2", 18, SUMMABLE},
                   {"ReduceLogSum", 18, SUMMABLE},
                   {"ReduceLogSumExp", 18, SUMMABLE},
                   {"ReduceMax", 18, ORDERED},
                   {"ReduceMean", 18, SUMMABLE},
                   {"ReduceMin", 18, ORDERED},
                   {"ReduceProd", 18, SUMMABLE},
                   {"ReduceSum", 13, SUMMABLE},
                   {"ReduceSumSquare", 18, SUMMABLE},
                   {"Resize", 13, TN_DTYPES_COMPUTE},
                   {"Slice", 10, TN_DTYPES_COMPUTE},
                   {"Split", 18, TN_DTYPES_COMPUTE},
                   {"Squeeze", 13, TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE},
                   {"Transpose", 1, TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE},
                   {"Unsqueeze", 13, TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE}};
    const tn_attr *node = attr_of(t, "node");
    pb_bytes op = pb_last((pb_bytes){node->as.bytes, (size_t)node->count}, NODE_OP).bytes;
    const int64_t opset = int_of(t, "opset");
    for (size_t i = 0; i < sizeof settled / sizeof *settled; i++) {
        const char *name = settled[i].op;
        if (strlen(name) != op.size || memcmp(name, op.data, op.size) != 0) continue;
        /* Opset 29 gave this one other coefficients, which ours cannot express. */
        if (opset >= 29 && strcmp(name, "HammingWindow") == 0) return NULL;
        const bool fits =
            input_value(t, 0) && tn_dtype_in(input_value(t, 0)->dtype, settled[i].dtypes);
        return opset >= settled[i].since && fits ? name : NULL;
    }
    return NULL;
}

static bool is_settled(const translation *t) { return deferred_op(t) != NULL; }

static void deferred(translation *t) {
    const tn_attr *node = attr_of(t, "node");
    t->onnx_op = deferred_op(t);
    translate_directly(t);
    if (t->out[0])
        pb_put_raw(&t->out[0]->producer->attributes,
                   (pb_bytes){node->as.bytes, (size_t)node->count});
}

/* ONNX has no assertion, but an index out of range fails the run too. The condition is the last
 * input, and the first is passed on. */
static void assertion(translation *t) {
    wire *index = cast(t, EMIT(t, "Not", t->in[t->node->input_count - 1]), TN_I64);
    t->out[0] = EMIT(t, "Gather", EMIT(t, "Unsqueeze", t->in[0], ints(t, TN_DIMS(0))), index);
}

const translator control_translators[] = {
    {"cond", cond, NULL, false, NULL},
    {"loop", loop, NULL, false, NULL},
    {"onnx.Deferred", deferred, NULL, false, is_settled},
    {"optional", translate_directly, "Optional", false, has_input},
    {"optional_is_set", translate_directly, "OptionalHasElement", false, NULL},
    {"optional_value", translate_directly, "OptionalGetElement", false, has_input},
    {"require", assertion, NULL, false, NULL},
    {"sequence", sequence, "SequenceConstruct", false, NULL},
    {"sequence_at", translate_directly, "SequenceAt", false, NULL},
    {"sequence_cat", sequence_cat, "ConcatFromSequence", false, NULL},
    {"sequence_erase", translate_directly, "SequenceErase", false, NULL},
    {"sequence_insert", translate_directly, "SequenceInsert", false, NULL},
    {"sequence_length", translate_directly, "SequenceLength", false, NULL},
    {"sequence_split", sequence_split, "SplitToSequence", false, NULL},
    {"tensorflow.Assert", assertion, NULL, false, NULL},
    {0},
};
