/* Elementwise operators whose decomposition is a formula. */
#include "lib/ops/elementwise/formula.h"

#include <string.h>

tn_status formula_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    const formula *f = job->data;
    tn_tensor *x = compose_widen(s, inputs[0]);
    tn_tensor *result = f->unary    ? f->unary(s, x)
                        : f->binary ? f->binary(s, x, compose_widen(s, inputs[1]))
                                    : f->with_attributes(s, job, x);
    return compose_finish(s, job, result, outputs);
}

tn_status formula_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const formula *f = job->data;
    bool of_input = strcmp(tn_op_definition(job->op)->saves, "input") == 0;
    tn_tensor *saved = compose_widen(s, of_input ? d->inputs[0] : d->outputs[0]);
    tn_tensor *derivative =
        f->derivative ? f->derivative(s, saved) : f->derivative_with_attributes(s, job, saved);
    return give_gradient(s, d, tn_mul(s, compose_widen(s, d->output_gradients[0]), derivative));
}
