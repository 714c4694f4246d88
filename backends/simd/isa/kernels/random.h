/* Philox4x32-10, on many values of its counter side by side. */
#ifndef TENON_SIMD_ISA_KERNELS_RANDOM_H
#define TENON_SIMD_ISA_KERNELS_RANDOM_H

#include "backends/simd/isa/kernels/vector.h"

enum { PHILOX_BLOCK = 64 };

/* The vector types have no widening product, but compilers find one in loops of a fixed length. */
INLINE void philox_block(float *out, uint64_t seed, uint64_t counter) {
    uint32_t keys[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)}, state[4][PHILOX_BLOCK];
    for (uint32_t i = 0; i < PHILOX_BLOCK; i++) {
        state[0][i] = (uint32_t)counter + i;
        state[1][i] = (uint32_t)(counter >> 32) + (state[0][i] < i);
        state[2][i] = state[3][i] = 0;
    }
    for (int round = 0; round < 10; round++, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
        for (int i = 0; i < PHILOX_BLOCK; i++) {
            const uint32_t m0 = 0xD2511F53, m1 = 0xCD9E8D57;
            const uint32_t a = state[0][i], c = state[2][i];
            state[0][i] = (uint32_t)((uint64_t)c * m1 >> 32) ^ state[1][i] ^ keys[0];
            state[1][i] = c * m1;
            state[2][i] = (uint32_t)((uint64_t)a * m0 >> 32) ^ state[3][i] ^ keys[1];
            state[3][i] = a * m0;
        }
    }
    for (int i = 0; i < PHILOX_BLOCK; i++) out[i] = (float)(int32_t)(state[1][i] >> 8) * 0x1p-24f;
}

static void uniform(float *out, int64_t count, uint64_t seed, uint64_t counter) {
    for (int64_t at = 0; at < count; at += PHILOX_BLOCK) {
        float block[PHILOX_BLOCK];
        philox_block(block, seed, counter + (uint64_t)at);
        memcpy(out + at, block,
               count - at < PHILOX_BLOCK ? (size_t)(count - at) * sizeof *out : sizeof block);
    }
}

#endif
