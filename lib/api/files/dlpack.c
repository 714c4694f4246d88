/* Tensors to and from DLPack's descriptions. */
#include "lib/api/files/dlpack.h"

#include <tenon/dlpack.h>

#include "core/tensor/tensor.h"

/* DLPack's code for each dtype's kind; the width goes beside it. */
static const uint8_t codes[] = {
    [TN_I2] = 0,           [TN_I4] = 0,         [TN_I8] = 0,           [TN_I16] = 0,
    [TN_I32] = 0,          [TN_I64] = 0,        [TN_U2] = 1,           [TN_U4] = 1,
    [TN_U8] = 1,           [TN_U16] = 1,        [TN_U32] = 1,          [TN_U64] = 1,
    [TN_F16] = 2,          [TN_F32] = 2,        [TN_F64] = 2,          [TN_BF16] = 4,
    [TN_BOOL] = 6,         [TN_F8_E4M3FN] = 10, [TN_F8_E4M3FNUZ] = 11, [TN_F8_E5M2] = 12,
    [TN_F8_E5M2FNUZ] = 13, [TN_F8_E8M0] = 14,   [TN_F4_E2M1] = 17};

typedef struct exported {
    dlpack_versioned versioned;
    dlpack_legacy legacy;
    storage *storage;
    tn_dims shape, strides;
} exported;

static void release_exported(exported *e) {
    object_release(e->storage);
    tn_free(e);
}

static void delete_versioned(dlpack_versioned *self) { release_exported(self->context); }

static void delete_legacy(dlpack_legacy *self) { release_exported(self->context); }

/* An address takes in the offset, because some consumers ignore that field. */
static void place_on_device(dlpack_view *view, const tn_tensor *t) {
    const device *d = tensor_device(t);
    view->device_type = d->owner->device_ops.dlpack_type;
    view->device_index = d->index;
    if (!tn_numel(t)) return;
    bool is_address = d->owner->device_ops.buffers_are_addresses;
    view->data = is_address ? (char *)t->operand.buffer + t->operand.offset : t->operand.buffer;
    view->byte_offset = is_address ? 0 : t->operand.offset;
}

static exported *export_tensor(tn_scope *s, tn_tensor *t, bool is_legacy) {
    if (!tensor_check_real(s, t, "to_dlpack")) return NULL;
    device *d = tensor_device(t);
    if (d->owner && !d->owner->device_ops.dlpack_type)
        tn_fail(s, TN_ERROR_DEVICE, "to_dlpack: the tensor is on %s; move it to cpu with tn_to",
                tn_device_of(t));
    else if (tn_requires_grad(t))
        tn_fail(s, TN_ERROR_STATE, "to_dlpack: the tensor requires a gradient; use tn_detach");
    else if (is_legacy && tn_is_read_only(t))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "to_dlpack: the legacy form cannot mark a tensor read-only; use tn_clone");
    if (scope_ok(s) && device_overlaps(d) && storage_expose(s, t->storage, false) == TN_OK) {
        device_lock(d);
        t->storage->use->watchers = UINT64_MAX; /* the consumer names no stream */
        device_unlock(d);
    }
    if (!scope_ok(s) || device_wait(s, d) != TN_OK) return NULL;
    exported *e = tensor_report_faults(s, t) == TN_OK ? tn_alloc(s, 1, sizeof *e) : NULL;
    if (!e) return NULL;
    storage_lend(t->storage, NULL);
    tn_dtype dtype = tn_dtype_of(t);
    e->storage = object_retain(t->storage);
    e->shape = tn_shape(t);
    e->strides = tn_strides(t);
    dlpack_view view = {.data = tn_numel(t) ? tn_data_ptr(t) : NULL,
                        .device_type = DLPACK_CPU,
                        .rank = e->shape.rank,
                        .code = codes[dtype],
                        .bits = (uint8_t)tn_dtype_bits(dtype),
                        .lanes = 1,
                        .shape = e->shape.size,
                        .strides = e->strides.size};
    if (d->owner) place_on_device(&view, t);
    e->versioned = (dlpack_versioned){
        DLPACK_MAJOR, DLPACK_MINOR, e, delete_versioned, tn_is_read_only(t) ? DLPACK_READ_ONLY : 0,
        view};
    e->legacy = (dlpack_legacy){view, e, delete_legacy};
    return e;
}

dlpack_versioned *tn_to_dlpack(tn_scope *s, tn_tensor *t) {
    exported *e = export_tensor(s, t, false);
    return e ? &e->versioned : NULL;
}

dlpack_legacy *tn_to_dlpack_legacy(tn_scope *s, tn_tensor *t) {
    exported *e = export_tensor(s, t, true);
    return e ? &e->legacy : NULL;
}

static tn_dtype dtype_of_view(tn_scope *s, const dlpack_view *view, uint64_t flags) {
    bool is_packed = view->bits >= 8 || !(flags & DLPACK_SUB_BYTE_PADDED);
    for (tn_dtype dtype = TN_BOOL; dtype < sizeof codes && view->lanes == 1 && is_packed; dtype++)
        if (codes[dtype] == view->code && tn_dtype_bits(dtype) == view->bits) return dtype;
    tn_fail(s, TN_ERROR_DTYPE, "tenon has no dtype of code %d, %d bits%s and %d lanes", view->code,
            view->bits, is_packed ? "" : " (padded)", view->lanes);
    return TN_DTYPE_DEFAULT;
}

static foreign_memory memory_of_view(tn_scope *s, const dlpack_view *view) {
    int type = view->device_type;
    if (type == DLPACK_CPU || type == DLPACK_CUDA_HOST || type == DLPACK_ROCM_HOST)
        return (foreign_memory){&cpu_device,
                                view->data ? (char *)view->data + view->byte_offset : NULL, 0};
    device *d = device_of_dlpack(s, type, view->device_index);
    if (!d)
        tn_fail(s, TN_ERROR_DEVICE, "no backend has device %d of DLPack's device type %d",
                view->device_index, type);
    return (foreign_memory){d, view->data, view->byte_offset};
}

/* `view` is read only if the scope has not failed. */
static tn_tensor *import_view(tn_scope *s, const dlpack_view *view, uint64_t flags,
                              void (*deleter)(void *), void *managed) {
    tn_blob_options options = {sizeof options, NULL, deleter, managed, flags & DLPACK_READ_ONLY};
    tn_dims shape = TN_DIMS();
    tn_dtype dtype = TN_DTYPE_DEFAULT;
    foreign_memory memory = {0};
    if (scope_ok(s)) {
        memory = memory_of_view(s, view);
        dtype = dtype_of_view(s, view, flags);
        shape = tn_dims_of(view->rank, view->shape);
        options.strides = view->strides;
        tn_fail_context(s, "from_dlpack");
    }
    return tensor_wrap(s, memory, dtype, &shape, &options, "from_dlpack");
}

static void return_versioned(void *self) {
    dlpack_versioned *managed = self;
    if (managed->deleter) managed->deleter(managed);
}

static void return_legacy(void *self) {
    dlpack_legacy *managed = self;
    if (managed->deleter) managed->deleter(managed);
}

tn_tensor *tn_from_dlpack(tn_scope *s, dlpack_versioned *managed) {
    if (scope_needs(s, managed, "from_dlpack", "the description") && managed->major != DLPACK_MAJOR)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "from_dlpack: it is of DLPack %u.%u, and tenon reads %d.x",
                managed->major, managed->minor, DLPACK_MAJOR);
    if (!managed) return NULL;
    return import_view(s, &managed->view, scope_ok(s) ? managed->flags : 0, return_versioned,
                       managed);
}

tn_tensor *tn_from_dlpack_legacy(tn_scope *s, dlpack_legacy *managed) {
    scope_needs(s, managed, "from_dlpack", "the description");
    return managed ? import_view(s, &managed->view, 0, return_legacy, managed) : NULL;
}
