/* The plugin ABI. A plugin is a shared object that links libtenon and exports tn_plugin_entry.
 *
 * Every struct that crosses the boundary starts with its own size and grows only at the end; zero
 * or NULL means the default. Lists of such structs are lists of pointers that end with NULL. What a
 * plugin's tables point to must last: it is opened once and never unloaded. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <tenon/backend.h>
#include <tenon/format.h>
#include <tenon/late.h>
#include <tenon/operator.h>
#include <tenon/tenon.h>

TN_BEGIN_DECLS

typedef struct tn_plugin {
    size_t size;
    int32_t target_version; /* TN_TARGET_VERSION; checked before anything else is used */
    const char *name;
    const char *version;
    const tn_backend *const *backends;
    const tn_format *const *formats;
    const tn_op_def *const *ops;
    const tn_transport *const *transports;
} tn_plugin;

/* The first two fields of a tn_plugin's initialiser. */
#define TN_PLUGIN_HEAD sizeof(tn_plugin), TN_TARGET_VERSION

/* Defined by each plugin and called once. It only gives its table, and does not call libtenon. */
TN_API const tn_plugin *tn_plugin_entry(void);

/* Adds a table that the program itself holds, as if a plugin had given it. */
TN_API tn_status tn_plugin_register(tn_scope *s, const tn_plugin *plugin);

/* Host memory that no scope owns: `s` only takes the error, an overflowing product included.
 * tn_alloc gives zeros. tn_alloc_aligned gives unset memory aligned to 64 bytes, on huge pages
 * where that pays. tn_realloc leaves the old block alone when it fails. tn_free takes them all. */
TN_API void *tn_alloc(tn_scope *s, size_t count, size_t size);
TN_API void *tn_alloc_aligned(tn_scope *s, size_t count, size_t size);
TN_API void *tn_realloc(tn_scope *s, void *memory, size_t count, size_t size);
TN_API void tn_free(void *memory);

/* Zeroed host memory that `s` owns like any object, until a reset or tn_drop_since. */
TN_API void *tn_scope_alloc(tn_scope *s, size_t count, size_t size);

TN_END_DECLS

#endif
