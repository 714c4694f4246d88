#!/usr/bin/env bash
# The shared GPU kernels and fusions keep the meaning of random graphs, on unusual data too.
# shellcheck source=tests/opencl/opencl.bash
. "$SOURCE_DIR/tests/opencl/opencl.bash"

output=$(TENON_BACKEND=opencl "$BUILD_DIR/tests/core/random_graphs" 0 150 2>&1) &&
    [[ $output == *"ok 24 "* && $output != *"not ok"* ]]
report $? "plans on opencl give what their nodes give on reference" "$output"
done_testing
