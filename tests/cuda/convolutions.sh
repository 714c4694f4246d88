#!/usr/bin/env bash
# Runs tests/opencl/convolutions.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated ../opencl/convolutions cuda f16 bf16
