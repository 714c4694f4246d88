/* Views made of other views: parts of one dimension, grids, and changing a tensor's own shape. */
#include "lib/ops/gradient.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/scope.h"
#include "core/tensor/tensor.h"

/* check_dim, where rank 0 has no dimension and, if `size` is given, the size must be known. */
static int cutting_dim(tn_scope *s, const char *call, tn_tensor *x, int dim, int64_t *size) {
    dim = check_dim(s, call, x, dim);
    if (dim >= 0 && tn_ndim(x) == 0)
        tn_fail(s, TN_ERROR_INDEX, "%s: a tensor of rank 0 has no dimension to cut", call);
    if (size) *size = tn_size(x, dim);
    if (size && *size == TN_UNKNOWN)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the size of dimension %d must be known", call, dim);
    return scope_ok(s) ? dim : -1;
}

tn_tensor *tn_narrow(tn_scope *s, tn_tensor *x, int dim, int64_t start, int64_t length) {
    dim = cutting_dim(s, "narrow", x, dim, NULL);
    if (dim < 0) return NULL;
    int64_t size = tn_size(x, dim) == TN_UNKNOWN ? INT64_MAX : tn_size(x, dim);
    if (start < -size || start > size || length < 0 ||
        length > (start < 0 ? -start : size - start)) {
        tn_fail(s, TN_ERROR_INDEX,
                "narrow: %" PRId64 " elements from %" PRId64 " are not all in dimension %d of %s",
                length, start, dim, tn_dims_text(&x->operand.shape).text);
        return NULL;
    }
    return tn_slice(s, x, dim, start, start < 0 && length == -start ? INT64_MAX : start + length,
                    1);
}

tn_tensor *tn_movedim(tn_scope *s, tn_tensor *x, int source, int destination) {
    source = check_dim(s, "movedim", x, source);
    destination = check_dim(s, "movedim", x, destination);
    if (destination < 0) return NULL;
    tn_dims order = {.rank = tn_ndim(x)};
    for (int d = 0, next = 0; d < order.rank; d++) {
        if (next == source) next++;
        order.size[d] = d == destination ? source : next++;
    }
    return with_gradient_name(s, tn_permute(s, x, order), order.rank ? NULL : "AliasBackward0");
}

/* A program takes the pieces that it expects, or the last one, before its one check for errors. How
 * many those are cannot be told without the tensor. The pages cost nothing until they are used. */
static tn_list failed_list(void) {
    static tn_tensor *nothing[1 + (1 << 20)];
    return (tn_list){0, nothing + 1};
}

/* A list with room for its items, and a NULL after them. */
static tn_list new_list(tn_scope *s, int64_t count) {
    tn_tensor **items = scope_ok(s) ? tn_scope_alloc(s, (size_t)count + 1, sizeof *items) : NULL;
    return items ? (tn_list){count, items} : failed_list();
}

static tn_list finished(tn_scope *s, tn_list list) { return scope_ok(s) ? list : failed_list(); }

static tn_list named(tn_scope *s, tn_list list, const char *name) {
    for (int64_t i = 0; i < list.count; i++) with_gradient_name(s, list.items[i], name);
    return finished(s, list);
}

static bool check_positive(tn_scope *s, const char *call, const char *what, int64_t value) {
    if (value < 1)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: %s must be positive, not %" PRId64, call, what, value);
    return scope_ok(s);
}

static int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

/* `count` pieces of `size`, of which the first `longer` have one element more. */
static tn_list even_pieces(tn_scope *s, tn_tensor *x, int dim, int64_t count, int64_t size,
                           int64_t longer) {
    tn_list list = new_list(s, count);
    for (int64_t i = 0, start = 0; i < list.count; i++) {
        int64_t end = i == count - 1 ? INT64_MAX : start + size + (i < longer);
        list.items[i] = tn_slice(s, x, dim, start, end, 1);
        start = end;
    }
    return finished(s, list);
}

tn_list tn_split(tn_scope *s, tn_tensor *x, int64_t size, int dim) {
    int64_t total;
    dim = cutting_dim(s, "split", x, dim, &total);
    if (dim < 0) return failed_list();
    if (total == 0 && size >= 0) return named(s, even_pieces(s, x, dim, 1, 0, 0), "SplitBackward0");
    if (!check_positive(s, "split", "the size", size)) return failed_list();
    return named(s, even_pieces(s, x, dim, divide_up(total, size), size, 0), "SplitBackward0");
}

tn_list tn_chunk(tn_scope *s, tn_tensor *x, int64_t chunks, int dim) {
    int64_t total;
    dim = cutting_dim(s, "chunk", x, dim, &total);
    if (!check_positive(s, "chunk", "the number of chunks", chunks)) return failed_list();
    int64_t size = divide_up(total, chunks);
    return named(s, even_pieces(s, x, dim, total ? divide_up(total, size) : chunks, size, 0),
                 total ? "SplitBackward0" : "SplitWithSizesBackward0");
}

tn_list tn_tensor_split(tn_scope *s, tn_tensor *x, int64_t sections, int dim) {
    int64_t total;
    dim = cutting_dim(s, "tensor_split", x, dim, &total);
    if (!check_positive(s, "tensor_split", "the number of sections", sections))
        return failed_list();
    return even_pieces(s, x, dim, sections, total / sections, total % sections);
}

static bool check_array(tn_scope *s, const char *call, const void *array, int count) {
    if (count < 0 || (count > 0 && !array))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: the list is NULL, or its length negative", call);
    return scope_ok(s);
}

tn_list tn_split_with_sizes(tn_scope *s, tn_tensor *x, const int64_t *sizes, int count, int dim) {
    dim = cutting_dim(s, "split_with_sizes", x, dim, NULL);
    if (!check_array(s, "split_with_sizes", sizes, count)) return failed_list();
    int64_t total = 0;
    for (int i = 0; i < count && total >= 0; i++)
        total = sizes[i] < 0 || sizes[i] > INT64_MAX - total ? -1 : total + sizes[i];
    if (total < 0 || rule_sizes_differ(total, tn_size(x, dim)))
        tn_fail(s, TN_ERROR_SHAPE,
                "split_with_sizes: the sizes must not be negative, and must add up to dimension %d "
                "of %s",
                dim, tn_dims_text(&x->operand.shape).text);
    tn_list list = new_list(s, count);
    for (int64_t i = 0, start = 0; i < list.count; start += sizes[i++])
        list.items[i] = tn_slice(s, x, dim, start, start + sizes[i], 1);
    return named(s, list, "SplitWithSizesBackward0");
}

tn_list tn_tensor_split_at(tn_scope *s, tn_tensor *x, const int64_t *indices, int count, int dim) {
    dim = cutting_dim(s, "tensor_split_at", x, dim, NULL);
    check_array(s, "tensor_split_at", indices, count);
    tn_list list = new_list(s, (int64_t)count + 1);
    for (int64_t i = 0; i < list.count; i++)
        list.items[i] =
            tn_slice(s, x, dim, i ? indices[i - 1] : 0, i < count ? indices[i] : INT64_MAX, 1);
    return finished(s, list);
}

tn_list tn_unbind(tn_scope *s, tn_tensor *x, int dim) {
    int64_t total;
    dim = cutting_dim(s, "unbind", x, dim, &total);
    tn_list list = new_list(s, total);
    for (int64_t i = 0; i < list.count; i++) list.items[i] = tn_select(s, x, dim, i);
    return named(s, list, "UnbindBackward0");
}

static bool check_grid(tn_scope *s, tn_tensor *const *vectors, int count, const char *indexing) {
    if (!indexing || (strcmp(indexing, "ij") != 0 && strcmp(indexing, "xy") != 0))
        tn_fail(s, TN_ERROR_ARGUMENT, "meshgrid: indexing must be \"ij\" or \"xy\"");
    if (!vectors || count < 1 || count > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_ARGUMENT, "meshgrid: needs from 1 to %d vectors", TN_MAX_RANK);
    for (int i = 0; i < count && scope_ok(s) && check_tensor(s, "meshgrid", vectors[i]); i++) {
        if (tn_ndim(vectors[i]) > 1)
            tn_fail(s, TN_ERROR_SHAPE, "meshgrid: needs vectors, not %s",
                    tn_dims_text(&vectors[i]->operand.shape).text);
        if (tn_dtype_of(vectors[i]) != tn_dtype_of(vectors[0]))
            tn_fail(s, TN_ERROR_DTYPE, "meshgrid: the vectors are %s and %s, but must be alike",
                    tn_dtype_name(tn_dtype_of(vectors[0])), tn_dtype_name(tn_dtype_of(vectors[i])));
    }
    return scope_ok(s);
}

tn_list tn_meshgrid(tn_scope *s, tn_tensor *const *vectors, int count, const char *indexing) {
    if (!check_grid(s, vectors, count, indexing)) return failed_list();
    bool exchanged = count > 1 && indexing[0] == 'x';
    tn_list list = new_list(s, count);
    uint64_t mark = tn_mark(s);
    for (int i = 0; i < list.count; i++) {
        tn_dims shape = {.rank = count};
        for (int d = 0; d < count; d++) shape.size[d] = 1;
        shape.size[exchanged && i < 2 ? 1 - i : i] = -1;
        list.items[i] = tn_reshape(s, vectors[i], shape);
    }
    /* The first grid is broadcast with every vector, and then gives the others its shape. */
    for (int i = 1; i < list.count; i++)
        list.items[0] = expand_like(s, list.items[0], list.items[i]);
    for (int i = 1; i < list.count; i++)
        list.items[i] = expand_like(s, list.items[i], list.items[0]);
    scope_drop_since(s, mark, list.items, (int)list.count);
    return named(s, finished(s, list), "ExpandBackward0");
}

/* It would stop being one, and its gradient would be lost. */
static bool check_not_a_leaf(tn_scope *s, const char *call, const tn_tensor *x) {
    if (!tn_grad_fn_name(x))
        tn_fail(s, TN_ERROR_STATE,
                "%s_: a leaf that requires a gradient cannot be reshaped in place; use tn_%s", call,
                call);
    return scope_ok(s);
}

/* Makes `x` the same as `view`, and drops what was made since `mark`. */
static tn_tensor *become(tn_scope *s, const char *call, uint64_t mark, tn_tensor *x,
                         tn_tensor *view) {
    if (view && s->recorder)
        tn_fail(s, TN_ERROR_STATE, "%s_: a recording cannot reshape in place; use tn_%s", call,
                call);
    else if (view && view != x && (!is_taped(s, x) || check_not_a_leaf(s, call, x)))
        tensor_rebind(x, view);
    return tn_drop_since(s, mark, x);
}

tn_tensor *tn_squeeze_(tn_scope *s, tn_tensor *x, tn_dims dims) {
    uint64_t mark = tn_mark(s);
    return become(s, "squeeze", mark, x,
                  with_formatted_name(s, tn_squeeze(s, x, dims), "SqueezeBackward%d",
                                      dims.rank < 2 ? 3 + dims.rank : 5));
}

tn_tensor *tn_unsqueeze_(tn_scope *s, tn_tensor *x, int dim) {
    uint64_t mark = tn_mark(s);
    return become(s, "unsqueeze", mark, x,
                  with_gradient_name(s, tn_unsqueeze(s, x, dim), "UnsqueezeBackward1"));
}

tn_tensor *tn_transpose_(tn_scope *s, tn_tensor *x, int dim0, int dim1) {
    uint64_t mark = tn_mark(s);
    return become(s, "transpose", mark, x,
                  with_gradient_name(s, tn_transpose(s, x, dim0, dim1), "TransposeBackward1"));
}
