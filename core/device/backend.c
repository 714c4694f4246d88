/* Starting backends, with their options, and taking turns in those that ask for that. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"
#include "core/device/device.h"

enum { MAX_OPTIONS = 64 };

/* All that tn_set_backend_options has been given, in order. */
static const char *program_options = "";

backend *backend_find(tn_scope *s, word name) {
    comma_list known = {""}, problems = {""};
    for (backend *b = loader_backends(); b; b = b->next) {
        if (word_is(name, b->table.name)) return b;
        comma_list_add(&known, "%s", b->table.name);
    }
    loader_list_problems(&problems);
    tn_fail(s, TN_ERROR_PLUGIN, "unknown backend \"%.*s\"; the backends are: %s%s%s", name.length,
            name.text, comma_list_text(&known),
            *problems.text ? "; plugins that did not load: " : "", problems.text);
    return NULL;
}

void backend_lock(backend *b) {
    if (b->holder != os_thread_id()) {
        lock_take(&b->lock);
        b->holder = os_thread_id();
        b->depth = 0;
    }
    b->depth++;
}

void backend_unlock(backend *b) {
    if (--b->depth > 0) return;
    b->holder = 0;
    lock_release(&b->lock);
}

static bool split_option(word entry, word *owner, word *name, word *value) {
    word key;
    return word_split(entry, '=', &key, value) && word_split(key, '.', owner, name);
}

backend *backend_parse_option(tn_scope *s, word entry, word *name, word *value) {
    word owner;
    if (!split_option(entry, &owner, name, value)) {
        tn_fail(s, TN_ERROR_ARGUMENT, "the option \"%.*s\" is not of the form backend.name=value",
                entry.length, entry.text);
        return NULL;
    }
    backend *b = backend_find(s, owner);
    if (!b) return NULL;
    const char *some = b->table.options ? b->table.options : "";
    const char *more = b->table.plan_options ? b->table.plan_options : "";
    if (words_contain(some, *name) || words_contain(more, *name)) return b;
    tn_fail(s, TN_ERROR_ARGUMENT, "backend %s has no option \"%.*s\"; its options are: %s%s%s",
            b->table.name, name->length, name->text, *some || *more ? some : "none",
            *some && *more ? " " : "", more);
    return NULL;
}

static backend *check_option(tn_scope *s, word entry) {
    word name, value;
    return backend_parse_option(s, entry, &name, &value);
}

/* Only starting shows whether the values are good. But options for a GPU must not start its driver,
 * which a forked child then could not use, nor stop the same program on a machine without one;
 * asking for the device itself does those. */
static void try_options(tn_scope *s, backend *b) {
    if (b->state == BACKEND_IDLE && strcmp(b->table.device_kind, cpu_device.kind) != 0) return;
    if (!backend_start(b) && !b->lacks_device) backend_require(s, b);
}

tn_status backend_check_options(tn_scope *s) {
    const char *lists[] = {os_environment("TENON_OPTIONS"), program_options};
    for (int i = 0; i < 2 && scope_ok(s); i++)
        for (word entry; scope_ok(s) && word_next(&lists[i], ',', &entry);) {
            backend *b = check_option(s, entry);
            if (b)
                try_options(s, b);
            else
                tn_fail_context(s, "TENON_OPTIONS");
        }
    return s->status;
}

tn_status tn_set_backend_options(tn_scope *s, const char *options) {
    if (!scope_needs(s, options, "set_backend_options", "the text")) return tn_scope_status(s);
    process_lock();
    const char *list = options;
    for (word entry; scope_ok(s) && word_next(&list, ',', &entry);) {
        backend *b = check_option(s, entry);
        if (b && b->state != BACKEND_IDLE)
            tn_fail(s, TN_ERROR_STATE, "backend %s has already started; set its options first",
                    b->table.name);
    }
    size_t bytes = strlen(program_options) + strlen(options) + 2;
    char *joined = scope_ok(s) ? memory_new(s, bytes) : NULL;
    if (joined) snprintf(joined, bytes, "%s,%s", program_options, options);
    const char *lasting = joined ? intern(s, joined) : NULL;
    if (lasting) program_options = lasting;
    tn_free(joined);
    list = options;
    for (word entry; scope_ok(s) && word_next(&list, ',', &entry);)
        try_options(s, check_option(s, entry));
    process_unlock();
    return s->status;
}

static const char *intern_word(tn_scope *s, word w) {
    char *copy = tn_scope_alloc(s, (size_t)w.length + 1, 1);
    const char *lasting = copy ? intern(s, memcpy(copy, w.text, (size_t)w.length)) : NULL;
    return lasting ? lasting : "";
}

/* The backend's options, each once and with its last value. */
static int gather_options(tn_scope *s, const backend *b, tn_attr options[MAX_OPTIONS]) {
    const char *lists[] = {os_environment("TENON_OPTIONS"), program_options};
    int count = 0;
    for (int i = 0; i < 2; i++)
        for (word entry; word_next(&lists[i], ',', &entry);) {
            word owner, name, value;
            if (!split_option(entry, &owner, &name, &value) || !word_is(owner, b->table.name))
                continue;
            if (!check_option(s, entry)) return 0;
            int at = 0;
            while (at < count && !word_is(name, options[at].name)) at++;
            if (at == MAX_OPTIONS) continue;
            options[at] = tn_attr_string(intern_word(s, name), intern_word(s, value));
            if (at == count) count++;
        }
    return count;
}

/* In a scope of its own, so that the outcome does not depend on who happened to come first. */
static void start(backend *b) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_clear_error(s);
    if (!b->options) b->options = tn_alloc(s, MAX_OPTIONS, sizeof *b->options);
    b->option_count = b->options ? gather_options(s, b, b->options) : 0;
    tn_startup startup = {sizeof startup, b->options, b->option_count,
                          .precision_bits = b->info.precision_bits};
    if (b->table.start && scope_ok(s)) backend_result(s, b, b->table.start(s, &startup));
    const char *description = startup.description ? intern(s, startup.description) : NULL;
    if (description) b->info.description = description;
    if (startup.warning) b->info.warning = intern(s, startup.warning);
    if (startup.version) b->version = intern(s, startup.version);
    const int fast_bits = b->table.fast_precision_bits, bits = startup.precision_bits;
    b->info.precision_bits = bits;
    b->info.fast_precision_bits = fast_bits > 0 && fast_bits < bits ? fast_bits : bits;
    if (b->table.devices && scope_ok(s)) devices_discover(s, b);
    if (s->status == TN_ERROR_MEMORY) { /* it stays idle, to be tried again */
        tn_scope_free(s);
        return;
    }
    if (scope_ok(s)) {
        tn_log_message(s, TN_LOG_INFO, "started backend %s: %s", b->table.name,
                       b->info.description);
        if (b->info.warning)
            tn_log_message(s, TN_LOG_WARN, "%s: %s", b->table.name, b->info.warning);
    } else {
        b->lacks_device = b->table.devices && s->status == TN_ERROR_DEVICE;
        b->info.problem = intern(NULL, tn_scope_message(s));
        if (!b->info.problem) b->info.problem = "out of memory";
        tn_log_message(s, TN_LOG_WARN, "backend %s did not start: %s", b->table.name,
                       b->info.problem);
    }
    b->state = b->info.problem ? BACKEND_FAILED : BACKEND_STARTED;
    tn_scope_free(s);
}

bool backend_start(backend *b) {
    if (atomic_load_explicit(&b->state, memory_order_acquire) == BACKEND_IDLE) {
        process_lock();
        if (b->state == BACKEND_IDLE) start(b);
        process_unlock();
    }
    return atomic_load_explicit(&b->state, memory_order_acquire) == BACKEND_STARTED;
}

tn_status backend_require(tn_scope *s, backend *b) {
    if (backend_start(b)) return TN_OK;
    if (b->state != BACKEND_FAILED)
        return tn_fail(s, TN_ERROR_MEMORY, "out of memory while starting backend %s",
                       b->table.name);
    return tn_fail(s, TN_ERROR_PLUGIN, "backend %s did not start: %s", b->table.name,
                   b->info.problem);
}

const tn_backend_info *tn_backend_at(int index) {
    for (backend *b = loader_backends(); b; b = b->next)
        if (index-- == 0) {
            backend_start(b);
            return &b->info;
        }
    return NULL;
}
