/* cumsum and cumprod. As in PyTorch, floats run in f64 and are rounded as they are stored.
 *
 * An item of work is a block of lines. Its tiles are widened, scanned in place and narrowed. Where
 * items are few and long, each is split into pieces, which start from the totals of those before.
 */
#include "backends/simd/elementwise/evaluate.h"
#include "backends/simd/ops/rows.h"

enum { TILE_ELEMENTS = 1024, MIN_COLUMNS = 16, ENOUGH_TASKS = 16, PIECE_ELEMENTS = 1 << 16 };
enum { OUT, IN };

typedef union number {
    double real;
    uint64_t integer;
} number;

typedef struct scan {
    const tn_job *job;
    program program; /* widens the input */
    bool multiplies, by_rows;
    tn_walk stack;
    int64_t lanes, length, lane_strides[TN_WALK_OPERANDS], run_strides[2];
    int64_t width, blocks, stretch, pieces;
    number *starts; /* [items, pieces, width], if there are several pieces */
} scan;

/* Sums go in fours, so that only every fourth addition waits for the one before. They start from 0
 * in each tile, and the total so far is added last, which keeps the error of a long line small. */
static void add_along(double *x, int64_t count, double *total) {
    const double before = *total;
    double running = 0;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const double two = x[i] + x[i + 1], three = two + x[i + 2], four = three + x[i + 3];
        const double start = before + running;
        x[i] += start;
        x[i + 1] = start + two;
        x[i + 2] = start + three;
        x[i + 3] = start + four;
        running += four;
    }
    for (; i < count; i++) x[i] = before + (running += x[i]);
    *total = x[count - 1];
}

static void scan_along(const scan *s, number *x, int64_t count, number *total) {
    number running = *total;
    if (s->program.dtype == TN_F64 && !s->multiplies) {
        add_along(&x->real, count, &running.real);
    } else if (s->program.dtype == TN_F64) {
        for (int64_t i = 0; i < count; i++) x[i].real = running.real *= x[i].real;
    } else if (s->multiplies) {
        for (int64_t i = 0; i < count; i++) x[i].integer = running.integer *= x[i].integer;
    } else {
        for (int64_t i = 0; i < count; i++) x[i].integer = running.integer += x[i].integer;
    }
    *total = running;
}

static map_kernel *combiner(const scan *s) {
    return map_for(s->program.dtype, s->multiplies ? MAP_mul : MAP_add);
}

static void scan_tile(const scan *s, number *x, const tile *t, number *totals) {
    for (int64_t r = 0; s->by_rows && r < t->rows; r++)
        scan_along(s, x + r * t->columns, t->columns, &totals[r]);
    if (s->by_rows) return;
    for (int64_t r = 0; r < t->rows; r++) {
        number *row = x + r * t->columns;
        combiner(s)(row, r ? row - t->columns : totals, row, t->columns, 0, 0);
    }
    memcpy(totals, x + (t->rows - 1) * t->columns, (size_t)t->columns * sizeof *totals);
}

static void store_tile(const scan *s, const number *x, const tile *t, int64_t offset) {
    const tn_operand *y = s->job->outputs[0];
    const int64_t row_stride = t->row_strides[OUT - IN],
                  column_stride = t->column_strides[OUT - IN];
    const bool is_contiguous = column_stride == 1 && (t->rows == 1 || row_stride == t->columns);
    void *out = element_at(y->data, y->dtype, offset);
    _Alignas(64) number narrow[TILE_ELEMENTS];
    convert_elements(is_contiguous ? out : narrow, y->dtype, x, s->program.dtype,
                     t->rows * t->columns);
    if (!is_contiguous)
        copy_tile(out, row_stride, column_stride, narrow, t->columns, 1, t->rows, t->columns,
                  size_shift(y->dtype));
}

static void fill_identity(const scan *s, number *totals, int64_t count) {
    const number identity = s->program.dtype == TN_F64 ? (number){.real = s->multiplies}
                                                       : (number){.integer = s->multiplies};
    for (int64_t i = 0; i < count; i++) totals[i] = identity;
}

/* Goes through one piece of an item. Unless it `stores`, it only finds the totals. */
static void scan_piece(const scan *s, evaluator *ev, int64_t index, number *totals, bool stores) {
    const int64_t item = index / s->pieces, lane = item % s->blocks * s->width,
                  lanes = min(s->width, s->lanes - lane);
    const int64_t end = part_start(s->length, s->pieces, index % s->pieces + 1);
    tn_cursor at;
    tn_walk_seek(&s->stack, &at, item / s->blocks);
    _Alignas(64) number x[TILE_ELEMENTS];
    for (int64_t start = part_start(s->length, s->pieces, index % s->pieces); start < end;
         start += s->stretch) {
        if (start > 0 && tn_job_cancelled(s->job)) return;
        int64_t offsets[2];
        for (int i = 0; i < 2; i++)
            offsets[i] = at.offset[i] + lane * s->lane_strides[i] + start * s->run_strides[i];
        const int64_t length = min(s->stretch, end - start);
        const tile t =
            s->by_rows
                ? (tile){lanes, length, offsets + IN, s->lane_strides + IN, s->run_strides + IN}
                : (tile){length, lanes, offsets + IN, s->run_strides + IN, s->lane_strides + IN};
        if (!stores && s->by_rows) {
            fold_kernel *const *folds = s->program.dtype == TN_F64
                                            ? simd.isa.f64->fold_rows
                                            : simd.isa.typed->fold_rows[TN_I64];
            folds[s->multiplies ? FOLD_PRODUCT : FOLD_SUM](totals, evaluate(ev, &t, NULL), length,
                                                           lanes, length);
            continue;
        }
        evaluate(ev, &t, x);
        scan_tile(s, x, &t, totals);
        if (stores) store_tile(s, x, &t, offsets[OUT]);
    }
}

static void scan_pieces(const scan *s, int64_t first, int64_t end, bool stores) {
    evaluator ev;
    evaluator_start(&ev, &s->program, (const void *[]){s->job->inputs[0]->data},
                    s->width * s->stretch);
    _Alignas(64) number totals[TILE_ELEMENTS];
    for (; first < end; first++) {
        const size_t bytes = (size_t)s->width * sizeof *totals;
        const bool continues = stores && first % s->pieces > 0;
        if (continues)
            memcpy(totals, s->starts + (first - 1) * s->width, bytes);
        else
            fill_identity(s, totals, s->width);
        scan_piece(s, &ev, first, totals, stores);
        if (!stores) memcpy(s->starts + first * s->width, totals, bytes);
    }
}

static void total_range(const void *context, int64_t first, int64_t end) {
    scan_pieces(context, first, end, false);
}
static void scan_range(const void *context, int64_t first, int64_t end) {
    scan_pieces(context, first, end, true);
}

static void lay_out(scan *s, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    tn_dims others = in->shape;
    others.size[dim] = 1;
    tn_walk_init(&s->stack, rank, others.size, 2, (const int64_t *[]){out->strides, in->strides});
    s->job = job;
    s->multiplies = job->data != NULL;
    s->length = rank ? in->shape.size[dim] : 1;
    s->run_strides[OUT] = rank ? out->strides[dim] : 1;
    s->run_strides[IN] = rank ? in->strides[dim] : 1;
    s->lanes = take_dim(&s->stack, s->stack.rank - 1, s->lane_strides);
    s->by_rows = s->lanes < MIN_COLUMNS || s->lane_strides[OUT] != 1;
    if (s->by_rows) {
        const int64_t interleaved = s->lane_strides[OUT] == 1 ? min(s->lanes, MIN_COLUMNS) : 1;
        s->stretch = min(s->length, TILE_ELEMENTS / interleaved);
        s->width = min(s->lanes, TILE_ELEMENTS / s->stretch);
    } else {
        const int64_t blocks = max(divide_up(s->lanes, TILE_ELEMENTS),
                                   min(ENOUGH_TASKS / s->stack.total, s->lanes / 256));
        s->width = min(s->lanes, round_up(divide_up(s->lanes, blocks), MAX_LANES));
        s->stretch = s->width < 64 || (s->width == s->lanes && s->run_strides[IN] == s->width)
                         ? min(s->length, TILE_ELEMENTS / s->width)
                         : 1;
    }
    s->blocks = divide_up(s->lanes, s->width);

    /* A product of floats keeps its order, which decides where it overflows. */
    const int64_t items = s->stack.total * s->blocks;
    const bool splits = items == 1 && !(s->multiplies && is_floating(job->dtype));
    s->pieces =
        splits ? max(1, min(ENOUGH_TASKS, min(s->length, s->length * s->width / PIECE_ELEMENTS)))
               : 1;
    s->starts = s->pieces > 1 ? scratch_take(memory, 2 * s->pieces * s->width) : NULL;
}

static tn_status reshape_scan(tn_job *job) {
    scan s;
    scratch memory = {0};
    order_output_like(job, job->inputs[0]->strides);
    lay_out(&s, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_scan(tn_job *job) {
    scan s;
    scratch memory = scratch_of(job);
    lay_out(&s, job, &memory);
    tn_expression e;
    tn_expression_init(&e);
    tn_expression_input(&e, job->inputs[0]->dtype);
    program_compile(&s.program, &e, NULL, is_floating(job->dtype) ? TN_F64 : TN_I64);

    const int64_t tasks = s.stack.total * s.blocks * s.pieces,
                  cost = 4 * s.length * s.width / s.pieces;
    if (s.pieces > 1) for_each_range(job, s.pieces - 1, cost, total_range, &s);
    if (tn_job_cancelled(job)) return TN_ERROR_CANCELLED;
    for (int64_t i = 1; i < s.pieces - 1; i++) {
        number *totals = s.starts + i * s.width;
        combiner (&s)(totals, totals - s.width, totals, s.width, 0, 0);
    }
    for_each_range(job, tasks, cost, scan_range, &s);
    return TN_OK;
}

#define SCAN(name, ...)                                                                            \
    KERNEL(.op = (name), .dtypes = TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64), .attributes = "dim",    \
           .flags = ANY_LAYOUT, .reshape = reshape_scan, __VA_ARGS__)

const tn_kernel *const scan_kernels[] = {
    SCAN("cumsum", .run = run_scan),
    SCAN("cumprod", .run = run_scan, .data = &(const bool){true}),
    NULL,
};
