/* What the portable headers of core/os/ leave to each system. */
#ifndef TENON_CORE_OS_LINUX_TYPES_H
#define TENON_CORE_OS_LINUX_TYPES_H

#include <pthread.h>
#include <stdlib.h>

typedef pthread_mutex_t os_mutex;
typedef pthread_cond_t os_condition;
#define OS_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER

typedef int os_file;
#define OS_NO_FILE (-1)

enum { OS_PATH_BYTES = 4096 };
#define OS_PATH_LIST_SEPARATOR ':'
#define OS_LIBRARY_SUFFIX ".so"

/* The heap. os_free also takes what os_malloc_aligned gives. */
#define os_malloc malloc
#define os_calloc calloc
#define os_realloc realloc
#define os_free free

#endif
