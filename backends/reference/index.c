/* index and index_put: elements at several index tensors. */
#include <inttypes.h>

#include "backends/reference/number.h"
#include "backends/reference/reference.h"

/* The picked elements are [others before `place`][the indices' common shape][the others after]. */
typedef struct picking {
    const tn_job *job;
    const tn_operand *const *indices;
    tn_dims dims, common, shape;
    int place;
} picking;

static picking picking_of(const tn_job *job, int first_index) {
    picking p = {.job = job,
                 .indices = job->inputs + first_index,
                 .dims = tn_job_dims(job, "dims"),
                 .place = (int)tn_job_int(job, "place")};
    for (int i = 0; i < p.dims.rank; i++)
        tn_broadcast_shapes(job->scope, &p.common, &p.indices[i]->shape);
    const tn_dims *input = &job->inputs[0]->shape;
    p.shape.rank = input->rank - p.dims.rank + p.common.rank;
    for (int d = 0; d < p.common.rank; d++) p.shape.size[p.place + d] = p.common.size[d];
    for (int d = 0, used = 0, other = 0; d < input->rank; d++) {
        if (used < p.dims.rank && p.dims.size[used] == d) {
            used++;
        } else {
            p.shape.size[other < p.place ? other : other + p.common.rank] = input->size[d];
            other++;
        }
    }
    return p;
}

/* Where x[index] is, if `x` is broadcast to `rank` dimensions. */
static int64_t locate_broadcast(const tn_operand *x, const int64_t *index, int rank) {
    int64_t at = 0;
    for (int d = 0; d < x->shape.rank; d++)
        if (x->shape.size[d] != 1) at += index[rank - x->shape.rank + d] * x->strides[d];
    return at;
}

/* Where the picked element at `at` is in `x`; fails and gives -1 if an index is out of range. */
static int64_t locate_picked(const picking *p, const tn_operand *x, const int64_t *at) {
    int64_t index[TN_MAX_RANK];
    for (int d = 0, used = 0, other = 0; d < x->shape.rank; d++) {
        if (used == p->dims.rank || p->dims.size[used] != d) {
            index[d] = at[other < p->place ? other : other + p->common.rank];
            other++;
            continue;
        }
        const tn_operand *given = p->indices[used++];
        int64_t size = x->shape.size[d];
        index[d] = load_integer(given, locate_broadcast(given, at + p->place, p->common.rank));
        if (index[d] >= size || index[d] < (tn_job_int(p->job, "wrap") ? -size : 0)) {
            tn_fail(p->job->scope, TN_ERROR_INDEX,
                    "index %" PRId64 " is out of range for dimension %d of %s", index[d], d,
                    tn_dims_text(&x->shape).text);
            return -1;
        }
        if (index[d] < 0) index[d] += size;
    }
    return locate(x, index);
}

static tn_status run_index(tn_job *job) {
    const picking p = picking_of(job, 1);
    for (position at = first_job_position(job, &p.shape); at.valid; next_position(&at)) {
        int64_t from = locate_picked(&p, job->inputs[0], at.index);
        if (from < 0) break;
        move_element(job->outputs[0], at.number, job->inputs[0], from);
    }
    return tn_scope_status(job->scope);
}

static tn_status run_index_put(tn_job *job) {
    const tn_operand *x = job->inputs[0], *values = job->inputs[1], *y = job->outputs[0];
    const picking p = picking_of(job, 2);
    const bool accumulates = tn_job_int(job, "accumulate");
    for (position at = first_job_position(job, &p.shape); at.valid; next_position(&at))
        if (locate_picked(&p, y, at.index) < 0) return tn_scope_status(job->scope);
    for (position at = first_job_position(job, &x->shape); at.valid; next_position(&at))
        move_element(y, at.number, x, locate(x, at.index));
    for (position at = first_job_position(job, &p.shape); at.valid; next_position(&at)) {
        int64_t to = locate_picked(&p, y, at.index);
        if (to < 0) break;
        int64_t from = locate_broadcast(values, at.index, p.shape.rank);
        if (accumulates)
            store_number(y, to, plus(job->dtype, load_number(y, to), load_number(values, from)));
        else
            move_element(y, to, values, from);
    }
    return tn_scope_status(job->scope);
}

const tn_kernel *const index_kernels[] = {
    KERNEL(.op = "index", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dims place wrap",
           .flags = ANY_LAYOUT, .run = run_index),
    KERNEL(.op = "index_put", .dtypes = TN_DTYPES_COMPUTE,
           .attributes = "dims place wrap accumulate", .flags = ANY_LAYOUT, .run = run_index_put),
    NULL,
};
