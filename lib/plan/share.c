/* Memory that the host and a device share: views from one to the other, in place of copies. */
#include "lib/plan/plan.h"

/* What a view keeps alive. */
typedef struct loan {
    storage *original;
    device *importer; /* or NULL, if the view is the host's */
    void *buffer;
} loan;

static void end_loan(void *context) {
    loan *old = context;
    if (old->importer && old->buffer && !device_is_inherited(old->importer)) {
        backend *b = old->importer->owner;
        backend_enter(b);
        if (b->device_ops.release_import)
            b->device_ops.release_import(old->importer->index, old->buffer);
        backend_leave(b);
    }
    object_release(old->original);
    tn_free(old);
}

static void import(tn_scope *s, const tn_tensor *t, foreign_memory *to) {
    backend *b = to->device->owner;
    weights_expose(s, t->storage);
    backend_enter(b);
    const tn_status status = b->device_ops.import_host(
        s, to->device->index, t->operand.data, dtype_bytes(t->operand.dtype, tensor_span(t)),
        &to->buffer, &to->offset);
    backend_leave(b);
    if (status != TN_OK) to->buffer = NULL;
    if (status != TN_ERROR_UNSUPPORTED) backend_result(s, b, status);
}

static void expose(tn_scope *s, const tn_tensor *t, foreign_memory *to) {
    device *from = tensor_device(t);
    if (device_refuse_inherited(s, from) != TN_OK || device_wait(s, from) != TN_OK ||
        tensor_report_faults(s, t) != TN_OK)
        return;
    backend_enter(from->owner);
    char *start = from->owner->device_ops.host_address(from->index, t->operand.buffer);
    backend_leave(from->owner);
    to->buffer = start ? start + t->operand.offset : NULL;
}

tn_tensor *tensor_share(tn_scope *s, tn_tensor *t, device *d, bool read_only) {
    const device *from = tensor_device(t);
    const bool imports = from == &cpu_device && d->owner && d->owner->device_ops.import_host;
    const bool exposes =
        d == &cpu_device && from && from->owner && from->owner->device_ops.host_address;
    if ((!imports && !exposes) || tn_numel(t) == 0 || !tensor_is_aligned(t) ||
        s->activity.stream_capture || (imports && device_refuse_inherited(s, d) != TN_OK))
        return NULL;
    loan *own = scope_ok(s) ? tn_alloc(s, 1, sizeof *own) : NULL;
    if (!own) return NULL;
    foreign_memory to = {d, NULL, 0};
    (imports ? import : expose)(s, t, &to);
    *own = (loan){object_retain(t->storage), imports ? d : NULL, to.buffer};
    if (!to.buffer) {
        end_loan(own);
        return NULL;
    }
    listener_note_read(s, t);
    const tn_blob_options options = {sizeof options, t->operand.strides, end_loan, own,
                                     read_only || t->storage->read_only};
    return tensor_wrap(s, to, t->operand.dtype, &t->operand.shape, &options, "share");
}

tn_tensor *tn_share(tn_scope *s, tn_tensor *t, const char *name) {
    if (!tensor_check_real(s, t, "share") || !scope_needs(s, name, "share", "the device"))
        return NULL;
    device *d = device_find(s, word_of(name));
    if (!d) return NULL;
    if (d == tensor_device(t)) return tn_keep(s, t);
    trace_note(s, TRACE_LEND, t);
    tn_tensor *view = tn_numel(t) ? tensor_share(s, t, d, false) : tensor_move(s, t, d);
    if (!view)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "share: %s cannot use this memory of %s; copy it with tn_to", d->info.name,
                tn_device_of(t));
    return view ? storage_lend(t->storage, view) : NULL;
}

bool plan_share_inputs(call *c) {
    bool imports = false;
    for (int i = 0; i < c->job.input_count; i++) {
        tn_tensor *t = c->inputs[i];
        if (tn_ndim(t) < 1 || call_is_host_input(c, i)) continue;
        if (!(t = tensor_share(c->job.scope, t, c->device, true))) continue;
        call_set_input(c, i, t);
        imports |= c->device != &cpu_device;
    }
    return imports;
}
