/* Devices, their memory, and the order in which their backends are asked. */
#ifndef TENON_CORE_DEVICE_DEVICE_H
#define TENON_CORE_DEVICE_DEVICE_H

#include "core/device/faults.h"
#include "core/device/loader.h"
#include "core/device/order.h"

typedef struct cached_buffer {
    void *buffer;
    size_t bytes;
    int64_t freed_ns;
    buffer_use use;
} cached_buffer;

/* A cached buffer that nothing has wanted for so long goes back at the next allocation. */
#define CACHE_TIMEOUT_NS INT64_C(5000000000)

enum { EXPOSED_RANGES = 64 };

/* Devices last as long as the process. */
typedef struct device {
    tn_device_info info;
    const char *kind;
    int index;
    backend *owner;  /* NULL for the CPU */
    int64_t process; /* a driver's state does not survive fork */
    _Atomic uint64_t bytes_in_use, bytes_cached, peak_bytes, uploads, downloads, fallbacks;
    fault_records faults;

    os_mutex lock;                    /* for what follows */
    work_stream own_stream, *streams; /* all that are in use; its own is from its first need on */
    uint64_t clock;
    buffer_use exposed[EXPOSED_RANGES]; /* the last uses of the program's memory, by address */
    LIST(cached_buffer) cache;          /* freed, though queued work may still use them */
    char name[64], description[160];
} device;

extern device cpu_device;

/* In a child after fork, whose driver must not be called even to free what the parent made. */
static inline bool device_is_inherited(const device *d) {
    return d->owner && d->process != os_process_id();
}

/* False for one that runs only compiled partitions, where a decomposition would gain nothing. */
static inline bool device_has_kernels(const device *d) {
    return !d->owner || !d->owner->table.compiler || d->owner->kernel_count > 0;
}

tn_status device_refuse_inherited(tn_scope *s, const device *d);

/* Fills b->devices; part of starting a backend. */
tn_status devices_discover(tn_scope *s, backend *b);

/* By any name that tn_scope_set_device takes; fails with a list of the devices. */
device *device_find(tn_scope *s, word name);

/* The device that DLPack knows by this type and index, or NULL. */
device *device_of_dlpack(tn_scope *s, int type, int index);

static inline bool device_overlaps(const device *d) {
    return d->owner && d->owner->table.flags & TN_BACKEND_OVERLAPS;
}

void device_lock(device *d);
void device_unlock(device *d);

/* With the lock held: the stream for the scope's next work. NULL if the scope has failed for it. */
work_stream *device_choose_stream(tn_scope *s, device *d);

/* Before freeing memory that the program knows of: it may have queued work of its own on that. */
void device_mark_shared_streams_busy(device *d, buffer_use *use);

/* Waits for the work queued so far. Its faults are left to faults_report. */
tn_status device_wait(tn_scope *s, device *d);

/* The same where there is no scope to take an error. */
void device_wait_quietly(device *d);

/* The same for at least the work that uses some memory; NULL stands for all. */
tn_status device_wait_for(tn_scope *s, device *d, const buffer_use *use);

/* A buffer of `bytes` (not 0) within the scope's memory limit. On the CPU it is an address.
 * `use` comes to stand for whatever queued work still uses it. */
void *device_allocate(tn_scope *s, device *d, size_t bytes, buffer_use *use);

/* For memory that comes from elsewhere: adds it to `bytes_in_use` if the scope's limit allows, and
 * once it has been had, to the peak. */
bool device_count_use(tn_scope *s, device *d, size_t bytes);
void device_note_peak(device *d);

/* Work that is queued may go on using it. */
void device_free(device *d, void *buffer, size_t bytes, const buffer_use *use);

/* Gives the freed buffers back to the driver, or to the system. */
tn_status device_empty_cache(tn_scope *s, device *d);

/* What those do for the CPU. */
void *host_allocate(tn_scope *s, size_t bytes);
void host_free(void *buffer, size_t bytes);
void host_cache_empty(void);

/* Both have finished with the host's memory when they return. Not for the CPU. `use` is that of the
 * buffer. Without one, the bytes are none of the program's data, and the copy is not counted. */
tn_status device_upload(tn_scope *s, device *d, buffer_use *use, void *buffer, size_t offset,
                        const void *host, size_t bytes);
tn_status device_download(tn_scope *s, device *d, buffer_use *use, void *buffer, size_t offset,
                          void *host, size_t bytes);

/* Has finished when it returns. False if the bytes must go by way of the host. */
bool device_copy_from_peer(tn_scope *s, device *d, buffer_use *use, const tn_operand *to,
                           device *peer, const tn_operand *from, size_t bytes);

/* Before whatever a replay would not repeat: if one is being recorded, fails the scope. */
tn_status device_refuse_replay(tn_scope *s, const char *what);

/* The backends of one device in order: those named, the others by priority, the last resort. */
typedef struct route {
    device *device;
    int generation; /* of the loader */
    int count;
    int named;     /* so many at the front were named */
    int preferred; /* so many come before the last resort */
    struct route *next;
    backend *backends[];
} route;

/* Where the scope makes tensors. NULL, with the scope failed, if its settings cannot be met. */
device *scope_device(tn_scope *s);

/* The devices and backends that the settings name. It lasts as long as the process. */
struct routing *scope_routing(tn_scope *s);

const route *scope_route(tn_scope *s, device *d);

#endif
