/* Filling fresh memory, with either size of page, keeps to its range. */
#include "tests/tap.h"

#include <sys/mman.h>
#include <tenon/system.h>
#include <unistd.h>

enum { PAGES = 5 };

static bool is_resident(char *address) {
    unsigned char state = 0;
    return mincore(address, (size_t)sysconf(_SC_PAGESIZE), &state) == 0 && state & 1;
}

static void mark(void *context, void *page) {
    (void)context;
    ((char *)page)[1] = 7;
}

static void check(tn_scope *s, tn_page_supply supply, const char *name) {
    const size_t bytes = (size_t)(PAGES + 2) * TN_HUGE_PAGE;
    char *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = mapped + (-(uintptr_t)mapped & (TN_HUGE_PAGE - 1));
    int64_t filled = 0;
    while (filled < PAGES) {
        filled +=
            tn_prefault(s, &supply, start + filled * TN_HUGE_PAGE, PAGES - filled, mark, NULL);
    }
    bool right = filled == PAGES && !is_resident(start + filled * TN_HUGE_PAGE);
    for (int64_t i = 0; i < PAGES; i++) right &= is_resident(start + i * TN_HUGE_PAGE);
    for (int64_t i = 0; i < PAGES; i++) right &= start[i * TN_HUGE_PAGE + 1] == 7;
    tap_ok(right, "%s", name);
    munmap(mapped, bytes);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, 3);
    check(s, (tn_page_supply){0}, "huge pages fill the range and no more");
    check(s, (tn_page_supply){.small_turns = 1}, "and so do small ones");
    tn_scope_free(s);
    return tap_done();
}
