/* The wrappers that the linker puts between the core and the C library. */
#include "tests/survival/hazards.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WRAPPED(type, name, ...)                                                                   \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

static struct {
    atomic_int kind;
    atomic_long countdown;
    bool lasting;
} armed = {-1, 0, false};
static atomic_long live_blocks, live_bytes;
static long longest_read;

void hazard_arm(hazard kind, long spared, bool lasting) {
    armed.countdown = spared;
    armed.lasting = lasting;
    armed.kind = (int)kind;
}

bool hazard_disarm(void) {
    armed.kind = -1;
    return armed.countdown < 0;
}

void hazard_shorten_reads(long bytes) { longest_read = bytes; }

long hazard_live_blocks(void) { return live_blocks; }

long hazard_live_bytes(void) { return live_bytes; }

int hazard_open_files(void) {
    int count = 0;
    for (int file = 0; file < 32; file++) count += fcntl(file, F_GETFD) >= 0;
    return count;
}

bool hazard_strikes(hazard kind) {
    if (armed.kind != (int)kind) return false;
    long left = armed.countdown--;
    return left == 0 || (left < 0 && armed.lasting);
}

static bool strikes(hazard kind, int error) {
    if (!hazard_strikes(kind)) return false;
    errno = error;
    return true;
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    live_bytes += (long)malloc_usable_size(block);
    return block;
}

static void *uncounted(void *block) {
    live_blocks -= block != NULL;
    live_bytes -= (long)malloc_usable_size(block);
    return block;
}

WRAPPED(void *, malloc, size_t bytes) {
    return strikes(HAZARD_MEMORY, ENOMEM) ? NULL : counted(__real_malloc(bytes));
}

WRAPPED(void *, calloc, size_t count, size_t size) {
    return strikes(HAZARD_MEMORY, ENOMEM) ? NULL : counted(__real_calloc(count, size));
}

WRAPPED(void *, realloc, void *block, size_t bytes) {
    if (strikes(HAZARD_MEMORY, ENOMEM)) return NULL;
    return counted(__real_realloc(uncounted(block), bytes));
}

WRAPPED(int, posix_memalign, void **block, size_t alignment, size_t bytes) {
    int error =
        strikes(HAZARD_MEMORY, ENOMEM) ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
    if (!error) counted(*block);
    return error;
}

WRAPPED(void, free, void *block) { __real_free(uncounted(block)); }

WRAPPED(ssize_t, read, int file, void *buffer, size_t bytes) {
    static bool interrupts;
    if (strikes(HAZARD_READ, EIO)) return -1;
    if (longest_read && (interrupts = !interrupts)) {
        errno = EINTR;
        return -1;
    }
    return __real_read(file, buffer,
                       longest_read && bytes > (size_t)longest_read ? (size_t)longest_read : bytes);
}

WRAPPED(int, fsync, int file) {
    (void)file; /* the real one would only slow the test */
    return strikes(HAZARD_DISK, ENOSPC) ? -1 : 0;
}

WRAPPED(int, rename, const char *from, const char *to) {
    return strikes(HAZARD_DISK, ENOSPC) ? -1 : __real_rename(from, to);
}

static ssize_t write_stream(void *file, const char *bytes, size_t count) {
    return strikes(HAZARD_DISK, ENOSPC) ? 0 : write((int)(intptr_t)file, bytes, count);
}

static int seek_stream(void *file, off64_t *offset, int whence) {
    return (*offset = lseek((int)(intptr_t)file, *offset, whence)) < 0 ? -1 : 0;
}

static int close_stream(void *file) { return close((int)(intptr_t)file); }

/* A stream whose small buffer reaches the disk in many writes. */
WRAPPED(FILE *, fdopen, int file, const char *mode) {
    static char buffer[128];
    if (mode[0] != 'w') return __real_fdopen(file, mode); /* gcov's, to add up its counts */
    cookie_io_functions_t calls = {NULL, write_stream, seek_stream, close_stream};
    FILE *stream = fopencookie((void *)(intptr_t)file, mode, calls); /* NOLINT: a descriptor */
    if (stream) setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    return stream;
}
