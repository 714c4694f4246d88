/* nonzero, in two launches: each group counts what its tile has, and later writes its indices. */
#include "chunks.cl"
#include "count_arguments.h"
#include "group_scan.cl"

KERNEL(nonzero, nonzero_arguments) {
    LOCAL_ARRAY uint16_t places[NONZERO_TILE(BYTES)];
    LOCAL_ARRAY uint32_t sums[GROUP_SCAN_SLOTS];
    const int64_t first = GROUP_ID * NONZERO_TILE(BYTES);
    uint32_t hits[NONZERO_ROUNDS], own = 0, total; /* the counts of the rounds have 16 bits each */
    UNROLL for (int k = 0; k < NONZERO_ROUNDS; k++) {
        const int64_t start = first + (k * GROUP_SIZE + LOCAL_ID) * RUN;
        const int count = clamp_to(a.count - start, RUN);
        uint32_t words[4 * RUN_CHUNKS];
        load_run(BUFFER(1), a.count, start, 1, 0, count, words);
        hits[k] = 0;
        UNROLL for (int i = 0; i < RUN; i++) {
            hits[k] |= (uint32_t)((element_in(words, i) & (raw)a.magnitude) != 0) << i;
        }
        hits[k] &= (1u << count) - 1;
        own += POPULATION_COUNT(hits[k]) << 16 * k;
    }
    const uint32_t before = group_sum_before(sums, own, &total);
    const uint32_t found = (total & 0xffff) + (total >> 16);
    UNROLL for (int k = 0; k < NONZERO_ROUNDS; k++) {
        uint32_t slot = k ? (total & 0xffff) + (before >> 16) : before & 0xffff;
        for (uint32_t left = a.writes ? hits[k] : 0; left; left &= left - 1)
            places[slot++] =
                (k * GROUP_SIZE + LOCAL_ID) * RUN + POPULATION_COUNT(~left & (left - 1));
    }
    BARRIER();
    GLOBAL int64_t *counts = AS(int64_t, BUFFER(2));
    if (!a.writes) {
        if (LOCAL_ID == 0) counts[GROUP_ID] = found;
        return;
    }
    GLOBAL int64_t *indices = AS(int64_t, BUFFER(0)) + (counts[GROUP_ID] - found) * a.rank.size;
    for (uint32_t i = LOCAL_ID; i < found * a.rank.size; i += GROUP_SIZE) {
        uint32_t row = i;
        const int own_dim = a.rank.size - 1 - divmod(&row, a.rank);
        int64_t n = first + places[row], index = 0;
        for (int d = 0; d <= own_dim; d++) index = wide_divmod(&a.walk, d, a.walk.rank, &n);
        indices[i] = index;
    }
}
