/* Shared libraries. None is ever closed. */
#ifndef TENON_CORE_OS_LIBRARY_H
#define TENON_CORE_OS_LIBRARY_H

#include "core/os/os.h"

/* Why the file is not safe to open, or NULL. */
const char *os_library_inspect(const char *path);

/* Binds all its symbols now, and keeps them from other libraries. One file always gives the same
 * handle. On failure, *problem says why, until the thread's next call here. */
void *os_library_open(const char *name, const char **problem);

/* NULL if there is none. A `library` of NULL stands for the program and what it links. */
void *os_library_symbol(void *library, const char *name);

/* The file that the address lies in, or NULL. */
const char *os_library_path(const void *address);

/* The real path of the file that this code was loaded from, or "". */
const char *os_own_library_path(void);

#endif
