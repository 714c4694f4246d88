/* The samples of docs/autograd.md. */
#include <tenon/plugin.h>

#include "tests/docs/sample.h"
#include "your_own_gradients.functions"

void autograd(tn_scope *s) {
#include "autograd.sample"
    EXPECT(HOLDS(s, tn_grad(s, b), 2));
}

void higher_derivatives(tn_scope *s) {
    tn_tensor *x = tn_require_grad(s, tn_scalar(s, 2, TN_F32)), *y = tn_pow(s, x, tn_int(s, 4));
#include "higher_derivatives.sample"
    EXPECT(HOLDS(s, slope, 32) && HOLDS(s, curvature, 48));
}

/* It gives the product no gradient of its own, so any that arrives is the sample's. */
static tn_status multiply(tn_scope *s, const tn_job *job, tn_tensor *const *in, tn_tensor **out) {
    (void)job;
    out[0] = tn_mul(s, tn_detach(s, in[0]), tn_detach(s, in[1]));
    return tn_scope_status(s);
}

void your_own_gradients(tn_scope *s) {
    static const tn_op_def times = {.size = sizeof times,
                                    .name = "docs.times",
                                    .inputs = "a b",
                                    .flags = TN_OP_ELEMENTWISE,
                                    .dtypes = TN_DTYPES_FLOAT,
                                    .decompose = multiply,
                                    .gradient = differentiate,
                                    .saves = "a:b b:a",
                                    .gradient_name = "TimesBackward"};
    static const tn_op_def *const ops[] = {&times, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, .name = "docs", .version = "1", .ops = ops};
    tn_plugin_register(s, &plugin);
    tn_tensor *a = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 2, 3));
    tn_tensor *b = tn_require_grad(s, tn_scalar(s, 5, TN_F32));
    tn_tensor *y = tn_apply(s, "docs.times", (tn_tensor *[]){a, b}, 2, NULL, 0);
    EXPECT(y && strcmp(tn_grad_fn_name(y), "TimesBackward") == 0);
    tn_backward(s, tn_sum(s, y, TN_DIMS(), false));
    EXPECT(HOLDS(s, tn_grad(s, a), 5, 5) && HOLDS(s, tn_grad(s, b), 5));
}
