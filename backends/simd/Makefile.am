# The simd backend. Only each level's own library is compiled with that level's instructions.
SIMD_CFLAGS = $(AM_CFLAGS) $(SIMD_DEFINES) -fno-math-errno $(SIMD_EXTRA_CFLAGS)

plugin_LTLIBRARIES += modules/simd.la
modules_simd_la_CFLAGS = $(SIMD_CFLAGS)
modules_simd_la_LDFLAGS = $(MODULE_FLAGS)
modules_simd_la_LIBADD = backends/simd/liblevels.la libtenon.la -lm
modules_simd_la_SOURCES =
modules_simd_la_SOURCES += backends/simd/attention.c
modules_simd_la_SOURCES += backends/simd/bf16.c
modules_simd_la_SOURCES += backends/simd/blocking.c
modules_simd_la_SOURCES += backends/simd/cat.c
modules_simd_la_SOURCES += backends/simd/convolution.c
modules_simd_la_SOURCES += backends/simd/copy.c
modules_simd_la_SOURCES += backends/simd/elementwise.c
modules_simd_la_SOURCES += backends/simd/excess.c
modules_simd_la_SOURCES += backends/simd/excess.h
modules_simd_la_SOURCES += backends/simd/fuse_chains.c
modules_simd_la_SOURCES += backends/simd/fuse_integers.c
modules_simd_la_SOURCES += backends/simd/fuse_layers.c
modules_simd_la_SOURCES += backends/simd/fuse_separable.c
modules_simd_la_SOURCES += backends/simd/fusion.h
modules_simd_la_SOURCES += backends/simd/image.c
modules_simd_la_SOURCES += backends/simd/image.h
modules_simd_la_SOURCES += backends/simd/integer.c
modules_simd_la_SOURCES += backends/simd/integer_weights.c
modules_simd_la_SOURCES += backends/simd/layer.c
modules_simd_la_SOURCES += backends/simd/layer.h
modules_simd_la_SOURCES += backends/simd/lifting.c
modules_simd_la_SOURCES += backends/simd/lifting.h
modules_simd_la_SOURCES += backends/simd/masks.c
modules_simd_la_SOURCES += backends/simd/lookup.c
modules_simd_la_SOURCES += backends/simd/loops.c
modules_simd_la_SOURCES += backends/simd/match.c
modules_simd_la_SOURCES += backends/simd/match.h
modules_simd_la_SOURCES += backends/simd/matmul.c
modules_simd_la_SOURCES += backends/simd/normalisation.c
modules_simd_la_SOURCES += backends/simd/optimiser.c
modules_simd_la_SOURCES += backends/simd/pack.c
modules_simd_la_SOURCES += backends/simd/padding.c
modules_simd_la_SOURCES += backends/simd/pages.c
modules_simd_la_SOURCES += backends/simd/pages.h
modules_simd_la_SOURCES += backends/simd/planes.c
modules_simd_la_SOURCES += backends/simd/planes.h
modules_simd_la_SOURCES += backends/simd/plugin.c
modules_simd_la_SOURCES += backends/simd/pooling.c
modules_simd_la_SOURCES += backends/simd/pooling_blocks.c
modules_simd_la_SOURCES += backends/simd/product.c
modules_simd_la_SOURCES += backends/simd/product.h
modules_simd_la_SOURCES += backends/simd/program.c
modules_simd_la_SOURCES += backends/simd/program.h
modules_simd_la_SOURCES += backends/simd/quantise.c
modules_simd_la_SOURCES += backends/simd/random.c
modules_simd_la_SOURCES += backends/simd/recurrent.c
modules_simd_la_SOURCES += backends/simd/reduction.c
modules_simd_la_SOURCES += backends/simd/requantiser.h
modules_simd_la_SOURCES += backends/simd/rows.h
modules_simd_la_SOURCES += backends/simd/separable.c
modules_simd_la_SOURCES += backends/simd/scatter.c
modules_simd_la_SOURCES += backends/simd/simd.h
modules_simd_la_SOURCES += backends/simd/sliding.c
modules_simd_la_SOURCES += backends/simd/softmax.c
modules_simd_la_SOURCES += backends/simd/store.c
modules_simd_la_SOURCES += backends/simd/sweep.c
modules_simd_la_SOURCES += backends/simd/sweep.h
modules_simd_la_SOURCES += backends/simd/tasks.c
modules_simd_la_SOURCES += backends/simd/topk.c
modules_simd_la_SOURCES += backends/simd/weight_gradient.c
modules_simd_la_SOURCES += backends/simd/winograd.c
modules_simd_la_SOURCES += backends/simd/winograd_direct.c

# The micro-kernels of all levels, which the tests also link.
noinst_LTLIBRARIES += backends/simd/liblevels.la
backends_simd_liblevels_la_CFLAGS = $(SIMD_CFLAGS)
backends_simd_liblevels_la_LIBADD = -lm
backends_simd_liblevels_la_SOURCES =
backends_simd_liblevels_la_SOURCES += backends/simd/cpu.c
backends_simd_liblevels_la_SOURCES += backends/simd/cpu.h
backends_simd_liblevels_la_SOURCES += backends/simd/generic/kernels.c
backends_simd_liblevels_la_SOURCES += backends/simd/isa.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/bytes.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/functions.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/maps.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/masks.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/move.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/multiply.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/portable.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/random.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/rows.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/table.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/training.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/vector.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/window.h
backends_simd_liblevels_la_SOURCES += backends/simd/kernels/winograd.h

if HAVE_AVX2
noinst_LTLIBRARIES += backends/simd/libavx2.la
backends_simd_libavx2_la_SOURCES = backends/simd/avx2/kernels.c
backends_simd_libavx2_la_CFLAGS = $(SIMD_CFLAGS) $(AVX2_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libavx2.la
endif

if HAVE_AVX512
noinst_LTLIBRARIES += backends/simd/libavx512.la
backends_simd_libavx512_la_SOURCES = backends/simd/avx512/kernels.c
backends_simd_libavx512_la_CFLAGS = $(SIMD_CFLAGS) $(AVX512_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libavx512.la
endif

if HAVE_NEON
noinst_LTLIBRARIES += backends/simd/libneon.la
backends_simd_libneon_la_SOURCES = backends/simd/neon/kernels.c
backends_simd_libneon_la_CFLAGS = $(SIMD_CFLAGS) $(NEON_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libneon.la
endif
