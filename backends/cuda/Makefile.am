# The cuda backend: a driver for the shared GPU code.
if HAVE_CUDA
plugin_LTLIBRARIES += modules/cuda.la
endif
modules_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
modules_cuda_la_LDFLAGS = $(MODULE_FLAGS)
modules_cuda_la_LIBADD = backends/gpu/libgpu.la libtenon.la
modules_cuda_la_SOURCES =
modules_cuda_la_SOURCES += backends/cuda/api.h
modules_cuda_la_SOURCES += backends/cuda/compiler.c
modules_cuda_la_SOURCES += backends/cuda/cublas.c
modules_cuda_la_SOURCES += backends/cuda/cuda.h
modules_cuda_la_SOURCES += backends/cuda/cudnn.c
modules_cuda_la_SOURCES += backends/cuda/cudnn.h
modules_cuda_la_SOURCES += backends/cuda/cudnn_api.h
modules_cuda_la_SOURCES += backends/cuda/cudnn_graph.c
modules_cuda_la_SOURCES += backends/cuda/device.c
modules_cuda_la_SOURCES += backends/cuda/driver.c
modules_cuda_la_SOURCES += backends/cuda/libraries.c
modules_cuda_la_SOURCES += backends/cuda/plugin.c
modules_cuda_la_SOURCES += backends/cuda/program.c
modules_cuda_la_SOURCES += backends/cuda/replay.c
modules_cuda_la_SOURCES += backends/cuda/staging.c
modules_cuda_la_SOURCES += backends/cuda/stream.c
modules_cuda_la_SOURCES += backends/cuda/toolkit.c
