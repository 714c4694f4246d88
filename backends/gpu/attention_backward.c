/* The gradients of attention: one launch for the query's, and one for the key's and the value's. */
#include "backends/gpu/attention.h"

enum { QUERY, KEY, VALUE, MASK, RESULT, GRADIENT };
enum { OF_QUERY, OF_KEY, OF_VALUE };
enum { STATISTICS_WORDS = 4 };

static bool plan_pass(const tn_job *job, bool by_keys, attention *x) {
    *x = (attention){
        .operands = {[ATTENTION_OUTPUT] = job->outputs[by_keys ? OF_KEY : OF_QUERY],
                     [ATTENTION_QUERY] = job->inputs[QUERY],
                     [ATTENTION_KEY] = job->inputs[KEY],
                     [ATTENTION_VALUE] = job->inputs[VALUE],
                     [ATTENTION_MASK] = optional_input(job, MASK),
                     [ATTENTION_RESULT] = by_keys ? job->outputs[OF_VALUE] : job->inputs[RESULT],
                     [ATTENTION_GRADIENT] = job->inputs[GRADIENT]}};
    attention_arguments *a = &x->arguments;
    if (!attention_describe(job, x, size_from_end(job->inputs[QUERY], 2), false) || !a->rows ||
        !a->keys || !attention_choose_tiling(job, x, 2))
        return false;
    a->flags_at = (int64_t)a->batches.size * a->rows * STATISTICS_WORDS;
    a->flag_count = a->is_causal ? (int32_t)divide_up(a->rows, x->tiling.rows) : 0;
    return true;
}

/* OpenCL compiles slowly and computes in f32 anyway, so there the core widens halves. */
bool accepts_attention_backward(const tn_job *job) {
    return job->dtype == TN_F32 || gpu_traits_of(job->device)->capability;
}

tn_status reshape_attention_backward(tn_job *job) {
    attention x;
    const attention_arguments *a = &x.arguments;
    for (int i = OF_QUERY; i <= OF_VALUE; i++)
        attention_order_output(job, i, job->inputs[QUERY + i], false);
    if (!plan_pass(job, true, &x) || !plan_pass(job, false, &x)) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)(a->flags_at + (int64_t)a->flag_count * a->batches.size + 1) * 4;
    return TN_OK;
}

tn_status run_attention_backward(tn_job *job) {
    for (int by_keys = 0; by_keys <= 1; by_keys++) {
        attention x;
        plan_pass(job, by_keys, &x);
        gpu_work work =
            attention_work(job, &x, true, by_keys ? x.arguments.keys : x.arguments.rows);
        work.defines[ATTENTION_DEFINES] = (gpu_define){"BY_KEYS", by_keys};
        gpu_run(job, &work, &x.arguments, sizeof x.arguments);
    }
    return tn_scope_status(job->scope);
}
