/* topk, argmax and argmin along contiguous rows of f32. A heap holds the best so far, and a vector
 * scan skips all that cannot enter it. */
#include "backends/simd/ops/rows.h"

static const bool highest = true, lowest = false; /* the `data` of argmax and argmin */

/* A sort key that is larger the better its element is: the value's bits in an order-preserving
 * form, then the index inverted, so that ties go to the first. 0 is below every element. */
typedef uint64_t key;

typedef struct selection {
    const tn_job *job;
    const float *in;
    float *values; /* NULL for argmax and argmin */
    int64_t *indices;
    int64_t rows, length, k, pieces;
    float sign;
    bool nan_wins;
    key *heaps; /* [rows, pieces, k] */
} selection;

static key key_of(const selection *work, const float *row, int64_t index) {
    const float value = row[index] * work->sign + 0.0f; /* the two zeros tie */
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = bits >> 31 ? ~bits : bits | 1U << 31;
    if (isnan(value)) bits = work->nan_wins ? UINT32_MAX : 1;
    return (key)bits << 32 | (uint32_t)~index;
}

static int64_t index_of(key element) { return (uint32_t)~element; }

/* Puts `element` at `slot` of a min-heap, and sifts it down. */
static void sift_down(key *heap, int64_t count, int64_t slot, key element) {
    for (int64_t child; (child = 2 * slot + 1) < count; slot = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= element) break;
        heap[slot] = heap[child];
    }
    heap[slot] = element;
}

/* One row can be seconds of work, so loops ask every GRAIN iterations. */
static bool is_cancelled(const selection *work, int64_t iteration) {
    return iteration % GRAIN == GRAIN - 1 && tn_job_cancelled(work->job);
}

static void select_pieces(const void *context, int64_t first, int64_t end) {
    const selection *work = context;
    const int64_t k = work->k;
    for (int64_t index = first; index < end; index++) {
        const float *row = work->in + index / work->pieces * work->length;
        const int64_t start = part_start(work->length, work->pieces, index % work->pieces);
        const int64_t stop = part_start(work->length, work->pieces, index % work->pieces + 1);
        key *heap = work->heaps + index * k;
        for (int64_t i = k - 1; i >= 0; i--) {
            if (is_cancelled(work, i)) return;
            sift_down(heap, k, i, key_of(work, row, start + i));
        }
        for (int64_t at = start + k, iteration = 0; at < stop; at++, iteration++) {
            if (is_cancelled(work, iteration)) return;
            const float bound = row[index_of(heap[0])] * work->sign;
            at += simd.isa.find_above(row + at, stop - at, work->sign, bound);
            const key element = at < stop ? key_of(work, row, at) : 0;
            if (element > heap[0]) sift_down(heap, k, 0, element);
        }
    }
}

static void finish_rows(const void *context, int64_t first, int64_t end) {
    const selection *work = context;
    const int64_t k = work->k;
    for (int64_t row = first; row < end; row++) {
        key *heap = work->heaps + row * work->pieces * k;
        for (int64_t i = k; i < work->pieces * k; i++) {
            if (is_cancelled(work, i)) return;
            if (heap[i] > heap[0]) sift_down(heap, k, 0, heap[i]);
        }
        for (int64_t rank_in_row = k - 1; rank_in_row >= 0; rank_in_row--) {
            if (is_cancelled(work, rank_in_row)) return;
            const int64_t index = index_of(heap[0]);
            work->indices[row * k + rank_in_row] = index;
            if (work->values)
                work->values[row * k + rank_in_row] = work->in[row * work->length + index];
            sift_down(heap, rank_in_row, 0, heap[rank_in_row]);
        }
    }
}

/* Gives false unless the dimension is the innermost, with an index that fits a key. */
static bool lay_out(selection *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    if (rank == 0 || size_between(in, dim + 1, rank) != 1 || numel(in) == 0 ||
        in->shape.size[dim] > UINT32_MAX) {
        return false;
    }
    const bool is_topk = !job->data;
    const bool largest = is_topk ? tn_job_int(job, "largest") != 0 : job->data == &highest;
    *work = (selection){.job = job,
                        .in = in->data,
                        .values = is_topk ? job->outputs[0]->data : NULL,
                        .indices = job->outputs[is_topk]->data,
                        .rows = size_between(in, 0, dim),
                        .length = in->shape.size[dim],
                        .k = is_topk ? job->outputs[0]->shape.size[dim] : 1,
                        .sign = largest ? 1 : -1,
                        .nan_wins = largest || !is_topk};
    const int64_t longest = work->length / max(4 * GRAIN, 8 * work->k);
    work->pieces = max(1, min(divide_up(job->threads, work->rows), longest));
    work->heaps = scratch_take(memory, 2 * work->rows * work->pieces * work->k);
    return true;
}

static tn_status reshape_selection(tn_job *job) {
    selection work;
    scratch memory = {0};
    return lay_out(&work, job, &memory) ? scratch_request(job, &memory) : TN_ERROR_UNSUPPORTED;
}

static tn_status run_selection(tn_job *job) {
    selection work;
    scratch memory = scratch_of(job);
    if (!lay_out(&work, job, &memory)) return TN_ERROR_UNSUPPORTED;
    for_each_range(job, work.rows * work.pieces, work.length / work.pieces, select_pieces, &work);
    for_each_range(job, work.rows, 16 * work.k * work.pieces, finish_rows, &work);
    return TN_OK;
}

#define SELECTION_FIELDS .dtypes = F32, .reshape = reshape_selection, .run = run_selection

const tn_kernel *const topk_kernels[] = {
    KERNEL(.op = "argmax", .attributes = "dim keepdim", .data = &highest, SELECTION_FIELDS),
    KERNEL(.op = "argmin", .attributes = "dim keepdim", .data = &lowest, SELECTION_FIELDS),
    NULL,
};
