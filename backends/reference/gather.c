/* Reading and writing elements at indices, and finding indices. */
#include <inttypes.h>

#include "backends/reference/number.h"
#include "backends/reference/reference.h"

/* The dimension of the first input that the second one's elements index. */
typedef struct axis {
    const tn_job *job;
    int dim;
    int64_t size;
    bool wraps;
} axis;

static axis indexed_axis(const tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int dim = job_dim(job);
    return (axis){job, dim, shape->rank ? shape->size[dim] : 1, tn_job_int(job, "wrap") != 0};
}

/* The index at `p`, counted from the front; fails and gives -1 if it is out of range. */
static int64_t index_at(const axis *a, const position *p) {
    const tn_operand *indices = a->job->inputs[1];
    int64_t index = load_integer(indices, locate(indices, p->index));
    if (index < a->size && index >= (a->wraps ? -a->size : 0))
        return index < 0 ? index + a->size : index;
    tn_fail(a->job->scope, TN_ERROR_INDEX,
            "index %" PRId64 " is out of range for dimension %d of %s", index, a->dim,
            tn_dims_text(&a->job->inputs[0]->shape).text);
    return -1;
}

/* Where the element of `x` at `p` is, with `index` in place of that along `dim`. */
static int64_t locate_with(const tn_operand *x, const position *p, int dim, int64_t index) {
    return x->shape.rank ? locate(x, p->index) + (index - p->index[dim]) * x->strides[dim] : 0;
}

/* The input is [outer, size, inner], and the output [outer, indices, inner]. */
static tn_status run_index_select(tn_job *job) {
    const tn_operand *x = job->inputs[0], *indices = job->inputs[1], *y = job->outputs[0];
    axis a = indexed_axis(job);
    tn_dims outer = tn_dims_of(a.dim, x->shape.size);
    tn_operand slice = *x; /* x[outer, index] */
    slice.shape = tn_dims_of(x->shape.rank - a.dim - 1, x->shape.size + a.dim + 1);
    memcpy(slice.strides, x->strides + a.dim + 1, (size_t)slice.shape.rank * sizeof(int64_t));

    int64_t written = 0, inner = element_count(&slice);
    for (position o = first_job_position(job, &outer); o.valid; next_position(&o))
        for (position p = first_job_position(job, &indices->shape); p.valid; next_position(&p)) {
            int64_t index = index_at(&a, &p);
            if (index < 0) return tn_scope_status(job->scope);
            int64_t start = locate_with(x, &o, a.dim, index);
            if (x->flags & TN_OPERAND_CONTIGUOUS)
                move_elements(y, written, x, start, inner);
            else
                for (position i = first_job_position(job, &slice.shape); i.valid; next_position(&i))
                    move_element(y, written + i.number, x, start + locate(&slice, i.index));
            written += inner;
        }
    return TN_OK;
}

static tn_status run_gather(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    axis a = indexed_axis(job);
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        int64_t index = index_at(&a, &p);
        if (index < 0) return tn_scope_status(job->scope);
        move_element(y, p.number, x, locate_with(x, &p, a.dim, index));
    }
    return TN_OK;
}

static combiner *combiner_named(const char *name) {
    return strcmp(name, "sum") == 0    ? plus
           : strcmp(name, "prod") == 0 ? times
           : strcmp(name, "amax") == 0 ? larger
           : strcmp(name, "amin") == 0 ? smaller
                                       : NULL;
}

static tn_status run_scatter(tn_job *job) {
    const tn_operand *x = job->inputs[0], *source = job->inputs[2], *y = job->outputs[0];
    combiner *combine = combiner_named(tn_job_string(job, "reduce"));
    axis a = indexed_axis(job);
    for (position p = first_job_position(job, &x->shape); p.valid; next_position(&p))
        move_element(y, p.number, x, locate(x, p.index));
    for (position p = first_job_position(job, &job->inputs[1]->shape); p.valid; next_position(&p)) {
        int64_t index = index_at(&a, &p);
        if (index < 0) return tn_scope_status(job->scope);
        int64_t to = locate_with(y, &p, a.dim, index), from = locate(source, p.index);
        if (combine)
            store_number(y, to, combine(job->dtype, load_number(y, to), load_number(source, from)));
        else
            move_element(y, to, source, from);
    }
    return TN_OK;
}

static tn_status run_nonzero(tn_job *job) {
    const tn_operand *x = job->inputs[0];
    int64_t count = 0, written = 0;
    for (position p = first_job_position(job, &x->shape); p.valid; next_position(&p))
        count += load_real(x, locate(x, p.index)) != 0;
    if (tn_job_cancelled(job) || tn_job_allocate(job, 0, TN_DIMS(count, x->shape.rank)) != TN_OK)
        return tn_scope_status(job->scope);
    for (position p = first_job_position(job, &x->shape); p.valid; next_position(&p))
        if (load_real(x, locate(x, p.index)) != 0)
            for (int d = 0; d < x->shape.rank; d++)
                store_integer(job->outputs[0], written++, p.index[d]);
    return TN_OK;
}

static tn_status run_repeat_interleave(tn_job *job) {
    const int64_t *repeats = job->inputs[0]->data;
    int64_t count = element_count(job->inputs[0]), total = 0;
    for (int64_t i = 0; i < count; total += repeats[i++])
        if (repeats[i] < 0 || repeats[i] > INT64_MAX - total)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "cannot repeat %" PRId64 " times",
                           repeats[i]);
    if (tn_job_allocate(job, 0, TN_DIMS(total)) != TN_OK) return tn_scope_status(job->scope);
    for (int64_t i = 0, written = 0; i < count; i++)
        for (int64_t k = 0; k < repeats[i] && goes_on(job, k); k++)
            store_integer(job->outputs[0], written++, i);
    return TN_OK;
}

const tn_kernel *const gather_kernels[] = {
    KERNEL(.op = "index_select", .dtypes = TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2),
           .attributes = "dim wrap", .flags = ANY_LAYOUT, .run = run_index_select),
    KERNEL(.op = "gather", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap",
           .flags = ANY_LAYOUT, .run = run_gather),
    KERNEL(.op = "scatter", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap reduce",
           .flags = ANY_LAYOUT, .run = run_scatter),
    KERNEL(.op = "nonzero", .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT, .run = run_nonzero),
    KERNEL(.op = "repeat_interleave", .dtypes = TN_DTYPE_BIT(TN_I64), .run = run_repeat_interleave),
    NULL,
};
