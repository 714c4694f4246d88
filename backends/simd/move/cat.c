/* cat. A task takes a band of the output and all the inputs that reach into it, so that narrow
 * inputs meet in the cache and small ones are not handed out one by one. */
#include "backends/simd/move/remap.h"

/* The largest input decides the order, so channels-last stays so. */
static tn_status reshape_cat(tn_job *job) {
    const tn_operand *largest = job->inputs[0];
    for (int i = 1; i < job->input_count; i++) {
        if (numel(job->inputs[i]) > numel(largest)) largest = job->inputs[i];
    }
    if (numel(largest) > 0) order_output_like(job, largest->strides);
    return TN_OK;
}

typedef struct cat_work {
    const tn_job *job;
    int dim, cut;     /* bands are ranges of dimension `cut` */
    int64_t band;     /* so long */
    bool shares_work; /* each input's copy is shared between the threads */
} cat_work;

static void join_band(const cat_work *work, int64_t first, int64_t end) {
    const tn_job *job = work->job;
    const tn_operand *out = job->outputs[0];
    const int bytes = element_bytes(out), dim = work->dim, cut = work->cut;
    int64_t position = 0;
    for (int i = 0; i < job->input_count; i++) {
        const tn_operand *in = job->inputs[i];
        if (in->shape.rank != out->shape.rank) continue; /* an empty vector */
        const int64_t start = cut == dim ? position : 0, skipped = max(first - start, 0);
        const int64_t length = min(end - start, in->shape.size[cut]) - skipped;
        if (length > 0 && in->shape.size[dim] > 0) {
            const int64_t to = position * out->strides[dim] + skipped * out->strides[cut];
            tn_dims shape = in->shape;
            shape.size[cut] = length;
            copy_strided(work->shares_work ? job : NULL, &shape, bytes,
                         (char *)out->data + to * bytes, out->strides,
                         (const char *)in->data + skipped * in->strides[cut] * bytes, in->strides);
        }
        position += in->shape.size[dim];
    }
}

static void join_bands(const void *context, int64_t first, int64_t end) {
    const cat_work *work = context;
    for (; first < end; first += work->band) join_band(work, first, min(end, first + work->band));
}

static tn_status run_cat(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    const int64_t *size = out->shape.size, total = numel(out) * element_bytes(out);
    cat_work work = {.job = job, .dim = dim_attribute(job, out->shape.rank)};
    for (int d = 1; d < out->shape.rank; d++) {
        if (size[work.cut] == 1 || (size[d] > 1 && out->strides[d] > out->strides[work.cut]))
            work.cut = d;
    }
    const int64_t count = size[work.cut], bytes = total / count;
    const int64_t band_bytes = max(simd.l2_bytes / 4, 16 * GRAIN * (int64_t)job->input_count / 8);
    work.band = work.cut == work.dim ? count : divide_up(band_bytes, bytes);
    work.shares_work = count < 4 * job->threads || bytes > MAX_TASK_WORK;
    if (work.shares_work)
        join_band(&work, 0, count);
    else
        for_each_move(job, count, bytes, join_bands, &work);
    return TN_OK;
}

const tn_kernel *const cat_kernels[] = {
    KERNEL(.op = "cat", .dtypes = MOVABLE_DTYPES, .attributes = "dim", .flags = ANY_LAYOUT,
           .reshape = reshape_cat, .run = run_cat),
    NULL,
};
