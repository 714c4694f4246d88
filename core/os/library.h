/* Shared libraries. None is ever closed. */
#ifndef TENON_CORE_OS_LIBRARY_H
#define TENON_CORE_OS_LIBRARY_H

#include "core/os/os.h"

typedef void os_function(void);

/* Binds all its symbols now, and keeps them from other libraries. One file always gives the same
 * handle. On failure, *problem says why, until the next call here. */
void *os_library_open(const char *path, const char **problem);

/* NULL if the library does not export it. */
os_function *os_library_function(void *library, const char *name);

/* The real path of the file that this code was loaded from, or "". */
const char *os_own_library_path(void);

#endif
