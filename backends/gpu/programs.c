/* Each device's kernels, compiled when first needed. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <tenon/system.h>

#include "backends/gpu/source.h"

enum { BUCKET_BITS = 10 };

/* A kernel, and all that its source depends on. It never changes once it is in its bucket. */
typedef struct known_kernel {
    struct known_kernel *next;
    void *kernel;
    gpu_program program;
    int variant, group_size;
    bool has_dynamic_local;
    gpu_define defines[GPU_DEFINES];
    size_t key_bytes;
    char key[];
} known_kernel;

typedef struct device_state {
    gpu_traits traits;
    tn_mutex compiling;
    bool limits_groups; /* under `compiling` */
    _Atomic(known_kernel *) buckets[1 << BUCKET_BITS];
} device_state;

/* They last as long as the process. */
static device_state *devices;

tn_status gpu_start(tn_scope *s) {
    int count = gpu_driver.devices->count();
    devices = tn_alloc(s, (size_t)count, sizeof *devices);
    for (int i = 0; devices && i < count; i++) {
        gpu_driver.traits(i, &devices[i].traits);
        devices[i].compiling = (tn_mutex){0};
    }
    return tn_scope_status(s);
}

const gpu_traits *gpu_traits_of(int device) { return &devices[device].traits; }

bool gpu_all_have_f64(void) {
    for (int i = gpu_driver.devices->count() - 1; i >= 0; i--)
        if (!devices[i].traits.has_f64) return false;
    return true;
}

bool gpu_has_program(int device, gpu_program program) {
    return gpu_programs[program].capability <= devices[device].traits.capability;
}

bool gpu_make_room(tn_scope *s, int device) {
    char name[32];
    snprintf(name, sizeof name, "%s:%d", gpu_driver.name, device);
    return tn_device_trim(s, name) == TN_OK;
}

static tn_status load_or_compile(tn_scope *s, int device, const char *label, const char *source,
                                 void **program) {
    const char *identity = devices[device].traits.identity;
    size_t bytes = 0;
    void *binary = gpu_cache_read(identity, source, &bytes);
    bool loaded = binary && gpu_driver.load(device, binary, bytes, program);
    tn_free(binary);
    tn_log_message(s, TN_LOG_INFO, "%s:%d %s %s", gpu_driver.name, device,
                   loaded ? "has in the disk cache" : "compiles", label);
    if (loaded) return TN_OK;
    binary = NULL;
    tn_status status = gpu_driver.compile(s, device, label, source, program, &binary, &bytes);
    if (status == TN_OK && binary) gpu_cache_write(identity, source, binary, bytes);
    tn_free(binary);
    return status;
}

static void *build_as(tn_scope *s, int device, const gpu_work *work,
                      const gpu_kernel_request *request) {
    gpu_traits traits = devices[device].traits;
    traits.divides_groups = request->is_divisible;
    char label[GPU_LABEL_BYTES];
    char *source = gpu_source_of(s, work, &traits, label);
    void *built = NULL, *kernel = NULL;
    const bool found = source && load_or_compile(s, device, label, source, &built) == TN_OK &&
                       gpu_driver.find_kernel(s, device, built, request, &kernel) == TN_OK;
    tn_free(source);
    return found ? kernel : NULL;
}

/* Once a device has had a lower limit for a kernel than its groups need, the kernels that can do
 * with smaller groups are compiled so from the start. */
static void *build(tn_scope *s, int device, const gpu_work *work) {
    bool *limits_groups = &devices[device].limits_groups;
    const bool may_divide = !gpu_has_barriers(s, work);
    gpu_kernel_request request = {gpu_programs[work->program].kernel, group_size_of(work),
                                  work->local_bytes > 0, may_divide, may_divide && *limits_groups};
    void *kernel = build_as(s, device, work, &request);
    if (kernel || tn_scope_status(s) != TN_OK) return kernel;
    request.is_divisible = *limits_groups = true;
    return build_as(s, device, work, &request);
}

static size_t bucket_of(const gpu_work *work, int variant) {
    uint64_t hash = gpu_hash((uint64_t)work->program * VARIANT_COUNT + (uint64_t)variant, work->key,
                             work->key_bytes);
    for (int i = 0; i < GPU_DEFINES && work->defines[i].name; i++)
        hash = gpu_mix(hash, (uint32_t)work->defines[i].value);
    return hash >> (64 - BUCKET_BITS);
}

static bool has_defines(const gpu_define *x, const gpu_define *y) {
    for (int i = 0; i < GPU_DEFINES; i++) {
        if (!x[i].name || !y[i].name) return x[i].name == y[i].name;
        if (x[i].value != y[i].value) return false;
        if (x[i].name != y[i].name && strcmp(x[i].name, y[i].name) != 0) return false;
    }
    return true;
}

static void *look_up(const known_kernel *k, const gpu_work *work, int variant) {
    for (; k; k = k->next)
        if (k->program == work->program && k->variant == variant &&
            k->group_size == work->group_size && k->has_dynamic_local == (work->local_bytes > 0) &&
            k->key_bytes == work->key_bytes && has_defines(k->defines, work->defines) &&
            (!k->key_bytes || memcmp(k->key, work->key, k->key_bytes) == 0))
            return k->kernel;
    return NULL;
}

static void *add_kernel(tn_scope *s, int device, const gpu_work *work, int variant,
                        _Atomic(known_kernel *) *bucket) {
    known_kernel *k = tn_alloc(s, sizeof *k + work->key_bytes, 1);
    void *kernel = k ? build(s, device, work) : NULL;
    if (!kernel) {
        tn_free(k);
        return NULL;
    }
    *k = (known_kernel){.next = *bucket,
                        .kernel = kernel,
                        .program = work->program,
                        .variant = variant,
                        .group_size = work->group_size,
                        .has_dynamic_local = work->local_bytes > 0,
                        .key_bytes = work->key_bytes};
    memcpy(k->defines, work->defines, sizeof k->defines);
    if (work->key_bytes) memcpy(k->key, work->key, work->key_bytes);
    *bucket = k;
    return kernel;
}

tn_status gpu_find_kernel(tn_scope *s, int device, const gpu_work *work, void **kernel) {
    device_state *state = &devices[device];
    const int variant = gpu_variant_for(work->program, work->variant);
    _Atomic(known_kernel *) *bucket = &state->buckets[bucket_of(work, variant)];
    *kernel = look_up(atomic_load_explicit(bucket, memory_order_acquire), work, variant);
    if (*kernel) return TN_OK;
    tn_mutex_lock(&state->compiling);
    *kernel = look_up(*bucket, work, variant);
    if (!*kernel) *kernel = add_kernel(s, device, work, variant, bucket);
    tn_mutex_unlock(&state->compiling);
    return tn_scope_status(s);
}
