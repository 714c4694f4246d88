/* Sharing a strided walk between threads, and laying out outputs. */
#include "backends/simd/strided.h"

typedef struct run_work {
    const tn_walk *walk;
    tn_run_visitor *visit;
    const void *context;
} run_work;

/* Ranges count vectors, so that threads share no cache line. */
static void visit_range(const void *context, int64_t first, int64_t stop) {
    const run_work *work = context;
    const int64_t end = min(stop * MAX_LANES, work->walk->total);
    tn_walk_range(work->walk, first * MAX_LANES, end, work->visit, work->context);
}

void for_each_run(const tn_job *job, const tn_walk *walk, int64_t cost, tn_run_visitor *visit,
                  const void *context) {
    const run_work work = {walk, visit, context};
    for_each_range(job, divide_up(walk->total, MAX_LANES), cost * MAX_LANES, visit_range, &work);
}

void dense_strides(int64_t *strides, const tn_dims *shape, const int32_t *order) {
    int64_t stride = 1;
    for (int place = shape->rank - 1; place >= 0; place--) {
        int d = order ? order[place] : place;
        strides[d] = stride;
        stride = mul_sat(stride, max(shape->size[d], 1));
    }
}

bool same_layout(const tn_dims *shape, const int64_t *a, const int64_t *b) {
    for (int d = 0; d < shape->rank; d++) {
        if (shape->size[d] != 1 && a[d] != b[d]) return false;
    }
    return true;
}

/* How many of the dimensions above size 1 lie outside `dim` in memory. */
static int place_in_memory(const tn_dims *shape, const int64_t *strides, int dim) {
    int place = 0;
    for (int d = 0; d < shape->rank; d++) {
        const bool is_outer = strides[d] > strides[dim] || (strides[d] == strides[dim] && d < dim);
        place += shape->size[d] != 1 && is_outer;
    }
    return place;
}

void order_output_like(tn_job *job, const int64_t *strides) {
    const tn_dims *shape = &job->outputs[0]->shape;
    int32_t sorted[TN_MAX_RANK], order[TN_MAX_RANK];
    for (int d = 0; d < shape->rank; d++) {
        if (shape->size[d] == 1) continue;
        if (strides[d] == 0) return; /* an expansion has no order */
        sorted[place_in_memory(shape, strides, d)] = d;
    }
    bool moved = false;
    for (int d = 0, next = 0; d < shape->rank; d++) {
        order[d] = shape->size[d] == 1 ? d : sorted[next++];
        moved |= order[d] != d;
    }
    if (moved) tn_job_order_output(job, 0, order);
}
