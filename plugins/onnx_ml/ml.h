/* The operators of the domain ai.onnx.ml, which the ONNX importer finds by name.
 *
 * Each is a builder: ordinary calls that follow from the node's attributes. A plan binds it once,
 * as a late-bound node, and a trial of the builder serves as the operator's rule. */
#ifndef TENON_PLUGINS_ONNX_ML_H
#define TENON_PLUGINS_ONNX_ML_H

#include <string.h>

#include "plugins/common/importer.h"

typedef struct ml_node {
    tn_scope *s;
    const tn_job *job;
    tn_tensor *const *inputs; /* the optional ones are ONNX's tensor attributes */
    tn_tensor **outputs;
} ml_node;

typedef struct ml_builder {
    void (*build)(ml_node *n);
    int data_inputs; /* those after them are tensor attributes; 0 if there are none */
} ml_builder;

tn_status ml_describe(tn_job *job);
tn_status ml_build(tn_scope *s, const tn_job *job, tn_tensor *const *inputs, tn_tensor **outputs);

#define ML_INT(label, value)                                                                       \
    { .name = (label), .kind = TN_ATTR_INT, .as.integer = (value) }
#define ML_FLOAT(label, value)                                                                     \
    { .name = (label), .kind = TN_ATTR_FLOAT, .as.real = (value) }
#define ML_STRING(label, value)                                                                    \
    { .name = (label), .kind = TN_ATTR_STRING, .as.string = (value) }
#define ML_INTS(label)                                                                             \
    { .name = (label), .kind = TN_ATTR_INTS }
#define ML_FLOATS(label)                                                                           \
    { .name = (label), .kind = TN_ATTR_FLOATS }
#define ML_STRINGS(label)                                                                          \
    { .name = (label), .kind = TN_ATTR_BYTES } /* each with its terminator */

#define ML_ATTRIBUTES(...)                                                                         \
    .attrs = (const tn_attr[]){__VA_ARGS__},                                                       \
    .attr_count = (int)(sizeof((const tn_attr[]){__VA_ARGS__}) / sizeof(tn_attr))

#define ML_OPERATOR(op_type, builder, data_inputs, ...)                                            \
    &(const tn_op_def) {                                                                           \
        .size = sizeof(tn_op_def), .name = "ai.onnx.ml." op_type,                                  \
        .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND | TN_OP_MIXED_DTYPES,                          \
        .data = &(const ml_builder){builder, data_inputs}, .types = ml_describe,                   \
        .decompose = ml_build, __VA_ARGS__                                                         \
    }

/* Each list ends with NULL. */
extern const tn_op_def *const ml_feature_ops[], *const ml_linear_ops[], *const ml_tree_ops[];
extern const tn_op_def ml_forest_op, ml_coupling_op;

static inline bool ml_failed(const ml_node *n) { return tn_scope_status(n->s) != TN_OK; }
static inline const tn_attr *ml_list(const ml_node *n, const char *name) {
    return tn_job_attr(n->job, name);
}

/* Fails unless the list has so many values. */
bool ml_expect_count(const ml_node *n, const char *name, int64_t count);

/* A list of numbers as a real tensor of this shape, which must have as many elements. */
tn_tensor *ml_constant(const ml_node *n, const char *name, tn_dtype dtype, tn_dims shape);
tn_tensor *ml_vector(const ml_node *n, const char *name, tn_dtype dtype);

/* A tensor attribute as a real vector of its own, in this dtype; TN_NONE without it. */
tn_tensor *ml_tensor(const ml_node *n, int input, tn_dtype dtype);

/* The first input as [rows, features], where a vector is one row. */
tn_tensor *ml_rows(const ml_node *n, tn_dtype dtype);

/* Orders doubles as integers, with both zeros equal. Not for NaN. */
static inline int64_t ml_order_key(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t sign = -(int64_t)((uint64_t)bits >> 63); /* a branch on it would be mispredicted */
    return ((bits & INT64_MAX) ^ sign) - sign;
}

#define ML_TRANSFORMS "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT"
enum { ML_NONE, ML_SOFTMAX, ML_LOGISTIC, ML_SOFTMAX_ZERO, ML_PROBIT };

/* The attribute post_transform, by its name, and its effect on scores [rows, columns]. */
int ml_post_transform(const ml_node *n);
tn_tensor *ml_transformed(tn_scope *s, tn_tensor *scores, int transform);

/* The classes' labels: the integers of that attribute, or 0, 1, ... for classlabels_strings. */
const int64_t *ml_labels(const ml_node *n, const char *integers, int *count);

#endif
