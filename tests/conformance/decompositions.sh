#!/usr/bin/env bash
# Decompositions agree with the reference kernels, and end in the primitives.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

conforms "the primitives alone run every operator that is not opaque" "$(module primitives)" "${extent[@]}"
says "a composite operator is reported as decomposed" '^ok .* convolution: decomposed .*f32'
says "a primitive is reported as native" '^ok .* matmul: native .*f32'
done_testing
