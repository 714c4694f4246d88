/* DequantizePacked; and Pack and Unpack, which work on the host: once for a constant, and otherwise
 * in each run. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/node.h"

/* A group of codes is one number in base `radix`, stored in `width` bits, low bits first. */
typedef struct grouping {
    uint64_t radix;
    int64_t size;
    int width;
} grouping;

static bool read_grouping(const onnx_node *n, grouping *g) {
    int64_t bits = onnx_int(n, "bits", 0), radix = onnx_int(n, "radix", 0), values = 1;
    int64_t size = onnx_int(n, "group_size", 0);
    if (bits >= 1 && bits <= 8 && !onnx_has(n, "radix") && !onnx_has(n, "group_size")) {
        *g = (grouping){1U << bits, 1, (int)bits};
        return !onnx_failed(n);
    }
    bool fits = !onnx_has(n, "bits") && radix >= 2 && radix <= 256 && size >= 1;
    for (int64_t i = 0; fits && i < size; i++)
        fits = !__builtin_mul_overflow(values, radix, &values);
    if (!fits) {
        tn_fail(n->s, TN_ERROR_FORMAT,
                "it takes bits from 1 to 8, or else a radix from 2 to 256 and a group_size whose "
                "power of it is below 2^63");
        return false;
    }
    *g = (grouping){(uint64_t)radix, size, 64 - __builtin_clzll((uint64_t)values - 1)};
    return !onnx_failed(n);
}

/* The words that a row of so many codes takes. */
static int64_t word_count(const grouping *g, int64_t codes, tn_dtype word) {
    int64_t groups = codes / g->size + (codes % g->size != 0), bits = tn_dtype_bits(word);
    return groups / bits * g->width + (groups % bits * g->width + bits - 1) / bits;
}

/* The codes along the axis and their words, each `stride` elements from the next. */
typedef struct row {
    uint8_t *codes, *words;
    int64_t count, stride;
    int word_bytes;
} row;

/* Words are little-endian, so their bits run through their bytes in order. */
static uint8_t *byte_with(const row *r, int64_t bit) {
    int64_t byte = bit / 8;
    return r->words + byte / r->word_bytes * r->stride * r->word_bytes + byte % r->word_bytes;
}

/* The words start as zeros. */
static void pack_row(const grouping *g, const row *r) {
    for (int64_t first = 0, at = 0; first < r->count; first += g->size) {
        uint64_t number = 0;
        for (int64_t i = first + g->size - 1; i >= first; i--)
            number = number * g->radix + (i < r->count ? r->codes[i * r->stride] : 0);
        for (int bit = 0; bit < g->width; bit++, at++)
            *byte_with(r, at) |= (uint8_t)((number >> bit & 1) << at % 8);
    }
}

static void unpack_row(const grouping *g, const row *r) {
    for (int64_t first = 0, at = 0; first < r->count; first += g->size) {
        uint64_t number = 0;
        for (int bit = 0; bit < g->width; bit++, at++)
            number |= (uint64_t)(*byte_with(r, at) >> at % 8 & 1) << bit;
        for (int64_t i = first; i < first + g->size && i < r->count; i++, number /= g->radix)
            r->codes[i * r->stride] = (uint8_t)(number % g->radix);
    }
}

/* Between rows of so many `codes` and of words. `codes` may be TN_UNKNOWN. */
static void convert_rows(onnx_node *n, const grouping *g, int64_t codes, tn_dtype word,
                         bool packs) {
    tn_scope *s = n->s;
    tn_tensor *known = tn_known_value(s, n->inputs[0]);
    tn_promise result = {packs ? word : TN_U8, tn_shape(n->inputs[0])};
    int rank = result.shape.rank, axis = rank < 0 ? 0 : tn_wrap_dim(s, onnx_axis(n, -1), rank);
    if (rank == 0) tn_fail(s, TN_ERROR_SHAPE, "the input has no axis");
    if (codes > INT64_MAX / 64) tn_fail(s, TN_ERROR_SHAPE, "the axis is too long");
    if (onnx_failed(n)) return;
    int64_t words = codes == TN_UNKNOWN ? TN_UNKNOWN : word_count(g, codes, word);
    int64_t given = rank < 0 ? TN_UNKNOWN : result.shape.size[axis];
    if (!packs && words != TN_UNKNOWN && given != TN_UNKNOWN && given != words)
        tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " codes take %" PRId64 " words, not %" PRId64, codes,
                words, given);
    result.shape.size[axis] = packs ? words : codes;
    if (known == TN_NONE || codes == TN_UNKNOWN || onnx_failed(n)) {
        onnx_defer_as(n, &result, 1);
        return;
    }
    row r = {.count = codes, .stride = 1, .word_bytes = tn_dtype_bits(word) / 8};
    tn_tensor *x = tn_empty_host(s, tn_dtype_of(known), tn_shape(known));
    tn_tensor *y = tn_empty_host(s, result.dtype, result.shape);
    tn_tensor *code_tensor = packs ? x : y, *word_tensor = packs ? y : x;
    size_t code_count = (size_t)tn_numel(code_tensor);
    size_t word_bytes = (size_t)tn_numel(word_tensor) * (size_t)r.word_bytes;
    if (y && code_count) {
        memset(tn_data_ptr(word_tensor), 0, word_bytes);
        tn_to_host(s, known, tn_data_ptr(x), packs ? code_count : word_bytes, tn_dtype_of(x));
        for (int dim = axis + 1; dim < rank; dim++) r.stride *= result.shape.size[dim];
    }
    for (int64_t i = 0; !onnx_failed(n) && i * codes < (int64_t)code_count; i++) {
        int64_t outer = i / r.stride * r.stride, inner = i % r.stride;
        r.codes = (uint8_t *)tn_data_ptr(code_tensor) + outer * codes + inner;
        r.words = (uint8_t *)tn_data_ptr(word_tensor) + (outer * words + inner) * r.word_bytes;
        (packs ? pack_row : unpack_row)(g, &r);
    }
    n->outputs[0] = tn_to(s, y, result.dtype, tn_device_of(known));
}

static bool check_words(const onnx_node *n, tn_dtype dtype) {
    if (dtype != TN_U8 && dtype != TN_U32)
        tn_fail(n->s, TN_ERROR_DTYPE, "words are u8 or u32, not %s", tn_dtype_name(dtype));
    return !onnx_failed(n);
}

static void pack(onnx_node *n) {
    grouping g;
    tn_tensor *x = n->inputs[0];
    tn_dtype word = onnx_dtype(n, "output_type", TN_U8);
    if (tn_dtype_of(x) != TN_U8) tn_fail(n->s, TN_ERROR_DTYPE, "codes must be u8");
    if (read_grouping(n, &g) && check_words(n, word))
        convert_rows(n, &g, knows_rank(x) ? tn_size(x, onnx_axis(n, -1)) : TN_UNKNOWN, word, true);
}

static void unpack(onnx_node *n) {
    grouping g;
    tn_dtype word = tn_dtype_of(n->inputs[0]);
    int64_t codes = TN_UNKNOWN;
    if (onnx_known_int(n, 1, &codes) && codes < 0)
        tn_fail(n->s, TN_ERROR_SHAPE, "count is negative");
    if (read_grouping(n, &g) && check_words(n, word)) convert_rows(n, &g, codes, word, false);
}

/* GGUF's blocks, as the rows of a table that are all looked up. */
static void dequantize_packed(onnx_node *n) {
    static const char prefix[] = "gguf:";
    tn_scope *s = n->s;
    const char *format = onnx_string(n, "format", "");
    tn_dims shape = onnx_dims(n, "shape");
    tn_dtype dtype = onnx_precision(n, "output_dtype", TN_F32);
    int64_t count = tn_dims_product(&shape), bytes = tn_numel(n->inputs[0]);
    if (strncmp(format, prefix, strlen(prefix)) != 0)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the format '%s' is not supported", format);
    if (shape.rank == 0 || count < 0 || (count == 0 && bytes > 0))
        tn_fail(s, TN_ERROR_SHAPE, "shape is missing, or does not suit the input");
    if (onnx_failed(n) || count == 0) {
        n->outputs[0] = tn_empty(s, dtype, shape);
        return;
    }
    int64_t rows = count / shape.size[shape.rank - 1];
    tn_quantized_weight table = {sizeof table, tn_reshape(s, n->inputs[0], TN_DIMS(rows, -1)),
                                 .format = format + strlen(prefix)};
    tn_tensor *values = tn_quantized_embedding(s, count_to(s, tn_int(s, rows)), &table);
    n->outputs[0] = cast_to(s, tn_reshape(s, values, shape), dtype);
}

const onnx_translator onnx_packing_translators[] = {
    {"DequantizePacked", dequantize_packed, 1, 1, "format output_dtype shape", NULL},
    {"Pack", pack, 1, 1, "axis bits group_size output_type radix", NULL},
    {"Unpack", unpack, 2, 2, "axis bits group_size radix", NULL},
    {0},
};
