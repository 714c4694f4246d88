/* What the public wrappers of operators share. */
#include "lib/ops/wrapper.h"

#include <math.h>

#include "core/base/recording.h"
#include "core/device/device.h"
#include "core/registry/table.h"
#include "core/tensor/tensor.h"

tn_tensor *call_in_place(tn_scope *s, const char *op, tn_tensor *const *inputs, int input_count,
                         const tn_attr *attrs, int attr_count) {
    tn_status status =
        tn_call_into(s, tn_op_find(op), inputs, input_count, attrs, attr_count, inputs, 1);
    return status == TN_OK ? inputs[0] : NULL;
}

tn_tensor *call_cached(tn_scope *s, _Atomic(const tn_op *) *op, const char *name,
                       tn_tensor *const *inputs, int input_count) {
    const tn_op *known = atomic_load_explicit(op, memory_order_acquire);
    if (!known && scope_ok(s)) *op = known = op_require(s, name);
    tn_tensor *output = NULL;
    if (known) tn_call(s, known, inputs, input_count, NULL, 0, &output, 1);
    return output;
}

tn_tensor *hand_over(tn_scope *s, uint64_t mark, tn_tensor **results, tn_tensor **const *places,
                     int count) {
    for (int i = 1; i < count; i++)
        if (!places[i - 1]) results[i] = NULL;
    scope_drop_since(s, mark, results, count);
    for (int i = 1; i < count; i++)
        if (places[i - 1]) *places[i - 1] = results[i];
    return results[0];
}

tn_tensor *call_for_pair(tn_scope *s, const char *op, tn_tensor *x, const tn_attr *attrs,
                         int attr_count, tn_tensor **second) {
    uint64_t mark = tn_mark(s);
    tn_tensor *results[2];
    tn_call(s, tn_op_find(op), &x, 1, attrs, attr_count, results, 2);
    return hand_over(s, mark, results, &second, 2);
}

bool check_present(tn_scope *s, const char *call, tn_tensor *x) {
    if (!x || x == TN_NONE || tn_is_sequence(x))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: needs a tensor, not %s", call,
                !x             ? "NULL"
                : x == TN_NONE ? "TN_NONE"
                               : "a sequence");
    return scope_ok(s);
}

bool check_tensor(tn_scope *s, const char *call, tn_tensor *x) {
    if (check_present(s, call, x) && tn_ndim(x) == TN_UNKNOWN)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the tensor's rank must be known", call);
    return scope_ok(s);
}

bool check_mask(tn_scope *s, const char *call, tn_tensor *mask) {
    if (mask && tn_dtype_of(mask) != TN_BOOL)
        tn_fail(s, TN_ERROR_DTYPE, "%s: the mask must be bool, not %s", call,
                tn_dtype_name(tn_dtype_of(mask)));
    return tn_scope_status(s) == TN_OK;
}

int check_dim(tn_scope *s, const char *call, tn_tensor *x, int64_t dim) {
    if (!check_tensor(s, call, x)) return -1;
    int wrapped = tn_wrap_dim(s, dim, tn_ndim(x));
    if (wrapped < 0) tn_fail_context(s, "%s", call);
    return wrapped;
}

int check_rank(tn_scope *s, const char *call, tn_tensor *x, int least, int most, const char *form) {
    tn_dims shape = tn_shape(x);
    if (!x || x == TN_NONE)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: expected %s, but got no tensor", call, form);
    else if (shape.rank == TN_UNKNOWN)
        tn_fail(s, TN_ERROR_STATE, "%s: the rank of %s must be known", call, form);
    else if (shape.rank < least || shape.rank > most)
        tn_fail(s, TN_ERROR_SHAPE, "%s: expected %s, not %s", call, form,
                tn_dims_text(&shape).text);
    return tn_scope_status(s) == TN_OK ? shape.rank : -1;
}

tn_tensor *size_as_tensor(tn_scope *s, tn_tensor *x, int dim) {
    int64_t size = tn_ndim(x) == 0 ? 1 : tn_size(x, dim);
    return size != TN_UNKNOWN ? tn_int(s, size) : tn_select(s, tn_shape_tensor(s, x), 0, dim);
}

tn_tensor *beside(tn_scope *s, tn_tensor *t, tn_tensor *x) {
    return scope_ok(s) && !s->recorder ? tn_to(s, t, TN_DTYPE_DEFAULT, tn_device_of(x)) : t;
}

bool check_dims(tn_scope *s, const char *call, const tn_dims *dims) {
    if (dims->rank < 0 || dims->rank > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: a list of %d values is not between 0 and %d long", call,
                dims->rank, TN_MAX_RANK);
    return scope_ok(s);
}

bool check_shape(tn_scope *s, const char *call, const tn_dims *shape) {
    for (int d = 0; check_dims(s, call, shape) && d < shape->rank; d++)
        if (shape->size[d] < 0)
            tn_fail(s, TN_ERROR_SHAPE, "%s: size %d cannot be negative, as %lld is", call, d,
                    (long long)shape->size[d]);
    return scope_ok(s);
}

bool check_range(tn_scope *s, const char *call, double value, tn_dtype dtype) {
    if (!tn_dtype_in(dtype, TN_DTYPES_INTEGER)) return scope_ok(s);
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
    double limit = ldexp(1, tn_dtype_bits(dtype) - is_signed);
    if (!(trunc(value) >= (is_signed ? -limit : 0) && value < limit))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: %g does not fit in %s", call, value,
                tn_dtype_name(dtype));
    return scope_ok(s);
}

bool can_check_values(const tn_scope *s) { return !s->recorder || scope_is_tracing(s); }

/* A device that notes its kernels' faults need not be waited for: a false check becomes an index
 * out of range. A graph from tn_record belongs to no device, so it cannot count on that. */
static tn_tensor *require_on_device(tn_scope *s, tn_tensor *holds, const char *message) {
    if (!holds || !can_check_values(s) || tensor_known_value(holds)) return NULL;
    const device *d = s->recorder ? scope_device(s) : tensor_device(holds);
    int64_t index = d && d->faults.buffer ? fault_index_for(message) : 0;
    if (!index) return NULL;
    tn_tensor *place =
        tn_mul(s, tn_to(s, tn_logical_not(s, holds), TN_I64, NULL), tn_int(s, index));
    return tn_squeeze(
        s, tn_index_select(s, tn_unsqueeze(s, holds, 0), 0, tn_unsqueeze(s, place, 0)), TN_DIMS(0));
}

tn_tensor *require_all(tn_scope *s, tn_tensor *truths, const char *message) {
    tn_tensor *holds = tn_all(s, truths, TN_DIMS(), false);
    tn_tensor *queued = require_on_device(s, holds, message);
    if (queued) return queued;
    if (s->recorder)
        return tn_apply(s, "require", &holds, 1, ATTRS(tn_attr_string("message", message)));
    if (!tn_item_as_int64(s, holds)) tn_fail(s, TN_ERROR_ARGUMENT, "%s", message);
    return holds;
}

tn_tensor *checked_scalar(tn_scope *s, const char *call, double value, tn_dtype dtype) {
    return check_range(s, call, value, dtype) ? tn_scalar(s, value, dtype) : NULL;
}

tn_tensor *value_for(tn_scope *s, const char *call, tn_tensor *value, tn_tensor *x) {
    if (!check_present(s, call, x) || !check_tensor(s, call, value)) return NULL;
    tn_dtype dtype = tn_dtype_of(x), given = tn_dtype_of(value);
    if (tn_ndim(value) != 0)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the value must have rank 0, not shape %s", call,
                tn_dims_text(&value->operand.shape).text);
    if ((value->operand.flags & TN_OPERAND_NUMBER) && given != dtype &&
        tn_dtype_in(dtype, TN_DTYPES_INTEGER))
        check_range(s, call, tn_item_as_double(s, value), dtype);
    return tn_to(s, value, dtype, NULL);
}

tn_tensor *dims_as_tensor(tn_scope *s, const char *call, tn_dims dims) {
    return check_dims(s, call, &dims) ? tn_ints(s, dims.size, dims.rank) : NULL;
}

tn_tensor *slice_between(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *end) {
    return tn_apply(s, "slice", INPUTS(x, tn_unsqueeze(s, start, 0), tn_unsqueeze(s, end, 0)),
                    ATTRS(tn_attr_ints("dims", &(int64_t){dim}, 1)));
}

bool is_sized(const tn_tensor *x) {
    for (int d = 0; x && d < x->operand.shape.rank; d++)
        if (x->operand.shape.size[d] == TN_UNKNOWN) return false;
    return x && x->operand.shape.rank != TN_UNKNOWN;
}

tn_tensor *sizes_of(tn_scope *s, tn_tensor *x) {
    if (!is_sized(x) || x == TN_NONE || tn_is_sequence(x)) return tn_shape_tensor(s, x);
    return tn_ints(s, x->operand.shape.size, x->operand.shape.rank);
}

tn_tensor *reshape_like(tn_scope *s, tn_tensor *t, tn_tensor *x) {
    return compose_binary(s, "reshape", t, sizes_of(s, x));
}

tn_tensor *expand_like(tn_scope *s, tn_tensor *t, tn_tensor *x) {
    return tn_apply(s, "expand", INPUTS(t, sizes_of(s, x)), ATTRS(tn_attr_int("mutual", 1)));
}

tn_scope *scope_on(tn_scope *s, const char *name) {
    if (!name || !scope_ok(s) || s->recorder) return s;
    tn_scope *there = tn_scope_new(s);
    if (there != &scope_without_memory) there->tenancy = s->tenancy;
    tn_scope_set_device(there, name);
    return there;
}

tn_tensor *leave_scope(tn_scope *s, tn_scope *there, tn_tensor *result) {
    if (there == s) return result;
    result = scope_pass_error(s, there) == TN_OK ? tn_keep(s, result) : NULL;
    tn_scope_free(there);
    return result;
}
