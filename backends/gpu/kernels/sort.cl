/* What the two kernels of the bitonic sort share. It sorts 64-bit keys, whatever the dtype, and
 * breaks ties by the original index, which makes it stable. */

/* The lower of the two positions that comparison `n` of a stage looks at. */
FUNCTION uint32_t lower_position(uint32_t n, uint32_t distance) {
    return 2 * n - (n & (distance - 1));
}

/* Runs rise and fall by turns, until one run is a whole line. */
FUNCTION bool must_swap(uint32_t position, uint32_t run, uint32_t padded, uint64_t low_key,
                        uint32_t low_index, uint64_t high_key, uint32_t high_index) {
    bool rises = (position & (padded - 1) & run) == 0;
    return (low_key > high_key || (low_key == high_key && low_index > high_index)) == rises;
}

#define SWAP(type, array, i, j)                                                                    \
    {                                                                                              \
        type was = (array)[i];                                                                     \
        (array)[i] = (array)[j];                                                                   \
        (array)[j] = was;                                                                          \
    }
