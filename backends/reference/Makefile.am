# The reference backend: every operator and dtype in plain C. No product is fused with a sum, so
# that every compiler gives the same answers.
plugin_LTLIBRARIES += modules/reference.la
modules_reference_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off $(SMALL_CFLAGS)
modules_reference_la_LDFLAGS = $(MODULE_FLAGS)
modules_reference_la_LIBADD = libtenon.la -lm
modules_reference_la_SOURCES = backends/reference/plugin.c backends/reference/families.def
modules_reference_la_SOURCES += backends/reference/reference.h
modules_reference_la_SOURCES += backends/reference/elements.c backends/reference/elements.h
modules_reference_la_SOURCES += backends/reference/copy.c
modules_reference_la_SOURCES += backends/reference/reals.c backends/reference/reals.h
modules_reference_la_SOURCES += backends/reference/matrix.c
modules_reference_la_SOURCES += backends/reference/window.c
modules_reference_la_SOURCES += backends/reference/normalization.c
modules_reference_la_SOURCES += backends/reference/attention.c
modules_reference_la_SOURCES += backends/reference/blocks.c
modules_reference_la_SOURCES += backends/reference/number.h
modules_reference_la_SOURCES += backends/reference/paged.c
modules_reference_la_SOURCES += backends/reference/elementwise.c backends/reference/elementwise.h
modules_reference_la_SOURCES += backends/reference/arithmetic.c
modules_reference_la_SOURCES += backends/reference/function.c
modules_reference_la_SOURCES += backends/reference/reduce.c
modules_reference_la_SOURCES += backends/reference/sort.c
modules_reference_la_SOURCES += backends/reference/training.c
modules_reference_la_SOURCES += backends/reference/gather.c
modules_reference_la_SOURCES += backends/reference/arrange.c
modules_reference_la_SOURCES += backends/reference/random.c
modules_reference_la_SOURCES += backends/reference/index.c
modules_reference_la_SOURCES += backends/reference/interpolate.c
modules_reference_la_SOURCES += backends/reference/quantization.c
modules_reference_la_SOURCES += backends/reference/grid_sample.c
modules_reference_la_SOURCES += backends/reference/histogram.c
modules_reference_la_SOURCES += backends/reference/detection.c
modules_reference_la_SOURCES += backends/reference/recurrent.c
modules_reference_la_SOURCES += backends/reference/recurrent_steps.c
modules_reference_la_SOURCES += backends/reference/factorization.c
modules_reference_la_SOURCES += backends/reference/fourier.c
