# libtenon. It links libc, libm, libdl and pthreads, and nothing else.
lib_LTLIBRARIES += libtenon.la
libtenon_la_CPPFLAGS = $(AM_CPPFLAGS) -DPLUGIN_FOLDER='"$(plugindir)"'
libtenon_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
libtenon_la_LDFLAGS = -version-info 2:0:1 -Wl,--version-script=$(srcdir)/core/libtenon.map \
    -Wl,-Bsymbolic-functions -Wl,-z,nodelete
libtenon_la_LIBADD = $(DL_LIBS) -lm
EXTRA_libtenon_la_DEPENDENCIES = core/libtenon.map
EXTRA_DIST += core/libtenon.map
libtenon_la_SOURCES =

include core/base/Makefile.am
include core/device/Makefile.am
include core/tensor/Makefile.am
include core/registry/Makefile.am
include core/ops/Makefile.am
include core/autograd/Makefile.am
include core/graph/Makefile.am
include core/plan/Makefile.am
include core/train/Makefile.am
include core/io/Makefile.am
