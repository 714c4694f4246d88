/* Systems and factorisations of small matrices, a vector's worth at a time and in f64. Large ones
 * are declined, and so go to LAPACK. */
#include "backends/simd/simd.h"

#include <stdatomic.h>
#include <string.h>
#include <tenon/matrices.h>

enum { MOST_LANES = 8 };

/* The items [first, first + count) of the batch. The first also fills any spare lanes. */
typedef struct group {
    const tn_job *job;
    const matrix_kernels *kernels;
    int m, n, k; /* of a[m, n] and b[m, k] */
    int lanes, count;
    int64_t first, offsets[2][MOST_LANES];
    bool upper, unit;
    double *memory;
    tn_matrix_fault faults[MOST_LANES];
} group;

/* Where element (i, j) of a matrix is among vectors. */
typedef struct layout {
    double *start;
    int row_stride, column_stride;
} layout;

static double *vector_at(const group *g, double *start, int index) {
    return start + (ptrdiff_t)index * g->lanes;
}

static double *element_of(const group *g, layout x, int i, int j) {
    return vector_at(g, x.start, i * x.row_stride + j * x.column_stride);
}

static void load(const group *g, layout to, int input) {
    const tn_operand *x = g->job->inputs[input];
    const int64_t *offsets = g->offsets[input];
    const int lanes = g->lanes;
    for (int i = 0; i < g->m; i++)
        for (int j = 0; j < (input ? g->k : g->n); j++) {
            const int64_t at = i * stride_at(x, -2) + j * stride_at(x, -1);
            double *out = element_of(g, to, i, j);
            if (x->dtype == TN_F32)
                for (int l = 0; l < lanes; l++) out[l] = ((const float *)x->data)[offsets[l] + at];
            else
                for (int l = 0; l < lanes; l++) out[l] = ((const double *)x->data)[offsets[l] + at];
        }
}

static void store(const group *g, int output, layout from, int rows, int columns) {
    const tn_operand *y = g->job->outputs[output];
    const int64_t size = (int64_t)rows * columns;
    const int count = g->count;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            const int64_t at = g->first * size + (int64_t)i * columns + j;
            const double *in = element_of(g, from, i, j);
            if (y->dtype == TN_F32)
                for (int l = 0; l < count; l++) ((float *)y->data)[at + l * size] = (float)in[l];
            else
                for (int l = 0; l < count; l++) ((double *)y->data)[at + l * size] = in[l];
        }
}

static void fill(const group *g, double *vector, double value) {
    for (int l = 0; l < g->lanes; l++) vector[l] = value;
}

static void multiply(const group *g, double *vectors, int count, const double *factor) {
    for (int i = 0; i < count; i++)
        for (int l = 0; l < g->lanes; l++) vector_at(g, vectors, i)[l] *= factor[l];
}

/* Solves [A, B], whose A is upper triangular. */
static void finish_system(group *g, layout solution) {
    const int width = g->n + g->k;
    for (int i = 0; i < g->n; i++)
        for (int l = 0; l < g->count; l++)
            if (vector_at(g, g->memory, i * width + i)[l] == 0) g->faults[l] = TN_MATRIX_SINGULAR;
    g->kernels->substitute(g->memory, g->n, width);
    store(g, 0, solution, g->n, g->k);
}

/* Also inv, which has no right side. */
static void solve(group *g) {
    const int n = g->n, width = n + g->k;
    const layout b = {vector_at(g, g->memory, n), width, 1};
    load(g, (layout){g->memory, width, 1}, 0);
    if (g->job->input_count > 1) load(g, b, 1);
    for (int i = 0; g->job->input_count == 1 && i < n; i++)
        for (int j = 0; j < n; j++) fill(g, element_of(g, b, i, j), i == j);
    g->kernels->eliminate(g->memory, n, width, vector_at(g, g->memory, n * width));
    finish_system(g, b);
}

/* A lower triangle is an upper one with its rows and columns reversed. */
static void solve_triangular(group *g) {
    const int n = g->n, width = n + g->k, step = g->upper ? 1 : -1, last = g->upper ? 0 : n - 1;
    const layout a = {vector_at(g, g->memory, last * width + last), step * width, step};
    const layout b = {vector_at(g, g->memory, last * width + n), step * width, 1};
    load(g, a, 0);
    load(g, b, 1);
    for (int i = 0; g->unit && i < n; i++) fill(g, element_of(g, a, i, i), 1);
    finish_system(g, b);
}

/* det, or with two outputs slogdet, which takes a logarithm only when the product leaves its
 * range. */
static void determinant(group *g) {
    const int n = g->n;
    const layout a = {g->memory, n, 1}, product = {vector_at(g, g->memory, n * n), 0, 0};
    load(g, a, 0);
    g->kernels->eliminate(a.start, n, n, product.start);
    double logarithms[MOST_LANES] = {0};
    for (int i = 0; g->job->output_count == 1 && i < n; i++)
        multiply(g, product.start, 1, element_of(g, a, i, i));
    for (int l = 0; g->job->output_count == 2 && l < g->count; l++) {
        double size = 1;
        for (int i = 0; i < n; i++) {
            const double pivot = element_of(g, a, i, i)[l];
            product.start[l] *= (pivot > 0) - (pivot < 0);
            if (fabs(size * pivot) > 1e-150 && fabs(size * pivot) < 1e150)
                size *= fabs(pivot);
            else
                logarithms[l] += log(fabs(pivot));
        }
        logarithms[l] += log(size);
    }
    store(g, 0, product, 1, 1);
    if (g->job->output_count == 2) store(g, 1, (layout){logarithms, 0, 0}, 1, 1);
}

/* Loads a[n, n] so that the triangle that is to be read is the lower. Gives its layout. */
static layout load_lower(const group *g) {
    const layout a = {g->memory, g->upper ? 1 : g->n, g->upper ? g->n : 1};
    load(g, a, 0);
    return a;
}

static void cholesky(group *g) {
    const int n = g->n;
    const layout a = load_lower(g);
    g->kernels->cholesky(a.start, n);
    for (int l = 0; l < g->count; l++)
        if (!(element_of(g, a, n - 1, n - 1)[l] > 0)) g->faults[l] = TN_MATRIX_NOT_DEFINITE;
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++) fill(g, vector_at(g, a.start, i * n + j), 0);
    store(g, 0, a, n, n);
}

/* How many vectors an output of a factorisation has along a dimension; 0 if it is not wanted. */
static int vector_count(const group *g, int output, int dim) {
    return g->job->outputs[output]->shape.rank > 1 ? (int)size_at(g->job->outputs[output], dim) : 0;
}

static void qr(group *g) {
    const int m = g->m, n = g->n, count = vector_count(g, 0, -1);
    const layout r = {g->memory, 1, m}, q = {vector_at(g, r.start, n * m), 1, m};
    double *tau = vector_at(g, q.start, count * m), *scale = vector_at(g, tau, n);
    load(g, r, 0);
    g->kernels->normalize(r.start, n * m, scale);
    g->kernels->householder(r.start, n, m, q.start, count, tau);
    for (int j = 0; j < n; j++) {
        multiply(g, element_of(g, r, 0, j), (int)min(j + 1, m), scale);
        for (int i = j + 1; i < m; i++) fill(g, element_of(g, r, i, j), 0);
    }
    store(g, 0, q, m, count);
    store(g, 1, r, vector_count(g, 1, -2), n);
}

static void finish_spectrum(group *g, bool has_converged, int output, double *values,
                            const double *scale) {
    const int count = (int)min(g->m, g->n);
    multiply(g, values, count, scale);
    store(g, output, (layout){values, 0, 1}, 1, count);
    for (int l = 0; l < g->count; l++) {
        if (!has_converged) g->faults[l] = TN_MATRIX_NO_CONVERGENCE;
        if (isnan(scale[l])) g->faults[l] = TN_MATRIX_NOT_FINITE;
        tn_job_orient_vectors(g->job, g->first + l);
    }
}

static void eigh(group *g) {
    const int n = g->n, count = vector_count(g, 1, -1);
    double *a = load_lower(g).start, *turns = vector_at(g, a, n * n);
    double *values = vector_at(g, turns, n * count), *scale = vector_at(g, values, n);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++)
            for (int l = 0; l < g->lanes; l++)
                vector_at(g, a, j * n + i)[l] = vector_at(g, a, i * n + j)[l];
    g->kernels->normalize(a, n * n, scale);
    const bool has_converged = g->kernels->diagonalize(a, n, values, turns, count);
    store(g, 1, (layout){turns, 1, n}, n, count);
    finish_spectrum(g, has_converged, 0, values, scale);
}

/* The vectors along the longer side are rotated until they are orthogonal. Their QR then gives an
 * orthonormal basis, whatever the rank. */
static void svd(group *g) {
    const bool is_tall = g->m >= g->n;
    const int m = is_tall ? g->m : g->n, n = is_tall ? g->n : g->m;
    const int count = is_tall ? vector_count(g, 0, -1) : vector_count(g, 2, -2);
    const int width = count ? n : 0;
    double *x = g->memory, *basis = vector_at(g, x, n * m), *turns = vector_at(g, basis, count * m);
    double *values = vector_at(g, turns, n * width), *tau = vector_at(g, values, n);
    double *scale = vector_at(g, tau, n);
    load(g, (layout){x, is_tall ? 1 : m, is_tall ? m : 1}, 0);
    g->kernels->normalize(x, n * m, scale);
    const bool has_converged = g->kernels->orthogonalize(x, n, m, values, turns, width);
    if (count) g->kernels->householder(x, n, m, basis, count, tau);
    for (int i = 0; i < width; i++) {
        double *sign = vector_at(g, x, i * m + i);
        for (int l = 0; l < g->lanes; l++) sign[l] = copysign(1, sign[l]);
        multiply(g, vector_at(g, turns, i * n), n, sign);
    }
    store(g, 0, (layout){is_tall ? basis : turns, 1, g->m}, g->m, is_tall ? count : width);
    store(g, 2, (layout){is_tall ? turns : basis, g->n, 1}, is_tall ? width : count, g->n);
    finish_spectrum(g, has_converged, 1, values, scale);
}

/* A method, and the largest matrix for which it beats LAPACK: with its lanes full, and with one. */
typedef struct method {
    void (*compute)(group *g);
    int many, few;
} method;

typedef struct batch {
    group first;
    tn_walk walk;
    int64_t groups, tasks, room;
    _Atomic int64_t earliest_fault; /* the item times 8, plus the fault */
} batch;

/* False if the matrices are too large. */
static bool describe(batch *work, const tn_job *job) {
    const method *how = job->data;
    const matrix_kernels *kernels = simd.isa.numerics[1]->matrices;
    const int64_t m = size_at(job->inputs[0], -2), n = size_at(job->inputs[0], -1);
    const int64_t k = size_at(job->inputs[job->input_count - 1], -1);
    tn_walk_matrices(&work->walk, job);
    const int64_t side = work->walk.total >= kernels->lanes ? how->many : how->few;
    if (min(m, n) > side || max(max(m, n), k) > 1024 ||
        max(max(m, n), k) * min(m, n) > 4 * side * side + 512)
        return false;
    work->first = (group){.job = job,
                          .kernels = kernels,
                          .m = (int)m,
                          .n = (int)n,
                          .k = (int)k,
                          .lanes = kernels->lanes,
                          .upper = tn_job_int(job, "upper"),
                          .unit = tn_job_int(job, "unitriangular")};
    int64_t vectors = m * n + 2 * max(m, n) + 2;
    for (int i = 0; i < job->output_count; i++)
        vectors += numel(job->outputs[i]) / work->walk.total;
    work->room = round_up(vectors * kernels->lanes, 8);
    work->groups = divide_up(work->walk.total, kernels->lanes);
    work->tasks = task_count(
        work->groups, work->room * (min(m, n) + 4) * (job->output_count > 1 ? 2 : 1), job->threads);
    return true;
}

static tn_status reshape_batch(tn_job *job) {
    batch work;
    if (!describe(&work, job)) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)work.room * sizeof(double) * (size_t)job->threads;
    return TN_OK;
}

static void run_groups(void *context, int64_t task, int worker) {
    batch *work = context;
    group g = work->first;
    g.memory = (double *)g.job->scratch->data + worker * work->room;
    g.first = part_start(work->groups, work->tasks, task) * g.lanes;
    const int64_t end =
        min(part_start(work->groups, work->tasks, task + 1) * g.lanes, work->walk.total);
    tn_cursor at;
    tn_walk_seek(&work->walk, &at, g.first);
    for (; g.first < end; g.first += g.lanes) {
        g.count = (int)min(g.lanes, end - g.first);
        for (int l = 0; l < g.lanes; l++) {
            for (int i = 0; i < 2; i++)
                g.offsets[i][l] = l < g.count ? at.offset[i] : g.offsets[i][0];
            tn_walk_next(&work->walk, &at);
        }
        ((const method *)g.job->data)->compute(&g);
        for (int l = 0; l < g.count; l++) {
            if (!g.faults[l]) continue;
            const int64_t fault = (g.first + l) * 8 + g.faults[l];
            for (int64_t seen = work->earliest_fault; fault < seen;)
                atomic_compare_exchange_weak(&work->earliest_fault, &seen, fault);
            return;
        }
    }
}

static tn_status run_batch(tn_job *job) {
    batch work = {.earliest_fault = INT64_MAX};
    describe(&work, job);
    run_tasks(job, work.tasks, run_groups, &work);
    const int64_t fault = work.earliest_fault;
    return fault == INT64_MAX ? TN_OK
                              : tn_job_fail_matrix(job, fault / 8, (tn_matrix_fault)(fault % 8));
}

#define SMALL(name, known, ...)                                                                    \
    KERNEL(.op = (name), .dtypes = F32 | TN_DTYPE_BIT(TN_F64), .attributes = (known),              \
           .flags = TN_KERNEL_STRIDED, .data = &(const method){__VA_ARGS__},                       \
           .reshape = reshape_batch, .run = run_batch)

const tn_kernel *const small_matrix_kernels[] = {
    SMALL("solve", "", solve, 32, 12),
    SMALL("inv", "", solve, 32, 12),
    SMALL("solve_triangular", "upper unitriangular", solve_triangular, 24, 12),
    SMALL("det", "", determinant, 32, 12),
    SMALL("slogdet", "", determinant, 32, 12),
    SMALL("cholesky", "upper", cholesky, 32, 12),
    SMALL("qr", "mode", qr, 32, 12),
    SMALL("eigh", "upper vectors", eigh, 32, 8),
    SMALL("svd", "mode", svd, 32, 8),
    NULL,
};
