/* Sharing out contiguous lines, a few at a time. */
#include "backends/simd/reduce/lines.h"

enum {
    BLOCK_BYTES = 16384,
    MAX_WIDENED = 8192,  /* the longest line of halves */
    MAX_ALONE = 1 << 15, /* the longest that is not worth sharing between threads, */
    ENOUGH_LINES = 8,    /* unless there are so many, */
    MAX_LENGTH = 1 << 19 /* and they fit the cache */
};

enum { OUT, IN, LINE, PAIRED };

typedef struct line_work {
    const slab *slab;
    void (*visit)(const line_block *b, const void *context);
    const void *context;
    const tn_operand *paired; /* or NULL */
    tn_walk stack;
    int64_t rows, row_strides[TN_WALK_OPERANDS], block_rows, blocks;
} line_work;

void fill_per_line(const line_block *b, per_line *numbers, double value) {
    const float narrow = (float)value;
    simd.isa.typed->spread[size_shift(b->dtype)](
        numbers, b->dtype == TN_F32 ? (const void *)&narrow : &value, 0, 1, whole_vectors(b));
}

void run_line_pass(const line_block *b, line_kernel *kernel, line_pass pass) {
    for (int64_t left = pass.columns; left > STRETCH; left -= STRETCH) {
        pass.columns = STRETCH;
        kernel(&pass);
        pass.columns = left - STRETCH;
        pass.in = element_at(pass.in, b->dtype, STRETCH);
        if (pass.out) pass.out = element_at(pass.out, b->dtype, STRETCH);
        if (pass.weight) pass.weight = element_at(pass.weight, b->dtype, STRETCH);
        if (pass.bias) pass.bias = element_at(pass.bias, b->dtype, STRETCH);
    }
    kernel(&pass);
}

void fold_lines(const line_block *b, fold_kind kind, per_line *totals) {
    const line_pass *p = &b->pass;
    fill_per_line(b, totals, kind == FOLD_SUM ? 0 : -INFINITY);
    for (int64_t at = 0; at < p->columns; at += STRETCH) {
        b->kernels->fold_rows[kind](totals, element_at(p->in, b->dtype, at), p->in_stride, p->rows,
                                    min(STRETCH, p->columns - at));
    }
}

static void convert_lines(void *out, tn_dtype out_dtype, int64_t out_stride, const void *in,
                          tn_dtype in_dtype, int64_t in_stride, int64_t rows, int64_t columns) {
    const bool is_dense = out_stride == columns && in_stride == columns;
    for (int64_t r = 0; r < (is_dense ? 1 : rows); r++) {
        convert_elements(element_at(out, out_dtype, r * out_stride), out_dtype,
                         element_at(in, in_dtype, r * in_stride), in_dtype,
                         is_dense ? rows * columns : columns);
    }
}

static void visit_widened(const line_work *work, line_block b, tn_dtype dtype) {
    _Alignas(64) float wide[MAX_WIDENED], paired[MAX_WIDENED];
    const line_pass given = b.pass;
    b.pass.in = b.pass.out = wide;
    b.pass.in_stride = b.pass.out_stride = given.columns;
    convert_lines(wide, TN_F32, given.columns, given.in, dtype, given.in_stride, given.rows,
                  given.columns);
    if (work->paired) {
        convert_lines(paired, TN_F32, given.columns, b.paired, dtype, b.paired_stride, given.rows,
                      given.columns);
        b.paired = paired;
        b.paired_stride = given.columns;
    }
    work->visit(&b, work->context);
    convert_lines(given.out, dtype, given.out_stride, wide, TN_F32, given.columns, given.rows,
                  given.columns);
}

static void visit_blocks(const void *context, int64_t first, int64_t end) {
    const line_work *work = context;
    const slab *s = work->slab;
    const tn_dtype dtype = s->operands[0].dtype;
    line_block b = {s,
                    widened(dtype),
                    real_kernels_for(dtype),
                    {.in_stride = work->row_strides[IN],
                     .out_stride = work->row_strides[OUT],
                     .columns = s->length},
                    .paired_stride = work->row_strides[PAIRED]};
    tn_cursor at;
    tn_walk_seek(&work->stack, &at, first / work->blocks);
    for (int64_t row = first % work->blocks * work->block_rows; first < end; first++) {
        b.pass.rows = min(work->block_rows, work->rows - row);
        b.pass.in = element_at(s->operands[0].data, dtype, at.offset[IN] + row * b.pass.in_stride);
        b.pass.out =
            element_at(s->operands[1].data, dtype, at.offset[OUT] + row * b.pass.out_stride);
        if (work->paired)
            b.paired =
                element_at(work->paired->data, dtype, at.offset[PAIRED] + row * b.paired_stride);
        if (is_half(dtype))
            visit_widened(work, b, dtype);
        else
            work->visit(&b, work->context);
        row += work->block_rows;
        if (row < work->rows) continue;
        row = 0;
        tn_walk_next(&work->stack, &at);
    }
}

/* Takes the innermost dimension out of the stack, and gives whether it is the whole line. */
static bool stack_lines(tn_walk *stack, const slab *s, const tn_operand *paired) {
    const tn_operand *in = &s->operands[0], *out = &s->operands[1];
    int64_t along_line[TN_MAX_RANK], strides[TN_WALK_OPERANDS];
    for (int d = 0; d < in->shape.rank; d++)
        along_line[d] = s->reduced >> d & 1 ? out->strides[d] : 0;
    tn_walk_init(stack, in->shape.rank, in->shape.size, 4,
                 (const int64_t *[]){out->strides, in->strides, along_line,
                                     (paired ? paired : in)->strides});
    return take_dim(stack, stack->rank - 1, strides) == s->length && strides[IN] == 1 &&
           strides[LINE] == 1 && strides[PAIRED] == 1;
}

bool has_whole_lines(const slab *s) {
    tn_walk stack;
    if (!stack_lines(&stack, s, NULL)) return false;
    if (2 * s->length < simd.isa.lanes && stack.total > MAX_LINES) return false; /* idle lanes */
    if (is_half(s->operands[0].dtype)) return s->length <= MAX_WIDENED;
    return s->length <= (stack.total < ENOUGH_LINES ? MAX_ALONE : MAX_LENGTH);
}

bool has_whole_line_pairs(const slab *s) {
    tn_walk stack;
    return stack_lines(&stack, s, &s->operands[2]) &&
           s->operands[2].dtype == s->operands[0].dtype && s->length >= MAX_LANES &&
           s->length <= STRETCH;
}

static void share_lines(const slab *s, const tn_operand *paired, int64_t cost,
                        void (*visit)(const line_block *b, const void *context),
                        const void *context) {
    const tn_operand *in = &s->operands[0];
    line_work work;
    stack_lines(&work.stack, s, paired);
    work.paired = paired;
    const int64_t length = s->length, lines = work.stack.total;
    work.slab = s;
    work.visit = visit;
    work.context = context;
    work.rows = take_dim(&work.stack, work.stack.rank - 1, work.row_strides);
    const int64_t fitting = (BLOCK_BYTES >> size_shift(widened(in->dtype))) / length;
    work.block_rows = max(1, min(MAX_LINES, fitting));
    if (work.block_rows > 4) work.block_rows &= -4; /* which usual counts of lines divide by */
    work.blocks = divide_up(work.rows, work.block_rows);
    const int64_t blocks = work.stack.total * work.blocks;
    for_each_range(s->sharing, blocks, lines * length / blocks * cost, visit_blocks, &work);
}

void for_each_line_block(const slab *s, int64_t cost,
                         void (*visit)(const line_block *b, const void *context),
                         const void *context) {
    share_lines(s, NULL, cost, visit, context);
}

void for_each_line_pair(const slab *s, int64_t cost,
                        void (*visit)(const line_block *b, const void *context)) {
    share_lines(s, &s->operands[2], cost, visit, NULL);
}
