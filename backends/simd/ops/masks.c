/* Comparisons of f32, and `where`. The gradients of piecewise functions are made of these. */
#include "backends/simd/strided.h"

enum { BLOCK = 512 };

typedef struct comparison {
    compare_kind kind;
    bool swaps;
} comparison;

/* `count` elements of an input's run, from element `done` on, made contiguous. */
static const float *gather(float *buffer, const tn_operand *in, int64_t offset, int64_t step,
                           int64_t done, int64_t count) {
    const float *first = (const float *)in->data + offset + done * step;
    return gather_groups(buffer, first, step, count, 1, 1, done == 0);
}

static void compare_run(const void *context, const int64_t *offsets, const int64_t *steps,
                        int64_t count) {
    const tn_job *job = context;
    const comparison *how = job->data;
    _Alignas(64) float buffers[2][BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t block = min(BLOCK, count - done);
        const float *operands[2];
        for (int i = 0; i < 2; i++) {
            operands[i] =
                gather(buffers[i], job->inputs[i], offsets[i + 1], steps[i + 1], done, block);
        }
        simd.isa.compare(how->kind, (uint8_t *)job->outputs[0]->data + offsets[0] + done,
                         operands[how->swaps], operands[!how->swaps], block);
    }
}

static void where_run(const void *context, const int64_t *offsets, const int64_t *steps,
                      int64_t count) {
    const tn_job *job = context;
    _Alignas(64) float yes[BLOCK], no[BLOCK];
    uint8_t gathered[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t block = min(BLOCK, count - done);
        const uint8_t *flags = (const uint8_t *)job->inputs[0]->data + offsets[1] + done * steps[1];
        for (int64_t i = 0; steps[1] != 1 && i < block; i++) gathered[i] = flags[i * steps[1]];
        simd.isa.where((float *)job->outputs[0]->data + offsets[0] + done,
                       steps[1] == 1 ? flags : gathered,
                       gather(yes, job->inputs[1], offsets[2], steps[2], done, block),
                       gather(no, job->inputs[2], offsets[3], steps[3], done, block), block);
    }
}

static tn_status run_masks(tn_job *job) {
    for_each_job_run(job, 1, job->data ? compare_run : where_run);
    return TN_OK;
}

#define MASK_FIELDS .dtypes = F32, .flags = ANY_LAYOUT, .run = run_masks
#define COMPARISON(name, ...)                                                                      \
    KERNEL(.op = (name), MASK_FIELDS, .data = &(const comparison){__VA_ARGS__})

const tn_kernel *const mask_kernels[] = {
    COMPARISON("eq", COMPARE_EQ, false), COMPARISON("ne", COMPARE_NE, false),
    COMPARISON("lt", COMPARE_LT, false), COMPARISON("gt", COMPARE_LT, true),
    COMPARISON("le", COMPARE_LE, false), COMPARISON("ge", COMPARE_LE, true),
    KERNEL(.op = "where", MASK_FIELDS),  NULL,
};
