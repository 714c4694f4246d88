# The core's own objects, with their calls to the C library wrapped; see hazards.h.
check_LTLIBRARIES += tests/survival/libhazards.la
tests_survival_libhazards_la_SOURCES = tests/survival/hazards.c tests/survival/hazards.h
tests_survival_libhazards_la_SOURCES += tests/survival/flaky.c tests/survival/flaky.h
tests_survival_libhazards_la_SOURCES += tests/survival/trial.c tests/survival/trial.h
WRAPPED_LIBS = tests/survival/libhazards.la tests/libtap.la tests/onnx/text.lo \
    $(libtenon_la_OBJECTS) plugins/protobuf/libprotobuf.la $(DL_LIBS) -lm
WRAPPED_FLAGS = -export-dynamic -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc \
    -Wl,--wrap=posix_memalign,--wrap=free,--wrap=read,--wrap=fdopen,--wrap=fsync,--wrap=rename

check_PROGRAMS += tests/survival/failures
TESTS += tests/survival/failures
tests_survival_failures_LDADD = $(WRAPPED_LIBS)
tests_survival_failures_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/training
TESTS += tests/survival/training
tests_survival_training_LDADD = $(WRAPPED_LIBS)
tests_survival_training_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/endurance
TESTS += tests/survival/endurance
tests_survival_endurance_LDADD = $(WRAPPED_LIBS)
tests_survival_endurance_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/language
TESTS += tests/survival/language
tests_survival_language_LDADD = tests/language/libsupport.la $(WRAPPED_LIBS)
tests_survival_language_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/idle
TESTS += tests/survival/idle
tests_survival_idle_LDADD = $(WRAPPED_LIBS)
tests_survival_idle_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/steady
TESTS += tests/survival/steady
tests_survival_steady_LDADD = $(WRAPPED_LIBS)
tests_survival_steady_LDFLAGS = $(WRAPPED_FLAGS)

check_PROGRAMS += tests/survival/cgroups
TESTS += tests/survival/cgroups
tests_survival_cgroups_LDADD = core/os/linux/libtenon_la-cgroup.lo $(LDADD)

survival_programs = tests/survival/cancel tests/survival/forks tests/survival/limits tests/survival/races
survival_programs += tests/survival/overwritten tests/survival/scale tests/survival/weights
check_PROGRAMS += $(survival_programs)
TESTS += $(survival_programs) tests/survival/names.sh
EXTRA_DIST += tests/survival/names.sh
tests_survival_limits_LDADD = $(ONNX_TEST_LIBS)
tests_survival_overwritten_LDADD = $(ONNX_TEST_LIBS)
tests_survival_races_LDADD = $(ONNX_TEST_LIBS)
tests_survival_scale_LDADD = $(ONNX_TEST_LIBS)

EXTRA_PROGRAMS += tests/survival/huge
tests_survival_huge_LDADD = $(ONNX_TEST_LIBS)

check-huge: all tests/survival/huge$(EXEEXT)
	TENON_PLUGIN_PATH=modules/.libs tests/survival/huge$(EXEEXT)

.PHONY: check-huge
