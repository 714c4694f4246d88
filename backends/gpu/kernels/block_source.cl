/* Reading a weight as tn_quantized_weight has it, one block of 32 columns for each work-item. With
 * LOOKS_UP it gives the values of some rows, and otherwise it writes the planes of all. */
#include "block_planes.cl"

typedef ARGUMENT const block_source_arguments *source;

/* Element `at` of any floats or integers, those of 2 and 4 bits included. */
FUNCTION float number_at(memory base, int dtype, int64_t at) {
    const int bits = dtype == TN_I2 || dtype == TN_U2   ? 2
                     : dtype == TN_I4 || dtype == TN_U4 ? 4
                                                        : 0;
    if (bits) {
        const int code = base[at * bits >> 3] >> (at * bits & 7) & ((1 << bits) - 1);
        const int sign = dtype == TN_I2 || dtype == TN_I4 ? 1 << (bits - 1) : 0;
        return (float)((code ^ sign) - sign);
    }
    base += at * dtype_bytes(dtype);
    return dtype == TN_F32 || dtype == TN_F16 || dtype == TN_BF16
               ? load_float(base, dtype, 0)
               : (float)load_integer(base, dtype, 0);
}

FUNCTION uint32_t field_at(memory bytes, int offset, int bits, int run, int index) {
    const int bit = (index >> run) * bits;
    return bytes[offset + (bit >> 3 << run) + (index & ((1 << run) - 1))] >> (bit & 7) &
           ((1u << bits) - 1);
}

FUNCTION uint32_t half_at(memory bytes, int at) { return bytes[at] | (uint32_t)bytes[at + 1] << 8; }

/* The two bytes of part `part` of a superblock, from its scales at `groups`. */
FUNCTION uint32_t group_scales(memory groups, int kind, int part) {
    if (kind == GROUPS_Q4 && part < 4) return (groups[part] & 63u) | (groups[part + 4] & 63u) << 8;
    if (kind == GROUPS_Q4)
        return (groups[part + 4] & 15u) | groups[part - 4] >> 6 << 4 |
               (uint32_t)(groups[part + 4] >> 4 | groups[part] >> 6 << 4) << 8;
    if (kind != GROUPS_Q3) return half_at(groups, 2 * part);
    uint32_t both = 0;
    for (int h = 0; h < 2; h++) {
        const int i = 2 * part + h;
        both |= ((field_at(groups, 0, 4, 3, i) | field_at(groups, 8, 2, 2, i) << 4) - 32 & 0xff)
                << 8 * h;
    }
    return both;
}

/* The codes of four columns, from `first` on: of one of GGUF's blocks, and of a row of integers. */
FUNCTION uint32_t gguf_codes(source s, memory bytes, int first) {
    uint32_t codes = 0;
    for (int i = 0; i < 4; i++) {
        uint32_t code = field_at(bytes, s->low.offset, s->low.bits, s->low.run, first + i);
        if (s->high.bits)
            code |= field_at(bytes, s->high.offset, s->high.bits, s->high.run, first + i)
                    << s->low.bits;
        codes |= code << 8 * i;
    }
    return codes;
}

FUNCTION uint32_t integer_codes(source s, memory weight, int64_t row, int64_t first) {
    uint32_t codes = 0;
    NO_UNROLL for (int i = 0; i < 4 && first + i < s->columns; i++) {
        const int code = (int)number_at(weight, s->code_dtype, row * s->columns + first + i);
        codes |= (uint32_t)((code + s->code_shift) & 0xff) << 8 * i;
    }
    return codes;
}

FUNCTION void gguf_block(source s, memory weight, int64_t at, uint32_t *codes, packed_block *to) {
    const int part = s->groups ? (int)(at & 7) : 0;
    memory bytes = weight + (s->groups ? at >> 3 : at) * s->block_bytes;
    EACH_WORD codes[j] = gguf_codes(s, bytes, part * BLOCK_COLUMNS + 4 * j);
    to->supers =
        half_at(bytes, s->scale_at) | (s->minimum_at ? half_at(bytes, s->minimum_at) << 16 : 0);
    to->scales[0] = s->groups ? group_scales(bytes + s->groups_at, s->groups, part) : to->supers;
    /* 2^(e - 128), which is subnormal for the first two. */
    if (SCALES_OF(s->planes.layout) == SCALES_BF16)
        to->scales[0] = bytes[0] < 2 ? 0x20u << bytes[0] : (bytes[0] - 1u) << 7;
}

FUNCTION void integer_block(source s, memory weight, memory scales, memory zeros, int64_t row,
                            int64_t first, uint32_t *codes, packed_block *to) {
    EACH_WORD codes[j] = integer_codes(s, weight, row, first + 4 * j);
    UNROLL for (int h = 0; h < 2; h++) {
        const int own = (int)(first + 16 * h) / s->block_size;
        const int64_t at = row * s->scale_count + min_int(own, s->scale_count - 1);
        const float zero =
            s->zero_dtype ? number_at(zeros, s->zero_dtype, s->has_one_zero ? 0 : at) : 0;
        to->scales[2 * h] = FLOAT_BITS(number_at(scales, s->scale_dtype, at));
        to->scales[2 * h + 1] = FLOAT_BITS(zero + (float)s->code_shift);
    }
    if (SCALES_OF(s->planes.layout) == SCALES_F16)
        to->scales[0] = f16_from_float(BITS_FLOAT(to->scales[0]));
}

FUNCTION void put_field(uint32_t *words, int bits, const uint32_t *codes, int shift) {
    EACH_WORD {
        words[j % bits] = (j < bits ? 0 : words[j % bits]) | (codes[j] >> shift & field_mask(bits))
                                                                 << j / bits * bits;
    }
}

FUNCTION void pack_codes(const uint32_t *codes, int layout, packed_block *to) {
    EACH_WORD to->low[j] = codes[j];
    to->high[0] = to->high[1] = 0;
    if (LOW_BITS(layout) == 2) put_field(to->low, 2, codes, 0);
    if (LOW_BITS(layout) == 4) put_field(to->low, 4, codes, 0);
    if (HIGH_BITS(layout) == 1) put_field(to->high, 1, codes, LOW_BITS(layout));
    if (HIGH_BITS(layout) == 2) put_field(to->high, 2, codes, 4);
}

FUNCTION void write_block(memory base, planes_of p, int64_t at, const packed_block *from) {
    const int layout = p->layout, scale_bytes = SCALE_BYTES(SCALES_OF(layout));
    if (LOW_BITS(layout) == 2)
        store_words(base + p->low + at * 8, 8, from->low);
    else
        store_words(base + p->low + at * 16, 16, from->low);
    if (LOW_BITS(layout) == 8) store_words(low_plane(base, p, 1) + at * 16, 16, from->low + 4);
    if (HIGH_BITS(layout) == 1) store_words(base + p->high + at * 4, 4, from->high);
    if (HIGH_BITS(layout) == 2) store_words(base + p->high + at * 8, 8, from->high);
    if (scale_bytes == 2) store_words(base + p->scales + at * 2, 2, from->scales);
    if (scale_bytes == 4) store_words(base + p->scales + at * 4, 4, from->scales);
    if (scale_bytes == 8) store_words(base + p->scales + at * 8, 8, from->scales);
    if (scale_bytes == 16) store_words(base + p->scales + at * 16, 16, from->scales);
    if (SCALES_OF(layout) >= SCALES_SUPER_MINIMUM && (at & 7) == 0)
        AS(uint32_t, base + p->supers)[at >> 3] = from->supers;
}

/* Floats keep their bits, and are moved as halves of 16. */
FUNCTION void write_floats(memory base, source s, memory weight, int64_t row, int64_t first,
                           int64_t at) {
    const int halves = LOW_BITS(s->planes.layout) / 16;
    GLOBAL uint16_t *from = AS(uint16_t, weight) + (row * s->columns + first) * halves;
    for (int plane = 0; plane < 4 * halves; plane++) {
        uint32_t words[4] = {0, 0, 0, 0};
        UNROLL for (int i = 0; i < 8; i++) {
            if (first * halves + 8 * plane + i < s->columns * halves)
                words[i / 2] |= (uint32_t)from[8 * plane + i] << i % 2 * 16;
        }
        store_words(low_plane(base, &s->planes, plane) + at * 16, 16, words);
    }
}

KERNEL(block_source, block_source_arguments) {
    const int64_t n = GROUP_ID * GROUP_SIZE + LOCAL_ID, line = n / a.planes.blocks;
    const int64_t first = (n - line * a.planes.blocks) * BLOCK_COLUMNS;
    if (line >= a.count) return;
    const int layout = a.planes.layout;
#if LOOKS_UP
    const int64_t row = AS(int64_t, BUFFER(4))[line];
    const bool is_valid = row >= 0 && row < a.planes.rows;
    GLOBAL float *to = AS(float, BUFFER(0)) + line * a.columns + first;
    if (!is_valid) report_fault(BUFFER(7), FAULT_INDEX, row, a.planes.rows);
    if (!is_valid || SCALES_OF(layout) == SCALES_NONE) {
        for (int i = 0; i < BLOCK_COLUMNS && first + i < a.columns; i++)
            to[i] = is_valid ? number_at(BUFFER(1), a.code_dtype, row * a.columns + first + i) : 0;
        return;
    }
#else
    const int64_t row = line;
    if (SCALES_OF(layout) == SCALES_NONE) {
        write_floats(BUFFER(0), &a, BUFFER(1), row, first, n);
        return;
    }
#endif
    uint32_t codes[8];
    packed_block packed = {{0}};
    if (a.block_bytes)
        gguf_block(&a, BUFFER(1), row * a.planes.blocks + first / BLOCK_COLUMNS, codes, &packed);
    else
        integer_block(&a, BUFFER(1), BUFFER(2), BUFFER(3), row, first, codes, &packed);
    pack_codes(codes, layout, &packed);
#if LOOKS_UP
    block b;
    decode_block(&packed, &a.planes, layout, &b);
    EACH_WORD {
        float values[4];
        block_values(&b, layout, j, values);
        UNROLL for (int i = 0; i < 4; i++) {
            if (first + 4 * j + i < a.columns) to[4 * j + i] = values[i];
        }
    }
#else
    write_block(BUFFER(0), &a.planes, n, &packed);
#endif
}
