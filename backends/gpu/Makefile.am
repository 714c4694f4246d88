# The kernels and launch logic that the opencl and cuda plugins share. It is built when one links it.
EXTRA_LTLIBRARIES += backends/gpu/libgpu.la
backends_gpu_libgpu_la_LIBADD = -lm
backends_gpu_libgpu_la_SOURCES =
backends_gpu_libgpu_la_SOURCES += backends/gpu/attention.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/cache.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/claim.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/copy.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/driver.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/elementwise.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/gather.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/gemm.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/generate.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/gpu.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/launch.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/layer.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/layer.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/map.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/map.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/map_compile.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/operators.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/programs.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/programs.def
backends_gpu_libgpu_la_SOURCES += backends/gpu/reduce.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/sort.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/source.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/source.h
backends_gpu_libgpu_la_SOURCES += backends/gpu/table.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/walk.c
backends_gpu_libgpu_la_SOURCES += backends/gpu/window.c

gpu_texts =
gpu_texts += $(srcdir)/backends/gpu/kernels/arguments.h
gpu_texts += $(srcdir)/backends/gpu/kernels/attention.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/common.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/convert.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/convolution.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/depthwise.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/dot.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/find_extreme.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/finish_layer.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/forward_fault.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/gather.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/generate.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/index.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/launch.h
gpu_texts += $(srcdir)/backends/gpu/kernels/layer.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/map.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/matmul.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/normalize.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/packs.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/pool.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/prelude_cuda.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/prelude_opencl.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/reduce.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/scan.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/scatter.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/softmax.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/sort.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/sort_across.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/sort_blocks.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/spread.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/transpose.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/width.cl
gpu_texts += $(srcdir)/backends/gpu/kernels/warp.cl

nodist_backends_gpu_libgpu_la_SOURCES = backends/gpu/texts.c
backends/gpu/texts.c: $(srcdir)/backends/gpu/embed.sh $(gpu_texts)
	$(AM_V_GEN)$(MKDIR_P) backends/gpu && \
	    $(SHELL) $(srcdir)/backends/gpu/embed.sh --table $(gpu_texts) >$@.tmp && mv $@.tmp $@

EXTRA_DIST += backends/gpu/embed.sh $(gpu_texts)
CLEANFILES += backends/gpu/texts.c backends/gpu/libgpu.la
