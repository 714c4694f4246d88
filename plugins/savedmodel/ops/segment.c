/* Sorting elements or rows into numbered groups: segments, bins, buckets and partitions. */
#include <float.h>
#include <string.h>

#include "plugins/savedmodel/node.h"

/* What TensorFlow gives for a segment that has no rows. */
static tn_tensor *neutral_of(tn_scope *s, const char *reduce, tn_dtype dtype) {
    bool is_lowest = strcmp(reduce, "amax") == 0;
    if (!is_lowest && strcmp(reduce, "amin") != 0) return tn_scalar(s, *reduce == 'p', dtype);
    double most = dtype == TN_F64    ? DBL_MAX
                  : dtype == TN_F16  ? 65504
                  : dtype == TN_BF16 ? 0x1.fep127
                                     : FLT_MAX;
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return tn_scalar(s, is_lowest ? -most : most, dtype);
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
    int64_t highest = is_signed ? INT64_MAX >> (64 - tn_dtype_bits(dtype)) : -1;
    return cast_to(s, tn_reshape(s, INTS(s, is_lowest ? ~highest : highest), TN_DIMS()), dtype);
}

/* Combines the rows of `data` that have the same number. `ids`, of known rank, has the leading
 * sizes of `data`. A row whose number is negative, or with `drops_large` too large, goes to a spare
 * segment that is cut off. */
static tn_tensor *combined(tn_scope *s, tn_tensor *data, tn_tensor *ids, tn_tensor *count,
                           const char *reduce, bool drops_large) {
    tn_tensor *item = sizes_of(s, data, tn_ndim(ids), INT64_MAX);
    tn_tensor *spare = tn_reshape(s, count, TN_DIMS());
    tn_tensor *start = APPLY(s, "expand", neutral_of(s, reduce, tn_dtype_of(data)),
                             JOIN(s, tn_add(s, count, tn_int(s, 1)), item));
    ids = tn_where(s, tn_lt(s, ids, tn_int(s, 0)), spare,
                   drops_large ? tn_minimum(s, ids, spare) : ids);
    tn_tensor *all = scatter_tuples(s, start, tn_unsqueeze(s, ids, -1), data, 1, reduce, false);
    return tn_slice(s, all, 0, 0, -1, 1);
}

static bool knows_ranks(tf_node *n, int count) {
    for (int i = 0; i < count; i++)
        if (!knows_rank(n->inputs[i])) {
            tf_defer(n, TN_UNKNOWN);
            return false;
        }
    return true;
}

static void unsorted_segments(tf_node *n) {
    if (knows_ranks(n, 2))
        n->outputs[0] =
            combined(n->s, n->inputs[0], tf_index(n, 1), tf_index_vector(n, 2), n->data, false);
}

static tn_tensor *count_of(tn_scope *s, tn_tensor *ids) {
    tn_tensor *all = JOIN(s, INTS(s, -1), tn_flatten(s, ids, 0, -1));
    return tn_add(s, tn_amax(s, all, TN_DIMS(), true), tn_int(s, 1));
}

/* The sorted kinds, which give 0 for a segment without rows. The sparse ones first pick
 * their rows. */
static void segments(tf_node *n) {
    tn_scope *s = n->s;
    bool is_sparse = strncmp(n->op, "Sparse", 6) == 0;
    if (!knows_ranks(n, 2 + is_sparse)) return;
    tn_tensor *data = n->inputs[0], *ids = tf_index(n, 1 + is_sparse);
    if (is_sparse) data = APPLY(s, "index_select", data, tf_index(n, 1));
    tn_tensor *count = count_of(s, ids);
    tn_tensor *total = combined(s, data, ids, count, n->data, false);
    tn_tensor *ones = APPLY(s, "expand", tn_scalar(s, 1, TN_I64), tn_shape_tensor(s, ids));
    tn_tensor *sizes = along(s, combined(s, ones, ids, count, "sum", false), 0, tn_ndim(data));
    tn_tensor *divisor = cast_to(s, tn_maximum(s, sizes, tn_int(s, 1)), tn_dtype_of(data));
    if (strstr(n->op, "Mean")) total = tn_div(s, total, divisor);
    if (strstr(n->op, "SqrtN")) total = tn_div(s, total, tn_sqrt(s, divisor));
    tf_give(n, *(const char *)n->data == 'a'
                   ? tn_where(s, tn_eq(s, sizes, tn_int(s, 0)), tn_int(s, 0), total)
                   : total);
}

/* Without weights, which is an empty tensor of them, each element counts for one. Each row of a
 * matrix has bins of its own in DenseBincount. */
static void count_bins(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *ids = tf_index(n, 0), *bins = tf_index_vector(n, 1), *weights = n->inputs[2];
    tn_dtype dtype = tn_dtype_of(weights);
    if (!knows_rank(ids) || tn_numel(weights) == TN_UNKNOWN) {
        tf_defer_as(n, &(tn_promise){dtype, unknown_shape(n->data ? tn_ndim(ids) : 1)}, 1);
        return;
    }
    bool is_binary = tf_bool(n, "binary_output", false);
    if (tn_numel(weights) == 0 || is_binary)
        weights = APPLY(s, "expand", tn_scalar(s, 1, dtype), tn_shape_tensor(s, ids));
    tn_tensor *shape = bins;
    if (n->data && tn_ndim(ids) == 2) {
        tn_tensor *rows = size_along(s, ids, 0);
        tn_tensor *offsets = tn_unsqueeze(s, tn_mul(s, count_to(s, rows), bins), 1);
        ids = tn_where(s, tn_lt(s, ids, bins), tn_add(s, ids, offsets), tn_int(s, -1));
        shape = JOIN(s, rows, bins);
        bins = tn_mul(s, rows, bins);
    }
    tn_tensor *counts = APPLY(s, "reshape", combined(s, weights, ids, bins, "sum", true), shape);
    n->outputs[0] = is_binary ? tn_minimum(s, counts, tn_int(s, 1)) : counts;
}

static void find_buckets(tf_node *n) {
    pb_bytes list = field_bytes(attr_of(n->message, "boundaries"), ATTR_LIST);
    pb_numbers numbers = pb_numbers_of(list, ATTR_FLOAT, PB_FIXED32);
    tn_tensor *bounds = tn_empty_host(n->s, TN_F32, TN_DIMS(pb_count_numbers(numbers)));
    float *to = tn_data_ptr(bounds);
    for (uint64_t bits; bounds && pb_next_number(&numbers, &bits);) *to++ = pb_float(bits);
    tn_tensor *x = n->inputs[0];
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) x = cast_to(n->s, x, TN_F32);
    n->outputs[0] = cast_to(n->s, count_below(n->s, bounds, x, true), TN_I32);
}

/* For sorted [B, N] and values [B, M], how many of each row compare so with each value. */
static void search_sorted(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *below =
        APPLY(s, n->data, tn_unsqueeze(s, n->inputs[0], -2), tn_unsqueeze(s, n->inputs[1], -1));
    n->outputs[0] =
        cast_to(s, tn_sum(s, below, TN_DIMS(-1), false), tf_dtype(n, "out_type", TN_I32));
}

static void partition(tf_node *n) {
    tn_scope *s = n->s;
    if (!knows_ranks(n, 2)) return;
    int rank = tn_ndim(n->inputs[1]);
    tn_tensor *rows =
        rank ? tn_flatten(s, n->inputs[0], 0, rank - 1) : tn_unsqueeze(s, n->inputs[0], 0);
    tn_tensor *ids = tn_flatten(s, n->inputs[1], 0, -1);
    tn_tensor *count = tn_int(s, tf_int(n, "num_partitions", 1));
    tf_require(n, tn_logical_and(s, tn_ge(s, ids, tn_int(s, 0)), tn_lt(s, ids, count)),
               "a partition is out of range");
    for (int i = 0; i < n->output_count; i++)
        n->outputs[i] = APPLY(s, "index_select", rows,
                              tn_select(s, tn_nonzero(s, tn_eq(s, ids, tn_int(s, i))), 1, 0));
}

/* The inputs are lists of indices, then as many of rows. Where an index repeats, the
 * last counts. */
static void stitch(tf_node *n) {
    tn_scope *s = n->s;
    int count = n->input_count / 2;
    for (int i = 0; i < n->input_count; i++)
        if (!knows_rank(n->inputs[i])) {
            tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[count]), unknown_shape(TN_UNKNOWN)},
                        1);
            return;
        }
    for (int i = 0; i < count; i++) {
        int rank = tn_ndim(n->inputs[i]);
        tn_tensor **rows = &n->inputs[count + i];
        *rows = rank ? tn_flatten(s, *rows, 0, rank - 1) : tn_unsqueeze(s, *rows, 0);
        n->inputs[i] = tn_flatten(s, tf_index(n, i), 0, -1);
    }
    tn_tensor *ids = tn_cat(s, n->inputs, count, 0);
    tn_tensor *last =
        combined(s, count_to(s, size_along(s, ids, 0)), ids, count_of(s, ids), "amax", false);
    n->outputs[0] =
        APPLY(s, "index_select", tn_cat(s, n->inputs + count, count, 0), tn_relu(s, last));
}

const tf_translator tf_segment_translators[] = {
    TRANSLATE("UnsortedSegmentSum", unsorted_segments, 3, .data = "sum"),
    TRANSLATE("UnsortedSegmentProd", unsorted_segments, 3, .data = "prod"),
    TRANSLATE("UnsortedSegmentMax", unsorted_segments, 3, .data = "amax"),
    TRANSLATE("UnsortedSegmentMin", unsorted_segments, 3, .data = "amin"),
    TRANSLATE("SegmentSum", segments, 2, .data = "sum"),
    TRANSLATE("SegmentMean", segments, 2, .data = "sum"),
    TRANSLATE("SegmentProd", segments, 2, .data = "prod"),
    TRANSLATE("SegmentMax", segments, 2, .data = "amax"),
    TRANSLATE("SegmentMin", segments, 2, .data = "amin"),
    TRANSLATE("SparseSegmentSum", segments, 3, .data = "sum", .attributes = "sparse_gradient"),
    TRANSLATE("SparseSegmentMean", segments, 3, .data = "sum", .attributes = "sparse_gradient"),
    TRANSLATE("SparseSegmentSqrtN", segments, 3, .data = "sum", .attributes = "sparse_gradient"),
    TRANSLATE("Bincount", count_bins, 3),
    TRANSLATE("DenseBincount", count_bins, 3, .data = "by row", .attributes = "binary_output"),
    TRANSLATE("Bucketize", find_buckets, 1, .attributes = "boundaries"),
    TRANSLATE("LowerBound", search_sorted, 2, .data = "lt", .attributes = "out_type"),
    TRANSLATE("UpperBound", search_sorted, 2, .data = "le", .attributes = "out_type"),
    TRANSLATE("DynamicPartition", partition, 2, .attributes = "num_partitions"),
    TRANSLATE("DynamicStitch", stitch, 2, .flags = TF_VARIADIC),
    TRANSLATE("ParallelDynamicStitch", stitch, 2, .flags = TF_VARIADIC),
    {0},
};
