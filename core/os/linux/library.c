/* Shared libraries, by the ELF dynamic loader. */
#include "core/os/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "core/os/file.h"

static char library_path[OS_PATH_BYTES];

/* At load time, because the loader's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void locate_library(void) {
    Dl_info found;
    if (!dladdr(library_path, &found) || !realpath(found.dli_fname, library_path))
        library_path[0] = '\0';
}

const char *os_own_library_path(void) { return library_path; }

/* The dynamic loader maps what the headers promise, and a missing page then kills the process. */
static bool is_cut_short(int file, uint64_t size) {
    ElfW(Ehdr) header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
        return false; /* dlopen says what it is instead */
    for (unsigned i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) part;
        if (pread(file, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) !=
                sizeof part ||
            part.p_offset + part.p_filesz > size)
            return true;
    }
    return false;
}

/* Why the file is not safe to give to dlopen, or NULL. */
static const char *inspect(const char *path) {
    os_file_status status;
    os_file file = os_file_open(path, OS_OPEN_NO_WAIT, &status);
    if (file == OS_NO_FILE) return strerror(errno);
    const char *problem = NULL;
    if (!status.is_regular)
        problem = "not a regular file";
    else if (is_cut_short(file, status.bytes))
        problem = "the file is cut short";
    os_file_close(file);
    return problem;
}

void *os_library_open(const char *path, const char **problem) {
    *problem = inspect(path);
    if (*problem) return NULL;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (handle) return handle;
    const char *reason = dlerror();
    size_t length = strlen(path);
    bool repeats_path = strncmp(reason, path, length) == 0 && reason[length] == ':';
    *problem = repeats_path ? reason + length + 2 : reason;
    return NULL;
}

os_function *os_library_function(void *library, const char *name) {
    os_function *function;
    void *symbol = dlsym(library, name);
    memcpy(&function, &symbol, sizeof function);
    return function;
}
