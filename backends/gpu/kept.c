/* Device memory for prepared weights, and sharing it between plans. */
#include "backends/gpu/kept.h"

#include <stdio.h>
#include <string.h>

#include <tenon/object.h>
#include <tenon/system.h>

enum { BUCKETS = 256 };

struct gpu_shared {
    gpu_shared *next;
    size_t users;
    tn_tensor *constant; /* read-only and retained, so its address stands for its values */
    int device;
    gpu_filler *fill;
    gpu_kept kept;
    size_t key_bytes;
    char key[];
};

static gpu_shared *buckets[BUCKETS];
static tn_mutex lock;

/* A pinned node's device is not its scope's. Asking for the buffer orders the job's stream after
 * the memory's last user. */
tn_status gpu_keep(const tn_job *job, size_t bytes, gpu_kept *kept) {
    char device[32];
    snprintf(device, sizeof device, "%s:%d", gpu_driver.name, job->device);
    tn_scope *s = tn_scope_new(job->scope);
    tn_scope_set_device(s, device);
    tn_tensor *t = tn_empty(s, TN_U8, TN_DIMS((int64_t)bytes));
    *kept = (gpu_kept){0};
    if (t)
        kept->memory.buffer = tn_device_buffer(job->scope, t, &kept->memory.offset);
    else
        tn_fail(job->scope, tn_scope_status(s), "%s", tn_scope_message(s));
    if (tn_scope_status(job->scope) == TN_OK) kept->tensor = tn_retain(t);
    tn_scope_free(s);
    return tn_scope_status(job->scope);
}

void gpu_release(gpu_kept *kept) {
    tn_release(kept->tensor);
    *kept = (gpu_kept){0};
}

static gpu_shared **bucket_of(const tn_tensor *constant) {
    const uint64_t hash = (uintptr_t)tn_data_ptr(constant) * UINT64_C(0x9e3779b97f4a7c15);
    return &buckets[(hash >> 32) % BUCKETS];
}

static bool is_same_view(const tn_tensor *a, const tn_tensor *b) {
    const tn_dims shapes[] = {tn_shape(a), tn_shape(b)}, strides[] = {tn_strides(a), tn_strides(b)};
    return tn_data_ptr(a) == tn_data_ptr(b) && tn_dtype_of(a) == tn_dtype_of(b) &&
           tn_dims_equal(&shapes[0], &shapes[1]) && tn_dims_equal(&strides[0], &strides[1]);
}

/* Two plans that are made at once may each fill one. */
gpu_shared *gpu_keep_shared(tn_job *job, tn_tensor *constant, const void *key, size_t key_bytes,
                            size_t bytes, gpu_filler *fill, const void *context) {
    tn_mutex_lock(&lock);
    gpu_shared *shared = *bucket_of(constant);
    while (shared && !(shared->device == job->device && shared->fill == fill &&
                       is_same_view(shared->constant, constant) && shared->key_bytes == key_bytes &&
                       memcmp(shared->key, key, key_bytes) == 0))
        shared = shared->next;
    if (shared) shared->users++;
    tn_mutex_unlock(&lock);
    if (shared || !(shared = tn_alloc(job->scope, 1, sizeof *shared + key_bytes))) return shared;

    if (gpu_keep(job, bytes, &shared->kept) == TN_OK) fill(job, shared->kept.memory, context);
    if (tn_scope_status(job->scope) != TN_OK) {
        gpu_release(&shared->kept);
        tn_free(shared);
        return NULL;
    }
    shared->users = 1;
    shared->constant = tn_retain(constant);
    shared->device = job->device;
    shared->fill = fill;
    shared->key_bytes = key_bytes;
    memcpy(shared->key, key, key_bytes);
    tn_mutex_lock(&lock);
    shared->next = *bucket_of(constant);
    *bucket_of(constant) = shared;
    tn_mutex_unlock(&lock);
    return shared;
}

gpu_memory gpu_shared_memory(const gpu_shared *shared) { return shared->kept.memory; }

void gpu_release_shared(gpu_shared *shared) {
    if (!shared) return;
    tn_mutex_lock(&lock);
    const bool is_last = --shared->users == 0;
    gpu_shared **link = bucket_of(shared->constant);
    while (*link != shared) link = &(*link)->next;
    if (is_last) *link = shared->next;
    tn_mutex_unlock(&lock);
    if (!is_last) return;
    tn_release(shared->constant);
    gpu_release(&shared->kept);
    tn_free(shared);
}
