/* Reductions and running totals. */
#include "backends/reference/number.h"
#include "backends/reference/reference.h"

/* The elements that make one result: those of `x` from `start` on, over `shape`, in which the
 * dimensions that are not reduced have size 1. */
typedef struct group {
    const tn_job *job;
    const tn_operand *x;
    tn_dims shape;
    int64_t start;
} group;

typedef struct reduction {
    number (*of)(const group *g);
} reduction;

static number member(const group *g, const position *p) {
    return load_number(g->x, g->start + locate(g->x, p->index));
}

static number fold(const group *g, combiner *combine, number result) {
    for (position p = first_job_position(g->job, &g->shape); p.valid; next_position(&p))
        result = combine(g->x->dtype, result, member(g, &p));
    return result;
}

/* A sum that carries its rounding errors along (Neumaier's method), so that f64 is exact too. */
typedef struct compensated_sum {
    double sum, error;
} compensated_sum;

static void add_to(compensated_sum *t, double term) {
    double sum = t->sum + term;
    t->error += fabs(t->sum) >= fabs(term) ? (t->sum - sum) + term : (term - sum) + t->sum;
    t->sum = sum;
}

static double value_of(compensated_sum t) { return isfinite(t.sum) ? t.sum + t.error : t.sum; }

static double sum_of(const group *g, double (*term)(double distance), double origin) {
    compensated_sum t = {0};
    for (position p = first_job_position(g->job, &g->shape); p.valid; next_position(&p))
        add_to(&t, term(member(g, &p).real - origin));
    return value_of(t);
}

static double itself(double x) { return x; }
static double square(double x) { return x * x; }

static number sum(const group *g) {
    if (!is_float(g->x->dtype)) return fold(g, plus, (number){.integer = 0});
    return (number){.real = sum_of(g, itself, 0)};
}

static number prod(const group *g) { return fold(g, times, whole_number(g->x->dtype, 1)); }

static number mean(const group *g) {
    return (number){.real = sum(g).real / (double)tn_dims_product(&g->shape)};
}

static number var(const group *g) {
    double freedom = (double)tn_dims_product(&g->shape) - tn_job_float(g->job, "correction");
    return (number){.real = sum_of(g, square, mean(g).real) / fmax(0, freedom)};
}

static number limit_of(const group *g, bool highest) {
    tn_dtype dtype = g->x->dtype;
    if (is_float(dtype)) return (number){.real = highest ? INFINITY : -INFINITY};
    if (dtype == TN_BOOL) return (number){.integer = highest};
    tn_integer_info range = tn_iinfo(g->job->scope, dtype);
    return (number){.integer = highest ? (int64_t)range.max : range.min};
}

static number amax(const group *g) { return fold(g, larger, limit_of(g, false)); }
static number amin(const group *g) { return fold(g, smaller, limit_of(g, true)); }

static number logsumexp(const group *g) {
    double maximum = amax(g).real;
    return (number){.real = isinf(maximum) ? maximum : maximum + log(sum_of(g, exp, maximum))};
}

static number index_of(const group *g, number extreme) {
    bool last = tn_job_int(g->job, "last");
    int64_t index = 0;
    for (position p = first_job_position(g->job, &g->shape); p.valid; next_position(&p)) {
        if (compare(g->x->dtype, member(g, &p), extreme) != 0) continue;
        index = p.number;
        if (!last) break;
    }
    return (number){.integer = index};
}

static number argmax(const group *g) { return index_of(g, amax(g)); }
static number argmin(const group *g) { return index_of(g, amin(g)); }

static bool is_reduced(const tn_job *job, int dim) {
    if (!tn_job_attr(job, "dims")) return dim == job_dim(job);
    tn_dims dims = tn_job_dims(job, "dims");
    for (int i = 0; i < dims.rank; i++)
        if (dims.size[i] == dim || dims.size[i] == dim - job->inputs[0]->shape.rank) return true;
    return dims.rank == 0;
}

static tn_status run_reduction(tn_job *job) {
    const reduction *r = job->data;
    const tn_operand *x = job->inputs[0];
    group g = {job, x, x->shape, 0};
    tn_dims results = x->shape;
    for (int d = 0; d < x->shape.rank; d++) {
        if (is_reduced(job, d))
            results.size[d] = 1;
        else
            g.shape.size[d] = 1;
    }
    for (position p = first_job_position(job, &results); p.valid; next_position(&p)) {
        g.start = locate(x, p.index);
        store_number(job->outputs[0], p.number, r->of(&g));
    }
    return TN_OK;
}

static tn_status scan(tn_job *job, bool multiply) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    int dim = job_dim(job);
    for (int64_t n = 0, lines = line_count(y, dim); n < lines && goes_on(job, n); n++) {
        line in = line_of(x, dim, n), out = line_of(y, dim, n);
        number running = whole_number(job->dtype, multiply ? 1 : 0);
        compensated_sum t = {0};
        for (int64_t i = 0; i < in.length && goes_on(job, i); i++) {
            number next = load_number(x, along(in, i));
            if (is_float(job->dtype) && !multiply) {
                add_to(&t, next.real);
                running.real = value_of(t);
            } else {
                running = (multiply ? times : plus)(job->dtype, running, next);
            }
            store_number(y, along(out, i), running);
        }
    }
    return TN_OK;
}

static tn_status run_cumsum(tn_job *job) { return scan(job, false); }
static tn_status run_cumprod(tn_job *job) { return scan(job, true); }

#define REDUCTION(name, set, attribute_names)                                                      \
    KERNEL(.op = #name, .dtypes = (set), .attributes = (attribute_names), .flags = ANY_LAYOUT,     \
           .run = run_reduction, .data = &(const reduction){name})
#define SUMMED (TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64))

const tn_kernel *const reduce_kernels[] = {
    REDUCTION(sum, SUMMED, "dims keepdim"),
    REDUCTION(prod, SUMMED, "dims keepdim"),
    REDUCTION(mean, TN_DTYPES_FLOAT, "dims keepdim"),
    REDUCTION(var, TN_DTYPES_FLOAT, "dims keepdim correction"),
    REDUCTION(logsumexp, TN_DTYPES_FLOAT, "dims keepdim"),
    REDUCTION(amax, TN_DTYPES_COMPUTE, "dims keepdim"),
    REDUCTION(amin, TN_DTYPES_COMPUTE, "dims keepdim"),
    REDUCTION(argmax, TN_DTYPES_COMPUTE, "dim keepdim last"),
    REDUCTION(argmin, TN_DTYPES_COMPUTE, "dim keepdim last"),
    KERNEL(.op = "cumsum", .dtypes = SUMMED, .attributes = "dim", .flags = ANY_LAYOUT,
           .run = run_cumsum),
    KERNEL(.op = "cumprod", .dtypes = SUMMED, .attributes = "dim", .flags = ANY_LAYOUT,
           .run = run_cumprod),
    NULL,
};
