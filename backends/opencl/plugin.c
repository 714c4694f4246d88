/* The opencl plugin's tables, and starting it. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "backends/opencl/opencl.h"
#include "plugins/common/host_state.h"

static void traits(int device, gpu_traits *found) { *found = opencl_devices[device].traits; }

const gpu_driver_table gpu_driver = {
    .name = "opencl",
    .prelude = "prelude_opencl.cl",
    .devices = &opencl_device_ops,
    .traits = traits,
    .compile = opencl_compile,
    .load = opencl_load,
    .find_kernel = opencl_find_kernel,
    .launch = opencl_launch,
    .gemm = opencl_gemm,
};

/* Every option is a switch, and on unless it is given as 0. */
static bool is_on(tn_scope *s, const tn_startup *startup, const char *name) {
    const tn_attr *option = tn_attr_find(startup->options, startup->option_count, name);
    if (!option || strcmp(option->as.string, "1") == 0) return true;
    if (strcmp(option->as.string, "0") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "opencl.%s is \"%s\"; it can be 0 or 1", name,
                option->as.string);
    return false;
}

typedef struct search {
    tn_scope *scope;
    char *skipped;
    size_t capacity;
} search;

static void *search_devices(void *context) {
    const search *own = context;
    host_state *saved = host_state_save(own->scope);
    if (!saved) return NULL;
    opencl_find_devices(own->scope, own->skipped, own->capacity);
    host_state_restore(saved);
    return NULL;
}

/* In a thread of its own, because PoCL binds the one that starts it to each CPU in turn. It also
 * takes SIGFPE, to hide divisions by zero, of which no kernel here makes any. */
static tn_status find_devices(search task) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, search_devices, &task) == 0)
        pthread_join(thread, NULL);
    else
        tn_fail(task.scope, TN_ERROR_MEMORY, "out of memory: cannot start a thread");
    return tn_scope_status(task.scope);
}

static tn_status start(tn_scope *s, tn_startup *startup) {
    static char description[80], skipped[160];
    bool wants_clblast = is_on(s, startup, "clblast"), wants_f64 = is_on(s, startup, "f64");
    bool wants_buffers = is_on(s, startup, "argument_buffers");
    if (tn_scope_status(s) != TN_OK || find_devices((search){s, skipped, sizeof skipped}) != TN_OK)
        return tn_scope_status(s);
    for (int i = 0; i < opencl_device_count; i++) {
        opencl_devices[i].traits.has_f64 &= wants_f64;
        opencl_devices[i].traits.arguments_in_buffer &= wants_buffers;
    }

    const char *no_clblast = wants_clblast ? opencl_open_clblast() : NULL;
    snprintf(description, sizeof description, "%d device%s, %s CLBlast", opencl_device_count,
             opencl_device_count == 1 ? "" : "s",
             wants_clblast && !no_clblast ? "with" : "without");
    startup->description = description;
    startup->warning = *skipped ? skipped : no_clblast;
    return gpu_start(s);
}

static const tn_backend backend = {
    .size = sizeof(tn_backend),
    .name = "opencl",
    .device_kind = "opencl",
    .devices = &opencl_device_ops,
    .priority = 50,
    .flags = TN_BACKEND_NOTES_FAULTS,
    .options = "argument_buffers clblast f64",
    .kernels = gpu_kernels,
    .start = start,
    .claim = gpu_claim,
    .rewrite = gpu_rewrite,
};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "opencl",
    .version = PACKAGE_VERSION,
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
