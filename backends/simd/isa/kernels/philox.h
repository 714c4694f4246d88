/* Philox4x32-10, on many values of its counter side by side. */
#ifndef TENON_SIMD_ISA_KERNELS_PHILOX_H
#define TENON_SIMD_ISA_KERNELS_PHILOX_H

#include "backends/simd/isa/kernels/vector.h"

enum { PHILOX_BLOCK = 4 * LANES };

/* The words that the operator random_key calls a and b. */
typedef struct philox_words {
    uint64_t a[PHILOX_BLOCK], b[PHILOX_BLOCK];
} philox_words;

/* Each 32-bit word of the state is the low half of a 64-bit lane, whose high half may hold
 * anything. Four vectors go together, to hide the multiplier's latency. */
static void philox(philox_words *out, uint64_t seed, uint64_t counter) {
    enum { WIDTH = VECTOR_BYTES / 8, TOGETHER = 4 };
    static const uint64_t places[] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int first = 0; first < PHILOX_BLOCK; first += TOGETHER * WIDTH) {
        u64vec state[TOGETHER][4];
        UNROLL for (int v = 0; v < TOGETHER; v++) {
            state[v][0] = (u64vec)vec_load(places) + (counter + (uint64_t)(first + v * WIDTH));
            state[v][1] = state[v][0] >> 32;
            state[v][2] = state[v][3] = (u64vec){0};
        }
        uint64_t keys[2] = {seed, seed >> 32};
        for (int round = 0; round < 10; round++, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
            UNROLL for (int v = 0; v < TOGETHER; v++) {
                const u64vec low = vec_multiply_halves(state[v][0], 0xD2511F53);
                const u64vec high = vec_multiply_halves(state[v][2], 0xCD9E8D57);
                state[v][0] = high >> 32 ^ state[v][1] ^ keys[0];
                state[v][1] = high;
                state[v][2] = low >> 32 ^ state[v][3] ^ keys[1];
                state[v][3] = low;
            }
        }
        UNROLL for (int v = 0; v < TOGETHER; v++) {
            const int at = first + v * WIDTH;
            vec_store(out->a + at, (vec)(state[v][1] << 32 | (state[v][0] & UINT32_MAX)));
            vec_store(out->b + at, (vec)(state[v][3] << 32 | (state[v][2] & UINT32_MAX)));
        }
    }
}

/* Fills out[count] block by block. The statement makes `block` of `words`. */
#define EACH_PHILOX_BLOCK(TYPE, ...)                                                               \
    for (int64_t done = 0; done < count; done += PHILOX_BLOCK) {                                   \
        philox_words words;                                                                        \
        TYPE block[PHILOX_BLOCK];                                                                  \
        philox(&words, seed, counter + (uint64_t)done);                                            \
        __VA_ARGS__;                                                                               \
        if (count - done >= PHILOX_BLOCK)                                                          \
            memcpy((char *)out + done * sizeof *block, block, sizeof block);                       \
        else                                                                                       \
            memcpy((char *)out + done * sizeof *block, block,                                      \
                   (size_t)(count - done) * sizeof *block);                                        \
    }

#endif
