/* What belongs to the whole process. */
#ifndef TENON_CORE_BASE_PROCESS_H
#define TENON_CORE_BASE_PROCESS_H

#include <tenon/backend.h>

#include "core/os/thread.h"

/* A copy that lasts for ever; equal texts give the same pointer. NULL without memory. */
const char *intern(tn_scope *s, const char *text);

/* The CPUs that affinity and the cgroup quota allow, as first seen. */
int usable_cpus(void);

/* tn_parallel. If it is `cancellable`, no more tasks start once the scope has been cancelled. */
void pool_run(tn_scope *s, int64_t count, tn_task *task, void *context, bool cancellable);

/* The memory that the machine has and the cgroup allows, as first seen; 0 if that is unknown. */
uint64_t host_memory_bytes(void);

/* What tn_set_logger asked for, or 0. */
extern int log_chosen_level;

#endif
