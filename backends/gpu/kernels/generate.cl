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

/* word % range, by a product. Its quotient is at most one too low. */
FUNCTION uint64_t rest_of(uint64_t word, uint64_t range, uint64_t reciprocal) {
    uint64_t rest = word - MULTIPLY_HIGH(word, reciprocal) * range;
    return rest >= range ? rest - range : rest;
}

#if VARIANT != VARIANT_INTEGER
/* The word's top bits, as a fraction of 1. */
FUNCTION number fraction(uint64_t word, int bits) {
    uint64_t top = word >> (64 - bits);
    return (bits <= 32 ? (number)(uint32_t)top : (number)top) *
           (number)BITS_FLOAT((uint32_t)(127 - bits) << 23);
}

/* Box and Muller's method. 1 - u is taken in integers, where a float would lose its small end. */
FUNCTION number normal(words w) {
    number logarithm = w.first >> 63 ? log(fraction(0 - (w.first >> 11 << 11), 53)) //
                                     : log1p(-fraction(w.first, 53));
    return sqrt(-2 * logarithm) * cos(REAL(6.283185307179586) * fraction(w.second, 53));
}
#endif

FUNCTION number drawn(ARGUMENT const generate_arguments *a, words w) {
#if VARIANT != VARIANT_INTEGER
    if (a->kind == GENERATE_UNIFORM) return fraction(w.first, a->bits);
    if (a->kind == GENERATE_NORMAL) return normal(w);
#endif
    return (number)(int64_t)(a->low + rest_of(w.first, a->range, a->reciprocal));
}

KERNEL(generate, generate_arguments) {
    uint64_t first = (uint64_t)GROUP_ID * (GROUP_SIZE * GENERATE_ITEMS), left = a.count - first;
    int count = left < GROUP_SIZE * GENERATE_ITEMS ? (int)left : GROUP_SIZE * GENERATE_ITEMS;
    GLOBAL uint64_t *key = AS(uint64_t, BUFFER(1));
    uint64_t seed = buffer1 ? key[0] : a.seed, position = (buffer1 ? key[1] : a.position) + first;
    memory output = BUFFER(0) + first * a.bytes;
    for (int i = LOCAL_ID; i < count; i += GROUP_SIZE)
        store(output, a.dtype, i,
              a.kind == GENERATE_COUNTING ? (number)(first + i)
                                          : drawn(&a, philox(seed, position + i)));
}
