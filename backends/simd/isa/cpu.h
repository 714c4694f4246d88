/* What this CPU can do: its levels, its caches and its floating-point mode. */
#ifndef TENON_SIMD_ISA_CPU_H
#define TENON_SIMD_ISA_CPU_H

#include "backends/simd/isa/isa.h"

enum { MAX_LEVELS = 4 };

/* The levels that both this build and this CPU have, best first, each without the kernels whose
 * extensions the CPU lacks. Gives their number, which is at least 1. */
int cpu_levels(isa levels[MAX_LEVELS]);

/* Bytes in one core's data cache of level 1 or 2; a common size where the system does not say. */
int64_t cpu_cache_bytes(int level);

/* Whether a multiplication takes a hundred cycles or more if it meets a subnormal number. */
bool cpu_is_slow_on_subnormals(void);
bool cpu_has_separate_adders(void);

/* The first makes this thread, and the tasks that it hands out, treat subnormal numbers as zero
 * (FTZ and DAZ); the second undoes that. Each gives the mode to restore. */
uint64_t cpu_flush_subnormals(void);
uint64_t cpu_keep_subnormals(void);
void cpu_restore_mode(uint64_t mode);

#endif
