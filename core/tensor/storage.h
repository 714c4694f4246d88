/* Storage: reference-counted bytes on one device, which tensors are views of. */
#ifndef TENON_CORE_TENSOR_STORAGE_H
#define TENON_CORE_TENSOR_STORAGE_H

#include "core/device/device.h"

typedef enum storage_kind {
    STORAGE_INLINE,   /* small, and allocated with this struct */
    STORAGE_OWNED,    /* a buffer of its own */
    STORAGE_ARENA,    /* part of a run's arena, and so must not outlive the run */
    STORAGE_BORROWED, /* the program's memory */
    STORAGE_MAPPED,   /* a file's pages */
    STORAGE_READ,     /* a copy of a large file, on pages of its own */
    STORAGE_PART      /* some bytes of another storage */
} storage_kind;

typedef struct storage {
    object object;
    device *device;
    void *buffer;  /* on the CPU, an address */
    size_t offset; /* of our bytes in it */
    size_t bytes;
    _Atomic uint64_t version;
    uint64_t recording; /* in which it was made, or 0 */
    storage_kind kind;
    bool read_only;
    atomic_bool lent;             /* the program has had a pointer to it, and may write unseen */
    atomic_bool is_pinned;        /* these two are for weights.h */
    struct file_weights *weights; /* NULL but for a model's file */
    fault_taint taint;            /* the fault records of the kernels that its bytes depend on */
    buffer_use own_use, *use;     /* on a device; the second is the first, or its arena's */
    void (*deleter)(void *context);
    void *context; /* the deleter's, the arena's slab, or the storage that this is part of */
} storage;

/* Unset bytes, from the scope's arena if it has one for the device. The caller owns the result. */
storage *storage_new(tn_scope *s, device *d, size_t bytes);

/* Host memory of kind STORAGE_BORROWED or STORAGE_MAPPED. */
storage *storage_wrap(tn_scope *s, storage_kind kind, void *memory, size_t bytes);

/* Zeros of kind STORAGE_READ. They come on huge pages until storage_filled. */
storage *storage_for_file(tn_scope *s, size_t bytes);
void storage_filled(storage *file);

/* The host bytes from `start` of `whole`, which it retains. */
storage *storage_part(tn_scope *s, storage *whole, void *start, size_t bytes);

/* Gives `pointer`, which is into the storage and goes to the program. */
static inline void *storage_lend(storage *from, void *pointer) {
    atomic_store_explicit(&from->lent, true, memory_order_relaxed);
    return pointer;
}

/* For device memory that the program comes to know of. */
tn_status storage_expose(tn_scope *s, storage *memory, bool may_be_written);

/* The storage that holds the bytes: `part` itself, unless it is part of another. */
static inline storage *storage_root(storage *part) {
    return part->kind == STORAGE_PART ? part->context : part;
}

/* Lets the system take back the file pages under these bytes; they return if they are read. */
void storage_evict(tn_scope *s, storage *from, const void *start, size_t bytes);

#endif
