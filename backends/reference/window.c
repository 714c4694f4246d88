/* Convolution, pooling and their transposes: the operators that slide a window. */
#include "backends/reference/reals.h"

#include <math.h>

typedef struct geometry {
    tn_dims input, output, kernel; /* their spatial sizes */
    int64_t stride[3], dilation[3], begin[3], end[3];
    int64_t input_plane, output_plane, taps; /* and the products of those */
} geometry;

static tn_dims spatial(const tn_operand *x) {
    return tn_dims_of(x->shape.rank - 2, x->shape.size + 2);
}

/* The pads are each operator's last input. */
static geometry geometry_between(const tn_job *job, const tn_operand *input,
                                 const tn_operand *output, tn_dims kernel) {
    geometry w = {.input = spatial(input), .output = spatial(output), .kernel = kernel};
    const tn_operand *pads = job->inputs[job->input_count - 1];
    tn_dims stride = tn_job_dims(job, "stride"), dilation = tn_job_dims(job, "dilation");
    for (int d = 0; d < kernel.rank; d++) {
        w.stride[d] = stride.rank ? stride.size[d] : 1;
        w.dilation[d] = dilation.rank ? dilation.size[d] : 1;
        w.begin[d] = tn_operand_present(pads) ? load_integer(pads, d) : 0;
        w.end[d] = tn_operand_present(pads) ? load_integer(pads, kernel.rank + d) : 0;
    }
    w.input_plane = tn_dims_product(&w.input);
    w.output_plane = tn_dims_product(&w.output);
    w.taps = tn_dims_product(&kernel);
    return w;
}

static geometry geometry_of(const tn_job *job, tn_dims kernel) {
    return geometry_between(job, job->inputs[0], job->outputs[0], kernel);
}

enum { IN_PADDING = -1, BEYOND_PADDING = -2 };

/* For each tap of the window at `window`: its row-major offset in `plane`, or else IN_PADDING or
 * BEYOND_PADDING. */
static void find_taps(const geometry *w, const position *window, const tn_dims *plane,
                      int64_t *offsets) {
    for (position tap = first_position(&w->kernel); tap.valid; next_position(&tap)) {
        int64_t offset = 0;
        bool outside = false, beyond = false;
        for (int d = 0; d < plane->rank; d++) {
            int64_t at =
                window->index[d] * w->stride[d] + tap.index[d] * w->dilation[d] - w->begin[d];
            outside = outside || at < 0 || at >= plane->size[d];
            beyond = beyond || at >= plane->size[d] + w->end[d];
            if (!outside) offset = offset * plane->size[d] + at;
        }
        if (outside) offset = beyond ? BEYOND_PADDING : IN_PADDING;
        offsets[tap.number] = offset;
    }
}

static int64_t *new_offsets(const tn_job *job, const geometry *w) {
    return tn_scope_alloc(job->scope, (size_t)w->taps, sizeof(int64_t));
}

static void add_bias(const tn_job *job, const geometry *w, const double *bias, double *y) {
    const tn_dims *shape = &job->outputs[0]->shape;
    for (int64_t plane = 0;
         bias && plane < shape->size[0] * shape->size[1] && !tn_job_cancelled(job); plane++)
        for (int64_t i = 0; i < w->output_plane; i++)
            y[plane * w->output_plane + i] += bias[plane % shape->size[1]];
}

/* x[batch, groups * channels, input...] and weight[groups * filters, channels, kernel...] give
 * y[batch, groups * filters, output...]. Each output is the dot product of a filter with the patch
 * under its window. */
static void convolution(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *weight = &job->inputs[1]->shape;
    geometry w = geometry_of(job, spatial(job->inputs[1]));
    int64_t groups = tn_job_int(job, "groups"), batch = job->inputs[0]->shape.size[0];
    int64_t channels = weight->size[1], filters = weight->size[0] / groups; /* in each group */
    int64_t patch_size = channels * w.taps;
    int64_t *offsets = new_offsets(job, &w);
    double *patch = new_reals(job, patch_size);
    for (position p = first_position(&w.output); patch && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        for (int64_t group = 0; group < batch * groups && !tn_job_cancelled(job); group++) {
            const double *x = in[0] + group * channels * w.input_plane;
            for (int64_t c = 0; c < channels; c++)
                for (int64_t t = 0; t < w.taps; t++)
                    patch[c * w.taps + t] = offsets[t] < 0 ? 0 : x[c * w.input_plane + offsets[t]];
            for (int64_t f = 0; f < filters && goes_on(job, f); f++)
                out[0][(group * filters + f) * w.output_plane + p.number] =
                    dot(patch, in[1] + (group % groups * filters + f) * patch_size, patch_size);
        }
    }
    add_bias(job, &w, in[2], out[0]);
}

/* x[batch, channels, input...] and weight[channels, filters, kernel...] give y[batch, groups *
 * filters, output...]. Each input element adds its filters, scaled by itself, to a window of the
 * output. */
static void conv_transpose(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *weight = &job->inputs[1]->shape;
    geometry w = geometry_of(job, spatial(job->inputs[1]));
    int64_t planes = job->inputs[0]->shape.size[0] * weight->size[0], filters = weight->size[1];
    int64_t group_channels = weight->size[0] / tn_job_int(job, "groups");
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.input); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.output, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++) {
            double x = in[0][plane * w.input_plane + p.number];
            for (int64_t f = 0; f < filters; f++) {
                const double *filter = in[1] + (plane % weight->size[0] * filters + f) * w.taps;
                double *y = out[0] + (plane / group_channels * filters + f) * w.output_plane;
                for (int64_t t = 0; t < w.taps; t++)
                    if (offsets[t] >= 0) y[offsets[t]] += x * filter[t];
            }
        }
    }
    if (job->op == tn_op_find("conv_transpose")) add_bias(job, &w, in[2], out[0]);
}

/* columns[planes, kernel..., windows...] give y[planes, output...]. */
static void overlap_add(const tn_job *job, const double *const *in, double *const *out) {
    geometry w = geometry_of(job, tn_job_dims(job, "kernel"));
    int64_t planes = size_between(&job->outputs[0]->shape, 0, 2);
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.input); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.output, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++)
            for (int64_t t = 0; t < w.taps; t++)
                if (offsets[t] >= 0)
                    out[0][plane * w.output_plane + offsets[t]] +=
                        in[0][(plane * w.taps + t) * w.input_plane + p.number];
    }
}

/* x[batch, groups * channels, input...] and the gradient of y[batch, filters, output...] give that
 * of weight[filters, channels, kernel...]. Each tap gets every gradient times the element that the
 * tap saw. */
static void convolution_backward_weight(const tn_job *job, const double *const *in,
                                        double *const *out) {
    const tn_dims *weight = &job->outputs[0]->shape;
    geometry w = geometry_between(job, job->inputs[0], job->inputs[1], spatial(job->outputs[0]));
    int64_t planes = job->inputs[0]->shape.size[0] * weight->size[0], channels = weight->size[1];
    int64_t group_filters = weight->size[0] / tn_job_int(job, "groups");
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.output); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++) {
            double gradient = in[1][plane * w.output_plane + p.number];
            for (int64_t c = 0; c < channels; c++) {
                const double *x = in[0] + (plane / group_filters * channels + c) * w.input_plane;
                double *filter = out[0] + (plane % weight->size[0] * channels + c) * w.taps;
                for (int64_t t = 0; t < w.taps; t++)
                    filter[t] += gradient * (offsets[t] < 0 ? 0 : x[offsets[t]]);
            }
        }
    }
}

static double divisor(const tn_job *job, const geometry *w, const int64_t *offsets) {
    bool pads_count = tn_job_int(job, "count_include_pad") != 0;
    double count = 0;
    for (int64_t t = 0; t < w->taps; t++)
        count += offsets[t] >= 0 || (offsets[t] == IN_PADDING && pads_count);
    return count > 0 ? count : 1;
}

static void avg_pool(const tn_job *job, const double *const *in, double *const *out) {
    geometry w = geometry_of(job, tn_job_dims(job, "kernel"));
    int64_t planes = size_between(&job->inputs[0]->shape, 0, 2);
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.output); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        double count = divisor(job, &w, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++) {
            double sum = 0;
            for (int64_t t = 0; t < w.taps; t++)
                if (offsets[t] >= 0) sum += in[0][plane * w.input_plane + offsets[t]];
            out[0][plane * w.output_plane + p.number] = sum / count;
        }
    }
}

static void avg_pool_backward(const tn_job *job, const double *const *in, double *const *out) {
    geometry w = geometry_between(job, job->outputs[0], job->inputs[0], tn_job_dims(job, "kernel"));
    int64_t planes = size_between(&job->inputs[0]->shape, 0, 2);
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.output); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        double count = divisor(job, &w, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++)
            for (int64_t t = 0; t < w.taps; t++)
                if (offsets[t] >= 0)
                    out[0][plane * w.input_plane + offsets[t]] +=
                        in[0][plane * w.output_plane + p.number] / count;
    }
}

static void max_pool_backward(const tn_job *job, const double *const *in, double *const *out) {
    geometry w = geometry_between(job, job->inputs[0], job->inputs[1], tn_job_dims(job, "kernel"));
    int64_t planes = size_between(&job->inputs[0]->shape, 0, 2);
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.output); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++) {
            const double *x = in[0] + plane * w.input_plane;
            int64_t best = -1;
            for (int64_t t = 0; t < w.taps; t++)
                if (offsets[t] >= 0 &&
                    (best < 0 || x[offsets[t]] > x[best] || isnan(x[offsets[t]])))
                    best = offsets[t];
            if (best >= 0)
                out[0][plane * w.input_plane + best] += in[1][plane * w.output_plane + p.number];
        }
    }
}

static bool beats(const tn_operand *x, int64_t challenger, int64_t holder) {
    if (!is_float(x->dtype)) return load_integer(x, challenger) > load_integer(x, holder);
    double value = load_real(x, challenger);
    return value > load_real(x, holder) || isnan(value);
}

static void store_lowest(const tn_operand *y, int64_t at) {
    if (is_float(y->dtype))
        store_real(y, at, -INFINITY);
    else if (tn_dtype_in(y->dtype, TN_DTYPES_SIGNED))
        store_integer(y, at, (int64_t)(UINT64_MAX << (tn_dtype_bits(y->dtype) - 1)));
    else
        store_integer(y, at, 0);
}

static tn_status run_max_pool(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    uint64_t mark = tn_mark(job->scope);
    geometry w = geometry_of(job, tn_job_dims(job, "kernel"));
    int64_t planes = size_between(&x->shape, 0, 2);
    int64_t *offsets = new_offsets(job, &w);
    for (position p = first_position(&w.output); offsets && p.valid && !tn_job_cancelled(job);
         next_position(&p)) {
        find_taps(&w, &p, &w.input, offsets);
        for (int64_t plane = 0; plane < planes && !tn_job_cancelled(job); plane++) {
            int64_t first = plane * w.input_plane, at = plane * w.output_plane + p.number;
            int64_t best = -1;
            for (int64_t t = 0; t < w.taps; t++)
                if (offsets[t] >= 0 && (best < 0 || beats(x, first + offsets[t], first + best)))
                    best = offsets[t];
            if (best < 0)
                store_lowest(y, at);
            else
                move_element(y, at, x, first + best);
            if (job->output_count > 1) store_integer(job->outputs[1], at, best);
        }
    }
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

const tn_kernel *const window_kernels[] = {
    REAL_KERNEL(convolution, .op = "convolution", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "stride dilation groups"),
    REAL_KERNEL(conv_transpose, .op = "conv_transpose", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "stride dilation groups output_padding"),
    REAL_KERNEL(overlap_add, .op = "overlap_add", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kernel stride dilation"),
    REAL_KERNEL(avg_pool, .op = "avg_pool", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kernel stride dilation ceil_mode count_include_pad"),
    REAL_KERNEL(conv_transpose, .op = "convolution_backward_input", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "stride dilation groups"),
    REAL_KERNEL(convolution_backward_weight, .op = "convolution_backward_weight",
                .dtypes = TN_DTYPES_FLOAT, .attributes = "stride dilation groups"),
    REAL_KERNEL(avg_pool_backward, .op = "avg_pool_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kernel stride dilation ceil_mode count_include_pad"),
    REAL_KERNEL(max_pool_backward, .op = "max_pool_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kernel stride dilation ceil_mode"),
    KERNEL(.op = "max_pool", .dtypes = TN_DTYPES_NUMBER,
           .attributes = "kernel stride dilation ceil_mode", .run = run_max_pool),
    KERNEL(.op = "max_pool_with_indices", .dtypes = TN_DTYPES_NUMBER,
           .attributes = "kernel stride dilation ceil_mode", .run = run_max_pool),
    NULL};
