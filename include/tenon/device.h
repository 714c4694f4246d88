/* Choosing devices and backends, and finding out which there are. */
#ifndef TENON_DEVICE_H
#define TENON_DEVICE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

/* Where the scope makes tensors and plans: "cpu", "cuda:1", "opencl" (its first device), or "auto"
 * (the first working accelerator, else "cpu"). Overrides TENON_DEVICE. */
TN_API tn_status tn_scope_set_device(tn_scope *s, const char *device);

/* The full name of the scope's device. Fails if a device or backend that was asked for
 * is absent. */
TN_API const char *tn_scope_device(tn_scope *s);

/* The backends to try first, written as in TENON_BACKEND, which this replaces: "openblas", or
 * "cpu=reference,cuda:1=acme". The first one's device becomes the scope's, unless one was chosen
 * with tn_scope_set_device. */
TN_API tn_status tn_scope_set_backends(tn_scope *s, const char *backends);

/* What may run an operator that the chosen backends decline. */
typedef enum tn_fallback {
    TN_FALLBACK_ANY = 0,    /* any backend; from another device, the CPU by way of copies */
    TN_FALLBACK_DEVICE = 1, /* any backend of the same device, as under TENON_STRICT=1 */
    TN_FALLBACK_NONE = 2    /* only a decomposition, on the backends that were named */
} tn_fallback;
TN_API tn_status tn_scope_set_fallback(tn_scope *s, tn_fallback fallback);

/* Backends' own options, for the whole process, written as in TENON_OPTIONS, over which they win:
 * "simd.isa=avx2,cuda.tf32=1". Fails for a backend that has already started. The values for another
 * device than the CPU are checked when that is first asked for. */
TN_API tn_status tn_set_backend_options(tn_scope *s, const char *options);

/* Loads a plugin from a file, for good. Gives its name, or fails with the reason. */
TN_API const char *tn_plugin_load(tn_scope *s, const char *path);

/* Waits for all work queued on the scope's device. An error in the work of `s` or of one of its
 * descendants surfaces here. */
TN_API tn_status tn_synchronize(tn_scope *s);

/* Queues the work of `s` and its later children on the program's own stream for the scope's present
 * device: a CUstream, a cl_command_queue. It must last until those scopes are freed; freeing the
 * last waits for it. Calls that share a tensor run in order, whichever streams carry them; others
 * may overlap. While the program captures the stream, work in those scopes fails; other scopes go
 * on. */
TN_API tn_status tn_scope_set_stream(tn_scope *s, void *stream);

/* The stream that the scope's work goes to, for the program to queue its own between the calls.
 * Unless it is the program's, it then carries the work of all scopes that have been lent none. */
TN_API tn_status tn_scope_stream(tn_scope *s, void **stream);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* A view on `device` of a tensor's own memory, where that and the host share it: the host's memory
 * imported, or a device's mapped once its queued work is done. Nothing orders later work on the two
 * but tn_synchronize. Fails with TN_ERROR_UNSUPPORTED where it would take a copy. */
TN_API tn_tensor *tn_share(tn_scope *s, tn_tensor *t, const char *device);
#endif

/* The three lists below never fail, and give NULL past their end. Entries last as long as the
 * process. Listing backends or devices starts every backend. */

typedef struct tn_plugin_info {
    size_t size;
    const char *path;
    const char *name; /* "" if it did not load */
    const char *version;
    const char *problem; /* why it did not load, or NULL */
} tn_plugin_info;
TN_API const tn_plugin_info *tn_plugin_at(int index);

typedef struct tn_backend_info {
    size_t size;
    const char *name;
    const char *plugin;
    const char *device_kind; /* "cpu", "cuda" */
    int32_t priority;
    int32_t precision_bits;  /* significand bits of its f32 arithmetic: 24 unless it says less */
    const char *description; /* what it found on this machine */
    const char *warning;     /* or NULL */
    const char *problem;     /* why it did not start, or NULL */
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    int32_t fast_precision_bits;    /* precision_bits under TN_PRECISION_FAST */
    const struct tn_backend *table; /* what it declares, in this release's layout */
#endif
} tn_backend_info;
TN_API const tn_backend_info *tn_backend_at(int index);

typedef struct tn_device_info {
    size_t size;
    const char *name;
    const char *description;
    uint64_t memory_bytes; /* 0 if unknown */
} tn_device_info;
TN_API const tn_device_info *tn_device_at(int index);

/* Counters of one device since the process began. Set `size` before the call. */
typedef struct tn_device_usage {
    size_t size;
    uint64_t bytes_in_use;
    uint64_t peak_bytes;
    uint64_t uploads;
    uint64_t downloads;
    uint64_t fallbacks;    /* operators that ran on the CPU instead */
    uint64_t bytes_cached; /* freed, and kept for later tensors; not part of `bytes_in_use` */
} tn_device_usage;
TN_API tn_status tn_device_get_usage(tn_scope *s, const char *device, tn_device_usage *usage);

/* Gives back all of a device's idle memory: freed buffers, and what plans and captured functions
 * keep between their runs. Runs in progress keep theirs. */
TN_API tn_status tn_device_trim(tn_scope *s, const char *device);

TN_END_DECLS

#endif
