/* All the tensors of a tree of modules: listing, loading and converting them. */
#include <stdio.h>
#include <string.h>

#include "core/base/address_index.h"
#include "lib/api/layers/module.h"

static char *joined(tn_scope *s, const char *prefix, const char *name) {
    const size_t capacity = strlen(prefix) + strlen(name) + 2;
    char *path = tn_scope_alloc(s, capacity, 1);
    if (path) snprintf(path, capacity, "%s%s%s", prefix, *prefix ? "." : "", name);
    return path;
}

/* Given `seen`, it lists only the parameters, and each once. */
static void collect(tn_scope *s, const tn_module *m, const char *prefix, address_index *seen,
                    tn_map *all) {
    const tn_map *const own[] = {m->parameters, m->buffers};
    for (int k = 0; k < (seen ? 1 : 2); k++)
        for (int i = 0; i < tn_map_count(own[k]) && scope_ok(s); i++) {
            tn_tensor *t = tn_map_tensor(own[k], i);
            if (seen && address_index_find(seen, t) >= 0) continue;
            if (seen) address_index_set(s, seen, t, 0);
            tn_map_set(s, all, joined(s, prefix, tn_map_name(own[k], i)), t);
        }
    for (size_t i = 0; i < m->children.count && scope_ok(s); i++)
        collect(s, m->children.at[i].module, joined(s, prefix, m->children.at[i].name), seen, all);
}

static tn_map *listed(tn_scope *s, const char *caller, const tn_module *m, address_index *seen) {
    if (!scope_needs(s, m, caller, "the module")) return NULL;
    const uint64_t mark = tn_mark(s);
    tn_map *all = tn_map_new(s);
    collect(s, m, "", seen, all);
    return tn_drop_since(s, mark, all);
}

tn_map *tn_module_parameters(tn_scope *s, tn_module *m) {
    address_index seen = {0};
    tn_map *parameters = listed(s, "module_parameters", m, &seen);
    address_index_free(&seen);
    return parameters;
}

tn_map *tn_module_state_dict(tn_scope *s, tn_module *m) {
    return listed(s, "module_state_dict", m, NULL);
}

tn_status tn_module_load_state_dict(tn_scope *s, tn_module *m, const tn_map *saved, bool strict) {
    const char *caller = "module_load_state_dict";
    if (!scope_needs(s, m, caller, "the module") || !scope_needs(s, saved, caller, "the saved map"))
        return tn_scope_status(s);
    const pause_mark before = pause_tape(s);
    tn_map *own = tn_module_state_dict(s, m), *shared = tn_map_new(s);
    for (int i = 0; i < tn_map_count(saved) && scope_ok(s); i++) {
        const char *name = tn_map_name(saved, i);
        tn_tensor *t = tn_map_tensor(own, tn_map_find(own, name));
        if (t)
            tn_map_set(s, shared, name, t);
        else if (strict)
            tn_fail(s, TN_ERROR_ARGUMENT, "\"%s\" was saved, but the module has none", name);
    }
    tn_restore(s, strict ? own : shared, saved);
    resume_tape(s, before, caller, NULL);
    return s->status;
}

/* Replaces each tensor with the item of `copies` at its place. This allocates nothing. */
static void replace(tn_scope *s, tn_module *m, const address_index *places, tn_tensor **copies) {
    tn_map *const own[] = {m->parameters, m->buffers};
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < tn_map_count(own[k]); i++)
            tn_map_set(s, own[k], tn_map_name(own[k], i),
                       copies[address_index_find(places, tn_map_tensor(own[k], i))]);
    for (size_t i = 0; i < m->children.count; i++)
        replace(s, m->children.at[i].module, places, copies);
}

tn_status tn_module_to(tn_scope *s, tn_module *m, tn_dtype dtype, const char *where) {
    if (!scope_needs(s, m, "module_to", "the module") || !check_not_recording(s, "module_to"))
        return tn_scope_status(s);
    const pause_mark before = pause_tape(s);
    if (dtype != TN_DTYPE_DEFAULT && !tn_dtype_in(dtype, TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "the dtype must be one of floats");
    const tn_map *all = tn_module_state_dict(s, m);
    tn_tensor **copies = tn_scope_alloc(s, (size_t)tn_map_count(all), sizeof *copies);
    address_index places = {0};
    for (int i = 0; i < tn_map_count(all) && scope_ok(s); i++) {
        tn_tensor *t = tn_map_tensor(all, i);
        if (address_index_find(&places, t) >= 0) continue; /* tied weights stay tied */
        address_index_set(s, &places, t, i);
        const bool is_float = tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT);
        copies[i] = tn_to(s, t, is_float ? dtype : TN_DTYPE_DEFAULT, where);
        if (copies[i] != t && tn_requires_grad(t)) tn_require_grad(s, copies[i]);
    }
    if (scope_ok(s)) {
        const bool was_finishing = scope_begin_finishing(s);
        replace(s, m, &places, copies);
        s->activity.finishing = was_finishing;
    }
    address_index_free(&places);
    resume_tape(s, before, "module_to", NULL);
    return s->status;
}
