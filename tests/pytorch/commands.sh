#!/usr/bin/env bash
# PyTorch's programs through the commands, and the example that fine-tunes one.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
programs=$SOURCE_DIR/tests/pytorch/programs
cd "$scratch" || exit 1

tenon convert "$programs/residual.safetensors" x.npy --name 1.input0
tenon convert "$programs/residual.safetensors" expected.npy --name 1.output0
for form in pt2 core.pt2 traced.pt scripted.pt; do
    model=$programs/residual.$form
    rm -f y.npy
    check "run takes residual.$form" tenon run "$model" x.npy -o y.npy
    check "and gives PyTorch's result" tenon compare y.npy expected.npy --atol 1e-5
    prints "show describes it as a model" "convolution" tenon show "$model"
    prints "or shows one of its weights" "f32 [5, 4]" tenon show "$model" --name head.2.weight --stats
done
check "bench makes up inputs of the traced sizes" tenon bench "$programs/residual.traced.pt" --runs 1
check "compare holds two backends against each other" \
    tenon compare "$programs/residual.pt2" x.npy --backend simd

tenon convert "$programs/views.safetensors" rows.npy --name 0.input0 --to f64
prints "a script is loaded for the tensors that it is given" "f64" \
    tenon run "$programs/views.scripted.pt" rows.npy

if have_plugin onnx; then
    check "convert saves a program as ONNX" tenon convert "$programs/residual.pt2" model.onnx
    check "which runs" tenon run model.onnx x.npy -o y.npy
    check "to the same result" tenon compare y.npy expected.npy --atol 1e-5
fi
check "convert saves a program's state dict" tenon convert "$programs/residual.pt2" exported.pt
tenon convert "$programs/residual.scripted.pt" scripted.safetensors
prints "which is that of the script" "16 of 16 tensors agree" \
    tenon compare exported.pt scripted.safetensors --rtol 0 --atol 0

head -c 3000 "$programs/residual.pt2" >short.pt2
exits "a file that is cut off says so" 1 "cut off" tenon run short.pt2 x.npy

fine_tune() {
    "$BUILD_DIR/examples/train/resnet" "$1" "$programs/training.data.safetensors" tuned.pt 3 >steps &&
        awk '{ print $NF }' steps >losses.txt
}
for form in pt2 core.pt2 traced.pt; do
    rm -f tuned.pt losses.txt
    check "the example fine-tunes training.$form" fine_tune "$programs/training.$form"
    check "with PyTorch's losses" tenon compare losses.txt "$programs/training.losses.txt" --atol 1e-5
    prints "to PyTorch's state dict" "16 of 16 tensors agree" \
        tenon compare tuned.pt "$programs/training.state.safetensors" --atol 1e-5
done

done_testing
