/* Backends: kernels, the devices that they run on, and claims on parts of a graph.
 *
 * A callback that fails does so with tn_fail on the scope that it was given. Callbacks may come
 * from several threads at once, unless the backend asks to be serialised. */
#ifndef TENON_BACKEND_H
#define TENON_BACKEND_H

#include <tenon/graph.h>
#include <tenon/job.h>

TN_BEGIN_DECLS

enum {
    /* Takes inputs with any strides, 0 included; otherwise they arrive contiguous. Outputs are
     * contiguous, except that of `copy`, whose kernel must have this flag. */
    TN_KERNEL_STRIDED = 1,
    /* Takes host inputs at any address, as weights lie in their file; otherwise they arrive
     * aligned to their element's size. */
    TN_KERNEL_UNALIGNED = 2,
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* On a device, takes an input of rank 0 that is in host memory as it is, with `data` and no
     * `buffer`, which spares an upload for each number in an eager call. */
    TN_KERNEL_HOST_SCALARS = 256,
    /* Converts host inputs to job->dtype as it reads them, so an eager call may skip the copies
     * that type promotion would make. Its `reshape` never declines. */
    TN_KERNEL_CASTS = 4,
    /* Its first input is the key of a random tensor. While a replay is recorded, that operand has a
     * `buffer` too, where each run of the replay finds its own key. Without this flag, a plan that
     * draws numbers is not replayed. */
    TN_KERNEL_REPLAYS_KEY = 8,
    /* For a claim whose first two outputs are its first two inputs with some elements changed: an
     * output may be given the memory of its input. */
    TN_KERNEL_UPDATES_PAIR = 16
#endif
};

/* A kernel needs only `run`. Its arguments have been checked, except for what depends on element
 * values, such as indices. It is not called when all of its outputs are empty.
 *
 * A plan calls `prepare` once; `reshape` for shapes, strides, host inputs or a thread count that it
 * keeps no state for; and `run`. An eager call makes all three in turn, with nothing constant. */
typedef struct tn_kernel {
    size_t size;
    const char *op;         /* or, for a claim, a name to show */
    tn_dtypes dtypes;       /* the values of job->dtype that it takes */
    const char *attributes; /* those that it understands, separated by spaces */
    uint32_t flags;         /* TN_KERNEL_ */
    const void *data;       /* handed on as job->data */

    /* Computes the outputs, or queues that on job->stream. It writes neither `prepared` nor
     * `shaped`, so many runs can share them. */
    tn_status (*run)(tn_job *job);

    /* Declines what the fields above cannot describe. Ranks are known; sizes may not be. */
    bool (*accepts)(const tn_job *job);

    /* Packs constant inputs in a form that suits any shape, and sets job->prepared. */
    tn_status (*prepare)(tn_job *job);

    /* Plans for concrete shapes and strides, and sets job->shaped and job->scratch_bytes. It may
     * read host inputs, but no other memory. To decline these shapes it gives TN_ERROR_UNSUPPORTED
     * without failing the scope, and the work is dispatched elsewhere. */
    tn_status (*reshape)(tn_job *job);

    /* Each is called once for what was set, if not NULL, even when the setter then failed. */
    void (*release_prepared)(void *prepared);
    void (*release_shaped)(void *shaped);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* For a claim: whether an output may be the very tensor that an input is. With it, a plan lets
     * the kernel write variables' new values in place; see `heeds_fault` in tn_job. */
    bool (*may_overwrite)(const tn_job *job, int output, int input);
#endif
} tn_kernel;

/* In `prepare`: this constant input will not be read again, so its memory may go. Later callbacks
 * see its dtype and shape only. */
TN_API void tn_job_consume(tn_job *job, int input);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* A packed form of a constant, from which the constant can be had again, bit for bit. It may
 * outlive the kernel's own state, and the callbacks may come from any thread. */
typedef struct tn_packing {
    size_t size;
    void *context;
    /* Writes every element, by the strides that `prepare` saw; `data` may be misaligned. */
    void (*unpack)(void *context, void *data);
    void (*release)(void *context); /* called once, perhaps at once */
    /* Unless `bytes` is 0, it stands for only that part of the constant's memory, and `data` is the
     * part's start. A kernel that gives up a large weight part by part never holds it twice. */
    size_t offset, bytes;
} tn_packing;

/* tn_job_consume for a model's weight, whose memory can then go although the graph still has the
 * constant: it is unpacked if anything reads it again. */
TN_API void tn_job_consume_packed(tn_job *job, int input, const tn_packing *packing);
#endif

/* In `reshape`: asks to store an output without gaps but with its dimensions in another order,
 * outermost first; {0, 2, 3, 1} is channels-last. Granted, and the strides changed, only where no
 * caller can tell: inside a plan. */
TN_API bool tn_job_order_output(tn_job *job, int output, const int32_t *order);

/* In `run`: gives memory to an output whose shape the rule left unknown. */
TN_API tn_status tn_job_allocate(tn_job *job, int output, tn_dims shape);

/* Calls `task` for each index in [0, count) on the core's threads, the caller's among them, and
 * returns when all are done. `worker` is below tn_scope_threads, and no two tasks have the same one
 * at once. Each worker starts on an equal run of consecutive indices, then helps the others. Tasks
 * must not use the scope, and their results must not depend on `worker`. */
typedef void tn_task(void *context, int64_t index, int worker);
TN_API void tn_parallel(tn_scope *s, int64_t count, tn_task *task, void *context);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* Whether the job's scope has been cancelled. A kernel or its tasks should ask every few
 * milliseconds; it costs little. The callback may then return at once, with any status: the core
 * reports the cancellation, and discards the outputs and whatever `prepare` or `reshape` set. It
 * stays false while a kernel updates a tensor in place. */
TN_API bool tn_job_cancelled(const tn_job *job);

/* tn_parallel, except that no more tasks start once the job is cancelled. It then gives false, and
 * what the tasks were to write may be unset. */
TN_API bool tn_job_parallel(const tn_job *job, int64_t count, tn_task *task, void *context);

/* In `run`, where job->is_profiled: how long one part of the kernel took, by the device's own
 * clock, under a name in printf's form. The kernel may wait for its stream to find out. Otherwise
 * it does nothing. */
TN_API void tn_job_add_timing(tn_job *job, int64_t duration_ns, const char *name, ...)
    TN_PRINTF(3, 4);

/* In a callback: the value of an option such as "acme.level" for the plan that is being made or
 * run, else for the process, else NULL. It lasts until the callback returns. */
TN_API const char *tn_backend_option(const tn_scope *s, const char *name);

/* A bad value that a device's kernel met after its call had returned. */
enum { TN_FAULT_NONE = 0, TN_FAULT_INDEX = 1, TN_FAULT_DIVISION = 2 };
typedef struct tn_fault {
    uint32_t kind; /* TN_FAULT_ */
    uint32_t size; /* of the dimension that `index` is out of range for */
    int64_t index;
} tn_fault;

/* In `run` or `replay_run`, on a device whose backend has TN_BACKEND_NOTES_FAULTS: a zeroed
 * tn_fault in device memory, for the kernels of this callback to fill. The core reports it to the
 * scope that queued them, or to one that reads what depends on them, and to no other. While a
 * replay is recorded the buffer is NULL: use a record of the replay's own, and copy it in
 * `replay_run`. */
TN_API tn_status tn_fault_record(tn_scope *s, void **buffer, size_t *offset);
#endif

/* A graph on offer to one backend. */
typedef struct tn_offer tn_offer;

/* Nodes that one kernel will run, with ordinary tensors at the edges. The core copies all this. */
typedef struct tn_claim {
    size_t size;
    const int32_t *nodes;   /* in graph order */
    const int32_t *inputs;  /* the kernel's: all non-constant values from outside, and any constants
                               that it wants; -1 makes an absent one */
    const int32_t *outputs; /* all values that are used outside */
    int32_t node_count;
    int32_t input_count;
    int32_t output_count;
    const tn_kernel *kernel; /* `dtypes`, `attributes` and `accepts` are not consulted */
    const tn_node *model;    /* whose operator and attributes the job shows; may be NULL */
    void *prepared;          /* job->prepared at first; released by the kernel, even if refused */
} tn_claim;

/* The graph lasts as long as any kernel claimed from it. */
TN_API const tn_graph *tn_offer_graph(const tn_offer *offer);

/* False for a node that is claimed, stays on the host, or goes to an earlier backend. */
TN_API bool tn_offer_is_open(const tn_offer *offer, int node);

/* Takes the nodes. Gives false, which is no error, if one is not open, if a value that is needed
 * outside is not among the outputs, or if a path leaves the set and comes back into it. */
TN_API bool tn_offer_claim(tn_offer *offer, const tn_claim *claim);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* Says why the backend leaves a node, for tn_plan_declined and `--explain`. The text, in printf's
 * form, is copied, and forgotten if the backend takes the node after all. */
TN_API void tn_offer_decline(tn_offer *offer, int node, const char *reason, ...) TN_PRINTF(3, 4);
#endif

/* Memory of its own that a backend brings. A buffer is any handle but NULL. Work on one stream runs
 * in order. A synchronous device leaves the stream entries NULL, and its streams are NULL. */
typedef struct tn_device_ops {
    size_t size;
    int (*count)(void);

    /* Fails with TN_ERROR_MEMORY when there is none. `bytes` is never 0. The core keeps freed
     * buffers to use again, so a backend needs no cache. */
    tn_status (*allocate)(tn_scope *s, int device, size_t bytes, void **buffer);

    /* Called only when no queued work uses the buffer. */
    void (*free)(int device, void *buffer);

    /* Ordered with the stream's other work. An upload has finished reading `host` when it returns;
     * a download need not have written it until the next `stream_wait`. */
    tn_status (*upload)(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                        const void *host, size_t bytes);
    tn_status (*download)(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                          void *host, size_t bytes);

    tn_status (*stream_new)(tn_scope *s, int device, void **stream);

    /* Returns when all work queued so far is done, and reports an error of that work. */
    tn_status (*stream_wait)(tn_scope *s, int device, void *stream);
    void (*stream_free)(int device, void *stream);

    /* Optional: a line about the device, and its memory. */
    void (*describe)(int device, char *text, size_t capacity, uint64_t *memory_bytes);

    /* Optional: work queued on `stream` from now on starts after all that `earlier`, another stream
     * of the device, holds now. Without it the host waits. */
    tn_status (*stream_order)(tn_scope *s, int device, void *stream, void *earlier);

    /* Optional, both or neither: checks that the program's own stream suits the device and starts
     * to use it; stops, once it is idle, without destroying it. */
    tn_status (*stream_borrow)(tn_scope *s, int device, void *stream);
    void (*stream_return)(int device, void *stream);

    /* Optional: checks that the program's own buffer is on the device and has so many bytes. */
    tn_status (*check_buffer)(tn_scope *s, int device, void *buffer, size_t bytes);

    /* Optional: queues a copy from another of this backend's devices, whose work is done. To
     * decline it gives TN_ERROR_UNSUPPORTED without failing the scope, and the host relays it. */
    tn_status (*copy_from_peer)(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                                int peer, void *peer_buffer, size_t peer_offset, size_t bytes);

    /* Optional, all four or none: lets a plan record a run's kernels once and then queue them as a
     * whole. `replay_begin` gives a stream that notes work without doing it; only kernels' `run`
     * gets it, and one that needs more than queueing fails. After TN_ERROR_UNSUPPORTED the plan
     * does without; after another error it tries again at a later run. `replay_end` takes it back
     * whatever happens. A replay uses the same buffers and kernel state each time, and is freed
     * only when none of it is queued. */
    tn_status (*replay_begin)(tn_scope *s, int device, void **stream);
    tn_status (*replay_end)(tn_scope *s, int device, void *stream, void **replay);
    tn_status (*replay_run)(tn_scope *s, int device, void *stream, void *replay);
    void (*replay_free)(int device, void *replay);

    int32_t dlpack_type;        /* DLPack's number for this kind of device, or 0 */
    bool buffers_are_addresses; /* a buffer plus an offset is a buffer too */

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* Optional: where the host can read and write a buffer, or NULL. It is asked once the device's
     * work is done, so it may also bring caches up to date. */
    void *(*host_address)(int device, void *buffer);

    /* Optional: a buffer, and an offset in it, through which the device uses the host's memory in
     * place. To decline, as for its alignment, it gives TN_ERROR_UNSUPPORTED without failing the
     * scope. `release_import`, if there is one, gets the buffer when no queued work uses it. */
    tn_status (*import_host)(tn_scope *s, int device, void *host, size_t bytes, void **buffer,
                             size_t *offset);
    void (*release_import)(int device, void *buffer);
#endif
} tn_device_ops;

/* What `start` receives and fills in. The core copies the texts when `start` returns. */
typedef struct tn_startup {
    size_t size;
    const tn_attr *options; /* strings, from TENON_OPTIONS, without the backend's name */
    int32_t option_count;
    int32_t precision_bits; /* preset from the backend; an option may lower it */
    const char *description;
    const char *warning;
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    const char *version; /* of its driver or compiler; a change makes cached programs stale */
#endif
} tn_startup;

enum {
    TN_BACKEND_SERIALISED = 1,  /* the core makes one call to it at a time */
    TN_BACKEND_LAST_RESORT = 2, /* unless named, it comes after every other and decompositions */
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* Its devices have streams, and kernels that use tn_fault_record. */
    TN_BACKEND_NOTES_FAULTS = 4,
    /* Its kernels write no device memory but their outputs and scratch, so the core orders them
     * only where they share tensors. If it brings the devices, those have `stream_order` and
     * `buffers_are_addresses`, and the core makes several streams. Without this flag, work runs in
     * the order of the calls, whichever streams carry it. */
    TN_BACKEND_OVERLAPS = 8
#endif
};

typedef struct tn_backend {
    size_t size;
    const char *name;
    const char *device_kind;      /* NULL means "cpu" */
    const tn_device_ops *devices; /* if it brings that kind, and does not only add kernels to it */
    int32_t priority; /* higher goes first among those not named; with 0, a backend for a kind of
                         device that it does not bring runs only when named */
    uint32_t flags;   /* TN_BACKEND_ */
    int32_t precision_bits;          /* significand bits of its f32 arithmetic; 0 means 24 */
    const char *options;             /* the names that it takes, separated by spaces */
    const tn_kernel *const *kernels; /* ends with NULL; the first that fits is used */

    /* Optional. Called once, when the backend is first needed: load heavy libraries here. Only
     * after TN_ERROR_MEMORY is it called again, at the next need. */
    tn_status (*start)(tn_scope *s, tn_startup *startup);

    /* Optional. Called for each plan, and again if decomposing changed its graph. */
    tn_status (*claim)(tn_scope *s, tn_offer *offer);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* The significand bits that it may fall to where tn_scope_precision is TN_PRECISION_FAST; 0 if
     * it computes the same there. */
    int32_t fast_precision_bits;

    /* TN_F16 or TN_BF16 if its kernels hold f32 values in that; else 0. It is then offered work in
     * f32 only under TN_PRECISION_FAST. `copy` and quantised patterns are offered always. */
    tn_dtype storage_dtype;
    tn_dtype accumulator_dtype; /* likewise if it sums in that, whatever the operands' dtype */

    const char *plan_options;           /* more names like `options`, which one plan may set too */
    const struct tn_compiler *compiler; /* see compiler.h */

    /* Optional: its own passes (rewrite.h), where it comes first on a plan's device and no pass is
     * skipped and no node pinned. Gives `graph`, or one for the same results that `s` owns. */
    tn_graph *(*rewrite)(tn_scope *s, tn_graph *graph, int device);
#endif
} tn_backend;

TN_END_DECLS

#endif
