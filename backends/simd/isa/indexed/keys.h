/* Making, ranking and filtering the keys of a sort; see indexed.h. */
#ifndef TENON_SIMD_ISA_INDEXED_KEYS_H
#define TENON_SIMD_ISA_INDEXED_KEYS_H

#include "backends/simd/isa/indexed/layer.h"

/* Compilers vectorize a loop of fixed length, with whatever widening the level has. */
#define KEY_LOOP(type, key)                                                                        \
    for (int i = 0; i < KEY_BLOCK; i++) {                                                          \
        type bits;                                                                                 \
        memcpy(&bits, in + i * sizeof bits, sizeof bits);                                          \
        keys[i] = (uint32_t)(key);                                                                 \
    }

static void key_block(uint32_t *restrict keys, const char *restrict in,
                      const key_order *restrict order) {
    switch (order->infinity ? -order->bytes : order->bytes) {
    case 1: KEY_LOOP(uint8_t, narrow_key(bits, order, false)) break;
    case 2: KEY_LOOP(uint16_t, narrow_key(bits, order, false)) break;
    case 4: KEY_LOOP(uint32_t, narrow_key(bits, order, false)) break;
    case 8: KEY_LOOP(uint64_t, (wide_key(bits, order, false) - order->base) >> order->shift) break;
    case -2: KEY_LOOP(uint16_t, narrow_key(bits, order, true)) break;
    case -4: KEY_LOOP(uint32_t, narrow_key(bits, order, true)) break;
    default: KEY_LOOP(uint64_t, (wide_key(bits, order, true) - order->base) >> order->shift)
    }
}

static void make_keys(uint32_t *keys, const void *in, int64_t count, const key_order *order) {
    int64_t at = 0;
    for (; at + KEY_BLOCK <= count; at += KEY_BLOCK)
        key_block(keys + at, (const char *)in + at * order->bytes, order);
    if (at == count) return;
    char last[KEY_BLOCK * 8] = {0};
    memcpy(last, (const char *)in + at * order->bytes, (size_t)((count - at) * order->bytes));
    key_block(keys + at, last, order);
    memset(keys + count, 0xff, (size_t)(at + KEY_BLOCK - count) * sizeof *keys);
}

/* Keys as signed words, which every level can compare. */
INLINE words load_keys(const uint32_t *keys) { return load_words(keys, 0) ^ INT32_MIN; }
INLINE int32_t signed_key(uint32_t key) { return (int32_t)(key ^ 0x80000000U); }

/* Counts, for each lane's key, the others that go before it. */
static void rank_keys(uint32_t *ranks, const uint32_t *keys, int64_t count) {
    static const int32_t iota[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int at = 0; at < count; at += WORD_LANES) {
        const words own = load_keys(keys + at), place = load_words(iota, 0) + at;
        words rank = at - (words){0};
        int i = 0;
        for (; i < at; i++) rank += own < signed_key(keys[i]);
        for (; i < at + WORD_LANES && i < count; i++)
            rank -= (own > signed_key(keys[i])) | ((own == signed_key(keys[i])) & (place > i));
        for (; i < count; i++) rank -= own > signed_key(keys[i]);
        store_words(ranks + at, rank, 0);
    }
}

static void lower_minima(uint32_t *restrict minima, int64_t groups, const uint32_t *restrict keys,
                         int64_t count) {
    for (int64_t group = 0; group < groups && group < count; group += 16) {
        uint32_t least[16];
        memcpy(least, minima + group, sizeof least);
        for (int64_t at = group; at < count; at += groups) {
            for (int i = 0; i < 16; i++)
                least[i] = keys[at + i] < least[i] ? keys[at + i] : least[i];
        }
        memcpy(minima + group, least, sizeof least);
    }
}

static int64_t filter_keys(uint64_t *items, const uint32_t *keys, int64_t count, uint32_t bound,
                           int64_t first) {
    int64_t found = 0;
    for (int64_t at = 0; at < count; at += KEY_BLOCK) {
        uint32_t above = 0;
        UNROLL for (int i = 0; i < KEY_BLOCK; i += WORD_LANES) {
            above |= sign_bits(load_keys(keys + at + i) > signed_key(bound)) << i;
        }
        for (uint32_t kept = ~above; kept; kept &= kept - 1) {
            const int64_t i = at + __builtin_ctz(kept);
            if (i < count) items[found++] = (uint64_t)keys[i] << 32 | (uint64_t)(first + i);
        }
    }
    return found;
}

#endif
