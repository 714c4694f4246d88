/* Tables of tensors, for kernels that work on many at once. A row starts with the first group that
 * works on it and, in the high half of the same word, its count of elements. */

FUNCTION ARGUMENT const uint64_t *row_of_group(ARGUMENT const uint64_t *table, uint32_t rows,
                                               int row_words, uint32_t group) {
    uint32_t low = 0;
    for (uint32_t high = rows; high - low > 1;) {
        uint32_t middle = (low + high) / 2;
        if ((uint32_t)table[middle * row_words] <= group)
            low = middle;
        else
            high = middle;
    }
    return table + low * row_words;
}

FUNCTION uint32_t first_group_of(ARGUMENT const uint64_t *row) { return (uint32_t)row[0]; }
FUNCTION uint32_t count_of(ARGUMENT const uint64_t *row) { return (uint32_t)(row[0] >> 32); }
