/* Outputs that come back when the caller drops them, so that the next run need not allocate. */
#ifndef TENON_LIB_PLAN_OUTPUT_POOL_H
#define TENON_LIB_PLAN_OUTPUT_POOL_H

#include "core/tensor/tensor.h"

typedef struct output_pool output_pool;

/* For tensors of so many bytes. NULL if there is no memory. */
output_pool *output_pool_new(device *d, size_t bytes);

/* The most memory that such a pool keeps. */
size_t output_pool_most_bytes(size_t bytes);

/* An ordinary tensor, laid out as `like` and with unset elements. The caller owns it. Any thread
 * may drop it, even after the pool has been closed. */
tn_tensor *output_pool_take(tn_scope *s, output_pool *pool, const tn_operand *like);

/* For both, `pool` may be NULL. */
void output_pool_empty(output_pool *pool);
void output_pool_close(output_pool *pool);

#endif
