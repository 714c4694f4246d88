#!/usr/bin/env bash
# The command with a graph compiler: tenon compile, --explain and --profile, on the npu example.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

if ! have_plugin onnx || ! have_plugin numpy; then
    echo "1..0 # SKIP it needs the onnx and numpy plugins"
    exit 0
fi
fashion=$SOURCE_DIR/examples/fashion
model=$fashion/model-int8.onnx
npu=(--plugin "$(module npu)" --backend npu)

variant npu/npu runtime '' -DNPU_RUNTIME_ONLY
variant npu/npu newer 's/\.version = "[^"]*"/.version = "99"/' -DNPU_RUNTIME_ONLY
variant npu/npu other_device 's/^    \.count = count_devices,/& .describe = name,/
    s/^static int count_devices.*/& static void name(int d, char *t, size_t n, uint64_t *m) { strcpy(t, "B"); }/' \
    -DNPU_RUNTIME_ONLY

# classifies PLUGIN [FLAG...]: it gives ONNX Runtime's scores, to one step of 0.1.
classifies() {
    tenon run "$model" "$fashion/input.npy" --plugin "$1" --backend npu -o "$scratch/y.npy" "${@:2}" &&
        tenon compare "$scratch/y.npy" "$fashion/expected-int8.npy" --atol 0.2 --rtol 0
}
TENON_STRICT=1 check "the npu runs ONNX Runtime's QDQ model alone" classifies "$(module npu)"
prints "in one partition" "in 1 steps" tenon run "$model" "${npu[@]}" --explain
prints "--explain gives its reasons" "convolution was declined by npu: an input is not quantised" \
    tenon run "$fashion/model.onnx" "${npu[@]}" --explain
prints "--profile gives its timings" "instruction 1: convolve" \
    tenon run "$model" "$fashion/input.npy" "${npu[@]}" --profile

folder="$scratch/ahead of time/programs"
prints "tenon compile fills a folder" "1 compiled, 0 already there" tenon compile "$model" "${npu[@]}" -o "$folder"
prints "once" "0 compiled, 1 already there" tenon compile "$model" "${npu[@]}" -o "$folder"
prints "and adds other shapes" "1 compiled" tenon compile "$model" "${npu[@]}" -o "$folder" --dim batch=3
exits "a build with no compiler cannot run without it" 1 "make one with tenon compile" classifies "$scratch/runtime.so"
export TENON_KERNEL_CACHE=$folder
check "and runs with it" classifies "$scratch/runtime.so"
check "whether or not the sizes are fixed" classifies "$scratch/runtime.so" --dim batch=1
exits "a miss names the folder and the shapes" 1 "programs/npu has no program of this model, version and options for inputs [2, 1, 28, 28] at exact" \
    tenon bench "$model" --plugin "$scratch/runtime.so" --backend npu --dim batch=2
TENON_KERNEL_CACHE=$scratch/nowhere exits "or a folder that is not there" 1 "does not exist" classifies "$scratch/runtime.so"
cp -r "$folder" "$scratch/cut" && truncate -s -1 "$scratch"/cut/npu/*
TENON_KERNEL_CACHE=$scratch/cut exits "or a file that is damaged" 1 "is damaged" classifies "$scratch/runtime.so"
check "the folder lists what it covers, once each" test "$(cat "$folder/contents.txt")" = \
    "$(printf 'model-int8.onnx on npu, exact: picture [%d, 1, 28, 28]\n' 1 3)"
exits "the kit asks for a build that compiles" 1 "cannot compile" tenon conform "$scratch/runtime.so"
exits "a plugin's path is no backend's name" 2 "--plugin" tenon compile "$model" --backend "$(module npu)" -o "$folder"
exits "another version does not take its programs" 1 "no program" classifies "$scratch/newer.so"
exits "nor does another device" 1 "no program" classifies "$scratch/other_device.so"
exits "nor other options" 1 "no program" classifies "$scratch/runtime.so" --option npu.skip=mean

unset TENON_KERNEL_CACHE
export XDG_CACHE_HOME=$scratch/home
kept=$XDG_CACHE_HOME/tenon/kernels/npu
cp "$(module npu)" "$scratch/npu.so"
check "by default a run keeps its program" classifies "$scratch/npu.so"
first=$(stat -c %i "$kept"/*)
classifies "$scratch/npu.so" >/dev/null
check "for the next" test "$(stat -c %i "$kept"/*)" = "$first"
check "where only its owner can read it" test "$(stat -c %a "$kept")" = 700
truncate -s 5G "$kept/old.program" && touch -d 2001-01-01 "$kept/old.program"
touch -d 2002-02-02 "$scratch/npu.so" && classifies "$scratch/npu.so" >/dev/null
check "the oldest make room there" test ! -e "$kept/old.program"
check "and a rebuilt plugin compiles again" test "$(find "$kept" -type f | wc -l)" = 2

export TENON_KERNEL_CACHE=off
exits "compile needs a folder" 2 "-o DIR" tenon compile "$model" "${npu[@]}"
exits "that can be written" 1 "cannot write: Not a directory" tenon compile "$model" "${npu[@]}" -o "$scratch/y.npy"
exits "and something to compile" 1 "no part of the model" tenon compile "$fashion/model.onnx" "${npu[@]}" -o "$folder"
full() { ulimit -f 8 && tenon compile "$model" "${npu[@]}" -o "$scratch/full"; }
exits "a full disk is an error" 1 "cannot write" full
check "that leaves no file" test -z "$(find "$scratch/full" -type f)"
done_testing
