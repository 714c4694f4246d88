/* Tensor handles, their layout, and the facts that anyone may ask of them. */
#include "core/tensor/tensor.h"

#include <string.h>

#include "core/base/recording.h"
#include "core/tensor/listener.h"
#include "core/tensor/weights.h"

tn_tensor tensor_none = {.operand = {.size = sizeof(tn_operand), .flags = TN_OPERAND_ABSENT}};

tn_tensor *tn_none(void) { return &tensor_none; }

void tensor_release_parts(tn_tensor *t) {
    object_release(t->storage);
    object_release(t->known);
    object_release(t->history);
    object_release(t->base);
    object_release(t->latest);
    for (int64_t i = 0; i < t->item_count; i++) object_release(t->items[i]);
    if (t->items) tn_free(t->items);
}

static void destroy(void *self) {
    tensor_release_parts(self);
    tn_free(self);
}

/* Sizes and strides past the rank are left unset: this is on the path of every call. */
tn_tensor *tensor_new(tn_scope *s, tn_dtype dtype) {
    tn_tensor *t = memory_new(s, sizeof *t);
    if (!t) return NULL;
    object_init(&t->object, destroy);
    t->storage = NULL;
    t->offset = t->item_count = 0;
    t->recording = 0;
    t->value = -1;
    t->partly_known = t->detached = t->has_layout = t->is_gradient = false;
    t->known = t->base = t->latest = NULL;
    t->history = NULL;
    t->history_output = t->view_depth = t->shadow = 0;
    t->rewrites = t->taped_rewrites = 0;
    atomic_init(&t->displacements, 0);
    t->items = NULL;
    tn_operand *o = &t->operand;
    o->size = sizeof *o;
    o->dtype = dtype;
    o->flags = 0;
    o->data = o->buffer = NULL;
    o->offset = 0;
    o->shape.rank = TN_UNKNOWN;
    return scope_adopt(s, t);
}

tn_tensor *tensor_describe(tn_scope *s, const tn_tensor *like) {
    tn_tensor *t = tensor_new(s, like->operand.dtype);
    if (!t) return NULL;
    t->operand.flags = like->operand.flags & (TN_OPERAND_SEQUENCE | TN_OPERAND_OPTIONAL);
    t->operand.shape = like->operand.shape;
    memset(t->operand.strides, 0, sizeof t->operand.strides);
    return t;
}

bool tensor_check_shape(tn_scope *s, tn_dtype dtype, const tn_dims *shape) {
    /* Low enough that a count of bits still fits. Empty tensors obey it too, for their strides. */
    const int64_t most = INT64_MAX / 64;
    if (!tn_dtype_bits(dtype))
        tn_fail(s, TN_ERROR_DTYPE, "%d is no dtype", (int)dtype);
    else if (shape->rank < 0 || shape->rank > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_SHAPE, "a rank of %d is outside 0 to %d", shape->rank, TN_MAX_RANK);
    int64_t count = 1;
    for (int i = 0; i < shape->rank && s->status == TN_OK; i++) {
        int64_t size = shape->size[i];
        if (size < 0)
            tn_fail(s, TN_ERROR_SHAPE, "the shape %s has a negative size",
                    tn_dims_text(shape).text);
        else if (size && (__builtin_mul_overflow(count, size, &count) || count > most))
            tn_fail(s, TN_ERROR_SHAPE, "the shape %s is too large", tn_dims_text(shape).text);
    }
    return s->status == TN_OK;
}

bool tensor_check_open_shape(tn_scope *s, tn_dtype dtype, const tn_dims *shape) {
    tn_dims least = shape->rank == TN_UNKNOWN ? TN_DIMS() : *shape;
    for (int i = 0; i < least.rank && i < TN_MAX_RANK; i++)
        if (least.size[i] == TN_UNKNOWN) least.size[i] = 1;
    return tensor_check_shape(s, dtype, &least);
}

bool shapes_agree(const tn_dims *a, const tn_dims *b) {
    if (a->rank < 0 || b->rank < 0) return true;
    for (int i = 0; i < a->rank && i < b->rank; i++)
        if (a->size[i] != b->size[i] && a->size[i] >= 0 && b->size[i] >= 0) return false;
    return a->rank == b->rank;
}

void tensor_note_contiguity(tn_tensor *t) {
    tn_operand *o = &t->operand;
    int64_t expected = 1;
    bool contiguous = true, empty = false;
    for (int i = o->shape.rank; i-- > 0; expected *= o->shape.size[i]) {
        contiguous &= o->shape.size[i] == 1 || o->strides[i] == expected;
        empty |= o->shape.size[i] == 0;
    }
    o->flags &= ~(uint32_t)TN_OPERAND_CONTIGUOUS;
    if (contiguous || empty) o->flags |= TN_OPERAND_CONTIGUOUS;
}

void tensor_set_dense_strides(tn_tensor *t, const int32_t *order) {
    tn_operand *o = &t->operand;
    int64_t stride = 1;
    for (int i = o->shape.rank; i-- > 0;) {
        int dim = order ? order[i] : i;
        o->strides[dim] = stride;
        stride *= o->shape.size[dim] ? o->shape.size[dim] : 1;
    }
    if (order)
        tensor_note_contiguity(t);
    else
        o->flags |= TN_OPERAND_CONTIGUOUS;
}

void tensor_point_at(tn_tensor *t, storage *from, int64_t offset) {
    size_t bytes = from->offset + dtype_bytes(t->operand.dtype, offset);
    bool on_host = from->device == &cpu_device;
    t->storage = from;
    t->offset = offset;
    /* An empty view may start past the end of its storage. */
    if (bytes > from->offset + from->bytes) bytes = from->offset;
    t->operand.data = on_host && from->buffer ? (char *)from->buffer + bytes : NULL;
    t->operand.buffer = on_host ? NULL : from->buffer;
    t->operand.offset = on_host ? 0 : bytes;
}

bool tensor_allocate(tn_scope *s, tn_tensor *t, device *d) {
    size_t bytes = dtype_bytes(t->operand.dtype, tn_dims_product(&t->operand.shape));
    storage *fresh = storage_new(s, d, bytes);
    if (fresh) tensor_point_at(t, fresh, 0);
    return fresh != NULL;
}

void tensor_attach(tn_tensor *t, storage *from, int64_t offset) {
    tensor_point_at(t, object_retain(from), offset);
    tensor_note_contiguity(t);
}

tn_tensor *tensor_empty(tn_scope *s, device *d, tn_dtype dtype, const tn_dims *shape) {
    tn_tensor *t = d && tensor_check_shape(s, dtype, shape) ? tensor_new(s, dtype) : NULL;
    if (!t) return NULL;
    t->operand.shape = *shape;
    tensor_set_dense_strides(t, NULL);
    if (tensor_allocate(s, t, d)) return t;
    tn_drop(s, t);
    return NULL;
}

tn_tensor *tensor_view(tn_scope *s, tn_tensor *base, const tn_dims *shape, const int64_t *strides,
                       int64_t offset) {
    tn_tensor *t = base ? tensor_new(s, base->operand.dtype) : NULL;
    if (!t) return NULL;
    t->operand.shape = *shape;
    for (int i = 0; i < shape->rank; i++) t->operand.strides[i] = strides[i];
    tensor_attach(t, base->storage, offset);
    return t;
}

tn_tensor *tensor_alias(tn_scope *s, tn_tensor *t) {
    if (!t || t == &tensor_none || t->items) return t;
    tn_tensor *alias = tensor_new(s, t->operand.dtype);
    if (!alias) return NULL;
    alias->storage = object_retain(t->storage);
    alias->offset = t->offset;
    alias->recording = t->recording;
    alias->value = t->value;
    alias->partly_known = t->partly_known;
    alias->known = object_retain(t->known);
    alias->shadow = t->shadow;
    alias->has_layout = t->has_layout;
    alias->operand = t->operand;
    return alias;
}

void tensor_give_up_memory(tn_tensor *t) {
    object_release(t->storage);
    t->storage = NULL;
    t->operand.data = t->operand.buffer = NULL;
}

void tensor_set_history(tn_tensor *t, struct tape_node *node, int output) {
    struct tape_node *old = t->history;
    t->history = object_retain(node);
    t->history_output = output;
    object_release(old);
}

void tensor_rebind(tn_tensor *t, const tn_tensor *view) {
    if (view->history) tensor_set_history(t, view->history, view->history_output);
    storage *old = t->storage;
    t->storage = object_retain(view->storage);
    t->offset = view->offset;
    t->operand = view->operand;
    object_release(old);
}

bool tensor_check_real(tn_scope *s, const tn_tensor *t, const char *call) {
    if (!scope_needs(s, t, call ? call : "a call", "the tensor")) return false;
    if (t->storage) return true;
    trace_note(s, TRACE_READ, (tn_tensor *)t);
    if (t == &tensor_none)
        tn_fail(s, TN_ERROR_ARGUMENT, "expected a tensor, not TN_NONE");
    else if (t->recording)
        tn_fail(s, TN_ERROR_STATE,
                "a symbolic tensor has no value until its graph runs; to branch or repeat on one, "
                "use tn_cond or tn_loop");
    else
        tn_fail(s, TN_ERROR_ARGUMENT, "expected a tensor, not a sequence");
    if (call) tn_fail_context(s, "%s", call);
    return false;
}

int64_t tensor_span(const tn_tensor *t) {
    int64_t span = 1;
    for (int i = 0; i < t->operand.shape.rank; i++) {
        if (t->operand.shape.size[i] == 0) return 0;
        span += (t->operand.shape.size[i] - 1) * t->operand.strides[i];
    }
    return span;
}

/* Each dimension must step past all that those with smaller strides reach. */
bool tensor_overlaps_itself(const tn_tensor *t) {
    const tn_operand *o = &t->operand;
    for (int i = 0; i < o->shape.rank && !tensor_is_contiguous(t); i++) {
        int64_t reach = 0;
        for (int j = 0; j < o->shape.rank; j++)
            if (j != i && o->strides[j] <= o->strides[i])
                reach += (o->shape.size[j] - 1) * o->strides[j];
        if (o->shape.size[i] > 1 && o->strides[i] <= reach) return true;
    }
    return false;
}

bool tensor_is_dense(const tn_tensor *t) {
    return tensor_is_contiguous(t) || (tensor_span(t) == tn_numel(t) && !tensor_overlaps_itself(t));
}

bool tensors_are_same_view(const tn_tensor *a, const tn_tensor *b) {
    const tn_operand *x = &a->operand, *y = &b->operand;
    return x->data == y->data && x->buffer == y->buffer && x->offset == y->offset &&
           x->dtype == y->dtype && tn_dims_equal(&x->shape, &y->shape) &&
           memcmp(x->strides, y->strides, (size_t)x->shape.rank * sizeof *x->strides) == 0;
}

bool tensors_overlap(const tn_tensor *a, const tn_tensor *b) {
    if (!a->storage || !b->storage || a->storage->device != b->storage->device ||
        a->operand.buffer != b->operand.buffer)
        return false;
    uintptr_t a_start = (uintptr_t)a->operand.data + a->operand.offset;
    uintptr_t b_start = (uintptr_t)b->operand.data + b->operand.offset;
    return a_start < b_start + dtype_bytes(b->operand.dtype, tensor_span(b)) &&
           b_start < a_start + dtype_bytes(a->operand.dtype, tensor_span(a));
}

tn_dtype tn_dtype_of(const tn_tensor *t) { return t ? t->operand.dtype : TN_DTYPE_DEFAULT; }

int tn_ndim(const tn_tensor *t) { return t ? t->operand.shape.rank : 0; }

tn_dims tn_shape(const tn_tensor *t) {
    return tn_dims_of(tn_ndim(t), t ? t->operand.shape.size : NULL);
}

tn_dims tn_strides(const tn_tensor *t) {
    return t && t->storage ? tn_dims_of(tn_ndim(t), t->operand.strides) : TN_DIMS();
}

int64_t tn_numel(const tn_tensor *t) {
    return t && t != &tensor_none ? tn_dims_product(&t->operand.shape) : 0;
}

int64_t tn_size(const tn_tensor *t, int dim) {
    int rank = tn_ndim(t);
    if (rank < 0) return TN_UNKNOWN;
    return dim >= -rank && dim < rank ? t->operand.shape.size[dim < 0 ? dim + rank : dim] : 0;
}

int64_t tn_storage_offset(const tn_tensor *t) { return t ? t->offset : 0; }

bool tn_is_contiguous(const tn_tensor *t) { return t && tensor_is_contiguous(t); }

bool tn_is_read_only(const tn_tensor *t) { return t && t->storage && t->storage->read_only; }

bool tn_is_symbolic(const tn_tensor *t) { return t && t->recording; }

bool tn_shares_storage(const tn_tensor *a, const tn_tensor *b) {
    return a && b && a->storage && a->storage == b->storage;
}

const char *tn_device_of(const tn_tensor *t) {
    return t && t->storage ? t->storage->device->info.name : NULL;
}

uint64_t tn_storage_version(const tn_tensor *t) {
    return t && t->storage ? t->storage->version : 0;
}

void *tn_data_ptr(const tn_tensor *t) {
    if (!t || !t->storage || !t->operand.data) return NULL;
    weights_expose(NULL, t->storage);
    return storage_lend(t->storage, t->operand.data);
}

tn_tensor *tn_known_value(tn_scope *s, tn_tensor *t) {
    if (!scope_needs(s, t, "known_value", "the tensor")) return NULL;
    if (s->recorder) t = scope_recorder(s)->current(s, t);
    if (!t) return NULL;
    tn_tensor *real = t->items ? t : tensor_known_value(t);
    if (real) trace_note(s, TRACE_SPECIALISE, t);
    if (real) listener_note_read(s, real);
    return real ? tn_keep(s, real) : &tensor_none;
}
