/* Making tensors from what the host holds: arrays, numbers, borrowed memory, a file's bytes. */
#include <inttypes.h>
#include <string.h>

#include "core/tensor/tensor.h"
#include "core/tensor/weights.h"

/* What a recording reads becomes a constant of its graph, and those live on the host. */
static device *default_device(tn_scope *s) { return s->recorder ? &cpu_device : scope_device(s); }

static tn_tensor *in_context(tn_scope *s, tn_tensor *result, const char *call) {
    return tn_fail_context(s, "%s", call) == TN_OK ? result : NULL;
}

tn_tensor *tn_empty(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    device *d = scope_ok(s) ? default_device(s) : NULL;
    return d ? in_context(s, tensor_empty(s, d, dtype, &shape), "empty") : NULL;
}

tn_tensor *tn_empty_host(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return scope_ok(s) ? in_context(s, tensor_empty(s, &cpu_device, dtype, &shape), "empty") : NULL;
}

static tn_tensor *copy_of_array(tn_scope *s, device *d, const void *data, tn_dtype dtype,
                                const tn_dims *shape) {
    uint64_t mark = tn_mark(s);
    tn_tensor *t = tensor_empty(s, d, dtype, shape);
    int64_t count = tn_numel(t);
    if (count && !data)
        tn_fail(s, TN_ERROR_ARGUMENT, "the data is NULL");
    else if (count && d->owner)
        device_upload(s, d, t->storage->use, t->operand.buffer, t->operand.offset, data,
                      dtype_bytes(dtype, count));
    else if (count)
        tn_convert(t->operand.data, dtype, data, dtype, count);
    return s->status == TN_OK ? t : tn_drop_since(s, mark, NULL);
}

tn_tensor *tn_from_data(tn_scope *s, const void *data, tn_dtype dtype, tn_dims shape) {
    device *d = scope_ok(s) ? default_device(s) : NULL;
    return d ? in_context(s, copy_of_array(s, d, data, dtype, &shape), "from_data") : NULL;
}

tn_tensor *tn_scalar(tn_scope *s, double value, tn_dtype dtype) {
    device *d = scope_ok(s) ? default_device(s) : NULL;
    if (dtype == TN_DTYPE_DEFAULT) dtype = TN_F32;
    uint64_t element = 0;
    tn_convert(&element, dtype, &value, TN_F64, 1);
    tn_dims shape = TN_DIMS();
    return d ? in_context(s, copy_of_array(s, d, &element, dtype, &shape), "scalar") : NULL;
}

static tn_tensor *number(tn_scope *s, const void *value, tn_dtype dtype) {
    static const tn_dims shape = {0};
    tn_tensor *t = scope_ok(s) ? copy_of_array(s, &cpu_device, value, dtype, &shape) : NULL;
    if (t) t->operand.flags |= TN_OPERAND_NUMBER;
    return t;
}

tn_tensor *tn_float(tn_scope *s, double value) { return number(s, &value, TN_F64); }

tn_tensor *tn_int(tn_scope *s, int64_t value) { return number(s, &value, TN_I64); }

tn_tensor *tn_bool(tn_scope *s, bool value) { return number(s, &(uint8_t){value}, TN_BOOL); }

tn_tensor *tn_ints(tn_scope *s, const int64_t *values, int count) {
    tn_dims shape = TN_DIMS(count);
    return scope_ok(s) ? copy_of_array(s, &cpu_device, values, TN_I64, &shape) : NULL;
}

/* A description with the caller's shape and strides, and the bytes that it spans. */
static tn_tensor *lay_out(tn_scope *s, tn_dtype dtype, const tn_dims *shape, const int64_t *strides,
                          size_t *bytes) {
    tn_tensor *t = tensor_check_shape(s, dtype, shape) ? tensor_new(s, dtype) : NULL;
    if (!t) return NULL;
    t->operand.shape = *shape;
    tensor_set_dense_strides(t, NULL);
    int64_t span = 1, reach;
    for (int i = 0; strides && i < shape->rank; i++) {
        int64_t steps = shape->size[i] > 1 ? shape->size[i] - 1 : 1;
        if (strides[i] < 0)
            tn_fail(s, TN_ERROR_ARGUMENT, "stride %d is negative (%" PRId64 ")", i, strides[i]);
        else if (__builtin_mul_overflow(steps, strides[i], &reach) ||
                 __builtin_add_overflow(span, reach, &span) || span > INT64_MAX / 64)
            tn_fail(s, TN_ERROR_ARGUMENT, "stride %d is too large (%" PRId64 ")", i, strides[i]);
        else if (tn_dtype_bits(dtype) < 8 && strides[i] != t->operand.strides[i])
            tn_fail(s, TN_ERROR_ARGUMENT, "a tensor of %s must be contiguous",
                    tn_dtype_name(dtype));
        t->operand.strides[i] = strides[i];
    }
    if (s->status != TN_OK) return NULL;
    *bytes = dtype_bytes(dtype, tensor_span(t));
    return t;
}

static void check_foreign(tn_scope *s, const foreign_memory *from, tn_dtype dtype, size_t bytes) {
    device *d = from->device;
    if (bytes && !from->buffer) tn_fail(s, TN_ERROR_ARGUMENT, "the data is NULL");
    if (from->offset > PTRDIFF_MAX) tn_fail(s, TN_ERROR_ARGUMENT, "the offset is too large");
    bool is_address = !d->owner || d->owner->device_ops.buffers_are_addresses;
    if (((is_address ? (uintptr_t)from->buffer : 0) + from->offset) % dtype_bytes(dtype, 1))
        tn_fail(s, TN_ERROR_ARGUMENT, "the data is not aligned for %s%s", tn_dtype_name(dtype),
                d->owner ? "" : "; copy it with tn_from_data");
    if (!bytes || s->status != TN_OK || !d->owner || !d->owner->device_ops.check_buffer) return;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.check_buffer(s, d->index, from->buffer, from->offset + bytes);
    backend_leave(d->owner);
    backend_result(s, d->owner, status);
}

static tn_tensor *borrow(tn_scope *s, const foreign_memory *from, tn_dtype dtype,
                         const tn_dims *shape, const tn_blob_options *options) {
    size_t bytes;
    tn_tensor *t = lay_out(s, dtype, shape, options->strides, &bytes);
    if (t) check_foreign(s, from, dtype, bytes);
    storage *memory =
        s->status == TN_OK ? storage_wrap(s, STORAGE_BORROWED, from->buffer, bytes) : NULL;
    if (!memory) return NULL;
    memory->device = from->device;
    memory->offset = from->offset;
    memory->read_only = options->read_only;
    if (device_overlaps(from->device) && storage_expose(s, memory, false) != TN_OK) {
        object_release(memory);
        return NULL;
    }
    memory->deleter = options->deleter;
    memory->context = options->context;
    tensor_attach(t, memory, 0);
    object_release(memory);
    return t;
}

tn_tensor *tensor_wrap(tn_scope *s, foreign_memory from, tn_dtype dtype, const tn_dims *shape,
                       const tn_blob_options *given, const char *call) {
    tn_blob_options options;
    tn_tensor *t = NULL;
    if (scope_ok(s) && memory_read_options(s, &options, sizeof options, given, "tn_blob_options")) {
        uint64_t mark = tn_mark(s);
        t = tn_drop_since(s, mark, in_context(s, borrow(s, &from, dtype, shape, &options), call));
    }
    memory_copy_sized(&options, sizeof options, given);
    if (!t && options.deleter) options.deleter(options.context);
    return t;
}

tn_tensor *tn_from_blob(tn_scope *s, void *data, tn_dtype dtype, tn_dims shape,
                        const tn_blob_options *options) {
    return tensor_wrap(s, (foreign_memory){&cpu_device, data, 0}, dtype, &shape, options,
                       "from_blob");
}

tn_tensor *tn_from_device_buffer(tn_scope *s, void *buffer, size_t offset, tn_dtype dtype,
                                 tn_dims shape, const tn_blob_options *options) {
    device *d = scope_ok(s) ? scope_device(s) : NULL;
    if (d && !d->owner)
        tn_fail(
            s, TN_ERROR_DEVICE,
            "from_device_buffer: the scope's device is cpu; choose another, or use tn_from_blob");
    return tensor_wrap(s, (foreign_memory){d, buffer, offset}, dtype, &shape, options,
                       "from_device_buffer");
}

tn_tensor *tn_from_bytes(tn_scope *s, tn_tensor *content, uint64_t offset, tn_dtype dtype,
                         tn_dims shape, const int64_t *strides) {
    if (!tensor_check_real(s, content, "from_bytes")) return NULL;
    if (tensor_device(content)->owner || !tensor_is_contiguous(content)) {
        tn_fail(s, TN_ERROR_ARGUMENT, "from_bytes: the content must be contiguous and on cpu");
        return NULL;
    }
    uint64_t mark = tn_mark(s);
    size_t bytes = 0, available = dtype_bytes(content->operand.dtype, tn_numel(content));
    tn_tensor *t = lay_out(s, dtype, &shape, strides, &bytes);
    if (t && (offset > available || bytes > available - offset))
        tn_fail(s, TN_ERROR_FORMAT,
                "%s of %s needs %zu bytes from offset %" PRIu64 ", but the data ends at %zu",
                tn_dims_text(&shape).text, tn_dtype_name(dtype), bytes, offset, available);
    storage *part = s->status == TN_OK ? storage_part(s, content->storage,
                                                      (char *)content->operand.data + offset, bytes)
                                       : NULL;
    if (!part) return tn_drop_since(s, mark, NULL);
    tensor_attach(t, part, 0);
    weights_expose(s, part);
    object_release(part);
    /* A bool that is neither 0 nor 1 would mislead every kernel. */
    bool odd_bool = false;
    for (size_t i = 0; dtype == TN_BOOL && i < bytes; i++)
        odd_bool |= ((const uint8_t *)t->operand.data)[i] > 1;
    if (odd_bool)
        t = tensor_pack_on_host(s, t, dtype);
    else if (!tensor_is_aligned(t) && !part->read_only)
        t = tensor_copy_span(s, t, &cpu_device);
    return tn_drop_since(s, mark, t);
}

tn_tensor *tn_sequence(tn_scope *s, tn_dtype dtype, tn_tensor *const *items, int64_t count) {
    if (!scope_ok(s) || (count && !scope_needs(s, items, "sequence", "the list"))) return NULL;
    if (dtype == TN_DTYPE_DEFAULT && count > 0) dtype = tn_dtype_of(items[0]);
    for (int64_t i = 0; i < count && tensor_check_real(s, items[i], "sequence"); i++)
        if (items[i]->operand.dtype != dtype)
            tn_fail(s, TN_ERROR_DTYPE, "sequence: item %" PRId64 " is %s, not %s", i,
                    tn_dtype_name(items[i]->operand.dtype), tn_dtype_name(dtype));
    tn_tensor *t = scope_ok(s) ? tensor_new(s, dtype) : NULL;
    if (!t) return NULL;
    t->items = tn_alloc(s, (size_t)count, sizeof *t->items);
    if (!t->items) return NULL;
    t->operand.flags = TN_OPERAND_SEQUENCE;
    for (; t->item_count < count; t->item_count++)
        t->items[t->item_count] = object_retain(items[t->item_count]);
    return t;
}

bool tn_is_sequence(const tn_tensor *t) { return t && t->operand.flags & TN_OPERAND_SEQUENCE; }

int64_t tn_sequence_length(const tn_tensor *t) {
    if (!tn_is_sequence(t)) return 0;
    return t->items ? t->item_count : TN_UNKNOWN;
}

tn_tensor *tn_sequence_item(tn_scope *s, tn_tensor *sequence, int64_t index) {
    if (!scope_needs(s, sequence, "sequence_item", "the sequence")) return NULL;
    if (!sequence->items)
        tn_fail(s, TN_ERROR_ARGUMENT, "sequence_item: expected a real sequence");
    else if (index < 0 || index >= sequence->item_count)
        tn_fail(s, TN_ERROR_INDEX,
                "sequence_item: index %" PRId64 " is out of range for %" PRId64 " items", index,
                sequence->item_count);
    return scope_ok(s) ? tn_keep(s, sequence->items[index]) : NULL;
}
