/* Pages and the heap, by mmap and madvise. */
#include "core/os/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* from Linux 5.14 */
#endif

size_t os_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *os_malloc_aligned(size_t bytes, size_t alignment) {
    void *memory = NULL;
    bool huge = bytes >= OS_HUGE_PAGE;
    if (posix_memalign(&memory, huge ? OS_HUGE_PAGE : alignment, bytes) != 0) return NULL;
    /* Whole huge pages only: one over the tail would be mostly waste. */
    if (huge) madvise(memory, bytes / OS_HUGE_PAGE * OS_HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void os_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0); /* glibc keeps freed blocks of up to 32 MiB */
#endif
}

static void *map(size_t bytes, int protection, int flags, int file) {
    void *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | flags, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Maps a huge page too many, and cuts the ends so that it starts on one. */
void *os_map_huge(size_t bytes) {
    size_t page = os_page_bytes();
    size_t rounded = (bytes + page - 1) / page * page;
    char *wider = map(rounded + OS_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
    if (!wider) return NULL;
    size_t before = -(uintptr_t)wider & (OS_HUGE_PAGE - 1);
    if (before) munmap(wider, before);
    munmap(wider + before + rounded, OS_HUGE_PAGE - before);
    madvise(wider + before, rounded, MADV_HUGEPAGE);
    return wider + before;
}

void *os_map_sparse(size_t bytes) {
    return map(bytes, PROT_READ | PROT_WRITE, MAP_NORESERVE | MAP_ANONYMOUS, -1);
}

void *os_map_file(os_file file, size_t bytes, bool read_only) {
    return map(bytes, read_only ? PROT_READ : PROT_READ | PROT_WRITE, MAP_NORESERVE, file);
}

void os_unmap(void *start, size_t bytes) { munmap(start, bytes); }

bool os_prefer_huge_pages(void *start, size_t bytes, bool huge) {
    return madvise(start, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE) == 0;
}

bool os_populate_pages(void *start, size_t bytes) {
    return madvise(start, bytes, MADV_POPULATE_WRITE) == 0;
}

void os_discard_pages(void *start, size_t bytes) { madvise(start, bytes, MADV_DONTNEED); }

void os_protect_pages(void *start, size_t bytes, bool accessible) {
    mprotect(start, bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}
