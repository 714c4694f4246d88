/* The public calls that read and write at indices and under masks. */
#include <inttypes.h>
#include <string.h>
#include <tenon/late.h>

#include "lib/ops/gradient.h"

tn_tensor *tn_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index) {
    if (tn_ndim(index) > 1) {
        tn_dims shape = tn_shape(index);
        tn_fail(s, TN_ERROR_SHAPE, "index_select: the index must be a vector, not %s",
                tn_dims_text(&shape).text);
    }
    uint64_t mark = tn_mark(s);
    if (x && x != TN_NONE && tn_ndim(x) == 0) {
        if (rule_sizes_differ(tn_numel(index), 1))
            tn_fail(s, TN_ERROR_INDEX, "index_select: a tensor of rank 0 takes exactly one index");
        x = tn_unsqueeze(s, x, 0);
        index = tn_reshape(s, index, TN_DIMS());
    } else if (index && index != TN_NONE && tn_ndim(index) == 0) {
        index = tn_unsqueeze(s, index, 0);
    }
    return tn_drop_since(s, mark,
                         tn_apply(s, "index_select", INPUTS(x, beside(s, index, x)),
                                  ATTRS(tn_attr_int("dim", dim))));
}

tn_tensor *tn_embedding(tn_scope *s, tn_tensor *indices, tn_tensor *weight) {
    check_rank(s, "embedding", weight, 2, 2, "a weight [rows, features]");
    return with_gradient_name(s, compose_index_select(s, weight, 0, indices), "EmbeddingBackward0");
}

tn_tensor *tn_gather(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index) {
    return tn_apply(s, "gather", INPUTS(x, index), ATTRS(tn_attr_int("dim", dim)));
}

typedef tn_tensor *applier(tn_scope *s, const char *op, tn_tensor *const *inputs, int input_count,
                           const tn_attr *attrs, int attr_count);

/* Whether a valid, plain scatter changes so little of a large tensor that copying it would be most
 * of the work. */
static bool changes_little(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                           tn_tensor *source) {
    const int rank = tn_ndim(x);
    bool holds = tn_scope_status(s) == TN_OK && tn_numel(x) >= 1 << 15 && tn_numel(index) > 0 &&
                 tn_numel(index) <= tn_numel(x) / 16 && tn_ndim(index) == rank &&
                 tn_ndim(source) == rank && dim >= -rank && dim < rank &&
                 tn_dtype_of(index) == TN_I64 && tn_dtype_of(source) == tn_dtype_of(x) &&
                 !tn_is_recording(s) && !is_taped(s, x) && !is_taped(s, source);
    for (int d = 0; holds && d < rank; d++)
        holds = tn_size(index, d) <= tn_size(source, d) &&
                (d == (dim + rank) % rank || tn_size(index, d) <= tn_size(x, d));
    return holds && strcmp(tn_device_of(x), "cpu") == 0;
}

/* A kernel of scatter writes new memory, but one of index_put may write the input itself. */
static tn_tensor *scatter_by_index_put(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                       tn_tensor *source, bool adds) {
    const int rank = tn_ndim(x);
    tn_tensor *inputs[2 + TN_MAX_RANK] = {x, source};
    for (int d = 0; d < rank; d++) {
        tn_dims along = dims_filled(rank - d, 1);
        along.size[0] = tn_size(index, d);
        inputs[1] = tn_slice(s, inputs[1], d, 0, along.size[0], 1);
        inputs[2 + d] =
            d == (dim + rank) % rank
                ? index
                : tn_reshape(s, beside(s, compose_counting(s, 0, 1, along.size[0]), x), along);
    }
    const tn_dims dims = dims_range(0, rank);
    tn_tensor *y = call_in_place(s, "index_put", inputs, 2 + rank,
                                 ATTRS(tn_attr_ints("dims", dims.size, rank),
                                       tn_attr_int("wrap", 0), tn_attr_int("accumulate", adds)));
    tn_fail_context(s, "scatter");
    return y;
}

static tn_tensor *scatter(tn_scope *s, applier *apply, tn_tensor *x, int dim, tn_tensor *index,
                          tn_tensor *source, const char *reduce) {
    uint64_t mark = tn_mark(s);
    bool is_value = source && source != TN_NONE && tn_ndim(source) == 0;
    if (is_value) source = expand_like(s, beside(s, value_for(s, "scatter", source, x), x), index);
    if (apply == call_in_place && changes_little(s, x, dim, index, source))
        return tn_drop_since(s, mark, scatter_by_index_put(s, x, dim, index, source, *reduce));
    tn_tensor *y = apply(s, "scatter", INPUTS(x, index, source),
                         ATTRS(tn_attr_int("dim", dim), tn_attr_string("reduce", reduce)));
    const char *name = *reduce ? "ScatterAddBackward0" : is_value ? "ScatterBackward1" : NULL;
    return tn_drop_since(s, mark, with_gradient_name(s, y, name));
}

tn_tensor *tn_scatter(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    return scatter(s, tn_apply, x, dim, index, source, "");
}

tn_tensor *tn_scatter_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    return scatter(s, call_in_place, x, dim, index, source, "");
}

tn_tensor *tn_scatter_add(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    return scatter(s, tn_apply, x, dim, index, source, "sum");
}

tn_tensor *tn_scatter_add_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                           tn_tensor *source) {
    return scatter(s, call_in_place, x, dim, index, source, "sum");
}

tn_tensor *tn_scatter_reduce(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                             tn_tensor *source, const char *reduce) {
    if (reduce && *reduce)
        return with_gradient_name(s, scatter(s, tn_apply, x, dim, index, source, reduce),
                                  "ScatterReduceBackward0");
    tn_fail(s, TN_ERROR_ARGUMENT, "scatter_reduce: needs \"sum\", \"prod\", \"amax\" or \"amin\"");
    return NULL;
}

/* Looking the indices up among the classes is what refuses those out of range. */
tn_tensor *tn_one_hot(tn_scope *s, tn_tensor *index, int64_t classes) {
    if (classes < 1) {
        tn_fail(s, TN_ERROR_ARGUMENT, "one_hot: needs at least one class, not %" PRId64, classes);
        return NULL;
    }
    uint64_t mark = tn_mark(s);
    tn_tensor *each = beside(s, compose_unary(s, "arange", tn_int(s, classes)), index);
    tn_tensor *checked = compose_binary(s, "index_select", each, index);
    tn_tensor *hot = tn_eq(s, tn_unsqueeze(s, checked, -1), each);
    return tn_drop_since(s, mark, tn_contiguous(s, tn_to(s, hot, TN_I64, NULL)));
}

tn_tensor *tn_nonzero(tn_scope *s, tn_tensor *x) { return compose_unary(s, "nonzero", x); }

tn_tensor *tn_masked_fill(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *value) {
    if (!check_mask(s, "masked_fill", mask)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor *filled = tn_where(s, mask, value_for(s, "masked_fill", value, x), x);
    return tn_drop_since(s, mark,
                         with_gradient_name(s, tn_contiguous(s, filled), "MaskedFillBackward0"));
}

tn_tensor *tn_masked_fill_(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *value) {
    if (!check_mask(s, "masked_fill_", mask)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_call_into(s, tn_op_find("where"), INPUTS(mask, value_for(s, "masked_fill_", value, x), x),
                 NO_ATTRS, &x, 1);
    return with_gradient_name(s, tn_drop_since(s, mark, x), "MaskedFillBackward0");
}

tn_tensor *tn_masked_select(tn_scope *s, tn_tensor *x, tn_tensor *mask) {
    if (!check_mask(s, "masked_select", mask)) return NULL;
    uint64_t mark = tn_mark(s);
    mask = expand_like(s, mask, x);
    x = expand_like(s, x, mask);
    tn_tensor *places = tn_select(s, tn_nonzero(s, tn_flatten(s, mask, 0, -1)), 1, 0);
    tn_tensor *y = tn_index_select(s, tn_flatten(s, x, 0, -1), 0, places);
    return tn_drop_since(s, mark, with_gradient_name(s, y, "MaskedSelectBackward0"));
}

tn_tensor *tn_repeat_interleave(tn_scope *s, tn_tensor *x, tn_tensor *repeats, int dim) {
    dim = check_dim(s, "repeat_interleave", x, dim);
    if (!check_tensor(s, "repeat_interleave", repeats)) return NULL;
    int64_t counts = tn_numel(repeats);
    if (tn_ndim(x) == 0 || tn_ndim(repeats) > 1 ||
        (counts != 1 && rule_sizes_differ(counts, tn_size(x, dim)))) {
        tn_dims shape = tn_shape(x), given = tn_shape(repeats);
        tn_fail(s, TN_ERROR_SHAPE,
                "repeat_interleave: needs one count, or one for each slice along dimension %d of "
                "%s, not %s",
                dim, tn_dims_text(&shape).text, tn_dims_text(&given).text);
        return NULL;
    }
    uint64_t mark = tn_mark(s);
    tn_tensor *length = tn_unsqueeze(s, size_as_tensor(s, x, dim), 0), *places;
    tn_tensor *known = counts == 1 ? tn_known_value(s, repeats) : TN_NONE;
    if (known != TN_NONE && tn_dtype_in(tn_dtype_of(known), TN_DTYPES_INTEGER)) {
        /* One known count settles the result's size, and needs only primitives. */
        int64_t count = tn_item_as_int64(s, known);
        if (count < 0)
            tn_fail(s, TN_ERROR_ARGUMENT, "repeat_interleave: %" PRId64 " is negative", count);
        places = tn_unsqueeze(s, beside(s, compose_unary(s, "arange", length), x), 1);
        places = tn_flatten(s, tn_expand(s, places, TN_DIMS(-1, count)), 0, 1);
    } else {
        places =
            compose_unary(s, "repeat_interleave", compose_binary(s, "expand", repeats, length));
    }
    return tn_drop_since(s, mark, tn_index_select(s, x, dim, places));
}
