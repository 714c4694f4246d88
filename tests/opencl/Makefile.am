# The opencl backend, and through it the shared GPU code. Each test skips where there is no device.
opencl_libraries = tests/opencl/libsupport.la $(LDADD)
check_LTLIBRARIES += tests/opencl/libsupport.la
tests_opencl_libsupport_la_SOURCES = tests/opencl/support.c tests/opencl/support.h

opencl_programs = tests/opencl/devices tests/opencl/kernels tests/opencl/memory tests/opencl/training
opencl_programs += tests/opencl/chains tests/opencl/meaning tests/opencl/requests
tests_opencl_chains_LDADD = $(opencl_libraries)
opencl_programs += tests/opencl/meaning tests/opencl/requests
tests_opencl_attention_LDADD = $(opencl_libraries)
opencl_programs += tests/opencl/lines tests/opencl/meaning tests/opencl/requests
opencl_programs += tests/opencl/convolutions tests/opencl/sampling
tests_opencl_sampling_SOURCES = tests/opencl/sampling.c tests/opencl/pictures.h
tests_opencl_sampling_LDADD = $(opencl_libraries)
tests_opencl_convolutions_SOURCES = tests/opencl/convolutions.c tests/opencl/pictures.h
tests_opencl_convolutions_LDADD = $(opencl_libraries)
tests_opencl_devices_LDADD = $(opencl_libraries)
tests_opencl_kernels_LDADD = $(opencl_libraries)
tests_opencl_lines_LDADD = conformance/libkit.la $(opencl_libraries)
tests_opencl_meaning_LDADD = $(opencl_libraries)
tests_opencl_memory_LDADD = $(opencl_libraries)
tests_opencl_requests_LDADD = $(opencl_libraries)
tests_opencl_training_LDADD = $(opencl_libraries)

if HAVE_OPENCL
opencl_programs += tests/opencl/group_limit tests/opencl/queues
endif
tests_opencl_group_limit_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
tests_opencl_group_limit_LDFLAGS = -export-dynamic
tests_opencl_group_limit_LDADD = $(opencl_libraries) $(DL_LIBS)
tests_opencl_queues_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
tests_opencl_queues_LDADD = $(opencl_libraries) -lOpenCL

check_PROGRAMS += tests/opencl/gradient tests/opencl/hello tests/opencl/serve
tests_opencl_gradient_SOURCES = examples/gradient.c
tests_opencl_hello_SOURCES = examples/hello.c
tests_opencl_serve_SOURCES = examples/serve.c

# tests/cuda/attention.sh runs this one. PoCL would take half a minute to compile its kernels.
check_PROGRAMS += tests/opencl/attention

check_PROGRAMS += $(opencl_programs)
opencl_scripts = tests/opencl/conform.sh tests/opencl/gradients.sh tests/opencl/programs.sh
opencl_scripts += tests/opencl/graphs.sh
TESTS += $(opencl_scripts) $(opencl_programs)
EXTRA_DIST += $(opencl_scripts) tests/opencl/opencl.bash tests/host_snapshot.h

# Built on request, for .ci/amd-kernels.
EXTRA_PROGRAMS += tests/opencl/write_kernels
tests_opencl_write_kernels_LDADD = backends/gpu/libgpu.la $(LDADD)
CLEANFILES += tests/opencl/write_kernels
EXTRA_DIST += tests/opencl/amd_builtins.cl
