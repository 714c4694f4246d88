/* For libraries and language bindings that are built on tenon: objects of their own that scopes own
 * like any other, and references that no scope owns. */
#ifndef TENON_OBJECT_H
#define TENON_OBJECT_H

#include <tenon/base.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* The first member of such an object's struct. */
typedef struct tn_object {
    void *opaque[4];
} tn_object;

/* A zeroed struct of `size` bytes that starts with a tn_object. `s` owns it, and tn_keep and
 * tn_drop take it. When its last owner lets go, `finish` is called on it, and then its memory is
 * freed. Fails if `size` is too small, or `finish` is NULL. */
TN_API void *tn_object_new(tn_scope *s, size_t size, void (*finish)(void *self));

/* One more reference to a tensor, plan or other object, which is given back, and the end of one.
 * The object lives while it has a reference or an owner. Any thread may call these, and NULL is
 * allowed. Text and arrays that a scope owns are not objects. */
TN_API void *tn_retain(void *object);
TN_API void tn_release(void *object);

/* tn_retain, after which `s` gives the object up if that is the last thing that it has gained, and
 * it has done so since `mark`. This takes a call's result out of its scope. */
TN_API void *tn_disown(tn_scope *s, uint64_t mark, void *object);

/* For long loops: the scope's status, which is TN_ERROR_CANCELLED once it has been cancelled. */
TN_API tn_status tn_scope_poll(tn_scope *s);

TN_END_DECLS
#endif

#endif
