/* The optimisers of the training domain: Adagrad, Adam and Momentum. */
#include "plugins/onnx/node.h"

enum { RATE, STEP, LISTS };

/* The inputs are the rate, the step's number, and then lists of equal length: the parameters, their
 * gradients and each state. The outputs are the lists of new parameters and states. */
typedef struct optimizer {
    int state_count;

    /* Replaces the states, and gives the new parameter. */
    tn_tensor *(*update)(const onnx_node *n, tn_tensor *x, tn_tensor *gradient, tn_tensor **states);
} optimizer;

static tn_tensor *times(tn_scope *s, tn_tensor *x, double factor) {
    return tn_mul(s, x, tn_float(s, factor));
}

static tn_tensor *step_of(const onnx_node *n) {
    return cast_to(n->s, onnx_scalar_input(n, STEP), tn_dtype_of(n->inputs[RATE]));
}

/* `later` from the second step on, and 1 in the first. */
static tn_tensor *after_first(const onnx_node *n, tn_tensor *later) {
    tn_scope *s = n->s;
    return tn_where(s, tn_gt(s, step_of(n), tn_int(s, 0)), later, tn_float(s, 1));
}

/* x - rate * factor * direction / (sqrt(squares) + epsilon) */
static tn_tensor *adaptive_step(const onnx_node *n, tn_tensor *x, tn_tensor *factor,
                                tn_tensor *direction, tn_tensor *squares) {
    tn_scope *s = n->s;
    tn_tensor *rate = tn_mul(s, onnx_scalar_input(n, RATE), factor);
    tn_tensor *size = tn_add(s, tn_sqrt(s, squares), tn_float(s, onnx_float(n, "epsilon", 1e-6f)));
    return tn_sub(s, x, tn_div(s, tn_mul(s, rate, direction), size));
}

static tn_tensor *adagrad(const onnx_node *n, tn_tensor *x, tn_tensor *g, tn_tensor **states) {
    tn_scope *s = n->s;
    tn_tensor *decay = times(s, step_of(n), onnx_float(n, "decay_factor", 0));
    states[0] = tn_add(s, states[0], tn_square(s, g));
    return adaptive_step(n, x, tn_reciprocal(s, tn_add(s, decay, tn_int(s, 1))), g, states[0]);
}

static tn_tensor *adam(const onnx_node *n, tn_tensor *x, tn_tensor *g, tn_tensor **states) {
    tn_scope *s = n->s;
    const double decays[] = {onnx_float(n, "alpha", 0.9f), onnx_float(n, "beta", 0.999f)};
    tn_tensor *corrections[2];
    for (int i = 0; i < 2; i++) {
        tn_tensor *sample = i ? tn_square(s, g) : g;
        states[i] = tn_add(s, times(s, states[i], decays[i]), times(s, sample, 1 - decays[i]));
        corrections[i] = tn_sub(s, tn_int(s, 1), tn_pow(s, tn_float(s, decays[i]), step_of(n)));
    }
    tn_tensor *factor = after_first(n, tn_div(s, tn_sqrt(s, corrections[1]), corrections[0]));
    return times(s, adaptive_step(n, x, factor, states[0], states[1]),
                 1 - onnx_float(n, "norm_coefficient_post", 0));
}

static tn_tensor *momentum(const onnx_node *n, tn_tensor *x, tn_tensor *g, tn_tensor **states) {
    tn_scope *s = n->s;
    onnx_require(n, "alpha");
    onnx_require(n, "beta");
    double alpha = onnx_float(n, "alpha", 0);
    tn_tensor *beta = after_first(n, tn_scalar(s, onnx_float(n, "beta", 0), tn_dtype_of(g)));
    tn_tensor *direction = states[0] = tn_add(s, times(s, states[0], alpha), tn_mul(s, beta, g));
    if (onnx_choice(n, "mode", "standard nesterov"))
        direction = tn_add(s, g, times(s, direction, alpha));
    return tn_sub(s, x, tn_mul(s, onnx_scalar_input(n, RATE), direction));
}

static void optimize(onnx_node *n) {
    const optimizer *o = n->data;
    tn_scope *s = n->s;
    int count = n->output_count / (1 + o->state_count);
    if (n->output_count % (1 + o->state_count) || n->input_count != LISTS + count + n->output_count)
        tn_fail(s, TN_ERROR_FORMAT, "%d inputs do not suit %d outputs", n->input_count,
                n->output_count);
    for (int i = 0; i < count && !onnx_failed(n); i++) {
        tn_tensor *const *in = n->inputs + LISTS + i, *x = in[0], *states[2];
        for (int k = 0; k < o->state_count; k++) states[k] = in[(2 + k) * count];
        tn_tensor *g = tn_add(s, times(s, x, onnx_float(n, "norm_coefficient", 0)), in[count]);
        n->outputs[i] = cast_to(s, o->update(n, x, g, states), tn_dtype_of(x));
        for (int k = 0; k < o->state_count; k++)
            n->outputs[(1 + k) * count + i] = cast_to(s, states[k], tn_dtype_of(x));
    }
}

#define TRAINING "ai.onnx.preview.training."

const onnx_translator onnx_optimizers_translators[] = {
    {TRAINING "Adagrad", optimize, 5, ONNX_ANY_COUNT, "decay_factor epsilon norm_coefficient",
     &(const optimizer){1, adagrad}},
    {TRAINING "Adam", optimize, 6, ONNX_ANY_COUNT,
     "alpha beta epsilon norm_coefficient norm_coefficient_post", &(const optimizer){2, adam}},
    {TRAINING "Momentum", optimize, 5, ONNX_ANY_COUNT, "alpha beta mode norm_coefficient",
     &(const optimizer){1, momentum}},
    {0},
};
