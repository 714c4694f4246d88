# libtenon. It links libc, libm, libdl and pthreads, and nothing else.
lib_LTLIBRARIES += libtenon.la
libtenon_la_CPPFLAGS = $(AM_CPPFLAGS) -DPLUGIN_FOLDER='"$(plugindir)"'
libtenon_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
libtenon_la_LDFLAGS = $(SMALL_LDFLAGS) -version-info 2:0:1 -Wl,--version-script=$(srcdir)/lib/libtenon.map \
    -Wl,-Bsymbolic-functions -Wl,-z,nodelete
libtenon_la_LIBADD = $(DL_LIBS) -lm
EXTRA_libtenon_la_DEPENDENCIES = lib/libtenon.map
EXTRA_DIST += lib/libtenon.map

# First, so that a static link finds it before the core's empty default.
libtenon_la_SOURCES = lib/api/builtins.c

include core/Makefile.am
include lib/ops/Makefile.am
include lib/autograd/Makefile.am
include lib/graph/Makefile.am
include backends/common/Makefile.am
include lib/passes/Makefile.am
include lib/plan/Makefile.am
include lib/api/Makefile.am
