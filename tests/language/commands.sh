#!/usr/bin/env bash
# The commands on GGUF files, the settings of Hugging Face folders, and the other instruction sets.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
files=$SOURCE_DIR/tests/language/files

prints "show lists the tensors with their types" "q4_k: q4_k [2, 256]" tenon show "$files/types.gguf"
prints "and the keys" "words: string[3]" tenon show "$files/types.gguf"
check "convert gives a tensor's values" tenon convert "$files/types.gguf" "$scratch/got.npy" --name q5_k
tenon convert "$files/expected.npz" "$scratch/expected.npy" --name q5_k
check "which are those of the gguf package" tenon compare "$scratch/got.npy" "$scratch/expected.npy"
check "convert draws the model" tenon convert "$files/llama.gguf" "$scratch/llama.dot"
cp "$files/qwen2-00001-of-00002.gguf" "$scratch"
exits "a missing part is named" 1 "qwen2-00002-of-00002.gguf" tenon show "$scratch/qwen2-00001-of-00002.gguf"

# edited MODEL SED_SCRIPT: shows a copy of the folder whose config.json has been changed.
edited() {
    rm -rf "$scratch/model"
    cp -r "$files/$1" "$scratch/model"
    chmod -R u+w "$scratch/model"
    sed -i "$2" "$scratch/model/config.json"
    tenon show "$scratch/model"
}

if have_plugin huggingface; then
    prints "show outlines a folder" "language_model.context_length: 128" edited llama '1s/^/\xef\xbb\xbf/'
    rm "$scratch/model/model-00002-of-00003.safetensors"
    exits "a missing shard is named" 1 "model-00002-of-00003.safetensors" tenon show "$scratch/model"
    rm "$scratch"/model/model*
    exits "so are missing weights" 1 "neither model.safetensors nor" tenon show "$scratch/model"
    exits "an unknown architecture is named" 1 '"bert" is not among' edited llama 's/"llama"/"bert"/'
    exits "so is an unknown kind of RoPE" 1 "longrope" edited llama 's/"llama3"/"longrope"/'
    exits "and another activation" 1 "relu" edited llama 's/"silu"/"relu"/'
    exits "and quantised weights" 1 "quantization_config" edited qwen3 '1a "quantization_config": {},'
    exits "and a missing output matrix" 1 "lm_head.weight is missing" edited qwen2 's/embeddings": true/embeddings": false/'
    exits "and a cut config.json" 1 "config.json is damaged" edited llama "\$d"
else
    skip "Hugging Face folders" "the huggingface plugin was not built"
fi

# passes NAME COMMAND...: a test program has no failure.
passes() {
    local output
    output=$("${@:2}" 2>&1) && [[ $output != *"not ok"* ]]
    report $? "$1" "$(grep -v '^ok' <<<"$output")"
}

mapfile -t levels < <("$BUILD_DIR/tests/simd/timing" --peak | cut -d' ' -f1)
for level in "${levels[@]:1}"; do
    for program in products models; do
        TENON_OPTIONS=simd.isa=$level passes "$program passes with simd.isa=$level" "$BUILD_DIR/tests/language/$program"
    done
done
if [[ ${levels[*]} == *avx2* && ${CFLAGS:-} != *sanitize* ]] && command -v qemu-x86_64 >/dev/null; then
    LD_LIBRARY_PATH=$BUILD_DIR/.libs passes "products passes on an emulated CPU without VNNI" \
        qemu-x86_64 -cpu Haswell "$BUILD_DIR/tests/language/.libs/products"
else
    skip "products on a CPU without VNNI" "it needs qemu-x86_64, and a build for AVX2 without sanitizers"
fi
done_testing
