/* Reading part of a tensor for printing, without touching the rest. */
#include "core/tensor/tensor.h"
#include "lib/api/print/print.h"

tn_dtype element_dtype(tn_dtype dtype) {
    const tn_dtypes integers = TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL) | TN_DTYPE_BIT(TN_I4) |
                               TN_DTYPE_BIT(TN_U4) | TN_DTYPE_BIT(TN_I2) | TN_DTYPE_BIT(TN_U2);
    if (dtype == TN_U64) return TN_U64;
    return tn_dtype_in(dtype, integers) ? TN_I64 : TN_F64;
}

tn_status elements_check(tn_scope *s, const char *call, tn_tensor *t) {
    if (!t) return tn_fail(s, TN_ERROR_ARGUMENT, "%s: the tensor is NULL", call);
    if (t == TN_NONE) return tn_fail(s, TN_ERROR_ARGUMENT, "%s: TN_NONE has no elements", call);
    if (tn_is_symbolic(t))
        return tn_fail(s, TN_ERROR_STATE, "%s: a symbolic tensor has no values yet", call);
    if (tn_is_sequence(t))
        return tn_fail(s, TN_ERROR_ARGUMENT, "%s: takes a tensor, not a sequence", call);
    return tn_scope_status(s);
}

tn_status elements_read(tn_scope *s, tn_tensor *t, int rank, const int64_t *sizes,
                        const int64_t *strides, int64_t offset, tn_dtype dtype, element *out) {
    int64_t inner = 1;
    for (int i = 1; i < rank; i++) inner *= sizes[i];
    if (rank > TN_MAX_RANK) {
        for (int64_t i = 0; i < sizes[0] && tn_scope_status(s) == TN_OK; i++)
            elements_read(s, t, rank - 1, sizes + 1, strides + 1, offset + i * strides[0], dtype,
                          out + i * inner);
        return tn_scope_status(s);
    }
    uint64_t mark = tn_mark(s);
    tn_dims shape = tn_dims_of(rank, sizes);
    tn_tensor *view = tensor_view(s, t, &shape, strides, tn_storage_offset(t) + offset);
    tn_to_host(s, view, out, (size_t)tn_dims_product(&shape) * sizeof *out, dtype);
    tn_drop_since(s, mark, NULL);
    return tn_scope_status(s);
}

tn_tensor *elements_addressable(tn_scope *s, tn_tensor *t) {
    if (tn_dtype_bits(tn_dtype_of(t)) >= 8) return t;
    tn_dtype dtype = element_dtype(tn_dtype_of(t)) == TN_F64 ? TN_F16 : TN_I8;
    tn_tensor *wide = tn_empty_host(s, dtype, tn_shape(t));
    size_t bytes = (size_t)tn_numel(wide) * (size_t)(tn_dtype_bits(dtype) / 8);
    return tn_to_host(s, t, tn_data_ptr(wide), bytes, dtype) == TN_OK ? wide : NULL;
}
