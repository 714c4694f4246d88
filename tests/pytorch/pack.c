/* Making a zip archive in memory, with the plugins' own writer. */
#include "tests/pytorch/pack.h"

#include <stdlib.h>
#include <string.h>

#include "plugins/common/zip.h"

enum { MOST_ENTRIES = 256, MOST_NAME = 200, ENTRY_ROOM = 2 * MOST_NAME + 256 };

static size_t write_entries(tn_scope *s, FILE *file, const char *next, const char *end,
                            bool deflates) {
    zip_entry entries[MOST_ENTRIES];
    size_t count = 0;
    for (; next < end && count < MOST_ENTRIES && tn_scope_status(s) == TN_OK; count++) {
        const char *last = memmem(next, (size_t)(end - next), PACK_BETWEEN, strlen(PACK_BETWEEN));
        if (!last) last = end;
        const char *line_end = memchr(next, '\n', (size_t)(last - next));
        const char *content = line_end ? line_end + 1 : last;
        char name[MOST_NAME];
        snprintf(name, sizeof name, "archive/%.*s", line_end ? (int)(line_end - next) : 0, next);
        entries[count] = (zip_entry){string_of(s, name, strlen(name)),
                                     .method = deflates ? ZIP_DEFLATED : ZIP_STORED};
        if (entries[count].name)
            zip_write_entry(s, file, &entries[count],
                            &(zip_piece){content, (size_t)(last - content)}, 1);
        next = last == end ? end : last + strlen(PACK_BETWEEN);
    }
    if (tn_scope_status(s) == TN_OK) zip_write_directory(file, entries, count);
    return (size_t)ftello(file);
}

tn_graph *load_packed(tn_scope *s, const char *format, const void *entries, size_t size,
                      bool deflates) {
    size_t room = size + size / 100 + (size_t)MOST_ENTRIES * ENTRY_ROOM;
    char *archive = calloc(room, 1);
    FILE *file = archive ? fmemopen(archive, room, "r+") : NULL;
    size_t used =
        file ? write_entries(s, file, entries, (const char *)entries + size, deflates) : 0;
    if (file) fclose(file);
    tn_attr option = tn_attr_string("format", format);
    tn_graph *graph = tn_graph_load_memory(s, archive, used, &option, 1);
    free(archive);
    return graph;
}
