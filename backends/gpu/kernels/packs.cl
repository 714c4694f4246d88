/* Consecutive elements, moved in accesses of up to 16 bytes.
 *
 * Every dtype, count and size here must be known when the kernel is compiled, so that the branches
 * fold and the arrays stay in registers. A count is 1, 2, 4, 8 or 16, and an address a multiple of
 * the bytes that are moved, or of 16 if that is less. Words are little-endian. */
#define MAX_PACK 16

/* LLVM may settle how to unroll a loop before it has seen the caller's sizes. */
#define MAX_ACCESSES 8

FUNCTION int dtype_bytes(int dtype) {
    if (dtype == TN_BOOL || dtype == TN_I8 || dtype == TN_U8) return 1;
    if (dtype == TN_F16 || dtype == TN_BF16 || dtype == TN_I16 || dtype == TN_U16) return 2;
    return dtype == TN_F32 || dtype == TN_I32 || dtype == TN_U32 ? 4 : 8;
}

/* Up to 128 bytes. Fewer than 4 fill the low end of one word. */
FUNCTION void load_words(memory address, int bytes, uint32_t *to) {
    if (bytes == 1) to[0] = *address;
    if (bytes == 2) to[0] = *AS(uint16_t, address);
    if (bytes == 4) to[0] = *AS(uint32_t, address);
    if (bytes == 8) {
        uint2 two = *AS(uint2, address);
        to[0] = two.x;
        to[1] = two.y;
    }
    UNROLL for (int i = 0; i < MAX_ACCESSES; i++) {
        if (i >= bytes / 16) continue;
        uint4 four = AS(uint4, address)[i];
        to[4 * i] = four.x;
        to[4 * i + 1] = four.y;
        to[4 * i + 2] = four.z;
        to[4 * i + 3] = four.w;
    }
}

FUNCTION void store_words(memory address, int bytes, const uint32_t *from) {
    if (bytes == 1) *address = (uint8_t)from[0];
    if (bytes == 2) *AS(uint16_t, address) = (uint16_t)from[0];
    if (bytes == 4) *AS(uint32_t, address) = from[0];
    if (bytes == 8) {
        uint2 two = {from[0], from[1]};
        *AS(uint2, address) = two;
    }
    UNROLL for (int i = 0; i < MAX_ACCESSES; i++) {
        if (i >= bytes / 16) continue;
        uint4 four = {from[4 * i], from[4 * i + 1], from[4 * i + 2], from[4 * i + 3]};
        AS(uint4, address)[i] = four;
    }
}

/* Element `i` of those in `words`: bool, f16, bf16 or f32. */
FUNCTION float float_in_words(int dtype, const uint32_t *words, int i) {
    if (dtype == TN_F32) return BITS_FLOAT(words[i]);
    if (dtype == TN_BOOL) return (words[i / 4] >> i % 4 * 8 & 0xff) != 0;
    if (dtype == TN_BF16)
        return BITS_FLOAT(i % 2 ? words[i / 2] & 0xffff0000u : words[i / 2] << 16);
    return f16_to_float(words[i / 2] >> i % 2 * 16 & 0xffff);
}

FUNCTION void floats_from_words(int dtype, int count, const uint32_t *words, float *to) {
    UNROLL for (int i = 0; i < count; i++) to[i] = float_in_words(dtype, words, i);
}

FUNCTION void floats_to_words(int dtype, int count, const float *from, uint32_t *words) {
    UNROLL for (int i = 0; i < count; i++) {
        if (dtype == TN_F32)
            words[i] = FLOAT_BITS(from[i]);
        else if (dtype == TN_BOOL)
            words[i / 4] = (i % 4 ? words[i / 4] : 0) | (uint32_t)(from[i] != 0) << i % 4 * 8;
        else if (i % 2 == 0)
            words[i / 2] = pair_from_floats(dtype, from[i], from[count > 1 ? i + 1 : i]);
    }
}

FUNCTION void load_floats(memory base, int dtype, int64_t at, int count, float *to) {
    uint32_t words[MAX_PACK];
    load_words(base + at * dtype_bytes(dtype), count * dtype_bytes(dtype), words);
    floats_from_words(dtype, count, words, to);
}

FUNCTION void store_floats(memory base, int dtype, int64_t at, int count, const float *from) {
    uint32_t words[MAX_PACK];
    floats_to_words(dtype, count, from, words);
    store_words(base + at * dtype_bytes(dtype), count * dtype_bytes(dtype), words);
}

#if VARIANT == VARIANT_F64
FUNCTION void load_numbers(memory base, int64_t at, int count, number *to) {
    uint32_t words[2 * MAX_PACK];
    load_words(base + at * 8, count * 8, words);
    UNROLL for (int i = 0; i < count; i++) {
        to[i] = BITS_DOUBLE((uint64_t)words[2 * i + 1] << 32 | words[2 * i]);
    }
}

FUNCTION void store_numbers(memory base, int64_t at, int count, const number *from) {
    uint32_t words[2 * MAX_PACK];
    UNROLL for (int i = 0; i < count; i++) {
        words[2 * i] = (uint32_t)DOUBLE_BITS(from[i]);
        words[2 * i + 1] = (uint32_t)(DOUBLE_BITS(from[i]) >> 32);
    }
    store_words(base + at * 8, count * 8, words);
}
#elif defined(DTYPE)
FUNCTION void load_numbers(memory base, int64_t at, int count, number *to) {
    load_floats(base, DTYPE, at, count, to);
}

FUNCTION void store_numbers(memory base, int64_t at, int count, const number *from) {
    store_floats(base, DTYPE, at, count, from);
}
#endif
