/* What the GPU backends run themselves. Everything else is decomposed into these. */
#include <string.h>

#include "backends/gpu/operators.h"

bool accepts_dtypes(const tn_job *job) {
    bool needs_f64 = false;
    for (int i = 0; i < job->input_count; i++) needs_f64 |= job->inputs[i]->dtype == TN_F64;
    for (int i = 0; i < job->output_count; i++) needs_f64 |= job->outputs[i]->dtype == TN_F64;
    return !needs_f64 || gpu_traits_of(job->device)->has_f64;
}

#define FLOATS TN_DTYPES_FLOAT
#define NUMBERS TN_DTYPES_NUMBER
#define INTEGERS TN_DTYPES_INTEGER
#define ALL TN_DTYPES_COMPUTE
#define BITS (INTEGERS | TN_DTYPE_BIT(TN_BOOL))
#define SUMMED (FLOATS | TN_DTYPE_BIT(TN_I64))
#define MOVED (ALL | TN_DTYPE_BIT(TN_F8_E5M2))

#define KERNEL(name, set, names, kind, ...)                                                        \
    &(const tn_kernel) {                                                                           \
        .size = sizeof(tn_kernel), .op = (name), .dtypes = (set), .attributes = (names),           \
        .data = &(const int){kind}, .accepts = accepts_dtypes, __VA_ARGS__                         \
    }
#define STRIDED(...) KERNEL(__VA_ARGS__, .flags = TN_KERNEL_STRIDED)
#define MAP(name, set, op) STRIDED(name, set, "", op, .run = run_elementwise)
#define REDUCTION(name, set, op)                                                                   \
    STRIDED(name, set, "dims keepdim", op, .reshape = reshape_reduction, .run = run_reduction)
#define WINDOW "kernel stride dilation ceil_mode"

const tn_kernel *const gpu_kernels[] = {
    MAP("add", ALL, OP_ADD),
    MAP("sub", NUMBERS, OP_SUB),
    MAP("mul", ALL, OP_MUL),
    MAP("div", FLOATS, OP_DIV),
    MAP("trunc_divide", INTEGERS, OP_TRUNC_DIVIDE),
    MAP("floor_divide", NUMBERS, OP_FLOOR_DIVIDE),
    MAP("fmod", NUMBERS, OP_FMOD),
    MAP("remainder", NUMBERS, OP_REMAINDER),
    MAP("pow", NUMBERS, OP_POW),
    MAP("maximum", ALL, OP_MAXIMUM),
    MAP("minimum", ALL, OP_MINIMUM),
    MAP("clamp", ALL, FORMULA_CLAMP),
    MAP("where", ALL, OP_CHOOSE),
    MAP("neg", NUMBERS, OP_NEG),
    MAP("abs", NUMBERS, OP_ABS),
    MAP("sign", ALL, OP_SIGN),
    MAP("eq", ALL, OP_EQ),
    MAP("ne", ALL, OP_NE),
    MAP("lt", ALL, OP_LT),
    MAP("le", ALL, OP_LE),
    MAP("gt", ALL, OP_GT),
    MAP("ge", ALL, OP_GE),
    MAP("isnan", ALL, FORMULA_ISNAN),
    MAP("isinf", FLOATS, OP_ISINF),
    MAP("bitwise_and", BITS, OP_AND),
    MAP("bitwise_or", BITS, OP_OR),
    MAP("bitwise_xor", BITS, OP_XOR),
    MAP("bitwise_not", BITS, FORMULA_NOT),
    MAP("bitwise_left_shift", INTEGERS, OP_SHIFT_LEFT),
    MAP("bitwise_right_shift", INTEGERS, OP_SHIFT_RIGHT),
    MAP("floor", FLOATS, OP_FLOOR),
    MAP("ceil", FLOATS, OP_CEIL),
    MAP("trunc", FLOATS, OP_TRUNC),
    MAP("round", FLOATS, OP_ROUND),
    MAP("reciprocal", FLOATS, OP_RECIPROCAL),
    MAP("sqrt", FLOATS, OP_SQRT),
    MAP("rsqrt", FLOATS, OP_RSQRT),
    MAP("exp", FLOATS, OP_EXP),
    MAP("expm1", FLOATS, OP_EXPM1),
    MAP("log", FLOATS, OP_LOG),
    MAP("log1p", FLOATS, OP_LOG1P),
    MAP("erf", FLOATS, OP_ERF),
    MAP("tanh", FLOATS, OP_TANH),
    MAP("sin", FLOATS, OP_SIN),
    MAP("cos", FLOATS, OP_COS),
    MAP("atan2", FLOATS, OP_ATAN2),
    MAP("relu", NUMBERS, OP_RELU),
    MAP("sigmoid", FLOATS, OP_SIGMOID),
    MAP("silu", FLOATS, OP_SILU),
    MAP("hardsigmoid", FLOATS, OP_HARDSIGMOID),
    MAP("hardswish", FLOATS, OP_HARDSWISH),
    STRIDED("gelu", FLOATS, "approximate", OP_GELU, .run = run_elementwise),
    STRIDED("leaky_relu", FLOATS, "negative_slope", OP_LEAKY_RELU, .run = run_elementwise),
    STRIDED("batch_norm", FLOATS, "eps", PLAIN, .run = run_batch_norm),

    STRIDED("copy", ALL | TN_DTYPES_STORAGE, "dtype", PLAIN, .run = run_copy),
    STRIDED("cat", MOVED, "dim", PLAIN, .run = run_cat),
    STRIDED("index_select", MOVED, "dim wrap", PLAIN, .run = run_index_select),
    STRIDED("gather", ALL, "dim wrap", PLAIN, .run = run_gather),
    STRIDED("scatter", ALL, "dim wrap reduce", PLAIN, .run = run_scatter),

    REDUCTION("sum", SUMMED, OP_ADD),
    REDUCTION("prod", SUMMED, OP_MUL),
    REDUCTION("mean", FLOATS, REDUCE_MEAN),
    REDUCTION("amax", ALL, OP_MAXIMUM),
    REDUCTION("amin", ALL, OP_MINIMUM),
    STRIDED("argmax", ALL, "dim keepdim last", OP_MAXIMUM, .run = run_find_extreme),
    STRIDED("argmin", ALL, "dim keepdim last", OP_MINIMUM, .run = run_find_extreme),
    STRIDED("cumsum", SUMMED, "dim", OP_ADD, .reshape = reshape_scan, .run = run_scan),
    STRIDED("cumprod", SUMMED, "dim", OP_MUL, .reshape = reshape_scan, .run = run_scan),
    KERNEL("softmax", FLOATS, "dim", PLAIN, .run = run_softmax),
    KERNEL("log_softmax", FLOATS, "dim", LOGARITHMIC, .run = run_softmax),
    KERNEL("layer_norm", FLOATS, "dims eps", CENTRED, .run = run_normalization),
    KERNEL("rms_norm", FLOATS, "dims eps", PLAIN, .run = run_normalization),
    KERNEL("sort", ALL, "dim descending", PLAIN, .reshape = reshape_sort, .run = run_sort),
    KERNEL("topk", ALL, "dim largest sorted", TOP_ONLY, .reshape = reshape_sort, .run = run_sort),

    STRIDED("matmul", NUMBERS, "", PLAIN, .reshape = reshape_product, .run = run_product),
    STRIDED("linear", NUMBERS, "", TRANSPOSED, .reshape = reshape_product, .run = run_product),
    KERNEL("convolution", FLOATS, "stride dilation groups", PLAIN, .reshape = reshape_convolution,
           .run = run_convolution),
    KERNEL("max_pool", NUMBERS, WINDOW, PLAIN, .run = run_pooling),
    KERNEL("max_pool_with_indices", NUMBERS, WINDOW, PLAIN, .run = run_pooling),
    KERNEL("avg_pool", FLOATS, WINDOW " count_include_pad", AVERAGED, .run = run_pooling),
    STRIDED("scaled_dot_product_attention", FLOATS & ~TN_DTYPE_BIT(TN_F64), "scale is_causal",
            PLAIN, .reshape = reshape_attention, .run = run_attention),
    STRIDED("masked_scaled_dot_product_attention", FLOATS & ~TN_DTYPE_BIT(TN_F64),
            "scale nan_to_zero", PLAIN, .reshape = reshape_attention, .run = run_attention),

    KERNEL("arange", TN_DTYPE_BIT(TN_I64), "", GENERATE_COUNTING, .run = run_generate),
    KERNEL("rand", FLOATS, "dtype", GENERATE_UNIFORM, .run = run_generate),
    KERNEL("randn", FLOATS, "dtype", GENERATE_NORMAL, .run = run_generate),
    KERNEL("randint", ALL, "low high dtype", GENERATE_INTEGERS, .run = run_generate),
    NULL,
};

const tn_kernel *kernel_named(const char *op) {
    const tn_kernel *const *next = gpu_kernels;
    while (*next && strcmp((*next)->op, op) != 0) next++;
    return *next;
}
