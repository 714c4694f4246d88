/* Systems and factorisations of a batch of matrices, column by column; see factor_arguments.h.
 *
 * A team's members take a column's rows in turn. A team that has no column goes through the same
 * barriers with none of the rows. */
#include "factor_arguments.h"
#include "wide.cl"

#if IN_LOCAL
#define WORK LOCAL
typedef int place;
#else
#define WORK GLOBAL
typedef int64_t place;
#endif

#if VARIANT == VARIANT_F64
#define SMALLEST_NORMAL 2.2250738585072014e-308
#define NEGLIGIBLE_SQUARE 1e-34
#else
#define SMALLEST_NORMAL 1.17549435e-38f
#define NEGLIGIBLE_SQUARE 1e-17f
#endif

/* The notes: a number for each column. */
enum { NOTE_DIAGONAL, NOTE_SIZE, NOTE_ORDER, NOTE_TAU, NOTE_DIVISOR };

typedef struct task {
    ARGUMENT const factor_arguments *args;
    WORK number *work; /* the item's */
    LOCAL number *slots;
    memory outputs[3];
    GLOBAL factor_status *status;
    int64_t item;
    team_member member;
    int column;
    bool is_busy;
} task;

typedef struct vector {
    WORK number *start;
    place stride;
} vector;

#define AT(v, i) (v).start[(i) * (v).stride]
#define NOTE(t, row, i) (t)->work[(place)(t)->args->notes + (row) * (t)->args->n + (i)]
#define LEADS(t) ((t)->is_busy && (t)->member.lane == 0)

/* The member's own rows from `first` up to `end`. */
#define EACH_ROW(t, r, first, end)                                                                 \
    for (int r = (first) + (((t)->member.lane - (first)) & ((t)->member.size - 1));                \
         r < (end) && (t)->is_busy; r += (t)->member.size)

FUNCTION vector column_of(const task *t, matrix_place matrix, int column) {
    vector v = {t->work + (place)matrix.start + (place)column * matrix.column_stride,
                matrix.row_stride};
    return v;
}

FUNCTION void meet(void) {
#if !IN_LOCAL
    GLOBAL_BARRIER();
#endif
}

FUNCTION number team_total(const task *t, int op, number value) {
#if !IN_LOCAL
    value = team_reduce(t->slots, t->member, op, 0, value);
    meet();
#endif
    return value;
}

/* An f64 kernel also serves narrower dtypes. */
FUNCTION number load_real(memory base, int dtype, int64_t at) {
    return dtype == TN_F64 ? load_wide(base, dtype, at)
                           : load_float(base + at * dtype_bytes(dtype), dtype, 0);
}

/* Element `at` of the item's part of an output, which has `size` elements for each. */
FUNCTION void put(const task *t, int output, int64_t size, int64_t at, number value) {
    const int dtype = t->args->dtype;
    memory address = t->outputs[output] + (t->item * size + at) * dtype_bytes(dtype);
    if (dtype == TN_F64)
        store(address, dtype, 0, value);
    else
        store_float(address, dtype, 0, (float)value);
}

FUNCTION uint32_t item_code(const task *t) { return t->item < 0xfffffffe ? ~(uint32_t)t->item : 1; }

FUNCTION void report(const task *t) { ATOMIC_MAX(&t->status->faulty_item, item_code(t)); }

FUNCTION void load_column(const task *t, memory matrices, memory sides) {
    ARGUMENT const factor_arguments *a = t->args;
    const int j = t->column, side = j - a->n;
    const bool is_symmetric = a->method == FACTOR_CHOLESKY || a->method == FACTOR_EIGH;
    const vector x = column_of(t, a->work, j);
    int64_t at[2] = {0, 0};
    wide_locate(&a->walk, 0, a->walk.rank, t->item, 2, at);
    number largest = 0;
    EACH_ROW(t, r, 0, a->m) {
        const bool is_mirrored = is_symmetric && (a->upper ? r > j : r < j);
        const int row = is_mirrored ? j : r, column = is_mirrored ? r : j;
        number value = r == side;
        if (side < 0)
            value = load_real(matrices, a->dtype,
                              at[0] + row * a->strides[0][0] + column * a->strides[0][1]);
        else if (a->has_sides)
            value =
                load_real(sides, a->dtype, at[1] + r * a->strides[1][0] + side * a->strides[1][1]);
        AT(x, r) = value;
        largest = combine(OP_MAXIMUM, 0, largest, fabs(value));
        if (r == j && a->method == FACTOR_SOLVE_TRIANGULAR)
            NOTE(t, NOTE_DIAGONAL, j) = a->unit_diagonal ? 1 : value;
    }
    largest = team_total(t, OP_MAXIMUM, largest);
    if (LEADS(t) && a->method >= FACTOR_EIGH) NOTE(t, NOTE_TAU, j) = largest;
}

#if ORTHOGONAL
#include "orthogonal.cl"
#else
#include "elimination.cl"
#endif

FUNCTION void take_step(task *t, int kind, int step, int sweep, LOCAL uint32_t *has_turned,
                        memory matrices, memory sides) {
    switch (kind) {
    case PHASE_LOAD: load_column(t, matrices, sides); break;
#if ORTHOGONAL
    case PHASE_SCALE: scale_column(t); break;
    case PHASE_SHIFT: shift_diagonal(t); break;
    case PHASE_ROTATE: rotate_pair(t, step, sweep, has_turned); break;
    case PHASE_MEASURE: measure_column(t); break;
    case PHASE_ORDER: order_column(t); break;
    case PHASE_REFLECT: reflect_column(t, step); break;
    default: write_basis(t);
#else
    case PHASE_ELIMINATE: eliminate_column(t, step); break;
    case PHASE_SUBSTITUTE: substitute(t); break;
    case PHASE_DETERMINANT: write_determinant(t); break;
    case PHASE_CHOLESKY: reduce_definite_column(t, step); break;
    default: write_cholesky(t);
#endif
    }
}

KERNEL(factor, factor_arguments) {
    LOCAL_ARRAY uint32_t has_turned;
    task t;
    t.args = &a;
    t.outputs[0] = BUFFER(0);
    t.outputs[1] = BUFFER(1);
    t.outputs[2] = BUFFER(2);
    t.status = AS(factor_status, BUFFER(6));
#if IN_LOCAL
    LOCAL_ARRAY number workspace[LOCAL_WORKSPACE_BYTES / sizeof(number)];
    const team_member alone = {1, 0, 0, 0};
    const int items = clamp_to(a.batch - GROUP_ID * a.items, a.items);
    t.member = alone;
    t.slots = workspace;
    if (LOCAL_ID == 0) has_turned = 0;

    /* One loop, over phases, sweeps and steps, keeps the barriers in one place. */
    int phase = 0, step = 0, sweep = 0;
    do {
        const int kind = a.phases[phase].kind, teams = a.phases[phase].teams;
        for (int n = LOCAL_ID; n < items * teams; n += GROUP_SIZE) {
            t.item = GROUP_ID * a.items + n / teams;
            t.work = workspace + n / teams * (int)a.item_size;
            t.column = n % teams;
            t.is_busy = true;
            take_step(&t, kind, step, sweep, &has_turned, BUFFER(3), BUFFER(4));
        }
        BARRIER();
        const bool repeats = kind == PHASE_ROTATE && has_turned > sweep && sweep < MAX_SWEEPS - 1;
        BARRIER();
        step = step + 1 < a.phases[phase].steps ? step + 1 : 0;
        sweep += step == 0 && repeats;
        phase += step == 0 && !repeats;
    } while (phase < a.phase_count);
#else
    LOCAL_ARRAY number slots[GROUP_SIZE];
    t.member = join_local_team(a.team);
    t.slots = slots;
    const int64_t n = GROUP_ID * (GROUP_SIZE / t.member.size) + t.member.line;
    t.item = n / a.phases[0].teams;
    t.column = (int)(n - t.item * a.phases[0].teams);
    t.is_busy = t.item < a.batch;
    t.work = AS(number, BUFFER(5)) + (t.is_busy ? t.item : 0) * a.item_size;
    take_step(&t, PHASE, a.step, a.sweep, &has_turned, BUFFER(3), BUFFER(4));
#endif
}
