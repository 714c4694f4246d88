REPLAY_FILES = tests/ops/calls.def
REPLAY_FILES += tests/ops/fixture.c tests/ops/fixture.h
REPLAY_FILES += tests/ops/recorded.c tests/ops/recorded.h
REPLAY_FILES += tests/ops/replay.c tests/ops/replay.h

check_PROGRAMS += tests/ops/pytorch
TESTS += tests/ops/pytorch
tests_ops_pytorch_SOURCES = tests/ops/pytorch.c $(REPLAY_FILES)
tests_ops_pytorch_LDADD = $(LDADD) $(DL_LIBS)
EXTRA_DIST += tests/ops/cases

check_PROGRAMS += tests/ops/gradients
TESTS += tests/ops/gradients
tests_ops_gradients_SOURCES = tests/ops/gradients.c $(REPLAY_FILES)
EXTRA_DIST += tests/ops/gradient_cases

check_PROGRAMS += tests/ops/elements
TESTS += tests/ops/elements

check_PROGRAMS += tests/ops/indexing
TESTS += tests/ops/indexing

check_PROGRAMS += tests/ops/linalg
TESTS += tests/ops/linalg

check_PROGRAMS += tests/ops/signals
TESTS += tests/ops/signals

check_PROGRAMS += tests/ops/operators
TESTS += tests/ops/operators

check_PROGRAMS += tests/ops/random
TESTS += tests/ops/random

TESTS += tests/ops/examples.sh
EXTRA_DIST += tests/ops/examples.sh
EXTRA_DIST += tools/peers/record_cases.py tools/peers/record_gradients.py
EXTRA_DIST += tools/peers/cases tools/peers/dtypes.py tools/peers/gradients
check_PROGRAMS += tests/ops/after_errors
TESTS += tests/ops/after_errors
