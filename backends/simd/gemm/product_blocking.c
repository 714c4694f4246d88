/* A product's shapes, method and block sizes. The order of each sum follows from `method`, `kc` and
 * `k_parts`, so those do not depend on the threads. */
#include "backends/simd/gemm/gemm.h"
#include "backends/simd/gemm/product.h"
#include "backends/simd/strided.h"

enum {
    FEW_ROWS = 8,        /* so few do not repay packing B */
    L1_ELEMENTS = 4096,  /* of one staged block that is used once */
    TINY_MACS = 1 << 13, /* below this, gemm.h takes as long to find a matrix as to multiply it */
    LONG_K = 1 << 15,    /* of one part of a sum that tasks share */
    FEW_SUMS = 1024,
    MAX_K_PARTS = 64,
    MIN_TASK_MACS = 1 << 17
};

static matrices matrices_of(const tn_operand *x, int64_t row_stride, int64_t column_stride) {
    return (matrices){x->data, x->dtype, tn_dtype_bits(x->dtype) / 8, 0, row_stride, column_stride};
}

/* Takes the walk's last dimension as the matrices' batches. */
static void take_batches(product *p) {
    const int last = p->outer.rank - 1;
    p->batches = p->outer.size[last];
    p->c.batch_stride = p->outer.stride[last][MATRIX_C];
    p->a.batch_stride = p->outer.stride[last][MATRIX_A];
    p->b.batch_stride = p->outer.stride[last][MATRIX_B];
    tn_walk_remove(&p->outer, last);
}

void product_init(product *p, const tn_operand *a, const tn_operand *b, const tn_operand *bias,
                  const tn_operand *out, const tn_dims *shape) {
    p->m = size_at(a, -2);
    p->k = size_at(a, -1);
    p->n = size_at(b, -1);
    p->a = matrices_of(a, stride_at(a, -2), stride_at(a, -1));
    p->b = matrices_of(b, stride_at(b, -2), stride_at(b, -1));
    p->c = matrices_of(out, p->n, 1);
    p->bias = bias ? matrices_of(bias, 0, stride_at(bias, -1)) : (matrices){0};

    int64_t strides[3][TN_MAX_RANK];
    dense_strides(strides[MATRIX_C], shape, NULL);
    tn_broadcast_strides(strides[MATRIX_A], a, shape->rank);
    tn_broadcast_strides(strides[MATRIX_B], b, shape->rank);
    tn_walk_init(&p->outer, shape->rank - 2, shape->size, 3,
                 (const int64_t *[]){strides[0], strides[1], strides[2]});
    take_batches(p);
    if (p->m == 1) p->a.row_stride = p->a.batch_stride;
    if (p->b.batch_stride == 0 && p->a.batch_stride == p->m * p->a.row_stride) {
        p->m *= p->batches;
        take_batches(p);
    }

    /* A matrix times a vector is computed as its transpose, which has the same C. */
    if (p->n == 1 && p->m > 1 && !bias && (p->k >= MAX_LANES || p->a.row_stride == 1)) {
        const matrices matrix = matrices_transposed(p->a);
        p->a = matrices_transposed(p->b);
        p->b = matrix;
        for (int d = 0; d < p->outer.rank; d++) {
            int64_t *stride = p->outer.stride[d];
            const int64_t of_matrix = stride[MATRIX_A];
            stride[MATRIX_A] = stride[MATRIX_B];
            stride[MATRIX_B] = of_matrix;
        }
        p->n = p->c.row_stride = p->m;
        p->m = 1;
    }
}

static bool shares_sums(const product *p) { return p->k >= 2 * LONG_K && sum_count(p) <= FEW_SUMS; }

bool product_beats_gemm(const product *p) {
    return shares_sums(p) || is_narrow(p->k, p->n) ||
           (p->batches > 1 && mul_sat(p->m * p->n, p->k) <= TINY_MACS);
}

static product_method choose_method(const product *p) {
    const bool has_columns = p->b.row_stride < p->b.column_stride || p->n == 1 ||
                             (p->b.row_stride == 1 && p->b.column_stride == 0);
    if (has_columns && p->k >= MAX_LANES && min(p->m, p->n) <= FEW_ROWS) return PRODUCT_BY_DOTS;
    const bool is_large = p->m > FEW_ROWS && min(p->n, p->k) >= 2 * MAX_LANES;
    return p->a.dtype == TN_BF16 && simd.isa.gemm[GEMM_BF16] && is_large ? PRODUCT_BY_BF16_PAIRS
                                                                         : PRODUCT_BY_ROWS;
}

/* The size of the fewest equal blocks of at most `limit`, as a multiple of `unit`. */
static int64_t block_size(int64_t size, int64_t limit, int64_t unit) {
    return min(size, round_up(divide_up(size, divide_up(size, limit)), unit));
}

static void choose_blocks(product *p) {
    const int64_t panel = NC * 4 / p->sums.bytes, k = max(p->k, 1);
    const bool converts = p->a.dtype != p->sums.dtype;
    p->stages_a = converts || (p->a.column_stride != 1 && (p->n > panel || p->m <= FEW_ROWS));
    p->stages_b = converts || p->b.column_stride != 1;
    p->nc = min(p->n, 512);
    if (p->method == PRODUCT_BY_DOTS) {
        p->stages_a = converts || p->a.column_stride != 1;
        p->stages_b = converts || p->b.row_stride != 1;
        p->kc = block_size(k, L1_ELEMENTS / 2, NC);
        p->panel = p->stages_b ? round_up(L1_ELEMENTS / p->kc, 4) : p->nc;
        p->mc = block_size(p->m, 8 * L1_ELEMENTS / p->kc, 1);
    } else if (p->m <= FEW_ROWS) { /* B is read once, along several rows side by side */
        p->kc = min(k, max(16, L1_ELEMENTS / p->nc));
        p->panel = p->nc;
        p->mc = p->m;
    } else {
        p->stages_b |= p->n > panel;
        p->kc = block_size(k, p->method == PRODUCT_BY_BF16_PAIRS ? 1024 : 256, 2);
        p->panel = panel;
        p->mc = block_size(p->m, max(MC, L1_ELEMENTS / max(k, p->n)), MR);
    }
    p->panel = min(p->panel, p->nc);
    const int64_t largest = max(mul_sat(max(p->m, p->n), k), p->m * p->n);
    const bool is_whole = p->kc == k && p->method != PRODUCT_BY_BF16_PAIRS;
    p->group = is_whole ? max(1, min(p->batches, L1_ELEMENTS / largest)) : 1;

    /* Where the batches lie side by side, a task takes all that share a cache line. */
    const bool is_interleaved = p->a.batch_stride == 1 || p->b.batch_stride == 1;
    if (is_interleaved && p->method == PRODUCT_BY_DOTS && p->batches > 1 && p->m * p->n <= 4) {
        p->kc = min(k, L1_ELEMENTS / MAX_LANES);
        p->group = max(p->group, min(p->batches, MAX_LANES));
    }
}

/* Cuts the longer side of the blocks until the tasks divide evenly among the threads. */
static void share_out(product *p, int threads) {
    const int64_t macs = mul_sat(sum_count(p) / p->m * max(p->m, FEW_ROWS), p->k);
    const int busy = (int)max(1, min(threads, macs / MIN_TASK_MACS));
    const int64_t others = p->k_parts * p->outer.total * divide_up(p->batches, p->group);
    const int64_t m_blocks = divide_up(p->m, p->mc), n_blocks = divide_up(p->n, p->nc);
    if (p->mc > p->nc) {
        const int64_t parts = even_parts(others * n_blocks, m_blocks, divide_up(p->m, MR), busy);
        p->mc = min(p->mc, round_up(divide_up(p->m, parts), MR));
    } else {
        const int64_t unit = NC * 4 / p->sums.bytes;
        const int64_t parts = even_parts(others * m_blocks, n_blocks, divide_up(p->n, unit), busy);
        p->nc = min(p->nc, round_up(divide_up(p->n, parts), unit));
    }
}

product_buffers product_take_buffers(const product *p, scratch *memory) {
    const int64_t words = p->group * p->sums.bytes / 4;
    const int64_t a = words * p->mc * (p->kc + 1) * p->stages_a;
    const int64_t b = words * round_up(p->panel, MAX_LANES) * (p->kc + 1) * p->stages_b;
    const bool stages_c = p->c.dtype != p->sums.dtype;
    product_buffers buffers;
    buffers.a = scratch_take(memory, a);
    buffers.b = scratch_take(memory, b);
    buffers.c = scratch_take(memory, stages_c ? words * p->mc * p->nc : 0);
    buffers.bias = scratch_take(memory, 2 * p->nc);
    buffers.spare = scratch_take(memory, max(max(a, 2 * b), 2 * p->nc));
    return buffers;
}

void product_lay_out(product *p, int threads, scratch *memory) {
    const bool is_float = tn_dtype_in(p->a.dtype, TN_DTYPES_FLOAT);
    p->sums = (matrices){.dtype = p->a.dtype, .bytes = p->a.bytes, .column_stride = 1};
    if (p->a.bytes < 4) {
        p->sums.dtype = is_float ? TN_F32 : TN_I32;
        p->sums.bytes = 4;
    }
    p->method = choose_method(p);
    p->k_parts = shares_sums(p) ? min(MAX_K_PARTS, p->k / LONG_K / 2 * 2) : 1;
    choose_blocks(p);
    share_out(p, threads);

    const int64_t partial_sums = p->k_parts > 1 ? (p->k_parts + 1) * sum_count(p) : 0;
    p->partial_sums = scratch_take(memory, partial_sums * p->sums.bytes / 4);
    scratch one_thread = {0};
    product_take_buffers(p, &one_thread);
    p->buffers = scratch_take(memory, threads * one_thread.bytes / 4);
}
