#!/usr/bin/env bash
# Runs tests/language/devices.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_emulated ../language/devices cuda:0
