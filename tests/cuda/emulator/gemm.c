/* The product behind cuBLAS and cuBLASLt. Element (row, column) of a stored matrix lies at
 * row + column * leading. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/emulator.h"

enum { TF32_BITS = 11, FIRST_WITH_TF32_AND_BF16 = 80, WORKSPACE_ALIGNMENT = 256, LANES = 8 };

typedef struct queued_gemm {
    work work;
    gemm g;
    double alpha, beta;
} queued_gemm;

size_t element_bytes(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

double rounded_to(double x, int bits, int lowest) {
    if (x == 0 || !isfinite(x)) return x;
    int last = ilogb(x) - bits + 1 > lowest ? ilogb(x) - bits + 1 : lowest;
    return ldexp(rint(ldexp(x, -last)), last);
}

double load_element(const void *base, cudaDataType type, int64_t at) {
    if (type == CUDA_R_32F) return ((const float *)base)[at];
    if (type == CUDA_R_64F) return ((const double *)base)[at];
    int bits = ((const uint16_t *)base)[at], exponent = bits >> 10 & 31, fraction = bits & 1023;
    float single;
    memcpy(&single, &(uint32_t){(uint32_t)bits << 16}, sizeof single);
    if (type == CUDA_R_16BF) return single;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}

static uint16_t half_bits(cudaDataType type, double x) {
    uint32_t single;
    if (isnan(x)) return 0x7fff;
    memcpy(&single, &(float){(float)rounded_to(x, 8, -133)}, sizeof single);
    if (type == CUDA_R_16BF) return (uint16_t)(single >> 16);
    double size = rounded_to(fabs(x), 11, -24);
    int bits = size > 65504     ? 0x7c00
               : size < 0x1p-14 ? (int)ldexp(size, 24)
                                : (ilogb(size) + 14) * 1024 + (int)ldexp(size, 10 - ilogb(size));
    return (uint16_t)(bits | (signbit(x) ? 0x8000 : 0));
}

void store_element(void *base, cudaDataType type, int64_t at, double x) {
    if (type == CUDA_R_32F)
        ((float *)base)[at] = (float)x;
    else if (type == CUDA_R_64F)
        ((double *)base)[at] = x;
    else
        ((uint16_t *)base)[at] = half_bits(type, x);
}

/* `rows` and `columns` are those of op(x). */
static void *reach_matrix(CUcontext context, const gemm *g, const struct operand *x, int64_t rows,
                          int64_t columns) {
    int64_t last = (g->batch - 1) * x->stride + (x->form ? (rows - 1) * x->leading + columns - 1
                                                         : (columns - 1) * x->leading + rows - 1);
    return reach(context, (uintptr_t)x->address, (size_t)(last + 1) * element_bytes(x->type));
}

/* Copies `count` lines along the depth into the type that is computed in, padded with zeros. */
static void *pack(const gemm *g, bool is_tf32, const void *base, int64_t origin, int64_t count,
                  int64_t line_stride, int64_t depth_stride, int64_t padded) {
    cudaDataType wide = g->a.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
    void *packed = take((size_t)(count * padded) * element_bytes(wide));
    for (int64_t line = 0; line < count; line++)
        for (int64_t l = 0; l < g->k; l++) {
            double x =
                load_element(base, g->a.type, origin + line * line_stride + l * depth_stride);
            store_element(packed, wide, line * padded + l,
                          is_tf32 ? rounded_to(x, TF32_BITS, -136) : x);
        }
    return packed;
}

#define DOT(type)                                                                                  \
    static type dot_##type(const type *x, const type *y, int64_t count) {                          \
        type sums[LANES] = {0}, sum = 0;                                                           \
        for (int64_t l = 0; l < count; l += LANES)                                                 \
            for (int i = 0; i < LANES; i++) sums[i] += x[l + i] * y[l + i];                        \
        for (int i = 0; i < LANES; i++) sum += sums[i];                                            \
        return sum;                                                                                \
    }
DOT(float)
DOT(double)

/* ReLU is documented as max(x, 0), which may lose a NaN. */
static CUresult run_gemm(CUcontext context, work *self) {
    const queued_gemm *q = (queued_gemm *)self;
    const gemm *g = &q->g;
    cudaDataType type = g->a.type;
    const void *a = reach_matrix(context, g, &g->a, g->m, g->k);
    const void *b = reach_matrix(context, g, &g->b, g->k, g->n);
    const void *c = reach_matrix(context, g, &g->c, g->m, g->n);
    void *d = reach_matrix(context, g, &g->d, g->m, g->n);
    const void *bias = reach(context, (uintptr_t)g->bias, (size_t)g->m * element_bytes(type));
    REQUIRE(a && b && c && d && (bias || !g->bias) &&
                (!g->workspace || reach(context, (uintptr_t)g->workspace, 0)),
            CUDA_ERROR_ILLEGAL_ADDRESS, "a product goes outside live memory of its context");
    const CUdeviceptr handed[] = {(uintptr_t)g->a.address, (uintptr_t)g->b.address,
                                  (uintptr_t)g->c.address, (uintptr_t)g->d.address};
    count_work("cublas", 0, bytes_handed(handed, 4));
    if (only_counts()) return CUDA_SUCCESS;

    bool is_tf32 = g->compute == CUBLAS_COMPUTE_32F_FAST_TF32 &&
                   context->capability >= FIRST_WITH_TF32_AND_BF16;
    int64_t depth = (g->k + LANES - 1) / LANES * LANES;
    for (int64_t item = 0; item < g->batch; item++) {
        void *rows = pack(g, is_tf32, a, item * g->a.stride, g->m, g->a.form ? g->a.leading : 1,
                          g->a.form ? 1 : g->a.leading, depth);
        void *columns = pack(g, is_tf32, b, item * g->b.stride, g->n, g->b.form ? 1 : g->b.leading,
                             g->b.form ? g->b.leading : 1, depth);
        for (int64_t i = 0; i < g->m; i++)
            for (int64_t j = 0; j < g->n; j++) {
                double x = type == CUDA_R_64F ? dot_double((double *)rows + i * depth,
                                                           (double *)columns + j * depth, depth)
                                              : dot_float((float *)rows + i * depth,
                                                          (float *)columns + j * depth, depth);
                x *= q->alpha;
                if (q->beta != 0)
                    x += q->beta * load_element(c, type, item * g->c.stride + i + j * g->c.leading);
                if (bias) x += load_element(bias, type, i);
                store_element(d, type, item * g->d.stride + i + j * g->d.leading,
                              g->has_relu ? fmax(x, 0) : x);
            }
        free(rows);
        free(columns);
    }
    return CUDA_SUCCESS;
}

static cublasStatus_t check_operand(const gemm *g, const struct operand *x, char name, int64_t rows,
                                    int64_t columns) {
    REQUIRE(x->form == CUBLAS_OP_N || x->form == CUBLAS_OP_T, CUBLAS_STATUS_INVALID_VALUE,
            "the form of %c is %d", name, x->form);
    REQUIRE(x->leading >= (x->form ? columns : rows), CUBLAS_STATUS_INVALID_VALUE,
            "the leading dimension of %c is less than its stored rows", name);
    REQUIRE(x->type == g->a.type, CUBLAS_STATUS_NOT_SUPPORTED, "mixed types are not emulated");
    REQUIRE((uintptr_t)x->address % element_bytes(x->type) == 0, CUBLAS_STATUS_INVALID_VALUE,
            "%c is misaligned", name);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t check_gemm(CUcontext context, const gemm *g) {
    cudaDataType type = g->a.type;
    REQUIRE(g->m > 0 && g->n > 0 && g->k > 0 && g->batch > 0, CUBLAS_STATUS_INVALID_VALUE,
            "a size is negative, or 0, which is not emulated");
    TRY(check_operand(g, &g->a, 'A', g->m, g->k));
    TRY(check_operand(g, &g->b, 'B', g->k, g->n));
    TRY(check_operand(g, &g->c, 'C', g->m, g->n));
    TRY(check_operand(g, &g->d, 'D', g->m, g->n));
    REQUIRE(g->batch == 1 || g->d.stride >= (g->n - 1) * g->d.leading + g->m,
            CUBLAS_STATUS_INVALID_VALUE, "the results of a batch overlap");
    REQUIRE(g->compute == CUBLAS_COMPUTE_32F
                ? type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF
            : g->compute == CUBLAS_COMPUTE_64F
                ? type == CUDA_R_64F
                : g->compute == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F,
            CUBLAS_STATUS_NOT_SUPPORTED, "the compute type does not go with the data's");
    REQUIRE(type != CUDA_R_16BF || context->capability >= FIRST_WITH_TF32_AND_BF16,
            CUBLAS_STATUS_ARCH_MISMATCH, "bf16 needs compute capability 8.0");
    REQUIRE((uintptr_t)g->workspace % WORKSPACE_ALIGNMENT == 0, CUBLAS_STATUS_INVALID_VALUE,
            "the workspace is misaligned");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t queue_gemm(CUcontext context, CUstream stream, const gemm *g) {
    TRY(check_gemm(context, g));
    cudaDataType scale = g->compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
    queued_gemm *q = take(sizeof *q);
    *q = (queued_gemm){
        {.run = run_gemm}, *g, load_element(g->alpha, scale, 0), load_element(g->beta, scale, 0)};
    counts.products++;
    counts.fused_products += g->bias || g->has_relu;
    return enqueue(stream, &q->work) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t check_handle(const void *handle, const char *kind) {
    CUcontext context;
    if (current_context(&context)) return CUBLAS_STATUS_EXECUTION_FAILED;
    REQUIRE(object_is(handle, kind) && ((const object *)handle)->context == context,
            CUBLAS_STATUS_NOT_INITIALIZED, "the handle is not of the current context");
    return CUBLAS_STATUS_SUCCESS;
}
