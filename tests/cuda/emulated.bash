# shellcheck shell=bash
# Makes the cuda plugin, as it was built, find the emulator instead of NVIDIA's libraries.
emulator=$BUILD_DIR/tests/cuda/.libs/emulator.so

# lay_out FOLDER LIBRARY...: the emulator under those names.
lay_out() {
    local folder=$1 library
    shift
    mkdir -p "$folder"
    for library; do ln -sf "$emulator" "$folder/$library"; done
}

# emulate FOLDER: sets the environment. Kernels take long to compile, so the tests share a cache.
# EMULATED_CUDA_KERNELS names one for several builds.
emulate() {
    local compiler
    compiler=$(cd "$SOURCE_DIR/tests/cuda/emulator" && cat builtins.h emulator.h nvrtc.c ptx.h translate.c | cksum)
    lay_out "$1/driver" libcuda.so.1
    lay_out "$1/toolkit/lib64" libnvrtc.so.13 libcublas.so.13 libcublasLt.so.13 libcudnn.so.9
    export LD_LIBRARY_PATH=$1/driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export TENON_OPTIONS=cuda.toolkit=$1/toolkit
    export TENON_KERNEL_CACHE=${EMULATED_CUDA_KERNELS:-$BUILD_DIR/tests/cuda/kernels}/${compiler%% *}
    [ -z "${EMULATED_CUDA_COUNT_ONLY:-}" ] || TENON_KERNEL_CACHE=off
}

# count_only: after `emulate`. Nothing is then compiled or computed, and device memory reads as 0.
count_only() { export EMULATED_CUDA_COUNT_ONLY=1 TENON_KERNEL_CACHE=off; }

# kernels_of COMMAND...: prints "NAME GROUPS BYTES" for each kernel that the command's device ran.
kernels_of() {
    local log status=0
    log=$(mktemp)
    EMULATED_CUDA_LOG=$log "$@" >&2 || status=$?
    cat "$log"
    rm -f "$log"
    return "$status"
}

# skip_unless_emulable: ends a test that cannot run here.
skip_unless_emulable() {
    local reason=
    echo 'constexpr auto x = __builtin_bit_cast(int, 1.0f);' |
        ${CXX:-c++} -std=c++17 -x c++ -fsyntax-only - 2>/dev/null ||
        reason="the emulator needs a C++ compiler (GCC 11, Clang 9 or later)"
    [ -e "$BUILD_DIR/modules/.libs/cuda.so" ] || reason="the cuda backend was not built"
    [ -z "$reason" ] || { echo "1..0 # SKIP $reason" && exit 0; }
}

# run_emulated PROGRAM ARGUMENT...: a whole test, which a program of this folder makes.
run_emulated() {
    skip_unless_emulable
    # shellcheck source=tests/tap.bash
    . "$SOURCE_DIR/tests/tap.bash"
    emulate "$scratch"
    "$BUILD_DIR/tests/cuda/$1" "${@:2}"
}

# run_counted PROGRAM ARGUMENT...: the same where the emulator only counts, and has 80 GB.
run_counted() {
    EMULATED_CUDA_COUNT_ONLY=1 EMULATED_CUDA_MEMORY_MB=80000 run_emulated "$@"
}
