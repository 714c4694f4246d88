/* Linear algebra at the sizes where its methods change: many small matrices, one block and several.
 * Each result is held to its defining equation, with LAPACK and without. */
#include <math.h>
#include <string.h>

#include "tests/tap.h"

static tn_tensor *turned(tn_scope *s, tn_tensor *x) { return tn_transpose(s, x, -2, -1); }

static tn_tensor *identity(tn_scope *s, tn_tensor *like, int64_t n) {
    return tn_eye(s, n, n, tn_dtype_of(like));
}

/* Within so many epsilons of 1 or of the largest expected element as a sum over `like` may lose. */
static void expect_near(tn_scope *s, tn_tensor *got, tn_tensor *expected, tn_tensor *like,
                        const char *what) {
    const double scale = fmax(1e-30, tn_item_as_double(s, tn_max(s, tn_abs(s, expected))));
    const double error = tn_item_as_double(s, tn_max(s, tn_abs(s, tn_sub(s, got, expected))));
    const double terms = (double)(tn_size(like, -2) + tn_size(like, -1));
    if (!(error <= 8 * terms * tn_finfo(s, tn_dtype_of(like)).eps * scale))
        tn_fail(s, TN_ERROR_STATE, "%s is off by %g of %g", what, error, scale);
}

static void expect_orthonormal(tn_scope *s, tn_tensor *q, tn_tensor *a, const char *what) {
    expect_near(s, tn_matmul(s, turned(s, q), q), identity(s, q, tn_size(q, -1)), a, what);
}

static void expect_true(tn_scope *s, tn_tensor *truths, const char *what) {
    if (!tn_item_as_int64(s, tn_all(s, truths, TN_DIMS(), false)))
        tn_fail(s, TN_ERROR_STATE, "%s", what);
}

static void check_factorisations(tn_scope *s, tn_tensor *a) {
    for (int full = 0; full < 2; full++) {
        tn_tensor *r, *q = tn_qr(s, a, full ? "complete" : "reduced", &r);
        expect_near(s, tn_matmul(s, q, tn_triu(s, r, 0)), a, a, "Q R");
        expect_orthonormal(s, q, a, "Q^T Q");
        expect_true(s, tn_eq(s, r, tn_triu(s, r, 0)), "R is not triangular");

        tn_tensor *values, *vh, *u = tn_svd(s, a, full, &values, &vh);
        const int64_t k = tn_size(values, -1);
        tn_tensor *scaled = tn_mul(s, tn_narrow(s, u, -1, 0, k), tn_unsqueeze(s, values, -2));
        expect_near(s, tn_matmul(s, scaled, tn_narrow(s, vh, -2, 0, k)), a, a, "U S Vh");
        expect_orthonormal(s, u, a, "U^T U");
        expect_orthonormal(s, turned(s, vh), a, "Vh V");
        expect_near(s, tn_svdvals(s, a), tn_sort(s, tn_abs(s, values), -1, true, NULL), a,
                    "svdvals");
    }
}

/* At the least squares the residual is orthogonal to A, and at the least norm X is among A's rows.
 */
static void check_least_squares(tn_scope *s, tn_tensor *a) {
    tn_tensor *b = tn_randn(s, tn_dtype_of(a), TN_DIMS(1, tn_size(a, -2), 3));
    tn_tensor *x = tn_lstsq(s, a, b, 1e-4, NULL, NULL, NULL), *at = turned(s, a);
    expect_near(s, tn_matmul(s, at, tn_matmul(s, a, x)), tn_matmul(s, at, b), a, "A^T A X");
    expect_near(s, tn_matmul(s, tn_pinv(s, a, 0, 1e-4), b), x, a, "pinv(A) B");
}

static void check_square(tn_scope *s, tn_tensor *noise) {
    const int64_t n = tn_size(noise, -1);
    tn_tensor *weight = tn_mul(s, identity(s, noise, n), tn_float(s, 4 * sqrt((double)n) + 4));
    tn_tensor *dominant = tn_add(s, noise, weight), *a = tn_flip(s, dominant, TN_DIMS(-2));
    tn_tensor *b = tn_randn(s, tn_dtype_of(a), TN_DIMS(1, n, n > 50 ? 101 : 2));
    expect_near(s, tn_matmul(s, a, tn_solve(s, a, b)), b, a, "A solve(A, B)");
    expect_near(s, tn_matmul(s, a, tn_inv(s, a)), identity(s, a, n), a, "A inv(A)");
    tn_tensor *logarithm, *sign = tn_slogdet(s, a, &logarithm);
    expect_near(s, logarithm, tn_sum(s, tn_log(s, tn_svdvals(s, a)), TN_DIMS(-1), false), a,
                "slogdet");
    expect_true(s, tn_eq(s, sign, tn_int(s, n / 2 % 2 ? -1 : 1)), "the sign is not the flip's");

    for (int upper = 0; upper < 2; upper++) {
        tn_tensor *triangle = upper ? tn_triu(s, dominant, 0) : tn_tril(s, dominant, 0);
        tn_tensor *x = tn_solve_triangular(s, dominant, b, upper, true, false);
        expect_near(s, tn_matmul(s, triangle, x), b, a, "T solve_triangular(T, B)");
        tn_tensor *symmetric = tn_sub(s, tn_add(s, triangle, turned(s, triangle)),
                                      tn_mul(s, triangle, identity(s, a, n)));
        tn_tensor *l = tn_cholesky(s, dominant, upper);
        if (upper) l = turned(s, l);
        expect_near(s, tn_matmul(s, l, turned(s, tn_tril(s, l, 0))), symmetric, a, "L L^T");
        tn_tensor *v, *values = tn_eigh(s, dominant, upper ? "U" : "L", &v);
        expect_near(s, tn_matmul(s, tn_mul(s, v, tn_unsqueeze(s, values, -2)), turned(s, v)),
                    symmetric, a, "V L V^T");
        expect_orthonormal(s, v, a, "V^T V");
        expect_near(s, tn_eigvalsh(s, symmetric, NULL), tn_sort(s, values, -1, false, NULL), a,
                    "eigvalsh");
    }
}

static void test_sizes(tn_scope *parent, const char *backends, int64_t largest) {
    static const int64_t shapes[][3] = {{37, 1, 1},    {37, 3, 3},   {19, 12, 12}, {9, 24, 7},
                                        {9, 2, 17},    {3, 40, 40},  {1, 70, 33},  {2, 20, 60},
                                        {1, 201, 201}, {1, 400, 135}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes && shapes[i][1] <= largest; i++)
        for (tn_dtype dtype = TN_F32; dtype <= TN_F64; dtype++) {
            tn_scope *s = tn_scope_new(parent);
            const tn_dims shape = tn_dims_of(3, shapes[i]);
            tn_tensor *a = tn_randn(s, dtype, shape);
            tn_scope_set_backends(s, backends);
            check_factorisations(s, a);
            if (shape.size[1] == shape.size[2])
                check_square(s, a);
            else
                check_least_squares(s, a);
            tap_succeeded(s, "%s: %s %s meets the equations", backends, tn_dtype_name(dtype),
                          tn_dims_text(&shape).text);
            if (shape.size[1] > 2 && shape.size[2] > 2 && shape.size[1] <= 70) {
                tn_tensor *factored =
                    tn_matmul(s, tn_narrow(s, a, 2, 0, 1), tn_narrow(s, a, 1, 0, 1));
                check_factorisations(s, factored);
                check_least_squares(s, factored);
                expect_true(s, tn_eq(s, tn_matrix_rank(s, factored, 0, -1), tn_int(s, 1)),
                            "the rank");
                check_factorisations(s, tn_zeros_like(s, a, dtype, NULL));
                check_factorisations(s, tn_mul(s, a, tn_float(s, dtype == TN_F32 ? 1e25 : 1e200)));
                tap_succeeded(s, "and so do such matrices of rank 1 or 0, and huge ones");
            }
            tn_scope_free(s);
        }
}

static void test_faults(tn_scope *parent, const char *backends, int64_t n) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_backends(s, backends);
    tn_tensor *a = tn_clone(s, tn_expand(s, tn_eye(s, n, n, TN_F32), TN_DIMS(4, 9, n, n)));
    tn_set_from_double(s, a, TN_DIMS(2, 5, 1, 1), 0);
    tn_set_from_double(s, a, TN_DIMS(3, 8, 0, 0), 0);
    tn_tensor *b = tn_ones(s, TN_F32, TN_DIMS(n, 1));
    tn_inv(s, a);
    tap_failed(s, TN_ERROR_ARGUMENT, "batch item [2, 5] is singular",
               "%s: inv names the first singular matrix of size %d", backends, (int)n);
    tn_solve(s, a, b);
    tap_failed(s, TN_ERROR_ARGUMENT, "batch item [2, 5] is singular", "so does solve");
    tn_solve_triangular(s, a, b, false, true, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "batch item [2, 5] is singular", "so does solve_triangular");
    tn_cholesky(s, a, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "[2, 5] is not positive definite", "so does cholesky");
    tap_tensor(s, tn_index(s, tn_det(s, a), "2, 4:6"), TN_DIMS(2), VALUES(1, 0), 0, "det gives 0");
    tn_set_from_double(s, a, TN_DIMS(1, 7, 2, 0), NAN);
    tn_svdvals(s, a);
    tap_failed(s, TN_ERROR_ARGUMENT, "[1, 7] has a NaN", "svd names a matrix with a NaN");
    tn_eigvalsh(s, a, "L");
    tap_failed(s, TN_ERROR_ARGUMENT, "[1, 7] has a NaN", "so does eigh");
    tn_cholesky(s, a, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "[1, 7] is not positive definite", "so does cholesky");
    tn_scope_free(s);
}

static void test_threads(tn_scope *s) {
    tn_tensor *a = tn_randn(s, TN_F32, TN_DIMS(3, 200, 200)), *results[2][2];
    for (int i = 0; i < 2; i++) {
        tn_scope_set_threads(s, i ? 4 : 1);
        results[i][0] = tn_inv(s, a);
        results[i][1] = tn_qr(s, tn_select(s, a, 0, 0), NULL, NULL);
    }
    tap_ok(tn_equal(s, results[0][0], results[1][0]) && tn_equal(s, results[0][1], results[1][1]),
           "the number of threads changes no bit");
}

static void test_residuals(tn_scope *s) {
    tn_tensor *a = tn_from_data(s, (float[]){1, 0, 1, 1, 1, 2}, TN_F32, TN_DIMS(3, 2)), *residuals;
    tn_tensor *b = tn_from_data(s, (float[]){6, 0, 0}, TN_F32, TN_DIMS(3));
    tap_tensor(s, tn_lstsq(s, a, b, -1, &residuals, NULL, NULL), TN_DIMS(2), VALUES(5, -3), 1e-5,
               "lstsq fits a line to three points");
    tap_tensor(s, residuals, TN_DIMS(1), VALUES(6), 1e-4, "and gives its squared error");
}

/* A X = B for each triangle, layout, diagonal and dtype, with the other triangle left in place. */
static void test_one_right_side(tn_scope *s) {
    tn_manual_seed(s, 1);
    bool holds = true;
    for (int variant = 0; variant < 16; variant++) {
        const bool upper = variant & 1, is_turned = variant & 2, is_unit = variant & 4;
        const tn_dtype dtype = variant & 8 ? TN_F64 : TN_F32;
        tn_tensor *eye = tn_eye(s, 37, 37, dtype), *b = tn_randn(s, dtype, TN_DIMS(3, 37, 1));
        tn_tensor *a = tn_mul(s, tn_randn(s, dtype, TN_DIMS(3, 37, 37)), tn_float(s, 0.1));
        a = tn_add(s, a, tn_add(s, eye, eye));
        if (is_turned) a = tn_transpose(s, a, 1, 2);
        tn_tensor *x = tn_solve_triangular(s, a, b, upper, true, is_unit);
        tn_tensor *used = upper ? tn_triu(s, a, is_unit) : tn_tril(s, a, -is_unit);
        if (is_unit) used = tn_add(s, used, eye);
        holds &= tn_allclose(s, tn_matmul(s, used, x), b, 0, variant & 8 ? 1e-13 : 1e-5, false);
    }
    tap_ok(holds, "triangular systems with one right side are solved");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 1);
    bool has_lapack = false;
    for (int i = 0; tn_backend_at(i); i++)
        has_lapack |= strcmp(tn_backend_at(i)->name, "openblas") == 0 && !tn_backend_at(i)->problem;
    test_sizes(s, "simd", has_lapack ? 400 : 70);
    test_sizes(s, "reference", 70);
    test_faults(s, "simd", 3);
    test_faults(s, "reference", 3);
    if (has_lapack) {
        test_sizes(s, "openblas", 24);
        test_faults(s, "openblas", 40);
        test_threads(s);
    } else {
        tap_skip("large matrices go to LAPACK", "there is no openblas backend");
    }
    test_residuals(s);
    test_one_right_side(s);
    tn_scope_free(s);
    return tap_done();
}
