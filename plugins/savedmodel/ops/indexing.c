/* Gathering and scattering by indices, and the parts of matrices. */
#include <inttypes.h>
#include <string.h>

#include "plugins/savedmodel/node.h"

/* With batch dimensions, each batch's indices are moved on to its own rows of the
 * flattened data. */
static tn_tensor *gather_in_batches(tn_scope *s, tn_tensor *data, tn_tensor *indices, int batch,
                                    int axis) {
    int index_rank = tn_ndim(indices) - batch;
    data = tn_movedim(s, data, axis, batch);
    tn_tensor *places = tuple_places(s, data, tn_unsqueeze(s, indices, -1), batch, 1, false);
    tn_tensor *y = APPLY(s, "index_select", tn_flatten(s, data, 0, batch), places);
    for (int i = 0; i < axis - batch; i++) y = tn_movedim(s, y, batch + index_rank + i, batch + i);
    return y;
}

static void gather(tf_node *n) {
    tn_tensor *data = n->inputs[0], *indices = tf_index(n, 1);
    int64_t batch = tf_int(n, "batch_dims", 0);
    int axis = 0;
    if ((n->input_count > 2 && !tf_known_axis(n, 2, tn_ndim(data), &axis)) ||
        (batch && !(knows_rank(data) && knows_rank(indices)))) {
        tf_defer(n, TN_UNKNOWN);
        return;
    }
    if (batch < 0) batch += tn_ndim(indices);
    if (n->input_count == 2 && batch > 0 && batch < tn_ndim(data)) axis = (int)batch;
    if (batch && (batch < 0 || batch > axis || batch > tn_ndim(indices)))
        tn_fail(n->s, TN_ERROR_SHAPE, "batch_dims %" PRId64 " does not suit axis %d", batch, axis);
    else if (batch)
        n->outputs[0] = gather_in_batches(n->s, data, indices, (int)batch, axis);
    else
        n->outputs[0] =
            tn_apply(n->s, "index_select", INPUTS(data, indices), ATTRS(tn_attr_int("dim", axis)));
}

/* How many dimensions of `data` each tuple addresses; 0 if that is not known yet. */
static int tuple_length(tn_scope *s, tn_tensor *data, tn_tensor *indices) {
    int64_t length = tn_size(indices, -1);
    if (!knows_rank(data) || !knows_rank(indices) || length == TN_UNKNOWN) return 0;
    if (length > 0 && length <= tn_ndim(data)) return (int)length;
    tn_fail(s, TN_ERROR_SHAPE, "tuples of %" PRId64 " cannot index %d dimensions", length,
            tn_ndim(data));
    return 0;
}

static bool ignores_bad_indices(const tf_node *n) {
    enum { DEFAULT, ERROR, IGNORE };
    return tf_choice(n, "bad_indices_policy", "DEFAULT ERROR IGNORE") == IGNORE;
}

/* For each tuple, whether it lies inside `data`. */
static tn_tensor *is_inside(tn_scope *s, tn_tensor *data, tn_tensor *indices, int length) {
    tn_tensor *fits = tn_logical_and(s, tn_ge(s, indices, tn_int(s, 0)),
                                     tn_lt(s, indices, sizes_of(s, data, 0, length)));
    return tn_all(s, fits, TN_DIMS(-1), false);
}

static void gather_tuples(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *data = n->inputs[0], *indices = tf_index(n, 1);
    bool ignores = ignores_bad_indices(n);
    int length = tuple_length(s, data, indices);
    if (!length) {
        tf_defer(n, TN_UNKNOWN);
        return;
    }
    tn_tensor *inside = ignores ? is_inside(s, data, indices, length) : NULL;
    if (ignores) indices = tn_mul(s, indices, tn_unsqueeze(s, inside, -1));
    tn_tensor *y = APPLY(s, "index_select", tn_flatten(s, data, 0, length - 1),
                         tuple_places(s, data, indices, 0, length, false));
    if (ignores)
        y = tn_where(s, append_dims(s, inside, tn_ndim(data) - length), y,
                     tn_scalar(s, 0, tn_dtype_of(y)));
    n->outputs[0] = y;
}

static void scatter(tf_node *n, tn_tensor *data, tn_tensor *indices, tn_tensor *updates,
                    const char *reduce) {
    tn_scope *s = n->s;
    bool ignores = ignores_bad_indices(n);
    int length = tuple_length(s, data, indices);
    if (!length) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(data), tn_shape(data)}, 1);
        return;
    }
    if (ignores) {
        indices = as_matrix(s, indices, -1);
        updates = APPLY(s, "reshape", updates,
                        JOIN(s, size_along(s, indices, 0), sizes_of(s, data, length, INT64_MAX)));
        tn_tensor *kept = tn_select(s, tn_nonzero(s, is_inside(s, data, indices, length)), 1, 0);
        indices = APPLY(s, "index_select", indices, kept);
        updates = APPLY(s, "index_select", updates, kept);
    }
    n->outputs[0] = scatter_tuples(s, data, indices, updates, length, reduce, false);
}

static void scatter_into_zeros(tf_node *n) {
    tn_tensor *zeros = zeros_sized(n->s, tn_dtype_of(n->inputs[1]), tf_index(n, 2));
    scatter(n, zeros, tf_index(n, 0), n->inputs[1], "sum");
}

static void scatter_into_copy(tf_node *n) {
    tn_tensor *updates = strstr(n->op, "Sub") ? tn_neg(n->s, n->inputs[2]) : n->inputs[2];
    scatter(n, n->inputs[0], tf_index(n, 1), updates, n->data);
}

static void sparse_to_dense(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *indices = tf_index(n, 0);
    if (knows_rank(indices)) indices = append_dims(s, indices, 2 - tn_ndim(indices));
    scatter(n, APPLY(s, "expand", n->inputs[3], tf_index(n, 1)), indices,
            APPLY(s, "expand", n->inputs[2], size_along(s, indices, 0)), "");
}

static void where(tf_node *n) {
    n->outputs[0] = tf_ensure_shape(n->s, tn_nonzero(n->s, n->inputs[0]), unknown_shape(2));
}

/* A negative count keeps the whole triangle. */
static void band_part(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *limits[2];
    for (int i = 0; i < 2; i++) {
        tn_tensor *count = tf_index(n, 1 + i);
        limits[i] = tn_where(s, tn_lt(s, count, tn_int(s, 0)), tn_int(s, INT32_MAX), count);
    }
    n->outputs[0] =
        APPLY(s, "tril", APPLY(s, "triu", n->inputs[0], tn_neg(s, limits[0])), limits[1]);
}

/* The later versions of the diagonal operators say which, in this input. */
static bool is_main_diagonal(tf_node *n, int input) {
    tn_dims which = TN_DIMS();
    if (n->input_count > input && !tf_known_ints(n, input, &which)) {
        tf_defer(n, TN_UNKNOWN);
        return false;
    }
    for (int i = 0; i < which.rank; i++)
        if (which.size[i])
            tn_fail(n->s, TN_ERROR_UNSUPPORTED, "only the main diagonal is supported");
    return !tf_failed(n);
}

/* `diagonal` on the diagonal of matrices with so many rows and columns, and `other` elsewhere. */
static tn_tensor *on_diagonal(tn_scope *s, tn_tensor *diagonal, tn_tensor *rows, tn_tensor *columns,
                              tn_tensor *other) {
    tn_tensor *row = count_to(s, rows),
              *last = tn_sub(s, size_along(s, diagonal, -1), tn_int(s, 1));
    diagonal = tn_apply(s, "index_select", INPUTS(diagonal, tn_minimum(s, row, last)),
                        ATTRS(tn_attr_int("dim", -1)));
    return tn_where(s, tn_eq(s, tn_unsqueeze(s, row, 1), count_to(s, columns)),
                    tn_unsqueeze(s, diagonal, -1), other);
}

static void make_diagonal(tf_node *n) {
    tn_scope *s = n->s;
    if (!is_main_diagonal(n, 1)) return;
    tn_tensor *rows = size_along(s, n->inputs[0], -1), *columns = rows, *other = tn_int(s, 0);
    if (n->input_count == 5) {
        rows = tn_maximum(s, rows, tf_index(n, 2));
        columns = tn_maximum(s, columns, tf_index(n, 3));
        other = n->inputs[4];
    }
    tf_give(n, on_diagonal(s, n->inputs[0], rows, columns, other));
}

static void set_diagonal(tf_node *n) {
    tn_tensor *x = n->inputs[0];
    if (is_main_diagonal(n, 2))
        n->outputs[0] =
            on_diagonal(n->s, n->inputs[1], size_along(n->s, x, -2), size_along(n->s, x, -1), x);
}

static void take_diagonal(tf_node *n) {
    tn_scope *s = n->s;
    if (!is_main_diagonal(n, 1)) return;
    tn_tensor *x = n->inputs[0], *columns = size_along(s, x, -1);
    tn_tensor *places = tn_mul(s, count_to(s, tn_minimum(s, size_along(s, x, -2), columns)),
                               tn_add(s, columns, tn_int(s, 1)));
    n->outputs[0] = tn_apply(s, "index_select", INPUTS(tn_flatten(s, x, -2, -1), places),
                             ATTRS(tn_attr_int("dim", -1)));
}

/* Indices are checked whatever validate_indices says, and `align` moves no main diagonal. */
const tf_translator tf_indexing_translators[] = {
    TRANSLATE("Gather", gather, 2, .flags = TF_MOVES, .attributes = "validate_indices"),
    TRANSLATE("GatherV2", gather, 3, .flags = TF_MOVES, .attributes = "batch_dims"),
    TRANSLATE("ResourceGather", gather, 2, .attributes = "batch_dims dtype validate_indices"),
    TRANSLATE("GatherNd", gather_tuples, 2, .attributes = "bad_indices_policy"),
    TRANSLATE("ResourceGatherNd", gather_tuples, 2, .attributes = "dtype"),
    TRANSLATE("ScatterNd", scatter_into_zeros, 3, .attributes = "bad_indices_policy"),
    TRANSLATE("TensorScatterUpdate", scatter_into_copy, 3, .data = "",
              .attributes = "bad_indices_policy"),
    TRANSLATE("TensorScatterAdd", scatter_into_copy, 3, .data = "sum",
              .attributes = "bad_indices_policy"),
    TRANSLATE("TensorScatterSub", scatter_into_copy, 3, .data = "sum",
              .attributes = "bad_indices_policy"),
    TRANSLATE("TensorScatterMax", scatter_into_copy, 3, .data = "amax",
              .attributes = "bad_indices_policy"),
    TRANSLATE("TensorScatterMin", scatter_into_copy, 3, .data = "amin",
              .attributes = "bad_indices_policy"),
    TRANSLATE("SparseToDense", sparse_to_dense, 4, .attributes = "validate_indices"),
    TRANSLATE("Where", where, 1),
    TRANSLATE("MatrixBandPart", band_part, 3),
    TRANSLATE("MatrixDiag", make_diagonal, 1),
    TRANSLATE("MatrixDiagV3", make_diagonal, 5, .attributes = "align"),
    TRANSLATE("MatrixSetDiag", set_diagonal, 2),
    TRANSLATE("MatrixSetDiagV3", set_diagonal, 3, .attributes = "align"),
    TRANSLATE("MatrixDiagPart", take_diagonal, 1),
    TRANSLATE("MatrixDiagPartV3", take_diagonal, 3, .attributes = "align"),
    {0},
};
