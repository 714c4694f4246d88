TESTS += tests/abi/releases.sh
EXTRA_DIST += tests/abi/releases.sh tests/abi/layout.h tests/abi/allowed.abignore tests/abi/1.0

check_PROGRAMS += tests/abi/checkpoints
TESTS += tests/abi/checkpoints
