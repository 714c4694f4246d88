/* Reductions: sharing lines of any shape and layout among the whole device. */
#include <math.h>

#include "backends/gpu/fold.h"

enum {
    MIN_PART_TERMS = 4, /* chunks for each work-item, below which a part does not pay */
    MIN_CUT_TERMS = 16, /* and below which a second launch does not */
    MAX_TERMS = 1024,   /* above which a serial sum would lose precision */
    SHORT_LINE = 16,    /* elements, below which writing the results matters as much as reading */
    SHORT_LINE_BYTES = 32
};

/* The dimensions along a line or from line to line, in the input's memory order. */
static void walk_dims(tn_walk *walk, const reduction *r, bool along) {
    const tn_operand *x = r->x;
    int64_t sizes[TN_MAX_RANK], result_strides[TN_MAX_RANK], none[TN_MAX_RANK] = {0}, results = 1;
    for (int d = x->shape.rank - 1; d >= 0; d--) {
        const bool is_reduced = r->along >> d & 1;
        sizes[d] = is_reduced == along ? x->shape.size[d] : 1;
        result_strides[d] = is_reduced ? 0 : results;
        if (!is_reduced) results *= x->shape.size[d];
    }
    tn_walk_init(walk, x->shape.rank, sizes, REDUCE_OPERANDS,
                 (const int64_t *[]){x->strides, result_strides, none});
}

/* The dimension whose elements lie closest, unless it is a broadcast one. */
static int densest_dim(const tn_walk *walk) {
    int d = walk->rank - 1;
    while (d > 0 && walk->stride[d][REDUCE_INPUT] == 0) d--;
    return walk->stride[d][REDUCE_INPUT] ? d : walk->rank - 1;
}

static int64_t densest_stride(const tn_walk *walk) {
    const int64_t stride = walk->stride[densest_dim(walk)][REDUCE_INPUT];
    return stride && walk->total > 1 ? stride : INT64_MAX;
}

/* Adds a walk with its densest dimension cut into chunks, and gives how many chunks it has. */
static int64_t add_in_chunks(reduce_arguments *a, tn_walk *walk, bool may_be_consecutive) {
    const int d = densest_dim(walk);
    const int64_t input = walk->stride[d][REDUCE_INPUT], result = walk->stride[d][REDUCE_RESULT];
    a->chunks = cut_into_chunks(walk->size[d], gpu_pack_of((tn_dtype)a->rule.from),
                                may_be_consecutive && input == 1);
    a->item_strides[REDUCE_INPUT] = a->chunks.item_step * input;
    a->item_strides[REDUCE_RESULT] = a->chunks.item_step * result;
    const int64_t step = a->chunks.chunk_step;
    wide_add(&a->walk, a->chunks.count, (int64_t[]){step * input, step * result, 1});
    if (walk->total == 0) return 0;
    tn_walk_remove(walk, d);
    wide_add_outer(&a->walk, walk, walk->rank);
    return a->chunks.count * walk->total;
}

/* Teams along a line grow with it, so that reads coalesce. Teams across lines leave that to the
 * neighbouring lines, and grow only to fill the device. */
static gpu_team team_for(const reduce_arguments *a, int64_t wanted) {
    const int64_t min_teams = a->across ? min(a->lines, a->chunks.item_step == 1 ? 16 : 32) : 1;
    gpu_team team = {1, a->across};
    for (; GROUP_SIZE / team.size / 2 >= min_teams; team.size *= 2) {
        const int64_t terms = divide_up(a->steps, team.size);
        const int64_t most = a->across ? MAX_TERMS : team.size < 8 ? 2 : 16;
        if (terms <= most && (terms <= 2 || groups_for_teams(team, a->lines) >= wanted)) break;
    }
    return team;
}

static void launch(gpu_stages *st, const reduction *r, reduce_arguments *a, gpu_work work,
                   gpu_memory states) {
    const int64_t blocks = groups_for_teams(a->team, a->lines);
    a->blocks = (uint32_t)blocks;
    a->has_first = r->results.buffer != NULL;
    a->has_second = r->second_results.buffer != NULL;
    work.groups = blocks * a->parts;
    if (a->stage != REDUCE_FROM_STATES) work.buffers[1] = memory_of(r->x);
    if (a->stage != REDUCE_TO_STATES) {
        work.buffers[0] = r->results;
        work.buffers[3] = r->second_results;
    }
    work.buffers[2] = states;
    stage_launch(st, &work, a, sizeof *a);
}

void gpu_reduce(gpu_stages *st, const reduction *r) {
    tn_walk along, across;
    walk_dims(&along, r, true);
    walk_dims(&across, r, false);
    const int64_t length = along.total, results = across.total, merged = max(r->merged, 1);
    const int64_t wanted = groups_to_fill(st);
    const bool is_short =
        length <= SHORT_LINE / 2 || length * (int64_t)bytes_of(r->x->dtype) < SHORT_LINE_BYTES;
    reduce_arguments a = {.rule = r->rule,
                          .span = span_of(r->x),
                          .across = results > 1 &&
                                    (is_short || densest_stride(&across) < densest_stride(&along)),
                          .walk.operands = REDUCE_OPERANDS};
    if (a.across) {
        wide_add_outer(&a.walk, &along, along.rank);
        a.line_rank = a.walk.rank;
        a.steps = length;
        a.lines = add_in_chunks(&a, &across, length >= SHORT_LINE);
    } else {
        a.steps = add_in_chunks(&a, &along, true);
        a.line_rank = a.walk.rank;
        wide_add_outer(&a.walk, &across, across.rank);
        a.lines = results;
    }
    a.team = team_for(&a, wanted);

    const int64_t terms = divide_up(a.steps, a.team.size);
    const int64_t blocks = groups_for_teams(a.team, a.lines);
    const int64_t spare =
        terms < MIN_CUT_TERMS * (blocks < wanted / 4 ? 1 : 4) ? 1 : 2 * wanted / blocks;
    const int64_t parts = max(min(spare, terms / MIN_PART_TERMS), divide_up(terms, MAX_TERMS));
    a.part_steps = max(divide_up(terms, max(parts, 1)), 1) * a.team.size;
    a.parts = (uint32_t)max(divide_up(a.steps, a.part_steps), 1);

    const gpu_work work = fold_work(&r->rule, PROGRAM_REDUCE, PROGRAM_REDUCE_INTEGERS, length);
    if (a.parts * merged == 1) {
        launch(st, r, &a, work, memory_of(NULL));
        return;
    }
    const gpu_memory states =
        take_scratch(st, (size_t)results * a.parts * state_bytes(&r->rule, length));
    a.stage = REDUCE_TO_STATES;
    launch(st, r, &a, work, states);

    a = (reduce_arguments){.rule = r->rule,
                           .lines = results / merged,
                           .steps = a.parts * merged,
                           .part_steps = a.parts * merged,
                           .parts = 1,
                           .stage = REDUCE_FROM_STATES,
                           .walk.operands = REDUCE_OPERANDS};
    wide_add(&a.walk, a.lines, (int64_t[]){0, 1, 0});
    a.team = team_for(&a, wanted);
    launch(st, r, &a, work, states);
}

/* Negative numbers are the largest when they are compared as unsigned. */
bool fetch_largest_count(gpu_stages *st, const tn_operand *x, int64_t *largest) {
    const fold_rule rule = {.op = FOLD_FIRST_EXTREME, .from = x->dtype, .to = TN_I64};
    const gpu_memory result = take_scratch(st, sizeof *largest);
    gpu_reduce(st, &(reduction){rule, x, UINT32_MAX, .results = result});
    uint64_t bits;
    if (!gpu_fetch(st, &bits, result, sizeof bits)) return false;
    const uint64_t sign = fold_rule_of(FOLD_SUM, x->dtype, TN_I64).flip;
    *largest = (int64_t)((bits ^ sign) - sign);
    return true;
}

static uint32_t reduced_dims(const tn_job *job) {
    const int rank = job->inputs[0]->shape.rank;
    const tn_dims dims = tn_job_dims(job, "dims");
    uint32_t along = dims.rank ? 0 : UINT32_MAX;
    for (int i = 0; i < dims.rank && rank; i++) along |= 1U << (dims.size[i] + rank) % rank;
    return along;
}

/* Other orders are left to the decomposition. */
bool accepts_norm(const tn_job *job) {
    const double order = tn_job_float(job, "ord");
    return accepts_dtypes(job) && (order == 0 || order == 1 || order == 2 || isinf(order));
}

static fold_rule norm_rule(tn_dtype dtype, double order) {
    fold_rule rule = isinf(order) ? extreme_rule(FOLD_FIRST_EXTREME, dtype, order < 0)
                                  : fold_rule_of(FOLD_SUM, dtype, dtype);
    rule.term = order == 0 ? TERM_NONZERO : order == 2 ? TERM_SQUARE : TERM_ABSOLUTE;
    rule.takes_root = order == 2;
    return rule;
}

static fold_rule rule_of(const tn_job *job) {
    const tn_dtype dtype = job->inputs[0]->dtype;
    const int64_t length = count_of(job->inputs[0]) / count_of(job->outputs[0]);
    fold_rule rule = fold_rule_of(FOLD_SUM, dtype, job->outputs[0]->dtype);
    switch (job_kind(job)) {
    case REDUCE_AMAX: return extreme_rule(FOLD_FIRST_EXTREME, dtype, false);
    case REDUCE_AMIN: return extreme_rule(FOLD_FIRST_EXTREME, dtype, true);
    case REDUCE_NORM: return norm_rule(dtype, tn_job_float(job, "ord"));
    case REDUCE_PROD: rule.op = FOLD_PRODUCT; break;
    case REDUCE_MEAN: rule.divisor = number_bits(dtype, (double)length); break;
    case REDUCE_NANSUM: rule.term = TERM_NAN_IS_ZERO; break;
    case REDUCE_NANMEAN: rule.op = FOLD_MEAN_OF_NUMBERS; break;
    case REDUCE_LOGSUMEXP: rule.op = FOLD_LOGSUMEXP; break;
    case REDUCE_VAR:
        rule.op = FOLD_MOMENTS;
        rule.divisor =
            number_bits(dtype, fmax(0, (double)length - tn_job_float(job, "correction")));
        break;
    default: break;
    }
    return rule;
}

static void reduce(gpu_stages *st) {
    const tn_job *job = st->job;
    gpu_reduce(st, &(reduction){rule_of(job), job->inputs[0], reduced_dims(job),
                                .results = memory_of(job->outputs[0])});
}
STAGED_CALLBACKS(reduce)

static void find_extreme(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0];
    const int op = tn_job_int(job, "last") ? FOLD_LAST_EXTREME : FOLD_FIRST_EXTREME;
    gpu_reduce(st,
               &(reduction){extreme_rule(op, x->dtype, job_kind(job) == REDUCE_AMIN), x,
                            1U << job_dim(job, x), .second_results = memory_of(job->outputs[0])});
}
STAGED_CALLBACKS(find_extreme)
