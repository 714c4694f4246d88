/* Finding and listing devices. */
#include "core/device/device.h"

#include <stdio.h>
#include <string.h>

#include "core/base/process.h"

device cpu_device = {.info = {sizeof(tn_device_info), "cpu", "the host's processors", 0},
                     .kind = "cpu",
                     .lock = OS_MUTEX_INITIALIZER};

__attribute__((constructor)) static void measure_host_memory(void) {
    cpu_device.info.memory_bytes = host_memory_bytes();
}

tn_status devices_discover(tn_scope *s, backend *b) {
    int count = b->device_ops.count();
    if (count <= 0)
        return tn_fail(s, TN_ERROR_DEVICE, "it found no %s device", b->info.device_kind);
    b->devices = tn_alloc(s, (size_t)count, sizeof *b->devices);
    for (int i = 0; b->devices && i < count; i++) {
        device *d = &b->devices[b->device_count++];
        d->info = (tn_device_info){sizeof d->info, d->name, d->description, 0};
        d->kind = b->table.device_kind;
        d->index = i;
        d->owner = b;
        d->process = os_process_id();
        os_mutex_init(&d->lock);
        os_mutex_init(&d->faults.launching);
        os_mutex_init(&d->faults.lock);
        snprintf(d->name, sizeof d->name, "%s:%d", d->kind, i);
        if (b->device_ops.describe)
            b->device_ops.describe(i, d->description, sizeof d->description, &d->info.memory_bytes);
        d->description[sizeof d->description - 1] = '\0';
    }
    return s->status;
}

static device *device_at(int index) {
    if (index-- == 0) return &cpu_device;
    for (backend *b = loader_backends(); b && index >= 0; b = b->next) {
        if (!b->table.devices || !backend_start(b)) continue;
        if (index < b->device_count) return &b->devices[index];
        index -= b->device_count;
    }
    return NULL;
}

const tn_device_info *tn_device_at(int index) {
    device *d = device_at(index);
    return d ? &d->info : NULL;
}

static device *best_accelerator(void) {
    backend *best = NULL;
    for (backend *b = loader_backends(); b; b = b->next)
        if (b->table.devices && (!best || b->table.priority > best->table.priority) &&
            backend_start(b))
            best = b;
    return best ? &best->devices[0] : &cpu_device;
}

device *device_find(tn_scope *s, word name) {
    if (word_is(name, "cpu") || word_is(name, "cpu:0")) return &cpu_device;
    if (word_is(name, "auto")) return best_accelerator();
    word kind = name, number;
    bool numbered = word_split(name, ':', &kind, &number);
    for (backend *b = loader_backends(); b; b = b->next) {
        if (!b->table.devices || !word_is(kind, b->table.device_kind)) continue;
        if (backend_require(s, b) != TN_OK) return NULL;
        for (int i = 0; i < b->device_count; i++)
            if (!numbered || word_is(name, b->devices[i].name)) return &b->devices[i];
    }
    comma_list known = {""}, problems = {""};
    for (int i = 0; device_at(i); i++) comma_list_add(&known, "%s", device_at(i)->info.name);
    loader_list_problems(&problems);
    tn_fail(s, TN_ERROR_DEVICE, "unknown device \"%.*s\"; the devices are: %s, auto%s%s",
            name.length, name.text, known.text,
            *problems.text ? "; plugins that did not load: " : "", problems.text);
    return NULL;
}

device *device_of_dlpack(tn_scope *s, int type, int index) {
    for (backend *b = loader_ready(s) ? loader_backends() : NULL; b; b = b->next)
        if (type && b->device_ops.dlpack_type == type && backend_require(s, b) == TN_OK &&
            index >= 0 && index < b->device_count)
            return &b->devices[index];
    return NULL;
}

tn_status tn_device_get_usage(tn_scope *s, const char *name, tn_device_usage *usage) {
    if (!scope_needs(s, name, "device_get_usage", "the device") ||
        !scope_needs(s, usage, "device_get_usage", "the result"))
        return tn_scope_status(s);
    device *d = device_find(s, word_of(name));
    if (!d) return s->status;
    tn_device_usage now = {usage->size,  d->bytes_in_use, d->peak_bytes,  d->uploads,
                           d->downloads, d->fallbacks,    d->bytes_cached};
    memcpy(usage, &now, now.size < sizeof now ? now.size : sizeof now);
    return TN_OK;
}

tn_status tn_synchronize(tn_scope *s) {
    device *d = scope_ok(s) ? scope_device(s) : NULL;
    if (!d || device_refuse_inherited(s, d) != TN_OK) return tn_scope_status(s);
    return device_wait(s, d) == TN_OK ? faults_report_family(s, d) : s->status;
}
