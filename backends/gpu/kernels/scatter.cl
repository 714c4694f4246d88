/* scatter, into a copy of its input. Values that meet are combined in order by the one work-item
 * that owns their line or, for four-byte dtypes in few lines, by all at once with atomics. */
#include "index.cl"

FUNCTION uint32_t combine_bits(int op, int dtype, uint32_t bits, number value) {
#if VARIANT == VARIANT_INTEGER
    return (uint32_t)combine(op, dtype, dtype == TN_I32 ? (number)(int32_t)bits : bits, value);
#else
    return FLOAT_BITS((float)combine(op, dtype, BITS_FLOAT(bits), value));
#endif
}

FUNCTION void combine_atomically(GLOBAL uint32_t *word, int op, int dtype, number value) {
    for (uint32_t seen = 0, expected = 1; seen != expected;) {
        expected = seen;
        seen = COMPARE_AND_SWAP(word, expected, combine_bits(op, dtype, expected, value));
    }
}

KERNEL(scatter, index_arguments) {
    if (ITEM_ID >= a.count) return;
    for (uint32_t n = ITEM_ID * a.run, end = n + a.run; n < end; n++) {
        int to = locate_indexed(&a, BUFFER(2), BUFFER(7), n);
        if (to < 0) continue;
        number value = load(BUFFER(0), a.dtype, locate(&a.walk, 0, n));
        if (a.atomic)
            combine_atomically(AS(uint32_t, BUFFER(1)) + to, a.op, a.dtype, value);
        else if (a.op == SCATTER_SET)
            store(BUFFER(1), a.dtype, to, value);
        else
            store(BUFFER(1), a.dtype, to,
                  combine(a.op, a.dtype, load(BUFFER(1), a.dtype, to), value));
    }
}
