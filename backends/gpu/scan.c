/* Running sums, products and extremes. */
#include "backends/gpu/fold.h"

enum {
    MIN_CUT_ROUNDS = 8, /* below this, cutting a line into parts does not pay for two launches */
    MAX_ROUNDS = 1024,  /* and above this a serial sum would lose precision */
    ADJACENT_LINES = 32 /* that a group takes at least, if they lie side by side */
};

/* Gives the rounds that a team takes for `length` elements. */
static int64_t choose_scan_team(scan_arguments *a, int64_t length, bool adjacent, int64_t wanted) {
    const int64_t runs = divide_up(length, RUN_OF(bytes_of((tn_dtype)a->rule.from)));
    const int64_t min_teams = adjacent ? min(a->lines, ADJACENT_LINES) : 1;
    gpu_team team = {1, adjacent};
    for (; team.size < runs && GROUP_SIZE / team.size / 2 >= min_teams; team.size *= 2)
        if ((adjacent || team.size >= 32) && groups_for_teams(team, a->lines) >= wanted) break;
    a->team = team;
    a->blocks = (uint32_t)min(groups_for_teams(team, a->lines), UINT32_MAX);
    return divide_up(runs, team.size);
}

static void launch(gpu_stages *st, scan_arguments *a, int stage, gpu_work work) {
    const tn_dtype dtype = (tn_dtype)a->rule.from;
    const bool aligns = stage == SCAN_TO_RESULTS && a->strides[1] == 1 && a->team.size > 1;
    const bool is_ragged = a->lines > 1 && a->length % gpu_pack_of(dtype) != 0;
    const int64_t lead = aligns && is_ragged ? gpu_pack_of(dtype) - 1 : 0;
    a->stage = stage;
    a->rounds = (uint32_t)divide_up(a->part_length + lead, a->team.size * RUN_OF(bytes_of(dtype)));
    work.groups = (int64_t)a->blocks * a->parts;
    if (stage != SCAN_TO_RESULTS) work.buffers[0] = work.buffers[3] = memory_of(NULL);
    if (stage == SCAN_STATES) work.buffers[1] = memory_of(NULL);
    stage_launch(st, &work, a, sizeof *a);
}

void gpu_scan(gpu_stages *st, fold_rule rule, const tn_operand *y, gpu_memory indices,
              const tn_operand *x, int dim) {
    tn_walk lines;
    walk_lines(&lines, x, y, dim);
    scan_arguments a = {.rule = rule,
                        .span = span_of(x),
                        .lines = lines.total,
                        .length = length_along(x, dim),
                        .strides = {stride_along(x, dim), stride_along(y, dim)},
                        .walk.operands = 2};
    wide_add_outer(&a.walk, &lines, lines.rank);
    const int64_t wanted = groups_to_fill(st);
    const int64_t rounds = choose_scan_team(&a, a.length, a.strides[1] > 1, wanted);

    /* Parts cost a second reading, so a device that is a quarter full does without. */
    const bool is_cut = rounds >= MIN_CUT_ROUNDS && a.blocks < wanted / 4;
    const int64_t parts = max(is_cut ? wanted / a.blocks : 1, divide_up(rounds, MAX_ROUNDS));
    a.part_length =
        min(a.length, divide_up(rounds, parts) * a.team.size * RUN_OF(bytes_of(x->dtype)));
    a.parts = (uint32_t)divide_up(a.length, a.part_length);

    gpu_work work = fold_work(&rule, PROGRAM_SCAN, PROGRAM_SCAN_INTEGERS, a.length);
    work.buffers[0] = memory_of(y);
    work.buffers[1] = memory_of(x);
    work.buffers[3] = indices;
    if (a.parts > 1) {
        work.buffers[2] =
            take_scratch(st, (size_t)a.lines * a.parts * state_bytes(&rule, a.length));
        launch(st, &a, SCAN_TO_STATES, work);
        scan_arguments states = {
            .rule = rule, .lines = a.lines, .length = a.parts, .part_length = a.parts, .parts = 1};
        choose_scan_team(&states, a.parts, false, wanted);
        launch(st, &states, SCAN_STATES, work);
    }
    launch(st, &a, SCAN_TO_RESULTS, work);
}

tn_operand running_counts(gpu_stages *st, const tn_operand *x) {
    const tn_operand y = take_operand(st, TN_I64, x->shape);
    gpu_scan(st, fold_rule_of(FOLD_SUM, x->dtype, TN_I64), &y, memory_of(NULL), x,
             x->shape.rank - 1);
    return y;
}

static void scan(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    const int kind = job_kind(job);
    if (job->output_count == 2)
        gpu_scan(st, extreme_rule(FOLD_LAST_EXTREME, x->dtype, kind == REDUCE_AMIN), y,
                 memory_of(job->outputs[1]), x, job_dim(job, x));
    else
        gpu_scan(st,
                 fold_rule_of(kind == REDUCE_PROD ? FOLD_PRODUCT : FOLD_SUM, x->dtype, y->dtype), y,
                 memory_of(NULL), x, job_dim(job, x));
}
STAGED_CALLBACKS(scan)
