/* Reading files and folders. */
#ifndef TENON_CORE_OS_FILE_H
#define TENON_CORE_OS_FILE_H

#include "core/os/os.h"

typedef struct os_file_status {
    bool is_regular, is_folder;
    bool is_stored; /* it takes room on a disk, unlike those that the system makes up when read */
    uint64_t identity; /* which a file that replaces it does not share */
    uint64_t bytes;
    int64_t modified_s, modified_ns; /* since the epoch, and within that second */
} os_file_status;

enum {
    OS_OPEN_NO_WAIT = 1, /* not even for a pipe's writer */
    OS_OPEN_NO_LINK = 2  /* fails if the path's last part is a symbolic link */
};

/* For reading, and not inherited by other programs. OS_NO_FILE on failure. */
os_file os_file_open(const char *path, unsigned flags, os_file_status *status);
void os_file_close(os_file file);

/* Both give the number of bytes, which is 0 at the end and negative on failure. The second may be
 * called by several threads at once. */
int64_t os_file_read(os_file file, void *to, size_t bytes);
int64_t os_file_read_at(os_file file, void *to, size_t bytes, uint64_t offset);

bool os_file_get_status(os_file file, os_file_status *status);
bool os_path_get_status(const char *path, os_file_status *status);

/* Makes a folder and those above it, as far as it can; only their owner may enter private ones. */
void os_make_folders(const char *path, bool is_private);

/* The absolute path of something that exists, without links, and with '/' between its parts. */
bool os_real_path(const char *path, char real[OS_PATH_BYTES]);

/* Shows `visit` each name in the folder, in the order of strcmp. */
bool os_list_folder(const char *path, void (*visit)(void *context, const char *name),
                    void *context);

/* Whether the text matches a shell's pattern, whose wildcards here match '/' too. */
bool os_glob_matches(const char *pattern, const char *text);

#endif
