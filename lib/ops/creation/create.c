/* Making constant and counting tensors. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/backend.h>

#include "core/base/scope.h"

static tn_status arange_shapes(tn_job *job) {
    int64_t end = TN_UNKNOWN;
    bool known;
    if (rule_host_int(job, 0, &end, &known) != TN_OK) return tn_scope_status(job->scope);
    job->outputs[0]->shape = TN_DIMS(known && end < 0 ? 0 : end);
    return TN_OK;
}

/* The numbers are uploaded, which spares every device a primitive. */
static tn_status decompose_arange(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    (void)inputs;
    int64_t count = job->outputs[0]->shape.size[0];
    int64_t *numbers = tn_scope_alloc(s, (size_t)count, sizeof *numbers);
    for (int64_t i = 0; numbers && i < count; i++) numbers[i] = i;
    outputs[0] = tn_from_data(s, numbers, TN_I64, TN_DIMS(count));
    return tn_scope_status(s);
}

const tn_op_def *const create_ops[] = {
    OPERATOR(.name = "arange", .summary = "0, 1, ... up to but without end, as i64.",
             .inputs = "end#", .dtypes = TN_DTYPE_BIT(TN_I64), .shapes = arange_shapes,
             .decompose = decompose_arange, .cases = "(1); (37); (70000); (0); (-2)"),
    NULL,
};

/* A sub-byte tensor cannot be expanded, so its value is spread in f32 and converted afterwards. */
static tn_tensor *value_to_spread(tn_scope *s, const char *call, double value, tn_dtype dtype) {
    int bits = tn_dtype_bits(dtype);
    return checked_scalar(s, call, value, bits > 0 && bits < 8 ? TN_F32 : dtype);
}

static tn_tensor *copy_as(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    return tn_dtype_of(x) == dtype ? compose_unary(s, "copy", x) : tn_to(s, x, dtype, NULL);
}

static tn_tensor *filled(tn_scope *s, const char *call, double value, tn_dtype dtype,
                         tn_dims shape) {
    if (!check_shape(s, call, &shape)) return NULL;
    uint64_t mark = tn_mark(s);
    dtype = dtype_or(dtype, TN_F32);
    tn_tensor *each = tn_expand(s, value_to_spread(s, call, value, dtype), shape);
    return tn_drop_since(s, mark, copy_as(s, each, dtype));
}

tn_tensor *tn_full(tn_scope *s, double value, tn_dtype dtype, tn_dims shape) {
    return filled(s, "full", value, dtype, shape);
}

tn_tensor *tn_zeros(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return filled(s, "zeros", 0, dtype, shape);
}

tn_tensor *tn_ones(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return filled(s, "ones", 1, dtype, shape);
}

tn_tensor *tn_full_like(tn_scope *s, tn_tensor *x, double value, tn_dtype dtype,
                        const char *device) {
    if (!check_present(s, "full_like", x)) return NULL;
    uint64_t mark = tn_mark(s);
    dtype = dtype_or(dtype, tn_dtype_of(x));
    tn_tensor *one = value_to_spread(s, "full_like", value, dtype);
    one = device ? tn_to(s, one, TN_DTYPE_DEFAULT, device) : beside(s, one, x);
    return tn_drop_since(s, mark, copy_as(s, expand_like(s, one, x), dtype));
}

tn_tensor *tn_zeros_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device) {
    return tn_full_like(s, x, 0, dtype, device);
}

tn_tensor *tn_ones_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device) {
    return tn_full_like(s, x, 1, dtype, device);
}

tn_tensor *tn_empty_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device) {
    if (!check_present(s, "empty_like", x)) return NULL;
    if (tn_is_symbolic(x)) return tn_zeros_like(s, x, dtype, device);
    tn_scope *there = scope_on(s, device ? device : tn_device_of(x));
    return leave_scope(s, there, tn_empty(there, dtype_or(dtype, tn_dtype_of(x)), tn_shape(x)));
}

tn_tensor *tn_fill_(tn_scope *s, tn_tensor *x, double value) {
    if (!check_present(s, "fill_", x)) return NULL;
    uint64_t mark = tn_mark(s);
    x = tn_copy_(s, x, checked_scalar(s, "fill_", value, tn_dtype_of(x)));
    return tn_drop_since(s, mark, with_gradient_name(s, x, "FillBackward2"));
}

tn_tensor *tn_zero_(tn_scope *s, tn_tensor *x) {
    return with_gradient_name(s, tn_fill_(s, x, 0), "ZeroBackward0");
}

tn_tensor *tn_eye(tn_scope *s, int64_t rows, int64_t columns, tn_dtype dtype) {
    tn_dims shape = TN_DIMS(rows, columns);
    if (!check_shape(s, "eye", &shape)) return NULL;
    if (rows == 0 || columns == 0) return tn_zeros(s, dtype, shape);
    uint64_t mark = tn_mark(s);
    tn_tensor *row = tn_unsqueeze(s, compose_unary(s, "arange", tn_int(s, rows)), 1);
    tn_tensor *diagonal = tn_eq(s, row, compose_unary(s, "arange", tn_int(s, columns)));
    return tn_drop_since(s, mark, tn_to(s, diagonal, dtype_or(dtype, TN_F32), NULL));
}

/* Evenly spaced numbers. With `end`, the second half is counted back from it, to meet
 * it exactly. */
typedef struct spacing {
    double start, step;
    const double *end;
    int64_t count;
} spacing;

static double spaced_value(const spacing *spread, int64_t i) {
    return spread->end && i >= spread->count / 2
               ? *spread->end - spread->step * (double)(spread->count - 1 - i)
               : spread->start + spread->step * (double)i;
}

enum { SPACED_BLOCK = 256, SPACED_TASK = 64 * SPACED_BLOCK };

typedef struct spaced_work {
    spacing spread;
    tn_dtype dtype;
    char *numbers;
    tn_scope *scope;
} spaced_work;

static void space_block(const spacing *spread, int64_t first, double *values) {
    bool is_one_line = !spread->end || first + SPACED_BLOCK <= spread->count / 2;
    for (int i = 0; is_one_line && i < SPACED_BLOCK; i++)
        values[i] = spread->start + spread->step * ((double)first + i);
    for (int i = 0; !is_one_line && i < SPACED_BLOCK; i++)
        values[i] = spaced_value(spread, first + i);
}

/* The usual dtypes have loops of their own, since tn_convert takes several times as long. */
static void space_task(void *context, int64_t index, int worker) {
    (void)worker;
    const spaced_work *work = context;
    int64_t left = work->spread.count - index * SPACED_TASK;
    for (int64_t done = 0; done < SPACED_TASK && done < left && !scope_is_cancelled(work->scope);
         done += SPACED_BLOCK) {
        int64_t first = index * SPACED_TASK + done,
                count = left - done < SPACED_BLOCK ? left - done : SPACED_BLOCK;
        double values[SPACED_BLOCK];
        space_block(&work->spread, first, values);
        void *out = work->numbers + first * (tn_dtype_bits(work->dtype) / 8);
        if (work->dtype == TN_F32 && count == SPACED_BLOCK)
            for (int i = 0; i < SPACED_BLOCK; i++) ((float *)out)[i] = (float)values[i];
        else if (work->dtype == TN_I64 && fabs(values[0]) + fabs(values[count - 1]) < 0x1p62)
            for (int i = 0; i < count; i++) ((int64_t *)out)[i] = (int64_t)values[i];
        else
            tn_convert(out, work->dtype, values, TN_F64, count);
    }
}

/* They are worked out on the host in f64, which not every device has, and rounded once. */
static tn_tensor *spaced(tn_scope *s, const char *call, spacing spread, tn_dtype dtype) {
    if (!tn_dtype_in(dtype, TN_DTYPES_NUMBER))
        tn_fail(s, TN_ERROR_DTYPE, "%s: cannot count in %s", call, tn_dtype_name(dtype));
    uint64_t mark = tn_mark(s);
    tn_tensor *numbers = tn_empty_host(s, dtype, TN_DIMS(spread.count));
    spaced_work work = {spread, dtype, tn_data_ptr(numbers), s};
    if (numbers) tn_parallel(s, (spread.count + SPACED_TASK - 1) / SPACED_TASK, space_task, &work);
    if (!scope_ok(s)) numbers = NULL;
    if (numbers && !s->recorder) numbers = tn_to(s, numbers, TN_DTYPE_DEFAULT, tn_scope_device(s));
    return tn_drop_since(s, mark, numbers);
}

tn_tensor *tn_arange(tn_scope *s, double start, double end, double step, tn_dtype dtype) {
    bool whole = start == floor(start) && end == floor(end) && step == floor(step);
    dtype = dtype_or(dtype, whole ? TN_I64 : TN_F32);
    if (dtype == TN_I64) {
        start = trunc(start);
        end = trunc(end);
        step = trunc(step);
    }
    double count = step == 0 ? 0 : ceil((end - start) / step);
    const char *problem = NULL;
    if (!isfinite(start) || !isfinite(end) || !isfinite(step))
        problem = "the bounds and the step must be finite";
    else if (step == 0)
        problem = "the step cannot be 0";
    else if (step > 0 ? end < start : end > start)
        problem = "the step leads away from the end";
    else if (count >= 0x1p62)
        problem = "that is too many numbers";
    if (!problem) return spaced(s, "arange", (spacing){start, step, NULL, (int64_t)count}, dtype);
    tn_fail(s, TN_ERROR_ARGUMENT, "arange: from %g to %g by %g: %s", start, end, step, problem);
    return NULL;
}

tn_tensor *tn_linspace(tn_scope *s, double start, double end, int64_t count, tn_dtype dtype) {
    if (count < 0) {
        tn_fail(s, TN_ERROR_ARGUMENT, "linspace: cannot make %" PRId64 " numbers", count);
        return NULL;
    }
    if (tn_dtype_in(dtype, TN_DTYPES_INTEGER)) {
        start = trunc(start);
        end = trunc(end);
    }
    spacing spread = {start, 0, NULL, count};
    if (count > 1) spread = (spacing){start, (end - start) / (double)(count - 1), &end, count};
    return spaced(s, "linspace", spread, dtype_or(dtype, TN_F32));
}

tn_tensor *tn_arange_tensors(tn_scope *s, tn_tensor *start, tn_tensor *end, tn_tensor *step) {
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor *bounds[] = {start, end, step};
    tn_dtype dtype = tn_dtype_of(tn_add(s, tn_add(s, start, end), step));
    bool floats = tn_dtype_in(dtype, TN_DTYPES_FLOAT);
    tn_dtype wide = !floats ? TN_I64 : dtype == TN_F64 ? TN_F64 : TN_F32;
    for (int i = 0; i < 3; i++)
        bounds[i] = tn_to(s, tn_reshape(s, bounds[i], TN_DIMS()), wide, NULL);

    /* The count is the quotient rounded up, which for integers is the opposite one rounded down. */
    tn_tensor *back = tn_sub(s, bounds[0], bounds[1]);
    back = floats ? tn_floor(s, tn_div(s, back, bounds[2])) : tn_floor_divide(s, back, bounds[2]);
    tn_tensor *steps = compose_unary(s, "arange", tn_to(s, tn_neg(s, back), TN_I64, NULL));
    steps = beside(s, tn_to(s, steps, wide, NULL), back);
    tn_tensor *values = tn_to(s, tn_add(s, tn_mul(s, steps, bounds[2]), bounds[0]), dtype, NULL);
    tn_fail_context(s, "arange");
    return tn_drop_since(s, mark, values);
}
