#!/usr/bin/env bash
# Runs tests/cuda/huge_random.c with the emulator, which only counts.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
emulate "$scratch"
count_only
EMULATED_CUDA_MEMORY_MB=32768 "$BUILD_DIR/tests/cuda/huge_random"
