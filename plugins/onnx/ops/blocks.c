/* ONNX Runtime's operators for weights that are quantised by blocks. */
#include "plugins/onnx/node.h"

#include <inttypes.h>

typedef struct block_layout {
    int bits;
    int64_t block_size;
} block_layout;

static bool read_layout(const onnx_node *n, int64_t usual_size, block_layout *layout) {
    int64_t bits = onnx_int(n, "bits", 4), size = onnx_int(n, "block_size", usual_size);
    if (bits != 2 && bits != 4 && bits != 8)
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "bits is %" PRId64 ", not 2, 4 or 8", bits);
    if (size < 16 || size > 1 << 30 || size & (size - 1))
        tn_fail(n->s, TN_ERROR_FORMAT, "block_size is %" PRId64 ", no power of two from 16", size);
    *layout = (block_layout){(int)bits, size};
    return !onnx_failed(n);
}

/* Real bytes as the matrix [rows, columns] of unsigned numbers that they hold, low bits first. Each
 * row starts a byte. It is a view, unless a row ends within one. */
static tn_tensor *numbers_in(tn_scope *s, const char *name, tn_tensor *bytes, int bits,
                             int64_t rows, int64_t columns) {
    int64_t row_bytes = (columns * bits + 7) / 8;
    if (tn_dtype_of(bytes) != TN_U8 ||
        tn_dims_product((tn_dims[]){TN_DIMS(rows, row_bytes)}) != tn_numel(bytes))
        tn_fail(s, TN_ERROR_FORMAT, "%s must be u8, with %" PRId64 " rows of %" PRId64 " bytes",
                name, rows, row_bytes);
    const char *device = tn_is_recording(s) ? NULL : tn_device_of(bytes);
    if (device) bytes = tn_contiguous(s, tn_to(s, bytes, TN_U8, "cpu"));
    tn_dtype dtype = bits == 8 ? TN_U8 : bits == 4 ? TN_U4 : TN_U2;
    tn_tensor *numbers =
        tn_from_bytes(s, bytes, 0, dtype, TN_DIMS(rows, row_bytes * 8 / bits), NULL);
    if (numbers && tn_size(numbers, 1) != columns) {
        const uint8_t *from = tn_data_ptr(numbers);
        numbers = tn_empty_host(s, TN_U8, TN_DIMS(rows, columns));
        for (int64_t i = 0; numbers && i < rows; i++)
            tn_convert((uint8_t *)tn_data_ptr(numbers) + i * columns, TN_U8, from + i * row_bytes,
                       dtype, columns);
    }
    return device ? tn_to(s, numbers, TN_DTYPE_DEFAULT, device) : numbers;
}

/* The weight of `rows` of `blocks` each, whose codes are set. Zero points of u8 are packed as
 * those. */
static void add_scales(tn_scope *s, tn_quantized_weight *weight, int bits, tn_tensor *scales,
                       tn_tensor *zero_points) {
    if (!weight->codes) return;
    int64_t rows = tn_size(weight->codes, 0);
    int64_t blocks = (tn_size(weight->codes, 1) + weight->block_size - 1) / weight->block_size;
    weight->scales = tn_reshape(s, scales, TN_DIMS(rows, blocks));
    if (zero_points == TN_NONE)
        weight->zero_points = tn_scalar(s, 1 << (bits - 1), TN_U8);
    else if (tn_dtype_of(zero_points) == TN_U8)
        weight->zero_points = numbers_in(s, "zero_points", zero_points, bits, rows, blocks);
    else
        weight->zero_points = tn_reshape(s, zero_points, TN_DIMS(rows, blocks));
}

static bool is_pending(tn_tensor *t) {
    return t != TN_NONE && tn_dtype_of(t) == TN_U8 && tn_is_symbolic(t);
}

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };

/* g_idx names a block for each column, which then has a scale and a zero point of its own. */
static void spread_groups(tn_scope *s, tn_quantized_weight *weight, tn_tensor *groups,
                          int64_t padding) {
    groups = tn_pad(s, groups, TN_DIMS(0, padding), "constant", 0);
    weight->block_size = 1;
    weight->scales = tn_index_select(s, weight->scales, 1, groups);
    if (tn_ndim(weight->zero_points) > 0)
        weight->zero_points =
            tn_index_select(s, cast_to(s, weight->zero_points, TN_F32), 1, groups);
}

static void matmul_n_bits(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    block_layout layout;
    if (!onnx_require(n, "K") || !onnx_require(n, "N") || !read_layout(n, 0, &layout)) return;
    int64_t columns = onnx_int(n, "K", 0), rows = onnx_int(n, "N", 0),
            level = onnx_int(n, "accuracy_level", 0);
    if (columns < 0 || columns > INT32_MAX || rows < 0 || rows > INT32_MAX || level < 0 ||
        level > 4)
        tn_fail(s, TN_ERROR_FORMAT, "K, N or accuracy_level is out of range");
    if (onnx_int(n, "weight_prepacked", 0))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "its weight is prepacked for another runtime");
    if (onnx_failed(n)) return;
    if (is_pending(in[B]) || is_pending(in[ZERO_POINTS])) {
        onnx_defer(n, tn_ndim(in[A]));
        return;
    }
    tn_tensor *x = widened(s, in[A]);
    if (tn_numel(in[B]) == 0) {
        tn_tensor *none = tn_zeros(s, tn_dtype_of(x), TN_DIMS(rows, 0));
        onnx_give(n, tn_linear(s, tn_slice(s, x, -1, 0, 0, 1), none, widened(s, in[BIAS])));
        return;
    }
    int64_t padding = -columns & (layout.block_size - 1);
    tn_quantized_weight weight = {
        sizeof weight, .block_size = layout.block_size,
        .codes = numbers_in(s, "B", in[B], layout.bits, rows, columns + padding)};
    add_scales(s, &weight, layout.bits, in[SCALES], in[ZERO_POINTS]);
    if (onnx_given(n, GROUPS)) spread_groups(s, &weight, in[GROUPS], padding);
    if (padding) x = tn_pad(s, x, TN_DIMS(0, padding), "constant", 0);
    /* A level is the least precision that will do, and only int8 saves any time. */
    onnx_give(n,
              tn_quantized_linear(s, x, &weight, in[BIAS], level == 4 ? TN_I8 : TN_DTYPE_DEFAULT));
}

enum { DATA, INDICES };

/* Any other axes than a matrix's rows and columns: the table is dequantised whole. */
static tn_tensor *gather_anywhere(const onnx_node *n, const tn_quantized_weight *weight,
                                  tn_dims shape, int axis, int quantized, tn_tensor *indices) {
    tn_scope *s = n->s;
    tn_tensor *table;
    if (tn_dtype_of(n->inputs[DATA]) == TN_U8) {
        tn_tensor *rows = count_to(s, tn_int(s, tn_size(weight->codes, 0)));
        table = tn_reshape(s, tn_quantized_embedding(s, rows, weight), shape);
    } else {
        table = tn_apply(
            s, "dequantize", INPUTS(n->inputs[DATA], n->inputs[SCALES], n->inputs[ZERO_POINTS]),
            ATTRS(tn_attr_int("dim", quantized), tn_attr_int("block_size", weight->block_size)));
    }
    return tn_apply(s, "index_select", INPUTS(table, indices), ATTRS(tn_attr_int("dim", axis)));
}

static void gather_block_quantized(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    block_layout layout;
    if (!read_layout(n, 128, &layout)) return;
    tn_dims shape = tn_shape(in[DATA]);
    if (!knows_shape(in[DATA]) || is_pending(in[DATA]) || is_pending(in[ZERO_POINTS])) {
        bool has_rank = knows_rank(in[DATA]) && knows_rank(in[INDICES]);
        tn_dims result =
            unknown_shape(has_rank ? shape.rank + tn_ndim(in[INDICES]) - 1 : TN_UNKNOWN);
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(in[SCALES]), result}, 1);
        return;
    }
    int axis = tn_wrap_dim(s, onnx_int(n, "gather_axis", 0), shape.rank), last = shape.rank - 1;
    int quantized = tn_wrap_dim(s, onnx_int(n, "quantize_axis", 1), shape.rank);
    bool is_bytes = tn_dtype_of(in[DATA]) == TN_U8;
    if (shape.rank < 1 || (is_bytes && (axis != 0 || quantized != last)))
        tn_fail(s, TN_ERROR_FORMAT,
                "u8 data is gathered along its first axis, and quantised along its last");
    if (onnx_failed(n)) return;
    tn_quantized_weight weight = {sizeof weight, in[DATA],        NULL,
                                  in[SCALES],    in[ZERO_POINTS], layout.block_size};
    if (is_bytes) {
        shape.size[last] *= 8 / layout.bits;
        int64_t rows = tn_dims_product((tn_dims[]){tn_dims_of(last, shape.size)});
        weight.codes = numbers_in(s, "data", in[DATA], layout.bits, rows, shape.size[last]);
        add_scales(s, &weight, layout.bits, in[SCALES], in[ZERO_POINTS]);
    }
    if (onnx_failed(n)) return;
    /* A negative index counts from the end, and one out of range gives zeros. */
    tn_tensor *size = tn_int(s, shape.size[axis]), *given = onnx_index_input(n, INDICES);
    tn_tensor *indices = tn_remainder(s, given, size);
    tn_tensor *exists = APPLY(s, "bitwise_and", tn_lt(s, given, size),
                              tn_ge(s, given, tn_int(s, -shape.size[axis])));
    tn_tensor *rows = shape.rank == 2 && axis == 0 && quantized == 1
                          ? tn_quantized_embedding(s, indices, &weight)
                          : gather_anywhere(n, &weight, shape, axis, quantized, indices);
    rows = tn_where(s, append_dims(s, exists, last - axis), rows, tn_float(s, 0));
    n->outputs[0] = cast_to(s, rows, tn_dtype_of(in[SCALES]));
}

const onnx_translator onnx_blocks_translators[] = {
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized, 3, 4,
     "bits block_size gather_axis quantize_axis", NULL},
    {"com.microsoft.MatMulNBits", matmul_n_bits, 3, 6,
     "K N accuracy_level bits block_size weight_prepacked", NULL},
    {0},
};
