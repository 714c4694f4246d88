#!/usr/bin/env bash
# The cuda plugin conforms, against the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"
emulate "$scratch"

# Sanitizers do not see into the emulated kernels, so a sample of those serves.
if [[ $CFLAGS == *-fsanitize* ]]; then
    conforms "a sample conforms" cuda --only 'device.*,linear/f32,add/f32,fuse.matmul_bias/f32'
    says "it runs linear itself" "^ok .* linear: native f32"
else
    conforms "cuda conforms" cuda --quick --graphs 0
    for operator in matmul linear convolution softmax; do
        says "it runs $operator itself" "^ok .* $operator: native.* f16 bf16 f32 f64"
    done
    conforms "so does a sample of generated graphs" cuda --quick --only 'graph.convolution/f32,graph.linear/f32'
    conforms "so do products without cuBLAS" cuda --option cuda.cublas=0 --only 'linear/f32'
fi
conforms "and in TF32" cuda --option cuda.tf32=1 --only 'linear/f32'
says "which it declares" "precision: 11 significand bits"
done_testing
