/* A selection: index tensors and masks for some of a tensor's dimensions, as NumPy's advanced
 * indexing has them. The functions leave their temporaries in the scope. */
#ifndef TENON_LIB_OPS_INDEXING_SELECTION_H
#define TENON_LIB_OPS_INDEXING_SELECTION_H

#include "lib/ops/gradient.h"

typedef struct selection {
    tn_tensor *x;
    int count;
    tn_tensor *index[TN_MAX_RANK]; /* integers, or a mask of as many dimensions as its rank */
    int dim[TN_MAX_RANK];          /* the first dimension of each, ascending */
    bool leads;                    /* the indices' dimensions go first, not in place of theirs */
} selection;

/* Adds an index for dimension `dim` and gives how many dimensions it covers. A mask of rank 0
 * covers a new one, which `x` gains. */
int selection_add(tn_scope *s, selection *chosen, int dim, tn_tensor *index);

tn_tensor *selection_read(tn_scope *s, const selection *chosen);

/* Gives a changed copy of `x`, or with `in_place` `x` itself. */
tn_tensor *selection_write(tn_scope *s, const selection *chosen, tn_tensor *values, bool accumulate,
                           bool in_place);

/* `values` without the leading dimensions that it has over `rank`, which must be of size 1. */
tn_tensor *without_leading_ones(tn_scope *s, tn_tensor *values, int rank);

#endif
