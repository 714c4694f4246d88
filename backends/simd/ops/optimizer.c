/* Adam's update, in one pass over the weights and their averages. */
#include "backends/simd/elementwise/convert.h"
#include "backends/simd/strided.h"

enum { WEIGHT, GRADIENT, EXP_AVG, EXP_AVG_SQ, STEP_SIZE, CORRECTION, WEIGHT_SCALE, ADAM_INPUTS };

static bool is_broadcast_scalar(const tn_operand *operand) {
    for (int d = 0; d < operand->shape.rank; d++) {
        if (operand->shape.size[d] > 1 && operand->strides[d] != 0) return false;
    }
    return true;
}

/* The input's own memory if it lies as the outputs do, else room for a copy that does. */
static void *place_dense(const tn_job *job, int input, scratch *memory) {
    const tn_operand *x = job->inputs[input];
    if (x->flags & TN_OPERAND_CONTIGUOUS) return x->data;
    return scratch_take(memory, mul_sat(numel(x), job->dtype == TN_F64 ? 2 : 1));
}

/* Anything else is not an optimizer's call, and is left to the decomposition. */
static tn_status reshape_adam(tn_job *job) {
    for (int i = STEP_SIZE; i < ADAM_INPUTS; i++) {
        if (!is_broadcast_scalar(job->inputs[i])) return TN_ERROR_UNSUPPORTED;
    }
    scratch memory = {0};
    for (int i = 0; i < STEP_SIZE; i++) place_dense(job, i, &memory);
    return scratch_request(job, &memory);
}

typedef struct adam_work {
    const tn_job *job;
    adam_update update;
    void *inputs[STEP_SIZE];
    int64_t count;
} adam_work;

static void update_range(const void *context, int64_t first, int64_t end) {
    const adam_work *work = context;
    const tn_dtype dtype = work->job->dtype;
    const int64_t at = first * MAX_LANES;
    const void *in[STEP_SIZE];
    void *out[3];
    for (int i = 0; i < STEP_SIZE; i++) in[i] = element_at(work->inputs[i], dtype, at);
    for (int i = 0; i < 3; i++) out[i] = element_at(work->job->outputs[i]->data, dtype, at);
    real_kernels_for(dtype)->adam(&work->update, in, out, min(end * MAX_LANES, work->count) - at);
}

static double scalar_at(const tn_job *job, int input) {
    double value;
    tn_convert(&value, TN_F64, job->inputs[input]->data, job->dtype, 1);
    return value;
}

static tn_status run_adam(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    adam_work work = {job,
                      {.beta1 = tn_job_float(job, "beta1"),
                       .beta2 = tn_job_float(job, "beta2"),
                       .eps = tn_job_float(job, "eps"),
                       .decay = tn_job_float(job, "weight_decay"),
                       .step_size = scalar_at(job, STEP_SIZE),
                       .correction = scalar_at(job, CORRECTION),
                       .weight_scale = scalar_at(job, WEIGHT_SCALE)},
                      .count = numel(out)};
    scratch memory = scratch_of(job);
    for (int i = 0; i < STEP_SIZE; i++) {
        const tn_operand *in = job->inputs[i];
        work.inputs[i] = place_dense(job, i, &memory);
        if (work.inputs[i] == in->data) continue;
        copy_strided(job, &out->shape, 1 << size_shift(job->dtype), work.inputs[i], out->strides,
                     in->data, in->strides);
    }
    for_each_range(job, divide_up(work.count, MAX_LANES), 2 * MAX_LANES, update_range, &work);
    return TN_OK;
}

const tn_kernel *const optimizer_kernels[] = {
    KERNEL(.op = "adam_step", .dtypes = F32 | TN_DTYPE_BIT(TN_F64),
           .attributes = "beta1 beta2 eps weight_decay", .flags = ANY_LAYOUT,
           .reshape = reshape_adam, .run = run_adam),
    NULL,
};
