/* Tree ensembles: as a file describes them, and packed for a descent without branches. */
#ifndef TENON_PLUGINS_ONNX_ML_FOREST_H
#define TENON_PLUGINS_ONNX_ML_FOREST_H

#include "plugins/onnx_ml/ml.h"

/* The numbers are those of TreeEnsemble's nodes_modes and aggregate_function. */
typedef enum tree_mode {
    MODE_LEQ,
    MODE_LT,
    MODE_GTE,
    MODE_GT,
    MODE_EQ,
    MODE_NEQ,
    MODE_MEMBER,
    MODE_LEAF
} tree_mode;
enum { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX };

typedef struct tree_node {
    tree_mode mode;
    bool nan_is_true;
    int32_t feature;
    int32_t children[2];  /* where false leads, and where true does */
    int32_t first, count; /* a leaf's weights, or MODE_MEMBER's members */
    double threshold;
} tree_node;

typedef struct leaf_weight {
    int64_t target;
    double value;
} leaf_weight;

/* Every index in it is in range, but its nodes may form a cycle. */
typedef struct ensemble {
    tree_node *nodes;
    int32_t *roots;
    leaf_weight *weights;
    const double *members, *bases; /* bases has one for each target, or is NULL */
    int32_t node_count, root_count, weight_count, member_count;
    int64_t targets;
    int aggregate;

    /* Of a classifier. With two labels for one target, its score s becomes (pair_sum - s, s). */
    const int64_t *labels;
    int label_count;
    double pair_sum;
} ensemble;

/* Gives the scores [rows, targets or labels], as f32 or f64, of the node's first input. For a
 * classifier it also sets the node's first output, to the label of each row's best score. */
tn_tensor *forest_scores(const ml_node *n, const ensemble *e, tn_dtype dtype);

/* The packed form, which is the attribute of onnx.Forest.
 *
 * A row's features become keys (ml_order_key), so that every test is one comparison of integers.
 * A feature has up to two columns of keys: one in which NaN is lowest, and one in which it is
 * highest. Column 0 is for leaves. */
#define KEY_LOWEST INT64_MIN
#define KEY_HIGHEST INT64_MAX

/* Leads to the slot `next`, plus 1 if the column's key is above the threshold. A leaf tests column
 * 0 and leads to itself: its threshold is the key of infinity, with the place of its first weight
 * and then their count in the bits of the fraction. */
enum { LEAF_FIRST_BITS = 29, LEAF_COUNT_BITS = 23 };
typedef struct forest_slot {
    int64_t threshold;
    uint32_t column, next;
} forest_slot;

/* The same slot for a row of f32 without NaN, which then needs no keys: plus 1 if the feature is at
 * least `least`. That is NaN for a leaf. Only a forest that makes few tests of a row has these. */
typedef struct forest_direct_slot {
    float least;
    uint32_t feature, next, padding;
} forest_direct_slot;

typedef struct forest_tree {
    uint32_t root, height;
} forest_tree;

typedef struct forest_column {
    int64_t feature, nan_key;
} forest_column;

/* The lists follow it, each at its offset in words of 8 bytes. All is one attribute, since a call
 * looks each attribute up by name, and that takes longer than a row's descent of a small tree. */
typedef struct forest_list {
    int64_t offset, count;
} forest_list;

typedef struct forest_header {
    forest_list slots, direct_slots, trees, columns, weights, bases, labels;
    int64_t features, targets, aggregate, dtype;
    double pair_sum;
} forest_header;

#endif
