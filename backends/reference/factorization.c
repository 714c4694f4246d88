/* Systems and factorisations of matrices, which are row-major. Where there is no LAPACK, these also
 * serve matrices that are too large for simd. */
#include "backends/reference/reals.h"

#include <float.h>
#include <math.h>
#include <tenon/matrices.h>

/* One item of the batch: a[m, n], which may be overwritten, b[m, k], and its part of each output.
 */
typedef struct item {
    const tn_job *job;
    int64_t m, n, k;
    double *a;
    const double *b;
    double *out[3];
} item;

typedef tn_matrix_fault method(const item *it);

static int64_t last_size(const tn_operand *x) { return x->shape.size[x->shape.rank - 1]; }

static void for_each_item(const tn_job *job, const double *const *in, double *const *out,
                          method *compute) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const tn_dims *full = job->input_count > 1 ? &job->outputs[0]->shape : shape;
    const tn_dims batch = tn_dims_of(full->rank - 2, full->size);
    item it = {.job = job, .m = shape->size[shape->rank - 2], .n = shape->size[shape->rank - 1]};
    it.k = last_size(job->inputs[job->input_count - 1]);
    it.a = new_reals(job, it.m * it.n);
    for (position p = first_job_position(job, &batch); it.a && p.valid; next_position(&p)) {
        memcpy(it.a, in[0] + broadcast_number(shape, 2, &p) * it.m * it.n,
               (size_t)(it.m * it.n) * sizeof *it.a);
        if (job->input_count > 1)
            it.b = in[1] + broadcast_number(&job->inputs[1]->shape, 2, &p) * it.m * it.k;
        for (int i = 0; i < job->output_count; i++)
            it.out[i] =
                out[i] + p.number * (element_count(job->outputs[i]) / tn_dims_product(&batch));
        const uint64_t mark = tn_mark(job->scope);
        const tn_matrix_fault fault = compute(&it);
        tn_drop_since(job->scope, mark, NULL);
        if (tn_job_cancelled(job) || tn_scope_status(job->scope) != TN_OK) return;
        if (fault) {
            tn_job_fail_matrix(job, p.number, fault);
            return;
        }
    }
}

static void swap(double *x, double *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const double held = x[i];
        x[i] = y[i];
        y[i] = held;
    }
}

/* y -= factor * x */
static void subtract(double *y, double factor, const double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] -= factor * x[i];
}

static void set_identity(double *x, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows * columns; i++) x[i] = i / columns == i % columns;
}

static void transpose(double *to, const double *from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows * columns; i++) to[i % columns * rows + i / columns] = from[i];
}

/* Gaussian elimination with partial pivoting, which x[n, k] follows. Gives the swaps' sign. */
static double eliminate(const item *it, double *x, int64_t k) {
    const int64_t n = it->n;
    double *a = it->a, sign = 1;
    for (int64_t c = 0; c < n && !tn_job_cancelled(it->job); c++) {
        int64_t pivot = c;
        for (int64_t r = c + 1; r < n; r++)
            if (fabs(a[r * n + c]) > fabs(a[pivot * n + c]) || isnan(a[r * n + c])) pivot = r;
        if (pivot != c) sign = -sign;
        swap(a + c * n, a + pivot * n, n);
        swap(x + c * k, x + pivot * k, k);
        for (int64_t r = c + 1; a[c * n + c] != 0 && r < n; r++) {
            const double factor = a[r * n + c] / a[c * n + c];
            subtract(a + r * n + c, factor, a + c * n + c, n - c);
            subtract(x + r * k, factor, x + c * k, k);
        }
    }
    return sign;
}

/* Solves with a triangle of `a`, in the output. */
static tn_matrix_fault substitute(const item *it, bool upper, bool unit) {
    const int64_t n = it->n, k = it->k;
    double *x = it->out[0];
    for (int64_t step = 0; step < n && !tn_job_cancelled(it->job); step++) {
        const int64_t r = upper ? n - 1 - step : step;
        for (int64_t c = upper ? r + 1 : 0; c < (upper ? n : r); c++)
            subtract(x + r * k, it->a[r * n + c], x + c * k, k);
        const double pivot = unit ? 1 : it->a[r * n + r];
        if (pivot == 0) return TN_MATRIX_SINGULAR;
        for (int64_t j = 0; j < k; j++) x[r * k + j] /= pivot;
    }
    return TN_MATRIX_FINE;
}

/* Also inv, which has no right side. */
static tn_matrix_fault solve(const item *it) {
    if (it->b)
        memcpy(it->out[0], it->b, (size_t)(it->n * it->k) * sizeof *it->b);
    else
        set_identity(it->out[0], it->n, it->n);
    eliminate(it, it->out[0], it->k);
    return substitute(it, true, false);
}

static tn_matrix_fault solve_triangular(const item *it) {
    memcpy(it->out[0], it->b, (size_t)(it->n * it->k) * sizeof *it->b);
    return substitute(it, tn_job_int(it->job, "upper"), tn_job_int(it->job, "unitriangular"));
}

static tn_matrix_fault det(const item *it) {
    *it->out[0] = eliminate(it, it->a, 0);
    for (int64_t i = 0; i < it->n; i++) *it->out[0] *= it->a[i * it->n + i];
    return TN_MATRIX_FINE;
}

static tn_matrix_fault slogdet(const item *it) {
    *it->out[0] = eliminate(it, it->a, 0);
    for (int64_t i = 0; i < it->n; i++) {
        const double pivot = it->a[i * it->n + i];
        *it->out[0] *= (pivot > 0) - (pivot < 0);
        *it->out[1] += log(fabs(pivot));
    }
    return TN_MATRIX_FINE;
}

/* Copies the triangle that is to be read onto the other. */
static void symmetrize(const item *it) {
    const int64_t n = it->n;
    const bool upper = tn_job_int(it->job, "upper");
    for (int64_t r = 0; r < n; r++)
        for (int64_t c = 0; c < r; c++)
            it->a[r * n + c] = it->a[c * n + r] = it->a[upper ? c * n + r : r * n + c];
}

static tn_matrix_fault cholesky(const item *it) {
    const int64_t n = it->n;
    double *l = it->a;
    symmetrize(it);
    for (int64_t r = 0; r < n && !tn_job_cancelled(it->job); r++)
        for (int64_t c = 0; c <= r; c++) {
            const double rest = l[r * n + c] - dot(l + r * n, l + c * n, c);
            if (c == r && !(rest > 0)) return TN_MATRIX_NOT_DEFINITE;
            l[r * n + c] = c == r ? sqrt(rest) : rest / l[c * n + c];
            it->out[0][tn_job_int(it->job, "upper") ? c * n + r : r * n + c] = l[r * n + c];
        }
    return TN_MATRIX_FINE;
}

/* x -= tau (v . x) v, where v[0] stands for 1. */
static void reflect(double *x, const double *v, double tau, int64_t length) {
    const double factor = tau * (x[0] + dot(v + 1, x + 1, length - 1));
    x[0] -= factor;
    subtract(x + 1, factor, v + 1, length - 1);
}

static double norm(const double *x, int64_t length) {
    double total = 0;
    for (int64_t i = 0; i < length; i++) total = hypot(total, x[i]);
    return total;
}

/* Householder's QR of a matrix whose n columns of m are the rows of `columns`. Those get R down to
 * the diagonal, and `basis` gets the first `count` columns of Q, as rows. */
static void householder(const tn_job *job, double *columns, int64_t m, int64_t n, double *basis,
                        int64_t count) {
    const int64_t least = m < n ? m : n;
    double *tau = new_reals(job, least);
    for (int64_t c = 0; tau && c < least && !tn_job_cancelled(job); c++) {
        double *v = columns + c * m + c;
        const double below = norm(v + 1, m - c - 1), beta = -copysign(hypot(v[0], below), v[0]);
        if (below == 0) continue;
        tau[c] = (beta - v[0]) / beta;
        for (int64_t i = 1; i < m - c; i++) v[i] /= v[0] - beta;
        v[0] = beta;
        for (int64_t j = c + 1; j < n; j++) reflect(columns + j * m + c, v, tau[c], m - c);
    }
    set_identity(basis, count, m);
    for (int64_t c = least - 1; tau && c >= 0 && !tn_job_cancelled(job); c--)
        for (int64_t j = c; j < count; j++)
            reflect(basis + j * m + c, columns + c * m + c, tau[c], m - c);
}

static tn_matrix_fault qr(const item *it) {
    const int64_t m = it->m, n = it->n, count = last_size(it->job->outputs[0]);
    double *columns = new_reals(it->job, m * n), *basis = new_reals(it->job, count * m);
    if (!basis) return TN_MATRIX_FINE;
    transpose(columns, it->a, m, n);
    householder(it->job, columns, m, n, basis, count);
    transpose(it->out[0], basis, count, m);
    for (int64_t c = 0; c < n; c++)
        for (int64_t r = 0; r <= c && r < m; r++) it->out[1][r * n + c] = columns[c * m + r];
    return TN_MATRIX_FINE;
}

/* Divides `a` by its largest element, so that squares neither overflow nor vanish. Gives that, or
 * NaN if it is not finite. */
static double normalize(const item *it) {
    double scale = DBL_MIN;
    for (int64_t i = 0; i < it->m * it->n; i++) {
        if (!isfinite(it->a[i])) return NAN;
        scale = fmax(scale, fabs(it->a[i]));
    }
    for (int64_t i = 0; i < it->m * it->n; i++) it->a[i] /= scale;
    return scale;
}

/* The tangent of the Jacobi rotation that makes [pp pq; pq qq] diagonal. */
static double tangent(double pp, double qq, double pq) {
    const double cotangent = (qq - pp) / (2 * pq);
    return copysign(1, cotangent) / (fabs(cotangent) + hypot(1, cotangent));
}

static void rotate(double *p, double *q, int64_t step, int64_t count, double t) {
    const double c = 1 / hypot(1, t), s = t * c;
    for (int64_t i = 0; i < count * step; i += step) {
        const double held = p[i];
        p[i] = c * held - s * q[i];
        q[i] = s * held + c * q[i];
    }
}

/* Sorts the keys upwards, and with them the rows of x[n, width] and y[n, n]. */
static void sort_rows(double *keys, int64_t n, double *x, int64_t width, double *y) {
    for (int64_t i = 0; i < n; i++) {
        int64_t least = i;
        for (int64_t j = i; j < n; j++) least = keys[j] < keys[least] ? j : least;
        swap(keys + i, keys + least, 1);
        swap(x + i * width, x + least * width, width);
        swap(y + i * n, y + least * n, n);
    }
}

enum { MAX_SWEEPS = 60 };

static tn_matrix_fault eigh(const item *it) {
    const int64_t n = it->n;
    symmetrize(it);
    const double scale = normalize(it);
    double *a = it->a, *vectors = new_reals(it->job, n * n);
    if (!vectors || isnan(scale)) return TN_MATRIX_NOT_FINITE;
    set_identity(vectors, n, n);
    for (int sweep = 0, has_turned = true; has_turned; sweep++) {
        if (sweep == MAX_SWEEPS) return TN_MATRIX_NO_CONVERGENCE;
        has_turned = false;
        for (int64_t p = 0; p < n && !tn_job_cancelled(it->job); p++)
            for (int64_t q = p + 1; q < n; q++) {
                if (fabs(a[p * n + q]) <= DBL_EPSILON / 16) continue;
                const double t = tangent(a[p * n + p], a[q * n + q], a[p * n + q]);
                rotate(a + p * n, a + q * n, 1, n, t);
                rotate(a + p, a + q, n, n, t);
                rotate(vectors + p * n, vectors + q * n, 1, n, t);
                a[p * n + q] = a[q * n + p] = 0;
                has_turned = true;
            }
    }
    for (int64_t i = 0; i < n; i++) it->out[0][i] = a[i * n + i] * scale;
    sort_rows(it->out[0], n, a, 0, vectors);
    if (tn_job_int(it->job, "vectors")) transpose(it->out[1], vectors, n, n);
    return TN_MATRIX_FINE;
}

/* Rotates the n rows of x[n, m] until they are orthogonal, and those of `turns` alike. */
static bool orthogonalize(const tn_job *job, double *x, int64_t n, int64_t m, double *turns) {
    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
        bool has_turned = false;
        for (int64_t p = 0; p < n && !tn_job_cancelled(job); p++)
            for (int64_t q = p + 1; q < n; q++) {
                const double pp = dot(x + p * m, x + p * m, m), qq = dot(x + q * m, x + q * m, m);
                const double pq = dot(x + p * m, x + q * m, m), noise = DBL_EPSILON * DBL_EPSILON;
                if (pq * pq <= noise * (double)m * pp * qq || fmin(pp, qq) <= noise / 256) continue;
                rotate(x + p * m, x + q * m, 1, m, tangent(pp, qq, pq));
                rotate(turns + p * n, turns + q * n, 1, n, tangent(pp, qq, pq));
                has_turned = true;
            }
        if (!has_turned) return true;
    }
    return false;
}

/* One-sided Jacobi on the vectors along the longer side. Their QR then gives an orthonormal basis,
 * whatever the rank. */
static tn_matrix_fault svd(const item *it) {
    const bool is_tall = it->m >= it->n;
    const int64_t m = is_tall ? it->m : it->n, n = is_tall ? it->n : it->m;
    const bool is_full = strcmp(tn_job_string(it->job, "mode"), "full") == 0;
    const int64_t count = is_full ? m : n;
    const double scale = normalize(it);
    double *x = is_tall ? new_reals(it->job, n * m) : it->a, *values = it->out[1];
    double *turns = new_reals(it->job, n * n), *basis = new_reals(it->job, count * m);
    if (!basis || isnan(scale)) return TN_MATRIX_NOT_FINITE;
    if (is_tall) transpose(x, it->a, m, n);
    set_identity(turns, n, n);
    if (!orthogonalize(it->job, x, n, m, turns)) return TN_MATRIX_NO_CONVERGENCE;
    for (int64_t i = 0; i < n; i++) values[i] = -norm(x + i * m, m);
    sort_rows(values, n, x, m, turns);
    for (int64_t i = 0; i < n; i++) values[i] *= -scale;
    if (it->job->outputs[0]->shape.rank == 1) return TN_MATRIX_FINE;

    householder(it->job, x, m, n, basis, count);
    for (int64_t i = 0; i < n * n; i++) turns[i] *= copysign(1, x[i / n * m + i / n]);
    transpose(it->out[0], is_tall ? basis : turns, is_tall ? count : n, it->m);
    memcpy(it->out[2], is_tall ? turns : basis, (size_t)(is_tall ? n * n : count * m) * sizeof *x);
    return TN_MATRIX_FINE;
}

/* The `data` of a kernel here, which run_in_reals sees as its first member. */
typedef struct batched {
    real_function in_reals;
    method *compute;
} batched;

static void compute_batch(const tn_job *job, const double *const *in, double *const *out) {
    for_each_item(job, in, out, ((const batched *)job->data)->compute);
}

static tn_status run_and_orient(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    if (run_in_reals(job) != TN_OK) return tn_scope_status(job->scope);
    for (int64_t i = 0; i < size_between(shape, 0, shape->rank - 2) && goes_on(job, i); i++)
        tn_job_orient_vectors(job, i);
    return TN_OK;
}

#define BATCHED(name, method, known, runner, types)                                                \
    KERNEL(.op = (name), .dtypes = (types), .attributes = (known), .flags = ANY_LAYOUT,            \
           .data = &(const batched){{compute_batch}, method}, .run = (runner))
#define WIDE (TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64))

const tn_kernel *const factorization_kernels[] = {
    BATCHED("solve", solve, "", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("inv", solve, "", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("solve_triangular", solve_triangular, "upper unitriangular", run_in_reals,
            TN_DTYPES_FLOAT),
    BATCHED("det", det, "", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("slogdet", slogdet, "", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("cholesky", cholesky, "upper", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("qr", qr, "mode", run_in_reals, TN_DTYPES_FLOAT),
    BATCHED("eigh", eigh, "upper vectors", run_and_orient, WIDE),
    BATCHED("svd", svd, "mode", run_and_orient, WIDE),
    NULL,
};
