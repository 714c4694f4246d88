/* Factorisations: cholesky, qr, eigh and svd. Their gradients are PyTorch's formulas. */
#include "lib/ops/linalg/matrix.h"

#include <string.h>

static tn_dims sized(const matrix_shape *a, int64_t rows, int64_t columns) {
    return dims_joined(a->batch, TN_DIMS(rows, columns));
}

static tn_status cholesky_shapes(tn_job *job) {
    matrix_shape a;
    const tn_status status = rule_matrices(job, true, &a);
    job->outputs[0]->shape = sized(&a, a.rows, a.rows);
    return status;
}

/* How much of the orthogonal factors is given. */
enum { REDUCED, COMPLETE, NONE };

static int extent_of(const tn_job *job) { return rule_choice(job, "mode", job->data); }

static tn_status qr_shapes(tn_job *job) {
    matrix_shape a;
    const int extent = extent_of(job);
    if (extent < 0 || rule_matrices(job, false, &a) != TN_OK) return tn_scope_status(job->scope);
    const int64_t inner = extent == COMPLETE ? a.rows : a.least;
    job->outputs[0]->shape = extent == NONE ? TN_DIMS(0) : sized(&a, a.rows, inner);
    job->outputs[1]->shape = sized(&a, inner, a.columns);
    return TN_OK;
}

static tn_status eigh_shapes(tn_job *job) {
    matrix_shape a;
    const tn_status status = rule_matrices(job, true, &a);
    job->outputs[0]->shape = dims_joined(a.batch, TN_DIMS(a.rows));
    job->outputs[1]->shape = tn_job_int(job, "vectors") ? sized(&a, a.rows, a.rows) : TN_DIMS(0);
    return status;
}

static tn_status svd_shapes(tn_job *job) {
    matrix_shape a;
    const int extent = extent_of(job);
    if (extent < 0 || rule_matrices(job, false, &a) != TN_OK) return tn_scope_status(job->scope);
    const bool is_full = extent == COMPLETE;
    job->outputs[0]->shape = sized(&a, a.rows, is_full ? a.rows : a.least);
    job->outputs[1]->shape = dims_joined(a.batch, TN_DIMS(a.least));
    job->outputs[2]->shape = sized(&a, is_full ? a.columns : a.least, a.columns);
    if (extent == NONE) job->outputs[0]->shape = job->outputs[2]->shape = TN_DIMS(0);
    return TN_OK;
}

/* The symmetric matrix that has the lower triangle of `x`. */
static tn_tensor *mirrored(tn_scope *s, tn_tensor *x) {
    return tn_add(s, tn_tril(s, x, 0), transposed(s, tn_tril(s, x, -1)));
}

static tn_tensor *skew(tn_scope *s, tn_tensor *x) { return tn_sub(s, x, transposed(s, x)); }

/* gA = L^-T mirrored(L^T gL) L^-1 / 2 */
static tn_status cholesky_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *l = d->outputs[0], *g = d->output_gradients[0];
    if (tn_job_int(job, "upper")) {
        l = transposed(s, l);
        g = transposed(s, g);
    }
    g = compose_with_number(s, "mul", mirrored(s, inner_product(s, l, g)), 0.5);
    g = tn_solve_triangular(s, transposed(s, l), g, true, true, false);
    return give_gradient(s, d, tn_solve_triangular(s, l, g, false, false, false));
}

static bool knows_matrix_size(const tn_tensor *a) {
    return tn_size(a, -2) != TN_UNKNOWN && tn_size(a, -1) != TN_UNKNOWN;
}

/* With M = R gR^T - gQ^T Q: (gQ + Q mirrored(M)) R^-T if A is tall. If it is wide, Q gR, and for
 * its square part also Q tril(M - M^T) R^-T. */
static tn_status qr_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    if (!knows_matrix_size(d->inputs[0])) return gradient_deferred(s, job, d);
    const int64_t m = tn_size(d->inputs[0], -2), n = tn_size(d->inputs[0], -1);
    if (extent_of(job) == NONE || (extent_of(job) == COMPLETE && m > n))
        return tn_fail(s, TN_ERROR_UNSUPPORTED, "it has no gradient in this mode; use \"reduced\"");
    tn_tensor *q = d->outputs[0], *r = d->outputs[1];
    tn_tensor *gq = d->output_gradients[0], *gr = d->output_gradients[1];
    tn_tensor *g = tn_sub(s, outer_product(s, r, gr), inner_product(s, gq, q));
    g = m >= n ? tn_add(s, gq, tn_matmul(s, q, mirrored(s, g)))
               : tn_matmul(s, q, tn_tril(s, skew(s, g), 0));
    g = tn_solve_triangular(s, transposed(s, tn_slice(s, r, -1, 0, m, 1)), g, false, false, false);
    if (m < n) g = tn_add(s, tn_pad(s, g, TN_DIMS(0, n - m), NULL, 0), tn_matmul(s, q, gr));
    return give_gradient(s, d, g);
}

/* a / b, but 0 for 0 / 0: equal or vanishing values do no harm to vectors that are not used. */
static tn_tensor *guarded_quotient(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    tn_tensor *zero = tn_int(s, 0);
    tn_tensor *is_moot = tn_bitwise_and(s, tn_eq(s, a, zero), tn_eq(s, b, zero));
    return tn_div(s, a, tn_where(s, is_moot, tn_int(s, 1), b));
}

/* gaps[i][j] = values[j] - values[i] */
static tn_tensor *gaps_between(tn_scope *s, tn_tensor *values) {
    return tn_sub(s, tn_unsqueeze(s, values, -2), tn_unsqueeze(s, values, -1));
}

/* gA = V (diag(gL) + skew(V^T gV) / 2 gaps(L)) V^T */
static tn_status eigh_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *v = d->outputs[1], *g = tn_diag_embed(s, d->output_gradients[0], 0, -2, -1);
    if (tn_job_int(job, "vectors")) {
        tn_tensor *turn = skew(s, inner_product(s, v, d->output_gradients[1]));
        tn_tensor *gaps = gaps_between(s, tn_add(s, d->outputs[0], d->outputs[0]));
        g = tn_add(s, g, guarded_quotient(s, turn, gaps));
    } else {
        tn_eigh(s, d->inputs[0], tn_job_int(job, "upper") ? "U" : "L", &v);
    }
    return give_gradient(s, d, outer_product(s, tn_matmul(s, v, g), v));
}

/* gA = U (diag(gS) + (skew(U^T gU) S + S skew(V^T gV)) / gaps(S^2)) V^T, and for the longer side a
 * term such as (gU - U U^T gU) S^-1 V^T. The further vectors of a full basis are passed over. */
static tn_status svd_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *u, *vh, *gs = d->output_gradients[1];
    if (extent_of(job) == NONE) {
        u = tn_svd(s, d->inputs[0], false, NULL, &vh);
        return give_gradient(s, d, tn_matmul(s, tn_mul(s, u, tn_unsqueeze(s, gs, -2)), vh));
    }
    if (!knows_matrix_size(d->inputs[0])) return gradient_deferred(s, job, d);
    const int64_t k = tn_size(d->outputs[1], -1);
    u = tn_slice(s, d->outputs[0], -1, 0, k, 1);
    vh = tn_slice(s, d->outputs[2], -2, 0, k, 1);
    tn_tensor *gu = tn_slice(s, d->output_gradients[0], -1, 0, k, 1);
    tn_tensor *gvh = tn_slice(s, d->output_gradients[2], -2, 0, k, 1);
    tn_tensor *across = tn_unsqueeze(s, d->outputs[1], -2), *down = transposed(s, across);
    tn_tensor *of_u = inner_product(s, u, gu), *of_v = outer_product(s, vh, gvh);
    tn_tensor *g = tn_add(s, tn_mul(s, skew(s, of_u), across), tn_mul(s, down, skew(s, of_v)));
    g = guarded_quotient(s, g, gaps_between(s, tn_square(s, d->outputs[1])));
    g = tn_matmul(s, u, tn_add(s, g, tn_diag_embed(s, gs, 0, -2, -1)));
    if (tn_size(d->inputs[0], -2) > k)
        g = tn_add(s, g, guarded_quotient(s, tn_sub(s, gu, tn_matmul(s, u, of_u)), across));
    g = tn_matmul(s, g, vh);
    if (tn_size(d->inputs[0], -1) > k) {
        tn_tensor *outside = tn_sub(s, gvh, inner_product(s, of_v, vh));
        g = tn_add(s, g, tn_matmul(s, u, guarded_quotient(s, outside, down)));
    }
    return give_gradient(s, d, g);
}

#define AS_ITERATION WITHIN(1024, "an iteration, whose vectors turn by its error over their gaps")

const tn_op_def *const factorization_ops[] = {
    OPERATOR(.name = "cholesky",
             .summary = "The lower triangular L with L L^T = input, of which it reads the lower "
                        "triangle; with upper, L^T from the upper one. A matrix that is not "
                        "positive definite is an error that names the batch item.",
             .inputs = "input", ATTRIBUTES(INT_ATTR("upper", 0)), ON_MATRICES(0),
             .shapes = cholesky_shapes,
             .cases = "[N,3,3]:definite; [2,1,8,8]:definite upper=1; [1,1]:definite",
             AS_ELIMINATION, .gradient = cholesky_gradient, .saves = "result",
             .gradient_name = "LinalgCholeskyExBackward0"),
    OPERATOR(.name = "qr",
             .summary = "Q and R, by Householder reflections with LAPACK's signs. mode is "
                        "\"reduced\", \"complete\" for a square Q, or \"r\" for an empty one.",
             .inputs = "input", .output_count = 2, ATTRIBUTES(STRING_ATTR("mode", "reduced")),
             ON_MATRICES(0), .data = (const char *const[]){"reduced", "complete", "r", NULL},
             .shapes = qr_shapes,
             .cases = "[N,3,3]:definite; [2,8,5]:definite; [3,6]:definite mode=complete; "
                      "!f32[5,2]:definite mode=complete; !f64[2,4,3]:definite mode=r",
             AS_ELIMINATION, .gradient = qr_gradient, .saves = "result",
             .gradient_name = "LinalgQrBackward0"),
    OPERATOR(.name = "eigh",
             .summary = "The ascending eigenvalues of symmetric matrices, read from the lower or "
                        "upper triangle, and unless vectors is 0 the eigenvectors, as columns "
                        "whose largest component is positive. A NaN or infinity is an error.",
             .inputs = "input", .output_count = 2,
             ATTRIBUTES(INT_ATTR("upper", 0), INT_ATTR("vectors", 1)), ON_MATRICES(0),
             .shapes = eigh_shapes,
             .cases = "[N,3,3]:definite; [2,1,8,8]:definite upper=1; [N,4,4]:definite vectors=0; "
                      "[1,1]:definite",
             AS_ITERATION, .gradient = eigh_gradient, .saves = "input result",
             .gradient_name = "LinalgEighBackward0"),
    OPERATOR(.name = "svd",
             .summary = "U, the descending singular values, and V^T, whose rows have a positive "
                        "largest component. mode is \"reduced\", \"full\" for square factors, or "
                        "\"values\" for empty ones. A NaN or infinity is an error.",
             .inputs = "input", .output_count = 3, ATTRIBUTES(STRING_ATTR("mode", "reduced")),
             ON_MATRICES(0), .data = (const char *const[]){"reduced", "full", "values", NULL},
             .shapes = svd_shapes,
             .cases = "[N,3,3]:regular mode=full; [2,8,5]:regular; [3,6]:regular; "
                      "[N,2,4]:regular mode=values",
             AS_ITERATION, .gradient = svd_gradient, .saves = "input result",
             .gradient_name = "LinalgSvdBackward0"),
    NULL,
};

tn_tensor *tn_cholesky(tn_scope *s, tn_tensor *a, bool upper) {
    return tn_apply(s, "cholesky", INPUTS(a), ATTRS(tn_attr_int("upper", upper)));
}

tn_tensor *tn_qr(tn_scope *s, tn_tensor *a, const char *mode, tn_tensor **r) {
    return call_for_pair(s, "qr", a, ATTRS(tn_attr_string("mode", mode ? mode : "reduced")), r);
}

tn_tensor *tn_eigh(tn_scope *s, tn_tensor *a, const char *uplo, tn_tensor **eigenvectors) {
    const bool upper = uplo && strcmp(uplo, "U") == 0;
    if (uplo && !upper && strcmp(uplo, "L") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "eigh: the triangle is \"L\" or \"U\", not \"%.20s\"", uplo);
    return call_for_pair(s, "eigh", a,
                         ATTRS(tn_attr_int("upper", upper), tn_attr_int("vectors", !!eigenvectors)),
                         eigenvectors);
}

tn_tensor *tn_eigvalsh(tn_scope *s, tn_tensor *a, const char *uplo) {
    return tn_eigh(s, a, uplo, NULL);
}

static tn_tensor *svd(tn_scope *s, tn_tensor *a, const char *mode, tn_tensor **const *places) {
    uint64_t mark = tn_mark(s);
    tn_tensor *results[3];
    tn_call(s, tn_op_find("svd"), INPUTS(a), ATTRS(tn_attr_string("mode", mode)), results, 3);
    return hand_over(s, mark, results, places, 3);
}

tn_tensor *tn_svd(tn_scope *s, tn_tensor *a, bool full_matrices, tn_tensor **singular_values,
                  tn_tensor **vh) {
    return svd(s, a, full_matrices ? "full" : "reduced", (tn_tensor * *[]){singular_values, vh});
}

tn_tensor *tn_svdvals(tn_scope *s, tn_tensor *a) {
    uint64_t mark = tn_mark(s);
    tn_tensor *values;
    svd(s, a, "values", (tn_tensor * *[]){&values, NULL});
    return tn_drop_since(s, mark, values);
}
