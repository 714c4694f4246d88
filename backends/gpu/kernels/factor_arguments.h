/* The arguments of the kernel `factor`. Both the host and the kernel read this file. */
#ifndef TENON_GPU_KERNELS_FACTOR_ARGUMENTS_H
#define TENON_GPU_KERNELS_FACTOR_ARGUMENTS_H

#include "wide_arguments.h"

enum {
    FACTOR_SOLVE, /* also inv, whose right side is the identity */
    FACTOR_SOLVE_TRIANGULAR,
    FACTOR_DET,
    FACTOR_SLOGDET,
    FACTOR_CHOLESKY,
    FACTOR_QR,
    FACTOR_EIGH,
    FACTOR_SVD
};

/* A method is a list of phases, each of some steps. In a step, a team works on each of some
 * columns, or pairs of them, and reads nothing that another writes. */
enum {
    PHASE_LOAD,
    PHASE_ELIMINATE,  /* step k of LU, with partial pivoting */
    PHASE_SUBSTITUTE, /* each right side, through the whole triangle */
    PHASE_DETERMINANT,
    PHASE_CHOLESKY, /* step k */
    PHASE_WRITE_CHOLESKY,
    PHASE_SCALE,   /* so that squares neither overflow nor vanish */
    PHASE_SHIFT,   /* makes a symmetric matrix definite, so that its SVD is its eigensystem */
    PHASE_ROTATE,  /* a round of one-sided Jacobi; the steps are a sweep, which is repeated */
    PHASE_MEASURE, /* the columns' norms */
    PHASE_ORDER,   /* sorts the columns by those */
    PHASE_REFLECT, /* step k of Householder's QR */
    PHASE_BASIS    /* each column of Q, and the results that go with it */
};

typedef struct factor_phase {
    int32_t kind, steps, teams;
} factor_phase;

/* Where a matrix lies in an item's workspace, in numbers. */
typedef struct matrix_place {
    int64_t start;
    int32_t row_stride, column_stride;
} matrix_place;

/* After the matrices, the workspace has NOTE_ROWS vectors of n numbers. */
#define NOTE_ROWS 5
#define MAX_PHASES 8
#define MAX_SWEEPS 60
#define LOCAL_WORKSPACE_BYTES 28672

/* What the host reads back. An item is noted as its complement, so the first is the largest. */
typedef struct factor_status {
    uint32_t faulty_item, unsettled_item, last_turning_sweep;
} factor_status;

/* factor: up to three outputs, A, B, the workspace and the status. A is worked on as [m, n], with
 * `sides` right sides after its columns. The walk goes over the batch, for A and B.
 *
 * With IN_LOCAL a group takes `items` matrices through all the phases, with teams of one. Otherwise
 * a launch is one step of phases[0], and is compiled for its kind as PHASE. */
typedef struct factor_arguments {
    int64_t batch, item_size, notes, strides[2][2]; /* of the rows and columns of A and of B */
    uint64_t tolerance;                             /* a number: the cosine that counts as zero */
    matrix_place work, turns, reflected, basis;
    int32_t method, dtype, m, n, sides, basis_count;
    int32_t upper, unit_diagonal, has_sides, has_vectors, is_wide, result_rows;
    int32_t items, phase_count, step, sweep;
    factor_phase phases[MAX_PHASES];
    gpu_team team;
    wide_walk walk;
} factor_arguments;

#endif
