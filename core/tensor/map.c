/* Names to tensors. */
#include "core/base/text.h"
#include "core/tensor/tensor.h"

typedef struct entry {
    char *name;
    tn_tensor *tensor;
} entry;

typedef struct metadata_pair {
    char *key;
    char *value;
} metadata_pair;

struct tn_map {
    object object;
    LIST(entry) entries;
    name_index index;
    LIST(metadata_pair) metadata;
    name_index metadata_index;
};

static void destroy(void *self) {
    tn_map *map = self;
    for (size_t i = 0; i < map->entries.count; i++) {
        tn_free(map->entries.at[i].name);
        object_release(map->entries.at[i].tensor);
    }
    tn_free(map->entries.at);
    name_index_free(&map->index);
    for (size_t i = 0; i < map->metadata.count; i++) {
        tn_free(map->metadata.at[i].key);
        tn_free(map->metadata.at[i].value);
    }
    tn_free(map->metadata.at);
    name_index_free(&map->metadata_index);
    tn_free(map);
}

tn_map *tn_map_new(tn_scope *s) {
    tn_map *map = scope_ok(s) ? tn_alloc(s, 1, sizeof *map) : NULL;
    if (!map) return NULL;
    object_init(&map->object, destroy);
    return scope_adopt(s, map);
}

tn_status tn_map_set(tn_scope *s, tn_map *map, const char *name, tn_tensor *tensor) {
    if (!scope_needs(s, map, "map_set", "the map") ||
        !scope_needs(s, name, "map_set", "the name") ||
        !scope_needs(s, tensor, "map_set", "the tensor"))
        return tn_scope_status(s);
    int at = tn_map_find(map, name);
    if (at < 0) {
        at = (int)map->entries.count;
        char *copy = memory_copy_text(s, name);
        if (!copy || !LIST_ADD(s, map->entries, (entry){copy, NULL}) ||
            !name_index_set(s, &map->index, copy, at)) {
            map->entries.count = (size_t)at;
            tn_free(copy);
            return s->status;
        }
    }
    tn_tensor *old = map->entries.at[at].tensor;
    map->entries.at[at].tensor = object_retain(tensor);
    if (old && old != tensor) old->displacements++;
    object_release(old);
    return TN_OK;
}

tn_tensor *tn_map_get(tn_scope *s, const tn_map *map, const char *name) {
    if (!scope_needs(s, map, "map_get", "the map") || !scope_needs(s, name, "map_get", "the name"))
        return NULL;
    int at = tn_map_find(map, name);
    if (at >= 0) return tn_keep(s, map->entries.at[at].tensor);
    comma_list names = {""};
    for (int i = 0; i < tn_map_count(map); i++) comma_list_add(&names, "%s", tn_map_name(map, i));
    tn_fail(s, TN_ERROR_ARGUMENT, "there is no tensor named \"%s\"; the names are: %s", name,
            comma_list_text(&names));
    return NULL;
}

int tn_map_find(const tn_map *map, const char *name) {
    return map && name ? name_index_find(&map->index, name) : -1;
}

int tn_map_count(const tn_map *map) { return map ? (int)map->entries.count : 0; }

const char *tn_map_name(const tn_map *map, int index) {
    return index >= 0 && index < tn_map_count(map) ? map->entries.at[index].name : NULL;
}

tn_tensor *tn_map_tensor(const tn_map *map, int index) {
    return index >= 0 && index < tn_map_count(map) ? map->entries.at[index].tensor : NULL;
}

/* The position of the key, which is added without a value if it is new; -1 after failing. */
static int metadata_position(tn_scope *s, tn_map *map, const char *key) {
    int at = name_index_find(&map->metadata_index, key);
    if (at >= 0) return at;
    at = (int)map->metadata.count;
    char *copy = memory_copy_text(s, key);
    if (copy && LIST_ADD(s, map->metadata, (metadata_pair){copy, NULL}) &&
        name_index_set(s, &map->metadata_index, copy, at))
        return at;
    map->metadata.count = (size_t)at;
    tn_free(copy);
    return -1;
}

tn_status tn_map_set_metadata(tn_scope *s, tn_map *map, const char *key, const char *value) {
    if (!scope_needs(s, map, "map_set_metadata", "the map") ||
        !scope_needs(s, key, "map_set_metadata", "the key") ||
        !scope_needs(s, value, "map_set_metadata", "the value"))
        return tn_scope_status(s);
    char *copy = memory_copy_text(s, value);
    int at = copy ? metadata_position(s, map, key) : -1;
    if (at < 0) {
        tn_free(copy);
        return s->status;
    }
    tn_free(map->metadata.at[at].value);
    map->metadata.at[at].value = copy;
    return TN_OK;
}

const char *tn_map_metadata_key(const tn_map *map, int index) {
    if (!map || index < 0 || (size_t)index >= map->metadata.count) return NULL;
    return map->metadata.at[index].key;
}

const char *tn_map_metadata(const tn_map *map, const char *key) {
    int at = map && key ? name_index_find(&map->metadata_index, key) : -1;
    return at < 0 ? NULL : map->metadata.at[at].value;
}
