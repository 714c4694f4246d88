/* Work on all of a model's gradients between the backward pass and the step. */
#include <math.h>

#include "lib/api/train/optimizer.h"

enum { USUAL_BUCKET_BYTES = 4 << 20 };

typedef struct leaves {
    int count;
    tn_tensor **weights, **gradients;
} leaves;

/* The entries that require a gradient, each once. Those that have none yet are left out, or with
 * `fills` get zeros. */
static leaves gather(tn_scope *s, const tn_map *parameters, bool fills) {
    size_t capacity = (size_t)tn_map_count(parameters);
    leaves all = {0, tn_scope_alloc(s, capacity, sizeof(tn_tensor *)),
                  tn_scope_alloc(s, capacity, sizeof(tn_tensor *))};
    for (int i = 0; i < tn_map_count(parameters) && scope_ok(s); i++) {
        tn_tensor *weight = tn_map_tensor(parameters, i);
        bool is_new = tn_requires_grad(weight);
        for (int j = 0; is_new && j < all.count; j++) is_new = all.weights[j] != weight;
        tn_tensor *g = is_new ? tn_grad(s, weight) : TN_NONE;
        if (g == TN_NONE && is_new && fills) g = tn_zeros_like(s, weight, TN_DTYPE_DEFAULT, NULL);
        if (!g || g == TN_NONE) continue;
        all.weights[all.count] = weight;
        all.gradients[all.count++] = g;
    }
    return all;
}

/* Those of one dtype and device go into one call. */
tn_tensor *power_sum_of(tn_scope *s, tn_tensor *const *tensors, int count, double p) {
    tn_tensor **left = tn_scope_alloc(s, 2 * (size_t)count, sizeof *left), *total = NULL;
    for (int left_count = count; left && left_count > 0 && scope_ok(s); tensors = left) {
        tn_tensor **alike = left + count;
        int alike_count = 0, others = 0;
        for (int i = 0; i < left_count; i++) {
            tn_tensor *t = tensors[i];
            if (t == TN_NONE) continue;
            if (!alike_count || (tn_dtype_of(t) == tn_dtype_of(*alike) &&
                                 tensor_device(t) == tensor_device(*alike)))
                alike[alike_count++] = t;
            else
                left[others++] = t;
        }
        left_count = others;
        tn_tensor *part =
            tn_apply(s, "power_sum", alike, alike_count, ATTRS(tn_attr_float("p", p)));
        total =
            total ? (p == INFINITY ? tn_maximum : tn_add)(s, total, beside(s, part, total)) : part;
    }
    return total;
}

tn_tensor *tn_clip_grad_norm(tn_scope *s, const tn_map *parameters, double max_norm, double p) {
    if (!scope_needs(s, parameters, "clip_grad_norm", "the map")) return NULL;
    pause_mark before = pause_tape(s);
    if (!(max_norm >= 0 && p > 0))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "max_norm cannot be negative, and p must be positive; got %g and %g", max_norm, p);
    leaves all = gather(s, parameters, false);
    tn_tensor *norm =
        all.count ? power_sum_of(s, all.gradients, all.count, p) : tn_scalar(s, 0, TN_F32);
    if (p != INFINITY) norm = p == 2 ? tn_sqrt(s, norm) : tn_pow(s, norm, tn_float(s, 1 / p));
    tn_tensor *factor = tn_div(s, tn_float(s, max_norm), tn_add(s, norm, tn_float(s, 1e-6)));
    factor = tn_clamp(s, factor, TN_NONE, tn_float(s, 1));
    for (int i = 0; i < all.count; i++) {
        tn_tensor *g = all.gradients[i], *scaled = tn_mul(s, g, beside(s, factor, g));
        tn_set_grad(s, all.weights[i], tn_to(s, scaled, tn_dtype_of(g), NULL));
        tn_drop(s, g);
    }
    return resume_tape(s, before, "clip_grad_norm", norm);
}

tn_status tn_clip_grad_value(tn_scope *s, const tn_map *parameters, double limit) {
    if (!scope_needs(s, parameters, "clip_grad_value", "the map")) return tn_scope_status(s);
    pause_mark before = pause_tape(s);
    if (!(limit >= 0)) tn_fail(s, TN_ERROR_ARGUMENT, "the limit cannot be %g", limit);
    leaves all = gather(s, parameters, false);
    for (int i = 0; i < all.count; i++) {
        tn_set_grad(s, all.weights[i],
                    tn_clamp(s, all.gradients[i], tn_float(s, -limit), tn_float(s, limit)));
        tn_drop(s, all.gradients[i]);
    }
    resume_tape(s, before, "clip_grad_value", NULL);
    return s->status;
}

static void average_bucket(tn_scope *s, const tn_group *group, tn_tensor **weights,
                           tn_tensor **gradients, int count) {
    uint64_t mark = tn_mark(s);
    for (int i = 0; i < count; i++)
        gradients[i] = tn_reshape(s, gradients[i], TN_DIMS(tn_numel(weights[i])));
    tn_tensor *bucket = count == 1 ? gradients[0] : tn_cat(s, gradients, count, 0);
    bucket = tn_all_reduce(s, group, bucket, "mean");
    for (int64_t i = 0, start = 0; i < count; start += tn_numel(weights[i++])) {
        tn_tensor *part = tn_narrow(s, bucket, 0, start, tn_numel(weights[i]));
        tn_set_grad(s, weights[i], tn_reshape(s, part, tn_shape(weights[i])));
    }
    tn_drop_since(s, mark, NULL);
}

static size_t bytes_of(const tn_tensor *t) { return dtype_bytes(t->operand.dtype, tn_numel(t)); }

tn_status tn_average_gradients(tn_scope *s, const tn_group *group, const tn_map *parameters,
                               size_t bucket_bytes) {
    if (!scope_needs(s, group, "average_gradients", "the group") ||
        !scope_needs(s, parameters, "average_gradients", "the map"))
        return tn_scope_status(s);
    pause_mark before = pause_tape(s);
    leaves all = gather(s, parameters, true);
    for (int first = 0, end; first < all.count && scope_ok(s); first = end) {
        const tn_tensor *head = all.weights[first];
        size_t bytes = bytes_of(head);
        for (end = first + 1; end < all.count; end++) {
            const tn_tensor *next = all.weights[end];
            bytes += bytes_of(next);
            if (bytes > (bucket_bytes ? bucket_bytes : USUAL_BUCKET_BYTES) ||
                tn_dtype_of(next) != tn_dtype_of(head) ||
                tensor_device(next) != tensor_device(head))
                break;
        }
        average_bucket(s, group, all.weights + first, all.gradients + first, end - first);
    }
    resume_tape(s, before, "average_gradients", NULL);
    return s->status;
}
