/* Systems of any shape and rank: pinv, lstsq and matrix_rank. */
#include "lib/ops/linalg/matrix.h"

static tn_status pinv_shapes(tn_job *job) {
    matrix_shape a;
    const tn_status status = rule_matrices(job, false, &a);
    job->outputs[0]->shape = dims_joined(a.batch, TN_DIMS(a.columns, a.rows));
    return status;
}

static tn_status lstsq_shapes(tn_job *job) { return rule_system(job, false); }

/* Which of the singular values of `a` count. */
static tn_tensor *significant(tn_scope *s, tn_tensor *a, tn_tensor *values, double atol,
                              double rtol) {
    tn_tensor *share = tn_float(s, rtol < 0 ? 0 : rtol);
    if (rtol < 0 && !(atol > 0)) {
        tn_tensor *size = tn_maximum(s, size_as_tensor(s, a, tn_ndim(a) - 2),
                                     size_as_tensor(s, a, tn_ndim(a) - 1));
        const tn_dtype dtype = tn_dtype_of(values) == TN_F64 ? TN_F64 : TN_F32;
        share = compose_with_number(s, "mul", size, tn_finfo(s, dtype).eps);
    }
    tn_tensor *limit = tn_mul(s, tn_slice(s, values, -1, 0, 1, 1), share);
    return tn_gt(s, values, tn_maximum(s, limit, tn_float(s, atol)));
}

/* The pseudo-inverse is this, V S^+, times U^T. */
static tn_tensor *inverse_factor(tn_scope *s, tn_tensor *a, double atol, double rtol,
                                 tn_tensor **u) {
    tn_tensor *values, *vh;
    *u = tn_svd(s, compose_widen(s, a), false, &values, &vh);
    tn_tensor *inverses =
        only_where(s, significant(s, a, values, atol, rtol), tn_reciprocal(s, values));
    return tn_mul(s, transposed(s, vh), tn_unsqueeze(s, inverses, -2));
}

static tn_status decompose_pinv(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *u, *factor = inverse_factor(s, inputs[0], tn_job_float(job, "atol"),
                                           tn_job_float(job, "rtol"), &u);
    return compose_finish(s, job, outer_product(s, factor, u), outputs);
}

static tn_status decompose_lstsq(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    tn_tensor *u, *factor = inverse_factor(s, inputs[0], 0, tn_job_float(job, "rcond"), &u);
    tn_tensor *projected = inner_product(s, u, compose_widen(s, inputs[1]));
    return compose_finish(s, job, tn_matmul(s, factor, projected), outputs);
}

/* gA = -P^T G P^T + (I - A P) G^T P P^T + P^T P G^T (I - P A), for a tall A. It is grouped so that
 * nothing is larger than A. Unlike that of svd, it holds where singular values are equal. */
static tn_tensor *tall_pinv_gradient(tn_scope *s, tn_tensor *a, tn_tensor *p, tn_tensor *g) {
    tn_tensor *pg = outer_product(s, p, g), *pp = outer_product(s, p, p);
    tn_tensor *left = tn_sub(s, transposed(s, g), tn_matmul(s, a, pg));
    tn_tensor *right = tn_sub(s, pg, tn_matmul(s, pg, tn_matmul(s, p, a)));
    return tn_add(s, tn_matmul(s, left, pp),
                  inner_product(s, p, tn_sub(s, right, transposed(s, pg))));
}

static tn_status pinv_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *a = d->inputs[0], *p = d->outputs[0], *g = d->output_gradients[0];
    if (tn_size(a, -2) >= tn_size(a, -1))
        return give_gradient(s, d, tall_pinv_gradient(s, a, p, g));
    g = tall_pinv_gradient(s, transposed(s, a), transposed(s, p), transposed(s, g));
    return give_gradient(s, d, transposed(s, g));
}

/* X = P B, so G is gX B^T above. */
static tn_status lstsq_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *a = d->inputs[0], *x = d->outputs[0], *g = d->output_gradients[0];
    tn_tensor *p = tn_pinv(s, a, 0, tn_job_float(job, "rcond"));
    tn_tensor *gb = d->input_gradients[1] = inner_product(s, p, g);
    if (!d->needed[0]) return tn_scope_status(s);
    tn_tensor *residual = tn_sub(s, d->inputs[1], tn_matmul(s, a, x));
    tn_tensor *unseen = tn_sub(s, g, inner_product(s, a, gb));
    g = tn_add(s, outer_product(s, residual, tn_matmul(s, p, gb)),
               outer_product(s, inner_product(s, p, x), unseen));
    return give_gradient(s, d, tn_sub(s, g, outer_product(s, gb, x)));
}

const tn_op_def *const least_squares_ops[] = {
    OPERATOR(.name = "pinv",
             .summary = "The pseudo-inverse. Singular values count if they are over atol, and over "
                        "rtol times the largest. A negative rtol means 0 if atol is set, and else "
                        "epsilon times the longer side.",
             .inputs = "input", ATTRIBUTES(FLOAT_ATTR("atol", 0), FLOAT_ATTR("rtol", -1)),
             ON_MATRICES(TN_OP_PREFER_DECOMPOSITION), .shapes = pinv_shapes,
             .decompose = decompose_pinv,
             .cases = "[N,3,3]:regular; [2,8,5]:regular; [3,6]:regular rtol=0.001", AS_ELIMINATION,
             .gradient = pinv_gradient, .saves = "input result",
             .gradient_name = "LinalgPinvBackward0"),
    OPERATOR(.name = "lstsq",
             .summary = "The X of least norm among those that minimise |a X - b|: pinv(a) b, with "
                        "rcond for its rtol.",
             .inputs = "a b", ATTRIBUTES(FLOAT_ATTR("rcond", -1)),
             ON_MATRICES(TN_OP_PREFER_DECOMPOSITION), .shapes = lstsq_shapes,
             .decompose = decompose_lstsq,
             .cases = "[N,4,3]:regular [N,4,1]:-2..2; [8,5]:regular [2,8,3]:-2..2; "
                      "[3,6]:regular [3,2]:-2..2 rcond=0.001",
             AS_ELIMINATION, .gradient = lstsq_gradient, .saves = "a b result",
             .gradient_name = "LinalgLstsqBackward0"),
    NULL,
};

tn_tensor *tn_pinv(tn_scope *s, tn_tensor *a, double atol, double rtol) {
    return tn_apply(s, "pinv", INPUTS(a),
                    ATTRS(tn_attr_float("atol", atol), tn_attr_float("rtol", rtol)));
}

tn_tensor *tn_matrix_rank(tn_scope *s, tn_tensor *a, double atol, double rtol) {
    uint64_t mark = tn_mark(s);
    tn_tensor *counts = significant(s, a, tn_svdvals(s, tn_detach(s, a)), atol, rtol);
    return tn_drop_since(s, mark, tn_sum(s, counts, TN_DIMS(-1), false));
}

tn_tensor *tn_lstsq(tn_scope *s, tn_tensor *a, tn_tensor *b, double rcond, tn_tensor **residuals,
                    tn_tensor **rank, tn_tensor **singular_values) {
    uint64_t mark = tn_mark(s);
    tn_tensor *results[4] = {solve_system(s, "lstsq", a, b, ATTRS(tn_attr_float("rcond", rcond)))};
    if (residuals) {
        tn_tensor *x = results[0];
        if (is_vector_case(a, b)) {
            x = tn_unsqueeze(s, x, -1);
            b = tn_unsqueeze(s, b, -1);
        }
        results[1] = tn_sum(s, tn_square(s, tn_sub(s, tn_matmul(s, a, x), b)), TN_DIMS(-2), false);
    }
    if (rank || singular_values) results[3] = tn_svdvals(s, tn_detach(s, a));
    if (rank) results[2] = tn_sum(s, significant(s, a, results[3], 0, rcond), TN_DIMS(-1), false);
    return hand_over(s, mark, results, (tn_tensor * *[]){residuals, rank, singular_values}, 4);
}
