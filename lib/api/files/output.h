/* Where a saved file goes. It is written as a draft, which reaches its place only when whole. */
#ifndef TENON_LIB_API_FILES_OUTPUT_H
#define TENON_LIB_API_FILES_OUTPUT_H

#include <limits.h>
#include <stdio.h>

#include <tenon/plugin.h>

typedef struct output {
    FILE *draft;                    /* empty and seekable */
    int draft_file;                 /* its descriptor */
    char draft_path[PATH_MAX + 64]; /* beside the target; "" if the draft has no name */
    char target[PATH_MAX];          /* with links followed */
    int existing;                   /* what is there, open for writing; -1 for a new file */
    bool is_stream;                 /* a pipe, a device or an open descriptor: it is added to */
} output;

/* False after failing, with nothing left to close. */
bool output_open(tn_scope *s, const char *path, output *out);

/* Fails if a write to the draft did. */
void output_flush(tn_scope *s, output *out);

/* Puts the flushed draft in place or, if the scope has failed, discards it. */
void output_close(tn_scope *s, output *out);

#endif
