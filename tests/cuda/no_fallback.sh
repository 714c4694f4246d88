#!/usr/bin/env bash
# No operator falls back from a GPU to the CPU, in any dtype that it takes.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
run_counted ../simd/no_fallback --from cuda "$@"
