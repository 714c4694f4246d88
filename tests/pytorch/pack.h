/* Loading an archive that is spelt out: entries of "NAME\nCONTENT", with PACK_BETWEEN between. */
#ifndef TENON_TESTS_PYTORCH_PACK_H
#define TENON_TESTS_PYTORCH_PACK_H

#include <tenon/tenon.h>

#define PACK_BETWEEN "\n\f\f\n"

tn_graph *load_packed(tn_scope *s, const char *format, const void *entries, size_t size,
                      bool deflates);

#endif
