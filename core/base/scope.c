/* A scope's life, and what it owns. */
#include "core/base/scope.h"

#include <stdalign.h>
#include <string.h>

tn_scope scope_without_memory = {.status = TN_ERROR_MEMORY,
                                 .lock = LOCK_INITIALIZER,
                                 .message = "out of memory: cannot make a scope"};

/* What tn_scope_alloc gives. The caller's handle for it is `bytes`. */
typedef struct block {
    object object;
    alignas(max_align_t) char bytes[];
} block;

static bool is_handle_of(const void *handle, void *self) {
    return handle == self ||
           (((object *)self)->destroy == tn_free && handle == ((block *)self)->bytes);
}

/* A child of a failed scope starts with its error, so that the cause is not lost on the way. */
static void join_parent(tn_scope *s, tn_scope *parent) {
    lock_take(&parent->lock);
    s->settings = parent->settings;
    object_retain(s->settings.stream);
    s->recorder = parent->recorder;
    s->recording = parent->recording;
    atomic_init(&s->routing, atomic_load(&parent->routing));
    atomic_init(&s->cancelled, atomic_load(&parent->cancelled));
    s->parent = parent;
    s->next = parent->first_child;
    if (s->next) s->next->previous = s;
    parent->first_child = s;
    scope_pass_error(s, parent);
    lock_release(&parent->lock);
}

static void leave_parent(tn_scope *s) {
    lock_take(&s->parent->lock);
    tn_scope **link = s->previous ? &s->previous->next : &s->parent->first_child;
    *link = s->next;
    if (s->next) s->next->previous = s->previous;
    lock_release(&s->parent->lock);
}

tn_scope *tn_scope_new(tn_scope *parent) {
    tn_scope *s = parent == &scope_without_memory ? NULL : tn_alloc(NULL, 1, sizeof *s);
    if (!s) return &scope_without_memory;
    lock_init(&s->lock);
    s->activity.step = -1;
    if (parent)
        join_parent(s, parent);
    else
        settings_from_environment(s);
    return s;
}

static tn_scope *first_child(tn_scope *s) {
    lock_take(&s->lock);
    tn_scope *child = s->first_child;
    lock_release(&s->lock);
    return child;
}

/* Leaves first, and without recursion: scopes may nest as deep as a loop runs long. */
static void free_descendants(tn_scope *s) {
    for (tn_scope *at = s;;) {
        tn_scope *child = first_child(at);
        if (child) {
            at = child;
            continue;
        }
        if (at == s) return;
        tn_scope *parent = at->parent;
        tn_scope_free(at);
        at = parent;
    }
}

/* An ancestor's tn_synchronize may be looking at them. */
static void forget_faults(tn_scope *s) {
    lock_take(&s->lock);
    object_release(s->faults);
    s->faults = NULL;
    lock_release(&s->lock);
}

void tn_scope_reset(tn_scope *s) {
    if (!s || s == &scope_without_memory) return;
    free_descendants(s);
    while (s->owned.count) object_release(s->owned.at[--s->owned.count].object);
    if (s->faults) forget_faults(s);
    if (s->status != TN_OK || atomic_load(&s->cancelled)) tn_scope_clear_error(s);
}

void tn_scope_free(tn_scope *s) {
    if (!s || s == &scope_without_memory) return;
    tn_scope_reset(s);
    if (s->parent) leave_parent(s);
    if (s->owns_recorder) object_release(s->recorder);
    scope_vacate_stream(s);
    object_release(s->settings.stream);
    tn_free(s->owned.at);
    tn_free(s);
}

void tn_scope_cancel(tn_scope *s) {
    if (!s || s == &scope_without_memory) return;
    lock_take(&s->lock);
    atomic_store(&s->cancelled, true);
    for (tn_scope *child = s->first_child; child; child = child->next) tn_scope_cancel(child);
    lock_release(&s->lock);
}

void *tn_keep(tn_scope *s, void *self) {
    if (!scope_needs(s, self, "keep", "the object")) return NULL;
    return ((object *)self)->destroy ? scope_adopt(s, object_retain(self)) : self;
}

void tn_drop(tn_scope *s, void *self) {
    if (!s || !self) return;
    for (size_t i = s->owned.count; i-- > 0;) {
        void *owned = s->owned.at[i].object;
        if (!is_handle_of(self, owned)) continue;
        s->owned.count--;
        memmove(&s->owned.at[i], &s->owned.at[i + 1], (s->owned.count - i) * sizeof(ownership));
        object_release(owned);
        return;
    }
}

uint64_t tn_mark(const tn_scope *s) { return s ? s->serial : 0; }

static void release_since(tn_scope *s, uint64_t mark) {
    while (s->owned.count && s->owned.at[s->owned.count - 1].serial >= mark)
        object_release(s->owned.at[--s->owned.count].object);
}

/* A result that the scope gained before the mark, such as an in-place call's, is not
 * added again. */
void *tn_drop_since(tn_scope *s, uint64_t mark, void *result) {
    if (!s) return NULL;
    if (s->status != TN_OK) result = NULL;
    void *gained = NULL;
    for (size_t i = s->owned.count; i-- > 0 && s->owned.at[i].serial >= mark && !gained;)
        if (is_handle_of(result, s->owned.at[i].object))
            gained = object_retain(s->owned.at[i].object);
    release_since(s, mark);
    return !gained || scope_adopt(s, gained) ? result : NULL;
}

tn_status scope_drop_since(tn_scope *s, uint64_t mark, tn_tensor **results, int count) {
    if (s->status == TN_OK) {
        for (int i = 0; i < count; i++) object_retain(results[i]);
        release_since(s, mark);
        for (int i = 0; i < count; i++) scope_adopt(s, results[i]);
    }
    if (s->status != TN_OK) {
        release_since(s, mark);
        for (int i = 0; i < count; i++) results[i] = NULL;
    }
    return s->status;
}

void *tn_scope_alloc(tn_scope *s, size_t count, size_t size) {
    if (!scope_ok(s)) return NULL;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) bytes = PTRDIFF_MAX;
    block *b = tn_alloc(s, 1, sizeof *b + bytes);
    if (!b) return NULL;
    object_init(&b->object, tn_free);
    return scope_adopt(s, b) ? b->bytes : NULL;
}

bool lock_take_unless_cancelled(tn_scope *s, fork_safe_lock *l) {
    const int64_t poll_ns = 10000000;
    while (scope_ok(s))
        if (lock_take_within(l, poll_ns)) return true;
    return false;
}
