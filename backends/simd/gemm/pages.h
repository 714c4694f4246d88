/* Having the system supply fresh memory, on all threads and in the size of page that comes fastest.
 *
 * Huge pages usually come five times as fast as small ones, and are a few percent faster to use.
 * But the system may have to make room for each, or, in a virtual machine, get it back from the
 * host, and a load then takes several times as long. Small pages serve for as long as that lasts,
 * and Linux joins them into huge ones over the next minutes. */
#ifndef TENON_SIMD_GEMM_PAGES_H
#define TENON_SIMD_GEMM_PAGES_H

#include "backends/simd/simd.h"

enum { HUGE_PAGE = 2 << 20 };

/* Starts as zeros. */
typedef struct page_supply {
    int64_t huge_ns;   /* what the last huge pages took */
    int slow_tries;    /* of them, in a row */
    int small_turns;   /* before they are tried again */
    bool small_failed; /* they were no faster */
} page_supply;

/* Prefaults some huge pages' worth of memory from `start`, which is aligned to one. Gives how many:
 * from 1 to `max_pages`. */
int64_t pages_fill(const tn_job *job, page_supply *supply, char *start, int64_t max_pages);

#endif
