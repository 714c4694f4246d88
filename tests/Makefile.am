# The tests: C programs and shell scripts that print TAP.
TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_DRIVER = $(TAP_DRIVER)
TEST_EXTENSIONS = .sh
SH_LOG_DRIVER = $(TAP_DRIVER)
SH_LOG_COMPILER = bash

# LeakSanitizer can crash on the thread-local storage of a loaded library if it tracks that.
AM_TESTS_ENVIRONMENT = \
    unset TENON_BACKEND TENON_DEVICE TENON_OPTIONS TENON_THREADS TENON_STRICT; \
    unset TENON_MEMORY_LIMIT TENON_LOG TENON_PRECISION; \
    export TENON_PLUGIN_PATH='$(abs_builddir)/modules/.libs'; \
    export TENON_KERNEL_CACHE=off; \
    export LSAN_OPTIONS='suppressions=$(abs_srcdir)/tests/leaks.supp:print_suppressions=0'; \
    export ASAN_OPTIONS="intercept_tls_get_addr=0:allocator_may_return_null=1:$${ASAN_OPTIONS-}"; \
    export SOURCE_DIR='$(abs_srcdir)' BUILD_DIR='$(abs_builddir)'; \
    export CC='$(CC)' CXX='$(CXX)' CFLAGS='$(CFLAGS)' LDFLAGS='$(LDFLAGS)' MAKE='$(MAKE)';

# A program without an _LDADD of its own is a test. A test's plugin needs an -rpath to be loadable.
LDADD = tests/libtap.la libtenon.la -lm
TEST_MODULE_FLAGS = $(MODULE_FLAGS) -rpath /nowhere

check_LTLIBRARIES += tests/libtap.la
tests_libtap_la_SOURCES = tests/tap.c tests/tap.h
EXTRA_DIST += tests/leaks.supp tests/tap.bash

include tests/core/Makefile.am
include tests/abi/Makefile.am
include tests/cli/Makefile.am
include tests/cxx/Makefile.am
include tests/docs/Makefile.am
include tests/ops/Makefile.am
include tests/simd/Makefile.am
include tests/formats/Makefile.am
include tests/onnx/Makefile.am
include tests/pytorch/Makefile.am
include tests/savedmodel/Makefile.am
include tests/language/Makefile.am
include tests/nn/Makefile.am
include tests/train/Makefile.am
include tests/conformance/Makefile.am
include tests/opencl/Makefile.am
include tests/survival/Makefile.am
include tests/text/Makefile.am
include tests/cuda/Makefile.am
include tests/fuzz/Makefile.am

# In a build of its own, since it needs other flags.
EXTRA_DIST += tests/coverage
coverage:
	MAKEFLAGS= $(srcdir)/tests/coverage build-coverage

.PHONY: coverage
