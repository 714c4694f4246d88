/* Counting the work that a device does: its launches, their groups and the bytes that they move.
 *
 * A kernel is taken to move each allocation that it is handed, whole and once, which is what
 * reaches a GPU's memory if its caches catch all reuse. That needs no run of the kernel, so with
 * EMULATED_CUDA_COUNT_ONLY=1 nothing is compiled, computed or copied. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/cuda/emulator/emulator.h"

static emulator_observer *observer;
static void *observer_context;

void emulator_observe(emulator_observer *function, void *context) {
    LOCKED;
    observer = function;
    observer_context = context;
}

bool only_counts(void) { return *setting("COUNT_ONLY", "0") == '1'; }

size_t bytes_handed(const CUdeviceptr *addresses, unsigned count) {
    size_t total = 0;
    for (unsigned i = 0; i < count; i++) {
        size_t bytes = 0, unused;
        CUdeviceptr start = allocation_of(addresses[i], &bytes);
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (allocation_of(addresses[earlier], &unused) == start) bytes = 0;
        total += bytes;
    }
    return total;
}

void count_work(const char *name, long groups, size_t bytes) {
    counts.kernels++;
    counts.groups += groups;
    counts.bytes_moved += (long)bytes;
    if (observer) observer(observer_context, name, groups, (long)bytes);
    const char *path = setting("LOG", NULL);
    if (!path) return;
    FILE *log = fopen(path, "ae");
    if (!log) abort();
    fprintf(log, "%s %ld %zu\n", name, groups, bytes);
    fclose(log);
}
