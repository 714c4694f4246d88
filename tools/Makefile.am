# The `tenon` command, and the scripts.
bin_PROGRAMS += tools/tenon
tools_tenon_LDADD = conformance/libkit.la plugins/libencoding.la libtenon.la $(JANSSON_LIBS) -lm
tools_tenon_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
if HAVE_JANSSON
tools_tenon_CPPFLAGS += -DHAVE_JANSSON
endif
# It finds the library from its own place, so that an installed tree can move.
tools_tenon_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(BIN_TO_LIB)'
tools_tenon_SOURCES =
tools_tenon_SOURCES += tools/cli/arguments.c
tools_tenon_SOURCES += tools/cli/bench.c
tools_tenon_SOURCES += tools/cli/cli.h
tools_tenon_SOURCES += tools/cli/commands.def
tools_tenon_SOURCES += tools/cli/compare.c
tools_tenon_SOURCES += tools/cli/compare_model.c
tools_tenon_SOURCES += tools/cli/compile.c
tools_tenon_SOURCES += tools/cli/conform.c
tools_tenon_SOURCES += tools/cli/convert.c
tools_tenon_SOURCES += tools/cli/devices.c
tools_tenon_SOURCES += tools/cli/diverge.c
tools_tenon_SOURCES += tools/cli/diverge.h
tools_tenon_SOURCES += tools/cli/explain.c
tools_tenon_SOURCES += tools/cli/files.c
tools_tenon_SOURCES += tools/cli/files.h
tools_tenon_SOURCES += tools/cli/language.h
tools_tenon_SOURCES += tools/cli/language_commands.c
tools_tenon_SOURCES += tools/cli/main.c
tools_tenon_SOURCES += tools/cli/input_types.c
tools_tenon_SOURCES += tools/cli/model.c
tools_tenon_SOURCES += tools/cli/model.h
tools_tenon_SOURCES += tools/cli/narrowing.c
tools_tenon_SOURCES += tools/cli/outline.c
tools_tenon_SOURCES += tools/cli/outline.h
tools_tenon_SOURCES += tools/cli/picture.c
tools_tenon_SOURCES += tools/cli/picture.h
tools_tenon_SOURCES += tools/cli/preparation.c
tools_tenon_SOURCES += tools/cli/preparation.h
tools_tenon_SOURCES += tools/cli/processor_config.c
tools_tenon_SOURCES += tools/cli/progress.c
tools_tenon_SOURCES += tools/cli/resample.c
tools_tenon_SOURCES += tools/cli/resample.h
tools_tenon_SOURCES += tools/cli/run.c
tools_tenon_SOURCES += tools/cli/show.c
tools_tenon_SOURCES += tools/cli/text.c
tools_tenon_SOURCES += tools/cli/top.c
tools_tenon_SOURCES += tools/cli/top.h
tools_tenon_SOURCES += tools/cli/trace.c
tools_tenon_SOURCES += tools/cli/verify.c
if BUILD_TEXT
tools_tenon_LDADD += libtenon-text.la
tools_tenon_SOURCES += tools/cli/bench_language.c
tools_tenon_SOURCES += tools/cli/generate.c
tools_tenon_SOURCES += tools/cli/language.c
tools_tenon_SOURCES += tools/cli/tokenize.c
else
tools_tenon_SOURCES += tools/cli/language_absent.c
endif

EXTRA_DIST += tools/check-kernels tools/onnx-suite tools/quickstart

# The scripts that compare and time other runtimes. Those that record a test's data go with the test.
EXTRA_DIST += tools/peers/requirements.txt tools/peers/models.py
EXTRA_DIST += tools/peers/networks.py tools/peers/wide_suite.py tools/peers/check_precision.py
EXTRA_DIST += tools/peers/check_dlpack.py tools/peers/check_models.py
EXTRA_DIST += tools/peers/record_onnx_layers.py tools/peers/vary_node_tests.py
EXTRA_DIST += tools/peers/record_onnx_domains.py tools/peers/node_tests.py tools/peers/plans.py
EXTRA_DIST += tools/peers/check_classical.py tools/peers/benchmark_trees.py
EXTRA_DIST += tools/peers/requirements-classical.txt
EXTRA_DIST += tools/peers/benchmark.py tools/peers/benchmark_worker.py tools/peers/only_avx2.c
EXTRA_DIST += tools/peers/check_text.py tools/peers/check_generation.py tools/peers/text
EXTRA_DIST += tools/peers/benchmark_tokenizers.py
EXTRA_DIST += tools/peers/benchmark_files.py
EXTRA_DIST += tools/peers/benchmark_layers.py
EXTRA_DIST += tools/peers/benchmark_opencl.py
EXTRA_DIST += tools/peers/fit_functions.py tools/peers/compare_sleef.c
EXTRA_DIST += tools/peers/benchmark_operators.py tools/peers/operators/__init__.py
EXTRA_DIST += tools/peers/operators/cases.py tools/peers/operators/library.py
EXTRA_DIST += tools/peers/operators/measure.py tools/peers/operators/notation.py
EXTRA_DIST += tools/peers/operators/onnx_runtime.py tools/peers/operators/pytorch.py
EXTRA_DIST += tools/peers/operators/growth.py tools/peers/operators/timer.c
EXTRA_DIST += tools/peers/benchmark_tensors.py tools/peers/tensors
EXTRA_DIST += tools/bench/cxx-overhead tools/bench/cxx_overhead.cc
EXTRA_DIST += tools/peers/benchmark_training.py
EXTRA_DIST += tools/peers/training/__init__.py tools/peers/training/models.py
check_PROGRAMS += tools/peers/training/steps
tools_peers_training_steps_SOURCES = tools/peers/training/steps.c
tools_peers_training_steps_SOURCES += tools/peers/training/models.c tools/peers/training/models.h
tools_peers_training_steps_LDADD = libtenon.la

EXTRA_PROGRAMS += tools/bench/plan_overhead
tools_bench_plan_overhead_LDADD = libtenon.la

bench-plan: all tools/bench/plan_overhead$(EXEEXT)
	TENON_PLUGIN_PATH=modules/.libs tools/bench/plan_overhead$(EXEEXT)

.PHONY: bench-plan
