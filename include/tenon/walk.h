/* Strided walks: visiting the elements of several operands of one shape together. For backends.
 *
 * Strides and offsets count elements. Nothing here allocates or fails. */
#ifndef TENON_WALK_H
#define TENON_WALK_H

#include <tenon/job.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

#define TN_WALK_OPERANDS 8

/* The dimensions, outermost first. Those of size 1 are left out, and neighbours are merged wherever
 * every operand allows. A single element has one dimension, with size and strides 1.
 * Like tn_dims, this struct and tn_cursor never grow. */
typedef struct tn_walk {
    int32_t rank;
    int32_t operand_count;
    int64_t total; /* elements; it stops at 2^56 */
    int64_t size[TN_MAX_RANK];
    int64_t stride[TN_MAX_RANK][TN_WALK_OPERANDS];
} tn_walk;

/* One element of a walk: its index in each dimension, and its offset in each operand. */
typedef struct tn_cursor {
    int64_t index[TN_MAX_RANK];
    int64_t offset[TN_WALK_OPERANDS];
} tn_cursor;

/* Walks a shape in the memory order of operand 0. `strides` is [operand_count][rank], for 1 to
 * TN_WALK_OPERANDS operands. */
TN_API void tn_walk_init(tn_walk *walk, int rank, const int64_t *sizes, int operand_count,
                         const int64_t *const *strides);

/* The same over `output`, as operand 0, and then fewer than TN_WALK_OPERANDS inputs, which are
 * broadcast to it. An input may be NULL. */
TN_API void tn_walk_broadcast(tn_walk *walk, const tn_operand *output,
                              const tn_operand *const *inputs, int input_count);

/* For an order of the caller's choice: start with a single element, then append up to TN_MAX_RANK
 * dimensions, outermost first. `strides` has one for each operand. */
TN_API void tn_walk_start(tn_walk *walk, int operand_count);
TN_API void tn_walk_append(tn_walk *walk, int64_t size, const int64_t *strides);

/* Takes dimension `dim` out of the walk, for the caller to loop over. */
TN_API void tn_walk_remove(tn_walk *walk, int dim);

/* Gives the `rank` strides that show `operand` as broadcast to so many dimensions. */
TN_API void tn_broadcast_strides(int64_t *strides, const tn_operand *operand, int rank);

/* Puts the cursor on an element, counted in the walk's order. The walk must not be empty. */
static inline void tn_walk_seek(const tn_walk *walk, tn_cursor *at, int64_t element) {
    for (int i = 0; i < TN_WALK_OPERANDS; i++) at->offset[i] = 0;
    for (int d = walk->rank - 1; d >= 0; d--) {
        const bool fits = element < walk->size[d]; /* spares a division */
        at->index[d] = fits ? element : element % walk->size[d];
        element = fits ? 0 : element / walk->size[d];
        for (int i = 0; i < walk->operand_count; i++)
            at->offset[i] += at->index[d] * walk->stride[d][i];
    }
}

/* Moves the cursor to the next element, or from the last to the first. */
static inline void tn_walk_next(const tn_walk *walk, tn_cursor *at) {
    for (int d = walk->rank - 1; d >= 0; d--) {
        const bool wraps = ++at->index[d] == walk->size[d];
        const int64_t steps = wraps ? 1 - walk->size[d] : 1;
        for (int i = 0; i < walk->operand_count; i++) at->offset[i] += steps * walk->stride[d][i];
        if (!wraps) return;
        at->index[d] = 0;
    }
}

/* Receives `count` elements, which in operand i start at offsets[i] and lie strides[i] apart. */
typedef void tn_run_visitor(const void *context, const int64_t *offsets, const int64_t *strides,
                            int64_t count);

/* Visits the elements [first, end) in order, in runs along the last dimension. Threads can share a
 * walk by taking a range each. */
TN_API void tn_walk_range(const tn_walk *walk, int64_t first, int64_t end, tn_run_visitor *visit,
                          const void *context);

TN_END_DECLS
#endif

#endif
