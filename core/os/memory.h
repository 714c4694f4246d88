/* Pages, and the heap. */
#ifndef TENON_CORE_OS_MEMORY_H
#define TENON_CORE_OS_MEMORY_H

#include "core/os/os.h"

enum { OS_HUGE_PAGE = 2 << 20 };

size_t os_page_bytes(void);

/* For os_free. A large block lies on huge pages where the system has them. */
void *os_malloc_aligned(size_t bytes, size_t alignment);

/* Gives the heap's free blocks back to the system. */
void os_trim_heap(void);

/* Writable zeros, for os_unmap. The first are on huge pages where the system has them; of the
 * second, only the pages that are written take memory. */
void *os_map_huge(size_t bytes);
void *os_map_sparse(size_t bytes);

/* A private mapping of a file's start, for os_unmap. */
void *os_map_file(os_file file, size_t bytes, bool read_only);

void os_unmap(void *start, size_t bytes);

/* The rest take whole pages of a mapping. */

/* Whether the system is to make new huge pages here. */
bool os_prefer_huge_pages(void *start, size_t bytes, bool huge);

/* Faults the pages in, for writing. */
bool os_populate_pages(void *start, size_t bytes);

/* Frees the pages. A file's are read again when needed; others lose their content. */
void os_discard_pages(void *start, size_t bytes);

/* Allows reading and writing, or neither. */
void os_protect_pages(void *start, size_t bytes, bool accessible);

#endif
