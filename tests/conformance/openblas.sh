#!/usr/bin/env bash
# The openblas backend conforms, and says which kernels OpenBLAS chose.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

if ! have_plugin openblas; then
    echo "1..0 # SKIP the openblas backend was not built"
    exit 0
fi

conforms "openblas conforms" openblas --quick
for operator in matmul linear convolution solve cholesky qr eigh svd; do
    says "it runs $operator itself" "^ok .* $operator: native f32 f64"
done
says "it names its version and kernels" 'OpenBLAS [0-9.]+.*, [A-Za-z0-9_]+ kernels'

if grep -qw avx2 /proc/cpuinfo; then
    OPENBLAS_CORETYPE=Prescott tenon devices >"$scratch/tap" 2>&1
    says "kernels far below the CPU get a warning with the cure" 'Prescott kernels.*OPENBLAS_CORETYPE='
    OPENBLAS_CORETYPE=Haswell tenon devices >"$scratch/tap" 2>&1
    check "fitting kernels get none" test "$(grep -c OPENBLAS_CORETYPE "$scratch/tap")" = 0
else
    skip "kernels far below the CPU get a warning" "this CPU has no AVX2"
fi
done_testing
