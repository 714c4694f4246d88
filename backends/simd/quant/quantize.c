/* dynamic_quantize: one pass for the range, and one to quantize. */
#include "backends/simd/simd.h"

enum { MAX_PARTS = 256 };

typedef struct quantize_work {
    const float *in;
    uint8_t *out;
    int64_t count, parts;
    float ranges[MAX_PARTS][2];
    quant_params params;
} quantize_work;

static void find_range(void *context, int64_t index, int worker) {
    (void)worker;
    quantize_work *work = context;
    const int64_t first = part_start(work->count, work->parts, index);
    simd.isa.minmax(work->in + first, part_start(work->count, work->parts, index + 1) - first,
                    work->ranges[index]);
}

static void quantize_part(void *context, int64_t index, int worker) {
    (void)worker;
    const quantize_work *work = context;
    const int64_t first = part_start(work->count, work->parts, index);
    simd.isa.quantize(work->out + first, work->in + first,
                      part_start(work->count, work->parts, index + 1) - first, &work->params);
}

static tn_status run_dynamic_quantize(tn_job *job) {
    quantize_work work = {job->inputs[0]->data, job->outputs[0]->data, numel(job->inputs[0]),
                          .parts = 0};
    if (work.count > 0) work.parts = min(task_count(work.count, 1, job->threads), MAX_PARTS);
    run_tasks(job, work.parts, find_range, &work);
    if (tn_job_cancelled(job)) return TN_ERROR_CANCELLED;
    float low = 0, high = 0;
    for (int64_t i = 0; i < work.parts; i++) {
        if (work.ranges[i][0] < low || isnan(work.ranges[i][0])) low = work.ranges[i][0];
        if (work.ranges[i][1] > high) high = work.ranges[i][1];
    }
    work.params.scale = (high - low) / 255;
    if (work.params.scale == 0) work.params.scale = 1;
    uint8_t *zero_point = job->outputs[2]->data;
    simd.isa.quantize(zero_point, &(const float){-low}, 1, &work.params);
    work.params.zero_point = *zero_point;
    *(float *)job->outputs[1]->data = work.params.scale;
    run_tasks(job, work.parts, quantize_part, &work);
    return TN_OK;
}

const tn_kernel *const quantization_kernels[] = {
    KERNEL(.op = "dynamic_quantize", .dtypes = F32, .run = run_dynamic_quantize),
    NULL,
};
