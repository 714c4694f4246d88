# The openblas backend: the matrix operators through CBLAS and LAPACK.
if HAVE_OPENBLAS
plugin_LTLIBRARIES += modules/openblas.la
endif
modules_openblas_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENBLAS_CFLAGS) \
    -DOPENBLAS_FOLDER='"$(OPENBLAS_FOLDER)"'
modules_openblas_la_LDFLAGS = $(MODULE_FLAGS)
modules_openblas_la_LIBADD = libtenon.la $(DL_LIBS) -lm
modules_openblas_la_SOURCES =
modules_openblas_la_SOURCES += backends/openblas/blas.h
modules_openblas_la_SOURCES += backends/openblas/convolution.c
modules_openblas_la_SOURCES += backends/openblas/gemm.c
modules_openblas_la_SOURCES += backends/openblas/library.c
modules_openblas_la_SOURCES += backends/openblas/matmul.c
modules_openblas_la_SOURCES += backends/openblas/plugin.c
modules_openblas_la_SOURCES += backends/openblas/private_copy.c
modules_openblas_la_SOURCES += backends/openblas/batch.c
modules_openblas_la_SOURCES += backends/openblas/dense.c
modules_openblas_la_SOURCES += backends/openblas/lapack.h
modules_openblas_la_SOURCES += backends/openblas/orthogonal.c
modules_openblas_la_SOURCES += backends/openblas/reflectors.c
modules_openblas_la_SOURCES += backends/openblas/triangular.c
