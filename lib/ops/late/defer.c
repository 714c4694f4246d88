/* Recording a late-bound node, and what it promises of its outputs. lib/passes/bind.c binds it. */
#include <string.h>
#include <tenon/late.h>

#include "lib/ops/late/late.h"

/* The promises are a list of integers, [outputs, PROMISE_LENGTH]. */
enum { DTYPE, RANK, SIZES, PROMISE_LENGTH = SIZES + TN_MAX_RANK };

static const tn_attr no_promises = TN_PROMISES_ATTR;

bool tn_is_recording(const tn_scope *s) { return s && s->recorder; }

static tn_attr encode_promises(tn_scope *s, const tn_promise *promises, int count, int outputs) {
    int64_t *list = tn_scope_alloc(s, (size_t)outputs + 1, PROMISE_LENGTH * sizeof *list);
    for (int i = 0; list && i < outputs; i++) {
        const tn_promise *promise = &promises[i < count ? i : count - 1];
        int64_t *entry = list + i * PROMISE_LENGTH;
        entry[DTYPE] = promise->dtype;
        entry[RANK] = promise->shape.rank;
        for (int dim = 0; dim < promise->shape.rank && dim < TN_MAX_RANK; dim++)
            entry[SIZES + dim] = promise->shape.size[dim];
    }
    return tn_attr_ints(no_promises.name, list, outputs * PROMISE_LENGTH);
}

tn_status tn_job_describe_promises(tn_job *job) {
    const tn_attr *list = tn_job_attr(job, no_promises.name);
    if (!list || list->kind != TN_ATTR_INTS ||
        list->count != (int64_t)job->output_count * PROMISE_LENGTH)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "results must describe each output");
    for (int i = 0; i < job->output_count; i++) {
        const int64_t *entry = list->as.ints + i * PROMISE_LENGTH;
        if (entry[RANK] < TN_SEQUENCE_RANK || entry[RANK] > TN_MAX_RANK)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "results has an impossible rank");
        int rank = entry[RANK] < 0 ? TN_UNKNOWN : (int)entry[RANK];
        job->outputs[i]->dtype = (tn_dtype)entry[DTYPE];
        job->outputs[i]->shape = tn_dims_of(rank, entry + SIZES);
        if (entry[RANK] == TN_SEQUENCE_RANK) job->outputs[i]->flags |= TN_OPERAND_SEQUENCE;
    }
    if (job->output_count) job->dtype = job->outputs[0]->dtype;
    return TN_OK;
}

static bool may_defer(tn_scope *s, const tn_op *op, const tn_attr *attrs, int attr_count,
                      const tn_promise *promises, int promise_count, int output_count) {
    if (!scope_needs(s, op, "defer", "the operator")) return false;
    if (!op_is_late_bound(op))
        tn_fail(s, TN_ERROR_ARGUMENT, "defer: %s lacks TN_OP_EVALUATED or TN_OP_LATE_BOUND",
                op->def.name);
    else if (attr_count < 0 || (attr_count && !attrs) || output_count < 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "defer: a list is NULL or of negative length");
    else if (!promises || promise_count < 1)
        tn_fail(s, TN_ERROR_ARGUMENT, "defer: expected at least one promise");
    else if (output_count > INT32_MAX / PROMISE_LENGTH)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the node has too many outputs");
    else if (!s->recorder)
        tn_fail(s, TN_ERROR_SHAPE, "it cannot use these inputs");
    return s->status == TN_OK;
}

tn_status tn_defer(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                   const tn_attr *attrs, int attr_count, const tn_promise *promises,
                   int promise_count, tn_tensor **outputs, int output_count) {
    tn_attr *all = NULL;
    if (may_defer(s, op, attrs, attr_count, promises, promise_count, output_count))
        all = tn_scope_alloc(s, (size_t)attr_count + 1, sizeof *all);
    if (all) {
        if (attr_count) memcpy(all, attrs, (size_t)attr_count * sizeof *all);
        all[attr_count++] = encode_promises(s, promises, promise_count, output_count);
    }
    /* In a failed scope this only clears the outputs. */
    return tn_call(s, op, inputs, input_count, all, attr_count, outputs, output_count);
}
