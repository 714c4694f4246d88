/* PyTorch's zip archives. All entries lie in one folder, whose name means nothing. */
#ifndef TENON_PLUGINS_PYTORCH_ARCHIVE_H
#define TENON_PLUGINS_PYTORCH_ARCHIVE_H

#include <string.h>

#include "plugins/common/importer.h"
#include "plugins/common/zip.h"

typedef struct archive {
    tn_scope *s;
    const tn_source *source;
    name_table names;     /* within the folder */
    zip_entry **entries;  /* for each name */
    tn_tensor **contents; /* likewise, once read */
    bool is_big_endian;
} archive;

/* For probes: whether a name at the end of the directory ends so. */
bool archive_lists(const tn_source *source, const char *ending);

bool archive_open(archive *a, tn_scope *s, const tn_source *source);

/* archive_open, but it refuses a zip bomb before anything is unpacked. */
bool archive_open_program(archive *a, tn_scope *s, const tn_source *source);

/* Checks the weights' checksums on the scope's threads, ahead of archive_read. `count` other tasks
 * go first. */
void archive_verify(archive *a, int count, tn_task *other, void *context);

/* The entry whose name is the two parts joined, as a u8 vector; TN_NONE if there is none. */
tn_tensor *archive_read(archive *a, const char *start, const char *rest);

/* What follows `prefix` in `text`; NULL if it does not start so. */
static inline const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static inline bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), wanted = strlen(ending);
    return length >= wanted && strcmp(text + length - wanted, ending) == 0;
}

#endif
