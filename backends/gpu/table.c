/* What the GPU backends run themselves. Everything else is decomposed into these. */
#include <string.h>

#include "backends/gpu/batch_norm.h"
#include "backends/gpu/block_matrix.h"
#include "backends/gpu/convolution.h"
#include "backends/gpu/map.h"
#include "backends/gpu/paged.h"
#include "backends/gpu/recurrent.h"
#include "backends/gpu/sampling.h"
#include "backends/gpu/window.h"

#include "backends/gpu/kernels/factor_arguments.h"
#include "backends/gpu/kernels/move_arguments.h"
#include "backends/gpu/kernels/signal_arguments.h"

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
#define ELEMENTWISE(...)                                                                           \
    KERNEL(__VA_ARGS__, .flags = TN_KERNEL_STRIDED | TN_KERNEL_CASTS | TN_KERNEL_HOST_SCALARS)
#define MAP_WITH(name, set, names, function)                                                       \
    ELEMENTWISE(name, set, names, TN_ELEMENTWISE_##function, .run = run_elementwise)
#define MAP(name, set, function) MAP_WITH(name, set, "", function)
#define RANDOM(...) KERNEL(__VA_ARGS__, .flags = TN_KERNEL_REPLAYS_KEY, .run = run_generate)
#define STAGES(function) .reshape = reshape_##function, .run = run_##function
#define CASTING(...) KERNEL(__VA_ARGS__, .flags = TN_KERNEL_STRIDED | TN_KERNEL_CASTS)
#define REDUCTION(name, set, kind) STRIDED(name, set, "dims keepdim", kind, STAGES(reduce))
#define MATRICES(name, names, method) STRIDED(name, FLOATS, names, FACTOR_##method, STAGES(factor))
#define SELECTIVE(name, set, names, kind, test, ...)                                               \
    &(const tn_kernel) {                                                                           \
        sizeof(tn_kernel), name, set, names, TN_KERNEL_STRIDED, &(const int){kind},                \
            .accepts = (test), __VA_ARGS__                                                         \
    }

const tn_kernel *const gpu_kernels[] = {
    MAP("add", ALL, ADD),
    MAP("sub", NUMBERS, SUB),
    MAP("mul", ALL, MUL),
    MAP("div", FLOATS, DIV),
    MAP("trunc_divide", INTEGERS, TRUNC_DIVIDE),
    MAP("floor_divide", NUMBERS, FLOOR_DIVIDE),
    MAP("fmod", NUMBERS, FMOD),
    MAP("remainder", NUMBERS, REMAINDER),
    MAP("pow", NUMBERS, POW),
    MAP("maximum", ALL, MAXIMUM),
    MAP("minimum", ALL, MINIMUM),
    MAP("clamp", ALL, BOUND),
    MAP("where", ALL, WHERE),
    MAP("neg", NUMBERS, NEG),
    MAP("abs", NUMBERS, ABS),
    MAP("sign", ALL, SIGN),
    MAP("eq", ALL, EQ),
    MAP("ne", ALL, NE),
    MAP("lt", ALL, LT),
    MAP("le", ALL, LE),
    MAP("gt", ALL, GT),
    MAP("ge", ALL, GE),
    MAP("isnan", ALL, ISNAN),
    MAP("isinf", ALL, ISINF),
    MAP("bitwise_and", BITS, BITWISE_AND),
    MAP("bitwise_or", BITS, BITWISE_OR),
    MAP("bitwise_xor", BITS, BITWISE_XOR),
    MAP("bitwise_not", BITS, BITWISE_NOT),
    MAP("bitwise_left_shift", INTEGERS, BITWISE_LEFT_SHIFT),
    MAP("bitwise_right_shift", INTEGERS, BITWISE_RIGHT_SHIFT),
    MAP("floor", FLOATS, FLOOR),
    MAP("ceil", FLOATS, CEIL),
    MAP("trunc", FLOATS, TRUNC),
    MAP("round", FLOATS, ROUND),
    MAP("reciprocal", FLOATS, RECIPROCAL),
    MAP("sqrt", FLOATS, SQRT),
    MAP("rsqrt", FLOATS, RSQRT),
    MAP("exp", FLOATS, EXP),
    MAP("expm1", FLOATS, EXPM1),
    MAP("log", FLOATS, LOG),
    MAP("log1p", FLOATS, LOG1P),
    MAP("log2", FLOATS, LOG2),
    MAP("log10", FLOATS, LOG10),
    MAP("erf", FLOATS, ERF),
    MAP("tanh", FLOATS, TANH),
    MAP("sin", FLOATS, SIN),
    MAP("cos", FLOATS, COS),
    MAP("tan", FLOATS, TAN),
    MAP("asin", FLOATS, ASIN),
    MAP("acos", FLOATS, ACOS),
    MAP("atan", FLOATS, ATAN),
    MAP("sinh", FLOATS, SINH),
    MAP("cosh", FLOATS, COSH),
    MAP("asinh", FLOATS, ASINH),
    MAP("acosh", FLOATS, ACOSH),
    MAP("atanh", FLOATS, ATANH),
    MAP("atan2", FLOATS, ATAN2),
    MAP("relu", NUMBERS, RELU),
    MAP("relu_backward", FLOATS, RELU_BACKWARD),
    MAP("mish", FLOATS, MISH),
    MAP("sigmoid", FLOATS, SIGMOID),
    MAP("silu", FLOATS, SILU),
    MAP("hardsigmoid", FLOATS, HARDSIGMOID),
    MAP("hardswish", FLOATS, HARDSWISH),
    MAP_WITH("gelu", FLOATS, "approximate", GELU),
    MAP_WITH("leaky_relu", FLOATS, "negative_slope", LEAKY_RELU),
    MAP_WITH("softplus", FLOATS, "beta threshold", SOFTPLUS),
    ELEMENTWISE("elu", FLOATS, "alpha scale input_scale", PLAIN, .run = run_elu),
    STRIDED("binary_cross_entropy", FLOATS, "", PLAIN, .run = run_binary_cross_entropy),
    ELEMENTWISE("adam_step", TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),
                "beta1 beta2 eps weight_decay", PLAIN, .run = run_adam_step),
    STRIDED("batch_norm", FLOATS, "eps", PLAIN, .reshape = reshape_like_input,
            .run = run_batch_norm),
    &(const tn_kernel){sizeof(tn_kernel), "power_sum", FLOATS, "p", .run = run_power_sum,
                       .accepts = accepts_power_sum, .reshape = reshape_power_sum},
    SELECTIVE("quantize", NUMBERS, "dim dtype saturate", TN_ELEMENTWISE_QUANTIZE,
              accepts_quantization, .run = run_quantize),
    SELECTIVE("dequantize", NUMBERS, "dim", TN_ELEMENTWISE_DEQUANTIZE, accepts_quantization,
              .run = run_dequantize),
    STRIDED("complex_mul", FLOATS, "", PLAIN, .run = run_complex_mul),
    SELECTIVE("cross", NUMBERS, "dim", PLAIN, accepts_cross, .run = run_cross),

    STRIDED("copy", ALL | TN_DTYPES_STORAGE, "dtype", PLAIN, .run = run_copy),
    STRIDED("cat", MOVED, "dim", PLAIN, STAGES(cat)),
    STRIDED("pad", ALL, "mode", PLAIN, STAGES(pad)),
    STRIDED("flip", ALL, "dims", PLAIN, STAGES(flip)),
    STRIDED("tril", ALL, "", PAD_LOWER, STAGES(triangle)),
    STRIDED("triu", ALL, "", PAD_UPPER, STAGES(triangle)),
    STRIDED("index_select", MOVED, "dim wrap", PLAIN, .run = run_index_select),
    STRIDED("gather", ALL, "dim wrap", PLAIN, .run = run_gather),
    STRIDED("scatter", ALL, "dim wrap reduce", PLAIN, STAGES(scatter)),
    SELECTIVE("index", ALL, "dims place wrap", PLAIN, accepts_indices, .run = run_gather),
    SELECTIVE("index_put", ALL, "dims place wrap accumulate", PLAIN, accepts_indices,
              STAGES(index_put)),

    STRIDED("sort", ALL, "dim descending", PLAIN, STAGES(sort)),
    STRIDED("topk", ALL, "dim largest sorted", PLAIN, STAGES(topk)),
    STRIDED("kthvalue", ALL, "dim keepdim k", PLAIN, STAGES(order_statistic)),
    STRIDED("median", ALL, "dim keepdim skip_nan whole", PLAIN, STAGES(order_statistic)),
    STRIDED("unique", ALL, "dim sorted", PLAIN, STAGES(unique)),
    KERNEL("searchsorted", ALL, "right", PLAIN, STAGES(searchsorted)),
    KERNEL("nonzero", ALL, "", PLAIN, STAGES(nonzero)),
    KERNEL("repeat_interleave", TN_DTYPE_BIT(TN_I64), "", PLAIN, STAGES(repeat_interleave)),
    KERNEL("nms", FLOATS, "", PLAIN, STAGES(nms)),
    KERNEL("histc", FLOATS, "bins min max", PLAIN, STAGES(histc)),
    KERNEL("bincount", INTEGERS, "minlength", PLAIN, STAGES(bincount)),

    MATRICES("solve", "", SOLVE),
    MATRICES("inv", "", SOLVE),
    MATRICES("solve_triangular", "upper unitriangular", SOLVE_TRIANGULAR),
    MATRICES("det", "", DET),
    MATRICES("slogdet", "", SLOGDET),
    MATRICES("cholesky", "upper", CHOLESKY),
    MATRICES("qr", "mode", QR),
    MATRICES("eigh", "upper vectors", EIGH),
    MATRICES("svd", "mode", SVD),
    STRIDED("cdist", FLOATS, "p", PLAIN, .run = run_cdist),
    STRIDED("fft", FLOATS, "inverse", SIGNAL_COMPLEX, STAGES(fft)),
    STRIDED("rfft", FLOATS, "", SIGNAL_REAL, STAGES(fft)),
    STRIDED("irfft", FLOATS, "odd", SIGNAL_HALF_SPECTRUM, STAGES(fft)),
    STRIDED("stft", FLOATS, "hop", SIGNAL_REAL, STAGES(fft)),

    CASTING("sum", SUMMED, "dims keepdim", REDUCE_SUM, STAGES(reduce)),
    CASTING("prod", SUMMED, "dims keepdim", REDUCE_PROD, STAGES(reduce)),
    REDUCTION("mean", FLOATS, REDUCE_MEAN),
    REDUCTION("amax", ALL, REDUCE_AMAX),
    REDUCTION("amin", ALL, REDUCE_AMIN),
    REDUCTION("nansum", FLOATS, REDUCE_NANSUM),
    REDUCTION("nanmean", FLOATS, REDUCE_NANMEAN),
    REDUCTION("logsumexp", FLOATS, REDUCE_LOGSUMEXP),
    STRIDED("var", FLOATS, "dims keepdim correction", REDUCE_VAR, STAGES(reduce)),
    SELECTIVE("vector_norm", FLOATS, "dims keepdim ord", REDUCE_NORM, accepts_norm, STAGES(reduce)),
    STRIDED("argmax", ALL, "dim keepdim last", REDUCE_AMAX, STAGES(find_extreme)),
    STRIDED("argmin", ALL, "dim keepdim last", REDUCE_AMIN, STAGES(find_extreme)),
    CASTING("cumsum", SUMMED, "dim", REDUCE_SUM, STAGES(scan)),
    CASTING("cumprod", SUMMED, "dim", REDUCE_PROD, STAGES(scan)),
    STRIDED("cummax", ALL, "dim", REDUCE_AMAX, STAGES(scan)),
    STRIDED("cummin", ALL, "dim", REDUCE_AMIN, STAGES(scan)),
    STRIDED("group_norm", FLOATS, "groups eps", PLAIN, STAGES(group_norm)),
    STRIDED("group_norm_backward", TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64), "groups eps", PLAIN,
            STAGES(group_norm_backward)),

    KERNEL("softmax", FLOATS, "dim", PLAIN, .reshape = reshape_softmax, .run = run_softmax),
    KERNEL("log_softmax", FLOATS, "dim", LOGARITHMIC, .reshape = reshape_softmax,
           .run = run_softmax),
    KERNEL("softmax_backward", FLOATS & ~TN_DTYPE_BIT(TN_F64), "dim log", PLAIN,
           .reshape = reshape_softmax, .run = run_softmax),
    KERNEL("layer_norm", FLOATS, "dims eps", CENTRED, .reshape = reshape_normalization,
           .run = run_normalization),
    KERNEL("rms_norm", FLOATS, "dims eps", PLAIN, .reshape = reshape_normalization,
           .run = run_normalization),
    KERNEL("layer_norm_backward", TN_DTYPE_BIT(TN_F32), "dims eps centred", PLAIN,
           .reshape = reshape_norm_gradient, .run = run_norm_gradient),

    STRIDED("matmul", NUMBERS, "", PLAIN, .reshape = reshape_gemm, .run = run_gemm),
    STRIDED("linear", NUMBERS, "", TRANSPOSED, .reshape = reshape_gemm, .run = run_gemm),
    &convolution_kernel,
    &conv_transpose_kernel,
    &convolution_backward_input_kernel,
    &convolution_backward_weight_kernel,
    &overlap_add_kernel,
    &max_pool_kernel,
    &max_pool_with_indices_kernel,
    &avg_pool_kernel,
    &max_pool_backward_kernel,
    &avg_pool_backward_kernel,
    &batch_norm_training_kernel,
    &batch_norm_backward_kernel,
    &interpolate_kernel,
    &interpolate_backward_kernel,
    &resample_kernel,
    &grid_sample_kernel,
    &grid_sample_backward_kernel,
    &roi_align_kernel,
    &roi_pool_kernel,
    &roi_backward_kernel,
    &recurrent_kernel,
    &recurrent_steps_kernel,
    &recurrent_steps_backward_kernel,
    STRIDED("scaled_dot_product_attention", FLOATS & ~TN_DTYPE_BIT(TN_F64), "scale is_causal",
            PLAIN, .reshape = reshape_attention, .run = run_attention),
    STRIDED("masked_scaled_dot_product_attention", FLOATS & ~TN_DTYPE_BIT(TN_F64),
            "scale nan_to_zero is_causal hidden_to_zero", PLAIN, .reshape = reshape_attention,
            .run = run_attention),
    &(const tn_kernel){sizeof(tn_kernel), "attention_backward", FLOATS & ~TN_DTYPE_BIT(TN_F64),
                       "scale is_causal", TN_KERNEL_STRIDED, .run = run_attention_backward,
                       .accepts = accepts_attention_backward,
                       .reshape = reshape_attention_backward},

    STRIDED("rotary_embedding", FLOATS, "interleaved", PLAIN, .reshape = reshape_rotary,
            .run = run_rotary),
    &(const tn_kernel){sizeof(tn_kernel), "write_pages", FLOATS, "transposed",
                       .run = run_write_pages, .accepts = accepts_pages,
                       .reshape = reshape_write_pages},
    &(const tn_kernel){sizeof(tn_kernel), "paged_attention", FLOATS, "scale window",
                       .run = run_paged_attention, .accepts = accepts_pages,
                       .reshape = reshape_paged_attention},
    &(const tn_kernel){sizeof(tn_kernel), "quantized_linear", FLOATS & ~TN_DTYPE_BIT(TN_F64),
                       "format block_size round_to", .run = run_block_linear,
                       .accepts = accepts_blocks, .reshape = reshape_block_linear},
    &(const tn_kernel){sizeof(tn_kernel), "quantized_embedding", FLOATS, "format block_size",
                       .run = run_block_lookup, .accepts = accepts_blocks,
                       .reshape = reshape_block_lookup},

    KERNEL("arange", TN_DTYPE_BIT(TN_I64), "", GENERATE_COUNTING, .run = run_generate),
    RANDOM("rand", FLOATS, "dtype", GENERATE_UNIFORM),
    RANDOM("randn", FLOATS, "dtype", GENERATE_NORMAL),
    RANDOM("randint", ALL, "low high dtype", GENERATE_INTEGERS),
    NULL,
};

const tn_kernel *kernel_named(const char *op) {
    const tn_kernel *const *next = gpu_kernels;
    while (*next && strcmp((*next)->op, op) != 0) next++;
    return *next;
}
