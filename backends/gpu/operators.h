/* The callbacks that table.c lists. */
#ifndef TENON_GPU_OPERATORS_H
#define TENON_GPU_OPERATORS_H

#include "backends/gpu/gpu.h"

typedef tn_status job_callback(tn_job *job);

job_callback run_elementwise, run_elu, run_batch_norm, run_binary_cross_entropy, run_adam_step;
job_callback run_quantize, run_dequantize;
bool accepts_quantization(const tn_job *job);
job_callback run_complex_mul, run_cross;
bool accepts_cross(const tn_job *job);
job_callback reshape_power_sum, run_power_sum;
bool accepts_power_sum(const tn_job *job);
job_callback run_copy, run_index_select, run_gather, run_cdist;
#define STAGED(name) job_callback reshape_##name, run_##name
STAGED(cat);
STAGED(pad);
STAGED(flip);
STAGED(triangle);
STAGED(scatter);
STAGED(index_put);
STAGED(reduce);
STAGED(find_extreme);
STAGED(scan);
STAGED(group_norm);
STAGED(group_norm_backward);
STAGED(sort);
STAGED(topk);
STAGED(order_statistic);
STAGED(searchsorted);
STAGED(nonzero);
STAGED(unique);
STAGED(repeat_interleave);
STAGED(nms);
STAGED(histc);
STAGED(bincount);
STAGED(factor);
STAGED(fft);
#undef STAGED
bool accepts_indices(const tn_job *job), accepts_norm(const tn_job *job);

job_callback reshape_softmax, run_softmax, reshape_normalization, run_normalization;
job_callback reshape_norm_gradient, run_norm_gradient;
job_callback reshape_gemm, run_gemm;
bool accepts_attention_backward(const tn_job *job);
job_callback reshape_attention, run_attention, reshape_attention_backward, run_attention_backward;
job_callback run_generate;

/* Asks for the output in the memory order of the first input of its shape, such as channels last.
 */
job_callback reshape_like_input;

/* Whether the device has the job's dtypes. */
bool accepts_dtypes(const tn_job *job);

/* A kernel's `data` is an int, which says which of a family of operators it is. */
static inline int job_kind(const tn_job *job) { return *(const int *)job->data; }

/* Kinds that are neither a tn_elementwise_kind nor the kernels' own OP_ or GENERATE_. */
enum {
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MEAN,
    REDUCE_AMAX,
    REDUCE_AMIN,
    REDUCE_NANSUM,
    REDUCE_NANMEAN,
    REDUCE_LOGSUMEXP,
    REDUCE_VAR,
    REDUCE_NORM
};

enum { PLAIN, LOGARITHMIC, CENTRED, TRANSPOSED };

/* The kernel that the backend has for an operator, or NULL. */
const tn_kernel *kernel_named(const char *op);

#endif
