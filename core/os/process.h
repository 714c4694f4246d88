/* The process, its share of the machine, and the clock. */
#ifndef TENON_CORE_OS_PROCESS_H
#define TENON_CORE_OS_PROCESS_H

#include "core/os/os.h"

int64_t os_process_id(void);

/* Has `handler` called in the child after every fork. */
bool os_after_fork(void (*handler)(void));

/* An environment variable; NULL if it is unset, or if the program runs with raised privileges. */
const char *os_environment(const char *name);

/* The CPUs that the process may use, by its affinity and its quota. Below 1 if that is unknown. */
int os_cpu_count(void);

/* The memory that the machine has and the process may use; 0 if that is unknown. */
uint64_t os_memory_bytes(void);

/* A monotonic clock. */
int64_t os_clock_ns(void);

#endif
