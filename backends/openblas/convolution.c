/* Convolution in one to three dimensions, by im2col. For each image and group it is one GEMM:
 * weight [filters, channels * taps] times patches [channels * taps, positions]. The patches are
 * gathered a tile at a time. */
#include "backends/openblas/blas.h"

#include <string.h>

enum { AXES = 3 };

typedef struct axis {
    int64_t input, output, kernel, stride, dilation, pad;
} axis;

typedef struct convolution {
    gemm_batch gemm;
    int64_t groups, channels; /* channels in each group */
    axis axes[AXES];          /* missing ones come first, and have size 1 */
} convolution;

static int64_t volume_of(const convolution *c) {
    return c->axes[0].input * c->axes[1].input * c->axes[2].input;
}

static void locate(const gemm_batch *p, const tn_job *job, int64_t index, gemm_operands *found) {
    const convolution *c = (const convolution *)p;
    int64_t element = (int64_t)p->element, filter = index % c->groups * found->c.rows;
    char *bias = job->inputs[2]->data;
    found->c.data =
        (char *)job->outputs[0]->data + index * found->c.rows * found->c.columns * element;
    if (bias) found->bias.data = bias + filter * element;
    if (found->a.columns == 0) return;
    found->a.data = (char *)job->inputs[1]->data + filter * found->a.columns * element;
    if (job->inputs[0]->data)
        found->b.data = (char *)job->inputs[0]->data + index * c->channels * volume_of(c) * element;
}

/* Where a tap of the kernel falls in the input, for one output position. */
static int64_t source_of(const axis *a, int64_t position, int64_t tap) {
    return position * a->stride + tap * a->dilation - a->pad;
}

/* How many of `count` samples, `stride` apart from `start`, lie before `end`. */
static int64_t samples_before(int64_t start, int64_t stride, int64_t count, int64_t end) {
    if (start >= end) return 0;
    if (start + (count - 1) * stride < end) return count;
    return (end - start + stride - 1) / stride;
}

/* `count` samples of one line of the input from `start`, with zeros outside it. */
static void sample_line(const axis *a, size_t element, const char *line, int64_t start,
                        int64_t count, char *to) {
    int64_t first = samples_before(start, a->stride, count, 0);
    int64_t end = samples_before(start, a->stride, count, a->input);
    if (first > 0) memset(to, 0, (size_t)first * element);
    if (end < count) memset(to + (size_t)end * element, 0, (size_t)(count - end) * element);
    if (a->stride == 1 && first < end)
        memcpy(to + (size_t)first * element, line + (size_t)(start + first) * element,
               (size_t)(end - first) * element);
    else if (element == sizeof(float))
        for (int64_t i = first; i < end; i++)
            ((float *)to)[i] = ((const float *)line)[start + i * a->stride];
    else
        for (int64_t i = first; i < end; i++)
            ((double *)to)[i] = ((const double *)line)[start + i * a->stride];
}

/* One row of the patches: what one tap sees of one channel, at `count` positions from `start`. */
static void gather_tap(const convolution *c, const char *channel, const int64_t *tap,
                       const int64_t *start, int64_t count, char *to) {
    const axis *a = c->axes;
    size_t element = c->gemm.element;
    int64_t z = start[0], y = start[1], x = start[2];
    while (count > 0) {
        int64_t length = a[2].output - x < count ? a[2].output - x : count;
        int64_t plane = source_of(&a[0], z, tap[0]), row = source_of(&a[1], y, tap[1]);
        if (plane < 0 || plane >= a[0].input || row < 0 || row >= a[1].input)
            memset(to, 0, (size_t)length * element);
        else
            sample_line(&a[2], element,
                        channel + (size_t)((plane * a[1].input + row) * a[2].input) * element,
                        source_of(&a[2], x, tap[2]), length, to);
        to += (size_t)length * element;
        count -= length;
        x = 0;
        if (++y == a[1].output) {
            y = 0;
            z++;
        }
    }
}

static void im2col(const tn_job *job, const char *source, int64_t first, int64_t columns,
                   char *to) {
    const convolution *c = job->shaped;
    const gemm_batch *p = &c->gemm;
    const axis *a = c->axes;
    size_t row_bytes = (size_t)columns * p->element;
    if (volume_of(c) == 0) {
        memset(to, 0, row_bytes * (size_t)p->layout.a.columns);
        return;
    }
    int64_t lines = first / a[2].output, tap[AXES];
    int64_t start[AXES] = {lines / a[1].output, lines % a[1].output, first % a[2].output};
    for (int64_t channel = 0; channel < c->channels && !tn_job_cancelled(job); channel++) {
        for (tap[0] = 0; tap[0] < a[0].kernel; tap[0]++)
            for (tap[1] = 0; tap[1] < a[1].kernel; tap[1]++)
                for (tap[2] = 0; tap[2] < a[2].kernel; tap[2]++, to += row_bytes)
                    gather_tap(c, source, tap, start, columns, to);
        source += (size_t)volume_of(c) * p->element;
    }
}

static bool accepts(const tn_job *job) {
    int rank = job->inputs[1]->shape.rank;
    return rank > 2 && rank <= 2 + AXES && job->inputs[0]->shape.rank == rank;
}

/* An attribute with a value for each axis, one for them all, or none. */
static int64_t step_of(const tn_job *job, const char *name, int dim) {
    tn_dims steps = tn_job_dims(job, name);
    return steps.rank == 0 ? 1 : steps.size[steps.rank == 1 ? 0 : dim];
}

static tn_status reshape(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape, *weight = &job->inputs[1]->shape;
    const int64_t *pads = job->inputs[3]->data;
    if (tn_dims_product(&job->inputs[3]->shape) == 0) pads = NULL;
    convolution *c = job->shaped = tn_alloc(job->scope, 1, sizeof *c);
    if (!c) return tn_scope_status(job->scope);
    c->groups = tn_job_int(job, "groups");
    c->channels = weight->size[1];

    int64_t filters = weight->size[0] / c->groups, k = c->channels, positions = 1;
    bool pointwise = true;
    for (int i = 0; i < AXES; i++) {
        int dim = i - AXES + weight->rank - 2;
        axis *a = &c->axes[i];
        *a = (axis){1, 1, 1, 1, 1, 0};
        if (dim < 0) continue;
        *a = (axis){.input = input->size[2 + dim],
                    .output = job->outputs[0]->shape.size[2 + dim],
                    .kernel = weight->size[2 + dim],
                    .stride = step_of(job, "stride", dim),
                    .dilation = step_of(job, "dilation", dim),
                    .pad = pads ? pads[dim] : 0};
        k *= a->kernel;
        positions *= a->output;
        pointwise &= a->kernel == 1 && a->stride == 1 && a->pad == 0 && a->input == a->output;
    }

    c->gemm.count = input->size[0] * c->groups;
    c->gemm.layout = (gemm_operands){.a = {NULL, filters, k, k, 1},
                                     .b = {NULL, k, positions, positions, 1},
                                     .c = {NULL, filters, positions, positions, 1},
                                     .bias = {NULL, filters, positions, 1, 0}};
    c->gemm.locate = locate;
    c->gemm.im2col = pointwise ? NULL : im2col;
    return gemm_plan(job);
}

const tn_kernel blas_convolution = {
    .size = sizeof(tn_kernel),
    .op = "convolution",
    .dtypes = BLAS_DTYPES,
    .attributes = "stride dilation groups",
    .run = gemm_run,
    .accepts = accepts,
    .reshape = reshape,
    .release_shaped = tn_free,
};
