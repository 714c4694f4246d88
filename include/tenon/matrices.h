/* For backends: what the kernels of solve, svd and their kin share. They work on a batch of
 * matrices, whose items are numbered in row-major order. */
#ifndef TENON_MATRICES_H
#define TENON_MATRICES_H

#include <tenon/walk.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* Walks the items, with an operand for each of the job's one or two inputs, which broadcast. */
TN_API void tn_walk_matrices(tn_walk *walk, const tn_job *job);

typedef enum tn_matrix_fault {
    TN_MATRIX_FINE = 0,
    TN_MATRIX_SINGULAR = 1,
    TN_MATRIX_NOT_DEFINITE = 2,
    TN_MATRIX_NOT_FINITE = 3,
    TN_MATRIX_NO_CONVERGENCE = 4
} tn_matrix_fault;

/* Fails the job's scope with TN_ERROR_ARGUMENT, naming the item by its indices in the batch. */
TN_API tn_status tn_job_fail_matrix(const tn_job *job, int64_t item, tn_matrix_fault fault);

/* Gives an item's vectors, in the f32 or f64 outputs of eigh or svd, the signs that those operators
 * prescribe. A task may call it. */
TN_API void tn_job_orient_vectors(const tn_job *job, int64_t item);

TN_END_DECLS
#endif

#endif
