#!/usr/bin/env bash
# Runs tests/cuda/decode.c with the emulator.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
[ -e "$BUILD_DIR/tests/cuda/decode" ] || { echo "1..0 # SKIP libtenon-text was not built" && exit 0; }
run_emulated decode
