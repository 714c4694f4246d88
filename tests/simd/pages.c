/* Filling fresh memory, with either size of page, keeps to its range. */
#include "backends/simd/gemm/pages.h"
#include "tests/tap.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 5 };

static bool is_resident(char *address) {
    unsigned char state = 0;
    return mincore(address, (size_t)sysconf(_SC_PAGESIZE), &state) == 0 && state & 1;
}

static void check(tn_scope *s, page_supply supply, const char *name) {
    const size_t bytes = (size_t)(PAGES + 2) * HUGE_PAGE;
    char *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = mapped + (-(uintptr_t)mapped & (HUGE_PAGE - 1));
    const tn_job job = {.scope = s, .threads = tn_scope_threads(s)};
    int64_t filled = 0;
    while (filled < PAGES) {
        filled += pages_fill(&job, &supply, start + filled * HUGE_PAGE, PAGES - filled);
    }
    bool right = filled == PAGES && !is_resident(start + filled * HUGE_PAGE);
    for (int64_t i = 0; i < PAGES; i++) right &= is_resident(start + i * HUGE_PAGE);
    tap_ok(right, "%s", name);
    munmap(mapped, bytes);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, 3);
    check(s, (page_supply){.small_failed = true}, "huge pages fill the range and no more");
    check(s, (page_supply){.huge_ns = INT32_MAX, .small_turns = 1}, "and so do small ones");
    tn_scope_free(s);
    return tap_done();
}
