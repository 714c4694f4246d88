/* What the operators on batches of matrices [..., rows, columns] share. */
#ifndef TENON_LIB_OPS_LINALG_MATRIX_H
#define TENON_LIB_OPS_LINALG_MATRIX_H

#include "lib/ops/elementwise/formula.h"

/* Inside OPERATOR. */
#define ON_MATRICES(more) .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_AUTOCAST_WIDE | (more)
#define AS_ELIMINATION WITHIN(256, "each step rounds, in an order that the method decides")

/* The first input's sizes. */
typedef struct matrix_shape {
    tn_dims batch;
    int64_t rows, columns;
    int64_t least; /* of the two */
} matrix_shape;

/* Fails unless the first input has matrices, which are square if that is asked. */
tn_status rule_matrices(const tn_job *job, bool is_square, matrix_shape *shape);

/* The same for A X = B, with B as the second input. Sets the output's shape to that of X. */
tn_status rule_system(tn_job *job, bool is_square);

static inline tn_tensor *transposed(tn_scope *s, tn_tensor *x) {
    return tn_transpose(s, x, -2, -1);
}

/* a^T b and a b^T. */
static inline tn_tensor *inner_product(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_matmul(s, transposed(s, a), b);
}

static inline tn_tensor *outer_product(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_matmul(s, a, transposed(s, b));
}

/* Calls an operator for A X = B, where B may be vectors, by PyTorch's rule. */
tn_tensor *solve_system(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b,
                        const tn_attr *attrs, int attr_count);

bool is_vector_case(const tn_tensor *a, const tn_tensor *b);

#endif
