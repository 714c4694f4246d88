# `make check` replays the findings. The fuzzer itself needs clang; tests/fuzz/run builds it.
check_PROGRAMS += tests/fuzz/replay
TESTS += tests/fuzz/replay
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c tests/fuzz/targets.c tests/fuzz/targets.h
tests_fuzz_replay_LDADD = tests/pytorch/libpack.la plugins/protobuf/libprotobuf.la $(LDADD)

EXTRA_PROGRAMS += tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/fuzzer.c tests/fuzz/targets.c
tests_fuzz_fuzzer_SOURCES += tests/fuzz/mutate.c tests/fuzz/mutate.h
tests_fuzz_fuzzer_LDADD = tests/pytorch/libpack.la plugins/protobuf/libprotobuf.la libtenon.la -lm
tests_fuzz_fuzzer_LDFLAGS = -no-install -export-dynamic -fsanitize=fuzzer

tests_fuzz_replay_CPPFLAGS = $(AM_CPPFLAGS)
tests_fuzz_fuzzer_CPPFLAGS = $(tests_fuzz_replay_CPPFLAGS)
if BUILD_TEXT
tests_fuzz_replay_CPPFLAGS += -DHAVE_TEXT
tests_fuzz_replay_SOURCES += tests/fuzz/language.c
tests_fuzz_replay_LDADD += libtenon-text.la
tests_fuzz_fuzzer_SOURCES += tests/fuzz/language.c
tests_fuzz_fuzzer_LDADD += libtenon-text.la
endif

EXTRA_DIST += tests/fuzz/findings tests/fuzz/run tests/fuzz/seed.py
