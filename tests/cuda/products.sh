#!/usr/bin/env bash
# Runs products.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated products
