/* GGUF's formats of blocks, decoded by ordinary calls for backends that have no kernel. */
#include "lib/ops/quantization/block_format.h"

#include <string.h>

static const block_format formats[] = {
    {"q4_0", 18, 32, .low = {2, 4, 16}, .zero = 8},
    {"q4_1", 20, 32, .low = {4, 4, 16}, .minimum_at = 2},
    {"q5_0", 22, 32, .low = {6, 4, 16}, .high = {2, 1, 1}, .zero = 16},
    {"q5_1", 24, 32, .low = {8, 4, 16}, .high = {4, 1, 1}, .minimum_at = 2},
    {"q8_0", 34, 32, .low = {2, 8, 1}},
    {"iq4_nl", 18, 32, .low = {2, 4, 16}},
    {"mxfp4", 17, 32, .low = {1, 4, 16}},
    {"q2_k", 84, 256, .low = {16, 2, 32}, .scale_at = 80, .minimum_at = 82, .groups = GROUPS_Q2},
    {"q3_k", 110, 256, .low = {32, 2, 32}, .high = {0, 1, 32}, .zero = 4, .scale_at = 108,
     .groups = GROUPS_Q3, .groups_at = 96},
    {"q4_k", 144, 256, .low = {16, 4, 32}, .minimum_at = 2, .groups = GROUPS_Q4, .groups_at = 4},
    {"q5_k", 176, 256, .low = {48, 4, 32}, .high = {16, 1, 32}, .minimum_at = 2,
     .groups = GROUPS_Q4, .groups_at = 4},
    {"q6_k", 210, 256, .low = {0, 4, 64}, .high = {128, 2, 32}, .zero = 32, .scale_at = 208,
     .groups = GROUPS_Q6, .groups_at = 192},
};

const block_format *block_format_find(const char *name) {
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(name, formats[i].name) == 0) return &formats[i];
    return NULL;
}

/* Below, `blocks` is u8 [blocks, bytes], and numbers are i32 [blocks, count]. */

static tn_tensor *with_int(tn_scope *s, const char *op, tn_tensor *x, int number) {
    return compose_binary(s, op, x, tn_int(s, number));
}

static tn_tensor *read_field(tn_scope *s, tn_tensor *blocks, bit_field field, int count) {
    int bytes = count * field.bits / 8;
    tn_tensor *runs =
        tn_reshape(s, tn_to(s, tn_narrow(s, blocks, 1, field.offset, bytes), TN_I32, NULL),
                   TN_DIMS(-1, 1, field.run));
    tn_tensor *shifts = tn_to(s, compose_counting(s, 0, field.bits, 8 / field.bits), TN_I32, NULL);
    tn_tensor *shifted = compose_binary(s, "bitwise_right_shift", runs, tn_unsqueeze(s, shifts, 1));
    return tn_reshape(s, with_int(s, "bitwise_and", shifted, (1 << field.bits) - 1),
                      TN_DIMS(-1, count));
}

static tn_tensor *read_bytes(tn_scope *s, tn_tensor *blocks, int offset, int count) {
    return read_field(s, blocks, (bit_field){(uint8_t)offset, 8, 1}, count);
}

static tn_tensor *join_bits(tn_scope *s, tn_tensor *low, int low_bits, tn_tensor *high) {
    return tn_add(s, low, with_int(s, "mul", high, 1 << low_bits));
}

static tn_tensor *as_signed(tn_scope *s, tn_tensor *bytes) {
    return with_int(s, "sub", with_int(s, "bitwise_xor", bytes, 128), 128);
}

static tn_tensor *look_up(tn_scope *s, tn_tensor *table, tn_tensor *indices) {
    return compose_index_select(s, tn_to(s, table, TN_F32, NULL), 0, indices);
}

/* No operator reinterprets bits, so a float is looked up among all of its dtype. */
static tn_tensor *read_half(tn_scope *s, tn_tensor *blocks, int offset) {
    enum { COUNT = 1 << 16 };
    uint16_t *all = tn_scope_alloc(s, COUNT, sizeof *all);
    for (int i = 0; all && i < COUNT; i++) all[i] = (uint16_t)i;
    return look_up(
        s, tn_from_data(s, all, TN_F16, TN_DIMS(COUNT)),
        join_bits(s, read_bytes(s, blocks, offset, 1), 8, read_bytes(s, blocks, offset + 1, 1)));
}

static tn_tensor *read_exponent(tn_scope *s, tn_tensor *blocks) {
    float powers[256] = {0x1p-128f};
    for (int i = 1; i < 256; i++) powers[i] = 2 * powers[i - 1];
    return look_up(s, tn_from_data(s, powers, TN_F32, TN_DIMS(256)), read_bytes(s, blocks, 0, 1));
}

/* Eight numbers of six bits: four in the bytes at `at`, and four from `nibbles` and those bytes'
 * top bits. */
static tn_tensor *read_sixes(tn_scope *s, tn_tensor *blocks, int at, tn_tensor *nibbles) {
    tn_tensor *bytes = read_bytes(s, blocks, at, 4);
    tn_tensor *later = join_bits(s, nibbles, 4, with_int(s, "bitwise_right_shift", bytes, 6));
    return tn_cat(s, INPUTS(with_int(s, "bitwise_and", bytes, 63), later), 1);
}

/* Multiplies the block's scale and minimum by those of its groups. */
static void apply_groups(tn_scope *s, const block_format *format, tn_tensor *blocks,
                         tn_tensor **scale, tn_tensor **minimum) {
    uint8_t at = format->groups_at;
    tn_tensor *scales, *minima = NULL;
    if (format->groups == GROUPS_Q2) {
        tn_tensor *both = read_field(s, blocks, (bit_field){at, 4, 16}, 32);
        scales = tn_narrow(s, both, 1, 0, 16);
        minima = tn_narrow(s, both, 1, 16, 16);
    } else if (format->groups == GROUPS_Q3) {
        scales = join_bits(s, read_field(s, blocks, (bit_field){at, 4, 8}, 16), 4,
                           read_field(s, blocks, (bit_field){at + 8, 2, 4}, 16));
        scales = with_int(s, "sub", scales, 32);
    } else if (format->groups == GROUPS_Q4) {
        tn_tensor *nibbles = read_field(s, blocks, (bit_field){at + 8, 4, 4}, 8);
        scales = read_sixes(s, blocks, at, tn_narrow(s, nibbles, 1, 0, 4));
        minima = read_sixes(s, blocks, at + 4, tn_narrow(s, nibbles, 1, 4, 4));
    } else {
        scales = as_signed(s, read_bytes(s, blocks, at, 16));
    }
    *scale = tn_mul(s, *scale, scales);
    if (minima) *minimum = tn_neg(s, tn_mul(s, *minimum, minima));
}

static tn_tensor *read_codes(tn_scope *s, const block_format *format, tn_tensor *blocks) {
    static const int8_t levels[][16] = {
        {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
        {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
    tn_tensor *codes = read_field(s, blocks, format->low, format->elements);
    bool is_fp4 = strcmp(format->name, "mxfp4") == 0;
    if (is_fp4 || strcmp(format->name, "iq4_nl") == 0)
        return look_up(s, tn_from_data(s, levels[is_fp4], TN_I8, TN_DIMS(16)), codes);
    if (format->low.bits == 8) return as_signed(s, codes);
    if (format->high.bits)
        codes = join_bits(s, codes, format->low.bits,
                          read_field(s, blocks, format->high, format->elements));
    return with_int(s, "sub", codes, format->zero);
}

tn_tensor *block_format_decode(tn_scope *s, const block_format *format, tn_tensor *rows) {
    if (!rows) return NULL;
    int64_t count = tn_numel(rows) / format->bytes;
    tn_dims shape = TN_DIMS(tn_size(rows, 0), tn_size(rows, 1) / format->bytes * format->elements);
    if (count == 0) return tn_zeros(s, TN_F32, shape);
    tn_tensor *blocks = tn_reshape(s, rows, TN_DIMS(count, format->bytes));
    tn_tensor *scale = strcmp(format->name, "mxfp4") == 0 ? read_exponent(s, blocks)
                                                          : read_half(s, blocks, format->scale_at);
    tn_tensor *minimum = format->minimum_at ? read_half(s, blocks, format->minimum_at) : NULL;
    if (format->groups != NO_GROUPS) apply_groups(s, format, blocks, &scale, &minimum);
    if (!scale) return NULL;
    /* [blocks, groups, elements of a group] */
    tn_tensor *values =
        tn_reshape(s, read_codes(s, format, blocks), TN_DIMS(count, tn_size(scale, 1), -1));
    values = tn_mul(s, values, tn_unsqueeze(s, scale, 2));
    if (minimum) values = tn_add(s, values, tn_unsqueeze(s, minimum, 2));
    return tn_reshape(s, values, shape);
}
