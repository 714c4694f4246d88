#!/usr/bin/env bash
# Runs tests/opencl/sampling.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated ../opencl/sampling cuda f32 bf16
