/* Where a saved file goes. It is written as a draft, which reaches its place only when whole. */
#ifndef TENON_CORE_OS_OUTPUT_H
#define TENON_CORE_OS_OUTPUT_H

#include <stdio.h>

#include "core/os/os.h"

enum { OS_OUTPUT_SCRATCH_BYTES = 1 << 20 };

typedef struct os_output {
    FILE *draft;                         /* empty and seekable */
    os_file draft_file;                  /* its descriptor */
    char draft_path[OS_PATH_BYTES + 64]; /* beside the target; "" if the draft has no name */
    char target[OS_PATH_BYTES];          /* with links followed */
    os_file existing;                    /* what is there, open for writing; none for a new file */
    bool is_stream;       /* a pipe, a device or an open descriptor: it is added to */
    bool is_elsewhere;    /* the draft is not in the target's folder, which is closed to us */
    bool is_half_written; /* a failed commit has damaged the target, so the draft stays */
} os_output;

/* To be closed, even if it fails. */
bool os_output_open(const char *path, os_output *out);

/* Puts the flushed draft in place. `scratch` has OS_OUTPUT_SCRATCH_BYTES. */
bool os_output_commit(os_output *out, char *scratch);

/* Discards a draft that was not committed. */
void os_output_close(os_output *out);

#endif
