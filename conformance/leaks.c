/* The ordeal of leaks: what the process holds must stop growing when the same work is repeated. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conformance/experiment.h"

/* Caches and pools grow for a while, or now and then. Only a leak grows in every turn. The later
 * turns are longer, to outlast a driver's pools. */
enum { TURNS = 16, SHORT_TURNS = 10, CYCLES_A_LONG_TURN = 10 };

enum { HEAP, MAPPINGS, DESCRIPTORS, RESOURCES };

static int64_t heap_bytes(void) {
#if defined __GLIBC__ && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    const struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
#else
    return 0;
#endif
}

static int64_t mapped_bytes(void) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    const bool is_read = file && fgets(text, sizeof text, file);
    if (file) fclose(file);
    return is_read ? strtoll(text, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static int64_t descriptor_count(void) {
    int64_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    while (listing && readdir(listing)) count++;
    if (listing) closedir(listing);
    return count;
}

/* A sanitizer or valgrind hides the heap, maps more as it goes, and finds leaks itself. */
static void measure(int64_t amounts[RESOURCES]) {
    amounts[HEAP] = heap_bytes();
    amounts[MAPPINGS] = amounts[HEAP] ? mapped_bytes() : 0;
    amounts[DESCRIPTORS] = descriptor_count();
}

/* Makes a plan, runs it on two shapes, and frees all. */
static void cycle(const experiment *first) {
    const trial own = *first->trial;
    experiment e, resized;
    if (first->subject->heartbeat) ++*first->subject->heartbeat;
    experiment_begin_sequel(&e, first, &own, 0, NULL);
    experiment_probe(&e);
    experiment_begin_sequel(&resized, &e, &own, 1, NULL);
    experiment_probe(&resized);
    experiment_probe(&e);
    tn_synchronize(e.tested);
    experiment_end(&resized);
    experiment_end(&e);

    tn_scope *s = tn_scope_new(first->subject->tested);
    tn_device_trim(s, first->subject->device);
    tn_device_trim(s, "cpu");
    tn_scope_free(s);
}

bool leaks_nothing(experiment *first, report *findings) {
    static const char *const names[RESOURCES] = {"bytes of the heap", "bytes of mappings or stacks",
                                                 "file descriptors"};
    int64_t start[RESOURCES], last[RESOURCES], now[RESOURCES];
    unsigned growing = (1U << RESOURCES) - 1;
    cycle(first);
    measure(start);
    int cycles = 0;
    for (int turn = 0; turn < TURNS && growing; turn++) {
        for (int i = 0; i < RESOURCES; i++) last[i] = turn ? now[i] : start[i];
        for (int i = turn < SHORT_TURNS ? 1 : CYCLES_A_LONG_TURN; i > 0; i--, cycles++)
            cycle(first);
        measure(now);
        for (int i = 0; i < RESOURCES; i++)
            if (now[i] <= last[i]) growing &= ~(1U << i);
    }
    for (int i = 0; i < RESOURCES; i++)
        if (growing >> i & 1)
            say(findings, "it leaks about %lld %s each time\n",
                (long long)((now[i] - start[i]) / cycles), names[i]);
    return !growing;
}
