/* Transposed convolution as ordinary ones.
 *
 * Along a dimension, tap j of input i lands on output i * stride + j * dilation. So the outputs of
 * one phase of the stride are a convolution with those taps that land on it. No tap is made up:
 * a filter that was filled out with zeros would turn an infinite input into NaN where it does not
 * reach. Instead, neighbouring phases whose taps lie alike are the channels of one convolution. */
#include <stdlib.h>
#include <string.h>

#include "lib/ops/convolution/window.h"

/* The phases from `phase` on. Each has `taps` taps, of which the first is `first_tap` for the first
 * phase and one more for each next. Input i lands on step i + `delay` by that one. */
typedef struct phase_run {
    int64_t phase, phases, first_tap, taps, delay;
} phase_run;

typedef struct transposition {
    const sliding_window *window;
    tn_tensor *x;
    int64_t groups, channels; /* of the result */
    phase_run *runs[3];       /* for each dimension, in order; phases without taps are in none */
    int64_t run_count[3];
    int64_t tap_step[3], delay_step[3]; /* from one tap of a phase to its next */
    int64_t reach[3];                   /* the steps that the result has beyond the input's */
} transposition;

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static int by_phase(const void *a, const void *b) {
    int64_t left = ((const phase_run *)a)->phase, right = ((const phase_run *)b)->phase;
    return (left > right) - (left < right);
}

static bool continues(const phase_run *run, const phase_run *next) {
    return next->phase == run->phase + run->phases &&
           next->first_tap == run->first_tap + run->phases && next->taps == run->taps &&
           next->delay == run->delay;
}

static bool find_runs(tn_scope *s, transposition *t, int d) {
    int64_t kernel = t->window->kernel.size[d], stride = t->window->stride.size[d];
    int64_t dilation = t->window->dilation.size[d];
    int64_t tap_step = t->tap_step[d] = stride / common_divisor(stride, dilation);
    t->delay_step[d] = tap_step * dilation / stride;
    t->reach[d] = (kernel - 1) * dilation / stride;
    int64_t count = kernel < tap_step ? kernel : tap_step;
    phase_run *runs = t->runs[d] = tn_scope_alloc(s, (size_t)count, sizeof *runs);
    if (!runs) return false;
    for (int64_t tap = 0; tap < count; tap++)
        runs[tap] = (phase_run){.phase = tap * dilation % stride,
                                .phases = 1,
                                .first_tap = tap,
                                .taps = (kernel - 1 - tap) / tap_step + 1,
                                .delay = tap * dilation / stride};
    qsort(runs, (size_t)count, sizeof *runs, by_phase);
    int64_t last = 0;
    for (int64_t i = 1; i < count; i++) {
        if (continues(&runs[last], &runs[i]))
            runs[last].phases++;
        else
            runs[++last] = runs[i];
    }
    t->run_count[d] = last + 1;
    return true;
}

/* Along `dim`, the kernel's taps become the run's [phases, taps], last tap first. */
static tn_tensor *select_taps(tn_scope *s, tn_tensor *weight, int dim, const phase_run *run,
                              int64_t tap_step) {
    int64_t *index = tn_scope_alloc(s, (size_t)(run->phases * run->taps), sizeof *index);
    if (!index) return NULL;
    for (int64_t phase = 0; phase < run->phases; phase++)
        for (int64_t tap = 0; tap < run->taps; tap++)
            index[phase * run->taps + tap] =
                run->first_tap + phase + (run->taps - 1 - tap) * tap_step;
    return compose_index_select(s, weight, dim,
                                tn_from_data(s, index, TN_I64, TN_DIMS(run->phases, run->taps)));
}

/* One run of each dimension, as [N, M, steps, phases, steps, phases...]. The weight is [groups,
 * C / groups, M / groups, phases, taps, phases, taps...]. */
static tn_tensor *convolve_runs(tn_scope *s, const transposition *t, tn_tensor *weight,
                                const phase_run *const chosen[3]) {
    int rank = t->window->rank;
    sliding_window window = {.rank = rank, .stride = dims_filled(rank, 1)};
    tn_dims phases = window.stride, taps = window.stride, pads = dims_filled(2 * rank, 0);
    tn_dims filter_order = dims_joined(TN_DIMS(0, 2), dims_filled(2 * rank + 1, 1));
    tn_dims result_order = dims_range(0, 2 + 2 * rank);
    window.dilation = window.stride;
    for (int d = 0; d < rank; d++) {
        phases.size[d] = chosen[d]->phases;
        taps.size[d] = chosen[d]->taps;
        if (taps.size[d] > 1) window.dilation.size[d] = t->delay_step[d];
        pads.size[d] = chosen[d]->delay + (taps.size[d] - 1) * t->delay_step[d];
        pads.size[rank + d] = t->reach[d] - chosen[d]->delay;
        filter_order.size[2 + d] = 3 + 2 * d;
        filter_order.size[3 + rank + d] = 4 + 2 * d;
        result_order.size[2 + 2 * d] = 2 + rank + d;
        result_order.size[3 + 2 * d] = 2 + d;
    }
    int64_t filters = rule_multiply_sizes(s, t->channels, tn_dims_product(&phases));
    weight = tn_reshape(s, tn_permute(s, weight, filter_order),
                        dims_joined(TN_DIMS(filters, tn_size(weight, 1)), taps));
    tn_tensor *y = window_convolve(s, "convolution", &window, t->groups,
                                   INPUTS(t->x, weight, TN_NONE, compose_ints(s, pads)));
    tn_tensor *sizes[] = {compose_sizes(s, y, 0, 1),
                          compose_ints(s, dims_joined(TN_DIMS(t->channels), phases)),
                          compose_sizes(s, y, 2, 2 + rank)};
    return tn_permute(s, compose_binary(s, "reshape", y, tn_cat(s, sizes, 3, 0)), result_order);
}

/* The same for all the phases of dimension `d` and those after it. */
static tn_tensor *convolve_phases(tn_scope *s, const transposition *t, tn_tensor *weight, int d,
                                  const phase_run *chosen[3]) {
    int rank = t->window->rank, phase_dim = 3 + 2 * d;
    if (d == rank) return convolve_runs(s, t, weight, chosen);
    int64_t count = t->run_count[d];
    tn_tensor **parts = tn_scope_alloc(s, (size_t)count, sizeof *parts);
    for (int64_t i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        const phase_run *run = chosen[d] = &t->runs[d][i];
        tn_tensor *taps = select_taps(s, weight, phase_dim, run, t->tap_step[d]);
        int64_t next_phase = i + 1 < count ? run[1].phase : t->window->stride.size[d];
        tn_dims none = dims_filled(2 + 2 * rank - phase_dim, 0), unreached = none;
        unreached.size[0] = next_phase - run->phase - run->phases;
        parts[i] =
            compose_pad(s, convolve_phases(s, t, taps, d + 1, chosen), none, unreached, TN_NONE);
    }
    if (tn_scope_status(s) != TN_OK) return NULL;
    return count == 1 ? parts[0] : tn_cat(s, parts, (int)count, phase_dim);
}

bool window_weight_is_non_finite(const tn_operand *weight) {
    enum { CHUNK = 256 };
    int64_t span = weight->data && tn_dims_product(&weight->shape) > 0;
    for (int d = 0; span && d < weight->shape.rank; d++)
        span += (weight->shape.size[d] - 1) * weight->strides[d];
    float chunk[CHUNK] = {0};
    uint32_t bits[CHUNK], found = 0;
    for (int64_t at = 0; at < span; at += CHUNK) {
        const char *first = (const char *)weight->data + at * tn_dtype_bits(weight->dtype) / 8;
        tn_convert(chunk, TN_F32, first, weight->dtype, span - at < CHUNK ? span - at : CHUNK);
        memcpy(bits, chunk, sizeof bits);
        for (int i = 0; i < CHUNK; i++) found |= (bits[i] & 0x7f800000) == 0x7f800000;
    }
    return found;
}

/* The sum over the taps along `d` of the transposed convolution with each alone. That pads no
 * input, so a weight that is not finite meets no zeros but the input's own. */
static tn_tensor *tap_by_tap(tn_scope *s, const sliding_window *window, tn_tensor *x,
                             tn_tensor *weight, int64_t groups, int d) {
    if (d == window->rank) return window_transpose(s, window, x, weight, groups, false);
    sliding_window single = *window;
    single.kernel.size[d] = 1;
    tn_tensor *sum = NULL;
    for (int64_t tap = 0; tap < window->kernel.size[d]; tap++) {
        tn_dims begin = dims_filled(window->rank, 0), end = begin;
        begin.size[d] = tap * window->dilation.size[d];
        end.size[d] = window_span(window, d) - 1 - begin.size[d];
        tn_tensor *one = tn_slice(s, weight, 2 + d, tap, tap + 1, 1);
        tn_tensor *y =
            compose_pad(s, tap_by_tap(s, &single, x, one, groups, d + 1), begin, end, TN_NONE);
        sum = tap ? compose_binary(s, "add", sum, y) : y;
    }
    return sum;
}

tn_tensor *window_transpose(tn_scope *s, const sliding_window *window, tn_tensor *x,
                            tn_tensor *weight, int64_t groups, bool is_non_finite) {
    if (is_non_finite) return tap_by_tap(s, window, x, weight, groups, 0);
    int rank = window->rank;
    transposition t = {window, x, groups, .channels = groups * tn_size(weight, 1)};
    tn_dims none = dims_filled(rank, 0), end = none;
    for (int d = 0; d < rank; d++) {
        if (!find_runs(s, &t, d)) return NULL;
        end.size[d] = window_span(window, d) - (t.reach[d] + 1) * window->stride.size[d];
    }
    tn_dims grouped = TN_DIMS(groups, tn_size(weight, 0) / groups, tn_size(weight, 1));
    weight = tn_reshape(s, weight, dims_joined(grouped, window->kernel));
    const phase_run *chosen[3];
    tn_tensor *y = tn_contiguous(s, convolve_phases(s, &t, weight, 0, chosen));
    for (int d = 0; d < rank; d++) y = tn_flatten(s, y, 2 + d, 3 + d);
    return compose_pad(s, y, none, end, TN_NONE);
}
