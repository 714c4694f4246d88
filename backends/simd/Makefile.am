# The simd backend. Only each level's own library is compiled with that level's instructions.
SIMD_CFLAGS = $(AM_CFLAGS) $(SIMD_DEFINES) -fno-math-errno $(SIMD_EXTRA_CFLAGS)

plugin_LTLIBRARIES += modules/simd.la
modules_simd_la_CFLAGS = $(SIMD_CFLAGS)
modules_simd_la_LDFLAGS = $(MODULE_FLAGS)
modules_simd_la_LIBADD = backends/simd/liblevels.la libtenon.la -lm
modules_simd_la_SOURCES =
modules_simd_la_SOURCES += backends/simd/conv/convolution.c
modules_simd_la_SOURCES += backends/simd/conv/depthwise.c
modules_simd_la_SOURCES += backends/simd/conv/image.c
modules_simd_la_SOURCES += backends/simd/conv/image.h
modules_simd_la_SOURCES += backends/simd/conv/padding.c
modules_simd_la_SOURCES += backends/simd/conv/planes.c
modules_simd_la_SOURCES += backends/simd/conv/planes.h
modules_simd_la_SOURCES += backends/simd/conv/pooling.c
modules_simd_la_SOURCES += backends/simd/conv/pooling_blocks.c
modules_simd_la_SOURCES += backends/simd/conv/separable.c
modules_simd_la_SOURCES += backends/simd/conv/transposed.c
modules_simd_la_SOURCES += backends/simd/conv/transposed.h
modules_simd_la_SOURCES += backends/simd/conv/transposed_weights.c
modules_simd_la_SOURCES += backends/simd/conv/weight_gradient.c
modules_simd_la_SOURCES += backends/simd/conv/winograd.c
modules_simd_la_SOURCES += backends/simd/conv/winograd_direct.c
modules_simd_la_SOURCES += backends/simd/fuse/chains.c
modules_simd_la_SOURCES += backends/simd/fuse/blocks.c
modules_simd_la_SOURCES += backends/simd/fuse/fusion.h
modules_simd_la_SOURCES += backends/simd/fuse/integers.c
modules_simd_la_SOURCES += backends/simd/fuse/layers.c
modules_simd_la_SOURCES += backends/simd/fuse/separable.c
modules_simd_la_SOURCES += backends/simd/gemm/bf16.c
modules_simd_la_SOURCES += backends/simd/gemm/blocking.c
modules_simd_la_SOURCES += backends/simd/gemm/gemm.c
modules_simd_la_SOURCES += backends/simd/gemm/gemm.h
modules_simd_la_SOURCES += backends/simd/gemm/layer.c
modules_simd_la_SOURCES += backends/simd/gemm/layer.h
modules_simd_la_SOURCES += backends/simd/gemm/lifting.c
modules_simd_la_SOURCES += backends/simd/gemm/lifting.h
modules_simd_la_SOURCES += backends/simd/gemm/matmul.c
modules_simd_la_SOURCES += backends/simd/gemm/pack.c
modules_simd_la_SOURCES += backends/simd/gemm/sharing.c
modules_simd_la_SOURCES += backends/simd/gemm/store.c
modules_simd_la_SOURCES += backends/simd/ops/advanced_index.c
modules_simd_la_SOURCES += backends/simd/ops/attention.c
modules_simd_la_SOURCES += backends/simd/ops/cat.c
modules_simd_la_SOURCES += backends/simd/ops/copy.c
modules_simd_la_SOURCES += backends/simd/ops/elementwise.c
modules_simd_la_SOURCES += backends/simd/ops/lookup.c
modules_simd_la_SOURCES += backends/simd/ops/loops.c
modules_simd_la_SOURCES += backends/simd/ops/masks.c
modules_simd_la_SOURCES += backends/simd/ops/normalization.c
modules_simd_la_SOURCES += backends/simd/ops/optimizer.c
modules_simd_la_SOURCES += backends/simd/ops/paged.c
modules_simd_la_SOURCES += backends/simd/ops/expression.c
modules_simd_la_SOURCES += backends/simd/ops/expression.h
modules_simd_la_SOURCES += backends/simd/ops/random.c
modules_simd_la_SOURCES += backends/simd/ops/recurrent.c
modules_simd_la_SOURCES += backends/simd/ops/reduction.c
modules_simd_la_SOURCES += backends/simd/ops/rows.h
modules_simd_la_SOURCES += backends/simd/ops/scatter.c
modules_simd_la_SOURCES += backends/simd/ops/softmax.c
modules_simd_la_SOURCES += backends/simd/ops/topk.c
modules_simd_la_SOURCES += backends/simd/plugin.c
modules_simd_la_SOURCES += backends/simd/quant/integer.c
modules_simd_la_SOURCES += backends/simd/quant/integer_weights.c
modules_simd_la_SOURCES += backends/simd/quant/outliers.c
modules_simd_la_SOURCES += backends/simd/quant/outliers.h
modules_simd_la_SOURCES += backends/simd/quant/block_layer.c
modules_simd_la_SOURCES += backends/simd/quant/block_layer.h
modules_simd_la_SOURCES += backends/simd/quant/block_lookup.c
modules_simd_la_SOURCES += backends/simd/quant/block_matrix.c
modules_simd_la_SOURCES += backends/simd/quant/block_matrix.h
modules_simd_la_SOURCES += backends/simd/quant/quantize.c
modules_simd_la_SOURCES += backends/simd/quant/requantize.h
modules_simd_la_SOURCES += backends/simd/simd.h
modules_simd_la_SOURCES += backends/simd/statistics/histogram.c
modules_simd_la_SOURCES += backends/simd/statistics/running.c
modules_simd_la_SOURCES += backends/simd/statistics/selection.c
modules_simd_la_SOURCES += backends/simd/strided.c
modules_simd_la_SOURCES += backends/simd/strided.h
modules_simd_la_SOURCES += backends/simd/tasks.c

# The micro-kernels of all levels, which the tests also link.
noinst_LTLIBRARIES += backends/simd/liblevels.la
backends_simd_liblevels_la_CFLAGS = $(SIMD_CFLAGS)
backends_simd_liblevels_la_LIBADD = -lm
backends_simd_liblevels_la_SOURCES =
backends_simd_liblevels_la_SOURCES += backends/simd/isa/cpu.c
backends_simd_liblevels_la_SOURCES += backends/simd/isa/cpu.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/block_ukernel.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/generic/blocks.c
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/block_floats.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/block_integers.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/gemm_ukernel.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/generic/kernels.c
backends_simd_liblevels_la_SOURCES += backends/simd/isa/generic/vector.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/isa.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/functions.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/gemm.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/maps.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/masks.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/move.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/portable.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/quantize.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/random.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/rows.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/table.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/training.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/vector.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/window.h
backends_simd_liblevels_la_SOURCES += backends/simd/isa/kernels/winograd.h

if HAVE_AVX2
noinst_LTLIBRARIES += backends/simd/libavx2.la
backends_simd_libavx2_la_SOURCES = backends/simd/isa/avx2/kernels.c
backends_simd_libavx2_la_SOURCES += backends/simd/isa/avx2/vector.h
backends_simd_libavx2_la_SOURCES += backends/simd/isa/avx2/blocks.c
backends_simd_libavx2_la_CFLAGS = $(SIMD_CFLAGS) $(AVX2_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libavx2.la
endif

if HAVE_AVX512
noinst_LTLIBRARIES += backends/simd/libavx512.la
backends_simd_libavx512_la_SOURCES = backends/simd/isa/avx512/kernels.c
backends_simd_libavx512_la_SOURCES += backends/simd/isa/avx512/vector.h
backends_simd_libavx512_la_SOURCES += backends/simd/isa/avx512/blocks.c
backends_simd_libavx512_la_CFLAGS = $(SIMD_CFLAGS) $(AVX512_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libavx512.la
endif

if HAVE_NEON
noinst_LTLIBRARIES += backends/simd/libneon.la
backends_simd_libneon_la_SOURCES = backends/simd/isa/neon/kernels.c
backends_simd_libneon_la_SOURCES += backends/simd/isa/neon/vector.h
backends_simd_libneon_la_SOURCES += backends/simd/isa/neon/blocks.c
backends_simd_libneon_la_CFLAGS = $(SIMD_CFLAGS) $(NEON_FLAGS)
backends_simd_liblevels_la_LIBADD += backends/simd/libneon.la
endif
