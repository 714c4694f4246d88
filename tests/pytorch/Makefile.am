# .pt2 files and TorchScript. tools/peers/record_programs.py writes the programs with PyTorch.
EXTRA_DIST += tests/pytorch/programs tests/pytorch/commands.sh
EXTRA_DIST += tools/peers/benchmark_programs.py tools/peers/check_programs.py
EXTRA_DIST += tools/peers/record_programs.py tools/peers/programs/__init__.py
EXTRA_DIST += tools/peers/programs/architectures.py tools/peers/programs/expressions.py
EXTRA_DIST += tools/peers/programs/files.py tools/peers/programs/library.py
EXTRA_DIST += tools/peers/programs/modules.py tools/peers/programs/operators.py
EXTRA_DIST += tools/peers/programs/training.py

check_LTLIBRARIES += tests/pytorch/libpack.la
tests_pytorch_libpack_la_SOURCES = tests/pytorch/pack.c tests/pytorch/pack.h
tests_pytorch_libpack_la_LIBADD = plugins/libzip.la plugins/libcommon.la
tests_pytorch_limits_LDADD = tests/pytorch/libpack.la $(LDADD)

if HAVE_JANSSON
if HAVE_ZLIB
check_PROGRAMS += tests/pytorch/limits tests/pytorch/loading tests/pytorch/results
TESTS += tests/pytorch/limits tests/pytorch/loading tests/pytorch/results
TESTS += tests/pytorch/commands.sh
endif
endif
