#!/usr/bin/env bash
# Runs networks.c with an emulator that only counts.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_counted networks
