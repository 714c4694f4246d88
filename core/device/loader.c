/* Finding plugin files and opening them. */
#include "core/device/loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/process.h"

atomic_int loader_generation;
static _Atomic(plugin *) plugins;
static _Atomic(backend *) backends;
static char library_path[PATH_MAX];

/* At load time, because the loader's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void locate_library(void) {
    Dl_info found;
    if (!dladdr(library_path, &found) || !realpath(found.dli_fname, library_path))
        library_path[0] = '\0';
}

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

/* The dynamic loader maps what the headers promise, and a missing page then kills the process. */
static bool is_cut_short(int file, off_t size) {
    ElfW(Ehdr) header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
        return false; /* dlopen says what it is instead */
    for (unsigned i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) part;
        if (pread(file, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) !=
                sizeof part ||
            part.p_offset + part.p_filesz > (uint64_t)size)
            return true;
    }
    return false;
}

static void *open_library(tn_scope *s, const char *path) {
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || fstat(file, &status) != 0)
        tn_fail(s, TN_ERROR_PLUGIN, "%s", strerror(errno));
    else if (!S_ISREG(status.st_mode))
        tn_fail(s, TN_ERROR_PLUGIN, "not a regular file");
    else if (is_cut_short(file, status.st_size))
        tn_fail(s, TN_ERROR_PLUGIN, "the file is cut short");
    if (file >= 0) close(file);
    if (!scope_ok(s)) return NULL;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (handle) return handle;
    const char *reason = dlerror();
    size_t length = strlen(path);
    if (strncmp(reason, path, length) == 0 && reason[length] == ':') reason += length + 2;
    tn_fail(s, TN_ERROR_PLUGIN, "%s", reason);
    return NULL;
}

static const tn_plugin *table_of(tn_scope *s, void *handle) {
    const tn_plugin *(*entry)(void);
    void *symbol = dlsym(handle, "tn_plugin_entry");
    memcpy(&entry, &symbol, sizeof entry);
    const tn_plugin *table = symbol ? entry() : NULL;
    if (!table)
        tn_fail(s, TN_ERROR_PLUGIN, "%s",
                symbol ? "its tn_plugin_entry gave NULL"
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

static int is_plugin_name(const struct dirent *entry) {
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcmp(dot, ".so") == 0;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A working plugin hides files of its name in later folders, as a program does on PATH. */
static bool is_hidden(const char *file_name) {
    for (plugin *p = plugins; p; p = p->next) {
        const char *slash = strrchr(p->info.path, '/');
        if (!p->info.problem && slash && strcmp(slash + 1, file_name) == 0) return true;
    }
    return false;
}

/* False if memory ran out. */
static bool load_folder(tn_scope *s, word folder, const char *below) {
    char path[PATH_MAX], real[PATH_MAX];
    struct dirent **entries;
    snprintf(path, sizeof path, "%.*s%s", folder.length, folder.text, below);
    int count = realpath(path, real) ? scandir(real, &entries, is_plugin_name, by_name) : -1;
    bool complete = count >= 0 || errno != ENOMEM;
    for (int i = 0; i < count; i++) {
        int length = snprintf(path, sizeof path, "%s/%s", real, entries[i]->d_name);
        if (complete && length < (int)sizeof path && !is_hidden(entries[i]->d_name))
            complete = load(s, path);
        tn_scope_clear_error(s);
        free(entries[i]);
    }
    if (count >= 0) free(entries);
    return complete;
}

static bool load_folders(tn_scope *s) {
    const char *folders = secure_getenv("TENON_PLUGIN_PATH"), *slash = strrchr(library_path, '/');
    for (word folder; word_next(&folders, ':', &folder);)
        if (!load_folder(s, folder, "")) return false;
    return (!slash ||
            load_folder(s, (word){library_path, (int)(slash - library_path)}, "/tenon")) &&
           load_folder(s, word_of(PLUGIN_FOLDER), "");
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
    char real[PATH_MAX];
    plugin *p = NULL;
    if (realpath(path, real)) {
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
