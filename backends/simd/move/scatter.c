/* scatter, which is also the gradient of every lookup. */
#include "backends/simd/move/pieces.h"

#include <stdatomic.h>

enum { BLOCK = 256 };

typedef enum reduction { SET, SUM, PRODUCT, LARGEST, SMALLEST, REDUCTIONS } reduction;

/* Combines source[i * step] into out[places[i]] or, without places, into out[i]. */
typedef void combiner(void *out, const int64_t *places, const void *source, int64_t step,
                      int64_t count);

/* The loop of fixed length is one that compilers vectorize. */
#define COMBINER(name, type, has_rows, formula)                                                    \
    static void name(void *restrict target, const int64_t *places, const void *restrict source,    \
                     int64_t step, int64_t count) {                                                \
        typedef type element;                                                                      \
        element *out = target;                                                                     \
        const element *in = source;                                                                \
        int64_t i = 0;                                                                             \
        for (; (has_rows) && !places && step == 1 && i + 16 <= count; i += 16) {                   \
            for (int k = 0; k < 16; k++) {                                                         \
                const element a = out[i + k], b = in[i + k];                                       \
                out[i + k] = (element)(formula);                                                   \
            }                                                                                      \
        }                                                                                          \
        for (; !places && i < count; i++) {                                                        \
            const element a = out[i], b = in[i * step];                                            \
            out[i] = (element)(formula);                                                           \
        }                                                                                          \
        for (; i < count; i++) {                                                                   \
            const element a = out[places[i]], b = in[i * step];                                    \
            out[places[i]] = (element)(formula);                                                   \
        }                                                                                          \
    }

/* b where the condition holds and else a, with no branch for random data to mislead. */
#define EITHER(condition) (a ^ ((a ^ b) & (element) - (condition)))

/* Floats are chosen as their bits. */
static float f32_of(uint32_t bits) { return read_float(&bits); }

static double f64_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define INTEGER_COMBINERS(bits)                                                                    \
    COMBINER(set_##bits, uint##bits##_t, true, ((void)a, b))                                       \
    COMBINER(sum_##bits, uint##bits##_t, true, a + b)                                              \
    COMBINER(product_##bits, uint##bits##_t, false, ((uint64_t)a * b))                             \
    COMBINER(largest_u##bits, uint##bits##_t, false, b > a ? b : a)                                \
    COMBINER(smallest_u##bits, uint##bits##_t, false, b < a ? b : a)                               \
    COMBINER(largest_i##bits, int##bits##_t, false, b > a ? b : a)                                 \
    COMBINER(smallest_i##bits, int##bits##_t, false, b < a ? b : a)

#define REAL_ARITHMETIC(name, type, has_rows, load, store)                                         \
    COMBINER(sum_##name, type, has_rows, store(load(a) + load(b)))                                 \
    COMBINER(product_##name, type, false, store(load(a) * load(b)))

#define REAL_EXTREMES(name, bits, has_rows, load)                                                  \
    COMBINER(largest_##name, bits, has_rows,                                                       \
             EITHER((load(b) > load(a)) | (int)(isnan(load(b)) != 0)))                             \
    COMBINER(smallest_##name, bits, has_rows,                                                      \
             EITHER((load(b) < load(a)) | (int)(isnan(load(b)) != 0)))

INTEGER_COMBINERS(8)
INTEGER_COMBINERS(16)
INTEGER_COMBINERS(32)
INTEGER_COMBINERS(64)
REAL_ARITHMETIC(f16, uint16_t, false, tn_f16_to_float, tn_f16_from_float)
REAL_ARITHMETIC(bf16, uint16_t, false, tn_bf16_to_float, tn_bf16_from_float)
REAL_ARITHMETIC(f32, float, true, +, +)
REAL_ARITHMETIC(f64, double, true, +, +)
REAL_EXTREMES(f16, uint16_t, false, tn_f16_to_float)
REAL_EXTREMES(bf16, uint16_t, false, tn_bf16_to_float)
REAL_EXTREMES(f32, uint32_t, true, f32_of)
REAL_EXTREMES(f64, uint64_t, true, f64_of)

#define INTEGER_ROW(sign, bits)                                                                    \
    { set_##bits, sum_##bits, product_##bits, largest_##sign##bits, smallest_##sign##bits }
#define REAL_ROW(name, bits)                                                                       \
    { set_##bits, sum_##name, product_##name, largest_##name, smallest_##name }

static combiner *const combiners[TN_F64 + 1][REDUCTIONS] = {
    [TN_BOOL] = {set_8, largest_u8, smallest_u8, largest_u8, smallest_u8},
    [TN_I8] = INTEGER_ROW(i, 8),
    [TN_I16] = INTEGER_ROW(i, 16),
    [TN_I32] = INTEGER_ROW(i, 32),
    [TN_I64] = INTEGER_ROW(i, 64),
    [TN_U8] = INTEGER_ROW(u, 8),
    [TN_U16] = INTEGER_ROW(u, 16),
    [TN_U32] = INTEGER_ROW(u, 32),
    [TN_U64] = INTEGER_ROW(u, 64),
    [TN_F16] = REAL_ROW(f16, 16),
    [TN_BF16] = REAL_ROW(bf16, 16),
    [TN_F32] = REAL_ROW(f32, 32),
    [TN_F64] = REAL_ROW(f64, 64)};

typedef struct scatter_work {
    const tn_job *job;
    reduction reduce;
    int bytes;
    int64_t size, stride, wrap; /* of the indexed dimension, and what raises a negative index */
    atomic_bool *has_failed;
} scatter_work;

static void combine_row(const scatter_work *work, char *out, const char *source, int64_t step,
                        int64_t count) {
    const tn_dtype dtype = work->job->dtype;
    if (work->reduce == SET || step != 1 || !is_half(dtype)) {
        combiners[dtype][work->reduce](out, NULL, source, step, count);
        return;
    }
    float held[BLOCK], added[BLOCK];
    for (int64_t at = 0; at < count; at += BLOCK) {
        const int64_t block = min(BLOCK, count - at);
        convert_elements(held, TN_F32, out + 2 * at, dtype, block);
        convert_elements(added, TN_F32, source + 2 * at, dtype, block);
        combiners[TN_F32][work->reduce](held, NULL, added, 1, block);
        convert_elements(out + 2 * at, dtype, held, TN_F32, block);
    }
}

/* As an unsigned number, a negative index is above any size. */
static bool are_below(const int64_t *indices, int64_t count, int64_t size) {
    uint64_t largest = 0;
    simd.isa.typed->fold_rows[TN_U64][FOLD_MAX](&largest, indices, 0, 1, count);
    return largest < (uint64_t)size;
}

static void scatter_run(const void *context, const int64_t *offsets, const int64_t *steps,
                        int64_t count) {
    const scatter_work *work = context;
    const tn_job *job = work->job;
    const int64_t bytes = work->bytes, size = work->size, stride = work->stride, wrap = work->wrap;
    const int64_t *indices = (const int64_t *)job->inputs[1]->data + offsets[INDICES];
    const char *source = (const char *)job->inputs[2]->data + offsets[ELEMENTS] * bytes;
    char *out = (char *)job->outputs[0]->data + offsets[TABLE] * bytes;
    const int64_t index_step = steps[INDICES], out_step = steps[TABLE];
    const bool is_row = index_step == 0 && out_step == 1;
    int64_t places[BLOCK];
    for (int64_t at = 0; at < count; at += BLOCK) {
        const int64_t block = is_row ? 1 : min(BLOCK, count - at);
        /* Along a contiguous dimension, indices that need no wrapping are the places. */
        if (out_step == 0 && stride == 1 && index_step == 1 &&
            are_below(indices + at, block, size)) {
            combiners[job->dtype][work->reduce](
                out, indices + at, source + at * steps[ELEMENTS] * bytes, steps[ELEMENTS], block);
            continue;
        }
        for (int64_t i = 0; i < block; i++) {
            int64_t index = indices[(at + i) * index_step];
            if (__builtin_expect((uint64_t)index >= (uint64_t)size, false)) {
                index += index < 0 ? wrap : 0;
                if (index < 0 || index >= size) {
                    *work->has_failed = true;
                    return;
                }
            }
            places[i] = (at + i) * out_step + index * stride;
        }
        if (is_row) {
            combine_row(work, out + places[0] * bytes, source, steps[ELEMENTS], count);
            return;
        }
        combiners[job->dtype][work->reduce](out, places, source + at * steps[ELEMENTS] * bytes,
                                            steps[ELEMENTS], block);
    }
}

static reduction reduction_of(const tn_job *job) {
    static const char *const names[REDUCTIONS] = {"", "sum", "prod", "amax", "amin"};
    const char *name = tn_job_string(job, "reduce");
    reduction found = SET;
    while (strcmp(names[found], name) != 0) found++;
    return found;
}

/* Arithmetic on single halves is slow, so many of them are left to be widened as a whole. */
static tn_status reshape_scatter(tn_job *job) {
    const tn_operand *indices = job->inputs[1];
    const bool has_rows = indices->shape.rank > 0 && stride_at(indices, -1) == 0;
    const bool widens = is_half(job->dtype) && reduction_of(job) != SET && !has_rows &&
                        numel(indices) >= max(BLOCK, numel(job->outputs[0]) / 16);
    return widens ? TN_ERROR_UNSUPPORTED : TN_OK;
}

static tn_status run_scatter(tn_job *job) {
    const tn_operand *in = job->inputs[0], *indices = job->inputs[1], *source = job->inputs[2];
    const tn_operand *out = job->outputs[0];
    const int rank = out->shape.rank, dim = dim_attribute(job, rank);
    const bool wraps = tn_job_int(job, "wrap");
    atomic_bool has_failed = false;
    scatter_work work = {.job = job,
                         .reduce = reduction_of(job),
                         .bytes = element_bytes(out),
                         .size = rank ? out->shape.size[dim] : 1,
                         .stride = rank ? out->strides[dim] : 0,
                         .has_failed = &has_failed};
    work.wrap = wraps ? work.size : 0;
    copy_strided(job, &out->shape, work.bytes, out->data, out->strides, in->data, in->strides);
    if (numel(indices) == 0) return TN_OK;
    indexed_walk walk = {.visit = scatter_run, .context = &work};
    describe_indexed_walk(&walk, out, indices, source, dim);
    walk_in_pieces(job, &walk, dim, false);
    return has_failed ? check_indices(job, dim, wraps) : TN_OK;
}

const tn_kernel *const scatter_kernels[] = {
    KERNEL(.op = "scatter", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap reduce",
           .flags = TN_KERNEL_STRIDED, .reshape = reshape_scatter, .run = run_scatter),
    NULL,
};
