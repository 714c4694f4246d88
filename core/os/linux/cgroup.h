/* The limits that the process's control groups and their ancestors set, in version 1 or 2. `root`
 * is the folder that has proc/ and sys/: "" for the system's own. */
#ifndef TENON_CORE_OS_LINUX_CGROUP_H
#define TENON_CORE_OS_LINUX_CGROUP_H

#include <stdint.h>

/* The quota of time, in CPUs rounded up; INT64_MAX if there is none. */
int64_t cgroup_cpus(const char *root);

/* INT64_MAX, or near that, if there is no limit. */
int64_t cgroup_memory_bytes(const char *root);

#endif
