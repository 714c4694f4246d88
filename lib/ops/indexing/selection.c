/* Reading and writing by index tensors and masks: tn_index_tensors, tn_index_put and their kin. */
#include "lib/ops/indexing/selection.h"

#include <inttypes.h>

static bool is_mask(const tn_tensor *index) { return tn_dtype_of(index) == TN_BOOL; }

static void check_mask_fits(tn_scope *s, tn_tensor *x, int dim, tn_tensor *mask) {
    static const char message[] = "a mask does not have the shape of the dimensions it indexes";
    const tn_dims shape = tn_shape(x), given = tn_shape(mask);
    const tn_dims covered = dims_part(&shape, dim, dim + given.rank);
    for (int d = 0; d < given.rank; d++)
        if (rule_sizes_differ(given.size[d], covered.size[d]))
            tn_fail(s, TN_ERROR_SHAPE, "the mask %s does not fit %s from dimension %d on",
                    tn_dims_text(&given).text, tn_dims_text(&shape).text, dim);
    if (can_check_values(s) && (!is_sized(mask) || tn_dims_product(&covered) == TN_UNKNOWN))
        require_all(s, tn_eq(s, sizes_of(s, mask), compose_sizes(s, x, dim, dim + given.rank)),
                    message);
}

int selection_add(tn_scope *s, selection *chosen, int dim, tn_tensor *index) {
    if (!check_tensor(s, "an index", index)) return 0;
    if (is_mask(index) && tn_ndim(index) == 0) {
        chosen->x = tn_unsqueeze(s, chosen->x, dim);
        index = tn_unsqueeze(s, index, 0);
    }
    const int covered = is_mask(index) ? tn_ndim(index) : 1;
    const tn_dims shape = tn_shape(chosen->x);
    if (dim + covered > shape.rank)
        tn_fail(s, TN_ERROR_INDEX, "there are too many indices for %s", tn_dims_text(&shape).text);
    else if (is_mask(index))
        check_mask_fits(s, chosen->x, dim, index);
    if (tn_scope_status(s) != TN_OK) return 0;
    chosen->index[chosen->count] = beside(s, index, chosen->x);
    chosen->dim[chosen->count++] = dim;
    return covered;
}

/* Sets one index of integers for each dimension that is covered, and gives those dimensions. */
static tn_dims resolve_masks(tn_scope *s, const selection *chosen, tn_tensor **indices) {
    tn_dims dims = TN_DIMS();
    for (int i = 0; i < chosen->count; i++) {
        tn_tensor *index = chosen->index[i];
        tn_tensor *found = is_mask(index) ? tn_nonzero(s, index) : TN_NONE;
        for (int d = 0; d < (is_mask(index) ? tn_ndim(index) : 1); d++) {
            indices[dims.rank] = is_mask(index) ? tn_select(s, found, 1, d) : index;
            dims.size[dims.rank++] = chosen->dim[i] + d;
        }
    }
    return dims;
}

static bool is_one_mask(const selection *chosen) {
    return chosen->count == 1 && is_mask(chosen->index[0]) && !chosen->leads;
}

tn_tensor *selection_read(tn_scope *s, const selection *chosen) {
    if (tn_scope_status(s) != TN_OK) return NULL;
    tn_tensor *x = chosen->x, *inputs[1 + TN_MAX_RANK] = {x}, *y;
    if (is_one_mask(chosen) && tn_ndim(chosen->index[0]) == tn_ndim(x) && is_sized(x))
        return with_gradient_name(s, tn_masked_select(s, x, chosen->index[0]), "IndexBackward0");
    const tn_dims dims = resolve_masks(s, chosen, inputs + 1);
    const int64_t place = chosen->leads ? 0 : dims.size[0];
    if (dims.rank == 1 && place == dims.size[0] && (tn_is_contiguous(x) || tn_is_symbolic(x)))
        y = tn_apply(s, "index_select", inputs, 2,
                     ATTRS(tn_attr_int("dim", place), tn_attr_int("wrap", 1)));
    else
        y = tn_apply(
            s, "index", inputs, 1 + dims.rank,
            ATTRS(tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("place", place)));
    return with_gradient_name(s, y, "IndexBackward0");
}

tn_tensor *without_leading_ones(tn_scope *s, tn_tensor *values, int rank) {
    const int extra = tn_ndim(values) - rank;
    return extra > 0 ? tn_squeeze(s, values, dims_range(0, extra)) : values;
}

/* One value under one mask needs no indices, and so no size that depends on data. */
static tn_tensor *fill_under_mask(tn_scope *s, const selection *chosen, tn_tensor *value,
                                  bool in_place) {
    tn_tensor *mask = chosen->index[0];
    for (int d = chosen->dim[0] + tn_ndim(mask); d < tn_ndim(chosen->x); d++)
        mask = tn_unsqueeze(s, mask, -1);
    return (in_place ? tn_masked_fill_ : tn_masked_fill)(s, chosen->x, mask, value);
}

static tn_tensor *put(tn_scope *s, const selection *chosen, tn_tensor *values, bool accumulate,
                      bool wrap, bool in_place) {
    tn_tensor *x = chosen->x, *inputs[2 + TN_MAX_RANK] = {x};
    const tn_dims dims = resolve_masks(s, chosen, inputs + 2);
    int index_rank = 0;
    for (int i = 0; i < dims.rank; i++)
        if (tn_ndim(inputs[2 + i]) > index_rank) index_rank = tn_ndim(inputs[2 + i]);
    inputs[1] = without_leading_ones(s, values, tn_ndim(x) - dims.rank + index_rank);
    return (in_place ? call_in_place : tn_apply)(
        s, "index_put", inputs, 2 + dims.rank,
        ATTRS(tn_attr_ints("dims", dims.size, dims.rank),
              tn_attr_int("place", chosen->leads ? 0 : dims.size[0]), tn_attr_int("wrap", wrap),
              tn_attr_int("accumulate", accumulate)));
}

tn_tensor *selection_write(tn_scope *s, const selection *chosen, tn_tensor *values, bool accumulate,
                           bool in_place) {
    if (!check_tensor(s, "the values", values)) return NULL;
    if (tn_ndim(values) == 0) values = value_for(s, "the values", values, chosen->x);
    if (tn_ndim(values) == 0 && !accumulate && is_one_mask(chosen))
        return with_gradient_name(s, fill_under_mask(s, chosen, values, in_place),
                                  "IndexPutBackward0");
    return put(s, chosen, values, accumulate, true, in_place);
}

/* Releases the temporaries of the public function `call`, and names it in an error. */
static tn_tensor *finish(tn_scope *s, uint64_t mark, const char *call, tn_tensor *result) {
    tn_fail_context(s, "%s", call);
    return tn_drop_since(s, mark, result);
}

static selection select_by_list(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count) {
    selection chosen = {.x = x};
    for (int i = 0, dim = 0, end = 0; indices && i < count; i++) {
        if (indices[i] == TN_NONE) {
            dim++;
            continue;
        }
        chosen.leads |= chosen.count > 0 && dim != end;
        dim = end = dim + selection_add(s, &chosen, dim, indices[i]);
    }
    if (!chosen.count) tn_fail(s, TN_ERROR_ARGUMENT, "needs at least one index");
    return chosen;
}

tn_tensor *tn_index_tensors(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count) {
    if (!check_tensor(s, "index_tensors", x)) return NULL;
    uint64_t mark = tn_mark(s);
    const selection chosen = select_by_list(s, x, indices, count);
    return finish(s, mark, "index_tensors", selection_read(s, &chosen));
}

static tn_tensor *index_put(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count,
                            tn_tensor *values, bool accumulate, bool in_place) {
    if (!check_tensor(s, "index_put", x)) return NULL;
    uint64_t mark = tn_mark(s);
    const selection chosen = select_by_list(s, x, indices, count);
    tn_tensor *y = selection_write(s, &chosen, values, accumulate, in_place);
    if (chosen.x != x) y = in_place ? x : reshape_like(s, y, x);
    return tn_drop_since(s, mark, y);
}

tn_tensor *tn_index_put(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count,
                        tn_tensor *values, bool accumulate) {
    return index_put(s, x, indices, count, values, accumulate, false);
}

tn_tensor *tn_index_put_(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count,
                         tn_tensor *values, bool accumulate) {
    return index_put(s, x, indices, count, values, accumulate, true);
}

/* The calls that write whole slices along one dimension. */
typedef enum slice_update { ADD, COPY, FILL } slice_update;

static void check_slices(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    tn_dims expected = tn_shape(x);
    const tn_dims given = tn_shape(source);
    expected.size[dim] = tn_numel(index);
    bool fits = given.rank == expected.rank;
    for (int d = 0; fits && d < given.rank; d++)
        fits = !rule_sizes_differ(given.size[d], expected.size[d]);
    if (!fits)
        tn_fail(s, TN_ERROR_SHAPE, "the source must have shape %s, not %s",
                tn_dims_text(&expected).text, tn_dims_text(&given).text);
}

static tn_tensor *as_vector(tn_scope *s, tn_tensor *x) {
    return tn_ndim(x) == 0 ? tn_unsqueeze(s, x, 0) : x;
}

static tn_tensor *update_slices(tn_scope *s, slice_update how, tn_tensor *x, int dim,
                                tn_tensor *index, tn_tensor *source, double alpha, bool in_place) {
    static const char *const calls[] = {"index_add", "index_copy", "index_fill"};
    static const char *const gradients[] = {"IndexAddBackward0", "IndexCopyBackward0",
                                            "IndexFillBackward1"};
    dim = check_dim(s, calls[how], x, dim);
    check_rank(s, calls[how], index, 0, 1, "a vector of indices");
    if (!check_tensor(s, calls[how], source)) return NULL;
    uint64_t mark = tn_mark(s);
    selection chosen = {.x = as_vector(s, x)};
    if (is_mask(index)) tn_fail(s, TN_ERROR_DTYPE, "indices must be integers, not bool");
    selection_add(s, &chosen, dim, as_vector(s, index));
    source = how == FILL ? value_for(s, "the value", source, x) : as_vector(s, source);
    if (how != FILL) check_slices(s, chosen.x, dim, index, source);
    if (alpha != 1) source = tn_mul(s, source, checked_scalar(s, "alpha", alpha, tn_dtype_of(x)));
    tn_tensor *y = put(s, &chosen, source, how == ADD, how == FILL, in_place);
    if (chosen.x != x) y = in_place ? x : reshape_like(s, y, x);
    return finish(s, mark, calls[how], with_gradient_name(s, y, gradients[how]));
}

tn_tensor *tn_index_add(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source,
                        double alpha) {
    return update_slices(s, ADD, x, dim, index, source, alpha, false);
}

tn_tensor *tn_index_add_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source,
                         double alpha) {
    return update_slices(s, ADD, x, dim, index, source, alpha, true);
}

tn_tensor *tn_index_copy(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    return update_slices(s, COPY, x, dim, index, source, 1, false);
}

tn_tensor *tn_index_copy_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source) {
    return update_slices(s, COPY, x, dim, index, source, 1, true);
}

tn_tensor *tn_index_fill(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *value) {
    return update_slices(s, FILL, x, dim, index, value, 1, false);
}

tn_tensor *tn_index_fill_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *value) {
    return update_slices(s, FILL, x, dim, index, value, 1, true);
}

tn_tensor *tn_masked_scatter(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *source) {
    if (!check_mask(s, "masked_scatter", mask)) return NULL;
    uint64_t mark = tn_mark(s);
    mask = expand_like(s, mask, x);
    tn_tensor *places = tn_select(s, tn_nonzero(s, tn_flatten(s, mask, 0, -1)), 1, 0);
    if (is_sized(source) && tn_numel(places) > tn_numel(source))
        tn_fail(s, TN_ERROR_SHAPE, "the mask has %" PRId64 " places, but the source only %" PRId64,
                tn_numel(places), tn_numel(source));
    source = tn_flatten(s, source, 0, -1);
    source = slice_between(s, source, 0, tn_int(s, 0), size_as_tensor(s, places, 0));
    const selection chosen = {
        tn_flatten(s, expand_like(s, x, mask), 0, -1), 1, {places}, {0}, false};
    tn_tensor *y = put(s, &chosen, reshape_like(s, source, places), false, true, false);
    y = with_gradient_name(s, reshape_like(s, y, mask), "MaskedScatterBackward0");
    return finish(s, mark, "masked_scatter", y);
}

tn_tensor *tn_masked_scatter_(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *source) {
    uint64_t mark = tn_mark(s);
    tn_copy_(s, x, tn_masked_scatter(s, x, mask, source));
    return with_gradient_name(s, tn_drop_since(s, mark, x), "MaskedScatterBackward0");
}

tn_tensor *tn_take(tn_scope *s, tn_tensor *x, tn_tensor *index) {
    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_apply(s, "index_select", INPUTS(tn_flatten(s, x, 0, -1), beside(s, index, x)),
                            ATTRS(tn_attr_int("wrap", 1)));
    return tn_drop_since(s, mark, with_gradient_name(s, y, "TakeBackward0"));
}

/* `t`, broadcast with `other` in all dimensions but `dim`. */
static tn_tensor *broadcast_across(tn_scope *s, tn_tensor *t, tn_tensor *other, int dim) {
    tn_dims shape = tn_shape(other);
    shape.size[dim] = 1;
    tn_tensor *sizes = compose_ints(s, shape);
    if (tn_dims_product(&shape) == TN_UNKNOWN)
        sizes = tn_cat(s,
                       INPUTS(compose_sizes(s, other, 0, dim), compose_ints(s, TN_DIMS(1)),
                              compose_sizes(s, other, dim + 1, shape.rank)),
                       0);
    return tn_apply(s, "expand", INPUTS(t, sizes), ATTRS(tn_attr_int("mutual", 1)));
}

tn_tensor *tn_take_along_dim(tn_scope *s, tn_tensor *x, tn_tensor *indices, int dim) {
    dim = check_dim(s, "take_along_dim", x, dim);
    if (check_rank(s, "take_along_dim", indices, tn_ndim(x), tn_ndim(x),
                   "indices of the input's rank") < 0)
        return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor *y =
        tn_apply(s, "gather",
                 INPUTS(broadcast_across(s, x, indices, dim), broadcast_across(s, indices, x, dim)),
                 ATTRS(tn_attr_int("dim", dim), tn_attr_int("wrap", 1)));
    return finish(s, mark, "take_along_dim", y);
}
