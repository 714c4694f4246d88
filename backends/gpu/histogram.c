/* histc and bincount. */
#include <inttypes.h>
#include <math.h>

#include "backends/gpu/fold.h"
#include "backends/gpu/move.h"

#include "backends/gpu/kernels/count_arguments.h"

static void count_into(gpu_stages *st, const tn_operand *counts, histogram_arguments a) {
    const tn_operand *x = st->job->inputs[0];
    a.count = count_of(x);
    a.bins = count_of(counts);
    a.dtype = x->dtype;
    stage_zeros(st, memory_of(counts), a.bins * (int64_t)sizeof(int64_t));

    /* A group's own counts have 32 bits. */
    const int64_t most = max(groups_to_fill(st), (a.count >> 31) + 1);
    const gpu_work work = {PROGRAM_HISTOGRAM, variant_of(x->dtype),
                           min(divide_up(a.count, 4 * GROUP_SIZE * HISTOGRAM_ITEMS), most),
                           .buffers = {memory_of(counts), memory_of(x)}};
    stage_launch(st, &work, &a, sizeof a);
}

/* The elements' own range, as the operator widens it where they are all equal. */
static void fetch_range(gpu_stages *st, const tn_operand *x, double *low, double *high) {
    const tn_dtype dtype = number_dtype(x->dtype);
    const gpu_memory range = take_scratch(st, 2 * sizeof(double));
    gpu_reduce(st, &(reduction){fold_rule_of(FOLD_RANGE, x->dtype, dtype), x, UINT32_MAX,
                                .results = memory_after(range, (int64_t)bytes_of(dtype)),
                                .second_results = range});
    union {
        float singles[2];
        double doubles[2];
    } ends;
    if (!gpu_fetch(st, &ends, range, 2 * bytes_of(dtype))) return;
    *low = dtype == TN_F64 ? ends.doubles[0] : ends.singles[0];
    *high = dtype == TN_F64 ? ends.doubles[1] : ends.singles[1];
    const double margin = *low == *high;
    *low -= margin;
    *high += margin;
    if (!isfinite(dtype == TN_F64 ? *high - *low : (float)*high - (float)*low))
        tn_fail(st->job->scope, TN_ERROR_ARGUMENT, "the range of the elements is not finite");
}

static void histc(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0];
    const tn_operand counts = take_operand(st, TN_I64, job->outputs[0]->shape);
    double low = tn_job_float(job, "min"), high = tn_job_float(job, "max");
    if (low == high && count_of(x) > 0) fetch_range(st, x, &low, &high);
    count_into(st, &counts,
               (histogram_arguments){.low = number_bits(x->dtype, low),
                                     .high = number_bits(x->dtype, high)});
    stage_copy(st, job->outputs[0], &counts);
}
STAGED_CALLBACKS(histc)

static void add_weights(gpu_stages *st, const tn_operand *sums, const tn_operand *weights) {
    indexing ix = indexing_of(weights, sums, false);
    add_index(&ix, st->job->inputs[0], 0);
    append_indexed_dim(&ix, count_of(weights), 1, 0, 1);
    stage_zeros(st, memory_of(sums), count_of(sums) * (int64_t)bytes_of(sums->dtype));
    stage_combining_scatter(st, &ix, OP_ADD);
}

static void bincount(gpu_stages *st) {
    tn_job *job = st->job;
    const tn_operand *x = job->inputs[0], *weights = optional_input(job, 1);
    int64_t last = -1;
    const bool has_elements = count_of(x) > 0 && fetch_largest_count(st, x, &last);
    if (st->is_rehearsal && weights) {
        /* No number of bins takes more scratch than this. */
        const tn_operand most =
            dense_operand(memory_of(NULL), weights->dtype, TN_DIMS(INT64_C(1) << 40));
        add_weights(st, &most, weights);
    }
    if (has_elements && (last < 0 || last == INT64_MAX))
        tn_fail(job->scope, TN_ERROR_ARGUMENT, "there is no bin %" PRId64, last);
    if (st->is_rehearsal || tn_scope_status(job->scope) != TN_OK ||
        tn_job_allocate(job, 0, TN_DIMS(max(last + 1, tn_job_int(job, "minlength")))) != TN_OK)
        return;
    if (weights)
        add_weights(st, job->outputs[0], weights);
    else
        count_into(st, job->outputs[0], (histogram_arguments){0});
}
STAGED_CALLBACKS(bincount)
