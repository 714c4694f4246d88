/* Methods that end in triangles: LU, substitution and Cholesky. A row-major matrix is LAPACK's
 * transpose, so they work on that, which is copied without turning it. */
#include "backends/openblas/lapack.h"

#include <math.h>

static int64_t panel_width(int64_t n) { return n <= 192 ? n : n <= 1024 ? 64 : 128; }

/* A^T = P L U */
typedef struct lu {
    blocked f;
    blasint *pivots;
    matrix x; /* the right sides, as they are solved */
} lu;

static void lu_panel(const problem *p, blocked *f, int64_t k, int64_t width) {
    blasint *pivots = ((lu *)f)->pivots + k, info;
    p->call->getrf(I_(f->a.rows - k), I_(width), AT(f->a, k, k), pivots, &info);
    for (int64_t i = 0; i < width; i++) pivots[i] += (blasint)k;
}

static void lu_update(const problem *p, blocked *f, int64_t k, int64_t width, int64_t first,
                      int64_t count) {
    const lapack *call = p->call;
    const matrix a = f->a;
    call->laswp(I_(count), AT(a, 0, first), I_(k + 1), I_(k + width), ((lu *)f)->pivots, I_(1));
    call->trsm("L", "L", "N", "U", I_(width), I_(count), call->one, AT(a, k, k), AT(a, k, first), 1,
               1, 1, 1);
    call->gemm("N", "N", I_(a.rows - k - width), I_(count), I_(width), call->minus_one,
               AT(a, k + width, k), AT(a, k, first), call->one, AT(a, k + width, first), 1, 1);
}

static void swap_later_rows(const problem *p, void *context, int64_t first, int64_t count) {
    const lu *u = context;
    if (first + count < u->f.a.rows)
        p->call->laswp(I_(count), AT(u->f.a, 0, first), I_(first + count + 1), I_(u->f.a.rows),
                       u->pivots, I_(1));
}

static lu take_lu(problem *p) {
    const int64_t n = p->a.rows;
    lu u = {.f = {take_matrix(p, n, n), panel_width(n), lu_panel, lu_update, 0, false}};
    u.pivots = take_integers(p, n);
    return u;
}

static bool has_zero_pivot(const problem *p, matrix a) {
    for (int64_t i = 0; i < a.rows; i++)
        if (element(p, a, i, i) == 0) return true;
    return false;
}

/* False if it was cancelled, which leaves the pivots unset. */
static bool factor_lu(const problem *p, lu *u) {
    copy_matrix(p, u->f.a, transposed(p->a));
    factor_in_blocks(p, &u->f);
    if (!tn_job_cancelled(p->job)) for_each_block(p, 0, p->a.rows, u->f.width, swap_later_rows, u);
    return !tn_job_cancelled(p->job);
}

static void solve_columns(const problem *p, void *context, int64_t first, int64_t count) {
    const lu *u = context;
    const int64_t n = p->a.rows;
    const matrix x = part(p, u->x, 0, first, n, count);
    blasint info;
    copy_block(p, x, part(p, p->b, 0, first, n, count));
    p->call->getrs("T", I_(n), I_(count), AT(u->f.a, 0, 0), u->pivots, AT(x, 0, 0), &info, 1);
    copy_block(p, part(p, output_matrix(p, 0), 0, first, n, count), x);
}

tn_matrix_fault solve_by_lu(problem *p) {
    lu u = take_lu(p);
    u.x = take_matrix(p, p->b.rows, p->b.columns);
    if (!p->memory || !factor_lu(p, &u)) return TN_MATRIX_FINE;
    if (has_zero_pivot(p, u.f.a)) return TN_MATRIX_SINGULAR;
    for_each_block(p, 0, u.x.columns, block_of_columns(u.x.rows, u.x.columns), solve_columns, &u);
    return TN_MATRIX_FINE;
}

/* Columns of U^-1 L^-1. Those of L^-1 are 0 above the diagonal. */
static void invert_columns(const problem *p, void *context, int64_t first, int64_t count) {
    const lu *u = context;
    const lapack *call = p->call;
    const int64_t n = p->a.rows;
    set_identity(p, part(p, u->x, 0, first, n, count), first);
    call->trsm("L", "L", "N", "U", I_(n - first), I_(count), call->one, AT(u->f.a, first, first),
               AT(u->x, first, first), 1, 1, 1, 1);
    call->trsm("L", "U", "N", "N", I_(n), I_(count), call->one, AT(u->f.a, 0, 0),
               AT(u->x, 0, first), 1, 1, 1, 1);
}

tn_matrix_fault invert_by_lu(problem *p) {
    const int64_t n = p->a.rows;
    lu u = take_lu(p);
    if (!p->memory || !factor_lu(p, &u)) return TN_MATRIX_FINE;
    if (has_zero_pivot(p, u.f.a)) return TN_MATRIX_SINGULAR;
    u.x = transposed(output_matrix(p, 0));
    for_each_block(p, 0, n, block_of_columns(n, n), invert_columns, &u);
    for (int64_t c = n - 1; c >= 0; c--)
        if (u.pivots[c] - 1 != c)
            p->call->swap(I_(n), at(p, u.x, 0, c), I_(1), at(p, u.x, 0, u.pivots[c] - 1), I_(1));
    return TN_MATRIX_FINE;
}

/* det, or with two outputs slogdet. */
tn_matrix_fault determinant_by_lu(problem *p) {
    lu u = take_lu(p);
    if (!p->memory) return TN_MATRIX_FINE;
    copy_matrix(p, u.f.a, transposed(p->a));
    factor_in_blocks(p, &u.f);
    const bool takes_logarithm = p->job->output_count == 2;
    double results[] = {1, 0};
    for (int64_t i = 0; i < p->a.rows && !tn_job_cancelled(p->job); i++) {
        const double pivot = element(p, u.f.a, i, i) * (u.pivots[i] - 1 == i ? 1 : -1);
        results[0] *= takes_logarithm ? (pivot > 0) - (pivot < 0) : pivot;
        if (takes_logarithm) results[1] += log(fabs(pivot));
    }
    for (int i = 0; i <= takes_logarithm; i++)
        set_element(p, (matrix){.data = p->job->outputs[i]->data, .row_stride = 1}, p->item, 0,
                    results[i]);
    return TN_MATRIX_FINE;
}

/* A column-major triangle, which is A or A^T. */
typedef struct triangle {
    matrix a;
    const char *side, *diagonal;
    bool is_transposed;
} triangle;

/* trsv takes a lock for its workspace, on which the threads of a batch of small systems would wait.
 * Runs of a fixed length let the compiler use vectors. */
enum { MOST_PLAIN_ROWS = 96, RUN = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
#define PLAIN_TRSV(name, type)                                                                     \
    static void name(const problem *p, const triangle *t, type *restrict x) {                      \
        const int64_t n = p->a.rows;                                                               \
        const bool is_upper = *t->side == 'U', is_unit = *t->diagonal == 'U';                      \
        for (int64_t step = 0; step < n; step++) {                                                 \
            const int64_t j = is_upper == t->is_transposed ? step : n - 1 - step;                  \
            const type *restrict column = (const type *)t->a.data + j * t->a.column_stride;        \
            const type diagonal = is_unit ? 1 : column[j];                                         \
            const int64_t end = is_upper ? j : n;                                                  \
            int64_t i = is_upper ? 0 : j + 1;                                                      \
            if (t->is_transposed) {                                                                \
                type sums[RUN] = {0}, rest = x[j];                                                 \
                for (; i + RUN <= end; i += RUN)                                                   \
                    for (int k = 0; k < RUN; k++) sums[k] += column[i + k] * x[i + k];             \
                for (; i < end; i++) rest -= column[i] * x[i];                                     \
                x[j] = (rest - ((sums[0] + sums[1]) + (sums[2] + sums[3]))) / diagonal;            \
                continue;                                                                          \
            }                                                                                      \
            const type solved = x[j] /= diagonal;                                                  \
            for (; i + RUN <= end; i += RUN)                                                       \
                for (int k = 0; k < RUN; k++) x[i + k] -= solved * column[i + k];                  \
            for (; i < end; i++) x[i] -= solved * column[i];                                       \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
PLAIN_TRSV(plain_trsv_f32, float)
PLAIN_TRSV(plain_trsv_f64, double)

/* X^T A^T = B^T, in the output. */
static void substitute(const problem *p, void *context, int64_t first, int64_t count) {
    const triangle *t = context;
    const int64_t n = p->a.rows;
    const matrix x = part(p, output_matrix(p, 0), 0, first, n, count);
    copy_block(p, x, part(p, p->b, 0, first, n, count));
    const bool is_plain = p->b.columns == 1 && n <= MOST_PLAIN_ROWS;
    if (is_plain && p->bytes == 4)
        plain_trsv_f32(p, t, (void *)x.data);
    else if (is_plain)
        plain_trsv_f64(p, t, (void *)x.data);
    else if (count == 1)
        p->call->trsv(t->side, t->is_transposed ? "T" : "N", t->diagonal, I_(n), AT(t->a, 0, 0),
                      x.data, I_(x.row_stride), 1, 1, 1);
    else
        p->call->trsm("R", t->side, t->is_transposed ? "N" : "T", t->diagonal, I_(count), I_(n),
                      p->call->one, AT(t->a, 0, 0), x.data, I_(x.row_stride), 1, 1, 1, 1);
}

tn_matrix_fault solve_triangle(problem *p) {
    const bool is_unit = tn_job_int(p->job, "unitriangular"), upper = tn_job_int(p->job, "upper");
    const bool is_readable = p->a.rows > 1 && blas_can_read(&p->a);
    triangle t = {.diagonal = is_unit ? "U" : "N",
                  .is_transposed = !is_readable || p->a.row_stride != 1};
    t.side = upper != t.is_transposed ? "U" : "L";
    t.a = t.is_transposed ? transposed(p->a) : p->a;
    if (!is_readable) t.a = take_matrix(p, p->a.rows, p->a.rows);
    if (!p->memory) return TN_MATRIX_FINE;
    if (!is_unit && has_zero_pivot(p, p->a)) return TN_MATRIX_SINGULAR;
    if (!is_readable) copy_matrix(p, t.a, transposed(p->a));
    for_each_block(p, 0, p->b.columns, block_of_columns(p->b.rows, p->b.columns), substitute, &t);
    return TN_MATRIX_FINE;
}

/* A = U^T U, a block of rows of U at a time. */
static void cholesky_panel(const problem *p, blocked *f, int64_t k, int64_t width) {
    const lapack *call = p->call;
    blasint info;
    call->syrk("U", "T", I_(width), I_(k), call->minus_one, AT(f->a, 0, k), call->one,
               AT(f->a, k, k), 1, 1);
    call->potrf("U", I_(width), AT(f->a, k, k), &info, 1);
    f->has_failed |= info != 0 || isnan(element(p, f->a, k + width - 1, k + width - 1));
}

static void cholesky_update(const problem *p, blocked *f, int64_t k, int64_t width, int64_t first,
                            int64_t count) {
    const lapack *call = p->call;
    const matrix a = f->a;
    call->gemm("T", "N", I_(width), I_(count), I_(k), call->minus_one, AT(a, 0, k), AT(a, 0, first),
               call->one, AT(a, k, first), 1, 1);
    call->trsm("L", "U", "T", "N", I_(width), I_(count), call->one, AT(a, k, k), AT(a, k, first), 1,
               1, 1, 1);
}

tn_matrix_fault factor_cholesky(problem *p) {
    const int64_t n = p->a.rows;
    const bool upper = tn_job_int(p->job, "upper");
    blocked f = {upper ? take_matrix(p, n, n) : transposed(output_matrix(p, 0)),
                 panel_width(n),
                 cholesky_panel,
                 cholesky_update,
                 0,
                 false};
    if (!p->memory) return TN_MATRIX_FINE;
    copy_matrix(p, f.a, upper ? p->a : transposed(p->a));
    factor_in_blocks(p, &f);
    clear_below_diagonal(p, f.a);
    if (upper) copy_matrix(p, output_matrix(p, 0), f.a);
    return f.has_failed ? TN_MATRIX_NOT_DEFINITE : TN_MATRIX_FINE;
}
