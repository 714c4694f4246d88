/* cdist, from the differences themselves so that near points lose no digits, and cross. */
#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/rows.h"

#include <string.h>
#include <tenon/matrices.h>

/* A task packs a block of the second points, and goes through a block of the first. */
typedef struct pairing {
    const tn_job *job;
    const numeric_kernels *kernels;
    tn_walk batch;
    distance_block whole;
    int64_t bytes, panel, columns_each, rows_each, column_blocks, row_blocks;
} pairing;

static pairing describe(const tn_job *job) {
    const tn_operand *points = job->inputs[0], *out = job->outputs[0];
    const double p = tn_job_float(job, "p");
    pairing work = {.job = job,
                    .kernels = simd.isa.numerics[job->dtype == TN_F64],
                    .bytes = tn_dtype_bits(job->dtype) / 8,
                    .whole = {.kind = p == 2   ? DISTANCE_SQUARES
                                      : p == 1 ? DISTANCE_SUM
                                               : DISTANCE_MAX,
                              .rows = size_at(out, -2),
                              .columns = size_at(out, -1),
                              .coordinates = size_at(points, -1),
                              .row_stride = stride_at(points, -2),
                              .coordinate_stride = stride_at(points, -1),
                              .out_stride = size_at(out, -1)}};
    tn_walk_matrices(&work.batch, job);
    work.panel = 8 * simd.isa.lanes / work.bytes;
    const int64_t fitting = simd.l1_bytes / 2 / work.bytes / max(1, work.whole.coordinates);
    work.columns_each = round_up(min(max(fitting, 1), work.whole.columns), work.panel);
    work.column_blocks = divide_up(work.whole.columns, work.columns_each);
    const int64_t tasks = task_count(numel(out), 1 + work.whole.coordinates / 4, job->threads);
    work.row_blocks = divide_up(tasks, mul_sat(work.batch.total, work.column_blocks));
    work.rows_each = round_up(max(32, divide_up(work.whole.rows, work.row_blocks)), DISTANCE_ROWS);
    work.row_blocks = divide_up(work.whole.rows, work.rows_each);
    return work;
}

static int64_t packed_bytes(const pairing *work) {
    return round_up(mul_sat(work->columns_each * work->bytes, work->whole.coordinates), 64);
}

static tn_status reshape_cdist(tn_job *job) {
    const pairing work = describe(job);
    job->scratch_bytes = (size_t)mul_sat(packed_bytes(&work), job->threads);
    return work.whole.coordinates ? TN_OK : TN_ERROR_UNSUPPORTED;
}

static void pack_points(const pairing *work, char *to, const char *from, int64_t count) {
    const tn_operand *others = work->job->inputs[1];
    const int64_t length = work->whole.coordinates, step = stride_at(others, -1),
                  panel = work->panel;
    if (count % panel)
        memset(to + count / panel * panel * length * work->bytes, 0,
               (size_t)(panel * length * work->bytes));
    for (int64_t j = 0; j < count; j++) {
        const int64_t out = (j & -panel) * length + (j & (panel - 1)),
                      in = j * stride_at(others, -2);
        for (int64_t k = 0; work->bytes == 4 && k < length; k++)
            ((float *)to)[out + k * panel] = ((const float *)from)[in + k * step];
        for (int64_t k = 0; work->bytes == 8 && k < length; k++)
            ((double *)to)[out + k * panel] = ((const double *)from)[in + k * step];
    }
}

static void pair_block(void *context, int64_t task, int worker) {
    const pairing *work = context;
    const tn_job *job = work->job;
    const int64_t row = task % work->row_blocks * work->rows_each;
    const int64_t column = task / work->row_blocks % work->column_blocks * work->columns_each;
    const int64_t item = task / work->row_blocks / work->column_blocks;
    tn_cursor at;
    tn_walk_seek(&work->batch, &at, item);
    char *packed = (char *)job->scratch->data + worker * packed_bytes(work);
    distance_block d = work->whole;
    d.points =
        (const char *)job->inputs[0]->data + (at.offset[0] + row * d.row_stride) * work->bytes;
    d.others = packed;
    d.out =
        (char *)job->outputs[0]->data + ((item * d.rows + row) * d.columns + column) * work->bytes;
    d.rows = min(work->rows_each, d.rows - row);
    d.columns = min(work->columns_each, d.columns - column);
    const int64_t first = at.offset[1] + column * stride_at(job->inputs[1], -2);
    pack_points(work, packed, (const char *)job->inputs[1]->data + first * work->bytes, d.columns);
    work->kernels->distances(&d);
}

static tn_status run_cdist(tn_job *job) {
    pairing work = describe(job);
    run_tasks(job, work.batch.total * work.column_blocks * work.row_blocks, pair_block, &work);
    return TN_OK;
}

static bool accepts_cdist(const tn_job *job) {
    const double p = tn_job_float(job, "p");
    return p == 1 || p == 2 || isinf(p);
}

enum { OUT, A, B, OPERANDS };

typedef struct crossing {
    void *data[OPERANDS];
    int64_t within[OPERANDS]; /* the strides of the three components */
} crossing;

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
#define CROSS(name, type)                                                                          \
    static void name(const void *context, const int64_t *at, const int64_t *steps,                 \
                     int64_t count) {                                                              \
        const crossing c = *(const crossing *)context;                                             \
        const int64_t step[] = {steps[OUT], steps[A], steps[B]};                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const type *a = (const type *)c.data[A] + at[A] + i * step[A];                         \
            const type *b = (const type *)c.data[B] + at[B] + i * step[B];                         \
            const type x[] = {a[0], a[c.within[A]], a[2 * c.within[A]]};                           \
            const type y[] = {b[0], b[c.within[B]], b[2 * c.within[B]]};                           \
            type *out = (type *)c.data[OUT] + at[OUT] + i * step[OUT];                             \
            out[0] = (type)(1U * x[1] * y[2] - 1U * x[2] * y[1]);                                  \
            out[c.within[OUT]] = (type)(1U * x[2] * y[0] - 1U * x[0] * y[2]);                      \
            out[2 * c.within[OUT]] = (type)(1U * x[0] * y[1] - 1U * x[1] * y[0]);                  \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
CROSS(cross_f32, float)
CROSS(cross_f64, double)
CROSS(cross_8, uint8_t)
CROSS(cross_16, uint16_t)
CROSS(cross_32, uint32_t)
CROSS(cross_64, uint64_t)

static tn_status run_cross(tn_job *job) {
    const tn_operand *operands[] = {job->outputs[0], job->inputs[0], job->inputs[1]};
    tn_dims shape = operands[OUT]->shape;
    const int dim = dim_attribute(job, shape.rank);
    int64_t strides[OPERANDS][TN_MAX_RANK];
    crossing c;
    for (int i = 0; i < OPERANDS; i++) {
        tn_broadcast_strides(strides[i], operands[i], shape.rank);
        c.data[i] = operands[i]->data;
        c.within[i] = strides[i][dim];
    }
    shape.size[dim] = 1;
    tn_walk walk;
    tn_walk_init(&walk, shape.rank, shape.size, OPERANDS,
                 (const int64_t *[]){strides[OUT], strides[A], strides[B]});
    static tn_run_visitor *const of_size[][4] = {{cross_8, cross_16, cross_32, cross_64},
                                                 {NULL, NULL, cross_f32, cross_f64}};
    for_each_run(job, &walk, 8, of_size[is_real(job->dtype)][size_shift(job->dtype)], &c);
    return TN_OK;
}

#define REALS (F32 | TN_DTYPE_BIT(TN_F64))

const tn_kernel *const distance_kernels[] = {
    KERNEL(.op = "cdist", .dtypes = REALS, .attributes = "p", .flags = TN_KERNEL_STRIDED,
           .accepts = accepts_cdist, .reshape = reshape_cdist, .run = run_cdist),
    KERNEL(.op = "cross", .dtypes = REALS | TN_DTYPES_INTEGER, .attributes = "dim",
           .flags = TN_KERNEL_STRIDED, .run = run_cross),
    NULL,
};
