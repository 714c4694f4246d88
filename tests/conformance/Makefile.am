# The conformance kit's runs on every backend.
check_LTLIBRARIES += tests/conformance/faulty.la
tests_conformance_faulty_la_SOURCES = tests/conformance/plugins/faulty.c
tests_conformance_faulty_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_faulty_la_LIBADD = libtenon.la -lm

check_LTLIBRARIES += tests/conformance/primitives.la
tests_conformance_primitives_la_SOURCES = tests/conformance/plugins/primitives.c
tests_conformance_primitives_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_primitives_la_LIBADD = libtenon.la $(DL_LIBS)

check_LTLIBRARIES += tests/conformance/slopes.la
tests_conformance_slopes_la_SOURCES = tests/conformance/plugins/slopes.c
tests_conformance_slopes_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_slopes_la_LIBADD = libtenon.la

# The vendor examples.
check_LTLIBRARIES += tests/conformance/template.la
tests_conformance_template_la_SOURCES = examples/backend/template.c
tests_conformance_template_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_template_la_LIBADD = libtenon.la -lm

check_LTLIBRARIES += tests/conformance/npu.la
tests_conformance_npu_la_SOURCES = examples/npu/npu.c
tests_conformance_npu_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_npu_la_LIBADD = libtenon.la -lm

check_LTLIBRARIES += tests/conformance/snake.la
tests_conformance_snake_la_SOURCES = examples/operator/snake.c
tests_conformance_snake_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_conformance_snake_la_LIBADD = libtenon.la -lm

conformance_programs =
conformance_programs += tests/conformance/compiler
conformance_programs += tests/conformance/npu_model
conformance_programs += tests/conformance/openblas_threads
conformance_programs += tests/conformance/private_library
conformance_programs += tests/conformance/registry
tests_conformance_openblas_threads_LDADD = $(LDADD) $(DL_LIBS)
tests_conformance_private_library_LDADD = $(DL_LIBS)
tests_conformance_registry_LDADD = conformance/libkit.la $(LDADD)

conformance_scripts =
conformance_scripts += tests/conformance/compile.sh
conformance_scripts += tests/conformance/decompositions.sh
conformance_scripts += tests/conformance/examples.sh
conformance_scripts += tests/conformance/faults.sh
conformance_scripts += tests/conformance/gradients.sh
conformance_scripts += tests/conformance/guide.sh
conformance_scripts += tests/conformance/loader.sh
conformance_scripts += tests/conformance/model.sh
conformance_scripts += tests/conformance/mutants.sh
conformance_scripts += tests/conformance/narrow.sh
conformance_scripts += tests/conformance/openblas.sh
conformance_scripts += tests/conformance/reference.sh
conformance_scripts += tests/conformance/simd.sh

check_PROGRAMS += $(conformance_programs) tests/conformance/catalog
TESTS += $(conformance_programs) $(conformance_scripts)
EXTRA_DIST += $(conformance_scripts)
EXTRA_DIST += tests/conformance/conform.bash
EXTRA_DIST += tests/conformance/mutations
EXTRA_DIST += tests/conformance/plugins/loadable.c

# The pages that follow from the registry and the headers. They need every backend to be built.
tests_conformance_catalog_LDADD = conformance/libkit.la libtenon.la
CATALOG = env -u TENON_OPTIONS TENON_PLUGIN_PATH=modules/.libs tests/conformance/catalog
CLEANFILES += operators.md coverage.md api.md

catalog-pages: all tests/conformance/catalog$(EXEEXT)
	$(AM_V_GEN)$(CATALOG) operators >operators.md
	$(AM_V_at)$(CATALOG) backends simd openblas reference >coverage.md
	$(AM_V_at)cd $(srcdir) && packaging/make-reference $(filter %.h,$(sort $(pkginclude_HEADERS))) \
	    >$(abs_builddir)/api.md

update-docs: catalog-pages
	cp operators.md coverage.md api.md $(srcdir)/docs/

check-docs: catalog-pages
	@for page in operators.md coverage.md api.md; do \
	    diff -u $(srcdir)/docs/$$page $$page || { echo "docs/$$page is stale: make update-docs"; exit 1; }; \
	done

.PHONY: catalog-pages update-docs check-docs
