/* Finds the backend under test, by name or by path, and makes the scopes of both sides. */
#include "conformance/conform.h"

#include <string.h>
#include <tenon/compiler.h>

static bool is_path(const char *text) {
    size_t length = strlen(text);
    return strchr(text, '/') || (length > 3 && strcmp(text + length - 3, ".so") == 0);
}

/* Either `plugin` or `name` may be NULL, for any. */
static const tn_backend_info *find_backend(const char *plugin, const char *name) {
    const tn_backend_info *info;
    for (int i = 0; (info = tn_backend_at(i)); i++)
        if ((!plugin || strcmp(info->plugin, plugin) == 0) &&
            (!name || strcmp(info->name, name) == 0))
            break;
    return info;
}

static tn_scope *scope_on(tn_scope *s, const char *backend, const char *device) {
    tn_scope *child = tn_scope_new(s);
    tn_scope_set_backends(child, backend);
    tn_scope_set_device(child, device);
    tn_scope_device(child);
    if (tn_scope_status(child) != TN_OK)
        tn_fail(s, tn_scope_status(child), "%s", tn_scope_message(child));
    return child;
}

tn_status subject_open(tn_scope *s, const conform_options *options, subject *backend) {
    const char *plugin = NULL, *name = options->backend;
    if (options->plugin[0]) tn_plugin_load(s, options->plugin);
    if (is_path(options->backend)) {
        plugin = tn_plugin_load(s, options->backend);
        name = options->named[0] ? options->named : NULL;
    }
    if (options->options[0]) tn_set_backend_options(s, options->options);
    if (options->threads) tn_scope_set_threads(s, options->threads);
    if (options->precision) tn_scope_set_precision(s, options->precision);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);

    const tn_backend_info *info = backend->info = find_backend(plugin, name);
    if (!info && !plugin) scope_on(s, name, "cpu"); /* the core knows best why it is missing */
    if (!info)
        return tn_fail(s, TN_ERROR_PLUGIN, "%s brings no backend%s%s", options->backend,
                       name ? " called " : "", name ? name : "");
    if (info->problem) return tn_fail(s, TN_ERROR_PLUGIN, "%s: %s", info->name, info->problem);
    if (info->table->compiler && !info->table->compiler->compile)
        return tn_fail(s, TN_ERROR_PLUGIN,
                       "this build of %s cannot compile, and every case is a new "
                       "graph; test the build that has its compiler",
                       info->name);
    /* Otherwise such a device would be offered nothing in f32. */
    const bool is_narrow = backend->is_narrow =
        info->table->storage_dtype || info->table->accumulator_dtype;
    if (is_narrow && !options->precision) tn_scope_set_precision(s, TN_PRECISION_FAST);
    const bool fast = tn_scope_precision(s) == TN_PRECISION_FAST;
    backend->precision_bits = fast ? info->fast_precision_bits : info->precision_bits;
    backend->accumulator = info->table->accumulator_dtype;
    const bool has_f16 = info->table->storage_dtype == TN_F16 || backend->accumulator == TN_F16;
    backend->range = fast && has_f16 ? TN_F16 : TN_DTYPE_DEFAULT;
    /* So that it is not blamed for another backend's rounding. Those that the CPU uses by default
     * are tested together, as they run. */
    if (is_narrow || info->priority == 0 || strcmp(info->device_kind, "cpu") != 0)
        snprintf(backend->beside, sizeof backend->beside, "%s,cpu=reference", info->name);

    backend->tested =
        scope_on(s, info->name, options->device[0] ? options->device : info->device_kind);
    backend->device = tn_scope_device(backend->tested);
    backend->oracle = scope_on(s, "reference", "cpu");
    tn_scope_set_fallback(backend->tested, TN_FALLBACK_ANY);
    tn_scope_set_fallback(backend->oracle, TN_FALLBACK_NONE);
    size_t kind = strlen(info->device_kind);
    if (backend->device && (strncmp(backend->device, info->device_kind, kind) != 0 ||
                            (backend->device[kind] != ':' && backend->device[kind] != '\0')))
        tn_fail(s, TN_ERROR_DEVICE, "%s runs on devices of the kind %s, not on %s", info->name,
                info->device_kind, backend->device);
    return tn_scope_status(s);
}
