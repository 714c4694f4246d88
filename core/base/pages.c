/* Faulting memory in, and choosing the size of its pages by how long that takes. */
#include <string.h>
#include <tenon/backend.h>
#include <tenon/scope.h>
#include <tenon/system.h>

#include "core/os/memory.h"

_Static_assert((int)TN_HUGE_PAGE == (int)OS_HUGE_PAGE, "large blocks are aligned for tn_prefault");

enum {
    SLOW_NS = 2 * 1000 * 1000,
    SMALL_TURNS = 32, /* fills with small pages before huge ones are tried again */
    /* Huge pages' worth for each thread in one fill. Each CPU has its own free list of small pages,
     * and in a long fill the quickest CPU does the most. What is not used yet adds to the peak. */
    SMALL_ROUNDS = 4
};

typedef struct prefault {
    char *start;
    bool small;
    tn_page_filler *fill;
    void *context;
} prefault;

static void fault_in(void *context, int64_t index, int worker) {
    (void)worker;
    const prefault *work = context;
    char *page = work->start + index * TN_HUGE_PAGE;
    if (!work->small)
        *page = 0;
    else if (!tn_advise_memory(page, TN_HUGE_PAGE, TN_ADVISE_POPULATE))
        memset(page, 0, TN_HUGE_PAGE);
    if (work->fill) work->fill(work->context, page);
}

int64_t tn_prefault(tn_scope *s, tn_page_supply *supply, void *start, int64_t max_pages,
                    tn_page_filler *fill, void *context) {
    prefault work = {start, supply->small_turns > 0, fill, context};
    int64_t threads = tn_scope_threads(s), pages = (work.small ? SMALL_ROUNDS : 1) * threads;
    if (pages > max_pages) pages = max_pages;
    if (work.small) {
        tn_advise_memory(start, (size_t)pages * TN_HUGE_PAGE, TN_ADVISE_SMALL_PAGES);
        tn_parallel(s, pages, fault_in, &work);
        tn_advise_memory(start, (size_t)pages * TN_HUGE_PAGE, TN_ADVISE_HUGE_PAGES);
        supply->small_turns--;
        return pages;
    }
    int64_t began = tn_clock_ns();
    tn_parallel(s, pages, fault_in, &work);
    supply->slow_tries = tn_clock_ns() - began > SLOW_NS ? supply->slow_tries + 1 : 0;
    /* The first slow try may have been chance. Small pages pay even if fresh ones come no faster,
     * since those that a weight leaves when it is packed can all hold the next one. */
    if (supply->slow_tries) supply->small_turns = supply->slow_tries == 1 ? 1 : SMALL_TURNS;
    return pages;
}
