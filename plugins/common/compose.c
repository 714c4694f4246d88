/* Short runs of calls that the importers share. They work on symbolic sizes too. */
#include "plugins/common/importer.h"

tn_tensor *sizes_of(tn_scope *s, tn_tensor *x, int64_t start, int64_t end) {
    return tn_slice(s, tn_shape_tensor(s, x), 0, start, end, 1);
}

tn_tensor *size_along(tn_scope *s, tn_tensor *x, int64_t dim) {
    return tn_unsqueeze(s, tn_select(s, tn_shape_tensor(s, x), 0, dim), 0);
}

tn_tensor *cast_to(tn_scope *s, tn_tensor *x, tn_dtype dtype) { return tn_to(s, x, dtype, NULL); }

tn_tensor *widened(tn_scope *s, tn_tensor *x) {
    return tn_dtype_of(x) == TN_F16 || tn_dtype_of(x) == TN_BF16 ? cast_to(s, x, TN_F32) : x;
}

tn_tensor *sign_keeping_nan(tn_scope *s, tn_tensor *x) {
    tn_tensor *sign = tn_sign(s, x);
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) ? tn_where(s, tn_isnan(s, x), x, sign)
                                                        : sign;
}

tn_tensor *next_random_key(tn_scope *s, tn_tensor *sizes, const int64_t *seed) {
    return tn_apply(s, "random_key", &sizes, 1, ATTRS(tn_attr_ints("seed", seed, seed != NULL)));
}

tn_tensor *count_to(tn_scope *s, tn_tensor *end) { return APPLY(s, "arange", end); }

tn_tensor *append_dims(tn_scope *s, tn_tensor *x, int count) {
    for (int i = 0; i < count; i++) x = tn_unsqueeze(s, x, -1);
    return x;
}

tn_tensor *as_matrix(tn_scope *s, tn_tensor *x, int axis) {
    int rank = tn_ndim(x);
    if (axis < -rank || axis > rank) {
        tn_fail(s, TN_ERROR_INDEX, "axis %d is out of range for %d dimensions", axis, rank);
        return NULL;
    }
    if (axis < 0) axis += rank;
    if (axis == 0 || axis == rank) return tn_unsqueeze(s, tn_flatten(s, x, 0, -1), axis != 0);
    if (axis < rank - 1) x = tn_flatten(s, x, axis, -1);
    return axis > 1 ? tn_flatten(s, x, 0, axis - 1) : x;
}

/* With strides of 1 the pads do not depend on the sizes, so they are constants even where those
 * are symbolic. */
tn_tensor *same_pads(tn_scope *s, tn_tensor *input, const import_window *w, bool is_upper) {
    int rank = w->kernel.rank;
    int64_t spans[TN_MAX_RANK], pads[2 * TN_MAX_RANK];
    bool is_known = true;
    for (int i = 0; i < rank; i++) {
        int64_t size = tn_ndim(input) == rank + 2 ? tn_size(input, i + 2) : TN_UNKNOWN;
        int64_t stride = w->stride.size[i];
        is_known &= size != TN_UNKNOWN || stride == 1;
        spans[i] = (w->kernel.size[i] - 1) * w->dilation.size[i];
        int64_t total = spans[i] - (size > 0 ? (size - 1) % stride : 0);
        if (total < 0) total = 0;
        pads[i] = is_upper ? total / 2 : total - total / 2;
        pads[rank + i] = total - pads[i];
    }
    if (is_known) return tn_ints(s, pads, 2 * rank);

    tn_tensor *last = APPLY(s, "sub", sizes_of(s, input, 2, INT64_MAX), tn_int(s, 1));
    tn_tensor *covered = APPLY(s, "remainder", last, tn_ints(s, w->stride.size, rank));
    tn_tensor *total =
        APPLY(s, "maximum", APPLY(s, "sub", tn_ints(s, spans, rank), covered), tn_int(s, 0));
    tn_tensor *less = APPLY(s, "bitwise_right_shift", total, tn_int(s, 1));
    tn_tensor *more = APPLY(s, "sub", total, less);
    return is_upper ? JOIN(s, less, more) : JOIN(s, more, less);
}

tn_tensor *along(tn_scope *s, tn_tensor *vector, int dim, int rank) {
    return append_dims(s, vector, rank - 1 - dim);
}

tn_tensor *reverse_prefixes(tn_scope *s, tn_tensor *x, tn_tensor *lengths, int time, int batch) {
    tn_tensor *steps = along(s, count_to(s, size_along(s, x, time)), time, tn_ndim(x));
    lengths = along(s, lengths, batch, tn_ndim(x));
    tn_tensor *mirrored = tn_sub(s, tn_sub(s, lengths, tn_int(s, 1)), steps);
    tn_tensor *index = tn_where(s, tn_lt(s, steps, lengths), mirrored, steps);
    return tn_gather(s, x, time, APPLY(s, "expand", index, tn_shape_tensor(s, x)));
}

/* Looking a coordinate up among its dimension's positions both checks it and counts it from the
 * front. */
tn_tensor *tuple_places(tn_scope *s, tn_tensor *data, tn_tensor *indices, int batch, int length,
                        bool wraps) {
    tn_tensor *places = NULL;
    if (batch) {
        tn_tensor *count = tn_prod(s, sizes_of(s, data, 0, batch), TN_DIMS(), true);
        places = APPLY(s, "reshape", count_to(s, count), sizes_of(s, indices, 0, batch));
        places = append_dims(s, places, tn_ndim(indices) - 1 - batch);
    }
    for (int i = 0; i < length; i++) {
        tn_tensor *size = size_along(s, data, batch + i);
        tn_tensor *at =
            tn_apply(s, "index_select", INPUTS(count_to(s, size), tn_select(s, indices, -1, i)),
                     ATTRS(tn_attr_int("wrap", wraps)));
        places = places ? tn_add(s, tn_mul(s, places, tn_select(s, size, 0, 0)), at) : at;
    }
    return places;
}

tn_tensor *scatter_tuples(tn_scope *s, tn_tensor *data, tn_tensor *indices, tn_tensor *updates,
                          int length, const char *reduce, bool wraps) {
    tn_tensor *rows = as_matrix(s, data, length);
    tn_tensor *places = tuple_places(s, data, indices, 0, length, wraps);
    places = tn_unsqueeze(s, tn_flatten(s, places, 0, -1), 1);
    tn_tensor *sizes = JOIN(s, size_along(s, places, 0), size_along(s, rows, 1));
    rows = tn_apply(
        s, "scatter",
        INPUTS(rows, APPLY(s, "expand", places, sizes), APPLY(s, "reshape", updates, sizes)),
        ATTRS(tn_attr_string("reduce", reduce)));
    return APPLY(s, "reshape", rows, tn_shape_tensor(s, data));
}
