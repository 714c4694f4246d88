/* Lifting: prescaling a layer whose weights are subnormal, on CPUs that take a hundred cycles over
 * each such number.
 *
 * Nothing is flushed. The weights and the input are multiplied by a power of two that makes them
 * normal, and the sums are scaled back before the bias is added. If that overflows, the layer runs
 * again unscaled. */
#ifndef TENON_SIMD_GEMM_LIFTING_H
#define TENON_SIMD_GEMM_LIFTING_H

#include "backends/simd/gemm/layer.h"

/* Takes the least subnormal number, 2^-149, to a normal one. */
#define LIFT 0x1p24f

/* The FLOATS_ bits of so many floats, found on all threads. */
unsigned classify_floats(const tn_job *job, const float *weights, int64_t count);

/* Sets l->lifted if this CPU needs that for the layer's packed weights. */
tn_status lift_weights(const tn_job *job, layer *l);

/* A job like another, but on lifted weights and a lifted copy of the input. */
typedef struct lifted_job {
    tn_job job;
    const tn_operand *inputs[LAYER_INPUTS];
    tn_operand input;
    layer layer;
} lifted_job;

/* Gives the job that the layer's kernel is to lay out: `job` itself, unless it is lifted. */
const tn_job *lifting_lay_out(lifted_job *lifted, const tn_job *job, scratch *memory);

/* Lays a layer out in what is left of `memory`, and computes it as far as target_finish. */
typedef void layer_sums(const tn_job *job, scratch memory, target *result);

/* A layer's `run`, lifted or not. */
tn_status lifting_run(const tn_job *job, layer_sums *sums);

#endif
