#!/usr/bin/env bash
# `tenon devices` says what the cuda backend found, and what is missing or mismatched.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

# No other backend need start.
mkdir "$scratch/vendors"
export OCL_ICD_VENDORS=$scratch/vendors
model=("$SOURCE_DIR/examples/fashion/model.onnx" "$SOURCE_DIR/examples/fashion/input.npy")

if tenon devices | grep -q "cuda .*did not start: no NVIDIA driver"; then
    exits "without a driver, asking for cuda is an error" 1 "no NVIDIA driver is installed" \
        tenon run "${model[@]}" --backend cuda
    check "and the same build runs on the CPU, whatever cuda's options" \
        tenon run "${model[@]}" --device auto --option cuda.tf32=1
else
    skip "without a driver, asking for cuda is an error" "this machine has a driver"
fi

emulate "$scratch"
lay_out "$scratch/wheels/cuda_nvrtc/lib" libnvrtc.so.12
lay_out "$scratch/wheels/cublas/lib" libcublas.so.12 libcublasLt.so.12
lay_out "$scratch/compiler/lib" libnvrtc.so.13

# with SETTING... COMMAND...: the command, with those settings of the emulator or TOOLKIT_FOLDER.
with() (
    for setting; do
        case $setting in
        TOOLKIT_FOLDER=*) TENON_OPTIONS=cuda.toolkit=$scratch/${setting#*=} ;;
        [A-Z]*=*) export "EMULATED_CUDA_$setting" ;;
        *) break ;;
        esac
        shift
    done
    "$@"
)

# shows NAME TEXT SETTING...
shows() { prints "$1" "$2" with "${@:3}" tenon devices; }

# agrees NAME SETTING...: a model's result is right.
agrees() {
    check "$1" with "${@:2}" tenon run "${model[@]}" --backend cuda -o "$scratch/y.npy"
    check "with the right result" tenon compare "$scratch/y.npy" \
        "$SOURCE_DIR/examples/fashion/expected.npy" --atol 1e-4
    rm -f "$scratch/y.npy"
}

shows "it shows the driver and the toolkit" "driver for CUDA 13.0, cuBLAS 13.0, NVRTC 13.0"
shows "and each device" "cuda:1       2.0 GiB, Emulated GPU, compute capability 8.6" "DEVICES=9.0 8.6"
TENON_DEVICE=auto shows "auto prefers it" "default device cuda:0"
shows "a driver without a GPU" "the driver sees no GPU; check that nvidia-smi" DEVICES=
CUDA_VISIBLE_DEVICES='' shows "or with hidden ones" "CUDA_VISIBLE_DEVICES is set" DEVICES=
shows "a driver that was updated while running" "restart the machine" INIT_ERROR=803
shows "the toolkit's stub" "take its folder out of LD_LIBRARY_PATH" INIT_ERROR=34
shows "an old driver" "runs CUDA up to 11.4, and 12.0 is needed" DRIVER=11.4
shows "a driver older than the toolkit" "but the driver runs CUDA up to 12.4; update" DRIVER=12.4
shows "no toolkit" "no libnvrtc.so.13 or .12 in $scratch/none; install" TOOLKIT_FOLDER=none
shows "no cuBLAS" "warning: the toolkit lacks libcublas.so.13" TOOLKIT_FOLDER=compiler
shows "a GPU that is too old" "capability 7.0, which NVRTC 13.0 no longer compiles" DEVICES=7.0
shows "an older toolkit for it, as wheels lay one out" "cuBLAS 12.4, NVRTC 12.4" \
    DEVICES=7.0 TOOLKIT=12.4 TOOLKIT_FOLDER=wheels
shows "a GPU that is newer than the toolkit" "12.0) is newer than NVRTC 12.4" \
    DEVICES=12.0 TOOLKIT=12.4 TOOLKIT_FOLDER=wheels
exits "an old GPU among others fails when it is used" 1 "cuda:1: Emulated GPU has compute capability 6.1" \
    with "DEVICES=9.0 6.1" tenon run "${model[@]}" --device cuda:1
exits "a bad option lists the good values" 1 "it can be 0 or 1" \
    tenon run "${model[@]}" --backend cuda --option cuda.tf32=yes
CXX=false TENON_KERNEL_CACHE=off exits "a compiler's failure names the kernel and the target" 1 \
    "for sm_90 (NVRTC_ERROR_COMPILATION)" tenon run "${model[@]}" --backend cuda

export TENON_STRICT=1
agrees "a model runs"
CXX=false agrees "again from the disk cache alone"
agrees "and where there is no room for cuBLAS's workspace" MEMORY_MB=16
if [[ $CFLAGS != *-fsanitize* ]]; then
    agrees "and by way of PTX" DEVICES=12.0 TOOLKIT=12.4 TOOLKIT_FOLDER=wheels
fi
TENON_LOG=info exits "cuda.graphs=0 keeps a plan step by step" 0 "cannot be replayed: cuda.graphs is 0" \
    tenon bench "${model[@]}" --backend cuda --option cuda.graphs=0 --runs 1
old_driver=(DRIVER=12.4 TOOLKIT=12.4 TOOLKIT_FOLDER=wheels)
TENON_LOG=info exits "so does a driver that cannot capture safely" 0 "gives no green context" \
    with "${old_driver[@]}" tenon bench "${model[@]}" --backend cuda --runs 1
TENON_LOG=info exits "unless graphs are asked for" 0 "will replay the plan" \
    with "${old_driver[@]}" tenon bench "${model[@]}" --backend cuda --option cuda.graphs=1 --runs 1
done_testing
