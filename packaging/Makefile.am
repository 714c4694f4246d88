# What lets other builds, shells and machines use an installed tenon.
EXTRA_DIST += packaging/tenon-config.cmake.in packaging/tenon-config-version.cmake.in
EXTRA_DIST += packaging/completion.bash packaging/make-bundle packaging/make-manual
EXTRA_DIST += packaging/make-reference packaging/make_cxx.py packaging/cxx-forms.txt
EXTRA_DIST += packaging/gdb_printer.py

# The generated parts of tenon.hpp are kept in the tree, so that a build needs no Python.
CXX_GENERATED = functions.hpp layers.inc methods.inc
CLEANFILES += $(CXX_GENERATED)
update-docs: update-cxx
check-docs: check-cxx

update-cxx:
	$(srcdir)/packaging/make_cxx.py $(srcdir)/include/tenon/cxx

check-cxx:
	@$(srcdir)/packaging/make_cxx.py .
	@for part in $(CXX_GENERATED); do \
	    diff -u $(srcdir)/include/tenon/cxx/$$part $$part || { echo "$$part is stale: make update-cxx"; exit 1; }; \
	done

.PHONY: update-cxx check-cxx

# gdb looks for a library's script under its whole path and its real name.
gdb_folder = $(DESTDIR)$(datadir)/gdb/auto-load$(libdir)

install-data-local: libtenon.la
	$(MKDIR_P) "$(gdb_folder)"
	. ./libtenon.la && $(INSTALL_DATA) $(srcdir)/packaging/gdb_printer.py \
	    "$(gdb_folder)/$$(basename "$$(readlink -f ".libs/$$dlname")")-gdb.py"

uninstall-local:
	rm -f "$(gdb_folder)"/libtenon.*-gdb.py

cmakedir = $(libdir)/cmake/tenon
cmake_DATA = packaging/tenon-config.cmake packaging/tenon-config-version.cmake

completiondir = $(datadir)/bash-completion/completions
completion_DATA = packaging/tenon
CLEANFILES += packaging/tenon packaging/tenon.1

packaging/tenon: packaging/completion.bash
	$(AM_V_GEN)cp $(srcdir)/packaging/completion.bash $@

# The page is made by running the command.
if !CROSS_COMPILING
nodist_man1_MANS = packaging/tenon.1
endif

packaging/tenon.1: tools/tenon$(EXEEXT) packaging/make-manual docs/running.md
	$(AM_V_GEN)$(srcdir)/packaging/make-manual tools/tenon >$@.part && mv $@.part $@

# make bundle [PLUGINS='simd reference onnx']
BUNDLE = tenon-$(VERSION)-$(host_cpu)
bundle: all
	rm -rf bundle && $(MAKE) $(AM_MAKEFLAGS) install-strip DESTDIR='$(abs_builddir)/bundle/stage'
	mv 'bundle/stage$(prefix)' bundle/$(BUNDLE) && rm bundle/$(BUNDLE)/lib/*.la
	$(srcdir)/packaging/make-bundle bundle/$(BUNDLE) $(BUNDLE).tar.gz $(PLUGINS)
	rm -rf bundle

.PHONY: bundle

EXTRA_DIST += debian/changelog debian/control debian/copyright debian/rules debian/source/format
EXTRA_DIST += debian/libtenon1.install debian/libtenon-dev.install debian/libtenon-dev.docs
EXTRA_DIST += debian/libtenon-text1.install debian/tenon.install
EXTRA_DIST += packaging/freeze-abi packaging/layout.py
