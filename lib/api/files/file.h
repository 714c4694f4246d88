/* The one place that opens files, and the choice of a format for them. */
#ifndef TENON_LIB_API_FILES_FILE_H
#define TENON_LIB_API_FILES_FILE_H

#include "core/os/file.h"
#include "core/registry/call.h"

typedef enum purpose { FOR_ANYTHING, FOR_TENSORS, FOR_GRAPH, FOR_SAVING, FOR_SAVING_GRAPH } purpose;

/* What becomes of a large file. A small one is read whole in any case. */
typedef enum file_access {
    FILE_READ,
    FILE_MAPPED,
    FILE_ENDS /* enough to see a format by: its two ends are read, with zeros between */
} file_access;

/* A load in progress, which a scope's settings point to. */
typedef struct loading {
    file_access access;
    LIST(struct read_file) files;
} loading;

typedef struct read_file {
    char *path;
    os_file_status status;
} read_file;

/* If the load has read several files, fails unless each is still what was read: a model must not
 * get the weights of the one that replaced it. */
void loading_finish(tn_scope *s, loading *load);

/* The bytes of the open file at `path`, as a u8 vector. */
tn_tensor *file_content(tn_scope *s, os_file file, const char *path, const os_file_status *status,
                        bool read_only);

/* Fails the scope with the text of errno, and gives NULL. */
void *fail_with_errno(tn_scope *s);

/* Fills in the source's content from its path. Models are read-only, so that their pages can go. */
bool source_read(tn_scope *s, tn_source *source, bool read_only);

/* The same from a copy of the program's memory. */
bool source_copy(tn_scope *s, tn_source *source, const void *data, size_t bytes, bool read_only);

/* The format that the option "format", the content or the extension names; else fails. */
const format *format_choose(tn_scope *s, const tn_source *source, purpose use,
                            const tn_attr *options, int count);

/* The options that are for the format, checked, in a list that the scope owns. `taken` names one
 * that the core will handle if the format does not, or is NULL. */
const tn_attr *format_options(tn_scope *s, const format *f, const tn_attr *options, int *count,
                              const char *taken);

/* In lower case, without the dot; "" if there is none. */
typedef struct extension {
    char text[32];
} extension;
extension extension_of(const char *path);

#endif
