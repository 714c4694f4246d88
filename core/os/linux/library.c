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
    const char *path = os_library_path(library_path);
    if (!path || !os_real_path(path, library_path)) library_path[0] = '\0';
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

const char *os_library_inspect(const char *path) {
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

void *os_library_open(const char *name, const char **problem) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) *problem = dlerror();
    return library;
}

void *os_library_symbol(void *library, const char *name) {
    return dlsym(library ? library : RTLD_DEFAULT, name);
}

const char *os_library_path(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : NULL;
}
