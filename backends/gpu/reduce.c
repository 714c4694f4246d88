/* Operators that work along lines: reductions, running totals, softmax and normalizations. */
#include "backends/gpu/operators.h"

enum {
    GROUPS_PER_UNIT = 8, /* enough to keep a compute unit busy while some wait for memory */
    MIN_TERMS = 32,      /* for each work-item, below which cutting lines does not pay */
    MAX_TERMS = 1024,    /* and above which a serial sum would lose precision */
    MAX_PARTS = 1024
};

/* Lines along the dimensions in the set `along`. Operand 0 is `y`, if given, and 1 is `x`. */
static line_arguments lines_of(const tn_operand *x, const tn_operand *y, uint32_t along) {
    const int64_t *strides[] = {y ? y->strides : x->strides, x->strides};
    int64_t line_sizes[TN_MAX_RANK];
    tn_walk line, across; /* in memory order, and in row-major order */
    tn_walk_start(&across, 2);
    for (int d = 0; d < x->shape.rank; d++) {
        const bool is_along = along >> d & 1;
        line_sizes[d] = is_along ? x->shape.size[d] : 1;
        if (!is_along)
            tn_walk_append(&across, x->shape.size[d], (int64_t[]){strides[0][d], strides[1][d]});
    }
    tn_walk_init(&line, x->shape.rank, line_sizes, 2, strides);

    const int64_t length = line.total, lines = across.total;
    const bool adjacent = lines > 1 && inner_stride(&across, 1) < inner_stride(&line, 1);
    line_arguments a = {.divisor = number_bits(x->dtype, 1),
                        .lines = (uint32_t)lines,
                        .length = (uint32_t)length,
                        .parts = 1,
                        .part_length = (uint32_t)length,
                        .to = x->dtype,
                        .from = x->dtype,
                        .line_rank = line.rank,
                        .team = choose_team(lines, length, adjacent)};
    walk_add_all(&a.walk, &line);
    walk_add_all(&a.walk, &across);
    return a;
}

static void set_op(line_arguments *a, tn_dtype dtype, int op) {
    a->op = op;
    a->identity = op == OP_ADD || op == OP_MUL ? number_bits(dtype, op == OP_MUL)
                                               : limit_bits(dtype, op == OP_MINIMUM);
}

static tn_status launch_lines(const tn_job *job, gpu_program program, const line_arguments *a,
                              gpu_memory to, gpu_memory from) {
    gpu_work work = {program, variant_of(job->dtype),
                     groups_for_teams(a->team, a->lines) * a->parts,
                     .buffers = {to, from, scratch_at(job, 0)}};
    gpu_check_sizes(job);
    return gpu_run(job, &work, a, sizeof *a);
}

/* Cuts the lines into parts if there are too few to fill the device, or they are very long. */
static line_arguments in_parts(const tn_job *job, line_arguments a) {
    int64_t terms = a.length / a.team.size;
    int64_t wanted = (int64_t)GROUPS_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    int64_t parts = max(wanted / groups_for_teams(a.team, a.lines), divide_up(terms, MAX_TERMS));
    parts = min(min(parts, terms / MIN_TERMS), MAX_PARTS);
    if (parts > 1) {
        a.part_length = (uint32_t)(divide_up(a.length, parts * a.team.size) * a.team.size);
        a.parts = (uint32_t)divide_up(a.length, a.part_length);
    }
    return a;
}

static line_arguments reduced_lines(const tn_job *job) {
    const tn_operand *x = job->inputs[0];
    tn_dims dims = tn_job_dims(job, "dims");
    uint32_t along = dims.rank ? 0 : UINT32_MAX;
    for (int i = 0; i < dims.rank && x->shape.rank; i++)
        along |= 1U << (dims.size[i] + x->shape.rank) % x->shape.rank;
    return in_parts(job, lines_of(x, NULL, along));
}

static line_arguments scanned_lines(const tn_job *job) {
    const tn_operand *x = job->inputs[0];
    return in_parts(job, lines_of(x, job->outputs[0], 1U << job_dim(job, x)));
}

static tn_status ask_for_totals(tn_job *job, line_arguments (*lines)(const tn_job *job)) {
    if (gpu_check_sizes(job) != TN_OK) return tn_scope_status(job->scope);
    line_arguments a = lines(job);
    if (a.parts > 1)
        job->scratch_bytes = (size_t)a.parts * a.lines * bytes_of(number_dtype(job->dtype));
    return TN_OK;
}

tn_status reshape_reduction(tn_job *job) { return ask_for_totals(job, reduced_lines); }

tn_status reshape_scan(tn_job *job) { return ask_for_totals(job, scanned_lines); }

/* Reduces each part of each line, into [parts, lines] in the scratch. */
static tn_operand total_parts(const tn_job *job, line_arguments a, int op) {
    tn_dims shape = TN_DIMS(a.parts, a.lines);
    tn_operand totals = scratch_operand(job, 0, number_dtype(job->dtype), &shape);
    set_op(&a, job->dtype, op);
    a.to = totals.dtype;
    launch_lines(job, PROGRAM_REDUCE, &a, memory_of(&totals), memory_of(job->inputs[0]));
    return totals;
}

tn_status run_reduction(tn_job *job) {
    int op = job_kind(job) == REDUCE_MEAN ? OP_ADD : job_kind(job);
    line_arguments a = reduced_lines(job);
    gpu_memory from = memory_of(job->inputs[0]);
    double divisor = job_kind(job) == REDUCE_MEAN ? a.length : 1;
    if (a.parts > 1) {
        tn_operand totals = total_parts(job, a, op);
        a = lines_of(&totals, NULL, 1);
        a.to = job->dtype;
        from = memory_of(&totals);
    }
    set_op(&a, job->dtype, op);
    a.divisor = number_bits(job->dtype, divisor);
    return launch_lines(job, PROGRAM_REDUCE, &a, memory_of(job->outputs[0]), from);
}

tn_status run_find_extreme(tn_job *job) {
    const tn_operand *x = job->inputs[0];
    line_arguments a = lines_of(x, NULL, 1U << job_dim(job, x));
    a.op = job_kind(job);
    a.prefers_last = tn_job_int(job, "last") != 0;
    return launch_lines(job, PROGRAM_FIND_EXTREME, &a, memory_of(job->outputs[0]), memory_of(x));
}

tn_status run_scan(tn_job *job) {
    line_arguments a = scanned_lines(job);
    if (a.parts > 1) total_parts(job, a, job_kind(job));
    set_op(&a, job->dtype, job_kind(job));
    return launch_lines(job, PROGRAM_SCAN, &a, memory_of(job->outputs[0]),
                        memory_of(job->inputs[0]));
}
