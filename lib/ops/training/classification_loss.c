/* The losses of classifiers: negative log-likelihood and cross-entropy. */
#include "lib/ops/gradient.h"

#include <string.h>

static void check_loss_arguments(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight) {
    int rank = check_rank(s, "nll_loss", x, 1, TN_MAX_RANK, "an input [N, C, ...] or [C]");
    if (check_rank(s, "nll_loss", target, 0, TN_MAX_RANK, "a target") < 0) return;
    tn_dims shape = tn_shape(x), given = tn_shape(target), weights = tn_shape(weight);
    bool fits = given.rank == rank - 1;
    for (int d = 0; fits && d < given.rank; d++)
        fits = !rule_sizes_differ(given.size[d], shape.size[d ? d + 1 : 0]);
    if (!fits)
        tn_fail(s, TN_ERROR_SHAPE,
                "nll_loss: the target %s is not the input %s without its classes",
                tn_dims_text(&given).text, tn_dims_text(&shape).text);
    if (weight != TN_NONE &&
        (weights.rank != 1 || rule_sizes_differ(weights.size[0], shape.size[rank > 1])))
        tn_fail(s, TN_ERROR_SHAPE, "nll_loss: the weight %s is not one for each class of %s",
                tn_dims_text(&weights).text, tn_dims_text(&shape).text);
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) ||
        !tn_dtype_in(tn_dtype_of(target), TN_DTYPES_INTEGER))
        tn_fail(s, TN_ERROR_DTYPE, "nll_loss: takes floats and integer classes, not %s and %s",
                tn_dtype_name(tn_dtype_of(x)), tn_dtype_name(tn_dtype_of(target)));
}

tn_tensor *tn_nll_loss(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight,
                       int64_t ignore_index, const char *reduction) {
    check_loss_arguments(s, x, target, weight);
    bool is_mean = !reduction || strcmp(reduction, "mean") == 0;
    bool is_summed = is_mean || strcmp(reduction, "sum") == 0;
    if (!is_summed && strcmp(reduction, "none") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "nll_loss: reduction is \"%s\"; expected mean, sum or none",
                reduction);
    uint64_t mark = tn_mark(s);
    int dim = tn_ndim(x) > 1;
    target = tn_to(s, target, TN_I64, NULL);
    tn_tensor *counted = tn_ne(s, target, tn_int(s, ignore_index)), *zero = tn_int(s, 0);
    tn_tensor *classes = tn_where(s, counted, target, zero);
    tn_tensor *loss = tn_gather(s, x, dim, tn_unsqueeze(s, classes, dim));
    loss = tn_neg(s, compose_widen(s, tn_squeeze(s, loss, TN_DIMS(dim))));
    tn_tensor *weights = tn_to(s, counted, tn_dtype_of(loss), NULL);
    if (weight != TN_NONE)
        weights = tn_where(s, counted,
                           compose_index_select(s, compose_widen(s, weight), 0, classes), zero);
    loss = tn_where(s, counted, tn_mul(s, loss, weights), zero);
    if (is_summed) loss = tn_sum(s, loss, TN_DIMS(), false);
    if (is_mean) loss = tn_div(s, loss, tn_sum(s, weights, TN_DIMS(), false));
    const char *name = tn_ndim(x) <= 2                ? "NllLossBackward0"
                       : is_summed || tn_ndim(x) == 4 ? "NllLoss2DBackward0"
                                                      : "ViewBackward0";
    return tn_drop_since(s, mark,
                         with_gradient_name(s, tn_to(s, loss, tn_dtype_of(x), NULL), name));
}

tn_tensor *tn_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight,
                            int64_t ignore_index, const char *reduction) {
    uint64_t mark = tn_mark(s);
    tn_tensor *logarithms = tn_log_softmax(s, x, tn_ndim(x) == 1 ? 0 : 1);
    return tn_drop_since(s, mark,
                         tn_nll_loss(s, logarithms, target, weight, ignore_index, reduction));
}
