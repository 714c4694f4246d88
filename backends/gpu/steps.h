/* Kernels that are one function of their stages, and operands in scratch for them. */
#ifndef TENON_GPU_STEPS_H
#define TENON_GPU_STEPS_H

#include "backends/gpu/move.h"
#include "backends/gpu/stages.h"

/* Gives false to decline, which it may do only in the rehearsal. */
typedef bool steps_function(gpu_stages *st);

/* The `data` of a kernel whose callbacks are these two. job_kind gives its kind. */
typedef struct stepped_operator {
    int kind;
    steps_function *list_steps;
} stepped_operator;

job_callback reshape_steps, run_steps;

/* The members of such a tn_kernel, without and with `accepts`. It takes any strides. */
#define STEPPED_MEMBERS(name, set, names, kind, function)                                          \
    .size = sizeof(tn_kernel), .op = (name), .dtypes = (set), .attributes = (names),               \
    .flags = TN_KERNEL_STRIDED, .data = &(const stepped_operator){kind, function},                 \
    .reshape = reshape_steps, .run = run_steps
#define STEPPED_KERNEL(...) STEPPED_MEMBERS(__VA_ARGS__), .accepts = accepts_dtypes

/* The place of a string attribute's value among `values`, which end with NULL. */
int job_choice(const tn_job *job, const char *name, const char *const *values);

/* Runs the backend's kernel for another operator, which has no attributes and takes any strides.
 * False if that declines. */
bool stage_call(gpu_stages *st, const char *op, const tn_operand *const *inputs, int input_count,
                tn_operand *output);

/* An operand in scratch. Its dimensions lie in order or, with `channels_last`, the second inside
 * all the others. */
tn_operand take_picture(gpu_stages *st, tn_dtype dtype, const tn_dims *shape, bool channels_last);

/* The memory of an operand, which may be NULL, or of a contiguous copy of it. */
gpu_memory stage_contiguous(gpu_stages *st, const tn_operand *x);

/* Gives an operand the strides of either layout, without gaps. */
void set_dense_strides(tn_operand *x, bool channels_last);

#endif
