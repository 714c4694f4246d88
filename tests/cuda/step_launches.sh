#!/usr/bin/env bash
# A captured training step is few launches: one updates all parameters, however they are clipped
# and scaled.
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
skip_unless_emulable
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
emulate "$scratch"
count_only
export TENON_DEVICE=cuda TENON_STRICT=1 EMULATED_CUDA_MEMORY_MB=16384

# count_step MODEL WORD...: leaves in $scratch/step the kernels of the last of some steps, as many as
# one more step adds.
count_step() {
    local program=$BUILD_DIR/tools/peers/training/steps
    : >"$scratch/step"
    kernels_of "$program" "$1" captured time 1 "${@:2}" >"$scratch/fewer" 2>"$scratch/log" &&
        kernels_of "$program" "$1" captured time 2 "${@:2}" >"$scratch/more" 2>"$scratch/log" &&
        tail -n +"$(($(wc -l <"$scratch/fewer") + 1))" "$scratch/more" >"$scratch/step"
}

# at_most NAME COUNT [PATTERN]: of the step's kernels, or of those that match; but not none.
at_most() {
    local count
    count=$(grep -Ec "${3:-.}" "$scratch/step")
    [ "$count" -gt 0 ] && [ "$count" -le "$2" ]
    report $? "$1 ($count)" "$(cat "$scratch/log" && cut -d' ' -f1 "$scratch/step" | sort | uniq -c)"
}

# updates_all NAME: a launch on many tensors has a group for each 1,024 of ResNet-18's weights.
updates_all() {
    local groups
    groups=$(awk '$1 == "map_many" && $2 > most { most = $2 } END { print most + 0 }' "$scratch/step")
    check "$1" test "$groups" -ge $((11689512 / 1024))
}

count_step resnet18 adamw
at_most "a step of ResNet-18 in f32 has under 250 launches" 249
updates_all "one of them updates all 62 parameters"
count_step resnet18 adamw bf16
at_most "under autocast, a step has under 250 too" 249
check "all passes of its 20 convolutions but the picture's gradient are cuDNN's" \
    test "$(grep -c '^cudnn ' "$scratch/step")" -eq 59
count_step resnet18 adamw bf16 clipped scaled
at_most "and with clipping and loss scaling" 249
at_most "whose norms of all gradients take two launches each" 4 '^power_sum '
count_step transformer6 adamw bf16
at_most "a transformer with dropout has under 16 elementwise launches for each block" 95 '^map'
done_testing
