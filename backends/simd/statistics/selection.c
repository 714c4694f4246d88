/* kthvalue, median and mode, by partitioning keys that order as the elements do. */
#include "backends/simd/move/repeats.h"
#include "backends/simd/ops/rows.h"

#include <string.h>

#define NAN_KEY UINT64_MAX

static inline uint64_t signed_key(int64_t x) { return (uint64_t)x ^ UINT64_C(1) << 63; }

/* Both zeros have one key. */
static inline uint64_t real_key(double x) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const uint64_t key = signed_key(bits < 0 ? -(bits & INT64_MAX) : bits);
    return x != x ? NAN_KEY : key;
}

static inline uint64_t half_key(uint16_t bits, int infinity) {
    const int magnitude = bits & 0x7fff;
    return magnitude > infinity ? NAN_KEY : signed_key(bits >> 15 ? -magnitude : magnitude);
}

static inline uint64_t f16_key(uint16_t bits) { return half_key(bits, 0x7c00); }
static inline uint64_t bf16_key(uint16_t bits) { return half_key(bits, 0x7f80); }

static void load_keys(uint64_t *keys, const void *x, int64_t stride, int64_t count,
                      tn_dtype dtype) {
#define LOAD(type, key)                                                                            \
    for (int64_t i = 0; i < count; i++) keys[i] = key(((const type *)x)[i * stride]);              \
    break
    switch (dtype) {
    case TN_F16: LOAD(uint16_t, f16_key);
    case TN_BF16: LOAD(uint16_t, bf16_key);
    case TN_F32: LOAD(float, real_key);
    case TN_F64: LOAD(double, real_key);
    case TN_I8: LOAD(int8_t, signed_key);
    case TN_I16: LOAD(int16_t, signed_key);
    case TN_I32: LOAD(int32_t, signed_key);
    case TN_I64: LOAD(int64_t, signed_key);
    case TN_U16: LOAD(uint16_t, +);
    case TN_U32: LOAD(uint32_t, +);
    case TN_U64: LOAD(uint64_t, +);
    default: LOAD(uint8_t, +);
    }
}

/* Moves the keys below `limit` to the front, without a branch, and counts them. */
static int64_t partition(uint64_t *keys, int64_t count, uint64_t limit) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t key = keys[i];
        keys[i] = keys[below];
        keys[below] = key;
        below += key < limit;
    }
    return below;
}

static uint64_t draw_key(const uint64_t *keys, int64_t count, uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return keys[(*state >> 32) * (uint64_t)min(count, UINT32_MAX) >> 32];
}

static uint64_t draw_pivot(const uint64_t *keys, int64_t count, uint64_t *state) {
    const uint64_t a = draw_key(keys, count, state), b = draw_key(keys, count, state);
    const uint64_t c = draw_key(keys, count, state);
    const uint64_t low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c > high ? high : c;
}

/* The key that a sort would put at `*rank`, which becomes its rank among the keys that equal it.
 * Random pivots make the time linear for any order. */
static uint64_t quickselect(const tn_job *job, uint64_t *keys, int64_t count, int64_t *rank) {
    uint64_t state = 1;
    while (count > 1 && !(count > GRAIN && tn_job_cancelled(job))) {
        const uint64_t pivot = draw_pivot(keys, count, &state);
        int64_t below = partition(keys, count, pivot);
        if (*rank < below) {
            count = below;
            continue;
        }
        if (below == 0) { /* the pivot is the least key, so split off its equals */
            below = pivot == UINT64_MAX ? count : partition(keys, count, pivot + 1);
            if (*rank < below) return pivot;
        }
        keys += below;
        count -= below;
        *rank -= below;
    }
    return keys[0];
}

enum { FEW = 12, SHORT_LINE = 256 };

/* The index that a stable sort would put at `rank`. `spare` has room for a copy of the keys. */
static int64_t index_of_rank(const tn_job *job, const uint64_t *keys, uint64_t *spare,
                             int64_t count, int64_t rank) {
    int64_t found = 0;
    if (count <= FEW) {
        for (int64_t i = 0; i < count; i++) {
            int64_t before = 0;
            for (int64_t j = 0; j < i; j++) before += keys[j] <= keys[i];
            for (int64_t j = i + 1; j < count; j++) before += keys[j] < keys[i];
            found += before == rank ? i : 0;
        }
        return found;
    }
    const uint64_t key =
        quickselect(job, memcpy(spare, keys, (size_t)count * sizeof *keys), count, &rank);
    while (found < count - 1 && (rank -= keys[found] == key) >= 0) found++;
    return found;
}

/* The smallest of the commonest keys so far. */
typedef struct vote {
    uint64_t key;
    int64_t count;
} vote;

static inline vote better_vote(vote a, vote b) {
    return b.count > a.count || (b.count == a.count && b.key < a.key) ? b : a;
}

/* Equal keys end in one part, so a part that is smaller than the best count is passed over. Only
 * the smaller side recurs. */
static vote count_votes(const tn_job *job, uint64_t *keys, int64_t count, vote best) {
    uint64_t state = (uint64_t)count;
    while (count > FEW && count >= best.count && !(count > GRAIN && tn_job_cancelled(job))) {
        const uint64_t pivot = draw_pivot(keys, count, &state);
        int64_t below = partition(keys, count, pivot);
        if (below > count / 2) {
            best = count_votes(job, keys + below, count - below, best);
            count = below;
            continue;
        }
        if (below > 0) {
            best = count_votes(job, keys, below, best);
        } else {
            below = pivot == UINT64_MAX ? count : partition(keys, count, pivot + 1);
            best = better_vote(best, (vote){pivot, below});
        }
        keys += below;
        count -= below;
    }
    for (int64_t i = 0; count <= FEW && i < count && count - i >= best.count; i++) {
        vote own = {keys[i], 1};
        for (int64_t j = i + 1; j < count; j++) own.count += keys[j] == own.key;
        best = better_vote(best, own);
    }
    return best;
}

/* A key has all its votes where it stands last. */
static int64_t index_of_mode_of_few(const uint64_t *keys, int64_t count, bool has_nans) {
    int64_t found = 0, most = 0;
    uint64_t best = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t votes = 1;
        for (int64_t j = 0; j < i; j++) votes += keys[j] == keys[i];
        const bool is_number = !has_nans | (keys[i] != NAN_KEY);
        const int64_t wins = -(is_number & ((votes > most) | ((votes == most) & (keys[i] < best))));
        found ^= (found ^ i) & wins;
        most ^= (most ^ votes) & wins;
        best ^= (best ^ keys[i]) & (uint64_t)wins;
    }
    return found;
}

/* No two NaNs are equal, so one wins only where there is nothing else: then the first does. */
static int64_t index_of_mode(const tn_job *job, const uint64_t *keys, uint64_t *spare,
                             int64_t count) {
    const bool has_nans = tn_dtype_in(job->dtype, TN_DTYPES_FLOAT);
    if (count <= FEW / 2) return index_of_mode_of_few(keys, count, has_nans);
    int64_t numbers = 0;
    for (int64_t i = 0; i < count; i++) {
        spare[numbers] = keys[i];
        numbers += !has_nans || keys[i] != NAN_KEY;
    }
    const vote best = count_votes(job, spare, numbers, (vote){0, 0});
    int64_t found = count - 1;
    while (found > 0 && keys[found] != best.key) found--;
    return found;
}

typedef struct selection {
    const tn_job *job;
    tn_walk lines;
    int64_t length, stride, tasks;
    int64_t k; /* from 1; 0 for the median */
    bool skips_nan;
    uint64_t *keys; /* [workers, 2, length] */
} selection;

static selection describe(const tn_job *job) {
    const tn_operand *x = job->inputs[0];
    const int dim = dim_attribute(job, x->shape.rank);
    selection work = {.job = job,
                      .length = x->shape.rank ? x->shape.size[dim] : 1,
                      .stride = x->shape.rank ? x->strides[dim] : 0,
                      .k = tn_job_int(job, "k"),
                      .skips_nan = tn_job_int(job, "skip_nan")};
    tn_walk_start(&work.lines, 1);
    for (int d = 0; d < x->shape.rank; d++)
        if (d != dim) tn_walk_append(&work.lines, x->shape.size[d], &x->strides[d]);
    work.tasks = task_count(work.lines.total, 8 * work.length, job->threads);
    return work;
}

static tn_status reshape_selection(tn_job *job) {
    distinct_job distinct;
    const selection work = describe(without_repeats(&distinct, job));
    if (work.length == 0) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)mul_sat(round_up(work.length, 8),
                                         16 * (work.tasks > 1 ? job->threads : INT64_C(1)));
    return TN_OK;
}

static int64_t wanted_rank(const selection *work, const uint64_t *keys) {
    if (work->k) return work->k - 1;
    int64_t numbers = work->length;
    if (tn_dtype_in(work->job->dtype, TN_DTYPES_FLOAT))
        for (int64_t i = 0; i < work->length; i++) numbers -= keys[i] == NAN_KEY;
    if (numbers < work->length && !work->skips_nan) return numbers;
    return ((numbers ? numbers : work->length) - 1) / 2;
}

/* A size that the compiler knows takes no call. */
static inline void copy_element(void *to, const void *from, int64_t bytes) {
    switch (bytes) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
    }
}

static void select_lines(void *context, int64_t task, int worker) {
    const selection *work = context;
    const tn_job *job = work->job;
    const int64_t bytes = tn_dtype_bits(job->dtype) / 8, room = round_up(work->length, 8);
    uint64_t
        own[2 * SHORT_LINE]; /* in the scratch, workers' keys would lie in adjacent cache lines */
    uint64_t *keys = own;
    if (room > SHORT_LINE) keys = work->keys + (work->tasks > 1 ? worker : 0) * 2 * room;
    const int64_t first = part_start(work->lines.total, work->tasks, task);
    const int64_t end = part_start(work->lines.total, work->tasks, task + 1);
    tn_cursor at;
    tn_walk_seek(&work->lines, &at, first);
    for (int64_t line = first; line < end; line++, tn_walk_next(&work->lines, &at)) {
        const char *x = (const char *)job->inputs[0]->data + at.offset[0] * bytes;
        load_keys(keys, x, work->stride, work->length, job->dtype);
        const int64_t index = job->data ? index_of_mode(job, keys, keys + room, work->length)
                                        : index_of_rank(job, keys, keys + room, work->length,
                                                        wanted_rank(work, keys));
        copy_element((char *)job->outputs[0]->data + line * bytes, x + index * work->stride * bytes,
                     bytes);
        ((int64_t *)job->outputs[1]->data)[line] = index;
    }
}

static tn_status run_selection(tn_job *job) {
    distinct_job distinct;
    selection work = describe(without_repeats(&distinct, job));
    work.keys = job->scratch->data;
    run_tasks(job, work.tasks, select_lines, &work);
    repeat_outputs(&distinct, job);
    return TN_OK;
}

#define SELECTION                                                                                  \
    .dtypes = TN_DTYPES_COMPUTE, .flags = TN_KERNEL_STRIDED, .reshape = reshape_selection,         \
    .run = run_selection

const tn_kernel *const order_statistic_kernels[] = {
    KERNEL(.op = "kthvalue", .attributes = "dim keepdim k", SELECTION),
    KERNEL(.op = "mode", .attributes = "dim keepdim", .data = "by votes", SELECTION),
    KERNEL(.op = "median", .attributes = "dim keepdim skip_nan whole", SELECTION),
    NULL,
};
