/* Determinants. */
#include "core/base/scope.h"
#include "lib/ops/linalg/matrix.h"

static tn_status det_shapes(tn_job *job) {
    matrix_shape a;
    const tn_status status = rule_matrices(job, true, &a);
    job->outputs[0]->shape = a.batch;
    return status;
}

/* The transposed adjugate, det(a) * inverse(a)^T, by Gauss-Jordan elimination of [a, I]. A pivot of
 * 0 is nudged, which barely moves the adjugate of a singular matrix although it has no inverse. */
static tn_tensor *cofactors(tn_scope *s, tn_tensor *a) {
    int64_t n = tn_size(a, -1);
    tn_dtype dtype = tn_dtype_of(a);
    tn_tensor *nudge = tn_amax(s, tn_abs(s, tn_detach(s, a)), TN_DIMS(-2, -1), true);
    nudge = compose_affine(s, nudge, tn_float(s, tn_finfo(s, dtype).eps), tn_float(s, 1e-30));
    tn_tensor *rows = tn_unsqueeze(s, compose_counting(s, 0, 1, n), 1),
              *det = tn_scalar(s, 1, dtype);
    tn_tensor *m = tn_cat(s, INPUTS(a, expand_like(s, tn_eye(s, n, n, dtype), a)), -1);
    uint64_t mark = tn_mark(s);
    for (int64_t k = 0; k < n && scope_ok(s); k++) {
        tn_tensor *here = tn_int(s, k), *old = tn_narrow(s, m, -2, k, 1);
        tn_tensor *below = tn_slice(s, tn_narrow(s, m, -1, k, 1), -2, k, n, 1);
        tn_tensor *best = tn_add(s, tn_argmax(s, tn_abs(s, below), -2, true), here);
        tn_tensor *row = tn_gather(s, m, -2, expand_like(s, best, old));
        tn_tensor *pivot = tn_narrow(s, row, -1, k, 1);
        pivot = tn_add(s, pivot, only_where(s, tn_eq(s, pivot, tn_int(s, 0)), nudge));
        det = tn_mul(s, det, tn_where(s, tn_eq(s, best, here), pivot, tn_neg(s, pivot)));
        row = tn_div(s, row, pivot);
        m = tn_where(s, tn_eq(s, rows, best), old, m);
        m = tn_where(s, tn_eq(s, rows, here), row,
                     tn_sub(s, m, tn_mul(s, tn_narrow(s, m, -1, k, 1), row)));
        tn_tensor *kept[] = {m, det};
        scope_drop_since(s, mark, kept, 2);
    }
    return tn_mul(s, tn_transpose(s, tn_narrow(s, m, -1, n, n), -2, -1), det);
}

static tn_status det_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *a = d->inputs[0];
    if (tn_size(a, -1) == TN_UNKNOWN || tn_size(a, -2) == TN_UNKNOWN)
        return gradient_deferred(s, job, d);
    if (tn_numel(a) == 0) return gradient_zero(s, job, d);
    tn_tensor *g = tn_unsqueeze(s, tn_unsqueeze(s, d->output_gradients[0], -1), -1);
    return give_gradient(s, d, tn_mul(s, g, cofactors(s, compose_widen(s, a))));
}

tn_tensor *tn_det(tn_scope *s, tn_tensor *x) { return compose_unary(s, "det", x); }

const tn_op_def *const determinant_ops[] = {
    OPERATOR(.name = "det", .summary = "The determinant of each square matrix [..., n, n].",
             .inputs = "input", .dtypes = TN_DTYPES_FLOAT, .shapes = det_shapes,
             .cases = "[2,2]:regular; [N,3,3]:-1..1; [2,1,1]:-1..1; [5,5]:regular; [2,0,0]",
             .tolerance = 256,
             .tolerance_reason = "elimination rounds at each step, in an order that pivots decide",
             .flags = TN_OP_AUTOCAST_WIDE, .gradient = det_gradient, .saves = "input",
             .gradient_name = "LinalgDetBackward0"),
    NULL};
