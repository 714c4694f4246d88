# The ONNX plugin. The tests write their models from text, so they have no fixtures.
check_LTLIBRARIES += tests/onnx/libcases.la
tests_onnx_libcases_la_SOURCES = tests/onnx/text.c tests/onnx/text.h
tests_onnx_libcases_la_SOURCES += tests/onnx/cases.c tests/onnx/cases.h
tests_onnx_libcases_la_LIBADD = plugins/protobuf/libprotobuf.la
ONNX_TEST_LIBS = tests/onnx/libcases.la $(LDADD)

check_PROGRAMS += tests/onnx/assemble
tests_onnx_assemble_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/operators
TESTS += tests/onnx/operators
tests_onnx_operators_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/attributes
TESTS += tests/onnx/attributes
tests_onnx_attributes_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/attention
TESTS += tests/onnx/attention
tests_onnx_attention_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/decoder
TESTS += tests/onnx/decoder
tests_onnx_decoder_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/opsets
TESTS += tests/onnx/opsets
tests_onnx_opsets_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/classical
TESTS += tests/onnx/classical
tests_onnx_classical_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/control
TESTS += tests/onnx/control
tests_onnx_control_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/late
TESTS += tests/onnx/late
tests_onnx_late_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/bad_models
TESTS += tests/onnx/bad_models
tests_onnx_bad_models_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/loading
TESTS += tests/onnx/loading
tests_onnx_loading_LDADD = $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/onnx/mutants
TESTS += tests/onnx/mutants
tests_onnx_mutants_SOURCES = tests/onnx/mutants.c tests/fuzz/mutate.c tests/fuzz/targets.c
tests_onnx_mutants_CPPFLAGS = $(AM_CPPFLAGS)
tests_onnx_mutants_LDADD = tests/pytorch/libpack.la $(ONNX_TEST_LIBS)

TESTS += tests/onnx/verify.sh
EXTRA_DIST += tests/onnx/verify.sh tests/onnx/node-failures.txt tests/onnx/domains.txt
