#!/usr/bin/env bash
# Runs warps.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated warps "$SOURCE_DIR/tests/cuda/warps.cu" "$SOURCE_DIR/tests/cuda/fragments.bin"
