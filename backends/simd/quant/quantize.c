/* quantize and dequantize for integers of whole bytes, and dynamic_quantize, which takes one pass
 * for the range and one to quantize. */
#include "backends/simd/elementwise/formula.h"
#include "backends/simd/ops/rows.h"

enum { MAX_PARTS = 256 };

typedef struct quantize_work {
    const float *in;
    uint8_t *out;
    int64_t count, parts;
    float ranges[MAX_PARTS][2];
    quant_params params;
} quantize_work;

static void find_range(void *context, int64_t index, int worker) {
    (void)worker;
    quantize_work *work = context;
    const int64_t first = part_start(work->count, work->parts, index);
    simd.isa.minmax(work->in + first, part_start(work->count, work->parts, index + 1) - first,
                    work->ranges[index]);
}

static void quantize_part(void *context, int64_t index, int worker) {
    (void)worker;
    const quantize_work *work = context;
    const int64_t first = part_start(work->count, work->parts, index);
    simd.isa.quantize(work->out + first, work->in + first,
                      part_start(work->count, work->parts, index + 1) - first, &work->params);
}

static tn_status run_dynamic_quantize(tn_job *job) {
    quantize_work work = {job->inputs[0]->data, job->outputs[0]->data, numel(job->inputs[0]),
                          .parts = 0};
    if (work.count > 0) work.parts = min(task_count(work.count, 1, job->threads), MAX_PARTS);
    run_tasks(job, work.parts, find_range, &work);
    if (tn_job_cancelled(job)) return TN_ERROR_CANCELLED;
    float low = 0, high = 0;
    for (int64_t i = 0; i < work.parts; i++) {
        if (work.ranges[i][0] < low || isnan(work.ranges[i][0])) low = work.ranges[i][0];
        if (work.ranges[i][1] > high) high = work.ranges[i][1];
    }
    work.params.scale = (high - low) / 255;
    if (work.params.scale == 0) work.params.scale = 1;
    uint8_t *zero_point = job->outputs[2]->data;
    simd.isa.quantize(zero_point, &(const float){-low}, 1, &work.params);
    work.params.zero_point = *zero_point;
    *(float *)job->outputs[1]->data = work.params.scale;
    run_tasks(job, work.parts, quantize_part, &work);
    return TN_OK;
}

enum { OUTPUT, INPUT, SCALE, ZERO_POINT, OPERANDS };

static void convert_run(const void *context, const int64_t *offsets, const int64_t *strides,
                        int64_t count) {
    (void)strides;
    const tn_operand *o = context;
    const bool quantizes = is_byte(o[OUTPUT].dtype);
    quant_params params = {read_float(element_at(o[SCALE].data, TN_F32, offsets[SCALE])), 0,
                           o[quantizes ? OUTPUT : INPUT].dtype == TN_I8};
    if (tn_operand_present(&o[ZERO_POINT])) {
        const uint8_t byte = ((const uint8_t *)o[ZERO_POINT].data)[offsets[ZERO_POINT]];
        params.zero_point = params.is_signed ? (int8_t)byte : byte;
    }
    void *out = element_at(o[OUTPUT].data, o[OUTPUT].dtype, offsets[OUTPUT]);
    const void *in = element_at(o[INPUT].data, o[INPUT].dtype, offsets[INPUT]);
    if (quantizes)
        simd.isa.quantize(out, in, count, &params);
    else
        simd.isa.dequantize(out, in, count, &params);
}

/* Between f32 and bytes, runs that share their parameters have micro-kernels. */
static bool convert_runs(const tn_job *job, const tn_operand *o) {
    tn_walk walk;
    tn_walk_broadcast(&walk, &o[OUTPUT],
                      (const tn_operand *[]){&o[INPUT], &o[SCALE], &o[ZERO_POINT]}, 3);
    const int64_t *inner = walk.stride[walk.rank - 1];
    if (o[SCALE].dtype != TN_F32 || !(is_byte(o[INPUT].dtype) || is_byte(o[OUTPUT].dtype)) ||
        walk.size[walk.rank - 1] < 32 || inner[OUTPUT] != 1 || inner[INPUT] != 1 || inner[SCALE] ||
        inner[ZERO_POINT])
        return false;
    for_each_run(job, &walk, 1, convert_run, o);
    return true;
}

/* The quotient is rounded to the input's dtype first, as the operator says. */
static void write_quantize(formula *f, const tn_operand *o) {
    const tn_dtype dtype = o[INPUT].dtype, stored = o[OUTPUT].dtype;
    const double end = ldexp(1, tn_dtype_bits(stored) - tn_dtype_in(stored, TN_DTYPES_SIGNED));
    int y = formula_with(f, TN_ELEMENTWISE_DIV, formula_load_as(f, &o[INPUT], dtype), &o[SCALE]);
    y = formula_unary(f, TN_ELEMENTWISE_ROUND, formula_cast(f, y, widened(dtype)));
    y = formula_where(f, formula_binary(f, TN_ELEMENTWISE_EQ, y, y), y, formula_number(f, y, 0));
    y = formula_with(f, TN_ELEMENTWISE_ADD, y, &o[ZERO_POINT]);
    const tn_elementwise clamp = {TN_ELEMENTWISE_CLAMP,
                                  tn_dtype_in(stored, TN_DTYPES_SIGNED) ? -end : 0, end - 1};
    y = tn_expression_apply(&f->expression, widened(dtype), clamp, y, TN_NO_OPERAND, TN_NO_OPERAND);
    formula_cast(f, y, TN_I32);
}

/* Only f64 holds any difference of two i32s. */
static void write_dequantize(formula *f, const tn_operand *o) {
    const bool is_wide = o[INPUT].dtype == TN_I32 && tn_operand_present(&o[ZERO_POINT]);
    const tn_dtype dtype = is_wide ? TN_F64 : widened(o[OUTPUT].dtype);
    const int x =
        formula_with(f, TN_ELEMENTWISE_SUB, formula_load_as(f, &o[INPUT], dtype), &o[ZERO_POINT]);
    formula_with(f, TN_ELEMENTWISE_MUL, x, &o[SCALE]);
}

/* Shows `blocks` blocks of `size` along `dim`, from block `first` on, as two dimensions. A
 * parameter has one element for each block. */
static tn_operand in_blocks(const tn_job *job, int index, int64_t first, int64_t blocks,
                            int64_t size) {
    const tn_operand *x = index == OUTPUT ? job->outputs[0] : job->inputs[index - INPUT];
    const int rank = job->inputs[0]->shape.rank, dim = dim_attribute(job, rank);
    const int64_t block = tn_job_int(job, "block_size"),
                  step = index < SCALE ? min(max(block, 1), x->shape.size[dim]) : 1;
    tn_operand split = *x;
    split.shape.rank = 0;
    if (!tn_operand_present(x) || (index >= SCALE && numel(x) == 1)) return split;
    const bool is_vector = index >= SCALE && block == 0;
    for (int d = 0; d < rank; d++) {
        const int own = split.shape.rank++;
        split.shape.size[own] = d == dim ? blocks : is_vector ? 1 : x->shape.size[d];
        split.strides[own] = x->strides[is_vector ? 0 : d] * (d == dim ? step : 1);
        if (d != dim) continue;
        split.data = element_at(x->data, x->dtype, first * split.strides[own]);
        split.shape.size[split.shape.rank] = index < SCALE ? size : 1;
        split.strides[split.shape.rank++] = x->strides[is_vector ? 0 : d];
    }
    return split;
}

/* ONNX gives an i32 no other zero point. */
static bool is_zero_i32(const tn_operand *x) {
    if (x->dtype != TN_I32 || !(x->flags & TN_OPERAND_CONTIGUOUS)) return false;
    uint32_t largest = 0;
    simd.isa.typed->fold_rows[TN_U32][FOLD_MAX](&largest, x->data, 0, 1, numel(x));
    return largest == 0;
}

static void convert(const tn_job *job, tn_operand *o) {
    if (o[INPUT].dtype == TN_I32 && is_zero_i32(job->inputs[2]))
        o[ZERO_POINT].flags = TN_OPERAND_ABSENT;
    if (convert_runs(job, o)) return;
    formula f;
    formula_start(&f);
    (is_floating(o[INPUT].dtype) ? write_quantize : write_dequantize)(&f, o);
    formula_run(job, &f, &o[OUTPUT]);
}

static tn_status run_conversion(tn_job *job) {
    const tn_operand *x = job->inputs[0], *zero_point = job->inputs[2];
    tn_operand o[OPERANDS] = {*job->outputs[0], *x, *job->inputs[1], *zero_point};
    if (numel(&o[SCALE]) == 1 && numel(zero_point) == 1) {
        o[SCALE].shape.rank = o[ZERO_POINT].shape.rank = 0;
        convert(job, o);
        return TN_OK;
    }
    const int64_t length = x->shape.size[dim_attribute(job, x->shape.rank)];
    const int64_t block = min(length, max(1, tn_job_int(job, "block_size"))),
                  whole = length / block;
    for (int i = 0; i < OPERANDS; i++) o[i] = in_blocks(job, i, 0, whole, block);
    convert(job, o);
    if (length % block == 0) return TN_OK;
    for (int i = 0; i < OPERANDS; i++) o[i] = in_blocks(job, i, whole, 1, length % block);
    convert(job, o);
    return TN_OK;
}

static bool has_a_dimension_to_spare(const tn_job *job) {
    return job->inputs[0]->shape.rank < TN_MAX_RANK;
}

#define CONVERSION                                                                                 \
    .dtypes = TN_DTYPES_NUMBER, .flags = ANY_LAYOUT, .accepts = has_a_dimension_to_spare,          \
    .run = run_conversion

const tn_kernel *const quantization_kernels[] = {
    KERNEL(.op = "quantize", .attributes = "dim block_size dtype saturate", CONVERSION),
    KERNEL(.op = "dequantize", .attributes = "dim block_size", CONVERSION),
    KERNEL(.op = "dynamic_quantize", .dtypes = F32, .run = run_dynamic_quantize),
    NULL,
};
