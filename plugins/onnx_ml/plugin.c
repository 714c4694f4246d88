/* The entry point of the plugin for ONNX's classical machine learning. */
#include "plugins/onnx_ml/ml.h"

enum { MOST_OPS = 32 };

static const tn_op_def *ops[MOST_OPS] = {&ml_forest_op, &ml_coupling_op};

static const tn_plugin plugin = {TN_PLUGIN_HEAD, .name = "onnx_ml", .version = "5", .ops = ops};

const tn_plugin *tn_plugin_entry(void) {
    const tn_op_def *const *families[] = {ml_feature_ops, ml_linear_ops, ml_tree_ops};
    int count = 2;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const tn_op_def *const *op = families[i]; *op; op++) ops[count++] = *op;
    return &plugin;
}
