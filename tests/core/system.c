/* What plugins get of the operating system. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tenon/plugin.h>
#include <tenon/system.h>

#include "tests/tap.h"

enum { ADDITIONS = 100000, HUGE_PAGE = 2 << 20 };

static tn_mutex mutex;
static int64_t total;

static void *add_many(void *unused) {
    for (int i = 0; i < ADDITIONS; i++) {
        tn_mutex_lock(&mutex);
        total++;
        tn_mutex_unlock(&mutex);
    }
    return unused;
}

static void test_mutex(void) {
    pthread_t other;
    pthread_create(&other, NULL, add_many, NULL);
    add_many(NULL);
    pthread_join(other, NULL);
    tap_int(total, INT64_C(2) * ADDITIONS, "under a zeroed mutex, two threads lose no addition");
}

static void test_libraries(void) {
    const char *problem = NULL;
    void *library = tn_library_open(tap_build_path("modules/.libs/reference.so"), &problem);
    void *entry = library ? tn_library_symbol(library, "tn_plugin_entry") : NULL;
    tap_ok(entry && !problem, "a library opens, and gives its symbol");
    const char *path = tn_library_path(entry);
    tap_ok(path && strstr(path, "/reference.so"), "an address leads back to its file");
    tap_ok(!tn_library_symbol(NULL, "tn_plugin_entry"), "its symbols are kept from the program");
    tap_ok(tn_library_symbol(NULL, "tn_call"), "those that the program links are found");
    tap_ok(!tn_library_symbol(library, "no_such_symbol"), "a missing symbol is NULL");
    library = tn_library_open("libnowhere.so.7", &problem);
    tap_ok(!library && problem && strstr(problem, "libnowhere.so.7"), "a missing library is named");
    tap_ok(!tn_library_open(NULL, NULL), "a name of NULL opens nothing");
}

static void test_advice(void) {
    char *pages = tn_alloc_aligned(NULL, HUGE_PAGE, 1);
    memset(pages, 7, HUGE_PAGE);
    for (int advice = TN_ADVISE_HUGE_PAGES; advice <= TN_ADVISE_POPULATE; advice++)
        tn_advise_memory(pages, HUGE_PAGE, (tn_advice)advice);
    tap_ok(pages[0] == 7 && pages[HUGE_PAGE - 1] == 7, "advice leaves the content alone");
    tap_ok(!tn_advise_memory(pages + 1, 1, TN_ADVISE_POPULATE), "part of a page is refused");
    tn_free(pages);
}

int main(void) {
    int64_t before = tn_clock_ns();
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    tap_ok(tn_clock_ns() - before >= 2000000, "the clock counts nanoseconds");

    setenv("TENON_TEST_VARIABLE", "set", 1);
    tap_text(tn_environment("TENON_TEST_VARIABLE"), "set", "a variable has its value");
    unsetenv("TENON_TEST_VARIABLE");
    tap_ok(!tn_environment("TENON_TEST_VARIABLE"), "an unset one is NULL");

    test_mutex();
    test_libraries();
    test_advice();
    return tap_done();
}
