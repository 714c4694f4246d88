/* Methods by orthogonal transformations: QR, least squares, and the symmetric and singular value
 * decompositions. The last two are the steps of syevd and gesdd, of which the last are shared. */
#include "backends/openblas/lapack.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* LAPACK's own blocks are at most this wide. */
enum { LAPACK_BLOCK = 64 };

static bool gives_vectors(const problem *p, int output) {
    return p->job->outputs[output]->shape.rank > 1;
}

tn_matrix_fault factor_qr(problem *p) {
    const int64_t count = gives_vectors(p, 0) ? output_matrix(p, 0).columns : 0;
    reflectors q = take_reflectors(p, take_matrix(p, p->a.rows, p->a.columns), count);
    const matrix basis = take_matrix(p, p->a.rows, count), r = output_matrix(p, 1);
    if (!p->memory) return TN_MATRIX_FINE;
    copy_matrix(p, q.f.a, p->a);
    reflectors_by_qr(p, &q);
    copy_matrix(p, r, part(p, q.f.a, 0, 0, r.rows, r.columns));
    clear_below_diagonal(p, r);
    if (count == 0) return TN_MATRIX_FINE;
    reflect(p, &q, FORM_Q, basis);
    copy_matrix(p, output_matrix(p, 0), basis);
    return TN_MATRIX_FINE;
}

enum { SMALL = 32 };

/* A lower bound of a small triangle's reciprocal condition, from the system whose terms never
 * cancel. It mostly spares LAPACK's estimate, which costs more than the factorisation. */
static double least_rcond(const problem *p, matrix r) {
    double x[SMALL], norm = 0, inverse_norm = 0;
    for (int64_t i = r.columns - 1; i >= 0; i--) {
        double sum = 1, size = fabs(element(p, r, i, i));
        for (int64_t j = i + 1; j < r.columns; j++) {
            sum += fabs(element(p, r, i, j)) * x[j];
            size += fabs(element(p, r, i, j));
        }
        x[i] = sum / fabs(element(p, r, i, i));
        norm = fmax(norm, size);
        inverse_norm = fmax(inverse_norm, x[i]);
    }
    return 1 / (norm * inverse_norm);
}

/* A tall matrix that is clearly of full rank needs only a plain QR. Any other gets gelsy. */
tn_matrix_fault solve_least_squares(problem *p) {
    const lapack *call = p->call;
    const int64_t m = p->a.rows, n = p->a.columns, k = p->b.columns;
    const int64_t room = 4 * n + LAPACK_BLOCK * (most(n, k) + 2 * LAPACK_BLOCK);
    reflectors q = take_reflectors(p, take_matrix(p, m, n), k);
    const matrix a = q.f.a, x = take_matrix(p, most(m, n), k), rcond = take_matrix(p, 1, 1);
    void *work = take(p, room);
    blasint *integers = take_integers(p, n), rank, info;
    if (!p->memory) return TN_MATRIX_FINE;
    double limit = tn_job_float(p->job, "rcond");
    if (limit < 0) limit = (double)most(m, n) * (p->bytes == 4 ? FLT_EPSILON : DBL_EPSILON);

    copy_matrix(p, a, p->a);
    copy_matrix(p, part(p, x, 0, 0, m, k), p->b);
    if (!is_finite(p, a, false)) return TN_MATRIX_NOT_FINITE;
    if (m >= n) reflectors_by_qr(p, &q);
    bool is_full = m >= n && n <= SMALL && least_rcond(p, a) > limit;
    if (m >= n && !is_full) {
        call->trcon("1", "U", "N", I_(n), AT(a, 0, 0), rcond.data, work, integers, &info, 1, 1, 1);
        is_full = element(p, rcond, 0, 0) > limit;
    }
    if (is_full) {
        reflect(p, &q, APPLY_TRANSPOSE, x);
        call->trsm("L", "U", "N", "N", I_(n), I_(k), call->one, AT(a, 0, 0), AT(x, 0, 0), 1, 1, 1,
                   1);
    } else if (!tn_job_cancelled(p->job)) {
        copy_matrix(p, a, p->a);
        memset(integers, 0, (size_t)n * sizeof *integers);
        set_element(p, rcond, 0, 0, limit);
        call->gelsy(I_(m), I_(n), I_(k), AT(a, 0, 0), AT(x, 0, 0), integers, rcond.data, &rank,
                    work, I_(room), &info);
    }
    copy_matrix(p, output_matrix(p, 0), part(p, x, 0, 0, n, k));
    return TN_MATRIX_FINE;
}

/* The reflections of a reduction that leave the first row and column alone. */
static reflectors take_inner_reflectors(problem *p, matrix a, int64_t columns) {
    if (p->memory) a.data = at(p, a, 1, 0);
    a.rows = a.columns = a.rows - 1;
    return take_reflectors(p, a, columns);
}

static void reflect_inner(const problem *p, reflectors *q, matrix c) {
    reflectors_from_tau(p, q);
    reflect(p, q, APPLY_Q, part(p, c, 1, 0, c.rows - 1, c.columns));
}

tn_matrix_fault factor_symmetric(problem *p) {
    const int64_t n = p->a.rows, count = gives_vectors(p, 1) ? n : 0;
    const int64_t room = count * n + LAPACK_BLOCK * n, integer_room = 5 * n + 3;
    const matrix a = take_matrix(p, n, n), vectors = take_matrix(p, n, count);
    reflectors q = take_inner_reflectors(p, a, n);
    void *off_diagonal = take(p, n), *work = take(p, room);
    blasint *integers = take_integers(p, integer_room), info;
    if (!p->memory) return TN_MATRIX_FINE;
    void *values = output_vector(p, 0).data;

    copy_matrix(p, a, tn_job_int(p->job, "upper") ? transposed(p->a) : p->a);
    if (!is_finite(p, a, true)) return TN_MATRIX_NOT_FINITE;
    p->call->sytrd("L", I_(n), AT(a, 0, 0), values, off_diagonal, q.tau, work, I_(room), &info, 1);
    if (tn_job_cancelled(p->job)) return TN_MATRIX_FINE;
    if (count == 0)
        p->call->sterf(I_(n), values, off_diagonal, &info);
    else
        p->call->stedc("I", I_(n), values, off_diagonal, AT(vectors, 0, 0), work, I_(room),
                       integers, I_(integer_room), &info, 1);
    if (info != 0 || count == 0) return info ? TN_MATRIX_NO_CONVERGENCE : TN_MATRIX_FINE;
    reflect_inner(p, &q, vectors);
    copy_matrix(p, output_matrix(p, 1), vectors);
    tn_job_orient_vectors(p->job, p->item);
    return TN_MATRIX_FINE;
}

/* Of A or A^T, whichever is tall. Unless that is square, its R is what is decomposed. */
tn_matrix_fault factor_singular(problem *p) {
    const bool is_tall = p->a.rows >= p->a.columns, has_vectors = gives_vectors(p, 0);
    const matrix given = is_tall ? p->a : transposed(p->a);
    const int64_t m = given.rows, n = given.columns, kept = has_vectors ? n : 0;
    const int64_t count = strcmp(tn_job_string(p->job, "mode"), "full") == 0 ? m : kept;
    const int64_t room = 3 * kept * n + 2 * LAPACK_BLOCK * n;
    reflectors outer = take_reflectors(p, take_matrix(p, m, n), count);
    const matrix square = m > n ? take_matrix(p, n, n) : outer.f.a;
    reflectors left = take_reflectors(p, square, n);
    reflectors right = take_inner_reflectors(p, transposed(square), n);
    const matrix u = take_matrix(p, m, count), v = take_matrix(p, n, kept);
    const matrix vt = take_matrix(p, n, kept);
    void *off_diagonal = take(p, n), *work = take(p, room);
    blasint *integers = take_integers(p, 8 * n), info;
    if (!p->memory) return TN_MATRIX_FINE;
    void *values = output_vector(p, 1).data;

    copy_matrix(p, outer.f.a, given);
    if (!is_finite(p, outer.f.a, false)) return TN_MATRIX_NOT_FINITE;
    if (m > n) {
        reflectors_by_qr(p, &outer);
        copy_matrix(p, square, part(p, outer.f.a, 0, 0, n, n));
        clear_below_diagonal(p, square);
        set_identity(p, u, 0);
    }
    if (tn_job_cancelled(p->job)) return TN_MATRIX_FINE;
    p->call->gebrd(I_(n), I_(n), AT(square, 0, 0), values, off_diagonal, left.tau, right.tau, work,
                   I_(room), &info);
    if (tn_job_cancelled(p->job)) return TN_MATRIX_FINE;
    if (has_vectors)
        p->call->bdsdc("U", "I", I_(n), values, off_diagonal, AT(u, 0, 0), AT(vt, 0, 0), NULL, NULL,
                       work, integers, &info, 1, 1);
    else
        p->call->lasq1(I_(n), values, off_diagonal, work, &info);
    if (info != 0 || !has_vectors) return info ? TN_MATRIX_NO_CONVERGENCE : TN_MATRIX_FINE;

    reflectors_from_tau(p, &left);
    reflect(p, &left, APPLY_Q, part(p, u, 0, 0, n, n));
    if (m > n) reflect(p, &outer, APPLY_Q, u);
    copy_matrix(p, v, transposed(vt));
    reflect_inner(p, &right, v);
    copy_matrix(p, output_matrix(p, 0), is_tall ? u : v);
    copy_matrix(p, output_matrix(p, 2), transposed(is_tall ? v : u));
    tn_job_orient_vectors(p->job, p->item);
    return TN_MATRIX_FINE;
}
