/* Linear systems and factorisations. Small matrices go through all their phases in local memory,
 * many to a group. Larger ones take a launch for each step, in which every column has a team. */
#include <float.h>
#include <math.h>
#include <string.h>

#include <tenon/matrices.h>

#include "backends/gpu/move.h"

#include "backends/gpu/kernels/factor_arguments.h"

enum {
    MAX_SERIAL_ROWS = 96, /* that one work-item takes in local memory */
    FEW_ROWS = 32,        /* that one takes in global memory, where there are many columns */
    ROWS_PER_MEMBER = 4
};

static void add_phase(factor_arguments *a, int kind, int steps, int teams) {
    if (steps > 0 && teams > 0) a->phases[a->phase_count++] = (factor_phase){kind, steps, teams};
}

static void list_phases(factor_arguments *a) {
    const int n = a->n, columns = n + a->sides, least = (int)min(a->m, n);
    add_phase(a, PHASE_LOAD, 1, columns);
    if (a->method == FACTOR_CHOLESKY) {
        add_phase(a, PHASE_CHOLESKY, n - 1, n);
        add_phase(a, PHASE_WRITE_CHOLESKY, 1, n);
    } else if (a->method < FACTOR_CHOLESKY) {
        add_phase(a, PHASE_ELIMINATE, a->method == FACTOR_SOLVE_TRIANGULAR ? 0 : n, columns);
        add_phase(a, PHASE_SUBSTITUTE, 1, a->sides);
        add_phase(a, PHASE_DETERMINANT, a->method >= FACTOR_DET, 1);
    } else if (a->method != FACTOR_QR) {
        add_phase(a, PHASE_SCALE, 1, n);
        add_phase(a, PHASE_SHIFT, a->method == FACTOR_EIGH, n);
        add_phase(a, PHASE_ROTATE, n > 1 ? (n - 1) | 1 : 0, (n + 1) / 2);
        add_phase(a, PHASE_MEASURE, 1, n);
        add_phase(a, PHASE_ORDER, 1, n);
    }
    if (a->method == FACTOR_QR || (a->method == FACTOR_SVD && a->has_vectors)) {
        add_phase(a, PHASE_REFLECT, least, n);
        add_phase(a, PHASE_BASIS, 1, (int)max(a->basis_count, n));
    }
}

/* Teams of one lie side by side, and so do their columns. A larger team's rows do. */
static matrix_place place_matrix(factor_arguments *a, int rows, int columns) {
    const matrix_place place = {a->item_size, a->team.size == 1 ? columns : 1,
                                a->team.size == 1 ? 1 : rows};
    a->item_size += (int64_t)rows * columns;
    return place;
}

static void lay_out(factor_arguments *a, int team_size) {
    const bool is_svd = a->method == FACTOR_SVD && a->has_vectors;
    a->team.size = team_size;
    a->item_size = 0;
    a->basis = a->reflected = a->work = place_matrix(a, a->m, a->n + a->sides);
    if (is_svd) {
        a->turns = place_matrix(a, a->n, a->n);
        a->reflected = place_matrix(a, a->m, a->n);
    }
    if (a->method == FACTOR_QR || a->basis_count > a->n)
        a->basis = place_matrix(a, a->m, a->basis_count);
    a->notes = a->item_size;

    /* An odd size keeps neighbouring items in other banks. */
    a->item_size = (a->item_size + (int64_t)NOTE_ROWS * a->n) | 1;
}

static int64_t size_from_end(const tn_operand *x, int back) {
    return x->shape.rank >= 2 ? x->shape.size[x->shape.rank - back] : 0;
}

static factor_arguments describe(const tn_job *job) {
    const tn_operand *x = job->inputs[0], *b = optional_input(job, 1);
    const tn_operand *last = job->outputs[job->output_count - 1];
    const int method = job_kind(job);
    const bool is_wide = method == FACTOR_SVD && size_from_end(x, 2) < size_from_end(x, 1);
    factor_arguments a = {
        .strides = {{stride_from_end(x, 2 - is_wide), stride_from_end(x, 1 + is_wide)},
                    {stride_from_end(b, 2), stride_from_end(b, 1)}},
        .method = method,
        .dtype = job->dtype,
        .m = (int32_t)size_from_end(x, 2 - is_wide),
        .n = (int32_t)size_from_end(x, 1 + is_wide),
        .upper = method == FACTOR_SOLVE || tn_job_int(job, "upper"),
        .unit_diagonal = tn_job_int(job, "unitriangular") != 0,
        .has_sides = b != NULL,
        .has_vectors = method >= FACTOR_EIGH && last->shape.rank >= 2,
        .is_wide = is_wide,
        .walk.operands = 2};
    if (method <= FACTOR_SOLVE_TRIANGULAR) a.sides = (int32_t)size_from_end(last, 1);
    if (method == FACTOR_QR) a.result_rows = (int32_t)size_from_end(last, 2);
    if (method == FACTOR_QR || method == FACTOR_SVD)
        a.basis_count =
            (int32_t)(is_wide ? size_from_end(last, 2) : size_from_end(job->outputs[0], 1));
    tn_walk batch;
    tn_walk_matrices(&batch, job);
    wide_add_outer(&a.walk, &batch, batch.rank);
    a.batch = batch.total;
    list_phases(&a);
    return a;
}

static bool takes_sizes(const tn_job *job) {
    for (int i = 0; i < job->input_count; i++)
        if (max(size_from_end(job->inputs[i], 1), size_from_end(job->inputs[i], 2)) > INT32_MAX / 2)
            return tn_fail(job->scope, TN_ERROR_UNSUPPORTED, "%s has too long a side for %s",
                           tn_dims_text(&job->inputs[i]->shape).text, gpu_driver.name) == TN_OK;
    return true;
}

/* Takes all the steps of a phase, and gives whether it is to be repeated. */
static bool run_phase(gpu_stages *st, factor_arguments *a, gpu_work *work) {
    const factor_phase *phase = &a->phases[0];
    work->defines[2] = (gpu_define){"PHASE", phase->kind};
    work->groups = groups_for_teams(a->team, a->batch * phase->teams);
    for (a->step = 0; a->step < phase->steps && !tn_job_cancelled(st->job); a->step++)
        stage_launch(st, work, a, sizeof *a);
    factor_status status;
    return phase->kind == PHASE_ROTATE && ++a->sweep < MAX_SWEEPS &&
           gpu_fetch(st, &status, work->buffers[6], sizeof status) &&
           status.last_turning_sweep == (uint32_t)a->sweep && !tn_job_cancelled(st->job);
}

static void run_in_steps(gpu_stages *st, factor_arguments *a, gpu_work *work, size_t number_bytes) {
    int team_size = 1;
    while (team_size < GROUP_SIZE && team_size * ROWS_PER_MEMBER < a->m &&
           (a->m > FEW_ROWS || a->n + a->sides < FEW_ROWS))
        team_size *= 2;
    lay_out(a, team_size);
    work->buffers[5] = take_scratch(st, (size_t)(a->batch * a->item_size) * number_bytes);
    for (int i = 0; i < a->phase_count && !st->is_rehearsal; i++) {
        a->phases[0] = a->phases[i];
        while (run_phase(st, a, work)) continue;
    }
}

static void report_status(gpu_stages *st, int method, gpu_memory from) {
    factor_status status;
    if (!gpu_fetch(st, &status, from, sizeof status)) return;
    const tn_matrix_fault fault = method == FACTOR_CHOLESKY ? TN_MATRIX_NOT_DEFINITE
                                  : method >= FACTOR_EIGH   ? TN_MATRIX_NOT_FINITE
                                                            : TN_MATRIX_SINGULAR;
    if (status.faulty_item)
        tn_job_fail_matrix(st->job, (uint32_t)~status.faulty_item, fault);
    else if (status.unsettled_item)
        tn_job_fail_matrix(st->job, (uint32_t)~status.unsettled_item, TN_MATRIX_NO_CONVERGENCE);
}

/* The kernel's kind is a FACTOR_ method. Jacobi's rotations add up their errors, so they are made
 * in f64 where the device has it. */
static void factor(gpu_stages *st) {
    const tn_job *job = st->job;
    if (!takes_sizes(job)) return;
    factor_arguments a = describe(job);
    const bool iterates = a.method >= FACTOR_EIGH;
    const tn_dtype dtype =
        iterates && gpu_traits_of(job->device)->has_f64 ? TN_F64 : number_dtype(job->dtype);
    const double epsilon = job->dtype == TN_F64 ? DBL_EPSILON
                           : dtype == TN_F64    ? 0x1p-36
                                                : FLT_EPSILON;
    a.tolerance = number_bits(dtype, epsilon * sqrt(max(a.m, 4)));

    gpu_work work = {
        PROGRAM_FACTOR, dtype == TN_F64 ? VARIANT_F64 : VARIANT_MIXED,
        .buffers = {[3] = memory_of(job->inputs[0]), memory_of(optional_input(job, 1))}};
    for (int i = 0; i < job->output_count; i++) work.buffers[i] = memory_of(job->outputs[i]);
    const bool can_fail =
        a.method != FACTOR_DET && a.method != FACTOR_SLOGDET && a.method != FACTOR_QR;
    if (can_fail) {
        work.buffers[6] = take_scratch(st, sizeof(factor_status));
        stage_zeros(st, work.buffers[6], sizeof(factor_status));
    }
    lay_out(&a, 1);
    const int64_t room = LOCAL_WORKSPACE_BYTES / (int64_t)bytes_of(dtype) / a.item_size;
    const bool in_local = room > 0 && a.m <= MAX_SERIAL_ROWS;
    work.defines[0] = (gpu_define){"IN_LOCAL", in_local};
    work.defines[1] = (gpu_define){"ORTHOGONAL", a.method >= FACTOR_QR};
    if (in_local) {
        const int64_t teams = iterates ? (a.n + 1) / 2 : a.n + a.sides;
        a.items = (int32_t)min(room, max(GROUP_SIZE / max(teams, 1), 1));
        work.groups = divide_up(a.batch, a.items);
        stage_launch(st, &work, &a, sizeof a);
    } else {
        run_in_steps(st, &a, &work, bytes_of(dtype));
    }
    if (can_fail) report_status(st, a.method, work.buffers[6]);
}
STAGED_CALLBACKS(factor)
