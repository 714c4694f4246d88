/* Simplifying a strided walk, and sharing it between threads. */
#include "backends/simd/strided.h"

/* Puts the dimensions above size 1 into `order`, by falling stride, and gives their number. */
static int sort_dimensions(int32_t *order, int rank, const int64_t *sizes, const int64_t *strides) {
    int count = 0;
    for (int d = 0; d < rank; d++) {
        if (sizes[d] == 1) continue;
        int place = count++;
        for (; place > 0 && strides[order[place - 1]] < strides[d]; place--) {
            order[place] = order[place - 1];
        }
        order[place] = d;
    }
    return count;
}

static void make_single(sweep *walk) {
    walk->rank = 1;
    walk->size[0] = 1;
    for (int i = 0; i < walk->operands; i++) walk->stride[0][i] = 1;
}

void sweep_init(sweep *walk, int rank, const int64_t *sizes, int operands,
                const int64_t *const *strides) {
    int32_t order[TN_MAX_RANK];
    int count = sort_dimensions(order, rank, sizes, strides[0]);
    walk->rank = 0;
    walk->operands = operands;
    walk->total = 1;
    for (int place = 0; place < count; place++) {
        int d = order[place];
        bool merges = walk->rank > 0;
        for (int i = 0; merges && i < operands; i++) {
            merges = walk->stride[walk->rank - 1][i] == mul_sat(strides[i][d], sizes[d]);
        }
        if (!merges) walk->size[walk->rank++] = 1;
        walk->size[walk->rank - 1] = mul_sat(walk->size[walk->rank - 1], sizes[d]);
        walk->total = mul_sat(walk->total, sizes[d]);
        for (int i = 0; i < operands; i++) walk->stride[walk->rank - 1][i] = strides[i][d];
    }
    if (walk->rank == 0) make_single(walk);
}

void sweep_remove(sweep *walk, int dim) {
    walk->rank--;
    for (int d = dim; d < walk->rank; d++) {
        walk->size[d] = walk->size[d + 1];
        memcpy(walk->stride[d], walk->stride[d + 1], sizeof walk->stride[d]);
    }
    if (walk->rank == 0) make_single(walk);
    walk->total = 1;
    for (int d = 0; d < walk->rank; d++) walk->total = mul_sat(walk->total, walk->size[d]);
}

void sweep_seek(const sweep *walk, cursor *at, int64_t element) {
    memset(at->offset, 0, sizeof at->offset);
    for (int d = walk->rank - 1; d >= 0; d--) {
        bool fits = element < walk->size[d];
        at->index[d] = fits ? element : element % walk->size[d];
        element = fits ? 0 : element / walk->size[d];
        for (int i = 0; i < walk->operands; i++) at->offset[i] += at->index[d] * walk->stride[d][i];
    }
}

typedef struct run_work {
    const sweep *walk;
    run_visitor *visit;
    const void *context;
} run_work;

/* Ranges count vectors, so that threads share no cache line. */
static void visit_range(const void *context, int64_t first, int64_t stop) {
    const run_work *work = context;
    const sweep *walk = work->walk;
    const int last = walk->rank - 1;
    const int64_t end = min(stop * MAX_LANES, walk->total);
    int64_t done = first * MAX_LANES;
    cursor at;
    sweep_seek(walk, &at, done);
    while (done < end) {
        int64_t count = min(end - done, walk->size[last] - at.index[last]);
        work->visit(work->context, at.offset, walk->stride[last], count);
        done += count;
        at.index[last] += count - 1;
        for (int i = 0; i < walk->operands; i++) {
            at.offset[i] += (count - 1) * walk->stride[last][i];
        }
        sweep_next(walk, &at);
    }
}

void sweep_runs(const tn_job *job, const sweep *walk, int64_t cost, run_visitor *visit,
                const void *context) {
    const run_work work = {walk, visit, context};
    for_each_range(job, divide_up(walk->total, MAX_LANES), cost * MAX_LANES, visit_range, &work);
}

void sweep_job(const tn_job *job, int64_t cost, run_visitor *visit) {
    const tn_operand *out = job->outputs[0];
    const int64_t *strides[MAX_OPERANDS] = {out->strides};
    for (int i = 0; i < job->input_count; i++) strides[i + 1] = job->inputs[i]->strides;
    sweep walk;
    sweep_init(&walk, out->shape.rank, out->shape.size, job->input_count + 1, strides);
    sweep_runs(job, &walk, cost, visit, job);
}

void broadcast_strides(int64_t *strides, const tn_operand *operand, int rank) {
    for (int d = 0; d < rank; d++) {
        int own = d - (rank - operand->shape.rank);
        strides[d] = own < 0 || operand->shape.size[own] == 1 ? 0 : operand->strides[own];
    }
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

void order_output_like(tn_job *job, const int64_t *strides) {
    const tn_dims *shape = &job->outputs[0]->shape;
    int32_t sorted[TN_MAX_RANK], order[TN_MAX_RANK];
    sort_dimensions(sorted, shape->rank, shape->size, strides);
    bool moved = false;
    for (int d = 0, next = 0; d < shape->rank; d++) {
        if (shape->size[d] != 1 && strides[d] == 0) return; /* an expansion has no order */
        order[d] = shape->size[d] == 1 ? d : sorted[next++];
        moved |= order[d] != d;
    }
    if (moved) tn_job_order_output(job, 0, order);
}
