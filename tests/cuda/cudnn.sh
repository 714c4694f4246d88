#!/usr/bin/env bash
# cuDNN is found where its wheels put it. Without it, or when it declines, convolutions are still
# right, and the log says why they are slower.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
emulate "$scratch"
mkdir "$scratch/vendors"
export OCL_ICD_VENDORS=$scratch/vendors TENON_LOG=warn
lay_out "$scratch/nvidia/cu13/lib" libnvrtc.so.13
lay_out "$scratch/nvidia/cudnn/lib" libcudnn.so.9
lay_out "$scratch/other/toolkit/lib" libnvrtc.so.13 libcublas.so.13 libcublasLt.so.13

convolve() { "$BUILD_DIR/tests/opencl/convolutions" --small cuda f16 2>&1; }
runs_cudnn() { kernels_of "$@" 2>/dev/null | grep -c '^cudnn ' >/dev/null; }
never_runs_cudnn() { ! runs_cudnn "$@"; }
model=(tenon run "$SOURCE_DIR/examples/fashion/model.onnx" "$SOURCE_DIR/examples/fashion/input.npy"
    --backend cuda)

for toolkit in nvidia/cu13 nvidia; do
    [ $toolkit != nvidia ] || lay_out "$scratch/nvidia/cuda_nvrtc/lib" libnvrtc.so.13
    TENON_OPTIONS=cuda.toolkit=$scratch/$toolkit prints "its wheel is found from $toolkit" \
        "cuDNN 9.19" tenon devices
done
EMULATED_CUDA_CUDNN_TOOLKIT=14.0 prints "one for a later CUDA is passed over" "without cuDNN" \
    tenon devices
check "exact f32 stays on tenon's kernels" never_runs_cudnn "${model[@]}"
check "TF32 goes to cuDNN" runs_cudnn "${model[@]}" --option cuda.tf32=1

TENON_OPTIONS=cuda.toolkit=$scratch/other/toolkit prints "without cuDNN, the log says so" \
    "there is no cuDNN 9" convolve
TENON_OPTIONS+=,cuda.cudnn=0 prints "and with it turned off" "cuda.cudnn is 0" convolve
EMULATED_CUDA_CUDNN=declines prints "a convolution without an engine runs, and is named" \
    "so a slower kernel runs the convolution f16 forward" convolve
EMULATED_CUDA_CUDNN=fails prints "so is one whose plan does not run" "cuDNN declined" convolve
EMULATED_CUDA_CUDNN=unfused check "what cuDNN cannot fuse is done after it" convolve
done_testing
