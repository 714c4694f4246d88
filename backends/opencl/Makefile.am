# The opencl backend: a driver for the shared GPU code.
if HAVE_OPENCL
plugin_LTLIBRARIES += modules/opencl.la
endif
modules_opencl_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
modules_opencl_la_LDFLAGS = $(MODULE_FLAGS)
modules_opencl_la_LIBADD = backends/gpu/libgpu.la libtenon.la
modules_opencl_la_SOURCES =
modules_opencl_la_SOURCES += backends/opencl/arguments.c
modules_opencl_la_SOURCES += backends/opencl/clblast.c
modules_opencl_la_SOURCES += backends/opencl/device.c
modules_opencl_la_SOURCES += backends/opencl/opencl.h
modules_opencl_la_SOURCES += backends/opencl/platform.c
modules_opencl_la_SOURCES += backends/opencl/plugin.c
modules_opencl_la_SOURCES += backends/opencl/program.c
modules_opencl_la_SOURCES += plugins/common/host_state.c plugins/common/host_state.h
