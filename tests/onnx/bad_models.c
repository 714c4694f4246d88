/* Bad models get an error that names the cause, and damaged files never crash. */
#include <stdio.h>
#include <string.h>

#include "tests/onnx/cases.h"

static void structure(void) {
    refuses("a cycle names a node",
            "opset 20; in x f32[1]; a = Add(x, b); back: b = Relu(a); out b", NULL, TN_ERROR_FORMAT,
            "node 'back' (Relu): the graph has a cycle");
    refuses("a cycle through a subgraph is found",
            "opset 20; in c bool[]; y = If<then_branch={out y}, else_branch={out c}>(c); out y",
            NULL, TN_ERROR_FORMAT, "cycle");
    refuses("a dangling input names its node",
            "opset 20; in x f32[1]; sum: y = Add(x, ghost); out y", NULL, TN_ERROR_FORMAT,
            "node 'sum' (Add): no input, initialiser or node defines 'ghost'");
    refuses("a dangling output is named", "opset 20; in x f32[1]; out ghost", NULL, TN_ERROR_FORMAT,
            "output 'ghost'");
    refuses("a name is defined once",
            "opset 20; in x f32[1]; y = Relu(x); again: y = Neg(x); out y", NULL, TN_ERROR_FORMAT,
            "node 'again' (Neg): its output 'y' is defined twice");
    refuses("a node without a name is known by its output",
            "opset 20; in x f32[1]; y = Add(x); out y", NULL, TN_ERROR_FORMAT,
            "node 'Add:y' (Add): input 1 is missing");
    refuses("surplus inputs are refused", "opset 20; in x f32[1]; y = Relu(x, x); out y", NULL,
            TN_ERROR_FORMAT, "takes at most 1");
    refuses("surplus outputs are refused", "opset 20; in x f32[1]; y, z = Relu(x); out y", NULL,
            TN_ERROR_FORMAT, "it has no output 1");
    refuses("an attribute of the wrong type is refused",
            "opset 20; in x f32[1]; y = Softmax<axis='last'>(x); out y", NULL, TN_ERROR_FORMAT,
            "attribute 'axis' must be an int");
    refuses("an unknown mode lists the known ones",
            "opset 20; in x f32[1]; y = Gelu<approximate='fast'>(x); out y", NULL, TN_ERROR_FORMAT,
            "not one of: none tanh");
    refuses("a loop's body must fit its node",
            "opset 20; in n i64[]; y = Loop<body={in i; out i}>(n, , n); out y", NULL,
            TN_ERROR_FORMAT, "body has 1 inputs and 1 outputs, and needs 3 and 2");
}

static void unsupported(void) {
    refuses("one message lists every missing operator once, from subgraphs and functions too",
            "opset 20; function my.F {in a; b = Frobnicate(a); out b}; in x f32[1]; in c bool[];"
            "a = StringSplit(x); b = StringSplit(x); d = my.F(x);"
            "e = If<then_branch={t = ai.onnx.ml.CastMap(x); out t}, else_branch={out x}>(c); out e",
            NULL, TN_ERROR_UNSUPPORTED,
            "unsupported operators: StringSplit, ai.onnx.ml.CastMap, Frobnicate");
    refuses("a model cannot call the importer's own operators",
            "opset 20; y = onnx.Fault<dtype=9999, rank=-9>(); out y", NULL, TN_ERROR_UNSUPPORTED,
            "unsupported operator: onnx.Fault");
    refuses("ONNX Runtime's layouts for one CPU come with advice",
            "opset 20; in x f32[1]; y = com.microsoft.nchwc.Conv(x); out y", NULL,
            TN_ERROR_UNSUPPORTED, "save it at ORT_ENABLE_EXTENDED");
    refuses("strings are refused by name", "opset 20; in x string[1]; out x", NULL,
            TN_ERROR_UNSUPPORTED, "input 'x': a tensor of strings");
}

static void shapes_and_data(void) {
    refuses("a shape that overflows is refused",
            "opset 20; const w f32[4294967296,4294967296]{1}; out w", NULL, TN_ERROR_FORMAT,
            "initialiser 'w': the shape [4294967296, 4294967296] overflows");
    refuses("a negative size is refused", "opset 20; const w f32[-1]{1}; out w", NULL,
            TN_ERROR_FORMAT, "negative");
    refuses("raw data must fill its shape", "opset 20; c: y = Constant<value=f32[3]{1,2}>(); out y",
            NULL, TN_ERROR_FORMAT,
            "node 'c' (Constant): f32 [3] takes 12 bytes, but the data has 8");
    refuses("a list must fill its shape", "opset 20; const w i64[1] listed {1,2}; out w", NULL,
            TN_ERROR_FORMAT, "takes 1 values, but the data has 2");
    refuses("shapes that do not fit name the node",
            "opset 20; in x f32[2,3]; product: y = MatMul(x, x); out y", NULL, TN_ERROR_SHAPE,
            "node 'product' (MatMul)");
    refuses("dtypes are never promoted", "opset 20; in x f32[1]; in i i64[1]; y = Add(x, i); out y",
            NULL, TN_ERROR_DTYPE, "f32 and i64");
    refuses("the pieces of a split must add up",
            "opset 11; in x f32[4]; a, b = Split<split=[1,2]>(x); out a", NULL, TN_ERROR_SHAPE,
            "add up to 3");
    refuses("a stride of 0 is refused",
            "opset 20; in x f32[1,1,4]; y = MaxPool<kernel_shape=[2], strides=[0], "
            "auto_pad='SAME_UPPER'>(x); out y",
            NULL, TN_ERROR_SHAPE, "strides");
}

static void at_run_time(void) {
    refuses("an index out of range names the node",
            "opset 20; const table f32[2]{1,2}; in i i64[1]; lookup: y = Gather(table, i); out y",
            "i64[1]{2}", TN_ERROR_INDEX, "lookup");
    refuses("a coordinate out of range does not spill into the next row",
            "opset 20; in x f32[2,2]; in i i64[1,2]; lookup: y = GatherND(x, i); out y",
            "f32[2,2]{1,2,3,4} i64[1,2]{0,2}", TN_ERROR_INDEX, "lookup");
    refuses("a scatter out of range names the node",
            "opset 20; in x f32[2]; in i i64[2]; put: y = ScatterElements(x, i, x); out y",
            "f32[2]{1,2} i64[2]{0,-3}", TN_ERROR_INDEX, "put");
    refuses("a deferred node is named too",
            "opset 20; in x f32[2]; in axes i64[1]; total: y = ReduceSum(x, axes); out y",
            "f32[2]{1,2} i64[1]{5}", TN_ERROR_INDEX, "total");
    refuses("Squeeze checks a symbolic size",
            "opset 11; in x f32[n,1]; drop: y = Squeeze<axes=[0]>(x); out y", "f32[2,1]{1,2}",
            TN_ERROR_SHAPE, "drop");
    refuses("Split checks a symbolic size",
            "opset 11; in x f32[n]; cut: a, b = Split<split=[1,2]>(x); out a; out b", "f32[2]{1,2}",
            TN_ERROR_SHAPE, "cut");
    refuses("a computed shape that overflows names the node",
            "opset 20; in x f32[1]; in n i64[2]; grow: y = Expand(x, n); out y",
            "f32[1]{1} i64[2]{4294967296,4294967296}", TN_ERROR_SHAPE, "grow");
}

static void nested_ifs(char *model, size_t size, int depth) {
    size_t at = (size_t)snprintf(model, size, "opset 20; in c bool[];");
    for (int i = 0; i < depth; i++)
        at += (size_t)snprintf(model + at, size - at, "y%d = If<else_branch={out c}, then_branch={",
                               i);
    at += (size_t)snprintf(model + at, size - at, "out c");
    for (int i = depth - 1; i >= 0; i--)
        at += (size_t)snprintf(model + at, size - at, "}>(c); out y%d", i);
}

static void nesting(void) {
    char model[4096];
    nested_ifs(model, sizeof model, 32);
    gives("subgraphs may nest 32 deep", model, "bool[]{1}", "bool[]{1}");
    nested_ifs(model, sizeof model, 33);
    refuses("deeper nesting names the node", model, NULL, TN_ERROR_FORMAT,
            "node 'If:y32' (If): subgraphs nest more than 32 deep");
    refuses("a function that calls itself is stopped",
            "opset 20; function my.F {in a; b = my.F(a); out b}; in x f32[1]; y = my.F(x); out y",
            NULL, TN_ERROR_FORMAT, "nest more than 32 deep");

    size_t at = (size_t)snprintf(
        model, sizeof model,
        "opset 20; in x f32[1]; y = my.F30(x); out y; function my.F0 {in a; out a};");
    for (int i = 1; i <= 30; i++)
        at += (size_t)snprintf(model + at, sizeof model - at,
                               "function my.F%d {in a; b = my.F%d(a); c = my.F%d(b); out c};", i,
                               i - 1, i - 1);
    refuses("functions that would expand to a billion nodes are stopped", model, NULL,
            TN_ERROR_FORMAT, "function calls expand to more than");
}

static void damage(void) {
    tn_scope *s = tn_scope_new(NULL), *attempt = tn_scope_new(s);
    pb_bytes whole = text_model(
        s,
        "opset 18; function my.F {in a; b = Elu<alpha=@k>(a); out b}; in x f32[1,1,n];"
        "const w f32[1,1,2]{1,2}; const axes i64[1] listed {2}; const yes bool[]{1};"
        "c = Conv<strides=[2], auto_pad='SAME_UPPER'>(x, w); f = my.F<k=2.0>(c);"
        "y = If<then_branch={t = ReduceSum(f, axes); out t}, else_branch={out f}>(yes); out y f32");
    tn_attr format = tn_attr_string("format", "onnx");
    size_t accepted = 0, silent = 0;
    for (size_t size = 0; size < whole.size; size++) {
        accepted += tn_graph_load_memory(attempt, whole.data, size, &format, 1) != NULL;
        tn_scope_reset(attempt);
    }
    tap_ok(whole.size > 0 && accepted == 0, "a file that is cut off anywhere is refused");

    uint8_t changed[1024];
    for (size_t i = 0; whole.size <= sizeof changed && i < whole.size * 8; i++) {
        memcpy(changed, whole.data, whole.size);
        changed[i / 8] ^= (uint8_t)(1 << i % 8);
        tn_graph *graph = tn_graph_load_memory(attempt, changed, whole.size, &format, 1);
        if (tn_graph_output_count(graph) && !run_text(attempt, graph, "f32[1,1,3]{1,2,3}"))
            graph = NULL;
        accepted += graph != NULL;
        silent += !graph && !*tn_scope_message(attempt);
        tn_scope_reset(attempt);
    }
    tap_ok(accepted > 0 && silent == 0, "a file with any one bit changed runs or says why not");
    tn_scope_free(s);
}

int main(void) {
    structure();
    unsupported();
    shapes_and_data();
    at_run_time();
    nesting();
    damage();
    return tap_done();
}
