/* cdist, without a tensor of differences. */
#include <math.h>

#include <tenon/matrices.h>

#include "backends/gpu/stages.h"

#include "backends/gpu/kernels/signal_arguments.h"

tn_status run_cdist(tn_job *job) {
    const double p = tn_job_float(job, "p");
    distances_arguments a = {.power = number_bits(job->dtype, p),
                             .norm = p == 0     ? NORM_NONZERO
                                     : p == 1   ? NORM_SUM
                                     : p == 2   ? NORM_EUCLIDEAN
                                     : isinf(p) ? NORM_LARGEST
                                                : NORM_POWER,
                             .dtype = job->dtype,
                             .walk.operands = 2};
    gpu_work work = {PROGRAM_DISTANCES, variant_of(job->dtype), 1,
                     .buffers = {memory_of(job->outputs[0])}};
    for (int i = 1; i >= 0; i--) {
        const tn_operand *x = job->inputs[i];
        a.sizes[i] = x->shape.size[x->shape.rank - 2];
        a.coordinates = x->shape.size[x->shape.rank - 1];
        a.strides[i][0] = stride_from_end(x, 2);
        a.strides[i][1] = stride_from_end(x, 1);
        wide_add(&a.walk, divide_up(a.sizes[i], DISTANCE_TILE), (int64_t[2]){0});
        work.groups *= divide_up(a.sizes[i], DISTANCE_TILE);
        work.buffers[1 + i] = memory_of(x);
    }
    tn_walk batch;
    tn_walk_matrices(&batch, job);
    wide_add_outer(&a.walk, &batch, batch.rank);
    work.groups *= batch.total;
    stage_launch(&(gpu_stages){.job = job}, &work, &a, sizeof a);
    return tn_scope_status(job->scope);
}
