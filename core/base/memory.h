/* The one allocator, checked sizes, and growing arrays. */
#ifndef TENON_CORE_BASE_MEMORY_H
#define TENON_CORE_BASE_MEMORY_H

#include <tenon/plugin.h>

enum { MEMORY_ALIGNMENT = 64 };

/* What TENON_MEMORY_LIMIT allows on a device of `total` bytes, which is 0 if that is unknown. */
uint64_t memory_limit(const tn_scope *s, uint64_t total);

/* Unset memory for tn_free; NULL, with the scope failed, if there is none. `s` may be NULL. */
void *memory_new(tn_scope *s, size_t bytes);

/* Zeros for os_unmap, from the start of a huge page and on such pages where the system has them. */
void *memory_map(tn_scope *s, size_t bytes);

char *memory_copy_text(tn_scope *s, const char *text);

/* Makes room for `needed` elements in the array at *array, doubling it as it goes. */
bool memory_reserve(tn_scope *s, void *array, size_t *capacity, size_t needed, size_t size);

/* Copies a struct that starts with its own size, as built against any release, into ours. */
void memory_copy_sized(void *ours, size_t our_size, const void *theirs);

/* The same for options that a program passed, which may be NULL. Fails if `size` was not set. */
bool memory_read_options(tn_scope *s, void *ours, size_t our_size, const void *theirs,
                         const char *type);

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t count, capacity;                                                                    \
    }

/* Appends to a LIST; false, with the scope failed, if there is no memory. */
#define LIST_ADD(s, list, ...)                                                                     \
    (((list).count < (list).capacity ||                                                            \
      memory_reserve(s, &(list).at, &(list).capacity, (list).count + 1, sizeof *(list).at)) &&     \
     ((list).at[(list).count++] = (__VA_ARGS__), true))

/* A bump allocator, for many small objects that are freed together. Starts zeroed. */
typedef struct bump_arena {
    struct bump_block *blocks;
    size_t left;
} bump_arena;

void *bump_alloc(tn_scope *s, bump_arena *a, size_t count, size_t size); /* zeroed */
void *bump_copy(tn_scope *s, bump_arena *a, const void *data, size_t count, size_t size);
const char *bump_copy_text(tn_scope *s, bump_arena *a, const char *text);
void bump_free(bump_arena *a);

#endif
