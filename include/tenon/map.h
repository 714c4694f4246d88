/* Names to tensors, in order of insertion: files of several tensors, feeds and fetches. */
#ifndef TENON_MAP_H
#define TENON_MAP_H

#include <tenon/base.h>

TN_BEGIN_DECLS

TN_API tn_map *tn_map_new(tn_scope *s);

/* Adds or replaces an entry. The map copies the name and becomes an owner of the tensor. */
TN_API tn_status tn_map_set(tn_scope *s, tn_map *map, const char *name, tn_tensor *tensor);

/* The tensor of that name, now owned by `s` too. A missing name is an error that lists the rest. */
TN_API tn_tensor *tn_map_get(tn_scope *s, const tn_map *map, const char *name);

/* The position of a name, or -1. */
TN_API int tn_map_find(const tn_map *map, const char *name);

/* Entries by position, borrowed from the map; NULL past the end. */
TN_API int tn_map_count(const tn_map *map);
TN_API const char *tn_map_name(const tn_map *map, int index);
TN_API tn_tensor *tn_map_tensor(const tn_map *map, int index);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* Text under keys, beside the tensors. A format that has such metadata, as safetensors does, loads
 * and saves it. The map copies both strings. */
TN_API tn_status tn_map_set_metadata(tn_scope *s, tn_map *map, const char *key, const char *value);

/* Borrowed from the map; NULL past the end, or for a missing key. */
TN_API const char *tn_map_metadata_key(const tn_map *map, int index);
TN_API const char *tn_map_metadata(const tn_map *map, const char *key);
#endif

TN_END_DECLS

#endif
