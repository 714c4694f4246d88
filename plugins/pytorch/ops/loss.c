/* The losses. */
#include "plugins/pytorch/ops/ops.h"

static const char *reduction_of(aten_call *c) {
    static const char *const names[] = {"none", "mean", "sum"};
    uint64_t number = (uint64_t)arg_int(c, "reduction");
    if (number < 3) return names[number];
    tn_fail(c->s, TN_ERROR_ARGUMENT, "'reduction' is none of PyTorch's");
    return names[0];
}

static tn_tensor *reduced(aten_call *c, tn_tensor *losses) {
    char kind = *reduction_of(c);
    return kind == 'n' ? losses : (kind == 'm' ? tn_mean : tn_sum)(c->s, losses, TN_DIMS(), false);
}

static tn_tensor *nll_of(aten_call *c, tn_tensor *x, tn_tensor *weight, const char *reduction) {
    return tn_nll_loss(c->s, x, arg_tensor(c, "target"), weight, arg_int(c, "ignore_index"),
                       reduction);
}

static tn_tensor *nll_loss(aten_call *c) {
    return nll_of(c, c->x, arg_tensor(c, "weight"), reduction_of(c));
}

static tn_tensor *total_weight(aten_call *c) {
    return nll_of(c, filled_as(c->s, -1, c->x), arg_tensor(c, "weight"), "sum");
}

static tn_tensor *nll_loss_forward(aten_call *c) {
    return aten_results(c, INPUTS(nll_loss(c), total_weight(c)));
}

static tn_tensor *cross_entropy(aten_call *c) {
    tn_scope *s = c->s;
    int rank = tn_ndim(c->x), dim = rank > 1;
    double smoothing = arg_real(c, "label_smoothing");
    tn_tensor *target = arg_tensor(c, "target"), *weight = arg_tensor(c, "weight");
    tn_tensor *logarithms = tn_log_softmax(s, c->x, dim);
    bool has_classes = !tn_dtype_in(tn_dtype_of(target), TN_DTYPES_FLOAT);
    if (has_classes && smoothing == 0) return nll_of(c, logarithms, weight, reduction_of(c));

    tn_tensor *costs = tn_neg(s, logarithms);
    if (weight != TN_NONE) costs = tn_mul(s, costs, along(s, weight, dim, rank));
    tn_tensor *even = tn_mul(s, tn_mean(s, costs, TN_DIMS(dim), false), tn_float(s, smoothing));
    tn_tensor *losses = has_classes ? nll_of(c, logarithms, weight, "none")
                                    : tn_sum(s, tn_mul(s, costs, target), TN_DIMS(dim), false);
    if (has_classes)
        even = tn_where(s, tn_eq(s, target, arg_tensor(c, "ignore_index")), tn_int(s, 0), even);
    losses = tn_add(s, tn_mul(s, losses, tn_float(s, 1 - smoothing)), even);
    if (!has_classes || *reduction_of(c) != 'm') return reduced(c, losses);
    return tn_div(s, tn_sum(s, losses, TN_DIMS(), false), total_weight(c));
}

static tn_tensor *error_of(aten_call *c) { return tn_sub(c->s, c->x, arg_tensor(c, "target")); }

static tn_tensor *of_error(aten_call *c) { return reduced(c, c->op->unary(c->s, error_of(c))); }

/* Huber's, which the smooth L1 loss divides by its threshold. */
static tn_tensor *huber_loss(aten_call *c) {
    tn_scope *s = c->s;
    bool is_smooth_l1 = has_arg(c, "beta");
    double delta = arg_real(c, is_smooth_l1 ? "beta" : "delta");
    tn_tensor *size = tn_abs(s, error_of(c));
    if (delta == 0) return reduced(c, size);
    tn_tensor *near = tn_minimum(s, size, tn_float(s, delta));
    tn_tensor *losses = tn_mul(s, near, tn_sub(s, size, tn_mul(s, near, tn_float(s, 0.5))));
    return reduced(c, is_smooth_l1 ? tn_div(s, losses, tn_float(s, delta)) : losses);
}

static tn_tensor *binary_cross_entropy(aten_call *c) {
    return tn_binary_cross_entropy(c->s, c->x, arg_tensor(c, "target"), arg_tensor(c, "weight"),
                                   reduction_of(c));
}

static tn_tensor *with_logits(aten_call *c) {
    return tn_binary_cross_entropy_with_logits(c->s, c->x, arg_tensor(c, "target"),
                                               arg_tensor(c, "weight"), arg_tensor(c, "pos_weight"),
                                               reduction_of(c));
}

static tn_tensor *kl_div(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *target = arg_tensor(c, "target");
    if (arg_flag(c, "log_target"))
        return reduced(c, tn_mul(s, tn_exp(s, target), tn_sub(s, target, c->x)));
    tn_tensor *safe = tn_where(s, tn_eq(s, target, tn_int(s, 0)), tn_int(s, 1), target);
    return reduced(c, tn_mul(s, target, tn_sub(s, tn_log(s, safe), c->x)));
}

#define CLASSES "self target weight? reduction:i=1 ignore_index:i=-100"
#define PAIR "self target reduction:i=1"

const aten_op aten_loss_ops[] = {
    OP("nll_loss nll_loss2d nll_loss_nd", CLASSES, nll_loss),
    OP("nll_loss_forward nll_loss2d_forward", CLASSES, nll_loss_forward),
    OP("cross_entropy_loss", CLASSES " label_smoothing:n=0", cross_entropy),
    OP("mse_loss", PAIR, of_error, .unary = tn_square),
    OP("l1_loss", PAIR, of_error, .unary = tn_abs),
    OP("huber_loss", PAIR " delta:n=1", huber_loss),
    OP("smooth_l1_loss", PAIR " beta:n=1", huber_loss),
    OP("kl_div", PAIR " log_target:b=0", kl_div),
    OP("binary_cross_entropy", "self target weight? reduction:i=1", binary_cross_entropy),
    OP("binary_cross_entropy_with_logits", "self target weight? pos_weight? reduction:i=1",
       with_logits),
    END_OF_OPS};
