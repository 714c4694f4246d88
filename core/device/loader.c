/* Finding plugin files and opening them. */
#include "core/device/loader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/base/process.h"
#include "core/os/file.h"
#include "core/os/library.h"

atomic_int loader_generation;
static _Atomic(plugin *) plugins;
static _Atomic(backend *) backends;

static void publish(plugin *p) {
    _Atomic(backend *) *last_backend = &backends;
    while (*last_backend) last_backend = &(*last_backend)->next;
    for (int i = 0; i < p->backend_count; i++) {
        *last_backend = &p->backends[i];
        last_backend = &p->backends[i].next;
    }
    _Atomic(plugin *) *last = &plugins;
    while (*last) last = &(*last)->next;
    *last = p;
    loader_generation++;
}

static void *open_library(tn_scope *s, const char *path) {
    if (!scope_ok(s)) return NULL;
    const char *problem = os_library_inspect(path);
    void *handle = problem ? NULL : os_library_open(path, &problem);
    if (handle) return handle;
    size_t length = strlen(path);
    if (strncmp(problem, path, length) == 0 && problem[length] == ':') problem += length + 2;
    tn_fail(s, TN_ERROR_PLUGIN, "%s", problem);
    return NULL;
}

static const tn_plugin *table_of(tn_scope *s, void *handle) {
    const tn_plugin *(*entry)(void);
    void *symbol = os_library_symbol(handle, "tn_plugin_entry");
    memcpy(&entry, &symbol, sizeof entry);
    const tn_plugin *table = entry ? entry() : NULL;
    if (!table)
        tn_fail(s, TN_ERROR_PLUGIN, "%s",
                entry ? "its tn_plugin_entry gave NULL"
                      : "not a tenon plugin: it does not export tn_plugin_entry");
    return table;
}

/* Lists the file as a plugin, working or not, and leaves its problem in `s`. */
static plugin *load(tn_scope *s, const char *path) {
    void *handle = open_library(s, path);
    for (plugin *p = plugins; p; p = p->next) {
        if (handle ? p->handle != handle : strcmp(p->info.path, path) != 0) continue;
        if (p->info.problem) tn_fail(s, TN_ERROR_PLUGIN, "%s", p->info.problem);
        return p;
    }
    plugin *p = tn_alloc(s, 1, sizeof *p);
    const char *lasting_path = p ? intern(s, path) : NULL;
    if (!lasting_path) {
        tn_free(p);
        return NULL;
    }
    p->info = (tn_plugin_info){sizeof p->info, lasting_path, "", "", NULL};
    p->handle = handle;
    const tn_plugin *table = handle ? table_of(s, handle) : NULL;
    if (table && plugin_accept(s, p, table, plugins) == TN_OK) {
        tn_log_message(s, TN_LOG_INFO, "loaded plugin %s from %s", p->info.name, path);
    } else if (s->status == TN_ERROR_MEMORY ||
               !(p->info.problem = intern(NULL, tn_scope_message(s)))) {
        tn_free(p); /* it stays unlisted, to be tried again */
        return NULL;
    } else {
        tn_log_message(s, TN_LOG_WARN, "plugin %s did not load: %s", path, p->info.problem);
    }
    publish(p);
    return p;
}

static bool is_plugin_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return name[0] != '.' && dot && strcmp(dot, OS_LIBRARY_SUFFIX) == 0;
}

/* A working plugin hides files of its name in later folders, as a program does on PATH. */
static bool is_hidden(const char *file_name) {
    for (plugin *p = plugins; p; p = p->next) {
        const char *slash = strrchr(p->info.path, '/');
        if (!p->info.problem && slash && strcmp(slash + 1, file_name) == 0) return true;
    }
    return false;
}

typedef struct folder_scan {
    tn_scope *scope;
    char folder[OS_PATH_BYTES];
    bool out_of_memory;
} folder_scan;

static void load_entry(void *context, const char *name) {
    folder_scan *scan = context;
    if (scan->out_of_memory || !is_plugin_name(name) || is_hidden(name)) return;
    char path[OS_PATH_BYTES];
    int length = snprintf(path, sizeof path, "%s/%s", scan->folder, name);
    if (length < (int)sizeof path) scan->out_of_memory = !load(scan->scope, path);
    tn_scope_clear_error(scan->scope);
}

/* False if memory ran out. */
static bool load_folder(tn_scope *s, word folder, const char *below) {
    char path[OS_PATH_BYTES];
    snprintf(path, sizeof path, "%.*s%s", folder.length, folder.text, below);
    folder_scan scan = {.scope = s};
    if (!os_real_path(path, scan.folder) || !os_list_folder(scan.folder, load_entry, &scan))
        return errno != ENOMEM;
    return !scan.out_of_memory;
}

static bool load_folders(tn_scope *s) {
    const char *folders = os_environment("TENON_PLUGIN_PATH");
    for (word folder; word_next(&folders, OS_PATH_LIST_SEPARATOR, &folder);)
        if (!load_folder(s, folder, "")) return false;
    const char *library = os_own_library_path();
    const char *slash = strrchr(library, '/');
    if (slash && !load_folder(s, (word){library, (int)(slash - library)}, "/tenon")) return false;
    return load_folder(s, word_of(PLUGIN_FOLDER), "");
}

/* Without memory it stops short, gives false, and goes on at the next call. */
static bool load_all_folders(void) {
    static atomic_bool done;
    static bool loading;
    if (atomic_load_explicit(&done, memory_order_acquire)) return true;
    process_lock();
    if (!done && !loading) {
        loading = true;
        tn_scope *s = tn_scope_new(NULL);
        tn_scope_clear_error(s);
        done = scope_ok(s) && load_folders(s);
        tn_scope_free(s);
        loading = false;
    }
    bool usable = done || loading;
    process_unlock();
    return usable;
}

bool loader_ready(tn_scope *s) {
    if (!load_all_folders()) tn_fail(s, TN_ERROR_MEMORY, "out of memory while loading plugins");
    return scope_ok(s);
}

plugin *loader_plugins(void) {
    load_all_folders();
    return plugins;
}

backend *loader_backends(void) {
    load_all_folders();
    return backends;
}

void loader_list_problems(comma_list *list) {
    for (plugin *p = loader_plugins(); p; p = p->next)
        if (p->info.problem) comma_list_add(list, "%s (%s)", p->info.path, p->info.problem);
}

/* Loaded before the folders are looked through, a new build hides its installed self. */
const char *tn_plugin_load(tn_scope *s, const char *path) {
    if (!scope_needs(s, path, "plugin_load", "the path")) return NULL;
    char real[OS_PATH_BYTES];
    plugin *p = NULL;
    if (os_real_path(path, real)) {
        process_lock();
        p = load(s, real);
        process_unlock();
    } else {
        tn_fail(s, TN_ERROR_PLUGIN, "%s", strerror(errno));
    }
    return tn_fail_context(s, "plugin %s", path) == TN_OK && p ? p->info.name : NULL;
}

tn_status tn_plugin_register(tn_scope *s, const tn_plugin *table) {
    if (!scope_needs(s, table, "plugin_register", "the table")) return tn_scope_status(s);
    load_all_folders();
    plugin *p = tn_alloc(s, 1, sizeof *p);
    if (!p) return s->status;
    p->info = (tn_plugin_info){sizeof p->info, "(the program)", "", "", NULL};
    process_lock();
    if (plugin_accept(s, p, table, plugins) == TN_OK)
        publish(p);
    else
        tn_free(p);
    process_unlock();
    return tn_fail_context(s, "plugin_register");
}

const tn_plugin_info *tn_plugin_at(int index) {
    for (plugin *p = loader_plugins(); p; p = p->next)
        if (index-- == 0) return &p->info;
    return NULL;
}
