/* Moving elements without kernels: on the host, and between it and a device. */
#include <string.h>

#include "core/base/recording.h"
#include "core/tensor/listener.h"
#include "core/tensor/weights.h"

static void copy_row(char *to, const tn_operand *to_type, int64_t to_step, const char *from,
                     const tn_operand *from_type, int64_t from_step, int64_t count) {
    size_t to_size = dtype_bytes(to_type->dtype, 1), from_size = dtype_bytes(from_type->dtype, 1);
    if (to_step == 1 && from_step == 1) {
        tn_convert(to, to_type->dtype, from, from_type->dtype, count);
    } else if (to_type->dtype == from_type->dtype && to_size == 4) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step * 4, from + i * from_step * 4, 4);
    } else {
        for (int64_t i = 0; i < count; i++)
            tn_convert(to + (size_t)(i * to_step) * to_size, to_type->dtype,
                       from + (size_t)(i * from_step) * from_size, from_type->dtype, 1);
    }
}

/* Sub-byte tensors are contiguous, and callers see that the other side then is too. */
void tensor_copy_on_host(tn_tensor *to, const tn_tensor *from) {
    const tn_operand *a = &to->operand, *b = &from->operand;
    int64_t count = tn_numel(to);
    if (tensor_is_contiguous(to) && tensor_is_contiguous(from)) {
        tn_convert(a->data, a->dtype, b->data, b->dtype, count);
        return;
    }
    int last = a->shape.rank - 1;
    int64_t index[TN_MAX_RANK] = {0}, to_place = 0, from_place = 0;
    for (int64_t done = 0; done < count; done += a->shape.size[last]) {
        copy_row((char *)a->data + dtype_bytes(a->dtype, to_place), a, a->strides[last],
                 (const char *)b->data + dtype_bytes(b->dtype, from_place), b, b->strides[last],
                 a->shape.size[last]);
        for (int dim = last; dim-- > 0;) {
            int64_t step = ++index[dim] < a->shape.size[dim] ? 1 : 1 - a->shape.size[dim];
            to_place += step * a->strides[dim];
            from_place += step * b->strides[dim];
            if (step == 1) break;
            index[dim] = 0;
        }
    }
}

/* Strided elements cannot be written a few bits at a time, so they are gathered first. */
static const tn_tensor *fit_for(tn_scope *s, const tn_tensor *t, tn_dtype dtype) {
    if (!t || tn_dtype_bits(dtype) >= 8 || tensor_is_contiguous(t)) return t;
    return tensor_pack_on_host(s, t, t->operand.dtype);
}

tn_tensor *tensor_pack_on_host(tn_scope *s, const tn_tensor *t, tn_dtype dtype) {
    t = fit_for(s, t, dtype);
    tn_tensor *packed = t ? tensor_empty(s, &cpu_device, dtype, &t->operand.shape) : NULL;
    if (!packed) return NULL;
    weights_expose(s, t->storage);
    listener_note_copy(s, packed, t);
    tensor_copy_on_host(packed, t);
    return packed;
}

/* What a recorded run has on the host follows from shapes and constants alone, so one upload serves
 * every replay. */
static tn_tensor *upload_once(tn_scope *s, const tn_tensor *t, device *d) {
    activity before = s->activity;
    s->activity.arena = NULL;
    s->activity.stream_capture = NULL;
    tn_tensor *copy = tensor_copy_span(s, t, d);
    s->activity = before;
    if (!copy || !LIST_ADD(s, before.stream_capture->uploads, copy)) return NULL;
    copy->storage->read_only = true;
    return object_retain(copy);
}

void tensor_inherit_taint(tn_scope *s, tn_tensor *written, fault_taint *sources) {
    storage *memory = written->storage;
    if (memory->taint && tensor_is_contiguous(written) &&
        dtype_bytes(written->operand.dtype, tn_numel(written)) == memory->bytes)
        taint_clear(memory->device, &memory->taint);
    if (sources) taint_add(s, memory->device, &memory->taint, sources);
}

tn_status tensor_report_faults(tn_scope *s, const tn_tensor *t) {
    return faults_report(s, tensor_device(t), &t->storage->taint);
}

static void copy_between_devices(tn_scope *s, tn_tensor *to, const tn_tensor *from, size_t bytes) {
    device *d = tensor_device(to);
    if (device_copy_from_peer(s, d, to->storage->use, &to->operand, tensor_device(from),
                              &from->operand, bytes))
        return;
    tn_tensor *relay = tensor_copy_span(s, from, &cpu_device);
    if (relay)
        device_upload(s, d, to->storage->use, to->operand.buffer, to->operand.offset,
                      relay->operand.data, bytes);
    tn_drop(s, relay);
}

tn_tensor *tensor_copy_span(tn_scope *s, const tn_tensor *t, device *d) {
    if (s->activity.stream_capture && d->owner && !tensor_device(t)->owner)
        return upload_once(s, t, d);
    tn_dims span = TN_DIMS(t ? tensor_span(t) : 0);
    tn_tensor *copy = t ? tensor_empty(s, d, t->operand.dtype, &span) : NULL;
    if (!copy) return NULL;
    weights_expose(s, t->storage);
    listener_note_read(s, t);
    const tn_operand *from = &t->operand;
    tn_operand *to = &copy->operand;
    size_t bytes = dtype_bytes(from->dtype, span.size[0]);
    if (d->owner && tensor_device(t)->owner)
        copy_between_devices(s, copy, t, bytes);
    else if (d->owner)
        device_upload(s, d, copy->storage->use, to->buffer, to->offset, from->data, bytes);
    else if (tensor_device(t)->owner)
        device_download(s, tensor_device(t), t->storage->use, from->buffer, from->offset, to->data,
                        bytes);
    else if (bytes)
        memcpy(to->data, from->data, bytes);
    if (tensor_device(t)->owner) tensor_report_faults(s, t);
    to->shape = from->shape;
    memcpy(to->strides, from->strides, sizeof to->strides);
    to->flags = from->flags & (TN_OPERAND_CONTIGUOUS | TN_OPERAND_NUMBER);
    return s->status == TN_OK ? copy : NULL;
}

tn_tensor *tensor_move(tn_scope *s, tn_tensor *t, device *d) {
    if (!t || !d || tensor_device(t) == d) return d ? t : NULL;
    bool has_gaps = tensor_span(t) > tn_numel(t);
    if (has_gaps && tensor_device(t)->owner) t = tensor_copy_span(s, t, &cpu_device);
    if (has_gaps && t) t = tensor_pack_on_host(s, t, t->operand.dtype);
    return !t || tensor_device(t) == d ? t : tensor_copy_span(s, t, d);
}

tn_status tensor_write(tn_scope *s, tn_tensor *to, const tn_tensor *from) {
    device *d = tensor_device(to);
    const tn_operand *o = &to->operand;
    from = fit_for(s, from, o->dtype);
    if (from && tn_dtype_bits(from->operand.dtype) < 8 && !tensor_is_contiguous(to))
        from = tensor_pack_on_host(s, from, o->dtype);
    if (!from) return s->status;
    weights_expose(s, from->storage);
    listener_note_copy(s, to, from);
    if (!d->owner) {
        tensor_copy_on_host(to, from);
        return TN_OK;
    }
    const tn_tensor *staged = from;
    if (!tensor_is_contiguous(to)) {
        /* What lies in the gaps goes down and comes back unchanged. */
        tn_tensor *span = tensor_copy_span(s, to, &cpu_device);
        if (span) tensor_copy_on_host(span, from);
        staged = span;
    } else if (!tensor_is_contiguous(from) || from->operand.dtype != o->dtype) {
        staged = tensor_pack_on_host(s, from, o->dtype);
    }
    if (!staged) return s->status;
    tensor_inherit_taint(s, to, NULL);
    return device_upload(s, d, to->storage->use, o->buffer, o->offset, staged->operand.data,
                         dtype_bytes(o->dtype, tensor_span(to)));
}

tn_status tn_to_host(tn_scope *s, tn_tensor *t, void *buffer, size_t bytes, tn_dtype dtype) {
    if (tensor_check_real(s, t, "to_host")) trace_note(s, TRACE_READ, t);
    if (!scope_ok(s)) return tn_scope_status(s);
    listener_note_read(s, t);
    if (dtype == TN_DTYPE_DEFAULT) dtype = t->operand.dtype;
    size_t needed = dtype_bytes(dtype, tn_numel(t));
    if (bytes < needed)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "to_host: %s of %s needs %zu bytes, the buffer has %zu",
                       tn_dims_text(&t->operand.shape).text, tn_dtype_name(dtype), needed, bytes);
    if (needed && !scope_needs(s, buffer, "to_host", "the buffer")) return s->status;
    if (tensor_device(t)->owner && tensor_is_contiguous(t) && dtype == t->operand.dtype) {
        device_download(s, tensor_device(t), t->storage->use, t->operand.buffer, t->operand.offset,
                        buffer, needed);
        return tensor_report_faults(s, t);
    }
    uint64_t mark = tn_mark(s);
    tn_tensor *to = tensor_new(s, dtype);
    storage *memory = storage_wrap(s, STORAGE_BORROWED, buffer, needed);
    if (to && memory && tensor_check_shape(s, dtype, &t->operand.shape)) {
        to->operand.shape = t->operand.shape;
        tensor_set_dense_strides(to, NULL);
        tensor_attach(to, memory, 0);
        if (tensor_device(t)->owner || tensors_overlap(to, t))
            t = tensor_copy_span(s, t, &cpu_device);
        tensor_write(s, to, t);
    }
    object_release(memory);
    tn_drop_since(s, mark, NULL);
    return tn_fail_context(s, "to_host");
}

void *tn_data(tn_scope *s, tn_tensor *t, tn_dtype dtype) {
    static max_align_t nothing;
    if (!tensor_check_real(s, t, "data")) return NULL;
    trace_note(s, TRACE_LEND, t);
    listener_note_read(s, t);
    if (dtype != t->operand.dtype)
        tn_fail(s, TN_ERROR_DTYPE, "data: the tensor is %s, not %s; convert it with tn_to",
                tn_dtype_name(t->operand.dtype), tn_dtype_name(dtype));
    else if (tensor_device(t)->owner)
        tn_fail(s, TN_ERROR_DEVICE, "data: the tensor is on %s; copy it with tn_to_host",
                tn_device_of(t));
    else if (!tensor_is_contiguous(t))
        tn_fail(s, TN_ERROR_ARGUMENT, "data: the tensor is not contiguous; use tn_contiguous");
    else if (!tensor_is_aligned(t))
        tn_fail(s, TN_ERROR_ARGUMENT, "data: the tensor is misaligned; copy it with tn_clone");
    else
        return t->operand.data ? tn_data_ptr(t) : &nothing;
    return NULL;
}

void *tn_device_buffer(tn_scope *s, tn_tensor *t, size_t *offset) {
    if (!tensor_check_real(s, t, "device_buffer") ||
        !scope_needs(s, offset, "device_buffer", "the offset"))
        return NULL;
    trace_note(s, TRACE_LEND, t);
    listener_note_read(s, t);
    if (!tensor_device(t)->owner)
        tn_fail(s, TN_ERROR_DEVICE, "the tensor is on cpu; use tn_data_ptr");
    else
        storage_expose(s, t->storage, true);
    *offset = t->operand.offset;
    if (tn_fail_context(s, "device_buffer") != TN_OK) return NULL;
    return storage_lend(t->storage, t->operand.buffer);
}
