#!/usr/bin/env bash
# The opencl backend conforms, with kernels of its own for what models spend their time in.
# shellcheck source=tests/opencl/opencl.bash
. "$SOURCE_DIR/tests/opencl/opencl.bash"

# PoCL takes a second to compile each kernel for each dtype. The emulated cuda runs the same kernels in
# all of them. The sanitizers see only the host's side, which one dtype covers.
only=(--only 'device.*,*/f32,*/f16,*/i64')
[[ ${CFLAGS:-} != *-fsanitize* ]] || only=(--only 'device.*,*/f32')
conforms "opencl conforms" opencl --quick --graphs 0 --timeout 300 "${only[@]}"
for operator in add copy sum softmax layer_norm gather scatter sort topk max_pool matmul convolution \
    scaled_dot_product_attention randn; do
    says "it runs $operator itself" "^ok .* $operator: native.* f32"
done

conforms "so does a sample of generated graphs" opencl --quick --timeout 300 --only 'graph.convolution/f32,graph.linear/f32'
conforms "as on a device without f64" opencl --option opencl.f64=0 --only 'add/f*,copy/f32,sum/f64'
says "f64 is then declined" "^ok .* add: native f16 f32, declined f64"
done_testing
