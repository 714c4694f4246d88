/* Adam's update on f32, in one pass over the weights and their averages. */
#include "backends/simd/simd.h"

enum { WEIGHT, GRADIENT, EXP_AVG, EXP_AVG_SQ, STEP_SIZE, CORRECTION, WEIGHT_SCALE, ADAM_INPUTS };

static bool is_broadcast_scalar(const tn_operand *operand) {
    for (int d = 0; d < operand->shape.rank; d++) {
        if (operand->shape.size[d] > 1 && operand->strides[d] != 0) return false;
    }
    return true;
}

/* Anything else is not an optimizer's call, and is left to the decomposition. */
static tn_status reshape_adam(tn_job *job) {
    for (int i = 0; i < ADAM_INPUTS; i++) {
        const tn_operand *input = job->inputs[i];
        if (i < STEP_SIZE ? !(input->flags & TN_OPERAND_CONTIGUOUS) : !is_broadcast_scalar(input)) {
            return TN_ERROR_UNSUPPORTED;
        }
    }
    return TN_OK;
}

typedef struct adam_work {
    adam_update update;
    int64_t count;
} adam_work;

static void update_range(const void *context, int64_t first, int64_t end) {
    const adam_work *work = context;
    simd.isa.adam(&work->update, first * MAX_LANES,
                  min(end * MAX_LANES, work->count) - first * MAX_LANES);
}

static tn_status run_adam(tn_job *job) {
    const tn_operand *const *in = job->inputs;
    const double beta1 = tn_job_float(job, "beta1"), beta2 = tn_job_float(job, "beta2");
    const adam_work work = {{.weight = in[WEIGHT]->data,
                             .gradient = in[GRADIENT]->data,
                             .exp_avg = in[EXP_AVG]->data,
                             .exp_avg_sq = in[EXP_AVG_SQ]->data,
                             .new_weight = job->outputs[0]->data,
                             .new_exp_avg = job->outputs[1]->data,
                             .new_exp_avg_sq = job->outputs[2]->data,
                             .beta1 = (float)beta1,
                             .one_minus_beta1 = (float)(1 - beta1),
                             .beta2 = (float)beta2,
                             .one_minus_beta2 = (float)(1 - beta2),
                             .eps = (float)tn_job_float(job, "eps"),
                             .decay = (float)tn_job_float(job, "weight_decay"),
                             .step_size = read_float(in[STEP_SIZE]->data),
                             .correction = read_float(in[CORRECTION]->data),
                             .weight_scale = read_float(in[WEIGHT_SCALE]->data)},
                            numel(job->outputs[0])};
    for_each_range(job, divide_up(work.count, MAX_LANES), 2 * MAX_LANES, update_range, &work);
    return TN_OK;
}

const tn_kernel *const optimizer_kernels[] = {
    KERNEL(.op = "adam_step", .dtypes = F32, .attributes = "beta1 beta2 eps weight_decay",
           .flags = ANY_LAYOUT, .reshape = reshape_adam, .run = run_adam),
    NULL,
};
