/* Copies that change a tensor's layout, dtype or device, and reading its shape as a tensor. */
#include "core/base/recording.h"
#include "core/registry/call.h"
#include "lib/ops/gradient.h"

static tn_status copy_types(tn_job *job) {
    int64_t dtype = tn_job_int(job, "dtype");
    if (dtype && (dtype != (int)dtype || !tn_dtype_bits((tn_dtype)dtype)))
        return tn_fail(job->scope, TN_ERROR_DTYPE, "%lld is no dtype", (long long)dtype);
    if (dtype) job->outputs[0]->dtype = (tn_dtype)dtype;
    return TN_OK;
}

static tn_status transfer(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                          tn_tensor **outputs) {
    if (tensor_check_real(s, inputs[0], NULL))
        outputs[0] =
            tensor_move(s, inputs[0], device_find(s, word_of(tn_job_string(job, "device"))));
    return s->status;
}

static tn_status shape_types(tn_job *job) {
    job->outputs[0]->dtype = TN_I64;
    return TN_OK;
}

static tn_status shape_shapes(tn_job *job) {
    job->outputs[0]->shape = TN_DIMS(job->inputs[0]->shape.rank);
    return TN_OK;
}

static tn_status read_shape(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    if (!tn_is_sequence(inputs[0]) || tensor_check_real(s, inputs[0], NULL))
        outputs[0] = tn_ints(s, job->inputs[0]->shape.size, job->inputs[0]->shape.rank);
    return s->status;
}

const tn_op_def *const copy_ops[] = {
    OPERATOR(.name = "copy", .inputs = "input", ATTRIBUTES(INT_ATTR("dtype", TN_DTYPE_DEFAULT)),
             .summary = "The same values in new memory, converted to dtype if that is given. Its "
                        "output may be a strided view.",
             .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE | TN_OP_MIXED_DTYPES, .dtypes = ANY_DTYPE,
             .types = copy_types, .gradient = gradient_unchanged, .gradient_name = "CloneBackward0",
             .cases =
                 "[3,N]; [N] dtype=1; [N] dtype=12; [N] dtype=13; [N]:0..100 dtype=10; "
                 "[N]:0..100 dtype=11; [N]:0..100 dtype=4; [N]:0..100 dtype=5; [N]:0..100 dtype=6",
             .tolerance_reason = "a conversion has one correctly rounded result"),
    OPERATOR(.name = "transfer", .inputs = "input", ATTRIBUTES(STRING_ATTR("device", "cpu")),
             .summary = "The same values on another device.", .flags = TN_OP_EVALUATED,
             .dtypes = ANY_DTYPE, .shapes = rule_same_shape, .decompose = transfer,
             .gradient = gradient_unchanged, .gradient_name = "ToCopyBackward0", .cases = "[2,N]"),
    OPERATOR(.name = "shape", .inputs = "input",
             .summary = "The input's sizes, as an i64 vector on the host.",
             .flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, .types = shape_types,
             .shapes = shape_shapes, .decompose = read_shape, .cases = "[2,N]; []"),
    NULL};

tn_tensor *tn_shape_tensor(tn_scope *s, tn_tensor *x) {
    return tn_apply(s, "shape", &x, 1, NO_ATTRS);
}

tn_tensor *tn_clone(tn_scope *s, tn_tensor *x) { return tn_apply(s, "copy", &x, 1, NO_ATTRS); }

/* A graph has no layouts, so there only a view is copied, which a later write could tell. A trace
 * mostly knows the layout; where it does not, a reshape is as unsure to be a copy as this is. */
static tn_tensor *record_contiguous(tn_scope *s, tn_tensor *x) {
    if (!x->shadow && !x->storage && !x->base) return tn_keep(s, x);
    uint64_t mark = tn_mark(s);
    tn_tensor *y = x->shadow && !x->has_layout ? reshape_like(s, x, x) : tn_clone(s, x);
    trace_note(s, TRACE_NEW_MEMORY, y);
    return tn_drop_since(s, mark, y);
}

tn_tensor *tn_contiguous(tn_scope *s, tn_tensor *x) {
    if (!tn_is_symbolic(x) && !tensor_check_real(s, x, "contiguous")) return NULL;
    if (tensor_is_contiguous(x)) return tn_keep(s, x);
    if (x->recording || s->recorder) return record_contiguous(s, x);
    uint64_t mark = tn_mark(s);
    tn_tensor *copy = tensor_empty(s, tensor_device(x), x->operand.dtype, &x->operand.shape);
    if (copy && copy_into_new(s, copy, x) != TN_OK) copy = NULL;
    tn_fail_context(s, "contiguous");
    return tn_drop_since(s, mark, tape_copy(s, copy, x));
}

/* Converting happens on the host's side of a move, which any device's backend can rely on. */
tn_tensor *tn_to(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device_name) {
    if (!scope_needs(s, x, "to", "the tensor")) return NULL;
    uint64_t mark = tn_mark(s);
    tn_attr target = tn_attr_string("device", device_name);
    bool moves_first = device_name && x->storage && x->storage->device->owner;
    tn_tensor *result = moves_first ? tn_apply(s, "transfer", &x, 1, &target, 1) : x;
    if (dtype && dtype != x->operand.dtype) {
        if (x->storage && x->operand.flags & TN_OPERAND_NUMBER && tn_dtype_bits(dtype) &&
            device_name)
            result = tensor_pack_on_host(s, x, dtype);
        else
            result = with_gradient_name(
                s, tn_apply(s, "copy", &result, 1, ATTRS(tn_attr_int("dtype", dtype))),
                "ToCopyBackward0");
    }
    if (device_name && !moves_first) result = tn_apply(s, "transfer", &result, 1, &target, 1);
    return tn_drop_since(s, mark, tn_keep(s, result));
}

tn_tensor *tn_copy_(tn_scope *s, tn_tensor *x, tn_tensor *source) {
    if (tn_call_into(s, tn_op_find("copy"), &source, 1, NO_ATTRS, &x, 1) != TN_OK) return NULL;
    return with_gradient_name(s, x, "CopyBackwards");
}
