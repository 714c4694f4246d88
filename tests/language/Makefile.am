# Language models: weights in blocks, GGUF files and Hugging Face folders.
check_LTLIBRARIES += tests/language/libsupport.la
tests_language_libsupport_la_SOURCES = tests/language/support.c tests/language/support.h
tests_language_libsupport_la_SOURCES += tests/language/writer.c tests/language/writer.h
LANGUAGE_LDADD = tests/language/libsupport.la $(LDADD)

check_PROGRAMS += tests/language/gguf tests/language/models tests/language/products
TESTS += tests/language/gguf tests/language/models tests/language/products
tests_language_gguf_LDADD = tests/formats/libsupport.la $(LANGUAGE_LDADD)
tests_language_models_LDADD = $(LANGUAGE_LDADD)
tests_language_products_LDADD = tests/language/libsupport.la $(ONNX_TEST_LIBS)

check_PROGRAMS += tests/language/devices
TESTS += tests/language/devices
tests_language_devices_LDADD = $(LANGUAGE_LDADD)

TESTS += tests/language/commands.sh
EXTRA_DIST += tests/language/commands.sh tests/language/files
EXTRA_DIST += tools/peers/record_language.py tools/peers/benchmark_language.py
EXTRA_DIST += tools/peers/language_models.py tools/peers/language_peers.py
