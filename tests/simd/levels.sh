#!/usr/bin/env bash
# The backend's options, and the layers' tests on each level below the one that is chosen anyway.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

mapfile -t levels < <("$BUILD_DIR/tests/simd/timing" --peak | cut -d' ' -f1)
model=$SOURCE_DIR/examples/fashion/model.onnx

# passes OPTIONS PROGRAM
passes() {
    local output
    output=$(TENON_OPTIONS=$1 "$BUILD_DIR/tests/simd/$2" 2>&1) && [[ $output != *"not ok"* ]]
    report $? "$2 passes with $1" "$output"
}

prints "the best level is chosen unasked" "${levels[0]}" tenon devices
prints "the description has the cache sizes" "KiB, L2 " tenon devices
for level in "${levels[@]:1}"; do
    prints "simd.isa=$level is obeyed" "$level" tenon devices --option "simd.isa=$level"
    for program in convolutions extremes layers integers movements products recurrent training; do passes "simd.isa=$level" $program; done
done
passes simd.winograd=0 convolutions
for lifts in 0 1; do
    for program in extremes ../core/random_graphs; do passes simd.lift_subnormals=$lifts $program; done
done
output=$(TENON_OPTIONS=simd.flush_subnormals=1 "$BUILD_DIR/tests/simd/extremes" 2>&1)
[[ $output =~ not\ ok\ [0-9]+\ -\ subnormal\ weights\ count && ! $output =~ not\ ok\ [0-9]+\ -\ the\ caller ]]
report $? "simd.flush_subnormals=1 flushes them, in the backend alone" "$output"

lacking=neon
[ "${levels[0]}" = neon ] && lacking=avx2
exits "a level that the CPU lacks is an error" 1 "lacks that level" \
    tenon bench "$model" --option "simd.isa=$lacking"
exits "an unknown level is an error that lists the levels" 1 "generic" \
    tenon bench "$model" --option simd.isa=sse9
exits "a switch must be 0 or 1" 1 "must be 0 or 1" tenon bench "$model" --option simd.winograd=yes
TENON_LOG=info exits "simd.balance reports each split" 0 "the busiest of 5 threads" \
    tenon bench "$model" --runs 1 --threads 5 --option simd.balance=1
done_testing
