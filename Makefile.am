# One non-recursive build. Each folder's fragment appends to the variables that start here.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(top_srcdir)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNING_FLAGS)

# Every plugin is built as modules/NAME.la, so that one folder holds them all before installation.
MODULE_FLAGS = -module -avoid-version -shared $(SMALL_LDFLAGS)

lib_LTLIBRARIES =
plugin_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
EXTRA_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
EXTRA_DIST = CONTRIBUTING.md LICENSE NEWS README.md docs
CLEANFILES =
pkgconfig_DATA = tenon.pc

include include/Makefile.am
include lib/Makefile.am
include lib/text/Makefile.am
include backends/reference/Makefile.am
include backends/simd/Makefile.am
include backends/openblas/Makefile.am
include backends/gpu/Makefile.am
include backends/opencl/Makefile.am
include backends/cuda/Makefile.am
include plugins/Makefile.am
include plugins/onnx/Makefile.am
include plugins/onnx_ml/Makefile.am
include plugins/pytorch/Makefile.am
include plugins/mpi/Makefile.am
include plugins/savedmodel/Makefile.am
include conformance/Makefile.am
include tools/Makefile.am
include tests/Makefile.am
include examples/Makefile.am
include packaging/Makefile.am

# Code whose speed hardly shows is compiled for size, unless CFLAGS ask for another level than -O2.
small_folders = plugins/onnx lib/api/files lib/api/layers lib/api/print lib/ops/detection \
    lib/ops/sequence lib/ops/signal lib/ops/statistics lib/passes lib/plan/compiler
small_folders += lib/graph lib/ops/convolution lib/ops/quantization lib/ops/recurrent \
    lib/ops/sampling backends/simd/fuse
if HAVE_AVX2
small_folders += backends/simd/isa/generic
endif
small_objects = $(small_folders:=/%.lo) lib/api/train/%-loader.lo lib/api/train/%-scheduler.lo
small_objects += $(addprefix lib/ops/linalg/%-,einsum.lo factorization.lo least_squares.lo norm.lo)
small_objects += lib/plan/%-guard.lo lib/plan/%-settings.lo lib/plan/%-share.lo backends/common/%-qdq.lo
small_objects += lib/plan/%-device_record.lo lib/plan/%-device_replay.lo lib/api/%-streams.lo
small_objects += $(addprefix lib/plan/%-,claim.lo guard.lo place.lo prepare.lo settings.lo share.lo)
small_objects += backends/common/%-qdq.lo
$(small_objects): CFLAGS := $(CFLAGS:-O2=-Os)

# The library looks for plugins in a folder called tenon beside itself, uninstalled too.
all-local: libtenon.la
	@test -h .libs/tenon || $(LN_S) ../modules/.libs .libs/tenon

# Plugins are relinked against the installed library, so that must be in place first. The variable
# keeps Automake from taking this line for the whole rule.
install_plugins = install-pluginLTLIBRARIES
$(install_plugins): install-libLTLIBRARIES

# Nothing links a plugin, so its libtool archive is of no use once installed.
install-data-hook:
	rm -f $(DESTDIR)$(plugindir)/*.la

uninstall-hook:
	for module in $(plugin_LTLIBRARIES); do \
	    rm -f "$(DESTDIR)$(plugindir)/$$(basename $$module .la).so"; \
	done
