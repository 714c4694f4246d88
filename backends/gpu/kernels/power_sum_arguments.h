/* power_sum: the buffer gets one number from each group, which takes `chunk` elements of a row of
 * the table. A row's second word is its address. Both the host and the kernel read this file. */
#ifndef TENON_GPU_KERNELS_POWER_SUM_ARGUMENTS_H
#define TENON_GPU_KERNELS_POWER_SUM_ARGUMENTS_H

#include <stdint.h>

#ifndef TABLE_WORDS
#define TABLE_WORDS 4000
#endif

/* Values of the define POWER, besides 1 and 2. */
enum { POWER_ANY = 0, POWER_INFINITE = -1 };

typedef struct power_sum_arguments {
    uint64_t power;
    uint32_t rows, chunk; /* a multiple of 16 */
    uint64_t table[TABLE_WORDS];
} power_sum_arguments;

#endif
