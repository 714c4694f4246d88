#!/usr/bin/env bash
# Runs products.c on tensors past 2^31 elements, with an emulator that only counts.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
emulate "$scratch"
count_only
EMULATED_CUDA_MEMORY_MB=40000 "$BUILD_DIR/tests/cuda/products" large
