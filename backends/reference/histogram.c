/* bincount. */
#include <inttypes.h>

#include "backends/reference/reals.h"

static tn_status run_bincount(tn_job *job) {
    const tn_operand *x = job->inputs[0], *weights = job->inputs[1];
    const int64_t count = x->shape.size[0];
    int64_t length = tn_job_int(job, "minlength");
    for (int64_t i = 0; i < count && goes_on(job, i); i++) {
        const int64_t bin = load_integer(x, i);
        if (bin < 0 || bin == INT64_MAX)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "there is no bin %" PRId64, bin);
        if (bin >= length) length = bin + 1;
    }
    if (tn_job_cancelled(job) || tn_job_allocate(job, 0, TN_DIMS(length)) != TN_OK)
        return tn_scope_status(job->scope);
    const uint64_t mark = tn_mark(job->scope);
    double *sums = new_reals(job, length);
    for (int64_t i = 0; sums && i < count && goes_on(job, i); i++)
        sums[load_integer(x, i)] += tn_operand_present(weights) ? load_real(weights, i) : 1;
    for (int64_t bin = 0; sums && bin < length; bin++) store_real(job->outputs[0], bin, sums[bin]);
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

const tn_kernel *const histogram_kernels[] = {
    KERNEL(.op = "bincount", .dtypes = TN_DTYPES_INTEGER, .attributes = "minlength",
           .run = run_bincount),
    NULL,
};
