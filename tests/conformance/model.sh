#!/usr/bin/env bash
# tenon conform --model: each part of a real model is checked, and a failure leaves a small case.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

if ! have_plugin onnx || ! have_plugin numpy; then
    echo "1..0 # SKIP it needs the onnx and numpy plugins"
    exit 0
fi
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:handle_segv=0
fashion=$SOURCE_DIR/examples/fashion
cd "$scratch" || exit

conforms "the npu is right on a quantised model" "$(module npu)" --model "$fashion/model-int8.onnx" "$fashion/input.npy"
says "layer by layer, and whole" '^ok 1 - step 0: partition of [0-9]+ nodes, in [0-9]+ pieces and whole'
conforms "so is a device with kernels, on made-up inputs" "$(module template)" --model "$fashion/model.onnx" --dim batch=2
says "step by step" '^ok .* step [0-9]+: matmul of 1 node'
check "and nothing is left behind" test ! -e conform-case
exits "a backend that takes nothing of a model does not pass" 1 "" tenon conform "$(module npu)" --model "$fashion/model.onnx"
check "and is told so" grep -q 'takes no part of the model' stdout
exits "nor does a model that is missing" 1 "" tenon conform "$(module npu)" --model absent.onnx
check "which is named" grep -q '^# absent.onnx' stdout

# Each fault is in the second convolution, which alone has 16 channels to read.
variant npu/npu wrong 's/(float)sum \* own.scale + own.bias/& * (depth != 16 || !is_fault("bias"))/
    s/^    int32_t sum = 0;/& if (depth == 16 \&\& is_fault("crash")) abort();/
    s/a->program->scratch_bytes += count;/a->program->scratch_bytes += is_fault("scratch") ? count \/ 2 : count;/
    s/\*scratch_bytes = \(.*\);/*scratch_bytes = 2 * \1;/
    /^#include <tenon.system.h>/a static int is_fault(const char *name) { return !strcmp(getenv("FAULT"), name); }'

# finds FAULT [ARGUMENT...]
finds() {
    FAULT=$1 tenon conform ./wrong.so --model "$fashion/model-int8.onnx" "$fashion/input.npy" "${@:2}" >tap 2>stderr
    [ $? -eq 1 ] && grep -q '^not ok 1 - step 0' tap
}
check "a wrong layer inside a partition fails" finds bias
says "and is named" '^# first to differ: convolution "/4/Conv"'
says "with a case of that layer alone" '^# saved as an ONNX case of 5 nodes'
repeat=$(sed -n 's/^# repeat: //p' tap)
FAULT=bias exits "the command that it prints repeats it" 1 "" eval "$repeat"
check "and saves no copy of it" test ! -e conform-case-2
finds bias
check "another failure leaves the first case as it was" test -f conform-case/model.onnx -a -f conform-case-2/model.onnx
FAULT=none check "which passes once the fault is mended" eval "$repeat"
check "tenon verify takes the case too" tenon verify conform-case --backend reference

check "so does a crash" finds crash -o 'the crash'
says "which is named as well" '^# first to differ: convolution "/4/Conv"'
check "with its case where it was asked for" test -f 'the crash/test_data_set_0/output_0.pb'

check "and a fault between layers that are right alone" finds scratch -o between
says "which says so" 'each piece of it is right alone'
says "and is narrowed to a few layers" '^# saved as an ONNX case of 1?[0-9] nodes'
FAULT=scratch exits "that repeat it" 1 "" tenon conform ./wrong.so --model between -o again

FAULT=bias exits "a generated graph that fails" 1 "" tenon conform ./wrong.so --only qdq.convolution --bail -o generated
FAULT=bias exits "leaves a case too, if asked" 1 "" tenon conform ./wrong.so --model generated -o again
check "that fails alike" grep -q '^# first bad element' stdout
done_testing
