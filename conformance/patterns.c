/* Graphs that backends like to claim, with near misses that they must not mistake for them, and
 * calls of the sizes that real models have.
 *
 * %2 is the result of step 2, $0 the first argument again, and ~ marks an argument that, like the
 * first, is never a constant. */
#include "conformance/suite.h"

#define CONVOLUTION "convolution [1,5,6,N] [18,5,3,3]:-0.5..0.5 [18] {1,1,1,1}"
#define DEPTHWISE "convolution [2,18,5,N] [18,1,3,3] [18] {1,1,1,1} groups=18"
#define LINEAR "linear [2,N,24] [19,24]:-0.5..0.5 [19]"
#define MATMUL "matmul [2,N,24] [24,19]:-0.5..0.5"
#define SCORES "transpose ~[2,3,N,8] dim0=2 dim1=3 | matmul ~[2,3,N,8] %0"

const named_text fusion_patterns[] = {
    {"elementwise", "add [3,N] ~[3,N] | relu %0;"
                    "mul [3,N] [N] | add %0 [3,1] | tanh %1;"
                    "sigmoid [3,N] | mul $0 %0;"
                    "sub [3,N] ~[3,N] | sub $1 %0 | mul %0 %1;"
                    "add [N] ~[N] | mul %0 ~[4,N] | relu %1"},
    {"detour", "add [3,N] ~[3,N] | softmax %0 dim=1 | mul %0 %1 | relu %2;"
               "relu [4,N] | transpose %0 dim0=0 dim1=1 | matmul %0 %1 | add %2 [4]"},
    {"convolution_activation",
     CONVOLUTION " | relu %0;" CONVOLUTION " | clamp %0 (0) (1.5);" CONVOLUTION
                 " | sigmoid %0 | mul %0 %1;" CONVOLUTION " | hardswish %0;" CONVOLUTION
                 " | leaky_relu %0 negative_slope=0.25;" DEPTHWISE " | clamp %0 - (1)"},
    {"convolution_residual", CONVOLUTION
     " | add %0 ~[1,18,6,N] | relu %1;" CONVOLUTION " | relu %0 | add ~[1,18,6,N] %1;" CONVOLUTION
     " | add %0 ~[3,18,6,N];" CONVOLUTION " | add %0 [18,1,1];" CONVOLUTION
     " | add %0 [N];" CONVOLUTION " | add %0 %0;" DEPTHWISE " | add %0 $0 | relu %1"},
    {"convolution_norm", CONVOLUTION " | batch_norm %0 [18] [18]:0.5..2 [18] [18] | relu %1"},
    {"quantized_weights",
     "@f32 relu [1,12,3,N] | dequantize i8[3,12,2,1]:-127..127 f32[3]:0.001..0.002 dim=0"
     " | convolution %0 %1 [3];"
     "@f32 relu [1,12,N,6] | dequantize i8[3,12,1,5]:-127..127 f32(0.002) | convolution %0 %1"},
    {"convolution_chain",
     CONVOLUTION " | relu %0 | max_pool %1 {1,1,1,1} kernel=3,3 stride=2,2"
                 " | convolution %2 [7,18,1,1]:-0.5..0.5 | mean %3 dims=2,3;" DEPTHWISE
                 " | relu %0 | convolution %1 [18,18,1,1]:-0.5..0.5 [18] | add %2 $0"},
    {"linear_activation",
     LINEAR " | relu %0;" LINEAR " | gelu %0;" LINEAR " | gelu %0 approximate=1;" LINEAR
            " | silu %0;" LINEAR " | tanh %0"},
    {"matmul_bias", MATMUL " | add %0 [19] | relu %1;" MATMUL " | add [19] %0 | gelu %1;" MATMUL
                           " | add %0 [N,1];" MATMUL " | sub [19] %0;" MATMUL
                           " | mul %0 (0.5) | add %1 [19];" MATMUL " | add %0 [3,1,1,19]"},
    {"linear_residual", LINEAR " | add %0 ~[2,N,19] | layer_norm %1 [19] [19];" LINEAR
                               " | relu %0 | linear %1 [24,19]:-0.5..0.5 | add %2 $0;"
                               "add [N,40] ~[N,40] | layer_norm %0 [40] [40]"},
    {"spelled_out",
     "mean [N,40] dims=-1 keepdim=1 | sub $0 %0 | pow %1 (2)"
     " | mean %2 dims=-1 keepdim=1 | add %3 (0.001) | sqrt %4 | div %1 %5"
     " | mul %6 [40] | add %7 [40];"
     "div [3,N] (1.4142135623730951) | erf %0 | add %1 (1) | mul $0 %2 | mul %3 (0.5)"},
    {"attention",
     SCORES " | mul %1 (0.25) | add %2 ~[2,1,1,N] | softmax %3 dim=-1"
            " | matmul %4 ~[2,3,N,8];" SCORES " | softmax %1 dim=2 | matmul %2 ~[2,3,N,8]"},
    {NULL, NULL},
};

#define EIGHT_TIMES(text) text text text text text text text text

/* Deep, tall and wide enough to cross the blocks of a tuned kernel, and to overflow a short list or
 * a narrow index. */
const named_text model_cases[] = {
    {"matmul", "@f32,f64 [67,531] [531,83]; @f32 [1,1100] [1100,270]; @f32 [6,49,32] [6,32,49]"},
    {"linear", "@f32 [2,131,40] [210,40] [210]; @f32 [5,1540] [130,1540] [130]"},
    {"convolution", "@f32,f64 [1,24,15,15] [40,24,3,3] [40] {1,1,1,1};"
                    "@f32 [1,3,45,45] [20,3,7,7] - {3,3,3,3} stride=2,2;"
                    "@f32 [2,130,7,7] [70,130,1,1] [70];"
                    "@f32 [1,3,40,41] [4,3,3,3] - {12,36,12,36} dilation=12,36;"
                    "@f32 [1,3,34,50] [5,3,16,17] - - stride=16,17;"
                    "@f32 [1,72,28,28] [72,1,3,3] [72] {1,1,1,1} groups=72"},
    {"max_pool", "@f32 [1,40,56,56] {1,1,1,1} kernel=3,3 stride=2,2"},
    {"softmax", "@f32 [6,128,130] dim=-1"},
    {"layer_norm", "@f32 [130,384] [384] [384]"},
    {"cat", "@f32 " EIGHT_TIMES(EIGHT_TIMES("[2,1] ")) "[2,3] [2,2] [2,1] dim=1"},
    {"index_select",
     "@f32 [70001,2] i64[50]:0..70000 dim=0; @f32 [2,70001] i64[50]:65536..70000 dim=1"},
    {"gather",
     "@f32 [2,70001] i64[2,50]:60000..70000 dim=1; @f32 [70001,2] i64[50,2]:60000..70000 dim=0"},
    {"scatter", "@f32 [2,70001] i64[2,1]:65536..70000 [2,1] dim=1; @f32 [70001,2] "
                "i64[1,2]:65536..70000 [1,2] dim=0"},
    {"scaled_dot_product_attention", "@f32 [1,4,70,32] [1,4,131,32] [1,4,131,32] [1,1,1,131]"},
    {NULL, NULL},
};
