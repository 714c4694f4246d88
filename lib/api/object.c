/* Objects that other libraries define, and references that they hold. */
#include <tenon/object.h>

#include "core/base/scope.h"

typedef struct outside_object {
    object object;
    void (*finish)(void *self);
} outside_object;

_Static_assert(sizeof(outside_object) <= sizeof(tn_object), "tn_object is too small");

static void destroy(void *self) {
    ((outside_object *)self)->finish(self);
    tn_free(self);
}

void *tn_object_new(tn_scope *s, size_t size, void (*finish)(void *self)) {
    if (size < sizeof(tn_object) || !finish)
        tn_fail(s, TN_ERROR_ARGUMENT, "object_new: it needs room for a tn_object, and a function");
    outside_object *made = scope_ok(s) ? tn_alloc(s, 1, size) : NULL;
    if (!made) return NULL;
    object_init(&made->object, destroy);
    made->finish = finish;
    return scope_adopt(s, made);
}

void *tn_retain(void *self) { return object_retain(self); }

void tn_release(void *self) { object_release(self); }

void *tn_disown(tn_scope *s, uint64_t mark, void *self) {
    const ownership *last = s && s->owned.count ? &s->owned.at[s->owned.count - 1] : NULL;
    if (!last || last->object != self || last->serial < mark) return object_retain(self);
    s->owned.count--;
    return self;
}

tn_status tn_scope_poll(tn_scope *s) { return scope_ok(s) ? TN_OK : tn_scope_status(s); }
