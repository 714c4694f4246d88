/* The option `guards`: catching a kernel that writes where it should not, or reads what has gone.
 */
#include <inttypes.h>
#include <string.h>

#include "lib/plan/plan.h"

enum { GUARD_BYTES = 4096 }; /* a multiple of any alignment */

/* NaN in every float dtype, and far from 0 in integers. */
static uint8_t poison_at(int64_t offset) { return offset & 1 ? 0xff : 0xc1; }

/* Volatile, or the compiler would leave out what is written just before a free. */
void guard_spoil(void *memory, size_t bytes) {
    volatile uint8_t *to = memory;
    for (size_t i = 0; i < bytes; i++) to[i] = poison_at((int64_t)i);
}

tn_tensor *guard_copy_constant(tn_scope *s, tn_tensor *constant) {
    tn_tensor *copy = tensor_copy_span(s, constant, tensor_device(constant));
    if (copy) copy->storage->read_only = true;
    return copy;
}

static size_t span_bytes(const tn_tensor *t) {
    return dtype_bytes(t->operand.dtype, tensor_span(t));
}

static void fill(tn_scope *s, storage *memory) {
    if (!memory->device->owner) {
        guard_spoil((char *)memory->buffer + memory->offset, memory->bytes);
        return;
    }
    void *poison = memory_new(s, memory->bytes + 1);
    if (!poison) return;
    guard_spoil(poison, memory->bytes);
    device_upload(s, memory->device, memory->use, memory->buffer, memory->offset, poison,
                  memory->bytes);
    tn_free(poison);
}

void guard_spoil_constant(tn_scope *s, const tn_tensor *copy) {
    if (copy && copy->storage) fill(s, copy->storage);
}

/* Gives a description with dense strides poisoned memory, between two guards. */
static void allocate(tn_scope *s, tn_tensor *t, device *d) {
    storage *memory = storage_new(s, d, span_bytes(t) + 2 * (size_t)GUARD_BYTES);
    if (!memory) return;
    fill(s, memory);
    tensor_point_at(t, memory, GUARD_BYTES * 8 / tn_dtype_bits(t->operand.dtype));
}

/* A copy on the host of so many bytes, from `first` after the tensor's start. */
static const uint8_t *fetch(tn_scope *s, const tn_tensor *t, int64_t first, size_t bytes) {
    const tn_operand *o = &t->operand;
    uint8_t *copy = scope_ok(s) ? tn_scope_alloc(s, bytes, 1) : NULL;
    if (copy && o->data) memcpy(copy, (char *)o->data + first, bytes);
    if (copy && o->buffer)
        device_download(s, tensor_device(t), t->storage->use, o->buffer, o->offset + (size_t)first,
                        copy, bytes);
    return scope_ok(s) ? copy : NULL;
}

static void check_guards(tn_scope *s, const tn_tensor *t, const char *what, int number) {
    const int64_t bytes = (int64_t)span_bytes(t), starts[] = {-GUARD_BYTES, bytes};
    for (int side = 0; side < 2; side++) {
        const uint8_t *guard = fetch(s, t, starts[side], GUARD_BYTES);
        for (int i = 0; guard && i < GUARD_BYTES && scope_ok(s); i++)
            if (guard[i] != poison_at(starts[side] + i))
                tn_fail(s, TN_ERROR_PLUGIN,
                        "guard bytes were overwritten: %s %d has %" PRId64
                        " bytes, and the kernel wrote at %" PRId64,
                        what, number, bytes, starts[side] + i);
    }
}

static bool is_checked(const call *c, int input) {
    return c->inputs[input]->storage && !c->targets && tn_numel(c->inputs[input]) > 0;
}

void guard_launch(call *c, const site *at) {
    tn_job *job = &c->job;
    tn_scope *s = job->scope;
    const uint8_t **before = tn_scope_alloc(s, (size_t)job->input_count, sizeof *before);
    bool *is_guarded = tn_scope_alloc(s, (size_t)job->output_count, sizeof *is_guarded);
    tn_tensor *scratch = job->scratch_bytes ? tensor_new(s, TN_U8) : NULL;
    call_expose_inputs(c);
    for (int i = 0; i < job->input_count && scope_ok(s); i++)
        if (is_checked(c, i)) before[i] = fetch(s, c->inputs[i], 0, span_bytes(c->inputs[i]));
    for (int i = 0; i < job->output_count && scope_ok(s); i++) {
        is_guarded[i] = !c->outputs[i]->storage && tn_numel(c->outputs[i]) > 0;
        if (is_guarded[i]) allocate(s, c->outputs[i], c->device);
    }
    if (scratch) {
        scratch->operand.shape = TN_DIMS((int64_t)job->scratch_bytes);
        tensor_set_dense_strides(scratch, NULL);
        allocate(s, scratch, c->device);
    }
    if (scope_ok(s)) launch_with_scratch(c, at, scratch);

    for (int i = 0; i < job->output_count && scope_ok(s); i++)
        if (is_guarded[i]) check_guards(s, c->outputs[i], "output", i);
    if (scratch && scope_ok(s)) check_guards(s, scratch, "scratch", 0);
    for (int i = 0; i < job->input_count && scope_ok(s); i++) {
        const size_t bytes = before[i] ? span_bytes(c->inputs[i]) : 0;
        const uint8_t *now = bytes ? fetch(s, c->inputs[i], 0, bytes) : NULL;
        if (now && memcmp(now, before[i], bytes) != 0)
            tn_fail(s, TN_ERROR_PLUGIN, "the kernel changed its input %d", i);
    }
}
