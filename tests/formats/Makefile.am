# Printing, the file formats, and the commands that work on files.
check_LTLIBRARIES += tests/formats/libsupport.la
tests_formats_libsupport_la_SOURCES = tests/formats/support.c tests/formats/support.h
FORMATS_LDADD = tests/formats/libsupport.la $(LDADD)
EXTRA_DIST += tests/formats/files tests/formats/files.txt
EXTRA_DIST += tests/formats/pictures.txt tests/formats/printing.txt
EXTRA_DIST += tests/formats/processors.txt

check_PROGRAMS += tests/formats/damage
TESTS += tests/formats/damage
tests_formats_damage_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/destinations
TESTS += tests/formats/destinations
tests_formats_destinations_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/pictures
TESTS += tests/formats/pictures
tests_formats_pictures_LDADD = plugins/libencoding.la $(FORMATS_LDADD) $(JANSSON_LIBS)
tests_formats_pictures_CPPFLAGS = $(tools_tenon_CPPFLAGS)
tests_formats_pictures_SOURCES = tests/formats/pictures.c tools/cli/picture.c tools/cli/resample.c
tests_formats_pictures_SOURCES += tools/cli/preparation.c tools/cli/processor_config.c
tests_formats_pictures_SOURCES += tools/cli/text.c

check_PROGRAMS += tests/formats/plots
TESTS += tests/formats/plots
tests_formats_plots_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/printing
TESTS += tests/formats/printing
tests_formats_printing_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/reading
TESTS += tests/formats/reading
tests_formats_reading_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/saving
TESTS += tests/formats/saving
tests_formats_saving_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/sound
TESTS += tests/formats/sound
tests_formats_sound_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/tables
TESTS += tests/formats/tables
tests_formats_tables_LDADD = $(FORMATS_LDADD)

check_PROGRAMS += tests/formats/decimals
TESTS += tests/formats/decimals

TESTS += tests/formats/commands.sh
EXTRA_DIST += tests/formats/commands.sh
EXTRA_DIST += tools/peers/record_files.py tools/peers/record_printing.py
EXTRA_DIST += tools/peers/record_processors.py
EXTRA_DIST += tools/peers/train_fashion.py tools/peers/quantize_fashion.py examples/fashion
