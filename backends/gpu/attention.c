/* Scaled dot-product attention, for heads that fit in local memory. Wider ones are decomposed. */
#include "backends/gpu/attention.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, KEEP };

enum {
    FEW_ROWS = 64,
    MANY_KEYS = 2048,
    MIN_KEYS_TO_SPLIT = 384, /* below this, merging costs more than it saves */
    MIN_KEYS_PER_SPLIT = 128,
    MAX_SPLITS = 64,
    STEPS_PER_SURVEY = 8 /* on each compute unit, in the time that a survey takes */
};

/* A few queries against a long cache would leave most of the device idle. */
static void split_keys(attention *x, int64_t groups, int units) {
    attention_arguments *a = &x->arguments;
    if (a->keys < (a->rows <= FEW_ROWS ? MIN_KEYS_TO_SPLIT : MANY_KEYS) || groups >= units) return;
    const int64_t wanted = min(divide_up(2 * (int64_t)units, groups), MAX_SPLITS);
    const int64_t each = divide_up(a->keys, wanted * MIN_KEYS_PER_SPLIT) * MIN_KEYS_PER_SPLIT;
    a->keys_per_split = (int32_t)each;
    a->splits = divisor_of(divide_up(a->keys, each));
    a->flags_at = (int64_t)a->batches.size * a->rows * a->splits.size *
                  (a->operands[ATTENTION_OUTPUT].columns + 2);
}

/* Causality hides about half of the keys, but skipping them takes a launch that looks for NaNs. */
static void plan_survey(attention *x, int64_t groups, int units) {
    attention_arguments *a = &x->arguments;
    const int64_t flags = divide_up(a->keys, ATTENTION_SURVEY_KEYS);
    const int64_t seen = (a->rows + x->tiling.rows) / 2 / a->heads.size;
    const int64_t skipped = groups * ((a->keys - seen) / x->tiling.step);
    if (a->is_causal && skipped >= (int64_t)STEPS_PER_SURVEY * units &&
        flags * a->batches.size <= INT32_MAX)
        a->flag_count = (int32_t)flags;
}

static bool plan_attention(const tn_job *job, attention *x) {
    *x = (attention){.operands = {job->outputs[0]}};
    attention_arguments *a = &x->arguments;
    const int last = size_from_end(job->inputs[VALUE], 2) ? KEEP : VALUE; /* no keys, no masks */
    for (int i = QUERY; i <= last; i++) x->operands[ATTENTION_QUERY + i] = optional_input(job, i);
    a->has_keep = x->operands[ATTENTION_KEEP] != NULL;
    if (!attention_describe(job, x, size_from_end(job->outputs[0], 2), true) ||
        !attention_choose_tiling(job, x, 1))
        return false;

    const bool is_spelt_out = job->input_count > KEEP;
    if (tn_job_int(job, "hidden_to_zero"))
        a->nan_rule = ATTENTION_ZEROS_IF_ALL_MASKED;
    else if (is_spelt_out && a->keys)
        a->nan_rule =
            tn_job_int(job, "nan_to_zero") ? ATTENTION_NAN_WEIGHTS_ARE_ZERO : ATTENTION_NAN_STAYS;
    if (job->dtype != TN_F16)
        a->headroom = (uint32_t)number_bits(TN_F32, ceil(log2((double)a->keys + 1)));
    const int units = gpu_traits_of(job->device)->compute_units;
    const int64_t groups = a->batches.size * divide_up(a->rows, x->tiling.rows);
    split_keys(x, groups, units);
    plan_survey(x, groups, units);
    return true;
}

/* Nearly every model puts the heads side by side next. */
tn_status reshape_attention(tn_job *job) {
    attention x;
    const attention_arguments *a = &x.arguments;
    attention_order_output(job, 0, job->inputs[QUERY], true);
    if (!plan_attention(job, &x)) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)(a->flags_at + (int64_t)a->flag_count * a->batches.size) * 4;
    return TN_OK;
}

/* A launch on the same buffers, of a kernel that has no tiles. */
static void run_beside(const tn_job *job, const attention *x, gpu_work tiled, gpu_program program,
                       int64_t groups, gpu_define define) {
    gpu_work work = {program, tiled.variant, groups, .defines = {define}};
    memcpy(work.buffers, tiled.buffers, sizeof work.buffers);
    gpu_run(job, &work, &x->arguments, sizeof x->arguments);
}

tn_status run_attention(tn_job *job) {
    attention x;
    const attention_arguments *a = &x.arguments;
    plan_attention(job, &x);
    gpu_work work = attention_work(job, &x, false, a->rows);
    work.defines[ATTENTION_DEFINES] = (gpu_define){"SPLIT", a->splits.size > 1};
    run_beside(job, &x, work, PROGRAM_ATTENTION_SURVEY, (int64_t)a->flag_count * a->batches.size,
               (gpu_define){"WIDTH", x.tiling.on_tensor_cores ? 8 : 4});
    gpu_run(job, &work, a, sizeof *a);
    if (a->splits.size > 1)
        run_beside(job, &x, work, PROGRAM_ATTENTION_MERGE,
                   divide_up(count_of(job->outputs[0]), GROUP_SIZE),
                   (gpu_define){"MASKED", x.is_masked});
    return tn_scope_status(job->scope);
}
