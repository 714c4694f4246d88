/* Cutting an elementwise walk into tiles, and sharing them between threads. */
#include "backends/simd/ops/expression.h"

#include "backends/simd/elementwise/evaluate.h"

#include <stdatomic.h>

/* The bytes of one value in a tile. */
enum {
    TILE_BYTES = 4096,        /* short enough that all operands' streams keep flowing */
    ROWS_TILE_BYTES = 8192,   /* of several rows */
    DIRECT_TILE_BYTES = 8192, /* where no buffer is used */
    SQUARE_TILE_BYTES = 16384 /* where an input is transposed */
};

/* The walk as a stack of matrices. Operand 0 is the output, and input i is operand i + 1. */
typedef struct tiling {
    const program *program;
    void *out;
    const void *inputs[TN_EXPRESSION_INPUTS];
    tn_walk stack;
    int64_t rows, columns, row_strides[TN_WALK_OPERANDS], column_strides[TN_WALK_OPERANDS];
    int64_t tile_rows, tile_columns, tiles_down, tiles_across;
    int64_t capacity; /* of the evaluator's buffers */
    atomic_bool divided_by_zero;
} tiling;

static void run_tile(const tiling *work, evaluator *ev, const int64_t *corner, int64_t row,
                     int64_t column) {
    int64_t offsets[TN_WALK_OPERANDS];
    for (int i = 0; i <= work->program->input_count; i++) {
        offsets[i] = corner[i] + row * work->row_strides[i] + column * work->column_strides[i];
    }
    const tile t = {min(work->tile_rows, work->rows - row),
                    min(work->tile_columns, work->columns - column), offsets + 1,
                    work->row_strides + 1, work->column_strides + 1};
    const tn_dtype dtype = work->program->dtype;
    void *out = element_at(work->out, dtype, offsets[0]);
    if (work->column_strides[0] == 1 && (t.rows == 1 || work->row_strides[0] == t.columns)) {
        evaluate(ev, &t, out);
        return;
    }
    copy_tile(out, work->row_strides[0], work->column_strides[0], evaluate(ev, &t, NULL), t.columns,
              1, t.rows, t.columns, size_shift(dtype));
}

static void run_tiles(const void *context, int64_t first, int64_t end) {
    tiling *work = (tiling *)context;
    evaluator ev;
    evaluator_start(&ev, work->program, work->inputs, work->capacity);
    tn_cursor at;
    tn_walk_seek(&work->stack, &at, first / work->tiles_across / work->tiles_down);
    int64_t down = first / work->tiles_across % work->tiles_down,
            across = first % work->tiles_across;
    for (; first < end; first++) {
        run_tile(work, &ev, at.offset, down * work->tile_rows, across * work->tile_columns);
        if (++across < work->tiles_across) continue;
        across = 0;
        if (++down < work->tiles_down) continue;
        down = 0;
        tn_walk_next(&work->stack, &at);
    }
    if (ev.divided_by_zero) atomic_store(&work->divided_by_zero, true);
}

/* The dimension along which an input is contiguous although the output is not; or -1. */
static int transposed_dim(const tn_walk *walk) {
    const int last = walk->rank - 1;
    for (int i = 1; i < walk->operand_count; i++) {
        for (int d = 0; d < last && walk->stride[last][i] > 1; d++) {
            if (walk->stride[d][i] == 1) return d;
        }
    }
    return -1;
}

static bool needs_no_buffer(const tiling *work) {
    const program *p = work->program;
    for (int i = 0; i <= p->input_count; i++) {
        if (work->column_strides[i] != 1 && (p->inputs << 1 | 1) >> i & 1) return false;
    }
    return p->step_count == 1 && !p->filled;
}

static void choose_tiles(tiling *work) {
    const program *p = work->program;
    tn_walk *stack = &work->stack;
    const int transposed = transposed_dim(stack);
    work->columns = take_dim(stack, stack->rank - 1, work->column_strides);
    work->rows = take_dim(stack, transposed >= 0 ? transposed : stack->rank - 1, work->row_strides);

    const bool has_short_rows =
        work->rows > 1 && work->columns << p->widest_shift <= ROWS_TILE_BYTES / 2;
    const bool is_direct = !has_short_rows && needs_no_buffer(work);
    const int64_t bytes = transposed >= 0  ? SQUARE_TILE_BYTES
                          : has_short_rows ? ROWS_TILE_BYTES
                                           : TILE_BYTES;
    const int64_t capacity =
        is_direct ? DIRECT_TILE_BYTES >> p->widest_shift : tile_capacity(p, bytes);
    work->tile_columns = min(work->columns, capacity);
    if (transposed >= 0) {
        const int64_t side = min(work->rows, min(32, capacity / 16));
        work->tile_columns = min(work->columns, capacity / side & -16);
    }
    const int64_t fitting = capacity / work->tile_columns;
    work->tile_rows = transposed >= 0 || has_short_rows
                          ? min(work->rows, fitting < 16 ? fitting : fitting & -16)
                          : 1;
    /* Tiles that start on a cache line are stored in whole lines. */
    const int64_t row_bytes = work->columns << size_shift(p->dtype),
                  aligning = 64 / min(64, row_bytes & -row_bytes);
    if (has_short_rows && aligning <= work->tile_rows && work->tile_rows < work->rows)
        work->tile_rows &= -aligning;
    work->capacity = is_direct ? 0 : work->tile_rows * work->tile_columns;
    work->tiles_down = divide_up(work->rows, work->tile_rows);
    work->tiles_across = divide_up(work->columns, work->tile_columns);
}

bool program_run(const tn_job *job, const program *p, const tn_operand *out,
                 const tn_operand *const *inputs) {
    tiling work;
    tn_walk_broadcast(&work.stack, out, inputs, p->input_count);
    const int64_t total = work.stack.total;
    if (total == 0) return true;
    work.program = p;
    work.out = out->data;
    for (int i = 0; i < p->input_count; i++) work.inputs[i] = inputs[i]->data;
    atomic_init(&work.divided_by_zero, false);
    choose_tiles(&work);
    const int64_t tiles = work.stack.total * work.tiles_down * work.tiles_across;
    for_each_range(job, tiles, divide_up(total / tiles * p->cost, 4), run_tiles, &work);
    return !atomic_load(&work.divided_by_zero);
}

bool expression_run(const tn_job *job, const tn_expression *e, const tn_operand *out,
                    const tn_operand *const *inputs) {
    program p;
    return numel(out) == 0 || !program_compile(&p, e, inputs, out->dtype) ||
           program_run(job, &p, out, inputs);
}
