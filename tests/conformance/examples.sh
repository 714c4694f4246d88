#!/usr/bin/env bash
# The vendor examples conform and run models, and tenon compare finds what diverges.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

fashion=$SOURCE_DIR/examples/fashion
mkdir "$scratch/plugins"
export TENON_PLUGIN_PATH=$TENON_PLUGIN_PATH:$scratch/plugins

check "the template is under 400 lines" \
    test "$(cat "$SOURCE_DIR"/examples/backend/{Makefile,*.c} | wc -l)" -lt 400
conforms "the template conforms, and runs every operator that is not opaque" "$(module template)" "${extent[@]}"
check "the npu is under 500 lines" test "$(wc -l <"$SOURCE_DIR/examples/npu/npu.c")" -lt 500
conforms "the npu conforms" "$(module npu)" --quick --graphs 2 --only 'device.*,qdq.*'
says "it runs quantised layers" '^ok .* qdq.convolution: claimed i8 u8'
says "and the kit says what it claimed" '^# claimed: partition .* dequantize convolution quantize'
conforms "the new operator conforms" "$(module snake)" --only '*com.example.Snake'
says "and so does its gradient" '^ok .* gradient.com.example.Snake: right f32 f64'
exits "without its plugin, a model's own operator is named" 1 "Snake" \
    tenon run "$SOURCE_DIR/examples/operator/model/model.onnx"

for name in template npu snake faulty; do ln -s "$(module $name)" "$scratch/plugins"; done
check "with it, the model gives NumPy's result" tenon verify "$SOURCE_DIR/examples/operator/model"
TENON_STRICT=1 check "on a device too, by its decomposition" \
    tenon verify "$SOURCE_DIR/examples/operator/model" --backend template

# classifies BACKEND: the bundled model gives PyTorch's scores.
classifies() {
    tenon run "$fashion/model.onnx" "$fashion/input.npy" --backend "$1" -o "$scratch/scores.npy" &&
        tenon compare "$scratch/scores.npy" "$fashion/expected.npy"
}
TENON_STRICT=1 check "the primitives alone run a real model on the device" classifies template
check "so does the npu, with the CPU for the rest" classifies npu
tenon run "$fashion/model.onnx" "$fashion/input.npy" --explain >"$scratch/tap" 2>&1
check "installing them changes no default" test "$(grep -cE 'template|npu:|faulty' "$scratch/tap")" = 0

compare() { tenon compare "$fashion/model.onnx" "$fashion/input.npy" "$@"; }
prints "compare finds two right backends in agreement" "template agrees with reference" \
    compare --backend template
prints "any backend can be the standard" "agrees with template" compare --backend simd --against template
exits "it fails a wrong one" 1 "" compare --backend faulty --option faulty.fault=imprecise
cp "$scratch/stdout" "$scratch/tap"
says "and names the first node that diverges" '^first to diverge is node 1 of .*convolution'
prints "the declared precision widens its tolerance" "agrees" \
    compare --backend faulty --option faulty.fault=declares_its_imprecision
"$BUILD_DIR/tests/onnx/assemble" model \
    'opset 20; in x f32[99]; a = Sin(x); b = Add(a, x); c = Relu(b); d = Exp(c); y = Neg(d); out y' \
    "$scratch/residual.onnx"
echo {-49..49} | tr ' ' '\n' | sed 's/$/e-1/' >"$scratch/x.txt"
tenon convert "$scratch/x.txt" "$scratch/x.npy" --dtype f32 --shape 99
exits "it fails one that is wrong only when it fuses" 1 "" tenon compare "$scratch/residual.onnx" \
    "$scratch/x.npy" --backend faulty --option faulty.fault=fuses_wrongly
cp "$scratch/stdout" "$scratch/tap"
says "and names the node that ends the fusion" '^first to diverge is node 3 of 5: relu'
exits "an unknown standard is named" 1 "nonesuch" compare --against nonesuch
done_testing
