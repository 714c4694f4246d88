#!/usr/bin/env bash
# Unchanged programs move to OpenCL, keep their kernels on disk, and say what is missing.
# shellcheck source=tests/opencl/opencl.bash
. "$SOURCE_DIR/tests/opencl/opencl.bash"
fashion=$SOURCE_DIR/examples/fashion
export TENON_BACKEND=opencl TENON_STRICT=1

example() { "$BUILD_DIR/tests/opencl/$1" "${@:2}"; }

# moves NAME TEXT PROGRAM...: it prints TEXT, and its kernels all ran on the device.
moves() {
    local kernels
    TENON_LOG=debug prints "$1" "$2" example "${@:3}"
    kernels=$(grep -Eo ' by [a-z]+ on [a-z0-9:]+' "$scratch/stderr" | sort -u)
    check "and computes there alone" test "$kernels" = " by opencl on opencl:0:"
}

moves "the first program runs on the device" "tensor([[ 7.1000, 10.2000]])" hello
moves "so does the one that takes a gradient" "tensor(3.)" gradient
moves "and the one that serves a model" "10.729" serve "$fashion/model.onnx" "$fashion/input.npy"
tenon run "$fashion/model.onnx" "$fashion/input.npy" -o "$scratch/scores.npy"
check "whose scores are PyTorch's" tenon compare "$scratch/scores.npy" "$fashion/expected.npy" --atol 1e-4
prints "a run on the device copies nothing to or from the host" \
    '"uploads_per_run": 0, "downloads_per_run": 0, "fallbacks_per_run": 0' \
    tenon bench "$fashion/model.onnx" "$fashion/input.npy" --runs 2 --json
exits "a model that does not fit is an error" 1 "TENON_MEMORY_LIMIT" \
    env TENON_MEMORY_LIMIT=4K "$BUILD_DIR/tools/tenon" run "$fashion/model.onnx" "$fashion/input.npy"
exits "--pin moves nodes, under TENON_STRICT too" 0 " cpu  " \
    sh -c '"$@" >&2' sh "$BUILD_DIR/tools/tenon" run "$fashion/model.onnx" "$fashion/input.npy" --pin '*=cpu' --explain
exits "an option's bad value lists the good ones" 1 "it can be 0 or 1" \
    tenon run "$fashion/model.onnx" "$fashion/input.npy" --option opencl.clblast=maybe

# kernel_comes NAME FROM: a program that needs one kernel is right, and says where that came from.
kernel_comes() {
    local output
    output=$(TENON_LOG=info example gradient 2>&1)
    [[ $output == *"opencl:0 $2 map_small_mixed"* && $output == *"tensor(3."* ]]
    report $? "$1" "expected \"$2\" in:"$'\n'"$output"
}
export TENON_KERNEL_CACHE=$scratch/kernels
kernel_comes "a kernel is compiled when first needed" "compiles"
kernel_comes "the next process finds it on disk" "has in the disk cache"
files=("$TENON_KERNEL_CACHE"/opencl/*)
for file in "${files[@]}"; do printf 'rot' | dd of="$file" bs=1 seek=999 conv=notrunc status=none; done
kernel_comes "a changed file is not used" "compiles"
kernel_comes "and is replaced" "has in the disk cache"
truncate -s 100 "${files[@]}"
kernel_comes "nor is one that was cut short" "compiles"
rm "${files[@]}" && mkdir "${files[@]}"
kernel_comes "a folder in its place costs only time" "compiles"
check "and leaves no draft behind" test -z "$(find "$TENON_KERNEL_CACHE" -type f)"
TENON_KERNEL_CACHE=$scratch/devices/below kernel_comes "so does a cache that cannot be made" "compiles"
if grep -q 'opencl:0.*Portable' "$scratch/devices"; then
    export TENON_KERNEL_CACHE=$scratch/keys
    example gradient >/dev/null
    POCL_DEVICES=basic kernel_comes "another device does not get this one's kernels" "compiles"
else
    skip "another device does not get this one's kernels" "the device is not PoCL's"
fi

mkdir "$scratch/no-drivers"
export OCL_ICD_VENDORS=$scratch/no-drivers OCL_ICD_FILENAMES=
exits "with no driver, asking for opencl is an error that says so" 1 "no OpenCL driver is installed" example hello
unset TENON_BACKEND
prints "tenon devices says what to install" "pocl-opencl-icd" tenon devices
TENON_DEVICE=auto prints "and the device auto does without" "tensor([[ 7.1000, 10.2000]]" example hello
done_testing
