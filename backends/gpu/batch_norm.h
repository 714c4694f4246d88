/* Batch norm in training, and its gradients. */
#ifndef TENON_GPU_BATCH_NORM_H
#define TENON_GPU_BATCH_NORM_H

#include <tenon/match.h>

extern const tn_kernel batch_norm_training_kernel, batch_norm_backward_kernel;

/* Claims the node if it is one of these: forwards with the residual and the ReLU after it, and
 * backwards with the gradients of those before it. */
void claim_batch_norm(const tn_matcher *m, int node);

#endif
