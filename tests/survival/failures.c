/* Each allocation, read, write and call to a device fails in turn, while loading, saving, planning
 * and running. */
#include <dirent.h>
#include <string.h>

#include "tests/onnx/text.h"
#include "tests/survival/flaky.h"
#include "tests/survival/trial.h"

static tn_tensor *grid(tn_scope *s) {
    return tn_reshape(s, tn_arange(s, 0, 96, 1, TN_F32), TN_DIMS(8, 12));
}

/* For a picture of 28 by 28, whose pixels are not negative: 785, twice. */
static tn_tensor *load_and_add(tn_scope *s, const void *path) {
    return tn_add(s, tn_sum(s, tn_ge(s, tn_load(s, path), tn_int(s, 0)), TN_DIMS(), false),
                  tn_ones(s, TN_F32, TN_DIMS(2)));
}

static tn_tensor *compute(tn_scope *s, const void *device) {
    tn_scope_set_device(s, device);
    tn_tensor *x = grid(s), *flipped = tn_transpose(s, x, 0, 1);
    tn_tensor *y = tn_cat(s, (tn_tensor *[]){tn_matmul(s, x, flipped), tn_softmax(s, x, 1)}, 2, 1);
    tn_add_(s, tn_narrow(s, y, 1, 1, 8), tn_narrow(s, y, 1, 0, 8));
    tn_tensor_text(s, y, NULL);
    return tn_to(s, tn_sum(s, y, TN_DIMS(1), false), TN_F64, "cpu");
}

/* Twice, because the second run finds what the first has cached. */
static tn_tensor *run_twice(tn_scope *s, tn_graph *graph, tn_tensor *input) {
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *output;
    for (int i = 0; i < 2; i++) tn_plan_run(s, plan, &input, 1, &output, 1);
    return output;
}

static tn_tensor *classify(tn_scope *s, const void *backend) {
    tn_scope_set_backends(s, backend);
    tn_scope_set_threads(s, 1);
    return run_twice(s, tn_graph_load(s, tap_source_path("examples/fashion/model.onnx")),
                     tn_load(s, tap_source_path("examples/fashion/input.npy")));
}

static tn_tensor *run_model(tn_scope *s, const void *model) {
    const pb_bytes *bytes = model;
    return run_twice(s, tn_graph_load_memory(s, bytes->data, bytes->size, NULL, 0), grid(s));
}

/* Compiles, or finds in the cache what an earlier try has left there. */
static tn_tensor *run_compiled(tn_scope *s, const void *model) {
    const pb_bytes *bytes = model;
    const tn_plan_options options = {sizeof options, .backend_options = "npu.skip=mean",
                                     .cache = tap_scratch_path("programs"), .guards = true};
    tn_tensor *input = grid(s), *output;
    tn_scope_set_device(s, "npu");
    tn_plan *plan =
        tn_plan_new(s, tn_graph_load_memory(s, bytes->data, bytes->size, NULL, 0), &options);
    tn_plan_run(s, plan, &input, 1, &output, 1);
    return tn_share(s, output, "cpu");
}

static tn_tensor *save_model(tn_scope *s, const void *model) {
    const pb_bytes *bytes = model;
    const char *path = tap_scratch_path("saved.onnx");
    tn_graph_save(s, path, tn_graph_load_memory(s, bytes->data, bytes->size, NULL, 0));
    return tn_int(s, tn_graph_node_count(tn_graph_load(s, path)));
}

static tn_tensor *run_savedmodel(tn_scope *s, const void *path) {
    tn_scope_set_threads(s, 1);
    tn_graph *graph = tn_graph_load(s, tap_source_path(path));
    if (!graph) return NULL;
    tn_dims shape = tn_graph_input(graph, 0)->shape;
    shape.size[0] = 1;
    return run_twice(s, graph, tn_ones(s, TN_F32, shape));
}

static tn_tensor *run_program(tn_scope *s, const void *path) {
    tn_graph *graph = tn_graph_load(s, tap_source_path(path));
    tn_tensor *input = tn_ones(s, TN_F32, TN_DIMS(4, 3)), *outputs[2] = {NULL};
    tn_graph_call(s, graph, &input, 1, outputs, graph ? tn_graph_output_count(graph) : 0);
    return outputs[0];
}

/* The plan binds one late-bound node, and the run the other, whose axes depend on the data. */
static tn_tensor *bind_late(tn_scope *s, const void *model) {
    const pb_bytes *bytes = model;
    tn_graph *graph = tn_graph_load_memory(s, bytes->data, bytes->size, NULL, 0);
    tn_plan *plan =
        tn_plan_new(s, graph, &(tn_plan_options){.size = sizeof(tn_plan_options), .dims = "n=8"});
    tn_tensor *input = grid(s), *output;
    tn_plan_run(s, plan, &input, 1, &output, 1);
    return output;
}

static tn_tensor *run_on_device(tn_scope *s, const void *model) {
    tn_scope_set_device(s, "flaky");
    return tn_to(s, run_model(s, model), TN_F32, "cpu");
}

static const struct {
    const char *name, *text;
} models[] = {
    {"control flow and sequences",
     "opset 20; in x f32[?,12]; const n i64[]{2}; const yes bool[]{1}; q = SplitToSequence(x);"
     "v, all = Loop<body={in i; in c; in v; row = SequenceAt(q, i); w = Add(v, row); out c; out w;"
     "out i}>(n, yes, x); top = ReduceMax<keepdims=0>(v); big = Greater(top, top);"
     "y = If<then_branch={a = Neg(v); out a}, else_branch={b = NonZero(v); f = Cast<to=1>(b);"
     "out f}>(big); out y"},
    {"attention and a normalisation",
     "opset 20; in x f32[?,12]; const g f32[12]{1,2,3,4,5,6,1,2,3,4,5,6}; const h f32[]{0.5};"
     "n = LayerNormalization(x, g); t = Transpose(n); p = MatMul(n, t); d = Mul(p, h);"
     "a = Softmax(d); o = MatMul(a, n); s = Shape(x); r = Reshape(o, s); y = Gelu(r); out y"}};

static tn_tensor *load_all(tn_scope *s, const void *path) {
    tn_attr lenient = tn_attr_int("skip_unsupported", 1);
    tn_map *all = tn_load_map(s, path, &lenient, strstr(path, ".pt") != NULL);
    return tn_map_tensor(all, tn_map_count(all) - 1);
}

static int scratch_file_count(void) {
    DIR *folder = opendir(tap_scratch_path(""));
    int count = 0;
    while (folder && readdir(folder)) count++;
    if (folder) closedir(folder);
    return count;
}

static long file_size(const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (file) fclose(file);
    return size;
}

static tn_graph *small_graph(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 12), 0);
    tn_output(r, "y", tn_silu(r, tn_linear(r, x, grid(s), TN_NONE)));
    return tn_graph_finish(s, r);
}

/* A failure that harms the old file, or leaves another, becomes an error of the wrong kind. */
static tn_tensor *save_over(tn_scope *s, const void *name) {
    bool is_model = strstr(name, ".onnx"), is_drawing = strstr(name, ".dot");
    const char *path = tap_scratch_path(name);
    FILE *old = fopen(path, "wb");
    if (old) fputs("old", old), fclose(old);
    int files = scratch_file_count();
    tn_status status = is_model || is_drawing ? tn_graph_save(s, path, small_graph(s))
                                              : tn_save(s, path, tn_to(s, grid(s), TN_U8, NULL));
    if (scratch_file_count() != files || (status != TN_OK && file_size(path) != 3)) {
        tn_scope_clear_error(s);
        tn_fail(s, TN_ERROR_STATE, "the folder is not as it was");
    }
    if (is_drawing) return tn_int(s, file_size(path));
    return is_model ? run_twice(s, tn_graph_load(s, path), grid(s)) : tn_load(s, path);
}

static bool has_format(const char *name) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return true;
    tap_skip(name, "that format is not built");
    return false;
}

static void test_files(void) {
    static const char *const loaded[][2] = {
        {"npy", "big_endian_fortran.npy"},    {"npz", "zip64.npz"},
        {"pytorch", "checkpoint.pt"},         {"pytorch", "stream.pth"},
        {"png", "palette_alpha.png"},         {"jpeg", "orientation_6.jpg"},
        {"safetensors", "dtypes.safetensors"}};
    static const char *const saved[][2] = {
        {"npy", "x.npy"},        {"npz", "x.npz"},   {"text", "x.csv"},
        {"tensorproto", "x.pb"}, {"onnx", "x.onnx"}, {"graphviz", "x.dot"},
        {"png", "x.png"},        {"jpeg", "x.jpg"},  {"safetensors", "x.safetensors"},
        {"pytorch", "x.pt"}};
    char path[4096];
    for (size_t i = 0; i < sizeof loaded / sizeof *loaded; i++) {
        snprintf(path, sizeof path, "%s/%s", tap_source_path("tests/formats/files"), loaded[i][1]);
        if (has_format(loaded[i][0]))
            survives(HAZARD_MEMORY, load_all, path, "loading %s survives lack of memory",
                     loaded[i][1]);
    }
    for (size_t i = 0; i < sizeof saved / sizeof *saved; i++) {
        if (!has_format(saved[i][0])) continue;
        survives(HAZARD_MEMORY, save_over, saved[i][1], "saving %s survives lack of memory",
                 saved[i][1]);
        survives(HAZARD_DISK, save_over, saved[i][1], "and a full disk");
    }
    hazard_shorten_reads(500);
    survives(HAZARD_READ, load_and_add, tap_source_path("examples/fashion/input.npy"),
             "loading survives short, interrupted and failing reads");
    hazard_shorten_reads(0);
}

int main(void) {
    survives_first_use(load_and_add, tap_source_path("examples/fashion/input.npy"),
                       "tensor([785., 785.])", "the library's first use survives lack of memory");
    tn_scope *s = tn_scope_new(NULL);
    flaky_register(s);
    survives(HAZARD_MEMORY, compute, "cpu", "eager calls survive lack of memory");
    survives(HAZARD_MEMORY, compute, "flaky", "so they do on a device");
    survives(HAZARD_MEMORY, classify, "simd", "so do loading, planning and running a classifier");
    survives(HAZARD_MEMORY, run_savedmodel, "tests/savedmodel/models/sharded", "and a SavedModel");
    if (has_format("safetensors")) { /* which needs Jansson, as a .pt2 does */
        survives(HAZARD_MEMORY, run_program, "tests/pytorch/programs/counter.pt2", "and a .pt2");
        survives(HAZARD_MEMORY, run_program, "tests/pytorch/programs/branching.scripted.pt",
                 "and TorchScript");
    }
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        pb_bytes model = text_model(s, models[i].text);
        survives(HAZARD_MEMORY, run_model, &model, "and a model with %s", models[i].name);
        if (i == 0) survives(HAZARD_MEMORY, save_model, &model, "and saving that as ONNX");
        survives(HAZARD_DEVICE, run_on_device, &model, "which survives a failing device too");
    }
    pb_bytes late =
        text_model(s, "opset 20; in x f32[n,12]; const i i64[1]{2}; const axis i64[]{0};"
                      "u = Unsqueeze(x, i); f = DFT(u, , axis); low = ReduceMin<keepdims=0>(x); "
                      "dim = Cast<to=7>(low);"
                      "y = CumSum(f, dim); out y");
    survives(HAZARD_MEMORY, bind_late, &late, "binding late-bound nodes survives lack of memory");
    pb_bytes domains = text_model(
        s, "opset 20; in x f32[?,12]; const axes i64[1]{0}; const past f32[1,1,1,4]{1,2,3,4};"
           "const last i32[1]{8}; const total i32[]{9}; q = Unsqueeze(x, axes);"
           "a = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>"
           "(q, , , past, past, last, total); rows = Squeeze(a, axes);"
           "y = ai.onnx.ml.TreeEnsembleClassifier<nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],"
           "nodes_modes=['BRANCH_LT','LEAF','LEAF'], nodes_values=[50.0,0.0,0.0],"
           "nodes_featureids=[3,0,0], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0],"
           "class_treeids=[0], class_nodeids=[1], class_ids=[0], class_weights=[1.0],"
           "classlabels_strings=['no','yes']>(rows); out y");
    survives(HAZARD_MEMORY, run_model, &domains, "so do grouped attention and a tree");
    survives(HAZARD_DEVICE, compute, "flaky", "so do eager calls");
    test_files();
    pb_bytes quantised =
        text_model(s, "opset 20; in x f32[?,12]; const k f32[]{0.5}; const z u8[]{9}; q = "
                      "QuantizeLinear(x, k, z);"
                      "a = DequantizeLinear(q, k, z); b = Add(a, a); r = QuantizeLinear(b, k, z);"
                      "c = DequantizeLinear(r, k, z); y = Neg(c); out y");
    tn_plugin_load(s, tap_build_path("tests/conformance/.libs/npu.so"));
    survives(HAZARD_MEMORY, run_compiled, &quantised, "so do partitions, their cache and guards");
    tn_scope_free(s);
    return tap_done();
}
