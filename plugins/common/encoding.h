/* From the bytes of a text file to UTF-8. */
#ifndef TENON_PLUGINS_ENCODING_H
#define TENON_PLUGINS_ENCODING_H

#include <tenon/plugin.h>

/* Terminated, and owned by `s`. `encoding` is a name that iconv knows, or NULL for the file's own.
 * A byte-order mark may remain, as U+FEFF. Fails for what is not text. */
char *text_as_utf8(tn_scope *s, const void *bytes, size_t count, const char *encoding);

#endif
