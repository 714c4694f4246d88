#!/usr/bin/env bash
# Runs traffic.c with an emulator that only counts, and has an H100's memory.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_counted traffic "$SOURCE_DIR/tests/cuda/traffic_rows.txt" "$@"
