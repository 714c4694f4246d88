/* cumsum and cumprod. As in PyTorch, floats run in f64 and are rounded as they are stored.
 *
 * An item of work is a block of lines. Its tiles are widened, scanned and narrowed. Where
 * items are few and long, each is split into pieces, which start from the totals of those before.
 */
#include "backends/simd/elementwise/evaluate.h"
#include "backends/simd/elementwise/formula.h"
#include "backends/simd/ops/rows.h"

enum { TILE_ELEMENTS = 1024, MIN_COLUMNS = 16, ENOUGH_TASKS = 16, PIECE_ELEMENTS = 1 << 16 };
enum { SHORT_LINE = 16 }; /* the processor overlaps such lines by itself */
enum { OUT, IN };

typedef union number {
    double real;
    uint64_t integer;
} number;

typedef struct scan {
    const tn_job *job;
    const tn_operand *in; /* the input, or the output once the input has been copied there */
    program program;      /* widens the input */
    bool multiplies, by_rows, sums_in_one_pass;
    tn_walk stack;
    int64_t lanes, length, lane_strides[TN_WALK_OPERANDS], run_strides[2];
    int64_t width, blocks, stretch, pieces;
    number *starts; /* [items, pieces, width], if there are several pieces */
} scan;

/* Sums go in fours, so that only every fourth addition waits for the one before. They start from 0
 * in each tile, and the total so far is added last, which keeps the error of a long line small. */
static inline double add_along(number *y, const number *x, int64_t count, double before) {
    double running = 0;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const double one = x[i].real, two = one + x[i + 1].real, three = two + x[i + 2].real;
        const double four = three + x[i + 3].real, start = before + running;
        y[i].real = start + one;
        y[i + 1].real = start + two;
        y[i + 2].real = start + three;
        y[i + 3].real = start + four;
        running += four;
    }
    for (; i < count; i++) y[i].real = before + (running += x[i].real);
    return y[count - 1].real;
}

/* A tile's lines, which lie `apart` and have `length` elements that lie `spacing` apart. */
typedef struct lines {
    int64_t count, apart, length, spacing;
} lines;

/* Four lines go together, which hides each one's latency. The last is repeated to make up four. */
#define DEFINE_SCAN(name, TYPE, field, OPERATOR)                                                   \
    static void name(number *y, const number *x, lines l, number *totals) {                        \
        if (l.count == 1 || (l.spacing == 1 && l.length <= SHORT_LINE)) {                          \
            for (int64_t line = 0; line < l.count; line++, x += l.apart, y += l.apart) {           \
                TYPE total = totals[line].field;                                                   \
                for (int64_t i = 0; i < l.length; i++)                                             \
                    y[i].field = total = total OPERATOR x[i].field;                                \
                totals[line].field = total;                                                        \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        for (int64_t first = 0; first < l.count; first += 4) {                                     \
            int64_t starts[4];                                                                     \
            TYPE running[4];                                                                       \
            FOUR_TIMES starts[k] = min(first + k, l.count - 1) * l.apart;                          \
            FOUR_TIMES running[k] = totals[min(first + k, l.count - 1)].field;                     \
            for (int64_t at = 0; at < l.length * l.spacing; at += l.spacing) {                     \
                FOUR_TIMES running[k] = running[k] OPERATOR x[starts[k] + at].field;               \
                FOUR_TIMES y[starts[k] + at].field = running[k];                                   \
            }                                                                                      \
            FOUR_TIMES totals[min(first + k, l.count - 1)].field = running[k];                     \
        }                                                                                          \
    }
#define FOUR_TIMES _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++)

DEFINE_SCAN(add_reals, double, real, +)
DEFINE_SCAN(multiply_reals, double, real, *)
DEFINE_SCAN(add_integers, uint64_t, integer, +)
DEFINE_SCAN(multiply_integers, uint64_t, integer, *)

static map_kernel *combiner(const scan *s) {
    return map_for(s->program.dtype, s->multiplies ? MAP_mul : MAP_add);
}

/* `y` may be `x`. */
static void scan_tile(const scan *s, number *y, const number *x, const tile *t, number *totals) {
    const int64_t rows = t->rows, columns = t->columns;
    const lines l =
        s->by_rows ? (lines){rows, columns, columns, 1} : (lines){columns, 1, rows, columns};
    if (!s->by_rows && columns >= MIN_COLUMNS) {
        for (int64_t at = 0; at < rows * columns; at += columns)
            combiner(s)(y + at, at ? y + at - columns : totals, x + at, columns, 0, 0);
        memcpy(totals, y + (rows - 1) * columns, (size_t)columns * sizeof *totals);
    } else if (s->program.dtype != TN_F64) {
        (s->multiplies ? multiply_integers : add_integers)(y, x, l, totals);
    } else if (l.count == 1 && !s->multiplies) {
        totals->real = add_along(y, x, l.length, totals->real);
    } else {
        (s->multiplies ? multiply_reals : add_reals)(y, x, l, totals);
    }
}

/* Scans a tile into the output, at `offset`. */
static void store_tile(const scan *s, const number *x, const tile *t, number *totals,
                       int64_t offset) {
    const tn_operand *y = s->job->outputs[0];
    const int64_t row_stride = t->row_strides[OUT - IN],
                  column_stride = t->column_strides[OUT - IN];
    const bool is_contiguous = column_stride == 1 && (t->rows == 1 || row_stride == t->columns);
    const bool is_wide = y->dtype == s->program.dtype;
    _Alignas(64) number wide[TILE_ELEMENTS], gapless[TILE_ELEMENTS];
    void *out = element_at(y->data, y->dtype, offset), *results = is_contiguous ? out : gapless;
    scan_tile(s, is_wide ? results : wide, x, t, totals);
    if (!is_wide) convert_elements(results, y->dtype, wide, s->program.dtype, t->rows * t->columns);
    if (!is_contiguous)
        copy_tile(out, row_stride, column_stride, gapless, t->columns, 1, t->rows, t->columns,
                  size_shift(y->dtype));
}

static void fill_identity(const scan *s, number *totals, int64_t count) {
    const number identity = s->program.dtype == TN_F64 ? (number){.real = s->multiplies}
                                                       : (number){.integer = s->multiplies};
    simd.isa.typed->spread[3](totals, &identity, 0, 1, count);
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
        if (stores && s->sums_in_one_pass)
            simd.isa.typed->running_sums((float *)s->job->outputs[0]->data + offsets[OUT],
                                         s->run_strides[OUT],
                                         (const float *)s->in->data + offsets[IN],
                                         s->run_strides[IN], &totals->real, length, lanes);
        else if (stores)
            store_tile(s, evaluate(ev, &t, NULL), &t, totals, offsets[OUT]);
        else
            scan_tile(s, x, evaluate(ev, &t, NULL), &t, totals);
    }
}

static void scan_pieces(const scan *s, int64_t first, int64_t end, bool stores) {
    evaluator ev;
    evaluator_start(&ev, &s->program, (const void *[]){s->in->data}, s->width * s->stretch);
    _Alignas(64) number totals[TILE_ELEMENTS + MAX_LANES];
    for (; first < end; first++) {
        const size_t bytes = (size_t)s->width * sizeof *totals;
        const bool continues = stores && first % s->pieces > 0;
        if (continues)
            memcpy(totals, s->starts + (first - 1) * s->width, bytes);
        else
            fill_identity(s, totals, round_up(s->width, MAX_LANES));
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

/* Whether the input is contiguous across the output's long rows. Tiles of a scan are too flat to
 * transpose well. */
static bool is_transposed(const tn_operand *in, const tn_operand *out) {
    if (in->flags & out->flags & TN_OPERAND_CONTIGUOUS) return false;
    tn_walk walk;
    tn_walk_broadcast(&walk, out, &in, 1);
    const int last = walk.rank - 1;
    return walk.stride[last][IN] > 2 && walk.size[last] >= MIN_COLUMNS;
}

static void lay_out(scan *s, const tn_job *job, scratch *memory) {
    const tn_operand *out = job->outputs[0];
    const tn_operand *in = s->in = is_transposed(job->inputs[0], out) ? out : job->inputs[0];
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
    s->by_rows = s->lanes == 1 || s->lane_strides[OUT] != 1;
    if (s->by_rows) {
        s->stretch = min(s->length, TILE_ELEMENTS);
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
    s->sums_in_one_pass = !s->by_rows && !s->multiplies && s->width >= MIN_COLUMNS &&
                          s->lane_strides[IN] == 1 && in->dtype == TN_F32 && out->dtype == TN_F32;

    /* A product of floats keeps its order, which decides where it overflows. */
    const int64_t items = s->stack.total * s->blocks;
    const bool splits = items == 1 && !(s->multiplies && is_floating(job->dtype));
    s->pieces =
        splits ? max(1, min(ENOUGH_TASKS, min(s->length, s->length * s->width / PIECE_ELEMENTS)))
               : 1;
    if (s->pieces < 4) s->pieces = 1; /* the pass that finds the totals would cost what it gains */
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
    if (s.in != job->inputs[0]) cast_operand(job, s.in, job->inputs[0]);
    tn_expression e;
    tn_expression_init(&e);
    tn_expression_input(&e, s.in->dtype);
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
           .flags = TN_KERNEL_STRIDED | TN_KERNEL_CASTS, .reshape = reshape_scan, __VA_ARGS__)

const tn_kernel *const scan_kernels[] = {
    SCAN("cumsum", .run = run_scan),
    SCAN("cumprod", .run = run_scan, .data = &(const bool){true}),
    NULL,
};
