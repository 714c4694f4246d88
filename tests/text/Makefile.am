TESTS += tests/text/commands.sh
EXTRA_DIST += tests/text/commands.sh tests/text/common.h tests/text/toy.h tests/text/data
EXTRA_DIST += tools/peers/record_text.py tools/peers/record_unicode.py tools/peers/record_decoder.py

if BUILD_TEXT
text_programs = tests/text/chat tests/text/failures tests/text/generate tests/text/tokenizers
endif
check_PROGRAMS += $(text_programs)
TESTS += $(text_programs)
TEXT_TEST_LIBS = libtenon-text.la $(TEXT_LIBS) $(LDADD)
tests_text_chat_CPPFLAGS = $(libtenon_text_la_CPPFLAGS)
tests_text_chat_LDADD = $(TEXT_TEST_LIBS)
tests_text_generate_CPPFLAGS = $(libtenon_text_la_CPPFLAGS)
tests_text_generate_LDADD = $(TEXT_TEST_LIBS)
tests_text_tokenizers_CPPFLAGS = $(libtenon_text_la_CPPFLAGS)
tests_text_tokenizers_LDADD = $(TEXT_TEST_LIBS)
tests_text_failures_CPPFLAGS = $(libtenon_text_la_CPPFLAGS)
tests_text_failures_LDADD = $(libtenon_text_la_OBJECTS) $(WRAPPED_LIBS) $(TEXT_LIBS)
tests_text_failures_LDFLAGS = $(WRAPPED_FLAGS)
