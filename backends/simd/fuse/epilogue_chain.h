/* An epilogue's chain: elementwise operators that depend only on a layer's result and on constants,
 * single or for each channel, such as a PReLU. It comes after the activation. */
#ifndef TENON_SIMD_FUSE_EPILOGUE_CHAIN_H
#define TENON_SIMD_FUSE_EPILOGUE_CHAIN_H

#include "backends/simd/ops/expression.h"

/* One block of memory, for tn_free. */
typedef struct epilogue_chain epilogue_chain;

/* Grows the fusion through the longest such chain. Gives NULL if there is none, or on failure. */
epilogue_chain *epilogue_chain_take(tn_scope *s, const tn_matcher *m, tn_fusion *fusion,
                                    int channel_dim);

/* Whether epilogue_chain_apply can find the channels of a result that has no gaps. */
bool epilogue_chain_suits(const epilogue_chain *chain, const tn_operand *result);

/* In place and on this thread, on `count` elements of the result from its element `first` on. */
void epilogue_chain_apply(const epilogue_chain *chain, float *values, int64_t first, int64_t count);

/* In place on the whole result, in any layout. Then it adds the residual, unless that is NULL. */
void epilogue_chain_run(const tn_job *job, const epilogue_chain *chain, const tn_operand *result,
                        const tn_operand *residual);

#endif
