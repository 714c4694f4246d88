/* The one allocator, checked sizes, and growing arrays. */
#include "core/base/memory.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#include "core/base/process.h"
#include "core/base/scope.h"
#include "core/os/memory.h"

enum { BUMP_BLOCK = 16 << 10, ALWAYS_ALLOWED = 1 << 20 };

uint64_t memory_limit(const tn_scope *s, uint64_t total) {
    if (s->settings.memory_limit) return s->settings.memory_limit;
    if (s->settings.memory_percent && total)
        return total / 100 * (uint64_t)s->settings.memory_percent;
    return UINT64_MAX;
}

/* Only tensors are added up against the limit. But a file can also choose the size of a table or of
 * packed weights, so no one block may pass it. */
static bool is_allowed(tn_scope *s, size_t bytes) {
    if (bytes <= ALWAYS_ALLOWED || !s) return true;
    uint64_t limit = memory_limit(s, s->settings.memory_percent ? host_memory_bytes() : 0);
    if (bytes <= limit) return true;
    tn_fail(s, TN_ERROR_MEMORY,
            "out of memory on cpu: %zu bytes would pass TENON_MEMORY_LIMIT (%" PRIu64 ")", bytes,
            limit);
    return false;
}

static void *checked(tn_scope *s, void *memory, size_t bytes) {
    if (!memory) tn_fail(s, TN_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

/* count * size, at least 1 so that success is never NULL; 0 if that is too much. */
static size_t byte_count(tn_scope *s, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
        tn_fail(s, TN_ERROR_MEMORY, "out of memory: cannot allocate %zu times %zu bytes", count,
                size);
        return 0;
    }
    if (!bytes) return 1;
    return is_allowed(s, bytes) ? bytes : 0;
}

void *memory_new(tn_scope *s, size_t bytes) { return checked(s, os_malloc(bytes), bytes); }

void *tn_alloc(tn_scope *s, size_t count, size_t size) {
    size_t bytes = byte_count(s, count, size);
    return bytes ? checked(s, os_calloc(1, bytes), bytes) : NULL;
}

void *tn_alloc_aligned(tn_scope *s, size_t count, size_t size) {
    size_t bytes = byte_count(s, count, size);
    return bytes ? checked(s, os_malloc_aligned(bytes, MEMORY_ALIGNMENT), bytes) : NULL;
}

void *memory_map(tn_scope *s, size_t bytes) {
    return byte_count(s, bytes, 1) ? checked(s, os_map_huge(bytes), bytes) : NULL;
}

void *tn_realloc(tn_scope *s, void *memory, size_t count, size_t size) {
    size_t bytes = byte_count(s, count, size);
    return bytes ? checked(s, os_realloc(memory, bytes), bytes) : NULL;
}

void tn_free(void *memory) { os_free(memory); }

char *memory_copy_text(tn_scope *s, const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = memory_new(s, bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

bool memory_reserve(tn_scope *s, void *array, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return true;
    size_t larger = *capacity ? *capacity * 2 : 8;
    if (larger < needed) larger = needed;
    void *memory;
    memcpy(&memory, array, sizeof memory);
    memory = tn_realloc(s, memory, larger, size);
    if (!memory) return false;
    memcpy(array, &memory, sizeof memory);
    *capacity = larger;
    return true;
}

void memory_copy_sized(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (theirs) {
        size_t their_size = *(const size_t *)theirs;
        memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    }
    *(size_t *)ours = our_size;
}

bool memory_read_options(tn_scope *s, void *ours, size_t our_size, const void *theirs,
                         const char *type) {
    memory_copy_sized(ours, our_size, theirs);
    if (!theirs || *(const size_t *)theirs >= sizeof(size_t)) return true;
    tn_fail(s, TN_ERROR_ARGUMENT, "set the options' `size` to sizeof(%s)", type);
    return false;
}

struct bump_block {
    struct bump_block *next;
    alignas(max_align_t) char bytes[];
};

/* Each block is handed out from its end, so `left` is also the place of the last allocation. */
void *bump_alloc(tn_scope *s, bump_arena *a, size_t count, size_t size) {
    size_t bytes = byte_count(s, count, size);
    if (!bytes) return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    if (bytes > a->left) {
        size_t capacity = bytes > BUMP_BLOCK ? bytes : BUMP_BLOCK;
        struct bump_block *block = memory_new(s, sizeof *block + capacity);
        if (!block) return NULL;
        block->next = a->blocks;
        *a = (bump_arena){block, capacity};
    }
    a->left -= bytes;
    return memset(a->blocks->bytes + a->left, 0, bytes);
}

void *bump_copy(tn_scope *s, bump_arena *a, const void *data, size_t count, size_t size) {
    void *copy = bump_alloc(s, a, count, size);
    return copy && count ? memcpy(copy, data, count * size) : copy;
}

const char *bump_copy_text(tn_scope *s, bump_arena *a, const char *text) {
    return bump_copy(s, a, text, strlen(text) + 1, 1);
}

void bump_free(bump_arena *a) {
    while (a->blocks) {
        struct bump_block *next = a->blocks->next;
        tn_free(a->blocks);
        a->blocks = next;
    }
    a->left = 0;
}
