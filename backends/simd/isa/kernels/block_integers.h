/* The products of block_ukernel.h with integer weights. The level defines BLOCK_ROWS and DOT_LIFT
 * before it includes this, and the two functions that are declared here. */
#ifndef TENON_SIMD_ISA_KERNELS_BLOCK_INTEGERS_H
#define TENON_SIMD_ISA_KERNELS_BLOCK_INTEGERS_H

#include "backends/simd/isa/kernels/vector.h"

/* How four codes are multiplied by four signed bytes, and so what the codes may be. */
typedef enum dot_kind {
    DOT_INSTRUCTION, /* unsigned if DOT_LIFT is 128, else signed */
    DOT_SIGNED,
    DOT_POSITIVE, /* 0 to 127 */
    DOT_NARROW    /* 0 to 15; a group's products are summed in two i16, for vec_add_halves */
} dot_kind;

INLINE ivec vec_dot_bytes(dot_kind kind, ivec sums, uvec codes, ivec x);
INLINE uvec vec_look_up_bytes(const int8_t table[16], uvec indices);

enum { EACH_BYTE = 0x01010101 };

/* The address need not exist. */
INLINE void prefetch(const char *base, int64_t offset, bool streams) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const void *address = (const void *)((uintptr_t)base + (uintptr_t)offset);
    if (streams)
        __builtin_prefetch(address, 0, 0);
    else
        __builtin_prefetch(address, 0, 2);
}

INLINE void prefetch_bytes(const char *base, int64_t offset, int bytes, bool streams) {
    if (streams) {
        UNROLL for (int i = 0; i < bytes; i += 64) prefetch(base, offset + i, true);
    } else {
        UNROLL for (int i = 0; i < bytes; i += 64) prefetch(base, offset + i, false);
    }
}

INLINE ivec ivec_splat(int32_t value) { return (ivec){0} + value; }
INLINE ivec vec_add_halves(ivec x) {
    return (ivec)vec_dot_add(GEMM_I16, (vec)x, (vec)ivec_splat(0x10001), vec_zero());
}

INLINE vec vec_of_ints(ivec x) { return __builtin_convertvector(x, vec); }

INLINE uvec word_of(const char *block, int64_t word) {
    return (uvec)vec_load(block + word * VECTOR_BYTES);
}

INLINE uvec plane_bits(const char *block, code_plane plane, bool paired, unsigned tile, int word) {
    const unsigned bit = (tile >> paired) * plane.bits, run = (bit / 8 << paired) + (tile & paired);
    return word_of(block, plane.word + 8 * run + word) >> bit % 8 &
           EACH_BYTE * ((1U << plane.bits) - 1);
}

/* Vector j of the four in one half of a tile. */
INLINE uvec load_codes(code_layout layout, const block_form *form, const char *block, int tile,
                       int half, int j) {
    if (layout == CODES_BYTES) return word_of(block, 8 * tile + 4 * half + j);
    if (layout == CODES_PLANE || layout == CODES_TWO_PLANES) {
        const uvec low = plane_bits(block, form->low, form->paired, (unsigned)tile, 4 * half + j);
        if (layout == CODES_PLANE) return low;
        return low | plane_bits(block, form->high, false, (unsigned)tile, 4 * half + j)
                         << form->low.bits;
    }
    const uvec nibbles =
        word_of(block, (layout == CODES_FIVE_BITS ? 1 : 4 * tile) + j) >> 4 * half &
        15U * EACH_BYTE;
    if (layout == CODES_TABLE) return vec_look_up_bytes(form->table, nibbles);
    if (layout == CODES_NIBBLES) return nibbles;
    return nibbles | (word_of(block, 0) >> 4 * half << (4 - j) & 16U * EACH_BYTE);
}

/* Byte `index` of the words from `first` on, with the following ones above it. */
INLINE uvec byte_of(const char *block, int first, unsigned index) {
    return word_of(block, first + index / 4) >> 8 * (index % 4);
}

typedef struct group_scale {
    vec scale, offset;
} group_scale;

INLINE group_scale load_k_scale(code_layout layout, const block_form *form, const char *block,
                                unsigned tile, unsigned half) {
    const char *small = block + form->words * VECTOR_BYTES;
    const unsigned group = 2 * tile + half;
    const int at = form->scale_word;
    uvec scale, minimum;
    if (form->scales == SCALES_Q4_K) {
        scale = byte_of(block, at, tile % 4);
        minimum = byte_of(block, at + 1, tile % 4);
        if (tile >= 4) {
            const uvec nibbles = byte_of(block, at + 2, tile % 4);
            scale = (nibbles & 15) | (scale >> 2 & 48);
            minimum = (nibbles >> 4 & 15) | (minimum >> 2 & 48);
        }
        scale &= 63;
        minimum &= 63;
    } else if (layout == CODES_PLANE) {
        scale = byte_of(block, at, group) & 15;
        minimum = byte_of(block, at, group) >> 4 & 15;
    } else {
        if (form->scales == SCALES_Q6_K)
            scale = (uvec)((ivec)(byte_of(block, at, group) << 24) >> 24);
        else
            scale = (byte_of(block, at, group % 8) >> group / 8 * 4 & 15) +
                    ((byte_of(block, at + 2, group % 4) >> group / 4 * 2 & 3) << 4) - 32;
        return (group_scale){vec_load_f16(small) * vec_of_ints((ivec)scale), vec_zero()};
    }
    return (group_scale){vec_load_f16(small) * vec_of_ints((ivec)scale),
                         -vec_load_f16(small + 2 * LANES) * vec_of_ints((ivec)minimum)};
}

/* The layout of the codes rules out most layouts of the scales, which keeps the kernels small. */
INLINE group_scale load_scale(code_layout layout, const block_form *form, const char *block,
                              int tile, int half) {
    if (layout == CODES_PLANE || layout == CODES_TWO_PLANES)
        return load_k_scale(layout, form, block, (unsigned)tile, (unsigned)half);
    const char *small = block + form->words * VECTOR_BYTES;
    group_scale g = {vec_zero(), vec_zero()};
    if (layout == CODES_TABLE && form->scales == SCALES_EXPONENT) {
        const uvec e = (uvec)vec_widen_bytes((const uint8_t *)small);
        const uvec is_subnormal = (uvec)((ivec)e < 2);
        g.scale = (vec)(((e + 1) << 21 & is_subnormal) | ((e - 1) << 23 & ~is_subnormal));
    } else if ((layout == CODES_NIBBLES || layout == CODES_BYTES) && form->scales == SCALES_F32) {
        g.scale = (vec)word_of(block, form->scale_word + half);
        if (form->has_offset)
            g.offset =
                -g.scale * (vec)word_of(block, form->scale_word + 1 + form->has_halves + half);
    } else {
        g.scale = vec_load_f16(small);
        if (!codes_are_signed(layout) && form->has_offset)
            g.offset = vec_load_f16(small + 2 * LANES);
    }
    return g;
}

INLINE ivec input_word(const input_tile *x, int word) {
    int32_t value;
    memcpy(&value, x->codes + 4 * word, sizeof value);
    return ivec_splat(value);
}

/* A group's sum starts with what the weights' zero takes from it. */
INLINE ivec start_group(dot_kind kind, int32_t correction) {
    return ivec_splat(kind == DOT_NARROW ? 0 : correction);
}

INLINE vec end_group(dot_kind kind, vec total, ivec sums, const input_tile *x, int part, int zero,
                     group_scale g, bool has_offset) {
    if (kind == DOT_NARROW) sums = vec_add_halves(sums) - zero * x->sums[part];
    vec value;
    if (has_offset)
        value =
            vec_fma(vec_of_ints(sums), g.scale, g.offset * vec_of_ints(ivec_splat(x->sums[part])));
    else
        value = vec_of_ints(sums) * g.scale;
    return vec_fma(value, vec_splat(x->scale), total);
}

/* Bound by memory: it unpacks as it goes, and reads the panel as one stream. */
INLINE void block_gemv(dot_kind kind, code_layout layout, int rows, const integer_product *p) {
    const block_form form = *p->form;
    const input_tile *x = p->x;
    const char *block = p->weights;
    const bool streams = p->streams;
    const int lift = kind == DOT_INSTRUCTION && codes_are_signed(layout) ? DOT_LIFT : 0;
    const int zero = form.zero + lift;
    const bool has_halves = layout != CODES_TABLE && layout != CODES_FIVE_BITS && form.has_halves;
    const int64_t block_bytes = (4 * form.words + form.small_bytes) * LANES;
    const int64_t half_bytes = block_bytes / (2 * form.tiles);
    vec totals[LIMBS];
    ivec sums[LIMBS];
    UNROLL for (int r = 0; r < rows; r++) totals[r] = vec_zero(), sums[r] = ivec_splat(0);
    for (int64_t b = p->blocks; b > 0; b--, block += block_bytes) {
        const char *ahead = block;
        for (int tile = 0; tile < form.tiles; tile++, x += rows) {
            for (int half = 0; half < 2; half++, ahead += half_bytes) {
                const int part = has_halves ? half : 2;
                const int vectors = layout == CODES_BYTES ? 5 : layout == CODES_TWO_PLANES ? 4 : 3;
                prefetch_bytes(ahead, PREFETCH_DISTANCE, vectors * VECTOR_BYTES, streams);
                if (has_halves || half == 0) {
                    UNROLL for (int r = 0; r < rows; r++) sums[r] =
                        start_group(kind, -zero * x[r].sums[part]);
                }
                UNROLL for (int j = 0; j < 4; j++) {
                    const uvec codes = load_codes(layout, &form, block, tile, half, j) ^
                                       (unsigned)lift * EACH_BYTE;
                    UNROLL for (int r = 0; r < rows; r++) sums[r] =
                        vec_dot_bytes(kind, sums[r], codes, input_word(&x[r], 4 * half + j));
                }
                if (!has_halves && half == 0) continue;
                const group_scale g = load_scale(layout, &form, block, tile, has_halves ? half : 0);
                UNROLL for (int r = 0; r < rows; r++) totals[r] =
                    end_group(kind, totals[r], sums[r], &x[r], part, zero, g, form.has_offset);
            }
        }
    }
    UNROLL for (int r = 0; r < rows; r++) vec_store(p->sums + r * SUMS_STRIDE, totals[r]);
}

INLINE void expand_as(code_layout layout, vec *out, const char *block, int64_t blocks,
                      const block_form *given, int lift) {
    const block_form form = *given;
    const uint32_t flip = codes_are_signed(layout) ? (unsigned)lift * EACH_BYTE : 0;
    for (; blocks > 0; blocks--, block += (4 * form.words + form.small_bytes) * LANES) {
        for (int part = 0; part < 2 * form.tiles; part++) {
            const int tile = part / 2, half = part % 2;
            UNROLL for (int j = 0; j < 4; j++, out += 2) *out =
                (vec)(load_codes(layout, &form, block, tile, half, j) ^ flip);
            if (!form.has_halves && half == 0) continue;
            const group_scale g =
                load_scale(layout, &form, block, tile, form.has_halves ? half : 0);
            out[0] = g.scale;
            if (form.has_offset) out[2] = g.offset;
            out += form.has_offset ? 4 : 2;
        }
    }
}

static void expand(void *strip, const void *panel, int64_t blocks, const block_form *form,
                   int lift) {
    switch (form->codes) {
    case CODES_NIBBLES: expand_as(CODES_NIBBLES, strip, panel, blocks, form, lift); break;
    case CODES_TABLE: expand_as(CODES_TABLE, strip, panel, blocks, form, lift); break;
    case CODES_FIVE_BITS: expand_as(CODES_FIVE_BITS, strip, panel, blocks, form, lift); break;
    case CODES_BYTES: expand_as(CODES_BYTES, strip, panel, blocks, form, lift); break;
    case CODES_PLANE: expand_as(CODES_PLANE, strip, panel, blocks, form, lift); break;
    default: expand_as(CODES_TWO_PLANES, strip, panel, blocks, form, lift);
    }
}

/* Bound by arithmetic: BLOCK_ROWS by 2 vectors of sums in i32, and as many totals in f32. */
INLINE void block_gemm(dot_kind kind, const integer_product *p) {
    const block_form *form = p->form;
    const input_tile *x = p->x;
    const vec *w = p->weights;
    const int64_t lines = p->lines;
    int64_t fetched = p->first_byte;
    const int zero =
        form->zero + (kind == DOT_INSTRUCTION && codes_are_signed(form->codes) ? DOT_LIFT : 0);
    const bool has_halves = form->has_halves, has_offset = form->has_offset;
    const input_tile *end = x + p->blocks * form->tiles * BLOCK_ROWS;
    vec totals[BLOCK_ROWS][2];
    UNROLL for (int r = 0; r < BLOCK_ROWS; r++) totals[r][0] = totals[r][1] = vec_zero();
    for (int word = 0; x < end; x += word / 8 * BLOCK_ROWS, word %= 8) {
        const int part = has_halves ? word / 4 : 2;
        for (int64_t i = 0; i < lines; i++, fetched += 64) prefetch(p->next, fetched, false);
        ivec sums[BLOCK_ROWS][2];
        UNROLL for (int r = 0; r < BLOCK_ROWS; r++) sums[r][0] = sums[r][1] =
            start_group(kind, -zero * x[r].sums[part]);
        do {
            UNROLL for (int j = 0; j < 4; j++, w += 2) {
                UNROLL for (int r = 0; r < BLOCK_ROWS; r++) {
                    const ivec bytes = input_word(&x[r], word + j);
                    sums[r][0] = vec_dot_bytes(kind, sums[r][0], (uvec)w[0], bytes);
                    sums[r][1] = vec_dot_bytes(kind, sums[r][1], (uvec)w[1], bytes);
                }
            }
            word += 4;
        } while (!has_halves && word < 8);
        if (has_offset) {
            UNROLL for (int i = 0; i < 2 * BLOCK_ROWS; i++) totals[i / 2][i % 2] =
                end_group(kind, totals[i / 2][i % 2], sums[i / 2][i % 2], &x[i / 2], part, zero,
                          (group_scale){w[i % 2], w[2 + i % 2]}, true);
        } else {
            UNROLL for (int i = 0; i < 2 * BLOCK_ROWS; i++) totals[i / 2][i % 2] =
                end_group(kind, totals[i / 2][i % 2], sums[i / 2][i % 2], &x[i / 2], part, zero,
                          (group_scale){w[i % 2], w[i % 2]}, false);
        }
        w += has_offset ? 4 : 2;
    }
    UNROLL for (int i = 0; i < 2 * BLOCK_ROWS; i++)
        vec_store(p->sums + i / 2 * SUMS_STRIDE + i % 2 * LANES, totals[i / 2][i % 2]);
}

static void quantize_tiles(input_tile *out, int64_t stride, const float *x, int64_t count,
                           int limbs) {
    enum { VECTORS = TILE / LANES };
    for (int64_t at = 0; at < count; at += TILE, out += stride) {
        float padded[TILE];
        const float *from = x + at;
        if (count - at < TILE)
            from = memcpy(memset(padded, 0, sizeof padded), from, (size_t)(count - at) * 4);
        vec rest[VECTORS];
        UNROLL for (int i = 0; i < VECTORS; i++) rest[i] = vec_load(from + i * LANES);
        for (input_tile *limb = out; limb < out + limbs; limb++) {
            vec largest = vec_abs(rest[0]), halves[2] = {vec_zero(), vec_zero()};
            UNROLL for (int i = 1; i < VECTORS; i++) largest = vec_max(largest, vec_abs(rest[i]));
            const float scale = vec_reduce_max(largest) / 127;
            const vec divisor = vec_max(vec_splat(scale), vec_splat(0x1p-126f));
            UNROLL for (int i = 0; i < VECTORS; i++) {
                const vec shifted = rest[i] / divisor + ROUNDING_MAGIC,
                          codes = shifted - ROUNDING_MAGIC;
                vec_narrow_bytes((uint8_t *)limb->codes + i * LANES, (ivec)shifted);
                halves[2 * i / VECTORS] += codes;
                rest[i] = vec_fma(codes, vec_splat(-scale), rest[i]);
            }
            /* One exact reduction gives both sums, of which neither passes 2032 in size. */
            const float both = vec_reduce_add(vec_fma(halves[1], vec_splat(4096), halves[0]));
            const bool is_finite = !isnan(both);
            const int32_t packed = is_finite ? (int32_t)both : 0, second = (packed + 2048) >> 12;
            limb->scale = is_finite ? scale : NAN;
            limb->sums[0] = packed - second * 4096;
            limb->sums[1] = second;
            limb->sums[2] = limb->sums[0] + second;
        }
    }
}

#define DEFINE_GEMM(name, kind)                                                                    \
    static void name(const integer_product *p) { block_gemm(kind, p); }

/* The kernels for codes of at most 15, of at most 127 and with a sign, as integer_kernels. */
#define GEMM_KERNELS(lift, narrow, positive, with_sign)                                            \
    {                                                                                              \
        lift, {                                                                                    \
            [CODES_NIBBLES] = (narrow), [CODES_TABLE] = (with_sign),                               \
            [CODES_FIVE_BITS] = (positive), [CODES_BYTES] = (with_sign), [CODES_PLANE] = (narrow), \
            [CODES_TWO_PLANES] = (positive)                                                        \
        }                                                                                          \
    }

#define DEFINE_GEMV(name, kind, layout, rows)                                                      \
    static void name##_##layout(const integer_product *p) {                                        \
        block_gemv(kind, CODES_##layout, rows, p);                                                 \
    }

/* Defines the kernels of GEMV_KERNELS(name), given the dot_kind for those three ranges. */
#define DEFINE_GEMVS(name, rows, narrow, positive, with_sign)                                      \
    DEFINE_GEMV(name, narrow, NIBBLES, rows)                                                       \
    DEFINE_GEMV(name, with_sign, TABLE, rows)                                                      \
    DEFINE_GEMV(name, positive, FIVE_BITS, rows)                                                   \
    DEFINE_GEMV(name, with_sign, BYTES, rows)                                                      \
    DEFINE_GEMV(name, narrow, PLANE, rows)                                                         \
    DEFINE_GEMV(name, positive, TWO_PLANES, rows)

#define GEMV_KERNELS(name)                                                                         \
    {                                                                                              \
        0, {                                                                                       \
            name##_NIBBLES, name##_TABLE, name##_FIVE_BITS, name##_BYTES, name##_PLANE,            \
                name##_TWO_PLANES                                                                  \
        }                                                                                          \
    }

#endif
