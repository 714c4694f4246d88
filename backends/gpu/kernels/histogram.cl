/* Counting elements into bins: first in local memory, if there are few. */
#include "count_arguments.h"
#include "wide.cl"

/* Negative outside the range. */
FUNCTION int64_t bin_of(ARGUMENT const histogram_arguments *a, number x) {
#if VARIANT == VARIANT_INTEGER
    return x;
#else
    const number low = NUMBER_OF(a->low), high = NUMBER_OF(a->high);
    if (!(x >= low && x <= high)) return -1;
    const number place = (x - low) * (number)a->bins / (high - low);
    return place >= (number)(a->bins - 1) ? a->bins - 1 : place > 0 ? (int)place : 0;
#endif
}

/* By halves, since not every device has atomics of 64 bits. */
FUNCTION void add_to_count(memory counts, int64_t bin, uint32_t count) {
    GLOBAL uint32_t *words = AS(uint32_t, counts) + 2 * bin;
    if (ATOMIC_ADD(words, count) + count < count) ATOMIC_ADD(words + 1, 1u);
}

KERNEL(histogram, histogram_arguments) {
    LOCAL_ARRAY uint32_t counts[LOCAL_BINS];
    const int local_bins = a.bins <= LOCAL_BINS ? (int)a.bins : 0;

    /* With very few bins, neighbours count in copies of their own. */
    const int copies = local_bins <= LOCAL_BINS / 32 ? 32 : 1, copy = LOCAL_ID & (copies - 1);
    for (int i = LOCAL_ID; i < local_bins * copies; i += GROUP_SIZE) counts[i] = 0;
    BARRIER();
    const int64_t tile = GROUP_SIZE * HISTOGRAM_ITEMS;
    for (int64_t first = GROUP_ID * tile + LOCAL_ID; first < a.count; first += GROUP_COUNT * tile) {
        number values[HISTOGRAM_ITEMS];
        UNROLL for (int i = 0; i < HISTOGRAM_ITEMS; i++) {
            const int64_t n = first + i * GROUP_SIZE;
            values[i] = load_wide(BUFFER(1), a.dtype, n < a.count ? n : first);
        }
        UNROLL for (int i = 0; i < HISTOGRAM_ITEMS; i++) {
            const int64_t bin = bin_of(&a, values[i]);
            if (first + i * GROUP_SIZE >= a.count || bin < 0 || bin >= a.bins) continue;
            if (local_bins)
                ATOMIC_ADD(&counts[(int)bin * copies + copy], 1u);
            else
                add_to_count(BUFFER(0), bin, 1);
        }
    }
    BARRIER();
    for (int bin = LOCAL_ID; bin < local_bins; bin += GROUP_SIZE) {
        uint32_t count = 0;
        for (int i = 0; i < copies; i++)
            count += counts[bin * copies + ((copy + i) & (copies - 1))];
        if (count) add_to_count(BUFFER(0), bin, count);
    }
}
