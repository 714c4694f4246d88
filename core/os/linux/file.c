/* Reading files and folders, by POSIX. */
#include "core/os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(OS_PATH_BYTES == PATH_MAX, "realpath writes up to PATH_MAX bytes");

static os_file_status status_of(const struct stat *own) {
    return (os_file_status){.is_regular = S_ISREG(own->st_mode),
                            .is_folder = S_ISDIR(own->st_mode),
                            .is_stored = own->st_blocks != 0,
                            .identity = own->st_ino,
                            .bytes = (uint64_t)own->st_size,
                            .modified_s = own->st_mtim.tv_sec,
                            .modified_ns = own->st_mtim.tv_nsec};
}

bool os_file_get_status(os_file file, os_file_status *status) {
    struct stat own;
    if (fstat(file, &own) != 0) return false;
    *status = status_of(&own);
    return true;
}

bool os_path_get_status(const char *path, os_file_status *status) {
    struct stat own;
    if (stat(path, &own) != 0) return false;
    *status = status_of(&own);
    return true;
}

void os_make_folders(const char *path, bool is_private) {
    char part[OS_PATH_BYTES] = "";
    for (size_t i = 0; path[i] && i + 1 < sizeof part; i++) {
        part[i] = path[i];
        if (path[i + 1] == '/' || !path[i + 1]) mkdir(part, is_private ? 0700 : 0777);
    }
}

os_file os_file_open(const char *path, unsigned flags, os_file_status *status) {
    int mode = O_RDONLY | O_CLOEXEC;
    if (flags & OS_OPEN_NO_WAIT) mode |= O_NONBLOCK;
    if (flags & OS_OPEN_NO_LINK) mode |= O_NOFOLLOW;
    int file = open(path, mode);
    if (file < 0 || os_file_get_status(file, status)) return file;
    close(file);
    return OS_NO_FILE;
}

void os_file_close(os_file file) { close(file); }

int64_t os_file_read(os_file file, void *to, size_t bytes) {
    for (;;) {
        ssize_t got = read(file, to, bytes);
        if (got >= 0 || errno != EINTR) return got;
    }
}

int64_t os_file_read_at(os_file file, void *to, size_t bytes, uint64_t offset) {
    for (;;) {
        ssize_t got = pread(file, to, bytes, (off_t)offset);
        if (got >= 0 || errno != EINTR) return got;
    }
}

bool os_real_path(const char *path, char real[OS_PATH_BYTES]) { return realpath(path, real); }

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

bool os_list_folder(const char *path, void (*visit)(void *context, const char *name),
                    void *context) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0) return false;
    for (int i = 0; i < count; i++) {
        visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

bool os_glob_matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, 0) == 0;
}
