#!/usr/bin/env bash
# tenon run, bench and devices on the bundled model: results, reports, and bad input.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
fashion=$SOURCE_DIR/examples/fashion
model=$fashion/model.onnx input=$fashion/input.npy labels=$fashion/labels.txt
cd "$scratch" || exit 1

first_line() { "$@" | head -n 1; }
matches_pytorch() { tenon run "$model" "$@" -o out.npy && tenon compare out.npy "$fashion/expected.npy" --atol 1e-4 --rtol 0; }

for backend in reference simd openblas; do
    if ! have_plugin $backend; then
        skip "$backend gives PyTorch's logits" "it was not built"
        continue
    fi
    TENON_BACKEND=$backend check "$backend gives PyTorch's logits" matches_pytorch "$input"
    prints "and --explain shows that it ran" " $backend " tenon run "$model" --explain --backend $backend
done
check "an input goes by its name" matches_pytorch "picture=$input"
cp "$input" a=b.npy
check "a file's name may hold an equals sign" matches_pytorch a=b.npy
check "passes can be turned off, and dimensions fixed" matches_pytorch "$input" --skip-pass all --dim batch=1 --threads=3
tenon run "$model" "$input" -o out.npz
prints "-o keys each output by its name" logits tenon show out.npz
prints "without -o the outputs are printed" "logits: f32 [1, 10]" tenon run "$model" "$input"
prints "--top names the class" "Ankle boot" first_line tenon run "$model" "$input" --top 3 --labels "$labels"
{ printf '\xef\xbb\xbf' && sed 's/$/ \r/' "$labels" && printf '\r\n'; } >windows.txt
iconv -f utf-8 -t utf-16 "$labels" >wide.txt
iconv -f utf-8 -t utf-16le "$labels" >unmarked.txt
sed $'s/Ankle boot/Bottine ferm\xe9e/' "$labels" >latin.txt
prints "labels in Latin-1 are shown in UTF-8" "Bottine fermée" tenon run "$model" "$input" --labels latin.txt
for file in windows.txt wide.txt unmarked.txt; do
    check "labels as Windows saves them read the same ($file)" \
        cmp <(tenon run "$model" "$input" --top 10 --labels "$labels") <(tenon run "$model" "$input" --top 10 --labels $file)
done
if have_plugin image; then
    prints "a picture is classified" "Ankle boot" first_line tenon run "$model" "$fashion/picture.png" --top 1 --labels "$labels"
    check "and what was done to it is said" grep -q picture.png stderr
    check "with nothing assumed" test "$(grep -c assuming stderr)" = 0
    denoted=("$SOURCE_DIR"/tests/formats/files/{denoted.onnx,rgb.png})
    echo 0.5 >gain.txt
    tenon convert "${denoted[1]}" corner.png --slice :3,:3
    tenon convert corner.png blue.npy --slice :,:,2
    check "denotations say which input takes a picture, and in what layout" \
        tenon run "${denoted[0]}" corner.png gain.txt -o denoted.npy
    tenon convert denoted.npy first.npy --slice 0,:,:,0
    prints "which gets the pixels that the metadata declares" identical tenon compare first.npy blue.npy
    exits "an unknown preset lists the known" 1 "imagenet, inception" \
        tenon run "$model" "$fashion/picture.png" --preset best
else
    skip "a picture is classified" "the image plugin was not built"
fi
prints "--profile accounts for the time" "between kernels" tenon run "$model" "$input" --profile
tenon bench "$model" "$input" --runs 3 --json >bench.json
for key in load_ms first_ms median_ms min_ms; do
    check "bench --json has $key" grep -qE "^\{.*\"$key\": [0-9]+\.[0-9]+[,}]" bench.json
done
prints "bench makes up an input that is left out" median tenon bench "$model" --runs 1
prints "devices lists the backends" "reference    on cpu" tenon devices

exits "a missing model is named" 1 "absent.onnx: No such file" tenon run absent.onnx
head -c 5000 "$model" >cut.onnx
exits "a cut-off model is an error" 1 "cut.onnx" tenon run cut.onnx "$input"
head -c 500 "$input" >cut.npy
exits "so is a cut-off input" 1 "cut.npy" tenon run "$model" cut.npy
: >empty.onnx
exits "and an empty file" 1 "empty.onnx" tenon run empty.onnx
exits "tensors are no model" 1 "expected a model" tenon run "$input"
exits "a missing input is described" 1 "picture: f32 [batch, 1, 28, 28]" tenon run "$model"
exits "a wrong name lists the right ones" 1 'no input "image"; its inputs are: picture' tenon run "$model" "image=$input"
exits "a wrong shape states both" 1 "expected f32 [batch, 1, 28, 28], got f32 [1, 10]" tenon run "$model" "$fashion/expected.npy"
exits "a file too many is refused" 1 "one file too many" tenon run "$model" "$input" "$input"
exits "an unknown backend lists the known ones" 1 "reference" tenon run "$model" "$input" --backend warp
exits "an unknown option lists the backend's" 1 "its options are: " tenon run "$model" "$input" --option simd.warp=1
TENON_OPTIONS=simd.isa=warp exits "a bad option value is not ignored" 1 "warp" tenon run "$model" "$input"
head -n 3 "$labels" >few.txt
exits "too few labels are refused" 1 "3 labels, but the model gives 10" tenon run "$model" "$input" --labels few.txt
exits "an output that cannot be written is an error" 1 "absent/out.npz" tenon run "$model" "$input" -o absent/out.npz
mkdir plugins
head -c 3000 "$BUILD_DIR/modules/.libs/reference.so" >plugins/acme.so
TENON_PLUGIN_PATH=$PWD/plugins:$TENON_PLUGIN_PATH check "a broken plugin costs only itself" matches_pytorch "$input"
TENON_PLUGIN_PATH=$PWD/plugins exits "but asking for it says why it did not load" 1 "acme.so (the file is cut short)" \
    tenon run "$model" "$input" --backend acme

tenon run "$model" "$input" --trace trace.json >/dev/null
check "--trace saves each kernel as an event" grep -q '^{"ph": "X", .*"dur": [0-9.]*, "name": ".*"cat": "simd"' trace.json

exits "no command is wrong usage" 2 "Usage" tenon
exits "so is an unknown one" 2 "unknown command" tenon fly
exits "and an unknown flag" 2 "unknown flag --fast" tenon run "$model" --fast
exits "and a flag's bad value" 2 "expected a whole number" tenon run "$model" --top many
prints "--help shows examples" "tenon run resnet18.onnx photo.jpg" tenon run --help

timing=("$BUILD_DIR/tools/tenon" bench "$SOURCE_DIR"/examples/fashion/{model.onnx,input.npy} --backend reference)
shows_progress() {
    local tries=600
    script -qfec "exec ${timing[*]@Q} --runs 1000000" /dev/null >"$scratch/terminal" </dev/null &
    until grep -qF 'timing [' "$scratch/terminal" || ((--tries == 0)); do sleep 0.1; done
    kill $! && wait $!
    ((tries > 0))
}
if command -v script >/dev/null; then
    SHELL=$BASH check "long work shows progress on a terminal" shows_progress
else
    skip "long work shows progress on a terminal" "there is no script(1)"
fi
check "and none in a file" test -z "$("${timing[@]}" 2>&1 >/dev/null)"
done_testing
