/* Operators whose results have a size that depends on the data: nonzero, repeat_interleave, unique
 * and nms. The host waits for that size, and for nothing else. */
#include <inttypes.h>

#include "backends/gpu/fold.h"
#include "backends/gpu/move.h"
#include "backends/gpu/sort.h"

#include "backends/gpu/kernels/count_arguments.h"

enum { ROUNDS_BETWEEN_WAITS = 64 }; /* of nms, to see whether any class has boxes left to keep */

static bool fetch_last(gpu_stages *st, const tn_operand *vector, int64_t *value) {
    const gpu_memory last =
        memory_after(memory_of(vector), (count_of(vector) - 1) * (int64_t)sizeof *value);
    return gpu_fetch(st, value, last, sizeof *value);
}

/* Makes the indices of what is not zero in the contiguous `x` the job's output. */
static bool find_nonzero(gpu_stages *st, const tn_operand *x) {
    const int bytes = (int)bytes_of(x->dtype), rank = x->shape.rank;
    const key_rule rule = key_rule_of(x->dtype, false);
    nonzero_arguments a = {.count = count_of(x),
                           .magnitude = rule.infinity ? rule.sign - 1 : rule.ones,
                           .rank = divisor_of(rank)};
    for (int d = rank - 1; d >= 0; d--) wide_add(&a.walk, x->shape.size[d], NULL);
    const tn_operand counts =
        take_operand(st, TN_I64, TN_DIMS(divide_up(a.count, NONZERO_TILE(bytes))));
    gpu_work work = {PROGRAM_NONZERO, VARIANT_INTEGER, count_of(&counts),
                     .buffers = {[1] = memory_of(x), memory_of(&counts)},
                     .defines = {{"BYTES", bytes}}};
    stage_launch(st, &work, &a, sizeof a);
    const tn_operand totals = work.groups > 1 ? running_counts(st, &counts) : counts;
    int64_t found;
    if (!fetch_last(st, &totals, &found) ||
        tn_job_allocate(st->job, 0, TN_DIMS(found, rank)) != TN_OK || found * rank == 0)
        return false;
    a.writes = true;
    work.buffers[0] = memory_of(st->job->outputs[0]);
    work.buffers[2] = memory_of(&totals);
    stage_launch(st, &work, &a, sizeof a);
    return true;
}

static void nonzero(gpu_stages *st) { find_nonzero(st, st->job->inputs[0]); }
STAGED_CALLBACKS(nonzero)

static void allocate_nothing(gpu_stages *st, tn_dims shape) {
    if (!st->is_rehearsal) tn_job_allocate(st->job, 0, shape);
}

/* Element n of the result is how many of the counts' running sums do not exceed n. */
static void repeat_interleave(gpu_stages *st) {
    const tn_operand *repeats = st->job->inputs[0];
    const int64_t count = count_of(repeats);
    if (count == 0) {
        allocate_nothing(st, TN_DIMS(0));
        return;
    }
    const tn_operand ends = running_counts(st, repeats);
    int64_t most, total;
    if (!fetch_largest_count(st, repeats, &most) || !fetch_last(st, &ends, &total)) return;
    if (most < 0 || most > INT64_MAX / count)
        tn_fail(st->job->scope, TN_ERROR_ARGUMENT, "cannot repeat %" PRId64 " times", most);
    else if (tn_job_allocate(st->job, 0, TN_DIMS(total)) == TN_OK)
        gpu_search(st, memory_of(st->job->outputs[0]), total, &ends, NULL, true);
}
STAGED_CALLBACKS(repeat_interleave)

static void launch_unique(gpu_stages *st, unique_arguments *a, int stage, gpu_work work) {
    work.program = PROGRAM_UNIQUE;
    work.variant = VARIANT_INTEGER;
    work.groups = divide_up(a->count, GROUP_SIZE);
    a->stage = stage;
    stage_launch(st, &work, a, sizeof *a);
}

/* The numbers of the slices, in rising order of those. */
static gpu_memory order_slices(gpu_stages *st, unique_arguments *a, const tn_operand *x, int dim) {
    gpu_memory order = take_scratch(st, (size_t)a->count * sizeof(int64_t));
    if (a->width == 1) {
        const tn_operand values = take_operand(st, x->dtype, x->shape);
        gpu_sort(st, &(sorting){x, &values, order, .dim = dim});
        return order;
    }
    gpu_memory merged = take_scratch(st, (size_t)a->count * sizeof(int64_t));
    for (a->run = 1; a->run == 1 || a->run < a->count; a->run *= 2) {
        launch_unique(st, a, UNIQUE_MERGE,
                      (gpu_work){.buffers = {[3] = memory_of(x), order, merged}});
        const gpu_memory spare = order;
        order = merged;
        merged = spare;
    }
    return order;
}

static void unique(gpu_stages *st) {
    tn_job *job = st->job;
    const tn_operand *x = job->inputs[0];
    const int dim = job_dim(job, x);
    tn_walk slice;
    walk_lines(&slice, x, x, dim);
    unique_arguments a = {.rule = key_rule_of(x->dtype, false),
                          .count = x->shape.size[dim],
                          .width = slice.total,
                          .stride = x->strides[dim],
                          .sorted = tn_job_int(job, "sorted") != 0,
                          .walk.operands = 1};
    wide_add_outer(&a.walk, &slice, slice.rank);
    const gpu_memory order = order_slices(st, &a, x, dim);
    const tn_operand in_order = take_operand(st, TN_U8, TN_DIMS(a.count));
    const tn_operand in_input = take_operand(st, TN_U8, TN_DIMS(a.sorted ? 0 : a.count));
    launch_unique(
        st, &a, UNIQUE_MARK,
        (gpu_work){
            .buffers = {[3] = memory_of(x), order, memory_of(&in_order), memory_of(&in_input)}});
    const tn_operand kinds = running_counts(st, &in_order);
    const tn_operand appearances = a.sorted ? in_input : running_counts(st, &in_input);
    gpu_work work = {.buffers = {[4] = order,
                                 memory_of(&kinds),
                                 memory_of(&appearances),
                                 take_scratch(st, (size_t)(a.count + 1) * sizeof(int64_t))}};
    launch_unique(st, &a, UNIQUE_FIND_HEADS, work);

    tn_dims shape = x->shape;
    if (!fetch_last(st, &kinds, &shape.size[dim]) || tn_job_allocate(job, 0, shape) != TN_OK ||
        tn_job_allocate(job, 1, TN_DIMS(shape.size[dim])) != TN_OK ||
        tn_job_allocate(job, 3, TN_DIMS(shape.size[dim])) != TN_OK)
        return;
    for (int i = 0; i < 3; i++) work.buffers[i] = memory_of(job->outputs[1 + i]);
    launch_unique(st, &a, UNIQUE_WRITE, work);
    stage_index_select(st, job->outputs[0], x, dim, job->outputs[1], false);
}
STAGED_CALLBACKS(unique)

static void nms(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *scores = job->inputs[1], *limit = optional_input(job, 4);
    const int64_t total = count_of(scores), count = scores->shape.size[2];
    if (total == 0) {
        allocate_nothing(st, TN_DIMS(0, 3));
        return;
    }
    const int64_t rows = total / count, most = limit ? *(const int64_t *)limit->data : count;
    suppress_arguments a = {.classes = (uint32_t)scores->shape.size[1],
                            .count = (uint32_t)count,
                            .limit = (uint32_t)max(min(most, count), 0),
                            .rounds = (uint32_t)divide_up(count, GROUP_SIZE),
                            .dtype = job->dtype,
                            .has_lowest = optional_input(job, 3) != NULL};
    const tn_operand sorted = take_operand(st, job->dtype, scores->shape);
    const gpu_memory order = take_scratch(st, (size_t)total * sizeof(int64_t));
    gpu_sort(st, &(sorting){scores, &sorted, order, 2, .descending = true});

    const int64_t tally_bytes = (1 + rows * (a.rounds + 1)) * (int64_t)sizeof(uint32_t);
    const gpu_memory tallies = take_scratch(st, (size_t)(tally_bytes + 2 * total));
    const tn_operand kept =
        dense_operand(memory_after(tallies, tally_bytes), TN_BOOL, scores->shape);
    stage_zeros(st, tallies, tally_bytes + 2 * total);
    gpu_work work = {PROGRAM_SUPPRESS, variant_of(job->dtype),
                     .buffers = {memory_of(&kept), memory_after(memory_of(&kept), total),
                                 memory_of(job->inputs[0]), memory_of(&sorted), order,
                                 memory_of(job->inputs[2]), memory_of(optional_input(job, 3)),
                                 tallies}};
    for (uint32_t went_on = 0; a.round < a.rounds && !st->is_rehearsal; a.round++) {
        const bool waits = a.round > 0 && a.round % ROUNDS_BETWEEN_WAITS == 0;
        if (waits && (!gpu_fetch(st, &went_on, tallies, sizeof went_on) || went_on < a.round))
            break;
        work.groups = rows * (a.rounds - a.round);
        stage_launch(st, &work, &a, sizeof a);
    }
    if (!find_nonzero(st, &kept)) return;
    work.defines[0] = (gpu_define){"NAMES", 1};
    a.rows = job->outputs[0]->shape.size[0];
    work.groups = divide_up(a.rows, GROUP_SIZE);
    work.buffers[0] = memory_of(job->outputs[0]);
    stage_launch(st, &work, &a, sizeof a);
}
STAGED_CALLBACKS(nms)
