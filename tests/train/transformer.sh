#!/bin/bash
# The example of layers, a schedule and a loader.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

said=$("$BUILD_DIR/examples/train/transformer" "$scratch/state.npz" 2>&1)
awk '/^right/ { right = $2 + 0 } END { exit !(right > 99) }' <<<"$said"
report $? "a small transformer learns to reverse digits" "$said"
check "its state dict has PyTorch's names" \
    grep -q layers.1.self_attn.in_proj_weight "$scratch/state.npz"
check "it takes under 100 lines" test "$(wc -l <"$SOURCE_DIR/examples/train/transformer.c")" -lt 100

done_testing
