/* Reading and decoding the blocks of a repacked matrix. Each function takes the layout, and its
 * branches fold where that is a constant. */
#include "block_arguments.h"
#include "packs.cl"
#include "rolled_on_cpu.cl"
#include "warp.cl"

typedef ARGUMENT const block_planes *planes_of;

typedef struct packed_block {
    uint32_t low[8], high[2], scales[4], supers;
} packed_block;

/* The scales are those of each half. */
typedef struct block {
    uint32_t codes[8];
    float scale[2], zero[2], minimum[2];
} block;

FUNCTION bool has_halves(int layout) {
    return SCALES_OF(layout) == SCALES_F32_HALVES || SCALES_OF(layout) >= SCALES_SUPER_HALVES;
}

FUNCTION bool has_minimum(int layout) {
    return SCALES_OF(layout) == SCALES_F16_MINIMUM || SCALES_OF(layout) == SCALES_SUPER_MINIMUM ||
           SCALES_OF(layout) == SCALES_SUPER_BOTH;
}

/* Weights are read once, so they should not push the input out of the caches. */
FUNCTION void stream_words(memory address, uint32_t *to) {
#if HAS_WARPS
    uint4 four = __ldcs(AS(const uint4, address));
    to[0] = four.x;
    to[1] = four.y;
    to[2] = four.z;
    to[3] = four.w;
#else
    load_words(address, 16, to);
#endif
}

/* Where block `at` of all rows has its `bytes` in a plane. A field may have more planes after that.
 */
FUNCTION memory place_in(memory plane, uint32_t at, int bytes) {
    return plane + (uint64_t)at * bytes;
}

FUNCTION memory low_plane(memory base, planes_of p, int number) {
    return base + p->low + (uint64_t)(p->rows * p->blocks) * 16 * number;
}

FUNCTION void read_block(memory base, planes_of p, int layout, uint32_t at, packed_block *to) {
    const int scale_bytes = SCALE_BYTES(SCALES_OF(layout));
    memory high = base + p->high, scales = base + p->scales;
    if (LOW_BITS(layout) == 2)
        load_words(place_in(low_plane(base, p, 0), at, 8), 8, to->low);
    else
        stream_words(place_in(low_plane(base, p, 0), at, 16), to->low);
    if (LOW_BITS(layout) == 8) stream_words(place_in(low_plane(base, p, 1), at, 16), to->low + 4);
    if (HIGH_BITS(layout) == 1) load_words(place_in(high, at, 4), 4, to->high);
    if (HIGH_BITS(layout) == 2) load_words(place_in(high, at, 8), 8, to->high);
    if (scale_bytes == 2) load_words(place_in(scales, at, 2), 2, to->scales);
    if (scale_bytes == 4) load_words(place_in(scales, at, 4), 4, to->scales);
    if (scale_bytes == 8) load_words(place_in(scales, at, 8), 8, to->scales);
    if (scale_bytes == 16) load_words(place_in(scales, at, 16), 16, to->scales);
    if (SCALES_OF(layout) >= SCALES_SUPER_MINIMUM)
        to->supers = AS(uint32_t, base + p->supers)[at / 8];
}

FUNCTION uint32_t field_mask(int bits) { return ((1u << bits) - 1) * 0x01010101u; }

FUNCTION uint32_t field_of(const uint32_t *words, int bits, int j) {
    return words[j % bits] >> j / bits * bits & field_mask(bits);
}

/* Replaces each byte, which is below 16, by that byte of a table. */
FUNCTION uint32_t look_up(uint32_t codes, uint64_t first, uint64_t second) {
#if HAS_WARPS
    uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
    uint32_t low = __byte_perm((uint32_t)first, (uint32_t)(first >> 32), nibbles & 0x7777);
    uint32_t high = __byte_perm((uint32_t)second, (uint32_t)(second >> 32), nibbles & 0x7777);
    return __byte_perm(low, high, 0x3210 | (nibbles & 0x8888) >> 1);
#else
    uint32_t levels = 0;
    UNROLL for (int i = 0; i < 32; i += 8) {
        levels |= (uint32_t)((codes >> i & 8 ? second : first) >> (codes >> i & 7) * 8 & 0xff) << i;
    }
    return levels;
#endif
}

#define EACH_WORD UNROLL for (int j = 0; j < 8; j++)

FUNCTION void decode_codes(const packed_block *from, int layout, uint32_t *codes) {
    const bool is_fp4 = LEVELS_OF(layout) == LEVELS_FP4;
    if (LOW_BITS(layout) == 2)
        EACH_WORD codes[j] = field_of(from->low, 2, j);
    else if (LOW_BITS(layout) == 4)
        EACH_WORD codes[j] = field_of(from->low, 4, j);
    else
        EACH_WORD codes[j] = from->low[j];
    if (HIGH_BITS(layout) == 1)
        EACH_WORD codes[j] |= field_of(from->high, 1, j) << LOW_BITS(layout);
    if (HIGH_BITS(layout) == 2) EACH_WORD codes[j] |= field_of(from->high, 2, j) << 4;
    if (LEVELS_OF(layout) != LEVELS_PLAIN)
        EACH_WORD codes[j] = look_up(codes[j], is_fp4 ? 0x0c08060403020100UL : 0xf6eaddcfbfad9881UL,
                                     is_fp4 ? 0xf4f8fafcfdfeff00UL : 0x7159453526190d01UL);
}

FUNCTION void decode_block(const packed_block *from, planes_of p, int layout, block *to) {
    const int kind = SCALES_OF(layout);
    const uint32_t word = from->scales[0];
    decode_codes(from, layout, to->codes);
    UNROLL for (int h = 0; h < 2; h++) {
        const bool is_second = h == 1 && has_halves(layout);
        float scale = BITS_FLOAT(is_second && kind == SCALES_F32_HALVES ? from->scales[2] : word);
        float zero = BITS_FLOAT((uint32_t)p->zero_bits), minimum = 0;
        if (kind == SCALES_F16 || kind == SCALES_F16_MINIMUM) scale = f16_to_float(word & 0xffff);
        if (kind == SCALES_F16_MINIMUM) minimum = f16_to_float(word >> 16);
        if (kind == SCALES_BF16) scale = BITS_FLOAT(word << 16);
        if (kind == SCALES_F32_ZERO || kind == SCALES_F32_HALVES)
            zero = BITS_FLOAT(is_second ? from->scales[3] : from->scales[1]);
        if (kind >= SCALES_SUPER_MINIMUM) {
            const int own = (int)(word >> (is_second ? 8 : 0) & 0xff);
            scale = f16_to_float(from->supers & 0xffff) *
                    (float)(kind == SCALES_SUPER_BOTH ? own & 15 : (int8_t)own);
            if (kind != SCALES_SUPER_HALVES)
                minimum = -f16_to_float(from->supers >> 16) *
                          (float)(kind == SCALES_SUPER_BOTH ? own >> 4 : (int)(word >> 8 & 0xff));
        }
        to->scale[h] = scale;
        to->zero[h] = zero;
        to->minimum[h] = minimum;
    }
}

/* Columns 4 j to 4 j + 3. */
FUNCTION void block_values(const block *b, int layout, int j, float *to) {
    UNROLL for (int i = 0; i < 4; i++) {
        to[i] = b->scale[j / 4] * ((float)(int8_t)(b->codes[j] >> 8 * i) - b->zero[j / 4]);
        if (has_minimum(layout)) to[i] += b->minimum[j / 4];
    }
}

FUNCTION int float_dtype(int layout) {
    return LOW_BITS(layout) == 32 ? TN_F32 : LEVELS_OF(layout) == LEVELS_BF16 ? TN_BF16 : TN_F16;
}
