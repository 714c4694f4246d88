/* Declares each family's list of operators. */
#ifndef TENON_LIB_OPS_FAMILIES_H
#define TENON_LIB_OPS_FAMILIES_H

#include <tenon/plugin.h>

#define FAMILY(name) extern const tn_op_def *const name##_ops[];
#include "lib/ops/families.def"
#undef FAMILY

/* An operator's definition, as an entry of its family's list. */
#define OPERATOR(...) (&(const tn_op_def){.size = sizeof(tn_op_def), __VA_ARGS__})

/* Inside OPERATOR: the attributes, each with its default. */
#define ATTRIBUTES(...)                                                                            \
    .attrs = (const tn_attr[]){__VA_ARGS__},                                                       \
    .attr_count = sizeof((const tn_attr[]){__VA_ARGS__}) / sizeof(tn_attr)

/* clang-format off */
#define INT_ATTR(name, value) {name, TN_ATTR_INT, 0, {.integer = (value)}}
#define FLOAT_ATTR(name, value) {name, TN_ATTR_FLOAT, 0, {.real = (value)}}
#define STRING_ATTR(name, value) {name, TN_ATTR_STRING, 0, {.string = (value)}}
#define INTS_ATTR(name) {name, TN_ATTR_INTS, 0, {0}}
#define FLOATS_ATTR(name) {name, TN_ATTR_FLOATS, 0, {0}}
#define GRAPH_ATTR(name) {name, TN_ATTR_GRAPH, 0, {0}}
/* clang-format on */

#define ANY_DTYPE (TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE)

/* For tn_apply and tn_call: a list and its length. */
#define INPUTS(...)                                                                                \
    (tn_tensor *const[]){__VA_ARGS__},                                                             \
        (int)(sizeof((tn_tensor *const[]){__VA_ARGS__}) / sizeof(tn_tensor *))
#define ATTRS(...)                                                                                 \
    (const tn_attr[]){__VA_ARGS__}, (int)(sizeof((const tn_attr[]){__VA_ARGS__}) / sizeof(tn_attr))
#define NO_ATTRS NULL, 0

#endif
