# The cuda backend without a GPU.
if HAVE_CUDA
check_LTLIBRARIES += tests/cuda/libemulator.la tests/cuda/emulator.la
check_PROGRAMS += tests/cuda/devices tests/cuda/replay tests/cuda/rules
check_PROGRAMS += tests/cuda/overlap
if BUILD_TEXT
check_PROGRAMS += tests/cuda/decode
endif
check_PROGRAMS += tests/cuda/networks
check_PROGRAMS += tests/cuda/huge_random
check_PROGRAMS += tests/cuda/host tests/cuda/shortage
check_PROGRAMS += tests/cuda/traffic
check_PROGRAMS += tests/cuda/warps
check_PROGRAMS += tests/cuda/products tests/cuda/transformers tests/cuda/warps
endif

tests_cuda_devices_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_huge_random_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_host_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_decode_LDADD = libtenon-text.la $(LDADD) $(DL_LIBS)
tests_cuda_networks_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_overlap_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_shortage_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_traffic_LDADD = conformance/libkit.la $(LDADD) $(DL_LIBS)
tests_cuda_replay_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_rules_LDADD = tests/cuda/libemulator.la $(LDADD)
tests_cuda_products_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_transformers_LDADD = $(LDADD) $(DL_LIBS)
tests_cuda_warps_LDADD = tests/cuda/libemulator.la $(LDADD)

cuda_scripts =
cuda_scripts += tests/cuda/chains.sh
cuda_scripts += tests/cuda/attention.sh
cuda_scripts += tests/cuda/conformance.sh
cuda_scripts += tests/cuda/convolutions.sh
cuda_scripts += tests/cuda/decode.sh
cuda_scripts += tests/cuda/cudnn.sh
cuda_scripts += tests/cuda/devices.sh
cuda_scripts += tests/cuda/diagnostics.sh
cuda_scripts += tests/cuda/host.sh
cuda_scripts += tests/cuda/huge_random.sh
cuda_scripts += tests/cuda/lines.sh
cuda_scripts += tests/cuda/language.sh
cuda_scripts += tests/cuda/large_products.sh
cuda_scripts += tests/cuda/meaning.sh
cuda_scripts += tests/cuda/no_fallback.sh
cuda_scripts += tests/cuda/networks.sh
cuda_scripts += tests/cuda/options.sh
cuda_scripts += tests/cuda/overlap.sh
cuda_scripts += tests/cuda/products.sh
cuda_scripts += tests/cuda/replay.sh
cuda_scripts += tests/cuda/requests.sh
cuda_scripts += tests/cuda/rules.sh
cuda_scripts += tests/cuda/sampling.sh
cuda_scripts += tests/cuda/shortage.sh
cuda_scripts += tests/cuda/step_launches.sh
cuda_scripts += tests/cuda/training.sh
cuda_scripts += tests/cuda/transformers.sh
cuda_scripts += tests/cuda/warps.sh
cuda_scripts += tests/cuda/traffic.sh
TESTS += $(cuda_scripts)
EXTRA_DIST += tests/cuda/traffic_exceptions.def tests/cuda/traffic_rows.txt
EXTRA_DIST += $(cuda_scripts) tests/cuda/apart.h tests/cuda/emulated.bash tests/cuda/emulated.h
EXTRA_DIST += tests/cuda/fragments.bin tests/cuda/warps.cu

tests_cuda_emulator_la_SOURCES =
tests_cuda_emulator_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_cuda_emulator_la_LIBADD = tests/cuda/libemulator.la

tests_cuda_libemulator_la_LIBADD = -lm $(DL_LIBS)
tests_cuda_libemulator_la_SOURCES =
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/builtins.h
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/convolution.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/cublas.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/cublaslt.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/cudnn.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/cudnn.h
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/driver.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/emulator.h
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/gemm.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/graphs.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/grid.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/memory.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/modules.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/nvrtc.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/ptx.h
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/races.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/state.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/streams.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/streams.h
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/translate.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/warp.c
tests_cuda_libemulator_la_SOURCES += tests/cuda/emulator/traffic.c

nodist_tests_cuda_libemulator_la_SOURCES = tests/cuda/builtins.c
emulator_texts = $(srcdir)/tests/cuda/emulator/builtins.h $(srcdir)/tests/cuda/emulator/ptx.h
tests/cuda/builtins.c: $(srcdir)/backends/gpu/embed.sh $(emulator_texts)
	$(AM_V_GEN)$(MKDIR_P) tests/cuda && $(SHELL) $(srcdir)/backends/gpu/embed.sh \
	    $(emulator_texts) >$@.tmp && mv $@.tmp $@
CLEANFILES += tests/cuda/builtins.c

CLEANFILES += tests/cuda/kernels/*/cuda/*

# Built on request, since it needs a real NVRTC to run.
EXTRA_PROGRAMS += tests/cuda/compile_kernels
tests_cuda_compile_kernels_SOURCES = tests/cuda/compile_kernels.c tests/cuda/instructions.def
tests_cuda_compile_kernels_SOURCES += backends/cuda/compiler.c backends/cuda/libraries.c
tests_cuda_compile_kernels_LDADD = backends/gpu/libgpu.la $(LDADD) $(DL_LIBS)
CLEANFILES += tests/cuda/compile_kernels
EXTRA_DIST += tests/cuda/headers.c

# The same for cuDNN.
EXTRA_PROGRAMS += tests/cuda/cudnn_plans
tests_cuda_cudnn_plans_SOURCES = tests/cuda/cudnn_plans.c
tests_cuda_cudnn_plans_SOURCES += backends/cuda/cudnn_graph.c backends/cuda/libraries.c
tests_cuda_cudnn_plans_LDADD = $(LDADD) $(DL_LIBS)
CLEANFILES += tests/cuda/cudnn_plans
EXTRA_DIST += tests/cuda/convolutions.txt

EXTRA_DIST += tools/peers/gpu/__init__.py
EXTRA_DIST += tools/peers/gpu/architectures.py
EXTRA_DIST += tools/peers/gpu/calls.py
EXTRA_DIST += tools/peers/gpu/common.py
EXTRA_DIST += tools/peers/gpu/decoding.py
EXTRA_DIST += tools/peers/gpu/inference.py
EXTRA_DIST += tools/peers/gpu/serving.py
EXTRA_DIST += tools/peers/gpu/steps.py
EXTRA_DIST += tools/check-cuda tools/peers/benchmark_cuda.py tools/peers/small_models.py
EXTRA_DIST += tools/peers/check_transformers.py
