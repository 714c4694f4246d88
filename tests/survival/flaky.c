/* Wraps each of the template's functions that can fail. */
#include "tests/survival/flaky.h"

#include <dlfcn.h>
#include <string.h>
#include <tenon/plugin.h>

#include "tests/survival/hazards.h"
#include "tests/tap.h"

enum { MOST_KERNELS = 64 };

static const tn_backend *real;

static bool breaks(tn_scope *s) {
    return hazard_strikes(HAZARD_DEVICE) && tn_fail(s, TN_ERROR_DEVICE, "the device broke");
}

static tn_status allocate(tn_scope *s, int device, size_t bytes, void **buffer) {
    return breaks(s) ? TN_ERROR_DEVICE : real->devices->allocate(s, device, bytes, buffer);
}

static tn_status upload(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                        const void *host, size_t bytes) {
    if (breaks(s)) return TN_ERROR_DEVICE;
    return real->devices->upload(s, device, stream, buffer, offset, host, bytes);
}

static tn_status download(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                          void *host, size_t bytes) {
    if (breaks(s)) return TN_ERROR_DEVICE;
    return real->devices->download(s, device, stream, buffer, offset, host, bytes);
}

/* As a driver does, it reports the error once the work has stopped. */
static tn_status stream_wait(tn_scope *s, int device, void *stream) {
    tn_status status = real->devices->stream_wait(s, device, stream);
    return breaks(s) ? TN_ERROR_DEVICE : status;
}

/* All the template's kernels have the same `run`. */
static tn_status run(tn_job *job) {
    return breaks(job->scope) ? TN_ERROR_DEVICE : real->kernels[0]->run(job);
}

tn_status flaky_register(tn_scope *s) {
    static tn_kernel kernels[MOST_KERNELS];
    static const tn_kernel *list[MOST_KERNELS + 1];
    static tn_device_ops devices;
    static const tn_backend backend = {sizeof backend, "flaky", "flaky", &devices, .kernels = list};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "flaky", "1.0", .backends = backends};

    void *library = dlopen(tap_build_path("tests/conformance/.libs/template.so"), RTLD_NOW);
    void *symbol = library ? dlsym(library, "tn_plugin_entry") : NULL;
    if (!symbol) return tn_fail(s, TN_ERROR_PLUGIN, "%s", dlerror());
    const tn_plugin *(*entry)(void);
    memcpy(&entry, &symbol, sizeof entry);
    real = entry()->backends[0];
    memcpy(&devices, real->devices, real->devices->size); /* the template keeps to 1.0's ABI */
    devices.allocate = allocate;
    devices.upload = upload;
    devices.download = download;
    devices.stream_wait = stream_wait;
    for (int i = 0; i < MOST_KERNELS && real->kernels[i]; i++) {
        memcpy(&kernels[i], real->kernels[i], real->kernels[i]->size);
        kernels[i].run = run;
        list[i] = &kernels[i];
    }
    return tn_plugin_register(s, &plugin);
}
