/* Adding to a float that other work-items add to, in no fixed order. */
FUNCTION void add_atomically(memory base, int at, float value) {
#ifdef __CUDA_ARCH__
    atomicAdd(AS(float, base) + at, value);
#else
    GLOBAL uint32_t *word = AS(uint32_t, base) + at;
    uint32_t expected = 0, seen;
    while ((seen = COMPARE_AND_SWAP(word, expected, FLOAT_BITS(BITS_FLOAT(expected) + value))) !=
           expected)
        expected = seen;
#endif
}
