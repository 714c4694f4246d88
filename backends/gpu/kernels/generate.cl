/* Tensors made from nothing: counting, and random numbers from Philox4x32-10, whose counter is the
 * element's position in the stream. So every device draws what the CPU would. */
typedef struct words {
    uint64_t first, second;
} words;

FUNCTION words philox(uint64_t seed, uint64_t counter) {
    uint32_t low_key = seed, high_key = seed >> 32, s0 = counter, s1 = counter >> 32, s2 = 0,
             s3 = 0;
    UNROLL for (int i = 0; i < 10; i++) {
        uint64_t first = (uint64_t)0xD2511F53u * s0, second = (uint64_t)0xCD9E8D57u * s2;
        s0 = (uint32_t)(second >> 32) ^ s1 ^ low_key;
        s1 = second;
        s2 = (uint32_t)(first >> 32) ^ s3 ^ high_key;
        s3 = first;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    words w = {(uint64_t)s1 << 32 | s0, (uint64_t)s3 << 32 | s2};
    return w;
}

#if VARIANT != VARIANT_INTEGER
FUNCTION number fraction(uint64_t word, int bits) {
    return (number)(word >> (64 - bits)) / (number)((uint64_t)1 << bits);
}

/* Box and Muller's method. 1 - u is taken in integers, where a float would lose its small end. */
FUNCTION number normal(words w) {
    number logarithm = w.first >> 63 ? log(fraction(0 - (w.first >> 11 << 11), 53)) //
                                     : log1p(-fraction(w.first, 53));
    return sqrt(-2 * logarithm) * cos(REAL(6.283185307179586) * fraction(w.second, 53));
}
#endif

KERNEL(generate, generate_arguments) {
    uint32_t n = ITEM_ID;
    if (n >= a.count) return;
    GLOBAL uint64_t *key = AS(uint64_t, BUFFER(1));
    words w = buffer1 ? philox(key[0], key[1] + n) : philox(a.seed, a.position + n);
    number value = n;
    if (a.kind == GENERATE_INTEGERS) value = (number)(int64_t)(a.low + w.first % a.range);
#if VARIANT != VARIANT_INTEGER
    if (a.kind == GENERATE_UNIFORM) value = fraction(w.first, a.bits);
    if (a.kind == GENERATE_NORMAL) value = normal(w);
#endif
    store(BUFFER(0), a.dtype, n, value);
}
