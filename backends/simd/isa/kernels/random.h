/* Philox4x32-10, on many values of its counter side by side. */
#ifndef TENON_SIMD_ISA_KERNELS_RANDOM_H
#define TENON_SIMD_ISA_KERNELS_RANDOM_H

#include "backends/simd/isa/kernels/vector.h"

enum { DRAWN_AT_ONCE = 64 };

/* The vector types have no widening product, but compilers find one in loops of a fixed length. */
INLINE void draw_block(float *out, uint64_t seed, uint64_t counter) {
    uint32_t keys[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)}, state[4][DRAWN_AT_ONCE];
    for (uint32_t i = 0; i < DRAWN_AT_ONCE; i++) {
        state[0][i] = (uint32_t)counter + i;
        state[1][i] = (uint32_t)(counter >> 32) + (state[0][i] < i);
        state[2][i] = state[3][i] = 0;
    }
    for (int round = 0; round < 10; round++, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
        for (int i = 0; i < DRAWN_AT_ONCE; i++) {
            const uint32_t first = 0xD2511F53, second = 0xCD9E8D57, a = state[0][i],
                           c = state[2][i];
            state[0][i] = (uint32_t)((uint64_t)c * second >> 32) ^ state[1][i] ^ keys[0];
            state[1][i] = c * second;
            state[2][i] = (uint32_t)((uint64_t)a * first >> 32) ^ state[3][i] ^ keys[1];
            state[3][i] = a * first;
        }
    }
    for (int i = 0; i < DRAWN_AT_ONCE; i++) out[i] = (float)(int32_t)(state[1][i] >> 8) * 0x1p-24f;
}

static void uniform(float *out, int64_t count, uint64_t seed, uint64_t counter) {
    for (int64_t at = 0; at < count; at += DRAWN_AT_ONCE) {
        float block[DRAWN_AT_ONCE];
        draw_block(block, seed, counter + (uint64_t)at);
        memcpy(out + at, block,
               count - at < DRAWN_AT_ONCE ? (size_t)(count - at) * sizeof *out : sizeof block);
    }
}

#endif
