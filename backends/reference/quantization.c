/* Quantization. Quotients are rounded to the input's dtype first, because which integer is nearest
 * depends on it. */
#include "backends/reference/reals.h"

#include <math.h>

/* Which value of a scale or zero point serves each element. */
typedef struct layout {
    int64_t size, inner; /* of "dim", and of all dimensions after it */
    int64_t block, blocks;
} layout;

static layout layout_of(const tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t dim = tn_job_int(job, "dim"), block = tn_job_int(job, "block_size");
    if (dim < 0) dim += shape->rank;
    if (dim < 0 || dim >= shape->rank) return (layout){1, 1, 0, 1}; /* the parameters are single */
    int64_t size = shape->size[dim];
    return (layout){size, size_between(shape, (int)dim + 1, shape->rank), block,
                    block ? (size - 1) / block + 1 : 1};
}

static int64_t parameter_number(const layout *l, int64_t n) {
    int64_t along_dim = n / l->inner % l->size, outer = n / l->inner / l->size;
    if (l->block == 0) return along_dim;
    return (outer * l->blocks + along_dim / l->block) * l->inner + n % l->inner;
}

static double rounded_to(tn_dtype dtype, double value) {
    if (dtype == TN_F32) return (float)value;
    uint64_t bits;
    tn_convert(&bits, dtype, &value, TN_F64, 1);
    tn_convert(&value, TN_F64, &bits, dtype, 1);
    return value;
}

static double quantized_integer(double quotient, double zero_point, double low, double high) {
    double value = (isnan(quotient) ? 0 : nearbyint(quotient)) + zero_point;
    return value < low ? low : value > high ? high : value;
}

static bool integer_range(tn_dtype dtype, double *low, double *high) {
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED) || dtype == TN_I4 || dtype == TN_I2;
    *low = is_signed ? -ldexp(1, tn_dtype_bits(dtype) - 1) : 0;
    *high = *low + ldexp(1, tn_dtype_bits(dtype)) - 1;
    return is_signed || tn_dtype_in(dtype, TN_DTYPES_UNSIGNED) || dtype == TN_U4 || dtype == TN_U2;
}

/* Whether rounding to nearest even would pass the format's largest value. */
static bool overflows(tn_dtype dtype, double value) {
    switch (dtype) {
    case TN_F8_E4M3FN: return fabs(value) > 448 + 16;
    case TN_F8_E4M3FNUZ: return fabs(value) >= 240 + 8;
    case TN_F8_E5M2:
    case TN_F8_E5M2FNUZ: return fabs(value) >= 57344 + 4096;
    default: return false;
    }
}

static void quantize(const tn_job *job, const double *const *in, double *const *out) {
    layout l = layout_of(job);
    tn_dtype stored = job->outputs[0]->dtype;
    bool one_scale = element_count(job->inputs[1]) == 1;
    bool one_zero = !in[2] || element_count(job->inputs[2]) == 1;
    double low, high;
    bool is_whole = integer_range(stored, &low, &high);
    for (int64_t n = 0, count = element_count(job->inputs[0]); n < count && goes_on(job, n); n++) {
        int64_t p = one_scale && one_zero ? 0 : parameter_number(&l, n);
        double quotient = rounded_to(job->dtype, in[0][n] / in[1][one_scale ? 0 : p]);
        double zero_point = in[2] ? in[2][one_zero ? 0 : p] : 0;
        if (is_whole)
            out[0][n] = quantized_integer(quotient, zero_point, low, high);
        else
            out[0][n] = zero_point == 0 ? quotient : quotient + zero_point;
    }
}

/* Storing saturates, so the other mode writes the codes of what overflowed itself. */
static tn_status run_quantize(tn_job *job) {
    if (tn_job_int(job, "saturate") || tn_dtype_bits(job->outputs[0]->dtype) != 8 ||
        tn_dtype_in(job->outputs[0]->dtype, TN_DTYPES_INTEGER))
        return run_in_reals(job);
    uint64_t mark = tn_mark(job->scope);
    const tn_operand *y = job->outputs[0];
    const double *in[3] = {0};
    for (int i = 0; i < 3; i++)
        if (tn_operand_present(job->inputs[i])) in[i] = read_reals(job, job->inputs[i]);
    double *values = new_reals(job, element_count(y));
    if (values) quantize(job, in, &values);
    for (int64_t n = 0; values && n < element_count(y); n++) {
        bool over = overflows(y->dtype, values[n]);
        store_real(y, n, over ? NAN : values[n]);
        if (over && y->dtype == TN_F8_E5M2) ((uint8_t *)y->data)[n] = values[n] > 0 ? 0x7c : 0xfc;
    }
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

static void dequantize(const tn_job *job, const double *const *in, double *const *out) {
    layout l = layout_of(job);
    bool one_scale = element_count(job->inputs[1]) == 1;
    bool one_zero = !in[2] || element_count(job->inputs[2]) == 1;
    for (int64_t n = 0, count = element_count(job->inputs[0]); n < count && goes_on(job, n); n++) {
        int64_t p = one_scale && one_zero ? 0 : parameter_number(&l, n);
        out[0][n] = (in[0][n] - (in[2] ? in[2][one_zero ? 0 : p] : 0)) * in[1][one_scale ? 0 : p];
    }
}

static void dynamic_quantize(const tn_job *job, const double *const *in, double *const *out) {
    int64_t count = element_count(job->inputs[0]);
    float low = 0, high = 0;
    for (int64_t n = 0; n < count && goes_on(job, n); n++) {
        if (in[0][n] < low || isnan(in[0][n])) low = (float)in[0][n];
        if (in[0][n] > high) high = (float)in[0][n];
    }
    float scale = (high - low) / 255;
    if (scale == 0) scale = 1;
    *out[1] = scale;
    *out[2] = quantized_integer(-low / scale, 0, 0, 255);
    for (int64_t n = 0; n < count && goes_on(job, n); n++)
        out[0][n] = quantized_integer((float)in[0][n] / scale, *out[2], 0, 255);
}

#define ALL_DTYPES (TN_DTYPES_NUMBER | TN_DTYPES_STORAGE)

const tn_kernel *const quantization_kernels[] = {
    KERNEL(.op = "quantize", .dtypes = ALL_DTYPES, .attributes = "dim block_size dtype saturate",
           .flags = ANY_LAYOUT, .data = &(const real_function){quantize}, .run = run_quantize),
    REAL_KERNEL(dequantize, .op = "dequantize", .dtypes = ALL_DTYPES,
                .attributes = "dim block_size"),
    REAL_KERNEL(dynamic_quantize, .op = "dynamic_quantize", .dtypes = TN_DTYPE_BIT(TN_F32)), NULL};
