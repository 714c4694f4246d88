/* Running a layer on weights that have been lifted out of the subnormal range. */
#include "backends/simd/gemm/lifting.h"
#include "backends/simd/conv/image.h"

#include <stdatomic.h>

typedef struct classify_work {
    const float *weights;
    atomic_uint *found;
} classify_work;

static void classify_range(const void *context, int64_t first, int64_t end) {
    const classify_work *work = context;
    atomic_fetch_or(work->found, simd.isa.classify(work->weights + first, end - first));
}

unsigned classify_floats(const tn_job *job, const float *weights, int64_t count) {
    atomic_uint found = 0;
    for_each_range(job, count, 1, classify_range, &(classify_work){weights, &found});
    return found;
}

tn_status lift_weights(const tn_job *job, layer *l) {
    const int64_t words = l->words;
    if (!simd.lifts || !l->weights || l->type != GEMM_F32 ||
        !(classify_floats(job, l->weights, words) & FLOATS_TINY)) {
        return tn_scope_status(job->scope);
    }
    l->lifted = tn_alloc_aligned(job->scope, (size_t)words, sizeof *l->lifted);
    if (l->lifted) simd.isa.map[MAP_affine](l->lifted, l->weights, NULL, words, LIFT, -0.0f);
    return tn_scope_status(job->scope);
}

const tn_job *lifting_lay_out(lifted_job *lifted, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    if (!l || !l->lifted) return job;
    lifted->layer = *l;
    lifted->layer.weights = l->lifted;
    lifted->input = *job->inputs[LAYER_INPUT];
    const tn_dims *shape = &lifted->input.shape;
    dense_strides(lifted->input.strides, shape,
                  convolves(job) ? channels_last(shape->rank - 2) : NULL);
    lifted->input.data = scratch_take(memory, numel(&lifted->input));
    for (int i = 0; i < job->input_count; i++) {
        lifted->inputs[i] = i == LAYER_INPUT ? &lifted->input : job->inputs[i];
    }
    lifted->job = *job;
    lifted->job.inputs = lifted->inputs;
    lifted->job.prepared = &lifted->layer;
    return &lifted->job;
}

static void scale_input(const tn_job *job, const tn_operand *scaled, float factor) {
    tn_expression e;
    expression_start(&e, 1);
    expression_unary(&e, (tn_elementwise){TN_ELEMENTWISE_AFFINE, factor, -0.0}, 0);
    if (numel(scaled) > 0) expression_run(job, &e, scaled, &job->inputs[LAYER_INPUT]);
}

tn_status lifting_run(const tn_job *job, layer_sums *sums) {
    lifted_job lifted;
    target result;
    scratch memory = scratch_of(job);
    if (lifting_lay_out(&lifted, job, &memory) == job) {
        sums(job, memory, &result);
    } else {
        scale_input(job, &lifted.input, LIFT);
        /* What underflows at this scale is far below the least number that the result can hold. */
        const uint64_t mode = cpu_flush_subnormals();
        sums(&lifted.job, memory, &result);
        cpu_restore_mode(mode);
        result.scale = 1 / (LIFT * LIFT);
        if (classify_floats(job, result.operand.data, numel(&result.operand)) & FLOATS_NOT_FINITE) {
            lifted.layer.weights = ((const layer *)job->prepared)->weights;
            scale_input(job, &lifted.input, 1);
            sums(&lifted.job, memory, &result);
        }
    }
    if (tn_scope_status(job->scope) == TN_OK) target_finish(&result, job);
    return tn_scope_status(job->scope);
}
