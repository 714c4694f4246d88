/* overlap_add (col2im), which ends a transposed convolution in the dtypes without a kernel for
 * that. A task has whole planes of the output, and adds each tap's rows where they land. */
#include "backends/simd/conv/image.h"
#include "backends/simd/elementwise/convert.h"

typedef struct overlap_work {
    const tn_job *job;
    geometry g; /* `in` counts windows */
} overlap_work;

/* The windows [first, end) along a dimension whose tap lands inside the output, and where that of
 * window 0 lands. */
typedef struct reach {
    int64_t first, end, start;
} reach;

static reach reach_of(const geometry *g, int d, int64_t tap) {
    const int64_t start = tap * g->dilation[d] - g->begin[d];
    return (reach){divide_up(max(0, -start), g->stride[d]),
                   min(g->in[d], divide_up(max(0, g->out[d] - start), g->stride[d])), start};
}

static void add_row(void *out, int64_t step, const void *in, int64_t count, tn_dtype dtype) {
    if (step == 1) {
        map_for(dtype, MAP_add)(out, out, in, count, 0, 0);
    } else if (dtype == TN_F64) {
        for (int64_t i = 0; i < count; i++) ((double *)out)[i * step] += ((const double *)in)[i];
    } else {
        for (int64_t i = 0; i < count; i++) ((float *)out)[i * step] += ((const float *)in)[i];
    }
}

static void add_tap(const geometry *g, void *out, const void *in, int64_t tap, tn_dtype dtype) {
    const reach z = reach_of(g, 0, tap / g->kernel[2] / g->kernel[1]);
    const reach y = reach_of(g, 1, tap / g->kernel[2] % g->kernel[1]);
    const reach x = reach_of(g, 2, tap % g->kernel[2]);
    for (int64_t i = z.first; i < z.end && x.first < x.end; i++) {
        for (int64_t j = y.first; j < y.end; j++) {
            const int64_t row =
                (z.start + i * g->stride[0]) * g->out[1] + y.start + j * g->stride[1];
            add_row(element_at(out, dtype, row * g->out[2] + x.start + x.first * g->stride[2]),
                    g->stride[2], element_at(in, dtype, (i * g->in[1] + j) * g->in[2] + x.first),
                    x.end - x.first, dtype);
        }
    }
}

static void add_planes(const void *context, int64_t first, int64_t end) {
    const overlap_work *work = context;
    const geometry *g = &work->g;
    const tn_dtype dtype = work->job->dtype;
    const int64_t windows = g->in[0] * g->in[1] * g->in[2],
                  size = g->out[0] * g->out[1] * g->out[2];
    for (int64_t plane = first; plane < end; plane++) {
        void *out = element_at(work->job->outputs[0]->data, dtype, plane * size);
        memset(out, 0, (size_t)size << size_shift(dtype));
        for (int64_t tap = 0; tap < g->taps && !tn_job_cancelled(work->job); tap++) {
            const int64_t from = (plane * g->taps + tap) * windows;
            add_tap(g, out, element_at(work->job->inputs[0]->data, dtype, from), tap, dtype);
        }
    }
}

static tn_status run_overlap_add(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    overlap_work work = {.job = job};
    geometry_read(&work.g, job, tn_job_attr(job, "kernel")->as.ints, layer_input(job, 1));
    for (int d = 3 - work.g.rank; d < 3; d++) work.g.out[d] = size_at(out, d - 3);
    const int64_t planes = out->shape.size[0] * out->shape.size[1];
    for_each_range(job, planes, (numel(job->inputs[0]) + numel(out)) / planes, add_planes, &work);
    return TN_OK;
}

const tn_kernel *const overlap_add_kernels[] = {
    KERNEL(.op = "overlap_add", .dtypes = F32 | TN_DTYPE_BIT(TN_F64),
           .attributes = "kernel stride dilation", .run = run_overlap_add),
    NULL,
};
