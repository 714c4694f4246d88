/* Products of Householder reflections, in blocks. LAPACK's own routines for them write to the
 * reflections for a moment, so two threads could not share those. */
#include "backends/openblas/lapack.h"

static bool lies_in_rows(const reflectors *q) { return q->f.a.row_stride != 1; }

/* The block of reflections from (k, k), as two arguments. */
#define BLOCK(q, k)                                                                                \
    at(p, (q)->f.a, k, k), I_(lies_in_rows(q) ? (q)->f.a.row_stride : (q)->f.a.column_stride)

static void form_triangle(const problem *p, void *context, int64_t k, int64_t width) {
    const reflectors *q = context;
    p->call->larft("F", lies_in_rows(q) ? "R" : "C", I_(q->f.a.rows - k), I_(width), BLOCK(q, k),
                   q->tau + k * p->bytes, AT(q->t, 0, k), 1, 1);
}

/* On columns [first, first + count) of `c`. */
static void apply_block(const problem *p, const reflectors *q, int64_t k, const char *transpose,
                        matrix c, int64_t first, int64_t count) {
    const int64_t width = least(q->f.width, q->t.columns - k);
    p->call->larfb("L", transpose, "F", lies_in_rows(q) ? "R" : "C", I_(q->f.a.rows - k), I_(count),
                   I_(width), BLOCK(q, k), AT(q->t, 0, k), AT(c, k, first),
                   q->work + first * q->f.width * p->bytes, I_(count), 1, 1, 1, 1);
}

/* The recursive routine pays once a panel leaves the cache. */
static void qr_panel(const problem *p, blocked *f, int64_t k, int64_t width) {
    reflectors *q = (reflectors *)f;
    const int64_t rows = f->a.rows - k;
    blasint info;
    if (rows * width > 8192) {
        p->call->geqrt3(I_(rows), I_(width), AT(f->a, k, k), AT(q->t, 0, k), &info);
        return;
    }
    p->call->geqr2(I_(rows), I_(width), AT(f->a, k, k), q->tau + k * p->bytes, at(p, q->t, 0, k),
                   &info);
    form_triangle(p, q, k, width);
}

static void qr_update(const problem *p, blocked *f, int64_t k, int64_t width, int64_t first,
                      int64_t count) {
    (void)width;
    apply_block(p, (reflectors *)f, k, "T", f->a, first, count);
}

reflectors take_reflectors(problem *p, matrix a, int64_t columns) {
    const int64_t count = least(a.rows, a.columns);
    const bool is_narrow = count <= 96 || (count <= 256 && a.rows > 16 * count);
    const int64_t width = is_narrow ? 16 : count <= 1024 ? 32 : 64;
    reflectors q = {.f = {a, width, qr_panel, qr_update, 0, false}};
    q.t = take_matrix(p, q.f.width, count);
    q.tau = take(p, count + 1);
    q.work = take(p, q.f.width * most(columns, a.columns));
    return q;
}

void reflectors_by_qr(const problem *p, reflectors *q) { factor_in_blocks(p, &q->f); }

void reflectors_from_tau(const problem *p, reflectors *q) {
    for_each_block(p, 0, q->t.columns, q->f.width, form_triangle, q);
}

typedef struct reflecting {
    const reflectors *q;
    reflection how;
    matrix c;
} reflecting;

static void reflect_columns(const problem *p, void *context, int64_t first, int64_t count) {
    const reflecting *r = context;
    const int64_t width = r->q->f.width, blocks = (r->q->t.columns + width - 1) / width;
    for (int64_t i = 0; i < blocks && !tn_job_cancelled(p->job); i++) {
        const int64_t k = (r->how == APPLY_TRANSPOSE ? i : blocks - 1 - i) * width;
        const int64_t from = r->how == FORM_Q ? most(first, k) : first;
        if (from < first + count)
            apply_block(p, r->q, k, r->how == APPLY_TRANSPOSE ? "T" : "N", r->c, from,
                        first + count - from);
    }
}

void reflect(const problem *p, const reflectors *q, reflection how, matrix c) {
    if (how == FORM_Q) set_identity(p, c, 0);
    if (c.rows > 0)
        for_each_block(p, 0, c.columns, block_of_columns(c.rows, c.columns), reflect_columns,
                       &(reflecting){q, how, c});
}
