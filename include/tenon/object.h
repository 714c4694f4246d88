/* For libraries that are built on tenon: objects of their own that scopes own like any other. */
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

/* For long loops: the scope's status, which is TN_ERROR_CANCELLED once it has been cancelled. */
TN_API tn_status tn_scope_poll(tn_scope *s);

TN_END_DECLS
#endif

#endif
