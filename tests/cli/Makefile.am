TESTS += tests/cli/installed.sh tests/cli/run.sh
EXTRA_DIST += tests/cli/installed.sh tests/cli/run.sh

# One installed copy for all the tests. Installing relinks the plugins inside the build tree, so it
# must be over before any test starts. `make -n`, which debhelper tries first, runs the line with
# $(MAKE) too, so that one must not leave the stamp.
check_DATA = tests/stage.log
tests/stage.log: $(lib_LTLIBRARIES) $(plugin_LTLIBRARIES) $(bin_PROGRAMS) $(HEADERS) $(DATA) $(MANS) \
    packaging/gdb_printer.py
	$(AM_V_GEN)rm -rf tests/stage
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/tests/stage' >$@.part 2>&1 || \
	    { cat $@.part; exit 1; }
	$(AM_V_at)mv $@.part $@

clean-local:
	rm -rf tests/stage tests/stage.log
