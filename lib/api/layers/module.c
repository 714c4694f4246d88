/* The tree of modules: making it, finding things in it, and its mode. */
#include "lib/api/layers/module.h"

#include <stdio.h>
#include <string.h>

#include "lib/api/capture/trace.h"

/* Walks of the tree recurse. */
enum { MOST_DEPTH = 256 };

static void destroy(void *self) {
    tn_module *m = self;
    for (size_t i = 0; i < m->children.count; i++) {
        tn_free(m->children.at[i].name);
        object_release(m->children.at[i].module);
    }
    tn_free(m->children.at);
    object_release(m->parameters);
    object_release(m->buffers);
    tn_free(m);
}

tn_module *module_begin(tn_scope *s, const char *kind, layer_forward *forward) {
    if (!check_not_recording(s, "making a module")) return NULL;
    tn_module *m = tn_alloc(s, 1, sizeof *m);
    if (!m) return NULL;
    object_init(&m->object, destroy);
    m->kind = kind;
    m->forward = forward;
    m->training = true;
    const uint64_t mark = tn_mark(s);
    m->parameters = object_retain(tn_map_new(s));
    m->buffers = object_retain(tn_map_new(s));
    return tn_drop_since(s, mark, scope_adopt(s, m));
}

static tn_module *find_child(const tn_module *m, const char *name, size_t length) {
    for (size_t i = 0; i < m->children.count; i++) {
        const named_module *child = &m->children.at[i];
        if (strncmp(child->name, name, length) == 0 && !child->name[length]) return child->module;
    }
    return NULL;
}

static bool check_new_name(tn_scope *s, const tn_module *m, const char *name) {
    if (!*name || strchr(name, '.'))
        tn_fail(s, TN_ERROR_ARGUMENT, "a name cannot be empty or contain a dot");
    if (find_child(m, name, strlen(name)) || module_own(m, name) != TN_NONE)
        tn_fail(s, TN_ERROR_ARGUMENT, "the name is taken");
    return scope_ok(s);
}

static void add_child(tn_scope *s, tn_module *parent, const char *name, tn_module *m) {
    m->depth = parent->depth + 1;
    if (m->depth > MOST_DEPTH)
        tn_fail(s, TN_ERROR_ARGUMENT, "modules nest at most %d deep", MOST_DEPTH);
    const size_t bytes = strlen(name) + 1;
    char *copy = check_new_name(s, parent, name) ? tn_alloc(s, bytes, 1) : NULL;
    if (copy && LIST_ADD(s, parent->children, (named_module){memcpy(copy, name, bytes), m}))
        object_retain(m);
    else
        tn_free(copy);
}

tn_module *module_finish(tn_scope *s, tn_module *m, tn_module *parent, const char *name) {
    char number[24] = "";
    if (parent) snprintf(number, sizeof number, "%zu", parent->children.count);
    if (!name) name = number;
    if (parent) add_child(s, parent, name, m);
    if (tn_fail_context(s, "%s_new \"%s\"", m->kind, name) == TN_OK) return m;
    tn_drop(s, m);
    return NULL;
}

tn_module *tn_module_new(tn_scope *s, tn_module *parent, const char *name) {
    tn_module *m = module_begin(s, "module", NULL);
    return m ? module_finish(s, m, parent, name) : NULL;
}

void module_add(tn_scope *s, tn_module *m, const char *name, tn_tensor *t) {
    tn_map_set(s, m->parameters, name, tn_require_grad(s, t));
    tn_drop(s, t);
}

void module_add_uniform(tn_scope *s, tn_module *m, const char *name, const tn_dims *shape,
                        double bound) {
    tn_tensor *t = tn_empty(s, TN_F32, *shape);
    tn_uniform_(s, t, -bound, bound);
    module_add(s, m, name, t);
}

void module_add_full(tn_scope *s, tn_module *m, const char *name, const tn_dims *shape,
                     double number) {
    module_add(s, m, name, tn_full(s, number, TN_F32, *shape));
}

tn_tensor *module_own(const tn_module *m, const char *name) {
    tn_tensor *t = tn_map_tensor(m->parameters, tn_map_find(m->parameters, name));
    if (!t) t = tn_map_tensor(m->buffers, tn_map_find(m->buffers, name));
    return t ? t : TN_NONE;
}

static tn_tensor *register_tensor(tn_scope *s, tn_module *m, const char *name, tn_tensor *t,
                                  bool learns) {
    const char *caller = learns ? "module_register_parameter" : "module_register_buffer";
    if (!scope_needs(s, m, caller, "the module") || !scope_needs(s, name, caller, "the name") ||
        !check_not_recording(s, caller) || !check_present(s, caller, t) ||
        !tensor_check_real(s, t, caller))
        return NULL;
    tn_map *map = learns ? m->parameters : m->buffers;
    const tn_tensor *old = tn_map_tensor(map, tn_map_find(map, name));
    if (!old)
        check_new_name(s, m, name);
    else if (!tn_dims_equal(&old->operand.shape, &t->operand.shape))
        tn_fail(s, TN_ERROR_SHAPE, "it is %s, not %s", tn_dims_text(&old->operand.shape).text,
                tn_dims_text(&t->operand.shape).text);
    if (learns && tn_grad_fn_name(t))
        tn_fail(s, TN_ERROR_STATE, "it is no leaf, but the result of %s", tn_grad_fn_name(t));
    tn_map_set(s, map, name, learns ? tn_require_grad(s, t) : t);
    return tn_fail_context(s, "%s \"%s\"", caller, name) == TN_OK ? t : NULL;
}

tn_tensor *tn_module_register_parameter(tn_scope *s, tn_module *m, const char *name, tn_tensor *t) {
    return register_tensor(s, m, name, t, true);
}

tn_tensor *tn_module_register_buffer(tn_scope *s, tn_module *m, const char *name, tn_tensor *t) {
    return register_tensor(s, m, name, t, false);
}

/* The module or the tensor at the end of a path, which `s` then owns too. */
static void *find_path(tn_scope *s, tn_module *m, const char *path, bool is_tensor) {
    const char *caller = is_tensor ? "module_tensor" : "module_child", *name = path;
    if (!scope_needs(s, m, caller, "the module") || !scope_needs(s, path, caller, "the path"))
        return NULL;
    for (const char *dot; m && (dot = strchr(name, '.')); name = dot + 1)
        m = find_child(m, name, (size_t)(dot - name));
    void *found = NULL;
    if (m) found = is_tensor ? (void *)module_own(m, name) : find_child(m, name, strlen(name));
    if (found && found != TN_NONE) return tn_keep(s, found);
    tn_fail(s, TN_ERROR_ARGUMENT, "%s: there is no \"%s\"", caller, path);
    return NULL;
}

tn_module *tn_module_child(tn_scope *s, tn_module *m, const char *path) {
    return find_path(s, m, path, false);
}

tn_tensor *tn_module_tensor(tn_scope *s, tn_module *m, const char *path) {
    return find_path(s, m, path, true);
}

static void set_mode(tn_module *m, bool training) {
    m->training = training;
    for (size_t i = 0; i < m->children.count; i++) set_mode(m->children.at[i].module, training);
}

tn_status tn_module_train(tn_scope *s, tn_module *m, bool training) {
    if (scope_needs(s, m, "module_train", "the module") && check_not_recording(s, "module_train"))
        set_mode(m, training);
    return tn_scope_status(s);
}

bool tn_module_is_training(tn_scope *s, tn_module *m) {
    return scope_needs(s, m, "module_is_training", "the module") &&
           trace_read_flag(s, m, &m->training);
}

tn_tensor *tn_forward(tn_scope *s, tn_module *m, tn_tensor *x) {
    if (!scope_needs(s, m, "forward", "the layer") || !check_present(s, m->kind, x)) return NULL;
    const uint64_t mark = tn_mark(s);
    if (m->forward) return tn_drop_since(s, mark, m->forward(s, m, x));
    tn_fail(s, TN_ERROR_ARGUMENT, "forward: this module only holds others; call its layers");
    return NULL;
}

bool module_is(tn_scope *s, const tn_module *m, const char *kind) {
    if (scope_needs(s, m, kind, "the layer") && strcmp(m->kind, kind) != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s_forward: the layer is from tn_%s_new", kind, m->kind);
    return scope_ok(s);
}

void expect_at_least(tn_scope *s, const char *what, int64_t number, int64_t least) {
    if (number < least)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s must be at least %lld, not %lld", what, (long long)least,
                (long long)number);
}

void expect_divisible(tn_scope *s, const char *what, int64_t number, const char *by,
                      int64_t parts) {
    expect_at_least(s, what, number, 1);
    expect_at_least(s, by, parts, 1);
    if (parts > 0 && number % parts != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s (%lld) must be divisible by %s (%lld)", what,
                (long long)number, by, (long long)parts);
}

void expect_probability(tn_scope *s, const char *what, double number) {
    if (!(number >= 0 && number <= 1))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s is %g, not in [0, 1]", what, number);
}
