#!/usr/bin/env bash
# Every operator has valid cases and a reference kernel, which takes every layout.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

conforms "reference runs every operator, in every layout and in plans" reference --complete --quick --graphs 0
done_testing
