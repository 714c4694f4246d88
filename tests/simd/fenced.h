/* For the micro-kernels' tests: arrays that end at a page which may not be touched. */
#ifndef TENON_TESTS_SIMD_FENCED_H
#define TENON_TESTS_SIMD_FENCED_H

#include "backends/simd/isa/cpu.h"
#include "tests/tap.h"

#include <math.h>

/* `count` words, at most 16384, that hold small whole numbers, so that sums of their products are
 * exact in any order. The array lasts for the next 7 calls. */
float *fenced(int64_t count);

/* The same, as `count` random bytes. */
uint8_t *fenced_bytes(int64_t count);

uint32_t random_bits(void);

/* Whether two numbers are within `tolerance`, or both NaN. The first miss of a check is noted. */
bool close_to(double got, double expected, double tolerance);

/* Reports `check` for each level of this CPU. */
void check_levels(bool (*check)(const isa *level), const char *name);

#endif
