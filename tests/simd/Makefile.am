# The micro-kernels alone, on every level that the CPU has.
check_LTLIBRARIES += tests/simd/libfenced.la
tests_simd_libfenced_la_SOURCES = tests/simd/fenced.c tests/simd/fenced.h
MICRO_KERNEL_LDADD = tests/simd/libfenced.la backends/simd/liblevels.la $(LDADD)

check_PROGRAMS += tests/simd/gemm tests/simd/rows tests/simd/functions
TESTS += tests/simd/gemm tests/simd/rows tests/simd/functions
tests_simd_gemm_LDADD = $(MICRO_KERNEL_LDADD)
tests_simd_rows_LDADD = $(MICRO_KERNEL_LDADD)
tests_simd_functions_LDADD = $(MICRO_KERNEL_LDADD)

noinst_PROGRAMS += tests/simd/timing
tests_simd_timing_LDADD = backends/simd/liblevels.la -lm

# Whole layers in plans, against the reference backend.
check_LTLIBRARIES += tests/simd/libnetworks.la
tests_simd_libnetworks_la_SOURCES = tests/simd/networks.c tests/simd/networks.h
NETWORK_LDADD = tests/simd/libnetworks.la $(LDADD)

check_PROGRAMS += tests/simd/convolutions tests/simd/layers
TESTS += tests/simd/convolutions tests/simd/layers
tests_simd_convolutions_LDADD = $(NETWORK_LDADD)
tests_simd_layers_LDADD = $(NETWORK_LDADD)

check_PROGRAMS += tests/simd/integers tests/simd/bf16 tests/simd/precision
TESTS += tests/simd/integers tests/simd/bf16 tests/simd/precision
tests_simd_integers_LDADD = $(NETWORK_LDADD)
tests_simd_bf16_LDADD = $(NETWORK_LDADD)
tests_simd_precision_LDADD = $(NETWORK_LDADD)

check_PROGRAMS += tests/simd/paired
TESTS += tests/simd/paired
tests_simd_paired_LDADD = $(NETWORK_LDADD)

check_PROGRAMS += tests/simd/recurrent tests/simd/training
TESTS += tests/simd/recurrent tests/simd/training
tests_simd_recurrent_LDADD = $(NETWORK_LDADD)
tests_simd_training_LDADD = $(NETWORK_LDADD)

check_PROGRAMS += tests/simd/engines
TESTS += tests/simd/engines

check_PROGRAMS += tests/simd/extremes
TESTS += tests/simd/extremes

check_PROGRAMS += tests/simd/products
TESTS += tests/simd/products
# Moving, sorting and sampling, on seeded shapes and layouts, against the reference backend.
check_PROGRAMS += tests/simd/movements
TESTS += tests/simd/movements

check_PROGRAMS += tests/simd/no_fallback
TESTS += tests/simd/no_fallback
tests_simd_no_fallback_LDADD = conformance/libkit.la $(LDADD)

TESTS += tests/simd/levels.sh
EXTRA_DIST += tests/simd/levels.sh
