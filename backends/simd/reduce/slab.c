/* Laying out a slab's operands, and cutting it into slabs that fit the cache. */
#include "backends/simd/reduce/slab.h"

#include "backends/simd/move/staging.h"

enum {
    SLAB_ELEMENTS = 1 << 15,
    MAX_SLAB_ELEMENTS = 1 << 21, /* larger ones would leave even the last cache */
    MIN_SLABS = 8,               /* with fewer, threads share each pass instead */
    MIN_RUN = 1024               /* of the innermost dimension, which must still stream */
};

tn_status reshape_slab_kernel(tn_job *job) {
    slab s;
    s.job = job;
    s.memory = (scratch){0};
    s.staged = NULL;
    if (job->outputs[0]->dtype == job->inputs[0]->dtype &&
        tn_dims_equal(&job->outputs[0]->shape, &job->inputs[0]->shape))
        order_output_like(job, job->inputs[0]->strides);
    ((const slab_kernel *)job->data)->lay_out(&s);
    return scratch_request(job, &s.memory);
}

tn_status run_slab_kernel(tn_job *job) {
    const slab_kernel *kernel = job->data;
    slab s;
    s.job = job;
    s.memory = scratch_of(job);
    s.staged = NULL;
    kernel->lay_out(&s);
    if (s.staged) stage_operand(job, job->outputs[0], s.staged);
    kernel->run(&s);
    return TN_OK;
}

static uint32_t dim_bit(const tn_job *job, int64_t dim) {
    return 1U << (dim < 0 ? dim + max(job->inputs[0]->shape.rank, 1) : dim);
}

uint32_t listed_dims(const tn_job *job) {
    const tn_attr *dims = tn_job_attr(job, "dims");
    uint32_t bits = dims->count ? 0 : UINT32_MAX;
    for (int i = 0; i < (int)dims->count; i++) bits |= dim_bit(job, dims->as.ints[i]);
    return bits;
}

uint32_t named_dim(const tn_job *job) { return dim_bit(job, tn_job_int(job, "dim")); }

static tn_operand *next_operand(slab *s, void *data, tn_dtype dtype) {
    tn_operand *own = &s->operands[s->operand_count++];
    own->data = data;
    own->dtype = dtype;
    own->flags = dtype ? 0 : TN_OPERAND_ABSENT;
    own->shape.rank = dtype ? s->operands[0].shape.rank : 0;
    return own;
}

const tn_operand *slab_input(slab *s, int input, int64_t least_run) {
    const tn_operand *x = s->job->inputs[input], *out = s->job->outputs[0];
    if (x->dtype != out->dtype || x->flags & out->flags & TN_OPERAND_CONTIGUOUS) return x;
    tn_walk walk;
    tn_walk_broadcast(&walk, out, &x, 1);
    const int last = walk.rank - 1;
    if (walk.stride[last][1] <= 1 && (last == 0 || walk.size[last] >= least_run)) return x;
    s->staged = x;
    return out;
}

void slab_start(slab *s, const tn_operand *x, uint32_t reduced) {
    s->sharing = s->job;
    s->reduced = reduced;
    s->length = 1;
    for (int d = 0; d < x->shape.rank; d++)
        s->length = mul_sat(s->length, reduced >> d & 1 ? x->shape.size[d] : 1);
    s->partials = scratch_take(&s->memory, partials_bytes(numel(x)) / 4);
    s->operand_count = 0;
    s->operands[0].shape.rank = x->shape.rank;
    slab_add(s, x);
}

void slab_add(slab *s, const tn_operand *x) {
    const bool is_present = x && tn_operand_present(x);
    tn_operand *own =
        next_operand(s, is_present ? x->data : NULL, is_present ? x->dtype : TN_DTYPE_DEFAULT);
    for (int d = 0; d < own->shape.rank; d++) {
        const int given = d - (own->shape.rank - x->shape.rank);
        own->shape.size[d] = given < 0 ? 1 : x->shape.size[given];
        own->strides[d] = given < 0 ? 0 : x->strides[given];
    }
}

void slab_add_result(slab *s, const tn_operand *out) {
    tn_operand *own = next_operand(s, out->data, out->dtype);
    for (int d = 0, given = 0; d < own->shape.rank; d++) {
        const bool is_reduced = s->reduced >> d & 1;
        own->shape.size[d] = is_reduced ? 1 : out->shape.size[given];
        own->strides[d] = is_reduced ? 0 : out->strides[given];
        given += !is_reduced || out->shape.rank == own->shape.rank;
    }
}

/* How far apart a dimension's elements are. One that only repeats the others counts as outermost.
 */
static int64_t distance(const tn_operand *x, int dim) {
    return x->strides[dim] ? x->strides[dim] : INT64_MAX;
}

static bool lies_inside(const tn_operand *x, int a, int b) {
    return distance(x, a) < distance(x, b) || (distance(x, a) == distance(x, b) && a > b);
}

/* In the first operand's memory order, so that neighbours there are neighbours here. */
void slab_add_statistic(slab *s, tn_dtype dtype) {
    const tn_operand *x = &s->operands[0];
    tn_operand *own = next_operand(s, NULL, dtype);
    for (int d = 0; d < own->shape.rank; d++)
        own->shape.size[d] = s->reduced >> d & 1 ? 1 : x->shape.size[d];
    for (int d = 0; d < own->shape.rank; d++) {
        own->strides[d] = 1;
        for (int other = 0; other < own->shape.rank; other++) {
            if (lies_inside(x, other, d))
                own->strides[d] = mul_sat(own->strides[d], own->shape.size[other]);
        }
    }
    own->data = scratch_take(&s->memory, mul_sat(numel(own), dtype == TN_F32 ? 1 : 2));
}

typedef struct cutting {
    const slab *whole;
    void (*passes)(const slab *s);
    int64_t widths[TN_MAX_RANK]; /* a slab's size in each dimension */
} cutting;

static void run_slabs(const void *context, int64_t first, int64_t end) {
    const cutting *work = context;
    const slab *whole = work->whole;
    const tn_dims *shape = &whole->operands[0].shape;
    slab s;
    memcpy(&s, whole, offsetof(slab, operands) + (size_t)whole->operand_count * sizeof(tn_operand));
    s.sharing = NULL;
    for (; first < end && !tn_job_cancelled(whole->job); first++) {
        for (int i = 0; i < s.operand_count; i++) s.operands[i].data = whole->operands[i].data;
        int64_t rest = first;
        for (int d = shape->rank - 1; d >= 0; d--) {
            const int64_t cuts = divide_up(shape->size[d], work->widths[d]);
            const int64_t start = rest % cuts * work->widths[d];
            rest /= cuts;
            for (int i = 0; cuts > 1 && i < s.operand_count; i++) {
                tn_operand *own = &s.operands[i];
                if (!own->dtype || whole->operands[i].shape.size[d] == 1) continue;
                own->shape.size[d] = min(work->widths[d], shape->size[d] - start);
                own->data = element_at(own->data, own->dtype, start * own->strides[d]);
            }
        }
        work->passes(&s);
    }
}

/* The outermost dimension that is neither reduced nor cut yet; or -1. */
static int next_to_cut(const tn_operand *x, uint32_t done) {
    int found = -1;
    for (int d = 0; d < x->shape.rank; d++) {
        if (!(done >> d & 1) && x->shape.size[d] > 1 && (found < 0 || lies_inside(x, found, d)))
            found = d;
    }
    return found;
}

void for_each_slab(const slab *whole, int64_t cost, void (*passes)(const slab *s)) {
    const tn_operand *x = &whole->operands[0];
    cutting work = {whole, passes, {0}};
    memcpy(work.widths, x->shape.size, (size_t)x->shape.rank * sizeof *work.widths);
    int64_t elements = numel(x), count = 1;
    const int64_t wanted = min(SLAB_ELEMENTS, max(2 * GRAIN / cost, elements / MIN_SLABS));
    uint32_t done = whole->reduced;
    for (int d; elements > wanted && (d = next_to_cut(x, done)) >= 0; done |= 1U << d) {
        const int64_t size = x->shape.size[d], each = elements / size;
        const int64_t least = divide_up(MIN_RUN, distance(x, d));
        const int64_t cuts = max(1, size / max(least, wanted / each));
        work.widths[d] = divide_up(size, cuts);
        elements = each * work.widths[d];
        count *= divide_up(size, work.widths[d]);
        if (work.widths[d] > 1) break;
    }
    const bool is_small = elements <= 2 * wanted;
    if (count == 1 || elements > MAX_SLAB_ELEMENTS || (count < MIN_SLABS && !is_small))
        passes(whole);
    else
        for_each_range(whole->job, count, elements * cost, run_slabs, &work);
}
