/* The plugin onnx_ml beyond what tests/onnx/domains.txt records: labels, bad models, and random
 * forests against a plain walk of their nodes. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tenon/plugin.h>

#include "tests/onnx/cases.h"

#define NAMED_CLASSIFIER                                                                           \
    "opset 17; in x f32[?,1]; class, scores = ai.onnx.ml.LinearClassifier"                         \
    "<coefficients=[2.0], intercepts=[0.0], classlabels_strings=['no','y\nes']>(x);"

static void labels(void) {
    const char *model = NAMED_CLASSIFIER "y = Cast<to=8>(class);"
                                         "z = ai.onnx.ml.ZipMap<classlabels_int64s=[4,-5]>(scores);"
                                         "out y string[?]; out z";
    gives("named classes are given by number, and ZipMap's maps as a matrix", model,
          "f32[2,1]{3,-1}", "i64[2]{1,0} f32[2,2]{-6,6,2,-2}");
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = load_text(s, model);
    tap_text(tn_graph_metadata(graph, "labels:y"), "no\ny es\n", "each name is a line of metadata");
    tap_text(tn_graph_metadata(graph, "labels:z"), "4\n-5\n", "and so is each key");
    tn_scope_free(s);
    gives("classes may also be picked from an initialiser of names",
          "opset 17; in at i64[?]; const names string[3]{'a','b','c'}; const flat i64[1]{-1};"
          "picked = ai.onnx.ml.ArrayFeatureExtractor(names, at); y = Reshape(picked, flat); out y",
          "i64[2]{2,0}", "i64[2]{2,0}");
    refuses("nothing computes with the number of a name",
            NAMED_CLASSIFIER "y = Cast<to=7>(class); out y", NULL, TN_ERROR_UNSUPPORTED,
            "'class': a tensor of strings");
    refuses("nor with maps",
            NAMED_CLASSIFIER "z = ai.onnx.ml.ZipMap(scores); y = Add(scores, z); out y", NULL,
            TN_ERROR_UNSUPPORTED, "'z': a sequence of maps");
    refuses("names are no output by themselves", "opset 17; const names string[1]{'a'}; out names",
            NULL, TN_ERROR_UNSUPPORTED, "a tensor of strings");
    refuses("categories that are strings are refused by name",
            "opset 17; in x i64[1]; y = ai.onnx.ml.OneHotEncoder<cats_strings=['a']>(x); out y",
            NULL, TN_ERROR_ARGUMENT, "cats_strings");
    refuses(
        "an unknown category can be an error",
        "opset 17; in x i64[1]; y = ai.onnx.ml.OneHotEncoder<cats_int64s=[1], zeros=0>(x); out y",
        "i64[1]{2}", TN_ERROR_ARGUMENT, "not among the categories");
}

/* A tree of one branch. */
static void bad_stump(const char *name, const char *feature, const char *child, const char *target,
                      tn_status code, const char *words) {
    char model[640];
    snprintf(model, sizeof model,
             "opset 17; in x f32[?,2]; y = ai.onnx.ml.TreeEnsembleRegressor<nodes_treeids=[0,0,0],"
             "nodes_nodeids=[0,1,2], nodes_modes=['BRANCH_LEQ','LEAF','LEAF'],"
             "nodes_values=[0.5,0.0,0.0], nodes_featureids=[%s,0,0], nodes_truenodeids=[%s,0,0],"
             "nodes_falsenodeids=[2,0,0], target_treeids=[0], target_nodeids=[1],"
             "target_weights=[1.0], %s>(x); out y",
             feature, child, target);
    refuses(name, model, NULL, code, words);
}

static void bad_models(void) {
    const char *one = "target_ids=[0], n_targets=1";
    bad_stump("a cycle fails the load", "0", "0", one, TN_ERROR_FORMAT, "a tree has a cycle");
    bad_stump("so does a missing child", "0", "9", one, TN_ERROR_FORMAT, "tree 0 has no node 9");
    bad_stump("a feature that the input lacks", "2", "1", one, TN_ERROR_SHAPE, "read 3 features");
    bad_stump("a negative feature", "-1", "1", one, TN_ERROR_FORMAT, "out of range");
    bad_stump("lists of unequal length", "0,0", "1", one, TN_ERROR_FORMAT,
              "nodes_featureids has 4");
    bad_stump("a target out of range", "0", "1", "target_ids=[1], n_targets=1", TN_ERROR_FORMAT,
              "target_ids has 1");
    bad_stump("a huge count of targets", "0", "1", "target_ids=[0], n_targets=99999999999",
              TN_ERROR_FORMAT, "1 to 2^24");
    bad_stump("and an unknown attribute", "0", "1", "target_ids=[0], n_targets=1, pruned=1",
              TN_ERROR_ARGUMENT, "pruned");
    refuses("support vectors must be there",
            "opset 17; in x f32[1,1]; y = ai.onnx.ml.SVMRegressor<n_supports=99999999999,"
            "support_vectors=[1.0], coefficients=[1.0], rho=[0.0]>(x); out y",
            NULL, TN_ERROR_FORMAT, "support_vectors has too few values");
}

enum { MOST_NODES = 1 << 16, FEATURES = 40, ROWS = 1100 };

/* In TreeEnsembleRegressor's lists, with every node's id its place. */
typedef struct forest {
    int64_t trees[MOST_NODES], ids[MOST_NODES], features[MOST_NODES], tracks[MOST_NODES];
    int64_t children[2][MOST_NODES], modes[MOST_NODES], targets[MOST_NODES];
    double thresholds[MOST_NODES], weights[MOST_NODES];
    char names[MOST_NODES * sizeof "BRANCH_LEQ"];
    int count, name_bytes;
    uint64_t state;
    bool is_usual; /* no value is near 0, and few are not finite */
} forest;

enum { LEQ, LT, GTE, GT, EQ, NEQ, LEAF };

static int draw(forest *f, int end) {
    f->state = f->state * 6364136223846793005U + 1442695040888963407U;
    return (int)(f->state >> 33) % end;
}

static double draw_value(forest *f) {
    static const double values[] = {-INFINITY, -1.5, -0.0, 0, 0x1p-149, 1.5, INFINITY, NAN};
    static const double usual[] = {-1.5, -0.1, 0.1, 1.5, -INFINITY, -1e300, 1e300, INFINITY, NAN};
    if (f->is_usual) return usual[draw(f, draw(f, 16) ? 4 : 9)];
    return values[draw(f, 8)];
}

static int add_node(forest *f, int tree, int mode) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
    int i = f->count++;
    f->trees[i] = tree;
    f->ids[i] = i;
    f->modes[i] = mode;
    f->features[i] = draw(f, FEATURES);
    f->tracks[i] = draw(f, 2);
    f->thresholds[i] = draw_value(f);
    f->weights[i] = draw(f, 1000);
    memcpy(f->names + f->name_bytes, names[mode], strlen(names[mode]) + 1);
    f->name_bytes += (int)strlen(names[mode]) + 1;
    return i;
}

/* A spine of `length` branches, each with a subtree of up to `depth` beside it. */
static int grow(forest *f, int tree, int length, int depth) {
    int root = f->count;
    for (int i = 0; i < length; i++) {
        int node = add_node(f, tree, draw(f, LEAF)), side = draw(f, 2);
        f->children[side][node] = grow(f, tree, depth ? draw(f, 3) : 0, depth - 1);
        f->children[!side][node] = f->count;
    }
    add_node(f, tree, LEAF);
    return root;
}

static double walk(const forest *f, const float *row) {
    double sum = 0;
    for (int64_t root = 0; root < f->count; root++) {
        if (root && f->trees[root] == f->trees[root - 1]) continue;
        int64_t i = root;
        while (f->modes[i] != LEAF) {
            double x = row[f->features[i]], t = f->thresholds[i];
            const bool holds[] = {x <= t, x<t, x >= t, x> t, x == t, x != t};
            i = f->children[holds[f->modes[i]] || (f->tracks[i] && isnan(x))][i];
        }
        sum += f->weights[i];
    }
    return sum;
}

static void matches_walk(const char *name, int trees, int length, int depth, tn_dtype dtype,
                         bool is_usual) {
    tn_scope *s = tn_scope_new(NULL);
    forest *f = tn_scope_alloc(s, 1, sizeof *f);
    f->is_usual = is_usual;
    static float rows[ROWS][FEATURES], expected[ROWS];
    for (int tree = 0; tree < trees; tree++) grow(f, tree, length, depth);
    for (int r = 0; r < ROWS; r++) {
        for (int c = 0; c < FEATURES; c++) rows[r][c] = (float)draw_value(f);
        expected[r] = (float)walk(f, rows[r]);
    }
    const tn_attr attrs[] = {tn_attr_ints("nodes_treeids", f->trees, f->count),
                             tn_attr_ints("nodes_nodeids", f->ids, f->count),
                             tn_attr_ints("nodes_featureids", f->features, f->count),
                             tn_attr_ints("nodes_missing_value_tracks_true", f->tracks, f->count),
                             tn_attr_ints("nodes_falsenodeids", f->children[0], f->count),
                             tn_attr_ints("nodes_truenodeids", f->children[1], f->count),
                             tn_attr_bytes("nodes_modes", f->names, f->name_bytes),
                             tn_attr_floats("nodes_values", f->thresholds, f->count),
                             tn_attr_ints("target_treeids", f->trees, f->count),
                             tn_attr_ints("target_nodeids", f->ids, f->count),
                             tn_attr_ints("target_ids", f->targets, f->count),
                             tn_attr_floats("target_weights", f->weights, f->count),
                             tn_attr_int("n_targets", 1)};
    tn_tensor *x = tn_to(s, tn_from_data(s, rows, TN_F32, TN_DIMS(ROWS, FEATURES)), dtype, NULL);
    tn_tensor *y =
        tn_apply(s, "ai.onnx.ml.TreeEnsembleRegressor", &x, 1, attrs, sizeof attrs / sizeof *attrs);
    if (!tap_ok(tn_equal(s, y, tn_from_data(s, expected, TN_F32, TN_DIMS(ROWS, 1))), "%s", name))
        tap_note("%s", tn_scope_message(s));
    tn_scope_free(s);
}

int main(void) {
    labels();
    bad_models();
    matches_walk("many trees give what a walk of their nodes gives", 43, 3, 3, TN_F32, false);
    matches_walk("also for f64", 9, 3, 3, TN_F64, false);
    matches_walk("and one tree, whose keys are not made beforehand", 1, 3, 5, TN_F32, false);
    matches_walk("and trees that are a leaf", 3, 0, 0, TN_F32, false);
    matches_walk("and one that is 30,000 deep", 1, 30000, 0, TN_F32, false);
    matches_walk("and a few on usual values, which are compared as they are", 2, 3, 5, TN_F32,
                 true);
    return tap_done();
}
