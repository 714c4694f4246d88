/* The gradients that are operators of Core ATen. Each is tenon's gradient of the forward call. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

static tn_tensor *as_leaf(tn_scope *s, tn_tensor *t) {
    return tn_require_grad(s, tn_clone(s, tn_detach(s, t)));
}

static void set_argument(aten_call *c, const char *name, tn_tensor *t) {
    for (int i = 0; i < c->parameter_count; i++)
        if (strcmp(c->parameters[i].name, name) == 0) c->parameters[i].value.tensor = t;
}

/* The gradients by the input and by the arguments `weight` and `bias`, as far as they are given.
 * The forward translator finds its arguments among this call's, by their names. */
static void differentiate(aten_call *c, const char *forward_name, tn_tensor **gradients) {
    static const char *const names[] = {"input", "weight", "bias"};
    tn_scope *s = c->s;
    aten_parameter parameters[ATEN_MAX_PARAMETERS];
    aten_call forward = *c;
    forward.parameters = memcpy(parameters, c->parameters, c->parameter_count * sizeof *parameters);
    forward.op = c->importer->table ? aten_op_named(c->importer->table, forward_name) : NULL;
    tn_tensor *leaves[3];
    int count = 0;
    bool was_enabled = tn_scope_grad_enabled(s);
    if (!forward.op) tn_fail(s, TN_ERROR_UNSUPPORTED, "its arguments must be constants");
    if (tn_scope_set_grad_enabled(s, true) != TN_OK) return;
    for (int i = 0; i < 3; i++) {
        if (!has_arg(c, names[i])) continue;
        leaves[count] = as_leaf(s, arg_tensor(c, names[i]));
        set_argument(&forward, names[i], leaves[count++]);
    }
    forward.x = leaves[0];
    tn_tensor *y = forward.op->translate(&forward), *found[3] = {NULL};
    tn_gradients(s, y, leaves, count,
                 &(tn_backward_options){sizeof(tn_backward_options), .seed = c->x}, found);
    tn_scope_set_grad_enabled(s, was_enabled);
    for (int i = 0, next = 0; i < 3; i++)
        gradients[i] = has_arg(c, names[i]) ? found[next++] : TN_NONE;
}

static tn_tensor *masked_results(aten_call *c, tn_tensor **gradients) {
    tn_dims mask = arg_dims(c, "output_mask");
    for (int i = 0; i < 3; i++)
        if (!mask.size[i]) gradients[i] = TN_NONE;
    return aten_results(c, gradients, 3);
}

static tn_tensor *channel_sums(tn_scope *s, tn_tensor *x) {
    tn_dims dims = dims_between(1, tn_ndim(x));
    dims.size[0] = 0;
    return tn_sum(s, x, dims, false);
}

static tn_tensor *convolution_backward(aten_call *c) {
    tn_tensor *gradients[3] = {NULL};
    differentiate(c, "convolution", gradients);
    gradients[2] = channel_sums(c->s, c->x);
    return masked_results(c, gradients);
}

static tn_tensor *avg_pool_backward(aten_call *c) {
    tn_tensor *gradients[3] = {NULL};
    differentiate(c, "avg_pool2d", gradients);
    return gradients[0];
}

static tn_tensor *adaptive_avg_pool_backward(aten_call *c) {
    aten_value *sizes = aten_new(c->importer, ATEN_LIST);
    for (int dim = -2; dim < 0; dim++)
        aten_append(c->importer, sizes, aten_number(c->importer, size_of(c->s, c->x, dim)));
    c->parameters[2].value = *sizes;
    tn_tensor *gradients[3] = {NULL};
    differentiate(c, "adaptive_avg_pool2d", gradients);
    return gradients[0];
}

static tn_tensor *max_pool_backward(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *input = arg_tensor(c, "input");
    tn_tensor *zeros = tn_flatten(s, filled_as(s, 0, input), -2, -1);
    tn_tensor *places = tn_flatten(s, arg_tensor(c, "indices"), -2, -1);
    return reshape_as(s, tn_scatter_add(s, zeros, -1, places, tn_flatten(s, c->x, -2, -1)), input);
}

static tn_tensor *embedding_backward(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *indices = tn_flatten(s, arg_tensor(c, "indices"), 0, -1);
    tn_tensor *rows = as_matrix(s, c->x, -1), *count = arg_size(c, "num_weights", 0);
    tn_tensor *zero = tn_scalar(s, 0, tn_dtype_of(rows)), *one = tn_int(s, 1);
    tn_tensor *is_padding = tn_unsqueeze(s, tn_eq(s, indices, arg_tensor(c, "padding_idx")), 1);
    tn_tensor *y = APPLY(s, "expand", zero, VECTOR(s, count, size_of(s, rows, 1)));
    y = tn_index_add(s, y, 0, indices, tn_where(s, is_padding, zero, rows), 1);
    if (!arg_flag(c, "scale_grad_by_freq")) return y;
    tn_tensor *uses =
        tn_scatter_add(s, APPLY(s, "expand", zero, VECTOR(s, count)), 0, indices, one);
    return tn_div(s, y, tn_unsqueeze(s, tn_maximum(s, uses, one), 1));
}

/* The norms are given their statistics and not eps, so their gradient is written out. All of these
 * have one shape or broadcast to it; *normalized gets (x - mean) * rstd. */
static tn_tensor *norm_gradient(tn_scope *s, tn_tensor *g, tn_tensor *x, tn_tensor *mean,
                                tn_tensor *rstd, tn_dims dims, tn_tensor **normalized) {
    *normalized = tn_mul(s, tn_sub(s, x, mean), rstd);
    tn_tensor *overlap = tn_mean(s, tn_mul(s, g, *normalized), dims, true);
    tn_tensor *centred = tn_sub(s, g, tn_mean(s, g, dims, true));
    return tn_mul(s, tn_sub(s, centred, tn_mul(s, *normalized, overlap)), rstd);
}

static tn_tensor *layer_norm_backward(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *g = c->x, *weight = arg_tensor(c, "weight"), *normalized;
    int rank = tn_ndim(g), front = rank - arg(c, "normalized_shape")->count;
    tn_tensor *gradients[3] = {norm_gradient(
        s, weight == TN_NONE ? g : tn_mul(s, g, weight), arg_tensor(c, "input"),
        arg_tensor(c, "mean"), arg_tensor(c, "rstd"), dims_between(front, rank), &normalized)};
    tn_tensor *sizes = sizes_of(s, g, front, INT64_MAX);
    gradients[1] = APPLY(s, "sum_to_size", tn_mul(s, g, normalized), sizes);
    gradients[2] = APPLY(s, "sum_to_size", g, sizes);
    return masked_results(c, gradients);
}

static tn_tensor *group_norm_backward(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *g = c->x, *weight = arg_tensor(c, "weight"), *normalized;
    tn_tensor *sizes = VECTOR(s, size_of(s, g, 0), arg_size(c, "group", 1), tn_int(s, -1));
    tn_tensor *scaled = weight == TN_NONE ? g : tn_mul(s, g, along(s, weight, 1, tn_ndim(g)));
    tn_tensor *by_input = norm_gradient(
        s, APPLY(s, "reshape", scaled, sizes), APPLY(s, "reshape", arg_tensor(c, "input"), sizes),
        tn_unsqueeze(s, arg_tensor(c, "mean"), 2), tn_unsqueeze(s, arg_tensor(c, "rstd"), 2),
        TN_DIMS(2), &normalized);
    tn_tensor *by_weight = channel_sums(s, tn_mul(s, g, reshape_as(s, normalized, g)));
    return masked_results(
        c, (tn_tensor *[]){reshape_as(s, by_input, g), by_weight, channel_sums(s, g)});
}

const aten_op aten_backward_ops[] = {
    OP("convolution_backward",
       "grad_output input weight bias_sizes:_ stride:l padding:l dilation:l transposed:b "
       "output_padding:l groups:i output_mask:l",
       convolution_backward),
    OP("avg_pool2d_backward",
       "grad_output input kernel_size:l stride:l padding:l ceil_mode:b count_include_pad:b "
       "divisor_override:i?",
       avg_pool_backward),
    OP("_adaptive_avg_pool2d_backward", "grad_output input output_size:_",
       adaptive_avg_pool_backward),
    OP("max_pool2d_with_indices_backward",
       "grad_output input kernel_size:_ stride:_ padding:_ dilation:_ ceil_mode:_ indices",
       max_pool_backward),
    OP("embedding_dense_backward",
       "grad_output indices num_weights:i padding_idx:i scale_grad_by_freq:b", embedding_backward),
    OP("native_layer_norm_backward",
       "grad_out input normalized_shape:l mean rstd weight? bias? output_mask:l",
       layer_norm_backward),
    OP("native_group_norm_backward",
       "grad_out input mean rstd weight? N:_ C:_ HxW:_ group:i output_mask:l", group_norm_backward),
    END_OF_OPS};
