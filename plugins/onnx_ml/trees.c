/* Reads tree ensembles from their attributes: TreeEnsemble, and the two that it replaced. */
#include <inttypes.h>
#include <math.h>

#include "plugins/onnx_ml/forest.h"

enum { MOST_TARGETS = 1 << 24 };

typedef struct reals {
    const double *values;
    int64_t count;
} reals;

/* The list of that name or, if the node has it instead, the tensor attribute at `input`. */
static reals reals_of(const ml_node *n, const char *name, int input) {
    tn_tensor *given = ml_tensor(n, input, TN_F64);
    const tn_attr *list = name ? ml_list(n, name) : NULL;
    if (given != TN_NONE && list && list->count)
        tn_fail(n->s, TN_ERROR_FORMAT, "%s is given as a list and as a tensor", name);
    if (given != TN_NONE) return (reals){tn_data_ptr(given), tn_numel(given)};
    return list ? (reals){list->as.floats, list->count} : (reals){NULL, 0};
}

/* A list that must have `count` values; NULL after a failure. */
static const int64_t *integers(const ml_node *n, const char *name, int64_t count) {
    return ml_expect_count(n, name, count) ? ml_list(n, name)->as.ints : NULL;
}

/* `value`, which must be in [0, end). */
static int32_t index_below(const ml_node *n, const char *name, int64_t value, int64_t end) {
    if (value >= 0 && value < end) return (int32_t)value;
    tn_fail(n->s, TN_ERROR_FORMAT, "%s has %" PRId64 ", which is out of range", name, value);
    return 0;
}

/* Makes room for `count` nodes and so many `more`, and reads what both forms have in common. */
static bool read_tests(const ml_node *n, ensemble *e, int32_t count, int64_t more,
                       reals thresholds) {
    const char *tracks = "nodes_missing_value_tracks_true";
    const int64_t *features = integers(n, "nodes_featureids", count);
    const int64_t *nan_is_true = ml_list(n, tracks)->count ? integers(n, tracks, count) : NULL;
    if (thresholds.count != count)
        tn_fail(n->s, TN_ERROR_FORMAT, "there are %" PRId64 " thresholds for %d nodes",
                thresholds.count, count);
    if (e->targets < 1 || e->targets > MOST_TARGETS)
        tn_fail(n->s, TN_ERROR_FORMAT, "there are %" PRId64 " targets, and may be 1 to 2^24",
                e->targets);
    e->node_count = index_below(n, "the count of nodes", count + more, INT32_MAX);
    e->nodes = tn_scope_alloc(n->s, (size_t)e->node_count + 1, sizeof *e->nodes);
    for (int32_t i = 0; i < count && !ml_failed(n); i++)
        e->nodes[i] = (tree_node){
            .feature = features[i] < 0 || features[i] > INT32_MAX ? -1 : (int32_t)features[i],
            .threshold = thresholds.values[i],
            .nan_is_true = nan_is_true && nan_is_true[i]};
    return !ml_failed(n);
}

/* A leaf's feature means nothing, and may be any number. */
static void check_feature(const ml_node *n, const tree_node *node) {
    if (node->feature < 0) tn_fail(n->s, TN_ERROR_FORMAT, "a feature's number is out of range");
}

/* Finds the first node with a tree's and a node's id or, with a `nodes` of NULL, a tree's alone. */
typedef struct directory {
    const int64_t *trees, *nodes;
    int32_t *buckets; /* a node's index plus one, or 0 */
    size_t mask;
} directory;

static directory new_directory(tn_scope *s, const int64_t *trees, const int64_t *nodes,
                               size_t count) {
    size_t buckets = 2;
    while (buckets < 2 * count) buckets *= 2;
    return (directory){trees, nodes, tn_scope_alloc(s, buckets, sizeof(int32_t)), buckets - 1};
}

/* Sixteen neighbours share a cache line, since files list nodes in order. */
static int32_t *bucket_for(const directory *d, int64_t tree, int64_t node) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (uint64_t)tree * odd;
    hash = ((hash ^ hash >> 29) + ((uint64_t)node >> 4)) * odd;
    hash = ((hash ^ hash >> 32) * odd) >> 32;
    for (size_t i = (size_t)(hash << 4) + ((uint64_t)node & 15), step = 0;; i += ++step) {
        int32_t *bucket = &d->buckets[i & d->mask], at = *bucket - 1;
        if (at < 0 || (d->trees[at] == tree && (!d->nodes || d->nodes[at] == node))) return bucket;
    }
}

static int32_t find_node(const ml_node *n, const directory *d, int64_t tree, int64_t node) {
    int32_t found = *bucket_for(d, tree, node);
    if (!found) tn_fail(n->s, TN_ERROR_FORMAT, "tree %" PRId64 " has no node %" PRId64, tree, node);
    return found ? found - 1 : 0;
}

static void read_modes(const ml_node *n, ensemble *e) {
    const tn_attr *list = ml_list(n, "nodes_modes");
    const char *name = list->as.bytes, *end = list->count ? name + list->count : name;
    int32_t i = 0;
    for (; name != end && !end[-1] && i < e->node_count; name += strlen(name) + 1)
        e->nodes[i++].mode =
            strcmp(name, "LEAF") == 0
                ? MODE_LEAF
                : (tree_mode)choice_among(
                      n->s, "a mode", name,
                      "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ");
    if (name != end || i != e->node_count)
        tn_fail(n->s, TN_ERROR_FORMAT, "nodes_modes does not have one mode for each node");
}

/* The inputs of the older operators. */
enum { BASES_TENSOR = 1, THRESHOLDS_TENSOR, WEIGHTS_TENSOR };

/* Nodes go by a tree's id and their own, and a tree's root is the first that is listed. */
static directory read_listed_nodes(const ml_node *n, ensemble *e) {
    int32_t count = ml_list(n, "nodes_treeids")->count;
    const int64_t *trees = integers(n, "nodes_treeids", count);
    const int64_t *ids = integers(n, "nodes_nodeids", count);
    const int64_t *children[] = {integers(n, "nodes_falsenodeids", count),
                                 integers(n, "nodes_truenodeids", count)};
    size_t runs = 1;
    for (int32_t i = 1; trees && i < count; i++) runs += trees[i] != trees[i - 1];
    directory nodes = new_directory(n->s, trees, ids, (size_t)count);
    directory roots = new_directory(n->s, trees, NULL, runs);
    e->roots = tn_scope_alloc(n->s, runs, sizeof *e->roots);
    if (read_tests(n, e, count, 0, reals_of(n, "nodes_values", THRESHOLDS_TENSOR)))
        read_modes(n, e);
    for (int32_t i = 0; i < count && !ml_failed(n); i++) {
        int32_t *bucket = bucket_for(&nodes, trees[i], ids[i]),
                *root = bucket_for(&roots, trees[i], 0);
        if (*bucket)
            tn_fail(n->s, TN_ERROR_FORMAT, "tree %" PRId64 " has node %" PRId64 " twice", trees[i],
                    ids[i]);
        *bucket = i + 1;
        if (!*root) e->roots[e->root_count++] = (*root = i + 1) - 1;
    }
    for (int32_t i = 0; i < count && !ml_failed(n); i++) {
        if (e->nodes[i].mode == MODE_LEAF) continue;
        check_feature(n, &e->nodes[i]);
        for (int side = 0; side < 2; side++)
            e->nodes[i].children[side] = find_node(n, &nodes, trees[i], children[side][i]);
    }
    return nodes;
}

/* The names of the lists with each weight's tree, node, target and value. */
typedef struct weight_lists {
    const char *trees, *nodes, *targets, *values;
} weight_lists;

/* Sorts the weights by their nodes. Old converters gave branches weights too, which are unused. */
static bool read_listed(const ml_node *n, ensemble *e, const weight_lists *names) {
    directory nodes = read_listed_nodes(n, e);
    reals values = reals_of(n, names->values, WEIGHTS_TENSOR);
    const int64_t *trees = integers(n, names->trees, values.count);
    const int64_t *ids = integers(n, names->nodes, values.count);
    const int64_t *targets = integers(n, names->targets, values.count);
    int32_t *owners = tn_scope_alloc(n->s, (size_t)values.count + 1, sizeof *owners);
    e->weights = tn_scope_alloc(n->s, (size_t)values.count + 1, sizeof *e->weights);
    for (int64_t i = 0; i < values.count && !ml_failed(n); i++) {
        index_below(n, names->targets, targets[i], e->targets);
        owners[i] = find_node(n, &nodes, trees[i], ids[i]);
        e->nodes[owners[i]].count++;
    }
    if (ml_failed(n)) return false;
    for (int32_t i = 0; i < e->node_count; i++) {
        e->nodes[i].first = e->weight_count;
        e->weight_count += e->nodes[i].count;
        e->nodes[i].count = 0;
    }
    for (int64_t i = 0; i < values.count; i++) {
        tree_node *owner = &e->nodes[owners[i]];
        e->weights[owner->first + owner->count++] = (leaf_weight){targets[i], values.values[i]};
    }
    return true;
}

static void set_bases(const ml_node *n, ensemble *e, reals bases) {
    if (bases.count && bases.count != e->targets)
        tn_fail(n->s, TN_ERROR_FORMAT, "there are %" PRId64 " base values for %" PRId64 " scores",
                bases.count, e->targets);
    e->bases = bases.count ? bases.values : NULL;
}

static void regressor(ml_node *n) {
    ensemble e = {.targets = tn_job_int(n->job, "n_targets"),
                  .aggregate = choice_among(n->s, "aggregate_function",
                                            tn_job_string(n->job, "aggregate_function"),
                                            "AVERAGE SUM MIN MAX")};
    read_listed(
        n, &e, &(weight_lists){"target_treeids", "target_nodeids", "target_ids", "target_weights"});
    set_bases(n, &e, reals_of(n, "base_values", BASES_TENSOR));
    n->outputs[0] = ml_transformed(n->s, forest_scores(n, &e, TN_F32), ml_post_transform(n));
}

/* Of two classes, converters often score only one: the second, whichever they name. That score is
 * taken for a probability if no weight is negative and no transform makes one of it. */
static void classifier(ml_node *n) {
    ensemble e = {.aggregate = AGGREGATE_SUM};
    e.labels = ml_labels(n, "classlabels_int64s", &e.label_count);
    e.targets = e.label_count;
    if (!read_listed(
            n, &e, &(weight_lists){"class_treeids", "class_nodeids", "class_ids", "class_weights"}))
        return;
    int transform = ml_post_transform(n);
    bool is_single = e.targets == 2,
         is_probability = transform == ML_NONE || transform == ML_PROBIT;
    for (int32_t i = 0; i < e.weight_count; i++) {
        is_single &= e.weights[i].target == e.weights[0].target;
        is_probability &= e.weights[i].value >= 0;
    }
    reals bases = reals_of(n, "base_values", BASES_TENSOR);
    if (is_single) {
        e.targets = 1;
        for (int32_t i = 0; i < e.weight_count; i++) e.weights[i].target = 0;
        if (bases.count == 2) bases = (reals){bases.values + 1, 1};
    }
    set_bases(n, &e, bases);
    e.pair_sum = is_probability;
    n->outputs[1] = ml_transformed(n->s, forest_scores(n, &e, TN_F32), transform);
}

/* The inputs of TreeEnsemble. */
enum { SPLITS = 1, MODES, LEAF_WEIGHTS, MEMBERS };

/* The sets come in the order of their nodes, and NaN ends each. */
static void read_members(const ml_node *n, ensemble *e, int32_t branches) {
    reals members = reals_of(n, NULL, MEMBERS);
    e->members = members.values;
    e->member_count = index_below(n, "the count of members", members.count, INT32_MAX / 4);
    for (int32_t i = 0, at = 0; i < branches && !ml_failed(n); i++) {
        tree_node *node = &e->nodes[i];
        if (node->mode != MODE_MEMBER) continue;
        if (at >= e->member_count)
            tn_fail(n->s, TN_ERROR_FORMAT, "membership_values has too few sets");
        node->first = at;
        while (at < e->member_count && !isnan(members.values[at])) at++;
        node->count = at++ - node->first;
    }
}

/* Branches and leaves are numbered apart; here the leaves follow the branches. */
static void read_branches(const ml_node *n, ensemble *e, int32_t branches) {
    static const char *const lists[][2] = {{"nodes_falsenodeids", "nodes_falseleafs"},
                                           {"nodes_truenodeids", "nodes_trueleafs"}};
    tn_tensor *modes = ml_tensor(n, MODES, TN_I64);
    if (modes == TN_NONE || tn_numel(modes) != branches)
        tn_fail(n->s, TN_ERROR_FORMAT, "nodes_modes does not have one mode for each node");
    for (int side = 0; side < 2; side++) {
        const int64_t *children = integers(n, lists[side][0], branches);
        const int64_t *are_leaves = integers(n, lists[side][1], branches);
        for (int32_t i = 0; i < branches && !ml_failed(n); i++)
            e->nodes[i].children[side] =
                are_leaves[i]
                    ? branches + index_below(n, lists[side][0], children[i], e->weight_count)
                    : index_below(n, lists[side][0], children[i], branches);
    }
    for (int32_t i = 0; i < branches && !ml_failed(n); i++) {
        int64_t mode = ((const int64_t *)tn_data_ptr(modes))[i];
        e->nodes[i].mode = (tree_mode)index_below(n, "nodes_modes", mode, MODE_LEAF);
        check_feature(n, &e->nodes[i]);
    }
}

static void tree_ensemble(ml_node *n) {
    tn_scope *s = n->s;
    const tn_attr *roots = ml_list(n, "tree_roots");
    int32_t branches = ml_list(n, "nodes_featureids")->count;
    reals weights = reals_of(n, NULL, LEAF_WEIGHTS);
    const int64_t *targets = integers(n, "leaf_targetids", weights.count);
    ensemble e = {.targets = tn_job_int(n->job, "n_targets"),
                  .aggregate =
                      index_below(n, "aggregate_function", tn_job_int(n->job, "aggregate_function"),
                                  AGGREGATE_MAX + 1),
                  .root_count = roots->count,
                  .roots = tn_scope_alloc(s, (size_t)roots->count + 1, sizeof *e.roots),
                  .weights = tn_scope_alloc(s, (size_t)weights.count + 1, sizeof *e.weights)};
    if (!read_tests(n, &e, branches, weights.count, reals_of(n, NULL, SPLITS))) return;
    e.weight_count = (int32_t)weights.count;
    for (int32_t i = 0; i < e.weight_count; i++) {
        e.weights[i] = (leaf_weight){index_below(n, "leaf_targetids", targets[i], e.targets),
                                     weights.values[i]};
        e.nodes[branches + i] = (tree_node){.mode = MODE_LEAF, .first = i, .count = 1};
    }
    for (int32_t i = 0; i < e.root_count; i++)
        e.roots[i] = index_below(n, "tree_roots", roots->as.ints[i], branches);
    read_branches(n, &e, branches);
    read_members(n, &e, branches);
    tn_dtype dtype = tn_dtype_of(n->inputs[0]);
    int transform =
        index_below(n, "post_transform", tn_job_int(n->job, "post_transform"), ML_PROBIT + 1);
    tn_tensor *scores = forest_scores(n, &e, dtype == TN_F64 ? TN_F64 : TN_F32);
    n->outputs[0] = cast_to(s, ml_transformed(s, scores, transform), dtype);
}

/* The rates at which nodes were reached in training are a hint about speed. */
#define BRANCHES                                                                                   \
    ML_INTS("nodes_falsenodeids"), ML_INTS("nodes_truenodeids"), ML_INTS("nodes_featureids"),      \
        ML_INTS("nodes_missing_value_tracks_true")
#define LISTED                                                                                     \
    BRANCHES, ML_FLOATS("base_values"), ML_FLOATS("nodes_hitrates"), ML_STRINGS("nodes_modes"),    \
        ML_INTS("nodes_nodeids"), ML_INTS("nodes_treeids"), ML_FLOATS("nodes_values"),             \
        ML_STRING("post_transform", "NONE")
#define LISTED_INPUTS(weights)                                                                     \
    "X base_values_as_tensor? nodes_values_as_tensor? " weights                                    \
    "_as_tensor? nodes_hitrates_as_tensor?"

const tn_op_def *const ml_tree_ops[] = {
    ML_OPERATOR("TreeEnsemble", tree_ensemble, 1,
                .inputs =
                    "X nodes_splits? nodes_modes? leaf_weights? membership_values? nodes_hitrates?",
                ML_ATTRIBUTES(BRANCHES, ML_INT("aggregate_function", AGGREGATE_SUM),
                              ML_INTS("leaf_targetids"), ML_INT("n_targets", 0),
                              ML_INTS("nodes_falseleafs"), ML_INTS("nodes_trueleafs"),
                              ML_INT("post_transform", ML_NONE), ML_INTS("tree_roots")),
                .summary = "The scores of each row by an ensemble of decision trees."),
    ML_OPERATOR("TreeEnsembleClassifier", classifier, 1, .inputs = LISTED_INPUTS("class_weights"),
                .output_count = 2,
                ML_ATTRIBUTES(LISTED, ML_INTS("class_ids"), ML_INTS("class_nodeids"),
                              ML_INTS("class_treeids"), ML_FLOATS("class_weights"),
                              ML_INTS("classlabels_int64s"), ML_STRINGS("classlabels_strings")),
                .summary = "The best class of each row by decision trees, and the scores."),
    ML_OPERATOR("TreeEnsembleRegressor", regressor, 1, .inputs = LISTED_INPUTS("target_weights"),
                ML_ATTRIBUTES(LISTED, ML_STRING("aggregate_function", "SUM"),
                              ML_INT("n_targets", 0), ML_INTS("target_ids"),
                              ML_INTS("target_nodeids"), ML_INTS("target_treeids"),
                              ML_FLOATS("target_weights")),
                .summary = "The predictions for each row by decision trees, as f32."),
    NULL};
