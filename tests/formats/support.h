/* What the tests of printing and files share. */
#ifndef TENON_TESTS_FORMATS_SUPPORT_H
#define TENON_TESTS_FORMATS_SUPPORT_H

#include "tests/tap.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* A file's content with a terminator, to be freed. `size` may be NULL. Bails out on failure. */
char *read_whole(const char *path, size_t *size);
void write_whole(const char *path, const void *bytes, size_t size);

/* The path of a file in tests/formats/files. */
const char *fixture(const char *name);

/* "2,3", or "-" for none. */
tn_dims parse_dims(const char *text);

/* "name=value", where a value of digits is an integer. It points into `text`, which it cuts. */
tn_attr parse_option(char *text);

/* "f32 [2, 3] 0123456789abcdef", where the last is the FNV-1a hash of the elements; or the error.
 * The text lasts until the next call, and the scope's error is cleared. */
const char *summary_of(tn_scope *s, tn_tensor *t);

/* The same from a recorded "float32|2,3|0123456789abcdef". */
const char *recorded_summary(char *fields);

/* Whether the format that the file's extension stands for was built. If not, one test
 * is skipped. */
bool can_test(const char *file);

/* Whether the scope failed for want of zlib. If so, the error is cleared and one test
 * is skipped. */
bool skipped_for_zlib(tn_scope *s);

/* Switches to a locale with a decimal comma, or skips one test if none is installed. */
bool use_comma_locale(void);

#endif
