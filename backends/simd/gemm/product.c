/* The loops around the micro-kernels of isa/product.h: over tasks, blocks of k, and panels of B. */
#include "backends/simd/gemm/product.h"

#include "backends/simd/elementwise/convert.h"
#include "backends/simd/gemm/gemm.h"

/* One task: `batches` products of [m, k] and [k, n], whose operands start at their corners. */
typedef struct product_task {
    const product *p;
    product_buffers buffers;
    int64_t batches, m, n, k;
    matrices a, b, c, bias;
} product_task;

static product_fn *kernel_of(const product *p, product_method method) {
    const product_kernels *kernels = &(p->sums.bytes == 4 ? simd.isa.f32 : simd.isa.f64)->product;
    const bool integer = !tn_dtype_in(p->sums.dtype, TN_DTYPES_FLOAT);
    return method == PRODUCT_BY_DOTS ? kernels->by_dots[integer] : kernels->by_rows[integer];
}

static matrices buffer_like(matrices model, char *buffer, int64_t rows, int64_t row_stride) {
    return (matrices){buffer, model.dtype, model.bytes, rows * row_stride, row_stride, 1};
}

/* A copy in the sums' dtype. What all batches share is copied once. */
static matrices staged(const product_task *t, char *buffer, matrices from, int64_t rows,
                       int64_t columns, int64_t row_stride) {
    matrices to = buffer_like(t->p->sums, buffer, rows, row_stride);
    if (from.batch_stride == 0) to.batch_stride = 0;
    stage(&to, &from, to.batch_stride ? t->batches : 1, rows, columns, t->buffers.spare);
    return to;
}

/* Rows of 16-bit elements as rows of words, of which the last may end in a zero. */
static matrices staged_pairs(char *buffer, matrices from, int64_t rows, int64_t columns) {
    const matrices to = buffer_like(from, buffer, rows, round_up(columns, 2));
    stage(&to, &from, 1, rows, columns, NULL);
    for (int64_t r = 0; columns % 2 && r < rows; r++) {
        memset(matrices_at(to, 0, r, columns).data, 0, 2);
    }
    return to;
}

/* Packs bf16 B[k, n] as [k / 2, width] words. */
static void pack_pairs(const product_task *t, matrices b, int64_t k, int64_t n, int64_t width) {
    float *packed = (void *)t->buffers.b;
    const int64_t words = divide_up(k, 2);
    if (b.row_stride < b.column_stride) {
        const matrices columns = staged_pairs(t->buffers.spare, matrices_transposed(b), n, k);
        copy_matrix(packed, width, (void *)columns.data, 1, words, words, n, width);
        return;
    }
    _Alignas(64) float two_rows[2][NC] = {{0}};
    const matrices wide = buffer_like(t->p->sums, (char *)two_rows, 2, NC);
    for (int64_t row = 0; row < k; row += 2) {
        const matrices from = matrices_at(b, 0, row, 0);
        if (row + 1 == k) memset(two_rows[1], 0, sizeof two_rows[1]);
        stage(&wide, &from, 1, min(2, k - row), n, t->buffers.spare);
        simd.isa.to_bf16_pairs(packed + row / 2 * width, two_rows[0], two_rows[1], width);
    }
}

/* The least exponent field among bf16 numbers that are not zero, or one less. */
static int least_exponent(const void *numbers, int64_t count) {
    enum { RUN = 32 };
    const uint16_t *x = numbers;
    int16_t least[RUN];
    int64_t at = 0;
    for (int i = 0; i < RUN; i++) least[i] = INT16_MAX;
    for (; at + RUN <= count; at += RUN) {
        for (int i = 0; i < RUN; i++) {
            const int16_t below = (int16_t)((x[at + i] - 1) & INT16_MAX);
            least[i] = (int16_t)(below < least[i] ? below : least[i]);
        }
    }
    int64_t result = INT16_MAX;
    for (; at < count; at++) result = min(result, (x[at] - 1) & INT16_MAX);
    for (int i = 0; i < RUN; i++) result = min(result, least[i]);
    return (int)result >> 7;
}

/* The same tile in f32, a few rows of B at a time. */
static void multiply_widened(const gemm_tile *pairs, int64_t m) {
    enum { WORDS = 32 };
    _Alignas(64) float a[MR][2 * WORDS], b[2 * WORDS][NC];
    const uint16_t *halves = (const void *)pairs->b;
    for (int64_t first = 0; first < pairs->k; first += WORDS) {
        const int64_t k = 2 * min(WORDS, pairs->k - first);
        for (int64_t i = 0; i < k; i++) {
            const uint16_t *row = halves + 2 * (first + i / 2) * pairs->ldb + i % 2;
            for (int64_t j = 0; j < pairs->ldb; j++) b[i][j] = tn_bf16_to_float(row[2 * j]);
        }
        for (int64_t row = 0; row < m; row += MR) {
            gemm_tile t = plain_tile(a[0], k, pairs->c + row * pairs->ldc, pairs->ldc);
            t.n = pairs->n;
            t.b = b[0];
            t.ldb = NC;
            t.ld_residual = first ? t.ldc : pairs->ld_residual;
            if (first || pairs->residual)
                t.residual = (first ? pairs->c : pairs->residual) + row * t.ld_residual;
            for (int64_t r = 0; r < min(MR, m - row); r++) {
                convert_elements(a[r], TN_F32, pairs->a[0] + (row + r) * pairs->k + first, TN_BF16,
                                 k);
            }
            gemm_macrokernel(&t, GEMM_F32, min(MR, m - row), 2 * WORDS, NULL, 0);
        }
    }
}

/* The instruction for pairs takes subnormal factors and sums for zero. Neither arises unless a
 * factor is one, or the last bit of a product is, which lies 14 places below its first. */
static void multiply_pairs(const product_task *t, const product_block *block, matrices b,
                           int a_exponent) {
    gemm_tile tile = plain_tile(block->a, divide_up(block->k, 2), block->c, block->ldc);
    tile.n = (int)block->n;
    tile.b = (void *)t->buffers.b;
    tile.ldb = round_up(block->n, MAX_LANES);
    tile.residual = block->addend;
    tile.ld_residual = block->ld_addend;
    pack_pairs(t, b, block->k, block->n, tile.ldb);
    const int b_exponent = least_exponent(tile.b, 2 * tile.k * tile.ldb);
    if (a_exponent > 0 && b_exponent > 0 && a_exponent + b_exponent > 127 + 14)
        gemm_macrokernel(&tile, GEMM_BF16, block->m, tile.k, NULL, 0);
    else
        multiply_widened(&tile, block->m);
}

/* Completes `block` with the panel `b`, and runs it. */
static void multiply_panel(const product_task *t, product_block *block, matrices b) {
    const product *p = t->p;
    const bool by_dots = p->method == PRODUCT_BY_DOTS;
    if (by_dots) b = matrices_transposed(b);
    if (p->stages_b) {
        const int64_t rows = by_dots ? block->n : block->k, columns = by_dots ? block->k : block->n;
        const bool aligns = !by_dots && p->n > p->panel;
        b = staged(t, t->buffers.b, b, rows, columns, round_up(columns, aligns ? MAX_LANES : 1));
    }
    block->b = b.data;
    block->b_batch = b.batch_stride;
    block->ldb = b.row_stride;
    kernel_of(p, p->method)(block);
}

/* sums = A[:, first : first + k] B[first : first + k, :] + addend. */
static void multiply_k_block(const product_task *t, matrices sums, matrices addend, int64_t first,
                             int64_t k) {
    const product *p = t->p;
    matrices a = matrices_at(t->a, 0, 0, first);
    const bool in_pairs = p->method == PRODUCT_BY_BF16_PAIRS;
    if (in_pairs)
        a = staged_pairs(t->buffers.a, a, t->m, k);
    else if (p->stages_a)
        a = staged(t, t->buffers.a, a, t->m, k, k);
    const int a_exponent = in_pairs ? least_exponent(a.data, t->m * a.row_stride) : 0;
    product_block block = {.batches = t->batches,
                           .m = t->m,
                           .k = k,
                           .a = a.data,
                           .a_batch = a.batch_stride,
                           .lda = a.row_stride,
                           .a_step = a.column_stride,
                           .addend_batch = addend.batch_stride,
                           .ld_addend = addend.row_stride,
                           .c_batch = sums.batch_stride,
                           .ldc = sums.row_stride};
    for (int64_t column = 0; column < t->n; column += p->panel) {
        block.n = min(p->panel, t->n - column);
        block.addend = addend.data ? matrices_at(addend, 0, 0, column).data : NULL;
        block.c = matrices_at(sums, 0, 0, column).data;
        const matrices b = matrices_at(t->b, 0, first, column);
        if (in_pairs)
            multiply_pairs(t, &block, b, a_exponent);
        else
            multiply_panel(t, &block, b);
    }
}

static void multiply(const tn_job *job, const product_task *t) {
    const product *p = t->p;
    const bool stages_c = t->c.dtype != p->sums.dtype;
    const matrices sums = stages_c ? buffer_like(p->sums, t->buffers.c, t->m, t->n) : t->c;
    matrices addend = t->bias;
    if (addend.data) addend = staged(t, t->buffers.bias, addend, 1, t->n, 0);
    for (int64_t first = 0; first < t->k && !tn_job_cancelled(job); first += p->kc) {
        multiply_k_block(t, sums, addend, first, min(p->kc, t->k - first));
        addend = sums;
    }
    if (stages_c) stage(&t->c, &sums, t->batches, t->m, t->n, NULL);
}

/* Takes the next digit of `*index`, which counts blocks of `block` in `size`. Gives where that
 * block starts, and sets its size. */
static int64_t next_block(int64_t *index, int64_t size, int64_t block, int64_t *taken) {
    const int64_t count = size > block ? divide_up(size, block) : 1;
    const int64_t first = count > 1 ? *index % count * block : 0;
    if (count > 1) *index /= count;
    *taken = min(block, size - first);
    return first;
}

typedef struct product_work {
    const tn_job *job;
    const product *p;
    int64_t buffer_bytes;
} product_work;

static void run_task(void *context, int64_t index, int worker) {
    const product_work *work = context;
    const product *p = work->p;
    scratch memory = {p->buffers + worker * work->buffer_bytes, 0};
    product_task t = {p, product_take_buffers(p, &memory), .a = p->a, .b = p->b, .c = p->c};
    int64_t one;
    const int64_t column = next_block(&index, p->n, p->nc, &t.n);
    const int64_t row = next_block(&index, p->m, p->mc, &t.m);
    const int64_t batch = next_block(&index, p->batches, p->group, &t.batches);
    tn_cursor at;
    tn_walk_seek(&p->outer, &at, next_block(&index, p->outer.total, 1, &one));
    const int64_t first = part_start(p->k, p->k_parts, index);
    t.k = part_start(p->k, p->k_parts, index + 1) - first;
    if (p->k_parts > 1) {
        t.c.dtype = p->sums.dtype;
        t.c.bytes = p->sums.bytes;
        t.c.data = p->partial_sums + index * sum_count(p) * t.c.bytes;
    }
    t.a.data += at.offset[MATRIX_A] * t.a.bytes;
    t.b.data += at.offset[MATRIX_B] * t.b.bytes;
    t.c.data += at.offset[MATRIX_C] * t.c.bytes;
    t.a = matrices_at(t.a, batch, row, first);
    t.b = matrices_at(t.b, batch, first, column);
    t.c = matrices_at(t.c, batch, row, column);
    if (p->bias.data && first == 0) t.bias = matrices_at(p->bias, 0, 0, column);
    multiply(work->job, &t);
}

/* As a product too: of a row of ones and the partial sums. */
static void add_partial_sums(const product *p) {
    const int64_t count = sum_count(p);
    char *totals = p->partial_sums + p->k_parts * count * p->sums.bytes;
    uint64_t one;
    convert_elements(&one, p->sums.dtype, &(uint8_t){1}, TN_U8, 1);
    kernel_of(p, PRODUCT_BY_ROWS)(&(product_block){.batches = 1,
                                                   .m = 1,
                                                   .n = count,
                                                   .k = p->k_parts,
                                                   .a = &one,
                                                   .b = p->partial_sums,
                                                   .ldb = count,
                                                   .c = totals});
    convert_elements(p->c.data, p->c.dtype, totals, p->sums.dtype, count);
}

void product_run(const tn_job *job, const product *p) {
    scratch one_thread = {0};
    product_take_buffers(p, &one_thread);
    const int64_t blocks = divide_up(p->m, p->mc) * divide_up(p->n, p->nc);
    const int64_t tasks = p->k_parts * p->outer.total * divide_up(p->batches, p->group) * blocks;
    run_pure_tasks(job, tasks, run_task, &(product_work){job, p, one_thread.bytes});
    if (p->k_parts > 1 && !tn_job_cancelled(job)) add_partial_sums(p);
}
