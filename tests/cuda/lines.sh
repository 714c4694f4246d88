#!/usr/bin/env bash
# Runs tests/opencl/lines.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated ../opencl/lines cuda
