/* The sliding windows of convolution and pooling. */
#include "lib/ops/convolution/window.h"

#include <inttypes.h>

tn_status window_list(const tn_job *job, const char *name, int rank, int least, tn_dims *values) {
    *values = tn_job_dims(job, name);
    if (values->rank == 0) *values = dims_filled(rank, least);
    if (values->rank != rank)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "%s has %d values for %d spatial dimensions",
                       name, values->rank, rank);
    for (int d = 0; d < rank; d++)
        if (values->size[d] < least || values->size[d] > INT32_MAX)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "%s %s must lie between %d and 2^31",
                           name, tn_dims_text(values).text, least);
    return tn_scope_status(job->scope);
}

static tn_status read_pads(const tn_job *job, int input, sliding_window *window) {
    int rank = window->rank;
    tn_dims pads = dims_filled(2 * rank, 0);
    uint32_t known = UINT32_MAX;
    if (tn_operand_present(job->inputs[input]) &&
        tn_job_host_ints(job, input, &pads, &known) != TN_OK)
        return tn_scope_status(job->scope);
    if (rule_sizes_differ(pads.rank, 2 * rank))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                       "pads has %d values; %d spatial dimensions need %d", pads.rank, rank,
                       2 * rank);
    window->begin = window->end = dims_filled(rank, 0);
    for (int d = 0; d < rank; d++) {
        window->pads_known[d] =
            pads.rank != TN_UNKNOWN && (known >> d & 1) && (known >> (rank + d) & 1);
        if (!window->pads_known[d]) continue;
        int64_t begin = window->begin.size[d] = pads.size[d];
        int64_t end = window->end.size[d] = pads.size[rank + d];
        if (begin < -INT32_MAX || begin > INT32_MAX || end < -INT32_MAX || end > INT32_MAX)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "pads %s are too large",
                           tn_dims_text(&pads).text);
    }
    return TN_OK;
}

tn_status window_read(const tn_job *job, tn_dims kernel, int pads, sliding_window *window) {
    tn_scope *s = job->scope;
    if (rule_expect_rank(job, 0, 3, 5, "an input [N, C, ...] with 1 to 3 spatial dimensions"))
        return tn_scope_status(s);
    int rank = window->rank = job->inputs[0]->shape.rank - 2;
    if (kernel.rank != rank)
        return tn_fail(s, TN_ERROR_SHAPE, "the input %s has %d spatial dimensions, the kernel %d",
                       tn_dims_text(&job->inputs[0]->shape).text, rank, kernel.rank);
    for (int d = 0; d < rank; d++)
        if (kernel.size[d] == 0 || kernel.size[d] > INT32_MAX)
            return tn_fail(s, TN_ERROR_SHAPE, "the kernel's sizes %s must lie between 1 and 2^31",
                           tn_dims_text(&kernel).text);
    window->kernel = kernel;
    window_list(job, "stride", rank, 1, &window->stride);
    if (window_list(job, "dilation", rank, 1, &window->dilation)) return tn_scope_status(s);
    return read_pads(job, pads, window);
}

static int64_t window_count(tn_scope *s, const sliding_window *window, int d, int64_t size,
                            bool ceil_mode) {
    int64_t begin = window->begin.size[d], end = window->end.size[d];
    int64_t stride = window->stride.size[d];
    if (begin < 0 || end < 0) {
        tn_fail(s, TN_ERROR_ARGUMENT, "padding cannot be negative, as %" PRId64 " is",
                begin < 0 ? begin : end);
        return TN_UNKNOWN;
    }
    if (!window->pads_known[d] || window->kernel.size[d] == TN_UNKNOWN) return TN_UNKNOWN;
    int64_t reach = rule_add_sizes(s, size, begin + end + (ceil_mode ? stride - 1 : 0));
    if (reach == TN_UNKNOWN) return TN_UNKNOWN;
    if (reach < window_span(window, d)) {
        tn_fail(s, TN_ERROR_SHAPE,
                "a window of %" PRId64 " does not fit in dimension %d, of %" PRId64
                " with its padding",
                window_span(window, d), d + 2, size + begin + end);
        return TN_UNKNOWN;
    }
    int64_t count = (reach - window_span(window, d)) / stride + 1;
    /* Rounding up never adds a window that starts beyond the input. */
    return ceil_mode && (count - 1) * stride >= size + begin ? count - 1 : count;
}

tn_dims window_output(tn_scope *s, const sliding_window *window, const tn_dims *input,
                      int64_t channels, bool ceil_mode) {
    tn_dims shape = *input;
    shape.size[1] = channels;
    for (int d = 0; d < window->rank; d++)
        shape.size[2 + d] = window_count(s, window, d, shape.size[2 + d], ceil_mode);
    return shape;
}

tn_tensor *window_unfold(tn_scope *s, const sliding_window *window, tn_tensor *x,
                         const tn_dims *output, tn_tensor *value) {
    int first = tn_ndim(x) - window->rank;
    tn_dims end = window->end;
    for (int d = 0; d < window->rank; d++) {
        int64_t last_start = (output->size[2 + d] - 1) * window->stride.size[d];
        end.size[d] =
            last_start + window_span(window, d) - window->begin.size[d] - tn_size(x, first + d);
    }
    x = compose_pad(s, x, window->begin, end, value);
    for (int d = 0; d < window->rank; d++) {
        x = tn_unfold(s, x, first + d, window_span(window, d), window->stride.size[d]);
        if (window->dilation.size[d] > 1)
            x = tn_slice(s, x, -1, 0, INT64_MAX, window->dilation.size[d]);
    }
    return x;
}

tn_tensor *window_patches(tn_scope *s, const sliding_window *window, tn_tensor *x,
                          const tn_dims *output, int64_t groups) {
    int rank = window->rank;
    tn_dims places = dims_part(output, 2, output->rank);
    tn_dims order = dims_joined(dims_range(2 + rank, 2 + 2 * rank), dims_range(2, 2 + rank));
    int64_t depth = tn_size(x, 1) / groups * tn_dims_product(&window->kernel);
    x = tn_permute(s, window_unfold(s, window, x, output, TN_NONE),
                   dims_joined(TN_DIMS(0, 1), order));
    return tn_reshape(s, x, TN_DIMS(output->size[0], groups, depth, tn_dims_product(&places)));
}

tn_tensor *window_convolve(tn_scope *s, const char *op, const sliding_window *window,
                           int64_t groups, tn_tensor *const *inputs, int input_count) {
    return tn_apply(s, op, inputs, input_count,
                    ATTRS(tn_attr_ints("stride", window->stride.size, window->rank),
                          tn_attr_ints("dilation", window->dilation.size, window->rank),
                          tn_attr_int("groups", groups)));
}

tn_tensor *window_spread(tn_scope *s, const sliding_window *window, tn_tensor *y, tn_tensor *weight,
                         int64_t groups, const tn_dims *input) {
    tn_dims crops = dims_joined(window->begin, window->end);
    for (int d = 0; d < window->rank; d++) {
        int64_t full = (tn_size(y, 2 + d) - 1) * window->stride.size[d] + window_span(window, d);
        crops.size[window->rank + d] = full - crops.size[d] - input->size[2 + d];
    }
    return window_convolve(s, "conv_transpose", window, groups,
                           INPUTS(y, weight, TN_NONE, compose_ints(s, crops)));
}
