/* Faulting memory in, and choosing the size of its pages by how long that takes. */
#include "backends/simd/gemm/pages.h"

enum {
    SLOW_NS = 2 * 1000 * 1000,
    SMALL_TURNS = 16, /* fills with small pages before huge ones are tried again */
    /* Huge pages' worth for each thread in one fill. Each CPU has its own free list of small pages,
     * and in a long fill the quickest CPU does the most. */
    SMALL_ROUNDS = 8
};

static void touch_huge(void *context, int64_t index, int worker) {
    (void)worker;
    ((char *)context)[index * HUGE_PAGE] = 0;
}

static void touch_small(void *context, int64_t index, int worker) {
    (void)worker;
    char *start = (char *)context + index * HUGE_PAGE;
    if (!tn_advise_memory(start, HUGE_PAGE, TN_ADVISE_POPULATE)) memset(start, 0, HUGE_PAGE);
}

int64_t pages_fill(const tn_job *job, page_supply *supply, char *start, int64_t max_pages) {
    const int64_t rounds = supply->small_turns ? SMALL_ROUNDS : 1;
    const int64_t pages = min(rounds * job->threads, max_pages), began = tn_clock_ns();
    if (!supply->small_turns) {
        tn_parallel(job->scope, pages, touch_huge, start);
        supply->huge_ns = tn_clock_ns() - began;
        supply->slow_tries = supply->huge_ns > SLOW_NS ? supply->slow_tries + 1 : 0;
        if (supply->slow_tries && !supply->small_failed) {
            /* The first slow try may have been chance. */
            supply->small_turns = supply->slow_tries == 1 ? 1 : SMALL_TURNS;
        }
        return pages;
    }
    tn_advise_memory(start, (size_t)pages * HUGE_PAGE, TN_ADVISE_SMALL_PAGES);
    tn_parallel(job->scope, pages, touch_small, start);
    tn_advise_memory(start, (size_t)pages * HUGE_PAGE, TN_ADVISE_HUGE_PAGES);
    const int64_t each_round = (tn_clock_ns() - began) / divide_up(pages, job->threads);
    supply->small_failed = each_round > supply->huge_ns * 3 / 4;
    supply->small_turns = supply->small_failed ? 0 : supply->small_turns - 1;
    return pages;
}
