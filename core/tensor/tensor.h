/* The inside of a tensor. Functions here that give a tensor leave it owned by the scope. */
#ifndef TENON_CORE_TENSOR_TENSOR_H
#define TENON_CORE_TENSOR_TENSOR_H

#include "core/tensor/storage.h"

/* A handle is one of: a real tensor (it has storage), a real sequence (it has items), a symbolic
 * value (it has a recording), TN_NONE, or a bare description whose memory is yet to come or has
 * been given up. */
struct tn_tensor {
    object object;
    storage *storage;
    int64_t offset; /* in elements */

    uint64_t recording; /* which one; 0 if not symbolic */
    int32_t value;      /* its number in that recording's graph */
    bool partly_known;  /* `known` has UNKNOWN_ELEMENT in places */
    tn_tensor *known;   /* its value, where that is small and already settled */

    struct tape_node *history; /* what made it, if it requires a gradient; retained */
    int32_t history_output;
    bool is_gradient; /* a leaf holds it, or did */
    tn_tensor *base;  /* the tensor that a view operator made it from, at any remove; retained */
    uint64_t
        rewrites; /* taped or recorded writes to it; of a view, its base's when it last looked */
    uint32_t taped_rewrites; /* symbolic: those of them that changed its history */
    int32_t view_depth;      /* symbolic: how many view operators lie between it and `base` */
    bool detached;           /* symbolic: one of those stops gradients */
    tn_tensor *latest;       /* symbolic: what it stands for since it was written; retained */
    int32_t shadow;          /* in a trace: which storage the eager call would have used, or 0 */
    bool has_layout;         /* and `offset` and the strides say where in that */

    atomic_uint displacements; /* how often a map has put another tensor in its place */

    tn_tensor **items;
    int64_t item_count;

    tn_operand operand; /* kept up to date, so that kernels are handed it as it is */
};

/* No size, bound or pad of a real model comes near this value. */
#define UNKNOWN_ELEMENT (INT64_MIN / 2 - 12345)

extern tn_tensor tensor_none;

static inline const tn_tensor *tensor_of_operand(const tn_operand *operand) {
    return (const tn_tensor *)((const char *)operand - offsetof(tn_tensor, operand));
}

/* A description with an unknown rank. */
tn_tensor *tensor_new(tn_scope *s, tn_dtype dtype);

/* A description with the dtype, shape and kind of `like`. */
tn_tensor *tensor_describe(tn_scope *s, const tn_tensor *like);

/* Whether the dtype exists, and the shape is known, not too deep and not too large; else fails. */
bool tensor_check_shape(tn_scope *s, tn_dtype dtype, const tn_dims *shape);

/* The same, taking an unknown rank as 0 and each unknown size as 1. */
bool tensor_check_open_shape(tn_scope *s, tn_dtype dtype, const tn_dims *shape);

/* Whether the ranks and sizes that both know are equal. */
bool shapes_agree(const tn_dims *a, const tn_dims *b);

/* Strides without gaps: row-major, or with the dimensions in `order`, outermost first. */
void tensor_set_dense_strides(tn_tensor *t, const int32_t *order);

/* Brings TN_OPERAND_CONTIGUOUS up to date with the strides. */
void tensor_note_contiguity(tn_tensor *t);

/* Gives a description with dense strides its memory. */
bool tensor_allocate(tn_scope *s, tn_tensor *t, device *d);

/* Makes `t`, whose shape and strides are set, a view of `from`, which it retains. */
void tensor_attach(tn_tensor *t, storage *from, int64_t offset);

/* The same, but it neither retains `from` nor looks at the strides. */
void tensor_point_at(tn_tensor *t, storage *from, int64_t offset);

/* Destroying a handle, short of freeing it. */
void tensor_release_parts(tn_tensor *t);

/* A contiguous tensor with unset elements. */
tn_tensor *tensor_empty(tn_scope *s, device *d, tn_dtype dtype, const tn_dims *shape);

/* Another view of the storage of `base`, unchecked. `offset` counts from the storage's start. */
tn_tensor *tensor_view(tn_scope *s, tn_tensor *base, const tn_dims *shape, const int64_t *strides,
                       int64_t offset);

/* Another handle on what `t` is now, with no history and no base. */
tn_tensor *tensor_alias(tn_scope *s, tn_tensor *t);

/* Leaves only a description. */
void tensor_give_up_memory(tn_tensor *t);

void tensor_set_history(tn_tensor *t, struct tape_node *node, int output);

/* Tells a new real view what it was made from, so that the tape can follow writes through it. */
static inline void tensor_set_base(tn_tensor *view, tn_tensor *parent) {
    view->base = object_retain(parent->base ? parent->base : parent);
    view->rewrites = view->base->rewrites;
}

/* A real view whose base has been given a new history since the view got its own. */
static inline bool tensor_is_stale(const tn_tensor *t) {
    return t->base && t->storage && t->rewrites != t->base->rewrites;
}

/* Makes the real tensor `t` the same view as `view`. */
void tensor_rebind(tn_tensor *t, const tn_tensor *view);

/* Whether `t` has elements to read; else fails with what it is instead. `call` may be NULL. */
bool tensor_check_real(tn_scope *s, const tn_tensor *t, const char *call);

/* The real tensor that `t` is or is known to equal; else NULL. */
static inline tn_tensor *tensor_known_value(tn_tensor *t) {
    if (t->storage) return t;
    return t->known && !t->partly_known ? t->known : NULL;
}

static inline device *tensor_device(const tn_tensor *t) {
    return t->storage ? t->storage->device : NULL;
}

static inline bool tensor_is_contiguous(const tn_tensor *t) {
    return t->operand.flags & TN_OPERAND_CONTIGUOUS;
}

static inline size_t dtype_bytes(tn_dtype dtype, int64_t count) {
    size_t bits = (size_t)tn_dtype_bits(dtype);
    return bits >= 8 ? (size_t)count * (bits / 8) : ((size_t)count * bits + 7) / 8;
}

static inline bool tensor_is_aligned(const tn_tensor *t) {
    return ((uintptr_t)t->operand.data & (dtype_bytes(t->operand.dtype, 1) - 1)) == 0;
}

/* How many elements of storage lie from its first to its last, both included. */
int64_t tensor_span(const tn_tensor *t);

/* Whether it fills its span, each place once, in some order of its dimensions. */
bool tensor_is_dense(const tn_tensor *t);

/* Whether two of its elements may be one place, as in an expanded tensor. */
bool tensor_overlaps_itself(const tn_tensor *t);

bool tensors_are_same_view(const tn_tensor *a, const tn_tensor *b);

/* Whether their spans meet, even through different storages over the same host memory. */
bool tensors_overlap(const tn_tensor *a, const tn_tensor *b);

/* Copies and converts between host tensors of one shape, whatever their strides and alignment. */
void tensor_copy_on_host(tn_tensor *to, const tn_tensor *from);

/* Bytes that are the program's. On the CPU the buffer is an address. */
typedef struct foreign_memory {
    device *device;
    void *buffer;
    size_t offset;
} foreign_memory;

/* tn_from_blob for any device. In a failed scope it only calls the deleter. */
tn_tensor *tensor_wrap(tn_scope *s, foreign_memory from, tn_dtype dtype, const tn_dims *shape,
                       const tn_blob_options *given, const char *call);

/* A contiguous, aligned copy on the host of a tensor there, by the core's own plain loop. */
tn_tensor *tensor_pack_on_host(tn_scope *s, const tn_tensor *t, tn_dtype dtype);

/* A plan's run that a device is capturing from its stream, to replay it later. */
typedef struct stream_capture {
    void *stream;              /* the one that kernels get */
    LIST(tn_tensor *) uploads; /* retained */
    bool is_barrier;           /* one of the kernels is */
} stream_capture;

/* After a write to a tensor on a device: it depends on `sources`, which may be NULL, and on what it
 * did before, unless its whole storage was written. */
void tensor_inherit_taint(tn_scope *s, tn_tensor *written, fault_taint *sources);

/* Whenever the elements of a tensor leave its device; see faults_report. */
tn_status tensor_report_faults(tn_scope *s, const tn_tensor *t);

/* A copy of the span of `t` on `d`, viewed with the same strides. */
tn_tensor *tensor_copy_span(tn_scope *s, const tn_tensor *t, device *d);

/* `t` itself if it is on `d`, else a copy there. It needs no kernel. */
tn_tensor *tensor_move(tn_scope *s, tn_tensor *t, device *d);

/* Writes a host tensor of the same shape into `to`, on any device. It needs no kernel. */
tn_status tensor_write(tn_scope *s, tn_tensor *to, const tn_tensor *from);

#endif
