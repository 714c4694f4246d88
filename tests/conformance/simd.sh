#!/usr/bin/env bash
# The simd backend conforms, with each instruction set that this machine has.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

for isa in generic avx2 avx512; do
    export TENON_OPTIONS=simd.isa=$isa
    case $isa in
    generic) flags=() ;;
    avx2) flags=(avx2 fma) ;;
    avx512) flags=(avx512f avx512bw avx512dq avx512vl) ;;
    esac
    missing=
    for flag in "${flags[@]}"; do grep -qw "$flag" /proc/cpuinfo || missing=$flag; done
    if [ -n "$missing" ]; then
        skip "simd conforms with $isa" "this CPU has no $missing"
        continue
    fi
    conforms "simd conforms with $isa" simd --quick --seed "${#flags[@]}"
    says "with $isa it runs convolutions itself" '^ok .* convolution: native .*f32'
done
done_testing
