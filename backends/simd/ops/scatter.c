/* scatter on f32, which is the gradient of every lookup. It runs on one thread, since several
 * indices may name one place. */
#include "backends/simd/ops/rows.h"

#include <inttypes.h>

enum { SOURCE, INDEX, OUT, OPERANDS };

typedef struct scatter_work {
    const tn_job *job;
    bool adds;
    const float *source;
    const int64_t *indices;
    float *out;
    int64_t size, stride, lowest; /* of the indexed dimension */
} scatter_work;

/* Gives the first index that is out of range, or NULL. */
static const int64_t *scatter_run(const scatter_work *work, const int64_t *offsets,
                                  const int64_t *steps, int64_t count) {
    const int64_t *index = work->indices + offsets[INDEX];
    const float *source = work->source + offsets[SOURCE];
    const bool is_row = steps[INDEX] == 0 && steps[SOURCE] == 1 && steps[OUT] == 1;
    for (int64_t i = 0; i < count; i++, index += steps[INDEX], source += steps[SOURCE]) {
        if (i % GRAIN == GRAIN - 1 && tn_job_cancelled(work->job)) break;
        if (*index < work->lowest || *index >= work->size) return index;
        float *out = work->out + offsets[OUT] + i * steps[OUT] +
                     (*index < 0 ? *index + work->size : *index) * work->stride;
        if (is_row) {
            simd.isa.map[work->adds ? MAP_add : MAP_copy](out, source, out, count, 0, 0);
            break;
        }
        *out = work->adds ? *out + *source : *source;
    }
    return NULL;
}

static tn_status run_scatter(tn_job *job) {
    const tn_operand *in = job->inputs[0], *indices = job->inputs[1], *source = job->inputs[2];
    const tn_operand *out = job->outputs[0];
    copy_strided(job, &out->shape, sizeof(float), out->data, out->strides, in->data, in->strides);
    const int dim = dim_attribute(job, out->shape.rank);
    const scatter_work work = {.job = job,
                               .adds = *tn_job_string(job, "reduce") != '\0',
                               .source = source->data,
                               .indices = indices->data,
                               .out = out->data,
                               .size = out->shape.size[dim],
                               .stride = out->strides[dim],
                               .lowest = tn_job_int(job, "wrap") ? -out->shape.size[dim] : 0};
    int64_t others[TN_MAX_RANK], steps[OPERANDS];
    for (int d = 0; d < out->shape.rank; d++) others[d] = d == dim ? 0 : out->strides[d];
    tn_walk walk;
    tn_walk_init(&walk, indices->shape.rank, indices->shape.size, OPERANDS,
                 (const int64_t *[]){source->strides, indices->strides, others});
    const int64_t length = walk.size[walk.rank - 1];
    memcpy(steps, walk.stride[walk.rank - 1], sizeof steps);
    tn_walk_remove(&walk, walk.rank - 1);
    tn_cursor at;
    tn_walk_seek(&walk, &at, 0);
    for (int64_t run = 0; run < walk.total && !tn_job_cancelled(job);
         run++, tn_walk_next(&walk, &at)) {
        const int64_t *bad = scatter_run(&work, at.offset, steps, length);
        if (!bad) continue;
        return tn_fail(job->scope, TN_ERROR_INDEX,
                       "index %" PRId64 " is out of range for dimension %d of %s", *bad, dim,
                       tn_dims_text(&out->shape).text);
    }
    return TN_OK;
}

/* Operands of rank 0 and an empty index have rules of their own, and are no work. */
static tn_status reshape_scatter(tn_job *job) {
    const char *reduce = tn_job_string(job, "reduce");
    bool suits = numel(job->inputs[1]) > 0 && (!*reduce || strcmp(reduce, "sum") == 0);
    for (int i = 0; i < job->input_count; i++) suits &= job->inputs[i]->shape.rank > 0;
    return suits ? TN_OK : TN_ERROR_UNSUPPORTED;
}

const tn_kernel *const scatter_kernels[] = {
    KERNEL(.op = "scatter", .dtypes = F32, .attributes = "dim wrap reduce",
           .flags = TN_KERNEL_STRIDED, .reshape = reshape_scatter, .run = run_scatter),
    NULL,
};
